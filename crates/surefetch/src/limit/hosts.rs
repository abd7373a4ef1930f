//! Whose turn it is. Pure: waiting requests by host and caller, and how each host has been doing.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

/// Failures in a row after which a host that has worked counts as failing.
const FAILING_STREAK: u32 = 4;
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(30);
/// Idle hosts and callers are remembered up to this many.
const REMEMBERED: usize = 4096;

/// A request's place in line. It keeps its number across retries, and so its seniority.
#[derive(Clone, Debug)]
pub(crate) struct Ticket {
    pub number: u64,
    pub host: Arc<str>,
    pub caller: u64,
}

/// What a try says about its host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Health {
    Worked,
    /// `pause` is a wait that the host itself asked of all its visitors.
    Failed {
        pause: Option<Duration>,
    },
    #[default]
    Unknown,
}

/// Where a host with waiting requests is filed.
#[derive(Clone, Copy)]
enum Place {
    Ready(usize, u64),
    Failing(usize, Instant),
    Paused(Instant),
}

struct Host {
    /// One line of ticket numbers for each caller. The lines take turns.
    lines: VecDeque<(u64, BTreeSet<u64>)>,
    in_flight: usize,
    has_worked: bool,
    streak: u32,
    next_probe: Instant,
    paused_until: Instant,
    place: Option<Place>,
}

impl Host {
    fn is_failing(&self) -> bool {
        self.streak >= if self.has_worked { FAILING_STREAK } else { 1 }
    }
}

#[derive(Default)]
pub(super) struct Hosts {
    per_host: Option<usize>,
    all: HashMap<Arc<str>, Host>,
    /// Fewest in flight first, then by turn.
    ready: BTreeSet<(usize, u64, Arc<str>)>,
    failing: BTreeSet<(usize, Instant, Arc<str>)>,
    paused: BTreeSet<(Instant, Arc<str>)>,
    probes: usize,
    /// The turn being served, and the last one given to each caller: a caller with many hosts queues behind itself.
    turn: u64,
    last_turn: HashMap<u64, u64>,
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

    pub fn push(&mut self, now: Instant, ticket: &Ticket) {
        self.forget_idle(now);
        let host = self.all.entry(ticket.host.clone()).or_insert_with(|| Host {
            lines: VecDeque::new(),
            in_flight: 0,
            has_worked: false,
            streak: 0,
            next_probe: now,
            paused_until: now,
            place: None,
        });
        match host
            .lines
            .iter_mut()
            .find(|(caller, _)| *caller == ticket.caller)
        {
            Some((_, line)) => drop(line.insert(ticket.number)),
            None => host
                .lines
                .push_back((ticket.caller, BTreeSet::from([ticket.number]))),
        }
        if host.place.is_none() {
            self.update(now, &ticket.host, |_| ());
        }
    }

    pub fn remove(&mut self, now: Instant, ticket: &Ticket) {
        self.update(now, &ticket.host, |host| {
            host.lines
                .retain_mut(|(_, line)| !(line.remove(&ticket.number) && line.is_empty()));
        });
    }

    /// Whether a request could leave now. If not, says when a paused host opens again.
    pub fn any_ready(&mut self, now: Instant) -> Result<(), Option<Instant>> {
        while let Some((_, name)) = self
            .paused
            .first()
            .filter(|(until, _)| *until <= now)
            .cloned()
        {
            self.update(now, &name, |_| ());
        }
        if self.ready.is_empty() && self.failing.is_empty() {
            return Err(self.paused.first().map(|(until, _)| *until));
        }
        Ok(())
    }

    /// Takes the next ticket's number, and says whether it probes a failing host.
    ///
    /// While others have work, failing hosts get one request each after a rest, and `most_probes` in all.
    pub fn pop(&mut self, now: Instant, most_probes: usize) -> Option<(u64, bool)> {
        let due = self
            .failing
            .first()
            .filter(|(in_flight, at, _)| *in_flight == 0 && *at <= now);
        let (name, probe) = match (
            due.filter(|_| self.probes < most_probes),
            self.ready.first(),
        ) {
            (Some((.., name)), _) => (name.clone(), true),
            (None, Some((_, turn, name))) => {
                self.turn = self.turn.max(*turn);
                (name.clone(), false)
            }
            (None, None) => (self.failing.first()?.2.clone(), false),
        };
        self.probes += usize::from(probe);
        let number = self.update(now, &name, |host| {
            let (caller, mut line) = host.lines.pop_front()?;
            let number = line.pop_first();
            if !line.is_empty() {
                host.lines.push_back((caller, line));
            }
            host.in_flight += 1;
            host.next_probe = now;
            number
        });
        Some((number??, probe))
    }

    pub fn finished(
        &mut self,
        now: Instant,
        name: &Arc<str>,
        probe: bool,
        took: Duration,
        health: Health,
    ) {
        self.probes -= usize::from(probe);
        self.update(now, name, |host| {
            host.in_flight -= 1;
            match health {
                Health::Worked => (host.has_worked, host.streak) = (true, 0),
                Health::Failed { pause } => {
                    host.streak = host.streak.saturating_add(1);
                    // A host that fails slowly rests longer, so that its probe seldom holds a slot.
                    host.next_probe = now + (took * 3).clamp(SHORTEST_REST, LONGEST_REST);
                    host.paused_until = host.paused_until.max(now + pause.unwrap_or_default());
                }
                Health::Unknown => {}
            }
        });
    }

    /// Changes a host and files it where it now belongs.
    fn update<T>(
        &mut self,
        now: Instant,
        name: &Arc<str>,
        change: impl FnOnce(&mut Host) -> T,
    ) -> Option<T> {
        let host = self.all.get_mut(name)?;
        match host.place.take() {
            Some(Place::Ready(in_flight, turn)) => {
                self.ready.remove(&(in_flight, turn, name.clone()))
            }
            Some(Place::Failing(in_flight, at)) => {
                self.failing.remove(&(in_flight, at, name.clone()))
            }
            Some(Place::Paused(until)) => self.paused.remove(&(until, name.clone())),
            None => false,
        };
        let changed = change(host);
        let has_room = self.per_host.is_none_or(|most| host.in_flight < most);
        if let Some((caller, _)) = host.lines.front().filter(|_| has_room) {
            host.place = Some(if now < host.paused_until {
                self.paused.insert((host.paused_until, name.clone()));
                Place::Paused(host.paused_until)
            } else if host.is_failing() {
                self.failing
                    .insert((host.in_flight, host.next_probe, name.clone()));
                Place::Failing(host.in_flight, host.next_probe)
            } else {
                let turn = self.last_turn.entry(*caller).or_default();
                *turn = self.turn.max(*turn) + 1;
                self.ready.insert((host.in_flight, *turn, name.clone()));
                Place::Ready(host.in_flight, *turn)
            });
        }
        Some(changed)
    }

    fn forget_idle(&mut self, now: Instant) {
        if self.all.len() + self.last_turn.len() > self.forget_at {
            self.all.retain(|_, host| {
                host.in_flight > 0 || !host.lines.is_empty() || host.paused_until > now
            });
            self.last_turn.retain(|_, turn| *turn > self.turn);
            self.forget_at = REMEMBERED.max((self.all.len() + self.last_turn.len()) * 2);
        }
    }
}
