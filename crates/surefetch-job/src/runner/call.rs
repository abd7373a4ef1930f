//! One page's call. It asks the runner before each attempt, and tells it how each ended.

use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use futures_util::future::BoxFuture;
use surefetch::{
    Attempt, Body, Call, CancellationToken, Clearance, Client, Error, ErrorKind, Fleet, Gate, Hold,
    Intent, Observer, Page, PageCheck, Tried, code,
};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::first_pages::FirstPages;
use crate::model::demand::Role;
use crate::model::page::Verdict;
use crate::model::record::{Fetch, page_to_keep};
use crate::model::requests::Requests;
use crate::store::{Claim, Ended, Labels};

/// Leave for an attempt that is on record as sending.
pub(super) struct Grant {
    pub fleet: Option<Fleet>,
    /// In a fleet, until when this worker's lease surely holds.
    pub valid_until: Option<Instant>,
}

pub(super) type Reply = oneshot::Sender<Result<Grant, Error>>;

pub(super) enum Event {
    Asked {
        intent: Intent,
        reply: Reply,
    },
    /// The attempt that was granted did not leave.
    Withdrew,
    AttemptEnded {
        ended: Box<Ended>,
        body: Option<Body>,
        hold: Hold,
        /// It was a free failure that may pass by itself.
        may_pass: bool,
    },
    /// Always the last event of a call.
    CallEnded(Result<(), Error>),
}

pub(super) struct Message {
    pub page: i64,
    pub event: Event,
}

/// What all calls of a run share.
pub(super) struct Caller {
    pub client: Client,
    pub requests: Requests,
    pub call: Call,
    pub listing_check: Arc<PageCheck>,
    pub abort: CancellationToken,
    pub first_pages: FirstPages,
    pub runner: Sender<Message>,
}

impl Caller {
    /// The runner hears of the call's end even if this future is dropped, or panics.
    pub fn fetch(self: Arc<Self>, claim: Claim, tried: Vec<Tried>) -> impl Future<Output = ()> {
        let ending = CallEnding::new(
            claim.page,
            claim.url.clone(),
            claim.role,
            self.runner.clone(),
        );
        let reporter = ending.reporter.clone();
        async move {
            // Thousands of these wait at once, and an unpinned future would take up its room twice.
            let fetching = pin!(
                self.clone()
                    .fetch_and_check(reporter, Box::new(claim), tried)
            );
            let fetched = self.abort.run_until_cancelled(fetching).await;
            ending.report(fetched);
        }
    }

    async fn fetch_and_check(
        self: Arc<Self>,
        reporter: Arc<Reporter<Message>>,
        claim: Box<Claim>,
        tried: Vec<Tried>,
    ) -> Result<(), Error> {
        let request = self
            .requests
            .of(&claim.url, &claim.host, claim.own.as_ref(), claim.role);
        // Another row may want the same page at a dearer tier.
        let request = request.at_tier(claim.own_tier.unwrap_or(self.requests.tier()));
        let mut call = self.call.clone();
        call.expects_gone = claim.is_gone || claim.role == Role::Robots;
        if !claim.role.has_rows() {
            call.check = Some(self.listing_check.clone());
        }
        call.tried = tried;
        call.gate = Some(reporter.clone());
        call.observer = Some(reporter);
        let page = self.client.fetch_with(&request, &call).await?;
        if claim.role.has_rows() {
            self.first_pages
                .check(claim.host, request.url, page.body)
                .await;
        }
        Ok(())
    }
}

pub(super) fn cancelled() -> Error {
    Error::unsent(ErrorKind::Cancelled, code::CANCELLED, "interrupted")
}

/// Tells the worker of the call's end when it is dropped. `M` is what that worker hears.
pub(super) struct CallEnding<M: From<Message>> {
    pub reporter: Arc<Reporter<M>>,
    result: Option<Result<(), Error>>,
}

impl<M: From<Message>> CallEnding<M> {
    pub fn new(page: i64, url: String, role: Role, runner: Sender<M>) -> CallEnding<M> {
        CallEnding {
            reporter: Arc::new(Reporter {
                page,
                url,
                is_action: role == Role::Action,
                runner,
            }),
            result: None,
        }
    }

    pub fn report(mut self, result: Option<Result<(), Error>>) {
        self.result = result;
    }
}

impl<M: From<Message>> Drop for CallEnding<M> {
    fn drop(&mut self) {
        let result = match self.result.take() {
            Some(result) => result,
            None if std::thread::panicking() => Err(Error::unsent(
                ErrorKind::Service,
                code::PANIC,
                "the call for this page panicked",
            )),
            None => Err(cancelled()),
        };
        self.reporter.tell(Event::CallEnded(result));
    }
}

pub(super) struct Reporter<M> {
    page: i64,
    url: String,
    is_action: bool,
    runner: Sender<M>,
}

impl<M: From<Message>> Reporter<M> {
    fn tell(&self, event: Event) {
        // A runner that has failed has stopped its calls, and the next one books what they had in flight.
        let _ = self.runner.send(
            Message {
                page: self.page,
                event,
            }
            .into(),
        );
    }
}

impl<M: From<Message> + Send> Gate for Reporter<M> {
    fn admit(&self, intent: Intent) -> BoxFuture<'_, Result<Clearance, Error>> {
        Box::pin(async move {
            loop {
                let (reply, answer) = oneshot::channel();
                self.tell(Event::Asked {
                    intent: intent.clone(),
                    reply,
                });
                let grant = answer.await.map_err(|_| cancelled())??;
                // A worker that was frozen just now may have been given up for dead.
                if grant.valid_until.is_none_or(|until| Instant::now() < until) {
                    return Ok(Clearance::Go(grant.fleet));
                }
                self.withdraw();
            }
        })
    }

    fn withdraw(&self) {
        self.tell(Event::Withdrew);
    }
}

impl<M: From<Message> + Send> Observer for Reporter<M> {
    fn attempt_ended(&self, attempt: Attempt<'_>) {
        let page = page_to_keep(attempt.result);
        let body = page.map(|page| page.body.clone());
        let labels = page.map(|page| Labels {
            content_type: page.body.content_type.clone(),
            headers: page.telling_headers(),
        });
        let mut ended = Ended::new(
            Fetch::of(attempt.result),
            attempt.charge,
            &self.url,
            labels.unwrap_or_default(),
        );
        ended.end.shortfall = attempt.shortfall;
        ended.end.took_ms = Some(attempt.took.as_millis() as u64);
        if let Err(error) = attempt.result {
            ended.end.timed_out = error.is_timeout();
            ended.end.is_gone = error.is_gone();
        }
        // A free failure may still be retried, so it gets its verdict only if the call ends with it.
        let mut verdict = Verdict::of(attempt.result.map(drop));
        if self.is_action
            && verdict.is_free()
            && attempt.result.is_err_and(Error::may_have_reached_target)
        {
            verdict = Verdict::Charged;
        }
        if !verdict.is_free() {
            ended.end.verdict = Some(verdict);
        }
        self.tell(Event::AttemptEnded {
            ended: Box::new(ended),
            body,
            hold: page.map(Page::hold).unwrap_or_default(),
            may_pass: verdict == Verdict::Transient,
        });
    }
}
