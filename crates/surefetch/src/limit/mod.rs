//! The queue that hands out one account's slots.

mod hosts;
mod window;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use hosts::Hosts;
pub(crate) use hosts::{Health, Ticket};
pub(crate) use window::Hints;
use window::{Stamp, Window};

/// Timers fire a little late. A rate may make up that much, or high rates would never be reached.
const TIMER_SLACK: Duration = Duration::from_millis(2);

const LONG_QUEUE: usize = 50;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub start: usize,
    pub most: usize,
    pub ceiling: Option<usize>,
    pub per_host: Option<usize>,
    /// The least time between two requests.
    pub spacing: Duration,
}

/// How busy one provider's queue is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Load {
    /// The provider's name.
    pub provider: &'static str,
    /// How many requests may be in flight, as learnt so far.
    pub limit: usize,
    /// The limit that is being climbed to. Keep more requests than this ready.
    pub target: usize,
    /// Requests that hold a slot.
    pub in_flight: usize,
    /// Requests that wait for one.
    pub queued: usize,
}

/// What a try says about the account's slots.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Signal {
    Accepted(Hints),
    Rejected {
        hints: Hints,
        requeued: bool,
    },
    #[default]
    Unknown,
}

#[derive(Clone, Copy)]
struct Grant {
    stamp: Stamp,
    probe: bool,
}

struct State {
    window: Window,
    hosts: Hosts,
    waiting: HashMap<u64, (Ticket, oneshot::Sender<Grant>)>,
    in_flight: usize,
    tickets: u64,
    spacing: Duration,
    next_send: Instant,
    timer: Option<(Instant, AbortHandle)>,
}

impl State {
    /// Hands out every slot that can go now, and says when the next one could.
    fn hand_out(&mut self, now: Instant) -> Option<Instant> {
        loop {
            let paced = if now < self.next_send {
                Err(Some(self.next_send))
            } else {
                Ok(())
            };
            let ready = self
                .hosts
                .any_ready(now)
                .and(paced)
                .and_then(|()| self.window.admits(now, self.in_flight));
            if let Err(wake) = ready {
                return wake;
            }
            let (number, probe) = self.hosts.pop(now, (self.window.limit() / 16).max(1))?;
            let (_, waiter) = self.waiting.remove(&number)?;
            self.in_flight += 1;
            self.next_send = self
                .next_send
                .max(now.checked_sub(TIMER_SLACK).unwrap_or(now))
                + self.spacing;
            // A waiter leaves the line before it drops its receiver, so this cannot fail.
            let _ = waiter.send(Grant {
                stamp: self.window.stamp(now),
                probe,
            });
        }
    }
}

pub(crate) struct Queue(Mutex<State>);

impl Queue {
    pub fn new(limits: Limits) -> Arc<Queue> {
        let now = Instant::now();
        Arc::new(Queue(Mutex::new(State {
            window: Window::new(limits.start, limits.most, limits.ceiling, now),
            hosts: Hosts::new(limits.per_host),
            waiting: HashMap::new(),
            in_flight: 0,
            tickets: 0,
            spacing: limits.spacing,
            next_send: now,
            timer: None,
        })))
    }

    pub fn ticket(&self, host: Arc<str>, caller: u64) -> Ticket {
        let mut state = self.0.lock();
        state.tickets += 1;
        Ticket {
            number: state.tickets,
            host,
            caller,
        }
    }

    /// Waits for a slot. `None` means that the ticket was evicted, and its holder should look at why.
    pub async fn acquire<'a>(self: &'a Arc<Self>, ticket: &'a Ticket) -> Option<Slot<'a>> {
        let (sender, granted) = oneshot::channel();
        self.change(|state, now| {
            state
                .waiting
                .insert(ticket.number, (ticket.clone(), sender));
            state.hosts.push(now, ticket);
        });
        let mut waiter = Waiter {
            queue: self,
            ticket,
            granted,
            served: false,
        };
        let grant = (&mut waiter.granted).await.ok();
        waiter.served = true;
        Some(Slot::new(self, ticket, grant?))
    }

