//! What the providers share: writing a query or a JSON body, and reading an answer.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderName};
use http::{HeaderValue, Method, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use rust_decimal::Decimal;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use url::Url;

use crate::limit::Hints;
use crate::money::exact;
use crate::transport::{Answer, Outgoing};
use crate::{Body, Error, ErrorKind, Format, Page, PageOptions, Quote, Request};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');
const LONGEST_MESSAGE: usize = 300;
pub(crate) const JSON: &str = "application/json";

pub(crate) struct Endpoint<'a> {
    pub url: &'a Url,
    pub key: &'a str,
}

/// A request ready to send, with its price.
pub(crate) struct Order {
    pub outgoing: Outgoing,
    pub quote: Quote,
    /// Set where the request raises the server's own time limit.
    pub timeout: Option<Duration>,
}

impl Order {
    pub fn new(outgoing: Outgoing, quote: Quote) -> Order {
        Order {
            outgoing,
            quote,
            timeout: None,
        }
    }
}

/// Refuses the first option that is set, since the provider would refuse or ignore it.
pub(crate) fn refuse(provider: &str, unsupported: &[(bool, &str)]) -> Result<(), Error> {
    match unsupported.iter().find(|(is_set, _)| *is_set) {
        Some((_, what)) => Err(Error::new(
            ErrorKind::Request,
            "UNSUPPORTED",
            format!("{provider} cannot do {what}"),
        )),
        None => Ok(()),
    }
}

pub(crate) fn refuse_others(
    provider: &str,
    request: &Request,
    methods: &[Method],
    formats: &[Format],
) -> Result<(), Error> {
    let Request {
        method, options, ..
    } = request;
    if methods.contains(method) && formats.contains(&options.format) {
        return Ok(());
    }
    let formats: Vec<_> = formats.iter().map(|format| format.as_str()).collect();
    let (format, method_name) = (options.format.as_str(), format!("a {method} to the target"));
    refuse(provider, &[(!methods.contains(method), &method_name)])?;
    refuse(
        provider,
        &[(
            true,
            &format!("the format {format}; choose from {}", formats.join(", ")),
        )],
    )
}

pub(crate) fn encode(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

pub(crate) fn is_on(value: &str) -> bool {
    ["true", "1", "t"]
        .iter()
        .any(|on| value.trim().eq_ignore_ascii_case(on))
}

fn clash(name: &str) -> Error {
    Error::bad_option(format!(
        "the parameter `{name}` is also set by another option or by the client; leave it out"
    ))
}

/// A provider's options, in the form in which they are sent.
#[derive(Default)]
pub(crate) struct Query(pub BTreeMap<String, String>);

impl Query {
    /// Starts from the caller's own parameters. None may be one of `ours`.
    pub fn passing(params: &BTreeMap<String, String>, ours: &[&str]) -> Result<Query, Error> {
        let mut query = Query::default();
        for (name, value) in params {
            if ours.iter().any(|ours| ours.eq_ignore_ascii_case(name)) {
                return Err(clash(name));
            }
            query.0.insert(
                name.clone(),
                comma_list(value).unwrap_or_else(|| value.clone()),
            );
        }
        Ok(query)
    }

    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), Error> {
        let Some(value) = value else { return Ok(()) };
        match self.0.insert(name.into(), value.into()) {
            Some(passed) if !passed.eq_ignore_ascii_case(value) => Err(clash(name)),
            _ => Ok(()),
        }
    }

    pub fn country(&mut self, name: &str, options: &PageOptions) -> Result<(), Error> {
        self.set(
            name,
            options
                .country
                .as_ref()
                .map(|country| country.to_ascii_lowercase())
                .as_deref(),
        )
    }

    pub fn flag(&mut self, name: &str, on: bool) -> Result<(), Error> {
        self.set(name, on.then_some("true"))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(is_on)
    }

    /// A request that relays the target's method, body and content type. The target's URL goes last.
    pub fn relay(&self, request: &Request, endpoint: &Url) -> Result<Outgoing, Error> {
        let pairs = self
            .0
            .iter()
            .map(|(name, value)| (name.as_str(), value))
            .chain([("url", &request.url)]);
        let pairs: Vec<_> = pairs
            .map(|(name, value)| format!("{}={}", encode(name), encode(value)))
            .collect();
        let mut outgoing = Outgoing::new(request.method.clone(), endpoint.clone());
        outgoing.url.set_query(Some(&pairs.join("&")));
        outgoing.body = request.body.clone();
        if let Some(content_type) = request.header_map()?.remove(CONTENT_TYPE) {
            outgoing.headers.insert(CONTENT_TYPE, content_type);
        }
        Ok(outgoing)
    }
}

