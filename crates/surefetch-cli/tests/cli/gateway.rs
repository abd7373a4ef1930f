//! `serve`.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

/// A request whose answer is not waited for.
fn call(origin: &str, url: &str) -> TcpStream {
    let mut stream = TcpStream::connect(origin.trim_start_matches("http://")).unwrap();
    write!(
        stream,
        "GET {} HTTP/1.1\r\nHost: gateway\r\nConnection: close\r\n\r\n",
        through("http://x", url).trim_start_matches("http://x")
    )
    .unwrap();
    stream
}

fn metrics(origin: &str) -> String {
    String::from_utf8(http(|client| client.get(format!("{origin}/metrics"))).2).unwrap()
}

fn until_queued(origin: &str, calls: usize) {
    until(|| {
        metrics(origin).contains(&format!(
            "surefetch_queued{{provider=\"zenrows\"}} {calls}\n"
        ))
    });
}

fn web_bypass(origin: &str, key: &str, body: impl ToString) -> (u16, Value) {
    let (status, _, body) = http(|client| {
        client
            .post(format!("{origin}/v1/fetch"))
            .bearer_auth(key)
            .body(body.to_string())
    });
    (status, serde_json::from_slice(&body).unwrap())
}

#[test]
fn both_protocols_work_in_front_of_any_provider() {
    for provider in ["zenrows", "web-bypass", "scrapingbee", "firecrawl"] {
        let sandbox = sandbox(Config::default());
        let (_gateway, origin, _) = User::without_keys()
            .with_account(provider, sandbox.url())
            .serve("serve --retries 0");
        let (status, headers, body) = http(|client| client.get(through(&origin, URL)));
        assert!(
            status == 200 && body.starts_with(b"<!doctype") && headers.contains_key("x-request-id"),
            "{provider}"
        );
        assert!(headers.contains_key("x-request-credits") || headers["x-request-cost"] == "0.0007");
        assert_eq!(
            http(|client| client.get(through(&origin, &format!("{URL}?sandbox=404")))).0,
            404,
            "{provider}"
        );
        let (status, answer) = web_bypass(&origin, KEY, json!({"url": URL, "mode": "auto"}));
        assert_eq!(
            (
                status,
                &answer["success"],
                answer["html"].as_str().unwrap().as_bytes()
            ),
            (200, &json!(true), &body[..])
        );
        let foreign =
            http(|client| client.get(format!("{}&session_id=7", through(&origin, URL)))).0;
        assert_eq!(
            foreign,
            if provider == "zenrows" { 200 } else { 400 },
            "{provider}"
        );
    }
}

#[test]
fn a_key_is_always_required() {
    let sandbox = sandbox(Config::default());
    let (_own, origin, _) = User::of(sandbox.url())
        .with("SUREFETCH_GATEWAY_TOKEN", "gateway-token")
        .serve("serve");
    assert_eq!(http(|client| client.get(through(&origin, URL))).0, 401);
    assert_eq!(
        http(|client| client.get(format!("{origin}/v1/?url={URL}"))).0,
        401
    );
    assert_eq!(
        (
            web_bypass(&origin, "", json!({"url": URL})).0,
            sandbox.bill().requests
        ),
        (401, 0)
    );
    assert_eq!(
        web_bypass(&origin, "gateway-token", json!({"url": URL})).0,
        200
    );
    assert_eq!(
        http(|client| client.get(format!("{origin}/healthz"))).0,
        200
    );

    let site = replay([page("inside")]);
    for (flags, status) in [("", 400), ("--allow-private", 200)] {
        let (_made, origin, line) =
            User::without_keys().serve(&format!("serve --provider direct {flags}"));
        assert_eq!(
            web_bypass(
                &origin,
                line.rsplit(' ').next().unwrap(),
                json!({"url": site.url()})
            )
            .0,
            status
        );
    }
    assert_eq!(site.seen().len(), 1);
}

