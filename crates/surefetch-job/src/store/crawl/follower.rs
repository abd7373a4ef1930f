//! Reads the links of the pages that are unread. The parsing is done before the job's lock is taken.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use rayon::prelude::*;
use surefetch::{Body, Target};
use surefetch_page::{Reading, is_within};

use super::admit::Offer;
use super::robots::KnownRobots;
use super::tables::{CrawlPage, Fate, LinkRow, UNREAD};
use crate::crawl::{Alias, Link, Origin, Rules, site_of};
use crate::error::Result;
use crate::input::Layout;
use crate::model::demand::Role;
use crate::model::requests::{Overrides, Requests};
use crate::store::bodies::{distinct, in_batches, unpack};
use crate::store::control::Control;
use crate::store::db::{columns, values};
use crate::store::handle::Store;
use crate::store::list::ListInfo;
use crate::store::tables::{Attempt, BodyRow, Details};

const PAGES_AT_ONCE: i64 = 256;
/// Waking other threads costs more than parsing this much does.
const BYTES_FOR_ONE_THREAD: u64 = 512 << 10;

/// A worker's part in a crawl.
pub(crate) struct Follower {
    pub(super) rules: Rules,
    pub(super) requests: Requests,
    pub(super) layout: Layout,
    pub(super) variant: Option<i64>,
    pub(super) robots: KnownRobots,
    pub(super) defers_new_pages: bool,
}

/// Whose pages to read. Busy workers read their own, so that no two parse the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Whose {
    Own,
    Anyone,
}

/// What taking links in has added to the queue.
#[derive(Default)]
pub(crate) struct Growth {
    pub pages: u64,
    /// Their hosts, each with a wave.
    pub hosts: BTreeSet<(Arc<str>, i64)>,
    pub has_more_to_read: bool,
}

impl Growth {
    pub(super) fn add(&mut self, page: &CrawlPage) {
        self.pages += 1;
        self.hosts
            .insert((page.host.as_str().into(), page.work.state.wave));
    }
}

/// What an unread page turned out to hold.
pub(super) struct PageReading {
    pub page: CrawlPage,
    pub origin: Option<Origin>,
    /// Where redirects led, now and at the last reading.
    pub address: Option<Target>,
    pub earlier_address: Option<Target>,
    pub has_changed: bool,
    links: Vec<Link>,
    is_unreadable: bool,
}

columns! {
    struct Followed in "pages" {
        id: i64,
        followed: i64,
        is_dormant: bool,
        site: Option<String>,
    }
}

/// The attempts that some pages are read from.
struct Sources {
    attempts: HashMap<i64, Attempt>,
    details: HashMap<i64, Details>,
}

impl Sources {
    fn newest(&self, page: &CrawlPage) -> Option<&Attempt> {
        self.attempts.get(&page.work.state.newest?)
    }

    fn size(&self, page: &CrawlPage) -> u64 {
        self.newest(page)
            .and_then(|attempt| attempt.end.body_size)
            .unwrap_or(0)
    }

    fn details(&self, attempt: &Attempt) -> Option<&Details> {
        self.details.get(&attempt.end.details?)
    }

    fn address(&self, attempt: Option<&Attempt>) -> Option<Target> {
        let final_url = self
            .details(attempt?)?
            .final_url
            .as_ref()
            .filter(|url| !url.is_empty())?;
        Target::parse(final_url).ok()
    }

    fn read(
        &self,
        mut page: CrawlPage,
        bodies: &HashMap<i64, BodyRow>,
        rules: &Rules,
        requests: &Requests,
    ) -> PageReading {
        let newest = self.newest(&page);
        let earlier = self.attempts.get(&page.followed);
        let address = self.address(newest);
        if let (Some(0), Some(address)) = (page.depth, &address)
            && may_move_to(&page, address, requests)
        {
            page.site = Some(site_of(address.host()).into());
        }
        let mut reading = PageReading {
            origin: page.as_origin(address.as_ref()),
            address,
            earlier_address: self.address(earlier),
            has_changed: earlier.zip(newest).is_some_and(|(earlier, newest)| {
                newest.id > earlier.id && newest.end.body != earlier.end.body
            }),
            links: Vec::new(),
            is_unreadable: false,
            page,
        };
        // A refresh that failed has brought nothing to read.
        if let Some(newest) = newest.filter(|newest| newest.id > reading.page.followed)
            && reading.page.work.demand.role != Role::Robots
        {
            let links = self.links(&reading, newest, bodies, rules);
            reading.is_unreadable = links.is_none();
            reading.links = links.unwrap_or_default();
        }
        reading
    }

    fn links(
        &self,
        reading: &PageReading,
        attempt: &Attempt,
        bodies: &HashMap<i64, BodyRow>,
        rules: &Rules,
    ) -> Option<Vec<Link>> {
        let body = Body {
            bytes: unpack(bodies.get(&attempt.end.body?)?, attempt.end.body_size?)?,
            content_type: self.details(attempt)?.content_type.clone(),
        };
        let origin = reading.origin.as_ref()?;
        let address = reading
            .address
            .as_ref()
            .map(|address| address.url().as_str());
        let urls = rules
            .links
            .find(&Reading::new(&origin.url, &body).found_at(address))
            .ok()?;
        Some(
            urls.into_iter()
                .filter_map(|url| rules.link(url, origin))
                .collect(),
        )
    }
}

