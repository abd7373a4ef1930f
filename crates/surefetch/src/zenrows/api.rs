//! Requests to the API, and its errors.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use http::Method;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use url::Url;

use crate::attempt::{Dispatcher, Resend, read_download};
use crate::client::Client;
use crate::error::{Error, ErrorKind, Retry};
use crate::money::Billing;
use crate::page::Page;
use crate::provider::builtin::zenrows::complaint;
use crate::provider::{Json, Provider, Reply};
use crate::route::Route;
use crate::transport::{Answer, Outgoing};

const BATCH_BASE: &str = "https://async.api.zenrows.com/v1/";
/// 429s that waiting does not clear.
const LASTING_LIMITS: [&str; 2] = ["quota_exceeded", "too_many_crawls"];
const LONGEST_IDEMPOTENCY_KEY: usize = 128;

/// The members of an answer that have no field of their own.
pub type Other = Map<String, Value>;

/// A client's ZenRows account. If that account has a base URL of its own, Batch calls go there too.
#[derive(Clone)]
pub struct Api {
    pub(super) route: Arc<Route>,
    pub(super) dispatcher: Arc<Dispatcher>,
    /// The idempotency keys of the work that already counts against the cap.
    pub(super) counted: Arc<Mutex<HashSet<String>>>,
}

impl Api {
    /// Uses the client's first ZenRows account.
    pub fn new(client: &Client) -> Result<Api, Error> {
        let Some(route) = client
            .routes
            .iter()
            .find(|route| route.account.provider == Provider::ZENROWS)
        else {
            return Err(Error::bad_option("this needs a ZenRows account")
                .with_hint("choose the provider zenrows"));
        };
        Ok(Api {
            route: route.clone(),
            dispatcher: client.dispatcher.clone(),
            counted: Arc::default(),
        })
    }

    /// A digest of this account and `content`, to name a local record of a submission without holding the key.
    pub fn fingerprint(&self, content: &impl Serialize) -> String {
        let text = serde_json::to_vec(&(self.route.url.as_str(), self.route.key(), content));
        let digest = Sha256::digest(text.expect("a submission is plain data"));
        hex::encode(&digest[..16])
    }

    pub(super) fn batch_base(&self) -> Url {
        let is_usual = self.route.url.as_str() == Provider::ZENROWS.protocol.base_url();
        if is_usual {
            BATCH_BASE.parse().expect("a valid URL")
        } else {
            self.route.url.clone()
        }
    }

    pub(super) fn request(&self, method: Method, path: &[&str]) -> Result<Outgoing, Error> {
        self.request_to(self.route.url.clone(), method, path)
    }

    pub(super) fn request_to(
        &self,
        mut url: Url,
        method: Method,
        path: &[&str],
    ) -> Result<Outgoing, Error> {
        // An empty segment would turn a call on one thing into a call on all of them.
        if path
            .iter()
            .any(|segment| segment.trim().trim_matches('.').is_empty())
        {
            return Err(Error::bad_option("the id or domain is empty").with_hint("name one"));
        }
        url.path_segments_mut()
            .expect("an http URL has a path")
            .pop_if_empty()
            .extend(path);
        Outgoing::new(method, url).secret("x-api-key", self.route.key())
    }

    /// Follows a link from an answer. The key goes along only for a path on the API's own origin.
    pub(super) async fn follow(&self, base: &Url, link: &str) -> Result<Page, Error> {
        let url = base.join(link).map_err(unreadable)?;
        // A presigned link carries its signature in the query.
        let is_own = url.origin() == base.origin()
            && url.query().is_none()
            && url.path().starts_with(base.path());
        let outgoing = Outgoing::new(Method::GET, url);
        if is_own {
            return self
                .send(
                    outgoing.secret("x-api-key", self.route.key())?,
                    Resend::Allowed,
                )
                .await;
        }
        self.dispatcher
            .call_api(&self.route, outgoing, Resend::Allowed, &read_download)
            .await
    }

