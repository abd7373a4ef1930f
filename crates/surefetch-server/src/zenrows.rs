//! ZenRows' parameters and answers, for the gateway and for the clients that stand in for its SDKs.

use axum::http::{HeaderMap, Method, StatusCode};
use surefetch::{Client, Error, Format, Page, PageOptions, Provider, Request, parse_switch};

use crate::answer::{Answer, add_receipt, copy_headers, set_header, speaks, with_verdict};
use crate::bought::Delivery;
use crate::refusal::{self, Refusal};

const RESPONSE_TYPES: [(&str, Format); 3] = [
    ("markdown", Format::Markdown),
    ("plaintext", Format::Text),
    ("pdf", Format::Pdf),
];

/// Reads the parameters in `options`. Those that every provider has a word for become typed options, and the rest stay
/// ZenRows' own. Of `headers`, only a body's type reaches the target unless `custom_headers` is on.
pub fn read_request(
    method: Method,
    mut options: PageOptions,
    headers: Vec<(String, String)>,
) -> Result<Request, Error> {
    let url = options
        .params
        .remove("url")
        .ok_or_else(|| refusal::bad_request("the `url` parameter is missing"))?;
    options.render = take_switch(&mut options, "js_render")?;
    options.premium = take_switch(&mut options, "premium_proxy")?;
    options.auto = take_if_equal(&mut options, "mode", "auto");
    options.extract = take_if_equal(&mut options, "extract", "auto");
    options.format = take_format(&mut options)?;
    options.country = options
        .params
        .remove("proxy_country")
        .filter(|country| !country.is_empty());
    options.wait_for = options
        .params
        .remove("wait_for")
        .filter(|selector| !selector.is_empty());

    let relays_headers = take_switch(&mut options, "custom_headers")?;
    options.headers = headers;
    options.headers.retain(|(name, _)| {
        if name.eq_ignore_ascii_case("content-type") {
            method != Method::GET
        } else {
            relays_headers
        }
    });

    let mut request = Request::new(method, url).options(options);
    request.params_for = Some(Provider::ZENROWS.name().into());
    Ok(request)
}

fn take_switch(options: &mut PageOptions, name: &str) -> Result<bool, Error> {
    let value = options.params.remove(name).unwrap_or_default();
    parse_switch(&value)
        .ok_or_else(|| refusal::bad_request(format!("`{name}` must be true or false")))
}

fn take_if_equal(options: &mut PageOptions, name: &str, value: &str) -> bool {
    let is_equal = options.params.get(name).is_some_and(|given| given == value);
    if is_equal {
        options.params.remove(name);
    }
    is_equal
}

fn take_format(options: &mut PageOptions) -> Result<Format, Error> {
    if take_switch(options, "screenshot")? {
        return Ok(Format::Screenshot);
    }
    for (name, format) in RESPONSE_TYPES {
        if take_if_equal(options, "response_type", name) {
            return Ok(format);
        }
    }
    Ok(Format::Html)
}

/// What ZenRows would answer to `request`, but for a failure that must not be sent again.
pub fn answer(client: &Client, request: &Request, delivery: &Delivery) -> Answer {
    with_verdict(delivery.open(), delivery, request.is_get(), |result| {
        respond(client, result, request.is_repeatable())
    })
}

pub(crate) fn respond(client: &Client, result: Result<Page, Error>, is_repeatable: bool) -> Answer {
    match result {
        Ok(page) => relay(client, &page, StatusCode::OK),
        Err(error) => refuse(client, &error, is_repeatable),
    }
}

fn relay(client: &Client, page: &Page, status: StatusCode) -> Answer {
    let mut headers = HeaderMap::new();
    // A job does not keep the provider's headers.
    if speaks(client, &page.receipt, Provider::ZENROWS) && !page.headers.is_empty() {
        copy_headers(&page.headers, &mut headers);
    } else {
        set_header(
            &mut headers,
            "content-type",
            page.body.content_type.as_ref(),
        );
        set_header(
            &mut headers,
            "zr-content-type",
            page.body.content_type.as_ref(),
        );
        set_header(&mut headers, "zr-final-url", page.final_url.as_ref());
    }
    add_receipt(&mut headers, &page.receipt);
    Answer {
        status,
        headers,
        body: page.body.bytes.clone(),
    }
}

/// A failure as ZenRows words it.
pub fn refuse(client: &Client, error: &Error, is_repeatable: bool) -> Answer {
    let is_native = speaks(client, error.receipt(), Provider::ZENROWS);
    let refusal = Refusal::new(error, is_repeatable, is_native);
    if is_native
        && let Some(answer) = error.answer()
        && answer.status == refusal.status
    {
        return relay(client, answer, refusal.status_code());
    }
    let mut headers = HeaderMap::new();
    set_header(&mut headers, "content-type", Some(refusal::PROBLEM_JSON));
    set_header(&mut headers, "retry-after", refusal.retry_after());
    add_receipt(&mut headers, error.receipt());
    Answer {
        status: refusal.status_code(),
        headers,
        body: refusal.problem().to_string().into(),
    }
}
