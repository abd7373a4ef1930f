//! Fetches the URLs on standard input one by one, with no async code. Set it up as for `many_pages`.
//!
//!     cargo run -p surefetch --features blocking --example blocking < examples/urls.txt

use surefetch::blocking::Client;
use surefetch::{Account, Provider};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::new(Account::from_env(Provider::ZENROWS)?)?;
    for url in std::io::stdin().lines() {
        let page = client.fetch(url?)?;
        println!(
            "{} bytes for {}",
            page.body.bytes.len(),
            page.receipt.charge
        );
    }
    Ok(())
}
