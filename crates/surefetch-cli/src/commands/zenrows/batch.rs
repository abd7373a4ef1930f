//! `zenrows batch`.

use std::cell::Cell;
use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use serde_json::json;
use surefetch::PageOptions;
use surefetch::zenrows::batch::{Job, LONGEST_URL, Rerun, Row, Run, Submission, Task};
use surefetch_job::{List, Survey};

use super::Session;
use super::results::{self, DownloadArgs, Results, ResultsArgs};
use super::submitted::Submitted;
use crate::commands::dry_run::describe_list;
use crate::console::{self, count};
use crate::exit::{Exit, Failure};
use surefetch_options::{InputArgs, PageArgs};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a job from a list, and print its id. The same command again never creates a second one
    Submit(SubmitArgs),
    /// Every job, newest first
    List,
    /// A job's progress
    Status { id: String },
    /// Wait for a job's run to end
    Wait { id: String },
    /// A job's records, without their pages
    Results(ResultsArgs),
    /// A job's records with their pages. The same command again resumes
    Download(DownloadArgs),
    /// Stop a run. Tasks in flight are billed; the rest stay pending
    Stop { id: String },
    /// Pause a run
    Pause { id: String },
    /// Resume a paused run
    Resume { id: String },
    /// Run pending tasks and free failures again
    Retry {
        id: String,
        /// The API reruns all failures or none. Allow that even if some were charged, and pay for those again
        #[arg(long)]
        include_charged: bool,
    },
    /// Halt a job and erase its results
    Delete { id: String },
}

#[derive(clap::Args)]
pub struct SubmitArgs {
    /// Text, CSV, TSV, JSON Lines or xlsx, or - for standard input
    input: PathBuf,
    /// Then wait for the run to end
    #[arg(long)]
    wait: bool,
    /// Create a new job, and pay again, although this list was submitted before
    #[arg(long)]
    again: bool,
    /// Send nothing: show how the file is read and what it may cost
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reading: InputArgs,
    #[command(flatten)]
    page: PageArgs,
}

impl Session {
    pub(super) async fn batch(&self, command: Command) -> Result<Exit, Failure> {
        let batch = self.api.batch();
        let show_run = |id: &str, run: Run| self.show(&run, &format!("{id}: {}", describe(&run)));
        match command {
            Command::Submit(args) => self.submit(&args).await,
            Command::List => {
                for job in batch.jobs().await? {
                    self.show_job(&job)?;
                }
                Ok(Exit::Ok)
            }
            Command::Status { id } => self.show_job(&batch.job(&id).await?),
            Command::Wait { id } => self.wait_for_run(&id).await,
            Command::Results(args) => self.batch_results(&args.id, Results::listing(&args)?).await,
            Command::Download(args) => {
                self.batch_results(&args.results.id, Results::download(&args)?)
                    .await
            }
            Command::Stop { id } => show_run(&id, batch.stop(&id).await?),
            Command::Pause { id } => show_run(&id, batch.pause(&id).await?),
            Command::Resume { id } => show_run(&id, batch.resume(&id).await?),
            Command::Retry {
                id,
                include_charged,
            } => self.retry(&id, include_charged).await,
            Command::Delete { id } => {
                batch.delete(&id).await?;
                self.show(
                    &json!({"job_id": id, "status": "deleted"}),
                    &format!("{id}: deleted"),
                )
            }
        }
    }

    fn show_job(&self, job: &Job) -> Result<Exit, Failure> {
        self.show(
            job,
            &format!(
                "{}: {}",
                job.job_id,
                job.latest_run
                    .as_ref()
                    .map_or("no run yet".into(), describe)
            ),
        )
    }

    async fn submit(&self, args: &SubmitArgs) -> Result<Exit, Failure> {
        let mut tasks = Vec::new();
        let list = args.reading.open(&args.input)?;
        let options = args.page.options()?;
        let survey = Survey::of(&list, &options, |number, url| {
            if url.len() > LONGEST_URL {
                return Err(format!(
                    "Batch takes URLs of up to {LONGEST_URL} characters"
                ));
            }
            tasks.push(Task {
                url: url.into(),
                external_id: Some(number.to_string()),
            });
            Ok(())
        })?;
        console::say(describe_list(&survey));
        if tasks.is_empty() {
            return Err(Failure::usage("the list has no usable URL; fix its rows"));
        }
        let fingerprint = self.list_fingerprint(&list, &options)?;
        let submission = Submission::new(tasks, &options)?;
        console::announce(format!(
            "Highest possible cost: {}.",
            submission.quote().high
        ));
        self.api.check_spend(submission.quote().high).await?;
        if args.dry_run {
            return Ok(Exit::Ok);
        }

        let batch = self.api.batch();
        let was_stopped = Cell::new(false);
        let create = async |submitted: &Submitted| {
            // An idempotency key lasts a day, but the job can be found by it for as long as it exists.
            let earlier = if submitted.is_resumed {
                batch.find(&submitted.key).await?
            } else {
                None
            };
            let job = match earlier {
                Some(job) => job,
                None => batch.submit(&submission, &submitted.key).await?,
            };
            was_stopped.set(job.latest_run.is_some_and(|run| run.status == "stopped"));
            Ok(job.job_id)
        };
        let id = self
            .create_once("job_id", &fingerprint, args.again, create)
            .await?;
        if was_stopped.get() {
            return Err(Failure::new(
                Exit::NotAllOk,
                format!(
                    "the job exists, but has been stopped; `surefetch zenrows batch retry {id}` runs it"
                ),
            ));
        }
        let exit = if args.wait {
            self.wait_for_run(&id).await?
        } else {
            Exit::Ok
        };
        Ok(if survey.invalid.count > 0 && exit == Exit::Ok {
            Exit::NotAllOk
        } else {
            exit
        })
    }

