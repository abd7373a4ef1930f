//! What is known of one host, and of each kind of path on it. Pure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ladder::{Ladder, Rung, Shortfall, Step};

/// Further kinds of path share one place.
const MOST_PLACES: usize = 16;
const OTHER_PLACES: &str = "*";

/// Of each thousand credits that good pages cost, this many go on trying cheaper tiers.
const TRIAL_BUDGET: u32 = 15;
/// Misses in a row after which the tier is given up. It doubles whenever the place goes back to a cheaper one.
const FIRST_PATIENCE: u32 = 3;
const MOST_PATIENCE: u32 = 12;
/// A few products in a row may well be sold out.
const PATIENCE_WITH_FIELDS: u32 = 5;

/// Once climbs have stopped, one more is made after this many pages, then after eight times as many, and so on.
const PAGES_BEFORE_ANOTHER_CLIMB: u64 = 32;

/// The climbs that brought nothing, since the last that did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Futility {
    pub failed: u32,
    /// The pages that did not climb, since the last that did.
    pub passed_over: u64,
}

impl Futility {
    pub fn allows(&self, most: u32, scouts: u32) -> bool {
        let Some(beyond) = self.failed.checked_sub(most) else {
            return self.failed + scouts < most;
        };
        scouts == 0
            && self.passed_over
                >= PAGES_BEFORE_ANOTHER_CLIMB.saturating_mul(8u64.saturating_pow(beyond))
    }
}

/// A wrong selector says nothing about a wall, so the two are counted apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Futilities {
    pub walls: Futility,
    pub fields: Futility,
}

impl Futilities {
    pub fn lower_to(&mut self, most: u32) {
        for futility in [&mut self.walls, &mut self.fields] {
            futility.failed = futility.failed.min(most);
        }
    }

    pub fn of(&mut self, shortfall: Shortfall) -> &mut Futility {
        match shortfall {
            Shortfall::Blocked | Shortfall::Empty => &mut self.walls,
            Shortfall::Incomplete => &mut self.fields,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct HostLesson {
    pub places: BTreeMap<String, Lesson>,
    /// The rung that last brought a page which a cheaper one had not, at any of its places.
    pub last_rescue: Option<Rung>,
    pub futility: Futilities,
}

impl HostLesson {
    pub fn place_for(&self, kind: String) -> String {
        if self.places.len() < MOST_PLACES || self.places.contains_key(&kind) {
            kind
        } else {
            OTHER_PLACES.into()
        }
    }
}

/// What is known of one place: a kind of path on one host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Lesson {
    /// Where its pages begin. While there is none, only a few go at a time.
    pub start: Option<Rung>,
    /// What a good page last cost there.
    pub price: u32,
    /// The start has brought a page with everything that was required.
    pub is_proven: bool,
    /// Where a page goes that the start does not bring.
    pub rescue: Option<Rung>,
    /// The rungs that have had their chance.
    pub tested: Vec<Rung>,
    pub futility: Futilities,
    /// Its walls cost nothing, so that any number of pages may run into them.
    pub has_free_walls: bool,
    /// A page has gone without a tier that was still open to it.
    pub has_held_back: bool,
    misses: u32,
    rescue_misses: u32,
    descents: u32,
    /// Thousandths of a credit, saved up for the next trial of a cheaper rung.
    savings: u32,
    trials: usize,
}

impl Lesson {
    pub fn note_tested(&mut self, rung: &Rung) {
        if !self.tested.contains(rung) {
            self.tested.push(rung.clone());
        }
    }

    /// One of the `cheaper` steps that the next page should try first: at once if it never was, and else in turn.
    pub fn take_trial<'a>(&mut self, cheaper: &[&'a Step]) -> Option<&'a Step> {
        if let Some(untested) = cheaper
            .iter()
            .find(|step| !self.tested.contains(&step.rung))
        {
            return Some(untested);
        }
        let next = cheaper.get(self.trials.checked_rem(cheaper.len())?)?;
        self.savings = self.savings.checked_sub(next.price.max(1) * 1000)?;
        self.trials += 1;
        Some(next)
    }

    /// A page has come whole, for `price`. `is_rescue` says that another rung had failed for it.
    pub fn note_success(&mut self, ladder: &Ladder, step: &Step, price: u32, is_rescue: bool) {
        let start = self.start.as_ref().and_then(|start| ladder.position(start));
        let is_cheaper = match start {
            Some(start) if ladder.0[start].is_auto() => {
                price < self.price || step.price == ladder.0[0].price
            }
            Some(start) => !step.is_auto() && ladder.position(&step.rung) < Some(start),
            None => false,
        };
        if self.start.as_ref() == Some(&step.rung) {
            self.misses = 0;
            self.is_proven = true;
            self.price = price;
            // An auto mode tries the cheaper tiers by itself.
            if !step.is_auto() {
                self.savings = self
                    .savings
                    .saturating_add(price * TRIAL_BUDGET)
                    .min(price * 1000);
            }
        } else if start.is_none() || !self.is_proven {
            self.move_to(step.rung.clone(), price);
        } else if is_cheaper && !(is_rescue && self.price < price) {
            let dearer = self.start.take();
            self.move_to(step.rung.clone(), price);
            self.rescue = dearer;
            self.descents += 1;
            // What has made this tier work may have made cheaper ones work too.
            self.tested = vec![step.rung.clone()];
        } else if is_rescue {
            self.rescue = Some(step.rung.clone());
            self.rescue_misses = 0;
            if self.misses >= self.patience() {
                self.move_to(step.rung.clone(), price);
            }
        }
    }

    pub fn note_miss(&mut self, rung: &Rung, shortfall: Shortfall) {
        if self.rescue.as_ref() == Some(rung) {
            self.rescue_misses += 1;
            if self.rescue_misses >= FIRST_PATIENCE {
                self.rescue = None;
            }
        }
        if self.start.as_ref() != Some(rung) {
            return;
        }
        self.misses += 1;
        let has_changed = match shortfall {
            Shortfall::Incomplete => {
                self.is_proven && self.misses >= self.patience().max(PATIENCE_WITH_FIELDS)
            }
            Shortfall::Blocked | Shortfall::Empty => self.misses >= self.patience(),
        };
        if has_changed && self.rescue.is_none() {
            *self = Lesson {
                descents: self.descents,
                has_held_back: self.has_held_back,
                tested: vec![rung.clone()],
                ..Lesson::default()
            };
        }
    }

    fn patience(&self) -> u32 {
        FIRST_PATIENCE
            .saturating_mul(2u32.saturating_pow(self.descents))
            .min(MOST_PATIENCE)
    }

    fn move_to(&mut self, start: Rung, price: u32) {
        self.start = Some(start);
        self.price = price;
        self.is_proven = true;
        self.rescue = None;
        self.misses = 0;
        self.rescue_misses = 0;
    }
}
