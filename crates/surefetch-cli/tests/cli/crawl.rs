//! `run --follow`.

use std::collections::BTreeSet;

use crate::stores::{Place, on_both_stores};
use crate::support::*;

on_both_stores!(
    one_command_gets_a_whole_shop_through_two_kills,
    a_kill_loses_no_link_and_buys_nothing_twice,
    other_rules_work_from_the_stored_pages,
    a_daily_crawl_tells_new_and_gone_products,
    a_redirect_makes_two_urls_one_page,
);

const SHOP: &str = "https://shop.example";
const PRODUCTS: &str = "--follow a --match /p/ --select price=.price -o out.jsonl";

/// A site of these pages, each with links to the paths that follow its own. Any other is a product with no links of note.
fn site(sandbox: &Sandbox, pages: &[&str]) {
    for page in pages {
        let mut paths = page.split(' ');
        let own = paths.next().unwrap();
        let links: String = paths
            .map(|path| format!("<a href='{path}'>A link</a>"))
            .collect();
        sandbox.set_html(
            &format!("{SHOP}{own}"),
            &format!("<h1>A page of the shop</h1><p class=price>9.90</p><main>{links}</main>"),
        );
    }
}

fn bought(sandbox: &Sandbox) -> String {
    let urls = sandbox.bill().urls.into_iter();
    let paths = urls.flat_map(|(url, bill)| vec![url.replace(SHOP, ""); bill.purchases as usize]);
    Vec::from_iter(paths).join(" ")
}

fn paths(user: &User) -> String {
    let records = user.records("out.jsonl");
    Vec::from_iter(
        records
            .iter()
            .map(|record| record["url"].as_str().unwrap().replace(SHOP, "")),
    )
    .join(" ")
}

/// The numbers of the mall's products that are `ok`. None may come twice.
fn products(user: &User) -> BTreeSet<u32> {
    let mut numbers = BTreeSet::new();
    for record in user
        .records("out.jsonl")
        .iter()
        .filter(|record| record["outcome"] == "ok")
    {
        let (_, rest) = record["final_url"]
            .as_str()
            .unwrap()
            .split_once("/p/")
            .unwrap();
        assert!(
            numbers.insert(rest.split('?').next().unwrap().parse().unwrap()),
            "{record}"
        );
    }
    numbers
}

fn kill_twice(user: &User, sandbox: &Sandbox, job: &Place, command: &str) {
    for credits in [300, 1500] {
        let mut run = user.start(command);
        until(|| sandbox.bill().credits >= credits);
        run.signal("KILL");
        run.wait();
        job.outlive_the_lease();
    }
}

fn one_command_gets_a_whole_shop_through_two_kills(job: &Place) {
    let sandbox = sandbox(Config {
        cap: 20,
        ..taking(5)
    });
    let user = User::of(sandbox.url());
    let command = format!(
        "run https://mall4000.example {PRODUCTS} --max-spend 5000credits --resend-unconfirmed --lease 1s --job {job}"
    );
    kill_twice(&user, &sandbox, job, &command);
    user.run(&command)
        .expect(0)
        .says("4000 rows: 4000 ok")
        .says("that robots.txt disallows")
        .says("led nowhere new, which no --match names, such as <https://www.mall4000.example/calendar?month=")
        .says("1 other site, such as <https://social.example/mall>")
        .says("1 kind of file");
    assert_eq!(products(&user), (1..=4000).collect());

    let distinct_pages = 4000 + 200 + ["/", "/about", "/calendar", "/robots.txt"].len() as u64;
    let bill = sandbox.bill();
    assert!(
        bill.credits * 100 <= distinct_pages * 102,
        "{}",
        bill.credits
    );
    assert!(!bill.urls.keys().any(|url| {
        ["sort=", "/cart", ".pdf", "social"]
            .iter()
            .any(|part| url.contains(part))
    }));
    user.run(&command).expect(0).says("Nothing was fetched");
    assert_eq!(sandbox.bill().credits, bill.credits);
}

