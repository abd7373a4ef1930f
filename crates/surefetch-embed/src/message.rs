//! A result, as the language gets it.

use serde::Serialize;
use serde_json::json;
use surefetch::{Bytes, Charge, ErrorKind, HeaderMap, Phrase};
use surefetch_job::Error;
use surefetch_server::Unread;

/// It decides how messages spell options.
#[derive(Clone, Copy)]
pub enum Language {
    /// As `max_spend`.
    Python,
    /// As `maxSpend`.
    Node,
}

/// The result of one order.
pub struct Message {
    /// The order's number in its inbox.
    pub id: u32,
    /// Its head then has the member `failure`.
    pub has_failed: bool,
    /// A JSON value.
    pub head: String,
    /// A page, or lines of JSON.
    pub body: Bytes,
    pub(crate) unread: Option<Unread>,
}

#[derive(Serialize)]
pub(crate) struct Failure<'a> {
    /// One of the client's kinds, or `job` where this machine or the database is at fault.
    kind: &'a str,
    code: &'a str,
    message: String,
    status: Option<u16>,
    request_id: Option<&'a str>,
    charge: Charge,
    is_free: bool,
    retry_after: Option<u64>,
}

impl Message {
    pub(crate) fn of(head: &impl Serialize, body: impl Into<Bytes>) -> Message {
        Message {
            id: 0,
            has_failed: false,
            head: serde_json::to_string(head).expect("a head is plain data"),
            body: body.into(),
            unread: None,
        }
    }

    pub(crate) fn failed(self) -> Message {
        Message {
            has_failed: true,
            ..self
        }
    }
}

impl Language {
    pub(crate) fn spell(self, phrase: &Phrase) -> String {
        match self {
            Language::Python => phrase.to_string(),
            Language::Node => phrase.spelled(|name| format!("`{}`", camel_case(name))),
        }
    }

    pub(crate) fn failure(self, error: &surefetch::Error) -> Failure<'_> {
        let receipt = error.receipt();
        Failure {
            kind: error.kind().as_str(),
            code: error.code(),
            message: self.spell(&error.full_text()),
            status: error.status(),
            request_id: receipt.request_id.as_deref(),
            charge: if receipt.attempts == 0 {
                Charge::ZERO
            } else {
                receipt.charge
            },
            is_free: error.is_free(),
            retry_after: error.retry_after().map(|wait| wait.as_secs()),
        }
    }

    /// The message for an order that has failed, with the provider's answer if there is one.
    pub(crate) fn refusal(self, error: &Error) -> Message {
        if let Error::Client(error) = error {
            let answer = error.answer().map(|answer| answer.body.bytes.clone());
            return Message::of(
                &json!({"failure": self.failure(error)}),
                answer.unwrap_or_default(),
            )
            .failed();
        }
        let stand_in = surefetch::Error::bad_option(error.explanation());
        let mut failure = self.failure(&stand_in);
        if error.is_local() {
            failure.kind = "job";
            failure.code = "JOB_FAILED";
        }
        Message::of(&json!({"failure": failure}), "").failed()
    }

    pub(crate) fn message(self, result: Result<Message, Error>) -> Message {
        result.unwrap_or_else(|error| self.refusal(&error))
    }
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let mut camel = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut letters = word.chars();
        camel.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        camel.extend(letters);
    }
    camel
}

pub(crate) fn pairs(headers: &HeaderMap) -> Vec<(&str, String)> {
    headers
        .iter()
        .map(|(name, value)| {
            (
                name.as_str(),
                String::from_utf8_lossy(value.as_bytes()).into(),
            )
        })
        .collect()
}

pub(crate) fn read_order<'a, T: serde::Deserialize<'a>>(json: &'a str) -> Result<T, Error> {
    // The parser's own message could quote a header.
    serde_json::from_str(json).map_err(|_| {
        surefetch::Error::bad_option("a URL, a header or an option is of the wrong type").into()
    })
}

pub(crate) fn panicked() -> Error {
    surefetch::Error::new(
        ErrorKind::Service,
        surefetch::Billing::Unknown,
        surefetch::code::PANIC,
        "Surefetch panicked",
    )
    .into()
}
