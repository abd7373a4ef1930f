//! `zenrows`: usage, prepared domains, Batch and Crawl.

mod batch;
mod crawl;
mod results;
mod submitted;

use std::time::Duration;

use serde_json::json;
use surefetch::zenrows::{Api, Domain};
use surefetch::{ErrorKind, code};

use crate::console;
use crate::exit::{Exit, Failure};
use submitted::Submitted;
use surefetch_options::ClientArgs;

const FIRST_POLL: Duration = Duration::from_millis(250);
const SLOWEST_POLL: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, one value on each line
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// The plan, credits used and left, and concurrency
    Usage,
    /// Prepare a domain for `extract`. It uses one of the month's preparations
    Prepare {
        domain: String,
        /// An example page on that host. Give one to five; three of one kind work best
        #[arg(long = "url", value_name = "URL", required = true, num_args = 1..)]
        urls: Vec<String>,
        /// Wait until it is ready
        #[arg(long)]
        wait: bool,
    },
    /// How far a domain's preparation has come
    Domain { domain: String },
    /// Lists of URLs that ZenRows fetches by itself
    #[command(subcommand)]
    Batch(batch::Command),
    /// A site explored from one URL
    #[command(subcommand)]
    Crawl(crawl::Command),
}

/// The API, and the options that all these commands share.
struct Session {
    api: Api,
    json: bool,
    client: ClientArgs,
}

pub async fn run(
    Args {
        command,
        json,
        mut client,
    }: Args,
) -> Result<Exit, Failure> {
    if client.provider.is_empty() {
        client.provider.push("zenrows".into());
    }
    let connected = super::connect(&client, client.setup(), &Default::default()).await?;
    let session = Session {
        api: Api::new(&connected.client)?,
        json,
        client,
    };
    match command {
        Command::Usage => session.usage().await,
        Command::Prepare { domain, urls, wait } => session.prepare(&domain, &urls, wait).await,
        Command::Domain { domain } => session.show_domain(&session.api.domain(&domain).await?),
        Command::Batch(command) => session.batch(command).await,
        Command::Crawl(command) => session.crawl(command).await,
    }
}

impl Session {
    async fn usage(&self) -> Result<Exit, Failure> {
        let usage = self.api.usage().await?;
        let known =
            |number: Option<u64>| number.map_or("unknown".into(), |number| number.to_string());
        let [used, limit, left, slots, in_use] = [
            usage.usage_credits,
            usage.credit_limit,
            usage.credits_left(),
            usage.concurrency().0,
            usage.concurrency().1,
        ]
        .map(known);
        let ends = usage
            .period_ends_at
            .as_ref()
            .map(|end| format!(", until {end}"))
            .unwrap_or_default();
        let plan = usage.plan_name().unwrap_or("unknown");
        let text = format!(
            "Plan: {plan}\nCredits: {used} of {limit} used, {left} left{ends}\nConcurrency: {slots}, of which {in_use} in use"
        );
        self.show(&usage, &text)
    }

    async fn prepare(&self, domain: &str, urls: &[String], wait: bool) -> Result<Exit, Failure> {
        let has_ended = |domain: &Domain| domain.status != "preparing";
        match self.api.prepare_domain(domain, urls).await {
            Ok(started) if !wait || has_ended(&started) => return self.show_domain(&started),
            Err(error) if !wait || error.code() != "in_progress" => return Err(error.into()),
            _ => {}
        }
        let ended = self
            .poll(async || self.api.domain(domain).await, has_ended)
            .await?;
        self.show_domain(&ended)
    }

    fn show_domain(&self, domain: &Domain) -> Result<Exit, Failure> {
        self.show(domain, &format!("{}: {}", domain.domain, domain.status))?;
        if domain.status != "failed" {
            return Ok(Exit::Ok);
        }
        let code = domain
            .failure
            .as_ref()
            .map_or("no reason given", |failure| &failure.code);
        let next = if matches!(code, "interrupted" | "preparation_exhausted") {
            "prepare it again"
        } else {
            "give other example URLs"
        };
        Err(Failure::new(
            Exit::NotAllOk,
            format!("the preparation failed ({code}); {next}"),
        ))
    }

    fn show(&self, value: &impl serde::Serialize, text: &str) -> Result<Exit, Failure> {
        if self.json {
            console::print_json(value)?;
        } else {
            console::print(format!("{}\n", console::printable(text)))?;
        }
        Ok(Exit::Ok)
    }

    /// Creates a job or a crawl unless the same command already has, and prints its id at once.
    async fn create_once(
        &self,
        member: &str,
        fingerprint: &str,
        again: bool,
        create: impl AsyncFn(&Submitted) -> Result<String, surefetch::Error>,
    ) -> Result<String, Failure> {
        let mut submitted = Submitted::open(fingerprint, again)?;
        let id = match submitted.id.clone() {
            Some(id) => {
                console::announce(
                    "This was submitted before, so nothing new was started. --again starts another, and pays again.",
                );
                id
            }
            None => {
                let is_conflict = |error: &surefetch::Error| error.code() == code::BATCH_KEY_TAKEN;
                let mut created = create(&submitted).await;
                // No job has this key, and its first call has long ended. So that call failed late, and the key was kept.
                if submitted.is_long_ago() && created.as_ref().is_err_and(is_conflict) {
                    submitted.take_new_key()?;
                    created = create(&submitted).await;
                }
                created.map_err(|error| {
                    let when = match error.kind() {
                        ErrorKind::Unconfirmed => "",
                        _ if is_conflict(&error) => " in ten minutes",
                        _ => return error.into(),
                    };
                    Failure::new(
                        Exit::NotAllOk,
                        format!("{error}. Run the same command again{when}: it never pays twice"),
                    )
                })?
            }
        };
        self.show(&json!({member: id}), &id)?;
        submitted.accepted(&id)?;
        Ok(id)
    }

    /// Asks until `is_done`, less and less often. `--deadline` bounds the wait.
    async fn poll<T>(
        &self,
        ask: impl AsyncFn() -> Result<T, surefetch::Error>,
        is_done: impl Fn(&T) -> bool,
    ) -> Result<T, Failure> {
        let polling = async {
            let mut pause = FIRST_POLL;
            loop {
                let now = ask().await?;
                if is_done(&now) {
                    return Ok(now);
                }
                tokio::time::sleep(pause).await;
                pause = (pause * 3 / 2).min(SLOWEST_POLL);
            }
        };
        let late = |_| {
            Failure::new(
                Exit::Limit,
                "the deadline was reached; the work and its spending go on at ZenRows until you stop it",
            )
        };
        tokio::time::timeout(self.client.deadline.unwrap_or(Duration::MAX), polling)
            .await
            .map_err(late)?
    }
}
