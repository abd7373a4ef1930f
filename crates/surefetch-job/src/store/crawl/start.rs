//! Beginning a crawl from its seeds, and going through what is stored under new rules.

use std::collections::BTreeMap;

use surefetch::Target;

use super::admit::DEFERRED;
use super::follower::{Follower, Growth, Whose};
use super::tables::{CrawlPage, Fate, LinkRow, RowDepth, RowNumber, Tallies};
use crate::crawl::site_of;
use crate::error::Result;
use crate::model::demand::Role;
use crate::store::control::Control;
use crate::store::db::values;
use crate::store::handle::Store;
use crate::store::list::ListInfo;

const SEEDS_AT_ONCE: i64 = 2048;

impl Store {
    /// The list has just been loaded, and has only its input's rows.
    pub(in crate::store) fn start_crawl_over(
        &mut self,
        control: &mut Control,
        list: &ListInfo,
    ) -> Result<()> {
        self.db.script(
            "DELETE FROM families;
             DELETE FROM links WHERE fate IN ('other_site', 'file');
             UPDATE links SET fate = 'earlier', awaits = NULL;
             UPDATE pages SET lacks_field = 0 WHERE lacks_field = 1",
        )?;
        control.crawl = Tallies {
            last_link: control.crawl.last_link,
            ..Tallies::default()
        };
        control.grounds.withdraw();
        let Some(mut follower) = self.follower(list)? else {
            return Ok(());
        };
        self.plant_seeds(control, &follower)?;
        control.crawl.last_row = self.last_row()?;

        // Under a limit, the order of the links decides which pages are in. Those that are paid for must come first.
        follower.defers_new_pages = true;
        loop {
            let readings = self.read_unread(&follower, Whose::Anyone)?;
            if readings.is_empty() {
                break;
            }
            self.take_in(control, &mut follower, readings, &mut Growth::default())?;
        }
        follower.defers_new_pages = false;
        self.release(
            control,
            &mut follower,
            DEFERRED,
            u64::MAX,
            &mut Growth::default(),
        )
    }

    fn plant_seeds(&mut self, control: &mut Control, follower: &Follower) -> Result<()> {
        let mut after = 0;
        loop {
            let mut seeds: Vec<CrawlPage> = self.db.select(
                "WHERE id > $1 AND copies > 0 ORDER BY id LIMIT $2",
                values![after, SEEDS_AT_ONCE],
            )?;
            let Some(last) = seeds.last() else { break };
            after = last.id;
            let mut links = BTreeMap::new();
            for seed in &mut seeds {
                control.crawl.pages += 1;
                control.crawl.last_link += 1;
                seed.depth = Some(0);
                seed.site = Some(site_of(&seed.host).into());
                seed.followed = 0;
                let (Ok(target), Some(origin), Role::Record) = (
                    Target::parse(&seed.url),
                    seed.as_origin(None),
                    seed.work.demand.role,
                ) else {
                    continue;
                };
                let mut fate = Fate::Record;
                if !follower.rules.gets_record(&target) {
                    fate = Fate::Listing;
                    seed.work.demand.role = Role::Listing;
                    seed.first_row = None;
                }
                let alias = origin.alias_of(&target);
                links.insert(
                    alias,
                    LinkRow {
                        alias,
                        place: control.crawl.last_link,
                        url: seed.url.clone(),
                        fate,
                        depth: 0,
                        origin: None,
                        awaits: None,
                    },
                );
            }
            self.db.update(&seeds)?;
            self.save_links(links.values())?;
        }
        self.sort_out_seed_rows()
    }

    fn sort_out_seed_rows(&mut self) -> Result<()> {
        let mut after = 0;
        loop {
            let rows = self.rows(after, SEEDS_AT_ONCE as u64)?;
            let Some((last, _)) = rows.last() else {
                return Ok(());
            };
            after = last.number;
            let mut kept = Vec::new();
            let mut listings = Vec::new();
            for (row, page) in rows {
                if page.is_none_or(|page| page.work.demand.role.has_rows()) {
                    kept.push(RowDepth {
                        number: row.number,
                        depth: 0,
                        found_on: None,
                    });
                } else {
                    listings.push(RowNumber { number: row.number });
                }
            }
            self.db.update(&kept)?;
            self.db.delete(&listings)?;
        }
    }
}
