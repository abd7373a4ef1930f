//! ZenRows Fetch and Extract: options in the query, the page as the body, errors as problem JSON.

use std::time::Duration;

use http::Method;
use serde_json::Value;

use super::shared::{Prices, from_our_gateway, has_custom_headers};
use crate::error::{Error, ErrorKind, ExtractFailure, Retry};
use crate::money::Billing::{Charged, Free, Unknown};
use crate::money::{Charge, Quote, Unit};
use crate::phrase;
use crate::phrase::Setting;
use crate::provider::json::Json;
use crate::provider::protocol::{Endpoint, Prepared, Protocol, check_method, unsupported};
use crate::provider::query::Query;
use crate::provider::reply::{Complaint, Reply, made_content_type, target_answered};
use crate::request::options::{AUTO, COUNTRY, FORMAT, PREMIUM, RENDER, WAIT_FOR, is_asked_for};
use crate::request::{Format, PageOptions, Request, Target};
use crate::transport::{Answer, Outgoing};

const NAME: &str = "zenrows";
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
/// The path of the usage call, after the base URL.
pub(crate) const USAGE_PATH: [&str; 3] = ["subscriptions", "self", "details"];

pub(crate) struct ZenRows;

impl Protocol for ZenRows {
    fn name(&self) -> &str {
        NAME
    }

    fn key_variable(&self) -> Option<&str> {
        Some("ZENROWS_API_KEY")
    }

    fn base_url(&self) -> &str {
        "https://api.zenrows.com/v1/"
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(200)
    }

    fn units(&self) -> &[Unit] {
        &[Unit::Usd, Unit::Credits]
    }

    fn has_auto_mode(&self) -> bool {
        true
    }

    fn dearest_credits(&self) -> Option<u32> {
        Some(PRICES.both)
    }

    fn prepare(&self, request: &Request, endpoint: Endpoint<'_>) -> Result<Prepared, Error> {
        let options = &request.options;
        check_method(NAME, request, &[Method::GET, Method::POST, Method::PUT])?;
        let mut query = query(options)?;
        let quote = quote(&query);
        // In a header, the key would be relayed to the target along with the caller's own headers.
        query.set("apikey", Some(endpoint.key))?;
        let mut outgoing = query.relay(request, endpoint.url)?;
        outgoing.headers = request.header_map()?;
        outgoing.relays_headers = query.is_on("custom_headers");
        Ok(Prepared::new(outgoing, quote))
    }

    fn read(&self, request: &Request, answer: &Answer) -> Reply {
        let mut reply = Reply::of(answer);
        reply.page.final_url = answer.header("zr-final-url").map(Into::into);
        reply.add_prefixed_target_headers(answer, "zr-", &["final-url", "cookies"]);
        reply.page.receipt.request_id = answer.header("x-request-id").map(Into::into);
        reply.page.receipt.charge = Charge {
            usd: answer.header_amount("x-request-cost"),
            credits: answer.header_amount("x-request-credits"),
        };
        reply.page.receipt.balance.credits = answer.header_amount("x-key-credits-remaining");
        reply.capacity.limit = answer.header_number("concurrency-limit");
        reply.capacity.remaining = answer.header_number("concurrency-remaining");
        if answer.is_success() {
            read_page(&request.options, answer, &mut reply);
        } else {
            read_failure(request, answer, &mut reply);
        }
        reply
    }

    fn limit_request(&self, endpoint: Endpoint<'_>) -> Option<Outgoing> {
        let url = endpoint.url.join(&USAGE_PATH.join("/")).ok()?;
        Outgoing::new(Method::GET, url)
            .secret("x-api-key", endpoint.key)
            .ok()
    }

    fn read_limit(&self, body: &[u8]) -> Option<usize> {
        let plan: Value = Json::parse(body).get("plan")?;
        plan_concurrency(&plan)["limit"].as_u64()?.try_into().ok()
    }
}

