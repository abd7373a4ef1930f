//! Batch and Crawl results as our usual records. They pass through a job file, which lets a download resume.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, stream};
use serde_json::Value;
use surefetch::{Body, Error, PageOptions};
use surefetch_job::{Address, Fetch, Job, List, Outcome, Output, ReadOptions, Selectors};

use crate::args::{InputArgs, SelectArgs};
use crate::commands::export;
use crate::console;
use crate::exit::{Exit, Failure};

const AT_ONCE: usize = 8;
const STORED_TOGETHER: usize = 64;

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

/// One result as ZenRows lists it.
pub struct Listed<T> {
    pub url: String,
    /// Its ids, which become the record's `input`.
    pub ids: Value,
    pub outcome: Outcome,
    pub fetch: Fetch,
    /// What is needed to download its page, if it has one.
    pub page: Option<T>,
}

/// A job file that holds the listed results.
pub struct Results<'a> {
    job: Job,
    args: &'a ResultsArgs,
    selectors: Selectors,
    with_pages: bool,
    scratch: tempfile::TempDir,
}

impl<'a> Results<'a> {
    /// For records without their pages.
    pub fn listing(args: &'a ResultsArgs) -> Result<Results<'a>, Failure> {
        let scratch = tempfile::tempdir()?;
        Results::at(
            &scratch.path().join("results"),
            args,
            Selectors::default(),
            false,
            scratch,
        )
    }

    pub fn download(
        DownloadArgs {
            results,
            job,
            select,
        }: &'a DownloadArgs,
    ) -> Result<Results<'a>, Failure> {
        let name = format!(
            "{}.surefetch",
            results.id.replace(
                |c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c),
                "_"
            )
        );
        let beside = results
            .output
            .file()
            .map_or(PathBuf::from(&name), |file| file.with_file_name(&name));
        Results::at(
            job.as_ref().unwrap_or(&beside),
            results,
            select.parse()?,
            true,
            tempfile::tempdir()?,
        )
    }

    fn at(
        path: &Path,
        args: &'a ResultsArgs,
        selectors: Selectors,
        with_pages: bool,
        scratch: tempfile::TempDir,
    ) -> Result<Self, Failure> {
        args.output.check(args.input.as_deref())?;
        Ok(Results {
            job: Job::create(&Address::File(path.into()), None)?,
            args,
            selectors,
            with_pages,
            scratch,
        })
    }

    /// Stores what is listed and downloads the pages that are missing. Returns the errors of those that failed.
    ///
    /// Pages stored under another `edition`, such as a schedule's earlier run, do not count.
    pub async fn store<T>(
        &mut self,
        edition: &str,
        mut listed: Vec<Listed<T>>,
        download: impl AsyncFn(&T) -> Result<Body, Error>,
    ) -> Result<Vec<Error>, Failure> {
        if listed.is_empty() {
            return Ok(Vec::new());
        }
        let (mut options, list) = (PageOptions::default(), self.list(&mut listed)?);
        options.set_param("edition", edition);
        self.job.load(&list, &options, &self.selectors, false)?;
        let is_stored = self.job.settled_urls(&options, false, None)?;
        let with_pages = self.with_pages;
        let fetch = async |Listed {
                               url,
                               mut outcome,
                               mut fetch,
                               page,
                               ..
                           }| {
            let downloaded = match page.filter(|_| with_pages) {
                Some(page) => download(&page).await.map(Some),
                None => Ok(None),
            };
            if let Err(error) = &downloaded {
                (outcome, fetch.error) = (Outcome::Failed, Some(error.into()));
            }
            (
                (url, outcome, fetch, downloaded.clone().ok().flatten()),
                downloaded.err(),
            )
        };
        let missing = listed.into_iter().filter(|result| {
            !surefetch::Target::parse(&result.url).is_ok_and(|target| is_stored(&target))
        });
        let mut groups = std::pin::pin!(
            stream::iter(missing)
                .map(&fetch)
                .buffer_unordered(AT_ONCE)
                .ready_chunks(STORED_TOGETHER)
        );
        let mut errors = Vec::new();
        while let Some(group) = groups.next().await {
            let (results, failures): (Vec<_>, Vec<_>) = group.into_iter().unzip();
            self.job.put(results)?;
            for error in failures.into_iter().flatten() {
                if error.kind() == surefetch::ErrorKind::Account {
                    return Err(error.into());
                }
                errors.push(error);
            }
        }
        Ok(errors)
    }

    /// The user's own list, or else the listing as one.
    fn list<T>(&self, listed: &mut [Listed<T>]) -> Result<List, Failure> {
        if let Some(input) = &self.args.input {
            return self.args.reading.open(input);
        }
        let (path, mut seen, mut lines) = (
            self.scratch.path().join("listing.jsonl"),
            HashSet::new(),
            Vec::new(),
        );
        for (number, result) in listed.iter_mut().enumerate() {
            // Two tasks for one URL may differ in body or options, and each was paid for.
            if !seen.insert(result.url.clone()) {
                result.url = format!("{}#result-{}", result.url, number + 1);
            }
            result.ids["url"] = result.url.as_str().into();
            writeln!(lines, "{}", result.ids)?;
        }
        std::fs::write(&path, lines)?;
        Ok(List::open(
            &path,
            &ReadOptions {
                url_column: Some("url".into()),
                ..ReadOptions::default()
            },
        )?)
    }

    pub fn write(mut self) -> Result<Exit, Failure> {
        if self.job.options().is_err() {
            console::say("There are no results yet.");
            return Ok(Exit::Ok);
        }
        export::write(&mut self.job, &self.args.output, &self.selectors)
    }
}
