//! What a failed try tells the queue about the account and the host, and what it is booked as.

use super::*;
use crate::Request;
use crate::attempt::Plan;
use crate::attempt::judge::judge;
use crate::limit::{AccountSignal, Loss, Sign};

fn judged(provider: &str, delivery: Delivery) -> String {
    let client = Network::always(page).client(Client::builder(account(provider)));
    let request = URL.into();
    let route = &client.routes[0];
    let plan = Plan {
        route,
        prepared: route.prepare(&request).unwrap(),
        read: &|answer| route.account.provider.protocol.read(&request, answer),
        rules: client.dispatcher.page_rules,
        purchase: None,
    };
    let judged = judge(&plan, delivery, false);
    let account = match judged.account {
        AccountSignal::Accepted(_) => "accepted",
        AccountSignal::Rejected { .. } => "rejected",
        AccountSignal::Unknown => "-",
    };
    let host = match judged.signs.host {
        Sign::Worked => "worked",
        Sign::Failed { .. } => "failed",
        Sign::Lost(Loss::Gone) => "gone",
        Sign::Lost(_) => "lost",
        Sign::Unknown => "-",
    };
    let error = judged.result.unwrap_err();
    format!(
        "{} {account} {host} {}",
        error.kind().as_str(),
        error.receipt().charge
    )
}

