//! `report`: outcomes, errors, timeouts and spend, by host.

use std::path::PathBuf;

use surefetch_job::{Job, Output};

use crate::console;
use crate::exit::{Exit, Failure};
use crate::report::{csv, html, table};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("form").args(["json", "csv", "request_ids"])))]
pub struct Args {
    /// The job's file, or postgres://host/db#NAME
    job: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV, with a row for each host
    #[arg(long)]
    csv: bool,
    /// Print every request's id and charge as CSV, to reconcile with the provider's bill
    #[arg(long)]
    request_ids: bool,
    /// Also write one self-contained web page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn report(args: &Args) -> Result<Exit, Failure> {
    let mut job = Job::open(&args.job.parse()?)?;
    let report = job.report(!args.request_ids || args.html.is_some())?;
    if let Some(path) = &args.html {
        job.check_output(&Output::JsonLines(path.clone()))?;
        Output::write_file(path, html::page(&report).as_bytes())?;
        console::say(format!("Report: {}", path.display()));
    }
    if args.request_ids {
        job.write_requests(console::Stdout)?;
    } else if args.csv {
        csv::write(&report, console::Stdout)?;
    } else if args.json {
        console::print_json(&report)?;
    } else {
        console::print(table::for_terminal(&report))?;
    }
    Ok(Exit::Ok)
}
