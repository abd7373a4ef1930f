//! Calls for callers that may walk away or ask twice, as the gateway's and the MCP server's do.
//!
//! Identical GETs that are under way together are one call. Nothing more is sent once all its callers have left. An
//! attempt in flight is being paid for, so it goes on, and its result is kept for the caller's own retry.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use surefetch::{
    Amount, Call, CancellationToken, Client, Error, ErrorKind, Page, PageCheck, Request, Spend,
    Tried, code,
};
use surefetch_job::Keeper;
use tokio::sync::{Semaphore, SetOnce};
use tokio_util::task::TaskTracker;

use crate::bought::{Bought, Delivery, Kept, Purchase, ceiling_of};
use crate::shared_gate::SharedGate;
use crate::stash::Stash;

/// Which results serve a request that comes after they have arrived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    /// Only one that no caller has had.
    Undelivered,
    /// Any that is still kept.
    Recent,
    /// None, though the new result is kept for others.
    Refresh,
}

struct Flight {
    stop: CancellationToken,
    gate: Option<Arc<SharedGate>>,
    callers: Mutex<usize>,
    result: SetOnce<Arc<Bought>>,
}

#[derive(Default)]
struct State {
    flights: HashMap<Purchase, Arc<Flight>>,
    kept: Kept,
}

/// A client whose calls outlive their callers.
pub struct Detached {
    pub(crate) client: Client,
    keeper: Option<Arc<Keeper>>,
    pub(crate) stash: Arc<Stash>,
    tasks: TaskTracker,
    /// A parsed page is many times its size, so shared pages are judged one at a time.
    parser: Semaphore,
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

/// A result on its way to a reader that may never come. If it is dropped unread, it serves that request's retry.
pub struct Unread {
    result: Option<(Purchase, Arc<Bought>)>,
    state: Arc<Mutex<State>>,
}

impl Unread {
    /// The reader has it.
    pub fn mark_as_read(mut self) {
        self.result = None;
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        if let Some((purchase, bought)) = self.result.take() {
            bought.mark_undelivered();
            self.state.lock().kept.insert(purchase, bought);
        }
    }
}

impl Detached {
    /// With a `keeper`, its job holds the results and the cap, and every result that it holds is reused.
    pub fn new(client: Client, keeper: Option<Keeper>) -> Detached {
        Detached {
            keeper: keeper.map(Arc::new),
            client,
            stash: Arc::new(Stash::new()),
            tasks: TaskTracker::new(),
            parser: Semaphore::new(1),
            state: Arc::default(),
        }
    }

    /// The client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    pub(crate) fn has_job(&self) -> bool {
        self.keeper.is_some()
    }

    /// What counts against the cap, and the cap.
    pub fn spend(&self) -> (Vec<Spend>, Option<Amount>) {
        match &self.keeper {
            Some(keeper) => (keeper.spend(), keeper.max_spend()),
            None => (self.client.spend(), self.client.max_spend()),
        }
    }

    /// Fetches a page. Dropping this future is how a caller leaves.
    pub async fn fetch(&self, request: Request, mut call: Call, reuse: Reuse) -> Delivery {
        if call.escalation.is_none() && !call.stays_at_its_tier {
            call.escalation = self.client.escalation().cloned();
        }
        let delivery = self.buy_or_join(&request, &call, reuse).await;
        if !delivery.may_be_anothers || call.escalation.is_none() {
            return delivery;
        }
        let has_climbed_in_vain = reuse == Reuse::Recent
            && Purchase::of(&request, &call)
                .is_some_and(|purchase| self.state.lock().kept.has_failed(purchase));
        if has_climbed_in_vain {
            return delivery;
        }
        let Some(tried) = self.shortfall(&request, &call, &delivery).await else {
            return delivery;
        };
        // A job knows by itself what has been tried.
        let reuse = if self.has_job() {
            Reuse::Recent
        } else {
            Reuse::Refresh
        };
        call.tried = vec![tried];
        let climbed = self.buy_or_join(&request, &call, reuse).await;
        if climbed
            .error()
            .is_some_and(|error| error.code() == code::NO_BETTER_TIER)
        {
            return delivery;
        }
        climbed
    }

    /// Guards a result that has yet to reach its reader. A job holds its results by itself, and needs no guard.
    pub fn unread(&self, delivery: &Delivery) -> Unread {
        let is_paid_by_this_caller =
            delivery.age.is_none() && !delivery.error().is_some_and(Error::is_free);
        let purchase = delivery
            .purchase
            .filter(|_| is_paid_by_this_caller && !self.has_job());
        Unread {
            result: purchase.map(|purchase| (purchase, delivery.bought.clone())),
            state: self.state.clone(),
        }
    }

