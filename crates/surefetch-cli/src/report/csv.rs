//! The report as CSV, with a row for each host. An amount that is not known is empty.

use std::io::{self, Write};

use surefetch::Decimal;
use surefetch_job::{CsvWriter, Figures, Latency, Outcome, Report};

use super::cost::Cost;
use super::table::{errors, served_by, tiers};

type Column = (&'static str, fn(&Figures) -> String);

/// Users' sheets refer to these by position, so a new one goes at the end.
const COLUMNS: [Column; 28] = [
    ("ok", |host| rows(host, Outcome::Ok)),
    ("parse_failed", |host| rows(host, Outcome::ParseFailed)),
    ("failed", |host| rows(host, Outcome::Failed)),
    ("unconfirmed", |host| rows(host, Outcome::Unconfirmed)),
    ("invalid", |host| rows(host, Outcome::Invalid)),
    ("pending", |host| rows(host, Outcome::Pending)),
    ("requests", |host| host.requests.to_string()),
    ("retries", |host| host.retries.to_string()),
    ("timeouts", |host| host.timeouts.to_string()),
    ("timeout_rate", |host| format!("{:.4}", host.timeout_rate)),
    ("p50_ms", |host| latency(host, |took| took.p50)),
    ("p90_ms", |host| latency(host, |took| took.p90)),
    ("p99_ms", |host| latency(host, |took| took.p99)),
    ("charged_usd", |host| amount(host.spent.charged.usd)),
    ("charged_credits", |host| amount(host.spent.charged.credits)),
    ("charged_failures_usd", |host| {
        amount(host.spent.charged_failures.usd)
    }),
    ("charged_failures_credits", |host| {
        amount(host.spent.charged_failures.credits)
    }),
    ("unconfirmed_usd", |host| {
        amount(host.spent.unconfirmed.possible.usd)
    }),
    ("unconfirmed_credits", |host| {
        amount(host.spent.unconfirmed.possible.credits)
    }),
    ("charged", |host| {
        Cost::of(host, |spent| spent.charged).to_string()
    }),
    ("served_by", served_by),
    ("errors", errors),
    ("stale", |host| rows(host, Outcome::Stale)),
    ("tiers", tiers),
    ("good_page_usd", |host| amount(host.cost_of_a_good_page.usd)),
    ("good_page_credits", |host| {
        amount(host.cost_of_a_good_page.credits)
    }),
    ("learning_usd", |host| amount(host.learning.usd)),
    ("learning_credits", |host| amount(host.learning.credits)),
];

pub fn write(report: &Report, out: impl Write) -> io::Result<()> {
    let mut csv = CsvWriter::new(out, b',');
    csv.write_row(["host"].into_iter().chain(COLUMNS.map(|(name, _)| name)))?;
    for host in &report.hosts {
        let cells = COLUMNS.map(|(_, cell)| cell(&host.figures));
        csv.write_row([host.host.clone()].into_iter().chain(cells))?;
    }
    csv.finish().map(drop)
}

fn rows(figures: &Figures, outcome: Outcome) -> String {
    figures.outcomes.of(outcome).to_string()
}

fn latency(figures: &Figures, percentile: fn(Latency) -> u64) -> String {
    figures
        .latency_ms
        .map(|took| percentile(took).to_string())
        .unwrap_or_default()
}

fn amount(amount: Option<Decimal>) -> String {
    amount.map(|amount| amount.to_string()).unwrap_or_default()
}
