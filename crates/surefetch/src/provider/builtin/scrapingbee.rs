//! ScrapingBee: options in the query, the page as the body. It renders unless told not to.

use std::time::Duration;

use http::Method;

use super::shared::{Prices, refuse_extraction};
use crate::error::{Error, ErrorKind, Retry};
use crate::money::Billing::{Charged, Free, Unknown};
use crate::money::{Quote, Unit};
use crate::phrase;
use crate::provider::json::Json;
use crate::provider::protocol::{
    Endpoint, Prepared, Protocol, check_format, check_method, unsupported,
};
use crate::provider::query::Query;
use crate::provider::reply::{Complaint, Reply, target_answered};
use crate::request::options::{AUTO, COUNTRY, PREMIUM, RENDER, is_asked_for};
use crate::request::{Format, Request};
use crate::transport::Answer;

const NAME: &str = "scrapingbee";
const PRICES: Prices = Prices {
    plain: 1,
    render: 5,
    premium: 10,
    both: 25,
};
const STEALTH_CREDITS: u32 = 75;
const AI_EXTRA_CREDITS: u32 = 5;
const GOOGLE_CREDITS: u32 = 15;
/// For any other country, classic proxies silently give the United States.
const CLASSIC_COUNTRIES: &str = "ar at au be br ca ch cl cn co de dk ee es fi fr gb gr hr hu id ie il in it jp kr lt lv mx nl \
    no nz pl pt ro sa se sg si th us";
/// The `Spb-` headers that are not the target's.
const OWN_HEADERS: [&str; 5] = [
    "initial-status-code",
    "resolved-url",
    "cost",
    "auto-cost",
    "request-id",
];

pub(crate) struct ScrapingBee;

impl Protocol for ScrapingBee {
    fn name(&self) -> &str {
        NAME
    }

    fn key_variable(&self) -> Option<&str> {
        Some("SCRAPINGBEE_API_KEY")
    }

    fn base_url(&self) -> &str {
        "https://app.scrapingbee.com/api/v1/"
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(170)
    }

    fn units(&self) -> &[Unit] {
        &[Unit::Credits]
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
        check_format(
            NAME,
            request,
            &[
                Format::Html,
                Format::Markdown,
                Format::Text,
                Format::Screenshot,
            ],
        )?;
        let mut query = Query::from_params(options, &["api_key", "url"])?;
        query.set("mode", options.auto.then_some("auto"))?;
        let auto = query.has("mode");
        query.set_switch(
            "render_js",
            options.render || (options.format == Format::Screenshot && !auto),
        )?;
        query.set_switch("premium_proxy", options.premium)?;
        query.set_country("country_code", options)?;
        query.set("wait_for", options.wait_for.as_deref())?;
        query.set_switch("return_page_markdown", options.format == Format::Markdown)?;
        query.set_switch("return_page_text", options.format == Format::Text)?;
        query.set_switch("screenshot", options.format == Format::Screenshot)?;
        query.set_switch("forward_headers", !options.headers.is_empty())?;
        refuse_extraction(NAME, options)?;
        check_combination(request, &query)?;

        let quote = quote(&query);
        if !auto && !query.has("render_js") {
            query.set("render_js", Some("false"))?;
        }
        let mut outgoing = query.relay(request, endpoint.url)?.bearer(endpoint.key)?;
        // A body's type goes both bare, as its SDK sends it, and with the prefix, as its command line does.
        for (name, value) in &options.headers {
            outgoing = outgoing.secret(&format!("spb-{name}"), value)?;
        }
        Ok(Prepared::new(outgoing, quote))
    }

