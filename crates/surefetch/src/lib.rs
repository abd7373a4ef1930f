//! A client for paid scraping APIs. It retries only what is safe and free, never pays twice, keeps every paid slot
//! busy, accounts exactly and never shows a key.
//!
//! ```no_run
//! use surefetch::{Account, Client, Provider, Request};
//!
//! # async fn example() -> Result<(), surefetch::Error> {
//! let client = Client::builder(Account::from_env(Provider::ZENROWS)?).max_spend("5usd".parse()?).build()?;
//! let page = client.fetch(Request::get("https://shop.example/p/7").render()).await?;
//! println!("{} bytes for {}", page.body.bytes.len(), page.receipt.charge);
//! # Ok(())
//! # }
//! ```
//!
//! - [`Client`] fetches one page, or many with [`Client::fetch_all`].
//! - [`Error`] says whose problem a failure is, and what it cost.
//! - [`zenrows`] covers the rest of that API: usage, prepared domains, Batch and Crawl.
//! - The `blocking` feature adds a client for programs without an async runtime.
//!
//! Each try and each result is a `tracing` event with the target `surefetch`.

#[cfg(feature = "blocking")]
pub mod blocking;
mod client;
mod error;
mod limit;
mod money;
mod page;
mod provider;
mod request;
mod retry;
mod transport;
pub mod zenrows;

pub use bytes::Bytes;
pub use http::Method;
pub use rust_decimal::Decimal;
pub use tokio_util::sync::CancellationToken;

pub use client::{Account, Builder, Call, Client, Intent, Try, Watcher};
pub use error::{Error, ErrorKind, ExtractFailure};
pub use limit::Load;
pub use money::{Admission, Amount, Books, Charge, Quote, Spend, Total, Unit};
pub use page::{Body, Page, Receipt};
pub use provider::Provider;
pub use request::{Format, PageOptions, Request, host_of, is_hop_by_hop, parse_url};
pub use transport::Reach;
