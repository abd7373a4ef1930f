//! `mcp`.

use crate::support::*;

fn text(result: &Value) -> &str {
    result["content"][1]["text"].as_str().unwrap()
}

#[test]
fn every_parameter_has_one_plain_type_and_none_is_a_path() {
    let tools = Mcp::start(&User::without_keys(), "--provider sandbox")
        .ask("tools/list", json!({}))["tools"]
        .take();
    let names: Vec<_> = tools
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap())
        .collect();
    assert_eq!(
        names,
        [
            "fetch",
            "extract",
            "read_page",
            "map",
            "start_job",
            "list_jobs",
            "job_status",
            "job_results",
            "spend"
        ]
    );
    for tool in tools.as_array().unwrap() {
        let parameters = tool["inputSchema"]["properties"].as_object().unwrap();
        assert!(
            parameters
                .iter()
                .all(|(name, schema)| schema["type"].is_string()
                    && !name.contains("path")
                    && !name.contains("file"))
        );
    }
    assert!(
        ["anyOf", "oneOf", "allOf", "$ref"]
            .iter()
            .all(|union| !tools.to_string().contains(union))
    );
}

#[test]
fn a_large_page_is_cut_and_the_rest_is_free() {
    let whole = "é<p>text</p>".repeat(170_000);
    let server = replay([page(&whole)]);
    let mut mcp = Mcp::start(&User::of(server.url()), "");
    let (mut head, result) = mcp.call(
        "fetch",
        json!({"url": URL, "format": "html", "headers": {"X-Count": 123}}),
    );
    assert_eq!(
        (
            text(&result).chars().count(),
            &head["truncated"],
            credits(&head["charge"])
        ),
        (20_000, &json!(true), 1)
    );
    let mut read = text(&result).to_owned();
    while head["truncated"] == true {
        let result;
        (head, result) = mcp.call(
            "read_page",
            json!({"page_id": head["page_id"], "offset": head["next_offset"], "max_chars": 999_999}),
        );
        read += text(&result);
    }
    assert!(read == whole && server.seen().len() == 1);
    assert_eq!(server.seen()[0].header("x-count"), Some("123"));
}

