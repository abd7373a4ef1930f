//! What an owner of many calls, such as a job or a gateway, can set for each.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{Charge, Error, Page, Quote};

/// Settings for [`Client::fetch_with`](crate::Client::fetch_with).
#[derive(Clone, Default)]
pub struct Call {
    /// A busy account puts the request back in the queue, spending neither retries nor budget.
    pub bulk: bool,
    /// Calls with different numbers here take fair turns.
    pub caller: u64,
    /// Once cancelled, nothing more is sent. Unlike dropping the call, it lets a try in flight bring back its page.
    pub stop: CancellationToken,
    /// A deadline for this call, besides the client's.
    pub deadline: Option<Instant>,
    /// When the batch that this call belongs to began. An account that failed since then is not asked again.
    pub since: Option<Instant>,
    /// Is told of each try.
    pub watcher: Option<Arc<dyn Watcher>>,
}

/// A try that holds a slot and is about to leave.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Intent {
    /// The account's name.
    pub provider: &'static str,
    /// What the try may cost.
    pub quote: Quote,
    /// The account's concurrency limit, as learnt so far.
    pub limit: usize,
}

/// A try that has ended. The receipt in `result` covers the call so far.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Try<'a> {
    /// What this try alone cost.
    pub charge: Charge,
    /// How long this try alone took.
    pub took: Duration,
    /// What came of it.
    pub result: Result<&'a Page, &'a Error>,
}

/// Follows a call's tries, to keep a journal or metrics.
pub trait Watcher: Send + Sync {
    /// The try leaves only after this returns. An error ends the call with nothing more sent.
    fn sending(&self, _intent: Intent) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }

    /// The try that `sending` allowed did not leave after all.
    fn withdrawn(&self) {}

    /// Called before the slot is freed, so a journal always hears of a try's end before its successor's start.
    fn settled(&self, _ended: Try<'_>) {}

    /// The call holds no slot and waits this long to retry.
    fn waiting(&self, _wait: Duration) {}
}
