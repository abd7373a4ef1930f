//! The client: it picks providers in order, and hands each request to the one loop.

mod account;
mod builder;
mod call;
mod exchange;
mod judge;
mod lane;
mod stream;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use parking_lot::Mutex;

pub use account::Account;
pub use builder::Builder;
pub use call::{Call, Intent, Try, Watcher};
use exchange::{Plan, Progress};
pub(crate) use lane::Lane;

use crate::money::Ledger;
use crate::provider::wire::{self, Order, Reading};
use crate::retry::{self, Rules};
use crate::transport::{Answer, Outgoing};
use crate::zenrows::Api;
use crate::{
    Amount, Charge, Error, ErrorKind, Load, Page, PageOptions, Provider, Quote, Request, Spend,
};

const SLOW_FIRST_ANSWER: Duration = Duration::from_millis(200);

/// Fetches pages. Clones are cheap, and share one queue, limit and set of books.
///
/// Dropping a call's future cancels it: nothing more is sent, and a try in flight is booked as unconfirmed.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub lanes: Vec<Lane>,
    ledger: Ledger,
    rules: Rules,
    chosen_retries: Option<u32>,
    timeout: Option<Duration>,
    deadline: Option<Duration>,
    connect_timeout: Duration,
    random: Mutex<fastrand::Rng>,
}

impl Client {
    /// A client with default options.
    pub fn new(account: Account) -> Result<Client, Error> {
        Client::builder(account).build()
    }

    /// Starts a client with other options, or with failover.
    pub fn builder(account: Account) -> Builder {
        Builder::new(account)
    }

    /// Fetches one page, given a URL or a [`Request`].
    pub async fn fetch(&self, request: impl Into<Request>) -> Result<Page, Error> {
        self.fetch_with(&request.into(), &Call::default()).await
    }

    /// The same as [`Client::fetch`].
    pub async fn get(&self, request: impl Into<Request>) -> Result<Page, Error> {
        self.fetch(request).await
    }

    /// Fetches one page through the provider's structured extraction; see [`Page::extracted`].
    ///
    /// A refusal is returned as it is; see [`Error::extract_failure`]. No second request is bought in its place.
    pub async fn extract(&self, request: impl Into<Request>) -> Result<Page, Error> {
        let mut request = request.into();
        request.options.extract = true;
        self.fetch(request).await
    }

    /// Sends a POST to the target, exactly once.
    pub async fn post(
        &self,
        request: impl Into<Request>,
        body: impl Into<Bytes>,
    ) -> Result<Page, Error> {
        self.fetch(
            Request {
                method: Method::POST,
                ..request.into()
            }
            .body(body),
        )
        .await
    }

    /// Sends a PUT to the target, exactly once.
    pub async fn put(
        &self,
        request: impl Into<Request>,
        body: impl Into<Bytes>,
    ) -> Result<Page, Error> {
        self.fetch(
            Request {
                method: Method::PUT,
                ..request.into()
            }
            .body(body),
        )
        .await
    }

    /// Fetches one page as part of a larger whole, such as a job.
    pub async fn fetch_with(&self, request: &Request, call: &Call) -> Result<Page, Error> {
        let mut progress = Progress::new(&self.0, call);
        let mut host = None;
        let result = match request.check() {
            Ok(url) => {
                self.fail_over(
                    request,
                    host.insert(crate::host_of(&url).into()),
                    &mut progress,
                )
                .await
            }
            Err(error) => Err(error),
        };
        let result = result.map_err(|mut error| {
            error.0.receipt = progress.receipt.clone();
            if progress.had_unconfirmed && error.is_free() {
                // The last try was free, but an earlier one may not have been.
                error.0.receipt.charge = Charge::UNKNOWN;
                error.0.verdict.free = false;
                if !matches!(
                    error.kind(),
                    ErrorKind::Account | ErrorKind::Limit | ErrorKind::Cancelled
                ) {
                    error.0.verdict.kind = ErrorKind::Unconfirmed;
                }
            }
            error
        });
        exchange::log(
            "call",
            host.as_deref(),
            mode(&request.options),
            &progress.receipt,
            result.as_ref().err(),
        );
        result
    }

    async fn fail_over(
        &self,
        request: &Request,
        host: &Arc<str>,
        progress: &mut Progress<'_>,
    ) -> Result<Page, Error> {
        let repeatable = request.is_repeatable();
        let mut orders = self.orders(request)?.into_iter().peekable();
        loop {
            let (lane, order) = orders
                .next()
                .expect("there is an order, and the last one ends the loop");
            let has_fallback = orders.peek().is_some();
            let plan = Plan {
                lane,
                order,
                read: &|answer| (lane.account.provider.0.read)(request, answer),
                rules: Rules {
                    repeatable,
                    requeue_busy: progress.call.bulk,
                    ..self.0.rules
                },
                mode: mode(&request.options),
                host: Some(host.clone()),
                has_fallback,
                probe: has_fallback && lane.take_probe(host),
            };
            self.ask_for_cap_if_slow(lane);
            let attempts_before = progress.receipt.attempts;
            match self.0.exchange(&plan, progress).await {
                Err(error)
                    if has_fallback
                        && !progress.had_unconfirmed
                        && retry::moves_on(&error.0.verdict, repeatable) =>
                {
                    if progress.receipt.attempts > attempts_before
                        && error.kind() != ErrorKind::Account
                        && !error.is_busy()
                    {
                        lane.missed(host);
                    }
                }
                result => return result.inspect(|_| lane.served(host)),
            }
        }
    }

