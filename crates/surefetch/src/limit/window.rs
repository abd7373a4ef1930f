//! How many requests the account will take at once. Pure: it is told the time and each answer.
//!
//! The limit climbs towards a target in steps, one rejection's round trip apart, so that finding the cap costs
//! a rejection or two and not a burst. Latency is no signal, since it belongs to the target.

use std::time::Duration;

use tokio::time::Instant;

const SHORTEST_STEP: Duration = Duration::from_millis(8);
const LONGEST_STEP: Duration = Duration::from_secs(1);
/// Answers between probes while we know that there has been more room. It keeps rejections under one in ten.
const EAGER: u32 = 16;
/// Answers between probes once the cap has been found again and again.
const LAZY: u32 = 256;
/// How high a client that has never had many slots aims.
const FIRST_PROBE_TARGET: usize = 16;
/// How long one slot is left free for a newcomer. It outlasts a shut-out client's pause.
const DOOR_OPEN: Duration = Duration::from_millis(500);
const SHUT_OUT_PAUSE: Duration = Duration::from_millis(400);
const LONG_SHUT_OUT: Duration = Duration::from_secs(30);
const LONG_SHUT_OUT_PAUSE: Duration = Duration::from_secs(3);

/// What an answer says about the account's slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hints {
    pub limit: Option<usize>,
    pub remaining: Option<usize>,
    /// The provider queued the request in place of rejecting it.
    pub crowded: bool,
}

/// When a request left, and how many cuts the window had seen by then.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp {
    pub at: Instant,
    cuts: u64,
}

#[derive(Debug)]
pub(super) struct Window {
    limit: usize,
    target: usize,
    /// The user's ceiling.
    ceiling: Option<usize>,
    advertised: Option<usize>,
    /// The ceiling when nobody names one.
    most: usize,
    step: usize,
    /// The provider said that there is room, so the climb may be steep.
    invited: bool,
    step_time: Duration,
    next_step: Instant,
    /// The number in flight that has held since the last cut, and the most that ever did.
    proven: usize,
    best: usize,
    cuts: u64,
    /// Rejected, and not yet probing again.
    contested: bool,
    /// Answers since the last rejection or probe, and how many of them come before the next probe.
    answers: u32,
    patience: u32,
    /// Answers for which slots given to a newcomer stay given, and until the next such gift.
    gift_holds: usize,
    next_gift: usize,
    door_opens: Instant,
    /// When the run of rejections with nothing admitted began, and its latest one.
    shut_out: Option<(Instant, Instant)>,
    paused_until: Instant,
}