#[test]
fn neither_the_token_nor_hop_by_hop_headers_reach_the_target() {
    let server = replay([page("ok")]);
    let (_gateway, origin, _) = User::of(server.url())
        .with("SUREFETCH_GATEWAY_TOKEN", "gateway-token")
        .serve("serve");
    let headers = [
        ("x-api-key", "gateway-token"),
        ("authorization", "Bearer gateway-token"),
        ("connection", "x-hop"),
        ("x-hop", "1"),
        ("te", "trailers"),
        ("cookie", "a=1"),
    ];
    for relayed in [true, false] {
        let url = format!("{origin}/v1/?url={URL}&custom_headers={relayed}&js_render=True&wait=5");
        http(|client| {
            headers
                .iter()
                .fold(client.post(url).body("x=1"), |request, (name, value)| {
                    request.header(*name, *value)
                })
        });
        let seen = server.seen().pop().unwrap();
        assert!(
            !seen.head.contains("gateway-token")
                && seen.header("x-hop").or(seen.header("te")).is_none(),
            "{}",
            seen.head
        );
        assert_eq!(
            (
                seen.header("cookie").is_some(),
                &seen.body[..],
                seen.param("js_render").as_deref()
            ),
            (relayed, &b"x=1"[..], Some("true"))
        );
    }
}

#[test]
fn what_must_not_be_resent_gets_a_status_that_sdks_leave_alone() {
    let failure = |status, credits| {
        Act::answer(
            status,
            &[("x-request-credits", credits), ("retry-after", "3")],
            "{}",
        )
    };
    for (act, get, post) in [
        (Act::close(), 424, 424),
        (failure(503, "1"), 424, 424),
        (failure(404, "1"), 404, 404),
        (failure(422, "0"), 422, 424),
        (failure(500, "0"), 500, 424),
    ] {
        let server = replay([act]);
        let (_gateway, origin, _) = User::of(server.url()).serve("serve --retries 0");
        assert_eq!(http(|client| client.get(through(&origin, URL))).0, get);
        let (status, headers, _) = http(|client| client.post(through(&origin, URL)));
        assert_eq!(
            (
                status,
                web_bypass(&origin, KEY, json!({"url": URL})).0 == 424
            ),
            (post, get == 424)
        );
        assert!(
            status != 424
                || (headers["content-type"] == "application/problem+json"
                    && !headers.contains_key("retry-after"))
        );
    }
}

#[test]
fn a_caller_that_leaves_costs_nothing_more_and_its_retry_gets_the_page() {
    let sandbox = sandbox(taking(1500));
    let (_gateway, origin, _) =
        User::of(sandbox.url()).serve("serve --concurrency 1 --max-queue 2");
    let flying = call(&origin, URL);
    until(|| sandbox.bill().requests == 1);
    let queued = call(&origin, "https://shop.example/queued");
    until_queued(&origin, 1);
    let (status, headers, body) =
        http(|client| client.get(through(&origin, "https://shop.example/third")));
    assert!(
        status == 429
            && headers.contains_key("retry-after")
            && String::from_utf8_lossy(&body).contains("queue is full")
    );
    drop((flying, queued));
    until_queued(&origin, 0);
    until(|| sandbox.bill().in_flight == 0);
    assert_eq!(
        (
            http(|client| client.get(through(&origin, URL))).0,
            sandbox.bill().requests
        ),
        (200, 1)
    );
}

#[test]
fn the_retry_of_a_caller_that_left_goes_on_with_its_climb() {
    let sandbox = sandbox(taking(1000));
    let (_gateway, origin, _) = User::of(sandbox.url()).serve("serve --escalate");
    let url = "https://render.example/p/1";
    let flying = call(&origin, url);
    until(|| sandbox.bill().requests == 1);
    drop(flying);
    until(|| sandbox.bill().in_flight == 0);
    let (status, headers, _) = http(|client| client.get(through(&origin, url)));
    assert_eq!((status, sandbox.bill().credits), (200, 1 + 5));
    assert_eq!(headers["x-surefetch-verdict"], "ok");
}

