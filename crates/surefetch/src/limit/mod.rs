//! One account's slots: how many there are, and who gets the next.

mod health;
mod hosts;
mod pace;
mod queue;
mod window;

pub(crate) use health::{Loss, Sign};
pub(crate) use hosts::Ticket;
pub use pace::Rates;
pub(crate) use queue::{AccountSignal, Limits, Queue, Signs, Slot};
pub use queue::{Fleet, Load};
pub use window::Capacity;

/// Why no request may leave now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wait {
    /// Until a request ends or another is queued.
    ForChange,
    Until(tokio::time::Instant),
}
