//! What a job's workers have in common. It is read and written under the job's lock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use surefetch::money::Books;
use surefetch::{Amount, Name, Tier};

use super::crawl::Tallies;
use crate::model::Millis;
use crate::model::check::Grounds;
use crate::model::terms::{Halt, Keep, Terms};

pub(crate) const PAUSED_HOSTS_NAMED: usize = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Control {
    /// The sum of the attempts since `books_since`, kept up here so that admitting a request needs no query.
    pub books: Books,
    pub cap: Option<Amount>,
    pub concurrency: Option<usize>,
    pub keep: Keep,
    /// What the stored pages were judged by.
    pub grounds: Grounds,
    /// Every page's mark for a missing field is right, as it is while all workers escalate.
    pub knows_missing_fields: bool,
    pub ceiling: Option<Tier>,
    /// The ceiling and the providers with which pages last climbed.
    pub last_ladder: Option<(Tier, Vec<Name>)>,
    /// The edition of the newest row in `hosts`.
    pub lessons_edition: i64,
    /// Set by the worker that met an empty balance, a bad key or a ban.
    pub halt: Option<Halt>,
    /// The first hosts that were paused since the workers began.
    pub paused_hosts: BTreeSet<Arc<str>>,
    pub workers: BTreeMap<i64, Worker>,
    pub last_worker: i64,
    pub last_attempt: i64,
    /// The run that attempts now belong to, or 0 before the first.
    pub run: i64,
    /// Goes up whenever work starts anew. Pages that were checked in one wave count as equally old.
    pub wave: i64,
    /// The table `kept` is up to date for the attempts up to this one.
    pub kept_through: i64,
    /// Some pages still have their format 1 keys, and wait for a list with their options.
    pub has_format_1_keys: bool,
    pub crawl: Tallies,
    /// Some list has given pages options of their own.
    pub has_had_overrides: bool,
    #[serde(skip)]
    pub books_since: Millis,
    /// The database's clock when this was read.
    #[serde(skip)]
    pub now: Millis,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Worker {
    pub lease_ends: Millis,
    pub usage: BTreeMap<Name, Usage>,
}

/// One worker's use of one provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Usage {
    /// The account's limit, as this worker has learnt it.
    pub limit: u64,
    /// That limit comes from a rejection.
    pub was_rejected: bool,
    pub in_flight: u64,
    pub waiting: u64,
}

impl Control {
    /// What a worker that comes does not give stays as it is.
    pub fn take_terms(&mut self, terms: &Terms) {
        self.cap = terms.max_spend.or(self.cap);
        self.concurrency = terms.concurrency.or(self.concurrency);
        self.keep = terms.keep.unwrap_or(self.keep);
        self.ceiling = terms.ceiling().or(self.ceiling);
        self.halt = None;
    }

    pub fn note_paused(&mut self, host: &Arc<str>) {
        if self.paused_hosts.len() < PAUSED_HOSTS_NAMED {
            self.paused_hosts.insert(host.clone());
        }
    }

    pub fn next_attempt(&mut self) -> i64 {
        self.last_attempt += 1;
        self.last_attempt
    }
}
