//! `zenrows`: usage, prepared domains, Batch and Crawl.

use std::time::Duration;

use crate::support::*;

fn id_of(ran: &Ran) -> String {
    ran.text().lines().next().unwrap().into()
}

#[test]
fn usage_and_preparing_a_domain() {
    let sandbox = sandbox(Config {
        balance: Some(100),
        ..Config::default()
    });
    let user = User::of(sandbox.url());
    user.run("extract https://unprepared.example/p/1")
        .expect(1)
        .says("surefetch zenrows prepare unprepared.example");
    user.run("zenrows domain unprepared.example")
        .expect(1)
        .says("not_found");
    user.run("zenrows prepare unprepared.example --url https://unprepared.example/p/1 --wait")
        .expect(0)
        .says("ready");
    assert!(
        user.run("extract https://unprepared.example/p/1")
            .expect(0)
            .json()["parsed"]["price"]
            .is_string()
    );
    user.run("zenrows usage")
        .expect(0)
        .says("1 of 100 used, 99 left")
        .says("Concurrency: 40");
}

#[test]
fn a_batch_is_priced_submitted_once_and_downloaded_as_records() {
    let sandbox = sandbox(Config::default());
    let (user, list) = (User::of(sandbox.url()), urls(60));
    let rows: String = list
        .iter()
        .chain(&list[..1])
        .enumerate()
        .map(|(n, url)| format!("{n:03};{url}\n"))
        .collect();
    user.write("list.csv", format!("sku;link\n{rows}"));
    user.run("zenrows batch submit list.csv --auto --max-spend 1499credits")
        .expect(4)
        .says("1500 credits");
    user.run("zenrows batch submit list.csv --max-spend 0.04usd")
        .expect(4)
        .says("0.042 usd");
    let id = id_of(
        &user
            .run("zenrows batch submit list.csv --wait --max-spend 60credits")
            .expect(0)
            .says("60 successful"),
    );
    assert_eq!(
        id_of(
            &user
                .run("zenrows batch submit list.csv")
                .expect(0)
                .says("--again")
        ),
        id
    );
    assert_eq!(
        user.run("zenrows batch list --json").expect(0).json()["job_id"],
        id
    );

    let results = json_lines(
        &user
            .run(&format!("zenrows batch results {id}"))
            .expect(0)
            .stdout,
    );
    assert!(
        results
            .iter()
            .zip(&list)
            .all(|(record, url)| record["url"] == *url
                && record["outcome"] == "ok"
                && record["body"].is_null())
    );
    user.run(&format!(
        "zenrows batch download {id} -o out.jsonl --input list.csv --select price=.price"
    ))
    .expect(0);
    let records = user.records("out.jsonl");
    assert_eq!(
        (records.len(), &records[60]["input"], &records[60]["fields"]),
        (61, &json!({"sku": "060"}), &records[0]["fields"])
    );
    assert_eq!(
        (
            records[0]["charge"]["credits"].is_null(),
            sandbox.bill().credits
        ),
        (true, 60)
    );
    assert_eq!(
        user.report(&format!("{id}.surefetch"))["charged"],
        json!({"usd": null, "credits": null})
    );
    user.run(&format!("zenrows batch delete {id}")).expect(0);
    user.run(&format!("zenrows batch status {id}"))
        .expect(1)
        .says("not_found");
}

