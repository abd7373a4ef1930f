//! Many requests through one client, in bounded memory.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, FuturesUnordered, Stream, StreamExt};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{RwLock, mpsc};
use tokio::time::Instant;

use super::fetch::{Client, without_hold};
use crate::attempt::{Call, Clearance, Gate, Intent};
use crate::error::Error;
use crate::page::Page;
use crate::request::Request;

/// How many requests are read ahead. Fair shares hold among the hosts in this window.
const READ_AHEAD: usize = 4096;
/// How many finished pages may wait for the reader before nothing more is bought.
const UNREAD: usize = 64;

/// A result with its request's position.
type Numbered = (usize, Result<Page, Error>);
/// What goes to the reader: a result, or at the end the panic of the input.
type ForReader = Result<Numbered, Box<dyn Any + Send>>;

/// The way to the reader. While results are waiting for room there, it lets no attempt leave.
struct Outlet {
    reader: mpsc::Sender<ForReader>,
    /// Held for writing by a result that waits.
    blocked: RwLock<()>,
}

impl Outlet {
    async fn deliver(&self, item: ForReader) {
        if let Err(TrySendError::Full(item)) = self.reader.try_send(item) {
            let _blocked = self.blocked.write().await;
            // A reader that has left needs no more.
            let _ = self.reader.send(item).await;
        }
    }
}

impl Gate for Outlet {
    fn admit(&self, intent: Intent) -> BoxFuture<'_, Result<Clearance, Error>> {
        // Waiting here would keep the slot from the reader, who may need it before reading on.
        let clearance = if intent.is_under_way || self.blocked.try_read().is_ok() {
            Clearance::Go(None)
        } else {
            Clearance::Later
        };
        Box::pin(async move { Ok(clearance) })
    }

    fn reopened(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { drop(self.blocked.read().await) })
    }
}

impl Client {
    /// Fetches many pages and keeps every slot busy. Results come as they finish, each with its request's position.
    ///
    /// A busy account or a short outage delays a request and never fails it. Once the account or a host is paused, as
    /// after a bad key or a row of requests that were paid for in vain, its remaining requests come back unsent.
    ///
    /// The work runs in a task of its own, so a slow reader never makes a
    /// paid attempt time out; it only holds back new ones. The reader may use the client too. Dropping the stream
    /// cancels every call.
    ///
    /// # Panics
    ///
    /// If `requests` panics, the results of the requests before it are given first. Then this stream panics too.
    pub fn fetch_all<S>(
        &self,
        requests: S,
    ) -> impl Stream<Item = (usize, Result<Page, Error>)> + Send + Unpin + use<S>
    where
        S: Stream<Item: Into<Request> + Send> + Send + 'static,
    {
        let (reader, mut results) = mpsc::channel(UNREAD);
        let outlet = Arc::new(Outlet {
            reader,
            blocked: RwLock::new(()),
        });
        // The caller may not be in a runtime until it polls.
        let mut unstarted = Some(self.clone().work_through(requests.map(Into::into), outlet));
        let received = stream::poll_fn(move |context| {
            if let Some(work) = unstarted.take() {
                tokio::spawn(work);
            }
            results.poll_recv(context)
        });
        received.map(|item| match item {
            Ok((position, result)) => (position, without_hold(result)),
            Err(payload) => panic::resume_unwind(payload),
        })
    }

    async fn work_through(self, requests: impl Stream<Item = Request>, outlet: Arc<Outlet>) {
        let call = Call {
            bulk: true,
            caller: fastrand::u64(1..),
            since: Some(Instant::now()),
            gate: Some(outlet.clone()),
            ..Call::default()
        };
        let fetch = async |position, request: Request| {
            let result = self.fetch_with(&request, &call).await;
            outlet.deliver(Ok((position, result))).await;
        };
        let mut requests = pin!(AssertUnwindSafe(requests.enumerate()).catch_unwind());
        let mut calls = FuturesUnordered::new();
        let mut has_more = true;
        let mut input_panic = None;
        while has_more || !calls.is_empty() {
            tokio::select! {
                biased;
                () = outlet.reader.closed() => return,
                next = requests.next(), if has_more && calls.len() < READ_AHEAD => match next {
                    Some(Ok((position, request))) => calls.push(fetch(position, request)),
                    Some(Err(payload)) => input_panic = Some(payload),
                    None => has_more = false,
                },
                Some(()) = calls.next() => {}
            }
        }
        if let Some(payload) = input_panic {
            outlet.deliver(Err(payload)).await;
        }
    }
}
