//! How many requests the account will take at once. Pure: it is told the time and each answer.
//!
//! A rejection cuts the limit to what the account had taken. Where answers count the free slots, the limit climbs to
//! take those that stay free. Otherwise it probes, ever more rarely. Latency is no signal, since it belongs to the target.

mod sharing;
#[cfg(test)]
mod tests;

use std::time::Duration;

use tokio::time::Instant;

use super::{Rates, Wait};
use sharing::{Courtesy, ShutOut, Vacancy};

/// The first climb takes about this long, so that clients which start together each get a share of a small account.
const OPENING_TIME: Duration = Duration::from_millis(200);
/// It starts from this fraction of the smallest plan.
const FIRST_LIMIT_DIVISOR: usize = 5;
/// Steps are two round trips of a rejection apart, within these bounds, so that the cap costs one rejection to find.
const SHORTEST_STEP: Duration = Duration::from_millis(8);
const LONGEST_STEP: Duration = Duration::from_secs(1);
/// Answers between probes. The fewest keeps rejections under one in ten, and the most still notices a better plan.
const LEAST_PATIENCE: usize = 16;
const MOST_PATIENCE: usize = 256;
/// While slots that were lost may come back unannounced, the wait is only this fraction of the time since.
const EAGER_DIVISOR: usize = 8;
/// So many slots that come free together suggest that another client is leaving, and that more are free by now.
const SLOTS_OF_A_LEAVER: usize = 2;
/// A client with this fraction of a full account does not probe, since it could only take another's slot.
const FAIR_SHARE_DIVISOR: usize = 5;
/// A client with no more than this fraction has so few answers that it hears of room late, so it probes sooner.
const STARVED_DIVISOR: usize = 20;
/// How high a probe aims at least, where no cap is known.
const LEAST_PROBE_TARGET: usize = 16;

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

/// How things stood when a request left.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    pub at: Instant,
    /// It counts the request itself.
    in_flight: usize,
    /// An answer may prove more while this request's rejection is on its way back.
    proven: usize,
    cuts: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Nothing has been rejected yet.
    Opening,
    /// The limit was cut, and stays until there is a reason to climb.
    Holding,
    /// The provider has counted free slots.
    Invited,
    /// It has counted several that another client held. That one may be leaving, so a probe follows.
    Inheriting,
    /// A higher limit is being tried on the chance.
    Probing,
}

/// What bounds the limit from above.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    /// The user's ceiling.
    pub ceiling: Option<usize>,
    /// The cap that the provider has named.
    pub advertised: Option<usize>,
    /// The bound when neither names one.
    pub fallback: usize,
    /// How many connections the process can have open.
    pub sockets: usize,
}

impl Bounds {
    fn named(&self) -> Option<usize> {
        self.ceiling.into_iter().chain(self.advertised).min()
    }

    fn top(&self) -> usize {
        self.named().unwrap_or(self.fallback).min(self.sockets)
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
    /// The number in flight that has held since the last cut, and the most that ever did.
    proven: usize,
    best: usize,
    /// Answers since the last cut or climb, and since a slot was last lost.
    answers: usize,
    answers_since_loss: usize,
}

#[derive(Debug)]
pub(super) struct Window {
    limit: usize,
    phase: Phase,
    bounds: Bounds,
    climb: Climb,
    history: History,
    courtesy: Courtesy,
    vacancy: Vacancy,
    shut_out: Option<ShutOut>,
}

impl Window {
    /// `start` is what the provider's smallest plan allows.
    pub fn new(start: usize, bounds: Bounds, now: Instant) -> Window {
        let target = bounds.ceiling.unwrap_or(start).min(bounds.top());
        let step_time = OPENING_TIME
            .div_f64(target.max(start) as f64)
            .max(SHORTEST_STEP);
        Window {
            limit: (start / FIRST_LIMIT_DIVISOR).clamp(1, target),
            phase: Phase::Opening,
            bounds,
            climb: Climb {
                target,
                step: 1,
                step_time,
                next_step: now,
            },
            history: History::default(),
            courtesy: Courtesy::new(now),
            vacancy: Vacancy::default(),
            shut_out: None,
        }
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
        self.phase == Phase::Opening
            && self.bounds.named().is_none()
            && self.history.answers_since_loss == 0
    }

    pub fn stamp(&self, now: Instant, in_flight: usize) -> Stamp {
        Stamp {
            at: now,
            in_flight,
            proven: self.history.proven,
            cuts: self.history.cuts,
        }
    }

    /// How long the account has rejected every request.
    pub fn shut_out_for(&self) -> Duration {
        self.shut_out.map_or(Duration::ZERO, ShutOut::length)
    }

    /// Whether one more request may leave. Ask only while one is ready, since the window grows only while in use.
    pub fn check_room(&mut self, now: Instant, in_flight: usize) -> Result<(), Wait> {
        if let Some(until) = self.shut_out.and_then(ShutOut::paused_until)
            && now < until
        {
            return Err(Wait::Until(until));
        }
        if in_flight >= self.climb.target && self.phase == Phase::Inheriting {
            self.probe();
        }
        if in_flight >= self.limit && self.limit < self.climb.target {
            if now < self.climb.next_step {
                return Err(Wait::Until(self.climb.next_step));
            }
            self.limit = (self.limit + self.climb.step).min(self.climb.target);
            self.climb.step = (self.climb.step * 2).min(self.largest_step(self.phase));
            self.climb.next_step = now + self.climb.step_time;
        }
        if in_flight >= self.limit {
            return Err(Wait::ForChange);
        }
        let holds_most = self.limit == self.climb.target && self.limit * 2 > self.account_size();
        if in_flight + 1 == self.limit && holds_most {
            return self.courtesy.check_last_slot(now, self.limit);
        }
        Ok(())
    }

