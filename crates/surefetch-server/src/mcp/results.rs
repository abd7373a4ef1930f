//! A job's records and pages, a part at a time.

use std::sync::Arc;

use rmcp::model::CallToolResult;
use serde_json::{Value, json};
use surefetch::Body;
use surefetch_job::{Outcome, Record, Selectors};

use super::arguments::{
    JobIdArgument, LengthArgument, OffsetArgument, ResultsArguments, ViewArguments,
};
use super::catalog::Arguments;
use super::error::{Result, ToolError};
use super::jobs::open;
use super::pages::Fetched;
use super::parts::{Converter, json_result, summary, take_found};

const FIRST_COLUMNS: [&str; 3] = ["row", "url", "outcome"];
const TOO_LONG: &str = "too long to show here; call read_page with this page_id and select";
const EXCERPT_CHARS: usize = 1000;

/// As many records as fit in `max_chars`, and at least one.
pub(super) fn results(arguments: &Arguments, converter: &Converter) -> Result<CallToolResult> {
    let JobIdArgument { job_id } = arguments.get()?;
    let OffsetArgument { offset } = arguments.get()?;
    let view: ViewArguments = arguments.get()?;
    let max_chars = arguments.get::<LengthArgument>()?.max_chars();
    let mut job = open(&job_id)?;
    job.shape.conversion = None;
    let selectors = job.selectors_or_last(view.selectors()?)?;

    let ResultsArguments {
        compact,
        outcome: mut outcomes,
    } = arguments.get()?;
    if outcomes.is_empty() {
        outcomes = Outcome::ALL.into();
    }
    let finish = |shown: Vec<Value>, next_offset: Option<u64>| {
        let mut result = json!({"next_offset": next_offset});
        if compact {
            result["columns"] = columns(&selectors).into();
        }
        result[if compact { "rows" } else { "records" }] = shown.into();
        Ok(json_result(&result))
    };
    let text_of = |url: &str, body: &Body| {
        selectors
            .is_empty()
            .then(|| converter.text(url, body, view.conversion()))
            .flatten()
    };

    let mut shown = Vec::new();
    let mut room = max_chars;
    let mut last_row = offset as u64;
    loop {
        let records = job.records_with(&outcomes, last_row, &selectors)?;
        if records.is_empty() {
            return finish(shown, None);
        }
        for record in records {
            let row = record.row;
            let mut entry = if compact {
                cells(record, &selectors)
            } else {
                entry(record, &job_id, text_of)
            };
            if !selectors.is_empty() && entry.to_string().len() > max_chars {
                match &mut entry {
                    Value::Array(cells) => cells[FIRST_COLUMNS.len()..].fill(TOO_LONG.into()),
                    entry => entry["fields"] = TOO_LONG.into(),
                }
            }
            let size = entry.to_string().chars().count() + 1;
            if size > room && !shown.is_empty() {
                return finish(shown, Some(last_row));
            }
            room = room.saturating_sub(size);
            last_row = row;
            shown.push(entry);
        }
    }
}

fn columns(selectors: &Selectors) -> Vec<&str> {
    match selectors.each() {
        Some(_) => [&FIRST_COLUMNS[..], &["items"]].concat(),
        None => FIRST_COLUMNS.into_iter().chain(selectors.names()).collect(),
    }
}

/// A record as a row of the compact table. A failure's code follows its outcome.
fn cells(mut record: Record, selectors: &Selectors) -> Value {
    let outcome = match &record.fetch.error {
        Some(problem) => format!("{}: {}", record.outcome.as_str(), problem.code),
        None => record.outcome.as_str().into(),
    };
    let mut cells = vec![
        record.row.into(),
        record.url.as_str().into(),
        outcome.into(),
    ];
    match selectors.each() {
        Some(_) => cells.push(take_found(&mut record).into()),
        None => cells.extend(
            selectors
                .names()
                .map(|name| record.fields.swap_remove(name).unwrap_or_default()),
        ),
    }
    Value::Array(cells)
}

/// A record with its page's id, and the start of the page's text if `text_of` gives one.
fn entry(
    mut record: Record,
    job_id: &str,
    text_of: impl Fn(&str, &Body) -> Option<Arc<str>>,
) -> Value {
    let body = record.body.take();
    let found = take_found(&mut record);
    let mut entry = summary(&record);
    if let Some(found) = found {
        entry["fields"] = found;
    }
    if let Some(body) = body {
        if let Some(text) = text_of(
            record.fetch.final_url.as_ref().unwrap_or(&record.url),
            &body,
        ) {
            entry["excerpt"] = text.chars().take(EXCERPT_CHARS).collect::<String>().into();
        }
        entry["page_id"] = format!("{job_id}/{}", record.row).into();
    }
    entry
}

/// The page that a job has in this row now.
pub(super) fn page(job_id: &str, row: &str) -> Result<Fetched> {
    let row: u64 = row.parse().map_err(|_| ToolError::UnknownPage)?;
    let mut job = open(job_id)?;
    let conversion = job
        .shape
        .conversion
        .take()
        .or(ViewArguments::default().conversion());
    let record = job
        .records(row.saturating_sub(1), 1, &Selectors::default())?
        .pop()
        .filter(|record| record.row == row);
    let Some(Record {
        url,
        fetch,
        body: Some(body),
        ..
    }) = record
    else {
        return Err(ToolError::UnknownPage);
    };
    Ok(Fetched {
        url,
        final_url: fetch.final_url,
        body,
        conversion,
    })
}
