//! A page's bytes, and the text that they stand for.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, ISO_2022_JP, UTF_8};
use html5gum::{Token, Tokenizer};
use mime::Mime;
use quick_xml::events::Event;

/// Bytes with their media type. They are decoded only on request.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Body {
    /// The bytes, unchanged.
    pub bytes: Bytes,
    /// Their `Content-Type`, as the target or the chosen format gives it.
    pub content_type: Option<String>,
}

impl Body {
    /// The text, in the page's own charset: by its byte-order mark, its `Content-Type`, its markup, or else its bytes.
    pub fn text(&self) -> Cow<'_, str> {
        let labelled = self.labelled_charset();
        // A provider that renders a page sends UTF-8 under the site's old declaration.
        if labelled.is_none_or(Encoding::is_ascii_compatible)
            && !self.is_iso_2022_jp()
            && let Ok(text) = simdutf8::basic::from_utf8(&self.bytes)
        {
            return text.strip_prefix('\u{feff}').unwrap_or(text).into();
        }
        let encoding = labelled
            .or_else(|| self.declared_charset())
            .unwrap_or_else(|| self.likely_charset());
        encoding.decode(&self.bytes).0
    }

    /// The text, unless the body is an image, a PDF or other binary data.
    pub fn as_text(&self) -> Option<Cow<'_, str>> {
        let mime = self.mime();
        if mime
            .as_ref()
            .is_some_and(|mime| mime.type_() != mime::TEXT && !proves_text(mime))
        {
            return None;
        }
        if self.start().starts_with('<') {
            return Some(self.text());
        }
        let text = if mime.as_ref().is_some_and(proves_text) {
            self.text()
        } else {
            simdutf8::basic::from_utf8(&self.bytes).ok()?.into()
        };
        memchr::memchr(0, text.as_bytes()).is_none().then_some(text)
    }

    /// Whether it is a web page. Some providers label everything as plain text, so its start counts too.
    pub fn is_html(&self) -> bool {
        let start = self.start();
        if start.starts_with(['{', '[']) {
            return false;
        }
        self.has_type("html") || (start.starts_with('<') && !self.is_xml())
    }

    /// Whether it is XML, such as a feed, and not XHTML.
    pub fn is_xml(&self) -> bool {
        let start = self.start();
        let looks_it = ["<?xml", "<rss", "<feed", "<urlset", "<sitemapindex", "<svg"]
            .iter()
            .any(|opening| start.starts_with(opening));
        let is_html = start.contains("<html") || start.contains("<!doctype html");
        (looks_it || self.has_type("xml")) && !is_html
    }

    /// The first characters, in lower case.
    fn start(&self) -> String {
        let bytes = self.bytes.trim_ascii_start();
        let (start, ..) = UTF_8.decode(&bytes[..bytes.len().min(256)]);
        start.trim_start().to_ascii_lowercase()
    }

    /// Whether the media type has this word in it, such as `html` or `markdown`.
    pub fn has_type(&self, word: &str) -> bool {
        self.content_type
            .as_ref()
            .is_some_and(|content_type| content_type.contains(word))
    }

    fn mime(&self) -> Option<Mime> {
        self.content_type.as_ref()?.parse().ok()
    }

    fn labelled_charset(&self) -> Option<&'static Encoding> {
        let mime = self.mime().filter(proves_text)?;
        Encoding::for_label(mime.get_param(mime::CHARSET)?.as_str().as_bytes())
    }

    /// What a `<meta>` tag says, wherever it stands, or an XML declaration.
    fn declared_charset(&self) -> Option<&'static Encoding> {
        let in_meta = |token| {
            let Token::StartTag(tag) = token else {
                return None;
            };
            let attribute = |name: &str| {
                str::from_utf8(tag.attributes.get(name.as_bytes())?)
                    .ok()
                    .filter(|_| *tag.name == b"meta")
            };
            let in_content = || {
                attribute("http-equiv")
                    .and(attribute("content"))?
                    .rsplit('=')
                    .next()
            };
            Encoding::for_label(
                attribute("charset")
                    .or_else(in_content)?
                    .trim_matches(['"', '\'', ';'])
                    .as_bytes(),
            )
        };
        let in_xml = match quick_xml::Reader::from_reader(&self.bytes[..]).read_event() {
            Ok(Event::Decl(declaration)) => declaration
                .encoding()
                .and_then(|label| Encoding::for_label(label.ok()?.as_bytes())),
            _ => None,
        };
        let declared =
            in_xml.or_else(|| Tokenizer::new(&self.bytes[..]).flatten().find_map(in_meta))?;
        Some(declared.output_encoding())
    }

    /// Its bytes are all ASCII, and so valid UTF-8 too.
    fn is_iso_2022_jp(&self) -> bool {
        memchr::memmem::find(&self.bytes, b"\x1b$").is_some()
            && self.declared_charset() == Some(ISO_2022_JP)
    }

    fn likely_charset(&self) -> &'static Encoding {
        // The detector rules UTF-8 out for one stray byte, which a browser shows as one stray character.
        let stray = self
            .bytes
            .utf8_chunks()
            .filter(|chunk| !chunk.invalid().is_empty())
            .count();
        let sound = self
            .bytes
            .utf8_chunks()
            .flat_map(|chunk| chunk.valid().chars())
            .filter(|c| !c.is_ascii())
            .count();
        if sound >= stray {
            return UTF_8;
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&self.bytes, true);
        detector.guess(None, Utf8Detection::Deny)
    }
}

/// ZenRows labels everything as `text/plain` in UTF-8, so that label alone proves nothing.
fn proves_text(mime: &Mime) -> bool {
    let subtype = mime.suffix().unwrap_or(mime.subtype());
    let has_other_charset = mime
        .get_param(mime::CHARSET)
        .is_some_and(|charset| charset != mime::UTF_8);
    (mime.type_() == mime::TEXT && subtype != mime::PLAIN)
        || [mime::JSON, mime::XML, mime::JAVASCRIPT].contains(&subtype)
        || has_other_charset
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body")
            .field("len", &self.bytes.len())
            .field("content_type", &self.content_type)
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(content_type: Option<&str>, bytes: &'static [u8]) -> Option<String> {
        Body {
            bytes: bytes.into(),
            content_type: content_type.map(Into::into),
        }
        .as_text()
        .map(Into::into)
    }

    #[test]
    fn text_is_decoded_in_the_pages_own_charset() {
        assert_eq!(
            text(Some("text/html; charset=ISO-8859-1"), b"caf\xe9").unwrap(),
            "café"
        );
        assert_eq!(
            text(Some("text/html; charset=Shift_JIS"), b"\x93\xfa\x96\x7b").unwrap(),
            "日本"
        );
        assert!(
            text(Some("text/plain"), b"<meta charset='windows-1251'>\xe4\xe0")
                .unwrap()
                .ends_with("да")
        );
        assert_eq!(text(Some("text/html"), b"\xff\xfeh\0i\0").unwrap(), "hi");
        assert_eq!(
            text(Some("text/html; charset=latin1"), "café".as_bytes()).unwrap(),
            "café"
        );
        assert_eq!(text(None, b"plain").unwrap(), "plain");
    }

    #[test]
    fn binary_bodies_are_not_text_whatever_their_label() {
        assert_eq!(text(Some("application/pdf"), b"%PDF-1.7"), None);
        assert_eq!(
            text(Some("text/plain; charset=utf-8"), b"\x89PNG\r\n"),
            None
        );
        assert_eq!(text(Some("text/html"), b"%PDF\0\xff"), None);
    }
}
