//! The one loop: take a slot, reserve money, send, settle, free the slot, wait.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing::debug;

use super::call::{Attempt, Call, Clearance, Intent};
use super::judge::{judge, reconsider_signs};
use super::plan::{Plan, Purchase, Reader};
use super::retry::{self, Decision, Rules, Used};
use super::state::CallState;
use crate::error::{Error, ErrorKind, Retry, code};
use crate::limit::{Sign, Slot, Ticket};
use crate::memory::Budget;
use crate::money::{Billing, Delivered, Ledger, Quote, Reservation};
use crate::page::Page;
use crate::provider::{Complaint, Link, Prepared, Reply};
use crate::request::Target;
use crate::route::Route;
use crate::transport::{Answer, Outgoing};

/// How long bulk work waits on an account that admits nothing.
const LONGEST_SHUT_OUT: Duration = Duration::from_secs(5 * 60);

/// Whether a call that buys no page may be sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resend {
    Never,
    /// It is free, or carries an idempotency key, so even an unanswered one may be sent again.
    Allowed,
}

pub(crate) struct Dispatcher {
    pub ledger: Ledger,
    pub memory: Arc<Budget>,
    pub page_rules: Rules,
    /// The rules for calls that buy no page.
    pub api_rules: Rules,
    pub timeout: Option<Duration>,
    pub deadline: Option<Duration>,
    pub connect_timeout: Duration,
    pub random: Mutex<fastrand::Rng>,
}

/// What an attempt that buys a page holds while it is in flight.
struct Permit<'a> {
    money: Reservation<'a>,
    slot: Slot<'a>,
}

/// A failure that is going to be retried.
struct Retrying {
    error: Error,
    /// The latest moment for the retry.
    budget_ends: Instant,
}

