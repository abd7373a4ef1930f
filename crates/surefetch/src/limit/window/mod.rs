//! How many requests the account will take at once. Pure: it is told the time and each answer.
//!
//! The limit climbs towards a target in steps, one rejection's round trip apart, so that finding the cap costs
//! a rejection or two and not a burst. Latency is no signal, since it belongs to the target.

mod sharing;
#[cfg(test)]
mod tests;

use std::time::Duration;

use tokio::time::Instant;

use super::{Rates, Wait};
use sharing::{Courtesy, ShutOut};

const SHORTEST_STEP: Duration = Duration::from_millis(8);
const LONGEST_STEP: Duration = Duration::from_secs(1);
/// A step is at most the limit divided by this, while nothing speaks against a steep climb.
const STEEP_STEP_DIVISOR: usize = 3;
/// A step that overshoots is rejected whole, so steps are small once the account has pushed back.
const CAREFUL_STEP_DIVISOR: usize = 8;
/// Answers between probes while we know that there has been more room. It keeps rejections under one in ten.
const EAGER_PATIENCE: u32 = 16;
/// Answers between probes once the cap has been found again and again.
const LAZY_PATIENCE: u32 = 256;
/// On a full account a probe can only take another client's slot, so it comes this many times more rarely.
const FULL_ACCOUNT_FACTOR: u32 = 3;
/// That holds only for a client that has at least one slot in this many.
const FAIR_SHARE_DIVISOR: usize = 5;
/// How high a client that has never had many slots aims.
const FIRST_PROBE_TARGET: usize = 16;
/// With fewer slots than this, none is left free for a newcomer.
const FEWEST_SLOTS_TO_SHARE: usize = 4;

/// What an answer says about the account's slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capacity {
    /// How many requests the account may have in flight.
    pub limit: Option<usize>,
    /// How many more it would have taken.
    pub remaining: Option<usize>,
    /// The provider was over the limit, and queued the request in place of rejecting it.
    pub was_queued: bool,
    /// How many requests a second the account may send.
    pub rates: Rates,
}

/// When a request left, and how many cuts the window had seen by then.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    pub at: Instant,
    cuts: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Trying a higher limit, with no word that there is room.
    Probing,
    /// The provider said that there is room, so the climb may be steep.
    Invited,
    /// Rejected, and waiting some answers before the next probe.
    Holding,
}

/// What bounds the limit from above.
#[derive(Debug)]
struct Bounds {
    /// The user's ceiling.
    ceiling: Option<usize>,
    /// The cap that the provider has named.
    advertised: Option<usize>,
    /// The bound when neither names one.
    fallback: usize,
    /// How many connections the process can have open.
    sockets: usize,
}

impl Bounds {
    fn top(&self) -> usize {
        [self.ceiling, self.advertised]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(self.fallback)
            .min(self.sockets)
    }
}

/// The way from the limit to a higher one.
#[derive(Debug)]
struct Climb {
    target: usize,
    step: usize,
    step_time: Duration,
    next_step: Instant,
}

/// What the account has done so far.
#[derive(Debug, Default)]
struct History {
    cuts: u64,
    /// The number in flight that has held since the last cut.
    proven: usize,
    /// The most that ever held.
    best: usize,
    /// Answers since the last cut or probe.
    answers: u32,
}

#[derive(Debug)]
pub(super) struct Window {
    limit: usize,
    phase: Phase,
    /// How many answers come between a cut and the next probe.
    patience: u32,
    bounds: Bounds,
    climb: Climb,
    history: History,
    courtesy: Courtesy,
    shut_out: Option<ShutOut>,
    paused_until: Instant,
}

impl Window {
    pub fn new(start: usize, most: usize, ceiling: Option<usize>, now: Instant) -> Window {
        let target = ceiling.unwrap_or(start);
        Window {
            limit: start.min(target),
            phase: Phase::Probing,
            patience: EAGER_PATIENCE / 2,
            bounds: Bounds {
                ceiling,
                advertised: None,
                fallback: most,
                sockets: usize::MAX,
            },
            climb: Climb {
                target,
                step: 1,
                step_time: SHORTEST_STEP,
                next_step: now,
            },
            history: History::default(),
            courtesy: Courtesy::new(now),
            shut_out: None,
            paused_until: now,
        }
    }

