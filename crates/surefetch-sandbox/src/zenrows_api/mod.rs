//! The rest of the ZenRows API: usage, prepared domains, Batch and Crawl.

mod batch;
mod batch_settings;
mod crawl;

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::HeaderMap;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::Step;
use crate::account::{Account, Outcome, usd};
use crate::shops::Setup;
use crate::site;
use crate::wire::zenrows::{problem, refuse};
use crate::wire::{Params, Reply, header};

/// Batch jobs and crawls that may be active together.
const MOST_ACTIVE: usize = 3;
const DOMAIN_ALLOWANCE: usize = 10;
/// Listings come in short pages, so that a client must follow every cursor.
const PAGE: usize = 25;

type Answer = Result<Reply, Reply>;
type ApiState = State<Arc<Api>>;

struct Api {
    account: Arc<Account>,
    stored: Mutex<Stored>,
}

#[derive(Default)]
struct Stored {
    ids: u64,
    /// For each domain, how often it was looked at. It is ready at the second look.
    domains: HashMap<String, u32>,
    jobs: Vec<batch::Job>,
    crawls: Vec<crawl::Crawl>,
    signing_keys: batch_settings::SigningKeys,
    /// For each idempotency key, the request and its answer.
    answered: HashMap<String, (Value, Value)>,
    /// A submission has met the scripted late 503, which comes only once.
    has_failed_late: bool,
}

impl Stored {
    /// Shaped like a ULID.
    fn new_id(&mut self) -> String {
        self.ids += 1;
        format!("01SANDB0X{:017}", self.ids)
    }

    fn is_full(&self) -> bool {
        self.jobs.iter().filter(|job| job.is_active()).count()
            + self.crawls.iter().filter(|c| c.is_active()).count()
            >= MOST_ACTIVE
    }

    /// Does `work` once for each idempotency key. `conflict` answers the same key with another request.
    fn once(
        &mut self,
        headers: &HeaderMap,
        request: Value,
        conflict: Reply,
        work: impl FnOnce(&mut Stored) -> Result<Value, Reply>,
    ) -> Result<Value, Reply> {
        let key = header(headers, "idempotency-key");
        if let Some((first, answer)) = key.and_then(|key| self.answered.get(key)) {
            return if *first == request {
                Ok(answer.clone())
            } else {
                Err(conflict)
            };
        }
        let answer = work(self)?;
        self.answered
            .extend(key.map(|key| (key.into(), (request, answer.clone()))));
        Ok(answer)
    }
}

impl Api {
    /// Buys a page for a job or a crawl, waiting for a slot.
    async fn buy(&self, url: &str, setup: Setup) -> Outcome {
        let key = self.account.config.key.as_deref().unwrap_or("internal");
        loop {
            match self.account.serve(Some(key), url, setup).await.outcome {
                Outcome::Met(Step::Busy) => {
                    tokio::time::sleep(std::time::Duration::from_millis(20)).await
                }
                outcome => return outcome,
            }
        }
    }
}

pub(crate) fn routes(account: Arc<Account>) -> Router {
    let api = Arc::new(Api {
        account,
        stored: Mutex::default(),
    });
    Router::new()
        .route("/v1/subscriptions/self/details", get(usage))
        .route("/v1/extract/prepared-domains", post(prepare))
        .route("/v1/extract/prepared-domains/{domain}", get(domain))
        .merge(batch::routes())
        .merge(batch_settings::routes())
        .merge(crawl::routes())
        .route_layer(middleware::from_fn_with_state(api.clone(), require_key))
        .route(
            "/storage/screenshot.png",
            get(async || Reply::new(200, "image/png", site::PNG)),
        )
        .route("/storage/{job}/{task}", get(batch::presigned))
        .with_state(api)
}

async fn require_key(State(api): ApiState, request: Request, next: Next) -> Response {
    if api.account.accepts(header(request.headers(), "x-api-key")) {
        return next.run(request).await;
    }
    fail(401, "unauthenticated").into_response()
}

fn fail(status: u16, code: &str) -> Reply {
    refuse(&problem(status, code, &code.replace('_', " ")))
}

fn ok(answer: &Value) -> Answer {
    Ok(Reply::json(200, answer))
}

fn now() -> String {
    jiff::Timestamp::now().to_string()
}

/// One page of a listing, and the position after it.
fn page_of<T>(items: impl Iterator<Item = T>, params: &Params) -> Result<(Vec<T>, usize), Reply> {
    let number = |name, default| {
        params
            .get(name)
            .map_or(Ok(default), |text| text.parse())
            .map_err(|_| fail(400, "invalid_cursor"))
    };
    let start: usize = number("cursor", 0)?;
    let page: Vec<T> = items
        .skip(start)
        .take(number("limit", PAGE)?.min(PAGE))
        .collect();
    let end = start + page.len();
    Ok((page, end))
}

fn listing<T>(
    member: &str,
    items: impl ExactSizeIterator<Item = T>,
    params: &Params,
    show: impl Fn(T) -> Value,
) -> Answer {
    let count = items.len();
    let (page, end) = page_of(items, params)?;
    ok(
        &json!({member: page.into_iter().map(show).collect::<Vec<_>>(), "next_cursor": (end < count).then(|| end.to_string())}),
    )
}

async fn usage(State(api): ApiState) -> Answer {
    let (bill, account) = (api.account.bill(), &api.account);
    let product = json!({"concurrency": {"limit": account.config.cap, "usage": bill.in_flight}});
    ok(&json!({
        "status": "ACTIVE", "usage": usd(bill.credits), "usage_credits": bill.credits,
        "credit_limit": account.balance().map(|left| left + bill.credits),
        "plan": {"name": "Sandbox", "unit_cost": 0.0007, "products": {"api": product}},
    }))
}

fn domain_record(domain: &str, ready: bool) -> Value {
    let status = if ready { "ready" } else { "preparing" };
    json!({"domain": domain, "status": status, "state": status, "submitted_at": now(), "updated_at": now()})
}

async fn prepare(State(api): ApiState, Json(request): Json<Value>) -> Answer {
    let domain = request["domain"]
        .as_str()
        .filter(|_| request["example_urls"][0].is_string());
    let domain = domain
        .ok_or_else(|| fail(400, "invalid_argument"))?
        .trim_start_matches("www.");
    let domains = &mut api.stored.lock().domains;
    match domains.get(domain) {
        Some(0 | 1) => Err(fail(409, "in_progress")),
        Some(_) => Ok(Reply::json(202, &domain_record(domain, true))),
        None if domains.len() >= DOMAIN_ALLOWANCE => Err(fail(429, "out_of_allowance")),
        None => {
            domains.insert(domain.into(), 0);
            Ok(Reply::json(202, &domain_record(domain, false)))
        }
    }
}

async fn domain(State(api): ApiState, Path(domain): Path<String>) -> Answer {
    let domain = domain.trim_start_matches("www.");
    let mut stored = api.stored.lock();
    let looks = stored
        .domains
        .get_mut(domain)
        .ok_or_else(|| fail(404, "not_found"))?;
    *looks += 1;
    if *looks > 1 {
        api.account.prepare(domain);
    }
    ok(&domain_record(domain, *looks > 1))
}
