//! The queue against a simulated account, on simulated time.

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use proptest::prelude::*;

use super::*;
use crate::Call;

#[derive(Default)]
struct Seen {
    cap: usize,
    in_flight: usize,
    peak: usize,
    rejected: usize,
    /// Until then, hosts named `dead...` answer 504 after five seconds.
    heals_at: Option<Instant>,
}

/// An account with a cap, whose answers take about a second.
fn simulated(cap: usize, headers: bool) -> (Network, Arc<Mutex<Seen>>) {
    struct Slot(Arc<Mutex<Seen>>);
    impl Drop for Slot {
        fn drop(&mut self) {
            self.0.lock().in_flight -= 1;
        }
    }
    let seen = Arc::new(Mutex::new(Seen {
        cap,
        ..Seen::default()
    }));
    let shared = seen.clone();
    let network = Network::new(move |nth, outgoing| {
        let Some(url) = param(outgoing, "url") else {
            let usage = serde_json::json!({"plan": {"products": {"api": {"concurrency": {"limit": headers.then_some(cap)}}}}});
            return Box::pin(async move { answer(200, &[], &usage.to_string()) });
        };
        let (shared, is_dead) = (shared.clone(), url.contains("//dead"));
        Box::pin(async move {
            let (slot, limit, free, is_dead) = {
                let seen = &mut *shared.lock();
                let slot = (seen.in_flight < seen.cap).then(|| Slot(shared.clone()));
                *if slot.is_some() {
                    &mut seen.in_flight
                } else {
                    &mut seen.rejected
                } += 1;
                seen.peak = seen.peak.max(seen.in_flight);
                let is_dead = is_dead && seen.heals_at.is_none_or(|at| Instant::now() < at);
                (
                    slot,
                    seen.cap.to_string(),
                    seen.cap.saturating_sub(seen.in_flight).to_string(),
                    is_dead,
                )
            };
            let hints = &[
                ("concurrency-limit", &*limit),
                ("concurrency-remaining", &*free),
            ][..if headers { 2 } else { 0 }];
            let (took, delivery) = match slot {
                None => (0.002, problem(429, "AUTH006", hints)),
                Some(_) if is_dead => (5.0, problem(504, "CTX0002", hints)),
                Some(_) => (
                    0.7 + 0.6 * fastrand::Rng::with_seed(nth as u64).f64(),
                    answer(200, hints, "A page"),
                ),
            };
            sleep(secs(took)).await;
            delivery
        })
    });
    (network, seen)
}

fn urls(count: usize, host: impl Fn(usize) -> String) -> Vec<String> {
    (0..count)
        .map(|n| format!("https://{}.example/{n}", host(n)))
        .collect()
}

/// The positions of the pages that are delivered within this time.
async fn delivered(client: &Client, urls: Vec<String>, seconds: f64) -> Vec<usize> {
    let results = client
        .fetch_all(stream::iter(urls))
        .take_until(sleep(secs(seconds)));
    results
        .filter_map(async |(position, result)| result.is_ok().then_some(position))
        .collect()
        .await
}