fn a_kill_loses_no_link_and_buys_nothing_twice(job: &Place) {
    let sandbox = sandbox(taking(5));
    let user = User::of(sandbox.url());
    let command =
        format!("run https://mall2000.example {PRODUCTS} --max-pages 9999 --lease 1s --job {job}");
    kill_twice(&user, &sandbox, job, &command);
    user.run(&command).expect(1).says("--resend-unconfirmed");
    assert_eq!(sandbox.bill().paid_twice(), [""; 0]);
    user.run(&format!("{command} --resend-unconfirmed"))
        .expect(0);
    assert_eq!(products(&user), (1..=2000).collect());
}

#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn a_fleet_shares_one_crawl() {
    let _shared = crate::stores::SERVER.read();
    let sandbox = sandbox(taking(20));
    let user = User::of(sandbox.url());
    let job = Place::in_postgres();
    let first = user.start(&format!(
        "run https://mall2000.example {PRODUCTS} --max-pages 9999 --job {job}"
    ));
    until(|| sandbox.bill().credits > 0);
    for joiner in [(); 2].map(|()| user.start(&format!("run --job {job}"))) {
        joiner.wait().expect(0).says("This run fetched");
    }
    first.wait().expect(0);
    assert_eq!(products(&user), (1..=2000).collect());
    assert_eq!(sandbox.bill().paid_twice(), [""; 0]);
}

fn other_rules_work_from_the_stored_pages(job: &Place) {
    let sandbox = sandbox(Config::default());
    site(
        &sandbox,
        &[
            "/ /c/1 /c/2",
            "/c/1 /p/1?utm_source=a /p/2 /c/3",
            "/c/2 /p/1 /p/3#top",
            "/c/3 /p/4",
            "/p/1?utm_source=a",
            "/p/1",
            "/p/2",
            "/p/3",
            "/p/4",
        ],
    );
    let user = User::of(sandbox.url());
    let run = |rules: &str| {
        user.run(&format!(
            "run {SHOP} -o out.jsonl --concurrency 1 --max-spend 99credits --job {job} {rules}"
        ))
    };
    run("--follow main --match /p/.$ --max-depth 2")
        .expect(0)
        .says("1 link past --max-depth, such as <https://shop.example/p/4>");
    assert_eq!(
        bought(&sandbox),
        "/ /c/1 /c/2 /c/3 /p/1?utm_source=a /p/2 /p/3 /robots.txt"
    );
    let record = &user.records("out.jsonl")[2];
    assert_eq!(
        (&record["depth"], &record["found_on"]),
        (&json!(2), &json!("https://shop.example/c/2"))
    );

    run("--follow a --match /c/ --max-pages 7")
        .expect(0)
        .says("Nothing was fetched")
        .says("1 link past --max-pages");
    assert_eq!(paths(&user), "/c/1 /c/2 /c/3");
    run("--follow a[href$='2'],a[href$='1']")
        .expect(0)
        .says("Nothing was fetched");
    assert_eq!(paths(&user), "/ /c/1 /c/2 /p/2 /p/1?utm_source=a");
    run("--follow a --match /p/")
        .expect(0)
        .says("fetched 1 page");
    assert_eq!(sandbox.bill().credits, 9);

    user.run(&format!("export {job} -o out.csv")).expect(0);
    let csv = user.read("out.csv");
    assert!(
        csv.lines().next().unwrap().ends_with(",depth,found_on")
            && csv.trim_end().ends_with(",3,https://shop.example/c/3"),
        "{csv}"
    );
}

