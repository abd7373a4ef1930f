//! A caller's gate on a call that others may join.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use surefetch::{CancellationToken, Clearance, Error, Gate, Intent};

/// The gate keeps a call at its first caller's pace. A second caller may be the very reader that the gate waits for, or
/// may outstay the first, so the gate stands open once the call is joined.
pub(crate) struct SharedGate {
    pub first_callers: Arc<dyn Gate>,
    pub joined: CancellationToken,
}

impl Gate for SharedGate {
    fn admit(&self, intent: Intent) -> BoxFuture<'_, Result<Clearance, Error>> {
        if self.joined.is_cancelled() {
            return Box::pin(async { Ok(Clearance::Go(None)) });
        }
        self.first_callers.admit(intent)
    }

    fn reopened(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let reopening = self.first_callers.reopened();
            self.joined.run_until_cancelled(reopening).await;
        })
    }

    fn withdraw(&self) {
        self.first_callers.withdraw();
    }
}
