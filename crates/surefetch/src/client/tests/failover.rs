//! When a request moves on to the next provider, and when it never does.

use futures_util::future::join_all;

use super::*;
use crate::{Method, Request};

fn second_or(first: impl Fn(&Outgoing) -> Delivery + Send + Sync + 'static) -> Network {
    let is_second = |outgoing: &Outgoing| outgoing.url.host_str() == Some("app.scrapingbee.com");
    Network::taking(1.0, move |_, outgoing| {
        if is_second(outgoing) {
            answer(200, &[("spb-cost", "1")], "A page")
        } else {
            first(outgoing)
        }
    })
}

#[tokio::test(start_paused = true)]
async fn only_free_failures_that_another_provider_might_fix_move_on() {
    type Deliver = fn() -> Delivery;
    let rows: [(Deliver, &str, &str); 9] = [
        (
            || problem(422, "RESP001", &[]),
            "scrapingbee 4",
            "zenrows 1",
        ),
        (
            || problem(400, "REQS001", &[]),
            "scrapingbee 2",
            "zenrows 1",
        ),
        (
            || problem(402, "AUTH004", &[]),
            "scrapingbee 2",
            "scrapingbee 2",
        ),
        (
            || problem(401, "AUTH003", &[]),
            "scrapingbee 2",
            "scrapingbee 2",
        ),
        (refused, "scrapingbee 4", "scrapingbee 2"),
        (lost, "zenrows 1", "zenrows 1"),
        (
            || problem(422, "RESP001", &[("x-request-credits", "1")]),
            "zenrows 1",
            "zenrows 1",
        ),
        (
            || problem(404, "RESP002", &[("x-request-credits", "0")]),
            "zenrows 1",
            "zenrows 1",
        ),
        (|| problem(400, "REQS004", &[]), "zenrows 1", "zenrows 1"),
    ];
    for (first, get, post) in rows {
        for (method, expected) in [(Method::GET, get), (Method::POST, post)] {
            let client =
                second_or(move |_| first()).client(zenrows().failover(account("scrapingbee")));
            let receipt = client
                .fetch(Request::new(method, URL))
                .await
                .map_or_else(|error| error.receipt().clone(), |page| page.receipt);
            assert_eq!(
                format!("{} {}", receipt.provider, receipt.attempts),
                expected
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_resent_request_stays_with_its_provider() {
    let network = Network::taking(0.0, |nth, _| {
        if nth == 0 {
            lost()
        } else {
            problem(422, "RESP001", &[])
        }
    });
    let client = network.client(
        zenrows()
            .failover(account("scrapingbee"))
            .resend_unconfirmed(true),
    );
    assert_eq!(
        client.fetch(URL).await.unwrap_err().receipt().provider,
        "zenrows"
    );
}

#[tokio::test(start_paused = true)]
async fn a_job_that_starts_free_pays_only_for_the_hosts_that_need_it() {
    let walled = Arc::new(Mutex::new(true));
    let wall = walled.clone();
    let network = second_or(move |site| {
        answer(
            if site.url.host_str() == Some("walled.example") && *wall.lock() {
                403
            } else {
                200
            },
            &[],
            "A page",
        )
    });
    let client =
        network.client(Client::builder(account("direct")).failover(account("scrapingbee")));
    let urls = (0..100).map(|n| format!("https://{}.example/{n}", ["walled", "open"][n % 2]));
    for (n, page) in join_all(urls.map(|url| client.fetch(url)))
        .await
        .into_iter()
        .enumerate()
    {
        assert_eq!(
            page.unwrap().receipt.provider,
            ["scrapingbee", "direct"][n % 2]
        );
    }
    let knocks = network
        .sent
        .lock()
        .iter()
        .filter(|(_, sent)| sent.url.host_str() == Some("walled.example"))
        .count();
    assert!(knocks <= 6, "{knocks} tries of a host that keeps failing");
    let books: Vec<_> = client
        .spend()
        .iter()
        .map(|spend| format!("{} {}", spend.provider, spend.charged))
        .collect();
    assert_eq!(
        books,
        ["direct 0 usd (0 credits)", "scrapingbee 50 credits"]
    );

    *walled.lock() = false;
    sleep(secs(60.0)).await;
    for _ in 0..2 {
        assert_eq!(
            client
                .fetch("https://walled.example/")
                .await
                .unwrap()
                .receipt
                .provider,
            "direct",
            "a probe finds it healed"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_account_and_a_provider_that_lacks_an_option_are_passed_over() {
    let network = second_or(|_| problem(402, "AUTH004", &[]));
    let client = network.client(
        Client::builder(account("direct"))
            .failover(account("zenrows"))
            .failover(account("scrapingbee")),
    );
    for attempts in [2, 1, 1] {
        assert_eq!(
            client
                .fetch(Request::get(URL).render())
                .await
                .unwrap()
                .receipt
                .attempts,
            attempts
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_direct_fetch_is_polite() {
    let network = Network::taking(1.0, |nth, _| {
        if nth == 0 {
            answer(429, &[("retry-after", "10")], "")
        } else {
            answer(200, &[], "A page")
        }
    });
    let client = network.client(Client::builder(account("direct")));
    join_all((0..4).map(|_| client.fetch(URL)))
        .await
        .into_iter()
        .for_each(|page| drop(page.unwrap()));
    assert_eq!(network.times(), [0.0, 0.0, 11.0, 11.0, 12.0]);
    assert!(
        network.sent.lock()[0].1.headers["user-agent"]
            .to_str()
            .unwrap()
            .starts_with("surefetch/")
    );
}
