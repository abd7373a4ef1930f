//! Jobs in the background. Each is an ordinary job file, so it outlives the server and the command line can read it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::CallToolResult;
use serde_json::{Value, json};
use surefetch::{Client, Request};
use surefetch_job::{Job, List, Outcome, Record, Run, Selectors, check_selectable, parse_duration};
use tokio_util::task::TaskTracker;

use super::arguments::{
    JobArguments, JobIdArgument, LengthArgument, OffsetArgument, PageArguments, ViewArguments,
};
use super::catalog::Arguments;
use super::error::{Result, ToolError};
use super::job_id::{Naming, address};
use super::pages::Fetched;
use super::parts::{Converter, json_result, summary};

const MOST_URLS: usize = 100_000;
const RECORDS_AT_ONCE: u64 = 20;
const EXCERPT_CHARS: usize = 1000;
const HOW_TO_RESUME: &str = "start_job with the same urls resumes it";

/// What this process knows about a job that it has started.
#[derive(Clone)]
enum Started {
    Running(Box<Run>),
    Stopped { why: String },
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
        self.end_all(|run| run.stop.cancel()).await;
    }

    pub async fn abort_all(&self) {
        self.end_all(|run| run.abort.cancel()).await;
    }

    async fn end_all(&self, end: fn(&Run)) {
        for started in self.started.lock().values() {
            if let Started::Running(run) = started {
                end(run);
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
        // Markdown is made from HTML when it is read, so adding a selector later buys nothing again.
        if !view.wants_markdown() {
            options.format = view.format.unwrap_or_default();
        }
        let earlier_id = job_id.filter(|id| !id.is_empty());
        let id = match &earlier_id {
            Some(id) => {
                open(id)?;
                id.clone()
            }
            None => Naming {
                client: &self.client,
                base_url: &self.base_url,
                urls: &urls,
                options: &options,
            }
            .job_id()?,
        };
        let selectors = Selectors::parse(&view.select)?;
        let cap = max_spend.parse().map_err(surefetch::Error::from)?;
        check_selectable(&selectors, &options)?;
        self.client
            .quotes(&Request::get("https://example.com/").options(options.clone()))?;
        self.client.check_cap(cap)?;
        let mut run = Run::new(self.client.clone());
        run.max_spend = Some(cap);
        run.refresh_older_than = refresh_older_than
            .as_deref()
            .map(parse_duration)
            .transpose()?;

        let mut started = self.started.lock();
        if !matches!(started.get(&id), Some(Started::Running(_))) {
            let mut job = Job::create(&address(&id)?, None)?;
            job.load(
                &List::of_urls(urls),
                &options,
                &selectors,
                self.client.uses_sandbox(),
            )?;
            started.insert(id.clone(), Started::Running(run.clone().into()));
            let all = self.started.clone();
            let id = id.clone();
            self.tasks.spawn_blocking(move || {
                let ended = job.run(&run, &tokio::runtime::Handle::current());
                let state = match job.export(None, &selectors).and(ended) {
                    Ok(ended) => ended
                        .halt
                        .map_or(Started::Finished, |halt| Started::Stopped {
                            why: halt.message,
                        }),
                    Err(error) => Started::Stopped {
                        why: error.explanation().to_string(),
                    },
                };
                drop(job);
                all.lock().insert(id, state);
            });
        } else if earlier_id.is_some() {
            return Err(ToolError::JobIsRunning);
        }
        drop(started);
        self.status(&id)
    }

    pub fn status(&self, id: &str) -> Result<CallToolResult> {
        let started = self.started.lock().get(id).cloned();
        let report = open(id)?.report(false)?;
        let total = &report.total;
        let (state, note) = match started {
            Some(Started::Running(_)) => (
                "running",
                "Call job_status to follow it, then job_results.".into(),
            ),
            Some(Started::Stopped { why }) => (
                "stopped",
                format!("{why}; {HOW_TO_RESUME}, once that is fixed or max_spend is higher."),
            ),
            _ if total.outcomes.of(Outcome::Pending) > 0 => {
                ("stopped", format!("It was interrupted; {HOW_TO_RESUME}."))
            }
            _ => ("finished", "Call job_results.".into()),
        };
        Ok(json_result(&json!({
            "job_id": id,
            "state": state,
            "note": note,
            "outcomes": total.outcomes,
            "errors": total.errors,
            "charged": total.spent.charged,
            "unconfirmed": total.spent.unconfirmed,
            "oldest_page": report.oldest_page,
        })))
    }
}

fn open(id: &str) -> Result<Job> {
    match Job::open(&address(id)?) {
        Err(surefetch_job::Error::NoJobFile(_)) => Err(ToolError::UnknownJob),
        opened => Ok(opened?),
    }
}

/// As many records as fit in `max_chars`, and at least one.
pub(super) fn results(arguments: &Arguments, converter: &Converter) -> Result<CallToolResult> {
    let JobIdArgument { job_id } = arguments.get()?;
    let OffsetArgument { offset } = arguments.get()?;
    let view: ViewArguments = arguments.get()?;
    let max_chars = arguments.get::<LengthArgument>()?.max_chars();
    let mut job = open(&job_id)?;
    let selectors = if view.select.is_empty() {
        job.selectors()?
    } else {
        Selectors::parse(&view.select)?
    };
    check_selectable(&selectors, job.options()?.0)?;

    let mut shown = Vec::new();
    let mut room = max_chars;
    let mut last_row = offset as u64;
    loop {
        let records = job.records(last_row, RECORDS_AT_ONCE, &selectors)?;
        if records.is_empty() {
            return Ok(json_result(&json!({"records": shown, "next_offset": null})));
        }
        for record in records {
            let row = record.row;
            let mut entry = entry(record, &job_id, |body| {
                if selectors.is_empty() {
                    converter.text(body, view.wants_markdown())
                } else {
                    None
                }
            });
            if !selectors.is_empty() && entry.to_string().len() > max_chars {
                entry["fields"] =
                    "too long to show here; call read_page with this page_id and select".into();
            }
            let size = entry.to_string().chars().count() + 1;
            if size > room && !shown.is_empty() {
                return Ok(json_result(
                    &json!({"records": shown, "next_offset": last_row}),
                ));
            }
            room = room.saturating_sub(size);
            last_row = row;
            shown.push(entry);
        }
    }
}

/// A record with its page's id, and the start of the page's text if `text_of` gives one.
fn entry(
    mut record: Record,
    job_id: &str,
    text_of: impl Fn(&surefetch::Body) -> Option<Arc<str>>,
) -> Value {
    let body = record.body.take();
    let mut entry = summary(&record);
    if let Some(body) = body {
        if let Some(text) = text_of(&body) {
            entry["excerpt"] = text.chars().take(EXCERPT_CHARS).collect::<String>().into();
        }
        entry["page_id"] = format!("{job_id}/{}", record.row).into();
    }
    entry
}

/// The page that a job has in this row now.
pub(super) fn page(job_id: &str, row: &str) -> Result<Fetched> {
    let row: u64 = row.parse().map_err(|_| ToolError::UnknownPage)?;
    let record = open(job_id)?
        .records(row.saturating_sub(1), 1, &Selectors::default())?
        .pop();
    let Some(Record {
        url,
        body: Some(body),
        ..
    }) = record
    else {
        return Err(ToolError::UnknownPage);
    };
    Ok(Fetched {
        url,
        body,
        as_markdown: true,
        extracted: None,
    })
}