#[test]
fn the_same_command_after_a_crash_sends_the_same_key() {
    let created = Act::answer(201, &[], r#"{"job_id":"J","crawl_id":"J"}"#);
    for (command, listing) in [
        (
            "batch submit urls.txt",
            Some(Act::answer(200, &[], r#"{"jobs":[]}"#)),
        ),
        ("crawl create https://shop.example/", None),
    ] {
        let server = replay(
            [Some(Act::Hang), listing, Some(created.clone())]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>(),
        );
        let user = User::of(server.url()).listing(&[URL]);
        let crashing = user.start(&format!("zenrows {command}"));
        until(|| server.seen().len() == 1);
        drop(crashing);
        assert_eq!(
            id_of(&user.run(&format!("zenrows {command}")).expect(0)),
            "J"
        );
        user.run(&format!("zenrows {command} --again")).expect(0);
        let keys: Vec<_> = server
            .seen()
            .iter()
            .filter_map(|seen| seen.header("idempotency-key").map(String::from))
            .collect();
        assert!(keys.len() == 3 && keys[0] == keys[1] && keys[1] != keys[2]);
    }
}

#[test]
fn retry_never_buys_a_charged_failure_again_by_accident() {
    let sandbox = sandbox(Config {
        balance: Some(3),
        ..Config::default()
    });
    let list = [
        ["404", "blocked,ok", "expired"]
            .map(|step| format!("{URL}?sandbox={step}"))
            .into(),
        urls(3),
    ]
    .concat();
    let user = User::of(sandbox.url()).listing(&list);
    let id = id_of(
        &user
            .run("zenrows batch submit urls.txt --wait")
            .expect(3)
            .says("insufficient_credits"),
    );
    let batch = |command: &str| user.run(&format!("zenrows batch {command} {id}"));
    sandbox.set_balance(None);
    batch("retry")
        .expect(1)
        .says("Rerunning 2 tasks")
        .says("also buying again 1 charged failure");
    batch("wait").expect(1).says("2 tasks failed");
    assert!(sandbox.bill().paid_twice().is_empty());
    batch("retry --include-charged")
        .expect(0)
        .says("This buys again 1 charged failure");
    batch("wait").expect(1);
    batch("retry").expect(0).says("Nothing was rerun");
    assert_eq!(sandbox.bill().paid_twice(), [&list[0]]);
    let records = json_lines(&batch("download").expect(1).says("1 result expired").stdout);
    assert_eq!(
        records[..3]
            .iter()
            .map(|record| &record["error"]["code"])
            .collect::<Vec<_>>(),
        [&json!("RESP002"), &Value::Null, &json!("result_expired")]
    );
}

#[test]
fn wait_says_when_a_run_is_paused_or_stopped_and_the_job_limit_is_not_retried() {
    let sandbox = sandbox(taking(200));
    let user = User::of(sandbox.url()).listing(&urls(500));
    let id = id_of(&user.run("zenrows batch submit urls.txt").expect(0));
    let batch = |command: &str| user.run(&format!("zenrows batch {command} {id}"));
    for code in [0, 0, 3] {
        user.run("zenrows batch submit urls.txt --again")
            .expect(code);
    }
    batch("retry").expect(2).says("has not ended");
    batch("pause").expect(0);
    batch("wait").expect(1).says("paused");
    batch("resume").expect(0);
    batch("wait --deadline 500ms").expect(4);
    batch("stop").expect(0);
    batch("wait").expect(1).says("stopped");
}

#[test]
fn a_download_renews_expired_links_and_resumes() {
    let storage = replay([page("one"), Act::answer(403, &[], "expired"), page("two")]);
    let row = |n| json!({"task_id": n, "url": format!("{URL}{n}"), "status": "successful", "result_url": format!("{}/{n}?sig=1", storage.url())});
    let (job, rows) = (
        Act::answer(200, &[], "{}"),
        Act::answer(
            200,
            &[],
            json!({"results": [row("1"), row("2")]}).to_string(),
        ),
    );
    let api = replay([job.clone(), rows.clone(), rows.clone(), job, rows]);
    let user = User::of(api.url());
    for _ in 0..2 {
        user.run("zenrows batch download J -o out.jsonl").expect(0);
        assert_eq!(
            (user.outcomes("out.jsonl"), storage.seen().len()),
            (vec!["ok".into(); 2], 3)
        );
    }
    assert!(storage.seen().iter().all(|seen| !seen.head.contains(KEY)));
}

#[test]
fn a_download_after_a_new_run_gives_that_runs_pages() {
    let rows = |run| {
        Act::answer(
            200,
            &[],
            json!({"results": [{"task_id": "1", "run_id": run, "url": URL, "status": "successful"}]}).to_string(),
        )
    };
    let job = Act::answer(200, &[], "{}");
    let api = replay([
        job.clone(),
        rows("01A"),
        page("Monday"),
        job,
        rows("01B"),
        page("Tuesday"),
    ]);
    let user = User::of(api.url());
    for day in ["Monday", "Tuesday"] {
        assert_eq!(
            user.run("zenrows batch download J").expect(0).json()["body"],
            day
        );
    }
}

#[test]
fn a_crawl_is_bounded_priced_and_read_as_records() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    user.run("zenrows crawl create https://shop.example/ --max-spend 2499credits")
        .expect(4)
        .says("2500 credits");
    let id = id_of(
        &user
            .run("zenrows crawl create https://shop.example/ --max-pages 29 --format html --wait")
            .expect(0)
            .says("reached max_pages"),
    );
    assert_eq!(
        user.run(&format!("zenrows crawl status {id} --json"))
            .expect(0)
            .json()["max_pages"],
        29
    );
    assert_eq!(
        json_lines(
            &user
                .run(&format!("zenrows crawl results {id}"))
                .expect(0)
                .stdout
        )
        .len(),
        28
    );
    user.run(&format!(
        "zenrows crawl download {id} -o out.csv --select price=.price"
    ))
    .expect(0)
    .says("28 ok");
    user.run("zenrows crawl list").expect(0).says(&id);

    sandbox.set_balance(Some(4));
    let id = id_of(
        &user
            .run("zenrows crawl create https://other.example/ --wait")
            .expect(3)
            .says("insufficient_credits"),
    );
    assert_eq!(
        json_lines(
            &user
                .run(&format!("zenrows crawl results {id}"))
                .expect(3)
                .stdout
        )
        .len(),
        3
    );
}

#[test]
fn stopping_a_crawl_gets_past_crawl_busy() {
    let sandbox = sandbox(Config {
        latency: Duration::from_secs(60),
        ..Config::default()
    });
    let user = User::of(sandbox.url());
    let id = id_of(
        &user
            .run("zenrows crawl create https://shop.example/")
            .expect(0),
    );
    user.run(&format!("zenrows crawl results {id}"))
        .expect(1)
        .says("still running");
    user.run(&format!("zenrows crawl stop {id}"))
        .expect(0)
        .says("stopped (user)");
}

#[test]
fn after_a_late_503_a_stopped_job_is_named_and_can_be_run() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&["https://shop.example/?sandbox=late-503"]);
    let id = id_of(
        &user
            .run("zenrows batch submit urls.txt")
            .expect(1)
            .says("has been stopped"),
    );
    user.run(&format!("zenrows batch retry {id}")).expect(0);
    user.run(&format!("zenrows batch wait {id}")).expect(0);
    assert_eq!(sandbox.bill().credits, 1);
}

#[test]
fn after_a_late_503_that_left_no_job_a_new_key_is_used_once_the_call_has_surely_ended() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&["https://shop.example/?sandbox=late-503-no-job"]);
    for _ in 0..2 {
        user.run("zenrows batch submit urls.txt")
            .expect(1)
            .says("in ten minutes");
    }
    for note in user.path("state/submissions").read_dir().unwrap() {
        let note = std::fs::File::open(note.unwrap().path()).unwrap();
        note.set_modified(std::time::SystemTime::now() - Duration::from_secs(601))
            .unwrap();
    }
    user.run("zenrows batch submit urls.txt --wait").expect(0);
    assert_eq!(sandbox.bill().credits, 1);
}
