//! The record: one for each input row, the same from every interface.

use std::fmt;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use surefetch::{Body, Charge, ErrorKind, Page, Tier, code};
use surefetch_page::{
    Conversion, Fields, Flaw, FlawKind, PageCheck, Reading, Selection, Selectors, TooComplex,
};

use super::when::whole_seconds;

/// How a row ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Outcome {
    /// The page is stored, and is as fresh as was asked.
    Ok,
    /// The same, but a selector found nothing.
    ParseFailed,
    /// The page was due for a refresh that failed or was not reached. The record shows the older page.
    Stale,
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
    pub const ALL: [Outcome; 7] = [
        Outcome::Ok,
        Outcome::ParseFailed,
        Outcome::Stale,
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
            Err(error) if error.code() == code::BAD_URL => Outcome::Invalid,
            Err(_) => Outcome::Failed,
        }
    }

    /// The name in records.
    pub fn as_str(self) -> &'static str {
        match self {
            Outcome::Ok => "ok",
            Outcome::ParseFailed => "parse_failed",
            Outcome::Stale => "stale",
            Outcome::Failed => "failed",
            Outcome::Unconfirmed => "unconfirmed",
            Outcome::Invalid => "invalid",
            Outcome::Pending => "pending",
        }
    }
}

impl<'de> Deserialize<'de> for Outcome {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Outcome, D::Error> {
        let name = String::deserialize(deserializer)?;
        let named = Outcome::ALL
            .into_iter()
            .find(|outcome| outcome.as_str() == name);
        named.ok_or_else(|| {
            serde::de::Error::custom(format!(
                "write one of {}",
                Outcome::ALL.map(Outcome::as_str).join(", ")
            ))
        })
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// A count of rows for each outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcomes([u64; Outcome::ALL.len()]);

impl Outcomes {
    /// The count for one outcome.
    pub fn of(&self, outcome: Outcome) -> u64 {
        self.0[outcome as usize]
    }

    /// All rows.
    pub fn rows(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Counts more rows.
    pub fn add(&mut self, outcome: Outcome, rows: u64) {
        self.0[outcome as usize] += rows;
    }
}

impl fmt::Display for Outcomes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let occurring = Outcome::ALL
            .into_iter()
            .filter(|outcome| self.of(*outcome) > 0);
        let counts: Vec<_> = occurring
            .map(|outcome| format!("{} {}", self.of(outcome), outcome.as_str()))
            .collect();
        f.write_str(&counts.join(", "))
    }
}

impl Serialize for Outcomes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Outcome::ALL.into_iter().zip(self.0))
    }
}

/// Where a problem arose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ProblemKind {
    /// A selector found nothing.
    Parse,
    /// In the job: a refresh was not reached, or a stored page was pruned or is damaged.
    Job,
    /// In the call for the page.
    #[serde(untagged)]
    Call(ErrorKind),
}

/// What went wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// Whose problem it is.
    pub kind: ProblemKind,
    /// A stable code.
    pub code: String,
    /// The cause in words, and the next step.
    pub message: String,
}

impl Problem {
    /// The code of a stale row whose refresh was not reached.
    pub const NOT_REFRESHED: &str = "NOT_REFRESHED";
    /// The code of a row whose page is no longer kept.
    pub const PRUNED: &str = "PRUNED";
    /// The code of a row whose stored page does not match its checksum.
    pub const DAMAGED: &str = "DAMAGED";

    /// A problem with a call for a page.
    pub fn of_call(kind: ErrorKind, code: &str, message: impl Into<String>) -> Problem {
        Problem {
            kind: ProblemKind::Call(kind),
            code: code.into(),
            message: message.into(),
        }
    }

    pub(crate) fn of_job(code: &str, message: impl Into<String>) -> Problem {
        Problem {
            kind: ProblemKind::Job,
            code: code.into(),
            message: message.into(),
        }
    }

    pub(crate) fn interrupted() -> Problem {
        let why = "the run ended while the request was in flight, so it may have been charged";
        Problem::of_call(ErrorKind::Unconfirmed, code::INTERRUPTED, why)
    }

    pub(crate) fn call_kind(&self) -> Option<ErrorKind> {
        match self.kind {
            ProblemKind::Call(kind) => Some(kind),
            _ => None,
        }
    }
}

