//! What a run wants of a page, and what a row shows for it.

use surefetch::Tier;

use super::Millis;
use super::demand::{Demand, Role};
use super::page::{Attainment, PageState, Verdict, Version};
use super::record::Outcome;

/// What a page must be to count as `ok`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standard {
    pub tier: Tier,
    /// A version from before this moment is out of date.
    pub fresh_since: Millis,
}

/// What is going on with a page, as a reader of the job sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Resting,
    /// It is pending, or a live worker has it.
    Awaited,
    /// Its worker died with the request in flight, and no other has booked that yet.
    Interrupted,
}

/// Why a row is not `ok`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setback {
    Failure { attempt: i64, verdict: Verdict },
    Interrupted,
    NotReached,
}

/// What a row shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shown {
    pub outcome: Outcome,
    /// The attempt whose page and fields it has.
    pub version: Option<Version>,
    pub setback: Option<Setback>,
}

impl Standard {
    pub fn for_page(self, demand: Demand) -> Standard {
        Standard {
            tier: demand.own_tier.unwrap_or(self.tier),
            fresh_since: if demand.is_ever_due() {
                self.fresh_since
            } else {
                0
            },
        }
    }

    pub fn is_met(&self, page: &PageState) -> bool {
        let is_fresh = page
            .version_for(self.tier)
            .is_some_and(|version| version.at >= self.fresh_since);
        is_fresh && !page.refresh_failed
    }

    pub fn show(&self, page: &PageState, activity: Activity) -> Shown {
        let version = page.version_for(self.tier);
        if self.is_met(page) {
            return Shown {
                outcome: Outcome::Ok,
                version,
                setback: None,
            };
        }
        let setback = self.setback(page, activity);
        let outcome = match setback {
            _ if version.is_some() => Outcome::Stale,
            Setback::Interrupted
            | Setback::Failure {
                verdict: Verdict::Unconfirmed,
                ..
            } => Outcome::Unconfirmed,
            Setback::Failure { .. } => Outcome::Failed,
            Setback::NotReached => Outcome::Pending,
        };
        Shown {
            outcome,
            version,
            setback: Some(setback),
        }
    }

    fn setback(&self, page: &PageState, activity: Activity) -> Setback {
        match activity {
            Activity::Interrupted => return Setback::Interrupted,
            Activity::Awaited => return Setback::NotReached,
            Activity::Resting => {}
        }
        match (page.last_attempt, page.verdict) {
            (Some(attempt), Some(verdict)) if verdict != Verdict::Good && !self.is_due(page) => {
                Setback::Failure { attempt, verdict }
            }
            _ => Setback::NotReached,
        }
    }

    /// Whether all that is known of the page, good or bad, is out of date.
    fn is_due(&self, page: &PageState) -> bool {
        page.tried_at.is_some_and(|at| at < self.fresh_since)
    }
}

/// Why a run sends a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    First,
    Refresh,
    /// It has a good version, but not from a browser.
    Rendering,
    Retry,
    /// What it has falls short, and a dearer tier may do better.
    Climb,
}

impl Need {
    /// Whether a [`PaidFailure`] could make it void.
    pub fn may_have_failed_before(self) -> bool {
        matches!(self, Need::Retry | Need::Rendering)
    }
}

/// An attempt that failed and was charged. A page's state knows only its last attempt, which may be at another tier.
#[derive(Clone, Copy, Debug)]
pub struct PaidFailure {
    pub attempt: i64,
    pub at: Millis,
    pub tier: Tier,
}

/// What one command wants of the job's pages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Goal {
    pub standard: Standard,
    /// Pages that were last checked before this moment are due, however they have failed since.
    pub due_before: Option<Millis>,
    pub retries_refused: bool,
    /// Charged failures up to this attempt are bought again.
    pub retries_charged_through: i64,
    pub resends_unconfirmed: bool,
    /// How far pages may climb.
    pub ceiling: Option<Tier>,
}

impl Goal {
    pub fn need_or_climb(
        &self,
        page: &PageState,
        attainment: Attainment,
        demand: Demand,
        failures: &[PaidFailure],
    ) -> Option<Need> {
        let goal = Goal {
            standard: self.standard.for_page(demand),
            due_before: self.due_before.filter(|_| demand.is_ever_due()),
            ..*self
        };
        if demand.role == Role::Action {
            // An action's verdict is free only where its request cannot have reached the site.
            return goal
                .need(page)
                .filter(|_| page.verdict.is_none_or(Verdict::is_free));
        }
        goal.need(page)
            .filter(|need| goal.standing_failure(*need, failures).is_none())
            .or(goal.may_climb(page, attainment).then_some(Need::Climb))
    }

