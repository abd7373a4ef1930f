//! The one loop: take a slot, reserve money, send, settle, free the slot, wait.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tracing::{debug, info};

use super::lane::Lane;
use super::{Call, Intent, Shared, Try, judge};
use crate::limit::{Slot, Ticket};
use crate::provider::wire::{Order, Reading};
use crate::retry::{self, Decision, Rules, Standing};
use crate::transport::Answer;
use crate::{Charge, Error, ErrorKind, Page, Receipt};

/// How long bulk work waits on an account that admits nothing.
const LONGEST_SHUT_OUT: Duration = Duration::from_secs(5 * 60);

/// One request to one account, and the rules for it.
pub(crate) struct Plan<'a> {
    pub lane: &'a Lane,
    pub order: Order,
    pub read: &'a (dyn Fn(&Answer) -> Reading + Sync),
    pub rules: Rules,
    /// For logs.
    pub mode: &'static str,
    /// The target's host. Calls that fetch no page have none, and take no slot and no money.
    pub host: Option<Arc<str>>,
    /// Another provider comes after this one.
    pub has_fallback: bool,
    /// Goes ahead although this provider keeps failing for the host.
    pub probe: bool,
}

/// A call's progress, over all its providers.
pub(crate) struct Progress<'a> {
    pub call: &'a Call,
    since: Instant,
    deadline: Option<Instant>,
    first_sent: Option<Instant>,
    pub receipt: Receipt,
    /// What earlier tries are known to have cost. Only a resend can leave anything here.
    paid_before: Charge,
    pub had_unconfirmed: bool,
}

impl<'a> Progress<'a> {
    pub fn new(shared: &Shared, call: &'a Call) -> Progress<'a> {
        let now = Instant::now();
        Progress {
            call,
            since: call.since.unwrap_or(now),
            deadline: call
                .deadline
                .into_iter()
                .chain(shared.deadline.map(|deadline| now + deadline))
                .min(),
            first_sent: None,
            receipt: Receipt {
                charge: Charge::ZERO,
                ..Receipt::default()
            },
            paid_before: Charge::UNKNOWN,
            had_unconfirmed: false,
        }
    }

    /// Adds a try to the call's receipt, writes that on its result, and returns the try's own charge.
    fn record(&mut self, sent: Instant, result: &mut Result<Page, Error>) -> Charge {
        self.had_unconfirmed |= result
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Unconfirmed);
        let receipt = match result {
            Ok(page) => &mut page.receipt,
            Err(error) => &mut error.0.receipt,
        };
        let (own, before) = (receipt.charge, self.paid_before);
        receipt.attempts = self.receipt.attempts + 1;
        receipt.elapsed = self.first_sent.get_or_insert(sent).elapsed();
        receipt.charge =
            Charge::from_fn(|unit| Some(own.get(unit)? + before.get(unit).unwrap_or_default()));
        self.paid_before = Charge::from_fn(|unit| receipt.charge.get(unit).or(before.get(unit)));
        self.receipt = receipt.clone();
        own
    }
}

impl Shared {
    pub(crate) async fn exchange(
        &self,
        plan: &Plan<'_>,
        progress: &mut Progress<'_>,
    ) -> Result<Page, Error> {
        let (call, queue) = (progress.call, &plan.lane.queue);
        let ticket = plan
            .host
            .clone()
            .map(|host| queue.ticket(host, call.caller));
        let mut standing = Standing::default();
        // The last answer, and the latest moment for its retry.
        let mut retrying: Option<(Error, Instant)> = None;
        loop {
            let budget_end = retrying.as_ref().map(|(_, end)| *end);
            let tried = self
                .attempt(plan, ticket.as_ref(), progress, budget_end)
                .await;
            let (sent, mut error) = match (tried, retrying.take()) {
                (Ok((_, Ok(page))), _) => return Ok(page),
                (Ok((sent, Err(error))), _) => (sent, error),
                (Err(held), Some((last, _)))
                    if held.is_timeout() || held.kind() == ErrorKind::Target =>
                {
                    return Err(last);
                }
                (Err(held), _) => return Err(held),
            };

            let now = Instant::now();
            standing.budget_used = match budget_end {
                Some(end) => now + plan.rules.budget - end,
                None => standing.budget_used + (now - sent),
            };
            standing.time_left = self.last_start(progress).map(|last| last - now);
            let decision = retry::decide(
                &plan.rules,
                &error.0.verdict,
                standing,
                self.random.lock().f64(),
            );
            debug!(
                host = plan.host.as_deref(),
                code = error.code(),
                ?decision,
                "retry decision"
            );
            let wait = match decision {
                Decision::Stop(_) => return Err(error),
                Decision::Requeue(_) if queue.shut_out_for() >= LONGEST_SHUT_OUT => {
                    let error = error.with(|verdict| verdict.kind = ErrorKind::Account);
                    let error = error.advise(
                        "nothing was admitted for five minutes, so check who else uses the account",
                    );
                    plan.lane.close(&error);
                    return Err(error);
                }
                Decision::Requeue(wait) => {
                    standing.budget_used = standing.budget_used.saturating_sub(now - sent);
                    wait
                }
                Decision::Retry(wait) => {
                    standing.retries_used += 1;
                    error.0.answer = None;
                    retrying = Some((error, now + (plan.rules.budget - standing.budget_used)));
                    wait
                }
            };
            if !wait.is_zero() {
                call.watcher
                    .iter()
                    .for_each(|watcher| watcher.waiting(wait));
                self.unless_stopped(progress, None, sleep(wait)).await?;
            }
        }
    }

