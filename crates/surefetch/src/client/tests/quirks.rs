//! What one provider does that no row of its table can show.

use serde_json::json;

use super::providers::judge;
use super::*;

#[tokio::test(start_paused = true)]
async fn a_linked_page_is_fetched_and_the_key_stays_on_its_origin() {
    for (link, key) in [
        ("https://api.scrapfly.io/scrape/large/1", Some(KEY)),
        ("https://storage.example/1", None),
    ] {
        let first =
            json!({"result": {"content": link, "format": "clob", "content_type": "application/json", "status_code": 200}}).to_string();
        let network = Network::taking(0.0, move |nth, _| {
            answer(
                200,
                &[("x-scrapfly-api-cost", "9")],
                if nth == 0 { &first } else { "BIG" },
            )
        });
        let page = network
            .client(Client::builder(account("scrapfly")))
            .fetch(URL)
            .await
            .unwrap();
        assert_eq!(
            (&*page.text(), page.receipt.charge.to_string().as_str()),
            ("BIG", "9 credits")
        );
        assert_eq!(
            page.body.content_type.as_deref(),
            Some("application/json; charset=utf-8")
        );
        assert_eq!(param(&network.sent.lock()[1].1, "key").as_deref(), key);
    }
}

#[tokio::test(start_paused = true)]
async fn zytes_switches_leave_the_page_as_the_body_and_its_outputs_do_not() {
    let whole = r#"{"statusCode":200,"httpResponseBody":"UA=="}"#;
    let client =
        Network::always(|| answer(200, &[], whole)).client(Client::builder(account("zyte")));
    for (name, body) in [
        ("followRedirect", "P"),
        ("verifyCertificate", "P"),
        ("includeIframes", "P"),
        ("product", whole),
        ("responseCookies", whole),
    ] {
        assert_eq!(
            client
                .fetch(Request::get(URL).param(name, true))
                .await
                .unwrap()
                .text(),
            body
        );
    }
    for broken in [
        r#"{"statusCode":200,"httpResponseBody":"?"}"#,
        r#"{"statusCode":200}"#,
    ] {
        assert_eq!(
            judge("zyte", URL.into(), 200, &[], broken.into()).await,
            "target 1 unknown"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn firecrawl_is_given_the_time_that_it_will_really_take() {
    let scraped = r#"{"success":true,"data":{"rawHtml":"P"}}"#;
    let client = Network::taking(140.0, |_, _| answer(200, &[], scraped))
        .client(Client::builder(account("firecrawl")));
    client
        .fetch(Request::get(URL).param("timeout", 30_000))
        .await
        .unwrap();
    assert!(
        client
            .fetch(Request::get(URL).param("timeout", 30_001))
            .await
            .unwrap_err()
            .is_timeout()
    );
}
