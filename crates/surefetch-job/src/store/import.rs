//! Results that were bought elsewhere, as Batch and Crawl do.

use sha2::{Digest, Sha256};
use surefetch::{Body, Name, PageKey, PageOptions, Target, Variant};

use super::bodies::PackedBody;
use super::handle::Store;
use super::journal::{self, Ended, Journal};
use super::tables::{Attempt, AttemptEnd, AttemptStart};
use crate::error::Result;
use crate::model::run::Run;

/// The key of the `nth` result for a URL, from 0. Their options are not known, so they must never serve a request.
pub(crate) fn imported_key(target: &Target, nth: u64) -> PageKey {
    let plain = Variant::of(&PageOptions::default()).key(target);
    let digest = Sha256::new_with_prefix("import")
        .chain_update(plain.0)
        .chain_update(nth.to_be_bytes())
        .finalize();
    PageKey(digest[..16].try_into().expect("SHA-256 has 32 bytes"))
}

/// One result for one page.
pub(crate) struct Imported {
    pub page: i64,
    pub provider: Name,
    pub ended: Ended,
    pub body: Option<Body>,
}

impl Store {
    /// Starts a run if the source has, so that the pages of its earlier runs no longer count.
    pub fn begin_edition(&mut self, edition: &str) -> Result<()> {
        self.under_lock(|store, control| {
            if store
                .last_run()?
                .is_some_and(|run| run.row.edition.as_deref() == Some(edition))
            {
                return Ok(());
            }
            let run = Run {
                started_at: control.now,
                first_attempt: control.last_attempt + 1,
                fresh_since: control.now,
                edition: Some(edition.into()),
                ..Run::default()
            };
            store.start_run(control, run)
        })
    }

    /// Stores each result as one attempt, which stands for its purchase.
    pub fn import(&mut self, results: Vec<Imported>) -> Result<()> {
        self.under_lock(|store, control| {
            let mut journal = Journal::load(store, results.iter().map(|result| result.page), [])?;
            for Imported {
                page,
                provider,
                mut ended,
                body,
            } in results
            {
                let id = control.next_attempt();
                if let Some(body) = body {
                    ended.body = Some(PackedBody::new(page, id, &body.bytes)?);
                }
                store.store_details([&ended.details])?;
                let body_ids = store.store_bodies(&ended.body)?;
                let start = AttemptStart {
                    provider,
                    ..journal::start(control, store.worker, page)
                };
                let attempt = Attempt {
                    id,
                    start,
                    end: AttemptEnd {
                        ended_at: Some(control.now),
                        ..ended.columns(&body_ids)
                    },
                };
                if let Some(settlement) = attempt.settlement() {
                    control
                        .books
                        .reserve(&attempt.start.provider, settlement.reserved);
                    control.books.settle(&attempt.start.provider, settlement);
                }
                journal.add_ended(attempt);
            }
            journal.save(store)
        })
    }
}
