//! Scrapfly: options in the query, a JSON envelope back. The code decides a retry, and a header the charge.

use std::time::Duration;

use http::Method;

use super::shared::{Prices, refuse_extraction, wait_without_render};
use crate::error::{Error, ErrorKind, Retry};
use crate::money::Billing::{Free, Unknown};
use crate::money::{Quote, Unit};
use crate::provider::json::Json;
use crate::provider::protocol::{
    Endpoint, Prepared, Protocol, check_format, check_method, unsupported,
};
use crate::provider::query::Query;
use crate::provider::reply::{Complaint, Link, Reply, decoded_content_type};
use crate::request::{Format, Request};
use crate::transport::Answer;

const NAME: &str = "scrapfly";
const PRICES: Prices = Prices {
    plain: 1,
    render: 6,
    premium: 25,
    both: 30,
};
const RESIDENTIAL: &str = "public_residential_pool";
const COST_HEADER: &str = "x-scrapfly-api-cost";

// Error codes, by their last part.
const ACCOUNT_CLOSED: &[&str] = &[
    "PAYMENT_REQUIRED",
    "QUOTA_LIMIT_REACHED",
    "BALANCE_REQUIRED_FOR_EXTRA",
    "PROJECT_QUOTA_LIMIT_REACHED",
    "SUSPENDED",
];
const THROTTLED: &[&str] = &[
    "MAX_CONCURRENT_REQUEST_EXCEEDED",
    "MAX_REQUEST_RATE_EXCEEDED",
    "CONCURRENT_ACCESS",
];
const TRANSIENT: &[&str] = &[
    "NETWORK_ERROR",
    "DRIVER_CRASHED",
    "DRIVER_TIMEOUT",
    "DRIVER_INSUFFICIENT_RESOURCES",
    "NO_BROWSER_AVAILABLE",
    "TIMEOUT",
    "UNAVAILABLE",
    "RESOURCES_SATURATION",
    "OPERATION_TIMEOUT",
];
const TRANSIENT_SHIELD: &[&str] = &[
    "SHIELD_PROTECTION_FAILED",
    "SHIELD_EXPIRED",
    "TIMEOUT",
    "CAPTCHA_ERROR",
    "CAPTCHA_TIMEOUT",
    "UNABLE_TO_SOLVE_CAPTCHA",
];
const FREE_AND_FINAL: &[&str] = &[
    "BAD_PROTOCOL",
    "DOMAIN_NOT_ALLOWED",
    "SSL_ERROR",
    "NETWORK_SERVER_DISCONNECTED",
    "COUNTRY_NOT_AVAILABLE_FOR_TARGET",
    "PLATFORM_NOT_AVAILABLE_FOR_TARGET",
    "SCENARIO_DEADLINE_OVERFLOW",
    "TIMEOUT_TOO_LOW_FOR_TARGET",
    "POOL_NOT_AVAILABLE_FOR_TARGET",
    "COST_BUDGET_LIMIT",
];

pub(crate) struct Scrapfly;

impl Protocol for Scrapfly {
    fn name(&self) -> &str {
        NAME
    }

    fn key_variable(&self) -> Option<&str> {
        Some("SCRAPFLY_API_KEY")
    }

    fn base_url(&self) -> &str {
        "https://api.scrapfly.io/"
    }

    fn endpoint_name(&self) -> &str {
        "scrape"
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(160)
    }

    fn units(&self) -> &[Unit] {
        &[Unit::Credits]
    }

    fn prepare(&self, request: &Request, endpoint: Endpoint<'_>) -> Result<Prepared, Error> {
        let options = &request.options;
        check_method(
            NAME,
            request,
            &[Method::GET, Method::POST, Method::PUT, Method::PATCH],
        )?;
        check_format(
            NAME,
            request,
            &[Format::Html, Format::Markdown, Format::Text],
        )?;
        let mut query = Query::from_params(options, &["key", "url"])?;
        query.set_switch("asp", options.auto)?;
        query.set_switch("render_js", options.render)?;
        query.set("proxy_pool", options.premium.then_some(RESIDENTIAL))?;
        query.set_country("country", options)?;
        query.set("wait_for_selector", options.wait_for.as_deref())?;
        query.set(
            "format",
            (options.format != Format::Html).then_some(options.format.as_str()),
        )?;
        for (name, value) in &options.headers {
            query.set(&format!("headers[{name}]"), Some(value))?;
        }

        let render = query.is_on("render_js");
        refuse_extraction(NAME, options)?;
        if (query.has("wait_for_selector") || query.has("rendering_wait")) && !render {
            return Err(wait_without_render(NAME));
        }
        if query.is_on("proxified_response") {
            return Err(unsupported(
                NAME,
                "`proxified_response` here: its statuses could be the target's or its own",
            ));
        }

        // Only `cost_budget` bounds the extras for some sites, large pages and the unblocker.
        let least = PRICES.of(render, query.get("proxy_pool") == Some(RESIDENTIAL));
        let most = query.get("cost_budget").and_then(|most| most.parse().ok());
        query.set("key", Some(endpoint.key))?;
        Ok(Prepared::new(
            query.relay(request, endpoint.url)?,
            Quote::credits(least, most),
        ))
    }

