//! Any text as a selector. It is refused in words, or it runs.
#![no_main]

use surefetch_page::{Body, Reading, Selectors};

const PAGE: &str = r#"<title>T</title><script type="application/ld+json">{"@type":"Product","offers":[{"price":1}]}</script>
<h1 id=a>Café</h1><ul><li class=b><a href="/c">1.299,50 €</a><li></ul><table><tr><th>A<td>2</table>"#;

libfuzzer_sys::fuzz_target!(|written: &str| {
    let body = Body {
        bytes: PAGE.into(),
        content_type: None,
    };
    match Selectors::parse(&[format!("name={written}")]) {
        Ok(selectors) => drop(selectors.apply(&Reading::new("https://shop.example/", &body))),
        Err(refusal) => assert!(!refusal.to_string().is_empty()),
    }
});
