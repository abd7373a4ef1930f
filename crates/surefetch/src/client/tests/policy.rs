//! The retry policy, row by row.

use futures_util::future::join_all;
use serde_json::json;

use super::*;
use crate::{Call, Charge, ExtractFailure, Method, Request};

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

#[tokio::test(start_paused = true)]
async fn retries_add_to_the_first_try() {
    for retries in 0..3 {
        let (sent, error) = tries(zenrows().retries(retries), URL.into(), || {
            problem(422, "RESP001", &[])
        })
        .await;
        assert_eq!(sent, retries as usize + 1);
        assert_eq!(
            (
                error.status(),
                error.code(),
                error.receipt().request_id.as_deref()
            ),
            (Some(422), "RESP001", Some("id-1"))
        );
        assert!(
            error.answer().unwrap().text().contains("RESP001"),
            "the last answer comes back whole"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn only_safe_methods_are_retried() {
    for (method, expected) in [
        ("GET", 3),
        ("HEAD", 3),
        ("OPTIONS", 3),
        ("POST", 1),
        ("PUT", 1),
        ("PATCH", 1),
        ("DELETE", 1),
    ] {
        let request =
            || Request::new(method.parse().unwrap(), URL).header("Idempotency-Key", "same");
        // Zyte wraps every method in a POST of its own.
        let zyte = || Client::builder(account("zyte")).resend_unconfirmed(true);
        assert_eq!(
            tries(zyte(), request(), || answer(503, &[], "")).await.0,
            expected,
            "{method}"
        );
        assert_eq!(
            tries(zyte(), request(), refused).await.0,
            expected,
            "{method}"
        );
        assert_eq!(tries(zyte(), request(), lost).await.0, expected, "{method}");
    }
    let passed = Request::get(URL).param("method", "post");
    assert_eq!(
        tries(Client::builder(account("web-bypass")), passed, || answer(
            502,
            &[],
            ""
        ))
        .await
        .0,
        1
    );
}

#[tokio::test(start_paused = true)]
async fn get_and_extract_are_retried_and_post_and_put_are_not() {
    let network = Network::always(|| problem(422, "RESP001", &[]));
    let client = network.client(zenrows());
    assert_eq!(client.get(URL).await.unwrap_err().receipt().attempts, 3);
    assert_eq!(client.extract(URL).await.unwrap_err().receipt().attempts, 3);
    assert_eq!(
        client
            .post(URL, "a=1")
            .await
            .unwrap_err()
            .receipt()
            .attempts,
        1
    );
    assert_eq!(
        client
            .put(URL, vec![0, 255])
            .await
            .unwrap_err()
            .receipt()
            .attempts,
        1
    );
    let sent: Vec<_> = network.sent.lock()[6..]
        .iter()
        .map(|(_, sent)| (sent.method.clone(), sent.body.to_vec()))
        .collect();
    assert_eq!(
        sent,
        [(Method::POST, b"a=1".to_vec()), (Method::PUT, vec![0, 255])]
    );
}

#[tokio::test(start_paused = true)]
async fn the_status_decides_even_without_the_json_that_was_due() {
    let statuses = [
        (429, 3, 3),
        (502, 3, 3),
        (504, 3, 3),
        (503, 3, 1),
        (422, 3, 1),
    ];
    let finals =
        [500, 501, 400, 401, 402, 403, 404, 408, 410, 413, 424, 302].map(|status| (status, 1, 1));
    for (status, at_zenrows, at_web_bypass) in statuses.into_iter().chain(finals) {
        for (provider, expected) in [("zenrows", at_zenrows), ("web-bypass", at_web_bypass)] {
            for body in ["", "<html>Bad gateway</html>", "timed out", "{}"] {
                let (sent, error) =
                    tries(Client::builder(account(provider)), URL.into(), move || {
                        answer(status, &[], body)
                    })
                    .await;
                assert_eq!(
                    (sent, error.code()),
                    (expected, &*format!("HTTP_{status}")),
                    "{provider} {status}"
                );
                assert!(error.to_string().contains(&status.to_string()));
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_200_that_is_no_success_is_final() {
    let web_bypass = || Client::builder(account("web-bypass"));
    let (sent, error) = tries(web_bypass(), URL.into(), || {
        answer(200, &[], r#"{"success":false,"error":{"code":"X"}}"#)
    })
    .await;
    assert_eq!(
        (
            sent,
            error.code(),
            error.receipt().charge.to_string().as_str()
        ),
        (1, "X", "0 usd")
    );
    let (sent, error) = tries(web_bypass(), URL.into(), || {
        answer(200, &[], "<html>Sign in</html>")
    })
    .await;
    assert_eq!(
        (sent, error.code(), error.receipt().charge),
        (1, "UNREADABLE_ANSWER", Charge::UNKNOWN)
    );
}

#[tokio::test(start_paused = true)]
async fn a_charged_answer_is_final() {
    for header in [("x-request-credits", "1"), ("x-request-cost", "0.0001")] {
        let (sent, error) = tries(zenrows(), URL.into(), move || {
            problem(503, "RESP009", &[header])
        })
        .await;
        assert!(sent == 1 && error.receipt().charge.is_paid() && !error.is_transient());
    }
    let charged = || answer(502, &[], r#"{"billing":{"charge_usd":0.0015}}"#);
    assert_eq!(
        tries(Client::builder(account("web-bypass")), URL.into(), charged)
            .await
            .0,
        1
    );
    assert_eq!(
        tries(zenrows(), URL.into(), || problem(
            503,
            "RESP009",
            &[("x-request-cost", "0")]
        ))
        .await
        .0,
        3
    );
}

#[tokio::test(start_paused = true)]
async fn a_status_that_may_be_the_targets_is_final() {
    let free = || problem(503, "RESP001", &[("x-request-credits", "0")]);
    let on = [json!(true), json!("TRUE"), json!(" true "), json!(1)].map(|value| (value, 1));
    for (value, expected) in on
        .into_iter()
        .chain([json!(false), json!("0"), json!("")].map(|value| (value, 3)))
    {
        let request = || Request::get(URL).param("original_status", value.clone());
        assert_eq!(
            tries(zenrows(), request(), free).await.0,
            expected,
            "{value}"
        );
        assert_eq!(tries(zenrows(), request(), refused).await.0, 3);
    }
    let lists = [
        (json!(503), 1),
        (json!("404, 503"), 1),
        (json!([404, 503]), 1),
        (json!("404,5030"), 3),
    ];
    for (value, expected) in lists {
        let request = || Request::get(URL).param("allowed_status_codes", value.clone());
        assert_eq!(
            tries(zenrows(), request(), free).await.0,
            expected,
            "{value}"
        );
        assert_eq!(tries(zenrows(), request(), refused).await.0, 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_targets_status_is_never_taken_for_the_accounts() {
    let request = || Request::get(URL).param("original_status", true);
    for status in [401, 402, 429] {
        let (_, relayed) = tries(zenrows(), request(), move || {
            problem(status, "RESP001", &[])
        })
        .await;
        let (_, forged) = tries(zenrows(), request(), move || {
            answer(status, &[], r#"{"code":"AUTH004"}"#)
        })
        .await;
        let labelled = move || {
            answer(
                status,
                &[("content-type", "application/problem+json")],
                r#"{"code":"AUTH004"}"#,
            )
        };
        for error in [
            relayed,
            forged,
            tries(zenrows(), request(), labelled).await.1,
        ] {
            assert_eq!(
                (error.kind(), error.is_busy(), error.receipt().charge),
                (ErrorKind::Target, false, Charge::UNKNOWN)
            );
        }
    }
    let (_, error) = tries(zenrows(), request(), || problem(402, "AUTH004", &[])).await;
    assert_eq!((error.kind(), error.is_free()), (ErrorKind::Account, true));
}

#[tokio::test(start_paused = true)]
async fn extract_failures_are_typed_and_never_bought_another_way() {
    use ExtractFailure::*;
    for (status, body, expected) in [
        (422, r#"{"code":"no_data_extracted"}"#, NoDataExtracted),
        (422, r#"{"code":"NO_DATA_EXTRACTED"}"#, NoDataExtracted),
        (
            403,
            r#"{"code":"REQS007","reason":"domain_not_prepared"}"#,
            DomainNotPrepared,
        ),
        (
            403,
            r#"{"code":"REQS007","reason":"page_not_recognised"}"#,
            PageNotRecognised,
        ),
        (
            403,
            r#"{"code":"REQS007","reason":"domain_not_enabled"}"#,
            DomainNotEnabled,
        ),
        (
            403,
            r#"{"code":"REQS007","title":"Extract did not recognise this page"}"#,
            PageNotRecognised,
        ),
        (402, r#"{"code":"AUTH010"}"#, DomainNotEnabled),
    ] {
        let network = Network::always(move || answer(status, &[], body));
        let error = network.client(zenrows()).extract(URL).await.unwrap_err();
        assert_eq!(
            (network.count(), error.extract_failure()),
            (1, Some(expected))
        );
        assert_ne!(error.kind(), ErrorKind::Account);
        assert_eq!(
            error
                .explanation()
                .contains("surefetch zenrows prepare shop.example"),
            expected == DomainNotPrepared
        );
    }
}

#[tokio::test(start_paused = true)]
async fn each_resend_of_an_unconfirmed_request_is_booked() {
    let (sent, error) = tries(zenrows(), URL.into(), lost).await;
    assert_eq!(
        (sent, error.kind(), error.receipt().charge),
        (1, ErrorKind::Unconfirmed, Charge::UNKNOWN)
    );

    let client = Network::taking(0.0, |nth, _| if nth < 2 { lost() } else { page() })
        .client(zenrows().resend_unconfirmed(true));
    assert_eq!(client.fetch(URL).await.unwrap().receipt.attempts, 3);
    let spend = &client.spend()[0];
    assert_eq!(
        (spend.charged.to_string(), spend.unconfirmed),
        ("0.001 usd (1 credit)".into(), 2)
    );
    assert_eq!(spend.possible.to_string(), "0.002 usd (2 credits)");

    let network = Network::taking(0.0, |nth, _| {
        if nth == 0 {
            lost()
        } else {
            problem(422, "RESP001", &[])
        }
    });
    let error = network
        .client(zenrows().resend_unconfirmed(true))
        .fetch(URL)
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.is_free()),
        (ErrorKind::Unconfirmed, false),
        "a free last try clears no doubt"
    );
}

#[tokio::test(start_paused = true)]
async fn a_resent_call_carries_what_its_cut_answer_was_charged() {
    let cut = || match (lost(), page()) {
        (Delivery::Lost(error, _), Delivery::Answered(head)) => Delivery::Lost(error, Some(head)),
        _ => unreachable!(),
    };
    let client = Network::taking(0.0, move |nth, _| if nth == 0 { cut() } else { page() })
        .client(zenrows().resend_unconfirmed(true));
    assert_eq!(
        client.fetch(URL).await.unwrap().receipt.charge.to_string(),
        "0.002 usd (2 credits)"
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_the_account_or_the_deadline_holds_back_is_not_sent() {
    let network = Network::taking(1.0, |nth, _| {
        problem(
            if nth == 0 { 503 } else { 402 },
            "",
            &[("retry-after", "5")],
        )
    });
    let client = network.client(zenrows());
    let (waiting, _) = tokio::join!(client.fetch(URL), client.fetch(URL));
    assert_eq!(
        (waiting.unwrap_err().kind(), network.count()),
        (ErrorKind::Account, 2)
    );

    let too_late = Call {
        deadline: Some(Instant::now() + secs(1.0)),
        ..Call::default()
    };
    assert_eq!(
        (
            client
                .fetch_with(&URL.into(), &too_late)
                .await
                .unwrap_err()
                .code(),
            network.count()
        ),
        ("DEADLINE", 2)
    );
}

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
    assert_eq!(network.times()[4..7], [0.0, 1.0, 31.0]);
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
    let network = Network::taking(1.0, |_, _| answer(200, &[("x-request-credits", "5")], ""));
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
