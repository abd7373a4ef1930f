//! The clerk commits in groups: everything that has ended, then the tries that may leave, under one sync.
//!
//! A try's end always reaches the clerk before its slot's next try, so no more pages are ever "sending" on disk than
//! the account has slots.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use surefetch::money::Admission;
use surefetch::{Call, CancellationToken, ErrorKind, Name, PageOptions};
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::call::{Ask, Calls, Message};
use super::feeder::Feeder;
use super::{Halt, Run, TRY_BITS};
use crate::store::{Begin, Demand, Finished, Kept, Settled, State, Store};
use crate::{Error, Result};

/// How often the clerk looks up when no call speaks.
const TICK: Duration = Duration::from_millis(100);
/// Calls that wait to retry hold memory too. Past this many in all, nothing more is claimed.
const MOST_CALLS: usize = 12_000;

pub(super) struct Clerk<'a> {
    store: &'a mut Store,
    run: &'a Run,
    runtime: &'a Handle,
    calls: Arc<Calls>,
    messages: Receiver<Message>,
    feeder: Feeder,
    /// The pages that have a call.
    live: HashSet<i64>,
    asks: Vec<Ask>,
    settled: Vec<Settled>,
    finished: Vec<Finished>,

    demand: BTreeMap<Name, Demand>,
    tries: i64,
    /// Stops this run's calls without touching the caller's token.
    stop: CancellationToken,
    halt: Option<Halt>,
    /// The store's failure, while it lasts.
    outage: Option<Error>,
    next_heartbeat: Instant,
    next_reap: Instant,
    slowest_page: Duration,
}

