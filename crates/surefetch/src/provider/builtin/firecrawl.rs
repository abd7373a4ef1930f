//! Firecrawl's v2 scrape: a JSON envelope both ways. Left alone, it serves a trimmed copy up to two days old.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use serde_json::{Map, Value, json};

use super::shared::refuse_extraction;
use crate::error::{Error, ErrorKind, Retry};
use crate::money::Billing::{Charged, Free, Unknown};
use crate::money::{Quote, Unit};
use crate::phrase;
use crate::provider::json::{Envelope, Json};
use crate::provider::protocol::{
    Concurrency, Endpoint, Prepared, Protocol, check_format, check_method, unsupported,
};
use crate::provider::reply::{Complaint, Link, Reply};
use crate::request::options::RENDER;
use crate::request::{Format, PageOptions, Request, Target};
use crate::transport::Answer;

const NAME: &str = "firecrawl";
const SERVER_TIMEOUT_MS: u64 = 60_000;
const LONGEST_SERVER_TIMEOUT_MS: u64 = 300_000;
/// The server takes this value for its own default, and raises it for the proxies that may retry.
const DEFAULT_TIMEOUT_MS: u64 = 30_000;
const RAISED_TIMEOUT_MS: u64 = 120_000;
const MARGIN_MS: u64 = 30_000;
const X_COM_CREDITS: u32 = 30;
const TRANSIENT: [&str; 4] = [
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

pub(crate) struct Firecrawl;

impl Protocol for Firecrawl {
    fn name(&self) -> &str {
        NAME
    }

    fn key_variable(&self) -> Option<&str> {
        Some("FIRECRAWL_API_KEY")
    }

    fn base_url(&self) -> &str {
        "https://api.firecrawl.dev/v2/"
    }

    fn endpoint_name(&self) -> &str {
        "scrape"
    }

    fn timeout(&self) -> Duration {
        Duration::from_millis(SERVER_TIMEOUT_MS + MARGIN_MS)
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency {
            start: 2,
            most: 150,
        }
    }

    fn units(&self) -> &[Unit] {
        &[Unit::Credits]
    }

    fn prepare(&self, request: &Request, endpoint: Endpoint<'_>) -> Result<Prepared, Error> {
        let options = &request.options;
        check_method(NAME, request, &[Method::GET])?;
        check_format(
            NAME,
            request,
            &[Format::Html, Format::Markdown, Format::Screenshot],
        )?;
        if options.render {
            let refusal = unsupported(NAME, phrase![RENDER, " on request: it decides by itself"]);
            return Err(refusal.with_hint("leave that out"));
        }
        refuse_extraction(NAME, options)?;

        let headers: Map<_, _> = options
            .headers
            .iter()
            .map(|(name, value)| (name.clone(), json!(value)))
            .collect();
        let location = options
            .country
            .as_ref()
            .map(|country| json!({"country": country.to_ascii_uppercase()}));
        let actions = options
            .wait_for
            .as_ref()
            .map(|selector| json!([{"type": "wait", "selector": selector}]));
        let mut envelope = Envelope::from_request(request)?;
        envelope.set("headers", (!headers.is_empty()).then_some(headers))?;
        envelope.set("proxy", options.premium.then_some("enhanced"))?;
        envelope.set("location", location)?;
        envelope.set("actions", actions)?;
        envelope.set_default("formats", [member(options.format)]);
        envelope.set_default("maxAge", 0);
        envelope.set_default("onlyMainContent", false);
        // Parsing a PDF costs a credit for each of its pages.
        envelope.set_default("parsers", json!([]));
        envelope.set_default("timeout", SERVER_TIMEOUT_MS);

        let server_timeout = match envelope.0.get("timeout").and_then(Value::as_u64) {
            Some(DEFAULT_TIMEOUT_MS) => RAISED_TIMEOUT_MS,
            given => given.unwrap_or(SERVER_TIMEOUT_MS),
        };
        let host = format!(".{}", Target::parse(&request.url)?.host());
        let credits = if host.ends_with(".x.com") || host.ends_with(".twitter.com") {
            X_COM_CREDITS
        } else {
            1
        };
        Ok(Prepared {
            outgoing: envelope.post(endpoint.url).bearer(endpoint.key)?,
            quote: Quote::credits(credits, options.params.is_empty().then_some(credits)),
            is_rendered: false,
            timeout: Some(Duration::from_millis(
                server_timeout.min(LONGEST_SERVER_TIMEOUT_MS) + MARGIN_MS,
            )),
        })
    }

    fn read(&self, request: &Request, answer: &Answer) -> Reply {
        let mut reply = Reply::of(answer);
        let json = Json::parse(&answer.body);
        match (answer.is_success(), json.get("success")) {
            (true, Some(true)) => read_page(request, &json.object("data"), &mut reply),
            (true, None) => reply.set_unreadable(),
            _ => reply.failure = Some(failure(request, answer, &json)),
        }
        reply
    }
}

fn member(format: Format) -> &'static str {
    if format == Format::Html {
        "rawHtml"
    } else {
        format.as_str()
    }
}

