//! Any bytes as a sitemap and as a robots.txt.
#![no_main]

use surefetch_page::{Body, Robots, Sitemap};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let body = Body {
        bytes: bytes.to_vec().into(),
        content_type: None,
    };
    if let Ok(sitemap) = Sitemap::read(&body) {
        assert!(sitemap.pages.iter().all(|page| !page.url.is_empty()));
    }
    Robots::sitemaps_in(&body);
    if let Some(robots) = Robots::read(&body) {
        robots.allows("https://shop.example/p/7?size=m");
    }
});
