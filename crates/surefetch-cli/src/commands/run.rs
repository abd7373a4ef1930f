//! `run`: every URL in a file.

use surefetch_options::{JobArgs, QualityArgs};
use tokio::runtime::Runtime;

use super::{connect, dry_run, progress, summary};
use crate::exit::{Exit, Failure, with_flags};
use crate::{console, signals};

#[derive(clap::Args)]
pub struct Args {
    /// Send nothing: show how the file is read and what it may cost
    #[arg(long, requires = "input")]
    dry_run: bool,
    #[command(flatten)]
    pub job: JobArgs,
}

pub fn run(Args { dry_run, job: args }: &Args, runtime: &Runtime) -> Result<Exit, Failure> {
    let mut spec = args.spec()?;
    let for_client = args.client.without_cap();
    let mut setup = for_client.setup();
    setup.is_for_quotes = *dry_run;
    let connected = runtime.block_on(connect(&for_client, setup, &QualityArgs::default()))?;
    let client = &connected.client;
    if *dry_run {
        return dry_run::show(&mut spec, client);
    }

    let prepared = spec.prepare(client)?;
    let plan = prepared.plan().clone();
    for notice in plan.notices() {
        console::say(with_flags(&notice));
    }
    let [to_stop, to_abort] = [prepared.handle(), prepared.handle()];
    let stopping =
        "Stopping: waiting for the pages in flight, which are being paid for. Again stops at once.";
    runtime.block_on(async {
        signals::watch(move || to_stop.stop(), move || to_abort.abort(), stopping)
    })?;

    let bar = console::progress_bar();
    let drawing = runtime.spawn(progress::draw(
        bar.clone(),
        prepared.handle(),
        client.clone(),
    ));
    let finished = prepared.run(runtime.handle());
    drawing.abort();
    bar.finish_and_clear();

    let mut finished = finished?;
    let interrupted = "Stopped before the results were written. Every page is in the job, so the same command writes them for free.";
    runtime.block_on(async { signals::exit_at_next(interrupted) })?;
    finished.write_results()?;
    let status = finished.job.status()?;
    let summary = summary::Summary {
        status: &status,
        plan: &plan,
        progress: &finished.progress,
        halt: finished.halt.as_ref(),
        output: args.output.as_ref(),
        has_escalated: args.quality.escalate.is_some(),
    };
    Ok(summary.tell())
}
