//! Jobs in the background. Each is an ordinary job file, so it outlives the server and the command line can read it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::CallToolResult;
use serde_json::{Value, json};
use surefetch::{Amount, CancellationToken, Client, Format, Tier};
use surefetch_job::{
    Follow, Job, JobHandle, JobSpec, List, Outcome, Prepared, Problem, Status, parse_duration,
};
use tokio_util::task::TaskTracker;

use super::arguments::{
    FollowArguments, JobArguments, PageArguments, QualityArguments, ViewArguments,
};
use super::catalog::Arguments;
use super::error::{Result, ToolError};
use super::job_id::{self, Naming, address};
use super::parts::json_result;

const MOST_URLS: usize = 100_000;
const JOBS_AT_ONCE: usize = 20;
const HOW_TO_RESUME: &str = "start_job with the same urls resumes it";

/// What this process knows about a job that it has started.
#[derive(Clone)]
enum Started {
    Running {
        handle: Box<JobHandle>,
        content: String,
        tier: Tier,
        follow: Option<Follow>,
        cap: Amount,
    },
    Stopped {
        why: String,
    },
    Finished,
}

pub(super) struct Jobs {
    client: Client,
    base_url: Option<String>,
    started: Arc<Mutex<HashMap<String, Started>>>,
    tasks: TaskTracker,
}

impl Jobs {
    pub fn new(client: Client, base_url: Option<String>) -> Jobs {
        Jobs {
            client,
            base_url,
            started: Arc::default(),
            tasks: TaskTracker::new(),
        }
    }

    /// Stops every job, and waits for its pages in flight.
    pub async fn stop_all(&self) {
        self.end_all(JobHandle::stop).await;
    }

    pub async fn abort_all(&self) {
        self.end_all(JobHandle::abort).await;
    }

