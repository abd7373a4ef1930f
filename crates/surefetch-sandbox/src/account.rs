//! The account behind every wire format: its slots, its balance and its bill.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rust_decimal::Decimal;
use serde::Serialize;
use tokio::time::Instant;
use url::Url;

use crate::config::seed_of;
use crate::shops::{self, Decoy, Setup};
use crate::site::Site;
use crate::{Breakdown, Config, Step};

const DEAREST: u64 = 25;

/// What a credit costs in dollars.
pub(crate) fn usd(credits: u64) -> Decimal {
    (Decimal::from(credits) * Decimal::new(7, 4)).normalize()
}

/// The sandbox's own record of what it was asked and what it charged.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Bill {
    /// Page requests received, rejected ones included.
    pub requests: u64,
    /// Requests rejected for concurrency or for their rate.
    pub rejected: u64,
    /// Requests in flight now.
    pub in_flight: usize,
    /// The most that were in flight at once.
    pub peak_in_flight: usize,
    /// The time for which requests have held slots, added up, in milliseconds.
    pub busy_ms: u64,
    /// Credits charged.
    pub credits: u64,
    /// The same in dollars, at $0.0007 a credit.
    pub usd: Decimal,
    /// The same by target URL.
    pub urls: BTreeMap<String, UrlBill>,
}

/// One URL's part of the bill.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct UrlBill {
    /// Requests for it that were admitted.
    pub tries: u32,
    /// How many of them were charged.
    pub purchases: u32,
    /// The tier that each of those asked for.
    pub tiers: Vec<&'static str>,
    /// When its page was first delivered, in milliseconds after the sandbox's first request.
    pub delivered_ms: Option<u64>,
}

impl Bill {
    /// The URLs that were charged more than once.
    pub fn paid_twice(&self) -> Vec<&str> {
        self.urls
            .iter()
            .filter(|(_, url)| url.purchases > 1)
            .map(|(url, _)| url.as_str())
            .collect()
    }
}

/// What became of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    BadKey,
    BadUrl,
    NoCredit,
    Met(Step),
}

pub(crate) struct Served {
    pub outcome: Outcome,
    pub decoy: Option<Decoy>,
    pub credits: u64,
    pub balance: Option<u64>,
    /// The cap and the free slots on arrival, if the account shows them.
    pub slots: Option<(usize, usize)>,
    pub request_id: String,
}

#[derive(Debug, Default)]
struct Books {
    bill: Bill,
    balance: Option<u64>,
    first_request: Option<Instant>,
    prepared: HashSet<String>,
    requests_by_host: HashMap<String, u64>,
    steps: HashMap<String, Step>,
    breakdown: Option<Breakdown>,
    broke_down_at: Option<Instant>,
    /// The requests that were admitted in the last second, and whether each was rendered.
    recent: VecDeque<(Instant, bool)>,
}

pub(crate) fn render_rate(rate: u32) -> u32 {
    rate.div_ceil(4)
}

impl Books {
    /// Counts a request against the rate, if it fits.
    fn fits_rate(&mut self, rate: Option<u32>, is_rendered: bool) -> bool {
        let Some(rate) = rate else { return true };
        self.recent
            .retain(|(at, _)| at.elapsed() < Duration::from_secs(1));
        let rendered = self
            .recent
            .iter()
            .filter(|(_, was_rendered)| *was_rendered)
            .count();
        let fits = self.recent.len() < rate as usize
            && (!is_rendered || rendered < render_rate(rate) as usize);
        if fits {
            self.recent.push_back((Instant::now(), is_rendered));
        }
        fits
    }

    fn breakdown_step(&mut self) -> Option<Step> {
        let breakdown = self
            .breakdown
            .filter(|breakdown| self.bill.requests > breakdown.after)?;
        let since = self.broke_down_at.get_or_insert_with(Instant::now);
        (since.elapsed() < breakdown.lasting).then_some(breakdown.step)
    }
}

#[derive(Debug)]
pub(crate) struct Account {
    pub config: Config,
    pub site: Site,
    state: Mutex<Books>,
}

impl Account {
    pub fn new(config: Config) -> Account {
        Account {
            state: Mutex::new(Books {
                balance: config.balance,
                breakdown: config.breakdown,
                ..Books::default()
            }),
            site: Site::new(&config),
            config,
        }
    }

    pub fn bill(&self) -> Bill {
        let bill = self.state.lock().bill.clone();
        Bill {
            usd: usd(bill.credits),
            ..bill
        }
    }

    pub fn balance(&self) -> Option<u64> {
        self.state.lock().balance
    }

    pub fn set_balance(&self, credits: Option<u64>) {
        self.state.lock().balance = credits;
    }

    pub fn set_step(&self, url: &str, step: Step) {
        self.state.lock().steps.insert(url.into(), step);
    }

    pub fn set_breakdown(&self, breakdown: Option<Breakdown>) {
        let mut state = self.state.lock();
        state.breakdown = breakdown;
        state.broke_down_at = None;
    }

    pub fn accepts(&self, key: Option<&str>) -> bool {
        key.is_some_and(|key| {
            !key.is_empty() && self.config.key.as_ref().is_none_or(|only| only == key)
        })
    }

    pub fn prepare(&self, host: &str) {
        self.state.lock().prepared.insert(host.into());
    }

    /// Hosts named `unprepared...` need preparing before Extract serves them.
    pub fn is_prepared(&self, host: &str) -> bool {
        !host.starts_with("unprepared") || self.state.lock().prepared.contains(host)
    }

