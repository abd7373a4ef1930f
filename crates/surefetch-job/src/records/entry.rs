//! A record before its page is unpacked. Entries are small, so many are read at once, and their pages a few at a time.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::value::RawValue;
use surefetch::{Body, Charge};

use crate::error::Result;
use crate::input::{Layout, parse_cells};
use crate::model::demand::Role;
use crate::model::page::Stage;
use crate::model::record::{Fetch, Lens, Outcome, Problem, Record};
use crate::store::{Attempt, BodyRow, Details, ListedPage, StoredRow, unpack};

pub(crate) type Bodies = HashMap<i64, BodyRow>;

/// Where a page's bytes are.
#[derive(Clone, Debug)]
pub(crate) struct BodyRef {
    pub id: i64,
    pub attempt: i64,
    pub size: u64,
    pub content_type: Option<String>,
    pub headers: Vec<(String, String)>,
    /// Where redirects led, if not to the page's own URL.
    pub final_url: Option<String>,
}

pub(crate) struct Entry {
    pub row: StoredRow,
    pub page: Option<ListedPage>,
    pub outcome: Outcome,
    pub fetch: Fetch,
    pub body: Option<BodyRef>,
}

impl Entry {
    /// Whether no earlier row of the list has the same page.
    pub fn is_first(&self) -> bool {
        self.page
            .is_some_and(|page| page.first_row == Some(self.row.number))
    }

    /// Whether the run still wants its page.
    pub fn is_awaited(&self) -> bool {
        self.page.is_some_and(|page| page.work.stage != Stage::Idle)
    }

    pub fn body_id(&self) -> Option<i64> {
        self.body.as_ref().map(|body| body.id)
    }

    pub fn body_size(&self) -> u64 {
        self.body.as_ref().map_or(0, |body| body.size)
    }

    pub fn cells(&self) -> Result<Vec<Box<RawValue>>> {
        Ok(parse_cells(self.row.cells.as_deref(), &self.row.url)?)
    }

    /// The whole record. Without `bodies` it has no page and no fields.
    pub fn record(&self, layout: &Layout, lens: &Lens, bodies: Option<&Bodies>) -> Result<Record> {
        let mut record = Record {
            row: self.row.number,
            line: (self.outcome == Outcome::Invalid).then_some(self.row.line),
            url: self.row.url.clone(),
            depth: self.row.depth,
            found_on: self.row.found_on.clone(),
            outcome: self.outcome,
            fetch: self.fetch.clone(),
            input: input_of(&self.row, layout)?,
            ..Record::default()
        };
        if !self.is_first() {
            record.fetch.charge = Charge::ZERO;
        }
        if let (Some(body), Some(bodies)) = (&self.body, bodies) {
            match body.unpack(bodies) {
                Ok(body) => record.body = Some(body),
                Err(problem) if matches!(self.outcome, Outcome::Ok | Outcome::Stale) => {
                    record.outcome = Outcome::Failed;
                    record.fetch.error = Some(problem);
                }
                // The failure says more than that its error page is gone.
                Err(_) => {}
            }
        }
        let headers = self.body.as_ref().map(|body| &body.headers[..]);
        if lens.judges_again
            && self
                .page
                .is_some_and(|page| page.work.demand.role == Role::Action)
        {
            // Only a GET is checked.
            record.read(
                &Lens {
                    judges_again: false,
                    ..lens.clone()
                },
                &[],
            );
        } else {
            record.read(lens, headers.unwrap_or_default());
        }
        Ok(record)
    }
}

impl BodyRef {
    pub fn of(attempt: &Attempt, details: &Details) -> Option<BodyRef> {
        Some(BodyRef {
            id: attempt.end.body?,
            attempt: attempt.id,
            size: attempt.end.body_size.unwrap_or(0),
            content_type: details.content_type.clone(),
            headers: details.headers.clone(),
            final_url: details.final_url.clone().filter(|url| !url.is_empty()),
        })
    }

    pub fn unpack(&self, bodies: &Bodies) -> Result<Body, Problem> {
        let Some(stored) = bodies.get(&self.id) else {
            return Err(Problem::of_job(
                Problem::PRUNED,
                "this version of the page is no longer kept",
            ));
        };
        match unpack(stored, self.size) {
            Some(bytes) => Ok(Body {
                bytes,
                content_type: self.content_type.clone(),
            }),
            None => Err(Problem::of_job(
                Problem::DAMAGED,
                "the stored page does not match its checksum; restore the job from a copy",
            )),
        }
    }
}

/// The row's cells by name, but for its URL.
pub(crate) fn input_of(
    row: &StoredRow,
    layout: &Layout,
) -> Result<IndexMap<String, Box<RawValue>>> {
    let mut input = IndexMap::new();
    if row.cells.is_none() {
        return Ok(input);
    }
    let cells = parse_cells(row.cells.as_deref(), &row.url)?;
    for (at, (name, cell)) in layout.columns.iter().zip(cells).enumerate() {
        // The blank columns beside a table are no part of its rows.
        let is_blank =
            cell.get() == "null" || (cell.get() == r#""""# && name.starts_with("column_"));
        if at != layout.url_column && !is_blank {
            input.insert(name.clone(), cell);
        }
    }
    Ok(input)
}