impl Dispatcher {
    pub fn begin<'a>(&self, call: &'a Call) -> CallState<'a> {
        CallState::new(call, self.deadline, self.connect_timeout)
    }

    /// Makes attempts until one succeeds or the rules say to stop.
    pub async fn send(&self, plan: &Plan<'_>, state: &mut CallState<'_>) -> Result<Page, Error> {
        let queue = &plan.route.queue;
        let ticket = plan
            .purchase
            .as_ref()
            .map(|purchase| queue.ticket(purchase.host.clone(), state.call.caller));
        let mut used = Used::default();
        let mut retrying: Option<Retrying> = None;
        loop {
            let budget_ends = retrying.as_ref().map(|retrying| retrying.budget_ends);
            let permit = match self.permit(plan, ticket.as_ref(), state, budget_ends).await {
                Ok(permit) => permit,
                // An outage does not use up a retry's budget.
                Err(refusal)
                    if refusal.is_timeout()
                        && retrying.is_some()
                        && waits_out_outages(plan, state)
                        && queue.is_down() =>
                {
                    retrying = None;
                    used = Used::default();
                    continue;
                }
                Err(refusal) => return Err(last_word(refusal, retrying)),
            };
            let sent = Instant::now();
            // Most calls are waiting for a slot, and need no room for an attempt.
            let mut error = match Box::pin(self.attempt(plan, permit, state)).await {
                Ok(page) => return Ok(page),
                Err(error) => error,
            };

            let now = Instant::now();
            // The budget runs from the first attempt, and through any queueing after it.
            used.budget = match budget_ends {
                Some(ends) => now + plan.rules.budget - ends,
                None => used.budget + (now - sent),
            };
            let time_left = state.last_start.map(|last| last - now);
            let mut rules = plan.rules;
            if state.findings.shortfall.is_some()
                && let Some(most) = plan
                    .climbing()
                    .and_then(|climbing| climbing.retries_when_blocked)
            {
                rules.retries = rules.retries.min(most);
            }
            let decision = retry::decide(
                &rules,
                &error.0.diagnosis,
                used,
                time_left,
                self.random.lock().f64(),
            );
            debug!(
                host = plan.host(),
                code = error.code(),
                ?decision,
                "retry decision"
            );
            if Box::pin(is_part_of_outage(plan, state, &error, decision)).await? {
                retrying = None;
                used = Used::default();
                continue;
            }
            let wait = match decision {
                Decision::Stop(_) => return Err(error),
                Decision::Requeue(_) if queue.shut_out_for() >= LONGEST_SHUT_OUT => {
                    return Err(shut_out(plan.route, error));
                }
                Decision::Requeue(wait) => {
                    used.budget = used.budget.saturating_sub(now - sent);
                    retrying = None;
                    wait
                }
                Decision::Retry(wait) => {
                    used.retries += 1;
                    // Thousands of calls may be waiting, and each answer may be large.
                    error.0.answer = None;
                    retrying = Some(Retrying {
                        error,
                        budget_ends: now + (plan.rules.budget - used.budget),
                    });
                    wait
                }
            };
            if !wait.is_zero() {
                if let Some(observer) = &state.call.observer {
                    observer.waiting(wait);
                }
                state.unless_stopped(None, sleep(wait)).await?;
            }
        }
    }

    /// Waits until an attempt may leave: it has a slot and money, and the call's gate has cleared it.
    async fn permit<'a>(
        &'a self,
        plan: &'a Plan<'_>,
        ticket: Option<&'a Ticket>,
        state: &CallState<'_>,
        budget_ends: Option<Instant>,
    ) -> Result<Option<Permit<'a>>, Error> {
        let (Some(purchase), Some(ticket)) = (&plan.purchase, ticket) else {
            state.check_running()?;
            return Ok(None);
        };
        loop {
            let mut permit = state
                .unless_stopped(
                    budget_ends,
                    self.slot_and_money(plan, purchase, ticket, state),
                )
                .await??;
            if let Some(gate) = &state.call.gate {
                let is_climb = plan
                    .climbing()
                    .is_some_and(|climbing| climbing.is_later_step);
                let intent = Intent {
                    load: plan.route.load(),
                    tier: purchase.tier,
                    is_climb,
                    is_under_way: is_climb || budget_ends.is_some(),
                    quote: plan.prepared.quote,
                };
                let Clearance::Go(fleet) = gate.admit(intent).await? else {
                    drop(permit);
                    if plan.climbing().is_some() {
                        let why = "the call's gate is shut";
                        return Err(Error::unsent(ErrorKind::Cancelled, code::HELD_BACK, why));
                    }
                    state.unless_stopped(budget_ends, gate.reopened()).await?;
                    continue;
                };
                permit.slot.fleet = fleet;
            }
            // The waits for money and for the gate may have been long.
            if let Err(late) = state
                .check_running()
                .and_then(|()| check_route(plan.route, purchase, state))
            {
                if let Some(gate) = &state.call.gate {
                    gate.withdraw();
                }
                return Err(late);
            }
            return Ok(Some(permit));
        }
    }

    async fn slot_and_money<'a>(
        &'a self,
        plan: &'a Plan<'_>,
        purchase: &Purchase<'_>,
        ticket: &'a Ticket,
        state: &CallState<'_>,
    ) -> Result<Permit<'a>, Error> {
        let route = plan.route;
        loop {
            check_route(route, purchase, state)?;
            if plan.prepared.is_rendered {
                route.queue.wait_to_render().await;
            }
            if let Some(mut slot) = route.queue.acquire(ticket).await {
                slot.is_rendered = plan.prepared.is_rendered;
                if plan
                    .climbing()
                    .is_some_and(|climbing| (climbing.is_outdated)())
                {
                    return Err(Error::unsent(
                        ErrorKind::Cancelled,
                        code::OUTDATED,
                        "the site needs another tier",
                    ));
                }

                let money = self
                    .ledger
                    .reserve(&route.account.name, plan.prepared.quote)
                    .await?;
                return Ok(Permit { money, slot });
            }
        }
    }

    /// Sends one request. Then it tells the observer, settles the money and frees the slot, in that order.
    async fn attempt(
        &self,
        plan: &Plan<'_>,
        mut permit: Option<Permit<'_>>,
        state: &mut CallState<'_>,
    ) -> Result<Page, Error> {
        let route = plan.route;
        let sent = Instant::now();
        let usual_timeout = self
            .timeout
            .or(plan.prepared.timeout)
            .unwrap_or(route.account.provider.protocol.timeout());
        let timeout = match state.deadline {
            Some(deadline) => usual_timeout.min(deadline - sent),
            None => usual_timeout,
        };
        if let Some(permit) = &mut permit {
            permit.money.mark_sent();
        }
        state.is_sending = true;
        let delivery = route.transport.send(&plan.prepared.outgoing, timeout).await;
        let mut judgement = judge(plan, delivery, timeout < usual_timeout);
        let mut result = match (judgement.result, judgement.link) {
            (Ok(page), Some(link)) => Box::pin(self.follow(route, page, &link)).await,
            (result, _) => result,
        };

        if let Some(examiner) = plan
            .purchase
            .as_ref()
            .and_then(|purchase| purchase.examiner)
        {
            (result, state.findings) = examiner.examine(result);
            reconsider_signs(
                &mut judgement.signs,
                plan,
                &result,
                state.findings.shortfall,
            );
        }
        hold_memory(plan, &mut result);
        let charge = state.record(sent, &mut result);
        let delivered = match &result {
            Ok(_) => Delivered::Page,
            Err(error) if error.kind() == ErrorKind::Unconfirmed => Delivered::Unconfirmed,
            Err(_) => Delivered::Failure,
        };
        state.log("attempt", plan.host(), plan.mode(), result.as_ref().err());
        if let Some(observer) = &state.call.observer {
            let took = sent.elapsed();
            observer.attempt_ended(Attempt {
                charge,
                took,
                delivered,
                shortfall: state.findings.shortfall,
                receipt: &state.receipt,
                result: result.as_ref(),
            });
        }
        if let Some(Permit { money, slot }) = permit {
            money.settle(charge, delivered);
            if let Err(error) = &result
                && error.kind() == ErrorKind::Account
            {
                route.close(error);
            }
            let is_providers_failure = matches!(judgement.signs.account, Sign::Failed { .. });
            state.providers_failure = is_providers_failure.then(|| route.queue.last_sent());
            slot.finish(judgement.account, judgement.signs);
        }
        result
    }

    /// Runs a call that buys no page through the same loop, outside the queue and the books.
    pub async fn call_api(
        &self,
        route: &Route,
        outgoing: Outgoing,
        resend: Resend,
        read: Reader<'_>,
    ) -> Result<Page, Error> {
        let rules = Rules {
            is_repeatable: resend == Resend::Allowed,
            ..self.api_rules
        };
        let plan = Plan {
            route,
            prepared: Prepared::new(outgoing, Quote::FREE),
            read,
            rules,
            purchase: None,
        };
        self.send(&plan, &mut self.begin(&Call::default())).await
    }

    /// Fetches a paid-for page that the answer only links to.
    async fn follow(&self, route: &Route, page: Page, link: &Link) -> Result<Page, Error> {
        let cause = match self.download(route, &link.url).await {
            Ok(mut linked) => {
                if link.content_type.is_some() {
                    linked.body.content_type = link.content_type.clone();
                }
                return Ok(Page {
                    body: linked.body,
                    ..page
                });
            }
            Err(cause) => cause,
        };
        let why = format!(
            "the page was paid for, but its link could not be read: {}",
            cause.explanation()
        );
        let mut error = Error::new(ErrorKind::Service, Billing::Charged, "LINK_FAILED", why)
            .with_target_page()
            .with_source(cause);
        error.0.receipt = page.receipt.clone();
        error.0.answer = Some(page);
        Err(error)
    }

    async fn download(&self, route: &Route, link: &str) -> Result<Page, Error> {
        let mut outgoing = Outgoing::new(Method::GET, Target::parse(link)?.into());
        if outgoing.url.origin() == route.url.origin() {
            outgoing = outgoing.query("key", route.key());
        }
        self.call_api(route, outgoing, Resend::Allowed, &read_download)
            .await
    }
}

