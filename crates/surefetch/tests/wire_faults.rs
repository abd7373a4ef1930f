//! The ways in which an answer misleads, at each provider that has them, on real sockets.

use std::time::Duration;

use surefetch::{Account, Builder, Client, ErrorKind, Method, Provider, Reach, Request};
use surefetch_sandbox::replay::{Act, Replay};
use surefetch_sandbox::{Config, Sandbox};

const URL: &str = "https://shop.example/p/7";

fn at(provider: &str, base: &str) -> Builder {
    let account = Account::new(provider.parse().unwrap(), "the-key").identity("me");
    Client::builder(account.base_url(base)).retry_max_wait(Duration::from_millis(1))
}

fn paid_providers() -> impl Iterator<Item = &'static str> {
    Provider::ALL
        .iter()
        .map(|provider| provider.name())
        .filter(|name| *name != "direct")
}

async fn sandbox() -> Sandbox {
    Sandbox::start(Config::default()).await.unwrap()
}

#[tokio::test]
async fn a_failure_inside_a_200_is_charged_and_never_bought_again() {
    for (provider, code) in [
        ("web-bypass", "NO_PAGE_IN_ANSWER"),
        ("firecrawl", "NO_PAGE_IN_ANSWER"),
        ("scrapfly", "NO_PAGE_IN_ANSWER"),
        ("zyte", "ACTION_FAILED"),
        ("oxylabs", "ACTION_FAILED"),
        ("brightdata", "expect_element"),
    ] {
        let sandbox = sandbox().await;
        let client = at(provider, &sandbox.url())
            .failover(Account::sandbox(sandbox.url()))
            .build()
            .unwrap();
        let error = client
            .fetch(format!("{URL}?sandbox=unfinished,ok"))
            .await
            .unwrap_err();
        assert_eq!(
            (error.code(), error.is_free(), sandbox.bill().requests),
            (code, false, 1),
            "{provider}"
        );
        if code == "ACTION_FAILED" {
            assert!(error.target_page().unwrap().text().starts_with("<!doctype"));
        }
    }
}

#[tokio::test]
async fn a_site_that_a_provider_will_not_serve_is_free_and_fails_over() {
    for provider in paid_providers() {
        let (first, second) = (sandbox().await, sandbox().await);
        first.set_step(URL, "forbidden".parse().unwrap());
        let client = at(provider, &first.url())
            .failover(Account::sandbox(second.url()))
            .build()
            .unwrap();
        assert_eq!(
            client.fetch(URL).await.unwrap().receipt.provider,
            "sandbox",
            "{provider}"
        );
        assert_eq!((first.bill().credits, second.bill().credits), (0, 1));
    }
}

#[tokio::test]
async fn a_file_comes_whole_or_fails() {
    let sandbox = sandbox().await;
    for provider in paid_providers() {
        let client = at(provider, &sandbox.url()).build().unwrap();
        let result = client.fetch("https://shop.example/download").await;
        let cure = match provider {
            "scraperapi" => "binary_target=true",
            "oxylabs" => "content_encoding=base64",
            "web-bypass" => "another provider",
            _ => {
                assert!(
                    result.unwrap().body.bytes.ends_with(&[254, 255]),
                    "{provider}"
                );
                continue;
            }
        };
        let error = result.unwrap_err();
        assert!(
            error.code() == "RUINED_BODY" && !error.is_free() && error.to_string().contains(cure),
            "{error}"
        );
        if let Some((name, value)) = cure.split_once('=') {
            let cured =
                client.fetch(Request::get("https://shop.example/download").param(name, value));
            assert!(cured.await.unwrap().body.bytes.ends_with(&[254, 255]));
        }
    }
}

#[tokio::test]
async fn json_keeps_its_type() {
    let sandbox = sandbox().await;
    for provider in paid_providers().filter(|name| *name != "web-bypass") {
        let client = at(provider, &sandbox.url()).build().unwrap();
        let page = client
            .fetch("https://shop.example/product.json")
            .await
            .unwrap();
        assert!(
            page.body
                .content_type
                .unwrap()
                .starts_with("application/json"),
            "{provider}"
        );
    }
}

#[tokio::test]
async fn a_ban_or_a_wrong_zone_is_the_accounts_failure() {
    let sandbox = sandbox().await;
    for account in [
        Account::new(Provider::FIRECRAWL, "banned-team"),
        Account::new(Provider::BRIGHTDATA, "key").identity("unknown_zone"),
    ] {
        let client = Client::new(account.base_url(sandbox.url())).unwrap();
        assert_eq!(
            client.fetch(URL).await.unwrap_err().kind(),
            ErrorKind::Account
        );
    }
    let refusal = Client::new(Account::new(Provider::OXYLABS, "password"))
        .err()
        .unwrap();
    assert!(refusal.to_string().contains("OXYLABS_USERNAME"));
}

#[tokio::test]
async fn headers_that_are_relayed_have_nothing_of_a_programs() {
    for provider in ["zenrows", "scraperapi"] {
        let server = Replay::start([Act::answer(200, &[], "page")])
            .await
            .unwrap();
        let client = at(provider, server.url()).build().unwrap();
        for request in [
            Request::get(URL),
            Request::get(URL).header("Referer", "x"),
            Request::get(URL).header("Accept", "a/b"),
        ] {
            client.fetch(request).await.unwrap();
        }
        let seen = server.seen();
        let accepts: Vec<_> = seen
            .iter()
            .map(|seen| {
                (
                    &seen.header("accept").unwrap()[..3],
                    seen.header("accept-encoding"),
                )
            })
            .collect();
        assert_eq!(
            accepts,
            [("*/*", Some("gzip")), ("tex", None), ("a/b", None)]
        );
    }
}

#[tokio::test]
async fn scrapingbee_gets_a_bodys_type_in_both_forms() {
    let server = Replay::start([Act::answer(200, &[], "page")])
        .await
        .unwrap();
    let post = Request::new(Method::POST, URL)
        .header("Content-Type", "a/b")
        .body("x");
    at("scrapingbee", server.url())
        .build()
        .unwrap()
        .fetch(post)
        .await
        .unwrap();
    let seen = &server.seen()[0];
    assert_eq!(
        [seen.header("content-type"), seen.header("spb-content-type")],
        [Some("a/b"); 2]
    );
}

#[tokio::test]
async fn a_redirects_cookie_lasts_for_its_own_fetch_alone() {
    let sets = Act::answer(302, &[("location", "/in"), ("set-cookie", "door=open")], "");
    let site = Replay::start([sets, Act::answer(200, &[], "page")])
        .await
        .unwrap();
    let client = Client::new(Account::direct(Reach::Anywhere)).unwrap();
    for _ in 0..2 {
        client.fetch(site.url()).await.unwrap();
    }
    let seen = site.seen();
    assert_eq!(
        Vec::from_iter(seen.iter().map(|seen| seen.header("cookie"))),
        [None, Some("door=open"), None]
    );
}
