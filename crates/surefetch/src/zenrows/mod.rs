//! The rest of the ZenRows API: usage, prepared domains, Batch and Crawl.
//!
//! These calls take no slot, and run through the client's one retry loop under their own rules. Statuses are plain
//! strings and unknown members are kept in `other`, since ZenRows may add to both.

pub mod batch;
pub mod crawl;
mod domains;
pub mod webhook;

use http::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use url::Url;

pub use domains::{Domain, DomainFailure};

use crate::client::{Errand, Lane};
use crate::provider::wire::{Json, Reading};
use crate::provider::zenrows::describe;
use crate::transport::{Answer, Outgoing};
use crate::{Client, Error, ErrorKind, Page, Provider};

const BATCH_BASE: &str = "https://async.api.zenrows.com/v1/";
/// 429s that waiting does not clear.
const LASTING_LIMITS: [&str; 2] = ["quota_exceeded", "too_many_crawls"];

/// The members of an answer that have no field of their own.
pub type Other = Map<String, Value>;

/// A client's ZenRows account. If that account has a base URL of its own, Batch calls go there too.
#[derive(Clone, Debug)]
pub struct Api {
    client: Client,
    lane: usize,
}

/// The account's plan and what it has used this period.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Credits used.
    pub usage_credits: Option<u64>,
    /// Credits allowed.
    pub credit_limit: Option<u64>,
    /// When the period ends, in RFC 3339.
    pub period_ends_at: Option<String>,
    /// The plan, as ZenRows describes it.
    pub plan: Value,
    /// Everything else.
    #[serde(flatten)]
    pub other: Other,
}

impl Usage {
    /// The plan's name.
    pub fn plan_name(&self) -> Option<&str> {
        self.plan["name"].as_str()
    }

    /// Credits left this period.
    pub fn credits_left(&self) -> Option<u64> {
        Some(self.credit_limit?.saturating_sub(self.usage_credits?))
    }

    /// How many requests may be in flight, and how many are.
    pub fn concurrency(&self) -> (Option<u64>, Option<u64>) {
        let concurrency = &self.plan["products"]["api"]["concurrency"];
        (concurrency["limit"].as_u64(), concurrency["usage"].as_u64())
    }
}

impl Api {
    /// Uses the client's first ZenRows account.
    pub fn new(client: &Client) -> Result<Api, Error> {
        let lane = client
            .0
            .lanes
            .iter()
            .find(|lane| lane.account.provider == Provider::ZENROWS);
        let lane = lane.ok_or_else(|| {
            Error::bad_option("this needs a ZenRows account; choose the provider zenrows")
        })?;
        Ok(Api::of(client, lane))
    }

    pub(crate) fn of(client: &Client, lane: &Lane) -> Api {
        let lane = client
            .0
            .lanes
            .iter()
            .position(|other| std::ptr::eq(other, lane))
            .expect("the lane is the client's");
        Api {
            client: client.clone(),
            lane,
        }
    }

    /// The plan, credits and concurrency. It is free.
    pub async fn usage(&self) -> Result<Usage, Error> {
        self.usage_as(Errand::Repeatable).await
    }

    /// The account's concurrency limit, if one try gets it.
    pub(crate) async fn cap(&self) -> Option<usize> {
        self.usage_as(Errand::Once)
            .await
            .ok()?
            .concurrency()
            .0?
            .try_into()
            .ok()
    }

    async fn usage_as(&self, errand: Errand) -> Result<Usage, Error> {
        self.json(
            self.request(Method::GET, &["subscriptions", "self", "details"])?,
            errand,
        )
        .await
    }

