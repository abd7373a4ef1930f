//! Prometheus metrics.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use surefetch::{Attempt, Charge, Client, Error, Load, Observer, Page, Spend, Target};
use surefetch_job::Outcome;

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Hosts after this many share the label `other`.
const MOST_HOSTS: usize = 100;
const LONGEST_HOST: usize = 253;

type Label = (&'static str, String);
type Counters = Family<Vec<Label>, Counter>;

#[derive(Clone, Default)]
struct Families {
    outcomes: Counters,
    attempts: Counters,
    timeouts: Counters,
    retries: Counter,
}

pub(super) struct Metrics {
    registry: Registry,
    families: Families,
    hosts: Mutex<HashMap<String, Arc<HostMetrics>>>,
}

pub(super) struct HostMetrics {
    label: Label,
    families: Families,
    attempts: Counter,
    timeouts: Counter,
}

impl Metrics {
    pub fn new(client: &Client) -> Metrics {
        let families = Families::default();
        let mut registry = Registry::default();
        registry.register(
            "surefetch_outcomes",
            "Calls by target host and outcome",
            families.outcomes.clone(),
        );
        registry.register(
            "surefetch_tries",
            "Requests sent, by target host",
            families.attempts.clone(),
        );
        registry.register(
            "surefetch_timeouts",
            "Requests that ran out of time, by target host",
            families.timeouts.clone(),
        );
        registry.register(
            "surefetch_retries",
            "Retries after a wait",
            families.retries.clone(),
        );
        registry.register_collector(Box::new(Accounts(client.clone())));
        Metrics {
            registry,
            families,
            hosts: Mutex::default(),
        }
    }

    pub fn text(&self) -> String {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).expect("writing to a string cannot fail");
        page
    }

    pub fn host(&self, url: &str) -> Arc<HostMetrics> {
        let target = Target::parse(url);
        let mut name = target.as_ref().map_or("other", Target::host);
        let mut hosts = self.hosts.lock();
        // A host may hold a quote, which would end the label.
        let fits_a_label = name.len() <= LONGEST_HOST && !name.contains('"');
        let has_room = hosts.len() < MOST_HOSTS || hosts.contains_key(name);
        if !fits_a_label || !has_room {
            name = "other";
        }
        hosts
            .entry(name.into())
            .or_insert_with(|| Arc::new(HostMetrics::new(name, &self.families)))
            .clone()
    }
}

impl HostMetrics {
    fn new(name: &str, families: &Families) -> HostMetrics {
        let label = ("host", name.to_owned());
        let attempts = families
            .attempts
            .get_or_create(&vec![label.clone()])
            .clone();
        let timeouts = families
            .timeouts
            .get_or_create(&vec![label.clone()])
            .clone();
        HostMetrics {
            label,
            families: families.clone(),
            attempts,
            timeouts,
        }
    }

    pub fn count_call(&self, result: Result<&Page, &Error>) {
        let labels = vec![
            self.label.clone(),
            ("outcome", Outcome::of(result).as_str().into()),
        ];
        self.families.outcomes.get_or_create(&labels).inc();
    }
}

impl Observer for HostMetrics {
    fn attempt_ended(&self, attempt: Attempt<'_>) {
        self.attempts.inc();
        if attempt.result.is_err_and(Error::is_timeout) {
            self.timeouts.inc();
        }
    }

    fn waiting(&self, _: Duration) {
        self.families.retries.inc();
    }
}

/// Reads the queues and the books when asked.
#[derive(Debug)]
struct Accounts(Client);

impl Collector for Accounts {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let out = &mut encoder;
        self.encode_load(
            out,
            "surefetch_limit",
            "The concurrency limit, as learnt so far",
            |load| load.limit,
        )?;
        self.encode_load(out, "surefetch_in_flight", "Requests in flight", |load| {
            load.in_flight
        })?;
        self.encode_load(
            out,
            "surefetch_queued",
            "Calls that wait for a slot",
            |load| load.queued,
        )?;
        self.encode_spend(
            out,
            "surefetch_spend",
            "What the answers reported, since the start",
            |spend| spend.charged,
        )?;
        self.encode_spend(
            out,
            "surefetch_possible_spend",
            "The most that requests of unknown cost may add",
            |spend| spend.possible,
        )
    }
}

impl Accounts {
    fn encode_load(
        &self,
        out: &mut DescriptorEncoder,
        name: &str,
        help: &str,
        read: fn(&Load) -> usize,
    ) -> fmt::Result {
        let mut metric = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for load in self.0.load() {
            metric
                .encode_family(&[("provider", &*load.provider)])?
                .encode_gauge(&(read(&load) as i64))?;
        }
        Ok(())
    }

    fn encode_spend(
        &self,
        out: &mut DescriptorEncoder,
        name: &str,
        help: &str,
        read: fn(&Spend) -> Charge,
    ) -> fmt::Result {
        let mut metric = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for spend in self.0.spend() {
            for amount in read(&spend).amounts() {
                let labels = [
                    ("provider", spend.provider.clone()),
                    ("unit", amount.unit.to_string()),
                ];
                let value: f64 = amount.value.to_string().parse().unwrap_or(f64::NAN);
                metric.encode_family(&labels)?.encode_gauge(&value)?;
            }
        }
        Ok(())
    }
}
