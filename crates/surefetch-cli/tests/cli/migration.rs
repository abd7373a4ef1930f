//! Jobs that Surefetch 0.1.0 wrote, in format 1. `fixtures/format-1/make.sh` shows how they came about.

use std::time::Duration;

use crate::stores::{Place, on_both_stores};
use crate::support::*;

on_both_stores!(
    an_old_job_opens_whole,
    nothing_in_an_old_job_is_bought_again,
    a_kill_during_the_migration_loses_nothing
);

/// What 0.1.0 itself made of the job.
struct Old {
    records: Vec<Value>,
    report: Value,
}

fn restore(job: &Place) -> Old {
    let (records, report) = match job {
        Place::File(path) => {
            std::fs::write(path, include_bytes!("fixtures/format-1/eventful.job")).unwrap();
            (
                include_str!("fixtures/format-1/eventful.jsonl"),
                include_str!("fixtures/format-1/eventful.report.json"),
            )
        }
        Place::Postgres { name } => {
            job.execute(
                &include_str!("fixtures/format-1/eventful-postgres.sql")
                    .replace("surefetch_fixture", &format!("surefetch_{name}")),
            );
            (
                include_str!("fixtures/format-1/eventful-postgres.jsonl"),
                include_str!("fixtures/format-1/eventful-postgres.report.json"),
            )
        }
    };
    Old {
        records: json_lines(records.as_bytes()),
        report: serde_json::from_str(report).unwrap(),
    }
}

fn without_tier(mut record: Value) -> Value {
    record.as_object_mut().unwrap().remove("tier").unwrap();
    record
}

fn shop(paths: &[&str]) -> Vec<String> {
    paths
        .iter()
        .map(|path| format!("https://shop.example/{path}"))
        .collect()
}

fn assert_same_books(report: &Value, old: &Value) {
    for member in [
        "requests",
        "retries",
        "errors",
        "latency_ms",
        "charged",
        "charged_failures",
        "unconfirmed",
        "providers",
    ] {
        assert_eq!(report[member], old[member], "{member}");
    }
}

fn an_old_job_opens_whole(job: &Place) {
    let old = restore(job);
    let user = User::without_keys();
    assert_same_books(&user.report(&job.to_string()), &old.report);
    let records = json_lines(&user.run(&format!("export {job} -o -")).expect(1).stdout);
    assert_eq!(records.len(), old.records.len());
    for (record, mut old) in records.into_iter().map(without_tier).zip(old.records) {
        match old["url"].as_str().unwrap().rsplit('/').next().unwrap() {
            // 0.1.0 called these two `ok`, though their refresh had failed.
            "busy?sandbox=ok,503" => old["outcome"] = "stale".into(),
            "gone?sandbox=ok,404" => {
                assert_eq!(
                    json!([record["outcome"], record["error"], record["fields"]]),
                    json!(["failed", old["error"], {}])
                );
                continue;
            }
            // These two are one page now, which shows the newest of its purchases.
            "kept" | "kept#" => {
                assert_eq!(record["outcome"], "ok");
                continue;
            }
            _ => {}
        }
        assert_eq!(record, old);
    }
    let history = json_lines(&user.run(&format!("export {job} -o - --history")).stdout);
    let tiers: Vec<_> = history
        .iter()
        .filter(|record| record["row"] == 1)
        .map(|record| &record["tier"])
        .collect();
    assert_eq!(tiers, ["plain", "render", "premium", "plain"]);
    assert!(
        history
            .iter()
            .any(|record| record["row"] == 3 && record["outcome"] == "ok"),
        "the gone page's copy is kept"
    );
    if let Place::File(_) = job {
        assert_eq!(job.format_version(), 1, "reading changes no file");
    }
}

fn nothing_in_an_old_job_is_bought_again(job: &Place) {
    let old = restore(job);
    let sandbox = sandbox(Config::default());
    let mut user = User::of(sandbox.url());
    let last_list: Vec<_> = old
        .records
        .iter()
        .map(|record| record["url"].as_str().unwrap().to_owned())
        .collect();
    for (list, flags, outcomes, to_buy) in [
        (shop(&["german"]), "--premium --country de", "1 ok", 0),
        (
            shop(&["kept", "dropped-from-list", "rendered"]),
            "",
            "3 ok",
            0,
        ),
        (shop(&["kept", "rendered"]), "--render", "2 ok", 0),
        (
            shop(&["kept", "lost-at-premium?sandbox=drop"]),
            "--premium",
            "1 ok, 1 unconfirmed",
            0,
        ),
        (
            shop(&["lost-at-premium?sandbox=drop"]),
            "",
            "1 unconfirmed",
            0,
        ),
        (last_list, "", "5 ok, 1 stale, 3 failed, 2 unconfirmed", 1),
    ] {
        user = user.listing(&list);
        let run = format!("run urls.txt --job {job} {flags}");
        user.run(&format!("{run} --dry-run"))
            .expect(0)
            .says(&format!("Price of {to_buy} page"));
        user.run(&run).says(&format!(": {outcomes}."));
        assert_eq!(sandbox.bill().requests, to_buy, "{list:?} {flags}");
    }
    assert_eq!(
        (
            job.format_version(),
            sandbox.bill().urls.into_keys().collect()
        ),
        (2, shop(&["unsent"]))
    );

    // The cap still counts what was charged and what is in doubt.
    let spent =
        credits(&old.report["charged"]) + credits(&old.report["unconfirmed"]["possible"]) + 1;
    let user = user.listing(&urls(5));
    user.run(&format!(
        "run urls.txt --job {job} --max-spend {}credits",
        spent + 2
    ))
    .expect(4);
    assert_eq!(sandbox.bill().credits, 1 + 2);
}

