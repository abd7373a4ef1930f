//! The retry policy, row by row.

use serde_json::json;

use super::*;
use crate::{Call, Charge, ExtractFailure, Method, Request};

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
