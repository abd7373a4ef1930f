//! The only user of reqwest. It turns one try into "not sent", "perhaps sent" or "answered".

mod guard;
#[cfg(test)]
mod tests;

use std::error::Error as _;
use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::future::BoxFuture;
use http::{HeaderMap, Method};
use reqwest::{ClientBuilder, redirect};
use url::Url;

pub use guard::Reach;

use crate::{Error, ErrorKind};

/// Below any usual server's keep-alive, so that a request rarely races the close of an idle connection.
const IDLE_CONNECTION: Duration = Duration::from_secs(1);
const MOST_REDIRECTS: usize = 10;

/// A request as it goes on the wire. It may hold a key, so it has no `Debug`.
#[derive(Clone)]
pub(crate) struct Outgoing {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Outgoing {
    pub fn new(method: Method, url: Url) -> Outgoing {
        Outgoing {
            method,
            url,
            headers: HeaderMap::new(),
            body: Bytes::new(),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Where a direct fetch ended up, if it was redirected.
    pub redirected_to: Option<String>,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .get(name)
            .and_then(|value| str::from_utf8(value.as_bytes()).ok())
            .map(str::trim)
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

pub(crate) enum Delivery {
    NotSent(Error),
    /// The request may have been served. If the answer's head came, it may say what was charged.
    Lost(Error, Option<Answer>),
    Answered(Answer),
}

/// The seam at which policy tests replace the network, so that they can run on paused time.
pub(crate) trait Transport: Send + Sync {
    fn send<'a>(&'a self, outgoing: &'a Outgoing, timeout: Duration) -> BoxFuture<'a, Delivery>;
}

/// Who a transport talks to.
pub(crate) enum Peer<'a> {
    /// A provider's API at this base URL.
    Provider(&'a Url),
    /// The sites themselves.
    Sites(&'a Reach),
}

pub(crate) struct Http {
    client: reqwest::Client,
    reach: Reach,
    max_body: usize,
}

impl Http {
    pub fn new(peer: Peer<'_>, connect_timeout: Duration, max_body: usize) -> Result<Http, Error> {
        Http::on(reqwest::Client::builder(), peer, connect_timeout, max_body)
    }

    /// Tests give the builder names of their own.
    fn on(
        builder: ClientBuilder,
        peer: Peer<'_>,
        connect_timeout: Duration,
        max_body: usize,
    ) -> Result<Http, Error> {
        // HTTP/2 would queue requests unseen, resend some, and put all in doubt when one connection breaks.
        let mut builder = builder
            .retry(reqwest::retry::never())
            .http1_only()
            .referer(false)
            .gzip(true)
            .no_brotli()
            .no_zstd()
            .no_deflate()
            .pool_idle_timeout(IDLE_CONNECTION)
            .connect_timeout(connect_timeout);
        let reach = match peer {
            Peer::Provider(base) => {
                // A redirect is a resend, and would carry the key along.
                builder = builder.redirect(redirect::Policy::none());
                if guard::is_loopback(base) {
                    builder = builder.no_proxy();
                    if base.scheme() == "http" {
                        // Loading the system's roots takes longer than a local request, and they may be missing.
                        builder = builder.tls_certs_only([]);
                    }
                }
                Reach::Anywhere
            }
            Peer::Sites(reach) => {
                builder = builder.redirect(redirects_within(reach.clone()));
                if *reach != Reach::Anywhere {
                    // A proxy would resolve names where the guard cannot see.
                    builder = builder
                        .no_proxy()
                        .dns_resolver(guard::Resolver(reach.clone()));
                }
                reach.clone()
            }
        };
        let client = builder.build().map_err(|error| {
            let why = format!(
                "cannot set up TLS: {}; install your system's CA certificates",
                cause(&error)
            );
            Error::new(ErrorKind::Network, "TLS", why)
        })?;
        Ok(Http {
            client,
            reach,
            max_body,
        })
    }

    /// The head is stored as soon as it comes, so that a failing body does not lose the charge.
    async fn exchange(&self, outgoing: &Outgoing, head: &mut Option<Answer>) -> Result<(), Error> {
        self.reach.check_url(&outgoing.url)?;
        let mut request = self
            .client
            .request(outgoing.method.clone(), outgoing.url.clone());
        request = request.headers(outgoing.headers.clone());
        if !outgoing.body.is_empty() {
            request = request.body(outgoing.body.clone());
        } else if matches!(outgoing.method, Method::POST | Method::PUT | Method::PATCH) {
            request = request.header(http::header::CONTENT_LENGTH, 0);
        }
        let mut response = request.send().await.map_err(classify)?;
        let expected = response
            .content_length()
            .unwrap_or(0)
            .try_into()
            .unwrap_or(usize::MAX);
        let answer = head.insert(Answer {
            status: response.status().as_u16(),
            redirected_to: (*response.url() != outgoing.url).then(|| response.url().to_string()),
            headers: std::mem::take(response.headers_mut()),
            body: Bytes::new(),
        });
        let too_large = || {
            let why = format!(
                "the answer is larger than {} bytes; raise `max_body` to keep it",
                self.max_body
            );
            Error::new(ErrorKind::Target, "BODY_TOO_LARGE", why).charged()
        };
        if expected > self.max_body {
            return Err(too_large());
        }
        let mut body = BytesMut::with_capacity(expected);
        while let Some(chunk) = response.chunk().await.map_err(classify)? {
            if body.len() + chunk.len() > self.max_body {
                return Err(too_large());
            }
            body.extend_from_slice(&chunk);
        }
        answer.body = body.freeze();
        Ok(())
    }
}

impl Transport for Http {
    fn send<'a>(&'a self, outgoing: &'a Outgoing, timeout: Duration) -> BoxFuture<'a, Delivery> {
        Box::pin(async move {
            let mut head = None;
            let ended = tokio::time::timeout(timeout, self.exchange(outgoing, &mut head)).await;
            match ended.unwrap_or_else(|_| Err(timed_out(timeout))) {
                Ok(()) => Delivery::Answered(head.unwrap_or_default()),
                Err(error) if error.is_free() => Delivery::NotSent(error),
                Err(error) => Delivery::Lost(error, head),
            }
        })
    }
}

pub(crate) fn timed_out(timeout: Duration) -> Error {
    let why = format!("no whole answer came within {:.1} s", timeout.as_secs_f64());
    Error::new(ErrorKind::Unconfirmed, "TIMEOUT", why)
        .charged()
        .timed_out()
}

fn redirects_within(reach: Reach) -> redirect::Policy {
    redirect::Policy::custom(move |attempt| match reach.check_url(attempt.url()) {
        Err(refusal) => attempt.error(refusal),
        Ok(()) if attempt.previous().len() > MOST_REDIRECTS => {
            let why = format!("the site redirected more than {MOST_REDIRECTS} times");
            attempt.error(Error::new(ErrorKind::Target, "TOO_MANY_REDIRECTS", why).blocked())
        }
        Ok(()) => attempt.follow(),
    })
}

/// Only a failure to connect or to build the request proves that nothing was sent.
fn classify(error: reqwest::Error) -> Error {
    // reqwest's errors print the URL, and with it the key.
    let error = error.without_url();
    if let Some(ours) = chain(&error).find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    let cause = cause(&error);
    if error.is_builder() {
        Error::new(
            ErrorKind::Request,
            "BAD_REQUEST",
            format!("the request cannot be sent: {cause}"),
        )
    } else if !error.is_connect() {
        let why = format!("the connection broke after the request was sent: {cause}");
        Error::new(ErrorKind::Unconfirmed, "CONNECTION_LOST", why).charged()
    } else if chain(&error)
        .filter_map(|e| e.downcast_ref::<io::Error>())
        .any(|e| e.kind() == io::ErrorKind::InvalidData)
    {
        Error::new(
            ErrorKind::Network,
            "TLS",
            format!("TLS failed: {cause}; check the address and its certificate"),
        )
    } else {
        let failure = Error::new(
            ErrorKind::Network,
            "CONNECT",
            format!("could not connect: {cause}"),
        )
        .again();
        if error.is_timeout() {
            failure.timed_out()
        } else {
            failure
        }
    }
}

/// Every cause. `io::Error` skips the error that it wraps when asked for its source, so that is asked for by name.
fn chain(error: &reqwest::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(error.source(), |error| {
        match error.downcast_ref::<io::Error>() {
            Some(io) => io.get_ref().map(|inner| inner as _),
            None => (*error).source(),
        }
    })
}

fn cause(error: &reqwest::Error) -> String {
    chain(error)
        .last()
        .map_or_else(|| error.to_string(), ToString::to_string)
}
