//! ZenRows Fetch and Extract: options in the query, the page as the body, errors as problem JSON.

use std::time::Duration;

use http::Method;

use super::wire::{self, Endpoint, Json, Order, Query, Reading, header_amount, header_number};
use super::{Prices, Spec};
use crate::transport::Answer;
use crate::{Charge, Error, ErrorKind, ExtractFailure, Format, PageOptions, Quote, Request, Unit};

pub(super) static SPEC: Spec = Spec {
    name: "zenrows",
    key_variable: Some("ZENROWS_API_KEY"),
    base_url: "https://api.zenrows.com/v1/",
    leaf: "",
    timeout: Duration::from_secs(200),
    concurrency: (5, 512),
    units: &[Unit::Usd, Unit::Credits],
    build,
    read,
};

const PRICES: Prices = Prices {
    plain: 1,
    render: 5,
    premium: 10,
    both: 25,
};
/// Parameters that turn the answer into JSON.
const JSON_OUTPUTS: [&str; 5] = [
    "extract",
    "css_extractor",
    "outputs",
    "json_response",
    "autoparse",
];

fn build(request: &Request, endpoint: Endpoint<'_>) -> Result<Order, Error> {
    let methods = [Method::GET, Method::POST, Method::PUT];
    wire::refuse_others(SPEC.name, request, &methods, &[request.options.format])?;
    let mut query = query(&request.options)?;
    let quote = quote(&query);
    // In a header, the key would be relayed to the target along with the caller's own headers.
    query.set("apikey", Some(endpoint.key))?;
    let mut outgoing = query.relay(request, endpoint.url)?;
    outgoing.headers = request.header_map()?;
    Ok(Order::new(outgoing, quote))
}

/// The options as ZenRows names them. Bad combinations are refused here, since its 400s count towards a ban.
pub(crate) fn query(options: &PageOptions) -> Result<Query, Error> {
    let mut query = Query::passing(&options.params, &["apikey", "url"])?;
    let response_type = match options.format {
        Format::Markdown => Some("markdown"),
        Format::Text => Some("plaintext"),
        Format::Pdf => Some("pdf"),
        Format::Html | Format::Screenshot => None,
    };
    query.set("response_type", response_type)?;
    query.flag("screenshot", options.format == Format::Screenshot)?;
    query.set("mode", options.auto.then_some("auto"))?;
    let needs_browser = options.format == Format::Pdf || options.format == Format::Screenshot;
    query.flag(
        "js_render",
        options.render || (needs_browser && query.get("mode").is_none()),
    )?;
    query.flag("premium_proxy", options.premium)?;
    query.country("proxy_country", options)?;
    query.set("wait_for", options.wait_for.as_deref())?;
    query.flag(
        "custom_headers",
        wire::custom_headers(options).next().is_some(),
    )?;
    if options.extract && query.get("extract").is_none() {
        query.set("extract", Some("auto"))?;
    }
    // Even an explicit `false` may clash with `mode=auto`.
    let is_off = |value: &str| {
        ["false", "0", ""]
            .iter()
            .any(|off| value.trim().eq_ignore_ascii_case(off))
    };
    query.0.retain(|name, value| {
        !(["js_render", "premium_proxy"].contains(&name.as_str()) && is_off(value))
    });

    let has = |name: &str| query.get(name).is_some_and(|value| !is_off(value));
    let (auto, render, premium) = (has("mode"), has("js_render"), has("premium_proxy"));
    let browser_only = ["js_instructions", "json_response", "screenshot"]
        .into_iter()
        .any(has);
    let other_output = ["autoparse", "css_extractor", "outputs", "response_type"]
        .into_iter()
        .any(has);
    let screenshot_option = query
        .0
        .keys()
        .any(|name| name.starts_with("screenshot_") && has(name));
    let response_type = query.get("response_type");
    wire::refuse(
        SPEC.name,
        &[
            (
                auto && (render || premium),
                "`auto` together with `render` or `premium`; choose one or the other",
            ),
            (
                has("proxy_country") && !auto && !premium,
                "`country` without `premium` or `auto`; add one",
            ),
            (
                browser_only && !auto && !render,
                "js_instructions, json_response or screenshot without `render` or `auto`",
            ),
            (
                response_type == Some("pdf") && !render,
                "a PDF without `render`; use it in place of `auto`",
            ),
            (
                matches!(response_type, Some("html" | "text")),
                "that response_type; set `format` instead",
            ),
            (
                (has("wait") || has("wait_for")) && !render,
                "`wait` or `wait_for` without `render`; add it, not `auto`",
            ),
            (
                has("outputs") && (has("response_type") || has("screenshot")),
                "`outputs` with another format",
            ),
            (
                has("css_extractor") && has("response_type"),
                "`css_extractor` with another format",
            ),
            (
                screenshot_option && !has("screenshot"),
                "a screenshot_ parameter without the format screenshot",
            ),
            (
                has("extract") && other_output,
                "`extract` with another format or extractor",
            ),
            (
                has("extract_fields") && !has("extract"),
                "`extract_fields` without `extract`",
            ),
        ],
    )?;
    Ok(query)
}

