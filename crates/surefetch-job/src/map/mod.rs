//! A site's URLs, from its `robots.txt` and its sitemaps.
//!
//! Those files are bought like any other pages, a level at a time, in a job. So a map keeps its cap, survives a crash,
//! and can be read again with another pattern for free.

mod findings;
mod walk;

pub use findings::{SiteMap, UnreadFile};
pub use walk::MapSpec;