fn a_kill_during_the_migration_loses_nothing(job: &Place) {
    let mut old = restore(job);
    // Copies of one page make the migration long enough to be hit.
    const COPIES: u64 = 3000;
    let numbers = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1001 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000 + {COPIES})"
    );
    let (key, with_ids) = match job {
        Place::File(_) => ("randomblob(16)", ""),
        Place::Postgres { .. } => ("decode(md5(n::text), 'hex')", "OVERRIDING SYSTEM VALUE"),
    };
    job.execute(&format!(
        "{numbers} INSERT INTO pages (id, key, host, url, state, stored_at, copies) {with_ids}
             SELECT n, {key}, host, url, state, stored_at, 0 FROM numbers, pages WHERE id = 1;
         {numbers} INSERT INTO bodies (page, ok, summary, size, body)
             SELECT n, ok, summary, size, body FROM numbers, bodies WHERE page = 1;
         {numbers} INSERT INTO tries (id, page, host, provider, is_retry, sent_at, phase, credits)
             SELECT n, n, 'h', 'zenrows', 0, 1, 'answered', '1' FROM numbers;"
    ));
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&shop(&["kept", "dropped-from-list"]));
    let run = format!("run urls.txt --job {job} --lease 1s");

    let mut kills = 0;
    while job.format_version() == 1 {
        assert_eq!(
            job.number("SELECT count(*) FROM bodies WHERE page > 1000"),
            COPIES as i64
        );
        kills += 1;
        let killed = user.start(&run);
        std::thread::sleep(Duration::from_millis(15 * kills * kills));
        drop(killed);
    }
    job.outlive_the_lease();
    user.run(&run).expect(0);
    let report = user.report(&job.to_string());
    assert_eq!(
        credits(&report["charged"]),
        credits(&old.report["charged"]) + COPIES
    );
    assert_eq!(report["unconfirmed"], old.report["unconfirmed"].take());
    assert!(kills > 1 && sandbox.bill().requests == 0);
}

#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn a_job_is_not_migrated_under_workers_of_the_old_version() {
    let _shared = crate::stores::SERVER.read();
    let job = Place::in_postgres();
    restore(&job);
    job.execute(r#"UPDATE job SET shared = '{"workers": {"9": {"lease_ends": 99999999999999}}}'"#);
    User::without_keys()
        .run(&format!("report {job}"))
        .expect(2)
        .says("older Surefetch");
    assert_eq!(job.format_version(), 1);
}

#[test]
fn an_old_practice_job_gives_the_same_records() {
    let user = User::without_keys();
    user.write("job", include_bytes!("fixtures/format-1/practice.job"));
    user.write("list.csv", include_bytes!("fixtures/format-1/practice.csv"));
    let ran = user
        .run("run list.csv --job job -o - --provider sandbox --render --select price=.price")
        .expect(1)
        .says("Nothing was fetched");
    let records: Vec<_> = json_lines(&ran.stdout)
        .into_iter()
        .map(without_tier)
        .collect();
    assert_eq!(
        records,
        json_lines(include_bytes!("fixtures/format-1/practice.jsonl"))
    );
}

#[test]
fn an_old_download_gives_the_same_records_and_resumes() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&shop(&["1", "2?sandbox=404", "3"]));
    user.write("job", include_bytes!("fixtures/format-1/download.job"));
    let id = user
        .run("zenrows batch submit urls.txt --wait --json")
        .stdout;
    let id = json_lines(&id)[0]["job_id"].take();
    let download = format!(
        "zenrows batch download {} --input urls.txt --job job",
        id.as_str().unwrap()
    );
    for command in ["export job", &download] {
        let records: Vec<_> = json_lines(&user.run(&format!("{command} -o -")).expect(1).stdout)
            .into_iter()
            .map(without_tier)
            .collect();
        assert_eq!(
            records,
            json_lines(include_bytes!("fixtures/format-1/download.jsonl")),
            "{command}"
        );
    }
    user.run("run --job job").expect(2).says("bought elsewhere");
}
