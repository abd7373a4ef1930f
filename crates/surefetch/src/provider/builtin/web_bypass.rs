//! Web Bypass: a JSON envelope both ways, charged in dollars.

use std::time::Duration;

use http::Method;

use super::shared::{from_our_gateway, refuse_extraction};
use crate::error::{Error, ErrorKind, Retry};
use crate::money::Billing::Free;
use crate::money::{Quote, Unit};
use crate::phrase;
use crate::provider::json::{Envelope, Json};
use crate::provider::protocol::{
    Concurrency, Endpoint, Prepared, Protocol, check_format, check_method, unsupported,
};
use crate::provider::reply::{Complaint, Reply};
use crate::request::options::{COUNTRY, PREMIUM, RENDER, WAIT_FOR};
use crate::request::{Format, Request};
use crate::transport::Answer;

const NAME: &str = "web-bypass";

pub(crate) struct WebBypass;

impl Protocol for WebBypass {
    fn name(&self) -> &str {
        NAME
    }

    fn key_variable(&self) -> Option<&str> {
        Some("WEB_BYPASS_API_KEY")
    }

    fn base_url(&self) -> &str {
        "https://web-bypass.dev/v1/"
    }

    fn endpoint_name(&self) -> &str {
        "fetch"
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(90)
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency {
            start: 10,
            most: 512,
        }
    }

    fn units(&self) -> &[Unit] {
        &[Unit::Usd]
    }

    fn prepare(&self, request: &Request, endpoint: Endpoint<'_>) -> Result<Prepared, Error> {
        let options = &request.options;
        check_method(NAME, request, &[Method::GET])?;
        check_format(NAME, request, &[Format::Html])?;
        let hint = "pass its own parameters instead";
        if options.render
            || options.premium
            || options.country.is_some()
            || options.wait_for.is_some()
        {
            let what = phrase![
                RENDER,
                ", ",
                PREMIUM,
                ", ",
                COUNTRY,
                " or ",
                WAIT_FOR,
                " by those names"
            ];
            return Err(unsupported(NAME, what).with_hint(hint));
        }
        if !options.headers.is_empty() {
            return Err(unsupported(NAME, "custom headers by any known name").with_hint(hint));
        }
        refuse_extraction(NAME, options)?;
        let mut envelope = Envelope::from_request(request)?;
        envelope.set_default("mode", "auto");
        Ok(Prepared::new(
            envelope.post(endpoint.url).bearer(endpoint.key)?,
            Quote::default(),
        ))
    }

    fn read(&self, request: &Request, answer: &Answer) -> Reply {
        let mut reply = Reply::of(answer);
        let json = Json::parse(&answer.body);
        let billing = json.object("billing");
        reply.page.receipt.request_id = json.text("request_id");
        reply.page.receipt.charge.usd = billing.amount("charge_usd");
        reply.page.receipt.balance.usd = billing.amount("balance_remaining_usd");
        match (answer.is_success(), json.get("success")) {
            (true, Some(true)) => match find_page(&json) {
                Some(page) => reply.set_text(page, Format::Html, None),
                None if request.options.params.is_empty() => reply.set_missing(),
                // The caller's parameters may have asked for something else, so the whole answer is the body.
                None => {}
            },
            (true, None) => reply.set_unreadable(),
            _ => reply.failure = Some(failure(answer, &json.object("error"))),
        }
        if matches!(answer.status, 404 | 410) {
            reply.page.target_status = Some(answer.status);
        }
        reply
    }
}

/// The member that holds the page is not documented.
fn find_page(json: &Json<'_>) -> Option<String> {
    let top = ["html", "content", "body"]
        .into_iter()
        .find_map(|name| json.get(name));
    top.or_else(|| {
        ["html", "content"]
            .into_iter()
            .find_map(|name| json.object("data").get(name))
    })
}

fn failure(answer: &Answer, error: &Json<'_>) -> Error {
    let complaint = Complaint::new(answer, error.text("code"), error.text("message"));
    if let Some(error) = from_our_gateway(answer, error, &complaint) {
        return error;
    }
    let is_rate_limited = error
        .text("code")
        .is_some_and(|code| code == "RATE_LIMITED");
    match answer.status {
        401 | 402 => complaint.error(ErrorKind::Account, Free),
        429 if is_rate_limited => complaint.error(ErrorKind::Service, Free).busy(),
        429 | 502 | 504 => complaint
            .error(ErrorKind::Service, Free)
            .with_retry(Retry::Now),
        500.. | 300..400 => complaint.error(ErrorKind::Service, Free),
        400 => complaint.error(ErrorKind::Request, Free),
        404 | 410 => complaint.error(ErrorKind::Target, Free),
        _ => complaint.error(ErrorKind::Target, Free).blocked(),
    }
}