    /// One try: when it left and what came of it. The outer error means that it was held back.
    async fn attempt(
        &self,
        plan: &Plan<'_>,
        ticket: Option<&Ticket>,
        progress: &mut Progress<'_>,
        budget_end: Option<Instant>,
    ) -> Result<(Instant, Result<Page, Error>), Error> {
        let (lane, provider, quote) = (plan.lane, plan.lane.account.name, plan.order.quote);
        let watcher = progress.call.watcher.as_deref();
        let admitted = async {
            let Some(ticket) = ticket else {
                return Ok(None);
            };
            let slot = self.slot(plan, ticket, progress).await?;
            Ok::<_, Error>(Some((slot, self.ledger.reserve(provider, quote).await?)))
        };
        let mut held = self
            .unless_stopped(progress, budget_end, admitted)
            .await??;
        if let Some(watcher) = watcher {
            watcher
                .sending(Intent {
                    provider,
                    quote,
                    limit: lane.queue.load(provider).limit,
                })
                .await?;
        }
        if let Err(late) = self
            .unless_stopped(progress, None, async { self.may_use(plan, progress) })
            .await
            .flatten()
        {
            watcher.iter().for_each(|watcher| watcher.withdrawn());
            return Err(late);
        }

        held.iter_mut().for_each(|(_, money)| money.sending());
        let sent = Instant::now();
        let timeout = self
            .timeout
            .or(plan.order.timeout)
            .unwrap_or(lane.account.provider.0.timeout);
        let cut_short = progress
            .deadline
            .map(|deadline| deadline - sent)
            .filter(|left| *left < timeout);
        let delivery = lane
            .transport
            .send(&plan.order.outgoing, cut_short.unwrap_or(timeout))
            .await;
        let mut judged = judge::judge(plan, delivery, cut_short.is_some());
        if let Some(link) = judged.link.take() {
            judged.result = Box::pin(self.follow(lane, &link, judged.result)).await;
        }

        let charge = progress.record(sent, &mut judged.result);
        let failure = judged.result.as_ref().err();
        log(
            "try",
            plan.host.as_deref(),
            plan.mode,
            &progress.receipt,
            failure,
        );
        watcher.iter().for_each(|watcher| {
            watcher.settled(Try {
                charge,
                took: sent.elapsed(),
                result: judged.result.as_ref(),
            })
        });
        if let Some((slot, money)) = held {
            money.settle(charge, failure.map(Error::kind));
            failure
                .filter(|error| error.kind() == ErrorKind::Account)
                .inspect(|error| lane.close(error));
            slot.finish(judged.signal, judged.health);
        }
        Ok((sent, judged.result))
    }

    async fn slot<'a>(
        &self,
        plan: &Plan<'a>,
        ticket: &'a Ticket,
        progress: &Progress<'_>,
    ) -> Result<Slot<'a>, Error> {
        loop {
            self.may_use(plan, progress)?;
            if let Some(slot) = plan.lane.queue.acquire(ticket).await {
                return Ok(slot);
            }
        }
    }

    fn may_use(&self, plan: &Plan<'_>, progress: &Progress<'_>) -> Result<(), Error> {
        let Some(host) = &plan.host else {
            return Ok(());
        };
        if plan.has_fallback && !plan.probe && plan.lane.keeps_failing(host) {
            return Err(Error::new(
                ErrorKind::Target,
                "PASSED_OVER",
                "this provider keeps failing for the host",
            )
            .blocked());
        }
        plan.lane
            .closed(progress.since, plan.has_fallback)
            .map_or(Ok(()), Err)
    }

    /// A try needs its whole connect timeout, or a slow connect could not be told from a lost request.
    fn last_start(&self, progress: &Progress<'_>) -> Option<Instant> {
        progress.deadline.map(|deadline| {
            deadline
                .checked_sub(self.connect_timeout)
                .unwrap_or(progress.since)
        })
    }

    /// Runs `work`, which sends nothing, unless the call is stopped or runs out of time first.
    async fn unless_stopped<T>(
        &self,
        progress: &Progress<'_>,
        budget_end: Option<Instant>,
        work: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let out_of_time = || {
            Error::new(
                ErrorKind::Limit,
                "DEADLINE",
                "the deadline leaves no time for a request",
            )
            .timed_out()
        };
        let last_start = self.last_start(progress);
        let end = last_start.into_iter().chain(budget_end).min();
        if last_start.is_some_and(|last| Instant::now() > last) {
            return Err(out_of_time());
        }
        tokio::select! {
            biased;
            () = progress.call.stop.cancelled() => Err(Error::new(ErrorKind::Cancelled, "CANCELLED", "the call was stopped")),
            done = work => Ok(done),
            () = async { sleep_until(end.unwrap_or_else(Instant::now)).await }, if end.is_some() => Err(out_of_time()),
        }
    }
}

pub(super) fn log(
    event: &str,
    host: Option<&str>,
    mode: &str,
    receipt: &Receipt,
    failure: Option<&Error>,
) {
    info!(
        provider = receipt.provider,
        host,
        mode,
        attempts = receipt.attempts,
        elapsed_ms = receipt.elapsed.as_millis() as u64,
        request_id = receipt.request_id.as_deref(),
        status = failure.and_then(Error::status),
        kind = failure.map(|error| error.kind().as_str()),
        code = failure.map(Error::code),
        charge = %receipt.charge,
        "{event} {}",
        if failure.is_some() { "failed" } else { "ok" },
    );
}
