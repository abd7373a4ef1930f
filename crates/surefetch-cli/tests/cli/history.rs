//! A job over many days: `--every`, `stale`, `diff`, `--keep` and earlier versions.

use std::collections::BTreeSet;

use surefetch_sandbox::Step;

use crate::stores::{Place, on_both_stores};
use crate::support::*;

on_both_stores!(
    five_days_of_one_cron_line,
    a_failed_day_is_no_change_and_hides_none,
    old_versions_are_pruned_and_said_to_be,
);

/// A shop whose prices the test sets.
struct Shop {
    sandbox: Sandbox,
    urls: Vec<String>,
    /// `None` for a product that is gone.
    prices: Vec<Option<u32>>,
}

impl Shop {
    fn with_products(count: usize) -> Shop {
        let mut shop = Shop {
            sandbox: sandbox(Config {
                cap: 4,
                ..taking(5)
            }),
            urls: urls(count),
            prices: vec![None; count],
        };
        for product in 0..count {
            shop.set(product, Some(100 + product as u32));
        }
        shop
    }

    fn set(&mut self, product: usize, price: Option<u32>) {
        let url = &self.urls[product];
        self.prices[product] = price;
        self.sandbox.set_step(
            url,
            if price.is_some() {
                Step::Ok
            } else {
                Step::NotFound
            },
        );
        // Real pages differ from day to day where no field does.
        let html = format!(
            "<h1>Product {product}</h1><b class=price>{}</b><!-- {} -->",
            price.unwrap_or(0),
            fastrand::u64(..)
        );
        self.sandbox.set_html(url, &html);
    }

    fn user(&self) -> User {
        let user = User::of(self.sandbox.url()).at_noon();
        let rows: String = self
            .urls
            .iter()
            .enumerate()
            .map(|(sku, url)| format!("{sku},{url}\n"))
            .collect();
        user.write("products.csv", format!("sku,url\n{rows}"));
        user
    }

    fn purchases(&self) -> Vec<u32> {
        let bill = self.sandbox.bill();
        self.urls
            .iter()
            .map(|url| bill.urls.get(url).map_or(0, |url| url.purchases))
            .collect()
    }
}

/// Each line of a diff as `sku change field old new`.
fn changes(ran: Ran) -> Vec<String> {
    let words = |line: &Value| {
        [
            &line["input"]["sku"],
            &line["change"],
            &line["field"],
            &line["old"],
            &line["new"],
        ]
        .map(Value::to_string)
    };
    json_lines(&ran.stdout)
        .iter()
        .map(|line| words(line).join(" ").replace('"', ""))
        .collect()
}

fn price_of(record: &Value) -> Option<u32> {
    record["fields"]["price"]
        .as_str()
        .map(|price| price.parse().unwrap())
}

/// What a user of the monitor has been told, worked out from the shop's prices and its bill alone.
struct Monitor<'a> {
    job: &'a Place,
    user: User,
    purchases: Vec<u32>,
    /// What each product's last answered request saw.
    last_seen: Vec<Option<Option<u32>>>,
    last_price: Vec<Option<u32>>,
    days: Vec<Vec<Value>>,
}

impl Monitor<'_> {
    /// Checks a day's output and diff. `unanswered` were paid for today, and never came.
    fn end_day(&mut self, shop: &Shop, unanswered: &BTreeSet<usize>) {
        let records = self.user.records("today.jsonl");
        let purchases = shop.purchases();
        let mut expected = Vec::new();
        for (sku, record) in records.iter().enumerate() {
            let bought_today = purchases[sku] - self.purchases[sku];
            assert!(bought_today <= 1, "product {sku} was bought twice in a day");
            if bought_today == 0 || unanswered.contains(&sku) {
                assert_eq!(
                    (&record["outcome"], price_of(record)),
                    (&json!("stale"), self.last_price[sku]),
                    "{record}"
                );
                continue;
            }
            let price = shop.prices[sku];
            assert_eq!(
                (&record["outcome"], price_of(record)),
                (&json!(if price.is_some() { "ok" } else { "failed" }), price)
            );
            let change = match (self.last_seen[sku].replace(price), price) {
                (None, _) => "new",
                (Some(before), now) if before == now => continue,
                (Some(_), None) => "gone",
                (Some(None), _) => "back",
                (Some(Some(_)), _) => "changed",
            };
            expected.push(format!(
                "{sku} {change} price {} {}",
                json!(self.last_price[sku]),
                json!(price)
            ));
            self.last_price[sku] = price.or(self.last_price[sku]);
        }
        assert_eq!(
            changes(self.user.run(&format!("diff {}", self.job)).expect(0)),
            expected
        );
        self.purchases = purchases;
        self.days.push(records);
        self.job.let_hours_pass(24);
    }
}

