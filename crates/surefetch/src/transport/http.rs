//! The built-in transport, and the only user of reqwest.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use http::header::{ACCEPT, ACCEPT_ENCODING};
use http::{HeaderMap, HeaderValue, Method};
use reqwest::{Certificate, ClientBuilder, Proxy, redirect};
use secrecy::{ExposeSecret, SecretString};
use tokio::io::AsyncBufReadExt;
use tokio::time::{Instant, sleep_until};
use tokio_util::io::StreamReader;
use url::Url;

use super::cookies;
use super::decode::{decoded, take_codings};
use super::guard::{self, Reach};
use super::message::{Answer, Delivery, Outgoing, Transport};
use crate::error::{Error, ErrorKind, Retry};
use crate::money::Billing;
use crate::phrase;
use crate::phrase::Setting;

/// Below any usual server's keep-alive, so that a request rarely races the close of an idle connection.
const IDLE_CONNECTION: Duration = Duration::from_secs(1);
/// A timer that is later than this shows that the process was not running.
const OVERSLEPT: Duration = Duration::from_millis(100);
/// `EMFILE` and `ENFILE`, which have the same numbers on every Unix.
const OUT_OF_FILES: [i32; 2] = [24, 23];
const BROWSERS_ACCEPT: &str = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8";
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
            .no_gzip()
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
        request = request.headers(headers_of(outgoing));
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
        outgoing.wait_for_room(expected).await;
        let codings = take_codings(&mut answer.headers);
        let chunks = StreamReader::new(response.bytes_stream().map_err(io::Error::other));
        let mut reader = decoded(Box::pin(chunks), &codings)
            .await
            .map_err(cut_short)?;
        let mut body = BytesMut::with_capacity(expected);
        while let chunk @ [_, ..] = reader.fill_buf().await.map_err(cut_short)? {
            let size = chunk.len();
            if body.len() + size > self.max_body {
                return Err(self.too_large());
            }
            outgoing.wait_for_room(body.len() + size).await;
            body.extend_from_slice(chunk);
            reader.consume(size);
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
            let exchanged = tokio::select! {
             biased;
             exchanged = cookies::with_empty_jar(self.exchange(outgoing, &mut head)) => Some(exchanged),
             () = run_out(timeout, outgoing) => None,
            };
            match exchanged {
                Some(Ok(())) => Delivery::Answered(head.unwrap_or_default()),
                Some(Err(error)) if error.is_free() => Delivery::NotSent(error),
                Some(Err(error)) => Delivery::Lost(error, head),
                None => Delivery::timed_out(timeout, head),
            }
        })
    }
}

fn headers_of(outgoing: &Outgoing) -> HeaderMap {
    let mut headers = outgoing.headers.clone();
    if outgoing.relays_headers {
        // reqwest fills an empty `Accept` with `*/*`, which would give the provider's browser away.
        headers
            .entry(ACCEPT)
            .or_insert(HeaderValue::from_static(BROWSERS_ACCEPT));
    } else {
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    }
    headers
}

/// Ends when the provider has had this long. Time in which we were not reading does not count: the process was
/// asleep, or there was no room for the body.
async fn run_out(timeout: Duration, outgoing: &Outgoing) {
    let mut end = Instant::now() + timeout;
    let mut made_up_for = Duration::ZERO;
    loop {
        sleep_until(end).await;
        let overslept = end.elapsed();
        let (waited, is_waiting) = outgoing
            .room
            .as_ref()
            .map(|room| room.waited())
            .unwrap_or_default();
        let mut more = waited - made_up_for;
        made_up_for = waited;
        if is_waiting || overslept > OVERSLEPT {
            more += overslept.max(OVERSLEPT).min(timeout);
        }
        if more.is_zero() {
            return;
        }
        end = Instant::now() + more;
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
    let builder = builder
        .redirect(redirects_within(reach.clone()))
        .cookie_provider(cookies::store());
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
    } else if is_out_of_files(&error) {
        Error::unsent(
            ErrorKind::Network,
            "OUT_OF_FILES",
            format!("could not connect: {cause}"),
        )
        .with_hint("raise `ulimit -n`")
        .busy()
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

fn cut_short(error: io::Error) -> Error {
    match error.downcast() {
        Ok(broken) => classify(broken),
        Err(cause) => Error::new(
            ErrorKind::Unconfirmed,
            Billing::Unknown,
            "CONNECTION_LOST",
            format!("the answer's body cannot be decoded: {cause}"),
        )
        .with_source(cause),
    }
}

fn is_out_of_files(error: &reqwest::Error) -> bool {
    let mut codes =
        causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    cfg!(unix) && codes.any(|code| OUT_OF_FILES.contains(&code))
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
