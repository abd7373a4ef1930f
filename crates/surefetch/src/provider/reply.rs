//! What a provider makes of an answer.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue, StatusCode};
use surefetch_page::Body;

use crate::error::{Error, ErrorKind};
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
    pub link: Option<String>,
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

    /// Takes a page out of a JSON envelope, which has already decoded it.
    pub fn set_text(&mut self, text: String, format: Format) {
        let content_type = made_content_type(format).unwrap_or("text/html; charset=utf-8");
        self.page.body = Body {
            bytes: text.into(),
            content_type: Some(content_type.into()),
        };
    }

    /// Takes a page out of base64. If the text is not base64, the page is left as it is and this returns `false`.
    pub fn set_base64(&mut self, text: &str, content_type: Option<String>) -> bool {
        let Ok(bytes) = BASE64_STANDARD.decode(text) else {
            return false;
        };
        self.page.body = Body {
            bytes: bytes.into(),
            content_type,
        };
        true
    }

    /// Sets the page's media type, if it is known better than from the answer's `Content-Type`.
    pub fn set_content_type(&mut self, content_type: Option<&str>) {
        if let Some(content_type) = content_type {
            self.page.body.content_type = Some(content_type.into());
        }
    }

    /// Notes the target's own status. From 400 up, the reply becomes that failure, with this billing.
    pub fn set_target_status(&mut self, status: u16, billing: Billing) {
        self.page.status = status;
        self.page.target_status = Some(status);
        if status >= 400 {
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
        let status = answer.status;
        let mut code = one_line(&code.unwrap_or_default());
        if code.is_empty() {
            code = format!("HTTP_{status}");
        }
        let mut message = one_line(&message.unwrap_or_default());
        if message.is_empty() {
            message = format!("the provider answered {}", status_text(status));
        }
        Complaint {
            status,
            code,
            message,
        }
    }

    /// The complaint as an error: whose problem it is, and what the provider's rules say about its cost.
    pub fn error(&self, kind: ErrorKind, billing: Billing) -> Error {
        let error = Error::new(kind, billing, &self.code, self.message.as_str());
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
