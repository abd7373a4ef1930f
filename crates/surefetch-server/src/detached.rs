//! Calls for callers that may walk away or ask twice, as the gateway's and the MCP server's do.
//!
//! Identical GETs that are under way together are one call. Nothing more is sent once all its callers have left. An
//! attempt in flight is being paid for, so it goes on, and its result is kept for the caller's own retry.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use surefetch::{Call, CancellationToken, Client, Error, ErrorKind, Request};
use tokio::sync::SetOnce;
use tokio_util::task::TaskTracker;

use crate::bought::{Bought, Delivery, Kept, Purchase};
use crate::stash::Stash;

/// Which results serve a request that comes after they have arrived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reuse {
    /// Only one that no caller has had.
    Undelivered,
    /// Any that is still kept.
    Recent,
    /// None, though the new result is kept for others.
    Refresh,
}

struct Flight {
    stop: CancellationToken,
    callers: Mutex<usize>,
    result: SetOnce<Arc<Bought>>,
}

#[derive(Default)]
struct State {
    flights: HashMap<Purchase, Arc<Flight>>,
    kept: Kept,
}

pub(crate) struct Detached {
    pub client: Client,
    pub stash: Arc<Stash>,
    tasks: TaskTracker,
    state: Arc<Mutex<State>>,
}

/// One caller of a call. When the last is dropped, the call is stopped.
struct Caller(Arc<Flight>);

impl Caller {
    fn of(flight: &Arc<Flight>) -> Caller {
        *flight.callers.lock() += 1;
        Caller(flight.clone())
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        let mut callers = self.0.callers.lock();
        *callers -= 1;
        if *callers == 0 {
            self.0.stop.cancel();
        }
    }
}

impl Detached {
    pub fn new(client: Client) -> Detached {
        Detached {
            client,
            stash: Arc::new(Stash::new()),
            tasks: TaskTracker::new(),
            state: Arc::default(),
        }
    }

    pub async fn fetch(&self, request: Request, call: Call, reuse: Reuse) -> Delivery {
        let purchase = Purchase::of(&request, call.escalation.is_some());
        loop {
            let caller = {
                let mut state = self.state.lock();
                let kept = match (reuse, purchase) {
                    (Reuse::Undelivered, Some(purchase)) => state.kept.take(purchase),
                    (Reuse::Recent, Some(purchase)) => state.kept.find(purchase),
                    _ => None,
                };
                if let Some(bought) = kept {
                    return bought.deliver();
                }
                match purchase.and_then(|purchase| state.flights.get(&purchase)) {
                    Some(flight) => Caller::of(flight),
                    None => self.start(&mut state, purchase, request.clone(), call.clone()),
                }
            };
            let came_too_late = caller.0.stop.is_cancelled() && !call.stop.is_cancelled();
            let bought = caller.0.result.wait().await.clone();
            if came_too_late
                && bought
                    .error()
                    .is_some_and(|error| error.kind() == ErrorKind::Cancelled)
            {
                continue;
            }
            if reuse == Reuse::Undelivered
                && let Some(purchase) = purchase
            {
                self.state.lock().kept.take(purchase);
            }
            return bought.deliver();
        }
    }

    /// Waits for every call, so that none is cut off in flight.
    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn start(
        &self,
        state: &mut State,
        purchase: Option<Purchase>,
        request: Request,
        mut call: Call,
    ) -> Caller {
        call.stop = call.stop.child_token();
        let flight = Arc::new(Flight {
            stop: call.stop.clone(),
            callers: Mutex::new(0),
            result: SetOnce::new(),
        });
        let caller = Caller::of(&flight);
        if let Some(purchase) = purchase {
            state.flights.insert(purchase, flight.clone());
        }

        let client = self.client.clone();
        let stash = self.stash.clone();
        let state = self.state.clone();
        self.tasks.spawn(async move {
            let result = client.fetch_with(&request, &call).await;
            let bought = Arc::new(Bought::new(result, &stash));
            if let Some(purchase) = purchase {
                let mut state = state.lock();
                state.flights.remove(&purchase);
                if !bought.error().is_some_and(Error::is_free) {
                    state.kept.insert(purchase, bought.clone());
                }
            }
            // Nothing else sets it.
            let _ = flight.result.set(bought);
        });
        caller
    }
}