/// The `limit` and `usage` in the plan that the usage call describes.
pub(crate) fn plan_concurrency(plan: &Value) -> &Value {
    &plan["products"]["api"]["concurrency"]
}

/// The options as ZenRows names them.
pub(crate) fn query(options: &PageOptions) -> Result<Query, Error> {
    let mut query = Query::from_params(options, &["apikey", "url"])?;
    let response_type = match options.format {
        Format::Markdown => Some("markdown"),
        Format::Text => Some("plaintext"),
        Format::Pdf => Some("pdf"),
        Format::Html | Format::Screenshot => None,
    };
    query.set("response_type", response_type)?;
    query.set_switch("screenshot", options.format == Format::Screenshot)?;
    query.set("mode", options.auto.then_some("auto"))?;
    let needs_browser = options.format == Format::Pdf || options.format == Format::Screenshot;
    query.set_switch(
        "js_render",
        options.render || (needs_browser && !query.has("mode")),
    )?;
    query.set_switch("premium_proxy", options.premium)?;
    query.set_country("proxy_country", options)?;
    query.set("wait_for", options.wait_for.as_deref())?;
    query.set_switch("custom_headers", has_custom_headers(options))?;
    if options.extract && !query.has("extract") {
        query.set("extract", Some("auto"))?;
    }
    // Even an explicit `false` may clash with `mode=auto`.
    for name in ["js_render", "premium_proxy"] {
        if !query.is_on(name) {
            query.0.remove(name);
        }
    }
    // ZenRows would refuse these itself, but its 400s count towards a ban.
    check_setup(&query)?;
    check_outputs(&query)?;
    Ok(query)
}

fn check_setup(query: &Query) -> Result<(), Error> {
    let auto = query.is_on("mode");
    let render = query.is_on("js_render");
    let premium = query.is_on("premium_proxy");
    let needs_browser = ["js_instructions", "json_response", "screenshot"]
        .iter()
        .any(|name| query.is_on(name));
    if auto && (render || premium) {
        let refusal = unsupported(
            NAME,
            phrase![AUTO, " together with ", RENDER, " or ", PREMIUM],
        );
        return Err(refusal.with_hint("choose one or the other"));
    }
    if query.has("proxy_country") && !auto && !premium {
        return Err(
            unsupported(NAME, phrase![COUNTRY, " without ", PREMIUM, " or ", AUTO])
                .with_hint("add one"),
        );
    }
    if needs_browser && !auto && !render {
        let what = phrase![
            "js_instructions, json_response or screenshot without ",
            RENDER,
            " or ",
            AUTO
        ];
        return Err(unsupported(NAME, what));
    }
    if query.get("response_type") == Some("pdf") && !render {
        let refusal = unsupported(NAME, phrase!["a PDF without ", RENDER]);
        return Err(refusal.with_hint(phrase!["use it in place of ", AUTO]));
    }
    if (query.is_on("wait") || query.is_on("wait_for")) && !render {
        let refusal = unsupported(NAME, phrase!["`wait` or ", WAIT_FOR, " without ", RENDER]);
        return Err(refusal.with_hint(phrase!["add it, not ", AUTO]));
    }
    Ok(())
}

fn check_outputs(query: &Query) -> Result<(), Error> {
    let on = |name: &str| query.is_on(name);
    if matches!(query.get("response_type"), Some("html" | "text")) {
        return Err(
            unsupported(NAME, "that response_type").with_hint(phrase!["set ", FORMAT, " instead"])
        );
    }
    if on("outputs") && (on("response_type") || on("screenshot")) {
        return Err(unsupported(NAME, "`outputs` with another format"));
    }
    if on("css_extractor") && on("response_type") {
        return Err(unsupported(NAME, "`css_extractor` with another format"));
    }
    if !on("screenshot")
        && query
            .0
            .keys()
            .any(|name| name.starts_with("screenshot_") && on(name))
    {
        return Err(unsupported(
            NAME,
            "a screenshot_ parameter without the format screenshot",
        ));
    }
    if on("extract")
        && ["autoparse", "css_extractor", "outputs", "response_type"]
            .into_iter()
            .any(on)
    {
        return Err(unsupported(
            NAME,
            "`extract` with another format or extractor",
        ));
    }
    if on("extract_fields") && !on("extract") {
        return Err(unsupported(NAME, "`extract_fields` without `extract`"));
    }
    Ok(())
}

