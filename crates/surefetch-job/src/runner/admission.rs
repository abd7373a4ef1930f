//! Which attempts may leave, under the job's spend cap and its fleet's concurrency limit.

use std::collections::BTreeMap;

use surefetch::money::{Admission, OverCap};
use surefetch::{Fleet, Name, Quote};

use crate::store::{Cleared, Control, Departure, Usage};

/// What becomes of an attempt that asks to leave.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Ruling {
    /// It is on record as sending.
    Go {
        attempt: i64,
        fleet: Option<Fleet>,
    },
    Wait,
    /// This worker was taken for dead, and its page has gone back to the queue.
    ClaimLost,
    OverCap(OverCap),
}

/// Rules on each attempt in turn, and tells the other workers what this one then has in flight and waiting.
pub(super) fn rule<'a>(
    cleared: &mut Cleared<'_>,
    asking: impl IntoIterator<Item = (&'a Departure, Quote)>,
    mut usage: BTreeMap<Name, Usage>,
) -> Vec<Ruling> {
    let mut rulings = Vec::new();
    for (departure, quote) in asking {
        let mine = usage.entry(departure.provider.clone()).or_default();
        let ruling = rule_on(cleared, departure, quote, *mine);
        match ruling {
            Ruling::Go { .. } => mine.in_flight += 1,
            Ruling::Wait => mine.waiting += 1,
            Ruling::ClaimLost | Ruling::OverCap(_) => {}
        }
        rulings.push(ruling);
    }
    cleared
        .control
        .workers
        .entry(cleared.worker)
        .or_default()
        .usage = usage;
    rulings
}

fn rule_on(cleared: &mut Cleared<'_>, departure: &Departure, quote: Quote, mine: Usage) -> Ruling {
    if !cleared.holds(departure.page) {
        return Ruling::ClaimLost;
    }
    let provider = &departure.provider;
    let control = &mut *cleared.control;
    let account = SharedAccount::of(control, cleared.worker, provider, mine);
    if control.halt.is_some() || !account.has_slot() {
        return Ruling::Wait;
    }
    if let Some(cap) = control.cap {
        match control.books.admit(cap, provider, quote) {
            Admission::Go => {}
            Admission::Wait => return Ruling::Wait,
            Admission::Stop(over) => return Ruling::OverCap(over),
        }
    }
    let reserved = control.books.price(provider, quote);
    Ruling::Go {
        attempt: cleared.send(departure, reserved),
        fleet: account.fleet(),
    }
}

/// One provider's account, as one worker of a fleet sees it. Each worker's client learns the limit for itself, so
/// this only keeps their sum within it.
struct SharedAccount {
    mine: Usage,
    peers: Vec<Usage>,
    /// The requests of all workers, those that have just died included.
    in_flight: u64,
    /// The user's own limit.
    ceiling: Option<u64>,
}

impl SharedAccount {
    fn of(control: &Control, worker: i64, provider: &Name, mine: Usage) -> SharedAccount {
        let others = control.workers.iter().filter(|(id, _)| **id != worker);
        SharedAccount {
            mine,
            peers: others
                .filter_map(|(_, peer)| peer.usage.get(provider).copied())
                .collect(),
            in_flight: control.books.in_flight(provider),
            ceiling: control.concurrency.map(|most| most as u64),
        }
    }

    fn has_slot(&self) -> bool {
        if self.peers.is_empty() && self.ceiling.is_none() {
            return true;
        }
        let limit = self.limit();
        let share = limit / (1 + self.busy_peers().count() as u64);
        if self.mine.in_flight < share {
            return self.in_flight < limit;
        }
        // Beyond its own share, a worker leaves free the slots that others are waiting for.
        let owed: u64 = self
            .busy_peers()
            .map(|peer| peer.waiting.min(share.saturating_sub(peer.in_flight)))
            .sum();
        self.in_flight + owed < limit
    }

