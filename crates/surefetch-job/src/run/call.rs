//! One page's call, and the watcher that reports its tries to the clerk.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc::Sender;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use surefetch::{
    Attempt, Body, Call, CancellationToken, Clearance, Client, Error, ErrorKind, Gate, Intent,
    Name, Observer, Page, PageOptions, Request,
};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::store::{Claim, Ending, Finished, Settled, State};
use crate::{Fetch, Selectors};

/// Selectors are tried on this many pages of each host, for this many hosts.
const FIRST_PAGES: u32 = 3;
const FIRST_HOSTS: usize = 1000;

type Reply = Result<(i64, Option<Instant>, Option<usize>), Error>;

/// A try that waits to be recorded as "sending".
pub(super) struct Ask {
    pub page: i64,
    pub host: Arc<str>,
    pub intent: Intent,
    pub is_retry: bool,
    /// The try's id, and until when the worker's lease surely holds.
    pub reply: oneshot::Sender<Reply>,
}

pub(super) enum Message {
    Ask(Ask),
    Settled {
        settled: Settled,
        provider: Name,
        body: Option<Body>,
    },
    /// The call is over. `error` is why it brought no page.
    Ended {
        page: i64,
        unfinished: Option<Finished>,
        error: Option<Error>,
    },
}

/// What all calls of a run share.
pub(super) struct Calls {
    pub client: Client,
    pub options: PageOptions,
    pub call: Call,
    pub abort: CancellationToken,
    pub clerk: Sender<Message>,
    pub selectors: Selectors,
    pub checked: Mutex<HashMap<Arc<str>, u32>>,
}

impl Calls {
    pub async fn fetch(self: Arc<Self>, Claim { page, host, url }: Claim) {
        let journal = Journal {
            page,
            host: host.clone(),
            clerk: self.clerk.clone(),
            last_try: 0.into(),
            provider: Mutex::default(),
        };
        let request = Request::get(url).options(self.options.clone());
        let journal = Arc::new(journal);
        let mut call = self.call.clone();
        call.gate = Some(journal.clone());
        call.observer = Some(journal);
        let result = self
            .abort
            .run_until_cancelled(self.client.fetch_with(&request, &call))
            .await;
        let error = match result.unwrap_or_else(|| {
            Err(Error::unsent(
                ErrorKind::Cancelled,
                "CANCELLED",
                "interrupted",
            ))
        }) {
            Ok(fetched) => {
                self.warn_of_misses(host, request.url, fetched).await;
                None
            }
            Err(error) => Some(error),
        };
        // A try that was or may have been charged has settled the page already.
        let unfinished = error.as_ref().map(|error| {
            let state = match error.kind() {
                ErrorKind::Account | ErrorKind::Limit | ErrorKind::Cancelled => State::Pending,
                ErrorKind::Unconfirmed => State::Unconfirmed,
                _ if error.is_transient() => State::Passing,
                _ => State::Refused,
            };
            Finished {
                page,
                state,
                failure: (state != State::Pending).then(|| Fetch::of(Err(error)).0),
            }
        });
        let _ = self.clerk.send(Message::Ended {
            page,
            unfinished,
            error,
        });
    }

    async fn warn_of_misses(self: &Arc<Self>, host: Arc<str>, url: String, page: Page) {
        if self.selectors.is_empty() || !self.is_among_first(&host) {
            return;
        }
        let calls = self.clone();
        let check = move || {
            let missed = calls.selectors.apply(&url, &page.body).missing.join(", ");
            if !missed.is_empty()
                && calls.checked.lock().insert(host.clone(), u32::MAX) != Some(u32::MAX)
            {
                tracing::warn!(
                    "no match for {missed} on one of the first pages of {host}; its pages are kept, so a better selector costs nothing"
                );
            }
        };
        let _ = tokio::task::spawn_blocking(check).await;
    }

    fn is_among_first(&self, host: &Arc<str>) -> bool {
        let mut checked = self.checked.lock();
        if checked.len() >= FIRST_HOSTS && !checked.contains_key(host) {
            return false;
        }
        let count = checked.entry(host.clone()).or_default();
        *count = count.saturating_add(1);
        *count <= FIRST_PAGES
    }
}

struct Journal {
    page: i64,
    host: Arc<str>,
    clerk: Sender<Message>,
    last_try: AtomicI64,
    provider: Mutex<Name>,
}

impl Journal {
    fn report(&self, ending: Option<Ending>, body: Option<Body>) {
        let settled = Settled {
            id: self.last_try.load(Ordering::Relaxed),
            page: self.page,
            ending,
        };
        let _ = self.clerk.send(Message::Settled {
            settled,
            provider: self.provider.lock().clone(),
            body,
        });
    }
}

impl Gate for Journal {
    fn admit(&self, intent: Intent) -> BoxFuture<'_, Result<Clearance, Error>> {
        Box::pin(async move {
            let is_retry =
                std::mem::replace(&mut *self.provider.lock(), intent.load.provider.clone())
                    == intent.load.provider;
            loop {
                let (reply, answer) = oneshot::channel();
                let _ = self.clerk.send(Message::Ask(Ask {
                    page: self.page,
                    host: self.host.clone(),
                    intent: intent.clone(),
                    is_retry,
                    reply,
                }));
                let closed =
                    |_| Error::unsent(ErrorKind::Cancelled, "CANCELLED", "the run has stopped");
                let (id, lease_holds_until, others_in_flight) = answer.await.map_err(closed)??;
                self.last_try.store(id, Ordering::Relaxed);
                // A worker that was frozen just now may have been given up for dead.
                if lease_holds_until.is_none_or(|until| Instant::now() < until) {
                    return Ok(Clearance::Go { others_in_flight });
                }
                self.withdraw();
            }
        })
    }

    fn withdraw(&self) {
        self.report(None, None);
    }
}

impl Observer for Journal {
    fn attempt_ended(&self, ended: Attempt<'_>) {
        let (error, (fetch, body)) = (ended.result.err(), Fetch::of(ended.result));
        let state = match error {
            None => State::Ok,
            Some(error) if error.is_free() => State::Claimed,
            Some(error) if error.kind() == ErrorKind::Unconfirmed => State::Unconfirmed,
            Some(_) => State::Charged,
        };
        let ending = Ending {
            state,
            charge: ended.charge,
            failure: error.map(Error::kind),
            timed_out: error.is_some_and(Error::is_timeout),
            took_ms: ended.took.as_millis() as u64,
            fetch,
            kept: None,
        };
        self.report(Some(ending), body);
    }
}