fn five_days_of_one_cron_line(job: &Place) {
    const PRODUCTS: usize = 40;
    let mut shop = Shop::with_products(PRODUCTS);
    let cron = format!(
        "run products.csv --job {job} --every 1d --max-spend 40credits --select price=.price -o today.jsonl --lease 1s"
    );
    let mut monitor = Monitor {
        job,
        user: shop.user(),
        purchases: vec![0; PRODUCTS],
        last_seen: vec![None; PRODUCTS],
        last_price: vec![None; PRODUCTS],
        days: Vec::new(),
    };
    let all_answered = BTreeSet::new();

    // Monday: everything is new, and a second start is free.
    monitor.user.run(&cron).expect(0);
    monitor
        .user
        .run(&cron)
        .expect(0)
        .says("the next period begins");
    monitor.end_day(&shop, &all_answered);

    // Tuesday: two prices move, one page changes in nothing that matters, and a product is taken down.
    shop.set(3, Some(90));
    shop.set(17, Some(200));
    shop.set(5, shop.prices[5]);
    shop.set(8, None);
    monitor.user.run(&cron).expect(1).says("39 ok, 1 failed");
    monitor.end_day(&shop, &all_answered);

    // Wednesday: the machine dies with product 20 in flight, and the line is run again.
    shop.set(1, Some(7));
    shop.set(20, Some(55));
    shop.sandbox.set_step(&shop.urls[20], Step::Hang);
    let crashing = monitor.user.start(&cron);
    until(|| shop.purchases()[20] == 3);
    drop(crashing);
    job.outlive_the_lease();
    monitor
        .user
        .run(&cron)
        .expect(1)
        .says("stale (INTERRUPTED)");
    let records = monitor.user.records("today.jsonl");
    let in_flight: BTreeSet<_> = (0..PRODUCTS)
        .filter(|sku| records[*sku]["error"]["code"] == "INTERRUPTED")
        .collect();
    assert!(
        in_flight.contains(&20) && in_flight.len() <= 5,
        "{in_flight:?}"
    );
    monitor.end_day(&shop, &in_flight);

    // Thursday: the product is back and every price has moved. Ten more rows come first and take a part of the cap.
    for product in 0..PRODUCTS {
        shop.set(product, Some(300 + product as u32));
    }
    let list = monitor.user.read("products.csv");
    let more: String = (0..10)
        .map(|n| format!("x{n},https://more.example/{n}\n"))
        .collect();
    monitor.user.write("products.csv", format!("{list}{more}"));
    monitor
        .user
        .run(&cron)
        .expect(4)
        .says("40 ok, 10 stale")
        .says("0 pending and 10 not refreshed");
    monitor.user.write("products.csv", list);
    monitor.user.run(&cron).expect(4).says("30 ok, 10 stale");
    monitor.end_day(&shop, &all_answered);

    // Friday: the ten that were left out catch up.
    monitor.user.run(&cron).expect(0);
    monitor.end_day(&shop, &all_answered);
    assert_eq!(monitor.last_price, shop.prices);

    let report = monitor.user.report(&job.to_string());
    let charged = credits(&report["charged"]);
    let bill = charged..=charged + credits(&report["unconfirmed"]["possible"]);
    assert!(bill.contains(&shop.sandbox.bill().credits) && report["runs"] == 5);
    check_earlier_days(&monitor);
}

/// Every day can still be read as it stood.
fn check_earlier_days(
    Monitor {
        job, user, days, ..
    }: &Monitor<'_>,
) {
    let essence = |records: &[Value]| -> Vec<_> {
        let members = ["outcome", "fields", "request_id", "error"];
        records
            .iter()
            .map(|record| members.map(|member| record[member].clone()))
            .collect()
    };
    for (days_ago, records) in (1..).zip(days.iter().rev()) {
        let then = json_lines(
            &user
                .run(&format!("export {job} -o - --as-of {days_ago}d"))
                .stdout,
        );
        assert_eq!(essence(&then), essence(records), "{days_ago} days ago");
    }
    user.run(&format!("export {job} -o - --as-of 6d"))
        .expect(2)
        .says("first run");

    let history = json_lines(
        &user
            .run(&format!("export {job} -o - --history"))
            .expect(0)
            .stdout,
    );
    for sku in 0..days[0].len() {
        let versions = history.iter().filter(|record| record["row"] == sku + 1);
        let good_days = days
            .iter()
            .map(|day| &day[sku])
            .filter(|record| record["outcome"] == "ok");
        assert_eq!(
            versions.map(price_of).collect::<Vec<_>>(),
            good_days.map(price_of).collect::<Vec<_>>()
        );
    }
    let since_monday = changes(user.run(&format!("diff {job} --since 5d")).expect(0));
    assert_eq!(
        (since_monday.len(), since_monday[3].as_str()),
        (40, "3 changed price 103 303")
    );
}

