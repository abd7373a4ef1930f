//! Other people's programs against ours: the vendors' SDKs, the MCP Python client and nginx.
//!
//! `.ci/peers.sh` installs the SDKs and puts their Python on PATH.

use crate::support::*;

fn script(name: &str) -> String {
    format!("{}/../../{name}", env!("CARGO_MANIFEST_DIR"))
}

fn python(user: &User, name: &str, arguments: &[&str]) -> Ran {
    let path = script(&format!("crates/surefetch-cli/tests/interop/{name}"));
    user.start_program("python", [&[path.as_str()], arguments].concat())
        .wait()
        .expect(0)
}

#[test]
#[ignore = "needs Python and Node with the vendors' SDKs"]
fn three_sdk_processes_share_the_gateway_and_pay_for_nothing_twice() {
    let sandbox = sandbox(Config {
        cap: 10,
        ..taking(50)
    });
    let user = User::of(sandbox.url());
    let (_gateway, origin, _) = user.serve("serve");
    let (base, peers) = (
        format!("{origin}/v1/"),
        [
            ("python", "zenrows_python.py"),
            ("node", "zenrows_node.js"),
            ("python", "zenrows_python.py"),
        ],
    );
    let start = |(part, (program, peer))| {
        let steps = ["drop", "404", "blocked,blocked,blocked,ok"]
            .map(|steps| format!("https://shop.example/{part}?sandbox={steps}"));
        let list = [&steps[..], &urls(300)[part * 100..][..100]]
            .concat()
            .join("\n");
        let mut running = user
            .start_program(
                program,
                [&script(&format!("bench/peers/{peer}")), &base, KEY, "10"],
            )
            .feed(list);
        running.child().stdin.take();
        running
    };
    for running in peers.into_iter().enumerate().map(start).collect::<Vec<_>>() {
        let given_up = running.wait().expect(0).text();
        assert!(
            given_up.lines().count() == 2
                && given_up.contains("=drop")
                && given_up.contains("=404"),
            "{given_up}"
        );
    }
    let bill = sandbox.bill();
    assert_eq!(
        (bill.credits, bill.paid_twice().len(), bill.rejected),
        (309, 0, 0)
    );
}

#[test]
#[ignore = "needs Python with the vendors' SDKs"]
fn each_vendors_sdk_gets_the_same_page_for_the_same_request() {
    let sandbox = sandbox(Config::default());
    python(
        &User::without_keys(),
        "vendor_sdks.py",
        &[&sandbox.url(), KEY, env!("CARGO_BIN_EXE_surefetch")],
    );
    assert_eq!(sandbox.bill().requests, 2 * 8 + 1);
}

#[test]
#[ignore = "needs Python with ZenRows' SDK"]
fn zenrows_sdk_completes_a_batch_a_crawl_and_a_preparation() {
    let sandbox = sandbox(Config::default());
    python(
        &User::without_keys(),
        "zenrows_api.py",
        &[&format!("{}/v1", sandbox.url()), KEY],
    );
    assert_eq!(sandbox.bill().credits, 30 + 31 + 1);
}

#[test]
#[ignore = "needs Python with the MCP SDK"]
fn the_official_mcp_client_lists_and_calls_every_tool() {
    python(
        &User::without_keys(),
        "mcp_client.py",
        &[env!("CARGO_BIN_EXE_surefetch")],
    )
    .says("9 tools called");
}

#[test]
#[ignore = "needs nginx"]
fn direct_fetches_from_a_real_nginx() {
    let user = User::without_keys();
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let pdf: Vec<u8> = b"%PDF-1.4".iter().copied().chain(0..=255).collect();
    user.write("a.pdf", &pdf);
    user.write("big.html", "<p>squeeze me</p>".repeat(1000));
    user.write("old.html", b"<h1>\xcf\xf0\xe8\xe2\xe5\xf2</h1>");
    user.write(
        "nginx.conf",
        include_str!("../interop/nginx.conf").replace("PORT", &port.to_string()),
    );
    let _nginx = user.start_program(
        "nginx",
        [
            "-p",
            user.path("").to_str().unwrap(),
            "-c",
            "nginx.conf",
            "-e",
            "stderr",
        ],
    );
    until(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

    let paths = [
        "moved",
        "old.html",
        "a.pdf",
        "missing",
        "slow/big.html?1",
        "slow/big.html?2",
        "slow/big.html?3",
    ];
    let user = user.listing(&paths.map(|path| format!("http://127.0.0.1:{port}/{path}")));
    user.run("run urls.txt -o out.jsonl --provider direct --retries 5")
        .expect(1)
        .says("charges so far: nothing");
    assert_eq!(
        user.outcomes("out.jsonl"),
        ["ok", "ok", "ok", "failed", "ok", "ok", "ok"]
    );
    let records = user.records("out.jsonl");
    assert!(
        records[0]["final_url"]
            .as_str()
            .unwrap()
            .ends_with("/big.html")
            && records[0]["body"] == user.read("big.html")
    );
    assert_eq!(
        (&records[1]["body"], &records[3]["status"]),
        (&json!("<h1>Привет</h1>"), &json!(404))
    );
    assert_eq!(
        user.run(&format!(
            "fetch http://127.0.0.1:{port}/a.pdf --provider direct"
        ))
        .expect(0)
        .stdout,
        pdf
    );
    let log = user.read("access.log");
    assert!(
        log.contains("200 gzip surefetch/") && log.contains("429 - surefetch/"),
        "{log}"
    );
}

#[test]
#[ignore = "needs Python and Node with our packages"]
fn the_manuals_commands_and_snippets_run() {
    for (page, least_credits) in [
        ("README.md", 10),
        ("docs/recipes.md", 100),
        ("docs/python.md", 100),
        ("docs/node.md", 100),
    ] {
        let sandbox = sandbox(Config::default());
        python(
            &User::of(sandbox.url()),
            "manual.py",
            &[&script(""), page, env!("CARGO_BIN_EXE_surefetch")],
        );
        assert!(sandbox.bill().credits >= least_credits, "{page}");
    }
}
