//! Fetches one page from the sandbox, and shows how a failure is read.
//!
//!     cargo run -p surefetch --example one_page

use surefetch::{Account, Client, ErrorKind, Provider, Request};
use surefetch_sandbox::{Config, Sandbox};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // For real use: `Account::from_env(Provider::ZENROWS)?`.
    let sandbox = Sandbox::start(Config::default()).await?;
    let account = Account::new(Provider::ZENROWS, "any").base_url(sandbox.url());
    let client = Client::builder(account)
        .max_spend("100credits".parse()?)
        .build()?;

    // The first try is blocked, which is free, so it is retried.
    let page = client
        .fetch(Request::get("https://shop.example/p/7?sandbox=blocked,ok").render())
        .await?;
    println!(
        "{} characters in {} tries, for {}",
        page.text().len(),
        page.receipt.attempts,
        page.receipt.charge
    );

    // This connection breaks after the provider has charged, so it is not.
    match client.fetch("https://shop.example/p/8?sandbox=drop").await {
        Err(error) if error.kind() == ErrorKind::Unconfirmed => println!("not sent again: {error}"),
        other => println!("{other:?}"),
    }
    println!(
        "our books say {}, the bill says {} credits",
        client.spend()[0].charged,
        sandbox.bill().credits
    );
    Ok(())
}
