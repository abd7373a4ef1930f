//! What a provider makes of an answer.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue, StatusCode};
use serde_json::{Map, Value};
use surefetch_page::Body;

use super::binary::is_ruined;
use crate::error::{Error, ErrorKind, Retry};
use crate::limit::Capacity;
use crate::money::Billing;
use crate::page::Page;
use crate::request::Format;
use crate::transport::Answer;

const LONGEST_MESSAGE: usize = 300;

/// An answer as its provider reads it. The client adds what follows from it.
#[non_exhaustive]
pub struct Reply {
    /// The page. Put into its receipt only what the answer itself reports.
    pub page: Page,
    /// Why the answer is not the page that was asked for.
    pub failure: Option<Error>,
    /// What the answer says about the account's slots.
    pub capacity: Capacity,
    /// The page is behind this link, which is free to fetch.
    pub link: Option<Link>,
}

/// Where a page is that the answer does not hold.
#[derive(Clone)]
pub struct Link {
    /// Its address. The key is added only if that is the provider's own.
    pub url: String,
    /// The page's media type, where the answer knows it better than the storage does.
    pub content_type: Option<String>,
}

impl Reply {
    /// The answer taken as it stands: its body is the page.
    pub fn of(answer: &Answer) -> Reply {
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
        Reply {
            page,
            failure: None,
            capacity: Capacity::default(),
            link: None,
        }
    }

    /// Takes a page out of a JSON envelope, which has already decoded it. `content_type` is the target's, if it is known.
    pub fn set_text(&mut self, text: String, format: Format, content_type: Option<&str>) {
        self.page.body = Body {
            bytes: text.into(),
            content_type: Some(decoded_content_type(format, content_type)),
        };
    }

    /// Takes a page out of base64. If the text is not base64, the reply fails.
    pub fn set_base64(&mut self, text: &str, content_type: Option<String>) {
        match BASE64_STANDARD.decode(text) {
            Ok(bytes) => {
                self.page.body = Body {
                    bytes: bytes.into(),
                    content_type,
                }
            }
            Err(_) => self.fail_though_paid(
                "NO_PAGE_IN_ANSWER",
                "the page in the provider's answer is not the base64 that was due",
            ),
        }
    }

    /// Fails an answer that reports success and lacks the page. The answer itself is kept.
    pub fn set_missing(&mut self) {
        self.fail_though_paid(
            "NO_PAGE_IN_ANSWER",
            "the provider's answer lacks the page that was asked for",
        );
    }

    /// Fails a page on which a wait or another action failed. The page is kept as far as it got.
    pub fn set_unfinished(&mut self, complaint: &str) {
        self.fail_though_paid(
            "ACTION_FAILED",
            &format!("an action in the browser failed: {}", one_line(complaint)),
        );
    }

    /// Fails a file whose bytes the provider has read as text, and names the parameter that prevents it. The client does
    /// this for every provider, without that hint.
    pub fn refuse_if_ruined(&mut self, parameter: &str) {
        self.refuse_ruined(&format!("pass the parameter {parameter}"));
    }

    pub(crate) fn refuse_ruined(&mut self, hint: &str) {
        if self.failure.is_none() && is_ruined(&self.page.body.bytes) {
            let error = paid_failure(
                "RUINED_BODY",
                "the provider read this file as text, which has ruined its bytes",
            );
            self.failure = Some(error.with_hint(hint));
        }
    }

    /// The target's own failure comes first.
    fn fail_though_paid(&mut self, code: &str, why: &str) {
        self.failure.get_or_insert_with(|| paid_failure(code, why));
    }

    /// For a provider that may not charge the target's own refusal: that is then retried, or goes to the next provider.
    pub fn retry_if_free(&mut self) {
        self.failure = match (self.failure.take(), self.page.target_status) {
            (Some(error), Some(403 | 451)) => Some(error.blocked()),
            (Some(error), Some(408 | 429 | 500..)) => Some(error.with_retry(Retry::Now)),
            (other, _) => other,
        };
    }

    /// Sets the media type of a format that the provider has made itself.
    pub fn set_format(&mut self, format: Format) {
        self.set_content_type(made_content_type(format));
    }

    /// The `Content-Type` among the target's headers.
    pub fn target_content_type(&self) -> Option<String> {
        let value = self.page.target_headers.get("content-type")?;
        Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
    }

    /// Sets the page's media type, if it is known better than from the answer's `Content-Type`.
    pub fn set_content_type(&mut self, content_type: Option<&str>) {
        if let Some(content_type) = content_type {
            self.page.body.content_type = Some(content_type.into());
        }
    }

    /// Notes the target's own status. An error or a redirect that was not followed makes the reply that failure, with
    /// this billing.
    pub fn set_target_status(&mut self, status: u16, billing: Billing) {
        self.page.status = status;
        self.page.target_status = Some(status);
        // A provider's browser may have had the page in its cache.
        if !matches!(status, 200..300 | 304) {
            self.failure = Some(target_answered(status, billing));
        }
    }

