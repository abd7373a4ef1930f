//! The user's table back, with the results beside it, as CSV or as a workbook.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use serde_json::Value;
use serde_json::value::RawValue;
use surefetch_page::Selectors;

use super::cell::Cell;
use super::csv::CsvWriter;
use super::output::Output;
use super::workbook::Workbook;
use crate::input::{Layout, add_column, cell_text};
use crate::model::record::Record;

/// Users' sheets refer to these by position, so a new one goes at the end.
const RESULT_COLUMNS: [&str; 9] = [
    "outcome",
    "error",
    "provider",
    "charge_usd",
    "charge_credits",
    "fetched_at",
    "final_url",
    "status",
    "tier",
];

pub(crate) enum Table {
    /// Excel needs a byte-order mark to read anything but ASCII. So the rows wait here until it is known whether any is.
    Csv {
        rows: Box<CsvWriter<BufWriter<File>>>,
        needs_bom: bool,
    },
    Workbook(Box<Workbook>),
}

impl Table {
    /// Begins with the list's own columns and then the `added` ones, if the output is a table.
    pub fn of<'a>(
        output: Option<&Output>,
        layout: &Layout,
        added: impl IntoIterator<Item = &'a str>,
    ) -> io::Result<Option<Table>> {
        let mut columns = layout.columns.clone();
        for name in added {
            add_column(&mut columns, name);
        }
        let mut table = match output {
            Some(Output::Csv(_)) => Table::Csv {
                rows: Box::new(CsvWriter::new(
                    BufWriter::new(tempfile::tempfile()?),
                    layout.separator.unwrap_or(b','),
                )),
                needs_bom: layout.wants_bom,
            },
            Some(Output::Workbook(_)) => {
                return Ok(Some(Table::Workbook(Box::new(Workbook::new(columns)?))));
            }
            _ => return Ok(None),
        };
        table.add(&Vec::from_iter(columns.into_iter().map(Cell::Text)))?;
        Ok(Some(table))
    }

    pub fn add(&mut self, row: &[Cell]) -> io::Result<()> {
        match self {
            Table::Csv { rows, needs_bom } => {
                *needs_bom |= !row.iter().all(|cell| cell.text().is_ascii());
                rows.write_row(row.iter().map(Cell::text))
            }
            Table::Workbook(workbook) => workbook.add(row),
        }
    }

    pub fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        let mut file = match self {
            Table::Csv { rows, needs_bom } => {
                if needs_bom {
                    out.write_all("\u{feff}".as_bytes())?;
                }
                rows.finish()?.into_inner()?
            }
            Table::Workbook(workbook) => workbook.finish()?,
        };
        file.rewind()?;
        io::copy(&mut file, out).map(drop)
    }
}

/// A row's own cells, and then the `added` ones.
pub(crate) fn row(
    layout: &Layout,
    own: &[Box<RawValue>],
    added: impl IntoIterator<Item = Cell>,
) -> Vec<Cell> {
    let mut cells = Vec::new();
    for (column, cell) in own.iter().enumerate() {
        let is_number = cell
            .get()
            .starts_with(|c: char| c == '-' || c.is_ascii_digit())
            || layout.number_columns.contains(&column);
        cells.push(if is_number {
            Cell::Number(cell_text(cell))
        } else {
            Cell::Text(cell_text(cell))
        });
    }
    cells.resize(layout.columns.len(), Cell::Text(String::new()));
    cells.extend(added);
    cells
}

pub(super) fn result_columns(selectors: &Selectors, is_crawl: bool) -> impl Iterator<Item = &str> {
    selectors
        .names()
        .chain(RESULT_COLUMNS)
        .chain(selectors.each().map(|_| "item"))
        .chain(["depth", "found_on"].into_iter().filter(move |_| is_crawl))
}

pub(super) fn result_cells(selectors: &Selectors, record: &Record) -> Vec<Cell> {
    let fetch = &record.fetch;
    let results: [Cell; RESULT_COLUMNS.len()] = [
        Cell::Text(record.outcome.as_str().into()),
        Cell::Text(or_empty(
            fetch
                .error
                .as_ref()
                .map(|error| format!("{}: {}", error.code, error.message)),
        )),
        Cell::Text(or_empty(fetch.provider.as_ref())),
        Cell::Number(or_empty(fetch.charge.usd)),
        Cell::Number(or_empty(fetch.charge.credits)),
        Cell::Text(or_empty(fetch.fetched_at)),
        Cell::Text(or_empty(fetch.final_url.as_ref())),
        Cell::Number(or_empty(fetch.status)),
        Cell::Text(or_empty(fetch.tier)),
    ];
    let fields = selectors
        .names()
        .map(|name| Cell::of_field(record.fields.get(name).unwrap_or(&Value::Null)));
    fields
        .chain(results)
        .chain(
            selectors
                .each()
                .map(|_| Cell::Number(or_empty(record.item))),
        )
        .chain(record.depth.into_iter().flat_map(|depth| {
            [
                Cell::Number(depth.to_string()),
                Cell::Text(or_empty(record.found_on.as_ref())),
            ]
        }))
        .collect()
}

pub(super) fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
