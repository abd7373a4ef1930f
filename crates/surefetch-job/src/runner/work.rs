//! The runner's loop. It claims the list's pages, and starts a call for each.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use surefetch::{Call, CancellationToken, Client, ErrorKind, Escalation, PageCheck, code};
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::backlog::{Backlog, Order};
use super::call::{self, Caller, Event, Message};
use super::clerk::{CLAIM_LOST, Clerk, TICK};
use super::first_pages::FirstPages;
use super::progress::Switches;
use crate::error::{Error, Result};
use crate::model::page::Verdict;
use crate::model::requests::Requests;
use crate::model::terms::Halt;
use crate::store::{Follower, PAUSED_HOSTS_NAMED, Patience, Store, Whose};

/// Calls that wait to retry hold memory too. Past this many in all, nothing more is claimed.
const MOST_CALLS: usize = 12_000;
/// A crash loses what was learnt in this time, and other workers hear of it this late.
const SHARING_INTERVAL: Duration = Duration::from_millis(200);

/// What a worker fetches with, and until when.
pub(crate) struct Assignment {
    pub client: Client,
    pub requests: Requests,
    pub check: PageCheck,
    pub escalation: Option<Escalation>,
    pub deadline: Option<Instant>,
    pub switches: Switches,
}

/// Works on a job that `store` has joined, until every page has an outcome or the run halts. It then leaves the job.
pub(crate) fn run(
    store: &mut Store,
    assignment: &Assignment,
    runtime: &Handle,
) -> Result<Option<Halt>> {
    store.set_patience(Patience::Limited);
    let follower = match store.list()? {
        Some(list) => store.follower(&list)?,
        None => None,
    };
    let halt = Runner::new(store, assignment, follower, runtime).work()?;
    store.set_patience(Patience::Unlimited);
    store.prune()?;
    Ok(halt)
}

struct Runner<'a> {
    clerk: Clerk<'a>,
    assignment: &'a Assignment,
    runtime: &'a Handle,
    caller: Arc<Caller>,
    messages: Receiver<Message>,
    backlog: Backlog,
    follower: Option<Follower>,
    /// The crawl may have unread pages, so there is no time to wait.
    has_links_to_read: bool,
    order: Order,
    paused_hosts: BTreeSet<Arc<str>>,
    halt: Option<Halt>,
    next_sharing: Instant,
    slowest_page: Duration,
}

