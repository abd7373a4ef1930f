//! What the loop is asked to send.

use std::sync::Arc;

use super::examine::Examiner;
use super::retry::Rules;
use crate::climb::Shortfall;
use crate::provider::{Prepared, Reply};
use crate::route::Route;
use crate::tier::Tier;
use crate::transport::Answer;

pub(crate) type Reader<'a> = &'a (dyn Fn(&Answer) -> Reply + Sync);

/// One request to one account, and the rules for it.
pub(crate) struct Plan<'a> {
    pub route: &'a Route,
    pub prepared: Prepared,
    pub read: Reader<'a>,
    pub rules: Rules,
    /// `None` for a call that buys no page, and so takes no slot and no money.
    pub purchase: Option<Purchase<'a>>,
}

pub(crate) struct Purchase<'a> {
    pub host: Arc<str>,
    pub tier: Tier,
    /// The tier, or that the page goes through extraction. It is for logs.
    pub mode: &'static str,
    pub expects_gone: bool,
    /// Another provider comes after this one.
    pub has_fallback: bool,
    /// It goes ahead although this provider is being skipped for the host.
    pub is_retrial: bool,
    /// `None` for a request that is no GET.
    pub examiner: Option<Examiner<'a>>,
    pub climbing: Option<Climbing<'a>>,
}

/// What is particular to one step of a call that may climb.
#[derive(Clone, Copy)]
pub(crate) struct Climbing<'a> {
    pub is_later_step: bool,
    /// A limit on the retries of a free block, for a step that is only a guess.
    pub retries_when_blocked: Option<u32>,
    pub excuses_walls: bool,
    pub excuses_lacks: bool,
    pub is_outdated: &'a (dyn Fn() -> bool + Sync),
}

impl Climbing<'_> {
    /// Whether the page will still climb, so that this attempt says nothing against its host.
    pub fn excuses(&self, shortfall: Shortfall) -> bool {
        if shortfall == Shortfall::Incomplete {
            self.excuses_lacks
        } else {
            self.excuses_walls
        }
    }
}

impl Plan<'_> {
    pub fn climbing(&self) -> Option<Climbing<'_>> {
        self.purchase.as_ref()?.climbing
    }

    pub fn host(&self) -> Option<&str> {
        self.purchase.as_ref().map(|purchase| &*purchase.host)
    }

    pub fn mode(&self) -> &'static str {
        self.purchase
            .as_ref()
            .map_or("api", |purchase| purchase.mode)
    }
}
