//! Keeps enough of each host's pages claimed that the client's queue can share its slots fairly, and no more.
//!
//! It walks through the pending pages wave by wave, and within a wave host by host, so the oldest are claimed first.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::error::Result;
use crate::store::{Claim, Store, Wanted};

/// Pages kept ready for each slot.
const READY_PER_SLOT: usize = 8;
const FEWEST_READY: usize = 64;
const MOST_READY: usize = 4096;
const FEWEST_FOR_A_HOST: usize = 4;

/// How closely a run keeps to the order of age.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    /// Each host's pages go oldest first, and no host waits for another.
    ForEachHost,
    /// No page goes before an older one of any host. That matters when the money or the time may run out.
    Strict,
}

/// How far the walk has come.
enum Walk {
    AfterWave(i64),
    InWave { wave: i64, last_host: Arc<str> },
    Ended,
}

const START: Walk = Walk::AfterWave(-1);

#[derive(Default)]
struct Host {
    /// The waves in which it may still have pending pages.
    waves: BTreeSet<i64>,
    untried: usize,
}

pub(super) struct Backlog {
    walk: Walk,
    /// The hosts that are being served.
    hosts: IndexMap<Arc<str>, Host>,
    /// The claimed pages that have not asked to leave yet.
    untried: HashMap<i64, Arc<str>>,
}

impl Backlog {
    pub fn new() -> Backlog {
        Backlog {
            walk: START,
            hosts: IndexMap::new(),
            untried: HashMap::new(),
        }
    }

    /// A claimed page has asked for its first attempt, or will have none.
    pub fn tried(&mut self, page: i64) {
        let Some(name) = self.untried.remove(&page) else {
            return;
        };
        if let Some(host) = self.hosts.get_mut(&name) {
            host.untried = host.untried.saturating_sub(1);
        }
    }

    /// Walks once more, for pages that have been given back.
    pub fn look_again(&mut self) {
        if matches!(self.walk, Walk::Ended) {
            self.walk = START;
        }
    }

    /// A host has new pending pages. If too many are being served, a later walk finds them.
    pub fn add(&mut self, name: Arc<str>, wave: i64) {
        if !self.hosts.contains_key(&name) {
            if self.hosts.len() + self.untried.len() >= MOST_READY {
                return;
            }
            let untried = self.untried.values().filter(|host| **host == name).count();
            self.hosts.insert(
                name.clone(),
                Host {
                    untried,
                    ..Host::default()
                },
            );
        }
        self.hosts[&name].waves.insert(wave);
    }

    /// Whether the last walk has left nothing to claim.
    pub fn is_exhausted(&self) -> bool {
        matches!(self.walk, Walk::Ended) && self.hosts.is_empty()
    }

    /// Claims more pages, with the hosts taking turns. It gives `None` while no host runs low.
    pub fn claim_more(
        &mut self,
        store: &mut Store,
        slots: usize,
        order: Order,
    ) -> Result<Option<Vec<Claim>>> {
        let ready = slots
            .saturating_mul(READY_PER_SLOT)
            .clamp(FEWEST_READY, MOST_READY);
        self.add_hosts(store, ready, order)?;
        let quota = (ready / self.hosts.len().max(1)).max(FEWEST_FOR_A_HOST);
        if self.hosts.values().all(|host| host.untried > quota / 2) {
            return Ok(None);
        }
        let claims = store.claim(&self.wanted(quota))?;

        let mut turns = Vec::new();
        for claim in claims {
            let host = self.hosts.entry(claim.host.clone()).or_default();
            host.untried += 1;
            self.untried.insert(claim.page, claim.host.clone());
            turns.push((host.untried, claim));
        }
        for host in self.hosts.values_mut() {
            // A host that is still short has no more in its earliest wave.
            if host.untried < quota {
                host.waves.pop_first();
            }
        }
        self.hosts.retain(|_, host| !host.waves.is_empty());
        turns.sort_by_key(|(turn, _)| *turn);
        Ok(Some(turns.into_iter().map(|(_, claim)| claim).collect()))
    }

    fn wanted(&self, quota: usize) -> Vec<Wanted> {
        let mut wanted = Vec::new();
        for (name, host) in &self.hosts {
            let most = quota.saturating_sub(host.untried) as u64;
            if let (Some(&wave), 1..) = (host.waves.first(), most) {
                wanted.push(Wanted {
                    wave,
                    host: name.clone(),
                    most,
                });
            }
        }
        wanted
    }

    fn add_hosts(&mut self, store: &mut Store, ready: usize, order: Order) -> Result<()> {
        while let Some(room) = self.room_for_hosts(ready) {
            let wave_is_done = self.hosts.is_empty() && self.untried.is_empty();
            self.walk = match &self.walk {
                Walk::Ended => break,
                Walk::AfterWave(_) if order == Order::Strict && !wave_is_done => break,
                Walk::AfterWave(wave) => match store.wave_after(*wave)? {
                    Some(wave) => Walk::InWave {
                        wave,
                        last_host: "".into(),
                    },
                    None => Walk::Ended,
                },
                Walk::InWave { wave, last_host } => {
                    let mut found = store.hosts(*wave, last_host, room)?;
                    for name in &found {
                        self.hosts
                            .entry(name.clone())
                            .or_default()
                            .waves
                            .insert(*wave);
                    }
                    let may_have_more = found.len() == room;
                    match found.pop() {
                        Some(last_host) if may_have_more => Walk::InWave {
                            wave: *wave,
                            last_host,
                        },
                        _ => Walk::AfterWave(*wave),
                    }
                }
            };
        }
        Ok(())
    }

