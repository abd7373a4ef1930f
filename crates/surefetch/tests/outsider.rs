//! The newest providers compiled as another crate would have them, with only what the library exports.

#[path = "../src/provider/builtin/brightdata.rs"]
mod brightdata;
#[path = "../src/provider/builtin/oxylabs.rs"]
mod oxylabs;

use surefetch::*;
use surefetch_sandbox::{Config, Sandbox};

#[tokio::test]
async fn both_work_from_outside_the_crate() {
    let sandbox = Sandbox::start(Config::default()).await.unwrap();
    for provider in [
        Provider::new(&brightdata::BrightData),
        Provider::new(&oxylabs::Oxylabs),
    ] {
        let account = Account::new(provider, "key")
            .identity("me")
            .base_url(sandbox.url());
        let page = Client::new(account)
            .unwrap()
            .fetch("https://shop.example/p/7")
            .await
            .unwrap();
        assert!(page.text().contains("Sandbox Shop"));
    }
    assert_eq!(sandbox.bill().credits, 2);
}
