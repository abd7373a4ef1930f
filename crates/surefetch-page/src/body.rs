//! A page's bytes, and the text that they stand for.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use mime::Mime;
use regex_lite::Regex;

/// How far into a page a `<meta>` tag's charset is looked for.
const META_BYTES: usize = 1024;

/// Bytes with their media type. They are decoded only on request.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Body {
    /// The bytes, unchanged.
    pub bytes: Bytes,
    /// Their `Content-Type`, as the target or the chosen format gives it.
    pub content_type: Option<String>,
}

impl Body {
    /// The text, in the page's own charset: its byte-order mark, `Content-Type` or `<meta>` tag.
    pub fn text(&self) -> Cow<'_, str> {
        let declared = self.declared_charset();
        // A provider that renders a page sends UTF-8 under the site's old declaration.
        let may_be_utf8 = declared.is_none_or(Encoding::is_ascii_compatible);
        let encoding = if may_be_utf8 && str::from_utf8(&self.bytes).is_ok() {
            UTF_8
        } else {
            declared
                .or_else(|| self.meta_charset())
                .unwrap_or(WINDOWS_1252)
        };
        encoding.decode(&self.bytes).0
    }

    /// The text, unless the body is an image, a PDF or other binary data.
    pub fn as_text(&self) -> Option<Cow<'_, str>> {
        let mime = self.mime();
        let text = if mime.as_ref().is_some_and(proves_text) || self.meta_charset().is_some() {
            self.text()
        } else if mime.is_none_or(|mime| mime.type_() == mime::TEXT) {
            Cow::Borrowed(str::from_utf8(&self.bytes).ok()?)
        } else {
            return None;
        };
        if memchr::memchr(0, text.as_bytes()).is_some() {
            return None;
        }
        Some(text)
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

    fn declared_charset(&self) -> Option<&'static Encoding> {
        let mime = self.mime()?;
        let label = mime.get_param(mime::CHARSET)?;
        Encoding::for_label(label.as_str().as_bytes())
    }

    fn meta_charset(&self) -> Option<&'static Encoding> {
        static META: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?i)<meta[^>]+charset\s*=\s*["']?([\w-]+)"#).expect("a valid pattern")
        });
        let head = String::from_utf8_lossy(&self.bytes[..self.bytes.len().min(META_BYTES)]);
        let label = &META.captures(&head)?[1];
        Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding)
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
