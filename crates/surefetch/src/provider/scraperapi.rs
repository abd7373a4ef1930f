//! ScraperAPI: options in the query, the page as the body. Some sites carry a surcharge.

use std::time::Duration;

use http::Method;

use super::wire::{self, Endpoint, Order, Query, Reading, header_amount, header_number};
use super::{Prices, Spec};
use crate::transport::Answer;
use crate::{Error, ErrorKind, Format, Quote, Request, Unit};

pub(super) static SPEC: Spec = Spec {
    name: "scraperapi",
    key_variable: Some("SCRAPERAPI_API_KEY"),
    base_url: "https://api.scraperapi.com/",
    leaf: "",
    timeout: Duration::from_secs(80),
    concurrency: (5, 512),
    units: &[Unit::Credits],
    build,
    read,
};

const PRICES: Prices = Prices {
    plain: 1,
    render: 10,
    premium: 10,
    both: 25,
};
const ULTRA_PRICES: Prices = Prices {
    plain: 30,
    render: 75,
    premium: 30,
    both: 75,
};

fn build(request: &Request, endpoint: Endpoint<'_>) -> Result<Order, Error> {
    let options = &request.options;
    let formats = [Format::Html, Format::Markdown, Format::Text];
    wire::refuse_others(
        SPEC.name,
        request,
        &[Method::GET, Method::POST, Method::PUT],
        &formats,
    )?;
    let mut query = Query::passing(&options.params, &["api_key", "url"])?;
    let keep_headers = wire::custom_headers(options).next().is_some();
    query.flag("render", options.render)?;
    query.flag("premium", options.premium)?;
    query.country("country_code", options)?;
    query.set("wait_for_selector", options.wait_for.as_deref())?;
    query.set(
        "output_format",
        (options.format != Format::Html).then_some(options.format.as_str()),
    )?;
    query.flag("keep_headers", keep_headers)?;
    let (render, premium, ultra) = (
        query.is_on("render"),
        query.is_on("premium"),
        query.is_on("ultra_premium"),
    );
    wire::refuse(
        SPEC.name,
        &[
            (options.auto, "`auto`; choose `render` or `premium`"),
            (options.extract, "structured extraction; use selectors"),
            (
                ultra && (premium || keep_headers),
                "`ultra_premium` with `premium` or custom headers",
            ),
            (
                query.get("wait_for_selector").is_some() && !render,
                "`wait_for` without `render`; add it",
            ),
        ],
    )?;
    // Only `max_cost` bounds the surcharges.
    let low = if ultra { &ULTRA_PRICES } else { &PRICES }.of(render, premium);
    let quote = Quote::credits(
        low,
        query.get("max_cost").and_then(|most| most.parse().ok()),
    );
    // With `keep_headers` every header is relayed, so the key goes in the query.
    query.set("api_key", Some(endpoint.key))?;
    let mut outgoing = query.relay(request, endpoint.url)?;
    outgoing.headers = request.header_map()?;
    Ok(Order::new(outgoing, quote))
}

fn read(request: &Request, answer: &Answer) -> Reading {
    let mut reading = Reading::of(answer);
    reading.page.final_url = answer.header("sa-final-url").map(Into::into);
    reading.page.receipt.charge.credits = header_amount(answer, "sa-credit-cost");
    if answer.is_success() {
        let made = wire::content_type(request.options.format).map(Into::into);
        reading.page.body.content_type = made.or(reading.page.body.content_type);
        reading.judge_target(header_number(answer, "sa-statuscode"));
        return reading;
    }
    let fail = |kind| wire::failure(kind, answer, None, wire::plain_text(answer));
    reading.failure = Some(match answer.status {
        403 if memchr::memmem::find(&answer.body, b"max_cost").is_some() => {
            fail(ErrorKind::Request).blocked()
        }
        // The vendor's own refusals never reached a target, so they carry no target status.
        403 if answer.header("sa-statuscode").is_some() => {
            fail(ErrorKind::Target).blocked().charged()
        }
        401 | 403 => fail(ErrorKind::Account),
        404 | 410 => wire::target_answered(answer.status).charged(),
        429 => fail(ErrorKind::Service).busy(),
        500 => fail(ErrorKind::Target).again(),
        501.. => wire::in_doubt(fail(ErrorKind::Service)),
        _ => fail(ErrorKind::Request),
    });
    reading
}
