//! The trait that a provider implements.

use std::time::Duration;

use http::Method;
use url::Url;

use super::reply::Reply;
use crate::error::{Error, ErrorKind};
use crate::limit::Rates;
use crate::money::{Quote, Unit};
use crate::phrase;
use crate::phrase::Phrase;
use crate::request::{Format, Request};
use crate::transport::{Answer, Outgoing};

/// How to speak to one provider.
///
/// An implementation is pure: it builds and prices a request, and reads the answer. It never sends, waits, retries or
/// adds up money, since the client's one loop does all that.
///
/// Two things decide whether its users pay twice. The [`Quote`] must bound the price where the provider's price list
/// allows, and each failure must say [`Billing::Free`](crate::Billing::Free) only if the provider's rules make it so.
pub trait Protocol: Send + Sync {
    /// The name on the command line, in receipts and in books.
    fn name(&self) -> &str;

    /// The environment variable that usually holds the key, or `None` if the provider needs no key.
    fn key_variable(&self) -> Option<&str>;

    /// The variable for what an account needs beside its key, such as a zone or a user name.
    fn identity_variable(&self) -> Option<&str> {
        None
    }

    /// Where the API is, as the vendor's SDKs take it. An account may name another place.
    fn base_url(&self) -> &str;

    /// The endpoint's last path segment, after the base URL.
    fn endpoint_name(&self) -> &str {
        ""
    }

    /// The limit for one attempt. Keep it above the provider's own, so that its answer is always heard.
    fn timeout(&self) -> Duration;

    /// How many requests may be in flight while no answer has named a limit.
    fn concurrency(&self) -> Concurrency {
        Concurrency {
            start: 5,
            most: 512,
        }
    }

    /// What the smallest plan allows, for a provider that limits requests a second. Answers may name other rates in their
    /// [`Capacity`](super::Capacity). A request that is then [`busy`](Error::busy) slows the pace, and leaves the slots alone.
    fn rates(&self) -> Rates {
        Rates::default()
    }

    /// The units in which answers report their charge. A spend cap in another unit needs the account's price.
    fn units(&self) -> &[Unit];

    /// The price of its dearest setup, if it may charge that for a request which asked for less.
    fn dearest_credits(&self) -> Option<u32> {
        None
    }

    /// Whether `auto` makes it climb its own tiers, and bill only the one that worked.
    fn has_auto_mode(&self) -> bool {
        false
    }

    /// Builds and prices a request. An option that the provider would refuse or ignore must give [`unsupported`].
    fn prepare(&self, request: &Request, endpoint: Endpoint<'_>) -> Result<Prepared, Error>;

    /// Reads an answer to `request`. The key has been taken out of it. If the connection broke, the body is empty, and
    /// only the charge and the capacity of the reply are used.
    fn read(&self, request: &Request, answer: &Answer) -> Reply;

    /// A free request that takes no slot and tells the account's concurrency limit, if the provider has one.
    ///
    /// The client sends it once, when many requests are queued and the first answer is slow to come.
    fn limit_request(&self, _endpoint: Endpoint<'_>) -> Option<Outgoing> {
        None
    }

    /// The limit in a successful answer to [`Protocol::limit_request`].
    fn read_limit(&self, _body: &[u8]) -> Option<usize> {
        None
    }
}

/// Where a provider's concurrency limit starts, and how far it may climb.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Concurrency {
    /// What the smallest plan allows.
    pub start: usize,
    /// The most to try.
    pub most: usize,
}

/// Where an account's requests go, and its key.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Endpoint<'a> {
    /// The base URL with the endpoint's name.
    pub url: &'a Url,
    /// The account's key.
    pub key: &'a str,
    /// See [`Protocol::identity_variable`].
    pub identity: &'a str,
}

/// A request that is ready to send, with its price.
#[non_exhaustive]
pub struct Prepared {
    /// What goes on the wire.
    pub outgoing: Outgoing,
    /// What it may cost.
    pub quote: Quote,
    /// Set it where the request raises the provider's own time limit.
    pub timeout: Option<Duration>,
    /// Whether it counts against the rate for rendered requests.
    pub is_rendered: bool,
}

impl Prepared {
    /// A request under the provider's usual timeout.
    pub fn new(outgoing: Outgoing, quote: Quote) -> Prepared {
        Prepared {
            outgoing,
            quote,
            timeout: None,
            is_rendered: false,
        }
    }
}

/// Says that `provider` cannot do `what`. With failover, the request goes to the next provider.
pub fn unsupported(provider: &str, what: impl Into<Phrase>) -> Error {
    Error::unsent(
        ErrorKind::Request,
        "UNSUPPORTED",
        phrase![provider, " cannot do ", what],
    )
}

/// Refuses a request whose method is not listed.
pub fn check_method(provider: &str, request: &Request, supported: &[Method]) -> Result<(), Error> {
    if supported.contains(&request.method) {
        return Ok(());
    }
    Err(unsupported(
        provider,
        format!("a {} to the target", request.method),
    ))
}

/// Refuses a request whose format is not listed.
pub fn check_format(provider: &str, request: &Request, supported: &[Format]) -> Result<(), Error> {
    let format = request.options.format;
    if supported.contains(&format) {
        return Ok(());
    }
    let names: Vec<_> = supported.iter().map(|format| format.as_str()).collect();
    let refusal = unsupported(provider, format!("the format {}", format.as_str()));
    Err(refusal.with_hint(format!("choose from {}", names.join(", "))))
}
