//! The one loop that sends, retries, waits and books money, and the pure decisions that it follows.

mod call;
mod dispatcher;
mod examine;
pub(crate) mod judge;
mod plan;
pub(crate) mod retry;
mod state;

pub use call::{Attempt, Call, Clearance, Gate, Intent, Observer};
pub(crate) use dispatcher::{Dispatcher, Resend, read_download};
pub(crate) use examine::Examiner;
pub(crate) use plan::{Climbing, Plan, Purchase};
pub(crate) use state::CallState;
