//! The queue that hands out one account's slots.

mod slot;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::Wait;
use super::health::{Health, PROBE_INTERVAL, Trouble};
use super::hosts::{Hosts, Ticket};
use super::pace::{Pace, Rates};
use super::window::{Bounds, Capacity, Stamp, Window};
use crate::error::Error;
use crate::name::Name;
use slot::InLine;
pub(crate) use slot::Slot;
pub(crate) use watch::Signs;

/// With this many requests waiting, it is worth asking the provider for its cap.
const LONG_QUEUE: usize = 50;
/// Failing hosts together hold at most one slot in this many, while other hosts have work.
const SLOTS_PER_PROBE: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Limits {
    pub provider: Name,
    pub start: usize,
    pub most: usize,
    pub ceiling: Option<usize>,
    pub per_host: Option<usize>,
    /// The least time between two requests.
    pub spacing: Duration,
    pub rates: Rates,
    /// A host that asks for a longer wait than this is paused, and its calls do not wait.
    pub longest_wait: Duration,
    /// How many connections the process can have open for this account.
    pub sockets: usize,
    /// No host is paused for its losses.
    pub keeps_going: bool,
}

/// The processes that share an account, as one of them is told before an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fleet {
    /// How many there are, this one included. They share what may be lost before a host or the account is paused.
    pub workers: u32,
    /// The account's other requests in flight. If this one is rejected, the client takes that for the limit.
    pub others_in_flight: usize,
}

/// How busy one account's queue is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Load {
    /// The account's name.
    pub provider: Name,
    /// How many requests may be in flight, as learnt so far.
    pub limit: usize,
    /// The limit that is being climbed to. Keep more requests than this ready.
    pub target: usize,
    /// The limit that the provider has named.
    pub named_limit: Option<usize>,
    /// Its limits in requests a second, as named or first assumed.
    pub rates: Rates,
    /// Whether the account has ever rejected a request, so that `limit` comes from finding its cap.
    pub was_rejected: bool,
    /// Requests that hold a slot.
    pub in_flight: usize,
    /// Requests that wait for one.
    pub queued: usize,
}

/// What an attempt says about the account's slots.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum AccountSignal {
    Accepted(Capacity),
    Rejected {
        capacity: Capacity,
        is_requeued: bool,
    },
    #[default]
    Unknown,
}

#[derive(Clone, Copy)]
struct Grant {
    number: u64,
    stamp: Stamp,
    is_probe: bool,
}

struct Waiter {
    ticket: Ticket,
    grant: oneshot::Sender<Grant>,
}

struct Timer {
    due: Instant,
    task: AbortHandle,
}

struct QueueState {
    window: Window,
    hosts: Hosts,
    waiters: HashMap<u64, Waiter>,
    in_flight: usize,
    last_ticket: u64,
    sent: u64,
    limits: Limits,
    account: Health,
    next_account_probe: Instant,
    pace: Pace,
    render_pace: Pace,
    timer: Option<Timer>,
}

impl QueueState {
    /// Hands out every slot that can go now, and says what the next one waits for.
    fn hand_out(&mut self, now: Instant) -> Wait {
        loop {
            if let Err(wait) = self.hand_out_one(now) {
                return wait;
            }
        }
    }

    fn hand_out_one(&mut self, now: Instant) -> Result<(), Wait> {
        self.hosts.check_ready(now)?;
        if self.account.trouble().is_some() {
            if self.in_flight > 0 {
                return Err(Wait::ForChange);
            }
            if now < self.next_account_probe {
                return Err(Wait::Until(self.next_account_probe));
            }
        }
        if now < self.pace.next() {
            return Err(Wait::Until(self.pace.next()));
        }
        self.window.check_room(now, self.in_flight)?;
        let most_probes = (self.window.limit() / SLOTS_PER_PROBE).max(1);
        let next = self.hosts.pop(now, most_probes).ok_or(Wait::ForChange)?;
        let waiter = self.waiters.remove(&next.ticket).ok_or(Wait::ForChange)?;
        self.in_flight += 1;
        self.pace.note_sent(now);
        self.sent += 1;
        // A waiter leaves the line before it drops its receiver, so this cannot fail.
        let _ = waiter.grant.send(Grant {
            number: self.sent,
            stamp: self.window.stamp(now, self.in_flight),
            is_probe: next.is_probe,
        });
        Ok(())
    }

