//! Surefetch for callers in other processes: an HTTP [`gateway`] and an [`mcp`] server, each in front of one client.

mod bought;
mod detached;
pub mod gateway;
pub mod mcp;
mod stash;
