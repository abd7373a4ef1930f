//! The report's data.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use surefetch::{Charge, Spend};

use crate::crawl::CrawlStatus;
use crate::model::record::Outcomes;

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
    /// The pages that rows show, by the tier that brought them.
    pub tiers: BTreeMap<String, u64>,
    /// All that was charged, over the good pages that it brought.
    pub cost_of_a_good_page: Charge,
    /// What escalation paid for tiers that turned out not to be the right one.
    pub learning: Charge,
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

/// One run's figures. They count its requests, and no rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RunFigures {
    /// When its first request left.
    pub began: Timestamp,
    /// Requests sent.
    pub requests: u64,
    /// Those that brought a page.
    pub pages: u64,
    /// What it cost.
    #[serde(flatten)]
    pub spent: Spent,
}

/// The rows whose outcome is `failed`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct FailedRows {
    /// How many for each code.
    pub codes: BTreeMap<String, u64>,
    /// Those that the next run tries again.
    #[serde(rename = "may_pass")]
    pub transient: u64,
    /// Those that were or may have been charged.
    pub charged: u64,
}

/// How a job's rows stand. Unlike a [`Report`], it takes no longer for a job with many runs.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The job's address.
    pub job: String,
    /// How many runs it has had.
    pub runs: u64,
    /// When the oldest page that a row shows came.
    pub oldest_page: Option<Timestamp>,
    /// When the newest did.
    pub newest_page: Option<Timestamp>,
    /// The rows that failed.
    pub failed: FailedRows,
    /// The rows that are `stale`, by the code of what kept them from being refreshed.
    pub stale: BTreeMap<String, u64>,
    /// What each error code means, as one failure put it.
    pub meanings: BTreeMap<String, String>,
    /// For each host, its rows that were tried and are not `ok`.
    #[serde(skip)]
    pub hosts_at_fault: BTreeMap<String, u64>,
    /// Rows by outcome.
    #[serde(skip)]
    pub outcomes: Outcomes,
    /// What counts against the cap: the spend in the last run's period, or else in all runs.
    #[serde(skip)]
    pub spend: Vec<Spend>,
    /// Rows such as POSTs that failed or are unconfirmed, and may have reached their sites. They are never sent again.
    pub actions_in_doubt: u64,
    /// How its crawl stands, if it follows links.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crawl: Option<CrawlStatus>,
}

/// A job's report.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// How its rows stand.
    #[serde(flatten)]
    pub status: Status,
    /// The whole job.
    #[serde(flatten)]
    pub total: Figures,
    /// Each host, by name.
    pub hosts: Vec<HostFigures>,
    /// Each run that sent a request, oldest first.
    pub history: Vec<RunFigures>,
}