    pub(super) async fn send(&self, outgoing: Outgoing, resend: Resend) -> Result<Page, Error> {
        let creates_crawl =
            outgoing.method == Method::POST && outgoing.url.path().ends_with("/crawls");
        self.dispatcher
            .call_api(&self.route, outgoing, resend, &|answer| {
                read(answer, creates_crawl)
            })
            .await
    }

    pub(super) async fn json<T: DeserializeOwned>(
        &self,
        outgoing: Outgoing,
        resend: Resend,
    ) -> Result<T, Error> {
        let answer = self.send(outgoing, resend).await?;
        serde_json::from_slice(&answer.body.bytes).map_err(unreadable)
    }

    /// Every item of a listing. A short page is not its end; only a missing cursor is.
    ///
    /// `is_live` sees each page, and says whether an empty one means "nothing yet" in a listing that never ends.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        first: Outgoing,
        member: &str,
        is_live: impl Fn(&Value) -> bool,
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        let mut cursor = String::new();
        let mut outgoing = first.clone();
        loop {
            let mut page: Value = self.json(outgoing, Resend::Allowed).await?;
            let items = page.get_mut(member).map(Value::take).unwrap_or_default();
            let items: Option<Vec<T>> = serde_json::from_value(items).map_err(unreadable)?;
            let items = items.unwrap_or_default();
            let has_caught_up = items.is_empty() && is_live(&page);
            all.extend(items);
            let next = page["next_cursor"].as_str().unwrap_or_default();
            if next.is_empty() || next == cursor || has_caught_up {
                return Ok(all);
            }
            cursor = next.into();
            outgoing = first.clone().query("cursor", next);
        }
    }
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Api")
            .field(&self.route.account.name)
            .finish()
    }
}

pub(super) fn with_idempotency_key(outgoing: Outgoing, key: &str) -> Result<Outgoing, Error> {
    if key.is_empty() || key.len() > LONGEST_IDEMPOTENCY_KEY {
        return Err(Error::bad_option(format!(
            "an idempotency key has 1 to {LONGEST_IDEMPOTENCY_KEY} characters"
        )));
    }
    outgoing.secret("idempotency-key", key)
}

fn read(answer: &Answer, creates_crawl: bool) -> Reply {
    let mut reply = Reply::of(answer);
    reply.page.receipt.request_id = answer.header("x-request-id").map(Into::into);
    if !answer.is_success() {
        reply.failure = Some(failure(answer, creates_crawl));
    }
    reply
}

fn failure(answer: &Answer, creates_crawl: bool) -> Error {
    let problem = Json::parse(&answer.body);
    let code = problem.text("code").unwrap_or_default();
    let free = |kind| complaint(answer, &problem).error(kind, Billing::Free);
    match answer.status {
        401..=403 => free(ErrorKind::Account),
        404 => {
            let hint =
                "check the id or the domain: this account has no such thing, or it was deleted";
            free(ErrorKind::Request).with_hint(hint)
        }
        409 if code == "idempotency_request_in_flight" => {
            free(ErrorKind::Service).with_retry(Retry::Now)
        }
        429 if creates_crawl || LASTING_LIMITS.contains(&code.as_str()) => {
            let hint = "the account is at a limit; let a running job end, or stop one";
            free(ErrorKind::Account).with_hint(hint)
        }
        429 | 502..=504 => free(ErrorKind::Service).with_retry(Retry::Now),
        500.. => free(ErrorKind::Service),
        _ => match problem.get::<Vec<Value>>("invalid_tasks").as_deref() {
            Some([first, ..]) => free(ErrorKind::Request)
                .with_hint(format!("task {} is {}", first["index"], first["reason"])),
            _ => free(ErrorKind::Request),
        },
    }
}

/// The call succeeded, so any work that it asked for may have started.
fn unreadable(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    let why = format!("ZenRows sent an answer that cannot be read: {cause}");
    Error::new(
        ErrorKind::Service,
        Billing::Unknown,
        "UNREADABLE_ANSWER",
        why,
    )
    .with_source(cause)
}
