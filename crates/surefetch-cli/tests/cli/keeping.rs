//! `serve --job` and `mcp --job`.

use std::io::{Read, Write};

use crate::stores::{Place, on_both_stores};
use crate::support::*;

on_both_stores!(
    a_gateways_pages_books_and_cap_outlast_it,
    a_request_in_flight_at_a_kill_is_not_bought_again,
    a_gateway_begins_each_period_by_itself,
    mcps_cap_covers_its_other_jobs_too_and_begins_anew_each_period,
);

/// The status, the credits that the caller is shown, and the body.
fn get(origin: &str, url: &str) -> (u16, String, Vec<u8>) {
    let (status, headers, body) = http(|client| client.get(through(origin, url)));
    let credits = headers
        .get("x-request-credits")
        .map_or("", |credits| credits.to_str().unwrap());
    (status, credits.into(), body)
}

fn stop(mut server: Running) {
    server.signal("TERM");
    server.wait().expect(0);
}

fn a_gateways_pages_books_and_cap_outlast_it(job: &Place) {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    let command = format!("serve --job {job} --max-spend 6credits --retries 0");
    let [gone, blocked] = ["404", "blocked,ok"].map(|steps| format!("{URL}?sandbox={steps}"));
    let post = |origin: &str| http(|client| client.post(through(origin, URL)).body("q=1")).0;

    let (gateway, origin, _) = user.serve(&command);
    let (_, credits, page) = get(&origin, URL);
    assert_eq!(
        (
            credits.as_str(),
            get(&origin, &gone).0,
            get(&origin, &blocked).0,
            post(&origin)
        ),
        ("1", 404, 422, 200)
    );
    stop(gateway);

    let (gateway, origin, _) = user.serve(&command);
    assert_eq!(get(&origin, URL), (200, "0".into(), page));
    assert_eq!(
        (
            get(&origin, &gone).0,
            get(&origin, &blocked).0,
            post(&origin)
        ),
        (404, 200, 200)
    );
    assert_eq!(sandbox.bill().credits, 5);
    job.let_hours_pass(1);
    assert_eq!(
        (
            get(&origin, URL).1.as_str(),
            get(&origin, &format!("{URL}1")).0
        ),
        ("1", 402)
    );
    stop(gateway);

    assert_eq!(
        crate::support::credits(&user.report(&job.to_string())["charged"]),
        sandbox.bill().credits
    );
    user.run(&format!("export {job} -o out.jsonl --select price=.price"))
        .expect(1);
    assert_eq!(
        user.outcomes("out.jsonl"),
        ["ok", "failed", "ok", "ok", "ok", "pending"]
    );
    user.run(&format!("run --job {job}"))
        .expect(2)
        .says("takes no list");
}

fn a_request_in_flight_at_a_kill_is_not_bought_again(job: &Place) {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    let url = format!("{URL}?sandbox=hang,ok");
    let command = format!("serve --job {job} --lease 1s");
    let (mut gateway, origin, _) = user.serve(&command);
    let mut caller = std::net::TcpStream::connect(origin.trim_start_matches("http://")).unwrap();
    write!(
        caller,
        "GET {} HTTP/1.1\r\nhost: a\r\n\r\n",
        through(&origin, &url).replace(&origin, "")
    )
    .unwrap();
    until(|| sandbox.bill().credits == 1);
    gateway.signal("KILL");
    gateway.wait();
    job.outlive_the_lease();

    let (gateway, origin, _) = user.serve(&command);
    assert_eq!((get(&origin, &url).0, sandbox.bill().credits), (424, 1));
    stop(gateway);
    let (_gateway, origin, _) = user.serve(&format!("{command} --resend-unconfirmed"));
    assert_eq!((get(&origin, &url).0, sandbox.bill().credits), (200, 2));
}

fn a_gateway_begins_each_period_by_itself(job: &Place) {
    let sandbox = sandbox(taking(20));
    let user = User::of(sandbox.url());
    let (gateway, origin, _) = user.serve(&format!(
        "serve --job {job} --every 1w --max-spend 10credits"
    ));
    for week in 1..=2 {
        std::thread::scope(|scope| {
            for url in [urls(10), urls(10), urls(10)].concat() {
                let origin = &origin;
                scope.spawn(move || assert_eq!(get(origin, &url).0, 200));
            }
        });
        assert_eq!(
            (get(&origin, URL).0, sandbox.bill().credits),
            (402, 10 * week)
        );
        job.let_hours_pass(7 * 24);
    }
    stop(gateway);
    let (_gateway, origin, _) = user.serve(&format!("serve --job {job} --max-spend 20credits"));
    assert_eq!(get(&origin, URL).0, 402);
}

fn mcps_cap_covers_its_other_jobs_too_and_begins_anew_each_period(job: &Place) {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    let mut mcp = Mcp::start(
        &user,
        &format!("--job {job} --every 1w --max-spend 3credits"),
    );
    let fetch =
        |mcp: &mut Mcp, url: &str| mcp.call("fetch", json!({"url": url})).0["outcome"] == "ok";
    assert!(fetch(&mut mcp, URL));
    let started = mcp
        .call(
            "start_job",
            json!({"urls": urls(2), "max_spend": "9credits"}),
        )
        .0;
    let id = json!({"job_id": started["job_id"]});
    until(|| mcp.call("job_status", id.clone()).0["state"] == "finished");
    assert!(!fetch(&mut mcp, "https://shop.example/other"));
    let spend = mcp.call("spend", json!({})).0;
    assert_eq!(
        ["providers", "this_process"].map(|part| credits(&spend[part][0]["charged"])),
        [1, 3]
    );
    job.let_hours_pass(7 * 24);
    assert!(fetch(&mut mcp, URL));
    assert_eq!(sandbox.bill().credits, 4);
}

