//! Escalation: buying a dearer tier for a page that a cheaper one did not bring, and learning each site's cheapest.
//!
//! This only chooses what to buy next. Each purchase goes through the one loop.

mod choose;
mod climber;
mod estimate;
mod ladder;
mod lesson;
mod lessons;
mod place;

use std::sync::Arc;

pub(crate) use choose::Climb;
pub(crate) use climber::{Climber, Move};
pub use estimate::{Estimate, Estimator};
pub(crate) use ladder::Ladder;
pub use ladder::{Shortfall, Tried};
pub use lessons::{Lessons, Reopened};

use crate::tier::Tier;

/// How far calls may climb, and what they have learnt. Clones learn together.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Escalation {
    /// The dearest tier that may be bought.
    pub ceiling: Tier,
    /// What is known of each host.
    pub lessons: Arc<Lessons>,
}

impl Escalation {
    /// Nothing is known yet. [`Tier::Auto`] stands for every tier, as [`Tier::RenderPremium`] does.
    pub fn up_to(ceiling: Tier) -> Escalation {
        let ceiling = if ceiling == Tier::Auto {
            Tier::RenderPremium
        } else {
            ceiling
        };
        Escalation {
            ceiling,
            lessons: Arc::default(),
        }
    }
}
