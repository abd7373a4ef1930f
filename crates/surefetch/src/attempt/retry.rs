//! The retry policy: what happened, turned into "again after this long" or "stop, for this reason".

use std::time::Duration;

use crate::error::{Diagnosis, ErrorKind, Retry};
use crate::money::Billing;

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
    pub is_repeatable: bool,
    /// We own the queue, so a busy account is a reason to wait and not a failure.
    pub requeues_when_busy: bool,
}

/// How much of its retries and its retry budget a call has used.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Used {
    pub retries: u32,
    pub budget: Duration,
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

/// `time_left` is how long the deadline still lets an attempt start. `random` is uniform in `0..1`.
pub(crate) fn decide(
    rules: &Rules,
    failure: &Diagnosis,
    used: Used,
    time_left: Option<Duration>,
    random: f64,
) -> Decision {
    if !rules.is_repeatable {
        return Decision::Stop(Reason::NotRepeatable);
    }
    let is_resend = rules.resend_unconfirmed && failure.kind == ErrorKind::Unconfirmed;
    if failure.billing != Billing::Free && !is_resend {
        return Decision::Stop(Reason::MayBeCharged);
    }
    if failure.is_busy && rules.requeues_when_busy {
        return Decision::Requeue(failure.retry_after.unwrap_or_default());
    }
    let allowed = match failure.retry {
        _ if is_resend => rules.retries,
        Retry::Now => rules.retries,
        Retry::Once => rules.retries.min(1),
        Retry::Later | Retry::Never => return Decision::Stop(Reason::Final),
    };
    if used.retries >= allowed {
        return Decision::Stop(Reason::RetriesSpent);
    }
    let wait = failure
        .retry_after
        .unwrap_or_else(|| backoff(used.retries, rules.max_wait, random));
    if used.budget + wait > rules.budget {
        Decision::Stop(Reason::BudgetSpent)
    } else if time_left.is_some_and(|left| wait >= left) {
        Decision::Stop(Reason::Deadline)
    } else {
        Decision::Retry(wait)
    }
}

/// Whether a failed call may go on to the next provider.
pub(crate) fn may_fail_over(failure: &Diagnosis, is_repeatable: bool) -> bool {
    let another_may_fix = failure.is_blocked || failure.retry != Retry::Never;
    let cannot_act_twice = is_repeatable || !failure.may_have_reached_target;
    failure.billing == Billing::Free && another_may_fix && cannot_act_twice
}

/// Reads `Retry-After`. Only whole seconds count.
pub(crate) fn parse_retry_after(header: &str) -> Option<Duration> {
    let digits = header.trim();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let seconds = digits.parse().unwrap_or(u64::MAX);
    Some(Duration::from_secs(seconds).clamp(SHORTEST_WAIT, LONGEST_RETRY_AFTER))
}

fn backoff(retry: u32, max_wait: Duration, random: f64) -> Duration {
    let longest = Duration::from_secs(2u64.saturating_pow(retry))
        .min(max_wait)
        .max(SHORTEST_WAIT);
    SHORTEST_WAIT + (longest - SHORTEST_WAIT).mul_f64(random)
}

#[cfg(test)]
mod tests {
    use super::Decision::{Requeue, Stop};
    use super::*;
    use crate::error::Error;

    const RULES: Rules = Rules {
        retries: 2,
        max_wait: Duration::from_secs(30),
        budget: Duration::from_secs(90),
        resend_unconfirmed: false,
        is_repeatable: true,
        requeues_when_busy: false,
    };

    fn secs(seconds: f64) -> Duration {
        Duration::from_secs_f64(seconds)
    }

    fn failure(kind: ErrorKind) -> Error {
        Error::unsent(kind, "", "")
    }

    fn charged(kind: ErrorKind) -> Error {
        Error::new(kind, Billing::Unknown, "", "")
    }

    fn told_to_wait(seconds: f64) -> Diagnosis {
        Diagnosis {
            retry_after: Some(secs(seconds)),
            ..failure(ErrorKind::Service)
                .with_retry(Retry::Now)
                .0
                .diagnosis
        }
    }

    fn after(retries: u32) -> Used {
        Used {
            retries,
            ..Used::default()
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
            assert_eq!(parse_retry_after(header), Some(secs(wait)), "{header}");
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
            assert_eq!(parse_retry_after(header), None, "{header}");
        }
    }

    #[test]
    fn max_wait_does_not_shorten_retry_after() {
        let rules = Rules {
            max_wait: secs(5.0),
            ..RULES
        };
        assert_eq!(
            decide(&rules, &told_to_wait(20.0), after(0), None, 0.5),
            Decision::Retry(secs(20.0))
        );
    }

