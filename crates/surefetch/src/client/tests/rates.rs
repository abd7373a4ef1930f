//! Accounts that are limited in requests a second, and hosts that ask for a wait.

use std::collections::VecDeque;

use futures_util::StreamExt;
use serde_json::json;

use super::*;

#[derive(Default)]
struct Meter {
    admitted: Vec<Instant>,
    last_second: VecDeque<Instant>,
    rejected: usize,
}

impl Meter {
    fn admits(&mut self, rate: usize) -> bool {
        self.last_second.retain(|at| at.elapsed() < secs(1.0));
        if self.last_second.len() >= rate {
            self.rejected += 1;
            return false;
        }
        self.last_second.push_back(Instant::now());
        self.admitted.push(Instant::now());
        true
    }

    /// Over the twenty seconds that begin five after the first request.
    fn rate(&self) -> f64 {
        let window = self.admitted[0] + secs(5.0)..self.admitted[0] + secs(25.0);
        self.admitted
            .iter()
            .filter(|at| window.contains(at))
            .count() as f64
            / 20.0
    }
}

/// Meters for plain and rendered jobs, and for `slow.example`, which is held to one a second.
fn oxylabs() -> (Network, Arc<Mutex<[Meter; 3]>>) {
    let meters: Arc<Mutex<[Meter; 3]>> = Arc::default();
    let shared = meters.clone();
    let network = Network::new(move |_, outgoing| {
        let headers = [
            ("x-ratelimit-total-requests-1a-limit", "50"),
            ("x-ratelimit-total-render-requests-1a-limit", "13"),
        ];
        let body = String::from_utf8_lossy(&outgoing.body);
        let [all, rendered, slow] = &mut *shared.lock();
        let refusal = if body.contains("slow.example") && !slow.admits(1) {
            "Access to slow.example has been limited"
        } else if (body.contains("render") && !rendered.admits(13)) || !all.admits(50) {
            "Too many requests"
        } else {
            return Box::pin(async move {
                sleep(secs(3.0)).await;
                answer(
                    200,
                    &headers,
                    r#"{"results":[{"content":"P","status_code":200}]}"#,
                )
            });
        };
        Box::pin(async move { answer(429, &headers, &json!({"message": refusal}).to_string()) })
    });
    (network, meters)
}

async fn fetch_all(network: &Network, count: usize, request: impl Fn(usize) -> Request) {
    let client = network.client(Client::builder(account("oxylabs")));
    let results: Vec<_> = client
        .fetch_all(futures_util::stream::iter(Vec::from_iter(
            (0..count).map(request),
        )))
        .collect()
        .await;
    assert!(results.iter().all(|(_, result)| result.is_ok()));
}

fn numbered(n: usize) -> Request {
    Request::get(format!("https://shop{}.example/{n}", n % 5))
}

#[tokio::test(start_paused = true)]
async fn the_rate_is_learnt_and_kept() {
    let (network, meters) = oxylabs();
    fetch_all(&network, 1500, numbered).await;
    let [all, ..] = &*meters.lock();
    assert!(
        all.rate() >= 47.5 && all.rejected == 0,
        "{} {}",
        all.rate(),
        all.rejected
    );
}

#[tokio::test(start_paused = true)]
async fn rendered_jobs_keep_their_own_rate_and_hold_no_others_back() {
    let (network, meters) = oxylabs();
    fetch_all(&network, 400, |n| numbered(n).render()).await;
    let rate = meters.lock()[1].rate();
    let rejected = meters.lock()[1].rejected;
    assert!(rate >= 12.35 && rejected == 0, "{rate} {rejected}");

    let (network, meters) = oxylabs();
    fetch_all(&network, 2000, |n| {
        if n % 3 == 0 {
            numbered(n).render()
        } else {
            numbered(n)
        }
    })
    .await;
    let [all, rendered, _] = &*meters.lock();
    assert!(
        all.rate() >= 47.5 && rendered.rejected < 100,
        "{} {}",
        all.rate(),
        rendered.rejected
    );
}

#[tokio::test(start_paused = true)]
async fn three_clients_share_the_rate() {
    let (network, meters) = oxylabs();
    futures_util::future::join_all([0; 3].map(|_| fetch_all(&network, 700, numbered))).await;
    let [all, ..] = &*meters.lock();
    assert!(
        all.rate() >= 47.5 && all.rejected < 420,
        "{} {}",
        all.rate(),
        all.rejected
    );
}

#[tokio::test(start_paused = true)]
async fn one_domains_limit_does_not_slow_the_account() {
    let (network, meters) = oxylabs();
    let request = |n| {
        if n % 20 == 0 {
            Request::get(format!("https://www.slow.example/{n}"))
        } else {
            numbered(n)
        }
    };
    fetch_all(&network, 1600, request).await;
    let [all, ..] = &*meters.lock();
    assert!(all.rate() >= 47.5, "{}", all.rate());
}

#[tokio::test(start_paused = true)]
async fn a_sites_own_wait_is_kept_whole_and_may_be_a_date() {
    let dated = [
        ("date", "Wed, 21 Oct 2026 07:28:00 GMT"),
        ("retry-after", "Wed, 21 Oct 2026 07:28:45 GMT"),
    ];
    for headers in [dated, [("retry-after", "45"), ("a", "b")]] {
        let network = Network::taking(0.0, move |nth, _| {
            if nth == 0 {
                answer(429, &headers, "")
            } else {
                page()
            }
        });
        network
            .client(Client::builder(account("direct")))
            .fetch(URL)
            .await
            .unwrap();
        assert_eq!(network.times(), [0.0, 45.0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_past_the_budget_ends_the_call_and_holds_the_host() {
    let network = Network::taking(0.0, |nth, _| {
        if nth == 0 {
            answer(429, &[("retry-after", "3600")], "")
        } else {
            page()
        }
    });
    let client = network.client(Client::builder(account("direct")));
    assert_eq!(client.fetch(URL).await.unwrap_err().code(), "HTTP_429");
    sleep(secs(3500.0)).await;
    assert_eq!(client.fetch(URL).await.unwrap_err().code(), "HOST_PAUSED");
    client.fetch("https://other.example/").await.unwrap();
    sleep(secs(101.0)).await;
    client.fetch(URL).await.unwrap();
    assert_eq!(network.times(), [0.0, 3500.0, 3601.0]);
}