fn a_daily_crawl_tells_new_and_gone_products(job: &Place) {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    site(&sandbox, &["/p/1", "/p/2", "/p/3"]);
    let day = |home: &str, exit: i32| {
        site(&sandbox, &[home]);
        let before = sandbox.bill().credits;
        user.run(&format!(
            "run {SHOP} {PRODUCTS} --every 1d --max-spend 9credits --job {job}"
        ))
        .expect(exit);
        let changes = json_lines(&user.run(&format!("diff {job}")).expect(0).stdout);
        let changes = changes.iter().map(|line| {
            format!(
                "{} {}",
                line["change"].as_str().unwrap(),
                line["url"].as_str().unwrap().replace(SHOP, "")
            )
        });
        job.let_hours_pass(24);
        (
            Vec::from_iter(changes).join(", "),
            sandbox.bill().credits - before,
        )
    };
    assert_eq!(day("/ /p/1 /p/2", 0), ("new /p/1, new /p/2".into(), 4));
    sandbox.set_step(&format!("{SHOP}/p/2"), surefetch_sandbox::Step::NotFound);
    assert_eq!(day("/ /p/1 /p/3", 1), ("gone /p/2, new /p/3".into(), 5));
    assert_eq!(
        day("/ /p/1 /p/3", 1),
        (String::new(), 4),
        "nothing links to it, so it is not bought"
    );
    sandbox.set_step(&format!("{SHOP}/p/2"), surefetch_sandbox::Step::Ok);
    assert_eq!(day("/ /p/1 /p/2 /p/3", 0), ("back /p/2".into(), 5));
}

fn a_redirect_makes_two_urls_one_page(job: &Place) {
    let sandbox = sandbox(Config::default());
    site(
        &sandbox,
        &[
            "/ /p/1 /old/1 /old/2 /p/3 /p/4 /c",
            "/c /p/2",
            "/p/1",
            "/p/2",
            "/sold-out",
        ],
    );
    for (from, to) in [
        ("/old/1", "/p/1"),
        ("/old/2", "/p/2"),
        ("/p/3", "/sold-out"),
        ("/p/4", "/sold-out"),
    ] {
        sandbox.set_redirect(&format!("{SHOP}{from}"), &format!("{SHOP}{to}"));
    }
    let user = User::of(sandbox.url());
    for most in [98, 99] {
        user.run(&format!(
            "run {SHOP} {PRODUCTS} --max-pages {most} --concurrency 1 --job {job}"
        ))
        .expect(0);
        let mut records: Vec<_> = paths(&user).split(' ').map(String::from).collect();
        records.sort();
        assert_eq!(records, ["/old/2", "/p/1", "/p/3", "/p/4"]);
        assert_eq!(
            bought(&sandbox),
            "/ /c /old/1 /old/2 /p/1 /p/3 /p/4 /robots.txt"
        );
    }
}

#[test]
fn a_crawl_needs_a_limit_and_sound_rules() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    user.run(&format!("run {SHOP} --follow a"))
        .expect(2)
        .says("give --max-pages or --max-spend");
    user.run(&format!("run {SHOP} --follow a[ --max-pages 5"))
        .expect(2)
        .says("a[");
    user.run(&format!("run {SHOP} --follow a --match ( --max-pages 5"))
        .expect(2)
        .says("pattern is not valid");
    user.run(&format!("run {SHOP} --follow a --format pdf --max-pages 5"))
        .expect(2)
        .says("GETs of HTML");
    user.run(&format!("run {SHOP} --follow a --max-pages 50 --dry-run"))
        .expect(0)
        .says("50 credits");
    assert_eq!(sandbox.bill().requests, 0);
    user.run(&format!(
        "run {SHOP} --follow a.none --match /p/ --max-pages 5"
    ))
    .expect(1)
    .says("No page got a record");
    user.run("run https://mall.example --follow a --max-spend 30credits")
        .expect(4)
        .says("SPEND_CAP");
    assert_eq!(sandbox.bill().credits, 1 + 30);
}

