//! Keeps the store in step with a worker's calls. It commits in groups: everything that has ended, then the attempts
//! that may leave, under one sync.
//!
//! An attempt's end always reaches the clerk before its slot's next attempt, so no more pages are ever "sending" on
//! disk than the account has slots.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use surefetch::{ErrorKind, Quote, Spend};
use tokio::time::Instant;

use super::admission::{self, Ruling};
use super::call::{Event, Grant, Reply};
use super::open_calls::OpenCalls;
use crate::error::{Error, Result};
use crate::model::terms::Halt;
use crate::store::{AttemptEnding, Departure, Release, Store};

/// How often a worker looks at the store when no call speaks.
pub(super) const TICK: Duration = Duration::from_millis(100);
pub(super) const CLAIM_LOST: &str = "CLAIM_LOST";
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(1);

/// An attempt that holds a slot, and waits to be recorded as sending.
struct Ask {
    departure: Departure,
    quote: Quote,
    reply: Reply,
}

/// What a commit found under the job's lock.
#[derive(Default)]
pub(super) struct Committed {
    rulings: Vec<Ruling>,
    pub spend: Vec<Spend>,
    pub has_cap: bool,
    pub paused_hosts: BTreeSet<Arc<str>>,
    pub halt: Option<Halt>,
}

pub(super) struct Clerk<'a> {
    pub store: &'a mut Store,
    pub calls: OpenCalls,
    asks: Vec<Ask>,
    /// The store's failure, while it lasts.
    pub outage: Option<Error>,
    next_heartbeat: Instant,
    next_reap: Instant,
}

impl Clerk<'_> {
    pub fn new(store: &mut Store) -> Clerk<'_> {
        let now = Instant::now();
        Clerk {
            store,
            calls: OpenCalls::default(),
            asks: Vec::new(),
            outage: None,
            next_heartbeat: now,
            next_reap: now,
        }
    }

    /// Notes what a call says. If that is its end, it returns the result.
    pub fn take(
        &mut self,
        page: i64,
        event: Event,
    ) -> Result<Option<Result<(), surefetch::Error>>> {
        match event {
            Event::Asked { intent, reply } => {
                let departure = self.calls.asked(page, &intent);
                self.asks.push(Ask {
                    departure,
                    quote: intent.quote,
                    reply,
                });
            }
            Event::Withdrew => self.calls.withdrew(page),
            Event::AttemptEnded {
                ended,
                body,
                hold,
                may_pass,
            } => self
                .calls
                .attempt_ended(page, ended, body, hold, may_pass)?,
            Event::CallEnded(result) => {
                self.calls.call_ended(page, result.as_ref().copied());
                return Ok(Some(result));
            }
        }
        Ok(None)
    }

    pub fn has_news(&self) -> bool {
        !self.calls.changes.is_empty() || !self.asks.is_empty()
    }

    pub fn must_commit(&self) -> bool {
        self.has_news() || self.outage.is_some() || Instant::now() >= self.next_heartbeat
    }

    pub fn refuse_all(&mut self, refusal: &surefetch::Error) {
        for ask in self.asks.drain(..) {
            // A call that is gone needs no refusal.
            let _ = ask.reply.send(Err(refusal.clone()));
        }
    }

    /// Stores what has ended, renews the lease, and answers the attempts that ask to leave.
    pub fn commit(&mut self, account_halt: Option<Halt>) -> Result<Committed> {
        let started = Instant::now();
        let pages: Vec<_> = self.asks.iter().map(|ask| ask.departure.page).collect();
        let mut committed = Committed::default();
        let result = self.store.commit(&self.calls.changes, &pages, |cleared| {
            // The workers share their account, so its failure stops them all.
            if cleared.control.halt.is_none() {
                cleared.control.halt = account_halt;
            }
            let asking = self.asks.iter().map(|ask| (&ask.departure, ask.quote));
            committed = Committed {
                rulings: admission::rule(cleared, asking, self.calls.usage.clone()),
                spend: cleared.control.books.spend(),
                paused_hosts: cleared.control.paused_hosts.clone(),
                has_cap: cleared.control.cap.is_some(),
                halt: cleared.control.halt.clone(),
            };
        });
        if let Err(error) = result {
            self.take_back(&committed.rulings);
            return Err(error);
        }
        self.calls.committed();
        self.next_heartbeat = started + self.heartbeat();
        self.answer(std::mem::take(&mut committed.rulings), started);
        Ok(committed)
    }

    fn heartbeat(&self) -> Duration {
        (self.store.lease() / 4).min(LONGEST_HEARTBEAT)
    }

    /// A commit that failed may have gone through unheard, so the next one withdraws the attempts that it recorded.
    fn take_back(&mut self, rulings: &[Ruling]) {
        for (ask, ruling) in self.asks.iter().zip(rulings) {
            if let Ruling::Go { attempt, .. } = ruling {
                self.calls
                    .settle(ask.departure.page, *attempt, AttemptEnding::Withdrawn);
            }
        }
    }

    fn answer(&mut self, rulings: Vec<Ruling>, lease_renewed: Instant) {
        let valid_until = self
            .store
            .is_shared()
            .then(|| lease_renewed + self.store.lease() - self.heartbeat());
        for (ask, ruling) in std::mem::take(&mut self.asks).into_iter().zip(rulings) {
            let refusal = match ruling {
                Ruling::Go { attempt, fleet } => {
                    match ask.reply.send(Ok(Grant { fleet, valid_until })) {
                        Ok(()) => self.calls.granted(ask.departure, attempt),
                        Err(_) => {
                            self.calls
                                .settle(ask.departure.page, attempt, AttemptEnding::Withdrawn)
                        }
                    }
                    continue;
                }
                Ruling::Wait => {
                    self.asks.push(ask);
                    continue;
                }
                Ruling::ClaimLost => surefetch::Error::unsent(
                    ErrorKind::Cancelled,
                    CLAIM_LOST,
                    "another worker has the page",
                ),
                Ruling::OverCap(over) => over.into(),
            };
            // A call that is gone needs no refusal.
            let _ = ask.reply.send(Err(refusal));
        }
    }

    /// Ends an outage, now that a commit has gone through, or else takes over from workers that have died. Returns
    /// whether pages may have come back.
    pub fn tend_the_fleet(&mut self) -> Result<bool> {
        if self.outage.is_some() {
            self.recover()?;
            return Ok(false);
        }
        if !self.store.is_shared() || Instant::now() < self.next_reap {
            return Ok(false);
        }
        self.store.reap()?;
        self.next_reap = Instant::now() + self.heartbeat();
        Ok(true)
    }

    fn recover(&mut self) -> Result<()> {
        // A claim may have gone through unheard.
        for page in self.store.claimed()? {
            if !self.calls.has(page) {
                self.calls.release(page, Release::Requeue);
            }
        }
        // The other workers were cut off too, so they get a lease's time to come back.
        self.next_reap = Instant::now() + self.store.lease();
        self.outage = None;
        tracing::warn!("the database is back");
        Ok(())
    }
}
