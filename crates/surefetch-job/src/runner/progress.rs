//! What a runner shares with whoever started it.

use std::sync::Arc;

use parking_lot::Mutex;
use surefetch::{CancellationToken, Spend};

/// How far this worker has come.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// Pages that were pending when it began.
    pub total: u64,
    /// Pages that it fetched.
    pub fetched: u64,
    /// Pages that it could not.
    pub failed: u64,
    /// Requests that it sent.
    pub requests: u64,
    /// What counts against the cap: the spend of all workers, in this period or else in all runs.
    pub spend: Vec<Spend>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Switches {
    pub stop: CancellationToken,
    pub abort: CancellationToken,
    pub progress: Arc<Mutex<Progress>>,
}
