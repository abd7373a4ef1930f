//! The rest of the ZenRows API: usage, prepared domains, Batch and Crawl.
//!
//! These calls take no slot, and run through the client's one retry loop under their own rules. Statuses are plain
//! strings and unknown members are kept in `other`, since ZenRows may add to both.
//!
//! Under a client's `max_spend`, work is refused unless its highest price fits. ZenRows reports no charge for it, so
//! that price then counts against the cap for as long as the client lives.

mod api;
pub mod batch;
mod cap;
pub mod crawl;
mod domains;
mod usage;
pub mod webhook;

pub use api::{Api, Other};
pub use domains::{Domain, DomainFailure};
pub use usage::Usage;
