//! Letting go of old bodies. Attempts are never removed.

use std::collections::HashSet;

use super::bodies::distinct;
use super::control::Control;
use super::db::{WithId, columns, values};
use super::handle::Store;
use super::tables::AttemptEnd;
use crate::error::Result;
use crate::model::page::{PageState, Verdict};
use crate::model::terms::Keep;

const PAGES_AT_ONCE: usize = 1024;

/// Brings `kept` up to date with the attempts after `$1`. Doing that here spares each commit of a run a write.
const CATCH_UP: &str = "
    INSERT INTO kept (page, body, attempt)
    SELECT page, body, max(id) FROM attempts WHERE id > $1 AND body IS NOT NULL GROUP BY page, body
    ON CONFLICT (page, body) DO UPDATE SET attempt = excluded.attempt";

columns! {
    #[derive(Clone, Copy, Debug, PartialEq)]
    struct Kept in "kept" {
        page: i64,
        body: i64,
        attempt: i64,
    }
}

impl Store {
    /// Prunes each page to the job's `keep`, unless other workers are still storing bodies.
    pub fn prune(&mut self) -> Result<()> {
        self.under_lock(|store, control| {
            store.drop_the_dead(control);
            let Keep::Newest(most) = control.keep else { return Ok(()) };
            let most = i64::from(most.get());
            // A list's wave brings a page one body at the most.
            let may_be_crowded = control.wave > most || store.list()?.is_some_and(|list| list.is_on_demand);
            if !may_be_crowded || control.workers.keys().any(|worker| *worker != store.worker) {
                return Ok(());
            }
            store.db.execute(CATCH_UP, values![control.kept_through])?;
            control.kept_through = control.last_attempt;
            let crowded: Vec<i64> = store.db.all("SELECT page FROM kept GROUP BY page HAVING count(*) > $1", values![most])?;
            if crowded.is_empty() {
                return Ok(());
            }
            for pages in crowded.chunks(PAGES_AT_ONCE) {
                store.prune_pages(pages, most as usize)?;
            }
            store.db.execute("DELETE FROM bodies WHERE id IN (SELECT id FROM bodies EXCEPT SELECT body FROM kept)", &[])
        })
    }

    /// After attempts have been moved or removed, the next pruning must start from the first.
    pub(super) fn forget_what_is_kept(&mut self, control: &mut Control) -> Result<()> {
        control.kept_through = 0;
        self.db.execute("DELETE FROM kept", &[])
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
}
