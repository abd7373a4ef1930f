//! Bright Data's Web Unlocker: a JSON request, and the page as the body. A failure comes as a 200 too, and only the
//! headers tell. It never says what a request cost.
//!
//! This file uses only what the crate exports, which `tests/outsider.rs` checks.

use std::time::Duration;

use crate::Billing::{Charged, Free, Unknown};
use crate::provider::{
    Answer, Complaint, Concurrency, Endpoint, Envelope, Json, Prepared, Protocol, Reply,
    check_format, check_method, unsupported,
};
use crate::{
    Billing, Error, ErrorKind, Format, Method, Quote, Request, Retry, Setting, Unit, phrase,
};

const NAME: &str = "brightdata";
/// The target is held back, and the account is not.
const THROTTLED: [&str; 3] = ["sr_rate_limit", "policy_20220", "policy_20222"];
const THROTTLED_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct BrightData;

impl Protocol for BrightData {
    fn name(&self) -> &str {
        NAME
    }

    fn key_variable(&self) -> Option<&str> {
        Some("BRIGHTDATA_API_KEY")
    }

    fn identity_variable(&self) -> Option<&str> {
        Some("BRIGHTDATA_UNLOCKER_ZONE")
    }

    fn base_url(&self) -> &str {
        "https://api.brightdata.com/"
    }

    fn endpoint_name(&self) -> &str {
        "request"
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(190)
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency {
            start: 10,
            most: 512,
        }
    }

    fn units(&self) -> &[Unit] {
        &[]
    }

    fn prepare(&self, request: &Request, endpoint: Endpoint<'_>) -> Result<Prepared, Error> {
        let options = &request.options;
        check_method(NAME, request, &[Method::GET])?;
        check_format(
            NAME,
            request,
            &[Format::Html, Format::Markdown, Format::Screenshot],
        )?;
        if options.extract {
            return Err(unsupported(NAME, "structured extraction").with_hint("use selectors"));
        }
        if options.premium {
            let what = phrase![
                Setting("premium"),
                " on request: it chooses its proxies itself"
            ];
            return Err(unsupported(NAME, what).with_hint("leave that out"));
        }
        // A zone that has not enabled these ignores them, and the page would be another than was asked for.
        if !options.headers.is_empty() || options.wait_for.is_some() {
            let what = phrase![
                "headers or ",
                Setting("wait_for"),
                " unless the zone enables them"
            ];
            return Err(
                unsupported(NAME, what).with_hint("if yours does, pass its parameter `headers`")
            );
        }

        let mut envelope = Envelope::from_request(request)?;
        envelope.set("zone", Some(endpoint.identity))?;
        // The other format, `json`, damages binary pages.
        envelope.set("format", Some("raw"))?;
        // With this, an answer says whether it was billed.
        envelope.set("debug", Some(true))?;
        envelope.set("method", Some("GET"))?;
        envelope.set("render", options.render.then_some("true"))?;
        envelope.set(
            "country",
            options
                .country
                .as_ref()
                .map(|country| country.to_ascii_lowercase()),
        )?;
        envelope.set(
            "data_format",
            (options.format != Format::Html).then_some(options.format.as_str()),
        )?;
        Ok(Prepared::new(
            envelope.post(endpoint.url).bearer(endpoint.key)?,
            Quote::default(),
        ))
    }

    fn read(&self, request: &Request, answer: &Answer) -> Reply {
        let mut reply = Reply::of(answer);
        reply.page.receipt.request_id = debug_value(answer, "req_id").map(Into::into);
        let inner_status: Option<u16> = answer.header_number("x-brd-status-code");
        let code = answer
            .header("x-brd-error-code")
            .or(answer.header("x-brd-err-code"));
        let message = answer
            .header("x-brd-error")
            .or(answer.header("x-luminati-error"));

        if message.is_some() || code.is_some() {
            reply.page.status = inner_status.unwrap_or(answer.status);
            let complaint = Complaint::new(answer, code.map(Into::into), message.map(Into::into));
            let complaint = complaint.with_status(reply.page.status);
            reply.failure = Some(unlocking_failure(
                answer,
                reply.page.status,
                code.unwrap_or_default(),
                &complaint,
            ));
        } else if answer.is_success() || inner_status.is_some() {
            read_page(request, answer, inner_status, &mut reply);
        } else {
            reply.failure = Some(refusal(answer));
        }
        reply
    }
}

