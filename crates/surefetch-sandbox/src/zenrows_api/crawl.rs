//! Crawls. Every site has the same thirty product pages.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use url::Url;

use super::{Answer, Api, ApiState, Stored, fail, listing, now, ok, page_of};
use crate::account::Outcome;
use crate::shops::Setup;
use crate::site::Product;
use crate::wire::{Params, Reply};

const PRODUCTS: usize = 30;
const MEMBERS: [&str; 9] = [
    "url",
    "depth",
    "max_items",
    "max_pages",
    "include_patterns",
    "exclude_patterns",
    "output_format",
    "discovery",
    "webhook",
];

pub(super) struct Crawl {
    shown: Value,
    found: Vec<String>,
    /// The first stop is refused with `crawl_busy`.
    asked_to_stop: bool,
}

impl Crawl {
    pub fn is_active(&self) -> bool {
        self.shown["status"] == "running"
    }

    fn end(&mut self, status: &str, member: &str, why: Value) {
        (
            self.shown["status"],
            self.shown[member],
            self.shown["finished_at"],
        ) = (status.into(), why, now().into());
    }

    fn content(&self, api: &Api, url: &str) -> Option<(String, &'static str)> {
        match self.shown["output_format"].as_str()? {
            "markdown" => Some((Product::at(url).markdown(), "text/markdown")),
            _ => Some((api.account.site.html(url), "text/html")),
        }
    }
}

impl Stored {
    fn crawl(&mut self, id: &str) -> Result<&mut Crawl, Reply> {
        self.crawls
            .iter_mut()
            .find(|crawl| crawl.shown["crawl_id"] == id)
            .ok_or_else(|| fail(404, "crawl_not_found"))
    }
}

pub(super) fn routes() -> Router<Arc<Api>> {
    Router::new()
        .route("/v1/crawls", post(create).get(crawls))
        .route("/v1/crawls/{id}", get(results))
        .route("/v1/crawls/{id}/contents/{content}", get(content))
        .route("/v1/crawls/{id}/download", get(download))
        .route("/v1/crawls/{id}/stop", post(stop))
}

async fn create(State(api): ApiState, headers: HeaderMap, Json(request): Json<Value>) -> Answer {
    if request
        .as_object()
        .is_none_or(|members| members.keys().any(|name| !MEMBERS.contains(&name.as_str())))
    {
        return Err(fail(400, "unknown_parameter"));
    }
    let start = request["url"]
        .as_str()
        .and_then(|url| Url::parse(url).ok())
        .ok_or_else(|| fail(422, "invalid_start_url"))?;
    let answer = api.stored.lock().once(&headers, request.clone(), fail(422, "idempotency_key_reused"), |stored| {
        if stored.is_full() {
            return Err(fail(429, "too_many_crawls").header("retry-after", 30));
        }
        let id = format!("c_{}", stored.new_id());
        let mut shown = json!({
            "crawl_id": id, "status": "running", "max_items": 100, "max_pages": 100, "created_at": now(),
            "coverage": {"pages_fetched": 0, "pages_failed": 0, "items_found": 0},
        });
        MEMBERS
            .iter()
            .filter(|member| !request[**member].is_null())
            .for_each(|member| shown[*member] = request[*member].clone());
        tokio::spawn(work(api.clone(), id, start, shown.clone()));
        stored.crawls.push(Crawl { shown: shown.clone(), found: Vec::new(), asked_to_stop: false });
        Ok(shown)
    })?;
    Ok(Reply::json(202, &answer).header(
        "location",
        format!(
            "/v1/crawls/{}",
            answer["crawl_id"].as_str().unwrap_or_default()
        ),
    ))
}

