//! The `surefetch` command. It owns arguments, signals and the terminal; the library and the job do the work.

mod commands;
mod console;
mod exit;
mod report;
mod signals;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};
use surefetch_options::job_file;

use exit::{Exit, Failure};

/// Fetch pages through paid scraping APIs, and never pay twice.
#[derive(Parser)]
#[command(name = "surefetch", version, max_term_width = 120, after_help = HELP_END)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logs: console::Logs,
}

const HELP_END: &str = "Try it with no key:  surefetch run urls.txt -o pages.jsonl --provider sandbox

Keys come from each vendor's usual variable, such as ZENROWS_API_KEY.

Exit status: 0 everything is ok; 1 finished, and something is not; 2 bad usage, nothing sent; 3 stopped by the \
account; 4 stopped by your spend cap, a deadline or a paused host; 5 a local failure; 130 interrupted. From 3 up, the same command resumes.";

#[derive(Subcommand)]
enum Command {
    /// Fetch every URL in a file. The same command again resumes
    Run(Box<commands::run::Args>),
    /// List a site's URLs from its robots.txt and sitemaps
    Map(commands::map::Args),
    /// Try each provider on one page: its key, limit, charge and latency
    Check(commands::check::Args),
    /// Fetch one page
    Fetch(commands::fetch::Args),
    /// Fetch one page through the provider's structured extraction
    Extract(commands::fetch::Args),
    /// Write a job's results again from its stored pages, with no key and no cost
    Export(commands::export::Args),
    /// List what has changed on a job's pages in its newest run, with no key and no cost
    Diff(commands::diff::Args),
    /// Show a job's outcomes, errors, timeouts and spend, by host
    Report(commands::report::Args),
    /// Serve the gateway, for clients in any language
    Serve(commands::serve::Args),
    /// Serve MCP on standard input and output
    Mcp(commands::mcp::Args),
    /// The rest of the ZenRows API: usage, prepared domains, Batch and Crawl
    Zenrows(commands::zenrows::Args),
    /// Serve the simulated provider, for your own tests
    Sandbox(commands::sandbox::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, or write one for each command into a folder
    Man { folder: Option<std::path::PathBuf> },
}

/// Runs the command with these arguments, its own name first, and ends the process. The Python package has it too.
pub fn main(arguments: Vec<OsString>) -> ! {
    let exit = start(arguments).unwrap_or_else(|failure| {
        console::error(&failure.message);
        failure.exit
    });
    // This does not wait for a thread that is blocked on standard input.
    std::process::exit(exit as i32);
}

fn start(arguments: Vec<OsString>) -> Result<Exit, Failure> {
    let expanded = job_file::expand(Cli::command, arguments)?;
    let mut cli = Cli::parse_from(expanded.arguments);
    if let Command::Run(args) = &mut cli.command {
        args.job.hosts = expanded.hosts;
    }
    cli.logs.start();
    dispatch(cli.command)
}

fn dispatch(command: Command) -> Result<Exit, Failure> {
    // Each request in flight is an open file. Where the limit cannot be raised, connections fail for free.
    let _ = rlimit::increase_nofile_limit(1 << 16);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if !matches!(command, Command::Serve(_) | Command::Sandbox(_)) {
        // One thread drives thousands of requests, and more would only spend CPU on waking each other.
        builder.worker_threads(1);
    }
    let runtime = std::mem::ManuallyDrop::new(builder.enable_all().build()?);
    runtime.block_on(async { signals::survive_file_size_limit() })?;
    match command {
        Command::Run(args) => commands::run::run(&args, &runtime),
        Command::Map(args) => commands::map::map(&args, &runtime),
        Command::Check(args) => runtime.block_on(commands::check::check(args)),
        Command::Fetch(args) => runtime.block_on(commands::fetch::fetch(args, false)),
        Command::Extract(args) => runtime.block_on(commands::fetch::fetch(args, true)),
        Command::Export(args) => commands::export::export(&args),
        Command::Diff(args) => commands::diff::diff(&args),
        Command::Report(args) => commands::report::report(&args),
        Command::Serve(args) => runtime.block_on(commands::serve::serve(args)),
        Command::Mcp(args) => runtime.block_on(commands::mcp::serve(args)),
        Command::Zenrows(args) => runtime.block_on(commands::zenrows::run(args)),
        Command::Sandbox(args) => runtime.block_on(commands::sandbox::serve(args)),
        Command::Completions { shell } => commands::manual::completions(Cli::command(), shell),
        Command::Man { folder } => commands::manual::man(Cli::command(), folder),
    }
}
