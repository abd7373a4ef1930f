//! A caller's gate on a call that others may join.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use surefetch::{Call, CancellationToken, Clearance, Error, Gate, Intent};

/// The gate keeps a call at its first caller's pace. Another caller may be the very reader that the gate waits for, or may
/// outstay the first, so the gate stands open once such a caller needs the call to go on.
pub(crate) struct SharedGate {
    first_callers: Arc<dyn Gate>,
    opened: CancellationToken,
}

impl SharedGate {
    pub fn new(first_callers: Arc<dyn Gate>) -> SharedGate {
        SharedGate {
            first_callers,
            opened: CancellationToken::new(),
        }
    }

    /// A call that waits behind the same gate, as a repeat in one batch does, is no reason to open it.
    pub fn open_for(&self, other: &Call) {
        let waits_alike = |gate| Arc::ptr_eq(gate, &self.first_callers);
        if !other.gate.as_ref().is_some_and(waits_alike) {
            self.opened.cancel();
        }
    }
}

impl Gate for SharedGate {
    fn admit(&self, intent: Intent) -> BoxFuture<'_, Result<Clearance, Error>> {
        if self.opened.is_cancelled() {
            return Box::pin(async { Ok(Clearance::Go(None)) });
        }
        self.first_callers.admit(intent)
    }

    fn reopened(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let reopening = self.first_callers.reopened();
            self.opened.run_until_cancelled(reopening).await;
        })
    }

    fn withdraw(&self) {
        self.first_callers.withdraw();
    }
}
