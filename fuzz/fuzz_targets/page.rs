//! Any bytes as a page: the check, every kind of source, Markdown and text.
#![no_main]

use std::sync::LazyLock;

use surefetch_page::{Body, Conversion, Markup, PageCheck, Reading, Selectors};

static SELECTORS: LazyLock<Selectors> = LazyLock::new(|| {
    let written = [
        "a=h1",
        "b[]=a@href -> url",
        "c=.price -> number",
        "d=xpath(//td[2])",
        "e=json($..price)",
        "f=product(price)",
        "g=article(text)",
        "h=table -> markdown",
    ];
    Selectors::parse(&written.map(String::from)).unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let body = Body {
        bytes: bytes.to_vec().into(),
        content_type: None,
    };
    let page = Reading::new("https://shop.example/p/7", &body);
    PageCheck::default().flaw(&page);
    if let Ok(selections) = SELECTORS.apply(&page) {
        assert_eq!(selections.len(), 1);
    }
    for (markup, main_content) in [(Markup::Markdown, false), (Markup::Text, true)] {
        if let Ok(converted) = page.convert(Conversion {
            markup,
            main_content,
        }) {
            assert!(converted.bytes == body.bytes || str::from_utf8(&converted.bytes).is_ok());
        }
    }
});
