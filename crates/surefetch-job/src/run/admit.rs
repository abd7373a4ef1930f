//! Whether a try may leave under the job's spend cap and its fleet's concurrency limit. Pure.

use surefetch::{Admission, Quote};

use crate::store::{Demand, Shared};

/// Answers between probes above the number that a busy account took.
const ANSWERS_PER_PROBE: u64 = 16;

impl Shared {
    /// Decides on one of `worker`'s tries. `mine` is that worker's use of the provider so far.
    pub(super) fn admit(
        &mut self,
        worker: u64,
        provider: &str,
        quote: Quote,
        mine: Demand,
    ) -> Admission {
        if let Some(halt) = &self.halt {
            return Admission::Stop(halt.error());
        }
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
        let squeezed = self
            .squeezed
            .get(provider)
            .filter(|_| !peers.is_empty())
            .map(|(limit, _)| *limit);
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

    /// Follows the account's answers, since no single worker sees how many requests it took from all of them.
    pub(super) fn note_answer(&mut self, provider: &str, was_busy: bool) {
        if was_busy {
            self.squeezed
                .insert(provider.into(), (self.books.in_flight(provider).max(1), 0));
        } else if let Some((limit, answers)) = self.squeezed.get_mut(provider) {
            *answers += 1;
            if *answers % ANSWERS_PER_PROBE == 0 {
                *limit = limit.saturating_add(*answers / ANSWERS_PER_PROBE);
            }
        }
    }
}