#[test]
fn robots_txt_holds_for_found_links_and_no_word_from_it_means_wait() {
    let sandbox = sandbox(Config::default());
    site(
        &sandbox,
        &[
            "/ /a /b /c?utm_source=x",
            "/a",
            "/b",
            "/c",
            "/c?utm_source=x",
        ],
    );
    let robots = format!("{SHOP}/robots.txt");
    sandbox.set_html(
        &robots,
        "User-agent: *\nDisallow: /$\nDisallow: /a\nDisallow: /*?",
    );
    sandbox.set_step(&robots, surefetch_sandbox::Step::Blocked);
    let user = User::of(sandbox.url());
    let run = |more: &str| {
        user.run(&format!(
            "run {SHOP} --follow a --max-pages 9 --retries 0 -o out.jsonl {more}"
        ))
    };
    run("")
        .expect(1)
        .says("3 links whose robots.txt has not been read");
    sandbox.set_step(&robots, surefetch_sandbox::Step::Ok);
    run("")
        .expect(0)
        .says("1 link that robots.txt disallows, such as <https://shop.example/a>");
    assert_eq!(paths(&user), "/ /b /c");
    run("--ignore-robots").expect(0);
    assert_eq!(bought(&sandbox), "/ /a /b /c /robots.txt");

    sandbox.set_step(&robots, surefetch_sandbox::Step::NotFound);
    run("--job other").expect(0).says("4 ok");
}

#[test]
fn a_changed_robots_txt_holds_from_the_next_command() {
    let sandbox = sandbox(Config::default());
    site(&sandbox, &["/ /a /b", "/a", "/b"]);
    let user = User::of(sandbox.url());
    let run = |more: &str| {
        user.run(&format!(
            "run {SHOP} --follow a --max-pages 9 -o out.jsonl {more}"
        ))
        .expect(0)
    };
    run("");
    sandbox.set_html(&format!("{SHOP}/robots.txt"), "User-agent: *\nDisallow: /a");
    run("--refresh-older-than 0");
    run("").says("Nothing was fetched");
    assert_eq!(paths(&user), "/ /b");
}

#[test]
fn queries_that_lead_somewhere_earn_more_and_a_shorter_way_counts() {
    let sandbox = sandbox(Config::default());
    let categories: String = (0..70).map(|id| format!(" /list?id={id}")).collect();
    site(&sandbox, &[&format!("/{categories}")]);
    for id in 0..70 {
        site(
            &sandbox,
            &[&format!("/list?id={id} /p/{id}"), &format!("/p/{id}")],
        );
    }
    let user = User::of(sandbox.url());
    user.run(&format!("run {SHOP} {PRODUCTS} --max-pages 999"))
        .expect(0)
        .says("70 rows: 70 ok");

    let slow = "/slow?sandbox=503:1,ok";
    site(
        &sandbox,
        &[
            &format!("/start {slow} /1"),
            "/1 /2",
            "/2 /3",
            &format!("{slow} /3"),
            "/3 /p/1",
        ],
    );
    user.run(&format!(
        "run {SHOP}/start {PRODUCTS} --max-pages 999 --max-depth 3"
    ))
    .expect(0)
    .says("1 row: 1 ok");
    assert_eq!(user.records("out.jsonl")[0]["depth"], 3);
}

#[test]
fn listings_need_no_fields_and_links_take_over_their_rows_options() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    user.run(&format!(
        "run https://mall40.example {PRODUCTS} --require .price --escalate --max-pages 999"
    ))
    .expect(0)
    .says("40 ok");
    assert!(
        sandbox
            .bill()
            .urls
            .values()
            .all(|url| url.tiers == ["plain"])
    );

    site(&sandbox, &["/ /p/1", "/p/1"]);
    user.write("shops.csv", format!("name,url,render\nA,{SHOP}/,yes\n"));
    user.run(&format!(
        "run shops.csv {PRODUCTS} --row-option render --max-pages 9"
    ))
    .expect(0)
    .says("1 ok");
    let bill = sandbox.bill();
    assert_eq!(
        ["/p/1", "/robots.txt"].map(|path| bill.urls[&format!("{SHOP}{path}")].tiers[0]),
        ["render", "plain"]
    );
}

