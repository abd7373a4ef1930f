//! What to fetch, and how.

mod key;
pub(crate) mod options;
mod target;

use std::fmt;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde_json::Value;

pub use key::{PageKey, Variant};
pub use options::{Format, PageOptions, parse_switch};
pub use target::Target;

use crate::error::{Error, ErrorKind};
use crate::name::Name;
use crate::phrase;
use crate::tier::Tier;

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
    /// The provider that `options.params` are written for. If set, no other is sent a request with parameters.
    pub params_for: Option<Name>,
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

    /// The same page, reached at this tier.
    pub fn at_tier(&self, tier: Tier) -> Request {
        let mut request = self.clone();
        if tier != self.options.tier() {
            request.options.auto = tier == Tier::Auto;
            request.options.render = tier.renders();
            request.options.premium = tier.is_premium();
        }
        request
    }

    /// Whether it only reads a page. No other request has its answer checked, or climbs.
    pub fn is_get(&self) -> bool {
        self.method == Method::GET && self.is_repeatable()
    }

    /// The key that names this request's page.
    pub fn key(&self) -> Result<PageKey, Error> {
        let target = Target::parse(&self.url)?;
        Ok(Variant::of_request(&self.method, &self.body, &self.options).key(&target))
    }

    /// Whether the target can safely get this request twice.
    pub fn is_repeatable(&self) -> bool {
        // Providers with a JSON envelope take the target's method as a parameter.
        let mut passed = ["method", "httpRequestMethod"]
            .into_iter()
            .filter_map(|name| self.options.params.get(name));
        is_safe(self.method.as_str())
            && passed.all(|method| is_safe(method.trim_matches(['"', ' '])))
    }

    /// The headers for the target, marked as sensitive.
    pub fn header_map(&self) -> Result<HeaderMap, Error> {
        let mut map = HeaderMap::new();
        for (name, value) in &self.options.headers {
            let bad = |why| {
                Error::unsent(
                    ErrorKind::Request,
                    "BAD_HEADER",
                    format!("header {name:?} {why}"),
                )
            };
            let name = HeaderName::try_from(name).map_err(|_| bad("is not a valid name"))?;
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| bad("has a line break or control character"))?;
            if is_hop_by_hop(&name) {
                return Err(bad("describes one connection and cannot reach the target")
                    .with_hint("leave it out"));
            }
            value.set_sensitive(true);
            map.try_append(name, value)
                .map_err(|_| bad("is one too many"))?;
        }
        // The transport asks for what it can decode. Another encoding would be stored as the page.
        map.remove(http::header::ACCEPT_ENCODING);
        Ok(map)
    }

    /// Checks what is wrong for every provider, and returns the target.
    pub fn check(&self) -> Result<Target, Error> {
        let target = Target::parse(&self.url)?;
        self.header_map()?;
        if let Some(country) = &self.options.country
            && (country.len() != 2 || !country.bytes().all(|byte| byte.is_ascii_alphabetic()))
        {
            return Err(Error::bad_option(phrase![
                options::COUNTRY,
                " must be two letters, such as de"
            ]));
        }
        if !self.body.is_empty() && matches!(self.method, Method::GET | Method::HEAD) {
            return Err(Error::bad_option(format!("a {} has no body", self.method))
                .with_hint("use POST or PUT"));
        }
        Ok(target)
    }
}

fn is_safe(method: &str) -> bool {
    ["GET", "HEAD", "OPTIONS"]
        .iter()
        .any(|safe| safe.eq_ignore_ascii_case(method))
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
        let target = Target::parse(&self.url).ok();
        f.debug_struct("Request")
            .field("method", &self.method)
            .field("host", &target.as_ref().map(Target::host))
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
