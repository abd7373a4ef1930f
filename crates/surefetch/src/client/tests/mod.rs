//! The one loop on paused time, with a stand-in for the network. Real sockets are in `tests/`.

mod bad_input;
mod failover;
mod judging;
mod names;
mod policy;
mod providers;
mod quirks;
mod rates;
mod requests;
mod scheduler;
mod streams;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use proptest::test_runner::{Config, RngSeed};
use tokio::time::{Instant, sleep};

use crate::transport::{Answer, Delivery, Outgoing, Transport};
use crate::{Account, Billing, Builder, Client, Error, ErrorKind, Provider, Request, Retry};

const KEY: &str = "k3y-that/must+not-leak";
const URL: &str = "https://shop.example/p/7";

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

fn answer(status: u16, headers: &[(&str, &str)], body: &str) -> Delivery {
    let headers = headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect();
    Delivery::Answered(Answer {
        status,
        headers,
        body: body.to_owned().into(),
        redirected_to: None,
    })
}

fn page() -> Delivery {
    answer(
        200,
        &[("x-request-credits", "1"), ("x-request-cost", "0.001")],
        "<h1>Kettle</h1>",
    )
}

/// A ZenRows problem.
fn problem(status: u16, code: &str, headers: &[(&str, &str)]) -> Delivery {
    let body = format!(
        r#"{{"code":"{code}","title":"No","type":"https://docs.zenrows.com/api-error-codes#{code}"}}"#
    );
    answer(
        status,
        &[
            headers,
            &[
                ("content-type", "application/problem+json"),
                ("x-request-id", "id-1"),
            ],
        ]
        .concat(),
        &body,
    )
}

fn refused() -> Delivery {
    Delivery::NotSent(
        Error::unsent(ErrorKind::Network, "CONNECT", "refused").with_retry(Retry::Now),
    )
}

fn lost() -> Delivery {
    Delivery::Lost(
        Error::new(
            ErrorKind::Unconfirmed,
            Billing::Unknown,
            "CONNECTION_LOST",
            "reset",
        ),
        None,
    )
}

type Serve = dyn Fn(usize, &Outgoing) -> BoxFuture<'static, Delivery> + Send + Sync;

/// Logs each request with its time, and asks `serve` what comes of the nth.
#[derive(Clone)]
struct Network {
    sent: Arc<Mutex<Vec<(Instant, Outgoing)>>>,
    serve: Arc<Serve>,
}

impl Network {
    fn new(
        serve: impl Fn(usize, &Outgoing) -> BoxFuture<'static, Delivery> + Send + Sync + 'static,
    ) -> Network {
        Network {
            sent: Arc::default(),
            serve: Arc::new(serve),
        }
    }

    /// Each answer takes this long.
    fn taking(
        seconds: f64,
        deliver: impl Fn(usize, &Outgoing) -> Delivery + Send + Sync + 'static,
    ) -> Network {
        Network::new(move |nth, outgoing| {
            let delivery = deliver(nth, outgoing);
            Box::pin(async move {
                if seconds > 0.0 {
                    sleep(secs(seconds)).await;
                }
                delivery
            })
        })
    }

    fn always(deliver: impl Fn() -> Delivery + Send + Sync + 'static) -> Network {
        Network::taking(0.0, move |_, _| deliver())
    }

    fn client(&self, builder: Builder) -> Client {
        builder.transport(self.clone()).build().unwrap()
    }

    fn count(&self) -> usize {
        self.sent.lock().len()
    }

    /// When each request left, in seconds after the first.
    fn times(&self) -> Vec<f64> {
        let sent = self.sent.lock();
        sent.iter()
            .map(|(at, _)| (*at - sent[0].0).as_secs_f64())
            .collect()
    }
}

impl Transport for Network {
    fn send<'a>(&'a self, outgoing: &'a Outgoing, timeout: Duration) -> BoxFuture<'a, Delivery> {
        let nth = self.count();
        self.sent.lock().push((Instant::now(), outgoing.clone()));
        let served = tokio::time::timeout(timeout, (self.serve)(nth, outgoing));
        Box::pin(async move {
            served
                .await
                .unwrap_or_else(|_| Delivery::timed_out(timeout, None))
        })
    }
}

fn account(provider: &str) -> Account {
    Account::new(provider.parse::<Provider>().unwrap(), KEY).identity("me")
}

fn zenrows() -> Builder {
    Client::builder(account("zenrows"))
}

fn param(outgoing: &Outgoing, name: &str) -> Option<String> {
    outgoing
        .url
        .query_pairs()
        .find(|(found, _)| found == name)
        .map(|(_, value)| value.into())
}

/// How many requests a call makes when every one meets the same.
async fn tries(
    builder: Builder,
    request: Request,
    deliver: impl Fn() -> Delivery + Send + Sync + 'static,
) -> (usize, Error) {
    let network = Network::always(deliver);
    let error = network.client(builder).fetch(request).await.unwrap_err();
    assert_eq!(error.receipt().attempts as usize, network.count());
    (network.count(), error)
}
