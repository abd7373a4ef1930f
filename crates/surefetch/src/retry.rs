//! The retry policy: what happened, turned into "again after this long" or "stop, for this reason".

use std::time::Duration;

use crate::error::{Again, ErrorKind, Verdict};

const SHORTEST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);

/// The settings of the one loop. Fetch, Batch, Crawl and domain preparation differ only in these.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub retries: u32,
    pub max_wait: Duration,
    pub budget: Duration,
    pub resend_unconfirmed: bool,
    /// The request is safe to send twice.
    pub repeatable: bool,
    /// We own the queue, so a busy account is a reason to wait and not a failure.
    pub requeue_busy: bool,
}

/// Where a call stands after a failed try.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Standing {
    pub retries_used: u32,
    pub budget_used: Duration,
    /// How long until the deadline lets no more tries start.
    pub time_left: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Retry(Duration),
    /// Back into the queue, spending neither retries nor budget.
    Requeue(Duration),
    Stop(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    NotRepeatable,
    MayBeCharged,
    Final,
    RetriesSpent,
    BudgetSpent,
    Deadline,
}

/// `random` is uniform in `0..1`.
pub(crate) fn decide(
    rules: &Rules,
    verdict: &Verdict,
    standing: Standing,
    random: f64,
) -> Decision {
    if !rules.repeatable {
        return Decision::Stop(Reason::NotRepeatable);
    }
    let resend = rules.resend_unconfirmed && verdict.kind == ErrorKind::Unconfirmed;
    if !verdict.free && !resend {
        return Decision::Stop(Reason::MayBeCharged);
    }
    if verdict.busy && rules.requeue_busy {
        return Decision::Requeue(verdict.retry_after.unwrap_or_default());
    }
    let allowed = match verdict.again {
        _ if resend => rules.retries,
        Again::Yes => rules.retries,
        Again::Once => rules.retries.min(1),
        Again::Never => return Decision::Stop(Reason::Final),
    };
    if standing.retries_used >= allowed {
        return Decision::Stop(Reason::RetriesSpent);
    }
    let wait = verdict
        .retry_after
        .unwrap_or_else(|| backoff(standing.retries_used, rules.max_wait, random));
    if standing.budget_used + wait > rules.budget {
        Decision::Stop(Reason::BudgetSpent)
    } else if standing.time_left.is_some_and(|left| wait >= left) {
        Decision::Stop(Reason::Deadline)
    } else {
        Decision::Retry(wait)
    }
}

/// Whether a failed call may go on to the next provider.
pub(crate) fn moves_on(verdict: &Verdict, repeatable: bool) -> bool {
    let another_may_fix = verdict.blocked || verdict.passing || verdict.again != Again::Never;
    verdict.free && another_may_fix && (repeatable || !verdict.reached)
}

/// Reads `Retry-After`. Only whole seconds count.
pub(crate) fn retry_after(header: &str) -> Option<Duration> {
    let digits = header.trim();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    Some(
        digits
            .parse()
            .map_or(Duration::MAX, Duration::from_secs)
            .clamp(SHORTEST_WAIT, LONGEST_RETRY_AFTER),
    )
}

fn backoff(retry: u32, max_wait: Duration, random: f64) -> Duration {
    let longest = Duration::from_secs(2u64.saturating_pow(retry))
        .min(max_wait)
        .max(SHORTEST_WAIT);
    SHORTEST_WAIT + (longest - SHORTEST_WAIT).mul_f64(random)
}

#[cfg(test)]
mod tests {
    use super::Decision::{Requeue, Retry, Stop};
    use super::*;
    use crate::Error;

    const RULES: Rules = Rules {
        retries: 2,
        max_wait: Duration::from_secs(30),
        budget: Duration::from_secs(90),
        resend_unconfirmed: false,
        repeatable: true,
        requeue_busy: false,
    };

    fn secs(seconds: f64) -> Duration {
        Duration::from_secs_f64(seconds)
    }

    fn failure(kind: ErrorKind) -> Error {
        Error::new(kind, "", "")
    }

    fn told_to_wait(seconds: f64) -> Verdict {
        Verdict {
            retry_after: Some(secs(seconds)),
            ..failure(ErrorKind::Service).again().0.verdict
        }
    }

    fn after(retries_used: u32) -> Standing {
        Standing {
            retries_used,
            ..Standing::default()
        }
    }

    #[test]
    fn retry_after_is_whole_seconds_held_within_bounds() {
        let huge = "9".repeat(40);
        for (header, wait) in [
            ("5", 5.0),
            (" 7 ", 7.0),
            ("0", 0.25),
            ("99999", 30.0),
            (&huge, 30.0),
        ] {
            assert_eq!(retry_after(header), Some(secs(wait)), "{header}");
        }
        for header in [
            "1.5",
            "-1",
            "+1",
            "1e3",
            "0x10",
            "",
            "abc",
            "Wed, 21 Oct 2026 07:28:00 GMT",
        ] {
            assert_eq!(retry_after(header), None, "{header}");
        }
    }

    #[test]
    fn max_wait_does_not_shorten_retry_after() {
        let rules = Rules {
            max_wait: secs(5.0),
            ..RULES
        };
        assert_eq!(
            decide(&rules, &told_to_wait(20.0), after(0), 0.5),
            Retry(secs(20.0))
        );
    }

