//! The report as rows of text.

use std::cmp::Reverse;

use comfy_table::{ContentArrangement, Table, presets};
use surefetch::Charge;
use surefetch_job::{Figures, HostFigures, Report};

use super::cost::Cost;
use crate::console;

const HOSTS_IN_TERMINAL: usize = 50;

pub(super) const HEADINGS: [&str; 13] = [
    "Host",
    "Outcomes",
    "Served by",
    "Tier",
    "Errors",
    "Retries",
    "Timeouts",
    "p50/p90/p99 ms",
    "Charged",
    "Of that, failures",
    "A good page",
    "Learning",
    "Unconfirmed",
];

type Row = [String; HEADINGS.len()];

/// Which columns stand together beside the hosts, so that each table fits a terminal.
const GROUPS: [&[usize]; 3] = [&[1, 2, 3], &[4, 5, 6, 7], &[8, 9, 10, 11, 12]];
const WIDTH: u16 = 80;

/// Columns with nothing in them are left out, and lists go one item to a line.
pub fn for_terminal(report: &Report) -> String {
    let rows = rows(report, HOSTS_IN_TERMINAL);
    let is_used = |column: &&usize| rows.iter().any(|row| !row[**column].is_empty());
    let narrow = |cell: &str| {
        console::printable(cell)
            .replace(", ", "\n")
            .replace(" (", "\n(")
    };
    let mut tables = Vec::new();
    for group in GROUPS {
        let used: Vec<_> = [0].iter().chain(group.iter().filter(is_used)).collect();
        let mut table = Table::new();
        table.load_style(presets::ASCII_HORIZONTAL_ONLY);
        table
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(WIDTH);
        table.set_header(used.iter().map(|&&column| HEADINGS[column]));
        for row in &rows {
            table.add_row(used.iter().map(|&&column| narrow(&row[column])));
        }
        for column in table.column_iter_mut() {
            column.set_padding((0, 1));
        }
        tables.push(table.trim_fmt());
    }
    let mut text = tables.join("\n\n") + "\n";
    if !report.status.meanings.is_empty() {
        text += &format!("\n{}\n", meanings(report));
    }
    let hidden = report.hosts.len().saturating_sub(HOSTS_IN_TERMINAL);
    if hidden > 0 {
        text += &format!("{hidden} quieter hosts are in the total only; --csv lists them all.\n");
    }
    text
}

fn meanings(report: &Report) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(WIDTH);
    for (code, words) in &report.status.meanings {
        table.add_row([console::printable(code), console::printable(words)]);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 1));
    }
    table.trim_fmt()
}

/// A row for each of the `most` busiest hosts, and then one for the whole job.
pub(super) fn rows(report: &Report, most: usize) -> Vec<Row> {
    let mut rows: Vec<_> = busiest(report, most)
        .into_iter()
        .map(|host| row(&host.host, &host.figures))
        .collect();
    rows.push(row("Total", &report.total));
    rows
}

pub(super) fn busiest(report: &Report, most: usize) -> Vec<&HostFigures> {
    let mut hosts: Vec<_> = report.hosts.iter().collect();
    if hosts.len() > most {
        hosts.sort_by_key(|host| Reverse(host.figures.requests));
        hosts.truncate(most);
    }
    hosts
}

fn row(name: &str, figures: &Figures) -> Row {
    let latency = figures
        .latency_ms
        .map(|took| format!("{}/{}/{}", took.p50, took.p90, took.p99));
    let for_failures = Cost::of(figures, |spent| spent.charged_failures);
    [
        name.into(),
        figures.outcomes.to_string(),
        served_by(figures),
        tiers(figures),
        errors(figures),
        figures.retries.to_string(),
        format!("{:.1}%", figures.timeout_rate * 100.0),
        latency.unwrap_or_default(),
        Cost::of(figures, |spent| spent.charged).to_string(),
        if for_failures.is_nothing() {
            String::new()
        } else {
            for_failures.to_string()
        },
        if_paid(figures.cost_of_a_good_page),
        if_paid(figures.learning),
        unconfirmed(figures),
    ]
}

fn if_paid(charge: Charge) -> String {
    if charge.is_paid() {
        charge.to_string()
    } else {
        String::new()
    }
}

pub(super) fn tiers(figures: &Figures) -> String {
    let counts: Vec<_> = figures
        .tiers
        .iter()
        .map(|(tier, pages)| format!("{tier} {pages}"))
        .collect();
    counts.join(", ")
}

fn unconfirmed(figures: &Figures) -> String {
    let possible = Cost::of(figures, |spent| spent.unconfirmed.possible);
    match figures.spent.unconfirmed.requests {
        0 => String::new(),
        requests if possible.is_nothing() => requests.to_string(),
        requests => format!("{requests}, up to {possible}"),
    }
}

pub(super) fn errors(figures: &Figures) -> String {
    let counts: Vec<_> = figures
        .errors
        .iter()
        .map(|(code, count)| format!("{code} {count}"))
        .collect();
    counts.join(", ")
}

pub(super) fn served_by(figures: &Figures) -> String {
    let serving = figures.providers.iter().filter(|part| part.pages > 0);
    let counts: Vec<_> = serving
        .map(|part| format!("{} {}", part.provider, part.pages))
        .collect();
    counts.join(", ")
}
