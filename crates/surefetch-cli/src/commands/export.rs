//! `export`: results again, from the stored pages.

use surefetch_job::{Job, Output};

use crate::args::SelectArgs;
use crate::console::{self, count};
use crate::exit::{Exit, Failure};

#[derive(clap::Args)]
pub struct Args {
    /// The job's file, or postgres://host/db#NAME
    job: String,
    /// FILE.jsonl, FILE.csv, FOLDER/, or - for JSON Lines on standard output
    #[arg(short, long, value_name = "OUT")]
    output: Output,
    #[command(flatten)]
    select: SelectArgs,
}

pub fn export(args: &Args) -> Result<Exit, Failure> {
    let given = args.select.parse()?;
    let mut job = Job::open(&args.job.parse()?)?;
    let selectors = if given.is_empty() {
        job.selectors()?
    } else {
        given
    };
    write(&mut job, &args.output, &selectors)
}

pub fn write(
    job: &mut Job,
    output: &Output,
    selectors: &surefetch_job::Selectors,
) -> Result<Exit, Failure> {
    let outcomes = job.export(Some(output), selectors)?;
    let place = output
        .file()
        .map(|file| format!(" Results: {}", file.display()))
        .unwrap_or_default();
    console::say(format!(
        "{}: {outcomes}.{place}",
        count(outcomes.rows(), "row")
    ));
    Ok(Exit::of_outcomes(&outcomes))
}
