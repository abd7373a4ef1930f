//! Scrapfly: options in the query, a JSON envelope back. The code decides a retry, and a header the charge.

use std::time::Duration;

use http::Method;

use super::wire::{self, Endpoint, Json, Order, Query, Reading, header_amount, header_number};
use super::{Prices, Spec};
use crate::transport::Answer;
use crate::{Error, ErrorKind, Format, Quote, Request, Unit};

pub(super) static SPEC: Spec = Spec {
    name: "scrapfly",
    key_variable: Some("SCRAPFLY_API_KEY"),
    base_url: "https://api.scrapfly.io/",
    leaf: "scrape",
    timeout: Duration::from_secs(160),
    concurrency: (5, 512),
    units: &[Unit::Credits],
    build,
    read,
};

const PRICES: Prices = Prices {
    plain: 1,
    render: 6,
    premium: 25,
    both: 30,
};
const RESIDENTIAL: &str = "public_residential_pool";

// Codes, by their last part.
const FATAL: &str = "PAYMENT_REQUIRED QUOTA_LIMIT_REACHED BALANCE_REQUIRED_FOR_EXTRA PROJECT_QUOTA_LIMIT_REACHED SUSPENDED";
const BUSY: &str = "TOO_MANY_CONCURRENT_REQUEST";
const THROTTLED: &str =
    "MAX_CONCURRENT_REQUEST_EXCEEDED MAX_REQUEST_RATE_EXCEEDED CONCURRENT_ACCESS";
const PASSING: &str = "NETWORK_ERROR DRIVER_CRASHED DRIVER_TIMEOUT DRIVER_INSUFFICIENT_RESOURCES NO_BROWSER_AVAILABLE \
    TIMEOUT UNAVAILABLE RESOURCES_SATURATION OPERATION_TIMEOUT";
const SHIELD_MAY_PASS: &str = "SHIELD_PROTECTION_FAILED SHIELD_EXPIRED TIMEOUT CAPTCHA_ERROR CAPTCHA_TIMEOUT UNABLE_TO_SOLVE_CAPTCHA";
const FREE_AND_FINAL: &str = "BAD_PROTOCOL DOMAIN_NOT_ALLOWED SSL_ERROR NETWORK_SERVER_DISCONNECTED \
    COUNTRY_NOT_AVAILABLE_FOR_TARGET PLATFORM_NOT_AVAILABLE_FOR_TARGET SCENARIO_DEADLINE_OVERFLOW \
    TIMEOUT_TOO_LOW_FOR_TARGET POOL_NOT_AVAILABLE_FOR_TARGET";

fn build(request: &Request, endpoint: Endpoint<'_>) -> Result<Order, Error> {
    let options = &request.options;
    let methods = [Method::GET, Method::POST, Method::PUT, Method::PATCH];
    wire::refuse_others(
        SPEC.name,
        request,
        &methods,
        &[Format::Html, Format::Markdown, Format::Text],
    )?;
    let mut query = Query::passing(&options.params, &["key", "url"])?;
    query.flag("unblocker", options.auto)?;
    query.flag("render_js", options.render)?;
    query.set("proxy_pool", options.premium.then_some(RESIDENTIAL))?;
    query.country("country", options)?;
    query.set("wait_for_selector", options.wait_for.as_deref())?;
    query.set(
        "format",
        (options.format != Format::Html).then_some(options.format.as_str()),
    )?;
    for (name, value) in &options.headers {
        query.set(&format!("headers[{name}]"), Some(value))?;
    }
    let render = query.is_on("render_js");
    let waits = query
        .get("wait_for_selector")
        .or(query.get("rendering_wait"))
        .is_some();
    wire::refuse(
        SPEC.name,
        &[
            (options.extract, "structured extraction; use selectors"),
            (waits && !render, "`wait_for` without `render`; add it"),
            (
                query.is_on("proxified_response"),
                "`proxified_response` here: its statuses could be the target's or its own",
            ),
        ],
    )?;
    // Only `cost_budget` bounds the extras for some sites, large pages and the unblocker.
    let low = PRICES.of(render, query.get("proxy_pool") == Some(RESIDENTIAL));
    let quote = Quote::credits(
        low,
        query.get("cost_budget").and_then(|most| most.parse().ok()),
    );
    query.set("key", Some(endpoint.key))?;
    Ok(Order::new(query.relay(request, endpoint.url)?, quote))
}