    async fn end_all(&self, end: fn(&JobHandle)) {
        for started in self.started.lock().values() {
            if let Started::Running { handle, .. } = started {
                end(handle);
            }
        }
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub fn start(&self, arguments: &Arguments) -> Result<CallToolResult> {
        let JobArguments {
            urls,
            max_spend,
            job_id,
            refresh_older_than,
        } = arguments.get()?;
        if !(1..=MOST_URLS).contains(&urls.len()) {
            return Err(ToolError::UrlCount);
        }
        let view: ViewArguments = arguments.get()?;
        let mut options = arguments.get::<PageArguments>()?.into_options();
        options.format = view
            .format
            .filter(|format| *format != Format::Markdown)
            .unwrap_or_default();
        let tier = options.tier();
        let mut naming = Naming {
            client: &self.client,
            base_url: &self.base_url,
            urls: &urls,
            options: options.clone(),
        };
        // A job that holds the provider's own text goes on with that. Any other has its text made here.
        if !naming.has_job()? {
            naming.options.format = view.format_to_buy();
        }
        let content = naming.content();

        // The lock makes two calls for the same pages find the same job.
        let mut started = self.started.lock();
        let id = match job_id.filter(|id| !id.is_empty()) {
            Some(id) => open(&id).map(|_| id)?,
            None => naming.job_id(&content)?,
        };
        let mut spec = JobSpec::new(address(&id)?, Some(List::of_urls(urls)));
        spec.options = options;
        let follow = arguments.get::<FollowArguments>()?.rules()?;
        spec.follow = follow.clone();
        spec.main_content = view
            .conversion()
            .is_some_and(|conversion| conversion.main_content);
        spec.selectors = view.selectors()?;
        let cap = max_spend.parse().map_err(surefetch::Error::from)?;
        spec.terms.max_spend = Some(cap);
        spec.terms.refresh_older_than = refresh_older_than
            .as_deref()
            .map(parse_duration)
            .transpose()?;

        let quality: QualityArguments = arguments.get()?;
        spec.terms.check = quality.check(self.client.page_check())?;
        spec.terms.escalate = quality.ceiling(&self.client);
        let mut notices = Vec::new();
        match started.get(&id) {
            Some(Started::Running {
                content: running,
                tier: running_at,
                follow: following,
                cap: running_under,
                ..
            }) => {
                if *running != content
                    || *running_at != tier
                    || *following != follow
                    || *running_under != cap
                {
                    return Err(ToolError::JobIsRunning);
                }
            }
            _ => {
                let prepared = spec.prepare(&self.client)?;
                job_id::note(&content, &id)?;
                notices = prepared.plan().notices();
                started.insert(
                    id.clone(),
                    Started::Running {
                        handle: Box::new(prepared.handle()),
                        content,
                        tier,
                        follow,
                        cap,
                    },
                );
                self.run_in_background(id.clone(), prepared);
            }
        }
        drop(started);
        let mut status = self.describe(&id)?;
        if !notices.is_empty() {
            status["notices"] = notices.iter().map(ToString::to_string).collect();
        }
        Ok(json_result(&status))
    }

    fn run_in_background(&self, id: String, prepared: Prepared) {
        let started = self.started.clone();
        self.tasks.spawn_blocking(move || {
            let state = match run(prepared) {
                Ok(state) => state,
                Err(error) => Started::Stopped {
                    why: error.explanation().to_string(),
                },
            };
            started.lock().insert(id, state);
        });
    }

    /// It counts among the tasks that are waited for, so that a host that leaves loses no file in flight.
    pub fn map(&self, arguments: &Arguments, stop: CancellationToken) -> Result<CallToolResult> {
        let _running = self.tasks.token();
        super::map::map(arguments, &self.client, &self.base_url, stop)
    }

    pub fn status(&self, id: &str) -> Result<CallToolResult> {
        Ok(json_result(&self.describe(id)?))
    }

    pub fn list(&self, offset: usize) -> Result<CallToolResult> {
        let ids = job_id::all()?;
        let mut jobs = Vec::new();
        for id in ids.iter().skip(offset).take(JOBS_AT_ONCE) {
            jobs.push(self.outline(id).unwrap_or_else(
                |error| json!({"job_id": id, "error": error.explanation().to_string()}),
            ));
        }
        let next_offset = Some(offset + jobs.len()).filter(|next| *next < ids.len());
        Ok(json_result(
            &json!({"jobs": jobs, "next_offset": next_offset}),
        ))
    }

    fn outline(&self, id: &str) -> Result<Value> {
        let started = self.started.lock().get(id).cloned();
        let mut job = open(id)?;
        let status = job.status()?;
        Ok(json!({
            "job_id": id,
            "state": state_of(started, &status).0,
            "first_url": job.first_url()?,
            "outcomes": status.outcomes.to_string(),
            "newest_page": status.newest_page,
        }))
    }

    fn describe(&self, id: &str) -> Result<Value> {
        let started = self.started.lock().get(id).cloned();
        let report = open(id)?.report(false)?;
        let total = &report.total;
        let (state, note) = state_of(started, &report.status);
        let mut description = json!({
            "job_id": id,
            "state": state,
            "note": note,
            "outcomes": total.outcomes,
            "errors": total.errors,
            "charged": total.spent.charged,
            "unconfirmed": total.spent.unconfirmed,
            "oldest_page": report.status.oldest_page,
        });
        if let Some(crawl) = &report.status.crawl {
            description["crawl"] = json!(crawl);
        }
        Ok(description)
    }
}

/// A job's state, and what to do next.
fn state_of(started: Option<Started>, status: &Status) -> (&'static str, String) {
    let has_work = status.outcomes.of(Outcome::Pending) > 0
        || status.stale.contains_key(Problem::NOT_REFRESHED)
        || status
            .crawl
            .as_ref()
            .is_some_and(|crawl| crawl.listings.of(Outcome::Pending) > 0);
    match started {
        Some(Started::Running { .. }) => (
            "running",
            "Call job_status to follow it, then job_results.".into(),
        ),
        Some(Started::Stopped { why }) => (
            "stopped",
            format!("{why}; {HOW_TO_RESUME}, once that is fixed or max_spend is higher."),
        ),
        _ if has_work => ("stopped", format!("It was interrupted; {HOW_TO_RESUME}.")),
        _ => ("finished", "Call job_results.".into()),
    }
}

/// The job's file is closed when this returns, so that it can be started again.
fn run(prepared: Prepared) -> Result<Started, surefetch_job::Error> {
    let mut finished = prepared.run(&tokio::runtime::Handle::current())?;
    finished.write_results()?;
    Ok(match finished.halt {
        Some(halt) => Started::Stopped { why: halt.message },
        None => Started::Finished,
    })
}

pub(super) fn open(id: &str) -> Result<Job> {
    match Job::open(&address(id)?) {
        Err(surefetch_job::Error::NoJobFile(_)) => Err(ToolError::UnknownJob),
        opened => Ok(opened?),
    }
}
