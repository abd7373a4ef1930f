//! Streams the URLs on standard input through ZenRows, keeping every slot busy.
//!
//!     surefetch sandbox &
//!     export ZENROWS_API_KEY=any SUREFETCH_ZENROWS_BASE_URL=http://127.0.0.1:8788/v1/
//!     cargo run -p surefetch --example many_pages < examples/urls.txt

use futures_util::{StreamExt, stream};
use surefetch::{Account, Client, Provider};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::new(Account::from_env(Provider::ZENROWS)?)?;
    let urls: Vec<String> = std::io::stdin().lines().collect::<Result<_, _>>()?;

    let (mut results, mut bytes) = (client.fetch_all(stream::iter(urls)), 0);
    while let Some((position, result)) = results.next().await {
        match result {
            Ok(page) => bytes += page.text().len(),
            Err(error) => eprintln!("line {}: {error}", position + 1),
        }
    }
    for spend in client.spend() {
        println!(
            "{bytes} bytes of text from {} for {}",
            spend.provider, spend.charged
        );
    }
    Ok(())
}
