//! The ZenRows Fetch protocol: `GET`, `POST` and `PUT /v1/?apikey=&url=`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, RawQuery, State};
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use surefetch::{Error, Format, Page, Provider, Request, is_hop_by_hop};

use super::{CALLER_HEADER, Gateway, refusal, with_receipt};

type Params = BTreeMap<String, String>;

pub(super) async fn fetch(
    State(gateway): State<Arc<Gateway>>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    method: Method,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let mut params = Params::new();
    for (name, value) in url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
        // An SDK sends a list as a repeated name.
        params
            .entry(name.into())
            .and_modify(|list| *list = format!("{list},{value}"))
            .or_insert(value.into());
    }
    let key = params.remove("apikey");
    let key = key
        .as_deref()
        .or(headers.get("x-api-key").and_then(|key| key.to_str().ok()));
    let mut repeatable = true;
    let result = async {
        let (_place, body) = gateway.admit(key, body).await?;
        let request = request(&gateway, method, params, &headers, body)?;
        repeatable = request.is_repeatable();
        gateway.fetch(request, from, &headers).await
    };
    match result.await {
        Ok(page) => relay(&gateway, &page, StatusCode::OK),
        Err(error) => refuse(&gateway, &error, repeatable),
    }
}

/// Parameters that every provider has a word for become typed options. The rest stay ZenRows' own.
fn request(
    gateway: &Gateway,
    method: Method,
    mut params: Params,
    headers: &HeaderMap,
    body: Bytes,
) -> Result<Request, Error> {
    let url = params
        .remove("url")
        .ok_or_else(|| refusal::bad_request("the `url` parameter is missing"))?;
    let mut request = Request::new(method, url).body(body);
    let options = &mut request.options;
    let mut flag = |name: &str| match params
        .remove(name)
        .map(|value| value.trim().to_ascii_lowercase())
        .as_deref()
    {
        Some("true" | "1") => Ok(true),
        Some("false" | "0" | "") | None => Ok(false),
        Some(_) => Err(refusal::bad_request(format!(
            "`{name}` must be true or false"
        ))),
    };
    (options.render, options.premium) = (flag("js_render")?, flag("premium_proxy")?);
    let (screenshot, relays_headers) = (flag("screenshot")?, flag("custom_headers")?);
    let mut take = |name: &str, value: &str| {
        params.get(name).is_some_and(|given| given == value) && params.remove(name).is_some()
    };
    (options.auto, options.extract) = (take("mode", "auto"), take("extract", "auto"));
    let formats = [
        ("markdown", Format::Markdown),
        ("plaintext", Format::Text),
        ("pdf", Format::Pdf),
    ];
    let format = formats
        .into_iter()
        .find(|(name, _)| !screenshot && take("response_type", name));
    options.format = format.map_or(
        if screenshot {
            Format::Screenshot
        } else {
            Format::Html
        },
        |(_, format)| format,
    );
    (options.country, options.wait_for) =
        (params.remove("proxy_country"), params.remove("wait_for"));
    (options.params, request.params_for) = (params, Some(Provider::ZENROWS));

    let listed = headers
        .get_all(CONNECTION)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|names| names.split(','));
    let ours: Vec<_> = listed
        .map(str::trim)
        .chain(["x-api-key", "proxy-connection", CALLER_HEADER])
        .collect();
    for (name, value) in headers {
        let is_for_target = if name == CONTENT_TYPE {
            request.method != Method::GET
        } else {
            relays_headers
        };
        let is_ours = is_hop_by_hop(name)
            || ours
                .iter()
                .any(|ours| ours.eq_ignore_ascii_case(name.as_str()));
        if is_for_target && !is_ours && !gateway.holds_token(value.as_bytes()) {
            request = request.header(name.as_str(), String::from_utf8_lossy(value.as_bytes()));
        }
    }
    Ok(request)
}

fn relay(gateway: &Gateway, page: &Page, status: StatusCode) -> Response {
    let mut headers = HeaderMap::new();
    let content_type = page.body.content_type.as_ref();
    let mut set = |name, value: Option<&String>| {
        headers.extend(value.and_then(|value| Some((name, HeaderValue::try_from(value).ok()?))))
    };
    if gateway.speaks(page.receipt.provider, Provider::ZENROWS) {
        let is_relayed = |name: &HeaderName| {
            !is_hop_by_hop(name) && name != "content-encoding" && name != "date"
        };
        headers.extend(
            page.headers
                .iter()
                .filter(|(name, _)| is_relayed(name))
                .map(|(name, value)| (name.clone(), value.clone())),
        );
    } else {
        set(CONTENT_TYPE, content_type);
        set(HeaderName::from_static("zr-content-type"), content_type);
        set(
            HeaderName::from_static("zr-final-url"),
            page.final_url.as_ref(),
        );
    }
    (
        status,
        with_receipt(headers, &page.receipt),
        Body::from(page.body.bytes.clone()),
    )
        .into_response()
}

fn refuse(gateway: &Gateway, error: &Error, repeatable: bool) -> Response {
    let native = gateway.speaks(error.receipt().provider, Provider::ZENROWS);
    let status = refusal::status(error, repeatable, native);
    let code = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    if let Some(answer) = error
        .answer()
        .filter(|answer| native && answer.status == status)
    {
        return relay(gateway, answer, code);
    }
    let mut headers = HeaderMap::from_iter([(
        CONTENT_TYPE,
        HeaderValue::from_static("application/problem+json"),
    )]);
    headers.extend(refusal::retry_after(error, status));
    (
        code,
        with_receipt(headers, error.receipt()),
        refusal::problem(error, status).to_string(),
    )
        .into_response()
}
