//! Runs: when a command starts one, and what it then wants of the pages.

use std::ops::Range;

use jiff::tz::TimeZone;
use surefetch::Tier;

use super::Millis;
use super::goal::{Goal, Standard};
use super::period::{Every, Period};
use super::terms::{RetryFailed, Terms};

const LARGEST_CLOCK_STEP: Millis = 60 * 60 * 1000;

/// One pass over the list. It may take many commands and many workers to finish.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub started_at: Millis,
    /// Attempts from this one on belong to this run or a later one.
    pub first_attempt: i64,
    /// Pages from before this moment are due. It never goes back from one run to the next.
    pub fresh_since: Millis,
    /// The period's length, start and end, if the run has one. The spend cap counts from that start.
    pub every_ms: Option<Millis>,
    pub period_start: Option<Millis>,
    pub period_end: Option<Millis>,
    /// Charged failures up to this attempt were reopened, at this tier.
    pub retried_through: i64,
    pub retried_tier: Option<Tier>,
    /// For results that were bought elsewhere, what their source calls this run.
    pub edition: Option<String>,
}

impl Run {
    /// Whether the clock has gone back so far that no page could be fresh, or no period could end.
    pub fn is_ahead_of(&self, now: Millis) -> bool {
        now < self.fresh_since || now + LARGEST_CLOCK_STEP < self.started_at
    }
}

/// What the decision needs to know about the list's pages.
pub trait Pages {
    type Error;

    /// Whether a page was last checked or tried in this time, or got its version for this tier then.
    fn any_aged(&mut self, within: Range<Millis>, tier: Tier) -> Result<bool, Self::Error>;

    /// Whether a charged failure up to this attempt is still waiting to be retried.
    fn any_retry_pending(&mut self, through: i64) -> Result<bool, Self::Error>;
}

/// A command's terms, and the moment at which it comes to the job.
pub struct Arrival<'a> {
    pub terms: &'a Terms,
    pub tier: Tier,
    pub now: Millis,
    pub zone: TimeZone,
    /// The newest attempt in the job.
    pub last_attempt: i64,
    /// No other worker is there.
    pub is_alone: bool,
}

#[derive(Debug)]
pub struct Decision {
    pub run: Run,
    pub is_new: bool,
    /// `None` for a worker that joins others, since they have decided what the run reopens.
    pub goal: Option<Goal>,
}

