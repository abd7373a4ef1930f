//! One table of policy cases through every interface.

use base64::prelude::{BASE64_STANDARD, Engine};
use surefetch::{Account, Client, ErrorKind, Page, Provider};

use crate::support::*;

/// An outcome, and the page's bytes if there is one.
type Got = (String, Vec<u8>);
type Interface = fn(&str) -> Got;

fn client(base: &str) -> Client {
    Client::new(Account::new(Provider::ZENROWS, KEY).base_url(base)).unwrap()
}

fn of_result(result: Result<Page, surefetch::Error>) -> Got {
    match result {
        Ok(page) => ("ok".into(), page.body.bytes.into()),
        Err(error) => (
            if error.kind() == ErrorKind::Unconfirmed {
                "unconfirmed"
            } else {
                "failed"
            }
            .into(),
            Vec::new(),
        ),
    }
}

fn got(outcome: &Value, base64: &Value) -> Got {
    (
        outcome.as_str().unwrap().into(),
        BASE64_STANDARD
            .decode(base64.as_str().unwrap_or_default())
            .unwrap(),
    )
}

const INTERFACES: [(&str, Interface); 7] = [
    ("library", |base| {
        of_result(RUNTIME.block_on(client(base).fetch(URL)))
    }),
    ("blocking", |base| {
        of_result(
            surefetch::blocking::Client::wrap(client(base))
                .unwrap()
                .fetch(URL),
        )
    }),
    ("fetch", |base| {
        let record = User::of(base)
            .run(&format!("fetch {URL} --json -vv"))
            .json();
        got(&record["outcome"], &record["body_base64"])
    }),
    ("run", |base| {
        let record = User::of(base)
            .listing(&[URL])
            .run("run urls.txt -o - -vv")
            .json();
        got(&record["outcome"], &record["body_base64"])
    }),
    ("gateway", |base| {
        let (_gateway, origin, _) = User::of(base).serve("serve");
        match http(|client| client.get(through(&origin, URL))) {
            (200, _, body) => ("ok".into(), body),
            (_, _, body) => (
                if String::from_utf8_lossy(&body).contains("\"unconfirmed\"") {
                    "unconfirmed"
                } else {
                    "failed"
                }
                .into(),
                Vec::new(),
            ),
        }
    }),
    ("library through the gateway", |base| {
        let (_gateway, origin, _) = User::of(base).serve("serve");
        let once = Client::builder(Account::new(Provider::ZENROWS, KEY).base_url(origin))
            .retries(0)
            .build()
            .unwrap();
        of_result(RUNTIME.block_on(once.fetch(URL)))
    }),
    ("mcp", |base| {
        let (head, result) =
            Mcp::start(&User::of(base), "-vv").call("fetch", json!({"url": URL, "format": "html"}));
        got(&head["outcome"], &result["content"][1]["resource"]["blob"])
    }),
];

#[test]
fn every_interface_follows_the_one_policy() {
    check_the_table(&INTERFACES);
}

fn through_a_package(base: &str, program: &str, way: &str) -> Got {
    let script = if program == "node" {
        "../../bench/peers/surefetch_one_page.js"
    } else {
        "tests/interop/one_page.py"
    };
    let script = format!("{}/{script}", env!("CARGO_MANIFEST_DIR"));
    let said = User::of(base)
        .start_program(program, [&script, way, URL])
        .wait()
        .expect(0)
        .json();
    got(&said[0], &said[1])
}

#[test]
#[ignore = "needs the Python and Node packages, which .ci/packages.sh installs"]
fn so_does_every_package() {
    check_the_table(&[
        ("Python", |base| through_a_package(base, "python", "client")),
        ("asyncio", |base| through_a_package(base, "python", "async")),
        ("Python's ZenRowsClient", |base| {
            through_a_package(base, "python", "zenrows")
        }),
        ("Scrapy", |base| through_a_package(base, "python", "scrapy")),
        ("Node", |base| through_a_package(base, "node", "client")),
        ("Node's ZenRows", |base| {
            through_a_package(base, "node", "zenrows")
        }),
    ]);
}

fn check_the_table(interfaces: &[(&str, Interface)]) {
    let pdf: Vec<u8> = b"%PDF-1.4".iter().copied().chain(0..=255).collect();
    let failure = |status, credits, body: &str| {
        Act::answer(
            status,
            &[("retry-after", "0"), ("x-request-credits", credits)],
            body,
        )
    };
    let cases = [
        ("a PDF", vec![page(&pdf)], "ok", 1),
        (
            "a passing failure",
            vec![
                failure(503, "0", ""),
                failure(429, "0", "slow down"),
                page(&pdf),
            ],
            "ok",
            3,
        ),
        (
            "always blocked",
            vec![failure(422, "0", r#"{"code":"RESP001"}"#)],
            "failed",
            3,
        ),
        (
            "a gateway's HTML",
            vec![failure(502, "0", "<h1>Bad gateway</h1>")],
            "failed",
            3,
        ),
        ("an empty 500", vec![failure(500, "0", "")], "failed", 1),
        (
            "nothing extracted",
            vec![failure(422, "0", r#"{"code":"no_data_extracted"}"#)],
            "failed",
            1,
        ),
        (
            "a charged 404",
            vec![failure(404, "1", r#"{"code":"RESP002"}"#)],
            "failed",
            1,
        ),
        ("a charged 503", vec![failure(503, "5", "")], "failed", 1),
        ("closed after sending", vec![Act::close()], "unconfirmed", 1),
        (
            "reset after a retry",
            vec![failure(504, "0", ""), Act::Reset],
            "unconfirmed",
            2,
        ),
    ];
    std::thread::scope(|scope| {
        for (name, interface) in interfaces {
            let (cases, pdf) = (&cases, &pdf);
            scope.spawn(move || {
                for (case, script, outcome, requests) in cases {
                    let server = replay(script.clone());
                    let bytes = if *outcome == "ok" {
                        pdf.clone()
                    } else {
                        Vec::new()
                    };
                    assert_eq!(
                        (interface(server.url()), server.seen().len()),
                        ((outcome.to_string(), bytes), *requests),
                        "{name}: {case}"
                    );
                }
            });
        }
    });
}