async fn work(api: Arc<Api>, id: String, start: Url, asked: Value) -> Option<()> {
    let matches = |member: &str, url: &str| {
        Some(
            asked[member]
                .as_array()?
                .iter()
                .any(|part| part.as_str().is_some_and(|part| url.contains(part))),
        )
    };
    let products = (1..=PRODUCTS)
        .filter_map(|number| start.join(&format!("/p/{number}")).ok().map(String::from));
    let kept = products.filter(|url| {
        matches("include_patterns", url) != Some(false)
            && matches("exclude_patterns", url) != Some(true)
    });
    let mut limit_reached = None;
    for (opened, url) in std::iter::once(start.to_string()).chain(kept).enumerate() {
        let reached = |member: &'static str, count: usize| {
            (Some(count as u64) >= asked[member].as_u64()).then_some(member)
        };
        limit_reached =
            reached("max_pages", opened).or(reached("max_items", opened.saturating_sub(1)));
        if limit_reached.is_some() {
            break;
        }
        let outcome = api.buy(&url, Setup::FLAT).await;
        let mut stored = api.stored.lock();
        let crawl = stored.crawl(&id).ok()?;
        if outcome == Outcome::NoCredit {
            crawl.end(
                "stopped",
                "error",
                json!({"code": "insufficient_credits", "detail": "The account has no credits left"}),
            );
            return None;
        }
        crawl.found.extend((opened > 0).then_some(url));
        crawl.shown["coverage"] = json!({"pages_fetched": opened + 1, "pages_failed": 0, "items_found": crawl.found.len()});
        crawl.is_active().then_some(())?;
    }
    api.stored
        .lock()
        .crawl(&id)
        .ok()
        .filter(|crawl| crawl.is_active())?
        .end("completed", "stop_reason", json!(limit_reached));
    None
}

async fn crawls(State(api): ApiState, Query(params): Query<Params>) -> Answer {
    listing(
        "crawls",
        api.stored.lock().crawls.iter().rev(),
        &params,
        |crawl| crawl.shown.clone(),
    )
}

async fn results(
    State(api): ApiState,
    Path(id): Path<String>,
    Query(params): Query<Params>,
) -> Answer {
    if params
        .keys()
        .any(|name| name != "limit" && name != "cursor")
    {
        return Err(fail(400, "unknown_parameter"));
    }
    let mut stored = api.stored.lock();
    let crawl = stored.crawl(&id)?;
    let (page, end) = page_of(crawl.found.iter().enumerate(), &params)?;
    let row = |(index, url): (usize, &String)| match crawl.shown["output_format"] {
        Value::Null => json!({"url": url}),
        _ => {
            json!({"url": url, "content_status": "fetched", "content_url": format!("/v1/crawls/{id}/contents/ct_{index:x}")})
        }
    };
    let mut answer = crawl.shown.clone();
    answer["results"] = page.into_iter().map(row).collect();
    // While the crawl runs, the cursor is never null.
    answer["next_cursor"] =
        json!((crawl.is_active() || end < crawl.found.len()).then(|| end.to_string()));
    ok(&answer)
}

async fn content(State(api): ApiState, Path((id, content)): Path<(String, String)>) -> Answer {
    let mut stored = api.stored.lock();
    let crawl = stored.crawl(&id)?;
    let index = content
        .strip_prefix("ct_")
        .and_then(|hex| usize::from_str_radix(hex, 16).ok());
    let found = index.and_then(|index| crawl.content(&api, crawl.found.get(index)?));
    found
        .map(|(body, content_type)| Reply::new(200, content_type, body))
        .ok_or_else(|| fail(404, "content_not_found"))
}

async fn download(State(api): ApiState, Path(id): Path<String>) -> Answer {
    let mut stored = api.stored.lock();
    let crawl = stored.crawl(&id)?;
    let line = |url: &String| match crawl.content(&api, url) {
        Some((content, _)) => format!(
            "{}\n",
            json!({"url": url, "content_status": "fetched", "content": content})
        ),
        None => format!("{}\n", json!({"url": url})),
    };
    let lines: String = crawl.found.iter().map(line).collect();
    Ok(Reply::new(200, "application/x-ndjson", lines)
        .maybe("x-crawl-status", crawl.shown["status"].as_str()))
}

async fn stop(State(api): ApiState, Path(id): Path<String>) -> Answer {
    let mut stored = api.stored.lock();
    let crawl = stored.crawl(&id)?;
    if crawl.is_active() {
        if !std::mem::replace(&mut crawl.asked_to_stop, true) {
            return Err(fail(503, "crawl_busy").header("retry-after", 0));
        }
        crawl.end("stopped", "stop_reason", "user".into());
    }
    ok(
        &json!({"crawl_id": id, "status": crawl.shown["status"], "stop_reason": crawl.shown["stop_reason"]}),
    )
}
