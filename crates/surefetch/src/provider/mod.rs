//! Providers, and what you need to add one.
//!
//! Implement [`Protocol`], and wrap it with [`Provider::new`]. The client's retries, slots, spend cap and failover then
//! apply to it as to the built-in ones. See the example `own_provider`.

mod binary;
pub(crate) mod builtin;
mod handle;
mod json;
mod protocol;
mod query;
mod reply;

pub use binary::looks_binary;
pub use handle::Provider;
pub use json::{Envelope, Json};
pub use protocol::{
    Concurrency, Endpoint, Prepared, Protocol, check_format, check_method, unsupported,
};
pub use query::Query;
pub(crate) use query::encode;
pub(crate) use reply::made_content_type;
pub use reply::{Complaint, Link, Reply};

pub use crate::limit::{Capacity, Rates};
pub use crate::transport::{Answer, Outgoing};
