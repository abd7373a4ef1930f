//! A whole shop to crawl, at any host named like `mall.example`, or `mall5000.example` for so many products.
//!
//! It has what makes a crawl hard: nested categories in pages, tracking parameters and anchors, redirects, links that
//! `robots.txt` disallows, files, another site, and a calendar without end.

use std::fmt::Write;

use url::Url;

const USUAL_PRODUCTS: u64 = 1000;
const IN_A_CATEGORY: u64 = 100;
const ON_A_PAGE: u64 = 20;
const SUBCATEGORIES: u64 = 10;
/// Of every so many products, one is linked to only by its old URL, and one by both.
const MOVED_EVERY: u64 = 200;

pub(crate) const DISALLOWED: &str = "Disallow: /cart\nDisallow: /*sort=";

pub(crate) struct Mall {
    pub products: u64,
    url: Url,
}

impl Mall {
    /// The shop that this URL is a part of.
    pub fn at(url: &str) -> Option<Mall> {
        if !url.contains("mall") {
            return None;
        }
        let url = Url::parse(url).ok()?;
        let size = url
            .host_str()?
            .split(['.', '-'])
            .find_map(|word| word.strip_prefix("mall"))?;
        let products = if size.is_empty() {
            USUAL_PRODUCTS
        } else {
            size.parse().ok()?
        };
        Some(Mall { products, url })
    }

    /// Every URL leads to `www`, and an old one to its product.
    pub fn final_url(&self) -> String {
        let host = self
            .url
            .host_str()
            .unwrap_or_default()
            .trim_start_matches("www.");
        let rest = &self.url[url::Position::BeforePath..];
        format!("https://www.{host}{}", rest.replace("/old/", "/p/"))
    }

    pub fn is_product(&self) -> bool {
        self.url.path().starts_with("/p/")
    }

    /// A page that is no product's.
    pub fn listing(&self) -> String {
        let content = match self
            .url
            .path()
            .strip_prefix("/c/")
            .and_then(|number| number.parse().ok())
        {
            Some(category) => self.category(category),
            None if self.url.path() == "/calendar" => {
                let month: i64 = self.parameter("month").unwrap_or(0);
                format!(
                    r#"<a href="?month={}">Earlier</a> <a href="?month={}">Later</a>"#,
                    month - 1,
                    month + 1
                )
            }
            None => String::new(),
        };
        format!(
            r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>Sandbox Mall</title></head>
<body><p class="notice">This page is made up by the Surefetch sandbox.</p>
<main><h1>Sandbox Mall</h1>{content}</main>{}</body></html>
"#,
            self.navigation()
        )
    }

    pub fn navigation(&self) -> String {
        format!(
            r#"<nav><a href="/">Home</a> {}<a href="/about?utm_source=nav">About</a> <a href="/calendar">Events</a> <a href="/cart">Cart</a>
<a href="/catalogue.pdf">Catalogue</a> <a href="https://social.example/mall">Follow us</a> <a href="mailto:shop@mall.example">Write</a></nav>"#,
            self.subcategories(0)
        )
    }

    /// The links on a product's page.
    pub fn related(&self) -> String {
        let number: u64 = self.url.path()["/p/".len()..].parse().unwrap_or(0);
        let other = number.wrapping_mul(7919) % self.products.max(1) + 1;
        let path = if other.is_multiple_of(MOVED_EVERY) || other % MOVED_EVERY == 1 {
            "old"
        } else {
            "p"
        };
        format!(
            r#"<a class="related" href="/{path}/{other}?utm_source=related&amp;utm_content={number}">See also</a>"#
        )
    }

    fn category(&self, category: u64) -> String {
        let page = self
            .parameter("page")
            .unwrap_or(1u64)
            .clamp(1, IN_A_CATEGORY);
        let before = category.saturating_sub(1).saturating_mul(IN_A_CATEGORY);
        let last = before.saturating_add(IN_A_CATEGORY).min(self.products);
        let first = before.saturating_add((page - 1) * ON_A_PAGE + 1);
        let mut html = self.subcategories(category);
        for number in (first..=last).take(ON_A_PAGE as usize) {
            let path = if number.is_multiple_of(MOVED_EVERY) {
                "old"
            } else {
                "p"
            };
            let _ = writeln!(
                html,
                r#"<p class="product"><a href="/{path}/{number}">Product {number}</a> <a href="/{path}/{number}#reviews">Reviews</a></p>"#
            );
        }
        if first.saturating_add(ON_A_PAGE) <= last {
            let _ = write!(
                html,
                r#"<a class="next" href="?page={}">Next</a> "#,
                page + 1
            );
        }
        html + &format!(r#"<a href="?sort=price&amp;page={page}">Cheapest first</a>"#)
    }

    fn subcategories(&self, parent: u64) -> String {
        let first = parent.saturating_mul(SUBCATEGORIES).saturating_add(1);
        let numbers = (first..=self.products.div_ceil(IN_A_CATEGORY)).take(SUBCATEGORIES as usize);
        numbers
            .map(|number| {
                format!(r#"<a class="category" href="/c/{number}">Category {number}</a> "#)
            })
            .collect()
    }

    fn parameter<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.url
            .query_pairs()
            .find(|(own, _)| own == name)?
            .1
            .parse()
            .ok()
    }
}
