//! Jobs in the background. Each is an ordinary job file, so it outlives the server and the command line can read it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::CallToolResult;
use serde_json::json;
use sha2::{Digest, Sha256};
use surefetch::Format;
use surefetch_job::{Address, Job, List, Record, Run, Selectors};
use tokio_util::task::TaskTracker;

use super::arguments::{Arguments, plainly};
use super::{Server, json_result, pages};
use crate::args::{state_folder, values};
use crate::exit::Failure;

const MOST_URLS: usize = 100_000;
const RECORDS_AT_ONCE: u64 = 20;
const EXCERPT_CHARS: usize = 1000;

#[derive(Clone, PartialEq)]
enum State {
    Running,
    Stopped(String),
    Ended,
}

#[derive(Default)]
pub struct Jobs {
    runs: Mutex<HashMap<String, (Run, State)>>,
    tasks: TaskTracker,
}

impl Jobs {
    /// Stops every job and waits for it. `at_once` gives up the pages in flight.
    pub async fn stop(&self, at_once: bool) {
        self.runs
            .lock()
            .values()
            .for_each(|(run, _)| if at_once { &run.abort } else { &run.stop }.cancel());
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// An id is a hash, never a path.
fn address(id: &str) -> Result<Address, Failure> {
    let is_id = id.len() == 16 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let path = state_folder("jobs")?.join(id).with_extension("surefetch");
    is_id.then_some(Address::File(path)).ok_or_else(unknown)
}

fn unknown() -> Failure {
    Failure::usage("there is no job with that job_id; use one from start_job")
}

fn open(id: &str) -> Result<Job, Failure> {
    Job::open(&address(id)?).map_err(|_| unknown())
}

impl Server {
    pub(super) fn start_job(
        self: &Arc<Self>,
        arguments: &Arguments,
    ) -> Result<CallToolResult, Failure> {
        if !(1..=MOST_URLS).contains(&arguments.urls.len()) {
            return Err(Failure::usage("`urls` must hold from 1 to 100,000 URLs"));
        }
        let client = &self.connected.client;
        let (mut request, selectors) = arguments.request(client, "https://example.com/", false)?;
        if arguments.wants_markdown() {
            // HTML is converted when it is read, so adding a selector later buys nothing again.
            request.options.format = Format::Html;
        }
        let cap = arguments.max_spend.parse().map_err(plainly)?;
        client
            .quotes(&request)
            .and_then(|_| client.check_cap(cap))
            .map_err(plainly)?;
        let mut run = Run::new(client.clone());
        run.max_spend = Some(cap);
        run.refresh_older_than = arguments
            .refresh_older_than
            .as_deref()
            .map(values::duration)
            .transpose()
            .map_err(plainly)?;

        // The same URLs get the same id, in any order, so that asking twice never pays twice.
        let urls: BTreeSet<_> = arguments.urls.iter().collect();
        let digest =
            Sha256::digest(json!([self.connected.identity, urls, request.options]).to_string());
        let id = match arguments.job_id.as_str() {
            "" => hex::encode(&digest[..8]),
            earlier => open(earlier).map(|_| earlier.to_owned())?,
        };
        let mut runs = self.jobs.runs.lock();
        if runs
            .get(&id)
            .is_none_or(|(_, state)| *state != State::Running)
        {
            let mut job = Job::create(&address(&id)?, None).map_err(plainly)?;
            job.load(
                &List::of_urls(arguments.urls.clone()),
                &request.options,
                &selectors,
                self.connected.is_made_up(),
            )
            .map_err(plainly)?;
            runs.insert(id.clone(), (run.clone(), State::Running));
            let (server, id, runtime) =
                (self.clone(), id.clone(), tokio::runtime::Handle::current());
            self.jobs.tasks.spawn_blocking(move || {
                let ended = job
                    .run(&run, &runtime)
                    .and_then(|ended| job.export(None, &selectors).map(|_| ended));
                let why = ended.map_or_else(
                    |error| Some(error.to_string()),
                    |ended| ended.halt.map(|halt| halt.message),
                );
                drop(job);
                server
                    .jobs
                    .runs
                    .lock()
                    .insert(id, (run, why.map_or(State::Ended, State::Stopped)));
            });
        } else if !arguments.job_id.is_empty() {
            return Err(Failure::usage(
                "that job is still running; give it another list when job_status says that it has ended",
            ));
        }
        drop(runs);
        self.job_status(&id)
    }

    pub(super) fn job_status(&self, id: &str) -> Result<CallToolResult, Failure> {
        let state = self
            .jobs
            .runs
            .lock()
            .get(id)
            .map(|(_, state)| state.clone());
        let report = open(id)?.report(false).map_err(plainly)?;
        let (total, resume) = (&report.total, "start_job with the same urls resumes it");
        let (state, note) = match state {
            Some(State::Running) => (
                "running",
                "Call job_status to follow it, then job_results.".into(),
            ),
            Some(State::Stopped(why)) => (
                "stopped",
                format!("{why}; {resume}, once that is fixed or max_spend is higher."),
            ),
            _ if total.outcomes.of(surefetch_job::Outcome::Pending) > 0 => {
                ("stopped", format!("It was interrupted; {resume}."))
            }
            _ => ("finished", "Call job_results.".into()),
        };
        Ok(json_result(&json!({
            "job_id": id, "state": state, "note": note, "outcomes": total.outcomes, "errors": total.errors,
            "charged": total.spent.charged, "unconfirmed": total.spent.unconfirmed, "oldest_page": report.oldest_page,
        })))
    }

    pub(super) fn job_results(&self, arguments: &Arguments) -> Result<CallToolResult, Failure> {
        let id = &arguments.job_id;
        let mut job = open(id)?;
        let selectors = if arguments.select.is_empty() {
            job.selectors()
        } else {
            Selectors::parse(&arguments.select)
        }
        .map_err(plainly)?;
        selectors
            .check_format(job.options().map_err(plainly)?.0)
            .map_err(plainly)?;
        let (mut shown, mut room, mut next) =
            (Vec::new(), arguments.max_chars(), arguments.offset as u64);
        loop {
            let records = job
                .records(next, RECORDS_AT_ONCE, &selectors)
                .map_err(plainly)?;
            if records.is_empty() {
                return Ok(json_result(&json!({"records": shown, "next_offset": null})));
            }
            for mut record in records {
                let (body, page_id) = (record.body.take(), format!("{id}/{}", record.row));
                let mut head = pages::head(&record);
                if let Some(body) = body {
                    let text = selectors
                        .is_empty()
                        .then(|| self.pages.text(&body, arguments.wants_markdown()))
                        .flatten();
                    text.iter().for_each(|text| {
                        head["excerpt"] =
                            text.chars().take(EXCERPT_CHARS).collect::<String>().into()
                    });
                    head["page_id"] = page_id.into();
                }
                if !selectors.is_empty() && head.to_string().len() > arguments.max_chars() {
                    head["fields"] =
                        "too long to show here; call read_page with this page_id and select".into();
                }
                let size = head.to_string().chars().count() + 1;
                if size > room && !shown.is_empty() {
                    return Ok(json_result(&json!({"records": shown, "next_offset": next})));
                }
                (room, next) = (room.saturating_sub(size), record.row);
                shown.push(head);
            }
        }
    }

    pub(super) fn job_record(&self, id: &str, row: u64) -> Result<Option<Record>, Failure> {
        let mut records = open(id)?
            .records(row.saturating_sub(1), 1, &Selectors::default())
            .map_err(plainly)?;
        Ok(records.pop())
    }
}
