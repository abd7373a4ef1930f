//! Whether a try may leave under the job's spend cap and its fleet's concurrency limit. Pure.

use surefetch::money::Admission;
use surefetch::{Name, Quote};

use crate::store::{Demand, Shared};

impl Shared {
    /// Decides on one of `worker`'s tries. `mine` is that worker's use of the provider so far.
    pub(super) fn admit(
        &mut self,
        worker: u64,
        provider: &Name,
        quote: Quote,
        mine: Demand,
    ) -> Admission {
        if !self.has_slot(worker, provider, mine) {
            return Admission::Wait;
        }
        self.cap
            .map_or(Admission::Go, |cap| self.books.admit(cap, provider, quote))
    }

    /// Each worker learns the account's limit for itself. Together they keep to the highest that any has learnt.
    fn has_slot(&self, worker: u64, provider: &str, mine: Demand) -> bool {
        let others = self.workers.iter().filter(|(id, _)| **id != worker);
        let peers: Vec<_> = others
            .filter_map(|(_, peer)| peer.demand.get(provider))
            .collect();
        let learnt = peers
            .iter()
            .map(|peer| peer.limit)
            .fold(mine.limit, u64::max);
        let squeezed = peers
            .iter()
            .copied()
            .chain([&mine])
            .filter(|worker| worker.was_rejected)
            .map(|worker| worker.limit)
            .min();
        let limit = squeezed
            .into_iter()
            .chain(self.concurrency.map(|most| most as u64))
            .fold(learnt, u64::min);
        if peers.is_empty() && self.concurrency.is_none() {
            return true;
        }
        let share = limit
            / (1 + peers
                .iter()
                .filter(|peer| peer.in_flight + peer.waiting > 0)
                .count() as u64);
        // Beyond its own share, a worker leaves free the slots that others are waiting for.
        let owed: u64 = peers
            .iter()
            .map(|peer| peer.waiting.min(share.saturating_sub(peer.in_flight)))
            .sum();
        self.books.in_flight(provider) + if mine.in_flight < share { 0 } else { owed } < limit
    }
}