    /// Batch: lists of URLs that ZenRows fetches by itself.
    pub fn batch(&self) -> batch::Batch<'_> {
        batch::Batch(self)
    }

    /// Crawl: a site explored from one URL.
    pub fn crawl(&self) -> crawl::Crawls<'_> {
        crawl::Crawls(self)
    }

    /// A digest of this account and `content`, to name a local record of a submission without holding the key.
    pub fn fingerprint(&self, content: &impl Serialize) -> String {
        let text = serde_json::to_vec(&(self.lane().endpoint.as_str(), self.lane().key(), content));
        let digest = Sha256::digest(text.expect("a submission is plain data"));
        hex::encode(&digest[..16])
    }

    fn lane(&self) -> &Lane {
        &self.client.0.lanes[self.lane]
    }

    fn batch_base(&self) -> Url {
        let endpoint = &self.lane().endpoint;
        let is_usual = endpoint.as_str() == Provider::ZENROWS.0.base_url;
        if is_usual {
            BATCH_BASE.parse().expect("a valid URL")
        } else {
            endpoint.clone()
        }
    }

    fn request(&self, method: Method, path: &[&str]) -> Result<Outgoing, Error> {
        self.request_to(self.lane().endpoint.clone(), method, path)
    }

    fn request_to(&self, mut url: Url, method: Method, path: &[&str]) -> Result<Outgoing, Error> {
        // An empty segment would turn a call on one thing into a call on all of them.
        if path
            .iter()
            .any(|segment| segment.trim().trim_matches('.').is_empty())
        {
            return Err(Error::bad_option("the id or domain is empty; name one"));
        }
        url.path_segments_mut()
            .expect("an http URL has a path")
            .pop_if_empty()
            .extend(path);
        Outgoing::new(method, url).secret("x-api-key", self.lane().key())
    }

    /// Follows a link from an answer. The key goes along only for a path on the API's own origin.
    async fn follow(&self, base: &Url, link: &str) -> Result<Page, Error> {
        let url = base
            .join(link)
            .map_err(|cause| unexpected(&format!("a link that is not valid: {cause}")))?;
        // A presigned link carries its signature in the query.
        if url.origin() == base.origin()
            && url.query().is_none()
            && url.path().starts_with(base.path())
        {
            let outgoing =
                Outgoing::new(Method::GET, url).secret("x-api-key", self.lane().key())?;
            return self.send(outgoing, Errand::Repeatable).await;
        }
        let read = crate::client::read_download;
        self.client
            .0
            .errand(
                self.lane(),
                Outgoing::new(Method::GET, url),
                Errand::Repeatable,
                &read,
            )
            .await
    }

    async fn send(&self, outgoing: Outgoing, errand: Errand) -> Result<Page, Error> {
        let creates_crawl =
            outgoing.method == Method::POST && outgoing.url.path().ends_with("/crawls");
        self.client
            .0
            .errand(self.lane(), outgoing, errand, &|answer| {
                read(answer, creates_crawl)
            })
            .await
    }

    async fn json<T: DeserializeOwned>(
        &self,
        outgoing: Outgoing,
        errand: Errand,
    ) -> Result<T, Error> {
        serde_json::from_slice(&self.send(outgoing, errand).await?.body.bytes)
            .map_err(|cause| unexpected(&cause.to_string()))
    }

    /// Every item of a listing. A short page is not its end; only a missing cursor is.
    ///
    /// `is_live` sees each page, and says whether an empty one means "nothing yet" in a listing that never ends.
    async fn list<T: DeserializeOwned>(
        &self,
        first: Outgoing,
        member: &str,
        is_live: impl Fn(&Value) -> bool,
    ) -> Result<Vec<T>, Error> {
        let (mut all, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let outgoing = cursor.iter().fold(first.clone(), |outgoing, cursor| {
                outgoing.query("cursor", cursor)
            });
            let mut page: Value = self.json(outgoing, Errand::Repeatable).await?;
            let items = page.get_mut(member).map(Value::take).unwrap_or_default();
            let items: Option<Vec<T>> =
                serde_json::from_value(items).map_err(|cause| unexpected(&cause.to_string()))?;
            let before = all.len();
            all.extend(items.into_iter().flatten());
            let next = page["next_cursor"]
                .as_str()
                .filter(|next| !next.is_empty())
                .map(String::from);
            if next.is_none() || next == cursor || (all.len() == before && is_live(&page)) {
                return Ok(all);
            }
            cursor = next;
        }
    }
}

impl Outgoing {
    fn query(mut self, name: &str, value: &str) -> Outgoing {
        self.url.query_pairs_mut().append_pair(name, value);
        self
    }

    fn idempotent(self, key: &str) -> Result<Outgoing, Error> {
        if key.is_empty() || key.len() > 128 {
            return Err(Error::bad_option(
                "an idempotency key has 1 to 128 characters",
            ));
        }
        self.secret("idempotency-key", key)
    }
}

fn read(answer: &Answer, creates_crawl: bool) -> Reading {
    let mut reading = Reading::of(answer);
    reading.page.receipt.request_id = answer.header("x-request-id").map(Into::into);
    if answer.is_success() {
        return reading;
    }
    let problem = Json::parse(&answer.body);
    let code = problem.text("code").unwrap_or_default();
    let fail = |kind| describe(kind, answer, &problem);
    reading.failure = Some(match answer.status {
        401..=403 => fail(ErrorKind::Account),
        404 => fail(ErrorKind::Request).advise(
            "check the id or the domain: this account has no such thing, or it was deleted",
        ),
        409 if code == "idempotency_request_in_flight" => fail(ErrorKind::Service).again(),
        429 if creates_crawl || LASTING_LIMITS.contains(&code.as_str()) => fail(ErrorKind::Account)
            .advise("the account is at a limit; let a running job end, or stop one"),
        429 | 502..=504 => fail(ErrorKind::Service).again(),
        500.. => fail(ErrorKind::Service),
        _ => match problem.get::<Vec<Value>>("invalid_tasks").as_deref() {
            Some([first, ..]) => fail(ErrorKind::Request)
                .advise(&format!("task {} is {}", first["index"], first["reason"])),
            _ => fail(ErrorKind::Request),
        },
    });
    reading
}

fn unexpected(what: &str) -> Error {
    Error::new(
        ErrorKind::Service,
        "UNREADABLE_ANSWER",
        format!("ZenRows sent an answer that cannot be read: {what}"),
    )
}
