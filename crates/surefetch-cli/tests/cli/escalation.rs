//! `--escalate`, by the sandbox's own bill.

use surefetch_sandbox::Bill;

use crate::support::*;

const RUN: &str = "run urls.txt -o out.jsonl --select price=.price --escalate";
const SHOPS: [&str; 8] = [
    "plain", "render", "lazy", "puzzle", "premium", "guarded", "stealthy", "both",
];
/// For one page of each.
const LEAST: u64 = 1 + 5 + 5 + 5 + 10 + 10 + 10 + 25;

pub fn pages_of(shops: &[&str], pages: usize) -> Vec<String> {
    shops
        .iter()
        .flat_map(|shop| (0..pages).map(move |n| format!("https://{shop}.example/p/{n}")))
        .collect()
}

pub fn assert_no_tier_was_bought_twice(bill: &Bill) {
    for (url, bought) in &bill.urls {
        let mut tiers = bought.tiers.clone();
        tiers.sort_unstable();
        tiers.dedup();
        assert_eq!(tiers.len(), bought.tiers.len(), "{url}: {:?}", bought.tiers);
    }
}

#[test]
fn every_row_is_filled_near_the_least_price_and_the_job_remembers_the_tiers() {
    let sandbox = sandbox(taking(10));
    let user = User::of(sandbox.url()).listing(&pages_of(&SHOPS, 100));
    user.run(&format!("{RUN} --dry-run"))
        .expect(0)
        .says("800 credits to 20000 credits");
    user.run(RUN).expect(0);
    let first = sandbox.bill().credits;
    assert!(first <= LEAST * 110, "{first}");
    assert_no_tier_was_bought_twice(&sandbox.bill());
    let report = user.report("urls.txt.surefetch");
    assert_eq!(credits(&report["charged"]), first);
    let of_host = |name: &str| {
        report["hosts"]
            .as_array()
            .unwrap()
            .iter()
            .find(|host| host["host"] == name)
            .unwrap()
    };
    let render = of_host("render.example");
    assert_eq!(render["tiers"], json!({"render": 100}));
    assert_eq!(
        credits(&render["learning"]),
        credits(&render["charged"]) - 500
    );
    assert_eq!(
        of_host("plain.example")["cost_of_a_good_page"]["credits"],
        "1"
    );

    user.run(RUN).expect(0).says("Nothing was fetched");
    let refresh = format!("{RUN} --refresh-older-than 0");
    user.run(&format!("{refresh} --dry-run"))
        .expect(0)
        .says(&format!("800 pages at zenrows: {} credits", LEAST * 100));
    user.run(&refresh).expect(0);
    assert!(
        sandbox.bill().credits - first <= LEAST * 103,
        "{}",
        sandbox.bill().credits - first
    );
}

#[test]
fn a_kind_of_path_has_its_own_tier_and_a_site_may_change_midway() {
    let sandbox = sandbox(Config {
        cap: 5,
        ..taking(5)
    });
    let mut urls = pages_of(&["bypath", "changing", "easing"], 150);
    urls.extend((0..150).map(|n| format!("https://bypath.example/blog/{n}")));
    let user = User::of(sandbox.url()).listing(&urls);
    user.run(RUN).expect(0);
    let least = 150 * 5 + 150 + (50 + 100 * 5) + (50 * 5 + 100);
    assert!(
        sandbox.bill().credits <= least * 11 / 10,
        "{}",
        sandbox.bill().credits
    );
}

#[test]
fn pages_that_fell_short_earlier_climb_on_from_what_was_bought() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&pages_of(&["plain", "render", "lazy", "both"], 6));
    user.run("run urls.txt --select price=.price")
        .expect(1)
        .says("--escalate");
    user.run(&format!("{RUN}=render")).expect(1).says("18 ok");
    assert!(sandbox.bill().urls.values().all(|url| {
        url.tiers
            .iter()
            .all(|tier| ["plain", "render"].contains(tier))
    }));
    user.run(RUN).expect(0);
    assert_no_tier_was_bought_twice(&sandbox.bill());
    assert_eq!(
        sandbox.bill().urls["https://plain.example/p/0"].tiers,
        ["plain"]
    );
}

