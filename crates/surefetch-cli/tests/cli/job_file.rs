//! `run --config`.

use crate::support::*;

const JOB_FILE: &str = r#"
input = "urls.txt"
output = "out.jsonl"
max_spend = "100credits"
retries = 0
no-body = true
escalate = false

[select]
title = "h1"
price = ".price"

[host."render.example"]
render = true

[host."Other.example"]
select = ["price=.amount"]
"#;

#[test]
fn a_job_file_gives_each_host_its_own_and_a_flag_wins() {
    let sandbox = sandbox(Config {
        redesigned_hosts: vec!["other.example".into()],
        ..Config::default()
    });
    let user = User::of(sandbox.url());
    std::fs::create_dir(user.path("jobs")).unwrap();
    user.write(
        "jobs/urls.txt",
        format!("{URL}\nhttps://www.render.example/1\nhttps://other.example/1"),
    );
    let as_notepad_saves_it = format!("\u{feff}{}", JOB_FILE.replace('\n', "\r\n"));
    user.write(
        "jobs/job.toml",
        as_notepad_saves_it
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    user.run("run --config jobs/job.toml --dry-run")
        .expect(0)
        .says("2 credits")
        .says("5 credits");
    user.run("run --config jobs/job.toml --max-spend 0credits")
        .expect(4);
    user.run("-q run --config=jobs/job.toml").expect(0);
    let records = user.records("jobs/out.jsonl");
    assert_eq!(
        Vec::from_iter(records.iter().map(|record| &record["tier"])),
        ["plain", "render", "plain"]
    );
    assert!(
        records
            .iter()
            .all(|record| record["fields"]["price"].is_string() && record.get("body").is_none())
    );

    user.run("run --config jobs/job.toml --select price=.tag -o mine.jsonl")
        .expect(0);
    assert!(
        user.records("mine.jsonl")
            .iter()
            .all(|record| record["fields"]["price"] == "home"
                && record["fields"]["title"].is_string())
    );
    assert_eq!(sandbox.bill().credits, 7);
}

#[test]
fn a_mistake_is_refused_with_its_line_and_no_secret_is_shown() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&[URL]);
    for (lines, says) in [
        (
            "max-spnd = '1usd'",
            "line 2: `max-spnd` is no option; the nearest is `max-spend`",
        ),
        (
            "[host.'a.example']\nrendr = true",
            "line 3: `rendr` is no option; the nearest is `render`",
        ),
        (
            "[host.'a.example']\nevery = '1d'",
            "line 3: `every` holds for the whole job",
        ),
        (
            "[host.a.example]\nrender = true",
            "write its whole name in quotes",
        ),
        (
            "[host.'a.example']\ncountry = 'Germany'",
            "the options for a.example cannot be used",
        ),
        (
            "[select]\nprice = '.price'\nmax-spend = '5usd'",
            "line 4: `max-spend` is an option, but stands under [select]",
        ),
        (
            "[host.'a.example'.header]\nrender = true",
            "`render` is an option, but stands under [header]",
        ),
        ("render = 'yes'", "line 2: `render` must be true or false"),
        ("every = 'daily'", "line 2: `every` is not valid"),
        ("retry-failed = 'some'", "write one of free, all"),
        ("country = ['de', 'fr']", "give it one value"),
        ("select = ['price=.a[']", "line 2"),
        ("api_key = 'KEY'", "line 2: a job file never holds a key"),
        (
            "param = {apikey = 'KEY'}",
            "line 2: a job file never holds a key",
        ),
        ("api_key = KEY", "line 2"),
        (
            "job = 'postgres://me:KEY@localhost/db#a'",
            "never holds a password",
        ),
    ] {
        user.write(
            "job.toml",
            format!("input = 'urls.txt'\n{}", lines.replace("KEY", KEY)),
        );
        user.run("run --config job.toml").expect(2).says(says);
    }
    user.run("run --config absent.toml")
        .expect(2)
        .says("cannot read absent.toml");
    assert_eq!(sandbox.bill().requests, 0);
}
