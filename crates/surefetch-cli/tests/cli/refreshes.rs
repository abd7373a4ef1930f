//! What a run buys again, and what it never does.

use surefetch_sandbox::Step;

use crate::stores::{Place, on_both_stores};
use crate::support::*;

on_both_stores!(
    no_failure_freezes_a_page,
    capped_refreshes_go_oldest_first_and_leave_the_rest_stale,
    a_dearer_tier_buys_only_the_pages_that_failed,
    rendering_is_a_floor_and_other_options_are_announced,
);

fn no_failure_freezes_a_page(job: &Place) {
    let sandbox = sandbox(Config::default());
    let list = [
        "ok,404,ok",
        "ok,400,ok",
        "ok,drop,ok",
        "404,404,ok",
        "ok,hang,ok",
    ]
    .map(|steps| format!("{URL}?sandbox={steps}"));
    let user = User::of(sandbox.url()).listing(&list);
    let refresh =
        format!("run urls.txt --job {job} --refresh-older-than 20h -o out.jsonl --lease 1s");
    user.run(&refresh).expect(1);
    job.let_hours_pass(24);

    let killed = user.start(&refresh);
    until(|| sandbox.bill().requests == 10 && user.report(&job.to_string())["requests"] == 9);
    drop(killed);
    job.outlive_the_lease();
    user.run(&refresh).expect(1);
    assert_eq!(
        user.outcomes("out.jsonl"),
        ["failed", "ok", "stale", "failed", "stale"]
    );
    assert!(
        sandbox.bill().urls.values().all(|url| url.purchases <= 2),
        "what may have been charged waits its turn"
    );

    job.let_hours_pass(24);
    user.run(&refresh).expect(0);
}

fn capped_refreshes_go_oldest_first_and_leave_the_rest_stale(job: &Place) {
    let sandbox = sandbox(taking(2));
    // One host has most of the pages, so that taking turns alone would favour the others.
    let list = [
        urls(20),
        (0..80)
            .map(|n| format!("https://large.example/{n}"))
            .collect(),
    ]
    .concat();
    let user = User::of(sandbox.url()).at_noon().listing(&list);
    let daily = format!("run urls.txt --job {job} --every 1d -o out.jsonl");
    user.run(&daily).expect(0);
    for day in 1..=8 {
        job.let_hours_pass(24);
        user.run(&format!("{daily} --max-spend 25credits"))
            .expect(4)
            .says("25 ok, 75 stale");
        let bill = sandbox.bill();
        let purchases = || bill.urls.values().map(|url| url.purchases);
        assert!(
            purchases().max().unwrap() - purchases().min().unwrap() <= 1,
            "day {day}"
        );
        assert_eq!(bill.credits, 100 + 25 * day);
    }
    for record in user
        .records("out.jsonl")
        .iter()
        .filter(|record| record["outcome"] == "stale")
    {
        assert!(record["error"]["code"] == "NOT_REFRESHED" && record["body"].is_string());
    }
    // Any other command resumes that run.
    user.run(&format!("run --job {job} --max-spend 100credits"))
        .expect(0);
    assert_eq!(sandbox.bill().credits, 375);
}

fn a_dearer_tier_buys_only_the_pages_that_failed(job: &Place) {
    let sandbox = sandbox(Config::default());
    let list = urls(100);
    let user = User::of(sandbox.url()).listing(&list);
    let run = format!("run urls.txt --job {job} --retries 0 -o out.jsonl");
    for url in &list[..5] {
        sandbox.set_step(url, Step::Blocked);
    }
    sandbox.set_step(&list[5], Step::NotFound);
    user.run(&run).expect(1);
    for url in &list[..5] {
        sandbox.set_step(url, Step::Ok);
    }
    user.run(&format!("{run} --premium --dry-run"))
        .expect(0)
        .says("Price of 5 pages");
    for flags in ["--premium", "--auto", ""] {
        user.run(&format!("{run} {flags}"))
            .expect(1)
            .says("99 ok, 1 failed");
        assert_eq!(sandbox.bill().credits, 95 + 50, "{flags}");
    }
    let records = user.records("out.jsonl");
    assert_eq!(
        [&records[0]["tier"], &records[99]["tier"]],
        ["premium", "plain"]
    );
}

