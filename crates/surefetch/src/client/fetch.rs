//! The client: it picks providers in order, and hands each request to the one loop.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::Method;
use surefetch_page::PageCheck;

use crate::attempt::retry::{self, Rules};
use crate::attempt::{
    Call, CallState, Climbing, Dispatcher, Examiner, Plan, Purchase, Resend, read_download,
};
use crate::climb::Escalation;
use crate::error::{Error, ErrorKind};
use crate::limit::Load;
use crate::memory::Room;
use crate::money::{Amount, Billing, Quote, Spend};
use crate::name::Name;
use crate::page::Page;
use crate::phrase;
use crate::phrase::{Phrase, Setting};
use crate::provider::Prepared;
use crate::request::{PageOptions, Request};
use crate::route::{Account, Route, SANDBOX};

/// A provider that has not answered after this long is asked for its concurrency limit.
const SLOW_FIRST_ANSWER: Duration = Duration::from_millis(200);

/// Fetches pages. Clones are cheap, and share one queue, limit and set of books.
///
/// Dropping a call's future cancels it: nothing more is sent, and an attempt in flight is booked as unconfirmed.
#[derive(Clone)]
pub struct Client {
    /// In failover order.
    pub(crate) routes: Arc<[Arc<Route>]>,
    pub(crate) dispatcher: Arc<Dispatcher>,
    check: Arc<PageCheck>,
    escalation: Option<Escalation>,
}

/// A provider that can serve a request, and what it would be sent.
pub(super) struct Offer<'a> {
    pub route: &'a Arc<Route>,
    pub prepared: Prepared,
}

impl Client {
    pub(super) fn of(
        routes: Vec<Route>,
        dispatcher: Dispatcher,
        check: PageCheck,
        escalation: Option<Escalation>,
    ) -> Client {
        Client {
            check: Arc::new(check),
            escalation,
            routes: routes.into_iter().map(Arc::new).collect(),
            dispatcher: Arc::new(dispatcher),
        }
    }

    /// Fetches one page, given a URL or a [`Request`].
    pub async fn fetch(&self, request: impl Into<Request>) -> Result<Page, Error> {
        without_hold(self.fetch_with(&request.into(), &Call::default()).await)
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
    ///
    /// A large page holds a part of the client's memory budget until it is dropped; see [`Page::take_hold`].
    ///
    /// A panic in a provider, transport, gate or observer ends this call alone, with the code `PANIC`.
    pub async fn fetch_with(&self, request: &Request, call: &Call) -> Result<Page, Error> {
        let mut state = self.dispatcher.begin(call);
        let mut host = None;
        let result = match request.check() {
            Ok(target) => {
                let host = host.insert(Arc::from(target.host()));
                let fetching = async {
                    match call.escalation.as_ref().or(self.escalation.as_ref()) {
                        Some(escalation) if request.is_get() && !call.stays_at_its_tier => {
                            Box::pin(self.climb(request, &target, escalation, &mut state)).await
                        }
                        _ => self.fail_over(request, host, &mut state).await,
                    }
                };
                let ended = AssertUnwindSafe(fetching).catch_unwind().await;
                ended.unwrap_or_else(|_| Err(state.panicked()))
            }
            Err(error) => Err(error),
        };
        let result = result.map_err(|error| state.conclude(error));
        state.log(
            "call",
            host.as_deref(),
            mode(&request.options),
            result.as_ref().err(),
        );
        result
    }

    /// Tries each provider in turn, for as long as the failures are free and another might fix them.
    async fn fail_over(
        &self,
        request: &Request,
        host: &Arc<str>,
        state: &mut CallState<'_>,
    ) -> Result<Page, Error> {
        let mut offers = self.offers(request)?;
        let last = offers.pop().expect("with no offer there is a refusal");
        for offer in offers {
            let queue = &offer.route.queue;
            let attempts_before = state.receipt.attempts;
            let error = match self.buy(offer, request, host, true, None, state).await {
                Ok(page) => return Ok(page),
                Err(error) => error,
            };
            let was_free = state.receipt.billing == Billing::Free;
            if !was_free || !retry::may_fail_over(&error.0.diagnosis, request.is_repeatable()) {
                return Err(error);
            }
            let is_about_account = error.kind() == ErrorKind::Account || error.is_busy();
            if state.receipt.attempts > attempts_before && !is_about_account {
                queue.note_failover(host);
            }
        }
        self.buy(last, request, host, false, None, state).await
    }

    pub(super) async fn buy(
        &self,
        Offer {
            route,
            mut prepared,
        }: Offer<'_>,
        request: &Request,
        host: &Arc<str>,
        has_fallback: bool,
        climbing: Option<Climbing<'_>>,
        state: &mut CallState<'_>,
    ) -> Result<Page, Error> {
        let examiner = Examiner {
            check: state.call.check.as_ref().unwrap_or(&self.check),
            url: &request.url,
            escalates: climbing.is_some(),
        };
        let purchase = Purchase {
            examiner: request.is_get().then_some(examiner),
            climbing,
            host: host.clone(),
            tier: request.options.tier(),
            mode: mode(&request.options),
            expects_gone: state.call.expects_gone,
            has_fallback,
            is_retrial: has_fallback && route.queue.take_retrial(host),
        };
        prepared.outgoing.room = Some(Room::new(self.dispatcher.memory.clone()));
        let plan = Plan {
            route,
            prepared,
            read: &|answer| route.account.provider.protocol.read(request, answer),
            rules: Rules {
                is_repeatable: request.is_repeatable(),
                requeues_when_busy: state.call.bulk,
                ..self.dispatcher.page_rules
            },
            purchase: Some(purchase),
        };
        if route.queue.needs_cap() && !route.has_asked_for_cap.swap(true, Ordering::Relaxed) {
            tokio::spawn(ask_for_cap(self.dispatcher.clone(), route.clone()));
        }
        self.dispatcher.send(&plan, state).await
    }

    /// The providers that can serve a request, or why the last of them cannot.
    fn offers(&self, request: &Request) -> Result<Vec<Offer<'_>>, Error> {
        let mut offers = Vec::new();
        let mut refusal = None;
        for route in self.routes.iter() {
            match route.prepare(request) {
                Ok(prepared) => offers.push(Offer { route, prepared }),
                Err(error) => refusal = Some(error),
            }
        }
        match refusal {
            Some(refusal) if offers.is_empty() => Err(refusal),
            _ => Ok(offers),
        }
    }

