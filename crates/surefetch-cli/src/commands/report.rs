//! `report`: outcomes, errors, timeouts and spend, by host.

use std::path::PathBuf;

use comfy_table::{Table, presets};
use surefetch_job::{Job, Output, Report};

use crate::console;
use crate::exit::{Exit, Failure};

const HOSTS_SHOWN: usize = 50;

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
        Output::write_file(path, report.html().as_bytes())?;
        console::say(format!("Report: {}", path.display()));
    }
    if args.request_ids {
        job.write_requests(console::Stdout)?;
    } else if args.csv {
        report.write_csv(console::Stdout)?;
    } else if args.json {
        console::print_json(&report)?;
    } else {
        console::print(table(&report))?;
    }
    Ok(Exit::Ok)
}

/// Columns with nothing in them are left out, and lists go one item to a line, so that the table stays narrow.
fn table(report: &Report) -> String {
    let rows = report.rows(HOSTS_SHOWN);
    let used: Vec<_> = (0..Report::HEADINGS.len())
        .filter(|&column| rows.iter().any(|row| !row[column].is_empty()))
        .collect();
    let mut table = Table::new();
    table
        .load_style(presets::ASCII_HORIZONTAL_ONLY)
        .set_header(used.iter().map(|&column| Report::HEADINGS[column]));
    for row in &rows {
        table.add_row(used.iter().map(|&column| {
            console::printable(&row[column])
                .replace(", ", "\n")
                .replace(" (", "\n(")
        }));
    }
    let hidden = report.hosts.len().saturating_sub(HOSTS_SHOWN);
    let more = if hidden > 0 {
        format!("{hidden} quieter hosts are in the total only; --csv or --json lists them all.\n")
    } else {
        String::new()
    };
    format!("{}\n{more}", table.trim_fmt())
}