fn read(request: &Request, answer: &Answer) -> Reading {
    let json = Json::parse(&answer.body);
    let result = json.object("result");
    let mut reading = Reading::of(answer);
    reading.page.final_url = result.text("url");
    reading.page.receipt.request_id = json
        .text("uuid")
        .or(answer.header("x-request-id").map(Into::into));
    reading.page.receipt.charge.credits = header_amount(answer, "x-scrapfly-api-cost");
    reading.page.receipt.balance.credits = header_amount(answer, "x-scrapfly-remaining-api-credit");
    let remaining = |scope| {
        header_number::<usize>(
            answer,
            &format!("x-scrapfly-{scope}-remaining-concurrent-usage"),
        )
    };
    let used: Option<usize> = header_number(answer, "x-scrapfly-account-concurrent-usage");
    reading.hints.limit = used
        .zip(remaining("account"))
        .map(|(used, remaining)| used.saturating_add(remaining));
    reading.hints.remaining = ["account", "project"]
        .into_iter()
        .filter_map(remaining)
        .min();

    if !answer.is_success() {
        let error = result.object("error");
        reading.failure = Some(failure(
            answer,
            if error.is_empty() { &json } else { &error },
        ));
        return reading;
    }
    let Some(content) = result.get::<String>("content") else {
        reading.failure = Some(wire::unreadable(answer));
        return reading;
    };
    match result.text("format").as_deref() {
        Some("binary") => drop(reading.set_base64(&content, result.text("content_type"))),
        Some("clob" | "blob") => reading.link = Some(content),
        _ => reading.set_text(content, request.options.format),
    }
    reading.judge_target(result.get("status_code"));
    reading.failure = match (reading.failure.take(), reading.page.status) {
        // These are free while the account keeps its failed-scrape protection. The cost header says whether it has.
        (Some(error), 403) => Some(error.blocked()),
        (Some(error), 429 | 500..) => Some(error.again()),
        (None, _) if result.get("success") == Some(false) => {
            Some(failure(answer, &result.object("error")))
        }
        (other, _) => other,
    };
    reading
}

fn failure(answer: &Answer, error: &Json<'_>) -> Error {
    let fail = |kind| wire::failure(kind, answer, error.text("code"), error.text("message"));
    let code = error.text("code").unwrap_or_default();
    let is = |codes: &str| {
        codes
            .split_whitespace()
            .any(|listed| code.rsplit("::").next() == Some(listed))
    };
    match answer.status {
        _ if is(FATAL) => fail(ErrorKind::Account),
        _ if is(BUSY) => fail(ErrorKind::Service).busy(),
        _ if is(THROTTLED) => fail(ErrorKind::Target).again(),
        _ if code.contains("ASP::") && is(SHIELD_MAY_PASS) => {
            fail(ErrorKind::Target).again().charged()
        }
        _ if code.contains("ASP::") => fail(ErrorKind::Target).blocked().charged(),
        _ if is(PASSING) => fail(ErrorKind::Target).again(),
        _ if is("MAX_API_CREDIT_BUDGET_EXCEEDED") => fail(ErrorKind::Target).may_pass_later(),
        _ if is(FREE_AND_FINAL) => fail(ErrorKind::Target).blocked(),
        401..=403 => fail(ErrorKind::Account),
        429 => fail(ErrorKind::Service).again(),
        500 => fail(ErrorKind::Service),
        501.. if header_amount(answer, "x-scrapfly-api-cost").is_some() => {
            fail(ErrorKind::Service).again().charged()
        }
        501.. => wire::in_doubt(fail(ErrorKind::Service)),
        200..300 | 422 => fail(ErrorKind::Target).charged(),
        _ => fail(ErrorKind::Request),
    }
}