    /// The try to climb on from, if a page that another call bought falls short of this one, and has not had its climb.
    async fn shortfall(
        &self,
        request: &Request,
        call: &Call,
        delivery: &Delivery,
    ) -> Option<Tried> {
        let (client, url, check, delivery) = (
            self.client.clone(),
            request.url.clone(),
            call.check.clone(),
            delivery.clone(),
        );
        let could_climb_as_far = delivery
            .bought
            .ceiling
            .zip(ceiling_of(call))
            .is_some_and(|(theirs, ours)| theirs.covers(ours));
        let judge = move || {
            let under = |check: Option<&PageCheck>| {
                client
                    .recheck(
                        &url,
                        delivery.open(),
                        check.unwrap_or(client.page_check()),
                        true,
                    )
                    .1
            };
            let ours = under(check.as_deref());
            ours.shortfall?;
            let has_had_its_climb =
                could_climb_as_far && under(delivery.bought.check.as_deref()).shortfall.is_some();
            (!has_had_its_climb).then_some(ours)
        };
        let _turn = self.parser.acquire().await;
        tokio::task::spawn_blocking(judge).await.ok()?
    }

    async fn buy_or_join(&self, request: &Request, call: &Call, reuse: Reuse) -> Delivery {
        let purchase = Purchase::of(request, call);
        loop {
            let (caller, has_joined) = {
                let mut state = self.state.lock();
                let kept = match (reuse, purchase) {
                    (Reuse::Undelivered, Some(purchase)) => state.kept.take(purchase),
                    (Reuse::Recent, Some(purchase)) => state.kept.find(purchase),
                    _ => None,
                };
                if let Some(bought) = kept {
                    return bought.deliver(purchase, true);
                }
                if let Some(purchase) = purchase {
                    self.open_gates_for(&state, purchase, call);
                }
                match purchase.and_then(|purchase| state.flights.get(&purchase)) {
                    Some(flight) => (Caller::of(flight), true),
                    None => (
                        self.start(&mut state, purchase, request.clone(), call.clone(), reuse),
                        false,
                    ),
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
            return bought.deliver(purchase, has_joined);
        }
    }

    /// Lets the calls go on that this one may have to wait for. In a job, a call has its page to itself at any tier.
    fn open_gates_for(&self, state: &State, purchase: Purchase, call: &Call) {
        let open = |awaited: Purchase| {
            if let Some(flight) = state.flights.get(&awaited)
                && let Some(gate) = &flight.gate
            {
                gate.open_for(call);
            }
        };
        if self.has_job() {
            purchase.of_the_same_page().for_each(open);
        } else {
            open(purchase);
        }
    }

    /// Waits for every call, so that none is cut off in flight.
    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Leaves the job, if there is one. Calls that are still in flight become unconfirmed there.
    pub async fn close(&self) -> Result<(), surefetch_job::Error> {
        match &self.keeper {
            Some(keeper) => keeper.close().await,
            None => Ok(()),
        }
    }

    fn start(
        &self,
        state: &mut State,
        purchase: Option<Purchase>,
        request: Request,
        mut call: Call,
        reuse: Reuse,
    ) -> Caller {
        let shutdown = call.stop.clone();
        call.stop = shutdown.child_token();
        let gate = call.gate.take().map(|own| Arc::new(SharedGate::new(own)));
        if let Some(gate) = &gate {
            call.gate = Some(gate.clone());
        }
        let flight = Arc::new(Flight {
            stop: call.stop.clone(),
            gate,
            callers: Mutex::new(0),
            result: SetOnce::new(),
        });
        let caller = Caller::of(&flight);
        if let Some(purchase) = purchase {
            state.flights.insert(purchase, flight.clone());
        }

        let client = self.client.clone();
        let keeper = self.keeper.clone();
        let stash = self.stash.clone();
        let state = self.state.clone();
        self.tasks.spawn(async move {
            let bought = Arc::new(match &keeper {
                Some(keeper) => {
                    // Thousands of calls may wait at once, and those with no job need no room for this.
                    let fetching = Box::pin(keeper.fetch(&request, &call, reuse == Reuse::Refresh));
                    let served = fetching.await;
                    Bought::new(served.result, served.age, &call, &stash)
                }
                None => {
                    let mut result = client.fetch_with(&request, &call).await;
                    if let Some(page) = page_of_an_abandoned_climb(&result)
                        && !shutdown.is_cancelled()
                    {
                        // It counts as bought without leave to climb, so that the retry goes on from it.
                        call.escalation = None;
                        let check = call.check.as_deref().unwrap_or(client.page_check());
                        result = client.recheck(&request.url, Ok(page), check, false).0;
                    }
                    Bought::new(result, None, &call, &stash)
                }
            });
            if let Some(purchase) = purchase {
                let mut state = state.lock();
                state.flights.remove(&purchase);
                if keeper.is_none() && !bought.error().is_some_and(Error::is_free) {
                    state.kept.insert(purchase, bought.clone());
                }
            }
            // Nothing else sets it.
            let _ = flight.result.set(bought);
        });
        caller
    }
}

fn page_of_an_abandoned_climb(result: &Result<Page, Error>) -> Option<Page> {
    let error = result.as_ref().err()?;
    if error.kind() != ErrorKind::Cancelled {
        return None;
    }
    error.target_page().cloned()
}
