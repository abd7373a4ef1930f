//! `diff`: what has changed on a job's pages.

use surefetch_job::{Differences, Job, Output, When};

use crate::console::{self, count};
use crate::exit::{Exit, Failure};
use surefetch_options::SelectArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The job's file, or postgres://host/db#NAME
    job: String,
    /// FILE.jsonl, FILE.csv, or - for JSON Lines on standard output
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: Output,
    /// Compare with what was known then: 2027-01-31 (the end of that day), 2027-01-31T09:00, or 7d (that long ago)
    /// [default: before the newest run]
    #[arg(long, value_name = "WHEN")]
    since: Option<When>,
    #[command(flatten)]
    select: SelectArgs,
}

pub fn diff(args: &Args) -> Result<Exit, Failure> {
    let given = args.select.parse()?;
    let mut job = Job::open(&args.job.parse()?)?;
    let selectors = job.selectors_or_last(given)?;
    let found = job.diff(&args.output, &selectors, args.since)?;
    console::say(describe(&found, &args.output));
    if found.unreadable == 0 {
        return Ok(Exit::Ok);
    }
    let why = format!(
        "{} could not be compared, since a version was pruned or is damaged; a run with a higher --keep keeps more from then on",
        count(found.unreadable, "row")
    );
    Err(Failure::new(Exit::NotAllOk, why))
}

fn describe(found: &Differences, output: &Output) -> String {
    let mut counts: Vec<_> = found
        .changes
        .iter()
        .map(|(change, rows)| format!("{rows} {}", change.as_str()))
        .collect();
    counts.push(format!("{} the same", found.same));
    let mut lines = vec![format!("Rows: {}.", counts.join(", "))];
    if found.not_fetched > 0 {
        lines.push(format!(
            "{} not compared, for want of a newer page.",
            found.not_fetched
        ));
    }
    if found.lacking_field > 0 {
        lines.push(format!(
            "{} not compared, since the newer page lacks a field. Write one that may be absent as --select 'NAME?=CSS'.",
            found.lacking_field
        ));
    }
    if let Some(file) = output.file() {
        lines.push(format!("Changes: {}", file.display()));
    }
    lines.join("\n")
}
