//! The site itself, with no key and no charge.

use std::time::Duration;

use http::HeaderValue;
use http::header::USER_AGENT;

use super::Spec;
use super::wire::{self, Endpoint, Order, Reading};
use crate::transport::{Answer, Outgoing};
use crate::{Error, Format, Quote, Request, Unit};

pub(super) static SPEC: Spec = Spec {
    name: "direct",
    key_variable: None,
    base_url: "http://unused.invalid/",
    leaf: "",
    timeout: Duration::from_secs(30),
    concurrency: (64, 64),
    units: &[Unit::Usd, Unit::Credits],
    build,
    read,
};

fn build(request: &Request, _: Endpoint<'_>) -> Result<Order, Error> {
    let options = &request.options;
    wire::refuse_others(
        SPEC.name,
        request,
        std::slice::from_ref(&request.method),
        &[Format::Html],
    )?;
    wire::refuse(
        SPEC.name,
        &[
            (
                options.render || options.wait_for.is_some(),
                "`render` or `wait_for`: it has no browser",
            ),
            (
                options.premium || options.country.is_some(),
                "`premium` or `country`: it has no proxies",
            ),
            (options.extract, "structured extraction; use selectors"),
            (
                !options.params.is_empty(),
                "a provider's parameters; leave them out",
            ),
        ],
    )?;
    let mut outgoing = Outgoing::new(request.method.clone(), crate::parse_url(&request.url)?);
    outgoing.body = request.body.clone();
    outgoing.headers = request.header_map()?;
    let name = HeaderValue::from_static(concat!("surefetch/", env!("CARGO_PKG_VERSION")));
    outgoing.headers.entry(USER_AGENT).or_insert(name);
    Ok(Order::new(outgoing, Quote::FREE))
}

fn read(_: &Request, answer: &Answer) -> Reading {
    let mut reading = Reading::of(answer);
    reading.page.final_url = answer.redirected_to.clone();
    let error = || wire::target_answered(answer.status);
    reading.failure = match answer.status {
        200..300 => None,
        429 | 502 | 503 => Some(error().again()),
        408 | 504 => Some(error().again().timed_out()),
        300..400 | 400 | 401 | 404 | 410 => Some(error()),
        // Bot walls use many statuses, and they come and go.
        _ => Some(error().may_pass_later()),
    };
    reading
}
