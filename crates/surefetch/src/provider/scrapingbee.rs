//! ScrapingBee: options in the query, the page as the body. It renders unless told not to.

use std::time::Duration;

use http::Method;

use super::wire::{self, Endpoint, Json, Order, Query, Reading, header_amount, header_number};
use super::{Prices, Spec, fixed};
use crate::transport::Answer;
use crate::{Error, ErrorKind, Format, Quote, Request, Unit};

pub(super) static SPEC: Spec = Spec {
    name: "scrapingbee",
    key_variable: Some("SCRAPINGBEE_API_KEY"),
    base_url: "https://app.scrapingbee.com/api/v1/",
    leaf: "",
    timeout: Duration::from_secs(170),
    concurrency: (5, 512),
    units: &[Unit::Credits],
    build,
    read,
};

const PRICES: Prices = Prices {
    plain: 1,
    render: 5,
    premium: 10,
    both: 25,
};
const STEALTH: u32 = 75;
const AI_EXTRA: u32 = 5;

fn build(request: &Request, endpoint: Endpoint<'_>) -> Result<Order, Error> {
    let options = &request.options;
    let formats = [
        Format::Html,
        Format::Markdown,
        Format::Text,
        Format::Screenshot,
    ];
    wire::refuse_others(
        SPEC.name,
        request,
        &[Method::GET, Method::POST, Method::PUT],
        &formats,
    )?;
    let mut query = Query::passing(&options.params, &["api_key", "url"])?;
    query.set("mode", options.auto.then_some("auto"))?;
    let auto = query.get("mode").is_some();
    query.flag(
        "render_js",
        options.render || (options.format == Format::Screenshot && !auto),
    )?;
    query.flag("premium_proxy", options.premium)?;
    query.country("country_code", options)?;
    query.set("wait_for", options.wait_for.as_deref())?;
    query.flag("return_page_markdown", options.format == Format::Markdown)?;
    query.flag("return_page_text", options.format == Format::Text)?;
    query.flag("screenshot", options.format == Format::Screenshot)?;
    query.flag(
        "forward_headers",
        wire::custom_headers(options).next().is_some(),
    )?;

    let has = |name| query.get(name).is_some();
    let (render, stealth) = (query.is_on("render_js"), query.is_on("stealth_proxy"));
    let premium = query.is_on("premium_proxy") || stealth;
    let get_only = auto || render || stealth || options.format != Format::Html;
    wire::refuse(
        SPEC.name,
        &[
            (options.extract, "structured extraction; use selectors"),
            (
                auto && (has("render_js") || premium || has("transparent_status_code")),
                "`auto` with a fixed setup",
            ),
            (
                stealth && has("forward_headers"),
                "`stealth_proxy` with custom headers",
            ),
            (has("max_cost") && !auto, "`max_cost` without `auto`"),
            (
                has("country_code") && !premium && !auto,
                "`country` without `premium` or `auto`; add one",
            ),
            (
                (has("wait") || has("wait_for") || stealth) && !render && !auto,
                "waiting or stealth without `render`",
            ),
            (
                request.method != Method::GET && get_only,
                "a browser, `auto` or another format with a POST or PUT",
            ),
        ],
    )?;
    let extra = if has("ai_query") || has("ai_extract_rules") {
        AI_EXTRA
    } else {
        0
    };
    let quote = match () {
        () if has("custom_google") => Quote::credits(15, None),
        () if auto => Quote::credits(
            1,
            Some(
                query
                    .get("max_cost")
                    .and_then(|most| most.parse().ok())
                    .unwrap_or(STEALTH + extra),
            ),
        ),
        () => fixed(
            if stealth {
                STEALTH
            } else {
                PRICES.of(render, premium)
            } + extra,
        ),
    };
    if !auto && !has("render_js") {
        query.set("render_js", Some("false"))?;
    }
    let mut outgoing = query.relay(request, endpoint.url)?.bearer(endpoint.key)?;
    for (name, value) in wire::custom_headers(options) {
        outgoing = outgoing.secret(&format!("spb-{name}"), value)?;
    }
    Ok(Order::new(outgoing, quote))
}

fn read(request: &Request, answer: &Answer) -> Reading {
    let mut reading = Reading::of(answer);
    reading.page.final_url = answer.header("spb-resolved-url").map(Into::into);
    reading.page.receipt.request_id = answer.header("spb-request-id").map(Into::into);
    reading.page.receipt.charge.credits =
        header_amount(answer, "spb-auto-cost").max(header_amount(answer, "spb-cost"));
    if answer.is_success() {
        let made = wire::content_type(request.options.format).map(Into::into);
        reading.page.body.content_type = made.or(reading.page.body.content_type);
        return reading;
    }
    let json = Json::parse(&answer.body);
    let message = ["message", "reason", "error"]
        .into_iter()
        .find_map(|name| json.text(name))
        .or(wire::plain_text(answer));
    let fail = |kind| wire::failure(kind, answer, None, message.clone());
    let transparent = request
        .options
        .params
        .get("transparent_status_code")
        .is_some_and(|value| wire::is_on(value));
    let targets_own =
        transparent && header_number::<u16>(answer, "spb-initial-status-code").is_some();
    let banned = message
        .as_ref()
        .map(|text| text.to_ascii_lowercase())
        .is_some_and(|text| {
            ["banned", "suspended"]
                .iter()
                .any(|word| text.contains(word))
                && !text.contains("domain")
        });
    reading.failure = Some(match answer.status {
        ..500 if targets_own => wire::target_answered(answer.status).charged(),
        404 | 410 => wire::target_answered(answer.status).charged(),
        401 => fail(ErrorKind::Account),
        403 if banned => fail(ErrorKind::Account),
        403 => fail(ErrorKind::Target).blocked(),
        413 => fail(ErrorKind::Target).charged(),
        429 => fail(ErrorKind::Service).busy(),
        500 => fail(ErrorKind::Target).again(),
        501.. if targets_own || reading.page.receipt.charge.credits.is_some() => {
            fail(ErrorKind::Target).again()
        }
        501.. => wire::in_doubt(fail(ErrorKind::Service)),
        _ => fail(ErrorKind::Request),
    });
    reading
}
