//! The loop of a worker that has no list. It serves what the job holds, and claims a page for the call that wants it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use parking_lot::Mutex;
use surefetch::{Client, ErrorKind, Spend, Tried};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::call::{CallEnding, Message};
use super::clerk::{Clerk, TICK};
use crate::error::{Error, Result};
use crate::model::terms::Terms;
use crate::store::{Disposal, Patience, Store, StoredResult, Want};

/// Their pages are in memory together.
const WANTS_AT_ONCE: usize = 64;
const PRUNING_INTERVAL: Duration = Duration::from_secs(60 * 60);

pub(super) enum Mail {
    Call(Message),
    Want(Box<Waiting>),
    /// The sender is dropped once all that came before it is on disk, or the job has failed.
    Sync(oneshot::Sender<()>),
    /// The calls that are still in flight become unconfirmed.
    Close,
}

impl From<Message> for Mail {
    fn from(message: Message) -> Mail {
        Mail::Call(message)
    }
}

pub(super) struct Waiting {
    pub want: Want,
    pub reply: oneshot::Sender<Result<Answer, surefetch::Error>>,
}

pub(super) enum Answer {
    Stored(Box<StoredResult>),
    Buy(CallEnding<Mail>, Vec<Tried>),
}

pub(super) struct Desk<'a> {
    clerk: Clerk<'a>,
    terms: &'a Terms,
    client: &'a Client,
    /// The run in which the last call came.
    run: Option<i64>,
    post: Sender<Mail>,
    spend: &'a Mutex<Vec<Spend>>,
    waiting: VecDeque<Waiting>,
    /// Those whose page another call has.
    held_up: Vec<Waiting>,
    syncing: Vec<oneshot::Sender<()>>,
    is_closing: bool,
    next_pruning: Instant,
}

pub(super) fn serve(
    store: &mut Store,
    terms: &Terms,
    client: &Client,
    post: Sender<Mail>,
    mail: &Receiver<Mail>,
    spend: &Mutex<Vec<Spend>>,
) -> Result<()> {
    store.set_patience(Patience::Limited);
    let mut desk = Desk {
        clerk: Clerk::new(store),
        terms,
        client,
        run: None,
        post,
        spend,
        waiting: VecDeque::new(),
        held_up: Vec::new(),
        syncing: Vec::new(),
        is_closing: false,
        next_pruning: Instant::now(),
    };
    while !desk.is_closing {
        if let Err(error) = desk.step().and_then(|()| desk.receive(mail)) {
            desk.ride_out(error);
            // A failure in reading the mail can only be the compressor's, and is met again by the next commit.
            let _ = desk.receive(mail);
        }
    }
    desk.clerk.refuse_all(&super::call::cancelled());
    desk.clerk.commit(None)?;
    store.leave()
}

impl Desk<'_> {
    fn receive(&mut self, mail: &Receiver<Mail>) -> Result<()> {
        let patience = if self.waiting.is_empty() {
            TICK
        } else {
            Duration::ZERO
        };
        let mut next = mail.recv_timeout(patience).ok();
        while let Some(letter) = next {
            match letter {
                Mail::Call(Message { page, event }) => drop(self.clerk.take(page, event)?),
                Mail::Want(waiting) => self.waiting.push_back(*waiting),
                Mail::Sync(waiting) => self.syncing.push(waiting),
                Mail::Close => self.is_closing = true,
            }
            next = mail.try_recv().ok();
        }
        Ok(())
    }

    fn step(&mut self) -> Result<()> {
        if self.clerk.must_commit() {
            *self.spend.lock() = self.clerk.commit(None)?.spend;
            self.waiting.extend(self.held_up.drain(..));
        }
        self.syncing.clear();
        self.clerk.tend_the_fleet()?;
        if Instant::now() >= self.next_pruning {
            self.next_pruning = Instant::now() + PRUNING_INTERVAL;
            self.clerk.store.set_patience(Patience::Unlimited);
            let pruned = self.clerk.store.prune();
            self.clerk.store.set_patience(Patience::Limited);
            pruned?;
        }
        self.answer_some()
    }

    fn answer_some(&mut self) -> Result<()> {
        self.waiting.retain(|waiting| !waiting.reply.is_closed());
        let wants = Vec::from_iter(
            self.waiting
                .iter()
                .take(WANTS_AT_ONCE)
                .map(|waiting| &waiting.want),
        );
        if wants.is_empty() {
            return Ok(());
        }
        let calls = &self.clerk.calls;
        let disposals = self
            .clerk
            .store
            .dispose_of(&wants, self.terms, |page| calls.has(page))?;
        let earlier = self.run.replace(disposals.run);
        if self.terms.every.is_some() && earlier.is_some_and(|earlier| earlier != disposals.run) {
            self.client.begin_period();
        }
        let answered = Vec::from_iter(self.waiting.drain(..disposals.each.len()));
        for (waiting, disposal) in answered.into_iter().zip(disposals.each) {
            let want = &waiting.want;
            let answer = match disposal {
                Disposal::Busy => {
                    self.held_up.push(waiting);
                    continue;
                }
                Disposal::Stored(stored) => Answer::Stored(stored),
                Disposal::Claimed { page, tried } => {
                    self.clerk.calls.open(
                        page,
                        Arc::from(want.host.as_str()),
                        want.tier,
                        want.ceiling,
                    );
                    Answer::Buy(
                        CallEnding::new(page, want.url.clone(), want.role, self.post.clone()),
                        tried,
                    )
                }
            };
            // If the caller has gone, dropping the answer gives its page back.
            let _ = waiting.reply.send(Ok(answer));
        }
        Ok(())
    }

    /// Nothing is sent while the job cannot record it. The pages in hand are kept for when it can again.
    fn ride_out(&mut self, error: Error) {
        if self.clerk.outage.is_none() {
            tracing::warn!("{error}. Nothing is sent until it works again");
        }
        let refusal =
            surefetch::Error::unsent(ErrorKind::Service, "JOB_FAILED", error.explanation());
        self.clerk.refuse_all(&refusal);
        self.syncing.clear();
        for waiting in self.waiting.drain(..).chain(self.held_up.drain(..)) {
            let _ = waiting.reply.send(Err(refusal.clone()));
        }
        self.clerk.outage = Some(error);
    }
}
