//! Reading a job, which is free.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use surefetch_job::{Error, Job, Output, Versions, When};
use surefetch_options::{ExportArgs, Keywords, Reading, SelectArgs};

use crate::inbox::Inbox;
use crate::message::{Language, Message, read_order};
use crate::threads;

/// Their pages are in memory together.
const RECORDS_AT_ONCE: u64 = 64;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    /// The next records, as JSON Lines. There are none only at the end.
    Records {
        options: Box<RawValue>,
    },
    Export {
        output: String,
        options: Box<RawValue>,
    },
    Diff {
        options: Box<RawValue>,
    },
    Report {},
}

#[derive(clap::Args)]
struct DiffArgs {
    #[arg(long)]
    since: Option<When>,
    #[command(flatten)]
    select: SelectArgs,
}

/// One pass through a job's records, or one other question about it.
pub struct JobReader {
    job: String,
    language: Language,
    place: Arc<Mutex<Option<Place>>>,
}

struct Place {
    reading: Reading,
    last_row: u64,
}

impl JobReader {
    /// The job is a file, or `postgres://host/db#NAME`.
    pub fn new(job: String, language: Language) -> JobReader {
        JobReader {
            job,
            language,
            place: Arc::default(),
        }
    }

    /// Starts on an order, whose result comes to `inbox` under this `id`.
    pub fn order(&self, inbox: &Inbox, id: u32, order: String) {
        let (job, place) = (self.job.clone(), self.place.clone());
        threads::in_background(inbox.reply(id), self.language, move || {
            match read_order(&order)? {
                Order::Records { options } => next_records(&job, &options, &mut place.lock()),
                Order::Export { output, options } => export(&job, &output.parse()?, &options),
                Order::Diff { options } => diff(&job, &options),
                Order::Report {} => Ok(Message::of(&Job::open(&job.parse()?)?.report(true)?, "")),
            }
        });
    }
}

fn open(job: &str, options: &RawValue) -> Result<Reading, Error> {
    Keywords::from_json(options.get())?
        .parse::<ExportArgs>()?
        .open(job)
}

fn next_records(
    job: &str,
    options: &RawValue,
    place: &mut Option<Place>,
) -> Result<Message, Error> {
    let Place { reading, last_row } = match place {
        Some(place) => place,
        None => place.insert(Place {
            reading: open(job, options)?,
            last_row: 0,
        }),
    };
    if reading.versions != Versions::Current {
        return Err(surefetch::Error::bad_option("records are the current ones")
            .with_hint("export the earlier ones")
            .into());
    }
    let mut lines = Vec::new();
    for record in reading
        .job
        .records(*last_row, RECORDS_AT_ONCE, &reading.selectors)?
    {
        *last_row = record.row;
        for item in record.into_items() {
            lines.extend(reading.job.shape.json_line(&item));
        }
    }
    Ok(Message::of(&(), lines))
}

fn export(job: &str, output: &Output, options: &RawValue) -> Result<Message, Error> {
    let Reading {
        mut job,
        selectors,
        versions,
    } = open(job, options)?;
    Ok(Message::of(
        &json!(job.export(Some(output), &selectors, versions)?.outcomes),
        "",
    ))
}

fn diff(job: &str, options: &RawValue) -> Result<Message, Error> {
    let args: DiffArgs = Keywords::from_json(options.get())?.parse()?;
    let mut job = Job::open(&job.parse()?)?;
    let selectors = job.selectors_or_last(args.select.parse()?)?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("changes.jsonl");
    let found = job.diff(&Output::JsonLines(path.clone()), &selectors, args.since)?;
    if found.unreadable > 0 {
        tracing::warn!(
            "{} rows could not be compared, since a version was pruned or is damaged",
            found.unreadable
        );
    }
    Ok(Message::of(&(), std::fs::read(path)?))
}
