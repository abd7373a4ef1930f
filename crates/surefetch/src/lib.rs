//! A client for paid scraping APIs. It retries only what is safe and free, never pays twice, keeps every paid slot
//! busy, accounts exactly and never shows a key.
//!
//! ```no_run
//! use surefetch::{Account, Client, Provider, Request};
//!
//! # async fn example() -> Result<(), surefetch::Error> {
//! let client = Client::builder(Account::from_env(Provider::ZENROWS)?).max_spend("5usd".parse()?).build()?;
//! let page = client.fetch(Request::get("https://shop.example/p/7").render()).await?;
//! println!("{} for {}", page.text(), page.receipt.charge);
//! # Ok(())
//! # }
//! ```
//!
//! - [`Client`] fetches one page, or many with [`Client::fetch_all`].
//! - A challenge or an empty shell is an error, by the [`PageCheck`]. [`Builder::escalate`] buys a dearer tier for it.
//! - [`Error`] says whose problem a failure is, what it cost and what to do next.
//! - [`zenrows`] covers the rest of that API: usage, prepared domains, Batch and Crawl.
//! - [`provider`] and [`transport`] are for adding a provider or a network layer of your own.
//! - [`Gate`] and [`money`] are for keeping a spend cap outside the process, as a job does.
//! - The `blocking` feature adds a client for programs without an async runtime.
//!
//! Each attempt and each call is a `tracing` event with the target `surefetch`.

mod attempt;
#[cfg(feature = "blocking")]
pub mod blocking;
mod client;
mod climb;
mod error;
mod limit;
mod memory;
pub mod money;
mod name;
mod page;
mod phrase;
pub mod provider;
mod request;
mod route;
mod setup;
mod tier;
pub mod transport;
pub mod zenrows;

pub use bytes::Bytes;
pub use http::{HeaderMap, HeaderName, Method};
pub use rust_decimal::Decimal;
pub use surefetch_page::{Body, PageCheck};
pub use tokio_util::sync::CancellationToken;

pub use attempt::{Attempt, Call, Clearance, Gate, Intent, Observer};
pub use client::{Builder, Client};
pub use climb::{Escalation, Estimate, Estimator, Lessons, Reopened, Shortfall, Tried};
pub use error::{Error, ErrorKind, ExtractFailure, Retry, code};
pub use limit::{Fleet, Load};
pub use memory::Hold;
pub use money::{Amount, Billing, Charge, Quote, Spend, Unit};
pub use name::Name;
pub use page::{Page, Receipt};
pub use phrase::{Phrase, Setting};
pub use provider::Provider;
pub use request::{
    Format, PageKey, PageOptions, Request, Target, Variant, is_hop_by_hop, parse_switch,
};
pub use route::{Account, SANDBOX};
pub use setup::Setup;
pub use tier::{BadTier, Tier};
pub use transport::Reach;
