//! What goes on the wire, what comes back, and the trait that carries them.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use rust_decimal::Decimal;
use url::Url;

use crate::error::{Error, ErrorKind};
use crate::memory::Room;
use crate::money::{Billing, parse_decimal};

/// Sends requests; see [`Builder::transport`](crate::Builder::transport).
///
/// An implementation sends each request at most once: it must not retry, and must not follow a provider's redirect.
/// It reports [`Delivery::NotSent`] only when it can prove that no byte of the request reached the provider, since
/// the client then sends it again. It returns within `timeout`, with the whole body read and decompressed. Its
/// errors must not hold the URL, which may hold a key.
pub trait Transport: Send + Sync + 'static {
    /// Sends one request.
    fn send<'a>(&'a self, outgoing: &'a Outgoing, timeout: Duration) -> BoxFuture<'a, Delivery>;
}

/// What became of one request.
pub enum Delivery {
    /// It provably never left.
    NotSent(Error),
    /// It may have been served. If the answer's head came, that may say what was charged.
    Lost(Error, Option<Answer>),
    /// A whole answer came.
    Answered(Answer),
}

impl Delivery {
    /// A request that got no whole answer in time.
    pub fn timed_out(timeout: Duration, head: Option<Answer>) -> Delivery {
        let why = format!("no whole answer came within {:.1} s", timeout.as_secs_f64());
        Delivery::Lost(
            Error::new(ErrorKind::Unconfirmed, Billing::Unknown, "TIMEOUT", why).timed_out(),
            head,
        )
    }
}

/// A request as it goes on the wire. It may hold a key, so it has no `Debug`.
#[derive(Clone)]
#[non_exhaustive]
pub struct Outgoing {
    /// The method.
    pub method: Method,
    /// The whole URL.
    pub url: Url,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
    /// The provider passes every header on to the target, so the transport should add none of its own.
    pub relays_headers: bool,
    /// Where the answer's body may be in memory.
    pub(crate) room: Option<Arc<Room>>,
}

impl Outgoing {
    /// A request with no headers and no body.
    pub fn new(method: Method, url: Url) -> Outgoing {
        Outgoing {
            method,
            url,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            relays_headers: false,
            room: None,
        }
    }

    pub(crate) fn is_same_as(&self, other: &Outgoing) -> bool {
        self.url == other.url && self.body == other.body && self.headers == other.headers
    }

    /// Adds a query parameter.
    #[must_use]
    pub fn query(mut self, name: &str, value: &str) -> Outgoing {
        self.url.query_pairs_mut().append_pair(name, value);
        self
    }

    /// Waits until an answer's body of this size may be in memory. A transport calls it as the body grows.
    pub async fn wait_for_room(&self, size: usize) {
        if let Some(room) = &self.room {
            room.fit(size).await;
        }
    }

    /// Sets a JSON body.
    #[must_use]
    pub fn json(mut self, body: &impl serde::Serialize) -> Outgoing {
        self.body = serde_json::to_vec(body)
            .expect("a request is plain data")
            .into();
        self.headers
            .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        self
    }

    /// Adds a header that must not be shown.
    pub fn secret(mut self, name: &str, value: &str) -> Result<Outgoing, Error> {
        let bad = || {
            Error::bad_option(format!(
                "the value for the header `{name}` holds a character that it cannot"
            ))
        };
        let mut value = HeaderValue::try_from(value).map_err(|_| bad())?;
        value.set_sensitive(true);
        self.headers
            .append(HeaderName::try_from(name).map_err(|_| bad())?, value);
        Ok(self)
    }

    /// Adds Basic authentication.
    pub fn basic(self, user: &str, password: &str) -> Result<Outgoing, Error> {
        let token = BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.secret("authorization", &format!("Basic {token}"))
    }

    /// Adds the key as a bearer token.
    pub fn bearer(self, key: &str) -> Result<Outgoing, Error> {
        self.secret("authorization", &format!("Bearer {key}"))
    }
}

/// An HTTP answer.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Answer {
    /// The status.
    pub status: u16,
    /// The headers.
    pub headers: HeaderMap,
    /// The body, decompressed.
    pub body: Bytes,
    /// Where a direct fetch ended up, if it was redirected.
    pub redirected_to: Option<String>,
}

impl Answer {
    /// An answer that was not redirected.
    pub fn new(status: u16, headers: HeaderMap, body: Bytes) -> Answer {
        Answer {
            status,
            headers,
            body,
            redirected_to: None,
        }
    }

    /// A header's text, trimmed.
    pub fn header(&self, name: &str) -> Option<&str> {
        let value = self.headers.get(name)?;
        str::from_utf8(value.as_bytes()).ok().map(str::trim)
    }

    /// A header that holds a number.
    pub fn header_number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.header(name)?.parse().ok()
    }

    /// A header that holds an amount of money, read exactly.
    pub fn header_amount(&self, name: &str) -> Option<Decimal> {
        parse_decimal(self.header(name)?)
    }

    /// The body, if it is plain text and neither a page nor JSON, as some error messages are.
    pub fn plain_text(&self) -> Option<String> {
        let text = str::from_utf8(&self.body).ok()?;
        let is_markup = text.trim_start().starts_with(['<', '{']);
        (!is_markup).then(|| text.into())
    }

    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}