/// A JSON list of plain values, as the one comma-joined value that a query takes.
pub(crate) fn comma_list(value: &str) -> Option<String> {
    let items = serde_json::from_str::<Vec<Value>>(value)
        .ok()
        .filter(|items| !items.is_empty())?;
    let text = |item| match item {
        Value::String(text) => Some(text),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    Some(
        items
            .into_iter()
            .map(text)
            .collect::<Option<Vec<_>>>()?
            .join(","),
    )
}

/// The target's headers, but for `Content-Type`, which travels with the body.
pub(crate) fn custom_headers(options: &PageOptions) -> impl Iterator<Item = &(String, String)> {
    options
        .headers
        .iter()
        .filter(|(name, _)| !name.eq_ignore_ascii_case("content-type"))
}

/// A JSON request body. The caller's parameters replace its defaults, but never what an option has set.
pub(crate) struct Envelope(pub Map<String, Value>);

impl Envelope {
    pub fn passing(request: &Request) -> Result<Envelope, Error> {
        let value = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
        let members = request
            .options
            .params
            .iter()
            .map(|(name, text)| (name.clone(), value(text)));
        let mut envelope = Envelope(members.collect());
        envelope.set("url", Some(request.url.as_str()))?;
        Ok(envelope)
    }

    pub fn set(&mut self, name: &str, value: Option<impl Into<Value>>) -> Result<(), Error> {
        let Some(value) = value.map(Into::into) else {
            return Ok(());
        };
        match self.0.insert(name.into(), value.clone()) {
            Some(passed) if passed != value => Err(clash(name)),
            _ => Ok(()),
        }
    }

    pub fn default_to(&mut self, name: &str, value: impl Into<Value>) {
        self.0.entry(name).or_insert(value.into());
    }

    pub fn post(self, endpoint: &Url) -> Outgoing {
        Outgoing::new(Method::POST, endpoint.clone()).json(&Value::Object(self.0))
    }
}

impl Outgoing {
    pub fn json(mut self, body: &impl serde::Serialize) -> Outgoing {
        self.body = serde_json::to_vec(body)
            .expect("our requests are plain data")
            .into();
        self.headers
            .insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        self
    }

    /// Adds a header that must not be shown.
    pub fn secret(mut self, name: &str, value: &str) -> Result<Outgoing, Error> {
        let bad = || {
            Error::bad_option(format!(
                "the value for the header `{name}` holds a character that it cannot"
            ))
        };
        let mut value = HeaderValue::try_from(value).map_err(|_| bad())?;
        value.set_sensitive(true);
        self.headers
            .append(HeaderName::try_from(name).map_err(|_| bad())?, value);
        Ok(self)
    }

    pub fn bearer(self, key: &str) -> Result<Outgoing, Error> {
        self.secret("authorization", &format!("Bearer {key}"))
    }
}

/// A JSON object whose members stay as text, so that amounts are exact. Anything else reads as empty.
#[derive(Default)]
pub(crate) struct Json<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Json<'a> {
    pub fn parse(bytes: &'a [u8]) -> Json<'a> {
        Json(serde_json::from_slice(bytes).unwrap_or_default())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn object(&self, name: &str) -> Json<'a> {
        self.0
            .get(name)
            .map(|raw| Json::parse(raw.get().as_bytes()))
            .unwrap_or_default()
    }

    pub fn get<T: serde::Deserialize<'a>>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }

    /// A string, or a number as it was written.
    pub fn text(&self, name: &str) -> Option<String> {
        let raw = self.0.get(name)?.get();
        if raw.starts_with(|c: char| c.is_ascii_digit()) {
            Some(raw.into())
        } else {
            self.get(name)
        }
    }

    pub fn amount(&self, name: &str) -> Option<Decimal> {
        exact(&self.text(name)?)
    }
}

/// What a provider makes of an answer. The client adds what follows from it.
pub(crate) struct Reading {
    /// Its receipt holds only what the answer itself reports.
    pub page: Page,
    pub failure: Option<Error>,
    pub hints: Hints,
    /// The page is behind this link.
    pub link: Option<String>,
}

impl Reading {
    /// The answer taken as it stands: its body is the page.
    pub fn of(answer: &Answer) -> Reading {
        let body = Body {
            bytes: answer.body.clone(),
            content_type: answer.header("content-type").map(Into::into),
        };
        let page = Page {
            status: answer.status,
            body,
            headers: answer.headers.clone(),
            ..Page::default()
        };
        Reading {
            page,
            failure: None,
            hints: Hints::default(),
            link: None,
        }
    }

    /// Takes a page out of a JSON envelope, which has already decoded it.
    pub fn set_text(&mut self, text: String, format: Format) {
        let content_type = content_type(format).unwrap_or("text/html; charset=utf-8");
        self.page.body = Body {
            bytes: text.into(),
            content_type: Some(content_type.into()),
        };
    }

    pub fn set_base64(&mut self, text: &str, content_type: Option<String>) -> Option<()> {
        self.page.body = Body {
            bytes: Bytes::from(BASE64_STANDARD.decode(text).ok()?),
            content_type,
        };
        Some(())
    }

    /// Fails a delivered answer that wraps the target's own error.
    pub fn judge_target(&mut self, status: Option<u16>) {
        self.page.status = status.unwrap_or(self.page.status);
        if self.page.status >= 400 {
            self.failure = Some(target_answered(self.page.status).charged());
        }
    }
}

/// The type of a format that the provider makes itself.
pub(crate) fn content_type(format: Format) -> Option<&'static str> {
    match format {
        Format::Html => None,
        Format::Markdown => Some("text/markdown; charset=utf-8"),
        Format::Text => Some("text/plain; charset=utf-8"),
        Format::Pdf => Some("application/pdf"),
        Format::Screenshot => Some("image/png"),
    }
}

