//! The Web Bypass protocol: `POST /v1/fetch`.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use surefetch::{Error, Page, Provider, Receipt, Request};

use super::service::Service;
use crate::answer::{Answer, add_receipt, set_header, speaks};
use crate::refusal::{self, Refusal};

pub(super) async fn fetch(
    State(service): State<Arc<Service>>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let (_place, body) = match service.admit(bearer_token(&headers), body).await {
        Ok(admitted) => admitted,
        Err(error) => return service.send(refuse(&service, &error, true)),
    };
    let request = match read_request(&service, &body) {
        Ok(request) => request,
        Err(error) => return service.send(refuse(&service, &error, true)),
    };
    let is_repeatable = request.is_repeatable();
    let respond = |result| match result {
        Ok(page) => deliver(&page),
        Err(error) => refuse(&service, &error, is_repeatable),
    };
    service.fetch(request, from, &headers, respond).await
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers
        .get("authorization")?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}

fn read_request(service: &Service, body: &[u8]) -> Result<Request, Error> {
    let malformed = || {
        refusal::bad_request(
            r#"the body must be a JSON object such as {"url": "https://shop.example/p/7"}"#,
        )
    };
    let mut members: Map<String, Value> = serde_json::from_slice(body).map_err(|_| malformed())?;
    let Some(Value::String(url)) = members.remove("url") else {
        return Err(malformed());
    };
    let wants_auto = members.get("mode").is_some_and(|mode| mode == "auto");
    if wants_auto {
        members.remove("mode");
    }
    let mut request = Request::get(url);
    request.options.params = members
        .into_iter()
        .map(|(name, value)| (name, value.to_string()))
        .collect();
    request.params_for = Some(Provider::WEB_BYPASS.name().into());
    // `auto` is this protocol's usual mode, so a provider without one still serves it.
    request.options.auto =
        wants_auto && service.calls.client.quotes(&request.clone().auto()).is_ok();
    Ok(request)
}

fn deliver(page: &Page) -> Answer {
    let members = match page.body.as_text() {
        Some(html) => json!({"html": html}),
        None => json!({"body_base64": BASE64_STANDARD.encode(&page.body.bytes)}),
    };
    respond(StatusCode::OK, HeaderMap::new(), members, &page.receipt)
}

fn refuse(service: &Service, error: &Error, is_repeatable: bool) -> Answer {
    let refusal = Refusal::new(
        error,
        is_repeatable,
        speaks(&service.calls.client, error.receipt(), Provider::WEB_BYPASS),
    );
    let mut members = refusal.problem();
    members["error"] = json!({"code": error.code(), "message": &*error.explanation(), "kind": error.kind(), "free": error.is_free()});
    let mut headers = HeaderMap::new();
    set_header(&mut headers, "retry-after", refusal.retry_after());
    if refusal.forbids_resend() {
        set_header(&mut headers, "content-type", Some(refusal::PROBLEM_JSON));
    }
    respond(refusal.status_code(), headers, members, error.receipt())
}

fn respond(
    status: StatusCode,
    mut headers: HeaderMap,
    mut members: Value,
    receipt: &Receipt,
) -> Answer {
    members["success"] = json!(status.is_success());
    members["request_id"] = json!(receipt.request_id);
    members["provider"] = json!(receipt.provider);
    members["attempts"] = json!(receipt.attempts);
    members["billing"] = json!({
        "charge_usd": receipt.charge.usd,
        "charge_credits": receipt.charge.credits,
        "balance_remaining_usd": receipt.balance.usd,
    });
    add_receipt(&mut headers, receipt);
    headers
        .entry(CONTENT_TYPE)
        .or_insert(HeaderValue::from_static("application/json"));
    Answer {
        status,
        headers,
        body: members.to_string().into(),
    }
}
