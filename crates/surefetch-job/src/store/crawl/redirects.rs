//! What a redirect teaches: that two URLs are one page, which is then bought and recorded once.

use surefetch::Target;

use super::admit::Frontier;
use super::follower::{Follower, Growth, PageReading};
use super::tables::{CrawlPage, Fate, LinkName, LinkRow, RowNumber};
use crate::crawl::{Alias, Origin};
use crate::error::Result;
use crate::model::demand::Role;
use crate::model::page::{Stage, Verdict};
use crate::store::control::Control;
use crate::store::db::values;
use crate::store::handle::Store;

impl Store {
    /// Returns whether the page is still in the crawl.
    pub(super) fn note_redirect(
        &mut self,
        control: &mut Control,
        follower: &mut Follower,
        reading: &PageReading,
    ) -> Result<bool> {
        let (page, Some(origin)) = (&reading.page, &reading.origin) else {
            return Ok(true);
        };
        if (reading.address.is_none() && reading.earlier_address.is_none())
            || page.work.demand.role == Role::Action
        {
            return Ok(true);
        }
        let own = origin.alias_of(&Target::parse(&page.url)?);
        let other_alias = |address: &Option<Target>| {
            address
                .as_ref()
                .map(|address| origin.alias_of(address))
                .filter(|alias| *alias != own)
        };
        let led_to = other_alias(&reading.address);
        if let Some(earlier) =
            other_alias(&reading.earlier_address).filter(|earlier| Some(*earlier) != led_to)
        {
            // It no longer stands for the page that it led to, so the next link to that one is followed.
            let stood_for = self.link(earlier)?.filter(|link| link.url == page.url);
            self.db
                .delete(&stood_for.map(|link| LinkName { alias: link.alias }))?;
        }
        let (Some(led_to), Some(address)) = (led_to, &reading.address) else {
            return Ok(true);
        };
        let deserves_record = follower.rules.gets_record(address);
        // A product that leads to its category for now is not that category.
        if page.work.demand.role == Role::Record && !deserves_record {
            return Ok(true);
        }
        // An earlier reading of the same batch may have changed or dropped it.
        let current: Option<CrawlPage> = self
            .db
            .look_up_where("id", &[page.id], "AND copies > 0")?
            .pop();
        let Some(current) = current else {
            return Ok(false);
        };

        let mut found_on = None;
        if let Some(twin) = self
            .page_behind(led_to, follower, origin)?
            .filter(|twin| twin.id != page.id)
        {
            let is_unsent =
                twin.work.state.last_attempt.is_none() && twin.work.stage != Stage::Sending;
            if !is_unsent || twin.depth == Some(0) {
                let has_failed = twin
                    .work
                    .state
                    .verdict
                    .is_some_and(|verdict| verdict != Verdict::Good);
                let is_spare = page.followed == 0
                    && page.depth > Some(0)
                    && current.work.stage == Stage::Idle
                    && !has_failed;
                if is_spare {
                    self.lead(control, own, &twin)?;
                    self.drop_page(control, &current)?;
                }
                return Ok(!is_spare);
            }
            // Only a page that was never bought gives its place under the limit back.
            control.crawl.pages -= 1;
            found_on = self.drop_page(control, &twin)?;
        }
        self.lead(control, led_to, &current)?;
        if deserves_record && current.work.demand.role == Role::Listing {
            let found_on = found_on.or(self.found_on(own)?);
            let mut growth = Growth::default();
            let mut frontier = Frontier::new(self, control, follower, &mut growth)?;
            frontier.pages.insert(page.key, current);
            frontier.give_a_record(page.key, found_on.as_deref());
            frontier.save()?;
        }
        Ok(true)
    }

    fn link(&mut self, alias: Alias) -> Result<Option<LinkRow>> {
        Ok(self.db.look_up("alias", &[alias])?.pop())
    }

    fn found_on(&mut self, alias: Alias) -> Result<Option<String>> {
        let origin = Vec::from_iter(self.link(alias)?.and_then(|link| link.origin));
        let pages: Vec<CrawlPage> = self.db.look_up("id", &origin)?;
        Ok(pages.into_iter().next().map(|page| page.url))
    }

    /// The page of the crawl that this link leads to.
    fn page_behind(
        &mut self,
        alias: Alias,
        follower: &Follower,
        origin: &Origin,
    ) -> Result<Option<CrawlPage>> {
        let Some(link) = self.link(alias)?.filter(|link| link.fate.is_taken()) else {
            return Ok(None);
        };
        let sought = follower.requests.seek(
            &Target::parse(&link.url)?,
            origin.inherited.clone(),
            Role::Listing,
        )?;
        Ok(self
            .db
            .look_up_where("key", &[sought.key], "AND copies > 0")?
            .pop())
    }

    /// Makes a link lead to this page from now on.
    fn lead(&mut self, control: &mut Control, alias: Alias, page: &CrawlPage) -> Result<()> {
        let depth = page.depth.unwrap_or(0);
        control.crawl.last_link += 1;
        self.save_links([&LinkRow {
            alias,
            place: control.crawl.last_link,
            url: page.url.clone(),
            fate: Fate::Listing,
            depth,
            origin: None,
            awaits: None,
        }])
    }

    /// Takes a page out of the crawl, and returns where its row was found. A worker that has claimed it loses it.
    fn drop_page(&mut self, control: &mut Control, page: &CrawlPage) -> Result<Option<String>> {
        control.crawl.redirected += 1;
        self.db.execute("UPDATE pages SET copies = 0, depth = NULL, stage = 'idle', worker = NULL WHERE id = $1", values![page.id])?;
        let Some(number) = page.first_row else {
            return Ok(None);
        };
        let found_on = self.db.one(
            "SELECT found_on FROM list_rows WHERE number = $1",
            values![number as i64],
        )?;
        self.db.delete([&RowNumber { number }])?;
        Ok(found_on)
    }
}