fn rendering_is_a_floor_and_other_options_are_announced(job: &Place) {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&urls(4));
    for (flags, notice, credits) in [
        ("", None, 4),
        (
            "--render",
            Some(
                "Buying 4 pages again, since the stored copies were not rendered and --render asks",
            ),
            24,
        ),
        ("", None, 24),
        ("--render --premium", None, 24),
        ("--format text", None, 24),
        (
            "--format pdf",
            Some(
                "Buying 4 pages again, since the stored copies were fetched with other options: another --format.",
            ),
            44,
        ),
        ("--render", None, 44),
    ] {
        for dry_run in ["--dry-run", ""] {
            let ran = user
                .run(&format!("run urls.txt --job {job} {flags} {dry_run}"))
                .expect(0);
            match notice {
                Some(notice) => drop(ran.says(notice)),
                None => assert!(!ran.stderr.contains("Buying") && !ran.text().contains("Buying")),
            }
        }
        assert_eq!(sandbox.bill().credits, credits, "{flags}");
    }
}

#[test]
fn a_refresh_by_age_says_when_it_only_just_skips_pages() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&urls(3));
    let job = Place::File(user.path("job"));
    let refresh = "run urls.txt --job job --refresh-older-than 1d";
    user.run(refresh).expect(0);
    job.let_hours_pass(21);
    assert!(!user.run(refresh).expect(0).stderr.contains("Skipping"));
    job.let_hours_pass(2);
    for dry_run in ["--dry-run", ""] {
        user.run(&format!("{refresh} {dry_run}"))
            .expect(0)
            .says("Skipping 3 pages just under")
            .says("use --every");
    }
    assert_eq!(sandbox.bill().credits, 3);
}

#[test]
fn spellings_of_one_url_are_one_purchase() {
    let sandbox = sandbox(Config::default());
    let list = ["a", "a#", "%c3%a9", "%C3%A9", "é", "a#b"]
        .map(|path| format!("https://shop.example/{path}"));
    let user = User::of(sandbox.url()).listing(&list);
    user.run("run urls.txt --dry-run")
        .expect(0)
        .says("3 URLs, 3 repeats");
    user.run("run urls.txt -o pages/").expect(0).says("6 ok");
    assert_eq!(sandbox.bill().credits, 3);
    for record in user.records("pages/index.jsonl") {
        assert!(
            user.path("pages")
                .join(record["file"].as_str().unwrap())
                .is_file()
        );
    }
    user.run("zenrows batch submit urls.txt --wait").expect(0);
    assert_eq!(sandbox.bill().credits, 6);
}

#[test]
fn the_csv_says_when_and_how_each_page_came() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&[URL]);
    let record = user.run("run urls.txt -o - --render").expect(0).json();
    user.run("export urls.txt.surefetch -o out.csv").expect(0);
    let expected = format!(
        "url,outcome,error,provider,charge_usd,charge_credits,fetched_at,final_url,status,tier\n\
         {URL},ok,,zenrows,0.0035,5,{},{URL},200,render\n",
        record["fetched_at"].as_str().unwrap()
    );
    assert_eq!(
        user.read("out.csv").trim_start_matches('\u{feff}'),
        expected
    );
}

