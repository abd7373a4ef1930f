//! The ZenRows Fetch protocol: `GET`, `POST` and `PUT /v1/?apikey=&url=`.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, RawQuery, State};
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::Response;
use surefetch::{Error, Format, Page, PageOptions, Provider, Request, is_hop_by_hop, parse_switch};

use super::refusal::{self, Refusal};
use super::service::{Answer, CALLER_HEADER, Service, add_receipt, set_header};

const RESPONSE_TYPES: [(&str, Format); 3] = [
    ("markdown", Format::Markdown),
    ("plaintext", Format::Text),
    ("pdf", Format::Pdf),
];

pub(super) async fn fetch(
    State(service): State<Arc<Service>>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    method: Method,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let mut options = PageOptions::default();
    for (name, value) in url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
        // An SDK sends a list as a repeated name.
        options.append_param(&name, &value);
    }
    let key_in_query = options.params.remove("apikey");
    let key_in_header = headers.get("x-api-key").and_then(|key| key.to_str().ok());
    let (_place, body) = match service
        .admit(key_in_query.as_deref().or(key_in_header), body)
        .await
    {
        Ok(admitted) => admitted,
        Err(error) => return service.send(refuse(&service, &error, true)),
    };
    let request = match read_request(&service, method, options, &headers) {
        Ok(request) => request.body(body),
        Err(error) => return service.send(refuse(&service, &error, true)),
    };
    let is_repeatable = request.is_repeatable();
    let respond = |result| match result {
        Ok(page) => relay(&service, &page, StatusCode::OK),
        Err(error) => refuse(&service, &error, is_repeatable),
    };
    service.fetch(request, from, &headers, respond).await
}

/// Parameters that every provider has a word for become typed options. The rest stay ZenRows' own.
fn read_request(
    service: &Service,
    method: Method,
    mut options: PageOptions,
    headers: &HeaderMap,
) -> Result<Request, Error> {
    let url = options
        .params
        .remove("url")
        .ok_or_else(|| refusal::bad_request("the `url` parameter is missing"))?;
    options.render = take_switch(&mut options, "js_render")?;
    options.premium = take_switch(&mut options, "premium_proxy")?;
    options.auto = take_if_equal(&mut options, "mode", "auto");
    options.extract = take_if_equal(&mut options, "extract", "auto");
    options.format = take_format(&mut options)?;
    options.country = options.params.remove("proxy_country");
    options.wait_for = options.params.remove("wait_for");
    let relays_headers = take_switch(&mut options, "custom_headers")?;

    let own_headers = own_headers(headers);
    for (name, value) in headers {
        let is_for_target = if name == CONTENT_TYPE {
            method != Method::GET
        } else {
            relays_headers
        };
        let is_own = is_hop_by_hop(name)
            || own_headers
                .iter()
                .any(|own| own.eq_ignore_ascii_case(name.as_str()));
        if is_for_target && !is_own && !service.token.occurs_in(value.as_bytes()) {
            options.headers.push((
                name.to_string(),
                String::from_utf8_lossy(value.as_bytes()).into(),
            ));
        }
    }
    let mut request = Request::new(method, url).options(options);
    request.params_for = Some(Provider::ZENROWS.name().into());
    Ok(request)
}

fn take_switch(options: &mut PageOptions, name: &str) -> Result<bool, Error> {
    let value = options.params.remove(name).unwrap_or_default();
    parse_switch(&value)
        .ok_or_else(|| refusal::bad_request(format!("`{name}` must be true or false")))
}

fn take_if_equal(options: &mut PageOptions, name: &str, value: &str) -> bool {
    let is_equal = options.params.get(name).is_some_and(|given| given == value);
    if is_equal {
        options.params.remove(name);
    }
    is_equal
}

fn take_format(options: &mut PageOptions) -> Result<Format, Error> {
    if take_switch(options, "screenshot")? {
        return Ok(Format::Screenshot);
    }
    for (name, format) in RESPONSE_TYPES {
        if take_if_equal(options, "response_type", name) {
            return Ok(format);
        }
    }
    Ok(Format::Html)
}

/// The headers that are meant for the gateway, with those that `Connection` lists.
fn own_headers(headers: &HeaderMap) -> Vec<&str> {
    let mut own = vec!["x-api-key", "proxy-connection", CALLER_HEADER];
    for listed in headers.get_all(CONNECTION) {
        own.extend(
            listed
                .to_str()
                .unwrap_or_default()
                .split(',')
                .map(str::trim),
        );
    }
    own
}

fn relay(service: &Service, page: &Page, status: StatusCode) -> Answer {
    let mut headers = HeaderMap::new();
    if service.speaks(&page.receipt, Provider::ZENROWS) {
        for (name, value) in &page.headers {
            if !is_hop_by_hop(name) && name != "content-encoding" && name != "date" {
                headers.append(name, value.clone());
            }
        }
    } else {
        set_header(
            &mut headers,
            "content-type",
            page.body.content_type.as_ref(),
        );
        set_header(
            &mut headers,
            "zr-content-type",
            page.body.content_type.as_ref(),
        );
        set_header(&mut headers, "zr-final-url", page.final_url.as_ref());
    }
    add_receipt(&mut headers, &page.receipt);
    Answer {
        status,
        headers,
        body: page.body.bytes.clone(),
    }
}

fn refuse(service: &Service, error: &Error, is_repeatable: bool) -> Answer {
    let is_native = service.speaks(error.receipt(), Provider::ZENROWS);
    let refusal = Refusal::new(error, is_repeatable, is_native);
    if is_native
        && let Some(answer) = error.answer()
        && answer.status == refusal.status
    {
        return relay(service, answer, refusal.status_code());
    }
    let mut headers = HeaderMap::new();
    set_header(&mut headers, "content-type", Some(refusal::PROBLEM_JSON));
    set_header(&mut headers, "retry-after", refusal.retry_after());
    add_receipt(&mut headers, error.receipt());
    Answer {
        status: refusal.status_code(),
        headers,
        body: refusal.problem().to_string().into(),
    }
}
