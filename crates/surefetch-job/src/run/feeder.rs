//! Keeps enough of each host's pages claimed that the client's queue can share its slots fairly, and no more.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::Result;
use crate::store::{Claim, Store};

/// Pages kept ready for each slot.
const READY_PER_SLOT: usize = 8;
const FEWEST_READY: usize = 64;
const MOST_READY: usize = 4096;

#[derive(Default)]
pub(super) struct Feeder {
    /// The hosts being served, each with its claimed pages that have not been tried yet.
    active: IndexMap<Arc<str>, usize>,
    /// The walk through all hosts has come this far.
    last_host: String,
    walk_ended: bool,
    untried: HashMap<i64, Arc<str>>,
}

impl Feeder {
    /// A claimed page has had its first try, or will have none.
    pub fn started(&mut self, page: i64) {
        if let Some(count) = self
            .untried
            .remove(&page)
            .and_then(|host| self.active.get_mut(&host))
        {
            *count = count.saturating_sub(1);
        }
    }

    /// Looks through all hosts again, for pages that another worker has given back.
    pub fn look_again(&mut self) {
        if self.walk_ended {
            (self.walk_ended, self.last_host) = (false, String::new());
        }
    }

    /// Claims more pages if a host runs low. They come with the hosts taking turns.
    pub fn feed(&mut self, store: &mut Store, slots: usize) -> Result<Vec<Claim>> {
        let ready = slots
            .saturating_mul(READY_PER_SLOT)
            .clamp(FEWEST_READY, MOST_READY);
        // Hosts with few pages leave `active` at once, so their pages count against the room for more.
        let room = (ready / 2)
            .saturating_sub(self.active.len())
            .min((ready * 2).saturating_sub(self.untried.len()));
        if !self.walk_ended && room >= ready / 8 {
            let hosts = store.hosts(&self.last_host, room)?;
            self.walk_ended = hosts.len() < room;
            for host in hosts {
                self.last_host = host.to_string();
                self.active.entry(host).or_default();
            }
        }
        let quota = (ready / self.active.len().max(1)).max(4);
        if self.active.values().all(|&count| count > quota / 2) {
            return Ok(Vec::new());
        }
        let low = self.active.iter().filter(|(_, count)| **count < quota);
        let wanted: Vec<_> = low
            .map(|(host, count)| (host.clone(), quota - count))
            .collect();
        let mut turns = Vec::new();
        for claim in store.claim(&wanted)? {
            let count = self.active.entry(claim.host.clone()).or_default();
            *count += 1;
            self.untried.insert(claim.page, claim.host.clone());
            turns.push((*count, claim));
        }
        self.active.retain(|_, count| *count >= quota);
        turns.sort_by_key(|(turn, _)| *turn);
        Ok(turns.into_iter().map(|(_, claim)| claim).collect())
    }

    /// Whether the last look found nothing more to claim.
    pub fn is_dry(&self) -> bool {
        self.walk_ended && self.active.is_empty()
    }
}