    /// This text is frozen, since submissions are noted under it. A list in another order is the same purchase.
    fn list_fingerprint(&self, list: &List, options: &PageOptions) -> Result<String, Failure> {
        let mut seen = HashSet::new();
        let mut urls = BTreeSet::new();
        list.read(|row| {
            let is_new = row.target.is_ok_and(|target| seen.insert(target));
            if is_new && row.url.len() <= LONGEST_URL {
                urls.insert(row.url);
            }
            Ok::<_, Failure>(())
        })?;
        Ok(self.api.fingerprint(&(urls, options.frozen())))
    }

    async fn wait_for_run(&self, id: &str) -> Result<Exit, Failure> {
        let will_not_go_on = |job: &Job| {
            job.latest_run.as_ref().is_none_or(|run| {
                run.has_ended()
                    || run.is_paused()
                    || (run.status == "pending" && job.status == "open")
            })
        };
        let job = self
            .poll(async || self.api.batch().job(id).await, will_not_go_on)
            .await?;
        self.show_job(&job)?;
        let run = job.latest_run.unwrap_or_default();
        let retry = format!("`surefetch zenrows batch retry {id}`");
        let (exit, why) = match (run.status.as_str(), &run.failure_reason) {
            ("completed", _) if run.stats.failed == 0 => return Ok(Exit::Ok),
            ("completed", _) => (
                Exit::NotAllOk,
                format!(
                    "{} failed; {retry} reruns what is free, or says what that would buy again",
                    count(run.stats.failed, "task")
                ),
            ),
            ("failed", Some(reason)) => {
                (Exit::Account, format!("the run failed: {reason}; fix the account, then {retry}"))
            }
            _ if run.is_paused() => {
                (Exit::NotAllOk, format!("the run is paused; `surefetch zenrows batch resume {id}` lets it go on"))
            }
            ("failed" | "stopped", _) => {
                (Exit::NotAllOk, format!("the run {} before its end; {retry} runs the rest", run.status))
            }
            _ => (
                Exit::NotAllOk,
                "nothing is running: the job is deleted, waits for its schedule, or is open and waits for tasks".into(),
            ),
        };
        Err(Failure::new(exit, why))
    }

    async fn retry(&self, id: &str, include_charged: bool) -> Result<Exit, Failure> {
        let batch = self.api.batch();
        let job = batch.job(id).await?;
        let Some(run) = job.latest_run.as_ref().filter(|run| run.has_ended()) else {
            return Err(Failure::usage(
                "the job's run has not ended; wait for it or stop it first",
            ));
        };
        let rows = batch.results(id).await?;
        let rows_that =
            |is: &dyn Fn(&Row) -> bool| rows.iter().filter(|row| is(row)).count() as u64;
        let (pending, charged) = (
            rows_that(&|row| row.status == "pending"),
            rows_that(&Row::is_charged_failure),
        );
        let free = rows_that(&|row| row.status == "failed") - charged;
        let price = |tasks| job.task_quote().high.times(tasks);

        let with_failures = if charged > 0 {
            include_charged
        } else {
            free > 0
        };
        let is_held_back = free > 0 && !with_failures;
        if charged > 0 {
            let charged = format!(
                "{} (404 or 410), for up to {}",
                count(charged, "charged failure"),
                price(charged)
            );
            console::announce(match (with_failures, free) {
                (true, _) => format!("This buys again {charged}."),
                (false, 0) => format!("Left out: {charged}. --include-charged buys them again."),
                (false, _) => format!(
                    "The API reruns the {} only by also buying again {charged}. --include-charged allows that.",
                    count(free, "free failure")
                ),
            });
        }
        let tasks = pending + if with_failures { free + charged } else { 0 };
        if tasks == 0 {
            console::announce("Nothing was rerun.");
        } else {
            console::announce(format!(
                "Rerunning {}. Highest possible cost: {}.",
                count(tasks, "task"),
                price(tasks)
            ));

            let which = if with_failures {
                Rerun::PendingAndFailed
            } else {
                Rerun::Pending
            };
            // One rerun can follow each run, so its key needs no note on disk.
            let key = format!(
                "surefetch-{}",
                self.api.fingerprint(&(&run.run_id, id, with_failures))
            );
            self.show_job(&batch.rerun(id, which, &key).await?)?;
        }
        Ok(if is_held_back {
            Exit::NotAllOk
        } else {
            Exit::Ok
        })
    }

    async fn batch_results(&self, id: &str, mut results: Results<'_>) -> Result<Exit, Failure> {
        let batch = self.api.batch();
        let is_written = |job: &Job| {
            job.latest_run.as_ref().is_none_or(|run| {
                run.ingest_status.as_deref() != Some("pending") || run.has_ended()
            })
        };
        self.poll(async || batch.job(id).await, is_written).await?;
        let expired = results
            .import
            .batch(&self.api, id)
            .await
            .map_err(results::failure)?;
        if expired > 0 {
            console::announce(format!(
                "{} expired at ZenRows, which keeps them for 14 days.",
                count(expired, "result")
            ));
        }
        results.write()
    }
}

fn describe(run: &Run) -> String {
    let state = if run.is_paused() {
        "paused"
    } else {
        &run.status
    };
    let reason = run
        .failure_reason
        .as_ref()
        .map(|reason| format!(" ({reason})"))
        .unwrap_or_default();
    format!(
        "{state}{reason}, {} successful and {} failed of {}",
        run.stats.successful, run.stats.failed, run.stats.total
    )
}
