//! What a page's attempts add up to.

use surefetch::{ErrorKind, Tier};

use super::Millis;

/// Where a page is on its way through a worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// The run wants nothing more of it.
    #[default]
    Idle,
    Pending,
    /// A worker holds it, and has no request in flight for it.
    Claimed,
    Sending,
}

/// Where an attempt is on its way to the provider and back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// It is on record, and may have left.
    #[default]
    Sending,
    /// Its worker saw it end, with a page or a failure.
    Ended,
    /// Its worker is gone, and never said how it ended.
    Lost,
    /// It was on record, and then never left.
    Withdrawn,
    /// The call failed without it leaving. It is kept only for its verdict.
    Unsent,
}

/// How a call for a page ended. It stands on the attempt that ended the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// It failed for free, and may pass by itself.
    Transient,
    /// It failed for free, and would fail again.
    Refused,
    /// It failed, and was or may have been charged. So too an action that may have reached its site.
    Charged,
    Unconfirmed,
}

impl Verdict {
    pub fn of(result: Result<(), &surefetch::Error>) -> Verdict {
        match result {
            Ok(()) => Verdict::Good,
            Err(error) if error.is_transient() => Verdict::Transient,
            Err(error) if error.is_free() => Verdict::Refused,
            Err(error) if error.kind() == ErrorKind::Unconfirmed => Verdict::Unconfirmed,
            Err(_) => Verdict::Charged,
        }
    }

    pub fn is_free(self) -> bool {
        matches!(self, Verdict::Transient | Verdict::Refused)
    }
}

/// An attempt that has a verdict.
#[derive(Clone, Copy, Debug)]
pub struct Conclusion {
    pub attempt: i64,
    pub at: Millis,
    pub wave: i64,
    /// Not known for what was bought elsewhere, or under options that format 1 did not keep.
    pub tier: Option<Tier>,
    pub verdict: Verdict,
    /// The target answered 404 or 410.
    pub is_gone: bool,
    /// The page already had a version that served this tier.
    pub is_refresh: bool,
}

/// A good attempt, and when its page came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub attempt: i64,
    pub at: Millis,
}

/// Whether a dearer tier might still do better for a page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attainment {
    /// Its version lacks a required field.
    pub lacks_field: bool,
    /// The ceiling under which its last climb came to an end.
    pub climbed_to: Option<Tier>,
}

/// The sum of a page's conclusions. It is stored with the page, and can always be worked out again from them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PageState {
    /// The newest conclusion: its attempt, verdict, tier and time.
    pub last_attempt: Option<i64>,
    pub verdict: Option<Verdict>,
    pub tier: Option<Tier>,
    pub tried_at: Option<Millis>,
    /// The newest one that may have been charged, or that showed the page. The page's age counts from it.
    pub checked_at: Option<Millis>,
    /// That one's wave, or 0. Refreshes take the earliest wave first.
    pub wave: i64,
    /// The newest good attempt, unless the page has been gone since.
    pub newest: Option<i64>,
    pub newest_at: Option<Millis>,
    /// The same among the attempts that were rendered.
    pub rendered: Option<i64>,
    pub rendered_at: Option<Millis>,
    pub is_gone: bool,
    /// A refresh has failed since the newest good attempt.
    pub refresh_failed: bool,
}

impl PageState {
    /// The state after these conclusions, oldest first.
    pub fn after(conclusions: impl IntoIterator<Item = Conclusion>) -> PageState {
        let mut state = PageState::default();
        for conclusion in conclusions {
            state.apply(conclusion);
        }
        state
    }

    pub fn apply(&mut self, conclusion: Conclusion) {
        let Conclusion {
            attempt,
            at,
            wave,
            tier,
            verdict,
            is_gone,
            is_refresh,
        } = conclusion;
        self.last_attempt = Some(attempt);
        self.verdict = Some(verdict);
        self.tier = tier;
        self.tried_at = Some(at);
        if is_gone || !verdict.is_free() {
            self.checked_at = Some(at);
            self.wave = wave;
        }
        if verdict == Verdict::Good {
            self.newest = Some(attempt);
            self.newest_at = Some(at);
            if tier.is_some_and(Tier::renders) {
                self.rendered = Some(attempt);
                self.rendered_at = Some(at);
            }
            self.is_gone = false;
            self.refresh_failed = false;
        } else if is_gone {
            self.newest = None;
            self.newest_at = None;
            self.rendered = None;
            self.rendered_at = None;
            self.is_gone = true;
        } else if is_refresh && self.serves(tier.unwrap_or_default()) {
            self.refresh_failed = true;
        }
    }

    /// Whether the newest version serves this tier. A failure at one that it does not serve says nothing against it.
    fn serves(&self, tier: Tier) -> bool {
        !tier.renders() || self.rendered == self.newest
    }

    /// The state of a page whose attempts had no tier, once it is known that all were at this one.
    pub fn known_at(mut self, tier: Tier) -> PageState {
        self.tier = Some(tier);
        if tier.renders() {
            self.rendered = self.newest;
            self.rendered_at = self.newest_at;
        }
        self
    }

    /// The newest version that serves a request at this tier. Rendering is a floor, and the rest is only a way there.
    pub fn version_for(&self, tier: Tier) -> Option<Version> {
        if tier.renders() {
            return Some(Version {
                attempt: self.rendered?,
                at: self.rendered_at?,
            });
        }
        Some(Version {
            attempt: self.newest?,
            at: self.newest_at?,
        })
    }
}
