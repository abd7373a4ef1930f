//! The site itself, with no key and no charge.

use std::time::{Duration, SystemTime};

use http::HeaderValue;
use http::header::USER_AGENT;

use super::shared::refuse_extraction;
use crate::error::{Error, Retry};
use crate::money::Billing::Free;
use crate::money::{Quote, Unit};
use crate::phrase;
use crate::provider::protocol::{
    Concurrency, Endpoint, Prepared, Protocol, check_format, unsupported,
};
use crate::provider::reply::{Reply, target_answered};
use crate::request::options::{COUNTRY, PREMIUM, RENDER, WAIT_FOR};
use crate::request::{Format, Request, Target};
use crate::transport::{Answer, Outgoing};

const NAME: &str = "direct";
const SHORTEST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Direct;

impl Protocol for Direct {
    fn name(&self) -> &str {
        NAME
    }

    fn key_variable(&self) -> Option<&str> {
        None
    }

    fn base_url(&self) -> &str {
        "http://unused.invalid/"
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(30)
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency {
            start: 64,
            most: 64,
        }
    }

    fn units(&self) -> &[Unit] {
        &[Unit::Usd, Unit::Credits]
    }

    fn prepare(&self, request: &Request, _: Endpoint<'_>) -> Result<Prepared, Error> {
        let options = &request.options;
        check_format(NAME, request, &[Format::Html])?;
        if options.render || options.wait_for.is_some() {
            return Err(unsupported(
                NAME,
                phrase![RENDER, " or ", WAIT_FOR, ": it has no browser"],
            ));
        }
        if options.premium || options.country.is_some() {
            return Err(unsupported(
                NAME,
                phrase![PREMIUM, " or ", COUNTRY, ": it has no proxies"],
            ));
        }
        refuse_extraction(NAME, options)?;
        if !options.params.is_empty() {
            return Err(unsupported(NAME, "a provider's parameters").with_hint("leave them out"));
        }
        let mut outgoing =
            Outgoing::new(request.method.clone(), Target::parse(&request.url)?.into());
        outgoing.body = request.body.clone();
        outgoing.headers = request.header_map()?;
        let user_agent = HeaderValue::from_static(concat!("surefetch/", env!("CARGO_PKG_VERSION")));
        outgoing.headers.entry(USER_AGENT).or_insert(user_agent);
        Ok(Prepared::new(outgoing, Quote::FREE))
    }

    fn read(&self, _: &Request, answer: &Answer) -> Reply {
        let mut reply = Reply::of(answer);
        reply.page.final_url = answer.redirected_to.clone();
        reply.page.target_status = Some(answer.status);
        reply.page.target_headers = answer.headers.clone();
        let error = || {
            let error = target_answered(answer.status, Free);
            match asked_wait(answer) {
                Some(wait) => error.holding_host(wait).with_retry(Retry::Never),
                None => error,
            }
        };
        reply.failure = match answer.status {
            200..300 => None,
            429 | 502 | 503 => Some(error().with_retry(Retry::Now)),
            408 | 504 => Some(error().with_retry(Retry::Now).timed_out()),
            300..400 | 400 | 401 | 404 | 410 => Some(error()),
            // Bot walls use many statuses, and they come and go.
            _ => Some(error().with_retry(Retry::Later)),
        };
        reply
    }
}

/// `Retry-After`, as seconds or as a date. A date is by the site's own clock, if it shows that.
fn asked_wait(answer: &Answer) -> Option<Duration> {
    let date = |name| httpdate::parse_http_date(answer.header(name)?).ok();
    let wait = match answer.header_number("retry-after") {
        Some(seconds) => Duration::from_secs(seconds),
        None => date("retry-after")?
            .duration_since(date("date").unwrap_or_else(SystemTime::now))
            .unwrap_or_default(),
    };
    Some(wait.clamp(SHORTEST_WAIT, LONGEST_WAIT))
}
