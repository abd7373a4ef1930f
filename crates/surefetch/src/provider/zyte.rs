//! Zyte API: a JSON envelope both ways. It never says what a request cost.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Spec;
use super::wire::{self, Endpoint, Envelope, Json, Order, Reading};
use crate::error::Again;
use crate::transport::Answer;
use crate::{Error, ErrorKind, Format, Method, Quote, Request};

pub(super) static SPEC: Spec = Spec {
    name: "zyte",
    key_variable: Some("ZYTE_API_KEY"),
    base_url: "https://api.zyte.com/v1/",
    leaf: "extract",
    timeout: Duration::from_secs(320),
    concurrency: (15, 512),
    units: &[],
    build,
    read,
};

fn build(request: &Request, endpoint: Endpoint<'_>) -> Result<Order, Error> {
    let options = &request.options;
    wire::refuse_others(
        SPEC.name,
        request,
        std::slice::from_ref(&request.method),
        &[Format::Html, Format::Screenshot],
    )?;
    let screenshot = options.format == Format::Screenshot;
    let browser = options.render || screenshot || options.params.contains_key("browserHtml");
    let header = |wanted: &str| {
        options
            .headers
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
    };
    let referer = header("referer").map(|(_, value)| json!({"referer": value}));
    wire::refuse(
        SPEC.name,
        &[
            (
                options.extract,
                "structured extraction by that name; pass one of its own, such as product=true",
            ),
            (
                options.wait_for.is_some() && !browser,
                "`wait_for` without `render`; add it",
            ),
            (
                browser && request.method != Method::GET,
                "a browser with any method but GET",
            ),
            (
                browser && options.headers.len() > usize::from(referer.is_some()),
                "headers but Referer in a browser",
            ),
            (
                header("cookie").is_some(),
                "a Cookie header; pass its parameter requestCookies instead",
            ),
        ],
    )?;
    let mut envelope = Envelope::passing(request)?;
    envelope.set("ipType", options.premium.then_some("residential"))?;
    envelope.set(
        "geolocation",
        options
            .country
            .as_ref()
            .map(|country| country.to_ascii_uppercase()),
    )?;
    if browser {
        let wait = |value| json!([{"action": "waitForSelector", "selector": {"type": "css", "value": value}}]);
        envelope.set(
            if screenshot {
                "screenshot"
            } else {
                "browserHtml"
            },
            Some(true),
        )?;
        envelope.set("actions", options.wait_for.as_ref().map(wait))?;
        envelope.set("requestHeaders", referer)?;
    } else {
        let headers: Vec<Value> = options
            .headers
            .iter()
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect();
        envelope.default_to("httpResponseBody", true);
        envelope.default_to("httpResponseHeaders", true);
        envelope.set(
            "customHttpRequestHeaders",
            (!headers.is_empty()).then_some(headers),
        )?;
        envelope.set(
            "httpRequestMethod",
            (request.method != Method::GET).then_some(request.method.as_str()),
        )?;
        envelope.set(
            "httpRequestBody",
            (!request.body.is_empty()).then(|| BASE64_STANDARD.encode(&request.body)),
        )?;
    }
    let basic = format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{}:", endpoint.key))
    );
    Ok(Order::new(
        envelope
            .post(endpoint.url)
            .secret("authorization", &basic)?,
        Quote::default(),
    ))
}

fn read(request: &Request, answer: &Answer) -> Reading {
    let json = Json::parse(&answer.body);
    let mut reading = Reading::of(answer);
    reading.page.receipt.request_id = answer.header("request-id").map(Into::into);
    if !answer.is_success() {
        reading.failure = Some(failure(answer, &json));
    } else if json.is_empty() {
        reading.failure = Some(wire::unreadable(answer));
    } else {
        reading.page.final_url = json.text("url");
        reading.judge_target(json.get("statusCode"));
        // A parameter set to `true` asks for another output, so the whole answer is the body.
        if !request
            .options
            .params
            .iter()
            .any(|(name, value)| value == "true" && !is_plain_switch(name))
        {
            unwrap_page(&json, &mut reading);
        }
    }
    reading
}

fn is_plain_switch(name: &str) -> bool {
    [
        "javascript",
        "browserHtml",
        "httpResponseBody",
        "httpResponseHeaders",
    ]
    .contains(&name)
}

fn unwrap_page(json: &Json<'_>, reading: &mut Reading) {
    #[derive(Deserialize)]
    struct Header {
        name: String,
        value: String,
    }
    if let Some(image) = json.text("screenshot") {
        reading.set_base64(
            &image,
            Some(
                if image.starts_with("iVBOR") {
                    "image/png"
                } else {
                    "image/jpeg"
                }
                .into(),
            ),
        );
    } else if let Some(html) = json.text("browserHtml") {
        reading.set_text(html, Format::Html);
    } else if let Some(body) = json.text("httpResponseBody") {
        let headers: Vec<Header> = json.get("httpResponseHeaders").unwrap_or_default();
        let content_type = headers
            .into_iter()
            .find(|header| header.name.eq_ignore_ascii_case("content-type"));
        reading.set_base64(&body, content_type.map(|header| header.value));
    }
}

/// Only a 200 is charged.
fn failure(answer: &Answer, problem: &Json<'_>) -> Error {
    let fail = |kind| {
        wire::failure(
            kind,
            answer,
            problem.text("type"),
            problem.text("detail").or(problem.text("title")),
        )
    };
    let once = |error: Error| error.with(|verdict| verdict.again = Again::Once);
    match answer.status {
        401 | 403 => fail(ErrorKind::Account),
        421 => fail(ErrorKind::Target),
        429 if problem
            .text("type")
            .is_some_and(|kind| kind.ends_with("domain-limit")) =>
        {
            fail(ErrorKind::Target).again()
        }
        429 => fail(ErrorKind::Service).busy(),
        451 => fail(ErrorKind::Target).blocked(),
        503 => fail(ErrorKind::Service).again(),
        520 => fail(ErrorKind::Target).again(),
        521 => once(fail(ErrorKind::Target)),
        500.. => once(fail(ErrorKind::Service)),
        _ => fail(ErrorKind::Request),
    }
}
