//! How an account has been doing, or one host at that account. Pure: it is told each attempt's end.
//!
//! Either is healthy, probing or paused. While it is probing, one request leaves at a time. While it is paused, calls
//! are refused unsent.
//!
//! "In a row" goes by the order of sending. Failures come back faster than pages, so a page that was sent before a
//! failure says nothing against it.

#[cfg(test)]
mod tests;

use std::time::Duration;

use tokio::time::Instant;

use crate::error::Error;

/// Failed attempts in a row after which a host that has worked counts as failing. One is enough for any other.
const FAILING_STREAK: u32 = 4;
/// A failing host rests this many times as long as its failure took, so that its probe seldom holds a slot.
const REST_FACTOR: u32 = 3;
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(30);
/// Calls in a row that must fail over before this provider is skipped for the host.
const SKIPPING_STREAK: u32 = 3;
/// How often a provider that is skipped, or anything that has lost money, gets one call to see whether it works again.
const RETRIAL_INTERVAL: Duration = Duration::from_secs(60);
/// Losses in a row are borne up to this sum of their weights.
const LOSS_ALLOWANCE: u32 = 100;
/// After this many losses in a row, those that a page overtook are taken to be the start of the row.
const CONVINCING_ROW: usize = 10;
/// Unanswered requests that end with no other in flight, once the allowance is spent, before the pause.
const LOST_PROBES: u32 = 5;
/// Requests that leave this close together may arrive in either order.
const SAME_MOMENT: Duration = Duration::from_millis(250);
pub(super) const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_OUTAGE: Duration = Duration::from_secs(5 * 60);

/// A request that was or may have been charged, and brought no good page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    /// The target answered 404 or 410.
    Gone,
    /// No whole answer came, or none that could be read.
    Unanswered,
    /// The target refused it, or gave something else.
    BadPage,
}

impl Loss {
    /// So the allowance is 100 pages that are gone, 20 that are unanswered, or 10 bad ones.
    fn weight(self) -> u32 {
        match self {
            Loss::Gone => 1,
            Loss::Unanswered => 5,
            Loss::BadPage => 10,
        }
    }
}

/// What an attempt says about its host, or about its account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Sign {
    Worked,
    /// For free.
    Failed {
        /// A wait that the host itself asked of all its visitors.
        wait: Option<Duration>,
    },
    Lost(Loss),
    #[default]
    Unknown,
}

/// An attempt that has ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ending {
    pub now: Instant,
    pub took: Duration,
    /// Its place in the account's order of sending, from 1.
    pub number: u64,
    pub sign: Sign,
    /// How many workers share the account. Each bears its share of the allowance.
    pub workers: u32,
}

/// Why only probes are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trouble {
    Outage,
    Losing(Loss),
}

/// A loss that may still count against the allowance.
struct CountedLoss {
    number: u64,
    weight: u32,
    ended: Instant,
}

struct Pause {
    at: Instant,
    /// How long calls that begin later are refused too.
    lasts: Duration,
    error: Error,
}

pub(super) struct Health {
    /// The number of the last-sent attempt that worked.
    last_worked: u64,
    /// When it was sent.
    last_worked_sent: Instant,
    /// The losses that were sent after it.
    losses: Vec<CountedLoss>,
    /// The losses that were sent before it and were still in flight. It may have reached the provider first.
    overtaken: Vec<CountedLoss>,
    last_loss: Loss,
    lost_probes: u32,
    /// The free failures that were sent after it. Only an account keeps them.
    failures: Vec<u64>,
    down_since: Option<Instant>,
    pause: Option<Pause>,

    has_answered: bool,
    failed_attempts: u32,
    /// The number of the attempt that made a whole streak.
    failing_from: u64,
    failovers: u32,
    next_retrial: Instant,
    /// When a failing host may get its next request, while other hosts have work.
    pub next_probe: Instant,
    pub waits_until: Instant,
}

impl Health {
    pub fn new(now: Instant) -> Health {
        Health {
            last_worked: 0,
            last_worked_sent: now,
            losses: Vec::new(),
            overtaken: Vec::new(),
            last_loss: Loss::Gone,
            lost_probes: 0,
            failures: Vec::new(),
            down_since: None,
            pause: None,
            has_answered: false,
            failed_attempts: 0,
            failing_from: 0,
            failovers: 0,
            next_retrial: now,
            next_probe: now,
            waits_until: now,
        }
    }

    /// `is_alone` says that nothing else of this host or account is in flight.
    pub fn note_attempt(&mut self, ending: Ending, is_alone: bool) {
        match ending.sign {
            Sign::Worked => {
                self.note_answer();
                self.last_worked = self.last_worked.max(ending.number);
                self.last_worked_sent = self.last_worked_sent.max(ending.now - ending.took);
                self.forgive_losses_before(ending);
                self.failures.retain(|number| *number > ending.number);
                self.lost_probes = 0;
            }
            Sign::Failed { wait } => {
                self.note_failure(ending);
                self.waits_until = self.waits_until.max(ending.now + wait.unwrap_or_default());
            }
            Sign::Lost(loss) => self.note_loss(loss, ending, is_alone),
            Sign::Unknown => {}
        }
    }

    fn forgive_losses_before(&mut self, page: Ending) {
        let earlier = self
            .losses
            .extract_if(.., |loss| loss.number <= page.number);
        self.overtaken.extend(earlier);
        let sent = page.now - page.took;
        self.overtaken.retain(|loss| loss.ended > sent);
    }

