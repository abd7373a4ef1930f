//! Following links: which ones are wanted, and which spellings name one page. The store keeps what has been found.

mod findings;
mod rules;
mod spelling;

pub use findings::{CrawlStatus, LeftOut, Reason};
pub use rules::Follow;
pub(crate) use rules::{Link, Origin, Rules};
pub(crate) use spelling::{Alias, site_of, without_tracking};
