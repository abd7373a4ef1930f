//! The ZenRows Fetch protocol: `GET`, `POST` and `PUT /v1/?apikey=&url=`.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, RawQuery, State};
use axum::http::header::CONNECTION;
use axum::http::{HeaderMap, Method};
use axum::response::Response;
use surefetch::{PageOptions, is_hop_by_hop};

use super::service::{CALLER_HEADER, Service};
use crate::zenrows::{read_request, refuse, respond};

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
    let client = &service.calls.client;
    let (_place, body) = match service
        .admit(key_in_query.as_deref().or(key_in_header), body)
        .await
    {
        Ok(admitted) => admitted,
        Err(error) => return service.send(refuse(client, &error, true)),
    };
    let request = match read_request(method, options, others_headers(&service, &headers)) {
        Ok(request) => request.body(body),
        Err(error) => return service.send(refuse(client, &error, true)),
    };
    let is_repeatable = request.is_repeatable();
    service
        .fetch(request, from, &headers, |result| {
            respond(client, result, is_repeatable)
        })
        .await
}

/// The headers that may be meant for the target.
fn others_headers(service: &Service, headers: &HeaderMap) -> Vec<(String, String)> {
    let own_headers = own_headers(headers);
    let mut others = Vec::new();
    for (name, value) in headers {
        let is_own = is_hop_by_hop(name)
            || own_headers
                .iter()
                .any(|own| own.eq_ignore_ascii_case(name.as_str()));
        if !is_own && !service.token.occurs_in(value.as_bytes()) {
            others.push((
                name.to_string(),
                String::from_utf8_lossy(value.as_bytes()).into(),
            ));
        }
    }
    others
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
