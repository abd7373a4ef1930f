//! Many requests through one client, in bounded memory.

use std::pin::pin;
use std::sync::Arc;

use futures_util::stream::{self, FuturesUnordered, Stream, StreamExt};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::Instant;

use super::{Call, Client, Intent, Watcher};
use crate::{Error, Page, Request};

/// How many requests are read ahead. Fair shares hold among the hosts in this window.
const READ_AHEAD: usize = 4096;
/// How many finished pages may wait for the reader before nothing more is bought.
const UNREAD: usize = 64;

/// Holds new tries back while the reader lags.
struct Backpressure(Semaphore);

impl Watcher for Backpressure {
    fn sending(&self, _: Intent) -> futures_util::future::BoxFuture<'_, Result<(), Error>> {
        Box::pin(async {
            drop(self.0.acquire().await);
            Ok(())
        })
    }
}

impl Client {
    /// Fetches many pages and keeps every slot busy. Results come as they finish, each with its request's position.
    ///
    /// A busy account delays a request and never fails it. After a bad key, an empty balance or a ban, the remaining
    /// requests come back with that error, unsent. The work runs in a task of its own, so a slow reader never makes a
    /// paid try time out; it only holds back new ones. Dropping the stream cancels every call.
    pub fn fetch_all<S>(
        &self,
        requests: S,
    ) -> impl Stream<Item = (usize, Result<Page, Error>)> + Send + Unpin + use<S>
    where
        S: Stream<Item: Into<Request> + Send> + Send + 'static,
    {
        let (client, backpressure) = (self.clone(), Arc::new(Backpressure(Semaphore::new(1))));
        let call = Call {
            bulk: true,
            since: Some(Instant::now()),
            watcher: Some(backpressure.clone()),
            ..Call::default()
        };
        let (finished, mut results) = mpsc::channel(UNREAD);
        let work = async move {
            let mut requests = pin!(requests.enumerate().fuse());
            let mut calls = FuturesUnordered::new();
            let fetch = async |position, request: Request| {
                let result = client.fetch_with(&request, &call).await;
                if let Err(mpsc::error::TrySendError::Full(unsent)) =
                    finished.try_send((position, result))
                {
                    let _lagging = backpressure.0.acquire().await;
                    let _ = finished.send(unsent).await;
                }
            };
            loop {
                tokio::select! {
                    biased;
                    () = finished.closed() => break,
                    Some((position, request)) = requests.next(), if calls.len() < READ_AHEAD => {
                        calls.push(fetch(position, request.into()));
                    }
                    Some(()) = calls.next() => {}
                }
                if calls.is_empty() && requests.is_done() {
                    break;
                }
            }
        };
        let mut unstarted = Some(work);
        stream::poll_fn(move |context| {
            unstarted.take().map(tokio::spawn);
            results.poll_recv(context)
        })
    }
}
