//! A worker's one durable step, and taking over from workers that are gone.

use surefetch::{Charge, Name, Tier};

use super::control::Control;
use super::db::{WithId, values};
use super::handle::Store;
use super::journal::{self, AttemptEnding, Changes, Ended, Journal, Release};
use super::tables::{AttemptStart, PageWork};
use crate::error::Result;

/// Pages that a worker has. This is the condition of the index `pages_held`.
pub(super) const HELD: &str = "stage IN ('claimed', 'sending')";

/// An attempt that asks to leave.
pub(crate) struct Departure {
    pub page: i64,
    pub provider: Name,
    pub tier: Tier,
    pub is_retry: bool,
    pub is_climb: bool,
}

/// The job under its lock, with all that has ended already booked. Attempts are let go through this.
pub(crate) struct Cleared<'a> {
    pub control: &'a mut Control,
    pub worker: i64,
    journal: &'a mut Journal,
}

impl Cleared<'_> {
    /// Whether this worker still has the page. A worker that was silent for too long has lost it.
    pub fn holds(&self, page: i64) -> bool {
        self.journal.is_held_by(page, self.worker)
    }

    /// Reserves the money and records the attempt as sending. Returns its id.
    pub fn send(&mut self, departure: &Departure, reserved: Charge) -> i64 {
        let Departure {
            page,
            provider,
            tier,
            is_retry,
            is_climb,
        } = departure;
        self.control.books.reserve(provider, reserved);
        let start = AttemptStart {
            is_retry: *is_retry,
            is_climb: *is_climb,
            provider: provider.clone(),
            tier: Some(*tier),
            reserved,
            ..journal::start(self.control, self.worker, *page)
        };
        let id = self.control.next_attempt();
        self.journal.add_sending(id, start);
        id
    }
}

impl Store {
    /// Stores what has ended, renews the lease, and records the attempts that `admit` lets leave, under one sync.
    ///
    /// `asking` are the pages that `admit` may send. After a failure it is safe to commit the same changes again.
    pub fn commit(
        &mut self,
        changes: &Changes,
        asking: &[i64],
        admit: impl FnOnce(&mut Cleared<'_>),
    ) -> Result<()> {
        let ended = ended(changes);
        let mut pages = asking.to_vec();
        let mut attempts = Vec::new();
        for settled in &changes.settled {
            pages.push(settled.page);
            attempts.push(settled.attempt);
        }
        for released in &changes.released {
            pages.push(released.page);
            if let Release::FreeFailure { attempt, .. } = released.release {
                attempts.push(attempt);
            }
        }
        self.transaction(|store| {
            // The large writes come before the lock, so that workers do them side by side.
            let body_ids =
                store.store_bodies(ended.iter().filter_map(|ended| ended.body.as_ref()))?;
            store.store_details(ended.iter().map(|ended| &ended.details))?;
            let mut control = store.lock()?;
            store.renew_lease(&mut control);
            for host in &changes.paused_hosts {
                store.set_aside(host)?;
                control.note_paused(host);
            }
            let mut journal = Journal::load(store, pages, attempts)?;
            for settled in &changes.settled {
                journal.settle(&mut control, store.worker, settled, &body_ids);
            }
            for released in &changes.released {
                journal.release(&mut control, store.worker, released);
            }
            admit(&mut Cleared {
                control: &mut control,
                journal: &mut journal,
                worker: store.worker,
            });
            journal.save(store)?;
            store.save(&control)
        })
    }

    /// Takes over from the workers whose leases have ended.
    pub fn reap(&mut self) -> Result<()> {
        self.under_lock(Store::release_dead_workers)
    }

    pub(super) fn release_dead_workers(&mut self, control: &mut Control) -> Result<()> {
        self.drop_the_dead(control);
        self.release_absent_workers(control)
    }

    /// Takes back the pages of the workers that are no longer on record.
    pub(super) fn release_absent_workers(&mut self, control: &mut Control) -> Result<()> {
        let holders: Vec<i64> = self.db.all(
            &format!("SELECT DISTINCT worker FROM pages WHERE {HELD}"),
            &[],
        )?;
        for holder in holders {
            if control.workers.contains_key(&holder) {
                continue;
            }
            let held: Vec<WithId<PageWork>> = self
                .db
                .select(&format!("WHERE {HELD} AND worker = $1"), values![holder])?;
            let pages = held.iter().map(|page| page.id);
            let attempts = held.iter().filter_map(|page| page.row.in_flight);
            let mut journal = Journal::load(self, pages, attempts)?;
            journal.abandon_all(control);
            journal.save(self)?;
        }
        Ok(())
    }
}

fn ended(changes: &Changes) -> Vec<&Ended> {
    let mut all = Vec::new();
    for settled in &changes.settled {
        if let AttemptEnding::Ended(ended) = &settled.ending {
            all.push(&**ended);
        }
    }
    for released in &changes.released {
        if let Release::Unsent { ended, .. } = &released.release {
            all.push(&**ended);
        }
    }
    all
}