    fn read(&self, request: &Request, answer: &Answer) -> Reply {
        let mut reply = Reply::of(answer);
        let json = Json::parse(&answer.body);
        let result = json.object("result");
        reply.page.final_url = result.text("url");
        reply.page.receipt.request_id = json
            .text("uuid")
            .or(answer.header("x-request-id").map(Into::into));
        reply.page.receipt.charge.credits = answer.header_amount(COST_HEADER);
        reply.page.receipt.balance.credits =
            answer.header_amount("x-scrapfly-remaining-api-credit");
        read_capacity(answer, &mut reply);
        if answer.is_success() {
            read_result(request, answer, &result, &mut reply);
        } else {
            let error = result.object("error");
            reply.failure = Some(failure(
                answer,
                if error.is_empty() { &json } else { &error },
            ));
        }
        reply
    }
}

fn read_capacity(answer: &Answer, reply: &mut Reply) {
    let used: Option<usize> = answer.header_number("x-scrapfly-account-concurrent-usage");
    let account_left: Option<usize> =
        answer.header_number("x-scrapfly-account-remaining-concurrent-usage");
    let project_left: Option<usize> =
        answer.header_number("x-scrapfly-project-remaining-concurrent-usage");
    reply.capacity.limit = used
        .zip(account_left)
        .map(|(used, left)| used.saturating_add(left));
    reply.capacity.remaining = [account_left, project_left].into_iter().flatten().min();
}

fn read_result(request: &Request, answer: &Answer, result: &Json<'_>, reply: &mut Reply) {
    let Some(content) = result.get::<String>("content") else {
        reply.set_unreadable();
        return;
    };
    reply.add_target_headers(&result.get("response_headers").unwrap_or_default());
    // A target's error is free while the account keeps its failed-scrape protection. The cost header says if it has.
    if let Some(status) = result.get("status_code") {
        reply.set_target_status(status, Unknown);
        reply.retry_if_free();
    }
    if reply.failure.is_none() && result.get("success") == Some(false) {
        reply.failure = Some(failure(answer, &result.object("error")));
    }

    let format = request.options.format;
    let content_type = result.text("content_type").or(reply.target_content_type());
    match result.text("format").as_deref() {
        Some("binary") => reply.set_base64(&content, content_type),
        Some("blob") => {
            reply.link = Some(Link {
                url: content,
                content_type,
            })
        }
        Some("clob") => {
            let content_type = Some(decoded_content_type(format, content_type.as_deref()));
            reply.link = Some(Link {
                url: content,
                content_type,
            });
        }
        _ => reply.set_text(content, format, content_type.as_deref()),
    }
}

fn failure(answer: &Answer, error: &Json<'_>) -> Error {
    let complaint = Complaint::new(answer, error.text("code"), error.text("message"));
    let whole_code = error.text("code").unwrap_or_default();
    let is_shield = whole_code.contains("ASP::");
    match (
        whole_code.rsplit("::").next().unwrap_or_default(),
        answer.status,
    ) {
        (code, _) if ACCOUNT_CLOSED.contains(&code) => complaint.error(ErrorKind::Account, Free),
        ("TOO_MANY_CONCURRENT_REQUEST", _) => complaint.error(ErrorKind::Service, Free).busy(),
        (code, _) if THROTTLED.contains(&code) => complaint
            .error(ErrorKind::Target, Free)
            .with_retry(Retry::Now),
        (code, _) if is_shield && TRANSIENT_SHIELD.contains(&code) => complaint
            .error(ErrorKind::Target, Unknown)
            .with_retry(Retry::Now),
        _ if is_shield => complaint.error(ErrorKind::Target, Unknown).blocked(),
        (code, _) if TRANSIENT.contains(&code) => complaint
            .error(ErrorKind::Target, Free)
            .with_retry(Retry::Now),
        ("MAX_API_CREDIT_BUDGET_EXCEEDED", _) => complaint
            .error(ErrorKind::Target, Free)
            .with_retry(Retry::Later),
        (code, _) if FREE_AND_FINAL.contains(&code) => {
            complaint.error(ErrorKind::Target, Free).blocked()
        }
        (_, 401..=403) => complaint.error(ErrorKind::Account, Free),
        (_, 429) => complaint
            .error(ErrorKind::Service, Free)
            .with_retry(Retry::Now),
        (_, 500) => complaint.error(ErrorKind::Service, Free),
        (_, 501..) if answer.header_amount(COST_HEADER).is_some() => complaint
            .error(ErrorKind::Service, Unknown)
            .with_retry(Retry::Now),
        (_, 501..) => complaint.error(ErrorKind::Unconfirmed, Unknown),
        (_, 200..300 | 422) => complaint.error(ErrorKind::Target, Unknown),
        _ => complaint.error(ErrorKind::Request, Free),
    }
}
