//! What a job brought and what it cost, in total and for each host.

mod html;
mod table;
mod tally;

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use surefetch::Charge;

use crate::store::Store;
use crate::{Fetch, Outcome, Result, from_json};
use tally::Tally;

/// A count of rows for each outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcomes([u64; 6]);

impl Outcomes {
    /// The count for one outcome.
    pub fn of(&self, outcome: Outcome) -> u64 {
        self.0[outcome as usize]
    }

    /// All rows.
    pub fn rows(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Counts more rows.
    pub fn add(&mut self, outcome: Outcome, rows: u64) {
        self.0[outcome as usize] += rows;
    }

    /// The outcomes that occur, with their counts.
    pub fn iter(&self) -> impl Iterator<Item = (Outcome, u64)> {
        Outcome::ALL
            .into_iter()
            .zip(self.0)
            .filter(|(_, count)| *count > 0)
    }
}

impl std::fmt::Display for Outcomes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(
            &self
                .iter()
                .map(|(outcome, count)| format!("{count} {}", outcome.as_str()))
                .collect::<Vec<_>>()
                .join(", "),
        )
    }
}

impl Serialize for Outcomes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Outcome::ALL.into_iter().zip(self.0))
    }
}

/// Percentiles of the time that answers took, in milliseconds, to three digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Latency {
    /// The median.
    pub p50: u64,
    /// Nine in ten were as fast.
    pub p90: u64,
    /// 99 in 100 were as fast.
    pub p99: u64,
}

/// Requests that were sent and never wholly answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Unconfirmed {
    /// How many.
    pub requests: u64,
    /// The most that they may add to `charged`.
    pub possible: Charge,
}

/// Money. Over several providers an amount is unknown if any part is, and credits are never added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Spent {
    /// What the answers reported.
    pub charged: Charge,
    /// The part of that which brought no page.
    pub charged_failures: Charge,
    /// Answers that were or may have been charged, and did not say how much.
    pub unknown_charges: u64,
    /// What is in doubt.
    pub unconfirmed: Unconfirmed,
}

/// One provider's part.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProviderFigures {
    /// Its name.
    pub provider: String,
    /// Pages that it delivered.
    pub pages: u64,
    /// What it cost.
    #[serde(flatten)]
    pub spent: Spent,
}

/// The figures for a job or one of its hosts. Outcomes count the current list's rows; the rest covers every run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// Rows by outcome.
    pub outcomes: Outcomes,
    /// Requests sent.
    pub requests: u64,
    /// Those that repeated an earlier one of the same call.
    pub retries: u64,
    /// Those that ran out of time, here or at the provider.
    pub timeouts: u64,
    /// Timeouts as a share of requests.
    pub timeout_rate: f64,
    /// Failed requests by code.
    pub errors: BTreeMap<String, u64>,
    /// How long answers took.
    pub latency_ms: Option<Latency>,
    /// What it cost.
    #[serde(flatten)]
    pub spent: Spent,
    /// Who served it.
    pub providers: Vec<ProviderFigures>,
}

/// One host's figures.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HostFigures {
    /// The host.
    pub host: String,
    /// Its figures.
    #[serde(flatten)]
    pub figures: Figures,
}

/// The rows whose outcome is `failed`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct FailedRows {
    /// How many for each code.
    pub codes: BTreeMap<String, u64>,
    /// Those that the next run tries again.
    pub may_pass: u64,
    /// Those that were or may have been charged.
    pub charged: u64,
}

/// A job's report.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The job's address.
    pub job: String,
    /// The whole job.
    #[serde(flatten)]
    pub total: Figures,
    /// When the oldest stored page came.
    pub oldest_page: Option<Timestamp>,
    /// When the newest did.
    pub newest_page: Option<Timestamp>,
    /// The rows that failed.
    pub failed: FailedRows,
    /// Rows whose page is an older copy, since refreshing it failed.
    pub not_refreshed: u64,
    /// Each host, by name.
    pub hosts: Vec<HostFigures>,
}

impl Report {
    pub(crate) fn of(
        store: &mut Store,
        job: String,
        invalid: u64,
        by_host: bool,
    ) -> Result<Report> {
        let (books, mut total, mut hosts) = (
            store.books()?,
            Tally::default(),
            HashMap::<String, Tally>::new(),
        );
        let mut count = |host: &str, add: &dyn Fn(&mut Tally)| {
            add(&mut total);
            match hosts.get_mut(host) {
                Some(tally) => add(tally),
                None if by_host => add(hosts.entry(host.into()).or_default()),
                None => {}
            }
        };
        let (mut oldest, mut newest, mut failed, mut not_refreshed) =
            (None, None, FailedRows::default(), 0);
        store.pages(&mut |page| {
            count(page.host, &|tally| {
                tally.outcomes.add(page.outcome, page.rows)
            });
            (oldest, newest) = (
                page.stored_at.into_iter().chain(oldest).min(),
                page.stored_at.max(newest),
            );
            if page.outcome == Outcome::Failed {
                let error = page
                    .failure
                    .map(from_json::<Fetch>)
                    .transpose()?
                    .and_then(|fetch| fetch.error);
                *failed
                    .codes
                    .entry(error.map(|error| error.code).unwrap_or_default())
                    .or_default() += page.rows;
                failed.may_pass += page.rows * u64::from(page.state == "passing");
                failed.charged += page.rows * u64::from(page.state == "charged");
            }
            not_refreshed += page.rows
                * u64::from(
                    page.stored_at.is_some() && !matches!(page.state, "ok" | "pending" | "claimed"),
                );
            Ok(())
        })?;
        store.tries(&mut |sent| count(sent.host, &|tally| tally.add(&sent, &books)))?;
        total.outcomes.add(Outcome::Invalid, invalid);

        let mut hosts: Vec<_> = hosts
            .into_iter()
            .map(|(host, tally)| HostFigures {
                host,
                figures: tally.figures(),
            })
            .collect();
        hosts.sort_by(|a, b| a.host.cmp(&b.host));
        let moment = |at: Option<i64>| Timestamp::from_second(at? / 1000).ok();
        Ok(Report {
            job,
            total: total.figures(),
            oldest_page: moment(oldest),
            newest_page: moment(newest),
            failed,
            not_refreshed,
            hosts,
        })
    }
}

impl Figures {
    /// An amount in words. With several paying providers it names each, since their credits differ.
    pub fn describe(&self, amount: impl Fn(&Spent) -> Charge) -> String {
        let paying: Vec<_> = self
            .providers
            .iter()
            .filter(|part| tally::costs(amount(&part.spent)))
            .collect();
        match paying[..] {
            [] => "nothing".into(),
            [only] if self.providers.len() == 1 => amount(&only.spent).to_string(),
            _ => paying
                .iter()
                .map(|part| format!("{} at {}", amount(&part.spent), part.provider))
                .collect::<Vec<_>>()
                .join(", "),
        }
    }
}
