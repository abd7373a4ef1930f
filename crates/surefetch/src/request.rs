//! What to fetch, and how.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::{Error, ErrorKind, Provider};

const LONGEST_URL: usize = 8192;

/// Headers about one connection. On a request to a provider they would corrupt it, not reach the target.
const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Whether a header describes one connection, and so can never be passed on to a target.
pub fn is_hop_by_hop(name: &HeaderName) -> bool {
    HOP_BY_HOP.contains(&name.as_str())
}

/// The form in which a page comes back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// The page as the site serves it.
    #[default]
    Html,
    /// Converted to Markdown by the provider.
    Markdown,
    /// Plain text.
    Text,
    /// Printed to PDF by a browser.
    Pdf,
    /// An image of the page.
    Screenshot,
}

impl Format {
    /// The format's name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Format::Html => "html",
            Format::Markdown => "markdown",
            Format::Text => "text",
            Format::Pdf => "pdf",
            Format::Screenshot => "screenshot",
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Format, Error> {
        [
            Format::Html,
            Format::Markdown,
            Format::Text,
            Format::Pdf,
            Format::Screenshot,
        ]
        .into_iter()
        .find(|format| format.as_str().eq_ignore_ascii_case(name))
        .ok_or_else(|| {
            Error::bad_option(format!(
                "`{name}` is no format; use html, markdown, text, pdf or screenshot"
            ))
        })
    }
}

/// Options that change which page comes back. The default is the provider's cheapest request.
///
/// An option that the provider would refuse or ignore is refused before anything is sent.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PageOptions {
    /// Let the provider escalate from its cheapest setup until one works.
    pub auto: bool,
    /// Render the page in a browser.
    pub render: bool,
    /// Use residential addresses.
    pub premium: bool,
    /// Fetch from this country, as two letters.
    pub country: Option<String>,
    /// Wait for this CSS selector while rendering.
    pub wait_for: Option<String>,
    /// The form of the answer.
    pub format: Format,
    /// Use the provider's structured extraction.
    pub extract: bool,
    /// Headers for the target.
    pub headers: Vec<(String, String)>,
    /// The provider's own parameters. In a JSON request, a value that is valid JSON goes as such.
    pub params: BTreeMap<String, String>,
}

impl PageOptions {
    /// Sets one of the provider's own parameters from text, a number, a boolean or a list.
    pub fn set_param(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        let text = match value.into() {
            Value::String(text) => text,
            other => other.to_string(),
        };
        self.params.insert(name.into(), text);
    }
}

impl fmt::Debug for PageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Header and parameter values can hold cookies.
        f.debug_struct("PageOptions")
            .field("auto", &self.auto)
            .field("render", &self.render)
            .field("premium", &self.premium)
            .field("format", &self.format)
            .finish_non_exhaustive()
    }
}

/// One request to a target. A URL converts into a GET with default options.
///
/// ```
/// use surefetch::{Format, Request};
///
/// let request = Request::get("https://shop.example/p/7").render().format(Format::Markdown).param("wait", 500);
/// assert_eq!(request.options.params["wait"], "500");
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct Request {
    /// The target's URL. It is passed on unchanged.
    pub url: String,
    /// The method that the target sees. Only GET, HEAD and OPTIONS are ever retried.
    pub method: Method,
    /// The body that the target sees.
    pub body: Bytes,
    /// How to fetch the page.
    pub options: PageOptions,
    /// Whose names `options.params` are in. If set, no other provider is sent a request with parameters.
    pub params_for: Option<Provider>,
}

impl Request {
    /// A request with any method.
    pub fn new(method: Method, url: impl Into<String>) -> Request {
        Request {
            url: url.into(),
            method,
            body: Bytes::new(),
            options: PageOptions::default(),
            params_for: None,
        }
    }

    /// A GET.
    pub fn get(url: impl Into<String>) -> Request {
        Request::new(Method::GET, url)
    }

    /// Sets the body, from text or bytes.
    pub fn body(mut self, body: impl Into<Bytes>) -> Request {
        self.body = body.into();
        self
    }

    /// Replaces all page options.
    pub fn options(mut self, options: PageOptions) -> Request {
        self.options = options;
        self
    }

    /// Sets [`PageOptions::auto`].
    pub fn auto(mut self) -> Request {
        self.options.auto = true;
        self
    }

    /// Sets [`PageOptions::render`].
    pub fn render(mut self) -> Request {
        self.options.render = true;
        self
    }

    /// Sets [`PageOptions::premium`].
    pub fn premium(mut self) -> Request {
        self.options.premium = true;
        self
    }

