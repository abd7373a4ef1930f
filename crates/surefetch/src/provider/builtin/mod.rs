//! One file for each built-in provider.

pub(super) mod brightdata;
pub(super) mod direct;
pub(super) mod firecrawl;
pub(super) mod oxylabs;
pub(super) mod scraperapi;
pub(super) mod scrapfly;
pub(super) mod scrapingbee;
mod shared;
pub(super) mod web_bypass;
pub(crate) mod zenrows;
pub(super) mod zyte;
