//! Sitemaps as sites really write them.

use std::io::Write;

use surefetch_page::{NoSitemap, Robots, Sitemap};

use crate::support::*;

const URLS: [&str; 2] = ["https://a.example/1?a=1&b=2", "https://a.example/caf%C3%A9"];

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

fn pages(bytes: impl AsRef<[u8]>) -> Vec<String> {
    let sitemap = Sitemap::read(&html(bytes)).unwrap();
    assert!(!sitemap.is_cut_short && sitemap.sitemaps.is_empty());
    sitemap.pages.into_iter().map(|page| page.url).collect()
}

#[test]
fn every_way_of_writing_a_sitemap_reads_the_same() {
    let [one, two] = URLS;
    let escaped = one.replace('&', "&amp;");
    for written in [
        format!(
            "<?xml version='1.0'?><urlset><url><loc>{escaped}</loc></url><url><loc>{two}</loc></url></urlset>"
        ),
        format!(
            "\u{feff}\n<URLSET><URL><LOC>\r\n  {one}\r\n</LOC></URL><url/><url><loc><![CDATA[{two}]]></loc></url></URLSET>"
        ),
        format!(
            "<s:urlset><s:url><s:loc>{one}</s:loc><image:image><image:loc>x.jpg</image:loc></image:image></s:url>\
            <s:url><xhtml:link rel='alternate' href='/de'/><s:loc>{two}</s:loc></s:url></s:urlset>"
        ),
        format!(
            "<rss><channel><link>https://a.example/</link><image><url>x.png</url></image><item><link>{escaped}</link></item><item><link>{two}</link></item></channel></rss>"
        ),
        format!(
            "<feed><entry><link rel='edit' href='/e'/><link href='{escaped}'/></entry><entry><link href='{two}'/></entry></feed>"
        ),
        format!("{one}\r\n\r\n {two}"),
    ] {
        assert_eq!(pages(&written), URLS, "{written}");
        assert_eq!(pages(gzip(written.as_bytes())), URLS);
    }
}

#[test]
fn a_file_that_breaks_off_gives_its_whole_entries_and_says_so() {
    let sitemap = Sitemap::read(&html("<urlset><url><loc>/1</loc></url><url><loc>/2")).unwrap();
    assert!(sitemap.is_cut_short && sitemap.pages.len() == 1);
}

#[test]
fn what_is_no_sitemap_is_refused() {
    assert_eq!(
        Sitemap::read(&html("<html><link href=a.css><p>Not found")),
        Err(NoSitemap::OtherContent)
    );
    assert_eq!(
        Sitemap::read(&html("Not found")),
        Err(NoSitemap::OtherContent)
    );
    let bomb = gzip(&[b' '; 1 << 20]).repeat(1000);
    assert_eq!(Sitemap::read(&html(bomb)), Err(NoSitemap::TooLarge));
}

#[test]
fn robots_names_its_sitemaps_in_any_spelling() {
    let robots = "<pre>Sitemap: https://a.example/1.xml\r# Sitemap: /old.xml\nUser-agent: *\n SITEMAP :/2.xml # new</pre>";
    assert_eq!(
        Robots::sitemaps_in(&html(robots)),
        ["https://a.example/1.xml", "/2.xml"]
    );
}

#[test]
fn an_extension_is_no_page_whatever_its_prefix() {
    for (own, extension) in [("", "img:"), ("ns0:", "ns1:"), ("", "")] {
        let picture = format!(
            "<{extension}image><{extension}loc>https://a.example/1.jpg</{extension}loc></{extension}image>"
        );
        let xml = format!(
            "<{own}urlset><{own}url><{own}loc>{}</{own}loc>{picture}</{own}url></{own}urlset>",
            URLS[1]
        );
        assert_eq!(pages(&xml), [URLS[1]], "{xml}");
        assert!(Sitemap::may_begin_with(&xml.as_bytes()[..20]));
    }
}
