//! One account at work: its connections, its queue, and what is known against it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use http::HeaderValue;
use memchr::memmem;
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::time::Instant;
use url::Url;

use super::Account;
use crate::limit::{Limits, Queue};
use crate::provider::wire::{self, Endpoint, Order};
use crate::transport::{Answer, Transport};
use crate::{Charge, Error, ErrorKind, Request};

/// How long a closed account or a failing host is passed over while another provider can serve.
const PASS_OVER: Duration = Duration::from_secs(60);
/// Calls in a row that must move on before a host is passed over.
const MISSES: u32 = 3;
const REMEMBERED_HOSTS: usize = 100_000;
/// A shorter key is a placeholder, and could well occur in a page.
const SHORTEST_SECRET: usize = 8;

pub(crate) struct Lane {
    pub account: Account,
    pub endpoint: Url,
    pub transport: Box<dyn Transport>,
    pub queue: Arc<Queue>,
    pub asked_for_cap: AtomicBool,
    closed: Mutex<Option<(Instant, Error)>>,
    /// For each host, the calls in a row that moved on, and when the next probe is due.
    misses: Mutex<HashMap<Arc<str>, (u32, Instant)>>,
}

impl Lane {
    pub fn new(
        account: Account,
        transport: Box<dyn Transport>,
        endpoint: Url,
        limits: Limits,
    ) -> Lane {
        Lane {
            account,
            endpoint,
            transport,
            queue: Queue::new(limits),
            asked_for_cap: false.into(),
            closed: Mutex::default(),
            misses: Mutex::default(),
        }
    }

    pub fn key(&self) -> &str {
        self.account.key.expose_secret()
    }

    pub fn order(&self, request: &Request) -> Result<Order, Error> {
        let Account {
            provider,
            name,
            price,
            ..
        } = &self.account;
        if let Some(other) = request.params_for.filter(|other| other != provider)
            && let Some(param) = request.options.params.keys().next()
        {
            wire::refuse(
                name,
                &[(
                    true,
                    &format!("the {other:?} parameter `{param}`; leave it out"),
                )],
            )?;
        }
        let mut order = (provider.0.build)(
            request,
            Endpoint {
                url: &self.endpoint,
                key: self.key(),
            },
        )?;
        let given = |unit| {
            price
                .filter(|price| price.unit == unit)
                .map(|price| price.value)
        };
        order.quote.high = Charge::from_fn(|unit| given(unit).or(order.quote.high.get(unit)));
        Ok(order)
    }

    /// Stops the calls that are queued: each would only draw the same answer, and those count towards a ban.
    pub fn close(&self, error: &Error) {
        let unsent = Error::new(ErrorKind::Account, error.code(), error.message());
        *self.closed.lock() = Some((Instant::now(), unsent));
        self.queue.evict(None);
    }

    /// Why a call that began at `since` must not use this account. A later call may, since balances get topped up.
    pub fn closed(&self, since: Instant, has_fallback: bool) -> Option<Error> {
        let closed = self.closed.lock();
        let (at, error) = closed.as_ref()?;
        (*at > since || (has_fallback && at.elapsed() < PASS_OVER)).then(|| error.clone())
    }

    pub fn keeps_failing(&self, host: &str) -> bool {
        self.misses
            .lock()
            .get(host)
            .is_some_and(|(misses, _)| *misses >= MISSES)
    }

    /// Whether this call is the one that checks if a failing host works again.
    pub fn take_probe(&self, host: &str) -> bool {
        let mut misses = self.misses.lock();
        let due = misses
            .get_mut(host)
            .filter(|(misses, due)| *misses >= MISSES && *due <= Instant::now());
        due.map(|(_, due)| *due = Instant::now() + PASS_OVER)
            .is_some()
    }

    pub fn missed(&self, host: &Arc<str>) {
        let mut all = self.misses.lock();
        if all.len() >= REMEMBERED_HOSTS {
            all.clear();
        }
        let misses = all
            .get(host)
            .map_or(1, |(misses, _)| misses.saturating_add(1));
        all.insert(host.clone(), (misses, Instant::now() + PASS_OVER));
        drop(all);
        if misses == MISSES {
            self.queue.evict(Some(host));
        }
    }

    pub fn served(&self, host: &str) {
        self.misses.lock().remove(host);
    }

    /// Takes the key out of an answer that echoes it, before anything reads or stores that answer.
    pub fn redact(&self, answer: &mut Answer) {
        if self.key().len() < SHORTEST_SECRET {
            return;
        }
        let encoded = wire::encode(self.key()).to_string();
        for form in
            std::iter::once(self.key()).chain((encoded != self.key()).then_some(encoded.as_str()))
        {
            if let Some(clean) = without(&answer.body, form) {
                answer.body = clean.into();
            }
            for value in answer.headers.values_mut() {
                if let Some(clean) = without(value.as_bytes(), form) {
                    *value = HeaderValue::try_from(clean).unwrap_or(HeaderValue::from_static(""));
                }
            }
        }
    }
}

fn without(bytes: &[u8], secret: &str) -> Option<Vec<u8>> {
    memmem::find(bytes, secret.as_bytes())?;
    let (mut clean, mut copied) = (Vec::new(), 0);
    for at in memmem::find_iter(bytes, secret) {
        clean.extend([&bytes[copied..at], b"REDACTED"].concat());
        copied = at + secret.len();
    }
    clean.extend(&bytes[copied..]);
    Some(clean)
}
