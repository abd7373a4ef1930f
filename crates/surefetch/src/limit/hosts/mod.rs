//! Whose turn it is. Pure: it keeps the waiting requests by host and caller, and is told the time.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use tokio::time::Instant;

use super::Wait;
use super::health::{Ending, Health};

/// Idle hosts and callers are remembered up to this many.
const REMEMBERED: usize = 4096;

/// A request's place in line. It keeps its number across retries, and so its seniority.
#[derive(Clone, Debug)]
pub(crate) struct Ticket {
    pub number: u64,
    pub host: Arc<str>,
    pub caller: u64,
}

/// The request that goes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Next {
    pub ticket: u64,
    /// It goes to a failing host ahead of the others.
    pub is_probe: bool,
}

/// One caller's waiting tickets for one host.
struct Line {
    caller: u64,
    tickets: BTreeSet<u64>,
}

/// Which of the three sets a host with waiting requests is in, and under which key.
#[derive(Clone, Copy)]
enum Place {
    Ready {
        in_flight: usize,
        turn: u64,
    },
    Failing {
        in_flight: usize,
        next_probe: Instant,
    },
    Waiting {
        until: Instant,
    },
}

struct Host {
    /// The lines take turns.
    lines: VecDeque<Line>,
    in_flight: usize,
    health: Health,
    place: Option<Place>,
}

#[derive(Default)]
pub(super) struct Hosts {
    per_host: Option<usize>,
    all: HashMap<Arc<str>, Host>,
    /// Fewest in flight first, then by turn.
    ready: BTreeSet<(usize, u64, Arc<str>)>,
    /// Fewest in flight first, then by when a probe is due.
    failing: BTreeSet<(usize, Instant, Arc<str>)>,
    waiting: BTreeSet<(Instant, Arc<str>)>,
    probes_in_flight: usize,
    /// The turn being served.
    turn: u64,
    /// The last turn given to each caller, so that a caller with many hosts queues behind itself.
    last_turns: HashMap<u64, u64>,
    /// Idle entries are forgotten when there are more entries than this.
    forget_at: usize,
}

impl Hosts {
    pub fn new(per_host: Option<usize>) -> Hosts {
        Hosts {
            per_host,
            forget_at: REMEMBERED,
            ..Hosts::default()
        }
    }

    pub fn health(&mut self, name: &str) -> Option<&mut Health> {
        self.all.get_mut(name).map(|host| &mut host.health)
    }

    pub fn push(&mut self, now: Instant, ticket: &Ticket) {
        self.forget_idle(now);
        let host = self.all.entry(ticket.host.clone()).or_insert_with(|| Host {
            lines: VecDeque::new(),
            in_flight: 0,
            health: Health::new(now),
            place: None,
        });
        if let Some(line) = host
            .lines
            .iter_mut()
            .find(|line| line.caller == ticket.caller)
        {
            line.tickets.insert(ticket.number);
        } else {
            host.lines.push_back(Line {
                caller: ticket.caller,
                tickets: BTreeSet::from([ticket.number]),
            });
        }
        if host.place.is_none() {
            self.file(now, &ticket.host);
        }
    }

    pub fn remove(&mut self, now: Instant, ticket: &Ticket) {
        let Some(host) = self.all.get_mut(&ticket.host) else {
            return;
        };
        for line in &mut host.lines {
            line.tickets.remove(&ticket.number);
        }
        host.lines.retain(|line| !line.tickets.is_empty());
        self.file(now, &ticket.host);
    }

    /// Whether some host has a request that could leave now.
    pub fn check_ready(&mut self, now: Instant) -> Result<(), Wait> {
        while let Some((until, name)) = self.waiting.first().cloned()
            && until <= now
        {
            self.file(now, &name);
        }
        if !self.ready.is_empty() || !self.failing.is_empty() {
            return Ok(());
        }
        match self.waiting.first() {
            Some((until, _)) => Err(Wait::Until(*until)),
            None => Err(Wait::ForChange),
        }
    }