    /// Keeps the limit within what the process can open.
    pub fn with_sockets(mut self, sockets: usize) -> Window {
        self.bounds.sockets = sockets;
        self.advertise(None);
        self
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The cap that the provider has named.
    pub fn advertised(&self) -> Option<usize> {
        self.bounds.advertised
    }

    /// The limit that the window is climbing to.
    pub fn target(&self) -> usize {
        self.climb.target
    }

    pub fn was_rejected(&self) -> bool {
        self.history.cuts > 0
    }

    /// Whether the starting limit is still a guess, with no word from the user or the provider.
    pub fn is_guessing(&self) -> bool {
        let is_unbounded = self.bounds.ceiling.is_none() && self.bounds.advertised.is_none();
        is_unbounded && !self.was_rejected() && self.history.answers == 0
    }

    pub fn stamp(&self, now: Instant) -> Stamp {
        Stamp {
            at: now,
            cuts: self.history.cuts,
        }
    }

    /// How long the account has rejected every request.
    pub fn shut_out_for(&self) -> Duration {
        self.shut_out.map_or(Duration::ZERO, ShutOut::length)
    }

    /// Whether one more request may leave. Ask only while one is ready, since the window grows only while in use.
    pub fn check_room(&mut self, now: Instant, in_flight: usize) -> Result<(), Wait> {
        if now < self.paused_until {
            return Err(Wait::Until(self.paused_until));
        }
        if in_flight >= self.limit && self.limit < self.climb.target {
            if now < self.climb.next_step {
                return Err(Wait::Until(self.climb.next_step));
            }
            self.step_up(now);
        }
        if in_flight >= self.limit {
            return Err(Wait::ForChange);
        }
        if in_flight + 1 == self.limit && self.holds_whole_account() {
            return self.courtesy.check_last_slot(now, self.limit);
        }
        Ok(())
    }

    fn step_up(&mut self, now: Instant) {
        self.limit = (self.limit + self.climb.step).min(self.climb.target);
        let is_steep = self.phase == Phase::Invited || !self.was_rejected();
        let divisor = if is_steep {
            STEEP_STEP_DIVISOR
        } else {
            CAREFUL_STEP_DIVISOR
        };
        self.climb.step = (self.climb.step * 2).min(self.limit / divisor).max(1);
        self.climb.next_step = now + self.climb.step_time;
    }

    /// The provider has named its cap outside any answer.
    pub fn note_cap(&mut self, cap: usize) {
        if self.is_guessing() && cap > 0 {
            self.advertise(Some(cap));
            self.climb.target = self.bounds.top();
        }
    }

    /// The account took a request and has answered it. `in_flight` includes that request.
    pub fn note_accepted(
        &mut self,
        now: Instant,
        sent: Stamp,
        in_flight: usize,
        capacity: Capacity,
    ) {
        self.advertise(capacity.limit);
        let was_shut_out = self.shut_out.take().is_some();
        self.history.answers = self.history.answers.saturating_add(1);
        self.courtesy.note_answer();
        if capacity.was_queued {
            self.cut_to(in_flight - 1);
            return;
        }
        // By now the last step would have been rejected, if it was too much.
        if now >= self.climb.next_step + self.climb.step_time {
            self.history.proven = self.history.proven.max(in_flight.min(self.limit));
            self.history.best = self.history.best.max(self.history.proven);
        }
        let is_in_use = in_flight + 1 >= self.limit;
        if !is_in_use || self.climb.target >= self.bounds.top() || self.courtesy.is_holding_back() {
            return;
        }
        // A figure from before the last cut describes slots that have since been taken.
        let room = if sent.cuts == self.history.cuts {
            capacity.remaining
        } else {
            None
        };
        self.aim_higher(in_flight, room, was_shut_out);
    }

    /// Raises the target, if the answers so far allow it.
    fn aim_higher(&mut self, in_flight: usize, room: Option<usize>, was_shut_out: bool) {
        let top = self.bounds.top();
        let is_holding = self.phase == Phase::Holding;
        if room.is_none() && !is_holding && self.bounds.advertised.is_none() {
            // With nothing to go by, each answer adds a slot, which doubles the limit in each round.
            if self.climb.target < self.limit * 2 {
                self.climb.target += 1;
            }
            return;
        }
        if self.limit != self.climb.target {
            return;
        }
        let least_room = if is_holding {
            (self.limit / 4).max(2)
        } else {
            0
        };
        if let Some(room) = room
            && room > least_room
        {
            self.start_climb(
                Phase::Invited,
                in_flight.saturating_add(room),
                (self.limit / 2).max(1),
            );
            return;
        }
        let patience = match room {
            Some(0) if self.limit * FAIR_SHARE_DIVISOR >= top => {
                self.patience.max(EAGER_PATIENCE) * FULL_ACCOUNT_FACTOR
            }
            None if !is_holding => 0,
            _ => self.patience,
        };
        if was_shut_out || self.history.answers >= patience {
            let named = self.bounds.advertised.or(self.bounds.ceiling);
            self.start_climb(
                Phase::Probing,
                named.unwrap_or(self.history.best.max(FIRST_PROBE_TARGET)),
                1,
            );
        }
    }

    fn start_climb(&mut self, phase: Phase, target: usize, first_step: usize) {
        self.phase = phase;
        self.climb.target = target.clamp(self.limit + 1, self.bounds.top());
        self.climb.step = first_step;
        self.history.answers = 0;
    }

    /// The account turned a request away. `others` are still in flight, so the account took that many.
    ///
    /// `is_requeued` says that more requests stand ready, with no wait of their own to pace them.
    pub fn note_rejected(
        &mut self,
        now: Instant,
        sent: Stamp,
        others: usize,
        capacity: Capacity,
        is_requeued: bool,
    ) {
        self.advertise(capacity.limit);
        self.climb.step_time = ((now - sent.at) * 2).clamp(SHORTEST_STEP, LONGEST_STEP);
        let mut kept = others;
        // The rest of a burst was sent before we knew, and says nothing new.
        if sent.cuts == self.history.cuts {
            self.history.cuts += 1;
            let lost_a_slot = others < self.history.proven;
            self.patience = self.next_patience(others, lost_a_slot);
            if lost_a_slot {
                kept = self.courtesy.give_way(others, self.account_size());
            }
        }
        self.cut_to(kept);
        if others == 0 {
            let spell = ShutOut::extend(self.shut_out, now);
            self.shut_out = Some(spell);
            if is_requeued {
                self.paused_until = now + spell.pause();
            }
        }
    }

    /// A lost slot may soon be free again, so the next probe comes early. Each probe that fails doubles the wait.
    fn next_patience(&self, others: usize, lost_a_slot: bool) -> u32 {
        let eager = EAGER_PATIENCE.max(others as u32 / 2);
        // With few slots left and no cap to go by, the first probes come sooner.
        let least = if self.bounds.advertised.is_some() {
            eager
        } else {
            eager.min(others as u32 * 2 + 1)
        };
        if lost_a_slot {
            return least;
        }
        let most = if others < self.history.best {
            eager
        } else {
            eager.max(LAZY_PATIENCE)
        };
        (self.patience * 2).clamp(least, most)
    }

    fn cut_to(&mut self, accepted: usize) {
        self.limit = self.limit.min(accepted.max(1));
        self.phase = Phase::Holding;
        self.climb.target = self.limit;
        self.history.proven = self.history.proven.min(self.limit);
        self.history.answers = 0;
    }

    fn advertise(&mut self, cap: Option<usize>) {
        if let Some(cap @ 1..) = cap {
            self.bounds.advertised = Some(cap);
        }
        self.limit = self.limit.min(self.bounds.top());
        self.climb.target = self.climb.target.min(self.bounds.top());
    }

    /// The account's cap, as far as it is known.
    fn account_size(&self) -> usize {
        self.bounds.advertised.unwrap_or(self.history.best)
    }

    /// Whether we may be the reason that nobody else gets in.
    fn holds_whole_account(&self) -> bool {
        self.limit >= FEWEST_SLOTS_TO_SHARE
            && self.limit == self.climb.target
            && self.limit >= self.account_size()
    }
}