pub(crate) fn quote(query: &Query) -> Quote {
    let render = query.is_on("js_render") || query.has("js_instructions");
    let premium = query.is_on("premium_proxy") || query.has("proxy_country");
    let least = PRICES.of(render, premium);
    let most = if query.has("mode") {
        PRICES.both
    } else {
        least
    };
    Quote::credits(least, Some(most))
}

fn asks_for(options: &PageOptions, param: &str) -> bool {
    options
        .params
        .get(param)
        .is_some_and(|value| is_asked_for(value))
}

fn read_page(options: &PageOptions, answer: &Answer, reply: &mut Reply) {
    // `Content-Type` is no guide here, so go by what was asked for.
    let content_type =
        if options.extract || JSON_OUTPUTS.iter().any(|param| asks_for(options, param)) {
            Some("application/json")
        } else if options
            .params
            .get("screenshot_format")
            .is_some_and(|format| format == "jpeg")
        {
            Some("image/jpeg")
        } else {
            made_content_type(options.format).or(answer.header("zr-content-type"))
        };
    reply.set_content_type(content_type);
    if asks_for(options, "original_status") {
        reply.page.target_status = Some(answer.status);
    }
    if options.extract && Json::parse(&answer.body).is_empty() {
        reply.set_unreadable();
    }
}

fn read_failure(request: &Request, answer: &Answer, reply: &mut Reply) {
    let problem = Json::parse(&answer.body);
    let may_be_targets = relays_status(&request.options, answer.status);
    if may_be_targets && !is_zenrows_problem(answer, &problem) {
        // A target's own JSON must never be able to halt the account.
        reply.set_content_type(answer.header("zr-content-type"));
        reply.page.target_status = Some(answer.status);
        reply.failure = Some(target_answered(answer.status, Unknown));
        return;
    }
    let mut error = problem_error(request, answer, &problem);
    // RESP007 is a 404 too, but says that the site's name was not found.
    let is_about_target = error.kind() == ErrorKind::Target;
    if is_about_target
        && matches!(answer.status, 404 | 410)
        && !error.code().eq_ignore_ascii_case("RESP007")
    {
        reply.page.target_status = Some(answer.status);
    }
    if may_be_targets {
        let diagnosis = &mut error.0.diagnosis;
        diagnosis.retry = diagnosis.kind.usual_retry();
        if is_about_target && error.0.extract.is_none() {
            diagnosis.billing = diagnosis.billing.max(Unknown);
        }
    }
    reply.failure = Some(error);
}

/// Whether the request tells ZenRows to pass this status on from the target.
fn relays_status(options: &PageOptions, status: u16) -> bool {
    let allowed = options
        .params
        .get("allowed_status_codes")
        .map_or("", String::as_str);
    let is_allowed = allowed
        .split(|c: char| !c.is_ascii_digit())
        .any(|listed| listed.parse() == Ok(status));
    is_allowed || asks_for(options, "original_status")
}

fn is_zenrows_problem(answer: &Answer, problem: &Json<'_>) -> bool {
    answer
        .header("content-type")
        .is_some_and(|value| value.starts_with("application/problem+json"))
        && problem
            .text("type")
            .is_some_and(|url| url.contains("docs.zenrows.com/api-error-codes"))
}

