//! One page's climb so far, and the step that its own verdicts suggest. Pure.

use super::ladder::{Ladder, Rung, Shortfall, Step, Tried};
use crate::name::Name;

#[derive(Debug)]
pub(crate) struct Climb {
    pub ladder: Ladder,
    pub tried: Vec<Tried>,
    /// The accounts that cannot serve it just now.
    pub closed: Vec<Name>,
    /// The steps that their provider has refused for free.
    pub refused: Vec<Rung>,
    /// The last tier brought the same text as the one before it.
    pub brought_the_same: bool,
}

impl Climb {
    pub fn shortfall(&self) -> Option<Shortfall> {
        self.tried.last()?.shortfall
    }

    pub fn has_rendered(&self) -> bool {
        self.tried.iter().any(|tried| tried.tier.renders())
    }

    /// The steps that could still help, cheapest first.
    pub fn open_steps(&self) -> impl Iterator<Item = &Step> {
        let mut empty = self
            .tried
            .iter()
            .filter(|tried| tried.shortfall == Some(Shortfall::Empty));
        let needs_a_browser = empty.next_back().is_some_and(|last| !last.tier.renders());
        self.ladder.0.iter().filter(move |step| {
            let is_needless = self
                .tried
                .iter()
                .any(|tried| self.ladder.makes_needless(tried, step));
            // An auto mode sees walls, and not what a page lacks.
            let is_blind = step.is_auto() && self.shortfall() == Some(Shortfall::Incomplete);
            !is_needless
                && !is_blind
                && !self.refused.contains(&step.rung)
                && !self.closed.contains(&step.rung.provider)
                && (step.rung.tier.renders() || !needs_a_browser)
        })
    }

    /// This rung if it is open. If only its account is closed, the same tier elsewhere stands in.
    pub fn open_step(&self, rung: Option<&Rung>) -> Option<&Step> {
        let rung = rung?;
        if self.closed.contains(&rung.provider) {
            return self
                .open_steps()
                .find(|step| step.rung.tier.covers(rung.tier));
        }
        self.open_steps().find(|step| step.rung == *rung)
    }

    /// The auto mode of this step's account, if it is open.
    pub fn auto_beside(&self, step: &Step) -> Option<&Step> {
        self.open_steps()
            .find(|auto| auto.is_auto() && auto.route == step.route)
    }

    /// A challenge suggests another address, and a shell or a missing field a browser.
    pub fn suggested_step(&self) -> Option<&Step> {
        let mut fixed = self.open_steps().filter(|step| !step.is_auto());
        let Some(step) = self
            .open_steps()
            .find(|step| !step.is_auto() && self.suits(step))
        else {
            return fixed.next();
        };
        // With several tiers to go, an auto mode bills only the one that works.
        let has_choice = fixed.filter(|other| other.route == step.route).count() > 1;
        match self.auto_beside(step) {
            Some(auto) if has_choice && self.has_tried(step) => Some(auto),
            _ => Some(step),
        }
    }

    pub fn suits(&self, step: &Step) -> bool {
        let Some(last) = self.tried.last() else {
            return true;
        };
        let tier = step.rung.tier;
        match last.shortfall {
            Some(Shortfall::Blocked) => {
                tier.is_premium() || step.is_auto() || !self.has_tried(step)
            }
            // What is empty in a browser too is being kept from this address.
            Some(Shortfall::Empty) if last.tier.renders() => tier.is_premium(),
            _ => tier.renders() && (tier.is_premium() || !last.tier.is_premium()),
        }
    }

    fn has_tried(&self, step: &Step) -> bool {
        self.tried
            .iter()
            .any(|tried| tried.provider == step.rung.provider)
    }
}