    /// Whether a later attempt has worked, or none is left that could show an outage.
    fn has_nothing_against(&self, number: u64) -> bool {
        self.account.has_worked_after(number) || (self.in_flight == 0 && self.waiters.is_empty())
    }

    /// Sends waiters away without a slot.
    fn evict(&mut self, now: Instant, is_evicted: impl Fn(&Ticket) -> bool) {
        for (_, waiter) in self
            .waiters
            .extract_if(|_, waiter| is_evicted(&waiter.ticket))
        {
            self.hosts.remove(now, &waiter.ticket);
        }
    }
}

pub(crate) struct Queue {
    state: Mutex<QueueState>,
    attempt_ended: Notify,
    /// Rendered requests line up here first, so that their lower rate holds no other request back.
    render_line: tokio::sync::Mutex<()>,
}

impl Queue {
    pub fn new(limits: Limits) -> Arc<Queue> {
        let now = Instant::now();
        let state = QueueState {
            window: Window::new(
                limits.start,
                Bounds {
                    ceiling: limits.ceiling,
                    advertised: None,
                    fallback: limits.most,
                    sockets: limits.sockets,
                },
                now,
            ),
            hosts: Hosts::new(limits.per_host),
            waiters: HashMap::new(),
            in_flight: 0,
            last_ticket: 0,
            sent: 0,
            pace: Pace::new(limits.spacing, limits.rates.all, now),
            render_pace: Pace::new(Duration::ZERO, limits.rates.rendered, now),
            limits,
            account: Health::new(now),
            next_account_probe: now,

            timer: None,
        };
        Arc::new(Queue {
            state: Mutex::new(state),
            attempt_ended: Notify::new(),
            render_line: tokio::sync::Mutex::new(()),
        })
    }

    pub fn ticket(&self, host: Arc<str>, caller: u64) -> Ticket {
        let mut state = self.state.lock();
        state.last_ticket += 1;
        Ticket {
            number: state.last_ticket,
            host,
            caller,
        }
    }

    /// Waits for a slot. `None` means that the ticket was evicted, and its holder should look at why.
    pub async fn acquire<'a>(self: &'a Arc<Self>, ticket: &'a Ticket) -> Option<Slot<'a>> {
        let (grant, granted) = oneshot::channel();
        self.change(|state, now| {
            state.waiters.insert(
                ticket.number,
                Waiter {
                    ticket: ticket.clone(),
                    grant,
                },
            );
            state.hosts.push(now, ticket);
        });
        let mut in_line = InLine {
            queue: self,
            ticket,
            granted,
            has_left: false,
        };
        let grant = (&mut in_line.granted).await;
        in_line.has_left = true;
        Some(Slot::new(self, ticket, grant.ok()?))
    }

    /// Waits until the rate for rendered requests allows one more.
    pub async fn wait_to_render(&self) {
        let _first_in_line = self.render_line.lock().await;
        let due = self.state.lock().render_pace.next();
        tokio::time::sleep_until(due).await;
        self.state.lock().render_pace.note_sent(Instant::now());
    }

    /// Stops the calls that have begun. Each would only draw the same answer, and those count towards a ban.
    pub fn pause(self: &Arc<Self>, error: Error) {
        self.change(|state, now| {
            state.account.pause(now, error);
            state.evict(now, |_| true);
        });
    }

    /// Refuses a call that began at this time, if the account or its host is paused.
    pub fn check_open(&self, host: &str, began: Instant, has_fallback: bool) -> Result<(), Error> {
        let mut state = self.state.lock();
        let now = Instant::now();
        state.account.check_open(now, began, has_fallback)?;
        match state.hosts.health(host) {
            Some(health) => health.check_open(now, began, has_fallback),
            None => Ok(()),
        }
    }

