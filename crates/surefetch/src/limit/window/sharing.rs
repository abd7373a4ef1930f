//! What a client does so that others can use the same account, and while others keep it out.

use std::time::Duration;

use tokio::time::Instant;

use crate::limit::Wait;

/// How long one slot is left free for a newcomer. It outlasts a shut-out client's pause.
const OPENING_LASTS: Duration = Duration::from_millis(1050);
/// Clients often start together, and the first of them may have taken every slot.
const FIRST_OPENING: Duration = Duration::from_millis(500);
/// An opening comes once in this much slot time, so that it costs one percent.
const SLOT_SECONDS_PER_OPENING: usize = 100;
const FEWEST_SECONDS_PER_OPENING: usize = 8;
/// With fewer slots than this, none is left free.
const FEWEST_SLOTS_TO_SHARE: usize = 3;
/// After giving way, the limit stays down for this many answers for each slot that was kept.
const ROUNDS_HELD_BACK: usize = 4;
/// It gives way again only after this many.
const ROUNDS_BETWEEN_GIVING_WAY: usize = 12;

/// One slot in this many is free at any time, in the moment between another client's answer and its next request.
const SLOTS_PER_GAP: usize = 30;
/// More than that are believed once they add up to this many, over answers in a row.
const FREE_SLOTS_TO_BELIEVE: usize = 8;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const PAUSE_GROWTH: u32 = 5;
const USUAL_PAUSE: Duration = Duration::from_secs(1);
/// After this long with nothing admitted, the pauses grow long.
const LONG_SHUT_OUT: Duration = Duration::from_secs(30);
const LONG_PAUSE: Duration = Duration::from_secs(3);
/// Rejections that are this far apart belong to different spells.
const SPELL_ENDS_AFTER: Duration = Duration::from_secs(60);

/// A client that refills every slot at once would keep a newcomer out for ever. So it leaves one slot free now and
/// then, and gives way if that slot is taken.
#[derive(Debug)]
pub(super) struct Courtesy {
    next_opening: Instant,
    open_until: Instant,
    /// Answers to come before the limit may grow again.
    held_back_for: usize,
    /// Answers to come before it gives way again.
    gives_way_after: usize,
}

impl Courtesy {
    pub fn new(now: Instant) -> Courtesy {
        Courtesy {
            next_opening: now + FIRST_OPENING,
            open_until: now,
            held_back_for: 0,
            gives_way_after: 0,
        }
    }

    /// Whether the account's last free slot may be taken now.
    pub fn check_last_slot(&mut self, now: Instant, limit: usize) -> Result<(), Wait> {
        if limit >= FEWEST_SLOTS_TO_SHARE && now >= self.next_opening {
            // If the slot was not asked for until long after, it has been free anyway.
            if now < self.next_opening + OPENING_LASTS * 2 {
                self.open_until = now + OPENING_LASTS;
            }
            self.next_opening = now + opening_interval(limit);
        }
        if now < self.open_until {
            return Err(Wait::Until(self.open_until));
        }
        Ok(())
    }

    pub fn note_answer(&mut self) {
        self.held_back_for = self.held_back_for.saturating_sub(1);
        self.gives_way_after = self.gives_way_after.saturating_sub(1);
    }

    pub fn is_holding_back(&self) -> bool {
        self.held_back_for > 0
    }

    /// Another client has taken a slot. Returns how many of the `held` slots to keep, which is half of the account.
    /// Unless that client `is_told_of_room`, it is slow to find them, so only a quarter are given up at once.
    pub fn give_way(&mut self, held: usize, account: usize, is_told_of_room: bool) -> usize {
        let half = account / 2;
        if held <= half || self.gives_way_after > 0 {
            // The other client has already taken what was left for it.
            self.held_back_for = 0;
            return held;
        }
        let kept = if is_told_of_room {
            half
        } else {
            (held - held / 4).max(half)
        };
        self.held_back_for = kept * ROUNDS_HELD_BACK;
        self.gives_way_after = kept * ROUNDS_BETWEEN_GIVING_WAY;
        kept
    }
}

fn opening_interval(limit: usize) -> Duration {
    let seconds = (SLOT_SECONDS_PER_OPENING / limit).max(FEWEST_SECONDS_PER_OPENING);
    Duration::from_secs(seconds as u64)
}

