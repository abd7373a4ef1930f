//! The made-up shop that every URL leads to.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;

use parking_lot::RwLock;
use serde_json::{Value, json};
use url::Url;

use crate::Config;
use crate::config::seed_of;
use crate::mall::Mall;
use crate::shops::Decoy;
use crate::sitemaps;

const ADJECTIVES: [&str; 8] = [
    "Walnut",
    "Copper",
    "Linen",
    "Café",
    "Folding",
    "Enamel",
    "Travel",
    "Stoneware",
];
const THINGS: [&str; 8] = [
    "Kettle", "Lamp", "Backpack", "Teapot", "Stool", "Notebook", "Umbrella", "Grinder",
];
const WORDS: &str = "the a and it is was very quite not too really arrived works looks feels broke lasted fits costs \
    well late early solid light heavy sturdy cheap lovely plain small large bright after before week month year day \
    kitchen office garden trip gift handle lid colour finish box parcel again would buy recommend return daily use";

/// A one-pixel PNG.
pub(crate) const PNG: &[u8] =
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\0\0\0\rIDAT\
    x\xdac\xfc\xcf\xc0P\x0f\0\x04\x85\x01\x80\x84\xa9\x8c!\0\0\0\0IEND\xaeB`\x82";

/// A "PDF" that holds every byte value, so that any corruption shows.
pub(crate) fn pdf() -> Vec<u8> {
    b"%PDF-1.4\n".iter().copied().chain(0..=255).collect()
}

#[derive(Debug)]
pub(crate) struct Site {
    redesigned_hosts: Vec<String>,
    /// Written once: a page takes a run of them, so serving stays cheap at any size.
    reviews: String,
    page_bytes: usize,
    replaced: RwLock<HashMap<String, String>>,
    redirects: RwLock<HashMap<String, String>>,
}

pub(crate) struct Product {
    title: String,
    price: String,
    number: u64,
}

impl Product {
    pub fn at(url: &str) -> Product {
        let mut random = fastrand::Rng::with_seed(seed_of(url));
        Product {
            title: format!(
                "{} {}",
                ADJECTIVES[random.usize(..8)],
                THINGS[random.usize(..8)]
            ),
            price: format!("{}.{}0", random.u32(5..200), random.u32(..10)),
            number: random.u64(..100_000),
        }
    }

    pub fn markdown(&self) -> String {
        format!("# {}\n\nPrice: {}\n", self.title, self.price)
    }

    pub fn parsed(&self) -> Value {
        json!({"title": self.title, "price": self.price})
    }
}

impl Site {
    pub fn new(config: &Config) -> Site {
        let (mut random, mut reviews) = (fastrand::Rng::with_seed(config.seed), String::new());
        let words: Vec<_> = WORDS.split_whitespace().collect();
        while reviews.len() < config.page_bytes * 4 {
            let text: Vec<_> = (0..random.usize(8..60))
                .map(|_| words[random.usize(..words.len())])
                .collect();
            let (id, stars, text) = (random.u32(..), random.u8(1..=5), text.join(" "));
            let _ = writeln!(
                reviews,
                r#"<li class="review" id="r{id:x}"><div class="meta"><span class="stars" data-stars="{stars}">{stars} of 5</span> <a href="/reviews/{id}">Link</a></div><p>{text}.</p></li>"#
            );
        }
        Site {
            redesigned_hosts: config.redesigned_hosts.clone(),
            reviews,
            page_bytes: config.page_bytes,
            replaced: RwLock::default(),
            redirects: RwLock::default(),
        }
    }

    /// The page at a URL, and its type.
    pub fn page(&self, url: &str) -> (Vec<u8>, &'static str) {
        if url.ends_with(".pdf") || url.ends_with("/download") {
            (pdf(), "application/pdf")
        } else if url.ends_with("/product.json") {
            (
                Product::at(url).parsed().to_string().into(),
                "application/json",
            )
        } else {
            (self.html(url).into(), "text/html; charset=utf-8")
        }
    }

    /// The same for a request that may have met a decoy.
    pub fn served(&self, url: &str, decoy: Option<Decoy>) -> (Vec<u8>, &'static str) {
        match decoy {
            Some(decoy) => (decoy.html().into(), "text/html; charset=utf-8"),
            None => self.page(url),
        }
    }

    pub fn set_html(&self, url: &str, html: &str) {
        self.replaced.write().insert(url.into(), html.into());
    }

    pub fn set_redirect(&self, url: &str, to: &str) {
        self.redirects.write().insert(url.into(), to.into());
    }

    /// Where redirects lead.
    pub fn final_url(&self, url: &str) -> String {
        if let Some(to) = self.redirects.read().get(url) {
            return to.clone();
        }
        Mall::at(url).map_or(url.into(), |mall| mall.final_url())
    }

    pub fn html(&self, url: &str) -> String {
        let url = &self.final_url(url);
        if let Some(html) = self.replaced.read().get(url) {
            return html.clone();
        }
        let mall = Mall::at(url);
        if let Some(file) = sitemaps::file_at(url, mall.as_ref()) {
            return file;
        }
        match mall {
            None => self.product(url, None),
            Some(mall) if mall.is_product() => {
                self.product(url.split('?').next().unwrap_or(url), Some(&mall))
            }
            Some(mall) => mall.listing(),
        }
    }

    fn product(&self, url: &str, mall: Option<&Mall>) -> String {
        let Product {
            title,
            price,
            number,
        } = Product::at(url);
        let is_on = |host: &String| Url::parse(url).is_ok_and(|url| url.host_str() == Some(host));
        let price_class = if self.redesigned_hosts.iter().any(is_on) {
            "amount"
        } else {
            "price"
        };
        let line_after = |at: usize| self.reviews[at..].find('\n').map_or(at, |end| at + end + 1);
        let start = number as usize * self.page_bytes / 50_000;
        let reviews = &self.reviews[line_after(start)..line_after(start + self.page_bytes)];
        let (reviews, links) = match mall {
            Some(mall) => (
                reviews.replace("/reviews/", "#review-").into(),
                mall.related() + &mall.navigation(),
            ),
            None => (
                Cow::from(reviews),
                format!(r#"<a class="next" href="/p/{number}">Next product</a>"#),
            ),
        };
        format!(
            r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>{title} | Sandbox Shop</title></head>
<body><p class="notice">This page is made up by the Surefetch sandbox.</p>
<main><h1 class="title">{title}</h1>
<p>Price: <span class="{price_class}">{price}</span></p>
<ul class="tags"><li class="tag">home</li><li class="tag">new</li></ul>
<ul class="reviews">{reviews}</ul>
{links}</main></body></html>
"#
        )
    }
}