    /// The number of the last attempt that was given a slot.
    pub fn last_sent(&self) -> u64 {
        self.state.lock().sent
    }

    pub fn is_down(&self) -> bool {
        self.state.lock().account.trouble() == Some(Trouble::Outage)
    }

    /// Waits until it is clear whether a failure was part of an outage. `number` is the last attempt sent by then.
    pub async fn was_outage(&self, number: u64) -> bool {
        loop {
            let attempt_ended = self.attempt_ended.notified();
            if self.is_down() {
                return true;
            }
            if self.state.lock().has_nothing_against(number) {
                return false;
            }
            // Those that wait for a slot may also be stopped, and then no attempt ends.
            let _ = tokio::time::timeout(PROBE_INTERVAL, attempt_ended).await;
        }
    }

    /// A call for this host went on to the next provider. Once the host is skipped, those that wait go there too.
    pub fn note_failover(self: &Arc<Self>, host: &str) {
        self.change(|state, now| {
            let Some(health) = state.hosts.health(host) else {
                return;
            };
            let was_skipped = health.is_skipped();
            health.note_failover(now);
            if health.is_skipped() && !was_skipped {
                state.evict(now, |ticket| *ticket.host == *host);
            }
        });
    }

    pub fn skips(&self, host: &str) -> bool {
        let mut state = self.state.lock();
        state.account.is_skipped()
            || state
                .hosts
                .health(host)
                .is_some_and(|health| health.is_skipped())
    }

    /// Whether the asking call is the one that checks if a skipped account or host works again.
    pub fn take_retrial(&self, host: &str) -> bool {
        let mut state = self.state.lock();
        let now = Instant::now();
        if state.account.is_skipped() {
            return state.account.take_retrial(now);
        }
        state
            .hosts
            .health(host)
            .is_some_and(|health| health.take_retrial(now))
    }

    /// Whether many requests are held back by a limit that is only a guess.
    pub fn needs_cap(&self) -> bool {
        let state = self.state.lock();
        state.waiters.len() >= LONG_QUEUE && state.window.is_guessing()
    }

    pub fn note_cap(self: &Arc<Self>, cap: usize) {
        self.change(|state, _| state.window.note_cap(cap));
    }

    pub fn shut_out_for(&self) -> Duration {
        self.state.lock().window.shut_out_for()
    }

    pub fn load(&self) -> Load {
        let state = self.state.lock();
        Load {
            provider: state.limits.provider.clone(),
            limit: state.window.limit(),
            target: state.window.target(),
            named_limit: state.window.advertised(),
            rates: Rates {
                all: state.pace.limit(),
                rendered: state.render_pace.limit(),
            },
            was_rejected: state.window.was_rejected(),
            in_flight: state.in_flight,
            queued: state.waiters.len(),
        }
    }

    /// Every change ends by handing out slots, so none can idle while a request is ready.
    fn change(self: &Arc<Self>, change: impl FnOnce(&mut QueueState, Instant)) {
        let mut state = self.state.lock();
        let now = Instant::now();
        change(&mut state, now);
        if let Wait::Until(due) = state.hand_out(now) {
            self.wake_at(&mut state, due);
        }
    }

    /// Sees to it that slots are handed out again no later than `due`.
    fn wake_at(self: &Arc<Self>, state: &mut QueueState, due: Instant) {
        if state
            .timer
            .as_ref()
            .is_some_and(|timer| timer.due <= due && !timer.task.is_finished())
        {
            return;
        }
        // A slot may be dropped while its runtime shuts down.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return;
        };
        let queue = Arc::downgrade(self);
        let task = runtime.spawn(async move {
            tokio::time::sleep_until(due).await;
            if let Some(queue) = queue.upgrade() {
                queue.change(|state, _| state.timer = None);
            }
        });
        if let Some(later) = state.timer.replace(Timer {
            due,
            task: task.abort_handle(),
        }) {
            later.task.abort();
        }
    }
}