    /// ZenRows names its cap in every answer, but the first can take seconds. Its usage call is free and takes no
    /// slot, so a long queue asks there once, and need not idle through that first round or risk a rejection.
    fn ask_for_cap_if_slow(&self, lane: &Lane) {
        if lane.account.provider == Provider::ZENROWS
            && lane.queue.needs_its_cap()
            && !lane.asked_for_cap.swap(true, Ordering::Relaxed)
        {
            let (api, queue) = (Api::of(self, lane), lane.queue.clone());
            tokio::spawn(async move {
                tokio::time::sleep(SLOW_FIRST_ANSWER).await;
                if queue.needs_its_cap()
                    && let Some(cap) = api.cap().await
                {
                    queue.told(cap);
                }
            });
        }
    }

    /// The providers that can serve a request, or why the last of them cannot.
    fn orders(&self, request: &Request) -> Result<Vec<(&Lane, Order)>, Error> {
        let (mut orders, mut refusal) = (Vec::new(), None);
        for lane in &self.0.lanes {
            match lane.order(request) {
                Ok(order) => orders.push((lane, order)),
                Err(error) => refusal = Some(error),
            }
        }
        refusal
            .filter(|_| orders.is_empty())
            .map_or(Ok(orders), Err)
    }

    /// What a request may cost at each provider that can serve it. It sends nothing, and fails if none can.
    pub fn quotes(&self, request: &Request) -> Result<Vec<(&'static str, Quote)>, Error> {
        request.check()?;
        Ok(self
            .orders(request)?
            .into_iter()
            .map(|(lane, order)| (lane.account.name, order.quote))
            .collect())
    }

    /// Checks that every account's charges can be counted against a cap.
    pub fn check_cap(&self, cap: Amount) -> Result<(), Error> {
        let Some(lane) = self
            .0
            .lanes
            .iter()
            .find(|lane| !lane.account.counts(cap.unit))
        else {
            return Ok(());
        };
        let (name, unit) = (lane.account.name, cap.unit);
        let other_unit = lane
            .account
            .provider
            .0
            .units
            .first()
            .map(|unit| format!("give the cap in {unit}, or "));
        Err(Error::bad_option(format!(
            "{name} does not report its charges in {unit}, so `max_spend` cannot hold; {}give the `price` of one request in {unit}",
            other_unit.unwrap_or_default(),
        )))
    }

    /// What this client and its clones have spent, by provider.
    pub fn spend(&self) -> Vec<Spend> {
        self.0.ledger.spend()
    }

    /// How busy each provider's queue is, in failover order.
    pub fn load(&self) -> Vec<Load> {
        self.0
            .lanes
            .iter()
            .map(|lane| lane.queue.load(lane.account.name))
            .collect()
    }
}

/// How a call that buys no page is retried.
#[derive(Clone, Copy)]
pub(crate) enum Errand {
    Once,
    /// It is free, or carries an idempotency key, so even an unanswered one may be sent again.
    Repeatable,
}

impl Shared {
    /// Runs a call that buys no page through the same loop, outside the queue and the books.
    pub(crate) async fn errand(
        &self,
        lane: &Lane,
        outgoing: Outgoing,
        errand: Errand,
        read: &(dyn Fn(&Answer) -> Reading + Sync),
    ) -> Result<Page, Error> {
        let rules = Rules {
            retries: self.chosen_retries.unwrap_or(3),
            max_wait: self.rules.max_wait.min(Duration::from_secs(10)),
            resend_unconfirmed: true,
            repeatable: matches!(errand, Errand::Repeatable),
            ..self.rules
        };
        let order = Order::new(outgoing, Quote::FREE);
        let plan = Plan {
            lane,
            order,
            read,
            rules,
            mode: "api",
            host: None,
            has_fallback: false,
            probe: false,
        };
        self.exchange(&plan, &mut Progress::new(self, &Call::default()))
            .await
    }

    /// Fetches a paid-for page that the answer only links to.
    async fn follow(
        &self,
        lane: &Lane,
        link: &str,
        paid: Result<Page, Error>,
    ) -> Result<Page, Error> {
        let page = paid?;
        let fetched = async {
            let mut url = crate::parse_url(link)?;
            if url.origin() == lane.endpoint.origin() {
                url.query_pairs_mut().append_pair("key", lane.key());
            }
            self.errand(
                lane,
                Outgoing::new(Method::GET, url),
                Errand::Repeatable,
                &read_download,
            )
            .await
        };
        match fetched.await {
            Ok(linked) => Ok(Page {
                body: linked.body,
                ..page
            }),
            Err(cause) => {
                let why = format!(
                    "the page was paid for, but its link could not be read: {}",
                    cause.message()
                );
                let mut error = Error::new(ErrorKind::Service, "LINK_FAILED", why)
                    .charged()
                    .with_target_page();
                (error.0.receipt, error.0.answer) = (page.receipt.clone(), Some(page));
                Err(error)
            }
        }
    }
}

/// Reads an answer from plain storage.
pub(crate) fn read_download(answer: &Answer) -> Reading {
    let fail = |kind| wire::failure(kind, answer, None, None);
    let failure = match answer.status {
        200..300 => None,
        429 | 500.. => Some(fail(ErrorKind::Service).again()),
        _ => Some(fail(ErrorKind::Request)),
    };
    Reading {
        failure,
        ..Reading::of(answer)
    }
}

fn mode(options: &PageOptions) -> &'static str {
    match options {
        PageOptions { extract: true, .. } => "extract",
        PageOptions { auto: true, .. } => "auto",
        PageOptions {
            render: true,
            premium: true,
            ..
        } => "render+premium",
        PageOptions { render: true, .. } => "render",
        PageOptions { premium: true, .. } => "premium",
        _ => "plain",
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.load()).finish()
    }
}
