//! The Web Bypass protocol: `POST /v1/fetch`.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{ConnectInfo, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use surefetch::{Error, Provider, Request};

use super::{Gateway, refusal, with_receipt};

pub(super) async fn fetch(
    State(gateway): State<Arc<Gateway>>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let scheme_and_key = headers
        .get("authorization")
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let key = scheme_and_key
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, key)| key.trim());
    let mut repeatable = true;
    let result = async {
        let (_place, body) = gateway.admit(key, body).await?;
        let request = request(&gateway, &body)?;
        repeatable = request.is_repeatable();
        gateway.fetch(request, from, &headers).await
    };
    let result = result.await;

    let mut headers = HeaderMap::new();
    let (status, mut answer, receipt) = match &result {
        Ok(page) => {
            let answer = match page.body.as_text() {
                Some(html) => json!({"html": html}),
                None => json!({"body_base64": BASE64_STANDARD.encode(&page.body.bytes)}),
            };
            (200, answer, &page.receipt)
        }
        Err(error) => {
            let status = refusal::status(
                error,
                repeatable,
                gateway.speaks(error.receipt().provider, Provider::WEB_BYPASS),
            );
            let mut problem = refusal::problem(error, status);
            problem["error"] = json!({"code": error.code(), "message": error.message(), "kind": error.kind(), "free": error.is_free()});
            headers.extend(refusal::retry_after(error, status));
            headers.extend((status == refusal::LEAVE_ALONE).then(|| {
                (
                    CONTENT_TYPE,
                    HeaderValue::from_static("application/problem+json"),
                )
            }));
            (status, problem, error.receipt())
        }
    };
    (answer["success"], answer["request_id"]) = (result.is_ok().into(), json!(receipt.request_id));
    (answer["provider"], answer["attempts"]) = (receipt.provider.into(), receipt.attempts.into());
    let (charge, balance) = (receipt.charge, receipt.balance.usd);
    answer["billing"] = json!({"charge_usd": charge.usd, "charge_credits": charge.credits, "balance_remaining_usd": balance});
    (
        StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY),
        with_receipt(headers, receipt),
        Json(answer),
    )
        .into_response()
}

fn request(gateway: &Gateway, body: &[u8]) -> Result<Request, Error> {
    let malformed = || {
        refusal::bad_request(
            r#"the body must be a JSON object such as {"url": "https://shop.example/p/7"}"#,
        )
    };
    let mut members: Map<String, Value> = serde_json::from_slice(body).map_err(|_| malformed())?;
    let mut request = Request::get(
        members
            .remove("url")
            .as_ref()
            .and_then(Value::as_str)
            .ok_or_else(malformed)?,
    );
    let wants_auto =
        members.get("mode").is_some_and(|mode| mode == "auto") && members.remove("mode").is_some();
    request.options.params = members
        .into_iter()
        .map(|(name, value)| (name, value.to_string()))
        .collect();
    request.params_for = Some(Provider::WEB_BYPASS);
    // `auto` is this protocol's usual mode, so a provider without one still serves it.
    request.options.auto =
        wants_auto && gateway.calls.client.quotes(&request.clone().auto()).is_ok();
    Ok(request)
}
