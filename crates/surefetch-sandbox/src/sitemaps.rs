//! Every site's `robots.txt`, and the sitemaps that list its thirty products.

use std::ops::RangeInclusive;

pub(crate) fn file_at(url: &str) -> Option<String> {
    let (site, name) = url.rsplit_once('/')?;
    let products = |numbers: RangeInclusive<u32>| {
        let urls: String = numbers
            .map(|number| format!("<url><loc>{site}/p/{number}</loc></url>\n"))
            .collect();
        format!("<urlset>\n{urls}</urlset>\n")
    };
    match name {
        "robots.txt" => Some(format!(
            "User-agent: *\nAllow: /\n\nSitemap: {site}/sitemap.xml\n"
        )),
        "sitemap.xml" => {
            let parts = [1, 2]
                .map(|part| format!("<sitemap><loc>{site}/sitemap-{part}.xml</loc></sitemap>\n"));
            Some(format!(
                "<sitemapindex>\n{}</sitemapindex>\n",
                parts.concat()
            ))
        }
        "sitemap-1.xml" => Some(products(1..=15)),
        "sitemap-2.xml" => Some(products(16..=30)),
        _ => None,
    }
}
