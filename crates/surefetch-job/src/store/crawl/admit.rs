//! Decides on links, and makes pages of those that are taken. It runs under the job's lock.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;
use surefetch::{PageKey, Target};

use super::follower::{Follower, Growth};
use super::robots::Permission;
use super::tables::{CrawlPage, FamilyRow, Fate, LinkRow, RowDepth};
use crate::crawl::{Alias, Link, Origin, Reason, without_tracking};
use crate::error::Result;
use crate::json::to_json;
use crate::model::demand::Role;
use crate::model::goal::{Goal, Standard};
use crate::model::page::Stage;
use crate::model::requests::Sought;
use crate::store::bodies::distinct;
use crate::store::control::Control;
use crate::store::db::{Value as Param, WithId};
use crate::store::handle::Store;
use crate::store::tables::{PageWork, StoredRow};

/// So many queries of one path are taken on trust.
const FIRST_QUERIES: i64 = 20;
/// Each that leads to a new page elsewhere makes room for so many more. A calendar's never do.
const QUERIES_EARNED: i64 = 2;
const RELEASED_AT_ONCE: u64 = 2048;
pub(super) const DEFERRED: Alias = Alias([0; 16]);

/// A link, and where it was found.
pub(super) struct Offer<'a> {
    link: &'a Link,
    origin: &'a Origin,
    origin_id: i64,
    depth: u64,
    is_first_reading: bool,
    /// It has waited, and is decided anew.
    is_released: bool,
}

impl<'a> Offer<'a> {
    pub fn of(link: &'a Link, origin: &'a Origin, page: &CrawlPage) -> Offer<'a> {
        Offer {
            link,
            origin,
            origin_id: page.id,
            depth: page.depth.unwrap_or(0) + 1,
            is_first_reading: page.followed == 0,
            is_released: false,
        }
    }

    /// Whether it could change anything about a link that is known.
    fn is_news(&self, known: &LinkRow) -> bool {
        match known.fate {
            Fate::OtherSite | Fate::File => false,
            _ if self.is_released || self.depth < known.depth => true,
            Fate::Dormant | Fate::Earlier => true,
            Fate::Listing => self.link.gets_record,
            Fate::QueryVariants => self.link.family.is_none(),
            _ => false,
        }
    }
}

/// The part of the crawl that some links bear on. It is read first, changed here, and written at the end.
pub(super) struct Frontier<'a> {
    pub store: &'a mut Store,
    pub control: &'a mut Control,
    pub follower: &'a mut Follower,
    growth: &'a mut Growth,
    goal: Goal,
    links: HashMap<Alias, LinkRow>,
    changed_links: BTreeSet<Alias>,
    pub pages: HashMap<PageKey, CrawlPage>,
    changed_pages: BTreeSet<PageKey>,
    /// Pages with a higher id are not in the store yet.
    last_stored_page: i64,
    last_page: i64,
    new_rows: Vec<StoredRow>,
    moved_rows: BTreeMap<u64, RowDepth>,
    rooms: BTreeMap<Alias, i64>,
    /// The pages that were taken as a query of their path and have led somewhere new, each with its family.
    fruitful: BTreeMap<i64, Alias>,
}