#[test]
fn kills_and_a_cap_never_buy_a_tier_twice() {
    let sandbox = sandbox(Config {
        cap: 8,
        ..taking(15)
    });
    let shops: Vec<_> = (0..40).map(|n| format!("{}{n}", SHOPS[n % 8])).collect();
    let user = User::of(sandbox.url()).listing(&pages_of(
        &shops.iter().map(String::as_str).collect::<Vec<_>>(),
        4,
    ));
    user.run(&format!("{RUN} --max-spend 120credits")).expect(4);
    assert!(sandbox.bill().credits <= 120);
    for _ in 0..4 {
        let before = sandbox.bill().requests;
        let _killed = user.start(RUN);
        until(|| sandbox.bill().requests >= before + 25);
    }
    user.run(RUN);
    assert_no_tier_was_bought_twice(&sandbox.bill());
    let outcomes = user.outcomes("out.jsonl");
    assert!(
        count(&outcomes, "ok") >= 160 - 4 * 8 && count(&outcomes, "failed") == 0,
        "{outcomes:?}"
    );
}

#[test]
fn a_hopeless_site_and_a_wrong_selector_cost_little_and_nothing_more_on_a_rerun() {
    let hopeless = sandbox(taking(5));
    let user = User::of(hopeless.url()).listing(&pages_of(&["hopeless"], 500));
    user.run(RUN).expect(4).says("HOST_PAUSED");
    assert!(
        hopeless.bill().credits <= 250,
        "{}",
        hopeless.bill().credits
    );

    let sandbox = sandbox(taking(5));
    let user = User::of(sandbox.url()).listing(&pages_of(&["a", "b", "c", "d", "lazy"], 100));
    let wrong = "run urls.txt --select price=.cost --escalate";
    user.run(wrong).expect(1).says("500 parse_failed");
    let spent = sandbox.bill().credits;
    assert!(spent <= 700, "{spent}");
    user.run(wrong).expect(1);
    assert_eq!(sandbox.bill().credits, spent);
    // The right selector is free where the stored pages have the field, and climbs where they do not.
    user.run(RUN).expect(0);
    assert!(sandbox.bill().credits - spent <= 500);
}

#[test]
fn sold_out_products_stop_climbing_and_keep_their_pages() {
    let sandbox = sandbox(Config {
        cap: 5,
        ..taking(2)
    });
    let urls = pages_of(&["shop"], 200);
    for url in urls.iter().skip(9).step_by(10) {
        sandbox.set_html(url, "<h1>Kettle</h1><p>This product is sold out.");
    }
    let user = User::of(sandbox.url()).listing(&urls);
    user.run(RUN).expect(1).says("180 ok, 20 parse_failed");
    assert!(sandbox.bill().credits <= 215, "{}", sandbox.bill().credits);
}

#[test]
fn one_page_climbs_by_its_verdict_and_a_post_or_a_doubt_never_does() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    for (url, flags, code, tiers) in [
        ("render.example/1", "", 0, &["plain", "render"][..]),
        (
            "both.example/1",
            "",
            0,
            &["plain", "auto", "render+premium"],
        ),
        ("stealthy.example/1", "", 0, &["plain", "auto", "premium"]),
        ("guarded.example/1", "", 0, &["auto"]),
        (
            "plain.example/1",
            "--require .cost",
            1,
            &["plain", "render"],
        ),
        (
            "both.example/2",
            "--render",
            0,
            &["render", "render+premium"],
        ),
        ("render.example/2", "-d a=1", 0, &["plain"]),
        ("render.example/?sandbox=drop", "", 1, &["plain"]),
        ("render.example/?sandbox=404", "", 1, &["plain"]),
    ] {
        let url = format!("https://{url}");
        let before = sandbox.bill().credits;
        let record = user
            .run(&format!("fetch {url} --escalate --json {flags}"))
            .expect(code)
            .json();
        assert_eq!(sandbox.bill().urls[&url].tiers, tiers, "{url}");
        assert_eq!(
            credits(&record["charge"]),
            sandbox.bill().credits - before,
            "{url}"
        );
    }
    let capped = user
        .run("fetch https://both.example/3 --escalate --json --max-spend 3credits")
        .expect(4)
        .json();
    assert!(
        capped["body"].as_str().unwrap().contains("Just a moment")
            && credits(&capped["charge"]) == 1
    );
}