    /// How many more hosts can be served, if that is enough to be worth a query.
    fn room_for_hosts(&self, ready: usize) -> Option<usize> {
        let by_hosts = (ready / 2).saturating_sub(self.hosts.len());
        // A host with few pages leaves `hosts` at once, so pages count against the room too.
        let by_pages = (ready * 2).saturating_sub(self.untried.len());
        let room = by_hosts.min(by_pages);
        (room >= ready / 8).then_some(room)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::List;
    use crate::store::testing::{open, pages, worker};
    use crate::store::{Address, ListInfo};

    struct Bench {
        store: Store,
        backlog: Backlog,
        _folder: tempfile::TempDir,
    }

    impl Bench {
        fn new(fill: impl FnOnce(&Address) -> Store) -> Bench {
            let folder = tempfile::tempdir().unwrap();
            Bench {
                store: fill(&Address::File(folder.path().join("job"))),
                backlog: Backlog::new(),
                _folder: folder,
            }
        }

        fn of(words: &str) -> Bench {
            Bench::new(|address| worker(address, words))
        }

        /// All that the backlog wants now.
        fn claim(&mut self, slots: usize, order: Order) -> Vec<Claim> {
            let mut all = Vec::new();
            while let Some(claims) = self
                .backlog
                .claim_more(&mut self.store, slots, order)
                .unwrap()
            {
                all.extend(claims);
            }
            all
        }

        fn try_all(&mut self, claims: &[Claim]) {
            for claim in claims {
                self.backlog.tried(claim.page);
            }
        }
    }

    fn names(claims: &[Claim]) -> String {
        let names: Vec<_> = claims
            .iter()
            .map(|claim| claim.url.replace("https://", "").replace(".example/", ""))
            .collect();
        names.join(" ")
    }

    #[test]
    fn hosts_take_turns_and_are_topped_up_when_half_of_their_pages_have_left() {
        let mut bench = Bench::of(&pages("ab", 200));
        let first = bench.claim(10, Order::ForEachHost);
        assert_eq!(
            (first.len(), names(&first[..4]).as_str()),
            (80, "a0 b0 a1 b1")
        );
        bench.try_all(&first[..38]);
        assert!(bench.claim(10, Order::ForEachHost).is_empty());
        bench.try_all(&first[38..39]);
        assert_eq!(bench.claim(10, Order::ForEachHost).len(), 39);
        assert!(!bench.backlog.is_exhausted());
    }

    #[test]
    fn the_pages_kept_ready_have_a_floor_and_a_ceiling() {
        for (slots, ready) in [(1, FEWEST_READY), (usize::MAX, MOST_READY)] {
            assert_eq!(
                Bench::of(&pages("a", 4200))
                    .claim(slots, Order::ForEachHost)
                    .len(),
                ready
            );
        }
    }

    #[test]
    fn many_hosts_are_served_a_few_at_a_time_until_all_are_done() {
        // With one page a host, pages fill the room. With more, the hosts do.
        for (each, at_first) in [(1, 128), (5, 32 * FEWEST_FOR_A_HOST)] {
            let urls = (0..200 * each)
                .map(|n| format!("https://h{}.example/{n}", n % 200))
                .collect();
            let mut bench = Bench::new(|address| {
                let mut store = open(address);
                let variant = surefetch::Variant::of(&Default::default());
                store
                    .load(&List::of_urls(urls), ListInfo::default(), |row| {
                        crate::store::KeyedRow::new(row, |target| variant.key(target))
                    })
                    .unwrap();
                store
            });
            let mut claims = bench.claim(1, Order::ForEachHost);
            assert_eq!(claims.len(), at_first);
            bench.try_all(&claims[..7]);
            assert_eq!(bench.backlog.room_for_hosts(FEWEST_READY), None);
            let mut total = 0;
            while !claims.is_empty() {
                total += claims.len();
                bench.try_all(&claims);
                claims = bench.claim(1, Order::ForEachHost);
            }
            assert!(total == 200 * each && bench.backlog.is_exhausted());
        }
    }

    #[test]
    fn older_waves_go_first_and_under_a_cap_newer_ones_wait_for_them() {
        let in_waves = || {
            let mut bench = Bench::of("a0 a1 a2 b0 b1");
            bench.store.execute("UPDATE pages SET wave = CASE id WHEN 3 THEN 1 WHEN 2 THEN 2 ELSE 3 END, checked_at = -id");
            bench
        };
        assert_eq!(
            names(&in_waves().claim(1, Order::ForEachHost)),
            "b1 a2 b0 a1 a0"
        );

        let mut bench = in_waves();
        for wave in ["a2", "a1", "b1 a0 b0", ""] {
            assert!(!bench.backlog.is_exhausted());
            let claims = bench.claim(1, Order::Strict);
            assert_eq!(names(&claims), wave);
            bench.try_all(&claims);
        }
        assert!(bench.backlog.is_exhausted());
    }

    #[test]
    fn pages_that_are_given_back_are_found_by_the_next_walk() {
        let mut bench = Bench::of("a0 a1");
        bench.claim(1, Order::ForEachHost);
        bench
            .store
            .execute("UPDATE pages SET stage = 'pending' WHERE id = 2");
        assert!(bench.claim(1, Order::ForEachHost).is_empty());
        bench.backlog.look_again();
        assert_eq!(names(&bench.claim(1, Order::ForEachHost)), "a1");
    }
}