    /// The provider has named its cap outside any answer.
    pub fn note_cap(&mut self, cap: usize) {
        if self.is_guessing() && cap > 0 {
            self.advertise(Some(cap));
            self.aim_at(cap, Phase::Invited);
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
        if self.shut_out.take().is_some() {
            // Others have held the account, so it has more slots than this one.
            self.history.best = self.history.best.max(2);
            self.history.answers_since_loss = 0;
        }
        self.history.answers += 1;
        self.history.answers_since_loss += 1;
        self.courtesy.note_answer();
        if capacity.was_queued {
            return self.cut_to(in_flight - 1);
        }
        // By now the last step would have been rejected, if it was too much.
        if now >= self.climb.next_step + self.climb.step_time {
            self.history.proven = self.history.proven.max(in_flight.min(self.limit));
            self.history.best = self.history.best.max(self.history.proven);
        }
        let is_in_use = in_flight + 1 >= self.limit;
        // A request from before the last cut tells of slots that have since been taken.
        let is_stale = capacity.remaining.is_some() && sent.cuts != self.history.cuts;
        if is_in_use && !is_stale && !self.courtesy.is_holding_back() {
            self.consider_climbing(sent, capacity.remaining);
        }
    }

    fn consider_climbing(&mut self, sent: Stamp, free: Option<usize>) {
        let room = free.map(|free| {
            sent.in_flight
                .saturating_add(free)
                .saturating_sub(self.limit)
        });
        self.vacancy.note(room.unwrap_or(0), self.account_size());
        let is_believed = self.phase != Phase::Holding || self.vacancy.is_lasting(self.limit);
        match room {
            Some(room @ 1..) if is_believed => {
                let is_inherited = self.was_rejected() && room >= SLOTS_OF_A_LEAVER;
                let phase = if is_inherited {
                    Phase::Inheriting
                } else {
                    Phase::Invited
                };
                self.aim_at(self.limit + room, phase);
            }
            Some(_) if self.limit * FAIR_SHARE_DIVISOR >= self.bounds.top() => {}
            // With nothing to go by, each answer adds a slot, which doubles the limit in each round.
            None if self.phase != Phase::Holding => {
                let doubling = (self.climb.target + 1).min(self.limit * 2);
                self.aim_at(self.bounds.advertised.unwrap_or(doubling), self.phase);
            }
            _ if self.history.answers >= self.patience(free.is_some()) => self.probe(),
            _ => {}
        }
    }

    /// Climbs in small steps until a request is rejected.
    fn probe(&mut self) {
        let unnamed = self.history.best.max(LEAST_PROBE_TARGET);
        let target = self.bounds.named().unwrap_or(unnamed);
        self.aim_at(target.max(self.limit + 1), Phase::Probing);
    }

    /// How many answers come before the next probe.
    fn patience(&self, is_told_of_room: bool) -> usize {
        let History {
            best,
            answers,
            answers_since_loss,
            ..
        } = self.history;
        let in_vain = answers_since_loss.saturating_sub(answers);
        if is_told_of_room && self.limit * STARVED_DIVISOR <= self.account_size() {
            return (in_vain / 2).clamp(1, MOST_PATIENCE);
        }
        if is_told_of_room || self.limit >= best {
            return in_vain.clamp(LEAST_PATIENCE, MOST_PATIENCE);
        }
        // About a round of answers, or half of one where that is many.
        let soonest = (self.limit / 2).max(LEAST_PATIENCE).min(self.limit);
        (in_vain / EAGER_DIVISOR).max(soonest).min(MOST_PATIENCE)
    }

    /// A step that overshoots is rejected whole, so steps are small where that is likely. Slots that the account has
    /// given before tend to come back together.
    fn largest_step(&self, phase: Phase) -> usize {
        let lost = self.history.best.saturating_sub(self.limit);
        let step = match phase {
            Phase::Probing => lost.max(self.limit / 8),
            _ => self.limit / 3,
        };
        step.max(1)
    }

    fn aim_at(&mut self, target: usize, phase: Phase) {
        let target = target.min(self.bounds.top());
        if target <= self.climb.target {
            return;
        }
        let largest_step = self.largest_step(phase);
        self.climb.step = self.climb.step.min(largest_step);
        if matches!(phase, Phase::Invited | Phase::Inheriting) {
            self.climb.step = largest_step;
            if !self.was_rejected() {
                self.climb.step_time = SHORTEST_STEP;
            }
        }
        self.phase = phase;
        self.climb.target = target;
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
            if others < sent.proven {
                self.history.answers_since_loss = 0;
                let is_told_of_room = self.bounds.advertised.is_some();
                kept = self
                    .courtesy
                    .give_way(others, self.account_size(), is_told_of_room);
            }
        }
        self.cut_to(kept);
        if others == 0 {
            let spell = ShutOut::extend(self.shut_out, now, is_requeued);
            self.shut_out = Some(spell);
            // If the next try gets in, the slots beside it need not wait for its answer.
            if let Some(next_try) = spell.paused_until() {
                self.probe();
                self.climb.next_step = next_try + self.climb.step_time;
            }
        }
    }

    fn cut_to(&mut self, accepted: usize) {
        self.limit = self.limit.min(accepted.max(1));
        self.phase = Phase::Holding;
        self.climb.target = self.limit;
        self.climb.step = 1;
        self.history.proven = self.history.proven.min(self.limit);
        self.history.answers = 0;
        self.vacancy = Vacancy::default();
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
}
