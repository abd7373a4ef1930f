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
use surefetch::{Client, Error, ErrorKind, Load, Page, Spend, Try, Watcher};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Hosts after this many share the label `other`.
const MOST_HOSTS: usize = 100;

type Counters = Family<Vec<(&'static str, String)>, Counter>;

#[derive(Clone, Default)]
struct Families {
    outcomes: Counters,
    tries: Counters,
    timeouts: Counters,
    retries: Counter,
}

pub struct Metrics {
    registry: Registry,
    families: Families,
    hosts: Mutex<HashMap<String, Arc<HostMetrics>>>,
}

pub struct HostMetrics {
    label: (&'static str, String),
    families: Families,
    tries: Counter,
    timeouts: Counter,
}

impl Metrics {
    pub fn new(client: &Client) -> Metrics {
        let (mut registry, families) = (Registry::default(), Families::default());
        registry.register(
            "surefetch_outcomes",
            "Calls by target host and outcome",
            families.outcomes.clone(),
        );
        registry.register(
            "surefetch_tries",
            "Requests sent, by target host",
            families.tries.clone(),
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
        let (url, mut hosts) = (surefetch::parse_url(url).ok(), self.hosts.lock());
        // A host may hold a quote, which would end the label.
        let name = url
            .as_ref()
            .map(surefetch::host_of)
            .filter(|name| name.len() <= 253 && !name.contains('"'));
        let name = name
            .filter(|name| hosts.len() < MOST_HOSTS || hosts.contains_key(*name))
            .unwrap_or("other");
        let host = hosts.entry(name.into()).or_insert_with(|| {
            let (label, families) = (("host", name.to_owned()), self.families.clone());
            let counter = |family: &Counters| family.get_or_create(&vec![label.clone()]).clone();
            Arc::new(HostMetrics {
                tries: counter(&families.tries),
                timeouts: counter(&families.timeouts),
                label,
                families,
            })
        });
        host.clone()
    }
}

impl HostMetrics {
    pub fn ended(&self, result: Result<&Page, &Error>) {
        let outcome = match result.map_err(Error::kind) {
            Ok(_) => "ok",
            Err(ErrorKind::Unconfirmed) => "unconfirmed",
            Err(_) => "failed",
        };
        self.families
            .outcomes
            .get_or_create(&vec![self.label.clone(), ("outcome", outcome.into())])
            .inc();
    }
}

impl Watcher for HostMetrics {
    fn settled(&self, ended: Try<'_>) {
        self.tries.inc();
        self.timeouts
            .inc_by(ended.result.is_err_and(Error::is_timeout).into());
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
        let (loads, spends) = (self.0.load(), self.0.spend());
        let mut gauge = |name, help, read: fn(&Load) -> usize| {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            loads.iter().try_for_each(|load| {
                metric
                    .encode_family(&[("provider", load.provider)])?
                    .encode_gauge(&(read(load) as i64))
            })
        };
        gauge(
            "surefetch_limit",
            "The concurrency limit, as learnt so far",
            |load| load.limit,
        )?;
        gauge("surefetch_in_flight", "Requests in flight", |load| {
            load.in_flight
        })?;
        gauge("surefetch_queued", "Calls that wait for a slot", |load| {
            load.queued
        })?;
        let mut money = |name, help, read: fn(&Spend) -> surefetch::Charge| {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            spends
                .iter()
                .flat_map(|spend| {
                    read(spend)
                        .amounts()
                        .map(move |amount| (spend, amount))
                        .collect::<Vec<_>>()
                })
                .try_for_each(|(spend, amount)| {
                    let labels = [
                        ("provider", spend.provider.clone()),
                        ("unit", amount.unit.to_string()),
                    ];
                    metric
                        .encode_family(&labels)?
                        .encode_gauge(&amount.value.to_string().parse().unwrap_or(f64::NAN))
                })
        };
        money(
            "surefetch_spend",
            "What the answers reported, since the start",
            |spend| spend.charged,
        )?;
        money(
            "surefetch_possible_spend",
            "The most that requests of unknown cost may add",
            |spend| spend.possible,
        )
    }
}
