//! A page as it arrived, and what it cost.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use http::HeaderMap;
use regex_lite::Regex;
use serde::Deserialize;

use crate::Charge;

/// Who served a call, how many tries it took and what it cost.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Receipt {
    /// The provider that was tried last. Empty if none was.
    pub provider: &'static str,
    /// Requests made, over all providers.
    pub attempts: u32,
    /// From the first try to the last answer.
    pub elapsed: Duration,
    /// The provider's id for the last request.
    pub request_id: Option<String>,
    /// What the answers reported.
    pub charge: Charge,
    /// What is left, where the provider says.
    pub balance: Charge,
}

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
        let declared = self.mime().and_then(|mime| {
            Encoding::for_label(mime.get_param(mime::CHARSET)?.as_ref().as_bytes())
        });
        // A provider that renders a page sends UTF-8 under the site's old declaration.
        let encoding = if declared.is_none_or(Encoding::is_ascii_compatible)
            && str::from_utf8(&self.bytes).is_ok()
        {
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
        // ZenRows labels everything `text/plain`, so that label alone proves nothing.
        let labelled_text = mime.as_ref().is_some_and(|mime| {
            let subtype = mime.suffix().unwrap_or(mime.subtype());
            (mime.type_() == mime::TEXT && subtype != mime::PLAIN)
                || [mime::JSON, mime::XML, mime::JAVASCRIPT].contains(&subtype)
                || mime
                    .get_param(mime::CHARSET)
                    .is_some_and(|charset| charset != mime::UTF_8)
        });
        let text = if labelled_text || self.meta_charset().is_some() {
            self.text()
        } else if mime.is_none_or(|mime| mime.type_() == mime::TEXT) {
            Cow::Borrowed(str::from_utf8(&self.bytes).ok()?)
        } else {
            return None;
        };
        memchr::memchr(0, text.as_bytes()).is_none().then_some(text)
    }

    fn mime(&self) -> Option<mime::Mime> {
        self.content_type.as_ref()?.parse().ok()
    }

    fn meta_charset(&self) -> Option<&'static Encoding> {
        static META: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?i)<meta[^>]+charset\s*=\s*["']?([\w-]+)"#).expect("a valid pattern")
        });
        let head = String::from_utf8_lossy(&self.bytes[..self.bytes.len().min(1024)]);
        Encoding::for_label(META.captures(&head)?[1].as_bytes()).map(Encoding::output_encoding)
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body")
            .field("len", &self.bytes.len())
            .field("content_type", &self.content_type)
            .finish()
    }
}

/// A provider's answer.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Page {
    /// The target's status where the provider reports it, otherwise the provider's.
    pub status: u16,
    /// The page itself, taken out of any envelope.
    pub body: Body,
    /// The target's URL after redirects, where the provider says.
    pub final_url: Option<String>,
    /// The provider's response headers.
    pub headers: HeaderMap,
    /// The provider, request id, attempts and charge.
    pub receipt: Receipt,
}

impl Page {
    /// The page as text; see [`Body::text`].
    pub fn text(&self) -> Cow<'_, str> {
        self.body.text()
    }

    /// The structured data in an answer to [`Client::extract`](crate::Client::extract).
    pub fn extracted(&self) -> Option<serde_json::Value> {
        #[derive(Deserialize)]
        struct Extracted {
            parsed: serde_json::Value,
        }
        serde_json::from_slice::<Extracted>(&self.body.bytes)
            .ok()
            .map(|extracted| extracted.parsed)
    }
}

impl fmt::Debug for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Headers and the final URL can hold cookies and tokens.
        let Page {
            status,
            body,
            receipt,
            ..
        } = self;
        f.debug_struct("Page")
            .field("status", status)
            .field("body", body)
            .field("receipt", receipt)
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
