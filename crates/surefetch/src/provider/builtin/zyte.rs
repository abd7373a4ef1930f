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
use crate::request::options::is_asked_for;
use crate::request::{Format, PageOptions, Request};
use crate::transport::Answer;

const NAME: &str = "zyte";
/// Parameters that ask for data in place of the page.
const EXTRACTIONS: &[&str] = &[
    "article",
    "articleList",
    "articleNavigation",
    "forumThread",
    "jobPosting",
    "jobPostingNavigation",
    "pageContent",
    "product",
    "productList",
    "productNavigation",
    "serp",
];
/// Parameters that ask for something beside the page.
const EXTRAS: &[&str] = &[
    "customAttributes",
    "networkCapture",
    "responseCookies",
    "screenshot",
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
        if uses_browser(options) {
            ask_for_browser(request, &mut envelope)?;
        } else {
            ask_for_http(request, &mut envelope)?;
        }

        Ok(Prepared::new(
            envelope.post(endpoint.url).basic(endpoint.key, "")?,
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
        if let Some(complaint) = json
            .objects("actions")
            .iter()
            .find_map(|action| action.text("error"))
        {
            reply.set_unfinished(&complaint);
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
    if asks_for_any(options, &["serp"]) {
        return Err(unsupported(NAME, "`serp` with a browser's output")
            .with_hint("pass serpOptions instead"));
    }
    envelope.set(output, Some(true))?;
    // Left to itself, it may turn JavaScript off for a site.
    envelope.set_default("javascript", true);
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
    // A body would be another download to pay for, and `serp` allows none.
    if !asks_for_any(options, EXTRACTIONS) {
        envelope.set_default("httpResponseBody", true);
        envelope.set_default("httpResponseHeaders", true);
    }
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

fn asks_for_any(options: &PageOptions, outputs: &[&str]) -> bool {
    outputs.iter().any(|name| {
        options
            .params
            .get(*name)
            .is_some_and(|value| is_asked_for(value))
    })
}

fn uses_browser(options: &PageOptions) -> bool {
    options.render
        || options.format == Format::Screenshot
        || asks_for_any(options, &["browserHtml", "screenshot", "actions"])
}

/// With any output but the page, the whole answer is the body.
fn asks_for_other_outputs(options: &PageOptions) -> bool {
    let declines_body = options
        .params
        .get("httpResponseBody")
        .is_some_and(|value| !is_asked_for(value));
    (declines_body && !uses_browser(options))
        || asks_for_any(options, EXTRACTIONS)
        || asks_for_any(options, EXTRAS)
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
        reply.set_text(html, Format::Html, None);
    } else if let Some(body) = json.text("httpResponseBody") {
        reply.set_base64(&body, reply.target_content_type());
    } else {
        reply.set_missing();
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
