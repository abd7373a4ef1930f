//! What a crawl has left out, and why.

use surefetch_job::{CrawlStatus, LeftOut, Outcome, Reason};

use super::commonest;
use crate::console::count;

const URL_CHARS_SHOWN: usize = 100;

pub fn describe(crawl: &CrawlStatus, rows: u64) -> Vec<String> {
    let mut lines = Vec::new();
    let listings = crawl.listings;
    if listings.rows() > 0 {
        lines.push(format!(
            "{} with no record, for their links: {listings}.",
            count(listings.rows(), "page")
        ));
    }
    if crawl.broken_links > 0 {
        lines.push(format!(
            "  {} led to a page that is gone.",
            count(crawl.broken_links, "link")
        ));
    }
    if has_failed_listings(crawl) {
        lines.push(format!(
            "  Links on those that failed ({}) are missing.",
            commonest(&crawl.listing_errors)
        ));
    }
    if has_unconfirmed_listings(crawl) {
        lines.push("  Links are missing, since pages that lead on are unconfirmed.".into());
    }
    if crawl.unreadable > 0 {
        lines.push(format!(
            "The links of {} could not be read: too complex, or damaged.",
            count(crawl.unreadable, "page")
        ));
    }
    if crawl.folded + crawl.redirected > 0 {
        lines.push(format!(
            "Taken for known pages: {} with an anchor or a tracker, and {}.",
            count(crawl.folded, "link"),
            count(crawl.redirected, "redirect")
        ));
    }
    lines.extend(crawl.left_out.iter().map(describe_left_out));
    if rows == 0 && crawl.is_whole() {
        lines.push("No page got a record.".into());
    }
    lines
}

pub fn has_failed_listings(crawl: &CrawlStatus) -> bool {
    crawl.listings.of(Outcome::Failed) + crawl.listings.of(Outcome::Stale) > crawl.broken_links
}

pub fn has_unconfirmed_listings(crawl: &CrawlStatus) -> bool {
    crawl.listings.of(Outcome::Unconfirmed) + crawl.unconfirmed_robots > 0
}

fn describe_left_out(links: &LeftOut) -> String {
    let some = count(links.count, "link");
    let what = match links.reason {
        Reason::AwaitsRobots => format!("{some} whose robots.txt has not been read"),
        Reason::MaxPages => format!("{some} past --max-pages"),
        Reason::MaxDepth => format!("{some} past --max-depth"),
        Reason::QueryVariants => {
            format!("{some} to more queries of a path that led nowhere new, which no --match names")
        }
        Reason::Robots => format!("{some} that robots.txt disallows"),
        Reason::File => format!(
            "links to {} of file that no --match names",
            count(links.count, "kind")
        ),
        Reason::OtherSite => format!("links to {}", count(links.count, "other site")),
        _ => some,
    };
    let example: String = links.example.chars().take(URL_CHARS_SHOWN).collect();
    format!("Left out {what}, such as <{example}>.")
}