pub(crate) fn quote(query: &Query) -> Quote {
    let premium = query.is_on("premium_proxy") || query.get("proxy_country").is_some();
    let low = PRICES.of(
        query.is_on("js_render") || query.get("js_instructions").is_some(),
        premium,
    );
    Quote::credits(
        low,
        Some(if query.get("mode").is_some() {
            PRICES.both
        } else {
            low
        }),
    )
}

fn read(request: &Request, answer: &Answer) -> Reading {
    let params = &request.options.params;
    let mut reading = Reading::of(answer);
    reading.page.final_url = answer.header("zr-final-url").map(Into::into);
    reading.page.receipt.request_id = answer.header("x-request-id").map(Into::into);
    reading.page.receipt.charge = Charge {
        usd: header_amount(answer, "x-request-cost"),
        credits: header_amount(answer, "x-request-credits"),
    };
    reading.page.receipt.balance.credits = header_amount(answer, "x-key-credits-remaining");
    reading.hints.limit = header_number(answer, "concurrency-limit");
    reading.hints.remaining = header_number(answer, "concurrency-remaining");
    if answer.is_success() {
        // `Content-Type` is no guide here, so go by what was asked for.
        let asked = |name: &str| {
            params
                .get(name)
                .is_some_and(|value| !matches!(value.trim(), "" | "false" | "0"))
        };
        let is_json = request.options.extract || JSON_OUTPUTS.into_iter().any(asked);
        let is_jpeg = params
            .get("screenshot_format")
            .is_some_and(|format| format == "jpeg");
        let made = if is_jpeg {
            Some("image/jpeg")
        } else {
            wire::content_type(request.options.format)
        };
        let known = is_json
            .then_some(wire::JSON)
            .or(made)
            .or(answer.header("zr-content-type"));
        reading.page.body.content_type = known.map(Into::into).or(reading.page.body.content_type);
        if request.options.extract && Json::parse(&answer.body).is_empty() {
            reading.failure = Some(wire::unreadable(answer));
        }
        return reading;
    }

    let original_status = params
        .get("original_status")
        .is_some_and(|value| wire::is_on(value));
    let allowed = params.get("allowed_status_codes").is_some_and(|list| {
        list.split(|c: char| !c.is_ascii_digit())
            .any(|status| status.parse() == Ok(answer.status))
    });
    let problem = Json::parse(&answer.body);
    let may_be_targets = original_status || allowed;
    let is_zenrows = answer
        .header("content-type")
        .is_some_and(|value| value.starts_with("application/problem+json"))
        && problem
            .text("type")
            .is_some_and(|url| url.contains("docs.zenrows.com/api-error-codes"));
    reading.failure = Some(if may_be_targets && !is_zenrows {
        // A target's own JSON must never be able to halt the account.
        reading.page.body.content_type = answer
            .header("zr-content-type")
            .map(Into::into)
            .or(reading.page.body.content_type);
        wire::target_answered(answer.status).charged()
    } else if may_be_targets {
        let error = problem_error(answer, &problem, request);
        let free = error.is_free()
            && (error.kind() != ErrorKind::Target || error.extract_failure().is_some());
        error.with(|verdict| (verdict.again, verdict.free) = (crate::error::Again::Never, free))
    } else {
        problem_error(answer, &problem, request)
    });
    reading
}

