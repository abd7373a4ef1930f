//! How one host has been doing at one provider. The queue and failover both go by this.

use std::time::Duration;

use tokio::time::Instant;

/// Failed attempts in a row after which a host that has worked counts as failing. One is enough for any other.
const FAILING_STREAK: u32 = 4;
/// A failing host rests this many times as long as its failure took, so that its probe seldom holds a slot.
const REST_FACTOR: u32 = 3;
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(30);
/// Calls in a row that must fail over before this provider is skipped for the host.
const SKIPPING_STREAK: u32 = 3;
/// How often a provider that is skipped gets one call, to see whether it works again.
const RETRIAL_INTERVAL: Duration = Duration::from_secs(60);

/// What an attempt says about its host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum HostSignal {
    Worked,
    Failed {
        /// A wait that the host itself asked of all its visitors.
        pause: Option<Duration>,
    },
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Health {
    has_worked: bool,
    failed_attempts: u32,
    failovers: u32,
    next_retrial: Instant,
    /// When a failing host may get its next request, while other hosts have work.
    pub next_probe: Instant,
    pub paused_until: Instant,
}

impl Health {
    pub fn new(now: Instant) -> Health {
        Health {
            has_worked: false,
            failed_attempts: 0,
            failovers: 0,
            next_retrial: now,
            next_probe: now,
            paused_until: now,
        }
    }

    pub fn note_attempt(&mut self, now: Instant, took: Duration, signal: HostSignal) {
        match signal {
            HostSignal::Worked => {
                self.has_worked = true;
                self.failed_attempts = 0;
                self.failovers = 0;
            }
            HostSignal::Failed { pause } => {
                self.failed_attempts = self.failed_attempts.saturating_add(1);
                self.next_probe = now + (took * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST);
                self.paused_until = self.paused_until.max(now + pause.unwrap_or_default());
            }
            HostSignal::Unknown => {}
        }
    }

    /// A call gave up on this provider and went to the next.
    pub fn note_failover(&mut self, now: Instant) {
        self.failovers = self.failovers.saturating_add(1);
        self.next_retrial = now + RETRIAL_INTERVAL;
    }

    /// Whether the host gets only probes while other hosts have work.
    pub fn is_failing(&self) -> bool {
        let streak = if self.has_worked { FAILING_STREAK } else { 1 };
        self.failed_attempts >= streak
    }

    /// Whether calls that have another provider go straight to that one.
    pub fn is_skipped(&self) -> bool {
        self.failovers >= SKIPPING_STREAK
    }

    /// Whether forgetting the host would lose something that still holds.
    pub fn is_worth_keeping(&self, now: Instant) -> bool {
        self.paused_until > now || (self.failovers > 0 && self.next_retrial > now)
    }

    /// Whether the asking call is the one that tries a skipped provider again.
    pub fn take_retrial(&mut self, now: Instant) -> bool {
        if !self.is_skipped() || now < self.next_retrial {
            return false;
        }
        self.next_retrial = now + RETRIAL_INTERVAL;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAILED: HostSignal = HostSignal::Failed { pause: None };

    fn secs(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn a_new_host_fails_at_once_and_a_proven_one_after_a_streak() {
        let now = Instant::now();
        let mut health = Health::new(now);
        assert!(!health.is_failing());
        health.note_attempt(now, secs(1), FAILED);
        assert!(health.is_failing());
        health.note_attempt(now, secs(1), HostSignal::Worked);
        for _ in 0..4 {
            health.note_attempt(now, secs(1), HostSignal::Unknown);
            assert!(!health.is_failing());
            health.note_attempt(now, secs(1), FAILED);
        }
        assert!(health.is_failing());
    }

    #[test]
    fn a_slow_failure_earns_a_longer_rest() {
        let now = Instant::now();
        for (took, rest) in [(0, 1), (2, 6), (20, 30)] {
            let mut health = Health::new(now);
            health.note_attempt(now, secs(took), FAILED);
            assert_eq!(health.next_probe, now + secs(rest));
        }
    }

    #[test]
    fn the_longest_pause_holds_and_is_remembered_until_it_ends() {
        let now = Instant::now();
        let mut health = Health::new(now);
        for pause in [10, 3] {
            health.note_attempt(
                now,
                secs(0),
                HostSignal::Failed {
                    pause: Some(secs(pause)),
                },
            );
        }
        assert_eq!(health.paused_until, now + secs(10));
        assert_eq!(
            [9, 10].map(|at| health.is_worth_keeping(now + secs(at))),
            [true, false]
        );
    }

    #[test]
    fn three_failovers_skip_the_provider_but_for_one_call_a_minute() {
        let now = Instant::now();
        let mut health = Health::new(now);
        for _ in 0..3 {
            assert!(!health.is_skipped() && !health.take_retrial(now + secs(999)));
            health.note_failover(now);
        }
        assert!(health.is_skipped());
        assert_eq!(
            [59, 60].map(|at| health.is_worth_keeping(now + secs(at))),
            [true, false]
        );
        let taken = [59, 60, 60, 119, 121].map(|at| health.take_retrial(now + secs(at)));
        assert_eq!(taken, [false, true, false, false, true]);
        health.note_attempt(now, secs(1), HostSignal::Worked);
        assert!(!health.is_skipped() && !health.is_worth_keeping(now));
    }
}
