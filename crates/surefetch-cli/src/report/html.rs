//! The report as one web page that needs no script and no network. The template escapes all text.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use surefetch::{Charge, Unit};
use surefetch_job::{Figures, HostFigures, Outcome, ProviderFigures, Report};

use super::cost::Cost;
use super::table::{HEADINGS, busiest, rows};

const HOSTS_IN_CHARTS: usize = 30;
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
                (chart("Outcomes", &hosts, outcomes_bar))
                // Each provider has a chart of its own, since their credits differ.
                @for provider in &total.providers {
                    @if provider.spent.charged.is_paid() {
                        @let title = format!("Spend at {}", provider.provider);
                        (chart(&title, &hosts, |host| spend_bar(host, provider)))
                    }
                }
                (chart("Latency", &hosts, latency_bar))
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
            div { "Of that, for failures" b { (Cost::of(total, |spent| spent.charged_failures)) } }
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
    let unit = if provider.spent.charged.usd.is_some() {
        Unit::Usd
    } else {
        Unit::Credits
    };
    let size = |charge: Charge| f64::try_from(charge.get(unit).unwrap_or_default()).unwrap_or(0.0);
    let failures = size(spent.charged_failures);
    let parts = vec![
        ("pages", size(spent.charged) - failures),
        ("failures", failures),
        ("unconfirmed", size(spent.unconfirmed.possible)),
    ];
    Some(Bar {
        parts,
        text: spent.charged.to_string(),
    })
}

fn chart(title: &str, hosts: &[&HostFigures], bar_of: impl Fn(&Figures) -> Option<Bar>) -> Markup {
    let mut bars = Vec::new();
    let mut longest = f64::MIN_POSITIVE;
    for host in hosts {
        if let Some(bar) = bar_of(&host.figures) {
            longest = longest.max(bar.parts.iter().map(|(_, size)| size).sum());
            bars.push((&host.host, bar));
        }
    }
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
            @for (label, bar) in &bars {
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
