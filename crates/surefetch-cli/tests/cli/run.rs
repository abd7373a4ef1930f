//! `run`: resuming, stopping and spending.

use crate::support::*;

const RUN: &str = "run urls.txt -o out.jsonl --retry-max-wait 1ms";

#[test]
fn the_readmes_first_command_works_and_its_pages_are_never_taken_for_real() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&urls(12));
    user.run(&format!("{RUN} --provider sandbox"))
        .expect(0)
        .says("made up");
    assert_eq!(user.records("out.jsonl")[0]["provider"], "sandbox");
    user.run(&format!("{RUN} --max-spend 0.0084usd")).expect(0);
    assert_eq!(
        (
            sandbox.bill().credits,
            credits(&user.report("urls.txt.surefetch")["charged"])
        ),
        (12, 12)
    );
    user.run(&format!("{RUN} --provider sandbox"))
        .expect(2)
        .says("real pages");
}

#[test]
fn a_summary_ends_with_one_step_and_blames_no_host_for_a_wrong_request() {
    let sandbox = sandbox(taking(20));
    let user = User::of(sandbox.url()).listing(&[
        "https://render.example/p/1",
        "https://cut.example/p/1?sandbox=drop,ok",
        "https://innocent.example/p/1?sandbox=400",
        "nope",
    ]);
    user.run(RUN)
        .expect(1)
        .says("Hosts at fault: cut.example (1), render.example (1).");
    for (flags, step) in [
        ("", "--escalate"),
        ("--escalate", "--resend-unconfirmed"),
        ("--escalate --resend-unconfirmed", "--dry-run"),
    ] {
        let said = user.run(&format!("{RUN} {flags}")).expect(1).stderr;
        let (facts, last) = said.trim_end().rsplit_once('\n').unwrap();
        assert!(last.starts_with("Next: ") && last.contains(step), "{said}");
        assert!(!facts.contains("Next") && !facts.contains(step), "{said}");
    }
}

#[test]
fn every_row_has_a_record_in_order_and_only_passing_failures_are_tried_again() {
    let sandbox = sandbox(taking(20));
    let steps = ["ok", "503,503,503,ok", "404", "400", "drop", "ok"]
        .map(|steps| format!("{URL}?sandbox={steps}"));
    let user = User::of(sandbox.url()).listing(&[&steps[..], &["nope".into()]].concat());
    user.run(RUN)
        .expect(1)
        .says("--resend-unconfirmed")
        .says("3 failed (ERR0001, RESP002, RESP009)")
        .says("RESP002: Page not found")
        .says("Hosts at fault: ");
    assert_eq!(
        user.outcomes("out.jsonl"),
        [
            "ok",
            "failed",
            "failed",
            "failed",
            "unconfirmed",
            "ok",
            "invalid"
        ]
    );
    let records = user.records("out.jsonl");
    assert_eq!(
        records
            .iter()
            .map(|record| credits(&record["charge"]))
            .collect::<Vec<_>>(),
        [1, 0, 1, 0, 1, 0, 0]
    );
    assert_eq!(
        (
            &records[1]["attempts"],
            &records[6]["line"],
            &records[5]["body"]
        ),
        (&json!(3), &json!(7), &records[0]["body"])
    );

    for (flags, more_requests) in [
        ("", 1),
        ("", 0),
        ("--retry-failed free", 1),
        ("--resend-unconfirmed --retries 0", 1),
        ("--retry-failed all", 2),
    ] {
        let before = sandbox.bill().requests;
        user.run(&format!("{RUN} {flags} --dry-run"))
            .expect(0)
            .says(&format!("Price of {more_requests} page"));
        user.run(&format!("{RUN} {flags}")).expect(1);
        assert_eq!(sandbox.bill().requests - before, more_requests, "{flags}");
    }
    assert_eq!(
        user.report("urls.txt.surefetch")["charged"]["usd"],
        sandbox.bill().usd.to_string()
    );
}

#[test]
fn work_is_keyed_on_the_url_and_the_fetch_options_alone() {
    let sandbox = sandbox(Config::default());
    let (user, mut list) = (User::of(sandbox.url()).listing(&urls(10)), urls(12));
    user.run(RUN).expect(0);
    list.reverse();
    list.remove(5);
    let user = user.listing(&list);
    user.run(&format!("{RUN} --select price=.price")).expect(0);
    assert_eq!(
        user.records("out.jsonl")
            .iter()
            .map(|record| record["url"].as_str().unwrap())
            .collect::<Vec<_>>(),
        list
    );
    user.run(&format!("{RUN} --refresh-older-than 7d"))
        .expect(0)
        .says("Nothing was fetched")
        .says("old");
    assert_eq!(sandbox.bill().credits, 12);
    user.run(&format!("{RUN} --refresh-older-than 1ms"))
        .expect(0);
    user.run(&format!("{RUN} --render")).expect(0);
    assert_eq!(sandbox.bill().credits, 12 + 11 + 55);
}

