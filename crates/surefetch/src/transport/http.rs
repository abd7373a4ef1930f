//! The built-in transport, and the only user of reqwest.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::future::BoxFuture;
use http::Method;
use reqwest::{Certificate, ClientBuilder, Proxy, redirect};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::guard::{self, Reach};
use super::message::{Answer, Delivery, Outgoing, Transport};
use crate::error::{Error, ErrorKind, Retry};
use crate::money::Billing;
use crate::phrase;
use crate::phrase::Setting;

/// Below any usual server's keep-alive, so that a request rarely races the close of an idle connection.
const IDLE_CONNECTION: Duration = Duration::from_secs(1);
const MOST_REDIRECTS: usize = 10;

/// Who a transport talks to.
pub(crate) enum Peer<'a> {
    /// A provider's API at this base URL.
    Provider(&'a Url),
    /// The sites themselves.
    Sites(&'a Reach),
}

#[derive(Clone, Debug)]
pub(crate) struct HttpOptions {
    pub max_body: usize,
    pub proxy: Option<SecretString>,
    /// Each holds one or more certificates as PEM.
    pub root_certificates: Vec<Bytes>,
}

pub(crate) struct Http {
    client: reqwest::Client,
    reach: Reach,
    max_body: usize,
}

impl Http {
    pub fn new(
        peer: Peer<'_>,
        connect_timeout: Duration,
        options: &HttpOptions,
    ) -> Result<Http, Error> {
        Http::with_builder(reqwest::Client::builder(), peer, connect_timeout, options)
    }

    /// Tests give the builder names of their own to resolve.
    pub(crate) fn with_builder(
        builder: ClientBuilder,
        peer: Peer<'_>,
        connect_timeout: Duration,
        options: &HttpOptions,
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
            .connect_timeout(connect_timeout)
            .tls_certs_merge(root_certificates(options)?);
        if let Some(url) = &options.proxy {
            // The cause is left out, since it may repeat a password.
            let bad =
                |_| Error::bad_option(phrase![Setting("proxy"), " must be an http or https URL"]);
            builder = builder.proxy(Proxy::all(url.expose_secret()).map_err(bad)?);
        }
        let mut reach = Reach::Anywhere;
        match peer {
            Peer::Provider(base) => builder = to_provider(builder, base),
            Peer::Sites(allowed) => {
                builder = to_sites(builder, allowed);
                reach = allowed.clone();
            }
        }
        let client = builder.build().map_err(|error| {
            Error::unsent(
                ErrorKind::Network,
                "TLS",
                format!("cannot set up TLS: {}", root_cause(&error)),
            )
            .with_hint("install your system's CA certificates")
            .with_source(error)
        })?;
        Ok(Http {
            client,
            reach,
            max_body: options.max_body,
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
        if expected > self.max_body {
            return Err(self.too_large());
        }
        let mut body = BytesMut::with_capacity(expected);
        while let Some(chunk) = response.chunk().await.map_err(classify)? {
            if body.len() + chunk.len() > self.max_body {
                return Err(self.too_large());
            }
            body.extend_from_slice(&chunk);
        }
        answer.body = body.freeze();
        Ok(())
    }

    fn too_large(&self) -> Error {
        let why = format!("the answer is larger than {} bytes", self.max_body);
        Error::new(ErrorKind::Target, Billing::Unknown, "BODY_TOO_LARGE", why).with_hint(phrase![
            "raise ",
            Setting("max_body"),
            " to keep it"
        ])
    }
}

impl Transport for Http {
    fn send<'a>(&'a self, outgoing: &'a Outgoing, timeout: Duration) -> BoxFuture<'a, Delivery> {
        Box::pin(async move {
            let mut head = None;
            match tokio::time::timeout(timeout, self.exchange(outgoing, &mut head)).await {
                Ok(Ok(())) => Delivery::Answered(head.unwrap_or_default()),
                Ok(Err(error)) if error.is_free() => Delivery::NotSent(error),
                Ok(Err(error)) => Delivery::Lost(error, head),
                Err(_) => Delivery::timed_out(timeout, head),
            }
        })
    }
}

fn root_certificates(options: &HttpOptions) -> Result<Vec<Certificate>, Error> {
    let mut roots = Vec::new();
    for pem in &options.root_certificates {
        let found = Certificate::from_pem_bundle(pem).unwrap_or_default();
        if found.is_empty() {
            return Err(Error::bad_option(phrase![
                Setting("root_certificate"),
                " holds no certificate in PEM form"
            ]));
        }
        roots.extend(found);
    }
    Ok(roots)
}

fn to_provider(builder: ClientBuilder, base: &Url) -> ClientBuilder {
    // A redirect is a resend, and would carry the key along.
    let mut builder = builder.redirect(redirect::Policy::none());
    if guard::is_loopback(base) {
        builder = builder.no_proxy();
        if base.scheme() == "http" {
            // Loading the system's roots takes longer than a local request, and they may be missing.
            builder = builder.tls_certs_only([]);
        }
    }
    builder
}

fn to_sites(builder: ClientBuilder, reach: &Reach) -> ClientBuilder {
    let builder = builder.redirect(redirects_within(reach.clone()));
    if *reach == Reach::Anywhere {
        return builder;
    }
    // A proxy would resolve names where the guard cannot see.
    builder
        .no_proxy()
        .dns_resolver(guard::Resolver(reach.clone()))
}

fn redirects_within(reach: Reach) -> redirect::Policy {
    redirect::Policy::custom(move |attempt| match reach.check_url(attempt.url()) {
        Err(refusal) => attempt.error(refusal),
        Ok(()) if attempt.previous().len() > MOST_REDIRECTS => {
            let why = format!("the site redirected more than {MOST_REDIRECTS} times");
            attempt.error(
                Error::new(ErrorKind::Target, Billing::Free, "TOO_MANY_REDIRECTS", why).blocked(),
            )
        }
        Ok(()) => attempt.follow(),
    })
}

/// Only a failure to connect or to build the request proves that nothing was sent.
fn classify(error: reqwest::Error) -> Error {
    // reqwest's errors print the URL, and with it the key.
    let error = error.without_url();
    if let Some(ours) = causes(&error).find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    let cause = root_cause(&error);
    let classified = if error.is_builder() {
        Error::unsent(
            ErrorKind::Request,
            "BAD_REQUEST",
            format!("the request cannot be sent: {cause}"),
        )
    } else if !error.is_connect() {
        let why = format!("the connection broke after the request was sent: {cause}");
        Error::new(
            ErrorKind::Unconfirmed,
            Billing::Unknown,
            "CONNECTION_LOST",
            why,
        )
    } else if is_tls_failure(&error) {
        Error::unsent(ErrorKind::Network, "TLS", format!("TLS failed: {cause}"))
            .with_hint("check the address and its certificate")
    } else {
        let failure = Error::unsent(
            ErrorKind::Network,
            "CONNECT",
            format!("could not connect: {cause}"),
        );
        let failure = failure.with_retry(Retry::Now);
        if error.is_timeout() {
            failure.timed_out()
        } else {
            failure
        }
    };
    classified.with_source(error)
}

fn is_tls_failure(error: &reqwest::Error) -> bool {
    let mut io_errors = causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>());
    io_errors.any(|cause| cause.kind() == io::ErrorKind::InvalidData)
}

/// Every cause. `io::Error` skips the error that it wraps when asked for its source, so that is asked for by name.
fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(error.source(), |error| {
        match error.downcast_ref::<io::Error>() {
            Some(io) => io.get_ref().map(|inner| inner as _),
            None => (*error).source(),
        }
    })
}

fn root_cause(error: &reqwest::Error) -> String {
    match causes(error).last() {
        Some(cause) => cause.to_string(),
        None => error.to_string(),
    }
}
