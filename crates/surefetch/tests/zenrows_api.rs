//! The retry rules of usage, prepared domains, Batch and Crawl, and the Batch calls that have no command.

use std::time::Duration;

use surefetch::zenrows::Api;
use surefetch::zenrows::batch::{
    Cadence, Calendar, Rate, Rerun, Schedule, Submission, Task, Webhook,
};
use surefetch::zenrows::crawl::NewCrawl;
use surefetch::{Account, Client, ErrorKind, Format, PageOptions, Provider, Request};
use surefetch_sandbox::replay::{Act, Replay};
use surefetch_sandbox::{Config, Sandbox};

const KEY: &str = "k3y-that-must-not-leak";

fn api(base: &str) -> Api {
    let builder = Client::builder(Account::new(Provider::ZENROWS, KEY).base_url(base));
    Api::new(
        &builder
            .retry_max_wait(Duration::from_millis(1))
            .build()
            .unwrap(),
    )
    .unwrap()
}

fn problem(status: u16, code: &str) -> Act {
    Act::answer(status, &[], format!(r#"{{"code":"{code}","title":"No"}}"#))
}

fn json(body: &str) -> Act {
    Act::answer(200, &[], body)
}

fn tasks(count: usize) -> Vec<Task> {
    (0..count)
        .map(|n| Task {
            url: format!("https://shop.example/{n}"),
            external_id: None,
        })
        .collect()
}

fn submission(count: usize) -> Submission {
    Submission::new(tasks(count), &PageOptions::default()).unwrap()
}

#[tokio::test]
async fn domain_calls_are_sent_once_and_an_empty_domain_never() {
    for (status, code) in [(429, "out_of_allowance"), (503, "overloaded")] {
        let server = Replay::start([problem(status, code)]).await.unwrap();
        let (api, urls) = (api(server.url()), ["https://shop.example/p/1".to_owned()]);
        assert_eq!(
            api.prepare_domain("shop.example", &urls)
                .await
                .unwrap_err()
                .code(),
            code
        );
        assert_eq!(
            api.domain("shop.example").await.unwrap_err().status(),
            Some(status)
        );
        for empty in ["", " ", ".."] {
            assert_eq!(
                api.domain(empty).await.unwrap_err().kind(),
                ErrorKind::Request
            );
        }
        assert_eq!(
            api.prepare_domain("", &urls).await.unwrap_err().kind(),
            ErrorKind::Request
        );
        assert_eq!(server.seen().len(), 2);
        assert!(
            server
                .seen()
                .iter()
                .all(|seen| seen.header("x-api-key") == Some(KEY) && !seen.target().contains(KEY))
        );
    }
}

#[tokio::test]
async fn a_submission_is_resent_with_the_same_key_and_bytes() {
    let server = Replay::start([
        Act::close(),
        problem(503, "x"),
        json(r#"{"job_id":"J","status":"new-word","extra":1}"#),
    ])
    .await
    .unwrap();
    let job = api(server.url())
        .batch()
        .submit(&submission(2), "once")
        .await
        .unwrap();
    assert_eq!(
        (job.job_id.as_str(), job.status.as_str(), job.other.len()),
        ("J", "new-word", 1)
    );
    let seen = server.seen();
    assert!(
        seen.len() == 3
            && seen
                .iter()
                .all(|each| each.header("idempotency-key") == Some("once")
                    && each.body == seen[0].body)
    );
}

#[tokio::test]
async fn a_job_whose_answer_was_lost_is_found_behind_any_cursor() {
    let pages = [
        json(r#"{"jobs":[],"next_cursor":"a b"}"#),
        json(r#"{"jobs":[{"job_id":"J","external_id":"once"}]}"#),
    ];
    let server = Replay::start(
        [
            &[problem(503, "x"), problem(409, "idempotency_key_conflict")],
            &pages[..],
        ]
        .concat(),
    )
    .await
    .unwrap();
    assert_eq!(
        api(server.url())
            .batch()
            .submit(&submission(1), "once")
            .await
            .unwrap()
            .job_id,
        "J"
    );
    assert_eq!(server.seen()[3].param("cursor").as_deref(), Some("a b"));
}

#[tokio::test]
async fn each_call_has_its_own_retry_rules() {
    let sent = async |act: Act, call: &str| {
        let server = Replay::start([act]).await.unwrap();
        let api = api(server.url());
        match call {
            "submit" => api.batch().submit(&submission(1), "k").await.map(drop),
            "read" => api.batch().job("J").await.map(drop),
            "rotate" => api.batch().rotate_signing_key().await.map(drop),
            "create" => api
                .crawl()
                .create(&NewCrawl::new("https://shop.example/", 5), "k")
                .await
                .map(drop),
            _ => api.crawl().stop("c").await.map(drop),
        }
        .unwrap_err();
        server.seen().len()
    };
    let rows = [
        (problem(429, "quota_exceeded"), "submit", 1),
        (problem(429, "other"), "submit", 4),
        (problem(500, "internal"), "read", 1),
        (Act::Reset, "read", 4),
        (problem(503, "x"), "rotate", 1),
        (problem(429, "too_many_crawls"), "create", 1),
        (problem(429, "other"), "create", 1),
        (problem(409, "idempotency_request_in_flight"), "create", 4),
        (problem(503, "crawl_busy"), "stop", 4),
    ];
    let check = async |(act, call, expected)| assert_eq!(sent(act, call).await, expected, "{call}");
    futures_util::future::join_all(rows.map(check)).await;
}

#[tokio::test]
async fn the_key_goes_only_to_a_link_on_the_apis_own_origin() {
    let storage = Replay::start([json("page")]).await.unwrap();
    let rows = format!(
        r#"{{"results":[{{"result_url":"{}/v1/x?sig=a%2Fb"}},{{"result_url":"/v1/jobs/J/tasks/1/content"}}]}}"#,
        storage.url()
    );
    let server = Replay::start([json(&rows), json("page")]).await.unwrap();
    let api = api(server.url());
    for row in api.batch().results("J").await.unwrap() {
        assert_eq!(api.batch().content("J", &row).await.unwrap().text(), "page");
    }
    assert!(
        !storage.seen()[0].head.contains(KEY) && storage.seen()[0].target() == "/v1/x?sig=a%2Fb"
    );
    assert_eq!(server.seen()[1].header("x-api-key"), Some(KEY));
}

#[tokio::test]
async fn open_jobs_schedules_webhooks_and_signing_keys() {
    let sandbox = Sandbox::start(Config::default()).await.unwrap();
    let api = api(&sandbox.url());
    let batch = api.batch();

    let id = batch
        .submit(&submission(1).open(), "open")
        .await
        .unwrap()
        .job_id;
    for _ in 0..2 {
        assert_eq!(
            batch
                .add_tasks(&id, &tasks(3)[1..], false, "more")
                .await
                .unwrap()
                .stats
                .total,
            3
        );
    }
    assert_eq!(batch.close(&id).await.unwrap().status, "closed");
    while !batch.runs(&id).await.unwrap()[0].has_ended() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(
        batch
            .rerun(&id, Rerun::PendingAndFailed, "again")
            .await
            .unwrap_err()
            .code(),
        "no_matching_tasks"
    );
    assert_eq!(sandbox.bill().credits, 3);

    let hourly = Schedule::Every {
        rate: Rate {
            every: 1,
            unit: "hour".into(),
        },
    };
    let id = batch
        .submit(&submission(1).scheduled(&hourly), "scheduled")
        .await
        .unwrap()
        .job_id;
    let calendar = Calendar {
        times_of_day: vec!["09:00".into()],
        cadence: Cadence::Daily {},
    };
    let job = batch
        .set_schedule(
            &id,
            &Schedule::Calendar {
                calendar,
                timezone: "UTC".into(),
            },
        )
        .await
        .unwrap();
    assert_eq!(
        job.other["schedule"].to_string(),
        r#"{"calendar":{"cadence":{"daily":{}},"times_of_day":["09:00"]},"timezone":"UTC"}"#
    );
    assert_eq!(
        batch.pause_schedule(&id, true).await.unwrap().other["schedule_state"],
        "paused"
    );

    let webhook = Webhook {
        url: "https://hooks.example/".into(),
        signature: true,
    };
    assert_eq!(
        batch.set_webhook(&id, &webhook).await.unwrap_err().code(),
        "webhook_signing_requires_active_key"
    );
    let first = batch.rotate_signing_key().await.unwrap();
    assert!(!format!("{first:?}").contains(&first.expose_secret()));
    batch.set_webhook(&id, &webhook).await.unwrap();
    assert_eq!(
        (
            batch.webhook(&id).await.unwrap(),
            batch.test_webhook(&webhook).await.unwrap()
        ),
        (webhook, false)
    );
    batch.delete_webhook(&id).await.unwrap();
    assert_eq!(batch.webhook(&id).await.unwrap_err().status(), Some(404));

    batch.rotate_signing_key().await.unwrap();
    batch.cancel_rotation().await.unwrap();
    let second = batch.rotate_signing_key().await.unwrap();
    batch.finish_rotation().await.unwrap();
    assert_eq!(
        batch.signing_keys().await.unwrap().active.unwrap()["kid"],
        second.kid
    );
}

#[test]
fn batch_options_are_checked_and_priced() {
    let auto = Request::get("").auto().options;
    assert_eq!(
        Submission::new(tasks(4), &auto)
            .unwrap()
            .quote()
            .high
            .to_string(),
        "100 credits"
    );
    let screenshot = Request::get("").format(Format::Screenshot).options;
    assert!(
        Submission::new(tasks(1), &screenshot)
            .unwrap_err()
            .to_string()
            .contains("screenshot")
    );
}

#[tokio::test]
async fn a_clients_cap_covers_batches_crawls_and_fetches_together() {
    for cap in ["30credits", "0.021usd"] {
        let sandbox = Sandbox::start(Config::default()).await.unwrap();
        let account = Account::new(Provider::ZENROWS, KEY).base_url(sandbox.url());
        let client = Client::builder(account)
            .max_spend(cap.parse().unwrap())
            .build()
            .unwrap();
        let api = Api::new(&client).unwrap();
        let batch = api.batch();
        let hourly = Schedule::Every {
            rate: Rate {
                every: 1,
                unit: "hour".into(),
            },
        };

        let open = batch.submit(&submission(20).open(), "a").await.unwrap();
        batch
            .submit(&submission(20).open(), "a")
            .await
            .expect("the same key starts nothing new");
        let refusals = [
            batch.submit(&submission(11), "b").await.err(),
            batch
                .submit(&submission(1).scheduled(&hourly), "c")
                .await
                .err(),
            batch.set_schedule(&open.job_id, &hourly).await.err(),
            batch
                .add_tasks(&open.job_id, &tasks(11), true, "d")
                .await
                .err(),
            api.crawl()
                .create(&NewCrawl::new("https://shop.example/", 1), "e")
                .await
                .err(),
        ];
        for refusal in refusals {
            assert_eq!(refusal.unwrap().code(), "SPEND_CAP", "{cap}");
        }
        batch
            .add_tasks(&open.job_id, &tasks(10), true, "f")
            .await
            .unwrap();
        assert_eq!(
            client
                .fetch("https://shop.example/")
                .await
                .unwrap_err()
                .code(),
            "SPEND_CAP"
        );
        assert_eq!(batch.jobs().await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_submission_counts_against_the_cap_unless_it_was_surely_refused() {
    for (script, next_code) in [
        (vec![problem(400, "bad")], "bad"),
        (vec![Act::close(), problem(400, "bad")], "SPEND_CAP"),
    ] {
        let server = Replay::start(script).await.unwrap();
        let builder = Client::builder(Account::new(Provider::ZENROWS, KEY).base_url(server.url()));
        let client = builder
            .max_spend("5credits".parse().unwrap())
            .build()
            .unwrap();
        let api = Api::new(&client).unwrap();
        api.batch().submit(&submission(5), "a").await.unwrap_err();
        assert_eq!(
            api.batch()
                .submit(&submission(5), "b")
                .await
                .unwrap_err()
                .code(),
            next_code
        );
    }
}
