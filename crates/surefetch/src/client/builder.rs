//! The client's options, checked once when it is built.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use surefetch_page::PageCheck;

use super::fetch::Client;
use crate::attempt::Dispatcher;
use crate::attempt::retry::Rules;
use crate::climb::Escalation;
use crate::error::Error;
use crate::limit::Limits;
use crate::memory::Budget;
use crate::money::{Amount, Ledger};
use crate::phrase;
use crate::phrase::Setting;
use crate::route::{Account, Route};
use crate::tier::Tier;
use crate::transport::{Http, HttpOptions, Peer, Recorder, Recording, Transport};

const LONGEST_DURATION: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
#[cfg(unix)]
const OTHER_FILES: usize = 64;
const POLITE_PER_HOST: usize = 2;
const PAGE_RETRIES: u32 = 2;
/// Calls that buy no page are retried more often, and wait less.
const API_RETRIES: u32 = 3;
const API_MAX_WAIT: Duration = Duration::from_secs(10);

impl Client {
    /// A client with default options.
    pub fn new(account: Account) -> Result<Client, Error> {
        Client::builder(account).build()
    }

    /// Starts a client with other options, or with failover.
    pub fn builder(account: Account) -> Builder {
        Builder::new(account)
    }
}

/// Options for a [`Client`]. A value that cannot be honoured is refused by [`Builder::build`], never clamped.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    accounts: Vec<Account>,
    retries: Option<u32>,
    retry_max_wait: Duration,
    retry_budget: Duration,
    resend_unconfirmed: bool,
    keep_going: bool,
    check: PageCheck,
    ceiling: Option<Tier>,
    timeout: Option<Duration>,
    deadline: Option<Duration>,
    concurrency: Option<usize>,
    per_host: Option<usize>,
    rate: Option<(u32, Duration)>,
    max_spend: Option<Amount>,
    http: HttpOptions,
    transport: Option<Arc<dyn Transport>>,
    recorder: Option<Recorder>,
}

impl Builder {
    fn new(account: Account) -> Builder {
        Builder {
            accounts: vec![account],
            retries: None,
            retry_max_wait: Duration::from_secs(30),
            retry_budget: Duration::from_secs(90),
            resend_unconfirmed: false,
            keep_going: false,
            check: PageCheck::default(),
            ceiling: None,
            timeout: None,
            deadline: None,
            concurrency: None,
            per_host: None,
            rate: None,
            max_spend: None,
            http: HttpOptions {
                max_body: 64 << 20,
                proxy: None,
                root_certificates: Vec::new(),
            },
            transport: None,
            recorder: None,
        }
    }

    /// Adds an account to try after the others, when they fail in a way that is known to be free.
    pub fn failover(mut self, account: Account) -> Builder {
        self.accounts.push(account);
        self
    }

    /// Retries after the first attempt, for each provider. Default 2; 0 sends once.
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

    /// No retry starts later than this after the first attempt. Default 90 s.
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

    /// Never pauses a host, **however many of its requests are paid for and bring no page**.
    pub fn keep_going(self, keep_going: bool) -> Builder {
        Builder { keep_going, ..self }
    }

    /// What makes a page good. By default a challenge, an empty shell or a redirect to the home page is a failure.
    pub fn page_check(self, check: PageCheck) -> Builder {
        Builder { check, ..self }
    }

    /// Buys the next tier, up to this one, for a GET that was blocked, is empty or fails the check. The client learns the
    /// cheapest tier that works for each site.
    pub fn escalate(self, ceiling: Tier) -> Builder {
        Builder {
            ceiling: Some(ceiling),
            ..self
        }
    }

    /// The limit for one attempt with its body. The default is above the provider's own.
    pub fn timeout(self, timeout: Duration) -> Builder {
        Builder {
            timeout: Some(timeout),
            ..self
        }
    }

    /// The limit for a whole call: queue, attempts and waits.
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

    /// Sends no request whose highest price could take this client's spend past the cap. Batch and Crawl count too.
    pub fn max_spend(self, cap: Amount) -> Builder {
        Builder {
            max_spend: Some(cap),
            ..self
        }
    }

    /// The largest answer, in bytes after decompression. Default 64 MiB.
    pub fn max_body(mut self, max_body: usize) -> Builder {
        self.http.max_body = max_body;
        self
    }

    /// Sends requests through this HTTP proxy, in place of the one that the environment names.
    ///
    /// A provider on loopback, and a direct fetch that is kept to public addresses, use no proxy.
    pub fn proxy(mut self, url: impl Into<String>) -> Builder {
        self.http.proxy = Some(url.into().into());
        self
    }

    /// Also trusts the certificates in this PEM text, besides the system's.
    pub fn root_certificate(mut self, pem: impl Into<Bytes>) -> Builder {
        self.http.root_certificates.push(pem.into());
        self
    }

    /// Sends every account's requests through a network layer of your own.
    ///
    /// `max_body`, `proxy`, `root_certificate` and a direct account's [`Reach`](crate::Reach) belong to the built-in
    /// one, and do not apply to it.
    pub fn transport(self, transport: impl Transport) -> Builder {
        Builder {
            transport: Some(Arc::new(transport)),
            ..self
        }
    }

