//! How a crawl stands, beside its rows.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::record::Outcomes;

/// Why links were not followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// Their site's `robots.txt` has not been read.
    AwaitsRobots,
    /// The crawl has as many pages as it may.
    MaxPages,
    /// They are too many links away from a seed.
    MaxDepth,
    /// Their path has had too many queries that led to nothing new.
    QueryVariants,
    /// `robots.txt` disallows them.
    Robots,
    /// They lead to other sites. This counts hosts.
    OtherSite,
    /// They lead to images and other files. This counts kinds of file.
    File,
}

/// The links that were left out for one reason.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LeftOut {
    /// Why.
    pub reason: Reason,
    /// How many different ones.
    pub count: u64,
    /// One of them.
    pub example: String,
}

/// What a crawl has fetched for its links alone, and what it has left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CrawlStatus {
    /// The pages that have no record, `robots.txt` aside.
    pub listings: Outcomes,
    /// Those of them that failed or are stale, by code.
    pub listing_errors: BTreeMap<String, u64>,
    /// Those of them that the site says are gone.
    pub broken_links: u64,
    /// The `robots.txt` files that were sent for and never came.
    pub unconfirmed_robots: u64,
    /// The pages whose links could not be read, since they are too complex or are damaged.
    pub unreadable: u64,
    /// Links that differed from a known page's only in tracking parameters, their order or an anchor.
    pub folded: u64,
    /// URLs that a redirect showed to be a known page.
    pub redirected: u64,
    /// What was not followed.
    pub left_out: Vec<LeftOut>,
}

impl CrawlStatus {
    /// Whether every page that the rules lead to is known. A limit of the user's own is a part of the rules.
    pub fn is_whole(&self) -> bool {
        let awaits_robots = self
            .left_out
            .iter()
            .any(|links| links.reason == Reason::AwaitsRobots);
        let settled = self.listings.of(crate::Outcome::Ok) + self.broken_links;
        settled == self.listings.rows() && !awaits_robots && self.unreadable == 0
    }
}
