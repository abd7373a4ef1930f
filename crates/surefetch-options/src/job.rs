//! All that describes a job.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use surefetch::{Setting, Target, phrase};
use surefetch_job::{
    Address, Error, Every, JobSpec, Keep, List, Output, Overrides, RetryFailed, RowOptions, Terms,
};

use crate::{
    ClientArgs, FollowArgs, InputArgs, PageArgs, QualityArgs, SelectArgs, ShapeArgs, bad_option,
    values,
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Failures {
    /// Every failure that cost nothing
    Free,
    /// Also those that were charged, which pays for them again
    All,
}

#[derive(clap::Args)]
pub struct JobArgs {
    /// Text, CSV, TSV, JSON Lines, xlsx or a sitemap, or - for standard input. With --follow, also a URL. Without it,
    /// this joins or resumes --job
    pub input: Option<PathBuf>,
    /// FILE.jsonl, FILE.csv, FILE.xlsx, FOLDER/, or - for JSON Lines on standard output
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<Output>,
    /// Where the job is kept: a file, or postgres://host/db#NAME for a fleet [default: INPUT.surefetch]
    #[arg(long)]
    pub job: Option<String>,
    /// A TOML file whose keys are these flags, with a [host."shop.example"] table for each host that differs. A flag wins
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[arg(skip)]
    pub hosts: BTreeMap<String, Overrides>,
    /// Take country, render, premium, wait_for, method, body or headers from each row. `none` says that other columns
    /// with such names are only data
    #[arg(long, value_name = "NAME[=COLUMN]", value_delimiter = ',')]
    row_option: Vec<String>,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    shape: ShapeArgs,
    /// Buy each page once in each period, as 1d, 6h or 1w. Within a period the same command resumes, and --max-spend
    /// covers the period
    #[arg(long, value_name = "PERIOD")]
    every: Option<Every>,
    /// How many different versions of each page to keep, or `all`. The job remembers it [default: 10]
    #[arg(long, value_name = "N")]
    keep: Option<Keep>,
    /// Buy stored pages again if they are older than this, as 7d
    #[arg(long, value_name = "AGE", value_parser = values::duration)]
    refresh_older_than: Option<Duration>,
    /// Also try failures again that would not pass by themselves
    #[arg(long, value_name = "WHICH")]
    retry_failed: Option<Failures>,
    /// How long a fleet waits for a silent worker [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    lease: Option<Duration>,
    #[command(flatten)]
    pub reading: InputArgs,
    #[command(flatten)]
    follow: FollowArgs,
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    pub quality: QualityArgs,
    #[command(flatten)]
    pub client: ClientArgs,
}

impl JobArgs {
    pub fn spec(&self) -> Result<JobSpec, Error> {
        let terms = self.terms();
        let mut spec = JobSpec::new(self.address()?, None);
        spec.options = self.page.options()?;
        spec.selectors = self.select.parse()?;
        spec.terms = terms;
        spec.terms.check = self.quality.check.parse()?;
        spec.terms.escalate = self.quality.escalate;
        spec.output = self.output.clone();
        spec.main_content = self.shape.main_content;
        spec.omits_bodies = self.shape.no_body;
        spec.hosts = self.hosts.clone();
        spec.row_options = RowOptions::parse(&self.row_option)?;
        spec.follow = self.follow.rules();
        if let Some(seed) = self.seed() {
            spec.list = Some(List::of_urls(vec![seed.url().to_string()]));
        } else if let Some(input) = &self.input {
            spec.list = Some(self.reading.open(input)?);
        }
        Ok(spec)
    }

    /// The URL that a crawl is given in place of a list.
    fn seed(&self) -> Option<Target> {
        let input = self.input.as_ref()?.to_str()?;
        List::target_of(input).filter(|_| input.contains("://") && self.follow.rules().is_some())
    }

    fn terms(&self) -> Terms {
        let mut terms = Terms::default();
        self.client.set_terms(&mut terms);
        terms.lease = self.lease;
        terms.every = self.every;
        terms.keep = self.keep;
        terms.refresh_older_than = self.refresh_older_than;
        terms.retry_failed = match self.retry_failed {
            None => RetryFailed::Transient,
            Some(Failures::Free) => RetryFailed::Free,
            Some(Failures::All) => RetryFailed::All,
        };
        terms
    }

    fn address(&self) -> Result<Address, Error> {
        if let (None, Some(seed)) = (&self.job, self.seed()) {
            let name = format!("{}.surefetch", seed.host().replace([':', '[', ']'], "-"));
            return Ok(Address::File(
                self.config.clone().unwrap_or_default().with_file_name(name),
            ));
        }
        match (&self.job, &self.input) {
            (Some(job), _) => Ok(job.parse()?),
            (None, Some(input)) if input.is_file() && !input.starts_with("/dev") => {
                Ok(Address::File(input.with_added_extension("surefetch")))
            }
            (None, None) => Err(bad_option(phrase![
                "name a list of URLs, or a ",
                Setting("job"),
                " to resume"
            ])),
            _ => Ok(Address::File("stdin.surefetch".into())),
        }
    }
}
