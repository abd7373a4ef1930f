//! `check`, its recordings, and their replay.

use serde_json::Value;
use surefetch::Provider;

use crate::support::*;

const URL: &str = "https://shop.example/p/7";

fn with_every_account(base: &str) -> User {
    let paid = Provider::ALL
        .iter()
        .filter(|provider| **provider != Provider::DIRECT);
    paid.fold(User::without_keys(), |user, provider| {
        user.with_account(provider.name(), base)
    })
}

fn findings(ran: &Ran, member: &str) -> Vec<Value> {
    json_lines(ran.text().as_bytes())
        .iter()
        .map(|finding| finding[member].clone())
        .collect()
}

#[test]
fn each_provider_with_a_key_gets_one_request_after_its_cost_is_stated() {
    let sandbox = sandbox(Config {
        cap: 7,
        rate: Some(50),
        ..Config::default()
    });
    let user = with_every_account(&sandbox.url());
    user.run(&format!("check {URL} --dry-run"))
        .expect(0)
        .says("zenrows up to 1 credit")
        .says("zyte its price for one page");
    assert_eq!(sandbox.bill().requests, 0);

    let text = user.run(&format!("check {URL}")).expect(0).text();
    assert!(
        text.starts_with(
            "zenrows\n  Key      accepted\n  Limit    7 at once\n  Charge   0.0007 usd"
        ),
        "{text}"
    );
    assert!(text.contains("50 a second") && text.matches("ok: status 200").count() == 9);

    let blocked = user
        .run(&format!("check {URL}?sandbox=blocked --json"))
        .expect(1);
    assert_eq!(
        (findings(&blocked, "key").len(), sandbox.bill().requests),
        (9, 18)
    );
    let challenged = user
        .run("check https://puzzle.example/ --json --provider zenrows,oxylabs")
        .expect(1);
    assert_eq!(findings(&challenged, "verdict"), ["BLOCK_PAGE"; 2]);
}

#[test]
fn a_refused_key_a_missing_zone_and_the_cap_are_named() {
    let sandbox = sandbox(Config {
        key: Some(KEY.into()),
        ..Config::default()
    });
    let user = User::of(sandbox.url()).with_account("scrapingbee", sandbox.url());
    let capped = user
        .run(&format!(
            "check {URL} --json --max-spend 0.001usd --price 0.0007usd"
        ))
        .expect(4);
    assert_eq!(
        (findings(&capped, "verdict"), sandbox.bill().credits),
        (vec!["ok".into(), "SPEND_CAP".into()], 1)
    );

    let user = user.with("ZENROWS_API_KEY", "another-key");
    assert_eq!(
        findings(&user.run(&format!("check {URL} --json")).expect(3), "key"),
        ["refused", "accepted"]
    );

    let user = user.with("BRIGHTDATA_API_KEY", KEY);
    user.run(&format!("check {URL}"))
        .expect(2)
        .says("set BRIGHTDATA_UNLOCKER_ZONE");
    User::without_keys()
        .run(&format!("check {URL}"))
        .expect(2)
        .says("no provider's key is set");
    assert_eq!(sandbox.bill().credits, 2);
}

#[test]
fn a_recording_holds_no_key_and_replays_to_the_same_findings() {
    for target in [
        URL.into(),
        format!("{URL}?sandbox=drop"),
        format!("{URL}?sandbox=reset"),
        format!("{URL}?sandbox=404"),
    ] {
        let sandbox = sandbox(Config::default());
        sandbox.set_html(URL, &format!("<h1>A page that repeats {KEY}</h1>"));
        let user = with_every_account(&sandbox.url());
        let live = user.run(&format!("check {target} --json --record wire"));
        user.run(&format!("check {target} --record wire"))
            .expect(2)
            .says("not an empty folder");
        let files: Vec<_> = user
            .path("wire")
            .read_dir()
            .unwrap()
            .map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap())
            .collect();
        assert_eq!(files.len(), 18);
        assert!(
            files
                .iter()
                .all(|text| !text.contains(KEY) && !text.contains("Basic "))
        );

        let (_server, origin, _) = user.serve("sandbox --replay wire");
        let replayed = with_every_account(&origin).run(&format!("check {target} --json"));
        for member in ["verdict", "charge", "request_id", "concurrency"] {
            assert_eq!(
                findings(&live, member),
                findings(&replayed, member),
                "{target} {member}"
            );
        }
        assert_eq!(sandbox.bill().requests, 9);
    }
}

#[test]
fn a_replay_serves_a_linked_page_itself() {
    let sandbox = sandbox(Config::default());
    let user = User::without_keys().with_account("firecrawl", sandbox.url());
    let check = format!("check {URL} --format screenshot --json");
    let live = user.run(&format!("{check} --record wire")).expect(0);
    drop(sandbox);
    let (_server, origin, _) = user.serve("sandbox --replay wire");
    let replayed = User::without_keys()
        .with_account("firecrawl", origin)
        .run(&format!("{check} --record again"))
        .expect(0);
    assert_eq!(findings(&live, "detail"), findings(&replayed, "detail"));
    user.run("sandbox --replay nowhere")
        .expect(2)
        .says("check --record");
}

#[test]
fn a_recording_holds_no_cookie_from_an_envelope_and_takes_no_headers() {
    let envelope = r#"{"statusCode":200,"browserHtml":"<h1>A page</h1>","httpResponseHeaders":[{"name":"Set-Cookie","value":"s3cret"}],"responseCookies":["s3cret"]}"#;
    let server = replay([page(envelope)]);
    let user = User::without_keys().with_account("zyte", server.url());
    user.run(&format!(
        "check {URL} --record wire -H Authorization:s3cret"
    ))
    .expect(2)
    .says("leave out -H");
    user.run(&format!("check {URL} --record wire")).expect(0);
    let body = user.read("wire/01-zyte.body");
    assert!(body.contains("A page") && !body.contains("s3cret"));
}
