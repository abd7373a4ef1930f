//! `export`: results again, from the stored pages.

use surefetch_job::{Job, Output, Plan, Selectors, Versions};

use crate::console::{self, count};
use crate::exit::{Exit, Failure};
use surefetch_options::{ExportArgs, Reading};

#[derive(clap::Args)]
pub struct Args {
    /// The job's file, or postgres://host/db#NAME
    job: String,
    /// FILE.jsonl, FILE.csv, FILE.xlsx, FOLDER/, or - for JSON Lines on standard output
    #[arg(short, long, value_name = "OUT")]
    output: Output,
    #[command(flatten)]
    results: ExportArgs,
}

pub fn export(args: &Args) -> Result<Exit, Failure> {
    let Reading {
        mut job,
        selectors,
        versions,
    } = args.results.open(&args.job)?;
    for host in job.unlisted_hosts(&selectors)? {
        console::say(Plan::about_unlisted(&host));
    }
    write(&mut job, &args.output, &selectors, versions)
}

pub fn write(
    job: &mut Job,
    output: &Output,
    selectors: &Selectors,
    versions: Versions,
) -> Result<Exit, Failure> {
    let exported = job.export(Some(output), selectors, versions)?;
    let outcomes = exported.outcomes;
    let noun = if versions == Versions::History {
        "record"
    } else {
        "row"
    };
    let mut text = format!("{}: {outcomes}.", count(outcomes.rows(), noun));
    if exported.pruned > 0 {
        text += &format!(
            " {} had been pruned; a run with --keep all keeps every version from then on.",
            count(exported.pruned, "version")
        );
    }
    if let Some(file) = output.file() {
        text += &format!(" Results: {}", file.display());
    }
    console::say(text);
    Ok(Exit::of_outcomes(&outcomes))
}
