//! A job for calls that come one by one.

use std::time::Duration;

use surefetch::Client;
use surefetch_job::{Error, Every, Keep, Keeper, Terms};

use crate::{ClientArgs, values};

#[derive(clap::Args)]
#[command(next_help_heading = "Keeping pages")]
pub struct KeepingArgs {
    /// Keep the pages, the charges and --max-spend in this job, across restarts: a file, or postgres://host/db#NAME. A page
    /// is reused for ten minutes
    #[arg(long)]
    job: Option<String>,
    /// Reuse a page for this period, as 1d. --max-spend then covers the period
    #[arg(long, value_name = "PERIOD", requires = "job")]
    every: Option<Every>,
    /// How many different versions of each page to keep, or `all` [default: 10]
    #[arg(long, value_name = "N", requires = "job")]
    keep: Option<Keep>,
    /// How long others that share the job wait for this process if it falls silent [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = values::duration, requires = "job")]
    lease: Option<Duration>,
}

impl KeepingArgs {
    /// The client's options. Its cap moves to the job, if there is one.
    pub fn for_client(&self, client: &ClientArgs) -> ClientArgs {
        if self.job.is_some() {
            client.without_cap()
        } else {
            client.clone()
        }
    }

    /// It blocks while the job is opened.
    pub fn open(&self, args: &ClientArgs, client: &Client) -> Result<Option<Keeper>, Error> {
        let Some(job) = &self.job else {
            return Ok(None);
        };
        let mut terms = Terms::default();
        terms.max_spend = args.max_spend;
        terms.concurrency = args.concurrency;
        terms.resend_unconfirmed = args.resend_unconfirmed;
        terms.every = self.every;
        terms.keep = self.keep;
        terms.lease = self.lease;
        Keeper::open(&job.parse()?, terms, client.clone()).map(Some)
    }
}