    /// The highest limit that any worker has learnt, unless a rejection has shown a lower one.
    fn limit(&self) -> u64 {
        let mut limit = self
            .peers
            .iter()
            .map(|peer| peer.limit)
            .fold(self.mine.limit, u64::max);
        // A worker with nothing to send would never learn that the limit has risen again.
        for worker in self.busy_peers().chain([&self.mine]) {
            if worker.was_rejected {
                limit = limit.min(worker.limit);
            }
        }
        limit.min(self.ceiling.unwrap_or(u64::MAX))
    }

    fn busy_peers(&self) -> impl Iterator<Item = &Usage> {
        self.peers
            .iter()
            .filter(|peer| peer.in_flight + peer.waiting > 0)
    }

    /// A worker that is alone knows this better than the store does.
    fn fleet(&self) -> Option<Fleet> {
        (!self.peers.is_empty()).then_some(Fleet {
            workers: 1 + self.peers.len() as u32,
            others_in_flight: self.in_flight as usize,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(limit: u64, in_flight: u64, waiting: u64) -> Usage {
        Usage {
            limit,
            was_rejected: false,
            in_flight,
            waiting,
        }
    }

    fn rejected(usage: Usage) -> Usage {
        Usage {
            was_rejected: true,
            ..usage
        }
    }

    fn account(mine: Usage, peers: &[Usage], ceiling: Option<u64>) -> SharedAccount {
        let in_flight = peers
            .iter()
            .chain([&mine])
            .map(|worker| worker.in_flight)
            .sum();
        SharedAccount {
            mine,
            peers: peers.into(),
            in_flight,
            ceiling,
        }
    }

    #[test]
    fn the_limit_is_the_highest_learnt_until_a_rejection_shows_less() {
        for (mine, peer, ceiling, limit) in [
            (usage(5, 0, 0), usage(40, 1, 0), None, 40),
            (usage(40, 0, 0), usage(5, 1, 0), None, 40),
            (usage(40, 0, 0), usage(5, 1, 0), Some(7), 7),
            (rejected(usage(5, 0, 0)), usage(40, 1, 0), None, 5),
            (usage(40, 0, 0), rejected(usage(5, 1, 0)), None, 5),
            (usage(40, 0, 0), rejected(usage(5, 0, 1)), None, 5),
            (usage(40, 0, 0), rejected(usage(5, 0, 0)), None, 40),
        ] {
            assert_eq!(
                account(mine, &[peer], ceiling).limit(),
                limit,
                "{mine:?} beside {peer:?}"
            );
        }
    }

    #[test]
    fn a_worker_takes_spare_slots_but_none_that_a_peer_is_owed() {
        for (mine, peer, has_slot) in [
            (usage(10, 4, 0), usage(10, 5, 9), true),
            (usage(10, 4, 0), usage(10, 6, 0), false),
            (usage(10, 4, 0), usage(10, 0, 9), true),
            (usage(10, 5, 0), usage(10, 0, 9), false),
            (usage(10, 5, 0), usage(10, 2, 2), true),
            (usage(10, 6, 0), usage(10, 2, 2), false),
            (usage(10, 9, 0), usage(10, 0, 0), true),
            (usage(10, 10, 0), usage(10, 0, 0), false),
            (usage(11, 5, 0), usage(11, 4, 9), true),
        ] {
            assert_eq!(
                account(mine, &[peer], None).has_slot(),
                has_slot,
                "{mine:?} beside {peer:?}"
            );
        }
        let greedy_and_starved = [usage(9, 5, 0), usage(9, 0, 9)];
        assert!(account(usage(9, 2, 0), &greedy_and_starved, None).has_slot());
        assert!(!account(usage(9, 3, 0), &greedy_and_starved, None).has_slot());
    }

    #[test]
    fn a_worker_that_is_alone_is_held_only_by_the_users_ceiling() {
        let alone = account(usage(2, 9, 0), &[], None);
        assert!(alone.has_slot() && alone.fleet().is_none());
        assert!(account(usage(9, 2, 0), &[], Some(3)).has_slot());
        assert!(!account(usage(9, 3, 0), &[], Some(3)).has_slot());
        assert_eq!(
            account(usage(9, 2, 0), &[usage(9, 3, 0)], None).fleet(),
            Some(Fleet {
                workers: 2,
                others_in_flight: 5
            })
        );
    }
}