impl Window {
    pub fn new(start: usize, most: usize, ceiling: Option<usize>, now: Instant) -> Window {
        Window {
            limit: start.min(ceiling.unwrap_or(start)),
            target: ceiling.unwrap_or(start),
            ceiling,
            advertised: None,
            most,
            step: 1,
            invited: false,
            step_time: SHORTEST_STEP,
            next_step: now,
            proven: 0,
            best: 0,
            cuts: 0,
            contested: false,
            answers: 0,
            patience: EAGER / 2,
            gift_holds: 0,
            next_gift: 0,
            door_opens: now + door_interval(usize::MAX),
            shut_out: None,
            paused_until: now,
        }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The limit that the window is climbing to.
    pub fn target(&self) -> usize {
        self.target
    }

    pub fn stamp(&self, now: Instant) -> Stamp {
        Stamp {
            at: now,
            cuts: self.cuts,
        }
    }

    /// How long the account has rejected every request.
    pub fn shut_out_for(&self) -> Duration {
        self.shut_out
            .map_or(Duration::ZERO, |(since, latest)| latest - since)
    }

    /// Whether one more request may leave. If not, says when that could change without an answer.
    ///
    /// Ask only while a request is ready, since the window grows only while it is in use.
    pub fn admits(&mut self, now: Instant, in_flight: usize) -> Result<(), Option<Instant>> {
        if now < self.paused_until {
            return Err(Some(self.paused_until));
        }
        if in_flight >= self.limit && self.limit < self.target {
            if now < self.next_step {
                return Err(Some(self.next_step));
            }
            self.limit = (self.limit + self.step).min(self.target);
            // A step that overshoots is rejected whole, so steps are small once the account has pushed back.
            let parts = if self.invited || self.cuts == 0 { 3 } else { 8 };
            self.step = (self.step * 2).min(self.limit / parts).max(1);
            self.next_step = now + self.step_time;
        }
        if in_flight >= self.limit {
            return Err(None);
        }
        // A client that refills every slot at once would keep a newcomer out for ever.
        if in_flight + 1 == self.limit && self.holds_most() && now >= self.door_opens {
            let closes = self.door_opens + DOOR_OPEN;
            if now < closes {
                return Err(Some(closes));
            }
            self.door_opens = now + door_interval(self.limit);
        }
        Ok(())
    }

    /// The account took a request and has answered it. `in_flight` includes that request.
    pub fn accepted(&mut self, now: Instant, sent: Stamp, in_flight: usize, hints: Hints) {
        self.note(hints);
        let was_shut_out = self.shut_out.take().is_some();
        self.answers = self.answers.saturating_add(1);
        self.gift_holds = self.gift_holds.saturating_sub(1);
        self.next_gift = self.next_gift.saturating_sub(1);
        if hints.crowded {
            return self.cut_to(in_flight - 1);
        }
        if now >= self.next_step + self.step_time {
            self.proven = self.proven.max(in_flight.min(self.limit));
            self.best = self.best.max(self.proven);
        }
        let top = self.top();
        if in_flight + 1 < self.limit || self.target >= top || self.gift_holds > 0 {
            return;
        }
        // A hint from before the last cut describes slots that have since been taken.
        let room = hints.remaining.filter(|_| sent.cuts == self.cuts);
        let patience = match room {
            Some(room) if room > (self.limit / 4).max(2) || (room > 0 && !self.contested) => 0,
            // The account is full and we have a share of it, so a probe could only take another client's slot.
            Some(0) if self.limit * 5 >= top => self.patience.max(EAGER) * 3,
            None if !self.contested && self.advertised.is_none() => {
                self.target = (self.target + 1)
                    .min(self.limit * 2)
                    .min(top)
                    .max(self.target);
                return;
            }
            None if !self.contested => 0,
            _ => self.patience,
        };
        if self.limit == self.target && (was_shut_out || self.answers >= patience) {
            self.invited = patience == 0 && room.is_some();
            self.target = match room {
                Some(room) if self.invited => in_flight.saturating_add(room),
                _ => self
                    .advertised
                    .or(self.ceiling)
                    .unwrap_or(self.best.max(FIRST_PROBE_TARGET)),
            }
            .clamp(self.limit + 1, top);
            self.step = if self.invited {
                (self.limit / 2).max(1)
            } else {
                1
            };
            self.contested = false;
            self.answers = 0;
        }
    }

    /// Whether the starting limit is still a guess, with no word from the user or the provider.
    pub fn is_guessing(&self) -> bool {
        self.ceiling.is_none() && self.advertised.is_none() && self.cuts == 0 && self.answers == 0
    }

    /// The provider has named its cap outside any answer.
    pub fn told(&mut self, cap: usize) {
        if self.is_guessing() {
            self.note(Hints {
                limit: Some(cap),
                ..Hints::default()
            });
            self.target = self.advertised.unwrap_or(self.target);
        }
    }

    /// The account turned a request away. `others` are still in flight, so the account took that many.
    ///
    /// `requeued` says that more requests stand ready, with no wait of their own to pace them.
    pub fn rejected(
        &mut self,
        now: Instant,
        sent: Stamp,
        others: usize,
        hints: Hints,
        requeued: bool,
    ) {
        self.note(hints);
        self.step_time = ((now - sent.at) * 2).clamp(SHORTEST_STEP, LONGEST_STEP);
        let mut keep = others;
        // The rest of a burst was sent before we knew, and says nothing new.
        if sent.cuts == self.cuts {
            self.cuts += 1;
            let lost_a_slot = others < self.proven;
            let eager = EAGER.max(others as u32 / 2);
            // With few slots left and no hints to go by, the first probes come sooner.
            let least = if self.advertised.is_some() {
                eager
            } else {
                eager.min(others as u32 * 2 + 1)
            };
            let most = if others < self.best {
                eager
            } else {
                eager.max(LAZY)
            };
            self.patience = if lost_a_slot {
                least
            } else {
                (self.patience * 2).clamp(least, most)
            };
            let half = self.advertised.unwrap_or(self.best) / 2;
            if lost_a_slot && others > half && self.next_gift == 0 {
                // Somebody else wants in, and we hold most of the account.
                keep = (others - others / 4).max(half);
                self.gift_holds = keep * 2;
                self.next_gift = keep * 12;
            }
        }
        self.cut_to(keep);
        if others == 0 {
            let recent = self
                .shut_out
                .filter(|(_, latest)| now - *latest < LONG_SHUT_OUT * 2);
            let since = recent.map_or(now, |(since, _)| since);
            self.shut_out = Some((since, now));
            let pause = if now - since < LONG_SHUT_OUT {
                SHUT_OUT_PAUSE
            } else {
                LONG_SHUT_OUT_PAUSE
            };
            if requeued {
                self.paused_until = now + pause.min(now - since + SHUT_OUT_PAUSE / 8);
            }
        }
    }

    fn cut_to(&mut self, accepted: usize) {
        self.limit = self.limit.min(accepted.max(1));
        self.target = self.limit;
        self.proven = self.proven.min(self.limit);
        self.contested = true;
        self.answers = 0;
    }

    fn note(&mut self, hints: Hints) {
        self.advertised = hints.limit.filter(|&limit| limit > 0).or(self.advertised);
        self.limit = self.limit.min(self.top());
        self.target = self.target.min(self.top());
    }

    fn top(&self) -> usize {
        self.ceiling
            .into_iter()
            .chain(self.advertised)
            .min()
            .unwrap_or(self.most)
    }

    /// Whether we may be the reason that nobody else gets in.
    fn holds_most(&self) -> bool {
        self.limit >= 4
            && self.limit == self.target
            && self.limit >= self.advertised.unwrap_or(self.best.max(1))
    }
}

/// Rare enough that the open door costs at most half a percent of the slots' time.
fn door_interval(limit: usize) -> Duration {
    Duration::from_secs((100 / limit).max(4) as u64)
}
