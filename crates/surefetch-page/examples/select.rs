//! Takes fields from saved pages. Each line of its input is a URL, a tab and a file, and each gives a line of JSON.
//!
//!     printf 'https://shop.example/p/7\tpage.html\n' | cargo run --release --example select -- 'price=product(price)'

use std::error::Error;

use surefetch_page::{Body, Reading, Selectors};

fn main() -> Result<(), Box<dyn Error>> {
    let selectors = Selectors::parse(&Vec::from_iter(std::env::args().skip(1)))?;
    for line in std::io::stdin().lines() {
        let line = line?;
        let (url, path) = line
            .split_once('\t')
            .ok_or("write a URL, a tab and a file")?;
        let body = Body {
            bytes: std::fs::read(path)?.into(),
            content_type: Some("text/html".into()),
        };
        let fields = selectors.apply(&Reading::new(url, &body))?.remove(0).fields;
        println!("{}", serde_json::Value::from_iter(fields));
    }
    Ok(())
}
