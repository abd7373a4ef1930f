//! The record: one for each input row, the same from every interface.

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use jiff::Timestamp;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use surefetch::{Body, Charge, ErrorKind, Page, Receipt};

use crate::{Fields, Selectors, to_json};

/// How a row ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// The page is stored.
    Ok,
    /// The page is stored, but a selector found nothing.
    ParseFailed,
    /// A definite failure.
    Failed,
    /// Sent, and perhaps or certainly charged, but no whole answer came.
    Unconfirmed,
    /// Not a usable URL. Nothing was sent.
    Invalid,
    /// The job stopped first.
    #[default]
    Pending,
}

impl Outcome {
    /// Every outcome, best first.
    pub const ALL: [Outcome; 6] = [
        Outcome::Ok,
        Outcome::ParseFailed,
        Outcome::Failed,
        Outcome::Unconfirmed,
        Outcome::Invalid,
        Outcome::Pending,
    ];

    /// The outcome of one call.
    pub fn of(result: Result<&Page, &surefetch::Error>) -> Outcome {
        match result {
            Ok(_) => Outcome::Ok,
            Err(error) if error.kind() == ErrorKind::Unconfirmed => Outcome::Unconfirmed,
            Err(error) if error.code() == surefetch::code::BAD_URL => Outcome::Invalid,
            Err(_) => Outcome::Failed,
        }
    }

    /// The name in records.
    pub fn as_str(self) -> &'static str {
        [
            "ok",
            "parse_failed",
            "failed",
            "unconfirmed",
            "invalid",
            "pending",
        ][self as usize]
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// What went wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// Whose problem it is: an [`ErrorKind`], or `parse` for a selector that found nothing.
    pub kind: String,
    /// A stable code.
    pub code: String,
    /// The cause in words.
    pub message: String,
}

impl Problem {
    /// A problem of this kind.
    pub fn new(kind: &str, code: &str, message: impl Into<String>) -> Problem {
        Problem {
            kind: kind.into(),
            code: code.into(),
            message: message.into(),
        }
    }
}

impl From<&surefetch::Error> for Problem {
    fn from(error: &surefetch::Error) -> Problem {
        Problem::new(
            error.kind().as_str(),
            error.code(),
            error.explanation().to_string(),
        )
    }
}

/// What a call brought, but for the page.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fetch {
    /// The target's status where the provider reports it, otherwise the provider's.
    pub status: Option<u16>,
    /// Who served it.
    pub provider: Option<String>,
    /// Requests made.
    pub attempts: u32,
    /// From the first request to the last answer.
    pub elapsed_ms: Option<u64>,
    /// When the last answer came.
    pub fetched_at: Option<Timestamp>,
    /// The provider's id for the last request.
    pub request_id: Option<String>,
    /// The URL after redirects, where the provider says.
    pub final_url: Option<String>,
    /// What it cost.
    pub charge: Charge,
    /// What went wrong.
    pub error: Option<Problem>,
}

impl Fetch {
    /// A row for which nothing was sent.
    pub fn unsent(error: Option<Problem>) -> Fetch {
        Fetch {
            charge: Charge::ZERO,
            error,
            ..Fetch::default()
        }
    }

    /// What a call that has just ended brought, and the page that is worth keeping.
    pub(crate) fn of(result: Result<&Page, &surefetch::Error>) -> (Fetch, Option<Body>) {
        let (receipt, status, page): (&Receipt, _, _) = match result {
            Ok(page) => (&page.receipt, Some(page.status), Some(page)),
            Err(error) => (
                error.receipt(),
                error.status(),
                error.target_page().filter(|_| !error.is_free()),
            ),
        };
        let was_sent = receipt.attempts > 0;
        let fetch = Fetch {
            status,
            provider: was_sent.then(|| receipt.provider.to_string()),
            attempts: receipt.attempts,
            elapsed_ms: was_sent.then_some(receipt.elapsed.as_millis() as u64),
            fetched_at: Timestamp::from_second(Timestamp::now().as_second())
                .ok()
                .filter(|_| was_sent),
            request_id: receipt.request_id.clone(),
            final_url: page.and_then(|page| page.final_url.clone()),
            charge: receipt.charge,
            error: result.err().map(Problem::from),
        };
        (fetch, page.map(|page| page.body.clone()))
    }
}

/// One row's result.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Record {
    /// The row's position among the input's rows, from 1. Titles, the header and empty rows do not count.
    pub row: u64,
    /// For an invalid row, its line in the input file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// The URL.
    pub url: String,
    /// How it ended.
    pub outcome: Outcome,
    /// Who served it and what it cost.
    #[serde(flatten)]
    pub fetch: Fetch,
    /// The row's other columns.
    pub input: IndexMap<String, Box<RawValue>>,
    /// What the selectors found.
    pub fields: Fields,
    /// The required fields that the page lacks.
    #[serde(skip)]
    pub missing_fields: Vec<String>,
    /// The page: `body` if it is text, otherwise `body_base64`.
    #[serde(flatten, serialize_with = "text_or_base64")]
    pub body: Option<Body>,
}

impl Record {
    /// The record of a single call.
    pub fn of(
        url: &str,
        result: Result<&Page, &surefetch::Error>,
        selectors: &Selectors,
    ) -> Record {
        let (fetch, body) = Fetch::of(result);
        let outcome = Outcome::of(result);
        let mut record = Record {
            row: 1,
            url: url.into(),
            outcome,
            fetch,
            body,
            ..Record::default()
        };
        record.select(selectors);
        record
    }

    /// The record as a line of JSON. Escaping the page is most of that work, so it is done with vector instructions.
    pub fn json_line(&self) -> Vec<u8> {
        self.clone().into_json_line()
    }

    pub(crate) fn into_json_line(mut self) -> Vec<u8> {
        let body = self.body.clone();
        let Some(text) = body.as_ref().and_then(Body::as_text) else {
            return format!("{}\n", to_json(&self)).into();
        };
        self.body = None;
        let mut line = to_json(&self)
            .strip_suffix("null}")
            .expect("the body is the last member")
            .as_bytes()
            .to_vec();
        json_escape_simd::escape_into(&text, &mut line);
        line.extend(b"}\n");
        line
    }

    /// Fills in the fields. A page that lacks a required one becomes `parse_failed`.
    pub fn select(&mut self, selectors: &Selectors) {
        let Some(body) = self.body.as_ref().filter(|_| self.outcome == Outcome::Ok) else {
            return;
        };
        let selection = selectors.apply(&self.url, body);
        let missed = selection.missing;
        self.fields = selection.fields;
        self.missing_fields = missed.clone();
        if !missed.is_empty() {
            self.outcome = Outcome::ParseFailed;
            let why = format!(
                "no match for {}; the page is kept, so a better selector costs nothing",
                missed.join(", ")
            );
            self.fetch.error = Some(Problem::new("parse", "SELECTOR_MISSED", why));
        }
    }
}

fn text_or_base64<S: Serializer>(body: &Option<Body>, serializer: S) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(Some(1))?;
    match body
        .as_ref()
        .map(|body| body.as_text().ok_or(&body.bytes))
        .transpose()
    {
        Ok(text) => map.serialize_entry("body", &text)?,
        Err(bytes) => map.serialize_entry("body_base64", &BASE64_STANDARD.encode(bytes))?,
    }
    map.end()
}
