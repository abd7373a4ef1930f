//! Providers that wrap the page in JSON: Web Bypass, Firecrawl, Zyte and Scrapfly.

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{AccountState, Params, Reply, basic, bearer, header, is_on, param, setup};
use crate::Step;
use crate::account::{Outcome, Served, usd};
use crate::shops::Setup;
use crate::site::{self, Product};

/// A format's status and code for a bad key, a bad URL, no credit, a busy account, a block and a site that it will
/// not serve, in that order.
type Failures = [(u16, &'static str); 6];

/// The provider's own failure, or else the target's status.
fn sort(outcome: Outcome, failures: Failures) -> Result<u16, (u16, &'static str)> {
    match outcome {
        Outcome::BadKey => Err(failures[0]),
        Outcome::BadUrl => Err(failures[1]),
        Outcome::NoCredit => Err(failures[2]),
        Outcome::Met(Step::Busy) => Err(failures[3]),
        Outcome::Met(Step::Blocked | Step::Throttled) => Err(failures[4]),
        Outcome::Met(Step::Forbidden) => Err(failures[5]),
        Outcome::Met(Step::Status(status, _)) => Err((status, "")),
        Outcome::Met(Step::NotFound) => Ok(404),
        Outcome::Met(_) => Ok(200),
    }
}

fn is_unfinished(served: &Served) -> bool {
    served.outcome == Outcome::Met(Step::Unfinished)
}

fn url_of(request: &Value) -> &str {
    request["url"].as_str().unwrap_or_default()
}

pub(super) async fn web_bypass(
    State(account): AccountState,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let served = account
        .serve(bearer(&headers), url_of(&request), Setup::FLAT)
        .await;
    let failures = [
        (401, "INVALID_KEY"),
        (400, "INVALID_URL"),
        (402, "INSUFFICIENT_BALANCE"),
        (429, "RATE_LIMITED"),
        (502, "RETRIEVAL_FAILED"),
        (403, "TARGET_REJECTED"),
    ];
    let billing = json!({"charge_usd": usd(served.credits), "balance_remaining_usd": served.balance.map(usd)});
    let (status, mut answer) = match sort(served.outcome, failures) {
        Ok(200) if is_unfinished(&served) => (200, json!({"success": true, "billing": billing})),
        Ok(200) => (
            200,
            json!({"success": true, "html": String::from_utf8_lossy(&account.site.page(url_of(&request)).0), "billing": billing}),
        ),
        Ok(_) => (
            404,
            json!({"success": false, "error": {"code": "NOT_FOUND"}, "billing": billing}),
        ),
        Err((status, code)) => (status, json!({"success": false, "error": {"code": code}})),
    };
    answer["request_id"] = served.request_id.as_str().into();
    Reply::json(status, &answer).send(&served)
}

pub(super) async fn firecrawl(
    State(account): AccountState,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let url = url_of(&request);
    if bearer(&headers).is_some_and(|key| key.starts_with("banned")) {
        return Reply::json(
            403,
            &json!({"success": false, "error": "Unauthorized: this team is banned"}),
        )
        .into_response();
    }
    let served = account.serve(bearer(&headers), url, Setup::FLAT).await;
    let failures = [
        (401, ""),
        (400, "BAD_REQUEST"),
        (402, ""),
        (429, ""),
        (500, "SCRAPE_ALL_ENGINES_FAILED"),
        (403, ""),
    ];
    let reply = match sort(served.outcome, failures) {
        Err((status, code)) => Reply::json(
            status,
            &json!({"success": false, "code": code, "error": "The scrape failed"}),
        ),
        Ok(status) => {
            let (page, content_type) = account.site.served(url, served.decoy);
            let raw = String::from_utf8(page)
                .unwrap_or_else(|binary| BASE64_STANDARD.encode(binary.as_bytes()));
            let metadata = json!({
                "statusCode": status, "url": account.site.final_url(url), "sourceURL": url, "contentType": content_type,
                "scrapeId": served.request_id, "creditsUsed": served.credits,
            });
            let screenshot = format!(
                "http://{}/storage/screenshot.png",
                header(&headers, "host").unwrap_or_default()
            );
            let data = if is_unfinished(&served) {
                json!({"metadata": metadata})
            } else {
                json!({"rawHtml": raw, "markdown": Product::at(url).markdown(), "screenshot": screenshot, "metadata": metadata})
            };
            Reply::json(200, &json!({"success": true, "data": data}))
        }
    };
    reply.send(&served)
}

pub(super) async fn zyte(
    State(account): AccountState,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let key = basic(&headers).map(|(user, _)| user);
    let url = url_of(&request);
    let served = account.serve(key.as_deref(), url, Setup::FLAT).await;
    let failures = [
        (401, "/auth/key-not-found"),
        (400, "/request/invalid"),
        (403, "/auth/account-suspended"),
        (429, "/limits/over-user-limit"),
        (520, "/download/temporary-error"),
        (451, "/download/domain-forbidden"),
    ];
    let reply = match sort(served.outcome, failures) {
        Err((status, kind)) => super::zenrows::refuse(
            &json!({"type": kind, "status": status, "title": "The request failed"}),
        ),
        Ok(status) => {
            let mut answer = json!({"url": account.site.final_url(url), "statusCode": status});
            if is_unfinished(&served) {
                answer["actions"] = json!([{"action": "waitForSelector", "status": "continued", "error": "Timeout"}]);
            }
            if request["screenshot"] == true {
                answer["screenshot"] = BASE64_STANDARD.encode(site::PNG).into();
            } else if request["browserHtml"] == true {
                answer["browserHtml"] = account.site.html(url).into();
            } else {
                let (page, content_type) = account.site.served(url, served.decoy);
                answer["httpResponseBody"] = BASE64_STANDARD.encode(page).into();
                answer["httpResponseHeaders"] =
                    json!([{"name": "Content-Type", "value": content_type}]);
            }
            Reply::json(200, &answer)
        }
    };
    reply.header("request-id", &served.request_id).send(&served)
}

pub(super) async fn scrapfly(
    State(account): AccountState,
    method: Method,
    Query(params): Query<Params>,
) -> Response {
    let url = param(&params, "url");
    let setup = setup(
        [1, 6, 25, 30],
        is_on(&params, "render_js"),
        param(&params, "proxy_pool").contains("residential"),
    );
    let setup = Setup {
        auto: is_on(&params, "asp"),
        ..setup
    };
    let served = account
        .serve(params.get("key").map(String::as_str), url, setup)
        .await;
    let failures = [
        (401, ""),
        (400, "ERR::SCRAPE::CONFIG_ERROR"),
        (429, "ERR::SCRAPE::QUOTA_LIMIT_REACHED"),
        (429, "ERR::SCRAPE::TOO_MANY_CONCURRENT_REQUEST"),
        (422, "ERR::ASP::SHIELD_PROTECTION_FAILED"),
        (422, "ERR::SCRAPE::COST_BUDGET_LIMIT"),
    ];
    let reply = match sort(served.outcome, failures) {
        Err((status, code)) => Reply::json(
            status,
            &json!({"http_code": status, "code": code, "message": "The scrape failed"}),
        ),
        Ok(status) => {
            let (page, content_type) = account.site.served(url, served.decoy);
            let (format, content) = match String::from_utf8(page) {
                _ if is_unfinished(&served) => ("binary", "not base64".into()),
                Ok(_) if matches!(param(&params, "format"), "markdown" | "text") => {
                    ("text", Product::at(url).markdown())
                }
                Ok(text) => ("text", text),
                Err(binary) => ("binary", BASE64_STANDARD.encode(binary.as_bytes())),
            };
            let error = (status != 200)
                .then(|| json!({"code": "ERR::SCRAPE::BAD_UPSTREAM_RESPONSE", "http_code": 200}));
            let result = json!({
                "success": status == 200, "status": "DONE", "status_code": status, "reason": "", "url": account.site.final_url(url), "error": error,
                "format": format, "content": content, "content_type": content_type, "duration": 0, "log_url": "",
                "request_headers": {}, "response_headers": {"content-type": content_type},
            });
            let config = json!({"url": url, "method": method.as_str(), "headers": {}});
            Reply::json(
                200,
                &json!({"uuid": served.request_id, "config": config, "context": {}, "result": result}),
            )
        }
    };
    reply
        .header("x-scrapfly-api-cost", served.credits)
        .maybe("x-scrapfly-remaining-api-credit", served.balance)
        .maybe(
            "x-scrapfly-account-concurrent-usage",
            served.slots.map(|(cap, free)| cap - free),
        )
        .maybe(
            "x-scrapfly-account-remaining-concurrent-usage",
            served.slots.map(|(_, free)| free),
        )
        .send(&served)
}
