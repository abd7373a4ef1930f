//! A route is one account at work: its connections, its queue, and whether it is closed.

mod account;
mod redact;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::time::Instant;
use url::Url;

pub use account::{Account, SANDBOX};
pub(crate) use redact::redact;

use crate::error::{Error, ErrorKind};
use crate::limit::{Limits, Load, Queue};
use crate::money::Charge;
use crate::provider::{Endpoint, Prepared, unsupported};
use crate::request::Request;
use crate::transport::Transport;

/// How long a closed account is skipped while another provider can serve.
const CLOSED_FOR: Duration = Duration::from_secs(60);

/// The account refused its key, is out of money or is banned.
struct Closure {
    at: Instant,
    error: Error,
}

pub(crate) struct Route {
    pub account: Account,
    pub url: Url,
    pub transport: Arc<dyn Transport>,
    pub queue: Arc<Queue>,
    pub has_asked_for_cap: AtomicBool,
    closure: Mutex<Option<Closure>>,
}

impl Route {
    pub fn new(account: Account, url: Url, transport: Arc<dyn Transport>, limits: Limits) -> Route {
        Route {
            account,
            url,
            transport,
            queue: Queue::new(limits),
            has_asked_for_cap: AtomicBool::new(false),
            closure: Mutex::default(),
        }
    }

    pub fn key(&self) -> &str {
        self.account.key.expose_secret()
    }

    pub fn endpoint(&self) -> Endpoint<'_> {
        Endpoint {
            url: &self.url,
            key: self.key(),
        }
    }

    pub fn load(&self) -> Load {
        self.queue.load(self.account.name.clone())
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
        if let Some(price) = price {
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

    /// Stops the calls that are queued: each would only draw the same answer, and those count towards a ban.
    pub fn close(&self, cause: &Error) {
        let error = Error::unsent(ErrorKind::Account, cause.code(), cause.explanation());
        *self.closure.lock() = Some(Closure {
            at: Instant::now(),
            error,
        });
        self.queue.evict_all();
    }

    /// Refuses a call that began before the account was closed. A later call may go, since balances get topped up.
    pub fn check_open(&self, began: Instant, has_fallback: bool) -> Result<(), Error> {
        match &*self.closure.lock() {
            Some(closure) if closure.at > began => Err(closure.error.clone()),
            Some(closure) if has_fallback && closure.at.elapsed() < CLOSED_FOR => {
                Err(closure.error.clone())
            }
            _ => Ok(()),
        }
    }
}
