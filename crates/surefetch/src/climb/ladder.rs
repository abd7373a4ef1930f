//! The ways to get one page, cheapest first.

use std::sync::Arc;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::money::{Charge, Quote};
use crate::name::Name;
use crate::request::Request;
use crate::route::Route;
use crate::tier::Tier;
use crate::transport::Outgoing;

/// Why an answer is not enough, where a dearer tier might do better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// The site turned the request away. Another address may help.
    Blocked,
    /// The page is an empty shell. A browser may help.
    Empty,
    /// The page looks sound, but lacks something that is required.
    Incomplete,
}

/// A tier that has been tried for a page. It is not bought again.
#[derive(Clone, Debug)]
pub struct Tried {
    /// The account's name.
    pub provider: Name,
    /// The tier that was asked for.
    pub tier: Tier,
    /// What it cost, which tells the tier that an auto mode ended at.
    pub charge: Charge,
    /// `None` if no other tier would help.
    pub shortfall: Option<Shortfall>,
}

/// One tier at one account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rung {
    pub provider: Name,
    pub tier: Tier,
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub rung: Rung,
    /// Its account's place in the failover order.
    pub route: usize,
    pub quote: Quote,
    /// Its least price in credits, or the usual one for its tier where the provider lists none.
    pub price: u32,
}

impl Step {
    pub fn is_auto(&self) -> bool {
        self.rung.tier == Tier::Auto
    }
}

/// An auto mode comes after the tier that it starts with, and otherwise the order is by price and then by failover.
#[derive(Debug)]
pub(crate) struct Ladder(pub Vec<Step>);

impl Ladder {
    /// It starts at the request's own tier. It fails if no provider can serve that.
    pub fn of(request: &Request, routes: &[Arc<Route>], ceiling: Tier) -> Result<Ladder, Error> {
        let floor = request.options.tier();
        let mut steps = Vec::new();
        let mut refusal = None;
        for (number, route) in routes.iter().enumerate() {
            let mut sent: Vec<(Outgoing, Step)> = Vec::new();
            for tier in Tier::ALL {
                if tier != floor && !is_above(tier, floor, ceiling, route) {
                    continue;
                }
                let prepared = match route.prepare(&request.at_tier(tier)) {
                    Ok(prepared) => prepared,
                    Err(error) => {
                        refusal = refusal.or((tier == floor).then_some(error));
                        continue;
                    }
                };
                // Where a provider always renders, two tiers are one request.
                sent.retain(|(other, _)| !other.is_same_as(&prepared.outgoing));
                let listed = prepared
                    .quote
                    .low
                    .credits
                    .and_then(|credits| credits.try_into().ok());
                let rung = Rung {
                    provider: route.account.name.clone(),
                    tier,
                };
                let price = listed.unwrap_or(tier.usual_price());
                sent.push((
                    prepared.outgoing,
                    Step {
                        rung,
                        route: number,
                        quote: prepared.quote,
                        price,
                    },
                ));
            }
            steps.extend(sent.into_iter().map(|(_, step)| step));
        }
        steps.sort_by_key(|step| step.price);
        match refusal {
            Some(refusal) if steps.is_empty() => Err(refusal),
            _ => Ok(Ladder(steps)),
        }
    }

    pub fn position(&self, rung: &Rung) -> Option<usize> {
        self.0.iter().position(|step| step.rung == *rung)
    }

    /// The fixed tier that an auto mode charged for.
    pub fn billed_as(&self, provider: &Name, charge: Charge) -> Option<&Step> {
        let mut fixed = self
            .0
            .iter()
            .filter(|step| step.rung.provider == *provider && !step.is_auto());
        fixed.find(|step| charge.credits == Some(Decimal::from(step.price)))
    }

    /// Whether a try has done all that this step would.
    pub fn makes_needless(&self, tried: &Tried, step: &Step) -> bool {
        if tried.provider != step.rung.provider {
            return false;
        }
        if tried.tier != Tier::Auto {
            return tried.tier.covers(step.rung.tier);
        }
        match self.billed_as(&tried.provider, tried.charge) {
            Some(billed) => step.price <= billed.price,
            // One that gave up for free has been through every tier.
            None => !tried.charge.may_cost() || tried.tier.covers(step.rung.tier),
        }
    }
}

fn is_above(tier: Tier, floor: Tier, ceiling: Tier, route: &Route) -> bool {
    match (tier, floor) {
        (Tier::Auto, Tier::Plain) => {
            ceiling == Tier::RenderPremium && route.account.provider.protocol.has_auto_mode()
        }
        (Tier::Auto | Tier::Plain, _) => false,
        _ => {
            (floor == Tier::Auto || tier.covers(floor))
                && tier.usual_price() <= ceiling.usual_price()
        }
    }
}
