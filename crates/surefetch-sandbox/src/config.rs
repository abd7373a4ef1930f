//! The account's terms, and the weather.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::str::FromStr;
use std::time::Duration;

use crate::Recorded;

/// How a sandbox behaves. The default answers at once, never fails, and has a cap of 40.
#[derive(Clone, Debug)]
pub struct Config {
    /// The only key that is accepted. Without it, any key is.
    pub key: Option<String>,
    /// Requests in flight beyond this are rejected.
    pub cap: usize,
    /// Requests beyond this many in any one second are rejected too, and rendered ones beyond a quarter of that.
    pub rate: Option<u32>,
    /// The mean time to answer. Each try takes from 0.7 to 1.3 times as long.
    pub latency: Duration,
    /// Decides latencies and faults, by URL and try, whatever the order of arrival.
    pub seed: u64,
    /// Credits to spend. Without it, there is no end to them.
    pub balance: Option<u64>,
    /// Whether answers say what the cap is and how many slots are free.
    pub limit_headers: bool,
    /// The share of tries that are blocked.
    pub flaky: f64,
    /// The share of URLs whose first try gets a 503 with `Retry-After: 10`.
    pub busy: f64,
    /// Hosts that time out, after five times the latency.
    pub dead_hosts: Vec<String>,
    /// Hosts whose pages have the price in `.amount`, not `.price`.
    pub redesigned_hosts: Vec<String>,
    /// Hosts whose every page is a charged 404.
    pub gone_hosts: Vec<String>,
    /// A fault that meets every request for a while.
    pub breakdown: Option<Breakdown>,
    /// From this request on, every page costs the dearest price.
    pub surge_from: Option<u64>,
    /// Another client of the same account.
    pub squeeze: Option<Squeeze>,
    /// Pages are padded with reviews to about this size.
    pub page_bytes: usize,
    /// How long a presigned Batch link lasts.
    pub link_lifetime: Duration,
    /// With any, the sandbox only gives these answers again.
    pub recording: Vec<Recorded>,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            key: None,
            cap: 40,
            rate: None,
            recording: Vec::new(),
            latency: Duration::ZERO,
            seed: 0,
            balance: None,
            limit_headers: true,
            flaky: 0.0,
            busy: 0.0,
            dead_hosts: Vec::new(),
            redesigned_hosts: Vec::new(),
            gone_hosts: Vec::new(),
            breakdown: None,
            surge_from: None,
            squeeze: None,
            page_bytes: 0,
            link_lifetime: Duration::from_secs(2 * 60 * 60),
        }
    }
}

/// A fault that meets every request for a while.
#[derive(Clone, Copy, Debug)]
pub struct Breakdown {
    /// What they meet.
    pub step: Step,
    /// How many requests come before it.
    pub after: u64,
    /// How long it lasts.
    pub lasting: Duration,
}

/// An unseen client that takes slots for a while.
#[derive(Clone, Copy, Debug)]
pub struct Squeeze {
    /// How many.
    pub slots: usize,
    /// From how long after the first request.
    pub from: Duration,
    /// For how long.
    pub lasting: Duration,
}

/// What one try of a URL meets. A target URL lists steps in its `sandbox` parameter, and the last one repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// `ok`: the page.
    Ok,
    /// `blocked`: the provider's usual free failure.
    Blocked,
    /// `forbidden`: the provider will not serve this site, free.
    Forbidden,
    /// `throttled`: the provider holds this site back for now, free.
    Throttled,
    /// `unfinished`: charged, and the 200 reports a failed action or lacks the page, in the formats that can.
    Unfinished,
    /// `404`: the target's 404, charged.
    NotFound,
    /// `busy`: a rejection for concurrency.
    Busy,
    /// `503`, or `503:10` with a `Retry-After`: any other status, free.
    Status(u16, Option<u32>),
    /// `drop`: charged, and the connection closes in the middle of the answer.
    Drop,
    /// `hang`: charged, and the answer never ends.
    Hang,
    /// `flood`: charged, and the answer never stops growing.
    Flood,
    /// `reset`: charged, and the connection closes with no answer.
    Reset,
    /// `bomb`: charged, and 60 kB of gzip open to 60 MB.
    Bomb,
    /// `firewall`: a proxy on the way answers 403 with a web page of its own, free.
    Firewall,
}

impl Step {
    pub(crate) fn is_charged(self) -> bool {
        !matches!(
            self,
            Step::Blocked
                | Step::Forbidden
                | Step::Throttled
                | Step::Busy
                | Step::Status(..)
                | Step::Firewall
        )
    }
}

impl FromStr for Step {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Step, Self::Err> {
        Ok(match text {
            "ok" => Step::Ok,
            "blocked" => Step::Blocked,
            "forbidden" => Step::Forbidden,
            "throttled" => Step::Throttled,
            "unfinished" => Step::Unfinished,
            "404" => Step::NotFound,
            "busy" => Step::Busy,
            "drop" => Step::Drop,
            "hang" => Step::Hang,
            "flood" => Step::Flood,
            "reset" => Step::Reset,
            "bomb" => Step::Bomb,
            "firewall" => Step::Firewall,
            _ => match text.split_once(':') {
                Some((status, wait)) => Step::Status(status.parse()?, Some(wait.parse()?)),
                None => Step::Status(text.parse()?, None),
            },
        })
    }
}

/// A seed that depends on this value alone, so that the weather and the pages repeat.
pub(crate) fn seed_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