    /// Serves one request.
    pub async fn serve(self: &Arc<Self>, key: Option<&str>, url: &str, setup: Setup) -> Served {
        let (served, latency) = self.admit(key, url, setup);
        let Some(latency) = latency else {
            return served;
        };
        let (account, url, delivered) = (
            self.clone(),
            url.to_owned(),
            served.outcome == Outcome::Met(Step::Ok) && served.decoy.is_none(),
        );
        let finish = move || {
            let mut state = account.state.lock();
            let now = state
                .first_request
                .map(|first| first.elapsed().as_millis() as u64);
            state.bill.in_flight -= 1;
            let entry = state.bill.urls.entry(url).or_default();
            entry.delivered_ms = entry.delivered_ms.or(now.filter(|_| delivered));
        };
        if latency.is_zero() {
            finish();
        } else {
            // In a task of its own, the work goes on when the client walks away.
            let _ = tokio::spawn(async move {
                tokio::time::sleep(latency).await;
                finish();
            })
            .await;
        }
        served
    }

    /// Decides a request's fate and charges it. A latency means that it now holds a slot.
    fn admit(&self, key: Option<&str>, url: &str, setup: Setup) -> (Served, Option<Duration>) {
        let config = &self.config;
        let state = &mut *self.state.lock();
        let age = state
            .first_request
            .get_or_insert_with(Instant::now)
            .elapsed();
        let squeezed = config
            .squeeze
            .filter(|squeeze| (squeeze.from..squeeze.from + squeeze.lasting).contains(&age));
        let free = config
            .cap
            .saturating_sub(state.bill.in_flight + squeezed.map_or(0, |squeeze| squeeze.slots));
        state.bill.requests += 1;
        let broken = state.breakdown_step();
        let is_surging = config
            .surge_from
            .is_some_and(|first| state.bill.requests >= first);
        let parsed = Url::parse(url);
        let host = parsed
            .as_ref()
            .ok()
            .and_then(Url::host_str)
            .unwrap_or_default()
            .to_owned();
        let earlier = state.requests_by_host.get(&host).copied().unwrap_or(0);
        let (billed, decoy) = parsed
            .as_ref()
            .map_or((setup, None), |target| shops::meet(target, setup, earlier));
        let price = if is_surging { DEAREST } else { billed.price() };

        let (mut latency, mut credits) = (None, 0);
        let outcome = match parsed {
            _ if !self.accepts(key) => Outcome::BadKey,
            Err(_) => Outcome::BadUrl,
            Ok(_) if state.balance.is_some_and(|balance| balance < price) => Outcome::NoCredit,
            Ok(_) if free == 0 => Outcome::Met(Step::Busy),
            Ok(_) if !state.fits_rate(config.rate, setup.render) => Outcome::Met(Step::Busy),
            Ok(target) => {
                let entry = state.bill.urls.entry(url.into()).or_default();
                let (step, took) = self.weather(&target, entry.tries);
                let step = broken.or(state.steps.get(url).copied()).unwrap_or(step);
                let step = if step == Step::Ok && decoy == Some(Decoy::Refusal) {
                    Step::Blocked
                } else {
                    step
                };
                *state.requests_by_host.entry(host).or_default() += 1;
                entry.tries += 1;
                if step.is_charged() {
                    credits = price;
                    entry.purchases += 1;
                    entry.tiers.push(setup.name());
                }
                state.bill.in_flight += 1;
                state.bill.busy_ms += took.as_millis() as u64;
                latency = Some(took);
                Outcome::Met(step)
            }
        };
        state.bill.rejected += u64::from(outcome == Outcome::Met(Step::Busy));
        state.bill.peak_in_flight = state.bill.peak_in_flight.max(state.bill.in_flight);
        state.bill.credits += credits;
        state.balance = state.balance.map(|balance| balance - credits);
        let served = Served {
            outcome,
            decoy,
            credits,
            balance: state.balance,
            slots: config
                .limit_headers
                .then_some((config.cap, free.saturating_sub(1))),
            request_id: format!(
                "{:016x}{:016x}",
                seed_of((config.seed, url)),
                state.bill.requests
            ),
        };
        (served, latency)
    }

    /// What a try meets, and how long it takes. Free failures come fast, but for a dead host's.
    fn weather(&self, target: &Url, tries: u32) -> (Step, Duration) {
        let config = &self.config;
        let mut random = fastrand::Rng::with_seed(seed_of((config.seed, target.as_str(), tries)));
        let latency = config.latency.mul_f64(0.7 + 0.6 * random.f64());
        let script = target
            .query_pairs()
            .find(|(name, _)| name == "sandbox")
            .map(|(_, steps)| steps);
        let scripted = script.and_then(|steps| {
            steps
                .split(',')
                .take(tries as usize + 1)
                .last()?
                .parse()
                .ok()
        });
        let is_among = |hosts: &[String]| {
            hosts
                .iter()
                .any(|host| Some(host.as_str()) == target.host_str())
        };
        let step = match scripted {
            Some(step) => step,
            None if is_among(&config.gone_hosts) => Step::NotFound,
            None if is_among(&config.dead_hosts) => {
                return (Step::Status(504, None), config.latency * 5);
            }
            None if tries == 0 && random.f64() < config.busy => Step::Status(503, Some(10)),
            None if random.f64() < config.flaky => Step::Blocked,
            None => Step::Ok,
        };
        (
            step,
            if matches!(step, Step::Status(..) | Step::Busy | Step::Throttled) {
                Duration::ZERO
            } else {
                latency
            },
        )
    }
}
