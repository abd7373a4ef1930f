//! What both protocols share: letting a caller in, and fetching for it.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use surefetch::{Call, Error, ErrorKind, Page, Request};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::metrics::Metrics;
use super::token::Token;
use super::uploads::Uploads;
use crate::answer::{Answer, set_header, with_verdict};
use crate::detached::{Detached, Reuse};
use crate::refusal;
use crate::stash::Stashed;

/// Names a caller, where its address and user agent do not tell it from others.
pub(super) const CALLER_HEADER: &str = "x-surefetch-caller";

pub(super) struct Service {
    pub calls: Detached,
    pub token: Token,
    pub metrics: Metrics,
    places: Semaphore,
    uploads: Uploads,
    callers: RandomState,
}

impl Service {
    pub fn new(calls: Detached, token: Token, max_queue: usize) -> Service {
        Service {
            metrics: Metrics::new(&calls.client),
            calls,
            token,
            places: Semaphore::new(max_queue),
            uploads: Uploads::new(),
            callers: RandomState::new(),
        }
    }

    /// Lets a caller in, and only then reads its body. The permit is its place in the queue.
    pub async fn admit(
        &self,
        key: Option<&str>,
        body: Body,
    ) -> Result<(SemaphorePermit<'_>, Bytes), Error> {
        if !self.token.matches(key.unwrap_or_default()) {
            let code = if key.is_some() { "AUTH003" } else { "AUTH001" };
            return Err(Error::unsent(
                ErrorKind::Account,
                code,
                "the gateway's key is missing or wrong",
            ));
        }
        let Ok(place) = self.places.try_acquire() else {
            let full = Error::unsent(
                ErrorKind::Service,
                refusal::QUEUE_FULL,
                "the gateway's queue is full",
            );
            return Err(full.with_hint("nothing was sent, so try again soon"));
        };
        Ok((place, self.uploads.read(body).await?))
    }

    /// Fetches, and has `respond` word the result.
    pub async fn fetch(
        &self,
        request: Request,
        from: SocketAddr,
        headers: &HeaderMap,
        respond: impl FnOnce(Result<Page, Error>) -> Answer,
    ) -> Response {
        let caller_name = headers.get(CALLER_HEADER).or(headers.get("user-agent"));
        let host = self.metrics.host(&request.url);
        let mut call = Call::default();
        call.bulk = true;
        call.caller = self.callers.hash_one((from.ip(), caller_name));
        call.observer = Some(host.clone());
        let is_checked = request.is_get();
        let delivery = self.calls.fetch(request, call, Reuse::Undelivered).await;
        let result = delivery.open();
        host.count_call(result.as_ref());
        self.send(with_verdict(result, &delivery, is_checked, respond))
    }

    /// A caller may be slow to read, so what it has yet to read counts against the stash's memory.
    pub fn send(
        &self,
        Answer {
            status,
            mut headers,
            body,
        }: Answer,
    ) -> Response {
        // A page opened in a browser must not run scripts on the gateway's origin, where its URL holds the key.
        set_header(&mut headers, "content-security-policy", Some("sandbox"));
        set_header(&mut headers, "referrer-policy", Some("no-referrer"));
        if status == StatusCode::UNAUTHORIZED {
            set_header(&mut headers, "connection", Some("close"));
        }
        let body = match self.calls.stash.put(body) {
            Stashed::Memory(bytes) => Body::from(bytes),
            on_disk => {
                set_header(&mut headers, "content-length", Some(on_disk.size()));
                Body::from_stream(on_disk.into_stream())
            }
        };
        (status, headers, body).into_response()
    }
}