#[test]
fn it_climbs_across_providers_by_price() {
    let dear = sandbox(Config::default());
    let site = replay([Act::answer(
        200,
        &[("content-type", "text/html")],
        "<div id=root></div><script src=a.js></script>",
    )]);
    let user = User::of(dear.url());
    let url = format!("{}/p/7", site.url().trim_end_matches('/'));
    let record = user
        .run(&format!(
            "fetch {url} --provider direct,zenrows --escalate --json"
        ))
        .expect(0)
        .json();
    assert_eq!(
        (&record["provider"], &record["tier"]),
        (&json!("zenrows"), &json!("render"))
    );
    assert_eq!(dear.bill().credits, 5);

    // Without it nothing dearer is bought, but a free provider's bad page still fails over.
    let record = user
        .run(&format!("fetch {url} --provider direct,zenrows --json"))
        .expect(0)
        .json();
    assert_eq!(
        (&record["provider"], &record["tier"]),
        (&json!("zenrows"), &json!("plain"))
    );
}

#[test]
fn the_gateway_and_mcp_climb_and_learn() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    let (_server, gateway, _) = user.serve("serve --escalate");
    for url in pages_of(&["render"], 4) {
        let (status, headers, _) = http(|client| client.get(through(&gateway, &url)));
        assert!(
            status == 200
                && headers["x-surefetch-verdict"] == "ok"
                && headers["x-surefetch-tier"] == "render"
        );
    }
    assert_eq!(sandbox.bill().credits, 1 + 4 * 5);

    let mut mcp = Mcp::start(&user, "");
    let url = "https://render.example/q/1";
    let (head, result) = mcp.call("fetch", json!({"url": url}));
    assert!(head["error"]["code"] == "EMPTY_PAGE" && result.to_string().contains("escalate"));
    for _ in 0..2 {
        assert_eq!(
            mcp.call("fetch", json!({"url": url, "escalate": true})).0["outcome"],
            "ok"
        );
    }
    assert_eq!(sandbox.bill().urls[url].tiers, ["plain", "render"]);

    let (job, _) = mcp.call(
        "start_job",
        json!({"urls": pages_of(&["premium"], 3), "max_spend": "200credits", "escalate": true}),
    );
    until(|| mcp.call("job_status", json!({"job_id": job["job_id"]})).0["outcomes"]["ok"] == 3);
}

#[test]
fn pages_that_went_without_get_their_turn_once_a_climb_pays() {
    let sandbox = sandbox(Config {
        cap: 5,
        ..taking(2)
    });
    let urls = pages_of(&["shop"], 120);
    let lazy = pages_of(&["lazy"], 120);
    // Six sites have no prices at all, and use up the job's patience before the one that needs a browser.
    let priceless: Vec<_> = (0..6).map(|n| format!("https://a{n}.example/")).collect();
    for url in &priceless {
        sandbox.set_html(url, "<h1>About us</h1><p>We sell nothing here.");
    }
    let user = User::of(sandbox.url()).listing(&[priceless, lazy, urls].concat());
    user.run(&format!("{RUN} --concurrency 1"))
        .expect(1)
        .says("240 ok, 6 parse_failed");
    assert_no_tier_was_bought_twice(&sandbox.bill());
}

#[test]
fn a_tier_that_is_refused_is_passed_over() {
    let refusal = Act::answer(400, &[], r#"{"code":"REQS004"}"#);
    let server = replay([
        page("<div id=px-captcha></div>"),
        refusal,
        page("<b class=price>9</b>"),
    ]);
    let record = User::of(server.url())
        .run(&format!("fetch {URL} --escalate --json"))
        .expect(0)
        .says("refused the tier auto")
        .json();
    assert_eq!(record["tier"], "premium");
}

#[test]
fn a_lost_climb_keeps_the_sound_page_and_is_sent_again_only_when_asked() {
    let priceless = || page("<h1>Kettle</h1><p>The price is on its way.");
    let server = replay([priceless(), Act::Reset, page("<b class=price>9</b>")]);
    let user = User::of(server.url()).listing(&[URL]);
    for _ in 0..2 {
        user.run(RUN).expect(1).says("1 parse_failed");
    }
    user.run(&format!("{RUN} --resend-unconfirmed")).expect(0);
    assert_eq!(user.records("out.jsonl")[0]["tier"], "render");
}