    /// The newest fresh failure at this tier or above, if it makes the need void. A climb skips such tiers by itself.
    pub fn standing_failure(&self, need: Need, failures: &[PaidFailure]) -> Option<i64> {
        if self.ceiling.is_some() || !need.may_have_failed_before() {
            return None;
        }
        let stands = |failure: &&PaidFailure| {
            failure.attempt > self.retries_charged_through
                && failure.at >= self.standard.fresh_since
                && failure.tier.covers(self.standard.tier)
        };
        failures
            .iter()
            .filter(stands)
            .map(|failure| failure.attempt)
            .max()
    }

    pub fn may_climb(&self, page: &PageState, attainment: Attainment) -> bool {
        let Some(ceiling) = self.ceiling else {
            return false;
        };
        if page.verdict == Some(Verdict::Unconfirmed) {
            return self.resends_unconfirmed && attainment.lacks_field;
        }
        if page.is_gone
            || attainment
                .climbed_to
                .is_some_and(|reached| reached.covers(ceiling))
        {
            return false;
        }
        match page.verdict {
            Some(Verdict::Good) => attainment.lacks_field,
            Some(Verdict::Charged | Verdict::Refused) => true,
            _ => false,
        }
    }

    pub fn need(&self, page: &PageState) -> Option<Need> {
        if self.standard.is_met(page) {
            return None;
        }
        let (Some(attempt), Some(verdict)) = (page.last_attempt, page.verdict) else {
            return Some(Need::First);
        };
        let is_too_old = page
            .checked_at
            .zip(self.due_before)
            .is_some_and(|(checked, cutoff)| checked < cutoff);
        if is_too_old || self.standard.is_due(page) {
            return Some(Need::Refresh);
        }
        let tier = self.standard.tier;
        // No tier brings back a page that the site says is gone.
        let failed_tier = if page.is_gone { None } else { page.tier };
        let is_retried = match verdict {
            Verdict::Good => return Some(Need::Rendering),
            Verdict::Transient => true,
            Verdict::Refused => {
                self.retries_refused || failed_tier.is_some_and(|failed| failed != tier)
            }
            Verdict::Charged => {
                attempt <= self.retries_charged_through
                    || failed_tier.is_some_and(|failed| !failed.covers(tier))
            }
            Verdict::Unconfirmed => self.resends_unconfirmed,
        };
        is_retried.then_some(Need::Retry)
    }
}

#[cfg(test)]
mod tests {
    use super::super::page::Conclusion;
    use super::*;

    /// Each word is a conclusion, at the times 1, 2, 3 and so on. `+r` and `+p` give its tier.
    fn page(history: &str) -> PageState {
        let mut state = PageState::default();
        for (at, word) in (1..).zip(history.split_whitespace()) {
            let (name, tier) = match word.split_once('+') {
                Some((name, "r")) => (name, Tier::Render),
                Some((name, _)) => (name, Tier::Premium),
                None => (word, Tier::Plain),
            };
            let verdict = match name {
                "good" => Verdict::Good,
                "503" => Verdict::Transient,
                "400" | "free404" => Verdict::Refused,
                "403" | "404" => Verdict::Charged,
                _ => Verdict::Unconfirmed,
            };
            let is_refresh = state.version_for(tier).is_some();
            state.apply(Conclusion {
                attempt: at,
                at,
                wave: at,
                tier: Some(tier),
                verdict,
                is_gone: name.ends_with("404"),
                is_refresh,
            });
        }
        state
    }

    fn at(tier: Tier, fresh_since: Millis) -> Goal {
        Goal {
            standard: Standard { tier, fresh_since },
            ..Goal::default()
        }
    }

