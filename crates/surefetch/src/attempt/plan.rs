//! What the loop is asked to send.

use std::sync::Arc;

use super::retry::Rules;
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
    pub purchase: Option<Purchase>,
}

pub(crate) struct Purchase {
    pub host: Arc<str>,
    pub tier: Tier,
    /// The tier, or that the page goes through extraction. It is for logs.
    pub mode: &'static str,
    pub expects_gone: bool,
    /// Another provider comes after this one.
    pub has_fallback: bool,
    /// It goes ahead although this provider is being skipped for the host.
    pub is_retrial: bool,
}

impl Plan<'_> {
    pub fn host(&self) -> Option<&str> {
        self.purchase.as_ref().map(|purchase| &*purchase.host)
    }

    pub fn mode(&self) -> &'static str {
        self.purchase
            .as_ref()
            .map_or("api", |purchase| purchase.mode)
    }
}