pub(crate) fn header_amount(answer: &Answer, name: &str) -> Option<Decimal> {
    exact(answer.header(name)?)
}

pub(crate) fn header_number<T: std::str::FromStr>(answer: &Answer, name: &str) -> Option<T> {
    answer.header(name)?.parse().ok()
}

fn status_text(status: u16) -> String {
    let reason = StatusCode::from_u16(status)
        .ok()
        .and_then(|status| status.canonical_reason());
    reason.map_or_else(|| status.to_string(), |reason| format!("{status} {reason}"))
}

pub(crate) fn target_answered(status: u16) -> Error {
    let message = format!("the site answered {}", status_text(status));
    Error::new(ErrorKind::Target, format!("HTTP_{status}"), message).with_target_page()
}

/// A failure in the provider's own words, or by its status where it gave none.
pub(crate) fn failure(
    kind: ErrorKind,
    answer: &Answer,
    code: Option<String>,
    message: Option<String>,
) -> Error {
    let code = code
        .filter(|code| !code.is_empty())
        .map(|code| one_line(&code));
    let message = message
        .map(|message| one_line(&message))
        .filter(|message| !message.is_empty());
    let error = Error::new(
        kind,
        code.unwrap_or_else(|| format!("HTTP_{}", answer.status)),
        message.unwrap_or_else(|| format!("the provider answered {}", status_text(answer.status))),
    );
    if matches!(answer.status, 408 | 504) {
        error.timed_out()
    } else {
        error
    }
}

/// A 2xx that is not the JSON that was due. It may well have been charged.
pub(crate) fn unreadable(answer: &Answer) -> Error {
    let why = format!(
        "the provider answered {}, but not with the JSON that was due",
        status_text(answer.status)
    );
    Error::new(ErrorKind::Service, "UNREADABLE_ANSWER", why)
        .charged()
        .with_target_page()
}

/// A gateway's error, behind which the provider may have finished the work and charged it.
pub(crate) fn in_doubt(error: Error) -> Error {
    error
        .charged()
        .with(|verdict| verdict.kind = ErrorKind::Unconfirmed)
}

/// A failure that our own gateway says was not free.
pub(crate) fn from_gateway(error: Error, problem: &Json<'_>) -> Error {
    if problem.get("kind") == Some(ErrorKind::Unconfirmed) {
        in_doubt(error)
    } else {
        error.charged()
    }
}

/// A short error body that is plain text, not a page.
pub(crate) fn plain_text(answer: &Answer) -> Option<String> {
    let text = str::from_utf8(&answer.body).ok()?;
    (!text.trim_start().starts_with(['<', '{'])).then(|| text.into())
}

/// Providers echo URLs in their messages. Queries and credentials must not reach a log, nor escapes a terminal.
fn one_line(text: &str) -> String {
    let text: String = text
        .chars()
        .take(LONGEST_MESSAGE)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect();
    let words = text.split_whitespace().map(|word| {
        let word = word
            .split_once('?')
            .filter(|(_, query)| query.contains('='))
            .map_or(word, |(start, _)| start);
        match (word.split_once("://"), word.rsplit_once('@')) {
            (Some((scheme, _)), Some((_, host))) => format!("{scheme}://{host}"),
            _ => word.to_owned(),
        }
    });
    words.collect::<Vec<_>>().join(" ")
}
