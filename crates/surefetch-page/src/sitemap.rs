//! Sitemaps, as loosely as sites write them.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::body::Body;
use crate::dom::unescape;

const GZIP_START: &[u8] = b"\x1f\x8b";
const ROOTS: [&str; 4] = ["urlset", "sitemapindex", "rss", "feed"];

/// What one sitemap lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sitemap {
    /// The pages, in its order.
    pub pages: Vec<SitemapPage>,
    /// The URLs of further sitemaps.
    pub sitemaps: Vec<String>,
    /// The file breaks off, so it may have listed more.
    pub is_cut_short: bool,
}

/// A page in a sitemap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SitemapPage {
    /// As it is written. It may be relative, or no URL at all.
    pub url: String,
    /// When the site says that it last changed.
    pub lastmod: Option<String>,
}

/// Why bytes cannot be read as a sitemap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum NoSitemap {
    #[error("it is over 64 MiB once it is unpacked")]
    TooLarge,
    #[error("it is not a sitemap")]
    OtherContent,
}

impl Sitemap {
    /// The protocol allows 50 MiB.
    pub const LARGEST: usize = 64 << 20;

    /// Whether a file that begins so is XML with a sitemap's root.
    pub fn may_begin_with(start: &[u8]) -> bool {
        let text = Body {
            bytes: start.to_vec().into(),
            content_type: None,
        }
        .text()
        .to_ascii_lowercase();
        text.trim_start().starts_with('<') && of_xml(&text).is_ok()
    }

    /// Reads XML, a feed or a URL on each line. Names and headers lie about gzip, so only the bytes count.
    pub fn read(body: &Body) -> Result<Sitemap, NoSitemap> {
        let mut body = body.clone();
        let mut is_cut_short = false;
        if body.bytes.starts_with(GZIP_START) {
            let mut unpacked = Vec::new();
            let mut limited =
                MultiGzDecoder::new(&body.bytes[..]).take(Sitemap::LARGEST as u64 + 1);
            is_cut_short = limited.read_to_end(&mut unpacked).is_err();
            body = Body {
                bytes: unpacked.into(),
                content_type: None,
            };
        }
        if body.bytes.len() > Sitemap::LARGEST {
            return Err(NoSitemap::TooLarge);
        }
        let text = body.text();
        if text.trim_start().starts_with('<') {
            return of_xml(&text);
        }
        let urls = text.lines().map(str::trim).filter(|line| is_absolute(line));
        let pages = Vec::from_iter(urls.map(|url| SitemapPage {
            url: url.into(),
            lastmod: None,
        }));
        if pages.is_empty() {
            return Err(NoSitemap::OtherContent);
        }
        Ok(Sitemap {
            pages,
            sitemaps: Vec::new(),
            is_cut_short,
        })
    }
}

fn is_absolute(line: &str) -> bool {
    let scheme = line.split("://").next().unwrap_or_default();
    ["http", "https"]
        .iter()
        .any(|web| scheme.eq_ignore_ascii_case(web))
        && line.len() > scheme.len()
}

/// The element whose text is being gathered.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Address,
    Lastmod,
    Other,
}

#[derive(Default)]
struct Entry {
    address: String,
    lastmod: String,
}

fn of_xml(xml: &str) -> Result<Sitemap, NoSitemap> {
    let mut reader = Reader::from_str(xml);
    let config = reader.config_mut();
    config.expand_empty_elements = true;
    config.check_end_names = false;
    config.allow_unmatched_ends = true;
    config.allow_dangling_amp = true;

    let mut sitemap = Sitemap::default();
    // `None` until the root is met.
    let mut prefix: Option<String> = None;
    let mut entry = Entry::default();
    let mut within = Within::Other;
    loop {
        let text = match reader.read_event() {
            Ok(Event::Start(tag)) => {
                let name = tag.name().as_ref().to_ascii_lowercase();
                within = Within::Other;
                match own_name(&name, prefix.as_deref()) {
                    root if ROOTS.contains(&root) => {
                        prefix = name.strip_suffix(root).map(String::from);
                        sitemap.is_cut_short = true;
                    }
                    "url" | "sitemap" | "item" | "entry" => entry = Entry::default(),
                    "loc" if entry.address.is_empty() => within = Within::Address,
                    "link" if entry.address.is_empty() => match atom_link(&tag) {
                        Some(address) => entry.address = address,
                        None => within = Within::Address,
                    },
                    "lastmod" | "updated" => within = Within::Lastmod,
                    _ => {}
                }
                continue;
            }
            Ok(Event::End(tag)) => {
                let name = tag.name().as_ref().to_ascii_lowercase();
                within = Within::Other;
                match own_name(&name, prefix.as_deref()) {
                    root if ROOTS.contains(&root) => sitemap.is_cut_short = false,
                    "sitemap" => sitemap
                        .sitemaps
                        .extend(entry.take().map(|listed| listed.url)),
                    "url" | "item" | "entry" => sitemap.pages.extend(entry.take()),
                    _ => {}
                }
                continue;
            }
            Ok(Event::Text(text)) => text.xml10_content().into_owned(),
            Ok(Event::CData(text)) => text.xml10_content().into_owned(),
            Ok(Event::GeneralRef(name)) => unescape(&format!("&{};", &*name)).into_owned(),
            Ok(Event::Eof) | Err(_) => break,
            Ok(_) => continue,
        };
        match within {
            Within::Address => entry.address += &text,
            Within::Lastmod => entry.lastmod += &text,
            Within::Other => {}
        }
    }
    if prefix.is_some() {
        Ok(sitemap)
    } else {
        Err(NoSitemap::OtherContent)
    }
}

/// Without the root's prefix. Any other is an extension's, and an `image:loc` is no page.
fn own_name<'a>(name: &'a str, roots_prefix: Option<&str>) -> &'a str {
    match roots_prefix {
        Some(prefix) => name.strip_prefix(prefix).unwrap_or(name),
        None => name.rsplit(':').next().unwrap_or(name),
    }
}

fn atom_link(tag: &BytesStart<'_>) -> Option<String> {
    let attribute = |name| Some(unescape(&tag.try_get_attribute(name).ok()??.value).into_owned());
    attribute("href").filter(|_| attribute("rel").is_none_or(|relation| relation == "alternate"))
}

impl Entry {
    fn take(&mut self) -> Option<SitemapPage> {
        let Entry { address, lastmod } = std::mem::take(self);
        let url: String = address.lines().map(str::trim).collect();
        let lastmod = Some(lastmod.trim().to_owned()).filter(|date| !date.is_empty());
        (!url.is_empty()).then_some(SitemapPage { url, lastmod })
    }
}
