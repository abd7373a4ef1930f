//! Letting go of old bodies. Attempts are never removed.

use std::collections::HashSet;

use super::bodies::distinct;
use super::db::{WithId, values};
use super::handle::Store;
use super::tables::{AttemptEnd, Kept};
use crate::error::Result;
use crate::model::page::{PageState, Verdict};
use crate::model::terms::Keep;

const PAGES_AT_ONCE: usize = 1024;

impl Store {
    /// Prunes each page to the job's `keep`, unless other workers are still storing bodies.
    pub fn prune(&mut self) -> Result<()> {
        let Keep::Newest(most) = self.peek()?.keep else {
            return Ok(());
        };
        let most = most.get() as usize;
        let crowded: Vec<i64> = self.db.all(
            "SELECT page FROM kept GROUP BY page HAVING count(*) > $1",
            values![most as i64],
        )?;
        if crowded.is_empty() {
            return Ok(());
        }
        self.under_lock(|store, control| {
            store.drop_the_dead(control);
            if !control.workers.is_empty() {
                return Ok(());
            }
            for pages in crowded.chunks(PAGES_AT_ONCE) {
                store.prune_pages(pages, most)?;
            }
            store.sweep_bodies()
        })
    }

    /// Error pages are counted apart from good ones, so that they never push a good one out.
    fn prune_pages(&mut self, pages: &[i64], most: usize) -> Result<()> {
        let mut kept: Vec<Kept> = self.db.look_up("page", pages)?;
        let attempts: Vec<WithId<AttemptEnd>> = self
            .db
            .look_up("id", &distinct(kept.iter().map(|kept| kept.attempt)))?;
        let good: HashSet<_> = attempts
            .iter()
            .filter(|attempt| attempt.row.verdict == Some(Verdict::Good))
            .map(|attempt| attempt.id)
            .collect();
        let in_use = self.bodies_in_use(pages)?;

        let group = |kept: &Kept| (kept.page, good.contains(&kept.attempt));
        kept.sort_by_key(|kept| (group(kept), -kept.attempt));
        let mut released = Vec::new();
        for newest_first in kept.chunk_by(|one, other| group(one) == group(other)) {
            released.extend(
                newest_first
                    .iter()
                    .skip(most)
                    .filter(|kept| !in_use.contains(&(kept.page, kept.body))),
            );
        }
        self.db.delete(released)
    }

    /// Each page with the bodies that its rows may show. A rendered one may be older than many plain ones.
    fn bodies_in_use(&mut self, pages: &[i64]) -> Result<HashSet<(i64, i64)>> {
        let states: Vec<PageState> = self.db.look_up("id", pages)?;
        let shown = self.attempts(
            states
                .iter()
                .flat_map(|state| [state.newest, state.rendered])
                .flatten(),
        )?;
        Ok(shown
            .values()
            .filter_map(|attempt| Some((attempt.start.page, attempt.end.body?)))
            .collect())
    }

    /// Deletes the bodies that no page keeps.
    pub(super) fn sweep_bodies(&mut self) -> Result<()> {
        self.db.execute(
            "DELETE FROM bodies WHERE id IN (SELECT id FROM bodies EXCEPT SELECT body FROM kept)",
            &[],
        )
    }
}
