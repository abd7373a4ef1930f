//! Web Bypass: a JSON envelope both ways, charged in dollars.

use std::time::Duration;

use http::Method;

use super::Spec;
use super::wire::{self, Endpoint, Envelope, Json, Order, Reading};
use crate::transport::Answer;
use crate::{Error, ErrorKind, Format, Quote, Request, Unit};

pub(super) static SPEC: Spec = Spec {
    name: "web-bypass",
    key_variable: Some("WEB_BYPASS_API_KEY"),
    base_url: "https://web-bypass.dev/v1/",
    leaf: "fetch",
    timeout: Duration::from_secs(90),
    concurrency: (10, 512),
    units: &[Unit::Usd],
    build,
    read,
};

fn build(request: &Request, endpoint: Endpoint<'_>) -> Result<Order, Error> {
    let options = &request.options;
    wire::refuse_others(SPEC.name, request, &[Method::GET], &[Format::Html])?;
    let typed = options.render
        || options.premium
        || options.country.is_some()
        || options.wait_for.is_some();
    wire::refuse(
        SPEC.name,
        &[
            (
                typed,
                "`render`, `premium`, `country` or `wait_for` by those names; pass its own parameters instead",
            ),
            (
                !options.headers.is_empty(),
                "custom headers by any known name; pass its own parameters instead",
            ),
            (options.extract, "structured extraction; use selectors"),
        ],
    )?;
    let mut envelope = Envelope::passing(request)?;
    envelope.default_to("mode", "auto");
    Ok(Order::new(
        envelope.post(endpoint.url).bearer(endpoint.key)?,
        Quote::default(),
    ))
}

fn read(_: &Request, answer: &Answer) -> Reading {
    let json = Json::parse(&answer.body);
    let billing = json.object("billing");
    let mut reading = Reading::of(answer);
    reading.page.receipt.request_id = json.text("request_id");
    reading.page.receipt.charge.usd = billing.amount("charge_usd");
    reading.page.receipt.balance.usd = billing.amount("balance_remaining_usd");
    match (answer.is_success(), json.get("success")) {
        (true, Some(true)) => {
            // The member that holds the page is not documented. With none, the whole answer is kept.
            let top = ["html", "content", "body"]
                .into_iter()
                .find_map(|name| json.get(name));
            let nested = || {
                ["html", "content"]
                    .into_iter()
                    .find_map(|name| json.object("data").get(name))
            };
            if let Some(page) = top.or_else(nested) {
                reading.set_text(page, Format::Html);
            }
        }
        (true, None) => reading.failure = Some(wire::unreadable(answer)),
        _ => reading.failure = Some(failure(answer, &json.object("error"))),
    }
    reading
}

fn failure(answer: &Answer, error: &Json<'_>) -> Error {
    let fail = |kind| wire::failure(kind, answer, error.text("code"), error.text("message"));
    match answer.status {
        424 if error.get("free") == Some(false) => {
            wire::from_gateway(fail(ErrorKind::Target), error)
        }
        401 | 402 => fail(ErrorKind::Account),
        429 if error
            .text("code")
            .is_some_and(|code| code == "RATE_LIMITED") =>
        {
            fail(ErrorKind::Service).busy()
        }
        429 | 502 | 504 => fail(ErrorKind::Service).again(),
        500.. | 300..400 => fail(ErrorKind::Service),
        400 => fail(ErrorKind::Request),
        404 | 410 => fail(ErrorKind::Target),
        _ => fail(ErrorKind::Target).blocked(),
    }
}
