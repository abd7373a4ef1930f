//! The report as one web page that needs no script and no network. The template escapes all text.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use surefetch::{Charge, Unit};

use super::{Figures, Report};
use crate::Outcome;

const HOSTS_IN_CHARTS: usize = 30;
const HOSTS_IN_TABLE: usize = 1000;

/// A bar's sizes, by CSS class.
type Parts = Vec<(&'static str, f64)>;
/// One host's bar, with its label and the text beside it.
type Bar<'a> = (&'a str, Parts, String);

impl Report {
    /// One self-contained page with charts.
    pub fn html(&self) -> String {
        let (total, hosts) = (&self.total, self.busiest(HOSTS_IN_CHARTS));
        let bars = |bar: &dyn Fn(&Figures) -> Option<(Parts, String)>| -> Vec<Bar<'_>> {
            hosts
                .iter()
                .filter_map(|host| {
                    bar(&host.figures).map(|(parts, text)| (host.host.as_str(), parts, text))
                })
                .collect()
        };
        let outcomes = bars(&|figures| {
            let parts =
                Outcome::ALL.map(|outcome| (outcome.as_str(), figures.outcomes.of(outcome) as f64));
            Some((parts.into(), figures.outcomes.to_string()))
        });
        let latency = bars(&|figures| {
            let took = figures.latency_ms?;
            let parts = [
                ("p50", took.p50),
                ("p90", took.p90 - took.p50),
                ("p99", took.p99 - took.p90),
            ];
            Some((
                parts.map(|(class, ms)| (class, ms as f64)).into(),
                format!("{} / {} / {} ms", took.p50, took.p90, took.p99),
            ))
        });
        // Each provider has a chart of its own, since their credits differ.
        let spend = total
            .providers
            .iter()
            .filter(|part| part.spent.charged.is_paid())
            .map(|part| {
                let unit = if part.spent.charged.usd.is_some() {
                    Unit::Usd
                } else {
                    Unit::Credits
                };
                let size = |charge: Charge| {
                    charge
                        .get(unit)
                        .and_then(|amount| f64::try_from(amount).ok())
                        .unwrap_or(0.0)
                };
                let bars = bars(&|figures| {
                    let spent = figures
                        .providers
                        .iter()
                        .find(|other| other.provider == part.provider)?
                        .spent;
                    let (failures, doubt) = (
                        size(spent.charged_failures),
                        size(spent.unconfirmed.possible),
                    );
                    let parts = vec![
                        ("pages", size(spent.charged) - failures),
                        ("failures", failures),
                        ("unconfirmed", doubt),
                    ];
                    Some((parts, spent.charged.to_string()))
                });
                chart(&format!("Spend at {}", part.provider), &bars)
            });
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "Surefetch report: " (self.job) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { "Surefetch report" }
                    p.faint {
                        (self.job)
                        @if let (Some(oldest), Some(newest)) = (self.oldest_page, self.newest_page) { ", pages from " (oldest) " to " (newest) }
                    }
                    div.cards {
                        div { "Rows ok" b { (total.outcomes.of(Outcome::Ok)) " of " (total.outcomes.rows()) } }
                        div { "Charged" b { (total.describe(|spent| spent.charged)) } }
                        div { "Of that, for failures" b { (total.describe(|spent| spent.charged_failures)) } }
                        div { "Unconfirmed requests (" (total.spent.unconfirmed.requests) ") may add" b { (total.describe(|spent| spent.unconfirmed.possible)) } }
                    }
                    @if self.hosts.len() > HOSTS_IN_CHARTS {
                        p.faint { "Of " (self.hosts.len()) " hosts, the charts show the busiest " (HOSTS_IN_CHARTS) " and the table up to " (HOSTS_IN_TABLE) "." }
                    }
                    (chart("Outcomes", &outcomes))
                    @for chart in spend { (chart) }
                    (chart("Latency", &latency))
                    h2 { "By host" }
                    div.scroll {
                        table {
                            thead { tr { @for heading in Report::HEADINGS { th { (heading) } } } }
                            tbody { @for row in self.rows(HOSTS_IN_TABLE) { tr { @for cell in row { td { (cell) } } } } }
                        }
                    }
                }
            }
        };
        page.into_string()
    }
}

fn chart(title: &str, bars: &[Bar<'_>]) -> Markup {
    let longest = bars
        .iter()
        .map(|(_, parts, _)| parts.iter().map(|(_, size)| size).sum())
        .fold(f64::MIN_POSITIVE, f64::max);
    let is_used = |at: usize| bars.iter().any(|(_, parts, _)| parts[at].1 > 0.0);
    let classes = bars
        .iter()
        .take(1)
        .flat_map(|(_, parts, _)| parts)
        .enumerate()
        .filter(|(at, _)| is_used(*at));
    html! {
        h2 { (title) }
        div.legend { @for (_, (class, _)) in classes { span { i class=(class) {} (class) } } }
        div.chart {
            @for (label, parts, text) in bars {
                span { (label) }
                div.bar role="img" aria-label=(text) {
                    @for (class, size) in parts.iter().filter(|(_, size)| *size > 0.0) {
                        div class=(class) style=(format!("width:{:.2}%", size / longest * 100.0)) {}
                    }
                }
                span.faint { (text) }
            }
        }
    }
}
