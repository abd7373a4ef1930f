//! `fetch`, `extract`, and the choice of provider.

use crate::support::*;

#[test]
fn a_page_goes_to_standard_output_a_file_or_a_record() {
    let server = replay([page(b"<h1>\xff</h1>\0")]);
    let user = User::of(server.url());
    assert_eq!(
        user.run(&format!("fetch {URL}")).expect(0).stdout,
        b"<h1>\xff</h1>\0"
    );
    user.run(&format!("fetch {URL} -o page.bin")).expect(0);
    assert_eq!(
        std::fs::read(user.path("page.bin")).unwrap(),
        b"<h1>\xff</h1>\0"
    );

    let sandbox = sandbox(Config::default());
    let record = User::of(sandbox.url())
        .run(&format!("fetch {URL} --json --render --select title=h1"))
        .expect(0)
        .json();
    let members = "attempts body charge elapsed_ms error fetched_at fields final_url input outcome provider request_id row status tier url";
    assert_eq!(
        record
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect::<Vec<_>>()
            .join(" "),
        members
    );
    assert_eq!(record["charge"], json!({"usd": "0.0035", "credits": "5"}));
    assert!(
        record["body"]
            .as_str()
            .unwrap()
            .contains(record["fields"]["title"].as_str().unwrap())
    );
}

#[test]
fn a_post_is_sent_once_with_its_body_and_headers() {
    let server = replay([Act::answer(503, &[], "")]);
    User::of(server.url())
        .run(&format!(
            "fetch {URL} -X put -d a=1 -H X-Count:123 --param session_id=7"
        ))
        .expect(1);
    let [seen] = &server.seen()[..] else {
        panic!("{:?}", server.seen())
    };
    assert!(seen.head.starts_with("PUT ") && seen.body == b"a=1");
    assert_eq!(
        (seen.header("x-count"), seen.param("session_id").as_deref()),
        (Some("123"), Some("7"))
    );
}

#[test]
fn exit_statuses_say_whose_problem_it_is() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    for (flags, cause) in [
        ("--retries 1.5", "--retries"),
        ("--retries -1", "--retries"),
        ("--timeout NaN", "--timeout"),
        ("--retry-budget 0", "--retry-budget"),
        ("--concurrency 0", "--concurrency"),
        ("--auto --render", "--auto together with --render"),
        ("--select price=..", "not valid CSS"),
        ("--max-spend 5", "5usd or 500credits"),
        ("--provider nobody", "choose from"),
        ("-o /proc/nowhere/page", "cannot write"),
    ] {
        user.run(&format!("fetch {URL} {flags}"))
            .expect(2)
            .says(cause);
    }
    assert_eq!(
        user.run("fetch nope --json").expect(2).json()["outcome"],
        "invalid"
    );
    user.run(&format!("fetch {URL} --render --max-spend 4credits"))
        .expect(4);
    assert_eq!(sandbox.bill().requests, 0);
    user.run(&format!(
        "fetch {URL} --deadline 1s --param x=1 --param x=2 --select a=.missing"
    ))
    .expect(1)
    .says("no match for a");
    user.run(&format!("fetch {URL}?sandbox=hang --deadline 1s"))
        .expect(4)
        .says("not sent again");
    user.with("ZENROWS_API_KEY", "wrong-key")
        .run(&format!("fetch {URL}"))
        .expect(3)
        .says("AUTH003");
}

#[test]
fn a_fetch_cut_off_in_flight_is_unconfirmed() {
    let server = replay([Act::Hang]);
    let user = User::of(server.url());
    let mut fetch = user.start(&format!("fetch {URL} --json"));
    until(|| server.seen().len() == 1);
    fetch.signal("INT");
    fetch.await_line("Waiting for the page");
    fetch.signal("INT");
    let record = fetch.wait().expect(130).json();
    assert_eq!(
        (&record["outcome"], &record["charge"]["credits"]),
        (&json!("unconfirmed"), &Value::Null)
    );
}

#[test]
fn the_provider_is_never_guessed() {
    User::without_keys()
        .run(&format!("fetch {URL}"))
        .expect(2)
        .says("ZENROWS_API_KEY")
        .says("--provider sandbox");
    User::without_keys()
        .run(&format!("fetch {URL} --provider sandbox"))
        .expect(0)
        .says("made up");
    let sandbox = sandbox(Config::default());
    let both = User::of(sandbox.url()).with_account("web-bypass", sandbox.url());
    both.run(&format!("fetch {URL}"))
        .expect(2)
        .says("zenrows (ZENROWS_API_KEY), web-bypass");
    let record = both
        .run(&format!(
            "fetch {URL} --json --provider web-bypass --base-url {}/v1/",
            sandbox.url()
        ))
        .expect(0)
        .json();
    assert_eq!(record["charge"], json!({"usd": "0.0007", "credits": null}));
}

#[test]
fn logs_hold_the_facts_and_no_secret_and_loopback_skips_the_proxy() {
    let (proxy, echo) = (
        replay([Act::close()]),
        format!(r#"{{"code":"AUTH003","title":"{KEY} at https://u:pw@t.example/?token=abc"}}"#),
    );
    let server = replay([Act::answer(401, &[("x-request-id", "r-1")], echo)]);
    let user = User::of(server.url()).with("HTTP_PROXY", proxy.url());
    let ran = user
        .run("fetch https://u:pw@t.example/?token=abc -H Cookie:crumb -vv --log-format json")
        .expect(3);
    let first = &json_lines(ran.stderr.as_bytes())[0];
    let facts = ["request_id", "code", "attempts", "mode", "host"]
        .map(|name| first[name].to_string())
        .join(" ");
    assert_eq!(
        (facts.as_str(), first["elapsed_ms"].is_u64()),
        (r#""r-1" "AUTH003" 1 "plain" "t.example""#, true)
    );
    assert!(
        ["token=abc", "pw@", "crumb"]
            .iter()
            .all(|secret| !ran.stderr.contains(secret))
            && proxy.seen().is_empty(),
        "{}",
        ran.stderr
    );
}

#[test]
fn the_sandbox_command_serves_and_bills() {
    let (_sandbox, origin, _) = User::without_keys().serve("sandbox --latency 0 --balance 1");
    let user = User::of(&origin);
    user.run(&format!("fetch {URL}")).expect(0);
    user.run(&format!("fetch {URL}")).expect(3);
    let bill: Value =
        serde_json::from_slice(&http(|client| client.get(format!("{origin}/sandbox/bill"))).2)
            .unwrap();
    assert_eq!(
        (&bill["requests"], &bill["usd"]),
        (&json!(2), &json!("0.0007"))
    );
}

#[test]
fn completions_and_manual_pages_cover_the_commands() {
    let user = User::without_keys();
    user.run("completions bash")
        .expect(0)
        .says("--resend-unconfirmed");
    user.run("man").expect(0).says(".TH surefetch");
    user.run("man pages").expect(0);
    assert!(
        user.read("pages/surefetch-zenrows-batch-submit.1")
            .contains("again")
    );
}
