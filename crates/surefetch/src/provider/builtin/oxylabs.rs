//! Oxylabs' Realtime API: a JSON envelope both ways. A failed job comes as a 200 too. It limits jobs a second and not
//! concurrency, and never says what a request cost.
//!
//! This file uses only what the crate exports, which `tests/outsider.rs` checks.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::Billing::{Charged, Free, Unknown};
use crate::provider::{
    Answer, Complaint, Concurrency, Endpoint, Envelope, Json, Prepared, Protocol, Rates, Reply,
    check_format, check_method, looks_binary, unsupported,
};
use crate::{
    Error, ErrorKind, Format, Method, Quote, Request, Retry, Setting, Target, Unit, phrase,
};

const NAME: &str = "oxylabs";
const LONGEST_WAIT_SECONDS: u32 = 60;
/// A domain with few successes is held to one request in this time.
const THROTTLED_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Oxylabs;

impl Protocol for Oxylabs {
    fn name(&self) -> &str {
        NAME
    }

    fn key_variable(&self) -> Option<&str> {
        Some("OXYLABS_PASSWORD")
    }

    fn identity_variable(&self) -> Option<&str> {
        Some("OXYLABS_USERNAME")
    }

    fn base_url(&self) -> &str {
        "https://realtime.oxylabs.io/v1/"
    }

    fn endpoint_name(&self) -> &str {
        "queries"
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(190)
    }

    /// Enough for its highest rate with pages that take ten seconds.
    fn concurrency(&self) -> Concurrency {
        Concurrency {
            start: 1024,
            most: 1024,
        }
    }

    fn rates(&self) -> Rates {
        Rates {
            all: Some(10),
            rendered: Some(3),
        }
    }

    fn units(&self) -> &[Unit] {
        &[]
    }

    fn prepare(&self, request: &Request, endpoint: Endpoint<'_>) -> Result<Prepared, Error> {
        let options = &request.options;
        check_options(request)?;
        let render = match options.format {
            Format::Screenshot => Some("png"),
            _ => options.render.then_some("html"),
        };
        let wait = |value| {
            let selector = json!({"type": "css", "value": value});
            json!([{"type": "wait_for_element", "selector": selector, "timeout_s": LONGEST_WAIT_SECONDS}])
        };
        let context = context(request);

        let mut envelope = Envelope::from_request(request)?;
        envelope.set_default("source", "universal");
        envelope.set("render", render)?;
        // A country in lower case is ignored, and the job is charged.
        envelope.set(
            "geo_location",
            options
                .country
                .as_ref()
                .map(|country| country.to_ascii_uppercase()),
        )?;
        envelope.set(
            "markdown",
            (options.format == Format::Markdown).then_some(true),
        )?;
        envelope.set("browser_instructions", options.wait_for.as_ref().map(wait))?;
        envelope.set("context", (!context.is_empty()).then_some(context))?;
        envelope.set(
            "content_encoding",
            asks_for_base64(request).then_some("base64"),
        )?;

        let is_rendered = envelope.0.get("render").is_some_and(|render| render != "");
        let outgoing = envelope
            .post(endpoint.url)
            .basic(endpoint.identity, endpoint.key)?;
        let mut prepared = Prepared::new(outgoing, Quote::default());
        prepared.is_rendered = is_rendered;
        Ok(prepared)
    }

    fn read(&self, request: &Request, answer: &Answer) -> Reply {
        let mut reply = Reply::of(answer);
        reply.capacity.rates = Rates {
            all: rate(answer, "total-requests"),
            rendered: rate(answer, "total-render-requests"),
        };
        reply.page.receipt.request_id = answer.header("x-oxylabs-job-id").map(Into::into);
        let json = Json::parse(&answer.body);
        if !answer.is_success() {
            reply.failure = Some(refusal(request, answer, &json));
            return reply;
        }

        let results = json.objects("results");
        let status: Option<u16> = results.first().and_then(|result| result.get("status_code"));
        // A job that has faulted may show any status, 200 too.
        if json.object("job").text("status").as_deref() == Some("faulted")
            || matches!(status, Some(612 | 613))
        {
            reply.failure = Some(faulted());
        } else if let (Some(result), Some(status)) = (results.first(), status) {
            read_result(request, result, status, &mut reply);
        } else {
            reply.set_unreadable();
        }
        reply
    }
}

fn check_options(request: &Request) -> Result<(), Error> {
    let options = &request.options;
    check_method(NAME, request, &[Method::GET, Method::POST])?;
    check_format(
        NAME,
        request,
        &[Format::Html, Format::Markdown, Format::Screenshot],
    )?;
    if options.extract {
        return Err(unsupported(NAME, "structured extraction by that name")
            .with_hint("pass its own, parse=true"));
    }
    if options.premium {
        let what = phrase![
            Setting("premium"),
            " on request: it chooses its proxies itself"
        ];
        return Err(unsupported(NAME, what).with_hint("leave that out"));
    }
    if options.wait_for.is_some() && (!options.render || options.format == Format::Screenshot) {
        return Err(unsupported(
            NAME,
            phrase![
                Setting("wait_for"),
                " without ",
                Setting("render"),
                ", or with a screenshot"
            ],
        ));
    }
    let headers = request.header_map()?;
    if headers.contains_key("user-agent") {
        return Err(unsupported(NAME, "a User-Agent of your own")
            .with_hint("pass its parameter user_agent_type"));
    }
    if headers.contains_key("cookie") {
        return Err(
            unsupported(NAME, "a Cookie header").with_hint("pass cookies in its parameter context")
        );
    }
    Ok(())
}

