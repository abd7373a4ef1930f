//! A budget in bytes for the bodies that a client is reading, and for those that their callers have not dealt with yet.
//!
//! An answer that finds no room stays in its socket, where the sender's own flow control holds it. Its slot stays busy
//! and its timeout stands still, so no page that is being paid for is dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

const BUDGET: usize = 96 << 20;
/// A body of up to this size never waits, and the slots bound how many of those there are.
const ALWAYS_FITS: usize = 256 << 10;
/// While callers keep their pages and the budget is spent, one more body is read in this time.
const TRICKLE: Duration = Duration::from_secs(1);
const TRICKLE_CHECKS: u32 = 200;

#[derive(Debug)]
pub(crate) struct Budget {
    free: Arc<Semaphore>,
    /// One body at a time may go past the budget. Otherwise half-read bodies could wait for each other for ever.
    overdraft: Arc<tokio::sync::Mutex<()>>,
    /// The bytes of whole bodies that are still held.
    held: AtomicUsize,
}

impl Budget {
    pub fn new() -> Arc<Budget> {
        Arc::new(Budget {
            free: Arc::new(Semaphore::new(BUDGET)),
            overdraft: Arc::default(),
            held: AtomicUsize::new(0),
        })
    }

    /// Going past the budget helps only while readers have it. Whole bodies go by themselves.
    async fn overdraw(&self) -> OwnedMutexGuard<()> {
        let overdraft = self.overdraft.clone().lock_owned().await;
        for _ in 0..TRICKLE_CHECKS {
            if self.held.load(Ordering::Relaxed) < BUDGET / 4 {
                break;
            }
            sleep(TRICKLE / TRICKLE_CHECKS).await;
        }
        overdraft
    }
}

/// One call's part of the budget.
#[derive(Debug)]
pub(crate) struct Room {
    budget: Arc<Budget>,
    state: Mutex<RoomState>,
}

#[derive(Debug, Default)]
struct RoomState {
    permit: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedMutexGuard<()>>,
    waiting_since: Option<Instant>,
    waited: Duration,
}

impl Room {
    pub fn new(budget: Arc<Budget>) -> Arc<Room> {
        Arc::new(Room {
            budget,
            state: Mutex::default(),
        })
    }

    /// Waits until a body of this size may be in memory. One whose size is not known asks again as it grows.
    pub async fn fit(&self, size: usize) {
        let more = {
            let mut state = self.state.lock();
            let has = state
                .permit
                .as_ref()
                .map_or(0, OwnedSemaphorePermit::num_permits);
            if size <= has.max(ALWAYS_FITS) || state.overdraft.is_some() {
                return;
            }
            state.waiting_since = Some(Instant::now());
            // Growing by half keeps the waits few.
            (size - has).max(has / 2).min(BUDGET)
        };
        tokio::select! {
            biased;
            Ok(granted) = self.budget.free.clone().acquire_many_owned(more as u32) => {
                let mut state = self.state.lock();
                match &mut state.permit {
                    Some(permit) => permit.merge(granted),
                    None => state.permit = Some(granted),
                }
            }
            overdraft = self.budget.overdraw() => self.state.lock().overdraft = Some(overdraft),
        }
        let mut state = self.state.lock();
        let waited = state.waiting_since.take().map(|since| since.elapsed());
        state.waited += waited.unwrap_or_default();
    }

    /// How long the attempt has waited for room so far, and whether it still does.
    pub fn waited(&self) -> (Duration, bool) {
        let state = self.state.lock();
        let ongoing = state.waiting_since.map(|since| since.elapsed());
        (
            state.waited + ongoing.unwrap_or_default(),
            ongoing.is_some(),
        )
    }

    /// Ends an attempt that brought a body of this size, and makes the room ready for the next.
    pub fn take(&self, size: usize) -> Hold {
        let RoomState {
            permit, overdraft, ..
        } = std::mem::take(&mut *self.state.lock());
        if permit.is_none() && overdraft.is_none() {
            return Hold::default();
        }
        self.budget.held.fetch_add(size, Ordering::Relaxed);
        Hold {
            _held: Some(Arc::new(Held {
                budget: self.budget.clone(),
                size,
                _permit: permit,
            })),
        }
    }
}

/// A large page's part of its client's memory budget. While many are held, the client reads no more large pages.
#[derive(Clone, Debug, Default)]
pub struct Hold {
    _held: Option<Arc<Held>>,
}

#[derive(Debug)]
struct Held {
    budget: Arc<Budget>,
    size: usize,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.budget.held.fetch_sub(self.size, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn half_read_bodies_never_wait_for_each_other_for_ever() {
        let budget = Budget::new();
        let rooms = [(); 3].map(|()| Room::new(budget.clone()));
        for room in &rooms[..2] {
            room.fit(BUDGET / 2).now_or_never().unwrap();
        }
        rooms[0].fit(BUDGET).now_or_never().unwrap();
        let mut second = Box::pin(rooms[1].fit(BUDGET));
        assert!((&mut second).now_or_never().is_none());
        rooms[2].fit(ALWAYS_FITS).now_or_never().unwrap();
        sleep(TRICKLE).await;
        assert_eq!(rooms[1].waited(), (TRICKLE, true));
        drop(rooms[0].take(BUDGET));
        second.now_or_never().unwrap();
        assert_eq!(rooms[1].waited(), (TRICKLE, false));
    }

    #[tokio::test(start_paused = true)]
    async fn pages_that_are_held_slow_the_next_to_a_trickle() {
        let room = Room::new(Budget::new());
        room.fit(BUDGET).await;
        let hold = room.take(BUDGET);
        room.fit(ALWAYS_FITS + 1).await;
        assert!(room.waited().0 >= TRICKLE);
        drop((hold, room.take(0)));
        room.fit(BUDGET).now_or_never().unwrap();
    }
}