    fn read(&self, request: &Request, answer: &Answer) -> Reply {
        let mut reply = Reply::of(answer);
        reply.page.final_url = answer.header("spb-resolved-url").map(Into::into);
        reply.page.target_status = answer.header_number("spb-initial-status-code");
        reply.add_prefixed_target_headers(answer, "spb-", &OWN_HEADERS);
        reply.page.receipt.request_id = answer.header("spb-request-id").map(Into::into);
        reply.page.receipt.charge.credits = answer
            .header_amount("spb-auto-cost")
            .max(answer.header_amount("spb-cost"));
        if answer.is_success() {
            reply.set_format(request.options.format);
            return reply;
        }
        let is_transparent = request
            .options
            .params
            .get("transparent_status_code")
            .is_some_and(|value| is_asked_for(value));
        let is_targets_own = is_transparent && reply.page.target_status.is_some();
        if matches!(answer.status, 404 | 410) || (is_targets_own && answer.status < 500) {
            reply.page.target_status = Some(answer.status);
            reply.failure = Some(target_answered(answer.status, Charged));
        } else {
            let was_served = is_targets_own || reply.page.receipt.charge.credits.is_some();
            reply.failure = Some(failure(answer, was_served));
        }
        reply
    }
}

fn check_combination(request: &Request, query: &Query) -> Result<(), Error> {
    let auto = query.has("mode");
    let render = query.is_on("render_js");
    let stealth = query.is_on("stealth_proxy");
    let premium = query.is_on("premium_proxy") || stealth;
    if auto && (query.has("render_js") || premium || query.has("transparent_status_code")) {
        return Err(unsupported(NAME, phrase![AUTO, " with a fixed setup"]));
    }
    if stealth && query.has("forward_headers") {
        return Err(unsupported(NAME, "`stealth_proxy` with custom headers"));
    }
    if query.has("max_cost") && !auto {
        return Err(unsupported(NAME, phrase!["`max_cost` without ", AUTO]));
    }
    let is_classic = |country: &str| {
        CLASSIC_COUNTRIES
            .split(' ')
            .any(|classic| classic.eq_ignore_ascii_case(country))
    };
    if !query.get("country_code").is_none_or(is_classic) && !premium && !auto {
        return Err(unsupported(
            NAME,
            phrase!["that ", COUNTRY, " without ", PREMIUM, " or ", AUTO],
        )
        .with_hint("add one"));
    }
    if (query.has("wait") || query.has("wait_for") || stealth) && !render && !auto {
        return Err(unsupported(
            NAME,
            phrase!["waiting or stealth without ", RENDER],
        ));
    }
    if request.method != Method::GET
        && (auto || render || stealth || request.options.format != Format::Html)
    {
        return Err(unsupported(
            NAME,
            phrase!["a browser, ", AUTO, " or another format with a POST or PUT"],
        ));
    }
    Ok(())
}

fn quote(query: &Query) -> Quote {
    if query.has("custom_google") {
        return Quote::credits(GOOGLE_CREDITS, None);
    }
    let extra = if query.has("ai_query") || query.has("ai_extract_rules") {
        AI_EXTRA_CREDITS
    } else {
        0
    };
    if query.has("mode") {
        let most = query.get("max_cost").and_then(|most| most.parse().ok());
        return Quote::credits(1, Some(most.unwrap_or(STEALTH_CREDITS + extra)));
    }
    let base = if query.is_on("stealth_proxy") {
        STEALTH_CREDITS
    } else {
        PRICES.of(query.is_on("render_js"), query.is_on("premium_proxy"))
    };
    Quote::credits(base + extra, Some(base + extra))
}

/// `was_served` says that the answer comes from the scraper itself, and not from a gateway in front of it.
fn failure(answer: &Answer, was_served: bool) -> Error {
    let json = Json::parse(&answer.body);
    let message = ["message", "reason", "error"]
        .into_iter()
        .find_map(|name| json.text(name))
        .or(answer.plain_text());
    let words = message.as_deref().unwrap_or_default().to_ascii_lowercase();
    let is_ban =
        (words.contains("banned") || words.contains("suspended")) && !words.contains("domain");
    let complaint = Complaint::new(answer, None, message);
    match answer.status {
        401 => complaint.error(ErrorKind::Account, Free),
        403 if is_ban => complaint.error(ErrorKind::Account, Free),
        403 => complaint.error(ErrorKind::Target, Free).blocked(),
        413 => complaint.error(ErrorKind::Target, Charged),
        429 => complaint.error(ErrorKind::Service, Free).busy(),
        501.. if !was_served => complaint.error(ErrorKind::Unconfirmed, Unknown),
        500.. => complaint
            .error(ErrorKind::Target, Free)
            .with_retry(Retry::Now),
        _ => complaint.error(ErrorKind::Request, Free),
    }
}
