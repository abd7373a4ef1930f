//! A URL that can be fetched.

use std::borrow::Cow;

use url::Url;

use crate::error::{Error, ErrorKind, code};

const LONGEST_URL: usize = 8192;

/// An http or https URL that every provider can be given.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target(Url);

impl Target {
    /// Parses a URL, refusing what no provider can fetch. The error never repeats the URL.
    pub fn parse(text: &str) -> Result<Target, Error> {
        let bad = |why: &str| {
            Error::unsent(
                ErrorKind::Request,
                code::BAD_URL,
                format!("not a usable URL: {why}"),
            )
        };
        if text.len() > LONGEST_URL {
            return Err(bad(&format!("it is longer than {LONGEST_URL} characters")));
        }
        // The parser would drop these silently, while the provider gets the text as it stands.
        if text.bytes().any(|byte| byte.is_ascii_control()) || text.trim() != text {
            return Err(bad(
                "it holds a line break, a control character or an outer space",
            ));
        }
        let is_web = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && text[url.scheme().len()..].starts_with("://")
        };
        match Url::parse(text) {
            Ok(url) if is_web(&url) => Ok(Target(url)),
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
                Err(bad("it must start with http:// or https://"))
            }
            Err(cause) => Err(bad(&cause.to_string()).with_source(cause)),
        }
    }

    /// The parsed URL.
    pub fn url(&self) -> &Url {
        &self.0
    }

    /// The name under which its site gets a share of slots and a line in a report. A port is left out.
    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    /// One spelling for all that name the same page. It is part of the page's key, so it must never change.
    ///
    /// Parsing has settled the host's case, the default port and dot segments. This drops an empty fragment, and
    /// normalises percent escapes as RFC 3986 does.
    pub fn canonical(&self) -> Cow<'_, str> {
        let mut text = self.0.as_str();
        if self.0.fragment() == Some("") {
            text = &text[..text.len() - 1];
        }
        let Some((before, escaped)) = text.split_once('%') else {
            return text.into();
        };
        let mut canonical = before.to_owned();
        for part in escaped.split('%') {
            let mut byte = [0];
            let digits = part.get(..2).unwrap_or_default();
            if hex::decode_to_slice(digits, &mut byte).is_err() {
                canonical.extend(["%25", part]);
                continue;
            }
            if byte[0].is_ascii_alphanumeric() || b"-._~".contains(&byte[0]) {
                canonical.push(char::from(byte[0]));
            } else {
                canonical.extend(["%", &digits.to_ascii_uppercase()]);
            }
            canonical.push_str(&part[2..]);
        }
        canonical.into()
    }
}

impl TryFrom<Url> for Target {
    type Error = Error;

    fn try_from(url: Url) -> Result<Target, Error> {
        if matches!(url.scheme(), "http" | "https") && url.as_str().len() <= LONGEST_URL {
            return Ok(Target(url));
        }
        Target::parse(url.as_str())
    }
}

impl From<Target> for Url {
    fn from(target: Target) -> Url {
        target.0
    }
}
