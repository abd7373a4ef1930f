//! Prints what the page check makes of saved pages: the verdict, its time in microseconds, the size and the file.
//!
//!     cargo run --release --example check_pages -- pages/*.html

use std::time::Instant;

use surefetch_page::{Body, PageCheck, Reading};

const ROUNDS: u32 = 20;

fn main() -> std::io::Result<()> {
    let check = PageCheck::default();
    for path in std::env::args().skip(1) {
        let body = Body {
            bytes: std::fs::read(&path)?.into(),
            content_type: Some("text/html".into()),
        };
        let judge = || check.flaw(&Reading::new("https://site.example/page", &body));
        let flaw = judge();
        let started = Instant::now();
        for _ in 0..ROUNDS {
            std::hint::black_box(judge());
        }
        let micros = (started.elapsed() / ROUNDS).as_micros();
        let (code, evidence) = match flaw {
            Some(flaw) => (flaw.kind.code(), flaw.evidence),
            None => ("ok", String::new()),
        };
        println!("{code}\t{micros}\t{}\t{path}\t{evidence}", body.bytes.len());
    }
    Ok(())
}
