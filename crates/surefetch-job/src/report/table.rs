//! The report as rows of text, for a terminal, a web page or a spreadsheet.

use std::io::Write;

use super::{Figures, Report};
use crate::export::{csv_writer, write_row};
use crate::{Outcome, Result};

impl Figures {
    fn error_list(&self) -> String {
        self.errors
            .iter()
            .map(|(code, count)| format!("{code} {count}"))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn provider_list(&self) -> String {
        let serving = self.providers.iter().filter(|part| part.pages > 0);
        serving
            .map(|part| format!("{} {}", part.provider, part.pages))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl Report {
    /// The headings of [`Report::rows`].
    pub const HEADINGS: [&str; 10] = [
        "Host",
        "Outcomes",
        "Served by",
        "Errors",
        "Retries",
        "Timeouts",
        "p50/p90/p99 ms",
        "Charged",
        "Of that, failures",
        "Unconfirmed",
    ];

    /// A row for each of the `most` hosts with the most requests, then one for the whole job.
    pub fn rows(&self, most: usize) -> Vec<[String; 10]> {
        let row = |name: &str, figures: &Figures| {
            let (latency, unconfirmed) = (figures.latency_ms, figures.spent.unconfirmed);
            let doubt = format!(
                "{}, up to {}",
                unconfirmed.requests,
                figures.describe(|spent| spent.unconfirmed.possible)
            );
            [
                name.into(),
                figures.outcomes.to_string(),
                figures.provider_list(),
                figures.error_list(),
                figures.retries.to_string(),
                format!("{:.1}%", figures.timeout_rate * 100.0),
                latency
                    .map(|took| format!("{}/{}/{}", took.p50, took.p90, took.p99))
                    .unwrap_or_default(),
                figures.describe(|spent| spent.charged),
                figures
                    .describe(|spent| spent.charged_failures)
                    .replace("nothing", ""),
                if unconfirmed.requests > 0 {
                    doubt.replace(", up to nothing", "")
                } else {
                    String::new()
                },
            ]
        };
        let hosts = self
            .busiest(most)
            .into_iter()
            .map(|host| row(&host.host, &host.figures));
        hosts.chain([row("Total", &self.total)]).collect()
    }

    pub(super) fn busiest(&self, most: usize) -> Vec<&super::HostFigures> {
        let mut hosts: Vec<_> = self.hosts.iter().collect();
        if hosts.len() > most {
            hosts.sort_by_key(|host| std::cmp::Reverse(host.figures.requests));
            hosts.truncate(most);
        }
        hosts
    }

    /// Writes a CSV row for each host. An amount that is not known is empty.
    pub fn write_csv(&self, out: impl Write) -> Result<()> {
        let mut csv = csv_writer(b',', out);
        let rest = "requests retries timeouts timeout_rate p50_ms p90_ms p99_ms charged_usd charged_credits charged_failures_usd \
            charged_failures_credits unconfirmed_usd unconfirmed_credits charged served_by errors";
        write_row(
            &mut csv,
            ["host"]
                .into_iter()
                .chain(Outcome::ALL.map(Outcome::as_str))
                .chain(rest.split_whitespace()),
        )?;
        for super::HostFigures { host, figures } in &self.hosts {
            let Figures {
                outcomes,
                requests,
                retries,
                timeouts,
                timeout_rate,
                latency_ms,
                spent,
                ..
            } = figures;
            let counts = Outcome::ALL
                .map(|outcome| outcomes.of(outcome))
                .into_iter()
                .chain([*requests, *retries, *timeouts]);
            let latencies = latency_ms
                .map(|took| [took.p50, took.p90, took.p99].map(|ms| ms.to_string()))
                .unwrap_or_default();
            let amounts = [
                spent.charged,
                spent.charged_failures,
                spent.unconfirmed.possible,
            ]
            .into_iter();
            let amounts = amounts
                .flat_map(|charge| [charge.usd, charge.credits])
                .map(|amount| amount.map(|a| a.to_string()));
            let cells = [host.clone()]
                .into_iter()
                .chain(counts.map(|count| count.to_string()))
                .chain([format!("{timeout_rate:.4}")]);
            let lists = [
                figures.describe(|spent| spent.charged),
                figures.provider_list(),
                figures.error_list(),
            ];
            write_row(
                &mut csv,
                cells
                    .chain(latencies)
                    .chain(amounts.map(Option::unwrap_or_default))
                    .chain(lists),
            )?;
        }
        Ok(csv.flush()?)
    }
}
