//! A route is one account at work: its connections and its queue.

mod account;
mod redact;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use secrecy::ExposeSecret;
use url::Url;

pub use account::{Account, SANDBOX};
pub(crate) use redact::{REDACTED, redact, redact_request};

use crate::error::{Error, ErrorKind};
use crate::limit::{Limits, Load, Queue};
use crate::money::Charge;
use crate::provider::{Endpoint, Prepared, unsupported};
use crate::request::Request;
use crate::transport::Transport;

pub(crate) struct Route {
    pub account: Account,
    pub url: Url,
    pub transport: Arc<dyn Transport>,
    pub queue: Arc<Queue>,
    pub has_asked_for_cap: AtomicBool,
}

impl Route {
    pub fn new(account: Account, url: Url, transport: Arc<dyn Transport>, limits: Limits) -> Route {
        Route {
            account,
            url,
            transport,
            queue: Queue::new(limits),
            has_asked_for_cap: AtomicBool::new(false),
        }
    }

    pub fn key(&self) -> &str {
        self.account.key.expose_secret()
    }

    pub fn endpoint(&self) -> Endpoint<'_> {
        Endpoint {
            url: &self.url,
            key: self.key(),
            identity: &self.account.identity,
        }
    }

    pub fn load(&self) -> Load {
        self.queue.load()
    }

    /// Has the provider build the request. The account's own price, if it has one, replaces the listed one.
    pub fn prepare(&self, request: &Request) -> Result<Prepared, Error> {
        let Account {
            provider,
            name,
            price,
            ..
        } = &self.account;
        if let Some(meant_for) = &request.params_for
            && *meant_for != provider.name()
            && let Some(param) = request.options.params.keys().next()
        {
            return Err(
                unsupported(name, format!("the {meant_for} parameter `{param}`"))
                    .with_hint("leave it out"),
            );
        }
        let mut prepared = provider.protocol.prepare(request, self.endpoint())?;
        prepared
            .quote
            .expect_surprises(provider.protocol.dearest_credits());
        if let Some(price) = price {
            prepared.quote.surprise = 1;
            let listed = prepared.quote.high;
            prepared.quote.high = Charge::from_fn(|unit| {
                if unit == price.unit {
                    Some(price.value)
                } else {
                    listed.get(unit)
                }
            });
        }
        Ok(prepared)
    }

    /// The account has refused its key, is out of money or is banned.
    pub fn close(&self, cause: &Error) {
        self.queue.pause(Error::unsent(
            ErrorKind::Account,
            cause.code(),
            cause.explanation(),
        ));
    }
}
