//! What pages are expected to cost when calls may climb.

use std::sync::Arc;

use super::ladder::Ladder;
use super::lessons::Lessons;
use crate::money::Quote;
use crate::name::Name;
use crate::request::Target;
use crate::tier::Tier;

/// From [`Client::estimator`](crate::Client::estimator).
#[derive(Debug)]
pub struct Estimator {
    ladder: Ladder,
    lessons: Arc<Lessons>,
}

/// What one page is expected to cost, leaving out what its site takes to learn.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Estimate {
    /// The account that is expected to serve it, or else the dearest.
    pub provider: Name,
    /// The tier that its site is known to need.
    pub tier: Option<Tier>,
    /// The price of that tier, or else the range from the cheapest tier to the dearest.
    pub quote: Quote,
}

impl Estimator {
    pub(crate) fn new(ladder: Ladder, lessons: Arc<Lessons>) -> Estimator {
        Estimator { ladder, lessons }
    }

    /// The estimate for the page at this URL.
    pub fn of(&self, target: &Target) -> Estimate {
        if let Some(step) = self.lessons.expected(target, &self.ladder) {
            return Estimate {
                provider: step.rung.provider.clone(),
                tier: Some(step.rung.tier),
                quote: step.quote,
            };
        }
        let cheapest = &self.ladder.0[0];
        let dearest = self.ladder.0.last().unwrap_or(cheapest);
        Estimate {
            provider: dearest.rung.provider.clone(),
            tier: None,
            quote: Quote {
                low: cheapest.quote.low,
                ..dearest.quote
            },
        }
    }
}