#[test]
fn an_mcp_job_is_named_by_its_pages_alone() {
    let sandbox = sandbox(Config::default());
    let mut user = User::of(sandbox.url()).with_account("scrapingbee", sandbox.url());
    let start = |user: &User, provider: &str, arguments: Value| {
        let mut mcp = Mcp::start(user, &format!("--provider {provider}"));
        let started = mcp.call("start_job", arguments).0;
        until(|| {
            mcp.call("job_status", json!({"job_id": started["job_id"]}))
                .0["state"]
                == "finished"
        });
        started
    };
    let plain = json!({"urls": [URL, "https://shop.example/a"], "max_spend": "99credits"});
    let premium = json!({"urls": ["https://shop.example/a#", URL], "max_spend": "99credits", "premium": true});
    let id = start(&user, "zenrows", plain.clone())["job_id"].take();

    // A job from 0.1.0 has its file and no note.
    user = user.with("OPENAI_BASE_URL", "http://127.0.0.1:9");
    let mut same_urls_at_premium = plain.clone();
    same_urls_at_premium["premium"] = true.into();
    for arguments in [&plain, &same_urls_at_premium] {
        std::fs::remove_dir_all(user.path("state/job-ids")).unwrap();
        assert_eq!(start(&user, "zenrows", arguments.clone())["job_id"], id);
    }
    assert_eq!(start(&user, "scrapingbee", premium)["job_id"], id);
    assert_eq!(sandbox.bill().credits, 2);

    let mut rendered = plain;
    rendered["render"] = true.into();
    let started = start(&user, "zenrows", rendered);
    assert!(
        started["job_id"] == id
            && started["notices"][0]
                .as_str()
                .unwrap()
                .starts_with("Buying 2 pages again")
    );
}

#[test]
fn an_mcp_job_at_another_base_url_is_another_job() {
    let [practice, real] = [(); 2].map(|()| sandbox(Config::default()));
    let user = User::of(practice.url());
    for sandbox in [practice, real] {
        let mut mcp = Mcp::start(&user, &format!("--base-url {}", sandbox.url()));
        mcp.call("start_job", json!({"urls": [URL], "max_spend": "9credits"}));
        until(|| sandbox.bill().credits == 1);
    }
}

#[test]
fn an_attempt_at_another_tier_hides_no_age_and_changes_no_earlier_day() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&[format!("{URL}?sandbox=ok,drop")]);
    user.run("run urls.txt --job job").expect(0);
    Place::File(user.path("job")).let_hours_pass(48);
    user.run("run urls.txt --job job --render")
        .expect(1)
        .says("1 unconfirmed");
    user.run("export job -o - --as-of 1d").expect(0);
    user.run("run urls.txt --job job --refresh-older-than 1d")
        .expect(1)
        .says("1 stale");
}

#[test]
fn a_job_from_the_future_is_refused_before_it_buys_anything() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&[URL]);
    user.run("run urls.txt --job job --every 1d").expect(0);
    Place::File(user.path("job")).execute("UPDATE runs SET started_at = started_at + 999999999, fresh_since = fresh_since + 999999999");
    user.run("run urls.txt --job job --every 1d")
        .expect(2)
        .says("set the clock right");
    assert_eq!(sandbox.bill().credits, 1);
}

#[test]
fn going_back_to_a_tier_that_has_failed_buys_nothing() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&["https://hopeless.example/"]);
    for flags in ["", "--render", "--premium"].repeat(2) {
        user.run(&format!("run urls.txt {flags}")).expect(1);
    }
    assert_eq!(sandbox.bill().credits, 1 + 5 + 10);
    user.run("run urls.txt --render --dry-run")
        .expect(0)
        .says("Price of 0 pages");
    user.run("run urls.txt --render --retry-failed all")
        .expect(1);
    assert_eq!(sandbox.bill().credits, 1 + 5 + 10 + 5);
}

#[test]
fn a_free_failure_at_another_tier_does_not_reopen_a_charged_one() {
    for (steps, other) in [
        ("ok,blocked,ok", "--premium"),
        ("ok,forbidden,ok", "--render"),
    ] {
        let sandbox = sandbox(Config::default());
        let user = User::of(sandbox.url())
            .listing(&[format!("https://hopeless.example/?sandbox={steps}")]);
        for flags in ["", other, ""] {
            user.run(&format!("run urls.txt --retries 0 {flags}"))
                .expect(1);
        }
        assert_eq!(sandbox.bill().credits, 1, "{steps}");
    }
}
