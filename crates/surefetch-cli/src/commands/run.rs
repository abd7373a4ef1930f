//! `run`: every URL in a file.

use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use surefetch::{Client, PageOptions, Request};
use surefetch_job::{Address, Job, Output, RetryFailed, Run};
use tokio::runtime::Runtime;
use tokio::time::Instant;

use super::{dry_run, summary};
use crate::args::{ClientArgs, InputArgs, PageArgs, SelectArgs, values};
use crate::exit::{Exit, Failure};
use crate::{console, signals};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Failures {
    /// Every failure that cost nothing
    Free,
    /// Also those that were charged, which pays for them again
    All,
}

#[derive(clap::Args)]
pub struct Args {
    /// Text, CSV, TSV, JSON Lines or xlsx, or - for standard input. Without it, this joins or resumes --job
    #[arg(required_unless_present = "job")]
    input: Option<PathBuf>,
    /// FILE.jsonl, FILE.csv, FOLDER/, or - for JSON Lines on standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<Output>,
    /// Where the job is kept: a file, or postgres://host/db#NAME for a fleet [default: INPUT.surefetch]
    #[arg(long)]
    job: Option<String>,
    #[command(flatten)]
    select: SelectArgs,
    /// Send nothing: show how the file is read and what it may cost
    #[arg(long, requires = "input")]
    dry_run: bool,
    /// Buy stored pages again if they are older than this, as 7d
    #[arg(long, value_name = "AGE", value_parser = values::duration)]
    refresh_older_than: Option<Duration>,
    /// Also try failures again that would not pass by themselves
    #[arg(long, value_name = "WHICH")]
    retry_failed: Option<Failures>,
    /// How long a fleet waits for a silent worker [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    lease: Option<Duration>,
    #[command(flatten)]
    reading: InputArgs,
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    client: ClientArgs,
}

impl Args {
    fn run(&self, client: &Client, started: Instant) -> Run {
        let mut run = Run::new(client.clone());
        (run.max_spend, run.concurrency, run.inherit_terms) = (
            self.client.max_spend,
            self.client.concurrency,
            self.input.is_none(),
        );
        run.deadline = self.client.deadline.map(|deadline| started + deadline);
        (run.resend_unconfirmed, run.refresh_older_than) =
            (self.client.resend_unconfirmed, self.refresh_older_than);
        run.retry_failed = match self.retry_failed {
            None => RetryFailed::Passing,
            Some(Failures::Free) => RetryFailed::Free,
            Some(Failures::All) => RetryFailed::All,
        };
        run
    }

    fn address(&self) -> Result<Address, Failure> {
        match (&self.job, &self.input) {
            (Some(job), _) => Ok(job.parse()?),
            (None, Some(input)) if input.is_file() && !input.starts_with("/dev") => {
                Ok(Address::File(input.with_added_extension("surefetch")))
            }
            _ => Ok(Address::File("stdin.surefetch".into())),
        }
    }
}

pub fn run(args: &Args, runtime: &Runtime) -> Result<Exit, Failure> {
    let started = Instant::now();
    let (address, options, mut selectors) =
        (args.address()?, args.page.options()?, args.select.parse()?);
    surefetch_job::check_selectable(&selectors, &options)?;
    let list = args
        .input
        .as_deref()
        .map(|input| args.reading.open(input))
        .transpose()?;
    // The job keeps the cap, since it covers earlier runs and other workers too.
    let for_client = args.client.without_cap();
    let mut setup = for_client.setup();
    setup.is_for_quotes = args.dry_run;
    let connected = runtime.block_on(for_client.connect_with(setup))?;
    let quotes = connected
        .client
        .quotes(&Request::get("https://example.com/").options(options.clone()))?;
    args.client
        .max_spend
        .map_or(Ok(()), |cap| connected.client.check_cap(cap))?;

    let mut run = args.run(&connected.client, started);
    let mut job = match &list {
        Some(list) if args.dry_run => {
            return dry_run::show(
                list,
                &address,
                (&options, connected.client.uses_sandbox()),
                &quotes,
                &run,
            );
        }
        Some(list) => {
            args.output
                .iter()
                .try_for_each(|output| output.check(args.input.as_deref()))?;
            let mut job = Job::create(&address, args.lease)?;
            job.load(list, &options, &selectors, connected.client.uses_sandbox())?;
            job
        }
        None => {
            let job = Job::join(&address, args.lease)?;
            let (stored, made_up) = job.options()?;
            if made_up != connected.client.uses_sandbox()
                || (options != *stored && options != PageOptions::default())
            {
                return Err(surefetch_job::Error::OtherOptions.into());
            }
            if selectors.is_empty() {
                selectors = job.selectors()?;
            }
            job
        }
    };
    args.output
        .iter()
        .try_for_each(|output| job.check_output(output))?;

    run.selectors = selectors;
    let stopping =
        "Stopping: waiting for the pages in flight, which are being paid for. Again stops at once.";
    runtime.block_on(async { signals::watch(run.stop.clone(), run.abort.clone(), stopping) })?;

    let bar = console::progress_bar();
    let drawing = runtime.spawn(draw(bar.clone(), run.clone()));
    let ended = job.run(&run, runtime.handle());
    drawing.abort();
    bar.finish_and_clear();
    let ended = ended?;

    if args.output.is_some() || !run.selectors.is_empty() {
        job.export(args.output.as_ref(), &run.selectors)?;
    }
    let report = job.report(false)?;
    Ok(summary::tell(
        &ended,
        &report,
        args.output.as_ref(),
        args.refresh_older_than.is_some(),
    ))
}

async fn draw(bar: ProgressBar, run: Run) {
    let template = "{bar:24} {pos}/{len} pages  {rate}  {eta} left  {wide_msg}";
    let rate = |state: &indicatif::ProgressState, out: &mut dyn std::fmt::Write| {
        let _ = write!(out, "{:.1}/s", state.per_sec());
    };
    bar.set_style(
        ProgressStyle::with_template(template)
            .expect("a valid template")
            .with_key("rate", rate),
    );
    while !bar.is_hidden() {
        let progress = run.progress();
        let paid = progress.spend.iter().filter(|spend| {
            spend
                .charged
                .amounts()
                .all(|amount| !amount.value.is_zero())
        });
        let spent: Vec<_> = paid.map(|spend| spend.charged.to_string()).collect();
        let limits: Vec<_> = run
            .client
            .load()
            .iter()
            .map(|load| load.limit.to_string())
            .collect();
        let spent = if spent.is_empty() {
            "nothing".into()
        } else {
            spent.join(" + ")
        };
        bar.set_length(progress.total);
        bar.set_position(progress.fetched + progress.failed);
        bar.set_message(format!(
            "limit {}  spent {spent}  failed {}",
            limits.join("+"),
            progress.failed
        ));
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