    /// Sends the waiters for one host, or for all, away without a slot.
    pub fn evict(self: &Arc<Self>, host: Option<&str>) {
        self.change(|state, now| {
            for (_, (ticket, _)) in state
                .waiting
                .extract_if(|_, (ticket, _)| host.is_none_or(|h| *ticket.host == *h))
            {
                state.hosts.remove(now, &ticket);
            }
        });
    }

    /// Whether many requests are held back by a limit that is only a guess.
    pub fn needs_its_cap(&self) -> bool {
        let state = self.0.lock();
        state.waiting.len() >= LONG_QUEUE && state.window.is_guessing()
    }

    pub fn told(self: &Arc<Self>, cap: usize) {
        self.change(|state, _| state.window.told(cap));
    }

    pub fn shut_out_for(&self) -> Duration {
        self.0.lock().window.shut_out_for()
    }

    pub fn load(&self, provider: &'static str) -> Load {
        let state = self.0.lock();
        let (limit, target) = (state.window.limit(), state.window.target());
        Load {
            provider,
            limit,
            target,
            in_flight: state.in_flight,
            queued: state.waiting.len(),
        }
    }

    /// Every change ends by handing out slots, so none can idle while a request is ready.
    fn change(self: &Arc<Self>, change: impl FnOnce(&mut State, Instant)) {
        let (mut state, now) = (self.0.lock(), Instant::now());
        change(&mut state, now);
        self.hand_out(&mut state, now);
    }

    /// Hands out what can go now, and sets a timer for what could go later.
    fn hand_out(self: &Arc<Self>, state: &mut State, now: Instant) {
        let armed = |wake, state: &State| matches!(&state.timer, Some((at, task)) if *at <= wake && !task.is_finished());
        if let Some(wake) = state.hand_out(now).filter(|&wake| !armed(wake, state))
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let queue = Arc::downgrade(self);
            let task = runtime.spawn(async move {
                tokio::time::sleep_until(wake).await;
                if let Some(queue) = queue.upgrade() {
                    queue.change(|state, _| state.timer = None);
                }
            });
            if let Some((_, later)) = state.timer.replace((wake, task.abort_handle())) {
                later.abort();
            }
        }
    }
}

/// Takes a cancelled call out of the line, or returns the slot that it was just given.
struct Waiter<'a> {
    queue: &'a Arc<Queue>,
    ticket: &'a Ticket,
    granted: oneshot::Receiver<Grant>,
    served: bool,
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if self.served {
            return;
        }
        self.queue.change(|state, now| {
            if state.waiting.remove(&self.ticket.number).is_some() {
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
    signal: Signal,
    health: Health,
}

impl<'a> Slot<'a> {
    fn new(queue: &'a Arc<Queue>, ticket: &'a Ticket, grant: Grant) -> Slot<'a> {
        Slot {
            queue,
            ticket,
            grant,
            signal: Signal::Unknown,
            health: Health::Unknown,
        }
    }

    /// Frees the slot, and tells the queue what the try showed.
    pub fn finish(mut self, signal: Signal, health: Health) {
        (self.signal, self.health) = (signal, health);
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let Grant { stamp, probe } = self.grant;
        self.queue.change(|state, now| {
            match self.signal {
                Signal::Accepted(hints) => {
                    state.window.accepted(now, stamp, state.in_flight, hints)
                }
                Signal::Rejected { hints, requeued } => {
                    state
                        .window
                        .rejected(now, stamp, state.in_flight - 1, hints, requeued);
                }
                Signal::Unknown => {}
            }
            state.in_flight -= 1;
            state
                .hosts
                .finished(now, &self.ticket.host, probe, now - stamp.at, self.health);
        });
    }
}