    /// Takes the next ticket. While others have work, failing hosts get only probes, and at most `most_probes`.
    pub fn pop(&mut self, now: Instant, most_probes: usize) -> Option<Next> {
        let due = self.due_probe(now, most_probes);
        let is_probe = due.is_some();
        let name = if let Some(name) = due {
            self.probes_in_flight += 1;
            name
        } else if let Some((_, turn, name)) = self.ready.first() {
            self.turn = self.turn.max(*turn);
            name.clone()
        } else {
            let (_, _, name) = self.failing.first()?;
            name.clone()
        };

        let host = self.all.get_mut(&name)?;
        let mut line = host.lines.pop_front()?;
        let ticket = line.tickets.pop_first()?;
        if !line.tickets.is_empty() {
            host.lines.push_back(line);
        }
        host.in_flight += 1;
        host.health.next_probe = now;
        self.file(now, &name);
        Some(Next { ticket, is_probe })
    }

    /// A request that `pop` gave out has ended. Returns whether its host is now past probing.
    pub fn finish(&mut self, name: &Arc<str>, was_probe: bool, ending: Ending) -> bool {
        if was_probe {
            self.probes_in_flight -= 1;
        }
        let Some(host) = self.all.get_mut(name) else {
            return false;
        };
        host.in_flight -= 1;
        let is_alone = host.in_flight == 0;
        host.health.note_attempt(ending, is_alone);
        let is_hopeless = host.health.is_hopeless(ending.now, is_alone);
        self.file(ending.now, name);
        is_hopeless
    }

    fn due_probe(&self, now: Instant, most_probes: usize) -> Option<Arc<str>> {
        let (in_flight, next_probe, name) = self.failing.first()?;
        let is_due = *in_flight == 0 && *next_probe <= now && self.probes_in_flight < most_probes;
        is_due.then(|| name.clone())
    }

    /// Moves a host into the set where it now belongs. Every change to a host ends with this.
    fn file(&mut self, now: Instant, name: &Arc<str>) {
        let Some(host) = self.all.get_mut(name) else {
            return;
        };
        match host.place.take() {
            Some(Place::Ready { in_flight, turn }) => {
                self.ready.remove(&(in_flight, turn, name.clone()))
            }
            Some(Place::Failing {
                in_flight,
                next_probe,
            }) => self.failing.remove(&(in_flight, next_probe, name.clone())),
            Some(Place::Waiting { until }) => self.waiting.remove(&(until, name.clone())),
            None => false,
        };
        let Some(line) = host.lines.front() else {
            return;
        };
        let in_flight = host.in_flight;
        let most = if host.health.trouble().is_some() {
            Some(1)
        } else {
            self.per_host
        };
        if most.is_some_and(|most| in_flight >= most) {
            return;
        }
        if now < host.health.waits_until {
            let until = host.health.waits_until;
            self.waiting.insert((until, name.clone()));
            host.place = Some(Place::Waiting { until });
        } else if host.health.is_failing() {
            let next_probe = host.health.next_probe;
            self.failing.insert((in_flight, next_probe, name.clone()));
            host.place = Some(Place::Failing {
                in_flight,
                next_probe,
            });
        } else {
            let last_turn = self.last_turns.entry(line.caller).or_default();
            let turn = self.turn.max(*last_turn) + 1;
            *last_turn = turn;
            self.ready.insert((in_flight, turn, name.clone()));
            host.place = Some(Place::Ready { in_flight, turn });
        }
    }

    fn forget_idle(&mut self, now: Instant) {
        if self.entries() <= self.forget_at {
            return;
        }
        self.all.retain(|_, host| {
            host.in_flight > 0 || !host.lines.is_empty() || host.health.is_worth_keeping(now)
        });
        self.last_turns.retain(|_, turn| *turn > self.turn);
        // Doubling keeps the cost of these sweeps constant for each request.
        self.forget_at = REMEMBERED.max(self.entries() * 2);
    }

    fn entries(&self) -> usize {
        self.all.len() + self.last_turns.len()
    }
}
