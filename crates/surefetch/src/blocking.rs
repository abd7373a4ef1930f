//! The same client for programs without an async runtime.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;

use crate::error::{Error, ErrorKind};
use crate::money::Spend;
use crate::page::Page;
use crate::request::Request;
use crate::route::Account;

/// How many requests the input's thread may read ahead of the client.
const HANDED_OVER: usize = 64;

/// A [`crate::Client`] with a runtime of its own. Clones share both, and may be used from many threads.
///
/// Its methods panic if they are called from async code; use [`crate::Client`] there.
#[derive(Clone, Debug)]
pub struct Client {
    inner: crate::Client,
    runtime: Arc<Runtime>,
}

impl Client {
    /// A client with default options.
    pub fn new(account: Account) -> Result<Client, Error> {
        Client::wrap(crate::Client::new(account)?)
    }

    /// Wraps a client made by [`crate::Client::builder`].
    pub fn wrap(inner: crate::Client) -> Result<Client, Error> {
        // The worker notices between calls that the server closed an idle connection.
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build();
        let runtime = runtime.map_err(|cause| {
            Error::unsent(
                ErrorKind::Network,
                "RUNTIME",
                format!("cannot start: {cause}"),
            )
            .with_source(cause)
        })?;
        Ok(Client {
            inner,
            runtime: Arc::new(runtime),
        })
    }

    /// See [`crate::Client::fetch`].
    pub fn fetch(&self, request: impl Into<Request>) -> Result<Page, Error> {
        self.runtime.block_on(self.inner.fetch(request))
    }

    /// The same as [`Client::fetch`].
    pub fn get(&self, request: impl Into<Request>) -> Result<Page, Error> {
        self.fetch(request)
    }

    /// See [`crate::Client::extract`].
    pub fn extract(&self, request: impl Into<Request>) -> Result<Page, Error> {
        self.runtime.block_on(self.inner.extract(request))
    }

    /// See [`crate::Client::post`].
    pub fn post(&self, request: impl Into<Request>, body: impl Into<Bytes>) -> Result<Page, Error> {
        self.runtime.block_on(self.inner.post(request, body))
    }

    /// See [`crate::Client::put`].
    pub fn put(&self, request: impl Into<Request>, body: impl Into<Bytes>) -> Result<Page, Error> {
        self.runtime.block_on(self.inner.put(request, body))
    }

    /// See [`crate::Client::fetch_all`]. The requests are read on a thread of their own, so they may be slow to come.
    pub fn fetch_all<I>(
        &self,
        requests: I,
    ) -> impl Iterator<Item = (usize, Result<Page, Error>)> + use<I>
    where
        I: IntoIterator<Item: Into<Request> + Send, IntoIter: Send + 'static>,
    {
        let runtime = self.runtime.clone();
        let mut results = self.inner.fetch_all(read_on_thread(requests.into_iter()));
        std::iter::from_fn(move || runtime.block_on(results.next()))
    }

    /// See [`crate::Client::spend`].
    pub fn spend(&self) -> Vec<Spend> {
        self.inner.spend()
    }
}

/// The iterator's items as a stream that never blocks. If the iterator panics, so does the stream, in the same place.
fn read_on_thread(
    items: impl Iterator<Item: Into<Request>> + Send + 'static,
) -> impl Stream<Item = Request> + Send {
    let (sender, mut receiver) = mpsc::channel(HANDED_OVER);
    std::thread::spawn(move || {
        let reading = AssertUnwindSafe(|| {
            for item in items {
                if sender.blocking_send(Ok(item.into())).is_err() {
                    break;
                }
            }
        });
        if let Err(payload) = panic::catch_unwind(reading) {
            // Nobody is left to tell if the results were dropped.
            let _ = sender.blocking_send(Err(payload));
        }
    });
    let received = stream::poll_fn(move |context| receiver.poll_recv(context));
    received.map(|item| item.unwrap_or_else(|payload| panic::resume_unwind(payload)))
}
