//! Zyte API: a JSON envelope both ways. It never says what a request cost.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::shared::wait_without_render;
use crate::error::{Error, ErrorKind, Retry};
use crate::money::Billing::{Charged, Free};
use crate::money::{Quote, Unit};
use crate::provider::json::{Envelope, Json};
use crate::provider::protocol::{
    Concurrency, Endpoint, Prepared, Protocol, check_format, unsupported,
};
use crate::provider::reply::{Complaint, Reply};
use crate::request::{Format, PageOptions, Request};
use crate::transport::Answer;

const NAME: &str = "zyte";
/// Parameters that can be on without asking for an output besides the page.
const PLAIN_SWITCHES: [&str; 4] = [
    "javascript",
    "browserHtml",
    "httpResponseBody",
    "httpResponseHeaders",
];

pub(crate) struct Zyte;

impl Protocol for Zyte {
    fn name(&self) -> &str {
        NAME
    }

    fn key_variable(&self) -> Option<&str> {
        Some("ZYTE_API_KEY")
    }

    fn base_url(&self) -> &str {
        "https://api.zyte.com/v1/"
    }

    fn endpoint_name(&self) -> &str {
        "extract"
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(320)
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency {
            start: 15,
            most: 512,
        }
    }

    fn units(&self) -> &[Unit] {
        &[]
    }

    fn prepare(&self, request: &Request, endpoint: Endpoint<'_>) -> Result<Prepared, Error> {
        let options = &request.options;
        check_format(NAME, request, &[Format::Html, Format::Screenshot])?;
        if options.extract {
            let refusal = unsupported(NAME, "structured extraction by that name");
            return Err(refusal.with_hint("pass one of its own, such as product=true"));
        }
        let mut envelope = Envelope::from_request(request)?;
        envelope.set("ipType", options.premium.then_some("residential"))?;
        envelope.set(
            "geolocation",
            options
                .country
                .as_ref()
                .map(|country| country.to_ascii_uppercase()),
        )?;
        if options.render
            || options.format == Format::Screenshot
            || options.params.contains_key("browserHtml")
        {
            ask_for_browser(request, &mut envelope)?;
        } else {
            ask_for_http(request, &mut envelope)?;
        }
        let basic = format!(
            "Basic {}",
            BASE64_STANDARD.encode(format!("{}:", endpoint.key))
        );
        Ok(Prepared::new(
            envelope
                .post(endpoint.url)
                .secret("authorization", &basic)?,
            Quote::default(),
        ))
    }

    fn read(&self, request: &Request, answer: &Answer) -> Reply {
        let mut reply = Reply::of(answer);
        reply.page.receipt.request_id = answer.header("request-id").map(Into::into);
        let json = Json::parse(&answer.body);
        if !answer.is_success() {
            reply.failure = Some(failure(answer, &json));
            return reply;
        }
        if json.is_empty() {
            reply.set_unreadable();
            return reply;
        }
        reply.page.final_url = json.text("url");
        if let Some(status) = json.get("statusCode") {
            reply.set_target_status(status, Charged);
        }
        #[derive(Deserialize)]
        struct Header {
            name: String,
            value: String,
        }
        for header in json
            .get::<Vec<Header>>("httpResponseHeaders")
            .unwrap_or_default()
        {
            reply.add_target_header(&header.name, header.value);
        }
        if !asks_for_other_outputs(&request.options) {
            unwrap_page(&json, &mut reply);
        }
        reply
    }
}

fn header<'a>(options: &'a PageOptions, wanted: &str) -> Option<&'a str> {
    let (_, value) = options
        .headers
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
    Some(value)
}

fn ask_for_browser(request: &Request, envelope: &mut Envelope) -> Result<(), Error> {
    let options = &request.options;
    let referer = header(options, "referer").map(|value| json!({"referer": value}));
    if request.method != Method::GET {
        return Err(unsupported(NAME, "a browser with any method but GET"));
    }
    if options.headers.len() > usize::from(referer.is_some()) {
        return Err(unsupported(NAME, "headers but Referer in a browser"));
    }
    let output = if options.format == Format::Screenshot {
        "screenshot"
    } else {
        "browserHtml"
    };
    let wait =
        |value| json!([{"action": "waitForSelector", "selector": {"type": "css", "value": value}}]);
    envelope.set(output, Some(true))?;
    envelope.set("actions", options.wait_for.as_ref().map(wait))?;
    envelope.set("requestHeaders", referer)
}

fn ask_for_http(request: &Request, envelope: &mut Envelope) -> Result<(), Error> {
    let options = &request.options;
    if options.wait_for.is_some() {
        return Err(wait_without_render(NAME));
    }
    if header(options, "cookie").is_some() {
        return Err(unsupported(NAME, "a Cookie header")
            .with_hint("pass its parameter requestCookies instead"));
    }
    let headers: Vec<Value> = options
        .headers
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect();
    envelope.set_default("httpResponseBody", true);
    envelope.set_default("httpResponseHeaders", true);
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
    )
}

/// A parameter that is sent as JSON's `true` asks for another output. The whole answer is then the body.
fn asks_for_other_outputs(options: &PageOptions) -> bool {
    options
        .params
        .iter()
        .any(|(name, value)| value == "true" && !PLAIN_SWITCHES.contains(&name.as_str()))
}

fn unwrap_page(json: &Json<'_>, reply: &mut Reply) {
    if let Some(image) = json.text("screenshot") {
        let content_type = if image.starts_with("iVBOR") {
            "image/png"
        } else {
            "image/jpeg"
        };
        reply.set_base64(&image, Some(content_type.into()));
    } else if let Some(html) = json.text("browserHtml") {
        reply.set_text(html, Format::Html);
    } else if let Some(body) = json.text("httpResponseBody") {
        let content_type = reply.page.target_headers.get("content-type");
        let content_type =
            content_type.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        reply.set_base64(&body, content_type);
    }
}

/// Only a 200 is charged.
fn failure(answer: &Answer, problem: &Json<'_>) -> Error {
    let message = problem.text("detail").or(problem.text("title"));
    let complaint = Complaint::new(answer, problem.text("type"), message);
    let free = |kind| complaint.error(kind, Free);
    let is_domain_limit = problem
        .text("type")
        .is_some_and(|kind| kind.ends_with("domain-limit"));
    match answer.status {
        401 | 403 => free(ErrorKind::Account),
        421 => free(ErrorKind::Target),
        429 if is_domain_limit => free(ErrorKind::Target).with_retry(Retry::Now),
        429 => free(ErrorKind::Service).busy(),
        451 => free(ErrorKind::Target).blocked(),
        503 => free(ErrorKind::Service).with_retry(Retry::Now),
        520 => free(ErrorKind::Target).with_retry(Retry::Now),
        521 => free(ErrorKind::Target).with_retry(Retry::Once),
        500.. => free(ErrorKind::Service).with_retry(Retry::Once),
        _ => free(ErrorKind::Request),
    }
}
