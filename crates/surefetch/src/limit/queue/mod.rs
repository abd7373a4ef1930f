//! The queue that hands out one account's slots.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::Wait;
use super::health::HostSignal;
use super::hosts::{Hosts, Ticket};
use super::window::{Capacity, Stamp, Window};
use crate::name::Name;

/// Timers fire a little late. A rate may make up that much, or high rates would never be reached.
const TIMER_SLACK: Duration = Duration::from_millis(2);
/// With this many requests waiting, it is worth asking the provider for its cap.
const LONG_QUEUE: usize = 50;
/// Failing hosts together hold at most one slot in this many, while other hosts have work.
const SLOTS_PER_PROBE: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub start: usize,
    pub most: usize,
    pub ceiling: Option<usize>,
    pub per_host: Option<usize>,
    /// The least time between two requests.
    pub spacing: Duration,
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
    spacing: Duration,
    next_send: Instant,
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
        if now < self.next_send {
            return Err(Wait::Until(self.next_send));
        }
        self.window.check_room(now, self.in_flight)?;
        let most_probes = (self.window.limit() / SLOTS_PER_PROBE).max(1);
        let next = self.hosts.pop(now, most_probes).ok_or(Wait::ForChange)?;
        let waiter = self.waiters.remove(&next.ticket).ok_or(Wait::ForChange)?;
        self.in_flight += 1;
        let earliest = now.checked_sub(TIMER_SLACK).unwrap_or(now);
        self.next_send = self.next_send.max(earliest) + self.spacing;
        // A waiter leaves the line before it drops its receiver, so this cannot fail.
        let _ = waiter.grant.send(Grant {
            stamp: self.window.stamp(now),
            is_probe: next.is_probe,
        });
        Ok(())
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

pub(crate) struct Queue(Mutex<QueueState>);

impl Queue {
    pub fn new(limits: Limits) -> Arc<Queue> {
        let now = Instant::now();
        Arc::new(Queue(Mutex::new(QueueState {
            window: Window::new(limits.start, limits.most, limits.ceiling, now),
            hosts: Hosts::new(limits.per_host),
            waiters: HashMap::new(),
            in_flight: 0,
            last_ticket: 0,
            spacing: limits.spacing,
            next_send: now,
            timer: None,
        })))
    }

    pub fn ticket(&self, host: Arc<str>, caller: u64) -> Ticket {
        let mut state = self.0.lock();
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

    pub fn evict_all(self: &Arc<Self>) {
        self.change(|state, now| state.evict(now, |_| true));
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
        self.0
            .lock()
            .hosts
            .health(host)
            .is_some_and(|health| health.is_skipped())
    }

    /// Whether the asking call is the one that checks if a skipped host works again.
    pub fn take_retrial(&self, host: &str) -> bool {
        self.0
            .lock()
            .hosts
            .health(host)
            .is_some_and(|health| health.take_retrial(Instant::now()))
    }

    /// Whether many requests are held back by a limit that is only a guess.
    pub fn needs_cap(&self) -> bool {
        let state = self.0.lock();
        state.waiters.len() >= LONG_QUEUE && state.window.is_guessing()
    }

    pub fn note_cap(self: &Arc<Self>, cap: usize) {
        self.change(|state, _| state.window.note_cap(cap));
    }

    pub fn shut_out_for(&self) -> Duration {
        self.0.lock().window.shut_out_for()
    }

    pub fn load(&self, provider: Name) -> Load {
        let state = self.0.lock();
        Load {
            provider,
            limit: state.window.limit(),
            target: state.window.target(),
            was_rejected: state.window.was_rejected(),
            in_flight: state.in_flight,
            queued: state.waiters.len(),
        }
    }

    /// Every change ends by handing out slots, so none can idle while a request is ready.
    fn change(self: &Arc<Self>, change: impl FnOnce(&mut QueueState, Instant)) {
        let mut state = self.0.lock();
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

/// Takes a cancelled call out of the line, or returns the slot that it was just given.
struct InLine<'a> {
    queue: &'a Arc<Queue>,
    ticket: &'a Ticket,
    granted: oneshot::Receiver<Grant>,
    has_left: bool,
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        if self.has_left {
            return;
        }
        self.queue.change(|state, now| {
            if state.waiters.remove(&self.ticket.number).is_some() {
                state.hosts.remove(now, self.ticket);
            }
        });
        if let Ok(grant) = self.granted.try_recv() {
            drop(Slot::new(self.queue, self.ticket, grant));
        }
    }
}

/// The right to have one request in flight. Dropping it frees the slot.
pub(crate) struct Slot<'a> {
    queue: &'a Arc<Queue>,
    ticket: &'a Ticket,
    grant: Grant,
    /// The account's other requests in flight, where a fleet knows that better than this process.
    pub others_in_fleet: Option<usize>,
    account: AccountSignal,
    host: HostSignal,
}

impl<'a> Slot<'a> {
    fn new(queue: &'a Arc<Queue>, ticket: &'a Ticket, grant: Grant) -> Slot<'a> {
        Slot {
            queue,
            ticket,
            grant,
            others_in_fleet: None,
            account: AccountSignal::Unknown,
            host: HostSignal::Unknown,
        }
    }

    /// Frees the slot, and tells the queue what the attempt showed.
    pub fn finish(mut self, account: AccountSignal, host: HostSignal) {
        self.account = account;
        self.host = host;
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let Grant { stamp, is_probe } = self.grant;
        self.queue.change(|state, now| {
            match self.account {
                AccountSignal::Accepted(capacity) => {
                    state
                        .window
                        .note_accepted(now, stamp, state.in_flight, capacity)
                }
                AccountSignal::Rejected {
                    capacity,
                    is_requeued,
                } => {
                    let others = self.others_in_fleet.unwrap_or(state.in_flight - 1);
                    state
                        .window
                        .note_rejected(now, stamp, others, capacity, is_requeued);
                }
                AccountSignal::Unknown => {}
            }
            state.in_flight -= 1;
            state
                .hosts
                .finish(now, &self.ticket.host, is_probe, now - stamp.at, self.host);
        });
    }
}