    #[test]
    fn a_run_buys_what_is_missing_or_due_and_nothing_else() {
        use Need::*;
        use Tier::*;
        let plain = at(Plain, 0);
        for (history, goal, need) in [
            ("", plain, Some(First)),
            ("good", plain, None),
            ("good", at(Plain, 1), None),
            ("good", at(Plain, 2), Some(Refresh)),
            // A tier only says how to reach a page, but rendering is a floor.
            ("good", at(Premium, 0), None),
            ("good", at(Auto, 0), None),
            ("good+r", plain, None),
            ("good", at(Render, 0), Some(Rendering)),
            ("good+r good", at(RenderPremium, 0), None),
            ("good 403+r", plain, None),
            ("good+r good 503+r", plain, None),
            ("good+r 503+r", plain, Some(Retry)),
            ("good 403+r", at(Render, 0), None),
            // Failures.
            ("503", plain, Some(Retry)),
            ("400", plain, None),
            (
                "400",
                Goal {
                    retries_refused: true,
                    ..plain
                },
                Some(Retry),
            ),
            ("400", at(Premium, 0), Some(Retry)),
            (
                "403",
                Goal {
                    retries_refused: true,
                    ..plain
                },
                None,
            ),
            (
                "403",
                Goal {
                    retries_charged_through: 1,
                    ..plain
                },
                Some(Retry),
            ),
            (
                "403 403",
                Goal {
                    retries_charged_through: 1,
                    ..plain
                },
                None,
            ),
            ("403", at(Premium, 0), Some(Retry)),
            ("403+p", plain, None),
            ("404", at(Premium, 0), None),
            ("free404", at(Premium, 0), None),
            ("lost", at(Premium, 0), None),
            (
                "lost",
                Goal {
                    resends_unconfirmed: true,
                    ..plain
                },
                Some(Retry),
            ),
            // No failure freezes a page, and none is paid for twice in one run.
            ("good 404", at(Plain, 2), None),
            ("good 404", at(Plain, 3), Some(Refresh)),
            ("good lost", at(Plain, 2), None),
            ("good lost", at(Plain, 3), Some(Refresh)),
            ("good 400", at(Plain, 2), None),
            (
                "good 400",
                Goal {
                    due_before: Some(1),
                    ..at(Plain, 2)
                },
                None,
            ),
            (
                "good 400",
                Goal {
                    due_before: Some(2),
                    ..at(Plain, 2)
                },
                Some(Refresh),
            ),
            (
                "good free404",
                Goal {
                    due_before: Some(2),
                    ..at(Plain, 2)
                },
                None,
            ),
        ] {
            assert_eq!(goal.need(&page(history)), need, "{history} under {goal:?}");
        }
    }

    #[test]
    fn only_a_fresh_page_is_ok() {
        use Activity::*;
        for (history, fresh_since, activity, expected) in [
            ("", 0, Resting, "pending - unreached"),
            ("", 0, Interrupted, "unconfirmed - interrupted"),
            ("lost", 0, Resting, "unconfirmed - 1"),
            ("503", 0, Resting, "failed - 1"),
            ("503", 0, Awaited, "pending - unreached"),
            ("good good", 2, Resting, "ok 2 -"),
            ("good", 2, Resting, "stale 1 unreached"),
            ("good", 2, Interrupted, "stale 1 interrupted"),
            ("good 503", 2, Resting, "stale 1 2"),
            ("good 503", 0, Resting, "stale 1 2"),
            ("good 503", 3, Resting, "stale 1 unreached"),
            ("good 503 good", 2, Resting, "ok 3 -"),
            ("good+r 404", 2, Resting, "failed - 2"),
            ("good 404 503", 3, Resting, "failed - 3"),
            ("good 404 good", 3, Resting, "ok 3 -"),
        ] {
            let Shown {
                outcome,
                version,
                setback,
            } = at(Tier::Plain, fresh_since)
                .standard
                .show(&page(history), activity);
            let version = version.map_or("-".into(), |version| version.attempt.to_string());
            let setback = match setback {
                None => "-".into(),
                Some(Setback::Failure { attempt, .. }) => attempt.to_string(),
                Some(Setback::Interrupted) => "interrupted".into(),
                Some(Setback::NotReached) => "unreached".into(),
            };
            assert_eq!(
                format!("{} {version} {setback}", outcome.as_str()),
                expected,
                "{history}"
            );
        }
        let rendered = at(Tier::Render, 0).standard;
        assert_eq!(
            rendered.show(&page("good"), Resting).outcome,
            Outcome::Pending
        );
        assert_eq!(
            rendered.show(&page("good+r 404"), Resting).outcome,
            Outcome::Failed
        );
    }
}
