//! Where Batch and Crawl results are kept and written.

use std::path::{Path, PathBuf};

use surefetch_job::{Import, Output, Selectors, Versions};
use tempfile::TempDir;

use crate::commands::export;
use crate::console;
use crate::exit::{Exit, Failure};
use surefetch_options::{InputArgs, SelectArgs};

#[derive(clap::Args)]
pub struct ResultsArgs {
    /// The job's or the crawl's id
    pub id: String,
    /// FILE.jsonl, FILE.csv, FOLDER/, or - for JSON Lines on standard output
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: Output,
    /// The list that was submitted, to get a record for each of its rows, with its columns
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    #[command(flatten)]
    reading: InputArgs,
}

#[derive(clap::Args)]
pub struct DownloadArgs {
    #[command(flatten)]
    pub results: ResultsArgs,
    /// Where the pages are kept, so that the same command resumes [default: ID.surefetch, beside the output]
    #[arg(long, value_name = "FILE", help_heading = None)]
    job: Option<PathBuf>,
    #[command(flatten, next_help_heading = None)]
    select: SelectArgs,
}

impl DownloadArgs {
    fn job_path(&self) -> PathBuf {
        if let Some(path) = &self.job {
            return path.clone();
        }
        let id = self.results.id.replace(
            |c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c),
            "_",
        );
        let name = format!("{id}.surefetch");
        match self.results.output.file() {
            Some(file) => file.with_file_name(name),
            None => name.into(),
        }
    }
}

/// A job file for the results, and where their records go.
pub struct Results<'a> {
    pub import: Import,
    output: &'a Output,
    /// The folder of a job that is not kept.
    _scratch: Option<TempDir>,
}

impl<'a> Results<'a> {
    /// For records without their pages.
    pub fn listing(args: &'a ResultsArgs) -> Result<Results<'a>, Failure> {
        let scratch = tempfile::tempdir()?;
        let mut results = Results::at(&scratch.path().join("results"), args, Selectors::default())?;
        results.import.with_pages = false;
        results._scratch = Some(scratch);
        Ok(results)
    }

    pub fn download(args: &'a DownloadArgs) -> Result<Results<'a>, Failure> {
        Results::at(&args.job_path(), &args.results, args.select.parse()?)
    }

    fn at(
        path: &Path,
        args: &'a ResultsArgs,
        selectors: Selectors,
    ) -> Result<Results<'a>, Failure> {
        args.output.check(args.input.as_deref())?;
        let list = args
            .input
            .as_ref()
            .map(|input| args.reading.open(input))
            .transpose()?;
        let mut import = Import::open(path, selectors)?;
        import.list = list;
        Ok(Results {
            import,
            output: &args.output,
            _scratch: None,
        })
    }

    pub fn write(self) -> Result<Exit, Failure> {
        let Some(mut job) = self.import.into_job()? else {
            console::say("There are no results yet.");
            return Ok(Exit::Ok);
        };
        let selectors = job.selectors_or_last(Selectors::default())?;
        export::write(&mut job, self.output, &selectors, Versions::Current)
    }
}

/// A failure at ZenRows has its own exit status.
pub fn failure(error: surefetch_job::Error) -> Failure {
    match error {
        surefetch_job::Error::Client(error) => error.into(),
        other => other.into(),
    }
}
