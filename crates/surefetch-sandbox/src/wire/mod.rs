//! Each provider's wire format, on that provider's usual path.

mod enveloped;
mod raw;
mod unpriced;
pub(crate) mod zenrows;

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, post};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::Value;

use crate::Step;
use crate::account::{Account, Outcome, Served};
use crate::shops::Setup;

pub(crate) type Params = HashMap<String, String>;
type AccountState = axum::extract::State<Arc<Account>>;

static BOMB: LazyLock<Bytes> = LazyLock::new(|| {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(
        io::repeat(b'a').take(60_000_000),
        flate2::Compression::default(),
    )
    .read_to_end(&mut packed)
    .expect("it reads from memory");
    packed.into()
});

pub(crate) fn routes() -> Router<Arc<Account>> {
    Router::new()
        .route("/v1/", any(zenrows::fetch))
        .route("/v1", any(zenrows::fetch))
        .route("/v1/fetch", post(enveloped::web_bypass))
        .route("/api/v1/", any(raw::scrapingbee))
        .route("/", any(raw::scraperapi))
        .route("/v2/scrape", post(enveloped::firecrawl))
        .route("/v1/extract", post(enveloped::zyte))
        .route("/request", post(unpriced::brightdata))
        .route("/v1/queries", post(unpriced::oxylabs))
        .route("/scrape", any(enveloped::scrapfly))
}

/// A response being put together.
pub(crate) struct Reply {
    status: u16,
    headers: HeaderMap,
    body: Bytes,
}

impl Reply {
    pub fn new(status: u16, content_type: &str, body: impl Into<Bytes>) -> Reply {
        Reply {
            status,
            headers: HeaderMap::new(),
            body: body.into(),
        }
        .header("content-type", content_type)
    }

    pub fn json(status: u16, body: &Value) -> Reply {
        Reply::new(status, "application/json", body.to_string())
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Reply {
        self.headers.extend(
            HeaderValue::try_from(value.to_string())
                .map(|value| (Some(name.parse().expect("a valid name")), value)),
        );
        self
    }

    pub fn maybe(self, name: &'static str, value: Option<impl ToString>) -> Reply {
        match value {
            Some(value) => self.header(name, value),
            None => self,
        }
    }

    /// Adds the faults that are the same in every format.
    fn send(self, served: &Served) -> Response {
        let Outcome::Met(step) = served.outcome else {
            return self.into_response();
        };
        let pause = || tokio::time::sleep(Duration::from_millis(50));
        let start = stream::iter([Ok(self.body.slice(..self.body.len() / 2))]);
        let body = match step {
            Step::Status(_, wait) => return self.maybe("retry-after", wait).into_response(),
            Step::Firewall => {
                return Reply::new(403, "text/html", "<html><h1>403 Forbidden</h1></html>")
                    .into_response();
            }
            Step::Bomb => {
                return Reply {
                    body: BOMB.clone(),
                    ..self
                }
                .header("content-encoding", "gzip")
                .into_response();
            }
            Step::Reset => {
                Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::other("reset"))]))
            }
            Step::Drop => Body::from_stream(
                start.chain(stream::once(pause()).map(|()| Err(io::Error::other("dropped")))),
            ),
            Step::Hang => Body::from_stream(
                start.chain(
                    stream::repeat(())
                        .then(move |()| pause())
                        .map(|()| Ok(" ".into())),
                ),
            ),
            Step::Flood => Body::from_stream(start.chain(stream::repeat_with(|| {
                Ok(Bytes::from_static(&[b' '; 65536]))
            }))),
            _ => return self.into_response(),
        };
        self.into_response().map(|_| body)
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        (
            StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY),
            self.headers,
            Body::from(self.body),
        )
            .into_response()
    }
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    header(headers, "authorization")?.strip_prefix("Bearer ")
}

/// The user and the password.
fn basic(headers: &HeaderMap) -> Option<(String, String)> {
    let pair = BASE64_STANDARD
        .decode(header(headers, "authorization")?.strip_prefix("Basic ")?)
        .ok()?;
    let (user, password) = str::from_utf8(&pair).ok()?.split_once(':')?;
    Some((user.into(), password.into()))
}

fn param<'a>(params: &'a Params, name: &str) -> &'a str {
    params.get(name).map_or("", String::as_str)
}

fn is_on(params: &Params, name: &str) -> bool {
    param(params, name).eq_ignore_ascii_case("true")
}

/// `prices` are for plain, rendered, premium and both.
fn setup(prices: [u64; 4], render: bool, premium: bool) -> Setup {
    Setup {
        render,
        premium,
        auto: false,
        prices,
    }
}
