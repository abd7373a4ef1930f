//! Providers that name no price and report failures inside a 200: Bright Data and Oxylabs.

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use url::Url;

use super::{AccountState, Reply, basic, bearer, setup};
use crate::Step;
use crate::account::{Account, Outcome, Served};
use crate::site::{self, Product};

const BRIGHT_DATA_FIELDS: [&str; 11] = [
    "zone",
    "url",
    "format",
    "method",
    "country",
    "data_format",
    "render",
    "headers",
    "body",
    "debug",
    "sdk_function",
];
/// What Oxylabs' headers say of an account that has no rate.
const AMPLE_RATE: u32 = 4000;

fn text<'a>(request: &'a Value, member: &str) -> &'a str {
    request[member].as_str().unwrap_or_default()
}

pub(super) async fn brightdata(
    State(account): AccountState,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let mut fields = request
        .as_object()
        .into_iter()
        .flat_map(|members| members.keys());
    if fields.any(|name| !BRIGHT_DATA_FIELDS.contains(&name.as_str()))
        || text(&request, "format") != "raw"
    {
        return Reply::json(
            400,
            &json!({"error": "Request validation failed", "error_code": "validation"}),
        )
        .into_response();
    }
    let zone = text(&request, "zone");
    if zone.is_empty() || zone.starts_with("unknown") {
        return Reply::new(400, "text/plain", "zone not found").into_response();
    }
    let url = text(&request, "url");
    let served = account
        .serve(
            bearer(&headers),
            url,
            setup([1; 4], request["render"] == "true", false),
        )
        .await;
    let failure = |status: u16, code: &str| {
        let name = if code.starts_with("client_") || code.starts_with("policy_") {
            "x-brd-err-code"
        } else {
            "x-brd-error-code"
        };
        let reply = Reply::new(200, "text/html", "").header("x-brd-status-code", status);
        reply
            .header("x-brd-error", "The request failed")
            .header(name, code)
    };
    let reply = match served.outcome {
        Outcome::BadKey => return Reply::new(401, "text/plain", "Invalid token").into_response(),
        Outcome::BadUrl => {
            return Reply::json(400, &json!({"error_code": "validation"})).into_response();
        }
        Outcome::NoCredit => return failure(407, "client_10020").into_response(),
        Outcome::Met(Step::Busy) => return failure(429, "client_10110").into_response(),
        Outcome::Met(Step::Forbidden) => return failure(403, "policy_20000").into_response(),
        Outcome::Met(Step::Throttled) => failure(429, "sr_rate_limit"),
        Outcome::Met(Step::Blocked) => failure(502, "reject_block"),
        Outcome::Met(Step::Unfinished) => failure(502, "expect_element"),
        Outcome::Met(Step::Status(status, _)) => failure(status, ""),
        Outcome::Met(Step::NotFound) => {
            Reply::new(200, "text/html", "Not found").header("x-brd-status-code", 404)
        }
        Outcome::Met(_) => {
            let (body, content_type) = match text(&request, "data_format") {
                "screenshot" => (site::PNG.into(), "image/png"),
                "markdown" => (Product::at(url).markdown().into(), "text/plain"),
                _ => account.site.served(url, served.decoy),
            };
            Reply::new(200, content_type, body).header("x-brd-status-code", 200)
        }
    };
    let debug = format!(
        "req_id={}; billed={}",
        served.request_id,
        served.credits > 0
    );
    reply
        .maybe("x-brd-debug", (request["debug"] == true).then_some(debug))
        .send(&served)
}

pub(super) async fn oxylabs(
    State(account): AccountState,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    if !text(&request, "source").starts_with("universal") {
        return Reply::json(400, &json!({"message": "Unsupported source."})).into_response();
    }
    let url = text(&request, "url");
    let password = basic(&headers)
        .filter(|(user, _)| !user.is_empty())
        .map(|(_, password)| password);
    let served = account
        .serve(
            password.as_deref(),
            url,
            setup([1; 4], !text(&request, "render").is_empty(), false),
        )
        .await;
    let refusal = |status, message: &str| {
        Reply::json(
            status,
            &json!({"message": message, "trace_id": served.request_id}),
        )
    };
    let job = |state: &str, status: u16, (content, content_type): (String, &str)| {
        let mut result = json!({
            "content": content, "status_code": status, "url": account.site.final_url(url), "job_id": served.request_id,
            "type": "raw", "_response": {"headers": {"Content-Type": content_type}},
        });
        if served.outcome == Outcome::Met(Step::Unfinished) {
            result["browser_instructions_error"] =
                json!({"action": "wait_for_element", "error": "Timed out"});
        }
        Reply::json(
            200,
            &json!({"results": [result], "job": {"id": served.request_id, "status": state}}),
        )
    };
    let reply = match served.outcome {
        Outcome::BadKey => Reply::new(401, "text/plain", ""),
        Outcome::BadUrl => refusal(400, "Parameter `url` is invalid."),
        Outcome::NoCredit => refusal(403, "Forbidden."),
        Outcome::Met(Step::Busy) => refusal(429, "Too many requests."),
        Outcome::Met(Step::Throttled) => {
            let host = Url::parse(url)
                .ok()
                .and_then(|url| url.host_str().map(String::from));
            refusal(
                429,
                &format!(
                    "Access to {} is limited to 1 req/s.",
                    host.unwrap_or_default()
                ),
            )
        }
        Outcome::Met(Step::Status(status, _)) => refusal(status, "Scripted failure."),
        Outcome::Met(Step::Blocked) => job("faulted", 613, (String::new(), "text/html")),
        Outcome::Met(Step::Forbidden) => job("faulted", 200, (String::new(), "text/html")),
        Outcome::Met(Step::NotFound) => job("done", 404, ("Not found".into(), "text/html")),
        Outcome::Met(_) => job("done", 200, oxylabs_content(&account, &request, &served)),
    };
    let rate = account.config.rate.unwrap_or(AMPLE_RATE);
    let shows = account.config.limit_headers;
    reply
        .header("x-oxylabs-job-id", &served.request_id)
        .maybe(
            "x-ratelimit-total-requests-5a4d-b0c5-limit",
            shows.then_some(rate),
        )
        .maybe(
            "x-ratelimit-total-render-requests-5a4d-b0c5-limit",
            shows.then_some(crate::account::render_rate(rate)),
        )
        .send(&served)
}

fn oxylabs_content(account: &Account, request: &Value, served: &Served) -> (String, &'static str) {
    let url = text(request, "url");
    let (page, content_type) = account.site.served(url, served.decoy);
    let content = if request["render"] == "png" {
        BASE64_STANDARD.encode(site::PNG)
    } else if request["markdown"] == true {
        Product::at(url).markdown()
    } else if request["content_encoding"] == "base64" {
        BASE64_STANDARD.encode(page)
    } else {
        String::from_utf8_lossy(&page).into()
    };
    (content, content_type)
}