    fn note_answer(&mut self) {
        self.has_answered = true;
        self.failed_attempts = 0;
        self.failovers = 0;
    }

    fn note_failure(&mut self, ending: Ending) {
        self.failed_attempts = self.failed_attempts.saturating_add(1);
        if self.failed_attempts == FAILING_STREAK {
            self.failing_from = ending.number;
        }
        self.next_probe =
            ending.now + (ending.took * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST);
    }

    fn note_loss(&mut self, loss: Loss, ending: Ending, is_alone: bool) {
        if loss == Loss::Gone {
            self.note_answer();
        } else {
            self.note_failure(ending);
        }
        let sent = ending.now - ending.took;
        if ending.number < self.last_worked && sent + SAME_MOMENT < self.last_worked_sent {
            return;
        }
        if is_alone && self.has_spent_allowance() {
            self.lost_probes = self.lost_probes.saturating_add(ending.workers);
        }
        self.last_loss = loss;
        self.losses.push(CountedLoss {
            number: ending.number,
            weight: loss.weight().saturating_mul(ending.workers),
            ended: ending.now,
        });
    }

    /// For an account, after [`Health::note_attempt`]. It is down while so many free failures stand in a row.
    pub fn watch_for_outage(&mut self, ending: Ending, most_failures: usize) {
        let is_failure =
            matches!(ending.sign, Sign::Failed { .. }) && ending.number > self.last_worked;
        match self.down_since {
            None if is_failure => {
                self.failures.push(ending.number);
                if self.failures.len() >= most_failures {
                    self.down_since = Some(ending.now);
                    self.next_retrial = ending.now + RETRIAL_INTERVAL;
                }
            }
            Some(_) if self.failures.len() < most_failures / 2 && ending.sign == Sign::Worked => {
                self.down_since = None
            }
            _ => {}
        }
    }

    fn lost(&self) -> u32 {
        let overtaken: &[CountedLoss] = if self.losses.len() >= CONVINCING_ROW {
            &self.overtaken
        } else {
            &[]
        };
        self.losses
            .iter()
            .chain(overtaken)
            .map(|loss| loss.weight)
            .fold(0, u32::saturating_add)
    }

    fn has_spent_allowance(&self) -> bool {
        self.lost() >= LOSS_ALLOWANCE
    }

    pub fn trouble(&self) -> Option<Trouble> {
        if self.has_spent_allowance() {
            return Some(Trouble::Losing(self.last_loss));
        }
        self.down_since.map(|_| Trouble::Outage)
    }

    /// Whether probing has gone on long enough to pause. A page that is still in flight may yet prove otherwise.
    pub fn is_hopeless(&self, now: Instant, is_alone: bool) -> bool {
        match self.trouble() {
            None => false,
            Some(Trouble::Outage) => self
                .down_since
                .is_some_and(|since| now - since >= LONGEST_OUTAGE),
            Some(Trouble::Losing(Loss::Unanswered)) => self.lost_probes >= LOST_PROBES,
            Some(Trouble::Losing(_)) => is_alone,
        }
    }

    /// Refuses, with this error, every call that has begun. Later ones wait for the next probe or retrial.
    pub fn pause(&mut self, now: Instant, error: Error) {
        let lasts = match self.trouble() {
            // The account has refused a request by itself, and balances get topped up.
            None => Duration::ZERO,
            Some(Trouble::Outage) => PROBE_INTERVAL,
            Some(Trouble::Losing(_)) => RETRIAL_INTERVAL,
        };
        let lasts = lasts.max(self.waits_until - now);
        self.pause = Some(Pause {
            at: now,
            lasts,
            error,
        });
    }

    /// Whether a call that began at this time may send. One that has another provider stays away for longer.
    pub fn check_open(
        &self,
        now: Instant,
        began: Instant,
        has_fallback: bool,
    ) -> Result<(), Error> {
        let Some(pause) = &self.pause else {
            return Ok(());
        };
        let lasts = if has_fallback {
            pause.lasts.max(RETRIAL_INTERVAL)
        } else {
            pause.lasts
        };
        if began < pause.at || now < pause.at + lasts {
            return Err(pause.error.clone());
        }
        Ok(())
    }

    pub fn has_worked_after(&self, number: u64) -> bool {
        self.last_worked > number
    }

    /// Whether this host's failures are its own, since the account has served others while it failed.
    pub fn is_at_fault(&self, account: &Health) -> bool {
        let since = if self.has_answered {
            self.failing_from
        } else {
            0
        };
        self.failed_attempts >= FAILING_STREAK && account.has_worked_after(since)
    }

    /// A call gave up on this provider and went to the next.
    pub fn note_failover(&mut self, now: Instant) {
        self.failovers = self.failovers.saturating_add(1);
        self.next_retrial = now + RETRIAL_INTERVAL;
    }

    /// Whether the host gets only probes while other hosts have work.
    pub fn is_failing(&self) -> bool {
        let streak = if self.has_answered { FAILING_STREAK } else { 1 };
        self.failed_attempts >= streak
    }

    /// Whether calls that have another provider go straight to that one.
    pub fn is_skipped(&self) -> bool {
        self.failovers >= SKIPPING_STREAK || self.down_since.is_some()
    }

    /// Whether forgetting the host would lose something that still holds.
    pub fn is_worth_keeping(&self, now: Instant) -> bool {
        let is_losing = self.lost() >= Loss::BadPage.weight();
        is_losing || self.waits_until > now || (self.failovers > 0 && self.next_retrial > now)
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
