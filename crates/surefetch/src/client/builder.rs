//! The client's options, checked once when it is built.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::lane::Lane;
use super::{Account, Client, Shared};
use crate::limit::Limits;
use crate::money::Ledger;
use crate::retry::Rules;
use crate::transport::{Http, Peer, Transport};
use crate::{Amount, Error};

const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const POLITE_PER_HOST: usize = 2;

/// Options for a [`Client`]. A value that cannot be honoured is refused by [`Builder::build`], never clamped.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    accounts: Vec<Account>,
    retries: Option<u32>,
    retry_max_wait: Duration,
    retry_budget: Duration,
    resend_unconfirmed: bool,
    timeout: Option<Duration>,
    deadline: Option<Duration>,
    concurrency: Option<usize>,
    per_host: Option<usize>,
    rate: Option<(u32, Duration)>,
    max_spend: Option<Amount>,
    max_body: usize,
}

impl Builder {
    pub(super) fn new(account: Account) -> Builder {
        Builder {
            accounts: vec![account],
            retries: None,
            retry_max_wait: Duration::from_secs(30),
            retry_budget: Duration::from_secs(90),
            resend_unconfirmed: false,
            timeout: None,
            deadline: None,
            concurrency: None,
            per_host: None,
            rate: None,
            max_spend: None,
            max_body: 64 << 20,
        }
    }

    /// Adds an account to try after the others, when they fail in a way that is known to be free.
    pub fn failover(mut self, account: Account) -> Builder {
        self.accounts.push(account);
        self
    }

    /// Retries after the first try, for each provider. Default 2; 0 sends once.
    pub fn retries(self, retries: u32) -> Builder {
        Builder {
            retries: Some(retries),
            ..self
        }
    }

    /// The longest random wait. Default 30 s. It does not shorten a `Retry-After`.
    pub fn retry_max_wait(self, retry_max_wait: Duration) -> Builder {
        Builder {
            retry_max_wait,
            ..self
        }
    }

    /// No retry starts later than this after the first try. Default 90 s.
    pub fn retry_budget(self, retry_budget: Duration) -> Builder {
        Builder {
            retry_budget,
            ..self
        }
    }

    /// Also retries requests that were sent and never answered. **Each may be charged again.**
    pub fn resend_unconfirmed(self, resend_unconfirmed: bool) -> Builder {
        Builder {
            resend_unconfirmed,
            ..self
        }
    }

    /// The limit for one try with its body. The default is above the provider's own.
    pub fn timeout(self, timeout: Duration) -> Builder {
        Builder {
            timeout: Some(timeout),
            ..self
        }
    }

    /// The limit for a whole call: queue, tries and waits.
    pub fn deadline(self, deadline: Duration) -> Builder {
        Builder {
            deadline: Some(deadline),
            ..self
        }
    }

    /// A ceiling on each account's requests in flight. Without it, the account's own cap is learnt.
    pub fn concurrency(self, concurrency: usize) -> Builder {
        Builder {
            concurrency: Some(concurrency),
            ..self
        }
    }

    /// A ceiling on each account's requests in flight to one host. Default 2 for a direct fetch, otherwise none.
    pub fn per_host(self, per_host: usize) -> Builder {
        Builder {
            per_host: Some(per_host),
            ..self
        }
    }

    /// At most this many requests to each account in this time, evenly spaced. Retries count.
    pub fn rate(self, requests: u32, per: Duration) -> Builder {
        Builder {
            rate: Some((requests, per)),
            ..self
        }
    }

    /// Sends no request whose highest price could take this client's spend past the cap.
    pub fn max_spend(self, cap: Amount) -> Builder {
        Builder {
            max_spend: Some(cap),
            ..self
        }
    }

    /// The largest answer, in bytes after decompression. Default 64 MiB.
    pub fn max_body(self, max_body: usize) -> Builder {
        Builder { max_body, ..self }
    }

    /// Checks the options and builds the client.
    pub fn build(self) -> Result<Client, Error> {
        let max_body = self.max_body;
        self.build_with(|peer, connect_timeout| {
            Ok(Box::new(Http::new(peer, connect_timeout, max_body)?))
        })
    }

    pub(crate) fn build_with(
        self,
        transport: impl Fn(Peer<'_>, Duration) -> Result<Box<dyn Transport>, Error>,
    ) -> Result<Client, Error> {
        self.check()?;
        // Well below the other limits, so that a slow connect is known as "not sent" and not as a timeout.
        let limits = [
            self.timeout.map(|timeout| timeout / 2),
            self.deadline.map(|deadline| deadline / 4),
        ];
        let connect_timeout = limits
            .into_iter()
            .flatten()
            .fold(CONNECT_TIMEOUT, Duration::min);
        let lane = |account: &Account| {
            let (endpoint, is_direct) = (account.endpoint()?, account.provider.is_free());
            let peer = if is_direct {
                Peer::Sites(&account.reach)
            } else {
                Peer::Provider(&endpoint)
            };
            let (start, most) = account.provider.0.concurrency;
            let limits = Limits {
                start,
                most,
                ceiling: self.concurrency,
                per_host: self.per_host.or(is_direct.then_some(POLITE_PER_HOST)),
                spacing: self
                    .rate
                    .map_or(Duration::ZERO, |(requests, per)| per / requests),
            };
            Ok(Lane::new(
                account.clone(),
                transport(peer, connect_timeout)?,
                endpoint,
                limits,
            ))
        };
        let client = Client(Arc::new(Shared {
            lanes: self
                .accounts
                .iter()
                .map(lane)
                .collect::<Result<_, Error>>()?,
            ledger: Ledger::new(self.max_spend),
            rules: Rules {
                retries: self.retries.unwrap_or(2),
                max_wait: self.retry_max_wait,
                budget: self.retry_budget,
                resend_unconfirmed: self.resend_unconfirmed,
                repeatable: true,
                requeue_busy: false,
            },
            chosen_retries: self.retries,
            timeout: self.timeout,
            deadline: self.deadline,
            connect_timeout,
            random: Mutex::new(fastrand::Rng::new()),
        }));
        self.max_spend.map_or(Ok(()), |cap| client.check_cap(cap))?;
        Ok(client)
    }

    fn check(&self) -> Result<(), Error> {
        let durations = [
            ("retry_max_wait", Some(self.retry_max_wait)),
            ("retry_budget", Some(self.retry_budget)),
            ("timeout", self.timeout),
            ("deadline", self.deadline),
            ("the period of rate", self.rate.map(|(_, per)| per)),
        ];
        if let Some((name, _)) = durations
            .iter()
            .find(|(_, value)| value.is_some_and(|d| d.is_zero() || d > LONGEST))
        {
            return Err(Error::bad_option(format!(
                "`{name}` must be above 0 and at most a year"
            )));
        }
        let counts = [
            ("concurrency", self.concurrency),
            ("per_host", self.per_host),
            ("rate", self.rate.map(|(requests, _)| requests as usize)),
            ("max_body", Some(self.max_body)),
        ];
        if let Some((name, _)) = counts.iter().find(|(_, value)| *value == Some(0)) {
            return Err(Error::bad_option(format!("`{name}` must be 1 or more")));
        }
        match self
            .accounts
            .iter()
            .enumerate()
            .find(|(at, a)| self.accounts[..*at].iter().any(|b| b.name == a.name))
        {
            Some((_, twice)) => Err(Error::bad_option(format!(
                "{} is listed twice; list it once",
                twice.name
            ))),
            None => Ok(()),
        }
    }
}