/// Whether a crawl goes on where its seed has led. A header may hold a login, which another site must not get.
fn may_move_to(seed: &CrawlPage, address: &Target, requests: &Requests) -> bool {
    if is_within(address.host(), site_of(&seed.host)) {
        return true;
    }
    let inherited = seed.own.as_ref().and_then(Overrides::for_links);
    let url = address.url().as_str();
    let request = requests.of(url, address.host(), inherited.as_ref(), Role::Listing);
    request.options.headers.is_empty()
}

impl Store {
    /// `None` unless the list is a crawl.
    pub fn follower(&mut self, list: &ListInfo) -> Result<Option<Follower>> {
        let Some(follow) = &list.follow else {
            return Ok(None);
        };
        Ok(Some(Follower {
            rules: Rules::of(follow)?,
            requests: list.requests(),
            layout: list.layout.clone(),
            variant: self.find_variant(&list.options)?,
            robots: KnownRobots::default(),
            defers_new_pages: false,
        }))
    }

    /// Takes in the links of some unread pages.
    pub fn follow(&mut self, follower: &mut Follower, whose: Whose) -> Result<Growth> {
        let mut growth = Growth::default();
        let mut readings = self.read_unread(follower, whose)?;
        if readings.is_empty() {
            return Ok(growth);
        }
        growth.has_more_to_read = true;
        self.by_the_next_sync(|store| {
            let mut control = store.lock()?;
            if store.is_shared() {
                store.drop_what_has_moved_on(&mut readings)?;
            }
            store.take_in(&mut control, follower, readings, &mut growth)?;
            store.save(&control)
        })?;
        Ok(growth)
    }

    pub(super) fn read_unread(
        &mut self,
        follower: &Follower,
        whose: Whose,
    ) -> Result<Vec<PageReading>> {
        let anyones = i64::from(whose == Whose::Anyone);
        let unread =
            format!("WHERE {UNREAD} AND ($1 = 1 OR worker = $2) ORDER BY depth, id LIMIT $3");
        let pages: Vec<CrawlPage> = self
            .db
            .select(&unread, values![anyones, self.worker, PAGES_AT_ONCE])?;
        let attempts = self.attempts(
            pages
                .iter()
                .flat_map(|page| page.work.state.newest.into_iter().chain([page.followed])),
        )?;
        let details = self.details(attempts.values().filter_map(|attempt| attempt.end.details))?;
        let sources = Sources { attempts, details };

        let pages = in_batches(pages, |page| sources.size(page))
            .into_iter()
            .next()
            .unwrap_or_default();
        let bodies = self.bodies(
            pages
                .iter()
                .filter_map(|page| sources.newest(page)?.end.body),
        )?;
        let read = |page| sources.read(page, &bodies, &follower.rules, &follower.requests);
        if pages.iter().map(|page| sources.size(page)).sum::<u64>() <= BYTES_FOR_ONE_THREAD {
            return Ok(pages.into_iter().map(read).collect());
        }
        Ok(pages.into_par_iter().map(read).collect())
    }

    /// Other workers may have read, fetched or moved a page while it was being parsed.
    fn drop_what_has_moved_on(&mut self, readings: &mut Vec<PageReading>) -> Result<()> {
        let pages: Vec<CrawlPage> = self.db.look_up(
            "id",
            &distinct(readings.iter().map(|reading| reading.page.id)),
        )?;
        let standing = |page: &CrawlPage| (page.depth, page.followed, page.work.state.last_attempt);
        let now: HashMap<_, _> = pages.iter().map(|page| (page.id, standing(page))).collect();
        readings.retain(|reading| now.get(&reading.page.id) == Some(&standing(&reading.page)));
        Ok(())
    }

    pub(super) fn take_in(
        &mut self,
        control: &mut Control,
        follower: &mut Follower,
        readings: Vec<PageReading>,
        growth: &mut Growth,
    ) -> Result<()> {
        self.mark_as_read(&readings)?;
        let mut offers = Vec::new();
        for reading in &readings {
            let PageReading {
                page,
                origin: Some(origin),
                ..
            } = reading
            else {
                continue;
            };
            if page.work.demand.role == Role::Robots {
                control.crawl.is_outdated |= reading.has_changed;
                self.release(control, follower, Alias(page.key.0), u64::MAX, growth)?;
            } else if self.note_redirect(control, follower, reading)? {
                control.crawl.unreadable += u64::from(reading.is_unreadable && page.followed == 0);
                offers.extend(
                    reading
                        .links
                        .iter()
                        .map(|link| Offer::of(link, origin, page)),
                );
            }
        }
        self.admit(control, follower, &offers, growth)
    }

    fn mark_as_read(&mut self, readings: &[PageReading]) -> Result<()> {
        let mut marks = Vec::new();
        let mut dormant = HashMap::new();
        for PageReading { page, origin, .. } in readings {
            let state = page.work.state;
            let is_found = page.depth > Some(0) && page.work.demand.role != Role::Robots;
            let is_dormant = is_found && state.is_gone;
            marks.push(Followed {
                id: page.id,
                followed: state.last_attempt.unwrap_or(0),
                is_dormant,
                site: page.site.clone(),
            });
            if let (true, Some(origin), Some(depth), Ok(target)) =
                (is_dormant, origin, page.depth, Target::parse(&page.url))
            {
                let alias = origin.alias_of(&target);
                dormant.insert(
                    alias,
                    LinkRow {
                        alias,
                        place: 0,
                        url: page.url.clone(),
                        fate: Fate::Dormant,
                        depth,
                        origin: None,
                        awaits: None,
                    },
                );
            }
        }
        self.db.update(&marks)?;
        self.save_links(dormant.values())
    }
}
