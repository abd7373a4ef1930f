//! `export`, `report` and the output formats.

use crate::support::*;

#[test]
fn export_needs_no_key_and_takes_other_selectors() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&urls(30));
    user.run("run urls.txt -o first.jsonl --select price=.cost")
        .expect(1);
    let user = user.with("ZENROWS_API_KEY", "");
    user.run("export urls.txt.surefetch -o same.jsonl")
        .expect(1);
    assert_eq!(user.read("same.jsonl"), user.read("first.jsonl"));
    user.run(
        "export urls.txt.surefetch -o better.jsonl --select tags[]=.tag --select link=a.next@href --select note?=.note",
    )
    .expect(0);
    let fields = &user.records("better.jsonl")[29]["fields"];
    assert!(
        fields["tags"] == json!(["home", "new"])
            && fields["link"].as_str().unwrap().starts_with("/p/")
            && fields["note"].is_null()
    );
    assert_eq!(sandbox.bill().requests, 30);
}

#[test]
fn scraped_text_and_codes_stay_text() {
    let hostile = Act::answer(
        400,
        &[],
        r#"{"code":"<script>alert(1)</script>","title":"=cmd()\u001b[2J"}"#,
    );
    let server = replay([page("<h1>=HYPERLINK(\"x\";1)</h1>"), hostile]);
    let user = User::of(server.url());
    user.write("list.csv", format!("title\turl\n@me\t{URL}\n-5\t{URL}8\n"));
    user.run("run list.csv -o out.csv --select title=h1 --concurrency 1")
        .expect(1);
    let table = user.read("out.csv");
    let rows: Vec<Vec<_>> = table
        .lines()
        .map(|line| line.split('\t').collect())
        .collect();
    assert_eq!(
        (rows[0][2], rows[1][0], rows[1][2], rows[2][0]),
        ("title_2", "'@me", "\"'=HYPERLINK(\"\"x\"\";1)\"", "-5")
    );
    user.run("report list.csv.surefetch --html report.html")
        .expect(0);
    let html = user.read("report.html");
    assert!(
        html.contains("&lt;script&gt;")
            && !html.contains("<script")
            && !html.contains("http")
            && !table.contains('\u{1b}')
    );
}

#[test]
fn a_folder_has_a_safe_stable_file_for_each_url() {
    let sandbox = sandbox(Config::default());
    let list = [
        "https://a.example/../../etc/passwd",
        "https://a.example/p?x=1",
        "https://a.example/p?x=2",
        "https://a.example/P?x=2",
        "https://a.example/a.pdf",
    ];
    let files = |user: &User| {
        user.run("run urls.txt -o pages/").expect(0);
        user.records("pages/index.jsonl")
            .iter()
            .map(|line| line["file"].as_str().unwrap().to_owned())
            .collect::<std::collections::BTreeSet<_>>()
    };
    let user = User::of(sandbox.url()).listing(&list);
    let first = files(&user);
    assert_eq!(
        first,
        files(&User::of(sandbox.url()).listing(&list.into_iter().rev().collect::<Vec<_>>()))
    );
    assert_eq!(
        (
            first.len(),
            std::fs::read_dir(user.path("pages")).unwrap().count()
        ),
        (5, 6)
    );
    let pdf = first.iter().find(|name| name.ends_with(".pdf")).unwrap();
    assert!(
        std::fs::read(user.path("pages").join(pdf))
            .unwrap()
            .ends_with(&(0..=255).collect::<Vec<u8>>())
    );
}

#[test]
fn an_output_never_replaces_the_input_or_the_job() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    user.write("list.csv", format!("url\n{URL}\n"));
    std::os::unix::fs::symlink(user.path("list.csv"), user.path("link.csv")).unwrap();
    for flags in [
        "-o ./list.csv",
        "-o link.csv",
        "-o job.csv --job job.csv",
        "-o out.xml",
        "-o list.csv/x.jsonl",
        "--format pdf --select a=b",
    ] {
        user.run(&format!("run list.csv {flags}")).expect(2);
    }
    assert_eq!(sandbox.bill().requests, 0);
    user.run("run list.csv")
        .expect(0)
        .says("surefetch export list.csv.surefetch");
    user.run("export list.csv.surefetch -o list.csv").expect(2);
    user.run("report list.csv.surefetch --html list.csv")
        .expect(2);
    assert_eq!(user.read("list.csv"), format!("url\n{URL}\n"));
}

#[test]
fn the_report_agrees_with_the_bill_in_every_form() {
    let sandbox = sandbox(Config {
        dead_hosts: vec!["shop1.example".into()],
        ..taking(5)
    });
    let user = User::of(sandbox.url()).listing(
        &[
            urls(10),
            vec!["https://shop2.example/gone?sandbox=404".into()],
        ]
        .concat(),
    );
    user.run("run urls.txt --retries 1 --retry-max-wait 1ms")
        .expect(1);
    let report = user.report("urls.txt.surefetch");
    assert_eq!(
        report["outcomes"],
        json!({"ok": 8, "parse_failed": 0, "stale": 0, "failed": 3, "unconfirmed": 0, "invalid": 0, "pending": 0})
    );
    let (dead, gone) = (&report["hosts"][1], &report["hosts"][2]);
    assert_eq!(
        json!([
            dead["timeouts"],
            dead["timeout_rate"],
            dead["retries"],
            dead["errors"]
        ]),
        json!([4, 1.0, 2, {"CTX0002": 4}])
    );
    assert_eq!(
        (
            credits(&gone["charged"]),
            credits(&gone["charged_failures"]),
            credits(&report["charged"])
        ),
        (3, 1, sandbox.bill().credits)
    );
    assert!(
        gone["latency_ms"]["p50"].as_u64() <= gone["latency_ms"]["p99"].as_u64()
            && gone["latency_ms"]["p50"].is_u64()
    );

    user.run("report urls.txt.surefetch")
        .expect(0)
        .says("shop4.example")
        .says("0.0063 usd");
    user.run("report urls.txt.surefetch --csv")
        .expect(0)
        .says("\nshop2.example,2,0,1,0,0,0,3,0,0,");
    let ids = user
        .run("report urls.txt.surefetch --request-ids")
        .expect(0)
        .text();
    let ids: std::collections::HashSet<_> = ids
        .lines()
        .skip(1)
        .map(|line| line.split(',').nth(2).unwrap())
        .collect();
    assert_eq!(ids.len() as u64, sandbox.bill().requests);
}