#[test]
fn an_mcp_job_follows_links_and_gives_a_compact_table() {
    let sandbox = sandbox(Config::default());
    sandbox.set_step(
        "https://www.mall47.example/p/5",
        surefetch_sandbox::Step::NotFound,
    );
    let user = User::of(sandbox.url());
    let mut mcp = Mcp::start(&user, "");
    let crawl = json!({"urls": ["https://mall47.example"], "follow": ["a.category", "a.next", ".product"], "match": "/p/", "select": ["price=.price"], "max_spend": "99credits"});
    let id = mcp.call("start_job", crawl).0["job_id"].take();
    until(|| mcp.call("job_status", json!({"job_id": id})).0["state"] == "finished");

    let table = mcp
        .call("job_results", json!({"job_id": id, "compact": true}))
        .0;
    assert_eq!(table["columns"], json!(["row", "url", "outcome", "price"]));
    assert!(
        table["rows"].as_array().unwrap().len() == 47 && table.to_string().len() < 3000,
        "{table}"
    );
    let failed = mcp
        .call(
            "job_results",
            json!({"job_id": id, "compact": true, "outcome": ["failed", "parse_failed"]}),
        )
        .0;
    assert_eq!(
        failed["rows"],
        json!([[5, "https://www.mall47.example/p/5", "failed: RESP002", null]])
    );
    assert!(
        mcp.call("job_results", json!({"job_id": id, "outcome": ["bad"]}))
            .0
            .as_str()
            .unwrap()
            .contains("parse_failed")
    );

    let listed = &mcp.call("list_jobs", json!({})).0["jobs"][0];
    assert_eq!(
        (&listed["job_id"], &listed["outcomes"]),
        (&id, &json!("46 ok, 1 failed"))
    );
}

#[test]
fn pages_that_turn_out_to_be_repeats_count_against_the_limit() {
    let sandbox = sandbox(Config::default());
    let mut pages = vec!["/ /p/1 /c0".to_owned()];
    for n in 0..20 {
        pages.push(format!("/c{n} /old/{n} /c{}", n + 1));
        sandbox.set_redirect(&format!("{SHOP}/old/{n}"), &format!("{SHOP}/p/1"));
    }
    pages.push("/p/1".into());
    site(&sandbox, &Vec::from_iter(pages.iter().map(String::as_str)));
    User::of(sandbox.url())
        .run(&format!(
            "run {SHOP} {PRODUCTS} --max-pages 10 --concurrency 1 --ignore-robots"
        ))
        .expect(0);
    assert_eq!(sandbox.bill().credits, 10);
}

#[test]
fn headers_do_not_follow_a_seed_to_another_site() {
    for (flags, requests) in [("-H Cookie:login=1", 1), ("", 2)] {
        let sandbox = sandbox(Config::default());
        site(&sandbox, &["/ /p/1", "/p/1"]);
        sandbox.set_redirect("https://moved.example/", &format!("{SHOP}/"));
        User::of(sandbox.url())
            .run(&format!("run https://moved.example/ --follow a --max-pages 9 --ignore-robots -o out.jsonl {flags}"))
            .expect(0);
        assert_eq!(sandbox.bill().requests, requests, "{flags}");
    }
}

#[test]
fn an_empty_robots_txt_is_bought_at_one_tier() {
    let sandbox = sandbox(Config::default());
    site(&sandbox, &["/ /p/1", "/p/1"]);
    sandbox.set_html(&format!("{SHOP}/robots.txt"), "");
    User::of(sandbox.url())
        .run(&format!("run {SHOP} {PRODUCTS} --max-pages 9 --escalate"))
        .expect(0);
    assert_eq!(sandbox.bill().credits, 3);
}
