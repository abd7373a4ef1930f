//! The same client for programs without an async runtime.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::runtime::{Builder, Runtime};

use crate::{Account, Error, ErrorKind, Page, Request, Spend};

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
            Error::new(
                ErrorKind::Network,
                "RUNTIME",
                format!("cannot start: {cause}"),
            )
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

    /// See [`crate::Client::fetch_all`].
    pub fn fetch_all<I>(
        &self,
        requests: I,
    ) -> impl Iterator<Item = (usize, Result<Page, Error>)> + use<I>
    where
        I: IntoIterator<Item: Into<Request> + Send, IntoIter: Send + 'static>,
    {
        let (runtime, mut results) = (
            self.runtime.clone(),
            self.inner.fetch_all(stream::iter(requests)),
        );
        std::iter::from_fn(move || runtime.block_on(results.next()))
    }

    /// See [`crate::Client::spend`].
    pub fn spend(&self) -> Vec<Spend> {
        self.inner.spend()
    }
}
