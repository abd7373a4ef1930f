//! What an owner of many calls, such as a job or a gateway, can set for each.
//!
//! A call is one request for a page. It makes one or more attempts, each of which is one request to a provider.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use surefetch_page::PageCheck;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::climb::{Escalation, Shortfall, Tried};
use crate::error::Error;
use crate::limit::{Fleet, Load};
use crate::money::{Charge, Delivered, Quote};
use crate::page::{Page, Receipt};
use crate::tier::Tier;

/// Settings for [`Client::fetch_with`](crate::Client::fetch_with).
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Call {
    /// A busy account puts the request back in the queue, spending neither retries nor budget.
    pub bulk: bool,
    /// Calls with different numbers here take fair turns.
    pub caller: u64,
    /// Once cancelled, nothing more is sent. Unlike dropping the call, it lets an attempt in flight bring its page.
    pub stop: CancellationToken,
    /// A deadline for this call, besides the client's.
    pub deadline: Option<Instant>,
    /// When the batch that this call belongs to began. An account or a host that was paused since then is not asked
    /// again, and the call waits out an outage.
    pub since: Option<Instant>,
    /// The page was gone last time, so another 404 says nothing against its host.
    pub expects_gone: bool,
    /// What makes a page good, in place of the client's check.
    pub check: Option<Arc<PageCheck>>,
    /// How far it may climb, in place of the client's setting.
    pub escalation: Option<Escalation>,
    /// It does not climb, whatever the client's setting.
    pub stays_at_its_tier: bool,
    /// What earlier calls have bought of this page. A call that may climb goes on from there.
    pub tried: Vec<Tried>,
    /// Decides whether each attempt may leave.
    pub gate: Option<Arc<dyn Gate>>,
    /// Is told how each attempt went.
    pub observer: Option<Arc<dyn Observer>>,
}

/// Has the last word before an attempt leaves.
pub trait Gate: Send + Sync {
    /// Decides on an attempt that holds a slot, so it should not wait for anything that needs one. An error ends the
    /// call with nothing more sent.
    fn admit(&self, intent: Intent) -> BoxFuture<'_, Result<Clearance, Error>>;

    /// After [`Clearance::Later`], the call waits for this with no slot, and then queues again.
    fn reopened(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// The attempt that was cleared did not leave after all.
    fn withdraw(&self) {}
}

/// An attempt that holds a slot and is about to leave.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Intent {
    /// The account's name, and its limit as learnt so far.
    pub load: Load,
    /// The tier that is asked for.
    pub tier: Tier,
    /// Another tier has fallen short for this page.
    pub is_climb: bool,
    /// It is a retry or a climb. A gate that only sets the pace lets it go, since the call has a time budget, and other
    /// calls may be waiting for what it learns.
    pub is_under_way: bool,
    /// What the attempt may cost.
    pub quote: Quote,
}

/// A [`Gate`]'s answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clearance {
    /// Send it. A gate that shares the account among processes says so.
    Go(Option<Fleet>),
    /// Give the slot back, and wait for [`Gate::reopened`].
    Later,
}

/// Follows a call's attempts, to keep a journal or metrics. Its methods must not block.
pub trait Observer: Send + Sync {
    /// An attempt has ended. Its slot is freed only after this, so a journal hears of it before its successor.
    fn attempt_ended(&self, _attempt: Attempt<'_>) {}

    /// The call holds no slot and waits this long to retry.
    fn waiting(&self, _wait: Duration) {}
}

/// An attempt that has ended.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Attempt<'a> {
    /// What this attempt alone cost.
    pub charge: Charge,
    /// How long this attempt alone took.
    pub took: Duration,
    /// What it brought, as the books see it.
    pub delivered: Delivered,
    /// What a dearer tier might mend.
    pub shortfall: Option<Shortfall>,
    /// The receipt for the call so far.
    pub receipt: &'a Receipt,
    /// What came of it.
    pub result: Result<&'a Page, &'a Error>,
}