/// A problem body in its own words. The rest of the API reports errors in the same shape.
pub(crate) fn complaint(answer: &Answer, problem: &Json<'_>) -> Complaint {
    let words: Vec<_> = ["title", "detail"]
        .into_iter()
        .filter_map(|member| problem.text(member))
        .collect();
    Complaint::new(answer, problem.text("code"), Some(words.join(": ")))
}

fn problem_error(request: &Request, answer: &Answer, problem: &Json<'_>) -> Error {
    let complaint = complaint(answer, problem);
    if let Some(error) = from_our_gateway(answer, problem, &complaint) {
        return error;
    }
    let free = |kind| complaint.error(kind, Free);
    let code = problem
        .text("code")
        .unwrap_or_default()
        .to_ascii_uppercase();
    let names_a_charge = answer
        .header("x-request-credits")
        .or(answer.header("x-request-cost"))
        .is_some();
    let error = match (code.as_str(), answer.status) {
        ("NO_DATA_EXTRACTED", _) => {
            return extract_failed(free(ErrorKind::Target), ExtractFailure::NoDataExtracted);
        }
        ("REQS007", _) => return extract_refused(free(ErrorKind::Target), problem, &request.url),
        ("AUTH010", _) if request.options.extract => {
            extract_failed(free(ErrorKind::Request), ExtractFailure::DomainNotEnabled)
        }
        ("AUTH010" | "RESP004", _) => free(ErrorKind::Request),
        ("AUTH006" | "AUTH008", _) => free(ErrorKind::Service).busy(),
        ("REQS001", _) => free(ErrorKind::Target).blocked(),
        ("REQS002", _) => {
            let hint = phrase!["try ", AUTO, ", or ", RENDER, " and ", PREMIUM];
            free(ErrorKind::Request).blocked().with_hint(hint)
        }
        ("RESP002" | "RESP007", _) | (_, 410) => complaint.error(ErrorKind::Target, Charged),
        ("RESP009", _) => free(ErrorKind::Service),
        (code, _) if code.starts_with("AUTH") || code == "BLK0001" => free(ErrorKind::Account),
        (code, _) if code.starts_with("RESP") => free(ErrorKind::Target),
        (_, 401 | 402) => free(ErrorKind::Account),
        ("", 404) if !names_a_charge => {
            let hint = phrase![
                "that is the API's own answer to an unknown path, so check ",
                Setting("base_url")
            ];
            free(ErrorKind::Request).with_hint(hint)
        }
        (_, 404) => complaint.error(ErrorKind::Target, Charged),
        (_, 413 | 422 | 424) => free(ErrorKind::Target),
        (_, 429 | 500.. | 300..=399) => free(ErrorKind::Service),
        _ => free(ErrorKind::Request),
    };
    let is_retried =
        matches!(answer.status, 422 | 429 | 502..=504) && error.kind() != ErrorKind::Account;
    if is_retried {
        error.with_retry(Retry::Now)
    } else {
        error
    }
}

fn extract_refused(error: Error, problem: &Json<'_>, url: &str) -> Error {
    // Older answers have no `reason`, and say it in the title.
    let said = problem
        .text("reason")
        .or_else(|| problem.text("title"))
        .unwrap_or_default();
    let said = said.to_ascii_lowercase().replace('_', " ");
    if said.contains("not prepared") {
        let target = Target::parse(url);
        let host = target.as_ref().map(Target::host).unwrap_or_default();
        let hint =
            format!("run `surefetch zenrows prepare {host} --url URL --wait`, then ask again");
        extract_failed(error, ExtractFailure::DomainNotPrepared).with_hint(hint)
    } else if said.contains("not recogni") {
        extract_failed(error, ExtractFailure::PageNotRecognised)
            .with_hint("preparing the domain will not help; use selectors")
    } else if said.contains("not enabled") {
        extract_failed(error, ExtractFailure::DomainNotEnabled)
            .with_hint("use selectors for this domain")
    } else {
        error
    }
}

fn extract_failed(mut error: Error, why: ExtractFailure) -> Error {
    error.0.extract = Some(why);
    error
}
