//! ZenRows Fetch and Extract.

use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use url::Url;

use super::{AccountState, Params, Reply, header, is_on, param};
use crate::Step;
use crate::account::{Account, Outcome, usd};
use crate::shops::Setup;
use crate::site::{self, Product};

pub(crate) fn problem(status: u16, code: &str, title: &str) -> Value {
    let kind = format!("https://docs.zenrows.com/api-error-codes#{code}");
    json!({"code": code, "status": status, "title": format!("{title} ({code})"), "instance": "/v1", "type": kind})
}

pub(crate) fn refuse(problem: &Value) -> Reply {
    Reply::new(
        problem["status"].as_u64().unwrap_or(500) as u16,
        "application/problem+json",
        problem.to_string(),
    )
}

/// The problem that an outcome is answered with, unless it brings a page.
pub(crate) fn problem_of(outcome: Outcome) -> Option<Value> {
    Some(match outcome {
        Outcome::BadKey => problem(401, "AUTH003", "API key not found"),
        Outcome::BadUrl => problem(400, "REQS004", "Invalid url"),
        Outcome::NoCredit => problem(402, "AUTH004", "Usage exceeded"),
        Outcome::Met(Step::Busy) => problem(429, "AUTH006", "Concurrency limit reached"),
        Outcome::Met(Step::Blocked | Step::Throttled | Step::Status(422, _)) => {
            problem(422, "RESP001", "Could not get content")
        }
        Outcome::Met(Step::Forbidden) => {
            problem(400, "REQS001", "Requests to this domain are forbidden")
        }
        Outcome::Met(Step::NotFound) => problem(404, "RESP002", "Page not found"),
        Outcome::Met(Step::Status(503, _)) => problem(503, "RESP009", "No capacity"),
        Outcome::Met(Step::Status(504, _)) => problem(504, "CTX0002", "Operation timeout exceeded"),
        Outcome::Met(Step::Status(status, _)) => problem(status, "ERR0001", "Scripted failure"),
        Outcome::Met(_) => return None,
    })
}

pub(crate) fn setup(params: &Params) -> Setup {
    let premium = is_on(params, "premium_proxy") || params.contains_key("proxy_country");
    Setup {
        auto: params.contains_key("mode"),
        ..super::setup([1, 5, 10, 25], is_on(params, "js_render"), premium)
    }
}

pub(crate) fn content(account: &Account, params: &Params, url: &str) -> (Vec<u8>, &'static str) {
    match param(params, "response_type") {
        _ if params.contains_key("extract") => {
            let answer =
                json!({"html": account.site.html(url), "parsed": Product::at(url).parsed()});
            (answer.to_string().into(), "application/json")
        }
        _ if is_on(params, "screenshot") => (site::PNG.into(), "image/png"),
        "pdf" => (site::pdf(), "application/pdf"),
        "markdown" | "plaintext" => (
            Product::at(url).markdown().into(),
            "text/plain; charset=utf-8",
        ),
        _ => account.site.page(url),
    }
}

pub(super) async fn fetch(
    State(account): AccountState,
    Query(params): Query<Params>,
    headers: HeaderMap,
    // Left unread, a large body would break the connection.
    _body: bytes::Bytes,
) -> Response {
    let url = param(&params, "url");
    if params.contains_key("mode")
        && (params.contains_key("js_render") || params.contains_key("premium_proxy"))
    {
        return refuse(&problem(
            400,
            "REQS004",
            "mode=auto excludes js_render and premium_proxy",
        ))
        .into_response();
    }
    if params.contains_key("extract")
        && Url::parse(url).is_ok_and(|url| !account.is_prepared(url.host_str().unwrap_or("")))
    {
        let mut problem = problem(403, "REQS007", "Domain not prepared");
        problem["reason"] = "domain_not_prepared".into();
        return refuse(&problem).into_response();
    }
    let key = params
        .get("apikey")
        .map(String::as_str)
        .or(header(&headers, "x-api-key"));
    let served = account.serve(key, url, setup(&params)).await;
    let reply = problem_of(served.outcome).map_or_else(
        || {
            let (body, content_type) = match served.decoy {
                Some(_) => account.site.served(url, served.decoy),
                None => content(&account, &params, url),
            };
            Reply::new(200, "text/plain; charset=utf-8", body)
                .header("zr-content-type", content_type)
                .header("zr-final-url", account.site.final_url(url))
        },
        |problem| refuse(&problem),
    );
    reply
        .header("x-request-id", &served.request_id)
        .header("x-request-cost", usd(served.credits))
        .header("x-request-credits", served.credits)
        .maybe("x-key-credits-remaining", served.balance)
        .maybe("concurrency-limit", served.slots.map(|(cap, _)| cap))
        .maybe("concurrency-remaining", served.slots.map(|(_, free)| free))
        .send(&served)
}
