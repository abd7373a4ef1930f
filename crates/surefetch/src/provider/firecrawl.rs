//! Firecrawl's v2 scrape: a JSON envelope both ways. Left alone, it serves a trimmed copy up to two days old.

use std::time::Duration;

use http::Method;
use serde_json::{Map, Value, json};

use super::Spec;
use super::wire::{self, Endpoint, Envelope, Json, Order, Reading};
use crate::transport::Answer;
use crate::{Error, ErrorKind, Format, Quote, Request, Unit};

pub(super) static SPEC: Spec = Spec {
    name: "firecrawl",
    key_variable: Some("FIRECRAWL_API_KEY"),
    base_url: "https://api.firecrawl.dev/v2/",
    leaf: "scrape",
    timeout: Duration::from_millis(SERVER_TIMEOUT_MS + MARGIN_MS),
    concurrency: (2, 150),
    units: &[Unit::Credits],
    build,
    read,
};

const SERVER_TIMEOUT_MS: u64 = 60_000;
const MARGIN_MS: u64 = 30_000;
const X_COM_CREDITS: u32 = 30;
const PASSING: [&str; 4] = [
    "UNKNOWN_ERROR",
    "SCRAPE_ALL_ENGINES_FAILED",
    "SCRAPE_PDF_PREFETCH_FAILED",
    "SCRAPE_PDF_ANTIBOT_ERROR",
];
const SITE_REFUSED: [&str; 5] = [
    "UNSUPPORTED_SITE",
    "SAFE_MODE_BLOCKED",
    "unsafe_domain_blocked",
    "SCRAPE_MEDIA_ACCESS_DENIED",
    "AGENT_INDEX_ONLY",
];

fn member(format: Format) -> &'static str {
    if format == Format::Html {
        "rawHtml"
    } else {
        format.as_str()
    }
}

fn build(request: &Request, endpoint: Endpoint<'_>) -> Result<Order, Error> {
    let options = &request.options;
    wire::refuse_others(
        SPEC.name,
        request,
        &[Method::GET],
        &[Format::Html, Format::Markdown, Format::Screenshot],
    )?;
    wire::refuse(
        SPEC.name,
        &[
            (
                options.render,
                "`render` on request: it decides by itself, so leave that out",
            ),
            (options.extract, "structured extraction; use selectors"),
        ],
    )?;
    let mut envelope = Envelope::passing(request)?;
    let headers: Map<_, _> = options
        .headers
        .iter()
        .map(|(name, value)| (name.clone(), json!(value)))
        .collect();
    envelope.set("headers", (!headers.is_empty()).then_some(headers))?;
    envelope.set("proxy", options.premium.then_some("enhanced"))?;
    envelope.set(
        "location",
        options
            .country
            .as_ref()
            .map(|country| json!({"country": country.to_ascii_uppercase()})),
    )?;
    envelope.set(
        "actions",
        options
            .wait_for
            .as_ref()
            .map(|selector| json!([{"type": "wait", "selector": selector}])),
    )?;
    envelope.default_to("formats", [member(options.format)]);
    envelope.default_to("maxAge", 0);
    envelope.default_to("onlyMainContent", false);
    // Parsing a PDF costs a credit for each of its pages.
    envelope.default_to("parsers", json!([]));
    envelope.default_to("timeout", SERVER_TIMEOUT_MS);

    let server_timeout = envelope
        .0
        .get("timeout")
        .and_then(Value::as_u64)
        .unwrap_or(SERVER_TIMEOUT_MS);
    let host = crate::parse_url(&request.url)?
        .host_str()
        .map(|host| format!(".{host}"))
        .unwrap_or_default();
    let credits = if host.ends_with(".x.com") || host.ends_with(".twitter.com") {
        X_COM_CREDITS
    } else {
        1
    };
    Ok(Order {
        outgoing: envelope.post(endpoint.url).bearer(endpoint.key)?,
        quote: Quote::credits(credits, options.params.is_empty().then_some(credits)),
        timeout: Some(Duration::from_millis(
            server_timeout.min(300_000) + MARGIN_MS,
        )),
    })
}

fn read(request: &Request, answer: &Answer) -> Reading {
    let json = Json::parse(&answer.body);
    let mut reading = Reading::of(answer);
    match (answer.is_success(), json.get("success")) {
        (true, Some(true)) => read_page(request, &json.object("data"), &mut reading),
        (true, None) => reading.failure = Some(wire::unreadable(answer)),
        _ => reading.failure = Some(failure(request, answer, &json)),
    }
    reading
}

fn read_page(request: &Request, data: &Json<'_>, reading: &mut Reading) {
    let (metadata, format) = (data.object("metadata"), request.options.format);
    reading.page.final_url = metadata.text("url");
    reading.page.receipt.request_id = metadata.text("scrapeId");
    reading.page.receipt.charge.credits = metadata.amount("creditsUsed");
    reading.hints.crowded = metadata.get("concurrencyLimited") == Some(true);
    reading.judge_target(metadata.get("statusCode"));
    // With the caller's own `formats`, the whole answer is the body.
    let Some(content) = data
        .text(member(format))
        .filter(|_| !request.options.params.contains_key("formats"))
    else {
        return;
    };
    let pdf = metadata
        .text("contentType")
        .filter(|content_type| content_type.starts_with("application/pdf"));
    if format == Format::Screenshot {
        reading.link = Some(content);
    } else if pdf.is_none() || reading.set_base64(&content, pdf).is_none() {
        reading.set_text(content, format);
    }
}

fn failure(request: &Request, answer: &Answer, json: &Json<'_>) -> Error {
    let fail = |kind| wire::failure(kind, answer, json.text("code"), json.text("error"));
    let code = json.text("code").unwrap_or_default();
    let error = match (answer.status, code.as_str()) {
        (_, "SCRAPE_PROMPT_INJECTION_DETECTED" | "SCRAPE_LOCKDOWN_CACHE_MISS") => {
            fail(ErrorKind::Target).charged()
        }
        (401 | 402, _) => fail(ErrorKind::Account),
        (403, code) if SITE_REFUSED.contains(&code) => fail(ErrorKind::Target).blocked(),
        (408, _) => fail(ErrorKind::Target).again(),
        (409 | 413 | 422, _) => fail(ErrorKind::Request).charged(),
        (429, _) => fail(ErrorKind::Service).busy(),
        (500, code) if PASSING.contains(&code) => fail(ErrorKind::Target).again(),
        (500, "") => fail(ErrorKind::Service),
        (200..300 | 500, _) => fail(ErrorKind::Target),
        (501.., _) => wire::in_doubt(fail(ErrorKind::Service)),
        _ => fail(ErrorKind::Request),
    };
    // Opt-in threat scans and injection checks are billed even when the scrape fails.
    let scanned = request.options.params.iter().any(|(name, value)| {
        format!("{name}{value}")
            .to_ascii_lowercase()
            .contains("threat")
            || value.contains("PromptInjection")
    });
    if scanned && error.kind() == ErrorKind::Target {
        error.charged()
    } else {
        error
    }
}