#[test]
fn each_failure_counts_against_whoever_caused_it() {
    let coded = |status, code: &str| answer(status, &[], &format!(r#"{{"code":"{code}"}}"#));
    let not_free =
        r#"{"free":false,"kind":"unconfirmed","error":{"free":false,"kind":"unconfirmed"}}"#;
    for (provider, delivery, expected) in [
        (
            "zenrows",
            coded(429, "AUTH006"),
            "service rejected - 0 usd (0 credits)",
        ),
        (
            "zenrows",
            coded(402, "AUTH004"),
            "account - - 0 usd (0 credits)",
        ),
        (
            "zenrows",
            coded(400, "REQS004"),
            "request accepted - 0 usd (0 credits)",
        ),
        (
            "zenrows",
            coded(400, "REQS001"),
            "target accepted failed 0 usd (0 credits)",
        ),
        (
            "zenrows",
            coded(422, ""),
            "target accepted failed 0 usd (0 credits)",
        ),
        (
            "zenrows",
            coded(404, "RESP002"),
            "target accepted gone unknown",
        ),
        (
            "zenrows",
            answer(404, &[("x-request-credits", "1")], ""),
            "target accepted gone 1 credit",
        ),
        (
            "zenrows",
            coded(404, "NEW001"),
            "target accepted gone unknown",
        ),
        (
            "zenrows",
            answer(424, &[], not_free),
            "unconfirmed accepted lost unknown",
        ),
        ("zenrows", coded(401, ""), "account - - 0 usd (0 credits)"),
        ("zenrows", refused(), "network - - 0 usd (0 credits)"),
        ("zenrows", lost(), "unconfirmed - lost unknown"),
        ("web-bypass", coded(404, ""), "target accepted worked 0 usd"),
        ("web-bypass", coded(403, ""), "target accepted failed 0 usd"),
        ("web-bypass", coded(424, ""), "target accepted failed 0 usd"),
        (
            "web-bypass",
            coded(503, ""),
            "service accepted failed 0 usd",
        ),
        (
            "web-bypass",
            answer(424, &[], not_free),
            "unconfirmed accepted lost unknown",
        ),
        (
            "scrapingbee",
            coded(500, ""),
            "target accepted failed 0 credits",
        ),
        ("zyte", coded(520, ""), "target accepted failed 0 usd"),
        (
            "direct",
            coded(403, ""),
            "target accepted failed 0 usd (0 credits)",
        ),
        ("direct", refused(), "network - failed 0 usd (0 credits)"),
        ("direct", lost(), "network - failed 0 usd (0 credits)"),
    ] {
        assert_eq!(judged(provider, delivery), expected, "{provider}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_zenrows_body_has_the_type_that_was_asked_for() {
    let client = Network::always(|| {
        answer(
            200,
            &[
                ("content-type", "text/plain"),
                ("zr-content-type", "text/html"),
            ],
            r#"{"a":1}"#,
        )
    })
    .client(zenrows());
    let get = || Request::get(URL);
    let type_of = |page: Result<crate::Page, Error>| page.unwrap().body.content_type.unwrap();
    assert_eq!(
        type_of(client.fetch(get().param("autoparse", false)).await),
        "text/html"
    );
    assert_eq!(
        type_of(client.fetch(get().param("autoparse", true)).await),
        "application/json"
    );
    assert_eq!(type_of(client.extract(get()).await), "application/json");
    assert_eq!(
        type_of(
            client
                .fetch(
                    get()
                        .format(crate::Format::Screenshot)
                        .param("screenshot_format", "jpeg")
                )
                .await
        ),
        "image/jpeg"
    );
}

#[tokio::test(start_paused = true)]
async fn a_refusal_names_only_the_next_step_that_fits() {
    let fail = async |status, code| {
        Network::always(move || problem(status, code, &[]))
            .client(zenrows())
            .fetch(URL)
            .await
            .unwrap_err()
    };
    assert!(
        fail(400, "REQS002")
            .await
            .hint()
            .unwrap()
            .contains("try `auto`")
    );
    assert_eq!(fail(402, "AUTH010").await.extract_failure(), None);
}

#[tokio::test(start_paused = true)]
async fn a_page_has_the_targets_own_status_and_headers() {
    let scrapfly = r#"{"result":{"content":"a","status_code":203,"response_headers":{"X-Shop":["a"],"bad name":"x"}}}"#;
    let zyte = r#"{"statusCode":203,"httpResponseBody":"YQ==","httpResponseHeaders":[{"name":"X-Shop","value":"a"}]}"#;
    let bee = [
        ("spb-initial-status-code", "203"),
        ("spb-cost", "1"),
        ("spb-x-shop", "a"),
        ("server", "theirs"),
    ];
    let cases: [(_, u16, &'static [_], _, _); 5] = [
        (
            "zenrows",
            200,
            &[
                ("zr-x-shop", "a"),
                ("zr-final-url", URL),
                ("server", "theirs"),
            ],
            "a",
            None,
        ),
        ("scrapingbee", 200, Vec::leak(bee.into()), "a", Some(203)),
        ("scrapfly", 200, &[], scrapfly, Some(203)),
        ("zyte", 200, &[], zyte, Some(203)),
        ("direct", 203, &[("x-shop", "a")], "a", Some(203)),
    ];
    for (provider, status, headers, body, target_status) in cases {
        let client = Network::always(move || answer(status, headers, body))
            .client(Client::builder(account(provider)));
        let page = client.fetch(URL).await.unwrap();
        assert_eq!(
            format!("{:?}", page.target_headers),
            r#"{"x-shop": "a"}"#,
            "{provider}"
        );
        assert_eq!(page.target_status, target_status, "{provider}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_targets_own_404_says_that_a_page_is_gone() {
    for (status, code, is_gone) in [
        (404, "RESP002", true),
        (410, "", true),
        (404, "RESP007", false),
        (404, "", false),
        (422, "RESP001", false),
    ] {
        let client = Network::always(move || problem(status, code, &[])).client(zenrows());
        assert_eq!(
            client.fetch(URL).await.unwrap_err().is_gone(),
            is_gone,
            "{status} {code}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_switch_means_the_same_in_every_spelling() {
    let client = Network::always(page).client(zenrows());
    for (values, credits) in [
        (["true", "1", "Yes", " on "], 5),
        (["false", "0", "No", "OFF"], 1),
    ] {
        for value in values {
            let (_, quote) = client
                .quotes(&Request::get(URL).param("js_render", value))
                .unwrap()
                .remove(0);
            assert_eq!(quote.high, crate::Charge::credits(credits), "{value}");
        }
    }
}
