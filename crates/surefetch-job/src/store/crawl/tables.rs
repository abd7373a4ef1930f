//! The crawl's tables as structs, and what it has left out.

use serde::{Deserialize, Serialize};
use surefetch::{PageKey, Target};

use crate::crawl::{Alias, CrawlStatus, LeftOut, Origin, Reason};
use crate::error::Result;
use crate::model::requests::Overrides;
use crate::store::bodies::distinct;
use crate::store::db::{columns, text_column};
use crate::store::handle::Store;
use crate::store::tables::PageWork;

/// Pages of the crawl that have had an attempt since their links were read. This is the condition of `pages_unread`.
pub(in crate::store) const UNREAD: &str = "depth IS NOT NULL AND last_attempt <> followed";

/// What the workers keep count of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tallies {
    pub pages: u64,
    pub robots: u64,
    pub last_row: u64,
    pub last_link: u64,
    pub folded: u64,
    pub redirected: u64,
    pub unreadable: u64,
    /// A `robots.txt` has changed, so the next command that is alone goes through the links again.
    pub is_outdated: bool,
}

/// What became of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Listing,
    Record,
    /// Its page is gone, and is not bought again until another links to it.
    Dormant,
    /// It was met under earlier rules. Only its spelling still counts, since its page may be stored under that.
    Earlier,
    /// It waits until the pages that are stored already have been taken.
    Deferred,
    AwaitsRobots,
    MaxPages,
    MaxDepth,
    QueryVariants,
    Robots,
    OtherSite,
    File,
}

text_column!(Fate {
    Listing = "listing",
    Record = "record",
    Dormant = "dormant",
    Earlier = "earlier",
    Deferred = "deferred",
    AwaitsRobots = "awaits_robots",
    MaxPages = "max_pages",
    MaxDepth = "max_depth",
    QueryVariants = "query_variants",
    Robots = "robots",
    OtherSite = "other_site",
    File = "file",
});

impl Fate {
    pub fn is_taken(self) -> bool {
        matches!(self, Fate::Listing | Fate::Record | Fate::Dormant)
    }

    fn reason(self) -> Option<Reason> {
        Some(match self {
            Fate::AwaitsRobots => Reason::AwaitsRobots,
            Fate::MaxPages => Reason::MaxPages,
            Fate::MaxDepth => Reason::MaxDepth,
            Fate::QueryVariants => Reason::QueryVariants,
            Fate::Robots => Reason::Robots,
            Fate::OtherSite => Reason::OtherSite,
            Fate::File => Reason::File,
            Fate::Listing | Fate::Record | Fate::Dormant | Fate::Earlier | Fate::Deferred => {
                return None;
            }
        })
    }
}

columns! {
    #[derive(Clone)]
    pub(super) struct LinkRow in "links" {
        alias: Alias,
        place: u64,
        url: String,
        fate: Fate,
        depth: u64,
        origin: Option<i64>,
        awaits: Option<Alias>,
    }
}

columns! {
    pub(super) struct LinkName in "links" {
        alias: Alias,
    }
}

columns! {
    pub(super) struct FamilyRow in "families" {
        name: Alias,
        room: i64,
    }
}

columns! {
    #[derive(Clone)]
    pub(super) struct CrawlPage in "pages" {
        id: i64,
        key: PageKey,
        host: String,
        url: String,
        variant: Option<i64>,
        first_row: Option<u64>,
        copies: u64,
        own: Option<Overrides>,
        depth: Option<u64>,
        site: Option<String>,
        followed: i64,
        work: PageWork,
    }
}

impl CrawlPage {
    /// `address` is where redirects led, if that is known.
    pub fn as_origin(&self, address: Option<&Target>) -> Option<Origin> {
        let own_address = Target::parse(&self.url).ok()?;
        Some(Origin::new(
            &self.url,
            address.unwrap_or(&own_address),
            self.site.as_deref()?,
            self.own.as_ref(),
        ))
    }
}

columns! {
    pub(super) struct RowNumber in "list_rows" {
        number: u64,
    }
}

columns! {
    pub(super) struct RowDepth in "list_rows" {
        number: u64,
        depth: u64,
        found_on: Option<String>,
    }
}

columns! {
    struct Unfollowed in "pages" {
        id: i64,
        followed: i64,
    }
}

columns! {
    struct FateCount in "links" {
        fate: Fate,
        count: u64,
        example: String,
    }
}

impl Store {
    pub(super) fn save_links<'a>(
        &mut self,
        links: impl IntoIterator<Item = &'a LinkRow>,
    ) -> Result<()> {
        let replace = "ON CONFLICT (alias) DO UPDATE SET url = excluded.url, fate = excluded.fate, depth = excluded.depth,
                       origin = excluded.origin, awaits = excluded.awaits";
        self.db.insert(links, replace)
    }

    pub(in crate::store) fn read_links_again(&mut self, pages: &[i64]) -> Result<()> {
        let pages = distinct(pages.iter().copied());
        self.db.update(&Vec::from_iter(
            pages.into_iter().map(|id| Unfollowed { id, followed: 0 }),
        ))
    }

    /// Completes a crawl's status with what became of its links.
    pub fn count_links(&mut self, status: &mut CrawlStatus) -> Result<()> {
        let tallies = self.peek()?.crawl;
        status.folded = tallies.folded;
        status.redirected = tallies.redirected;
        status.unreadable = tallies.unreadable;
        let sql = "SELECT fate, count(*), min(url) FROM links WHERE fate NOT IN ('listing', 'record') GROUP BY fate";
        for FateCount {
            fate,
            count,
            example,
        } in self.db.all(sql, &[])?
        {
            status.left_out.extend(fate.reason().map(|reason| LeftOut {
                reason,
                count,
                example,
            }));
        }
        status.left_out.sort_by_key(|links| links.reason);
        Ok(())
    }
}