#[test]
fn an_empty_balance_stops_the_job_and_a_top_up_resumes_it() {
    let sandbox = sandbox(Config {
        cap: 5,
        balance: Some(10),
        ..taking(10)
    });
    let user = User::of(sandbox.url()).listing(&urls(1000));
    user.run(RUN).expect(3).says("AUTH004").says("990 pending");
    assert!(sandbox.bill().requests <= 15, "{}", sandbox.bill().requests);
    sandbox.set_balance(Some(5));
    user.run(RUN).expect(3);
    assert_eq!(
        (
            count(&user.outcomes("out.jsonl"), "ok"),
            sandbox.bill().credits
        ),
        (15, 15)
    );
}

#[test]
fn a_targets_own_402_stops_nothing() {
    let server = replay([
        Act::answer(402, &[("x-request-credits", "1")], r#"{"code":"AUTH004"}"#),
        page("fine"),
    ]);
    let user = User::of(server.url()).listing(&urls(20));
    user.run(&format!("{RUN} --param original_status=true"))
        .expect(1);
    assert_eq!(count(&user.outcomes("out.jsonl"), "ok"), 19);
}

#[test]
fn the_spend_cap_counts_reservations_and_earlier_runs() {
    let sandbox = sandbox(taking(30));
    let user = User::of(sandbox.url()).listing(&urls(30));
    for (cap, code, requests) in [
        ("50credits", 4, 10),
        ("50credits", 4, 10),
        ("0.07usd", 4, 20),
        ("150credits", 0, 30),
    ] {
        user.run(&format!(
            "{RUN} --render --concurrency 20 --max-spend {cap}"
        ))
        .expect(code);
        assert_eq!(sandbox.bill().requests, requests, "{cap}");
    }
}

#[test]
fn an_unknown_price_is_learnt_from_one_request_and_an_unreported_one_is_asked_for() {
    let sandbox = sandbox(taking(30));
    let user = User::without_keys()
        .with_account("web-bypass", sandbox.url())
        .with_account("zyte", sandbox.url())
        .listing(&urls(30));
    user.run(&format!("{RUN} --provider web-bypass --max-spend 0.002usd"))
        .expect(4);
    assert_eq!(sandbox.bill().requests, 2);
    user.run(&format!("{RUN} --job z --provider zyte --max-spend 1usd"))
        .expect(2)
        .says("--price");
    user.run(&format!(
        "{RUN} --job z --provider zyte --max-spend 1usd --price 0.25usd"
    ))
    .expect(4)
    .says("so far: unknown");
    assert_eq!(
        (sandbox.bill().requests, &user.report("z")["charged"]),
        (6, &json!({"usd": null, "credits": null}))
    );
}

#[test]
fn a_dripping_and_a_flooding_body_are_bounded_failures() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(
        &[
            vec![
                format!("{URL}?sandbox=hang"),
                format!("{URL}?sandbox=flood"),
            ],
            urls(20),
        ]
        .concat(),
    );
    user.run(&format!("{RUN} --timeout 3s --max-body 1MB"))
        .expect(1);
    let codes: Vec<_> = user
        .records("out.jsonl")
        .iter()
        .filter_map(|record| record["error"]["code"].as_str().map(String::from))
        .collect();
    assert_eq!(
        (
            codes,
            user.report("urls.txt.surefetch")["timeouts"].as_u64()
        ),
        (vec!["TIMEOUT".into(), "BODY_TOO_LARGE".into()], Some(1))
    );
}

#[test]
fn the_deadline_bounds_the_job() {
    let sandbox = sandbox(Config {
        cap: 2,
        ..taking(100)
    });
    let user = User::of(sandbox.url()).listing(&urls(500));
    user.run(&format!("{RUN} --deadline 2s"))
        .expect(4)
        .says("DEADLINE");
    assert!(count(&user.outcomes("out.jsonl"), "pending") > 400);
}

#[test]
fn processes_that_share_an_account_lose_nothing() {
    let sandbox = sandbox(Config {
        cap: 8,
        limit_headers: false,
        ..taking(30)
    });
    let users: Vec<_> = urls(300)
        .chunks(100)
        .map(|part| User::of(sandbox.url()).listing(part))
        .collect();
    let running: Vec<_> = users
        .iter()
        .map(|user| user.start(&format!("{RUN} --concurrency 8 --retries 0")))
        .collect();
    running
        .into_iter()
        .for_each(|run| drop(run.wait().expect(0)));
    assert!(sandbox.bill().credits == 300 && sandbox.bill().rejected > 0);
}

