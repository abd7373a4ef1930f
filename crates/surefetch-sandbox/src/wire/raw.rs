//! Providers that answer with the page itself: ScrapingBee and ScraperAPI.

use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::response::Response;
use serde_json::json;

use super::{AccountState, Params, Reply, bearer, header, is_on, param, setup};
use crate::Step;
use crate::account::{Account, Outcome};
use crate::shops::{Decoy, Setup};
use crate::site::{self, Product};

/// The status and text of a failure. The two differ only in the status for an empty balance.
fn failure(outcome: Outcome, no_credit: u16) -> Option<(u16, &'static str)> {
    Some(match outcome {
        Outcome::BadKey => (401, "Invalid API key"),
        Outcome::BadUrl => (400, "Invalid URL"),
        Outcome::NoCredit => (no_credit, "You have used up your API credits"),
        Outcome::Met(Step::Busy) => (429, "Too many concurrent requests"),
        Outcome::Met(Step::Forbidden) => (403, "The site refused"),
        Outcome::Met(Step::Blocked | Step::Throttled) => (500, "The page could not be scraped"),
        Outcome::Met(Step::NotFound) => (404, "Not found"),
        Outcome::Met(Step::Status(status, _)) => (status, "Scripted failure"),
        Outcome::Met(_) => return None,
    })
}

fn page(
    account: &Account,
    url: &str,
    decoy: Option<Decoy>,
    as_text: bool,
    screenshot: bool,
) -> Reply {
    let (body, content_type) = match () {
        () if screenshot => (site::PNG.into(), "image/png"),
        () if as_text => (
            Product::at(url).markdown().into(),
            "text/plain; charset=utf-8",
        ),
        () => account.site.served(url, decoy),
    };
    Reply::new(200, content_type, body)
}

pub(super) async fn scrapingbee(
    State(account): AccountState,
    Query(params): Query<Params>,
    headers: HeaderMap,
) -> Response {
    let (url, key) = (
        param(&params, "url"),
        bearer(&headers).or(params.get("api_key").map(String::as_str)),
    );
    let render =
        !param(&params, "render_js").eq_ignore_ascii_case("false") && !params.contains_key("mode");
    let served = account
        .serve(
            key,
            url,
            Setup {
                auto: params.contains_key("mode"),
                ..setup([1, 5, 10, 25], render, is_on(&params, "premium_proxy"))
            },
        )
        .await;
    let as_text = is_on(&params, "return_page_markdown") || is_on(&params, "return_page_text");
    let reply = match failure(served.outcome, 401) {
        Some((status, message)) => Reply::json(status, &json!({"message": message})),
        None => page(
            &account,
            url,
            served.decoy,
            as_text,
            is_on(&params, "screenshot"),
        )
        .header("spb-initial-status-code", 200)
        .header("spb-resolved-url", account.site.final_url(url)),
    };
    reply
        .header("spb-cost", served.credits)
        .header("spb-request-id", &served.request_id)
        .send(&served)
}

pub(super) async fn scraperapi(
    State(account): AccountState,
    Query(params): Query<Params>,
    headers: HeaderMap,
) -> Response {
    let url = param(&params, "url");
    let key = header(&headers, "x-sapi-api_key").or(params.get("api_key").map(String::as_str));
    let served = account
        .serve(
            key,
            url,
            setup(
                [1, 10, 10, 25],
                is_on(&params, "render"),
                is_on(&params, "premium"),
            ),
        )
        .await;
    let mut reply = match failure(served.outcome, 403) {
        Some((status, message)) => Reply::new(status, "text/plain", message).maybe(
            "sa-statuscode",
            (served.outcome == Outcome::Met(Step::Forbidden)).then_some(403),
        ),
        None => page(
            &account,
            url,
            served.decoy,
            params.contains_key("output_format"),
            false,
        )
        .header("sa-statuscode", 200)
        .header("sa-final-url", account.site.final_url(url)),
    };
    if !is_on(&params, "binary_target") {
        reply.body = String::from_utf8_lossy(&reply.body).into_owned().into();
    }
    reply
        .maybe(
            "sa-credit-cost",
            (served.credits > 0).then_some(served.credits),
        )
        .send(&served)
}