    /// Sets [`PageOptions::country`].
    pub fn country(mut self, country: impl Into<String>) -> Request {
        self.options.country = Some(country.into());
        self
    }

    /// Sets [`PageOptions::wait_for`].
    pub fn wait_for(mut self, selector: impl Into<String>) -> Request {
        self.options.wait_for = Some(selector.into());
        self
    }

    /// Sets [`PageOptions::format`].
    pub fn format(mut self, format: Format) -> Request {
        self.options.format = format;
        self
    }

    /// Adds a header for the target.
    pub fn header(mut self, name: impl Into<String>, value: impl ToString) -> Request {
        self.options.headers.push((name.into(), value.to_string()));
        self
    }

    /// Sets one of the provider's own parameters; see [`PageOptions::set_param`].
    pub fn param(mut self, name: impl Into<String>, value: impl Into<Value>) -> Request {
        self.options.set_param(name, value);
        self
    }

    /// Whether the target can safely get this request twice.
    pub fn is_repeatable(&self) -> bool {
        let safe = |method: &str| {
            ["GET", "HEAD", "OPTIONS"]
                .iter()
                .any(|safe| safe.eq_ignore_ascii_case(method))
        };
        // Providers with a JSON envelope take the target's method as a parameter.
        let passed = ["method", "httpRequestMethod"]
            .into_iter()
            .filter_map(|name| self.options.params.get(name));
        safe(self.method.as_str())
            && passed
                .into_iter()
                .all(|method| safe(method.trim_matches(['"', ' '])))
    }

    /// Checks what is wrong for every provider, and returns the target.
    pub(crate) fn check(&self) -> Result<Url, Error> {
        let url = parse_url(&self.url)?;
        self.header_map()?;
        if self
            .options
            .country
            .as_ref()
            .is_some_and(|c| c.len() != 2 || !c.bytes().all(|b| b.is_ascii_alphabetic()))
        {
            return Err(Error::bad_option(
                "`country` must be two letters, such as de",
            ));
        }
        if !self.body.is_empty() && matches!(self.method, Method::GET | Method::HEAD) {
            return Err(Error::bad_option(format!(
                "a {} has no body; use POST or PUT",
                self.method
            )));
        }
        Ok(url)
    }

    pub(crate) fn header_map(&self) -> Result<HeaderMap, Error> {
        let mut map = HeaderMap::new();
        for (name, value) in &self.options.headers {
            let bad = |why| {
                Error::new(
                    ErrorKind::Request,
                    "BAD_HEADER",
                    format!("header {name:?} {why}"),
                )
            };
            let name = HeaderName::try_from(name).map_err(|_| bad("is not a valid name"))?;
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| bad("has a line break or control character"))?;
            if is_hop_by_hop(&name) {
                return Err(bad(
                    "describes one connection and cannot reach the target; leave it out",
                ));
            }
            value.set_sensitive(true);
            map.try_append(name, value)
                .map_err(|_| bad("is one too many"))?;
        }
        // The transport asks for what it can decode. Another encoding would be stored as the page.
        map.remove(http::header::ACCEPT_ENCODING);
        Ok(map)
    }
}

/// Parses a target's URL, refusing what no provider can fetch. The error never repeats the URL.
pub fn parse_url(text: &str) -> Result<Url, Error> {
    let bad = |why: String| {
        Error::new(
            ErrorKind::Request,
            "BAD_URL",
            format!("not a usable URL: {why}"),
        )
    };
    if text.len() > LONGEST_URL {
        return Err(bad(format!("it is longer than {LONGEST_URL} characters")));
    }
    // The parser would drop these silently, while the provider gets the text as it stands.
    if text.bytes().any(|byte| byte.is_ascii_control()) || text.trim() != text {
        return Err(bad(
            "it holds a line break, a control character or an outer space".into(),
        ));
    }
    match Url::parse(text) {
        Ok(url)
            if matches!(url.scheme(), "http" | "https")
                && text[url.scheme().len()..].starts_with("://") =>
        {
            Ok(url)
        }
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err(bad("it must start with http:// or https://".into()))
        }
        Err(error) => Err(bad(error.to_string())),
    }
}

/// The name under which a URL's site gets its share of slots and its line in a report. A port is left out.
pub fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default()
}

impl From<&String> for Request {
    fn from(url: &String) -> Request {
        Request::get(url)
    }
}

impl From<&str> for Request {
    fn from(url: &str) -> Request {
        Request::get(url)
    }
}

impl From<String> for Request {
    fn from(url: String) -> Request {
        Request::get(url)
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = Url::parse(&self.url).ok();
        f.debug_struct("Request")
            .field("method", &self.method)
            .field("host", &url.as_ref().and_then(Url::host_str))
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
