//! How fast requests may leave, for an account that is limited in requests a second. Pure: it is told the time.

use std::time::Duration;

use tokio::time::Instant;

/// Timers fire a little late. A pace may make up that much, or high rates would never be reached.
const TIMER_SLACK: Duration = Duration::from_millis(2);
/// Requests arrive less evenly than they leave, so the whole rate would draw rejections.
const SHARE_USED: f64 = 0.985;
/// After a rejection, this share of the limit is won back each second. It is also the share of requests that are
/// rejected while another client uses the account.
const SHARE_REGAINED: f64 = 0.03;
const LEAST_RATE: f64 = 0.5;

/// An account's limits in requests a second, where it has them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rates {
    /// For all requests.
    pub all: Option<u32>,
    /// For those that need a browser.
    pub rendered: Option<u32>,
}

#[derive(Debug)]
pub(super) struct Pace {
    /// The least time between two requests that the user allows.
    spacing: Duration,
    limit: Option<u32>,
    /// How far the rate lay below the limit at the last rejection, and when that was.
    given_up: f64,
    last_rejection: Instant,
    next: Instant,
}

impl Pace {
    pub fn new(spacing: Duration, limit: Option<u32>, now: Instant) -> Pace {
        Pace {
            spacing,
            limit,
            given_up: 0.0,
            last_rejection: now,
            next: now,
        }
    }

    pub fn limit(&self) -> Option<u32> {
        self.limit
    }

    /// When the next request may leave.
    pub fn next(&self) -> Instant {
        self.next
    }

    pub fn note_limit(&mut self, limit: Option<u32>) {
        if let Some(1..) = limit {
            self.limit = limit;
        }
    }

    pub fn note_sent(&mut self, now: Instant) {
        let between = self
            .rate(now)
            .map_or(Duration::ZERO, |rate| Duration::from_secs_f64(1.0 / rate));
        let earliest = now.checked_sub(TIMER_SLACK).unwrap_or(now);
        self.next = self.next.max(earliest) + between.max(self.spacing);
    }

    /// Each request a second too many draws one rejection a second, so taking one off for each finds the rate in a second.
    pub fn note_rejected(&mut self, now: Instant) {
        let (Some(limit), Some(rate)) = (self.limit, self.rate(now)) else {
            return;
        };
        self.given_up = f64::from(limit) * SHARE_USED - (rate - 1.0).max(LEAST_RATE);
        self.last_rejection = now;
    }

    fn rate(&self, now: Instant) -> Option<f64> {
        let limit = f64::from(self.limit?);
        let regained = (now - self.last_rejection).as_secs_f64() * limit * SHARE_REGAINED;
        Some(limit * SHARE_USED - (self.given_up - regained).max(0.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many requests leave in the ten seconds from this moment.
    fn sent_from(pace: &mut Pace, start: Instant) -> usize {
        let mut sent = 0;
        while pace.next().max(start) < start + Duration::from_secs(10) {
            pace.note_sent(pace.next().max(start));
            sent += 1;
        }
        sent
    }

    #[test]
    fn it_keeps_just_under_the_named_limit_and_the_users_own() {
        let now = Instant::now();
        let mut pace = Pace::new(Duration::ZERO, Some(10), now);
        pace.note_limit(Some(50));
        pace.note_limit(Some(0));
        pace.note_limit(None);
        assert_eq!(sent_from(&mut pace, now), 493);
        assert_eq!(
            sent_from(&mut Pace::new(Duration::from_secs(1), Some(50), now), now),
            10
        );
    }

    #[test]
    fn rejections_slow_it_but_never_stop_it_and_it_recovers() {
        let now = Instant::now();
        let mut pace = Pace::new(Duration::ZERO, Some(50), now);
        (0..20).for_each(|_| pace.note_rejected(now));
        assert_eq!(pace.rate(now), Some(29.25));
        (0..1000).for_each(|_| pace.note_rejected(now));
        assert_eq!(pace.rate(now), Some(LEAST_RATE));
        assert_eq!(sent_from(&mut pace, now + Duration::from_secs(40)), 493);
    }
}
