//! Joining a job, which starts or resumes a run, and leaving it.

use surefetch::{Amount, PageOptions};

use super::commit::HELD;
use super::control::Control;
use super::db::{WithId, columns, values};
use super::handle::Store;
use super::plan::{Plan, arrival};
use super::tables::{Attempt, PageWork};
use crate::error::{Error, Result};
use crate::model::Millis;
use crate::model::check::CheckRules;
use crate::model::goal::Goal;
use crate::model::page::{Phase, Stage};
use crate::model::run::{Arrival, Decision};
use crate::model::terms::{RetryFailed, Terms};
use crate::model::when::{When, whole_seconds};

const PAGES_AT_ONCE: i64 = 10_000;

/// The listed pages whose stage may have to change. It leaves out the two large groups that plainly stay as they are:
/// those that were never tried, and those whose newest attempt is good, fresh (`$1`), rendered if need be (`$2`), and
/// with all its fields unless those may be missing (`$5`).
const UNDECIDED: &str = "WHERE id > $3 AND copies > 0 AND (
        stage = 'pending' AND last_attempt IS NOT NULL
        OR stage = 'idle' AND (verdict = 'good' AND newest_at >= $1 AND ($2 = 0 AND own_tier IS NULL OR rendered = newest) AND lacks_field <= $5) IS NOT TRUE
    ) ORDER BY id LIMIT $4";

columns! {
    struct NewStage in "pages" {
        id: i64,
        stage: Stage,
    }
}

impl Store {
    /// Becomes one of the job's workers. `inherits` says that a cap, a ceiling or a check that is not given stays the job's
    /// last, as it always does beside other workers. `check_cap` may refuse the cap that then holds.
    pub fn join(
        &mut self,
        options: &PageOptions,
        terms: &Terms,
        inherits: bool,
        check_cap: impl FnOnce(Amount) -> Result<()>,
    ) -> Result<Plan> {
        self.worker = 0;
        self.under_lock(|store, control| {
            store.release_dead_workers(control)?;
            let arrival = arrival(terms, options, control);
            if !inherits && arrival.is_alone {
                control.cap = None;
                control.concurrency = None;
                control.ceiling = None;
            }
            control.take_terms(terms);
            if arrival.is_alone {
                let keeps_the_rules =
                    inherits && CheckRules::of(&terms.check) == CheckRules::default();
                let check = if keeps_the_rules {
                    &control.grounds.rules.with_fields(terms.check.fields())?
                } else {
                    &terms.check
                };
                store.judge_by(control, check)?;
                let ladder = control
                    .ceiling
                    .map(|ceiling| (ceiling, terms.providers.clone()));
                if ladder.is_some() && ladder != control.last_ladder {
                    control.last_ladder = ladder;
                    store.reopen_climbs(control)?;
                }
            }
            control.knows_missing_fields &= control.ceiling.is_some();
            if let Some(cap) = control.cap {
                check_cap(cap)?;
            }

            let decision = store.enter_run(control, &arrival)?;
            let mut plan = Plan {
                period_ends: decision.run.period_end.map(whole_seconds),
                ..Plan::default()
            };
            if let Some(mut goal) = decision.goal {
                goal.ceiling = control.ceiling;
                control.wave += 1;
                control.paused_hosts.clear();
                store.queue_pages(&goal, arrival.is_alone, &mut plan)?;
            }
            let reopens = terms.refresh_older_than.is_some()
                || terms.resend_unconfirmed
                || terms.retry_failed != RetryFailed::Transient;
            plan.joined_too_late = reopens && !arrival.is_alone;
            store.count_queued(&arrival, &mut plan)?;

            store.sign_on(control)?;
            Ok(plan)
        })
    }

    /// Starts a run or resumes the last, and counts the books from its period's start.
    pub(super) fn enter_run(
        &mut self,
        control: &mut Control,
        arrival: &Arrival<'_>,
    ) -> Result<Decision> {
        let last = self.last_run()?.map(|run| run.row);
        if let Some(last) = last.as_ref().filter(|last| last.is_ahead_of(control.now)) {
            return Err(Error::ClockIsBehind(When(last.started_at)));
        }
        let decision = arrival.decide(last, self)?;
        self.count_books_since(control, decision.run.period_start.unwrap_or(0))?;
        if decision.is_new {
            self.start_run(control, decision.run.clone())?;
        } else {
            self.db.update([&WithId {
                id: control.run,
                row: decision.run.clone(),
            }])?;
        }
        Ok(decision)
    }

    pub(super) fn sign_on(&mut self, control: &mut Control) -> Result<()> {
        control.last_worker += 1;
        self.worker = control.last_worker;
        // Queueing a long list may have taken longer than a lease.
        control.now = self.now()?;
        self.renew_lease(control);
        Ok(())
    }

    /// Stops working on the job. What this worker was still sending becomes unconfirmed.
    pub fn leave(&mut self) -> Result<()> {
        self.under_lock(|store, control| {
            control.workers.remove(&store.worker);
            // The other workers may be just back from an outage, so their leases are not judged here.
            store.release_absent_workers(control)
        })
    }

    /// Makes the pages that the goal needs pending. A worker that is alone also takes the others out of the queue.
    fn queue_pages(&mut self, goal: &Goal, is_alone: bool, plan: &mut Plan) -> Result<()> {
        let needs_rendering = i64::from(goal.standard.tier.renders());
        let mut after = 0;
        loop {
            let params = values![
                goal.standard.fresh_since,
                needs_rendering,
                after,
                PAGES_AT_ONCE,
                i64::from(goal.ceiling.is_none())
            ];
            let pages: Vec<WithId<PageWork>> = self.db.select(UNDECIDED, params)?;
            let needs = self.needs(&pages, goal)?;
            let mut changes = Vec::new();
            for (page, need) in pages.iter().zip(needs) {
                let stage = match need {
                    Some(need) => {
                        plan.count(need);
                        Stage::Pending
                    }
                    None if is_alone => Stage::Idle,
                    None => page.row.stage,
                };
                if stage != page.row.stage {
                    changes.push(NewStage { id: page.id, stage });
                }
                after = page.id;
            }
            self.db.update(&changes)?;
            if pages.len() < PAGES_AT_ONCE as usize {
                return Ok(());
            }
        }
    }

    pub(super) fn count_books_since(&mut self, control: &mut Control, since: Millis) -> Result<()> {
        if control.books_since == since {
            return Ok(());
        }
        control.books_since = since;
        self.recount_books(control)
    }

    /// Adds the books up again from the attempts. Those in flight count whenever they left, since they will settle.
    pub(super) fn recount_books(&mut self, control: &mut Control) -> Result<()> {
        let since = control.books_since;
        // Attempts are numbered in order, so the search can begin with the run that was under way at that time.
        let first = self
            .run_at(since - 1)?
            .map_or(0, |run| run.row.first_attempt);
        let in_flight: Option<i64> = self.db.one(
            &format!("SELECT min(in_flight) FROM pages WHERE {HELD}"),
            &[],
        )?;
        let first = first.min(in_flight.unwrap_or(first));
        control.books.clear_spend();
        let counted = "WHERE id >= $1 AND (sent_at >= $2 OR phase = 'sending') ORDER BY id";
        self.db
            .scan(counted, values![first, since], |attempt: Attempt| {
                let provider = &attempt.start.provider;
                if attempt.end.phase == Phase::Sending {
                    control.books.reserve(provider, attempt.start.reserved);
                } else if let Some(settlement) = attempt.settlement() {
                    control.books.reserve(provider, settlement.reserved);
                    control.books.settle(provider, settlement);
                }
                Ok(())
            })
    }
}
