//! The page check, through each interface.

use crate::support::*;

const CHALLENGE: &str = "<title>Just a moment...</title><script>window._cf_chl_opt = {}</script>";
const JOB: &str = "urls.txt.surefetch";

fn codes(user: &User) -> Vec<String> {
    let records = user.records("out.jsonl");
    records
        .iter()
        .map(|record| record["error"]["code"].as_str().unwrap_or("ok").to_owned())
        .collect()
}

#[test]
fn a_bad_page_is_kept_with_its_charge_and_judged_again_for_free() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&[
        URL,
        "https://premium.example/1",
        "https://render.example/1",
    ]);
    user.run("run urls.txt -o out.jsonl").expect(1);
    assert_eq!(codes(&user), ["ok", "BLOCK_PAGE", "EMPTY_PAGE"]);
    let blocked = &user.records("out.jsonl")[1];
    assert!(
        blocked["outcome"] == "failed"
            && blocked["error"]["kind"] == "target"
            && credits(&blocked["charge"]) == 1
    );
    assert!(blocked["body"].as_str().unwrap().contains("Just a moment"));

    for (flags, expected) in [
        ("--no-page-check", ["ok", "ok", "ok"]),
        ("--reject .price", ["REJECTED", "BLOCK_PAGE", "EMPTY_PAGE"]),
        ("--require #root", ["REJECTED", "BLOCK_PAGE", "ok"]),
        ("--select title=title", ["ok", "BLOCK_PAGE", "ok"]),
    ] {
        for command in [&format!("export {JOB}"), "run urls.txt"] {
            user.run(&format!("{command} -o out.jsonl {flags}"));
            assert_eq!(codes(&user), expected, "{command} {flags}");
        }
        let good = expected.iter().filter(|code| **code == "ok").count();
        assert_eq!(user.report(JOB)["outcomes"]["ok"], good);
        user.run("run urls.txt").expect(1).says("1 ok, 2 failed");
    }
    assert_eq!(sandbox.bill().credits, 3);
}

#[test]
fn a_challenge_never_replaces_a_good_page_and_is_no_change() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&[URL]);
    let run = "run urls.txt -o out.jsonl --refresh-older-than 0 --keep 1";
    user.run(run).expect(0);
    let good = user.records("out.jsonl")[0]["body"].clone();
    for day in 0..3 {
        sandbox.set_html(URL, &format!("{CHALLENGE}<!-- {day} -->"));
        user.run(run).expect(1);
    }
    let record = &user.records("out.jsonl")[0];
    assert!(
        record["outcome"] == "stale"
            && record["error"]["code"] == "BLOCK_PAGE"
            && record["body"] == good
    );
    assert_eq!(user.run(&format!("diff {JOB}")).expect(0).text(), "");
}

#[test]
fn ten_bad_pages_in_a_row_pause_their_host() {
    let sandbox = sandbox(Config {
        cap: 5,
        ..taking(5)
    });
    let urls: Vec<_> = (0..200)
        .map(|n| format!("https://premium.example/p/{n}"))
        .collect();
    let user = User::of(sandbox.url()).listing(&urls);
    user.run("run urls.txt")
        .expect(4)
        .says("--escalate or --keep-going");
    assert!((10..=15).contains(&sandbox.bill().credits));
}

#[test]
fn the_targets_headers_and_final_url_count_and_are_stored() {
    let answer = |header| {
        Act::answer(
            200,
            &[("x-request-credits", "1"), header],
            "<h1>A page like any other</h1>",
        )
    };
    for (header, code) in [
        (("zr-cf-mitigated", "challenge"), "BLOCK_PAGE"),
        (("zr-final-url", "https://shop.example/"), "REDIRECTED_AWAY"),
        (("cf-mitigated", "challenge"), "ok"),
    ] {
        let server = replay([answer(header)]);
        let user = User::of(server.url()).listing(&[URL]);
        for flags in ["", "--select title=h1"] {
            user.run(&format!("run urls.txt -o out.jsonl {flags}"));
            assert_eq!(codes(&user), [code]);
        }
    }
}

#[test]
fn fetch_fails_on_a_bad_page_and_the_gateway_passes_it_on_with_the_verdict() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    let url = "https://premium.example/1";
    user.run(&format!("fetch {url}"))
        .expect(1)
        .says("Cloudflare challenge")
        .says("--escalate");
    user.run(&format!("fetch {url} --no-page-check")).expect(0);
    user.run(&format!("fetch {url} --require ..a")).expect(2);

    let (_server, gateway, _) = user.serve("serve");
    let (status, headers, body) = http(|client| client.get(through(&gateway, url)));
    assert!(
        status == 200
            && headers["x-surefetch-verdict"] == "BLOCK_PAGE"
            && headers["x-request-credits"] == "1"
    );
    assert!(String::from_utf8(body).unwrap().contains("Just a moment"));
    assert_eq!(sandbox.bill().credits, 3);
}
