//! What a failed try tells the queue about the account and the host, and what it is booked as.

use super::*;
use crate::Request;
use crate::client::exchange::Plan;
use crate::client::judge::judge;
use crate::limit::{Health, Signal};

fn judged(provider: &str, delivery: Delivery) -> String {
    let (client, request) = (
        Network::always(page).client(Client::builder(account(provider))),
        URL.into(),
    );
    let lane = &client.0.lanes[0];
    let read = |answer: &Answer| (lane.account.provider.0.read)(&request, answer);
    let (order, rules) = (lane.order(&request).unwrap(), client.0.rules);
    let plan = Plan {
        lane,
        order,
        read: &read,
        rules,
        mode: "",
        host: None,
        has_fallback: false,
        probe: false,
    };
    let judged = judge(&plan, delivery, false);
    let account = match judged.signal {
        Signal::Accepted(_) => "accepted",
        Signal::Rejected { .. } => "rejected",
        Signal::Unknown => "-",
    };
    let host = match judged.health {
        Health::Worked => "worked",
        Health::Failed { .. } => "failed",
        Health::Unknown => "-",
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
            "target accepted worked unknown",
        ),
        (
            "zenrows",
            answer(404, &[("x-request-credits", "1")], ""),
            "target accepted worked 1 credit",
        ),
        (
            "zenrows",
            coded(404, "NEW001"),
            "target accepted worked unknown",
        ),
        (
            "zenrows",
            answer(424, &[], not_free),
            "unconfirmed accepted failed unknown",
        ),
        ("zenrows", coded(401, ""), "account - - 0 usd (0 credits)"),
        ("zenrows", refused(), "network - - 0 usd (0 credits)"),
        ("zenrows", lost(), "unconfirmed - failed unknown"),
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
            "unconfirmed accepted failed unknown",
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
    assert!(fail(400, "REQS002").await.message().contains("try `auto`"));
    assert_eq!(fail(402, "AUTH010").await.extract_failure(), None);
}