#[test]
fn markdown_fields_extraction_and_screenshots() {
    let sandbox = sandbox(Config::default());
    let mut local = Mcp::start(
        &User::without_keys().with_account("web-bypass", sandbox.url()),
        "",
    );
    let (head, result) = local.call("fetch", json!({"url": URL}));
    assert!(
        text(&result).contains("\n# ") && !text(&result).contains('<'),
        "{result}"
    );
    assert!(
        text(
            &local
                .call(
                    "read_page",
                    json!({"page_id": head["page_id"], "select": ["tags[]=.tag"]})
                )
                .1
        )
        .contains(r#"["home","new"]"#)
    );

    let mut mcp = Mcp::start(&User::of(sandbox.url()), "--max-spend 7credits");
    assert!(text(&mcp.call("fetch", json!({"url": URL})).1).contains("\n# "));
    assert!(
        text(
            &mcp.call("fetch", json!({"url": URL, "select": ["parsed=.price"]}))
                .1
        )
        .starts_with(r#"{"parsed":""#)
    );
    assert!(text(&mcp.call("extract", json!({"url": URL})).1).starts_with(r#"{"price":"#));
    let image = mcp
        .call("fetch", json!({"url": URL, "format": "screenshot"}))
        .1;
    assert_eq!(
        (
            &image["content"][1]["type"],
            &image["content"][1]["mimeType"]
        ),
        (&json!("image"), &json!("image/png"))
    );
    let (head, result) = mcp.call("fetch", json!({"url": URL, "refresh": true}));
    assert!(
        head["error"]["code"] == "SPEND_CAP"
            && result["isError"] == true
            && text(&result).contains("will not help")
    );
    assert_eq!(
        credits(&mcp.call("spend", json!({})).0["providers"][0]["charged"]),
        7
    );
}

#[test]
fn failures_say_whether_trying_again_can_help() {
    let sandbox = sandbox(Config::default());
    let mut mcp = Mcp::start(&User::of(sandbox.url()), "--retries 0");
    for (step, advice) in [
        ("503", "later may help"),
        ("404", "charged again"),
        ("drop", "could pay twice"),
    ] {
        assert!(
            text(
                &mcp.call("fetch", json!({"url": format!("{URL}?sandbox={step}")}))
                    .1
            )
            .contains(advice)
        );
    }
    for (tool, arguments, cause) in [
        (
            "fetch",
            json!({"url": URL, "js_render": true}),
            "no parameter `js_render`",
        ),
        (
            "fetch",
            json!({"url": URL, "render": "yes"}),
            "`render` must be",
        ),
        (
            "start_job",
            json!({"urls": [URL]}),
            "`max_spend` is required",
        ),
        (
            "job_status",
            json!({"job_id": "../../../etc/passwd"}),
            "no job",
        ),
        ("read_page", json!({"page_id": "page-0"}), "no page"),
    ] {
        let (said, result) = mcp.call(tool, arguments);
        assert!(
            said.as_str().unwrap().contains(cause) && result["isError"] == true,
            "{said}"
        );
    }
    assert_eq!(sandbox.bill().requests, 3);
}

#[test]
fn a_wait_reports_progress_answers_pings_and_can_be_cancelled() {
    let sandbox = sandbox(Config::default());
    let mut mcp = Mcp::start(&User::of(sandbox.url()), "-vv");
    let id = mcp.send("tools/call", json!({"name": "fetch", "arguments": {"url": format!("{URL}?sandbox=503:2,ok")}, "_meta": {"progressToken": "t"}}));
    assert!(
        mcp.next()["params"]["message"]
            .as_str()
            .unwrap()
            .contains("retrying after 2")
    );
    assert_eq!(mcp.ask("ping", json!({})), json!({}));
    mcp.write(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}));
    std::thread::sleep(std::time::Duration::from_millis(2500));
    assert_eq!(sandbox.bill().requests, 1);
    mcp.server.wait().expect(0);
}

#[test]
fn nothing_is_bought_for_a_host_that_has_left() {
    let sandbox = sandbox(Config::default());
    let mut mcp = Mcp::start(&User::of(sandbox.url()), "-vv");
    mcp.send(
        "tools/call",
        json!({"name": "fetch", "arguments": {"url": format!("{URL}?sandbox=503:4,ok")}}),
    );
    mcp.server.child().stdin.take();
    assert!(mcp.next().to_string().contains("CANCELLED"));
    mcp.server.wait().expect(0);
    assert_eq!(sandbox.bill().credits, 0);
}

#[test]
fn a_job_keeps_its_cap_resumes_and_pages_its_results() {
    let sandbox = sandbox(taking(5));
    let user = User::of(sandbox.url());
    let mut id = Value::Null;
    for (cap, state, bought) in [
        ("25credits", "stopped", 25),
        ("60credits", "finished", 60),
        ("99credits", "finished", 60),
    ] {
        let mut mcp = Mcp::start(&user, "");
        id = mcp
            .call(
                "start_job",
                json!({"urls": urls(60), "max_spend": cap, "select": ["price=.price"]}),
            )
            .0["job_id"]
            .take();
        until(|| mcp.call("job_status", json!({"job_id": id})).0["state"] != "running");
        let status = mcp.call("job_status", json!({"job_id": id})).0;
        assert_eq!(
            (
                &status["state"],
                credits(&status["charged"]),
                sandbox.bill().credits
            ),
            (&json!(state), bought, bought)
        );
    }
    let (mut mcp, mut offset, mut records) = (Mcp::start(&user, ""), json!(0), Vec::new());
    let reversed =
        json!({"urls": urls(60).into_iter().rev().collect::<Vec<_>>(), "max_spend": "99credits"});
    let longer = json!({"urls": urls(61), "max_spend": "99credits", "job_id": id, "select": ["price=.price"]});
    for (arguments, bought) in [(reversed, 60), (longer, 61)] {
        assert_eq!(mcp.call("start_job", arguments).0["job_id"], id);
        until(|| mcp.call("job_status", json!({"job_id": id})).0["state"] == "finished");
        assert_eq!(sandbox.bill().credits, bought);
    }
    while !offset.is_null() {
        let (mut page, _) = mcp.call(
            "job_results",
            json!({"job_id": id, "offset": offset, "max_chars": 5000}),
        );
        assert!(page.to_string().len() < 5100);
        records.append(page["records"].as_array_mut().unwrap());
        offset = page["next_offset"].take();
    }
    assert!(
        records.len() == 61
            && records
                .iter()
                .zip(urls(60))
                .all(|(record, url)| record["url"] == url && record["fields"]["price"].is_string())
    );
    assert!(
        text(
            &mcp.call("read_page", json!({"page_id": records[7]["page_id"]}))
                .1
        )
        .contains(records[7]["fields"]["price"].as_str().unwrap())
    );
}

#[test]
fn a_jobs_page_id_gives_the_page_that_is_in_that_row_now() {
    let server = replay([page("<h1>First</h1>"), page("<h1>Second</h1>")]);
    let user = User::of(server.url());
    let (mut mcp, mut id) = (Mcp::start(&user, ""), Value::Null);
    for title in ["First", "Second"] {
        let arguments =
            json!({"urls": [format!("{URL}/{title}")], "max_spend": "9credits", "job_id": id});
        id = mcp.call("start_job", arguments).0["job_id"].take();
        until(|| mcp.call("job_status", json!({"job_id": id})).0["state"] == "finished");
        let (_, result) = mcp.call(
            "read_page",
            json!({"page_id": format!("{}/1", id.as_str().unwrap())}),
        );
        assert_eq!(text(&result), format!("# {title}\n"));
    }
}

#[test]
fn a_direct_fetch_stays_off_this_machine_and_survives_any_nesting() {
    let site = replay([Act::answer(
        200,
        &[("content-type", "text/html")],
        format!("{}deep", "<span>".repeat(100_000)),
    )]);
    let (head, _) = Mcp::start(&User::without_keys(), "--provider direct")
        .call("fetch", json!({"url": site.url()}));
    assert_eq!(
        (&head["error"]["code"], site.seen().len()),
        (&json!("PRIVATE_ADDRESS"), 0)
    );
    let (head, _) = Mcp::start(
        &User::without_keys(),
        "--provider direct --allow-address 127.0.0.1",
    )
    .call("fetch", json!({"url": site.url()}));
    assert_eq!(head["outcome"], "ok");
}

#[test]
fn a_running_job_does_not_pretend_to_take_another_cap() {
    let sandbox = sandbox(taking(60_000));
    let user = User::of(sandbox.url());
    let mut mcp = Mcp::start(&user, "");
    let mut start = |cap: &str| {
        mcp.call("start_job", json!({"urls": urls(2), "max_spend": cap}))
            .0
    };
    assert_eq!(start("9credits")["state"], "running");
    assert_eq!(start("9credits")["state"], "running");
    assert!(
        start("1credits")
            .as_str()
            .unwrap()
            .contains("still running")
    );
}
