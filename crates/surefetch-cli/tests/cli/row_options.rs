//! `run --row-option`.

use crate::stores::{Place, on_both_stores};
use crate::support::*;

on_both_stores!(
    a_post_is_sent_at_most_once_whatever_happens,
    each_row_gets_its_own_tier_and_country
);

fn each_row_gets_its_own_tier_and_country(job: &Place) {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    user.write(
        "rows.csv",
        format!("URL;Land;Render;Premium\n{URL};DE;;1\n{URL};fr;no;TRUE\n{URL};de;;\n{URL}1;;;\n{URL}1;;Yes;\n{URL}2;Germany;;\n{URL}3;;maybe;\n{URL}4;;;\n"),
    );
    let command =
        format!("run rows.csv -o out.jsonl --row-option country=land,render,premium --job {job}");
    user.run(&format!("{command} --dry-run"))
        .expect(0)
        .says("line 7")
        .says("Price of 2 pages at zenrows: 20 credits")
        .says("Price of 1 page at zenrows: 5 credits");
    user.run(&command).expect(1);
    let records = user.records("out.jsonl");
    let tiers = Vec::from_iter(
        records
            .iter()
            .map(|record| record["tier"].as_str().unwrap_or("-")),
    );
    assert_eq!(tiers[3..], ["render", "render", "-", "-", "plain"]);
    assert_eq!(records[5]["error"]["code"], "BAD_OPTION");
    assert_eq!(
        records[6]["error"]["message"],
        "line 8: the row's render must be yes or no"
    );
    assert_eq!(sandbox.bill().credits, 10 + 10 + 5 + 1);
    user.run(&command).expect(1).says("Nothing was fetched");

    user.write(
        "rows.csv",
        format!("URL;Land;Render;Premium\n{URL};de;;1\n{URL};us;;1\n{URL}4;;yes;\n"),
    );
    user.run(&command)
        .expect(0)
        .says("another --country")
        .says("were not rendered");
    assert_eq!(sandbox.bill().credits, 26 + 10 + 5);
}

#[test]
fn a_rows_method_body_and_headers_arrive() {
    let server = replay([page("one"), page("two"), page("three")]);
    let user = User::of(server.url());
    let rows = [
        json!({"url": URL, "body": {"q": "é"}, "headers": {"Content-Type": "application/json", "X-Count": 1}}),
        json!({"url": URL, "body": "q=2", "method": "put", "headers": "X-Count: 2"}),
        json!({"url": URL}),
    ];
    user.write("rows.jsonl", rows.map(|row| format!("{row}\n")).concat());
    user.run("run rows.jsonl --row-option method,body,headers -H X-Count:0 --concurrency 1")
        .expect(0);
    let sent = server.seen().into_iter().map(|seen| {
        let count: String = seen
            .head
            .lines()
            .filter_map(|line| line.strip_prefix("x-count: "))
            .collect();
        format!(
            "{} {} {count}",
            seen.head.split(' ').next().unwrap(),
            String::from_utf8_lossy(&seen.body)
        )
    });
    assert_eq!(
        Vec::from_iter(sent),
        [r#"POST {"q":"é"} 1"#, "PUT q=2 2", "GET  0"]
    );
}

fn a_post_is_sent_at_most_once_whatever_happens(job: &Place) {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    let scripts = [
        "ok",
        "blocked,ok",
        "504,ok",
        "404,ok",
        "reset,ok",
        "hang,ok",
    ];
    let rows = scripts
        .map(|script| format!("{URL}?sandbox={script}\tq=1\n"))
        .concat();
    user.write(
        "rows.tsv",
        format!("url\tbody\n{rows}https://hopeless.example/\tq=1\n"),
    );
    let command = format!("run rows.tsv --row-option body -o out.jsonl --lease 1s --job {job}");
    let mut run = user.start(&command);
    until(|| sandbox.bill().urls.len() == 7);
    run.signal("KILL");
    run.wait();
    job.outlive_the_lease();
    for more in [
        "",
        "--resend-unconfirmed --retry-failed all",
        "--escalate --render",
        "--refresh-older-than 0",
        "--every 1d --premium",
    ] {
        job.let_hours_pass(24);
        user.run(&format!("{command} {more}"))
            .expect(1)
            .says("no option sends them again");
        assert!(
            sandbox.bill().urls.values().all(|url| url.tries == 1),
            "{more}"
        );
    }
}

#[test]
fn a_post_that_never_reached_its_site_is_sent_later_and_then_stays_ok() {
    let sandbox = sandbox(Config {
        balance: Some(0),
        ..Config::default()
    });
    let user = User::of(sandbox.url());
    user.write(
        "rows.csv",
        format!("url,method\n{URL},POST\n{URL}1?sandbox=blocked,POST\n"),
    );
    let command = "run rows.csv --row-option method -o out.jsonl";
    user.run(command).expect(3);
    sandbox.set_balance(None);
    for more in ["", "--refresh-older-than 0", "--require .absent"] {
        user.run(&format!("{command} {more}")).expect(1);
        assert_eq!(user.outcomes("out.jsonl"), ["ok", "failed"]);
    }
    assert!(sandbox.bill().urls.values().all(|url| url.tries == 1));
}

#[test]
fn rows_that_differ_in_such_a_column_stop_the_run_before_it_spends() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    for (column, one, other) in [
        ("Country", "de", "fr"),
        ("method", "GET", "POST"),
        ("BODY", "a", "A"),
        ("Wait for", "", "h1"),
    ] {
        user.write(
            "rows.csv",
            format!("url,{column}\n{URL},{one}\n{URL}1,{other}\n{URL},{other}\n"),
        );
        for command in ["run rows.csv", "run rows.csv --dry-run"] {
            user.run(command)
                .expect(2)
                .says(&format!(
                    "lines 2 and 4 have the same URL and differ in `{column}`"
                ))
                .says("--row-option none");
        }
    }
    let late = (0..1500)
        .map(|n| format!("{}\n", json!({"url": format!("{URL}{n}")})))
        .collect::<String>();
    user.write(
        "late.jsonl",
        format!(
            "{late}{}",
            json!({"url": format!("{URL}0"), "country": "de"})
        ),
    );
    user.run("run late.jsonl")
        .expect(2)
        .says("lines 1 and 1501");
    user.run("run late.jsonl --row-option country --premium --dry-run")
        .expect(0)
        .says("1501 URLs");
    user.run("run rows.csv --row-option colour")
        .expect(2)
        .says("write country");
    user.run("run rows.csv --row-option country")
        .expect(2)
        .says("no column `country`");
    assert_eq!(sandbox.bill().requests, 0);

    user.run("run rows.csv --row-option none")
        .expect(0)
        .says("fetched 2 pages");
    user.write("rows.csv", format!("url,country\n{URL},de\n{URL},DE\n"));
    user.run("run rows.csv")
        .expect(0)
        .says("The column `country` is only data");
}