    #[test]
    fn the_random_wait_doubles_up_to_max_wait() {
        let diagnosis = failure(ErrorKind::Service)
            .with_retry(Retry::Now)
            .0
            .diagnosis;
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
                    decide(&rules, &diagnosis, after(n), None, random),
                    Decision::Retry(secs(wait)),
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
        let at = |ms| Used {
            retries: 0,
            budget: Duration::from_millis(ms),
        };
        assert_eq!(
            decide(&rules, &told_to_wait(7.0), at(3000), None, 0.0),
            Decision::Retry(secs(7.0))
        );
        assert_eq!(
            decide(&rules, &told_to_wait(7.0), at(3001), None, 0.0),
            Stop(Reason::BudgetSpent)
        );
    }

    #[test]
    fn no_wait_outlasts_the_deadline() {
        let left = |seconds| Some(secs(seconds));
        assert_eq!(
            decide(&RULES, &told_to_wait(7.0), after(0), left(7.5), 0.0),
            Decision::Retry(secs(7.0))
        );
        assert_eq!(
            decide(&RULES, &told_to_wait(7.0), after(0), left(7.0), 0.0),
            Stop(Reason::Deadline)
        );
    }

    #[test]
    fn retries_are_counted() {
        assert_eq!(
            decide(&RULES, &told_to_wait(1.0), after(1), None, 0.0),
            Decision::Retry(secs(1.0))
        );
        assert_eq!(
            decide(&RULES, &told_to_wait(1.0), after(2), None, 0.0),
            Stop(Reason::RetriesSpent)
        );
        let once = Diagnosis {
            retry: Retry::Once,
            ..told_to_wait(1.0)
        };
        assert_eq!(
            decide(&RULES, &once, after(0), None, 0.0),
            Decision::Retry(secs(1.0))
        );
        assert_eq!(
            decide(&RULES, &once, after(1), None, 0.0),
            Stop(Reason::RetriesSpent)
        );
        assert_eq!(
            decide(
                &RULES,
                &failure(ErrorKind::Service).0.diagnosis,
                after(0),
                None,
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
        let lost = charged(ErrorKind::Unconfirmed).0.diagnosis;
        let paid = Diagnosis {
            billing: Billing::Charged,
            ..told_to_wait(1.0)
        };
        assert_eq!(
            decide(&RULES, &lost, after(0), None, 0.0),
            Stop(Reason::MayBeCharged)
        );
        assert_eq!(
            decide(&resend, &lost, after(0), None, 0.0),
            Decision::Retry(secs(0.25))
        );
        assert_eq!(
            decide(&resend, &lost, after(2), None, 0.0),
            Stop(Reason::RetriesSpent)
        );
        assert_eq!(
            decide(&resend, &paid, after(0), None, 0.0),
            Stop(Reason::MayBeCharged)
        );
        assert_eq!(
            decide(
                &Rules {
                    is_repeatable: false,
                    ..resend
                },
                &lost,
                after(0),
                None,
                0.0
            ),
            Stop(Reason::NotRepeatable)
        );
    }

    #[test]
    fn a_busy_account_requeues_bulk_work_only() {
        let bulk = Rules {
            requeues_when_busy: true,
            ..RULES
        };
        let busy = failure(ErrorKind::Service).busy().0.diagnosis;
        assert_eq!(
            decide(&bulk, &busy, after(2), None, 0.0),
            Requeue(Duration::ZERO)
        );
        assert_eq!(
            decide(
                &bulk,
                &Diagnosis {
                    is_busy: true,
                    ..told_to_wait(3.0)
                },
                after(2),
                None,
                0.0
            ),
            Requeue(secs(3.0))
        );
        assert_eq!(
            decide(&bulk, &told_to_wait(1.0), after(2), None, 0.0),
            Stop(Reason::RetriesSpent)
        );
        assert_eq!(
            decide(&RULES, &busy, after(2), None, 0.0),
            Stop(Reason::RetriesSpent)
        );
        assert_eq!(
            decide(
                &Rules {
                    is_repeatable: false,
                    ..bulk
                },
                &busy,
                after(0),
                None,
                0.0
            ),
            Stop(Reason::NotRepeatable)
        );
    }

    #[test]
    fn only_free_failures_that_another_provider_might_fix_fail_over() {
        use ErrorKind::*;
        let reached = |mut error: Error| {
            error.0.diagnosis.may_have_reached_target = true;
            error
        };
        for (error, get, post) in [
            (reached(failure(Target).blocked()), true, false),
            (reached(failure(Target).with_retry(Retry::Now)), true, false),
            (failure(Account), true, true),
            (failure(Network), true, true),
            (failure(Target), false, false),
            (failure(Request), false, false),
            (failure(Limit), false, false),
            (charged(Target).blocked(), false, false),
            (charged(Unconfirmed), false, false),
        ] {
            assert_eq!(
                (
                    may_fail_over(&error.0.diagnosis, true),
                    may_fail_over(&error.0.diagnosis, false)
                ),
                (get, post),
                "{error:?}"
            );
        }
    }
}
