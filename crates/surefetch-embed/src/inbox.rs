//! Where results wait for the language to take them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::{Condvar, Mutex};
use surefetch::{Call, CancellationToken, Clearance, Error, Gate, Intent};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::message::Message;
use crate::process::Process;

/// While so many results are unread, nothing more is bought for their inbox.
const MOST_UNREAD: usize = 64;
/// A reader that is only a little behind catches up within this time, and the calls keep their slots meanwhile.
const CATCHING_UP: Duration = Duration::from_millis(200);
/// How many of a batch's orders may be open. Fair shares hold among their hosts.
const MOST_OPEN: usize = 4096;

type Waker = Box<dyn Fn() + Send + Sync>;

/// Takes the results of any orders. Dropping it cancels those that are open.
pub struct Inbox {
    shared: Arc<Shared>,
    owner: Process,
}

struct Shared {
    state: Mutex<State>,
    has_mail: Condvar,
    has_room: Notify,
    /// When it began, if its orders are one batch.
    since: Option<Instant>,
}

#[derive(Default)]
struct State {
    open: HashMap<u32, CancellationToken>,
    unread: VecDeque<Message>,
    waker: Option<Waker>,
    is_closed: bool,
    last_read: Option<Instant>,
}

/// The way back for one order.
pub(crate) struct Reply {
    shared: Arc<Shared>,
    id: u32,
    pub cancelled: CancellationToken,
}

impl Inbox {
    /// `waker` is called, on any thread, when a message comes to an empty inbox. A batch waits out an outage, and
    /// gets nothing more from a host that was paused.
    pub fn new(is_batch: bool, waker: Option<Waker>) -> Inbox {
        let shared = Shared {
            state: Mutex::new(State {
                waker,
                ..State::default()
            }),
            has_mail: Condvar::new(),
            has_room: Notify::new(),
            since: is_batch.then(Instant::now),
        };
        Inbox {
            shared: Arc::new(shared),
            owner: Process::current(),
        }
    }

    /// The oldest message, after waiting up to `patience` for one.
    pub fn take(&self, patience: Duration) -> Option<Message> {
        let mut state = self.shared.state.lock();
        if state.unread.is_empty() && !patience.is_zero() {
            self.shared.has_mail.wait_for(&mut state, patience);
        }
        let mut message = state.unread.pop_front()?;
        state.last_read = Some(Instant::now());
        self.shared.note_one_less(&state);
        if let Some(unread) = message.unread.take() {
            unread.mark_as_read();
        }
        Some(message)
    }

    /// Whether a batch should be given another order. It should not while results are waiting.
    pub fn wants_more(&self) -> bool {
        let state = self.shared.state.lock();
        state.unread.is_empty() && state.open.len() < MOST_OPEN
    }

    /// Nothing more is sent for this order, and it gets no message. A request in flight goes on, since it is being paid for.
    pub fn cancel(&self, id: u32) {
        let mut state = self.shared.state.lock();
        match state.open.remove(&id) {
            Some(open) => open.cancel(),
            None => {
                state.unread.retain(|message| message.id != id);
                self.shared.note_one_less(&state);
            }
        }
    }

    /// Cancels every open order, and lets go of the waker. The pages that are unread serve their retries.
    pub fn close(&self) {
        if self.owner.is_current() {
            let closed = State {
                is_closed: true,
                ..State::default()
            };
            let state = std::mem::replace(&mut *self.shared.state.lock(), closed);
            state.open.values().for_each(CancellationToken::cancel);
        }
    }

    pub(crate) fn reply(&self, id: u32) -> Reply {
        let cancelled = CancellationToken::new();
        self.shared.state.lock().open.insert(id, cancelled.clone());
        Reply {
            shared: self.shared.clone(),
            id,
            cancelled,
        }
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.close();
    }
}

impl Reply {
    pub fn call(&self) -> Call {
        let mut call = Call::default();
        call.bulk = true;
        call.since = self.shared.since;
        call.gate = Some(self.shared.clone());
        if call.since.is_some() {
            call.caller = Arc::as_ptr(&self.shared).addr() as u64;
        }
        call
    }

    pub fn send(self, message: Message) {
        let mut state = self.shared.state.lock();
        if state.open.remove(&self.id).is_none() {
            return;
        }
        state.unread.push_back(Message {
            id: self.id,
            ..message
        });
        self.shared.has_mail.notify_one();
        if let (1, Some(wake)) = (state.unread.len(), &state.waker) {
            wake();
        }
    }
}

impl Shared {
    /// Thousands of calls may wait for room, so they are not woken for the room of one.
    fn note_one_less(&self, state: &State) {
        if state.unread.len() == MOST_UNREAD / 2 {
            self.has_room.notify_waiters();
        }
    }

    fn is_full(&self) -> bool {
        let state = self.state.lock();
        state.is_closed || state.unread.len() >= MOST_UNREAD
    }
}

impl Gate for Shared {
    fn admit(&self, intent: Intent) -> BoxFuture<'_, Result<Clearance, Error>> {
        Box::pin(async move {
            if intent.is_under_way && !self.state.lock().is_closed {
                return Ok(Clearance::Go(None));
            }
            // Giving the slot back would send every queued call through here, only to be turned away too.
            let last_read = self.state.lock().last_read;
            if self.is_full()
                && let Some(last_read) = last_read
            {
                let _ = timeout_at(last_read + CATCHING_UP, self.reopened()).await;
            }
            if self.is_full() {
                Ok(Clearance::Later)
            } else {
                Ok(Clearance::Go(None))
            }
        })
    }

    fn reopened(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let room = self.has_room.notified();
            if self.is_full() {
                room.await;
            }
        })
    }
}