/// A problem body in its own words. The rest of the API reports errors in the same shape.
pub(crate) fn describe(kind: ErrorKind, answer: &Answer, problem: &Json<'_>) -> Error {
    let words: Vec<_> = ["title", "detail"]
        .into_iter()
        .filter_map(|member| problem.text(member))
        .collect();
    wire::failure(kind, answer, problem.text("code"), Some(words.join(": ")))
}

fn problem_error(answer: &Answer, problem: &Json<'_>, request: &Request) -> Error {
    use ErrorKind::{Account, Request, Service, Target};
    let code = problem
        .text("code")
        .unwrap_or_default()
        .to_ascii_uppercase();
    let error = |kind| describe(kind, answer, problem);
    let error = match (code.as_str(), answer.status) {
        (_, 424) if problem.get("free") == Some(false) => {
            return wire::from_gateway(error(Target), problem);
        }
        ("NO_DATA_EXTRACTED", _) => {
            return extract_failed(error(Target), ExtractFailure::NoDataExtracted);
        }
        ("REQS007", _) => return extract_refused(error(Target), problem, &request.url),
        ("AUTH010", _) if request.options.extract => {
            extract_failed(error(Request), ExtractFailure::DomainNotEnabled)
        }
        ("AUTH010", _) => error(Request),
        ("AUTH006" | "AUTH008", _) => error(Service).busy(),
        ("REQS001", _) => error(Target).blocked(),
        ("REQS002", _) => error(Request)
            .blocked()
            .advise("try `auto`, or `render` and `premium`"),
        ("RESP004", _) => error(Request),
        ("RESP002" | "RESP007", _) | (_, 410) => error(Target).charged(),
        ("RESP009", _) => error(Service),
        (code, _) if code.starts_with("AUTH") || code == "BLK0001" => error(Account),
        (code, _) if code.starts_with("RESP") => error(Target),
        (_, 401 | 402) => error(Account),
        ("", 404)
            if answer
                .header("x-request-credits")
                .or(answer.header("x-request-cost"))
                .is_none() =>
        {
            error(Request)
                .advise("that is the API's own answer to an unknown path, so check `base_url`")
        }
        (_, 404) => error(Target).charged(),
        (_, 413 | 422 | 424) => error(Target),
        (_, 429 | 500.. | 300..=399) => error(Service),
        _ => error(Request),
    };
    let retried = matches!(answer.status, 422 | 429 | 502..=504) && error.kind() != Account;
    if retried { error.again() } else { error }
}

fn extract_refused(error: Error, problem: &Json<'_>, url: &str) -> Error {
    // Older answers have no `reason`, and say it in the title.
    let said = problem
        .text("reason")
        .or_else(|| problem.text("title"))
        .unwrap_or_default();
    let said = said.to_ascii_lowercase().replace('_', " ");
    if said.contains("not prepared") {
        let host = url::Url::parse(url)
            .ok()
            .and_then(|url| url.host_str().map(String::from))
            .unwrap_or_default();
        let advice =
            format!("run `surefetch zenrows prepare {host} --url URL --wait`, then ask again");
        extract_failed(error, ExtractFailure::DomainNotPrepared).advise(&advice)
    } else if said.contains("not recogni") {
        extract_failed(error, ExtractFailure::PageNotRecognised)
            .advise("preparing the domain will not help; use selectors")
    } else if said.contains("not enabled") {
        extract_failed(error, ExtractFailure::DomainNotEnabled)
            .advise("use selectors for this domain")
    } else {
        error
    }
}

fn extract_failed(mut error: Error, why: ExtractFailure) -> Error {
    error.0.extract = Some(why);
    error
}