    /// Gives this recorder a copy of each request and answer, without keys.
    pub fn recorder(self, recorder: Recorder) -> Builder {
        Builder {
            recorder: Some(recorder),
            ..self
        }
    }

    /// Checks the options and builds the client.
    pub fn build(self) -> Result<Client, Error> {
        self.check()?;
        let mut routes = Vec::new();
        for account in &self.accounts {
            routes.push(self.route(account)?);
        }
        let client = Client::of(
            routes,
            self.dispatcher(),
            self.check.clone(),
            self.ceiling.map(Escalation::up_to),
        );
        if let Some(cap) = self.max_spend {
            client.check_cap(cap)?;
        }
        Ok(client)
    }

    fn route(&self, account: &Account) -> Result<Route, Error> {
        let url = account.endpoint()?;
        let is_direct = account.provider.is_direct;
        let mut transport: Arc<dyn Transport> = match &self.transport {
            Some(own) => own.clone(),
            None => {
                let peer = if is_direct {
                    Peer::Sites(&account.reach)
                } else {
                    Peer::Provider(&url)
                };
                Arc::new(Http::new(peer, self.connect_timeout(), &self.http)?)
            }
        };
        if let Some(recorder) = self.recorder.clone() {
            transport = Arc::new(Recording {
                transport,
                recorder,
                provider: account.name.clone(),
                key: account.key.clone(),
            });
        }
        let concurrency = account.provider.protocol.concurrency();
        let start = concurrency.start.max(1);
        let limits = Limits {
            provider: account.name.clone(),
            sockets: (sockets() / self.accounts.len()).max(1),
            keeps_going: self.keep_going,
            rates: account.provider.protocol.rates(),
            longest_wait: self.retry_budget,
            start,
            most: concurrency.most.max(start),
            ceiling: self.concurrency,
            per_host: self.per_host.or(is_direct.then_some(POLITE_PER_HOST)),
            spacing: self
                .rate
                .map_or(Duration::ZERO, |(requests, per)| per / requests),
        };
        Ok(Route::new(account.clone(), url, transport, limits))
    }

    fn dispatcher(&self) -> Dispatcher {
        let page_rules = Rules {
            retries: self.retries.unwrap_or(PAGE_RETRIES),
            max_wait: self.retry_max_wait,
            budget: self.retry_budget,
            resend_unconfirmed: self.resend_unconfirmed,
            is_repeatable: true,
            requeues_when_busy: false,
        };
        let api_rules = Rules {
            retries: self.retries.unwrap_or(API_RETRIES),
            max_wait: self.retry_max_wait.min(API_MAX_WAIT),
            resend_unconfirmed: true,
            ..page_rules
        };
        Dispatcher {
            ledger: Ledger::new(self.max_spend),
            memory: Budget::new(),
            page_rules,
            api_rules,
            timeout: self.timeout,
            deadline: self.deadline,
            connect_timeout: self.connect_timeout(),
            random: Mutex::new(fastrand::Rng::new()),
        }
    }

    /// Well below the other limits, so that a slow connect is known as "not sent" and not as a timeout.
    fn connect_timeout(&self) -> Duration {
        let within_timeout = self.timeout.map_or(Duration::MAX, |timeout| timeout / 2);
        let within_deadline = self.deadline.map_or(Duration::MAX, |deadline| deadline / 4);
        CONNECT_TIMEOUT.min(within_timeout).min(within_deadline)
    }

    fn check(&self) -> Result<(), Error> {
        let durations = [
            (
                phrase![Setting("retry_max_wait")],
                Some(self.retry_max_wait),
            ),
            (phrase![Setting("retry_budget")], Some(self.retry_budget)),
            (phrase![Setting("timeout")], self.timeout),
            (phrase![Setting("deadline")], self.deadline),
            (
                phrase!["the period of ", Setting("rate")],
                self.rate.map(|(_, per)| per),
            ),
        ];
        for (name, duration) in durations {
            if duration.is_some_and(|duration| duration.is_zero() || duration > LONGEST_DURATION) {
                return Err(Error::bad_option(
                    name.then(" must be above 0 and at most a year"),
                ));
            }
        }
        let counts = [
            (Setting("concurrency"), self.concurrency),
            (Setting("per_host"), self.per_host),
            (
                Setting("rate"),
                self.rate.map(|(requests, _)| requests as usize),
            ),
            (Setting("max_body"), Some(self.http.max_body)),
        ];
        for (setting, count) in counts {
            if count == Some(0) {
                return Err(Error::bad_option(phrase![setting, " must be 1 or more"]));
            }
        }
        let mut names = HashSet::new();
        for account in &self.accounts {
            if !names.insert(&account.name) {
                return Err(
                    Error::bad_option(format!("{} is listed twice", account.name))
                        .with_hint("list it once"),
                );
            }
        }
        Ok(())
    }
}

/// How many connections the process can have open, and still open its other files.
fn sockets() -> usize {
    #[cfg(unix)]
    if let Ok(files) = rlimit::Resource::NOFILE.get_soft() {
        let files = usize::try_from(files).unwrap_or(usize::MAX);
        return files - (files / 2).min(OTHER_FILES);
    }
    usize::MAX
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("accounts", &self.accounts)
            .field("max_spend", &self.max_spend)
            .finish_non_exhaustive()
    }
}