fn debug_value<'a>(answer: &'a Answer, wanted: &str) -> Option<&'a str> {
    let mut pairs = answer
        .header("x-brd-debug")?
        .split(';')
        .filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(name, _)| name.trim() == wanted)?;
    Some(value.trim())
}

/// Some zones pay for failures too, so only the answer can say that an attempt was free.
fn billing(answer: &Answer) -> Option<Billing> {
    match debug_value(answer, "billed")? {
        "false" => Some(Free),
        "true" => Some(Charged),
        _ => None,
    }
}

fn read_page(request: &Request, answer: &Answer, status: Option<u16>, reply: &mut Reply) {
    for (name, value) in &answer.headers {
        if !name.as_str().starts_with("x-brd-") {
            reply.add_target_header(name.as_str(), value);
        }
    }
    if let Some(status) = status {
        reply.set_target_status(status, billing(answer).unwrap_or(Unknown));
        reply.retry_if_free();
    }
    if reply.failure.is_none() {
        reply.set_format(request.options.format);
    }
}

fn unlocking_failure(answer: &Answer, status: u16, code: &str, complaint: &Complaint) -> Error {
    let refused = |kind| complaint.error(kind, billing(answer).unwrap_or(Free));
    let tried = |kind| complaint.error(kind, billing(answer).unwrap_or(Unknown));
    match (status, code) {
        (_, "client_10110") => refused(ErrorKind::Service).busy(),
        (_, "client_10010") => refused(ErrorKind::Request),
        (_, code) if code.starts_with("client_") => refused(ErrorKind::Account),
        (401 | 402 | 407, _) => refused(ErrorKind::Account),
        (_, "feature_not_active") => {
            refused(ErrorKind::Account).with_hint("enable that in the zone")
        }
        (_, "premium") => refused(ErrorKind::Target)
            .blocked()
            .with_hint("enable premium domains in the zone"),
        (_, code) if THROTTLED.contains(&code) => {
            tried(ErrorKind::Target).holding_host(THROTTLED_WAIT)
        }
        (400 | 403, _) => refused(ErrorKind::Target).blocked(),
        (429, _) | (_, "rate_limit") => tried(ErrorKind::Service).busy(),
        (_, "expect_element" | "no_peers") => tried(ErrorKind::Target).blocked(),
        (_, code) if code.starts_with("net_err_cert") => tried(ErrorKind::Target).blocked(),
        (_, "http_status" | "proxy_error" | "document_load_failed") => {
            tried(ErrorKind::Target).with_retry(Retry::Once)
        }
        _ => tried(ErrorKind::Target).with_retry(Retry::Now),
    }
}

/// A request that did not get as far as the unlocker.
fn refusal(answer: &Answer) -> Error {
    let json = Json::parse(&answer.body);
    let code = json.text("error_code");
    let is_bad_request = code.as_deref() == Some("validation");
    let complaint = Complaint::new(answer, code, json.text("error").or(answer.plain_text()));
    match answer.status {
        400 if is_bad_request => complaint.error(ErrorKind::Request, Free),
        400 => complaint
            .error(ErrorKind::Account, Free)
            .with_hint("check the zone's name"),
        401..=403 | 407 => complaint.error(ErrorKind::Account, Free),
        429 => complaint.error(ErrorKind::Service, Free).busy(),
        408 | 500.. => complaint.error(ErrorKind::Unconfirmed, Unknown),
        _ => complaint.error(ErrorKind::Request, Free),
    }
}