fn a_failed_day_is_no_change_and_hides_none(job: &Place) {
    let mut shop = Shop::with_products(4);
    let user = shop.user();
    let day = || {
        let run = user.run(&format!("run products.csv --job {job} --every 1d --retries 0 --select title=h1 --select price=.price -o -"));
        let diff = user.run(&format!("diff {job}")).expect(0);
        job.let_hours_pass(24);
        (json_lines(&run.stdout), diff)
    };
    day();

    shop.sandbox.set_step(&shop.urls[0], Step::Blocked);
    shop.sandbox.set_step(&shop.urls[1], Step::Drop);
    shop.sandbox
        .set_html(&shop.urls[2], "<h1>Just a moment...</h1>");
    let (records, diff) = day();
    let seen: Vec<_> = records
        .iter()
        .map(|record| json!([record["outcome"], record["error"]["code"], price_of(record)]))
        .collect();
    let expected = json!([
        ["stale", "RESP001", 100],
        ["stale", "CONNECTION_LOST", 101],
        ["parse_failed", "SELECTOR_MISSED", null],
        ["ok", null, 103]
    ]);
    assert_eq!(json!(seen), expected);
    assert!(records[0]["fetched_at"].as_str() < records[3]["fetched_at"].as_str());
    assert!(changes(diff.says("2 not compared").says("lacks a field")).is_empty());
    let kept = user.run(&format!("export {job} -o - --as-of 2d")).expect(0);
    assert_eq!(
        price_of(&json_lines(&kept.stdout)[2]),
        Some(102),
        "the challenge page replaced nothing"
    );

    shop.set(0, Some(1));
    shop.set(1, Some(101));
    shop.set(2, Some(3));
    assert_eq!(
        changes(day().1),
        ["0 changed price 100 1", "2 changed price 102 3"]
    );
    user.run(&format!("diff {job} -o changes.csv")).expect(0);
    assert_eq!(
        user.read("changes.csv").lines().take(2).collect::<Vec<_>>(),
        [
            "sku,url,change,field,old,new",
            "0,https://shop0.example/p/0,changed,price,100,1"
        ]
    );
    assert_eq!(
        changes(user.run(&format!("diff {job} --select cost=b"))),
        ["0 changed cost 100 1", "2 changed cost 102 3"]
    );
}

fn old_versions_are_pruned_and_said_to_be(job: &Place) {
    let mut shop = Shop::with_products(2);
    let user = shop.user();
    for (price, flags) in [(1, "--keep 2"), (2, ""), (3, ""), (4, "")] {
        shop.set(0, Some(price));
        user.run(&format!(
            "run products.csv --job {job} --every 1d --select price=.price {flags}"
        ))
        .expect(0);
        job.let_hours_pass(24);
    }
    assert_eq!(
        [
            job.number("SELECT count(*) FROM bodies"),
            job.number("SELECT count(*) FROM attempts")
        ],
        [3, 8]
    );

    let history = user
        .run(&format!("export {job} -o - --history"))
        .expect(0)
        .says("2 versions had been pruned");
    assert_eq!(
        json_lines(&history.stdout)
            .iter()
            .filter_map(price_of)
            .collect::<Vec<_>>(),
        [3, 4, 101, 101, 101, 101]
    );
    user.run(&format!("export {job} -o versions/ --history"))
        .expect(0);
    assert_eq!(
        std::fs::read_dir(user.path("versions")).unwrap().count(),
        6 + 1
    );

    let then = json_lines(
        &user
            .run(&format!("export {job} -o - --as-of 4d"))
            .expect(1)
            .says("pruned")
            .stdout,
    );
    assert_eq!(
        json!([
            then[0]["outcome"],
            then[0]["error"]["code"],
            then[1]["outcome"]
        ]),
        json!(["failed", "PRUNED", "ok"])
    );
    assert!(
        changes(
            user.run(&format!("diff {job} --since 4d"))
                .expect(1)
                .says("1 row could not be compared")
        )
        .is_empty()
    );
    assert_eq!(
        changes(user.run(&format!("diff {job}")).expect(0)),
        ["0 changed price 3 4"]
    );
}