impl Arrival<'_> {
    /// Only a new period, or a refresh that finds something due, starts a run. Any other command resumes the last.
    pub fn decide<P: Pages>(&self, last: Option<Run>, pages: &mut P) -> Result<Decision, P::Error> {
        let period = self
            .terms
            .every
            .map(|every| self.period(every, last.as_ref()));
        let due_before = self.due_before();
        let cutoff = period
            .map(|period| period.start)
            .max(due_before)
            .unwrap_or(0);
        let is_new = match &last {
            None => true,
            Some(last) if period.is_some_and(|period| last.started_at < period.start) => true,
            Some(last) => {
                self.is_alone
                    && cutoff > last.fresh_since
                    && pages.any_aged(last.fresh_since..cutoff, self.tier)?
            }
        };
        let mut run = last.unwrap_or_default();
        if is_new {
            run = Run {
                started_at: self.now,
                first_attempt: self.last_attempt + 1,
                fresh_since: run.fresh_since.max(cutoff),
                ..Run::default()
            };
        } else if !self.is_alone {
            return Ok(Decision {
                run,
                is_new,
                goal: None,
            });
        }
        if let (Some(every), Some(period)) = (self.terms.every, period) {
            run.every_ms = Some(every.0);
            run.period_start = Some(period.start);
            run.period_end = Some(period.end);
        }
        let mut goal = Goal {
            standard: Standard {
                tier: self.tier,
                fresh_since: run.fresh_since,
            },
            due_before,
            ..Goal::default()
        };
        if self.is_alone {
            goal.retries_refused = self.terms.retry_failed >= RetryFailed::Free;
            goal.resends_unconfirmed = self.terms.resend_unconfirmed;
            if self.terms.retry_failed == RetryFailed::All {
                self.reopen_charged(&mut run, pages)?;
                goal.retries_charged_through = run.retried_through;
            }
        }
        Ok(Decision {
            run,
            is_new,
            goal: Some(goal),
        })
    }

    /// Pages that were checked in this time are not due, though they would be a tenth of the age later.
    pub fn nearly_due(&self) -> Option<Range<Millis>> {
        let cutoff = self.due_before()?;
        Some(cutoff..cutoff + (self.now - cutoff) / 10)
    }

    /// A worker that joins others gives none, or it would reopen what they have just paid for.
    fn due_before(&self) -> Option<Millis> {
        if !self.is_alone {
            return None;
        }
        let age =
            Millis::try_from(self.terms.refresh_older_than?.as_millis()).unwrap_or(Millis::MAX);
        Some(self.now - age)
    }

    /// A period that has begun holds to its end, so that a command from another time zone does not buy it again.
    fn period(&self, every: Every, last: Option<&Run>) -> Period {
        let calendar = every.period_at(self.now, &self.zone);
        match last {
            Some(&Run {
                every_ms: Some(length),
                period_start: Some(start),
                period_end: Some(end),
                ..
            }) if length == every.0 => {
                if self.now < end {
                    Period { start, end }
                } else {
                    Period {
                        start: calendar.start.max(end),
                        ..calendar
                    }
                }
            }
            _ => calendar,
        }
    }

    /// The same command again must not pay a third time, while it is resuming or within its period.
    fn reopen_charged<P: Pages>(&self, run: &mut Run, pages: &mut P) -> Result<(), P::Error> {
        let was_asked = run.retried_tier == Some(self.tier);
        if was_asked
            && (self.terms.every.is_some() || pages.any_retry_pending(run.retried_through)?)
        {
            return Ok(());
        }
        run.retried_through = self.last_attempt;
        run.retried_tier = Some(self.tier);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::time::Duration;

    use super::*;

    const HOUR: Millis = 3_600_000;
    const DAY: Millis = 24 * HOUR;

    /// One page that was checked at this time, and whether a retry is pending.
    struct OnePage(Millis, bool);

    impl Pages for OnePage {
        type Error = Infallible;

        fn any_aged(&mut self, within: Range<Millis>, _: Tier) -> Result<bool, Infallible> {
            Ok(within.contains(&self.0))
        }

        fn any_retry_pending(&mut self, _: i64) -> Result<bool, Infallible> {
            Ok(self.1)
        }
    }

    fn arrive(terms: &Terms, now: Millis) -> Arrival<'_> {
        Arrival {
            terms,
            tier: Tier::Plain,
            now,
            zone: TimeZone::UTC,
            last_attempt: now / HOUR,
            is_alone: true,
        }
    }

    fn decide(arrival: Arrival<'_>, last: &Run, mut page: OnePage) -> Decision {
        arrival.decide(Some(last.clone()), &mut page).unwrap()
    }

    fn first_run(terms: &Terms, now: Millis) -> Run {
        let decision = arrive(terms, now)
            .decide(None, &mut OnePage(0, false))
            .unwrap();
        assert!(decision.is_new);
        decision.run
    }

    fn daily() -> Terms {
        Terms {
            every: "1d".parse().ok(),
            ..Terms::default()
        }
    }

    #[test]
    fn a_new_period_starts_a_run_and_anything_else_resumes() {
        let monday = first_run(&daily(), DAY);
        let page = || OnePage(DAY, false);
        assert_eq!(
            (
                monday.fresh_since,
                monday.period_start,
                monday.first_attempt
            ),
            (DAY, Some(DAY), 25)
        );
        for (terms, now) in [(daily(), 2 * DAY - 1), (Terms::default(), 9 * DAY)] {
            let decision = decide(arrive(&terms, now), &monday, page());
            assert!(!decision.is_new && decision.run == monday);
            assert_eq!(decision.goal.unwrap().standard.fresh_since, DAY);
        }
        let tuesday = decide(arrive(&daily(), 2 * DAY), &monday, page());
        assert_eq!(
            (
                tuesday.is_new,
                tuesday.run.fresh_since,
                tuesday.run.started_at
            ),
            (true, 2 * DAY, 2 * DAY)
        );
    }

    #[test]
    fn a_clock_that_has_gone_far_back_is_noticed() {
        let run = Run {
            started_at: DAY,
            fresh_since: HOUR,
            ..Run::default()
        };
        assert_eq!(
            [DAY - HOUR, DAY - HOUR - 1].map(|now| run.is_ahead_of(now)),
            [false, true]
        );
        let refresh = Run {
            fresh_since: DAY,
            ..run
        };
        assert_eq!(
            [DAY, DAY - 1].map(|now| refresh.is_ahead_of(now)),
            [false, true]
        );
    }

    #[test]
    fn another_time_zone_buys_no_period_twice() {
        let monday = first_run(&daily(), DAY + HOUR);
        let terms = daily();
        let from_the_east = |now| Arrival {
            zone: TimeZone::fixed(jiff::tz::offset(9)),
            ..arrive(&terms, now)
        };
        assert!(
            !decide(
                from_the_east(DAY + 20 * HOUR),
                &monday,
                OnePage(DAY + HOUR, false)
            )
            .is_new
        );
        let next = decide(from_the_east(2 * DAY), &monday, OnePage(DAY + HOUR, false)).run;
        assert_eq!(
            (next.period_start, next.period_end),
            (Some(2 * DAY), Some(2 * DAY + 15 * HOUR))
        );

        let hourly = Terms {
            every: "1h".parse().ok(),
            ..Terms::default()
        };
        assert!(
            decide(
                arrive(&hourly, DAY + 2 * HOUR),
                &monday,
                OnePage(DAY + HOUR, false)
            )
            .is_new
        );
    }

    #[test]
    fn a_refresh_starts_a_run_only_if_it_finds_something_newly_due() {
        let terms = Terms {
            refresh_older_than: Some(Duration::from_hours(10)),
            ..Terms::default()
        };
        let last = Run {
            fresh_since: DAY,
            ..Run::default()
        };
        for (checked, is_new) in [(DAY - 1, false), (DAY, true), (DAY + 14 * HOUR, false)] {
            assert_eq!(
                decide(arrive(&terms, 2 * DAY), &last, OnePage(checked, false)).is_new,
                is_new,
                "{checked}"
            );
        }
        assert_eq!(
            arrive(&terms, 2 * DAY).nearly_due(),
            Some(DAY + 14 * HOUR..DAY + 15 * HOUR)
        );
    }

    #[test]
    fn a_worker_that_joins_others_reopens_only_for_a_new_period() {
        let terms = Terms {
            refresh_older_than: Some(Duration::from_millis(1)),
            retry_failed: RetryFailed::All,
            resend_unconfirmed: true,
            ..daily()
        };
        let monday = first_run(&daily(), DAY);
        let join = |now| {
            decide(
                Arrival {
                    is_alone: false,
                    ..arrive(&terms, now)
                },
                &monday,
                OnePage(DAY, false),
            )
        };
        assert!(join(DAY + HOUR).goal.is_none());
        let goal = join(2 * DAY + HOUR).goal.unwrap();
        assert_eq!(
            (
                goal.standard.fresh_since,
                goal.due_before,
                goal.retries_charged_through
            ),
            (2 * DAY, None, 0)
        );
        assert!(!goal.retries_refused && !goal.resends_unconfirmed);
    }

    #[test]
    fn charged_failures_are_reopened_once_while_resuming_or_in_a_period() {
        let once = Terms {
            retry_failed: RetryFailed::All,
            ..Terms::default()
        };
        let periodic = Terms {
            retry_failed: RetryFailed::All,
            ..daily()
        };
        let run = first_run(&periodic, DAY);
        for (terms, tier, is_pending, through) in [
            (&once, Tier::Plain, true, 24),
            (&once, Tier::Plain, false, 25),
            (&periodic, Tier::Plain, false, 24),
            (&periodic, Tier::Premium, false, 25),
            (&daily(), Tier::Plain, true, 0),
        ] {
            let goal = decide(
                Arrival {
                    tier,
                    ..arrive(terms, DAY + HOUR)
                },
                &run,
                OnePage(DAY, is_pending),
            )
            .goal
            .unwrap();
            assert_eq!(
                (goal.retries_charged_through, goal.retries_refused),
                (through, through > 0)
            );
        }
    }
}
