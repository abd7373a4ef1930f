//! Budgets, timeouts, deadlines, stops and the spend cap.

use futures_util::future::join_all;

use super::*;
use crate::Call;

#[tokio::test(start_paused = true)]
async fn the_budget_ends_retries_and_never_cuts_a_try() {
    let told = || problem(503, "RESP009", &[("retry-after", "20")]);
    let network = Network::always(told);
    let started = Instant::now();
    network
        .client(
            zenrows()
                .retries(5)
                .retry_budget(secs(45.0))
                .retry_max_wait(secs(5.0)),
        )
        .fetch(URL)
        .await
        .unwrap_err();
    assert_eq!(
        (network.times(), started.elapsed()),
        (vec![0.0, 20.0, 40.0], secs(40.0))
    );

    let slow = Network::taking(30.0, move |nth, _| if nth == 0 { told() } else { page() });
    assert_eq!(
        slow.client(zenrows().retry_budget(secs(50.0)))
            .fetch(URL)
            .await
            .unwrap()
            .receipt
            .elapsed,
        secs(80.0)
    );
    let slow = Network::taking(30.0, move |_, _| told());
    assert_eq!(
        slow.client(zenrows().retry_budget(secs(49.0)))
            .fetch(URL)
            .await
            .unwrap_err()
            .receipt()
            .attempts,
        1
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_queues_past_the_budget_returns_the_last_answer() {
    let network = Network::taking(10.0, |nth, _| {
        if nth == 0 {
            problem(503, "RESP009", &[("retry-after", "1")])
        } else {
            page()
        }
    });
    let client = network.client(zenrows().concurrency(1).retry_budget(secs(15.0)));
    let (first, _) = tokio::join!(client.fetch(URL), client.fetch(URL));
    assert_eq!((first.unwrap_err().code(), network.count()), ("RESP009", 2));
}

#[tokio::test(start_paused = true)]
async fn a_waiting_call_holds_no_slot() {
    let network = Network::taking(1.0, |nth, _| {
        if nth < 5 {
            answer(429, &[("retry-after", "30")], "")
        } else {
            page()
        }
    });
    let client = network.client(zenrows().concurrency(5));
    assert!(
        join_all((0..6).map(|_| async { client.clone().fetch(URL).await }))
            .await
            .iter()
            .all(Result::is_ok)
    );
    assert_eq!(network.times()[5..7], [1.0, 31.0]);
}

#[test]
fn options_that_cannot_be_honoured_are_refused_by_name() {
    let zero = Duration::ZERO;
    for (builder, name) in [
        (zenrows().retry_max_wait(zero), "retry_max_wait"),
        (zenrows().retry_budget(zero), "retry_budget"),
        (zenrows().timeout(Duration::MAX), "timeout"),
        (zenrows().deadline(zero), "deadline"),
        (zenrows().concurrency(0), "concurrency"),
        (zenrows().per_host(0), "per_host"),
        (zenrows().rate(0, secs(60.0)), "rate"),
        (zenrows().max_body(0), "max_body"),
        (zenrows().failover(account("zenrows")), "twice"),
        (
            Client::builder(account("zenrows").base_url("localhost")),
            "base_url",
        ),
        (
            Client::builder(Account::new(Provider::ZENROWS, "a\nb")),
            "key",
        ),
        (
            Client::builder(account("zyte")).max_spend("5usd".parse().unwrap()),
            "price",
        ),
        (
            Client::builder(account("web-bypass")).max_spend("5credits".parse().unwrap()),
            "cap in usd",
        ),
    ] {
        assert!(
            builder.build().unwrap_err().to_string().contains(name),
            "{name}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn default_timeouts_are_above_each_providers_own() {
    let limits = [
        ("zenrows", 200),
        ("web-bypass", 90),
        ("scrapingbee", 170),
        ("scraperapi", 80),
        ("firecrawl", 90),
        ("zyte", 320),
        ("scrapfly", 160),
    ];
    for (provider, seconds) in limits {
        let error = Network::taking(999.0, |_, _| page())
            .client(Client::builder(account(provider)))
            .fetch(URL)
            .await
            .unwrap_err();
        assert_eq!(
            (
                error.code(),
                error.receipt().elapsed.as_secs(),
                error.receipt().attempts
            ),
            ("TIMEOUT", seconds, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_deadline_covers_the_queue_the_tries_and_the_waits() {
    let network = Network::taking(999.0, |_, _| page());
    let client = network.client(zenrows().deadline(secs(8.0)).concurrency(1));
    let (flying, queued) = tokio::join!(client.fetch(URL), client.fetch(URL));
    let (flying, queued) = (flying.unwrap_err(), queued.unwrap_err());
    assert_eq!(
        (flying.kind(), flying.code(), flying.receipt().elapsed),
        (ErrorKind::Unconfirmed, "DEADLINE", secs(8.0))
    );
    assert_eq!(
        (queued.kind(), queued.is_free(), network.count()),
        (ErrorKind::Limit, true, 1)
    );

    // The last quarter is kept for connecting, so a retry at 7 s would not fit.
    for (wait, expected) in [("5", 2), ("7", 1)] {
        let (sent, error) = tries(zenrows().deadline(secs(8.0)), URL.into(), move || {
            problem(503, "RESP009", &[("retry-after", wait)])
        })
        .await;
        assert_eq!((sent, error.code()), (expected, "RESP009"));
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_more_is_sent_for_a_cancelled_call() {
    let network = Network::taking(2.0, |_, _| problem(503, "RESP009", &[("retry-after", "5")]));
    let client = network.client(zenrows().concurrency(1));
    let dropped_after = async |seconds| {
        tokio::time::timeout(secs(seconds), client.fetch(URL))
            .await
            .unwrap_err()
    };
    // One is dropped while it waits to retry, one in the queue, and one in flight.
    tokio::join!(dropped_after(4.0), dropped_after(1.0), dropped_after(3.0));
    sleep(secs(100.0)).await;
    assert_eq!(
        (
            network.count(),
            client.spend()[0].unconfirmed,
            client.load()[0].in_flight,
            client.load()[0].queued
        ),
        (2, 1, 0, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_stopped_call_still_brings_back_the_page_in_flight() {
    let (network, call, request) = (
        Network::taking(2.0, |_, _| page()),
        Call::default(),
        URL.into(),
    );
    let client = network.client(zenrows().concurrency(1));
    let stop = async {
        sleep(secs(1.0)).await;
        call.stop.cancel();
    };
    let (flying, queued, ()) = tokio::join!(
        client.fetch_with(&request, &call),
        client.fetch_with(&request, &call),
        stop
    );
    assert_eq!(
        (flying.is_ok(), queued.unwrap_err().kind(), network.count()),
        (true, ErrorKind::Cancelled, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_busy_account_fails_a_single_call_and_delays_bulk_work() {
    let bulk = Call {
        bulk: true,
        ..Call::default()
    };
    for code in ["AUTH006", "AUTH008"] {
        assert_eq!(
            tries(zenrows(), URL.into(), move || problem(429, code, &[]))
                .await
                .0,
            3
        );
        // Long after the budget, both retries are still there to be used.
        let network = Network::taking(1.0, move |nth, _| match nth {
            ..50 => problem(429, code, &[]),
            50 | 51 => problem(422, "RESP001", &[]),
            _ => page(),
        });
        let fetched = network
            .client(zenrows().retry_budget(secs(8.0)))
            .fetch_with(&URL.into(), &bulk)
            .await;
        assert_eq!(fetched.unwrap().receipt.attempts, 53);
    }
    let (client, started) = (
        Network::always(|| problem(429, "AUTH006", &[])).client(zenrows()),
        Instant::now(),
    );
    let error = client.fetch_with(&URL.into(), &bulk).await.unwrap_err();
    assert_eq!(
        (error.kind(), client.load()[0].limit),
        (ErrorKind::Account, 1)
    );
    assert!(
        (300..305).contains(&started.elapsed().as_secs()) && error.receipt().attempts < 200,
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_empty_balance_stops_queued_calls_but_not_later_ones() {
    let network = Network::taking(1.0, |nth, _| {
        if nth == 0 {
            problem(402, "AUTH004", &[])
        } else {
            page()
        }
    });
    let client = network.client(zenrows().concurrency(1));
    for result in join_all((0..50).map(|_| client.fetch(URL))).await {
        assert_eq!(result.unwrap_err().code(), "AUTH004");
    }
    assert_eq!(network.count(), 1);
    client.fetch(URL).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn free_failures_use_none_of_a_cap_that_rests_on_a_given_price() {
    let priced = account("scrapingbee").price("1usd".parse().unwrap());
    let builder = Client::builder(priced).max_spend("1usd".parse().unwrap());
    assert_eq!(
        tries(builder, URL.into(), || answer(
            500,
            &[("spb-cost", "0")],
            ""
        ))
        .await
        .0,
        3
    );
}

#[tokio::test(start_paused = true)]
async fn the_spend_cap_holds_at_any_concurrency() {
    let network = Network::taking(1.0, |_, _| {
        answer(200, &[("x-request-credits", "5")], "A page")
    });
    let client = network.client(
        zenrows()
            .concurrency(20)
            .max_spend("50credits".parse().unwrap()),
    );
    let results = join_all((0..30).map(|_| client.fetch(Request::get(URL).render()))).await;
    assert_eq!(network.count(), 10);
    assert_eq!(
        results
            .iter()
            .filter(|result| result
                .as_ref()
                .is_err_and(|error| error.code() == "SPEND_CAP"))
            .count(),
        20
    );
}
