//! The gateway and MCP with callers that ask twice, leave or stall.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

fn connect(gateway: &str, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(gateway.trim_start_matches("http://")).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

#[test]
fn identical_gets_in_flight_are_one_purchase_and_one_caller_sees_the_charge() {
    let sandbox = sandbox(taking(1500));
    let user = User::of(sandbox.url());
    let (_server, gateway, _) = user.serve("serve");
    let get = || http(|client| client.get(through(&gateway, URL)));
    let answers: Vec<_> = std::thread::scope(|scope| {
        let callers: Vec<_> = (0..10).map(|_| scope.spawn(get)).collect();
        callers
            .into_iter()
            .map(|caller| caller.join().unwrap())
            .collect()
    });
    assert!(
        answers
            .iter()
            .all(|(status, _, body)| *status == 200 && *body == answers[0].2)
    );
    assert_eq!(
        answers
            .iter()
            .filter(|(_, headers, _)| headers["x-request-credits"] == "1")
            .count(),
        1
    );
    assert_eq!(sandbox.bill().credits, 1);
    // A page that has been delivered is not kept: the gateway is no cache.
    get();
    assert_eq!(sandbox.bill().credits, 2);
}

#[test]
fn pages_that_callers_left_behind_wait_on_disk_for_their_retries() {
    let sandbox = sandbox(Config {
        page_bytes: 2_000_000,
        ..taking(300)
    });
    let user = User::of(sandbox.url());
    let (_server, gateway, _) = user.serve("serve");
    for (bought, url) in (1..).zip(urls(25)) {
        let target = through(&gateway, &url).replace(&gateway, "");
        let _leaves = connect(
            &gateway,
            &format!("GET {target} HTTP/1.1\r\nhost: a\r\n\r\n"),
        );
        until(|| sandbox.bill().credits == bought);
    }
    until(|| sandbox.bill().in_flight == 0);
    for url in urls(25) {
        let (status, _, body) = http(|client| client.get(through(&gateway, &url)));
        assert!(status == 200 && body.len() > 1_990_000 && body.ends_with(b"</html>\n"));
    }
    assert_eq!(sandbox.bill().credits, 25);
}

#[test]
fn half_sent_requests_keep_out_neither_callers_nor_a_shutdown() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    let script = format!(
        "ulimit -n 128 && exec {} serve --listen 127.0.0.1:0",
        env!("CARGO_BIN_EXE_surefetch")
    );
    let (mut server, gateway, _) = listening(user.start_program("sh", ["-c", &script]));
    let mut stalled: Vec<_> = (0..200)
        .map(|_| connect(&gateway, "GET /v1/?url="))
        .collect();
    assert_eq!(http(|client| client.get(through(&gateway, URL))).0, 200);
    assert!(!matches!(stalled[0].read(&mut [0]), Ok(1)));
    server.signal("TERM");
    server.wait().expect(0);
}

#[test]
fn mcp_serves_a_page_that_it_holds_in_any_form_until_told_to_refresh() {
    let sandbox = sandbox(taking(200));
    let user = User::of(sandbox.url());
    let mut mcp = Mcp::start(&user, "");
    for _ in 0..10 {
        mcp.send(
            "tools/call",
            json!({"name": "fetch", "arguments": {"url": URL}}),
        );
    }
    for _ in 0..10 {
        assert_eq!(mcp.next()["result"]["isError"], false);
    }
    let (head, result) = mcp.call(
        "fetch",
        json!({"url": URL, "select": ["price=.price"], "premium": true}),
    );
    assert!(head["age_seconds"].is_u64() && credits(&head["charge"]) == 0);
    assert!(
        result["content"][1]["text"]
            .as_str()
            .unwrap()
            .starts_with(r#"{"price":""#)
    );
    assert_eq!(sandbox.bill().credits, 1);

    mcp.call("fetch", json!({"url": URL, "refresh": true}));
    mcp.call("fetch", json!({"url": URL, "render": true}));
    assert_eq!(sandbox.bill().credits, 1 + 1 + 5);
}