#[test]
fn without_selectors_a_change_is_one_of_bytes() {
    let mut shop = Shop::with_products(3);
    let user = shop.user();
    let refresh = "run products.csv --job job --refresh-older-than 1ms";
    user.run(refresh).expect(0);
    assert_eq!(changes(user.run("diff job")).len(), 3);
    shop.set(1, Some(5));
    shop.set(2, None);
    user.run(refresh).expect(1).says("surefetch diff job");
    assert_eq!(
        changes(user.run("diff job")),
        ["1 changed null null null", "2 gone null null null"]
    );
    user.run("diff job -o changes/").expect(2).says("folder");
    user.run("diff job -o products.csv")
        .expect(2)
        .says("would replace");
    user.run("diff job --since 1/2/2027")
        .expect(2)
        .says("2027-01-31");
}

#[test]
fn an_unchanged_page_adds_under_300_bytes_on_each_refresh() {
    const PAGES: u64 = 500;
    const REFRESHES: u64 = 4;
    let sandbox = sandbox(Config {
        page_bytes: 5000,
        ..Config::default()
    });
    let user = User::of(sandbox.url()).listing(&urls(PAGES as usize));
    let mut sizes = Vec::new();
    for _ in 0..=REFRESHES {
        user.run("run urls.txt --job job --refresh-older-than 1ms")
            .expect(0);
        sizes.push(user.path("job").metadata().unwrap().len());
    }
    assert_eq!(sandbox.bill().credits, PAGES * (REFRESHES + 1));
    let added = (sizes[REFRESHES as usize] - sizes[0]) / PAGES / REFRESHES;
    assert!(
        added < 300,
        "{added} bytes a page, from the sizes {sizes:?}"
    );
}

#[test]
fn a_damaged_page_fails_its_own_row() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&urls(3));
    user.run("run urls.txt --job job").expect(0);
    Place::File(user.path("job")).execute(
        "UPDATE bodies SET compressed = (SELECT compressed FROM bodies WHERE id = 2) WHERE id = 1",
    );
    user.run("export job -o out.jsonl")
        .expect(1)
        .says("2 ok, 1 failed");
    assert!(
        user.records("out.jsonl")
            .iter()
            .any(|record| record["error"]["code"] == "DAMAGED" && record["body"].is_null())
    );
}

#[test]
fn a_report_has_each_runs_cost_and_the_words_for_each_code() {
    let sandbox = sandbox(Config::default());
    let user =
        User::of(sandbox.url()).listing(&["https://a.example/", "https://b.example/?sandbox=404"]);
    user.run("run urls.txt")
        .expect(1)
        .says("Hosts at fault: b.example (1).");
    sandbox.set_step("https://b.example/?sandbox=404", Step::Ok);
    user.run("run urls.txt --retry-failed all --refresh-older-than 0")
        .expect(0);

    let report = user.report("urls.txt.surefetch");
    let runs = report["history"].as_array().unwrap();
    let runs = Vec::from_iter(
        runs.iter()
            .map(|run| (run["pages"].as_u64().unwrap(), credits(&run["charged"]))),
    );
    assert_eq!(
        runs.iter().map(|(_, credits)| credits).sum::<u64>(),
        sandbox.bill().credits
    );
    assert_eq!((runs.len(), runs[0]), (2, (1, 2)));
    let shown = user
        .run("report urls.txt.surefetch --html report.html")
        .expect(0)
        .text();
    assert!(
        shown.contains("RESP002 Page not found") || shown.contains("RESP002  Page not found"),
        "{shown}"
    );
    let page = user.read("report.html");
    assert!(
        [
            "<h2>Runs",
            "<h2>Tiers",
            "1 page for 0.0014 usd",
            "Page not found"
        ]
        .iter()
        .all(|part| page.contains(part))
    );
}

#[test]
fn neighbours_share_a_body_and_no_refresh_stores_it_again() {
    let server = replay([page("The very same page")]);
    let user = User::of(server.url()).listing(&urls(4200));
    for _ in 0..2 {
        user.run("run urls.txt --job job --refresh-older-than 0 --concurrency 50")
            .expect(0);
    }
    let job = Place::File(user.path("job"));
    assert_eq!(job.number("SELECT count(*) FROM bodies"), 2);

    // The same bytes are no change, though they are stored twice.
    job.execute("UPDATE attempts SET body = (SELECT max(id) FROM bodies) WHERE run = 2");
    assert!(user.run("diff job").expect(0).stdout.is_empty());
}