impl Store {
    pub(super) fn admit(
        &mut self,
        control: &mut Control,
        follower: &mut Follower,
        offers: &[Offer<'_>],
        growth: &mut Growth,
    ) -> Result<()> {
        if offers.is_empty() {
            return Ok(());
        }
        let mut frontier = Frontier::new(self, control, follower, growth)?;
        frontier.consider(offers)?;
        for (family, room) in frontier.save()? {
            self.release(control, follower, family, room, growth)?;
        }
        Ok(())
    }

    /// Decides anew on the first `most` links that wait for this.
    pub(super) fn release(
        &mut self,
        control: &mut Control,
        follower: &mut Follower,
        awaited: Alias,
        mut most: u64,
        growth: &mut Growth,
    ) -> Result<()> {
        let mut after = 0;
        while most > 0 {
            let at_once = most.min(RELEASED_AT_ONCE);
            let params = [
                Param::Blob(Some(&awaited.0)),
                Param::from(after),
                Param::from(at_once as i64),
            ];
            let waiting: Vec<LinkRow> = self.db.select(
                "WHERE awaits = $1 AND place > $2 ORDER BY place LIMIT $3",
                &params,
            )?;
            let Some(last) = waiting.last() else { break };
            after = last.place as i64;
            most -= at_once;

            let pages: Vec<CrawlPage> = self.db.look_up(
                "id",
                &distinct(waiting.iter().filter_map(|link| link.origin)),
            )?;
            let origins: HashMap<_, _> = pages
                .iter()
                .filter_map(|page| Some((page.id, page.as_origin(None)?)))
                .collect();
            let found_again = |row: &LinkRow| {
                let (&origin_id, origin) = origins.get_key_value(&row.origin?)?;
                let link = follower.rules.link(row.url.parse().ok()?, origin)?;
                Some((
                    Link {
                        alias: row.alias,
                        ..link
                    },
                    origin,
                    origin_id,
                    row.depth,
                ))
            };
            let found = Vec::from_iter(waiting.iter().filter_map(found_again));
            let offers = found
                .iter()
                .map(|&(ref link, origin, origin_id, depth)| Offer {
                    link,
                    origin,
                    origin_id,
                    depth,
                    is_first_reading: false,
                    is_released: true,
                });
            self.admit(control, follower, &Vec::from_iter(offers), growth)?;
        }
        Ok(())
    }
}

impl<'a> Frontier<'a> {
    pub fn new(
        store: &'a mut Store,
        control: &'a mut Control,
        follower: &'a mut Follower,
        growth: &'a mut Growth,
    ) -> Result<Frontier<'a>> {
        let last_page = store.last_page()?;
        let fresh_since = store.last_run()?.map_or(0, |run| run.row.fresh_since);
        follower.robots.begin_round();
        Ok(Frontier {
            goal: Goal {
                standard: Standard {
                    tier: follower.requests.tier(),
                    fresh_since,
                },
                ceiling: control.ceiling,
                ..Goal::default()
            },
            store,
            control,
            follower,
            growth,
            links: HashMap::new(),
            changed_links: BTreeSet::new(),
            pages: HashMap::new(),
            changed_pages: BTreeSet::new(),
            last_stored_page: last_page,
            last_page,
            new_rows: Vec::new(),
            moved_rows: BTreeMap::new(),
            rooms: BTreeMap::new(),
            fruitful: BTreeMap::new(),
        })
    }

