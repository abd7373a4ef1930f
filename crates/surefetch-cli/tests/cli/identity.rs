//! The names under which purchases are kept. If one of these changes, an upgrade pays for its pages again.

use sha2::{Digest, Sha256};

use crate::support::*;

#[test]
fn mcp_job_ids_are_frozen() {
    let plain = json!({"urls": [URL, "https://shop.example/a#"], "max_spend": "0credits"});
    let every_option = json!({
        "urls": [URL], "max_spend": "0credits", "render": true, "premium": true, "country": "DE",
        "wait_for": ".price", "format": "text", "headers": {"X-B": "2", "x-a": 1}, "params": {"wait": 500},
    });
    let user = User::without_keys();
    let mut mcp = Mcp::start(&user, "--provider sandbox");
    assert_eq!(mcp.call("start_job", plain).0["job_id"], "e01df17c59d02e0b");
    // A new job buys HTML for its text, so only one that is already stored has the provider's text in its id.
    user.write(
        "state/jobs/77ac004e046ba45d.surefetch",
        include_bytes!("fixtures/format-1/practice.job"),
    );
    assert_eq!(
        mcp.call("start_job", every_option).0["job_id"],
        "77ac004e046ba45d"
    );
}

#[test]
fn batch_and_crawl_fingerprints_are_frozen() {
    let batch = concat!(
        r#"[["https://shop.example/a","https://shop.example/a#","https://shop.example/b"],"#,
        r#"{"auto":false,"render":true,"premium":true,"country":"DE","wait_for":".price","format":"markdown","#,
        r#""extract":false,"headers":[["X-B","2"],["x-a","1"]],"params":{"wait":"500"}}]"#,
    );
    let submit = "batch submit urls.txt --render --premium --country DE --wait-for .price --format markdown \
        -H X-B:2 -H x-a:1 --param wait=500";
    let crawl = r#"{"url":"https://shop.example/","max_pages":3,"depth":2,"output_format":"html"}"#;
    let create = "crawl create https://shop.example/ --max-pages 3 --depth 2 --format html";
    let list = ["b", "a", "a#", "b"].map(|path| format!("https://shop.example/{path}"));

    for (command, content) in [(submit, batch), (create, crawl)] {
        let sandbox = sandbox(Config::default());
        let user = User::of(sandbox.url()).listing(&list);
        let hashed = format!(r#"["{}/v1/","{KEY}",{content}]"#, sandbox.url());
        let fingerprint = hex::encode(&Sha256::digest(hashed)[..16]);
        std::fs::create_dir_all(user.path("state/submissions")).unwrap();
        user.write(
            &format!("state/submissions/{fingerprint}"),
            "key\nearlier-id\n",
        );

        user.run(&format!("zenrows {command}"))
            .expect(0)
            .says("earlier-id");
        assert_eq!(sandbox.bill().requests, 0);
    }
}