fn simulate<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(work)
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_known_cap_is_never_passed_and_is_kept_full(cap in 5..60usize, ceiling in proptest::option::of(1..60usize), hosts in 1..200usize) {
        let ceiling = ceiling.map(|ceiling| ceiling.min(cap));
        let slots = ceiling.unwrap_or(cap);
        let (pages, seen) = simulate(async {
            let (network, seen) = simulated(cap, true);
            let client = network.client(ceiling.into_iter().fold(zenrows(), Builder::concurrency));
            (delivered(&client, urls(slots * 50, |n| format!("h{}", n % hosts)), 40.0).await.len(), seen)
        });
        let Seen { peak, rejected, .. } = *seen.lock();
        prop_assert_eq!((peak, rejected), (slots, 0));
        prop_assert!(pages * 100 >= slots * 40 * 92, "{pages} pages from {slots} slots");
    }

    #[test]
    fn an_unknown_cap_is_found_with_few_rejections(cap in 1..80usize) {
        let (pages, seen) = simulate(async {
            let (network, seen) = simulated(cap, false);
            (delivered(&network.client(zenrows()), urls(cap * 120, |_| "a".into()), 100.0).await.len(), seen)
        });
        prop_assert!(pages * 100 >= cap * 100 * 93 && seen.lock().rejected * 10 <= pages, "{pages} pages, {} rejected", seen.lock().rejected);
    }

    #[test]
    fn cancellation_leaks_no_slot(cap in 1..8usize, calls in proptest::collection::vec((0..3000u64, 0..4usize), 1..60)) {
        let load = simulate(async {
            let client = simulated(cap, true).0.client(zenrows().per_host(2).rate(600, secs(60.0)));
            let cut_short = |&(ms, host)| tokio::time::timeout(Duration::from_millis(ms), client.fetch(format!("https://h{host}.example/")));
            join_all(calls.iter().map(cut_short)).await;
            assert_eq!(delivered(&client, urls(8, |n| format!("h{}", n % 4)), 100.0).await.len(), 8);
            client.load().remove(0)
        });
        prop_assert_eq!((load.in_flight, load.queued), (0, 0));
    }

    #[test]
    fn no_host_starves_behind_a_sorted_list(cap in 1..20usize, hosts in 2..30usize) {
        let pages = simulate(async {
            let client = simulated(cap, true).0.client(zenrows().concurrency(cap));
            delivered(&client, urls(hosts * 100, |n| format!("h{}", n / 100)), 3.0 + 2.0 * (hosts as f64 / cap as f64)).await
        });
        for host in 0..hosts {
            prop_assert!(pages.iter().any(|position| position / 100 == host), "host {host} starved");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_host_drops_to_a_probe_and_recovers() {
    let (network, seen) = simulated(20, true);
    seen.lock().heals_at = Some(Instant::now() + secs(45.0));
    let pages = delivered(
        &network.client(zenrows()),
        urls(4000, |n| ["dead", "live"][n / 2000].into()),
        100.0,
    )
    .await;
    let healed = pages.iter().filter(|position| **position < 2000).count();
    assert!(
        pages.len() > 1850 && healed > 250,
        "{} pages, {healed} from the healed host",
        pages.len()
    );
}

#[tokio::test(start_paused = true)]
async fn a_failing_host_takes_every_slot_when_nobody_else_wants_one() {
    let (network, _) = simulated(10, true);
    delivered(
        &network.client(zenrows().concurrency(10)),
        urls(500, |_| "dead".into()),
        49.0,
    )
    .await;
    assert!(network.count() >= 98, "{}", network.count());
}

#[tokio::test(start_paused = true)]
async fn the_limit_follows_a_cap_that_shrinks_and_grows() {
    let (network, seen) = simulated(40, false);
    let client = network.client(zenrows().concurrency(40));
    let squeeze = async {
        let mut limits = Vec::new();
        for cap in [12, 40, 40] {
            sleep(secs(8.0)).await;
            limits.push(client.load()[0].limit);
            seen.lock().cap = cap;
        }
        limits
    };
    let (pages, limits) = tokio::join!(
        delivered(&client, urls(2000, |_| "a".into()), 25.0),
        squeeze
    );
    assert!(
        limits[0] == 40 && (11..=13).contains(&limits[1]) && limits[2] == 40,
        "{limits:?}"
    );
    assert!(seen.lock().rejected * 10 < pages.len());
}

#[tokio::test(start_paused = true)]
async fn a_client_that_starts_later_gets_a_share() {
    for (cap, headers) in [(40, true), (40, false), (10, true), (5, true)] {
        let (network, seen) = simulated(cap, headers);
        let (early, late) = (network.client(zenrows()), network.client(zenrows()));
        let late = async {
            sleep(secs(10.0)).await;
            delivered(&late, urls(4000, |_| "b".into()), 60.0)
                .await
                .len()
        };
        let (early, late) = tokio::join!(delivered(&early, urls(4000, |_| "a".into()), 70.0), late);
        let (all, rejected) = (early.len() + late, seen.lock().rejected);
        assert!(
            late * 100 >= cap * 60 * 15 && all * 100 >= cap * 70 * 90,
            "cap {cap}, {headers}: {late} of {all}"
        );
        assert!(
            rejected * 10 <= all,
            "cap {cap}: {rejected} rejected for {all}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_queue_learns_the_cap_before_the_first_answer() {
    let (network, seen) = simulated(40, true);
    assert!(
        delivered(&network.client(zenrows()), urls(100, |_| "a".into()), 0.5)
            .await
            .is_empty()
    );
    assert_eq!((seen.lock().peak, network.count()), (40, 41));
}

#[tokio::test(start_paused = true)]
async fn per_host_and_rate_hold() {
    let (network, seen) = simulated(40, true);
    delivered(
        &network.client(zenrows().per_host(3)),
        urls(100, |n| format!("h{}", n % 2)),
        10.0,
    )
    .await;
    assert_eq!(seen.lock().peak, 6);

    let (network, _) = simulated(40, true);
    delivered(
        &network.client(zenrows().concurrency(9).rate(120, secs(60.0))),
        urls(500, |_| "a".into()),
        59.9,
    )
    .await;
    assert_eq!(network.count(), 120);
}

#[tokio::test(start_paused = true)]
async fn callers_take_turns_however_many_hosts_each_has() {
    for hosts in [1, 500] {
        let client = simulated(5, true).0.client(zenrows());
        let (heavy, light) = (
            Call {
                caller: 1,
                ..Call::default()
            },
            Call {
                caller: 2,
                ..Call::default()
            },
        );
        let requests: Vec<_> = urls(500, |n| format!("h{}", n % hosts))
            .into_iter()
            .map(Into::into)
            .collect();
        let (started, one) = (Instant::now(), "https://h0.example/".into());
        let other = "https://other.example/".into();
        tokio::select! {
            biased;
            _ = join_all(requests.iter().map(|request| client.fetch_with(request, &heavy))) => panic!("the light caller starved"),
            _ = async {
                sleep(secs(0.5)).await;
                client.fetch_with(if hosts == 1 { &one } else { &other }, &light).await
            } => assert!(started.elapsed() < secs(4.0)),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_reads_and_buys_only_a_bounded_way_ahead_of_its_reader() {
    let (network, _) = simulated(10, true);
    let read = Arc::new(Mutex::new(0));
    let counter = read.clone();
    let endless = stream::repeat(URL).inspect(move |_| *counter.lock() += 1);
    let mut results = network.client(zenrows()).fetch_all(endless);
    results.next().await.unwrap().1.unwrap();
    sleep(secs(1000.0)).await;
    assert!(
        network.count() < 100 && *read.lock() < 4200,
        "{} bought, {} read",
        network.count(),
        read.lock()
    );
    assert_eq!(
        results
            .take(300)
            .filter(|(_, result)| std::future::ready(result.is_ok()))
            .count()
            .await,
        300
    );
}

/// Checks the mean share of the limit over many starts, and the most rejections for each page in any.
fn assert_full_and_quiet(name: &str, runs: &[(f64, f64)]) {
    let share = runs.iter().map(|(share, _)| share).sum::<f64>() / runs.len() as f64;
    let rejections = runs
        .iter()
        .map(|(_, rejections)| *rejections)
        .fold(0.0, f64::max);
    assert!(share >= 0.92 && rejections <= 0.1, "{name}: {runs:.2?}");
}

/// The share of `limit` that the clients deliver in 20 s, and the rejections for each page of their whole lists.
async fn play(
    cap: usize,
    seen: &Mutex<Seen>,
    clients: &[(Client, f64)],
    limit: usize,
) -> (f64, f64) {
    let end = Instant::now() + secs(20.0);
    let work = async |(client, delay): &(Client, f64)| {
        sleep(secs(*delay)).await;
        let list = urls(cap * 27 / clients.len(), |n| format!("h{}", n % 5));
        client
            .fetch_all(stream::iter(list))
            .filter(|_| std::future::ready(Instant::now() <= end))
            .count()
            .await
    };
    let pages: usize = join_all(clients.iter().map(work)).await.into_iter().sum();
    (
        pages as f64 / limit as f64,
        seen.lock().rejected as f64 / (cap * 27) as f64,
    )
}

#[tokio::test(start_paused = true)]
async fn a_small_account_that_three_clients_share_stays_full() {
    for cap in [5, 10, 12, 40] {
        let mut runs = Vec::new();
        for apart in [0.0, 0.003, 0.01, 0.02, 0.04, 0.06, 0.1, 0.3] {
            let (network, seen) = simulated(cap, true);
            let clients = [0.0, apart, 2.0 * apart]
                .map(|delay| (network.client(zenrows().concurrency(cap)), delay));
            runs.push(play(cap, &seen, &clients, cap * 20).await);
        }
        assert_full_and_quiet(&format!("cap {cap}"), &runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_account_that_is_squeezed_for_a_while_stays_full() {
    for (cap, taken) in [(5, 4), (10, 7), (12, 8), (40, 28)] {
        let mut runs = Vec::new();
        for from in [3.0, 3.3, 3.6, 4.0, 4.3, 4.6, 5.0, 5.5] {
            let (network, seen) = simulated(cap, false);
            let squeeze = async {
                sleep(secs(from)).await;
                seen.lock().cap = cap - taken;
                sleep(secs(8.0)).await;
                seen.lock().cap = cap;
            };
            let clients = [(network.client(zenrows().concurrency(cap)), 0.0)];
            runs.push(tokio::join!(play(cap, &seen, &clients, cap * 20 - taken * 8), squeeze).0);
        }
        assert_full_and_quiet(&format!("cap {cap}"), &runs);
    }
}
