//! Which of a job's results to give, and in which form.

use surefetch::Format;
use surefetch_job::{Error, Job, Selectors, Shape, Versions, When};

use crate::{CheckArgs, SelectArgs, ShapeArgs, bad_option};

#[derive(clap::Args)]
pub struct ExportArgs {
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

/// A job that is set up to be read.
pub struct Reading {
    pub job: Job,
    pub selectors: Selectors,
    pub versions: Versions,
}

impl ExportArgs {
    pub fn open(&self, job: &str) -> Result<Reading, Error> {
        let given = self.select.parse()?;
        let mut job = Job::open(&job.parse()?)?;
        if self.check.is_given() {
            job.read_with(&self.check.parse()?);
        }
        let selectors = job.selectors_or_last(given)?;
        match (self.format, &mut job.shape.conversion) {
            (Some(Format::Pdf | Format::Screenshot), _) => {
                return Err(bad_option(
                    "only a provider can make that format; choose html, markdown or text",
                ));
            }
            (None, Some(last)) => last.main_content |= self.shape.main_content,
            (format, conversion) => {
                *conversion =
                    Shape::conversion_to(format.unwrap_or_default(), self.shape.main_content)
            }
        }
        job.shape.omits_bodies = self.shape.no_body;
        let versions = match self.as_of {
            Some(when) => Versions::AsOf(when),
            None if self.history => Versions::History,
            None => Versions::Current,
        };
        Ok(Reading {
            job,
            selectors,
            versions,
        })
    }
}