#[test]
fn per_host_holds_and_a_learnt_limit_draws_no_rejection() {
    for (flags, peak) in [("--per-host 2", 10), ("", 12)] {
        let sandbox = sandbox(Config {
            cap: 12,
            ..taking(150)
        });
        // The list outlasts the first second or two, in which one slot is left free for other clients.
        User::of(sandbox.url())
            .listing(&urls(300))
            .run(&format!("{RUN} {flags}"))
            .expect(0);
        assert_eq!(
            (sandbox.bill().peak_in_flight, sandbox.bill().rejected),
            (peak, 0)
        );
    }
}

#[test]
fn a_job_whose_first_account_empties_finishes_on_the_second() {
    let (first, second) = (
        sandbox(Config {
            balance: Some(50),
            ..taking(10)
        }),
        sandbox(taking(10)),
    );
    let user = User::of(first.url())
        .with_account("scrapingbee", second.url())
        .listing(&urls(100));
    user.run(&format!("{RUN} --provider zenrows,scrapingbee"))
        .expect(0)
        .says("50 credits at scrapingbee");
    for record in user.records("out.jsonl") {
        let bought = [&first, &second].map(|sandbox| {
            sandbox
                .bill()
                .urls
                .get(record["url"].as_str().unwrap())
                .map_or(0, |url| url.purchases)
        });
        assert_eq!(
            bought,
            if record["provider"] == "zenrows" {
                [1, 0]
            } else {
                [0, 1]
            }
        );
    }
    let report = user.report("urls.txt.surefetch");
    assert_eq!(
        (
            &report["charged"]["credits"],
            credits(&report["providers"][1]["charged"])
        ),
        (&Value::Null, 50)
    );
}

#[test]
fn a_success_that_wraps_the_targets_403_is_a_charged_failure() {
    let server = replay([Act::answer(
        200,
        &[],
        r#"{"success":true,"data":{"rawHtml":"Denied","metadata":{"statusCode":403,"creditsUsed":1}}}"#,
    )]);
    let user = User::without_keys()
        .with_account("firecrawl", server.url())
        .listing(&[URL]);
    for _ in 0..2 {
        let record = user.run("run urls.txt -o -").expect(1).json();
        assert_eq!(
            json!([
                record["outcome"],
                record["status"],
                record["body"],
                credits(&record["charge"])
            ]),
            json!(["failed", 403, "Denied", 1])
        );
    }
    assert_eq!(server.seen().len(), 1);
}

#[test]
fn a_dry_run_sends_and_writes_nothing() {
    let user = User::without_keys();
    user.write(
        "list.csv",
        format!("id;Link\n1;{URL}\n2;nope\n3;{URL}\n4;{URL}8\n"),
    );
    let ran = user
        .run("run list.csv --dry-run --provider zenrows --auto")
        .expect(0);
    ran.says("separated by ';'")
        .says("`Link`")
        .says("line 3: nope")
        .says("1 repeat")
        .says("2 credits to 50 credits");
    assert!(!user.path("list.csv.surefetch").exists());
}

#[test]
fn a_list_can_come_on_standard_input() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    for _ in 0..2 {
        assert_eq!(
            json_lines(
                &user
                    .start("run - -o -")
                    .feed(urls(3).join("\n"))
                    .wait()
                    .expect(0)
                    .stdout
            )
            .len(),
            3
        );
    }
    assert_eq!(sandbox.bill().credits, 3);
}

#[test]
fn a_file_that_is_no_job_of_ours_is_refused_untouched() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&[URL]);
    user.run(&format!("{RUN} --job newer")).expect(0);
    rusqlite::Connection::open(user.path("newer"))
        .unwrap()
        .execute_batch("PRAGMA user_version = 99")
        .unwrap();
    rusqlite::Connection::open(user.path("other"))
        .unwrap()
        .execute_batch("CREATE TABLE mine (a)")
        .unwrap();
    user.write("notes", "my notes");
    user.write("x", "x");
    for (job, cause) in [
        ("newer", "newer Surefetch"),
        ("other", "not a Surefetch job"),
        ("notes", "not a Surefetch job"),
        ("x", "not a Surefetch job"),
    ] {
        let before = std::fs::read(user.path(job)).unwrap();
        user.run(&format!("{RUN} --job {job}"))
            .expect(2)
            .says(cause);
        user.run(&format!("report {job}")).expect(2);
        assert_eq!(std::fs::read(user.path(job)).unwrap(), before);
    }
    user.run("export missing -o -").expect(2).says("no job at");
}