    #[test]
    fn the_random_wait_doubles_up_to_max_wait() {
        let verdict = failure(ErrorKind::Service).again().0.verdict;
        let table = [
            (0, 30.0, 1.0),
            (1, 30.0, 2.0),
            (2, 30.0, 4.0),
            (5, 30.0, 30.0),
            (9, 30.0, 30.0),
        ];
        for (n, max_wait, longest) in
            table
                .into_iter()
                .chain([(200, 30.0, 30.0), (4, 5.0, 5.0), (3, 0.1, 0.25)])
        {
            let rules = Rules {
                retries: 999,
                max_wait: secs(max_wait),
                ..RULES
            };
            for (random, wait) in [(0.0, 0.25), (0.5, (0.25 + longest) / 2.0), (1.0, longest)] {
                assert_eq!(
                    decide(&rules, &verdict, after(n), random),
                    Retry(secs(wait)),
                    "n = {n}"
                );
            }
        }
    }

    #[test]
    fn no_retry_starts_past_the_budget() {
        let rules = Rules {
            budget: secs(10.0),
            ..RULES
        };
        let at = |ms| Standing {
            budget_used: Duration::from_millis(ms),
            ..Standing::default()
        };
        assert_eq!(
            decide(&rules, &told_to_wait(7.0), at(3000), 0.0),
            Retry(secs(7.0))
        );
        assert_eq!(
            decide(&rules, &told_to_wait(7.0), at(3001), 0.0),
            Stop(Reason::BudgetSpent)
        );
    }

    #[test]
    fn no_wait_outlasts_the_deadline() {
        let left = |seconds| Standing {
            time_left: Some(secs(seconds)),
            ..Standing::default()
        };
        assert_eq!(
            decide(&RULES, &told_to_wait(7.0), left(7.5), 0.0),
            Retry(secs(7.0))
        );
        assert_eq!(
            decide(&RULES, &told_to_wait(7.0), left(7.0), 0.0),
            Stop(Reason::Deadline)
        );
    }

    #[test]
    fn retries_are_counted() {
        assert_eq!(
            decide(&RULES, &told_to_wait(1.0), after(1), 0.0),
            Retry(secs(1.0))
        );
        assert_eq!(
            decide(&RULES, &told_to_wait(1.0), after(2), 0.0),
            Stop(Reason::RetriesSpent)
        );
        let once = Verdict {
            again: Again::Once,
            ..told_to_wait(1.0)
        };
        assert_eq!(decide(&RULES, &once, after(0), 0.0), Retry(secs(1.0)));
        assert_eq!(
            decide(&RULES, &once, after(1), 0.0),
            Stop(Reason::RetriesSpent)
        );
        assert_eq!(
            decide(
                &RULES,
                &failure(ErrorKind::Service).0.verdict,
                after(0),
                0.0
            ),
            Stop(Reason::Final)
        );
    }

    #[test]
    fn only_an_explicit_choice_resends_what_may_be_charged() {
        let resend = Rules {
            resend_unconfirmed: true,
            ..RULES
        };
        let lost = failure(ErrorKind::Unconfirmed).charged().0.verdict;
        let charged = Verdict {
            free: false,
            ..told_to_wait(1.0)
        };
        assert_eq!(
            decide(&RULES, &lost, after(0), 0.0),
            Stop(Reason::MayBeCharged)
        );
        assert_eq!(decide(&resend, &lost, after(0), 0.0), Retry(secs(0.25)));
        assert_eq!(
            decide(&resend, &lost, after(2), 0.0),
            Stop(Reason::RetriesSpent)
        );
        assert_eq!(
            decide(&resend, &charged, after(0), 0.0),
            Stop(Reason::MayBeCharged)
        );
        assert_eq!(
            decide(
                &Rules {
                    repeatable: false,
                    ..resend
                },
                &lost,
                after(0),
                0.0
            ),
            Stop(Reason::NotRepeatable)
        );
    }

    #[test]
    fn a_busy_account_requeues_bulk_work_only() {
        let bulk = Rules {
            requeue_busy: true,
            ..RULES
        };
        let busy = failure(ErrorKind::Service).busy().0.verdict;
        assert_eq!(decide(&bulk, &busy, after(2), 0.0), Requeue(Duration::ZERO));
        assert_eq!(
            decide(
                &bulk,
                &Verdict {
                    busy: true,
                    ..told_to_wait(3.0)
                },
                after(2),
                0.0
            ),
            Requeue(secs(3.0))
        );
        assert_eq!(
            decide(&bulk, &told_to_wait(1.0), after(2), 0.0),
            Stop(Reason::RetriesSpent)
        );
        assert_eq!(
            decide(&RULES, &busy, after(2), 0.0),
            Stop(Reason::RetriesSpent)
        );
        assert_eq!(
            decide(
                &Rules {
                    repeatable: false,
                    ..bulk
                },
                &busy,
                after(0),
                0.0
            ),
            Stop(Reason::NotRepeatable)
        );
    }

    #[test]
    fn only_free_failures_that_another_provider_might_fix_move_on() {
        use ErrorKind::*;
        let reached = |error: Error| error.with(|verdict| verdict.reached = true);
        for (error, get, post) in [
            (reached(failure(Target).blocked()), true, false),
            (reached(failure(Target).again()), true, false),
            (failure(Account), true, true),
            (failure(Network), true, true),
            (failure(Target), false, false),
            (failure(Request), false, false),
            (failure(Limit), false, false),
            (failure(Target).blocked().charged(), false, false),
            (failure(Unconfirmed).charged(), false, false),
        ] {
            assert_eq!(
                (
                    moves_on(&error.0.verdict, true),
                    moves_on(&error.0.verdict, false)
                ),
                (get, post),
                "{error:?}"
            );
        }
    }
}
