//! ScraperAPI: options in the query, the page as the body. Some sites carry a surcharge.

use std::time::Duration;

use http::Method;

use super::shared::{Prices, has_custom_headers, refuse_extraction, wait_without_render};
use crate::error::{Error, ErrorKind, Retry};
use crate::money::Billing::{Charged, Free, Unknown};
use crate::money::{Quote, Unit};
use crate::phrase;
use crate::provider::binary::looks_binary;
use crate::provider::protocol::{
    Endpoint, Prepared, Protocol, check_format, check_method, unsupported,
};
use crate::provider::query::Query;
use crate::provider::reply::{Complaint, Reply};
use crate::request::options::{AUTO, PREMIUM, RENDER};
use crate::request::{Format, Request};
use crate::transport::Answer;

const NAME: &str = "scraperapi";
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

pub(crate) struct ScraperApi;

impl Protocol for ScraperApi {
    fn name(&self) -> &str {
        NAME
    }

    fn key_variable(&self) -> Option<&str> {
        Some("SCRAPERAPI_API_KEY")
    }

    fn base_url(&self) -> &str {
        "https://api.scraperapi.com/"
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(80)
    }

    fn units(&self) -> &[Unit] {
        &[Unit::Credits]
    }

    fn prepare(&self, request: &Request, endpoint: Endpoint<'_>) -> Result<Prepared, Error> {
        let options = &request.options;
        check_method(NAME, request, &[Method::GET, Method::POST, Method::PUT])?;
        check_format(
            NAME,
            request,
            &[Format::Html, Format::Markdown, Format::Text],
        )?;
        let keep_headers = has_custom_headers(options);
        let mut query = Query::from_params(options, &["api_key", "url"])?;
        query.set_switch("render", options.render)?;
        query.set_switch("premium", options.premium)?;
        query.set_country("country_code", options)?;
        query.set("wait_for_selector", options.wait_for.as_deref())?;
        query.set(
            "output_format",
            (options.format != Format::Html).then_some(options.format.as_str()),
        )?;
        query.set_switch("keep_headers", keep_headers)?;

        if !query.has("binary_target") {
            query.set_switch(
                "binary_target",
                options.format == Format::Html && looks_binary(&request.url),
            )?;
        }
        let render = query.is_on("render");
        let premium = query.is_on("premium");
        let ultra = query.is_on("ultra_premium");
        if options.auto {
            return Err(
                unsupported(NAME, AUTO).with_hint(phrase!["choose ", RENDER, " or ", PREMIUM])
            );
        }
        refuse_extraction(NAME, options)?;
        if ultra && (premium || keep_headers) {
            return Err(unsupported(
                NAME,
                phrase!["`ultra_premium` with ", PREMIUM, " or custom headers"],
            ));
        }
        if query.has("wait_for_selector") && !render {
            return Err(wait_without_render(NAME));
        }

        // Only `max_cost` bounds the surcharges.
        let prices = if ultra { &ULTRA_PRICES } else { &PRICES };
        let most = query.get("max_cost").and_then(|most| most.parse().ok());
        let quote = Quote::credits(prices.of(render, premium), most);
        // With `keep_headers` every header is relayed, so the key goes in the query.
        query.set("api_key", Some(endpoint.key))?;
        let mut outgoing = query.relay(request, endpoint.url)?;
        outgoing.headers = request.header_map()?;
        outgoing.relays_headers = query.is_on("keep_headers");
        Ok(Prepared::new(outgoing, quote))
    }

    fn read(&self, request: &Request, answer: &Answer) -> Reply {
        let mut reply = Reply::of(answer);
        reply.page.final_url = answer.header("sa-final-url").map(Into::into);
        reply.page.target_status = answer.header_number("sa-statuscode");
        reply.page.receipt.charge.credits = answer.header_amount("sa-credit-cost");
        if answer.is_success() {
            reply.set_format(request.options.format);
            // The status may be the first of several, where it has followed a redirect.
            let has_moved = reply
                .page
                .final_url
                .as_ref()
                .is_some_and(|url| *url != request.url);
            if let Some(status) = reply.page.target_status
                && !(has_moved && (300..400).contains(&status))
            {
                reply.set_target_status(status, Charged);
            }
            reply.refuse_if_ruined("binary_target=true");
        } else if matches!(answer.status, 404 | 410) {
            reply.set_target_status(answer.status, Charged);
        } else {
            reply.failure = Some(failure(answer));
        }
        reply
    }
}

fn failure(answer: &Answer) -> Error {
    let complaint = Complaint::new(answer, None, answer.plain_text());
    let is_over_max_cost = || memchr::memmem::find(&answer.body, b"max_cost").is_some();
    match answer.status {
        403 if is_over_max_cost() => complaint.error(ErrorKind::Request, Free).blocked(),
        // The vendor's own refusals never reached a target, so they carry no target status.
        403 if answer.header("sa-statuscode").is_some() => {
            complaint.error(ErrorKind::Target, Free).blocked()
        }
        401 | 403 => complaint.error(ErrorKind::Account, Free),
        429 => complaint.error(ErrorKind::Service, Free).busy(),
        500 => complaint
            .error(ErrorKind::Target, Free)
            .with_retry(Retry::Now),
        501.. => complaint.error(ErrorKind::Unconfirmed, Unknown),
        _ => complaint.error(ErrorKind::Request, Free),
    }
}