impl<'a> Clerk<'a> {
    pub fn new(
        store: &'a mut Store,
        options: PageOptions,
        run: &'a Run,
        runtime: &'a Handle,
    ) -> Clerk<'a> {
        let ((clerk, messages), stop, now) =
            (mpsc::channel(), run.stop.child_token(), Instant::now());
        let mut call = Call::default();
        call.bulk = true;
        call.stop = stop.clone();
        call.deadline = run.deadline;
        call.since = Some(now);
        call.caller = fastrand::u64(..);
        let calls = Calls {
            client: run.client.clone(),
            options,
            call,
            abort: run.abort.clone(),
            clerk,
            selectors: run.selectors.clone(),
            checked: Default::default(),
        };
        Clerk {
            tries: (store.worker() << TRY_BITS) as i64,
            store,
            run,
            runtime,
            calls: Arc::new(calls),
            messages,
            feeder: Feeder::default(),
            live: HashSet::new(),
            asks: Vec::new(),
            settled: Vec::new(),
            finished: Vec::new(),

            demand: BTreeMap::new(),
            stop,
            halt: None,
            outage: None,
            next_heartbeat: now,
            next_reap: now,
            slowest_page: Duration::ZERO,
        }
    }

    pub fn work(mut self) -> Result<Option<Halt>> {
        loop {
            self.notice_stops();
            match self.step() {
                Ok(true) => break,
                Ok(false) => {}
                Err(error) => self.suffer(error)?,
            }
            let mut next = self.messages.recv_timeout(TICK).ok();
            while let Some(message) = next {
                self.take(message)?;
                next = self.messages.try_recv().ok();
            }
        }
        self.store.leave()?;
        if let Some(outage) = self.outage {
            return Err(outage);
        }
        // A limit that was reached with the last page stopped nothing.
        let was_cut_short = self.store.has_work()?
            || self
                .run
                .deadline
                .is_some_and(|deadline| Instant::now() >= deadline);
        Ok(self
            .halt
            .filter(|halt| was_cut_short || halt.kind != ErrorKind::Limit))
    }

    /// Commits and claims. Returns whether the run is over.
    fn step(&mut self) -> Result<bool> {
        let has_news =
            !(self.settled.is_empty() && self.finished.is_empty() && self.asks.is_empty());
        if has_news || self.outage.is_some() || Instant::now() >= self.next_heartbeat {
            self.commit()?;
        }
        if self.store.is_shared() && self.outage.is_some() {
            self.recover()?;
        }
        if self.stop.is_cancelled() {
            return Ok(self.live.is_empty());
        }
        let slots = self.run.client.load().iter().map(|load| load.target).sum();
        while self.live.len() < MOST_CALLS {
            let claims = self.feeder.feed(self.store, slots)?;
            if claims.is_empty() {
                break;
            }
            // A page that was lost and claimed again may still have its first call.
            for claim in claims
                .into_iter()
                .filter(|claim| self.live.insert(claim.page))
            {
                self.runtime.spawn(self.calls.clone().fetch(claim));
            }
        }
        if !self.live.is_empty() || !self.feeder.is_dry() {
            return Ok(false);
        }
        // Another worker may still die, and leave pages to take over.
        self.feeder.look_again();
        Ok(!self.store.has_work()?)
    }

    fn take(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Ask(ask) => {
                self.feeder.started(ask.page);
                let demand = self
                    .demand
                    .entry(ask.intent.load.provider.clone())
                    .or_default();
                demand.limit = ask.intent.load.limit as u64;
                demand.was_rejected = ask.intent.load.was_rejected;
                self.asks.push(ask);
            }
            Message::Settled {
                mut settled,
                provider,
                body,
            } => {
                self.demand.entry(provider).or_default().in_flight -= 1;
                if let Some(ending) = &mut settled.ending {
                    ending.kept = body.map(Kept::new).transpose()?;
                    if ending.state == State::Ok {
                        self.slowest_page =
                            self.slowest_page.max(Duration::from_millis(ending.took_ms));
                    }

                    self.run.progress.lock().requests += 1;
                }
                self.settled.push(settled);
            }
            Message::Ended {
                page,
                unfinished,
                error,
            } => {
                self.live.remove(&page);
                self.feeder.started(page);
                self.finished.extend(unfinished);
                match error {
                    None => self.run.progress.lock().fetched += 1,
                    Some(error)
                        if matches!(error.kind(), ErrorKind::Account | ErrorKind::Limit) =>
                    {
                        self.halt(Halt::of(&error))
                    }
                    Some(error) if error.kind() == ErrorKind::Cancelled => {}
                    Some(_) => self.run.progress.lock().failed += 1,
                }
            }
        }
        Ok(())
    }

    fn notice_stops(&mut self) {
        let halt = |kind, code: &str, message: &str| Halt {
            kind,
            code: code.into(),
            message: message.into(),
        };
        // A request that cannot finish before the deadline would be paid for and lost.
        if self
            .run
            .deadline
            .is_some_and(|deadline| Instant::now() + self.slowest_page >= deadline)
        {
            self.halt(halt(
                ErrorKind::Limit,
                "DEADLINE",
                "the deadline was reached",
            ));
        }
        if self.run.stop.is_cancelled() || self.run.abort.is_cancelled() {
            self.halt(halt(ErrorKind::Cancelled, "CANCELLED", "interrupted"));
        }
        if self.stop.is_cancelled() {
            self.asks.clear();
        }
    }

    fn halt(&mut self, halt: Halt) {
        self.halt.get_or_insert(halt);
        self.stop.cancel();
    }

    fn commit(&mut self) -> Result<()> {
        let (started, lease, worker) = (Instant::now(), self.store.lease(), self.store.worker());
        let reap = self.outage.is_none() && started >= self.next_reap;
        let (mut decisions, mut spend, mut halt) = (Vec::new(), Vec::new(), None);
        let mut others = Vec::new();
        let committed = self
            .store
            .commit((&self.settled, &self.finished), reap, |shared| {
                shared.halt = shared.halt.take().or(self
                    .halt
                    .clone()
                    .filter(|halt| halt.kind == ErrorKind::Account));
                let (mut demand, mut begins) = (self.demand.clone(), Vec::new());
                for Ask {
                    page,
                    host,
                    intent,
                    is_retry,
                    ..
                } in &self.asks
                {
                    let (provider, mine) = (
                        &intent.load.provider,
                        demand.entry(intent.load.provider.clone()).or_default(),
                    );
                    let admission = if shared.halt.is_some() {
                        Admission::Wait
                    } else {
                        shared.admit(worker, provider, intent.quote, *mine)
                    };
                    others.push(
                        (shared.workers.len() > 1)
                            .then(|| shared.books.in_flight(provider) as usize),
                    );
                    self.tries += 1;
                    if matches!(admission, Admission::Go) {
                        mine.in_flight += 1;
                        let reserved = shared.books.price(provider, intent.quote);
                        shared.books.reserve(provider, reserved);
                        begins.push(Begin {
                            id: self.tries,
                            page: *page,
                            host: host.clone(),
                            provider: provider.clone(),
                            is_retry: *is_retry,
                            reserved,
                        });
                    } else {
                        mine.waiting += 1;
                    }
                    decisions.push((self.tries, admission));
                }
                shared.workers.entry(worker).or_default().demand = demand
                    .into_iter()
                    .map(|(name, demand)| (name.to_string(), demand))
                    .collect();
                (spend, halt) = (shared.books.spend(), shared.halt.clone());
                begins
            });
        let begun = committed.inspect_err(|_| {
            // The commit may have gone through unheard, so take back the tries that it would have recorded.
            let recorded = self
                .asks
                .iter()
                .zip(&decisions)
                .filter(|(_, (_, admission))| matches!(admission, Admission::Go));
            self.settled.extend(recorded.map(|(ask, (id, _))| Settled {
                id: *id,
                page: ask.page,
                ending: None,
            }));
        })?;
        (self.settled, self.finished) = Default::default();
        self.next_heartbeat = started + (lease / 4).min(Duration::from_secs(1));
        if reap {
            self.next_reap = self.next_heartbeat;
            self.feeder.look_again();
        }
        self.run.progress.lock().spend = spend;
        halt.into_iter().for_each(|halt| self.halt(halt));

        let lease_holds_until = self.store.is_shared().then_some(started + lease * 3 / 4);
        for ((ask, (id, admission)), others) in std::mem::take(&mut self.asks)
            .into_iter()
            .zip(decisions)
            .zip(others)
        {
            let answer = match admission {
                Admission::Wait => {
                    self.asks.push(ask);
                    continue;
                }
                Admission::Go if begun.contains(&id) => Ok((id, lease_holds_until, others)),
                Admission::Go => Err(surefetch::Error::unsent(
                    ErrorKind::Cancelled,
                    "CLAIM_LOST",
                    "another worker has the page",
                )),
                Admission::Stop(over) => Err(over.into()),
            };
            match ask.reply.send(answer) {
                Ok(()) => {
                    self.demand
                        .entry(ask.intent.load.provider)
                        .or_default()
                        .in_flight += u64::from(begun.contains(&id))
                }
                Err(_) => self.settled.push(Settled {
                    id,
                    page: ask.page,
                    ending: None,
                }),
            }
        }
        Ok(())
    }

    /// Nothing new leaves while the store fails, and the pages in hand are kept for when it works again.
    fn suffer(&mut self, error: Error) -> Result<()> {
        if !self.store.is_shared() {
            self.stop.cancel();
        } else if self.outage.is_none() {
            tracing::warn!("{error}. Nothing new is sent until it is back");
        }
        // A database may come back at any time. A full disk gets a last try once nothing is in flight.
        let has_pages_in_hand = self.settled.iter().any(|settled| settled.ending.is_some());
        let keeps_trying = self.store.is_shared()
            && !self.run.abort.is_cancelled()
            && (has_pages_in_hand || !self.stop.is_cancelled());
        if self.live.is_empty() && !keeps_trying {
            return Err(error);
        }
        self.outage = Some(error);
        Ok(())
    }

    fn recover(&mut self) -> Result<()> {
        // A claim may have gone through unheard.
        let strays = self
            .store
            .claimed()?
            .into_iter()
            .filter(|page| !self.live.contains(page));
        self.finished.extend(strays.map(|page| Finished {
            page,
            state: State::Pending,
            failure: None,
        }));
        // The other workers were cut off too, so give them a lease's time to come back.
        self.next_reap = Instant::now() + self.store.lease();
        self.outage = None;
        tracing::warn!("the database is back");
        Ok(())
    }
}