#[test]
fn mcp_serves_its_jobs_pages_after_a_restart_and_climbs_on_from_them() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    let url = "https://render.example/p/1";
    let fetch = |arguments: Value| {
        let mut mcp = Mcp::start(&user, "--job job --max-spend 99credits");
        let head = mcp.call("fetch", arguments).0;
        drop(mcp.server.child().stdin.take());
        mcp.server.wait().expect(0);
        format!(
            "{} {}",
            head["outcome"].as_str().unwrap(),
            sandbox.bill().credits
        )
    };
    assert_eq!(fetch(json!({"url": url})), "failed 1");
    assert_eq!(fetch(json!({"url": url, "no_page_check": true})), "ok 1");
    assert_eq!(fetch(json!({"url": url, "escalate": true})), "ok 6");
    assert_eq!(
        fetch(json!({"url": url, "escalate": true, "select": ["price=.price"]})),
        "ok 6"
    );
    assert_eq!(
        fetch(json!({"url": url, "render": true, "refresh": true})),
        "ok 11"
    );
    assert_eq!(
        credits(
            &Mcp::start(&user, "--job job").call("spend", json!({})).0["providers"][0]["charged"]
        ),
        11
    );
}

#[test]
fn a_job_with_a_list_is_left_alone() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&[URL]);
    user.run("run urls.txt").expect(0);
    user.run("serve --listen 0 --job urls.txt.surefetch")
        .expect(2)
        .says("has a list of its own");
}

#[test]
fn a_client_that_takes_the_gateway_for_a_proxy_is_told_what_to_use() {
    let sandbox = sandbox(Config::default());
    let (_gateway, origin, _) = User::of(sandbox.url()).serve("serve");
    for line in [
        "GET http://shop.example/healthz",
        "CONNECT shop.example:443",
    ] {
        let mut caller =
            std::net::TcpStream::connect(origin.trim_start_matches("http://")).unwrap();
        write!(
            caller,
            "{line} HTTP/1.1\r\nhost: shop.example\r\nconnection: close\r\n\r\n"
        )
        .unwrap();
        let mut answer = String::new();
        caller.read_to_string(&mut answer).unwrap();
        assert!(
            answer.starts_with("HTTP/1.1 400 This gateway is no proxy; call its /v1/")
                && answer.contains("base URL"),
            "{answer}"
        );
    }
}

#[test]
fn an_unconfirmed_climb_is_not_bought_again_with_a_job_or_without() {
    for flags in ["--job job", ""] {
        let sandbox = sandbox(Config::default());
        let user = User::of(sandbox.url());
        let mut mcp = Mcp::start(&user, flags);
        for _ in 0..2 {
            mcp.call("fetch", json!({"url": format!("{URL}?sandbox=ok,drop,ok"), "select": ["p=.nope"], "escalate": true}));
        }
        assert_eq!(sandbox.bill().credits, 1 + 5, "{flags}");
    }
}

#[test]
fn a_failed_refresh_hides_no_page_and_a_list_does_not_take_the_job_over() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&urls(1));
    let mut mcp = Mcp::start(&user, "--job job");
    let url = format!("{URL}?sandbox=ok,forbidden,ok");
    let outcomes = [false, true, false].map(|refresh| {
        mcp.call("fetch", json!({"url": url, "refresh": refresh})).0["outcome"].clone()
    });
    assert_eq!(outcomes, ["ok", "failed", "ok"]);
    let bad = mcp
        .call("fetch", json!({"url": "https://puzzle.example/"}))
        .0;
    assert_eq!(
        (&bad["attempts"], &bad["provider"]),
        (&json!(1), &json!("zenrows"))
    );
    drop(mcp.server.child().stdin.take());
    mcp.server.wait().expect(0);
    user.run("run urls.txt --job job")
        .expect(2)
        .says("another --job");
    assert_eq!(sandbox.bill().credits, 2);
}

#[test]
fn a_failed_climb_from_a_shared_page_is_paid_for_once() {
    for flags in ["--job job", ""] {
        let sandbox = sandbox(Config::default());
        let user = User::of(sandbox.url());
        let mut mcp = Mcp::start(&user, flags);
        let url = format!("{URL}?sandbox=ok,drop");
        mcp.call("fetch", json!({"url": url}));
        for _ in 0..3 {
            mcp.call(
                "fetch",
                json!({"url": url, "select": ["p=.nope"], "escalate": true}),
            );
        }
        assert_eq!(sandbox.bill().credits, 1 + 5, "{flags}");
    }
}

#[test]
fn callers_at_several_tiers_pay_for_each_failure_once() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    let mut mcp = Mcp::start(&user, "--job job");
    for _ in 0..3 {
        for (render, premium) in [(false, false), (true, false), (false, true)] {
            let page =
                json!({"url": "https://hopeless.example/", "render": render, "premium": premium});
            assert_eq!(mcp.call("fetch", page).0["outcome"], "failed");
        }
    }
    assert_eq!(sandbox.bill().credits, 1 + 5 + 10);
}