/// Tells slots that stay free from those that another client is about to fill again. Taking one of those would only
/// get that client's request rejected.
#[derive(Debug, Default)]
pub(super) struct Vacancy {
    free_in_a_row: usize,
}

impl Vacancy {
    pub fn note(&mut self, free: usize, account: usize) {
        if free > account / SLOTS_PER_GAP {
            self.free_in_a_row = self.free_in_a_row.saturating_add(free);
        } else {
            self.free_in_a_row = 0;
        }
    }

    /// A client with few slots has few answers, so it believes sooner.
    pub fn is_lasting(&self, limit: usize) -> bool {
        self.free_in_a_row >= FREE_SLOTS_TO_BELIEVE.min(limit)
    }
}

/// A spell in which the account has rejected every request.
#[derive(Clone, Copy, Debug)]
pub(super) struct ShutOut {
    since: Instant,
    latest: Instant,
    /// More requests stand ready, with no wait of their own to pace them.
    needs_pause: bool,
}

impl ShutOut {
    /// The spell after one more rejection.
    pub fn extend(spell: Option<ShutOut>, now: Instant, needs_pause: bool) -> ShutOut {
        match spell {
            Some(spell) if now - spell.latest < SPELL_ENDS_AFTER => ShutOut {
                latest: now,
                needs_pause,
                ..spell
            },
            _ => ShutOut {
                since: now,
                latest: now,
                needs_pause,
            },
        }
    }

    pub fn length(self) -> Duration {
        self.latest - self.since
    }

    pub fn paused_until(self) -> Option<Instant> {
        self.needs_pause.then(|| self.latest + self.pause())
    }

    /// How long to wait before asking again.
    fn pause(self) -> Duration {
        if self.length() < LONG_SHUT_OUT {
            USUAL_PAUSE.min(self.length() * PAUSE_GROWTH + FIRST_PAUSE)
        } else {
            LONG_PAUSE
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(milliseconds: u64) -> Duration {
        Duration::from_millis(milliseconds)
    }

    #[test]
    fn the_last_slot_stays_free_for_one_percent_of_the_time() {
        let start = Instant::now();
        let mut courtesy = Courtesy::new(start);
        let mut check = |at| courtesy.check_last_slot(start + ms(at), 10);
        assert_eq!(check(499), Ok(()));
        assert_eq!(check(700), Err(Wait::Until(start + ms(1750))));
        assert_eq!(check(1750), Ok(()));
        assert_eq!(check(10_699), Ok(()));
        assert_eq!(check(10_700), Err(Wait::Until(start + ms(11_750))));
        assert_eq!(check(25_000), Ok(()), "it has been free for long enough");
    }

    #[test]
    fn it_gives_way_down_to_half_and_not_often() {
        let new = || Courtesy::new(Instant::now());
        assert_eq!(
            [40, 24, 20, 9].map(|held| new().give_way(held, 40, false)),
            [30, 20, 20, 9]
        );
        assert_eq!(
            [40, 24, 9].map(|held| new().give_way(held, 40, true)),
            [20, 20, 9]
        );

        let mut courtesy = new();
        courtesy.give_way(40, 40, false);
        for answers in 0..360 {
            assert_eq!(courtesy.is_holding_back(), answers < 120);
            if answers >= 120 {
                assert_eq!(courtesy.give_way(30, 40, false), 30);
            }
            courtesy.note_answer();
        }
        assert_eq!(courtesy.give_way(30, 40, false), 23);
        courtesy.give_way(22, 40, false);
        assert!(!courtesy.is_holding_back(), "what it left has been taken");
    }

    #[test]
    fn pauses_grow_with_the_spell_and_a_long_gap_starts_a_new_one() {
        let start = Instant::now();
        let mut spell = None;
        for (at, pause) in [
            (0, 100),
            (100, 600),
            (29_999, 1000),
            (30_000, 3000),
            (89_999, 3000),
            (149_999, 100),
        ] {
            let extended = ShutOut::extend(spell, start + ms(at), true);
            assert_eq!(extended.pause(), ms(pause), "at {at} ms");
            spell = Some(extended);
        }
    }
}