fn context(request: &Request) -> Vec<Value> {
    let mut pairs = Vec::new();
    let headers: Map<_, _> = request
        .options
        .headers
        .iter()
        .map(|(name, value)| (name.clone(), json!(value)))
        .collect();
    if !headers.is_empty() {
        pairs.push(("force_headers", json!(true)));
        pairs.push(("headers", json!(headers)));
    }
    if request.method == Method::POST {
        pairs.push(("http_method", json!("post")));
        pairs.push(("content", json!(BASE64_STANDARD.encode(&request.body))));
    }
    pairs
        .into_iter()
        .map(|(key, value)| json!({"key": key, "value": value}))
        .collect()
}

fn asks_for_base64(request: &Request) -> bool {
    match request.options.params.get("content_encoding") {
        Some(encoding) => encoding == "base64",
        None => request.options.format == Format::Html && looks_binary(&request.url),
    }
}

/// The header's name has an id in the middle.
fn rate(answer: &Answer, limit: &str) -> Option<u32> {
    let prefix = format!("x-ratelimit-{limit}-");
    let names = answer.headers.keys().map(|name| name.as_str());
    let fitting = names.filter(|name| name.starts_with(&prefix) && name.ends_with("-limit"));
    fitting.filter_map(|name| answer.header_number(name)).min()
}

fn faulted() -> Error {
    Error::new(
        ErrorKind::Target,
        Free,
        "FAULTED",
        "the provider could not get the page",
    )
    .with_retry(Retry::Now)
}

fn read_result(request: &Request, result: &Json<'_>, status: u16, reply: &mut Reply) {
    reply.page.final_url = result.text("url");
    if let Some(id) = result.text("job_id") {
        reply.page.receipt.request_id = Some(id);
    }
    reply.add_target_headers(
        &result
            .object("_response")
            .get("headers")
            .unwrap_or_default(),
    );
    let context = request.options.params.get("context");
    let billing = match status {
        200..300 | 400..500 => Charged,
        _ if context.is_some_and(|context| context.contains("successful_status_codes")) => Unknown,
        _ => Free,
    };
    reply.set_target_status(status, billing);
    reply.retry_if_free();

    let format = request.options.format;
    let content_type = reply.target_content_type();
    match result.get("content") {
        Some(Value::String(image)) if format == Format::Screenshot => {
            reply.set_base64(&image, Some("image/png".into()))
        }
        Some(Value::String(bytes)) if asks_for_base64(request) => {
            reply.set_base64(&bytes, content_type)
        }
        Some(Value::String(text)) => reply.set_text(text, format, content_type.as_deref()),
        Some(parsed @ (Value::Object(_) | Value::Array(_))) => {
            reply.set_text(parsed.to_string(), Format::Html, Some("application/json"));
        }
        _ => reply.set_missing(),
    }
    reply.refuse_if_ruined("content_encoding=base64");
    for member in [
        "browser_instructions_error",
        "browser_instructions_warnings",
    ] {
        let problem: Value = result.get(member).unwrap_or_default();
        if !problem.is_null() && problem != json!([]) {
            reply.set_unfinished(&problem.to_string());
        }
    }
}

fn refusal(request: &Request, answer: &Answer, json: &Json<'_>) -> Error {
    let message = json.text("message").or(answer.plain_text());
    let words = message.as_deref().unwrap_or_default().to_ascii_lowercase();
    let complaint = Complaint::new(answer, None, message);
    match answer.status {
        401..=403 => complaint.error(ErrorKind::Account, Free),
        429 if is_about_the_domain(request, &words) => complaint
            .error(ErrorKind::Target, Free)
            .holding_host(THROTTLED_WAIT),
        429 if words.contains("quota") => complaint.error(ErrorKind::Account, Free),
        429 => complaint.error(ErrorKind::Service, Free).busy(),
        500 => complaint
            .error(ErrorKind::Service, Free)
            .with_retry(Retry::Now),
        612 | 613 => faulted(),
        // The job may have gone on to a result, and that is charged.
        408 | 501.. => complaint.error(ErrorKind::Unconfirmed, Unknown),
        _ => complaint.error(ErrorKind::Request, Free),
    }
}

fn is_about_the_domain(request: &Request, words: &str) -> bool {
    let Ok(target) = Target::parse(&request.url) else {
        return false;
    };
    let host = format!(".{}", target.host());
    let mut names = words
        .split(|c: char| !c.is_alphanumeric() && !"-.".contains(c))
        .map(|name| name.trim_matches('.'));
    words.contains("success rate")
        || names.any(|name| name.contains('.') && host.ends_with(&format!(".{name}")))
}