impl<'a> Runner<'a> {
    fn new(
        store: &'a mut Store,
        assignment: &'a Assignment,
        follower: Option<Follower>,
        runtime: &'a Handle,
    ) -> Runner<'a> {
        let now = Instant::now();
        let mut call = Call::default();
        call.bulk = true;
        // A child, so that a halt does not look like the user's own stop.
        call.stop = assignment.switches.stop.child_token();
        call.deadline = assignment.deadline;
        call.since = Some(now);
        call.caller = fastrand::u64(..);
        call.check = Some(Arc::new(assignment.check.clone()));
        call.escalation = assignment.escalation.clone();
        call.stays_at_its_tier = call.escalation.is_none();
        let (sender, messages) = mpsc::channel();
        let caller = Caller {
            client: assignment.client.clone(),
            requests: assignment.requests.clone(),
            listing_check: Arc::new(assignment.check.for_listings()),
            call,
            abort: assignment.switches.abort.clone(),
            first_pages: FirstPages::new(assignment.check.fields().clone()),
            runner: sender,
        };
        Runner {
            clerk: Clerk::new(store),
            assignment,
            runtime,
            caller: Arc::new(caller),
            messages,
            backlog: Backlog::new(),
            follower,
            has_links_to_read: false,
            order: Order::Strict,
            paused_hosts: BTreeSet::new(),
            halt: None,
            next_sharing: now,
            slowest_page: Duration::ZERO,
        }
    }

    fn stop(&self) -> &CancellationToken {
        &self.caller.call.stop
    }

    fn work(mut self) -> Result<Option<Halt>> {
        let _stops_the_calls_on_failure = self.stop().clone().drop_guard();
        loop {
            self.notice_stops();
            match self.step() {
                Ok(true) => break,
                Ok(false) => {}
                Err(error) => self.ride_out(error)?,
            }
            self.receive()?;
        }
        self.share_lessons()?;
        self.clerk.store.leave()?;
        if let Some(outage) = self.clerk.outage {
            return Err(outage);
        }
        // A limit that was reached with the last page stopped nothing.
        let is_past_deadline = self
            .assignment
            .deadline
            .is_some_and(|deadline| Instant::now() >= deadline);
        let was_cut_short =
            is_past_deadline || self.clerk.calls.has_left_a_climb || self.clerk.store.has_work()?;
        let halt = self
            .halt
            .filter(|halt| was_cut_short || halt.kind != ErrorKind::Limit);
        Ok(halt.or_else(|| halt_for_hosts(&self.paused_hosts)))
    }

    fn notice_stops(&mut self) {
        // A request that cannot finish before the deadline would be paid for and lost.
        if self
            .assignment
            .deadline
            .is_some_and(|deadline| Instant::now() + self.slowest_page >= deadline)
        {
            self.halt(Halt::new(
                ErrorKind::Limit,
                code::DEADLINE,
                "the deadline was reached",
            ));
        }
        let switches = &self.assignment.switches;
        if switches.stop.is_cancelled() || switches.abort.is_cancelled() {
            self.halt(Halt::of(&call::cancelled()));
        }
        if self.stop().is_cancelled() {
            self.clerk.refuse_all(&call::cancelled());
        }
    }

    /// The first cause is the one that is reported.
    fn halt(&mut self, halt: Halt) {
        self.halt.get_or_insert(halt);
        self.stop().cancel();
    }

    /// Commits and claims. Returns whether this worker is done.
    fn step(&mut self) -> Result<bool> {
        let has_news = self.clerk.has_news();
        if self.clerk.must_commit() {
            self.commit()?;
        }
        if Instant::now() >= self.next_sharing {
            self.share_lessons()?;
        }
        if self.clerk.store.is_shared() && self.clerk.tend_the_fleet()? {
            self.backlog.look_again();
        }
        self.follow_links()?;
        if self.stop().is_cancelled() {
            return Ok(self.clerk.calls.is_empty());
        }
        self.start_calls()?;
        if !self.clerk.calls.is_empty() || !self.backlog.is_exhausted() {
            return Ok(false);
        }
        // Another worker may still die, and leave pages to take over.
        self.backlog.look_again();
        if has_news {
            self.share_lessons()?;
        }
        Ok(!self.clerk.store.has_work()?)
    }

    fn follow_links(&mut self) -> Result<()> {
        let Some(follower) = &mut self.follower else {
            return Ok(());
        };
        let is_busy_in_a_fleet = self.clerk.store.is_shared() && !self.clerk.calls.is_empty();
        let growth = self.clerk.store.follow(
            follower,
            if is_busy_in_a_fleet {
                Whose::Own
            } else {
                Whose::Anyone
            },
        )?;
        self.has_links_to_read = growth.has_more_to_read;
        self.assignment.switches.progress.lock().total += growth.pages;
        for (host, wave) in growth.hosts {
            self.backlog.add(host, wave);
        }
        Ok(())
    }

    fn share_lessons(&mut self) -> Result<()> {
        self.next_sharing = Instant::now() + SHARING_INTERVAL;
        match &self.assignment.escalation {
            Some(escalation) => self.clerk.store.share_lessons(&escalation.lessons),
            None => Ok(()),
        }
    }

    fn start_calls(&mut self) -> Result<()> {
        let slots = self
            .assignment
            .client
            .load()
            .iter()
            .map(|load| load.target)
            .sum();
        while self.clerk.calls.len() < MOST_CALLS {
            let Some(claims) = self
                .backlog
                .claim_more(self.clerk.store, slots, self.order)?
            else {
                break;
            };
            let mut tried = HashMap::new();
            if self.assignment.escalation.is_some() {
                tried = self.clerk.store.tried(&claims)?;
            }
            for claim in claims {
                // A page that was lost and claimed again may still have its first call.
                if !self.clerk.calls.has(claim.page) {
                    let tier = claim.own_tier.unwrap_or(self.assignment.requests.tier());
                    let ceiling = self
                        .assignment
                        .escalation
                        .as_ref()
                        .map(|escalation| escalation.ceiling);
                    self.clerk
                        .calls
                        .open(claim.page, claim.host.clone(), tier, ceiling);
                    let tried = tried.remove(&claim.page).unwrap_or_default();
                    self.runtime.spawn(self.caller.clone().fetch(claim, tried));
                }
            }
        }
        Ok(())
    }

    /// Waits a tick for a message, and takes all that have come.
    fn receive(&mut self) -> Result<()> {
        let patience = if self.has_links_to_read {
            Duration::ZERO
        } else {
            TICK
        };
        let mut next = self.messages.recv_timeout(patience).ok();
        while let Some(message) = next {
            self.take(message)?;
            next = self.messages.try_recv().ok();
        }
        Ok(())
    }

    fn take(&mut self, Message { page, event }: Message) -> Result<()> {
        self.backlog.tried(page);
        if let Event::AttemptEnded { ended, .. } = &event {
            if let (Some(Verdict::Good), Some(took)) = (ended.end.verdict, ended.end.took_ms) {
                self.slowest_page = self.slowest_page.max(Duration::from_millis(took));
            }
            self.assignment.switches.progress.lock().requests += 1;
        }
        if let Some(result) = self.clerk.take(page, event)? {
            self.count_call(result);
        }
        Ok(())
    }

    fn count_call(&mut self, result: Result<(), surefetch::Error>) {
        let progress = &self.assignment.switches.progress;
        match result {
            Ok(()) => progress.lock().fetched += 1,
            Err(error) if matches!(error.code(), CLAIM_LOST | code::HOST_PAUSED) => {}
            Err(error) if error.kind().stops_all_calls() => self.halt(Halt::of(&error)),
            Err(_) => progress.lock().failed += 1,
        }
    }

    fn commit(&mut self) -> Result<()> {
        let account_halt = self
            .halt
            .clone()
            .filter(|halt| halt.kind == ErrorKind::Account);
        let committed = self.clerk.commit(account_halt)?;
        self.paused_hosts = committed.paused_hosts;
        self.assignment.switches.progress.lock().spend = committed.spend;
        let may_run_out = committed.has_cap || self.assignment.deadline.is_some();
        self.order = if may_run_out {
            Order::Strict
        } else {
            Order::ForEachHost
        };
        if let Some(halt) = committed.halt {
            self.halt(halt);
        }
        Ok(())
    }

    /// Nothing new leaves while the store fails, and the pages in hand are kept for when it works again.
    fn ride_out(&mut self, error: Error) -> Result<()> {
        self.has_links_to_read = false;
        if !error.is_lost_connection() {
            self.stop().cancel();
        } else if self.clerk.outage.is_none() {
            tracing::warn!("{error}. Nothing new is sent until it is back");
        }
        // A full disk or a missing permission gets its last try once nothing is in flight.
        if self.clerk.calls.is_empty()
            && !(error.is_lost_connection() && self.waits_for_the_database())
        {
            return Err(error);
        }
        self.clerk.outage = Some(error);
        Ok(())
    }

    /// A database may come back at any time. After a stop, only a page in hand is worth the wait.
    fn waits_for_the_database(&self) -> bool {
        if self.assignment.switches.abort.is_cancelled() {
            return false;
        }
        self.clerk.calls.changes.has_answers() || !self.stop().is_cancelled()
    }
}

fn halt_for_hosts(paused: &BTreeSet<Arc<str>>) -> Option<Halt> {
    let names = Vec::from_iter(paused.iter().map(|host| &**host)).join(", ");
    let which = match paused.len() {
        0 => return None,
        1 => format!("{names} was"),
        PAUSED_HOSTS_NAMED.. => format!("hosts such as {names} were"),
        _ => format!("{names} were"),
    };
    let why = format!(
        "{which} paused, after a row of requests that were paid for and brought no good page or that the site asked to wait"
    );
    Some(Halt::new(ErrorKind::Limit, code::HOST_PAUSED, why))
}
