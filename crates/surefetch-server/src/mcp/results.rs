//! A job's records and pages, a part at a time.

use std::sync::Arc;

use rmcp::model::CallToolResult;
use serde_json::{Value, json};
use surefetch_job::{Record, Selectors};

use super::arguments::{JobIdArgument, LengthArgument, OffsetArgument, ViewArguments};
use super::catalog::Arguments;
use super::error::{Result, ToolError};
use super::jobs::open;
use super::pages::Fetched;
use super::parts::{Converter, json_result, summary, take_found};

const RECORDS_AT_ONCE: u64 = 20;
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

    let mut shown = Vec::new();
    let mut room = max_chars;
    let mut last_row = offset as u64;
    loop {
        let records = job.records(last_row, RECORDS_AT_ONCE, &selectors)?;
        if records.is_empty() {
            return Ok(json_result(&json!({"records": shown, "next_offset": null})));
        }
        for record in records {
            let row = record.row;
            let mut entry = entry(record, &job_id, |url, body| {
                if selectors.is_empty() {
                    converter.text(url, body, view.conversion())
                } else {
                    None
                }
            });
            if !selectors.is_empty() && entry.to_string().len() > max_chars {
                entry["fields"] =
                    "too long to show here; call read_page with this page_id and select".into();
            }
            let size = entry.to_string().chars().count() + 1;
            if size > room && !shown.is_empty() {
                return Ok(json_result(
                    &json!({"records": shown, "next_offset": last_row}),
                ));
            }
            room = room.saturating_sub(size);
            last_row = row;
            shown.push(entry);
        }
    }
}

/// A record with its page's id, and the start of the page's text if `text_of` gives one.
fn entry(
    mut record: Record,
    job_id: &str,
    text_of: impl Fn(&str, &surefetch::Body) -> Option<Arc<str>>,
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
        .pop();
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