/// The body keeps its room for as long as the result lives.
fn hold_memory(plan: &Plan<'_>, result: &mut Result<Page, Error>) {
    let Some(room) = &plan.prepared.outgoing.room else {
        return;
    };
    let page = match result {
        Ok(page) => Some(page),
        Err(error) => error.0.answer.as_mut(),
    };
    match page {
        Some(page) => page.hold = room.take(page.body.bytes.len()),
        None => drop(room.take(0)),
    }
}

/// A batch has time, and its calls should not all fail in a minute's outage. Another provider is better than waiting.
fn waits_out_outages(plan: &Plan<'_>, state: &CallState<'_>) -> bool {
    state.call.since.is_some()
        && plan.rules.is_repeatable
        && plan
            .purchase
            .as_ref()
            .is_some_and(|purchase| !purchase.has_fallback)
}

/// Whether the call should go back into the queue. Before it gives up, it waits until later attempts have shown that.
async fn is_part_of_outage(
    plan: &Plan<'_>,
    state: &CallState<'_>,
    error: &Error,
    decision: Decision,
) -> Result<bool, Error> {
    let queue = &plan.route.queue;
    match (state.providers_failure, decision) {
        _ if !waits_out_outages(plan, state) || !error.is_free() => Ok(false),
        (None, _) => Ok(false),
        (Some(number), Decision::Stop(_)) => {
            state.unless_stopped(None, queue.was_outage(number)).await
        }
        (Some(_), _) => Ok(queue.is_down()),
    }
}

fn check_route(route: &Route, purchase: &Purchase<'_>, state: &CallState<'_>) -> Result<(), Error> {
    if purchase.has_fallback && !purchase.is_retrial && route.queue.skips(&purchase.host) {
        return Err(Error::unsent(
            ErrorKind::Target,
            "PASSED_OVER",
            "this provider keeps failing for the host",
        )
        .blocked());
    }
    route
        .queue
        .check_open(&purchase.host, state.began, purchase.has_fallback)
}

/// A retry that ran out of time, or whose provider is now skipped, ends with the failure that it was to mend.
fn last_word(refusal: Error, retrying: Option<Retrying>) -> Error {
    match retrying {
        Some(retrying) if refusal.is_timeout() || refusal.kind() == ErrorKind::Target => {
            retrying.error
        }
        _ => refusal,
    }
}

fn shut_out(route: &Route, mut rejection: Error) -> Error {
    rejection.0.diagnosis.kind = ErrorKind::Account;
    let error = rejection
        .with_hint("nothing was admitted for five minutes, so check who else uses the account");
    route.close(&error);
    error
}

/// Reads an answer from plain storage.
pub(crate) fn read_download(answer: &Answer) -> Reply {
    let free = |kind| Complaint::new(answer, None, None).error(kind, Billing::Free);
    let failure = match answer.status {
        200..300 => None,
        429 | 500.. => Some(free(ErrorKind::Service).with_retry(Retry::Now)),
        _ => Some(free(ErrorKind::Request)),
    };
    Reply {
        failure,
        ..Reply::of(answer)
    }
}