impl From<&surefetch::Error> for Problem {
    fn from(error: &surefetch::Error) -> Problem {
        Problem::of_call(error.kind(), error.code(), &*error.explanation())
    }
}

/// What a call brought, but for the page.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fetch {
    /// The target's status where the provider reports it, otherwise the provider's.
    pub status: Option<u16>,
    /// Who served it.
    pub provider: Option<String>,
    /// How it was reached.
    pub tier: Option<Tier>,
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
    pub(crate) fn unsent(error: Option<Problem>) -> Fetch {
        Fetch {
            charge: Charge::ZERO,
            error,
            ..Fetch::default()
        }
    }

    /// What a call brought so far. It leaves out the time, which a job takes from its own clock.
    pub(crate) fn of(result: Result<&Page, &surefetch::Error>) -> Fetch {
        let (receipt, status) = match result {
            Ok(page) => (&page.receipt, Some(page.status)),
            Err(error) => (error.receipt(), error.status()),
        };
        let error = result.err().map(Problem::from);
        if receipt.attempts == 0 {
            return Fetch {
                charge: receipt.charge,
                error,
                ..Fetch::default()
            };
        }
        Fetch {
            status,
            provider: Some(receipt.provider.to_string()),
            tier: Some(receipt.tier),
            attempts: receipt.attempts,
            elapsed_ms: Some(receipt.elapsed.as_millis() as u64),
            fetched_at: None,
            request_id: receipt.request_id.clone(),
            final_url: page_to_keep(result).and_then(|page| page.final_url.clone()),
            charge: receipt.charge,
            error,
        }
    }
}

/// The page, or else the target's error page if that was paid for or failed the check.
pub(crate) fn page_to_keep<'a>(result: Result<&'a Page, &'a surefetch::Error>) -> Option<&'a Page> {
    match result {
        Ok(page) => Some(page),
        Err(error) if error.is_free() && !error.is_bad_page() => None,
        Err(error) => error.target_page(),
    }
}

/// How stored pages are read.
#[derive(Clone)]
pub(crate) struct Lens {
    /// Its fields are those that records get.
    pub check: PageCheck,
    /// The stored verdicts come from another check.
    pub judges_again: bool,
    pub has_escalated: bool,
    pub conversion: Option<Conversion>,
}

impl Lens {
    pub fn needs_pages(&self) -> bool {
        self.judges_again || self.conversion.is_some() || !self.check.fields().is_empty()
    }
}

/// One row's result. It serializes without its page; see [`Record::json_line`].
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Record {
    /// The row's position among the input's rows, from 1. Titles, the header and empty rows do not count.
    pub row: u64,
    /// Its position among the page's items, from 1; see [`Record::into_items`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<u64>,
    /// For an invalid row, its line in the input file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// The URL.
    pub url: String,
    /// In a crawl, how many links lie between a seed and this page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<u64>,
    /// In a crawl, the page that links to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found_on: Option<String>,
    /// How it ended.
    pub outcome: Outcome,
    /// Who served it and what it cost.
    #[serde(flatten)]
    pub fetch: Fetch,
    /// The row's other columns.
    pub input: IndexMap<String, Box<RawValue>>,
    /// What the selectors found.
    pub fields: Fields,
    /// What they found in each of the page's items, if they look for items.
    #[serde(skip)]
    pub items: Vec<Selection>,
    /// The required fields that the page lacks.
    #[serde(skip)]
    pub missing_fields: Vec<String>,
    /// The page.
    #[serde(skip)]
    pub body: Option<Body>,
}

impl Record {
    /// The record of a single call that has just ended.
    pub fn of(
        url: &str,
        result: Result<&Page, &surefetch::Error>,
        selectors: &Selectors,
        conversion: Option<Conversion>,
    ) -> Record {
        let mut record = Record {
            row: 1,
            url: url.into(),
            outcome: Outcome::of(result),
            fetch: Fetch::of(result),
            body: page_to_keep(result).map(|page| page.body.clone()),
            ..Record::default()
        };
        if record.fetch.attempts > 0 {
            record.fetch.fetched_at = Some(whole_seconds(Timestamp::now().as_millisecond()));
        }
        let check = PageCheck::off().with_fields(selectors.clone());
        record.read(
            &Lens {
                check,
                judges_again: false,
                has_escalated: false,
                conversion,
            },
            &[],
        );
        record
    }

