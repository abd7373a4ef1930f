//! What a map has found, and what it has left out.

use std::collections::{BTreeMap, HashSet};

use regex::Regex;
use serde::Serialize;
use surefetch::{PageKey, PageOptions, Spend, Target, Variant};
use surefetch_page::is_within;

use crate::crawl::site_of;
use crate::model::terms::Halt;

const OTHER_HOSTS_NAMED: usize = 20;

/// What a map came to.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SiteMap {
    /// The URLs that were given.
    pub urls: u64,
    /// The sitemaps that were read.
    pub sitemaps: u64,
    /// URLs that were left out, since they had been listed before.
    pub repeats: u64,
    /// Those that do not match the pattern.
    pub unmatched: u64,
    /// Those that are no web addresses.
    pub invalid: u64,
    /// Those on other sites.
    pub elsewhere: u64,
    /// The first hosts of those, each with its count.
    pub other_hosts: BTreeMap<String, u64>,
    /// The files that could not be read, or not to their end.
    pub unread: Vec<UnreadFile>,
    /// The sitemaps that lay past the limit on their number or their depth.
    pub past_the_limit: u64,
    /// Why it stopped early, if it did.
    pub halt: Option<Halt>,
    /// What counts against the cap.
    pub spend: Vec<Spend>,
}

/// A file that may list more URLs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct UnreadFile {
    /// Where it is.
    pub url: String,
    /// Why it could not be read.
    pub why: String,
}

impl SiteMap {
    /// Whether every sitemap that the site names has been read.
    pub fn is_whole(&self) -> bool {
        self.sitemaps > 0
            && self.unread.is_empty()
            && self.past_the_limit == 0
            && self.halt.is_none()
    }
}

/// Decides which of the listed URLs are given.
pub(super) struct Sieve {
    domains: Vec<String>,
    pattern: Option<Regex>,
    variant: Variant,
    seen: HashSet<PageKey>,
}

impl Sieve {
    pub fn new(pattern: Option<Regex>) -> Sieve {
        Sieve {
            domains: Vec::new(),
            pattern,
            variant: Variant::of(&PageOptions::default()),
            seen: HashSet::new(),
        }
    }

    /// Counts this host as the site's, with or without `www`, and its subdomains too.
    pub fn add_host(&mut self, host: &str) {
        self.domains.push(site_of(host).into());
    }

    /// Counts the URL in the map, as given or as left out.
    pub fn passes(&mut self, url: &str, map: &mut SiteMap) -> bool {
        let Ok(target) = Target::parse(url) else {
            map.invalid += 1;
            return false;
        };
        if !self
            .domains
            .iter()
            .any(|domain| is_within(target.host(), domain))
        {
            map.elsewhere += 1;
            if map.other_hosts.len() < OTHER_HOSTS_NAMED
                || map.other_hosts.contains_key(target.host())
            {
                *map.other_hosts.entry(target.host().into()).or_default() += 1;
            }
            return false;
        }
        if self
            .pattern
            .as_ref()
            .is_some_and(|pattern| !pattern.is_match(url))
        {
            map.unmatched += 1;
            return false;
        }
        if !self.seen.insert(self.variant.key(&target)) {
            map.repeats += 1;
            return false;
        }
        map.urls += 1;
        true
    }
}
