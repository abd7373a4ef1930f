//! Surefetch for callers in other processes: an HTTP [`gateway`] and an [`mcp`] server, each in front of one client.

mod answer;
mod bought;
mod detached;
pub mod gateway;
pub mod mcp;
mod refusal;
mod shared_gate;
mod stash;
pub mod zenrows;

pub use answer::{Answer, site_answer};
pub use bought::Delivery;
pub use detached::{Detached, Reuse, Unread};
