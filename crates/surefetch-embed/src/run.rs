//! A job that runs in the background.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use surefetch_job::{Address, Error, JobHandle, List, Progress};
use surefetch_options::{JobArgs, Keywords, QualityArgs};

use crate::inbox::Inbox;
use crate::message::{Language, Message};
use crate::session::setup;
use crate::threads;

/// Where a list that is no file keeps its job, unless it is told.
const USUAL_JOB: &str = "urls.surefetch";

/// Follows and stops a job.
pub struct Run(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    handle: Option<JobHandle>,
    is_stopped: bool,
}

impl Run {
    /// `options` are those of `surefetch run` as a JSON object, and `api_key`. The list is `rows`, as JSON
    /// Lines, or else the option `input`. When it has ended, its summary comes to `inbox`.
    pub fn start(
        inbox: &Inbox,
        id: u32,
        options: String,
        rows: Option<String>,
        language: Language,
    ) -> Run {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        threads::in_background(inbox.reply(id), language, move || {
            run(&options, rows, language, &shared)
        });
        Run(state)
    }

    /// How far it has come, as JSON.
    pub fn progress(&self) -> String {
        let progress = self
            .0
            .lock()
            .handle
            .as_ref()
            .map_or_else(Progress::default, JobHandle::progress);
        json!(progress).to_string()
    }

    /// Stops sending. Unless it `waits` for the pages in flight, they become unconfirmed.
    pub fn stop(&self, waits: bool) {
        let mut state = self.0.lock();
        state.is_stopped = true;
        state.handle.iter().for_each(if waits {
            JobHandle::stop
        } else {
            JobHandle::abort
        });
    }
}

fn run(
    options: &str,
    rows: Option<String>,
    language: Language,
    state: &Mutex<State>,
) -> Result<Message, Error> {
    let mut keywords = Keywords::from_json(options)?;
    let api_key = keywords.take("api_key");
    let mut args: JobArgs = keywords.parse_job()?;
    if rows.is_some() {
        args.input = None;
        args.job.get_or_insert(USUAL_JOB.into());
    }
    let mut spec = args.spec()?;
    if let Some(rows) = rows {
        spec.list = Some(List::of_json_lines(&rows, &args.reading.options())?);
    }
    let address = spec.address.clone();

    let runtime = threads::runtime()?;
    let for_client = args.client.without_cap();
    let connected = runtime
        .block_on(for_client.connect(setup(&for_client, api_key), &QualityArgs::default()))?;
    let prepared = spec.prepare(&connected.client)?;
    for notice in prepared.plan().notices() {
        tracing::warn!("{}", language.spell(&notice));
    }
    {
        let mut state = state.lock();
        if state.is_stopped {
            prepared.handle().stop();
        }
        state.handle = Some(prepared.handle());
    }
    let mut finished = prepared.run(runtime.handle())?;
    runtime.shutdown_background();
    // Whoever has stopped it is waiting to leave, and the same call writes the results for free.
    if !state.lock().is_stopped {
        finished.write_results()?;
    }

    let job = match address {
        Address::File(path) => std::path::absolute(path)?.display().to_string(),
        _ => args.job.unwrap_or_default(),
    };
    let halt = finished.halt.map(|halt| {
        surefetch::Error::unsent(halt.kind, halt.code, halt.message)
            .with_hint("the same call resumes the job")
    });
    let failure = halt.as_ref().map(|halt| language.failure(halt));
    let head = json!({"job": job, "progress": finished.progress, "failure": failure});
    Ok(Message {
        has_failed: halt.is_some(),
        ..Message::of(&head, "")
    })
}
