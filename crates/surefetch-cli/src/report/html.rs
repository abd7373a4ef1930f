//! The report as one web page that needs no script and no network. The template escapes all text.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use surefetch::{Charge, Tier, Unit};
use surefetch_job::{Figures, HostFigures, Outcome, ProviderFigures, Report, RunFigures, Spent};

use super::cost::Cost;
use super::table::{HEADINGS, busiest, rows, tiers};
use crate::console::count;

const HOSTS_IN_CHARTS: usize = 30;
const RUNS_IN_CHART: usize = 60;
const HOSTS_IN_TABLE: usize = 1000;

/// One host's bar in a chart.
struct Bar {
    /// Each part's CSS class and size. All bars of a chart have the same classes.
    parts: Vec<(&'static str, f64)>,
    text: String,
}

pub fn page(report: &Report) -> String {
    let total = &report.total;
    let hosts = busiest(report, HOSTS_IN_CHARTS);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Surefetch report: " (report.status.job) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "Surefetch report" }
                p.faint {
                    (report.status.job)
                    @if let (Some(oldest), Some(newest)) = (report.status.oldest_page, report.status.newest_page) {
                        ", pages from " (oldest) " to " (newest)
                    }
                }
                (cards(total))
                @if report.hosts.len() > HOSTS_IN_CHARTS {
                    p.faint {
                        "Of " (report.hosts.len()) " hosts, the charts show the busiest " (HOSTS_IN_CHARTS)
                        " and the table up to " (HOSTS_IN_TABLE) "."
                    }
                }
                (by_host("Outcomes", &hosts, outcomes_bar))
                (by_host("Tiers", &hosts, tiers_bar))
                // Each provider has a chart of its own, since their credits differ.
                @for provider in &total.providers {
                    @if provider.spent.charged.is_paid() {
                        @let title = format!("Spend at {}", provider.provider);
                        (by_host(&title, &hosts, |host| spend_bar(host, provider)))
                    }
                }
                @if report.history.len() > 1 {
                    (runs_chart(report))
                }
                (by_host("Latency", &hosts, latency_bar))
                h2 { "By host" }
                div.scroll {
                    table {
                        thead { tr { @for heading in HEADINGS { th { (heading) } } } }
                        tbody {
                            @for row in rows(report, HOSTS_IN_TABLE) {
                                tr { @for cell in row { td { (cell) } } }
                            }
                        }
                    }
                }
                @if !report.status.meanings.is_empty() {
                    h2 { "Error codes" }
                    dl { @for (code, words) in &report.status.meanings { dt { (code) } dd { (words) } } }
                }
            }
        }
    };
    page.into_string()
}

fn cards(total: &Figures) -> Markup {
    html! {
        div.cards {
            div { "Rows ok" b { (total.outcomes.of(Outcome::Ok)) " of " (total.outcomes.rows()) } }
            div { "Charged" b { (Cost::of(total, |spent| spent.charged)) } }
            @if total.cost_of_a_good_page.is_paid() {
                div { "A good page" b { (total.cost_of_a_good_page) } }
            }
            div { "Charged for failures" b { (Cost::of(total, |spent| spent.charged_failures)) } }
            div {
                "Unconfirmed requests (" (total.spent.unconfirmed.requests) ") may add"
                b { (Cost::of(total, |spent| spent.unconfirmed.possible)) }
            }
        }
    }
}

fn outcomes_bar(host: &Figures) -> Option<Bar> {
    let parts = Outcome::ALL.map(|outcome| (outcome.as_str(), host.outcomes.of(outcome) as f64));
    Some(Bar {
        parts: parts.into(),
        text: host.outcomes.to_string(),
    })
}

fn tiers_bar(host: &Figures) -> Option<Bar> {
    let pages = |tier: Tier| host.tiers.get(tier.as_str()).copied().unwrap_or(0) as f64;
    let parts = Tier::ALL.map(|tier| (tier.as_str(), pages(tier)));
    (!host.tiers.is_empty()).then(|| Bar {
        parts: parts.into(),
        text: tiers(host),
    })
}

/// Each run's cost, or its pages where no provider names a price.
fn runs_chart(report: &Report) -> Markup {
    let whole = report.total.spent.charged;
    let bar = |run: &RunFigures| {
        let mut text = count(run.pages, "page");
        let mut parts = vec![("pages", run.pages as f64)];
        if whole.is_paid() {
            text += &format!(" for {}", run.spent.charged);
            parts = spend_parts(run.spent, whole);
        }
        (
            run.began.strftime("%Y-%m-%d %H:%M UTC").to_string(),
            Bar { parts, text },
        )
    };
    let newest = &report.history[report.history.len().saturating_sub(RUNS_IN_CHART)..];
    chart("Runs", &Vec::from_iter(newest.iter().map(bar)))
}

fn latency_bar(host: &Figures) -> Option<Bar> {
    let took = host.latency_ms?;
    let parts = [
        ("p50", took.p50),
        ("p90", took.p90 - took.p50),
        ("p99", took.p99 - took.p90),
    ];
    Some(Bar {
        parts: parts.map(|(class, ms)| (class, ms as f64)).into(),
        text: format!("{} / {} / {} ms", took.p50, took.p90, took.p99),
    })
}

fn spend_bar(host: &Figures, provider: &ProviderFigures) -> Option<Bar> {
    let spent = host
        .providers
        .iter()
        .find(|part| part.provider == provider.provider)?
        .spent;
    Some(Bar {
        parts: spend_parts(spent, provider.spent.charged),
        text: spent.charged.to_string(),
    })
}

/// In the unit that the chart's `whole` is known in.
fn spend_parts(spent: Spent, whole: Charge) -> Vec<(&'static str, f64)> {
    let unit = if whole.usd.is_some() {
        Unit::Usd
    } else {
        Unit::Credits
    };
    let size = |charge: Charge| f64::try_from(charge.get(unit).unwrap_or_default()).unwrap_or(0.0);
    let failures = size(spent.charged_failures);
    vec![
        ("pages", size(spent.charged) - failures),
        ("failures", failures),
        ("unconfirmed", size(spent.unconfirmed.possible)),
    ]
}

fn by_host(
    title: &str,
    hosts: &[&HostFigures],
    bar_of: impl Fn(&Figures) -> Option<Bar>,
) -> Markup {
    let bars = hosts
        .iter()
        .filter_map(|host| Some((host.host.clone(), bar_of(&host.figures)?)));
    chart(title, &Vec::from_iter(bars))
}

fn chart(title: &str, bars: &[(String, Bar)]) -> Markup {
    let lengths = bars
        .iter()
        .map(|(_, bar)| bar.parts.iter().map(|(_, size)| size).sum());
    let longest = lengths.fold(f64::MIN_POSITIVE, f64::max);
    let mut legend = Vec::new();
    if let Some((_, first)) = bars.first() {
        for (at, (class, _)) in first.parts.iter().enumerate() {
            if bars.iter().any(|(_, bar)| bar.parts[at].1 > 0.0) {
                legend.push(class);
            }
        }
    }
    html! {
        h2 { (title) }
        div.legend { @for class in legend { span { i class=(class) {} (class) } } }
        div.chart {
            @for (label, bar) in bars {
                span { (label) }
                div.bar role="img" aria-label=(bar.text) {
                    @for (class, size) in bar.parts.iter().filter(|(_, size)| *size > 0.0) {
                        div class=(class) style=(format!("width:{:.2}%", size / longest * 100.0)) {}
                    }
                }
                span.faint { (bar.text) }
            }
        }
    }
}
