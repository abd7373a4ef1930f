//! Finding and claiming pending pages. They are indexed by wave, then by host, then by age.

use std::sync::Arc;

use surefetch::Tier;

use super::commit::HELD;
use super::crawl::UNREAD;
use super::db::{columns, values};
use super::handle::Store;
use crate::error::Result;
use crate::model::Millis;
use crate::model::demand::Role;
use crate::model::page::Stage;
use crate::model::requests::Overrides;

/// Pages that wait for a worker. This is the condition of the index `pages_pending`.
pub(super) const PENDING: &str = "stage = 'pending' AND copies > 0";

columns! {
    /// Up to `most` pages of one host and wave.
    #[derive(Clone, Debug)]
    pub(crate) struct Wanted in "pages" {
        wave: i64,
        host: Arc<str>,
        most: u64,
    }
}

columns! {
    struct Holder in "pages" {
        id: i64,
        stage: Stage,
        worker: i64,
    }
}

columns! {
    #[derive(Clone, Debug)]
    pub(crate) struct Claim in "pages" {
        page: i64,
        host: Arc<str>,
        url: String,
        own: Option<Overrides>,
        role: Role,
        own_tier: Option<Tier>,
        checked_at: Option<Millis>,
        is_gone: bool,
    }
}

impl Store {
    /// The earliest wave after this one that has pending pages.
    pub fn wave_after(&mut self, wave: i64) -> Result<Option<i64>> {
        self.db.one(
            &format!("SELECT min(wave) FROM pages WHERE {PENDING} AND wave > $1"),
            values![wave],
        )
    }

    /// The first hosts after `after` that have pending pages in this wave. It skips through the index, host by host.
    pub fn hosts(&mut self, wave: i64, after: &str, most: usize) -> Result<Vec<Arc<str>>> {
        let sql = format!(
            "WITH RECURSIVE found (name) AS (
                SELECT min(host) FROM pages WHERE {PENDING} AND wave = $1 AND host > $2
                UNION ALL
                SELECT (SELECT min(host) FROM pages WHERE {PENDING} AND wave = $1 AND host > name)
                FROM found WHERE name IS NOT NULL
            ) SELECT name FROM found WHERE name IS NOT NULL LIMIT $3"
        );
        self.db.all(&sql, values![wave, after, most as i64])
    }

    /// Claims pending pages, and returns them oldest first.
    pub fn claim(&mut self, wanted: &[Wanted]) -> Result<Vec<Claim>> {
        let find_pending = self.db.dialect().find_pending;
        let claim = |store: &mut Store| {
            let mut claims: Vec<Claim> = store.db.for_each_row(find_pending, wanted)?;
            claims.sort_by_key(|claim| (claim.checked_at, claim.page));
            let holders: Vec<_> = claims
                .iter()
                .map(|claim| Holder {
                    id: claim.page,
                    stage: Stage::Claimed,
                    worker: store.worker,
                })
                .collect();
            store.db.update(&holders)?;
            Ok(claims)
        };
        self.by_the_next_sync(claim)
    }

    /// Takes a host's pending pages out of this run's queue. The next command that is alone queues them again.
    pub(super) fn set_aside(&mut self, host: &str) -> Result<()> {
        let sql =
            format!("UPDATE pages SET stage = 'idle' WHERE {PENDING} AND wave = $1 AND host = $2");
        let mut last_wave = -1;
        while let Some(wave) = self.wave_after(last_wave)? {
            self.db.execute(&sql, values![wave, host])?;
            last_wave = wave;
        }
        Ok(())
    }

    /// The pages that this worker has claimed and is not sending.
    pub fn claimed(&mut self) -> Result<Vec<i64>> {
        let sql =
            format!("SELECT id FROM pages WHERE {HELD} AND stage = 'claimed' AND worker = $1");
        self.db.all(&sql, values![self.worker])
    }

    /// Whether any worker holds a page, or any is pending or has links to be read.
    pub fn has_work(&mut self) -> Result<bool> {
        // A page goes from held to unread, and its links become pending, so this order misses none that is on its way.
        Ok(self.db.exists(&format!("pages WHERE {HELD}"), &[])?
            || self.db.exists(&format!("pages WHERE {UNREAD}"), &[])?
            || self.wave_after(-1)?.is_some()
            || self.db.exists(&format!("pages WHERE {HELD}"), &[])?)
    }
}