fn read_page(request: &Request, data: &Json<'_>, reply: &mut Reply) {
    let metadata = data.object("metadata");
    let content_type = metadata.text("contentType");
    reply.page.final_url = metadata.text("url");
    reply.page.receipt.request_id = metadata.text("scrapeId");
    reply.page.receipt.charge.credits = metadata.amount("creditsUsed");
    reply.capacity.was_queued = metadata.get("concurrencyLimited") == Some(true);
    if let Some(status) = metadata.get("statusCode") {
        reply.set_target_status(status, Charged);
    }
    if let Some(content_type) = &content_type {
        reply.add_target_header("content-type", content_type);
    }
    // With the caller's own `formats`, the whole answer is the body.
    if request.options.params.contains_key("formats") {
        return;
    }
    let format = request.options.format;
    let Some(content) = data.text(member(format)) else {
        return reply.set_missing();
    };
    if format == Format::Screenshot {
        reply.link = Some(Link {
            url: content,
            content_type: None,
        });
        return;
    }
    let is_pdf = content_type
        .as_ref()
        .is_some_and(|content_type| content_type.starts_with("application/pdf"));
    // A PDF comes as text only if the caller's own `parsers` have read it.
    let may_be_parsed = request.options.params.contains_key("parsers");
    if !is_pdf {
        reply.set_text(content, format, content_type.as_deref());
    } else if may_be_parsed && BASE64_STANDARD.decode(&content).is_err() {
        reply.set_text(content, format, None);
    } else {
        reply.set_base64(&content, content_type);
    }
}

fn failure(request: &Request, answer: &Answer, json: &Json<'_>) -> Error {
    let complaint = Complaint::new(answer, json.text("code"), json.text("error"));
    let code = json.text("code").unwrap_or_default();
    let scrape_billing = if asks_for_scans(&request.options) {
        Unknown
    } else {
        Free
    };
    let failed_scrape = || complaint.error(ErrorKind::Target, scrape_billing);
    let is_ban = json
        .text("error")
        .is_some_and(|words| words.starts_with("Unauthorized"));
    match (answer.status, code.as_str()) {
        (_, "SCRAPE_PROMPT_INJECTION_DETECTED" | "SCRAPE_LOCKDOWN_CACHE_MISS") => {
            complaint.error(ErrorKind::Target, Charged)
        }
        (401 | 402, _) => complaint.error(ErrorKind::Account, Free),
        (403, code) if SITE_REFUSED.contains(&code) => failed_scrape().blocked(),
        (403, "") if is_ban => complaint.error(ErrorKind::Account, Free),
        (403, "") => failed_scrape().blocked(),
        (408, "CONCURRENCY_QUEUE_TIMEOUT") => {
            complaint.error(ErrorKind::Service, scrape_billing).busy()
        }
        (408, _) => failed_scrape().with_retry(Retry::Now),
        (409 | 413 | 422, _) => complaint.error(ErrorKind::Request, Unknown),
        (429, _) => complaint.error(ErrorKind::Service, Free).busy(),
        (500, code) if TRANSIENT.contains(&code) => failed_scrape().with_retry(Retry::Now),
        (500, "") => complaint.error(ErrorKind::Service, Free),
        (200..300 | 500, "SCRAPE_DNS_RESOLUTION_ERROR") => failed_scrape(),
        (200..300 | 500, _) => failed_scrape().blocked(),
        (501.., _) => complaint.error(ErrorKind::Unconfirmed, Unknown),
        _ => complaint.error(ErrorKind::Request, Free),
    }
}

/// Threat scans and injection checks are billed even when the scrape fails.
fn asks_for_scans(options: &PageOptions) -> bool {
    options.params.iter().any(|(name, value)| {
        format!("{name}{value}")
            .to_ascii_lowercase()
            .contains("threat")
            || value.contains("PromptInjection")
    })
}