    /// Says that the page of a single call was bought this long before it.
    pub fn date_back(&mut self, age: Option<Duration>) {
        if let (Some(age), Some(at)) = (age, &mut self.fetch.fetched_at) {
            *at -= Duration::from_secs(age.as_secs());
        }
    }

    /// Fills in the fields. An `ok` page that lacks a required one becomes `parse_failed`.
    pub(crate) fn read(&mut self, lens: &Lens, headers: &[(String, String)]) {
        let Some(body) = self.body.clone().filter(|_| lens.needs_pages()) else {
            return;
        };
        let url = self.url.clone();
        let final_url = self.fetch.final_url.clone();
        let page = Reading::new(&url, &body)
            .found_at(final_url.as_deref())
            .with_headers(headers)
            .with_status(self.fetch.status);
        let was_flawed = self
            .fetch
            .error
            .as_ref()
            .is_some_and(|problem| FlawKind::is_code(&problem.code));
        if lens.judges_again && (was_flawed || matches!(self.outcome, Outcome::Ok | Outcome::Stale))
        {
            self.take_verdict(lens.check.flaw(&page), lens.has_escalated);
        }
        if matches!(self.outcome, Outcome::Ok | Outcome::Stale) {
            self.select(lens.check.fields(), &page);
            if let Some(conversion) = lens.conversion {
                match page.convert(conversion) {
                    Ok(converted) => self.body = Some(converted),
                    Err(excess) => self.fail_to_parse(TooComplex::CODE, excess.to_string()),
                }
            }
        }
    }

    fn take_verdict(&mut self, flaw: Option<Flaw>, has_escalated: bool) {
        if let Some(flaw) = flaw {
            self.outcome = Outcome::Failed;
            self.fetch.error = Some(Problem::from(&surefetch::Error::of_flaw(
                flaw,
                has_escalated,
            )));
        } else if self.outcome == Outcome::Failed {
            self.outcome = Outcome::Ok;
            self.fetch.error = None;
        }
    }

    fn select(&mut self, selectors: &Selectors, page: &Reading<'_>) {
        let mut selections = match selectors.apply(page) {
            Ok(selections) => selections,
            Err(excess) => return self.fail_to_parse(TooComplex::CODE, excess.to_string()),
        };
        let incomplete = selections
            .iter()
            .find(|selection| !selection.missing.is_empty());
        let missing = incomplete.map_or_else(
            || selectors.missing(&selections),
            |selection| selection.missing.clone(),
        );
        self.note_missing(missing);
        if selectors.each().is_some() {
            self.items = selections;
        } else if let Some(whole) = selections.pop() {
            self.fields = whole.fields;
        }
    }

    fn note_missing(&mut self, missing: Vec<String>) {
        if !missing.is_empty() {
            let names = missing.join(", ");
            self.fail_to_parse(
                "SELECTOR_MISSED",
                format!(
                    "no match for {names}; the page is kept, so a better selector costs nothing"
                ),
            );
        }
        self.missing_fields = missing;
    }

    /// A record for each of its items, or else this one alone. The page and its charge stand on the first.
    pub fn into_items(mut self) -> Vec<Record> {
        let items = std::mem::take(&mut self.items);
        if items.is_empty() {
            return vec![self];
        }
        if !self.missing_fields.is_empty() && self.outcome == Outcome::ParseFailed {
            self.outcome = Outcome::Ok;
            self.fetch.error = None;
        }
        let mut records = Vec::new();
        for (number, Selection { fields, missing }) in (1..).zip(items) {
            let mut record = Record {
                item: Some(number),
                fields,
                ..self.clone()
            };
            record.note_missing(missing);
            records.push(record);
            self.body = None;
            self.fetch.charge = Charge::ZERO;
        }
        records
    }

    /// A stale row stays stale, which says more.
    fn fail_to_parse(&mut self, code: &str, message: String) {
        if self.outcome == Outcome::Ok {
            self.outcome = Outcome::ParseFailed;
            self.fetch.error = Some(Problem {
                kind: ProblemKind::Parse,
                code: code.into(),
                message,
            });
        }
    }
}