    /// What a request may cost at each provider that can serve it. It sends nothing, and fails if none can.
    pub fn quotes(&self, request: &Request) -> Result<Vec<(Name, Quote)>, Error> {
        request.check()?;
        let offers = self.offers(request)?;
        Ok(offers
            .into_iter()
            .map(|offer| (offer.route.account.name.clone(), offer.prepared.quote))
            .collect())
    }

    /// [`Client::quotes`] for a page of no site in particular.
    pub fn quotes_for(&self, options: &PageOptions) -> Result<Vec<(Name, Quote)>, Error> {
        self.quotes(&Request::get("https://example.com/").options(options.clone()))
    }

    /// Checks that every account's charges can be counted against a cap.
    pub fn check_cap(&self, cap: Amount) -> Result<(), Error> {
        let unit = cap.unit;
        let Some(account) = self.accounts().find(|account| !account.counts_in(unit)) else {
            return Ok(());
        };
        let why = phrase![
            format!(
                "{} does not report its charges in {unit}, so ",
                account.name
            ),
            Setting("max_spend"),
            " cannot hold"
        ];
        let mut hint = Phrase::default();
        if let Some(reported) = account.provider.protocol.units().first() {
            hint = format!("give the cap in {reported}, or ").into();
        }
        Err(Error::bad_option(why).with_hint(phrase![
            hint,
            "give the ",
            Setting("price"),
            format!(" of one request in {unit}")
        ]))
    }

    /// The accounts, in failover order.
    pub fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.routes.iter().map(|route| &route.account)
    }

    /// Whether one of the accounts is the sandbox, whose pages and charges are simulated.
    pub fn uses_sandbox(&self) -> bool {
        self.accounts().any(|account| account.name == SANDBOX)
    }

    /// What makes a page good.
    pub fn page_check(&self) -> &PageCheck {
        &self.check
    }

    /// How far its calls may climb, and what they have learnt.
    pub fn escalation(&self) -> Option<&Escalation> {
        self.escalation.as_ref()
    }

    /// The client's own spend cap.
    pub fn max_spend(&self) -> Option<Amount> {
        self.dispatcher.ledger.cap()
    }

    /// Makes [`Client::spend`] and the cap count from nothing again, as for a new day. Requests in flight still count.
    pub fn begin_period(&self) {
        self.dispatcher.ledger.begin_period();
    }

    /// What this client and its clones have spent, by provider.
    pub fn spend(&self) -> Vec<Spend> {
        self.dispatcher.ledger.spend()
    }

    /// How busy each provider's queue is, in failover order.
    pub fn load(&self) -> Vec<Load> {
        self.routes.iter().map(|route| route.load()).collect()
    }
}

/// The first answer can take seconds. A long queue that asks for the cap need not idle until then, or risk rejections.
async fn ask_for_cap(dispatcher: Arc<Dispatcher>, route: Arc<Route>) {
    let protocol = route.account.provider.protocol;
    let Some(outgoing) = protocol.limit_request(route.endpoint()) else {
        return;
    };
    tokio::time::sleep(SLOW_FIRST_ANSWER).await;
    if route.queue.needs_cap()
        && let Ok(answer) = dispatcher
            .call_api(&route, outgoing, Resend::Never, &read_download)
            .await
        && let Some(cap) = protocol.read_limit(&answer.body.bytes)
    {
        route.queue.note_cap(cap);
    }
}

/// A result that its caller may keep for as long as it likes.
pub(super) fn without_hold(mut result: Result<Page, Error>) -> Result<Page, Error> {
    match &mut result {
        Ok(page) => drop(page.take_hold()),
        Err(error) => drop(error.answer_mut().map(Page::take_hold)),
    }
    result
}

fn mode(options: &PageOptions) -> &'static str {
    if options.extract {
        "extract"
    } else {
        options.tier().as_str()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.load()).finish()
    }
}
