//! Every site's `robots.txt`, and the two sitemaps that list its products.

use std::ops::RangeInclusive;

use crate::mall::{self, Mall};

/// Of a site that is no mall.
const PRODUCTS: u64 = 30;

pub(crate) fn file_at(url: &str, mall: Option<&Mall>) -> Option<String> {
    let (site, name) = url.rsplit_once('/')?;
    let count = mall.map_or(PRODUCTS, |mall| mall.products);
    let products = |numbers: RangeInclusive<u64>| {
        let urls: String = numbers
            .map(|number| format!("<url><loc>{site}/p/{number}</loc></url>\n"))
            .collect();
        format!("<urlset>\n{urls}</urlset>\n")
    };
    match name {
        "robots.txt" => {
            let rules = if mall.is_some() {
                mall::DISALLOWED
            } else {
                "Allow: /"
            };
            Some(format!(
                "User-agent: *\n{rules}\n\nSitemap: {site}/sitemap.xml\n"
            ))
        }
        "sitemap.xml" => {
            let parts = [1, 2]
                .map(|part| format!("<sitemap><loc>{site}/sitemap-{part}.xml</loc></sitemap>\n"));
            Some(format!(
                "<sitemapindex>\n{}</sitemapindex>\n",
                parts.concat()
            ))
        }
        "sitemap-1.xml" => Some(products(1..=count / 2)),
        "sitemap-2.xml" => Some(products(count / 2 + 1..=count)),
        _ => None,
    }
}