    /// Notes one of the target's own headers. One that is not a valid header is left out.
    pub fn add_target_header(&mut self, name: &str, value: impl AsRef<[u8]>) {
        if let (Ok(name), Ok(value)) = (
            HeaderName::try_from(name),
            HeaderValue::from_bytes(value.as_ref()),
        ) {
            // A map that is full leaves the rest out.
            let _ = self.page.target_headers.try_append(name, value);
        }
    }

    /// Notes the target's headers where they come as a JSON object, with a list for one that is repeated.
    pub fn add_target_headers(&mut self, headers: &Map<String, Value>) {
        for (name, value) in headers {
            let values = value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice);
            for value in values.iter().filter_map(Value::as_str) {
                self.add_target_header(name, value);
            }
        }
    }

    /// Notes the target's headers where they come with a prefix, in lower case. `own` lists those that are not its.
    pub fn add_prefixed_target_headers(&mut self, answer: &Answer, prefix: &str, own: &[&str]) {
        for (name, value) in &answer.headers {
            if let Some(name) = name.as_str().strip_prefix(prefix)
                && !own.contains(&name)
            {
                self.add_target_header(name, value);
            }
        }
    }

    /// Fails a 2xx answer that is not the JSON that was due. It may well have been charged, so its body is kept.
    pub fn set_unreadable(&mut self) {
        let why = format!(
            "the provider answered {}, but not with the JSON that was due",
            status_text(self.page.status)
        );
        let error = Error::new(
            ErrorKind::Service,
            Billing::Unknown,
            "UNREADABLE_ANSWER",
            why,
        );
        self.failure = Some(error.with_target_page());
    }
}

/// A failure in the provider's own words, which are cleaned of queries, credentials and control characters.
pub struct Complaint {
    status: u16,
    code: String,
    message: String,
}

impl Complaint {
    /// Where the answer has no code or no message, its status stands in.
    pub fn new(answer: &Answer, code: Option<String>, message: Option<String>) -> Complaint {
        Complaint {
            status: answer.status,
            code: one_line(&code.unwrap_or_default()),
            message: one_line(&message.unwrap_or_default()),
        }
    }

    /// For a provider that gives its real status somewhere inside the answer.
    #[must_use]
    pub fn with_status(self, status: u16) -> Complaint {
        Complaint { status, ..self }
    }

    /// The complaint as an error: whose problem it is, and what the provider's rules say about its cost.
    pub fn error(&self, kind: ErrorKind, billing: Billing) -> Error {
        let code = match self.code.as_str() {
            "" => format!("HTTP_{}", self.status),
            code => code.into(),
        };
        let message = match self.message.as_str() {
            "" => format!("the provider answered {}", status_text(self.status)),
            message => message.into(),
        };
        let error = Error::new(kind, billing, code, message);
        if matches!(self.status, 408 | 504) {
            error.timed_out()
        } else {
            error
        }
    }
}

pub(super) fn target_answered(status: u16, billing: Billing) -> Error {
    let message = format!("the site answered {}", status_text(status));
    Error::new(
        ErrorKind::Target,
        billing,
        format!("HTTP_{status}"),
        message,
    )
    .with_target_page()
}

fn paid_failure(code: &str, why: &str) -> Error {
    Error::new(ErrorKind::Target, Billing::Charged, code, why).with_target_page()
}

/// The type of a page that the provider has turned into UTF-8, whatever the target sent.
pub(super) fn decoded_content_type(format: Format, targets: Option<&str>) -> String {
    if let Some(made) = made_content_type(format) {
        return made.into();
    }
    let media_type = targets
        .and_then(|whole| whole.split(';').next())
        .map(str::trim);
    format!(
        "{}; charset=utf-8",
        media_type
            .filter(|named| !named.is_empty())
            .unwrap_or("text/html")
    )
}

/// The type of a format that the provider makes itself.
pub(crate) fn made_content_type(format: Format) -> Option<&'static str> {
    match format {
        Format::Html => None,
        Format::Markdown => Some("text/markdown; charset=utf-8"),
        Format::Text => Some("text/plain; charset=utf-8"),
        Format::Pdf => Some("application/pdf"),
        Format::Screenshot => Some("image/png"),
    }
}

fn status_text(status: u16) -> String {
    match StatusCode::from_u16(status)
        .ok()
        .and_then(|status| status.canonical_reason())
    {
        Some(reason) => format!("{status} {reason}"),
        None => status.to_string(),
    }
}

/// Providers echo URLs in their messages. Queries and credentials must not reach a log, nor escapes a terminal.
fn one_line(text: &str) -> String {
    let start: String = text.chars().take(LONGEST_MESSAGE).collect();
    let printable = start.replace(char::is_control, " ");
    let words: Vec<_> = printable.split_whitespace().map(without_secrets).collect();
    words.join(" ")
}

fn without_secrets(mut word: &str) -> String {
    if let Some((before, query)) = word.split_once('?')
        && query.contains('=')
    {
        word = before;
    }
    match (word.split_once("://"), word.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, host))) => format!("{scheme}://{host}"),
        _ => word.to_owned(),
    }
}