#[test]
fn a_bad_page_and_a_404_show_their_attempts() {
    let sandbox = sandbox(Config::default());
    let (_gateway, origin, _) = User::of(sandbox.url()).serve("serve");
    for url in ["https://puzzle.example/", &format!("{URL}?sandbox=404")] {
        let headers = http(|client| client.get(through(&origin, url))).1;
        assert_eq!(headers["x-surefetch-attempts"], "1", "{url}");
    }
}

#[test]
fn callers_share_one_cap_and_the_metrics_keep_few_labels() {
    let sandbox = sandbox(Config::default());
    let (_gateway, origin, _) = User::of(sandbox.url()).serve("serve --max-spend 120credits");
    let statuses: Vec<_> = (0..121)
        .map(|n| http(|client| client.get(through(&origin, &format!("https://h{n}.example/")))).0)
        .collect();
    assert_eq!(
        (statuses[119], statuses[120], sandbox.bill().credits),
        (200, 402, 120)
    );
    let metrics = metrics(&origin);
    for line in [
        r#"surefetch_spend{provider="zenrows",unit="usd"} 0.084"#,
        r#"surefetch_outcomes_total{host="other",outcome="ok"} 20"#,
        r#"surefetch_timeouts_total{host="h7.example"} 0"#,
        r#"surefetch_in_flight{provider="zenrows"} 0"#,
        r#"surefetch_limit{provider="zenrows"} 1"#,
        "surefetch_retries_total 0",
    ] {
        assert!(metrics.contains(line), "{line} in {metrics}");
    }
}

#[test]
fn sigterm_drains() {
    let sandbox = sandbox(taking(500));
    let (mut gateway, origin, _) = User::of(sandbox.url()).serve("serve --concurrency 1");
    let callers = [
        call(&origin, URL),
        call(&origin, "https://shop.example/queued"),
    ];
    until(|| {
        sandbox.bill().requests == 2
            || metrics(&origin).contains("surefetch_queued{provider=\"zenrows\"} 1")
    });
    gateway.signal("TERM");
    for mut caller in callers {
        let mut answer = String::new();
        caller.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 200"));
    }
    gateway.wait().expect(0);
}

#[test]
fn any_request_gets_an_answer_without_the_key() {
    use proptest::prelude::*;
    use proptest::test_runner::{Config as Cases, RngSeed, TestRunner};
    let sandbox = sandbox(Config::default());
    let (_gateway, origin, _) = User::of(sandbox.url()).serve("serve");
    let query = "(&(url|mode|js_render|response_type|screenshot|extract|proxy_country|custom_headers|apikey|%[0-9a-f]{2})=(true|auto|pdf|https://a.example/|%[0-9a-f]{2}|[a-z%]{0,3})){0,5}";
    let body = prop_oneof![
        any::<Vec<u8>>(),
        r#"\{("(url|mode|x)":("https://a.example/"|"auto"|1e999|\[\[|null),?){0,3}\}"#
            .prop_map(String::into_bytes)
    ];
    let mut runner = TestRunner::new(Cases {
        cases: 150,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Cases::default()
    });
    let check = |(query, body): (String, Vec<u8>)| {
        let answers = [
            http(|client| client.get(format!("{origin}/v1/?apikey={KEY}{query}"))),
            http(|client| {
                client
                    .post(format!("{origin}/v1/fetch"))
                    .bearer_auth(KEY)
                    .body(body)
            }),
        ];
        for (status, headers, body) in answers {
            let shown = format!("{headers:?}{}", String::from_utf8_lossy(&body));
            prop_assert!(
                matches!(status, 200 | 400 | 401) && !shown.contains(KEY),
                "{status}: {shown}"
            );
        }
        Ok(())
    };
    runner.run(&(query, body), check).unwrap();
}