    fn consider(&mut self, offers: &[Offer<'_>]) -> Result<()> {
        let known: Vec<LinkRow> = self.store.db.look_up(
            "alias",
            &distinct(offers.iter().map(|offer| offer.link.alias)),
        )?;
        self.links
            .extend(known.into_iter().map(|link| (link.alias, link)));
        let sought = Vec::from_iter(offers.iter().map(|offer| self.seek(offer)));
        let stored: Vec<CrawlPage> = self.store.db.look_up(
            "key",
            &distinct(sought.iter().flatten().map(|(_, page)| page.key)),
        )?;
        self.pages
            .extend(stored.into_iter().map(|page| (page.key, page)));

        for (offer, mut sought) in offers.iter().zip(sought) {
            let known = self.links.get(&offer.link.alias);
            if known.is_some_and(|known| known.fate.is_taken())
                && offer.link.is_decorated
                && offer.is_first_reading
            {
                self.control.crawl.folded += 1;
            }
            if known.is_some_and(|known| !offer.is_news(known)) {
                continue;
            }
            // An earlier offer may have met the link in another spelling.
            if self.changed_links.contains(&offer.link.alias) {
                sought = self.seek(offer);
                sought
                    .iter()
                    .try_for_each(|(_, page)| self.read_page(page.key))?;
            }
            match (offer.link.objection, sought) {
                (Some(Reason::File), _) => self.leave_out(offer, Fate::File, None),
                (Some(_), _) => self.leave_out(offer, Fate::OtherSite, None),
                (None, Some((target, page))) => self.decide(offer, &target, page)?,
                (None, None) => {}
            }
        }
        Ok(())
    }

    /// The page that a link leads to, unless there is nothing to decide. The spelling that was met first stays.
    fn seek(&self, offer: &Offer<'_>) -> Option<(Target, Sought)> {
        let target = match self.links.get(&offer.link.alias) {
            _ if offer.link.objection.is_some() => return None,
            Some(known) if !offer.is_news(known) => return None,
            Some(known) => Target::parse(&known.url).ok()?,
            None => offer.link.target.clone(),
        };
        let role = if offer.link.gets_record {
            Role::Record
        } else {
            Role::Listing
        };
        let sought = self
            .follower
            .requests
            .seek(&target, offer.origin.inherited.clone(), role)
            .ok()?;
        Some((target, sought))
    }

    fn decide(&mut self, offer: &Offer<'_>, target: &Target, sought: Sought) -> Result<()> {
        let stored = self.pages.get(&sought.key);
        if stored.is_none_or(|page| page.copies == 0) {
            let is_paid_for = stored.is_some_and(|page| page.work.state.last_attempt.is_some());
            if let Some((fate, awaits)) = self.objection(offer, target, is_paid_for)? {
                // A site that disallows tracking parameters does not disallow the page.
                if let (Fate::Robots, Some(bare)) = (fate, without_tracking(target)) {
                    let sought =
                        self.follower
                            .requests
                            .seek(&bare, sought.own, sought.demand.role)?;
                    self.read_page(sought.key)?;
                    return self.decide(offer, &bare, sought);
                }
                self.leave_out(offer, fate, awaits);
                return Ok(());
            }
            self.control.crawl.pages += 1;
            if let Some(family) = offer.link.family {
                *self.room(family)? -= 1;
            }
            if let Some(family) = offer.origin.family().filter(|_| offer.link.leaves_the_path) {
                self.fruitful.insert(offer.origin_id, family);
            }
        }
        let key = sought.key;
        let gets_record = sought.demand.role == Role::Record;
        self.take(target, sought, offer.depth, offer.origin.site())?;
        self.note_the_way(key, offer.depth, &offer.origin.url);
        if gets_record {
            self.give_a_record(key, Some(&offer.origin.url));
        }
        let page = &self.pages[&key];
        let fate = if page.work.demand.role.has_rows() {
            Fate::Record
        } else {
            Fate::Listing
        };
        self.write_link(
            offer.link.alias,
            page.url.clone(),
            fate,
            page.depth.unwrap_or(0),
            Some(offer.origin_id),
            None,
        );
        Ok(())
    }

    /// Why a page is not taken, and what the link then waits for.
    fn objection(
        &mut self,
        offer: &Offer<'_>,
        target: &Target,
        is_paid_for: bool,
    ) -> Result<Option<(Fate, Option<Alias>)>> {
        let follow = &self.follower.rules.follow;
        if follow.max_depth.is_some_and(|most| offer.depth > most) {
            return Ok(Some((Fate::MaxDepth, None)));
        }
        if follow
            .max_pages
            .is_some_and(|most| self.control.crawl.pages >= most)
        {
            return Ok(Some((Fate::MaxPages, None)));
        }
        match self.permission(target, offer.origin)? {
            Permission::Given => {}
            Permission::Refused => return Ok(Some((Fate::Robots, None))),
            Permission::Awaited(robots) => {
                return Ok(Some((Fate::AwaitsRobots, Some(Alias(robots.0)))));
            }
            Permission::TooManyHosts => return Ok(Some((Fate::MaxPages, None))),
        }
        if is_paid_for {
            return Ok(None);
        }
        if self.follower.defers_new_pages {
            return Ok(Some((Fate::Deferred, Some(DEFERRED))));
        }
        match offer.link.family {
            Some(family) if *self.room(family)? <= 0 => {
                Ok(Some((Fate::QueryVariants, Some(family))))
            }
            _ => Ok(None),
        }
    }

    pub fn read_page(&mut self, key: PageKey) -> Result<()> {
        if !self.pages.contains_key(&key) {
            let stored: Vec<CrawlPage> = self.store.db.look_up("key", &[key])?;
            self.pages
                .extend(stored.into_iter().map(|page| (key, page)));
        }
        Ok(())
    }

    fn room(&mut self, family: Alias) -> Result<&mut i64> {
        if !self.rooms.contains_key(&family) {
            let stored: Option<FamilyRow> = self.store.db.look_up("name", &[family])?.pop();
            self.rooms
                .insert(family, stored.map_or(FIRST_QUERIES, |family| family.room));
        }
        Ok(self.rooms.entry(family).or_default())
    }

    fn leave_out(&mut self, offer: &Offer<'_>, fate: Fate, awaits: Option<Alias>) {
        let url = match self.links.get(&offer.link.alias) {
            Some(known) if known.fate == Fate::Earlier => known.url.clone(),
            Some(known) if offer.depth > known.depth => return,
            Some(known) => known.url.clone(),
            None => offer.link.target.url().to_string(),
        };
        self.write_link(
            offer.link.alias,
            url,
            fate,
            offer.depth,
            Some(offer.origin_id),
            awaits,
        );
    }

    fn write_link(
        &mut self,
        alias: Alias,
        url: String,
        fate: Fate,
        depth: u64,
        origin: Option<i64>,
        awaits: Option<Alias>,
    ) {
        self.control.crawl.last_link += 1;
        self.links.insert(
            alias,
            LinkRow {
                alias,
                place: self.control.crawl.last_link,
                url,
                fate,
                depth,
                origin,
                awaits,
            },
        );
        self.changed_links.insert(alias);
    }

    /// Brings a page into the crawl, or wakes it, and queues it if the run needs it. It has no record yet.
    pub fn take(&mut self, target: &Target, sought: Sought, depth: u64, site: &str) -> Result<()> {
        let page = self.pages.entry(sought.key).or_insert_with(|| {
            self.last_page += 1;
            CrawlPage {
                id: self.last_page,
                key: sought.key,
                host: sought.host,
                url: target.url().to_string(),
                variant: None,
                first_row: None,
                copies: 0,
                own: None,
                depth: None,
                site: None,
                followed: 0,
                work: PageWork::default(),
            }
        });
        if page.copies > 0 && !page.work.demand.is_dormant {
            return Ok(());
        }
        if page.copies == 0 {
            page.variant = self.follower.variant;
            page.first_row = None;
            page.copies = 1;
            page.own = sought.own;
            page.depth = Some(depth);
            page.site = Some(site.into());
            page.followed = 0;
            page.work.demand = sought.demand;
            if sought.demand.role == Role::Record {
                page.work.demand.role = Role::Listing;
            } else {
                page.work.attainment.lacks_field = false;
            }
        }
        page.work.demand.is_dormant = false;
        if matches!(page.work.stage, Stage::Idle | Stage::Pending) {
            page.work.stage = Stage::Idle;
            let work = WithId {
                id: page.id,
                row: page.work,
            };
            let needs = self.store.needs(&[work], &self.goal)?;
            if needs[0].is_some() {
                page.work.stage = Stage::Pending;
                self.growth.add(page);
            }
        }
        self.changed_pages.insert(sought.key);
        Ok(())
    }

    /// Pages come in any order, so a shorter way to one may be found later. Its own links then move up too.
    fn note_the_way(&mut self, key: PageKey, depth: u64, found_on: &str) {
        let Some(page) = self
            .pages
            .get_mut(&key)
            .filter(|page| page.depth > Some(depth))
        else {
            return;
        };
        page.depth = Some(depth);
        page.followed = 0;
        if let Some(number) = page.first_row {
            self.moved_rows.insert(
                number,
                RowDepth {
                    number,
                    depth,
                    found_on: Some(found_on.into()),
                },
            );
        }
        self.changed_pages.insert(key);
    }

    pub fn give_a_record(&mut self, key: PageKey, found_on: Option<&str>) {
        let Some(page) = self
            .pages
            .get_mut(&key)
            .filter(|page| page.work.demand.role == Role::Listing)
        else {
            return;
        };
        self.control.crawl.last_row += 1;
        let number = self.control.crawl.last_row;
        page.work.demand.role = Role::Record;
        page.first_row = Some(number);
        page.copies = 1;
        let layout = &self.follower.layout;
        let mut cells = None;
        if layout.columns.len() > 1 {
            let mut values = vec![Value::Null; layout.columns.len()];
            values[layout.url_column] = page.url.as_str().into();
            cells = Some(to_json(&values));
        }
        self.new_rows.push(StoredRow {
            number,
            key: Some(key),
            url: page.url.clone(),
            cells,
            depth: page.depth,
            found_on: found_on.map(Into::into),
            ..StoredRow::default()
        });
        self.changed_pages.insert(key);
    }

    /// Returns the families that have gained room, with how much they now have.
    pub fn save(mut self) -> Result<Vec<(Alias, u64)>> {
        let mut grown = BTreeMap::new();
        for family in std::mem::take(&mut self.fruitful).into_values() {
            let room = self.room(family)?;
            *room += QUERIES_EARNED;
            grown.insert(family, u64::try_from(*room).unwrap_or(0));
        }
        let db = &mut self.store.db;
        let families = Vec::from_iter(
            self.rooms
                .iter()
                .map(|(&name, &room)| FamilyRow { name, room }),
        );
        db.insert(
            &families,
            "ON CONFLICT (name) DO UPDATE SET room = excluded.room",
        )?;

        let mut pages = Vec::from_iter(self.changed_pages.iter().map(|key| &self.pages[key]));
        pages.sort_by_key(|page| page.id);
        let (stored, new) =
            pages.split_at(pages.partition_point(|page| page.id <= self.last_stored_page));
        db.update(stored.iter().copied())?;
        db.insert(new.iter().copied(), "")?;
        db.insert(&self.new_rows, "")?;
        db.update(self.moved_rows.values())?;
        self.store
            .save_links(self.changed_links.iter().map(|alias| &self.links[alias]))?;
        Ok(grown.into_iter().collect())
    }
}
