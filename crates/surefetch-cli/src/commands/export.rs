//! `export`: results again, from the stored pages.

use surefetch::Format;
use surefetch_job::{Job, Output, Plan, Selectors, Shape, Versions, When};

use crate::args::{CheckArgs, SelectArgs, ShapeArgs};
use crate::console::{self, count};
use crate::exit::{Exit, Failure};

#[derive(clap::Args)]
pub struct Args {
    /// The job's file, or postgres://host/db#NAME
    job: String,
    /// FILE.jsonl, FILE.csv, FILE.xlsx, FOLDER/, or - for JSON Lines on standard output
    #[arg(short, long, value_name = "OUT")]
    output: Output,
    /// The results as they stood then: 2027-01-31 (the end of that day), 2027-01-31T09:00, or 2d (that long ago)
    #[arg(long, value_name = "WHEN")]
    as_of: Option<When>,
    /// A record for every kept version of each page, oldest first
    #[arg(long, conflicts_with = "as_of")]
    history: bool,
    /// html, markdown or text, made from the stored pages [default: the last run's]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    shape: ShapeArgs,
    #[command(flatten)]
    check: CheckArgs,
}

pub fn export(args: &Args) -> Result<Exit, Failure> {
    let given = args.select.parse()?;
    let mut job = Job::open(&args.job.parse()?)?;
    if args.check.is_given() {
        job.read_with(&args.check.parse()?);
    }
    let selectors = job.selectors_or_last(given)?;
    for host in job.unlisted_hosts(&selectors)? {
        console::say(Plan::about_unlisted(&host));
    }
    match (args.format, &mut job.shape.conversion) {
        (Some(Format::Pdf | Format::Screenshot), _) => {
            return Err(Failure::usage(
                "only a provider can make that format; choose html, markdown or text",
            ));
        }
        (None, Some(last)) => last.main_content |= args.shape.main_content,
        (format, conversion) => {
            *conversion = Shape::conversion_to(format.unwrap_or_default(), args.shape.main_content)
        }
    }
    job.shape.omits_bodies = args.shape.no_body;
    let versions = match args.as_of {
        Some(when) => Versions::AsOf(when),
        None if args.history => Versions::History,
        None => Versions::Current,
    };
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
