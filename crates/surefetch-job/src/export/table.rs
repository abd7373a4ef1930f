//! The user's table back, with the results beside it.

use std::io::{self, Write};

use serde_json::Value;
use serde_json::value::RawValue;
use surefetch_page::Selectors;

use super::csv::CsvWriter;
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

/// Writes a header with the table's own columns, and then the `added` ones.
pub(crate) fn write_header<'a>(
    mut out: impl Write,
    layout: &Layout,
    added: impl IntoIterator<Item = &'a str>,
) -> io::Result<()> {
    if layout.wants_bom {
        out.write_all("\u{feff}".as_bytes())?;
    }
    let mut columns = layout.columns.clone();
    for name in added {
        add_column(&mut columns, name);
    }
    write_line(out, layout, columns)
}

/// Writes a row with its own cells, and then the `added` ones.
pub(crate) fn write_row(
    out: impl Write,
    layout: &Layout,
    cells: &[Box<RawValue>],
    added: impl IntoIterator<Item = String>,
) -> io::Result<()> {
    let mut texts: Vec<_> = cells.iter().map(|cell| cell_text(cell)).collect();
    texts.resize(layout.columns.len(), String::new());
    texts.extend(added);
    write_line(out, layout, texts)
}

fn write_line(out: impl Write, layout: &Layout, cells: Vec<String>) -> io::Result<()> {
    let mut csv = CsvWriter::new(out, layout.separator.unwrap_or(b','));
    csv.write_row(cells)?;
    csv.finish()
}

pub(super) fn result_columns(selectors: &Selectors) -> impl Iterator<Item = &str> {
    selectors.names().chain(RESULT_COLUMNS)
}

pub(super) fn result_cells(selectors: &Selectors, record: &Record) -> Vec<String> {
    let fetch = &record.fetch;
    let results: [String; RESULT_COLUMNS.len()] = [
        record.outcome.as_str().into(),
        or_empty(
            fetch
                .error
                .as_ref()
                .map(|error| format!("{}: {}", error.code, error.message)),
        ),
        or_empty(fetch.provider.as_ref()),
        or_empty(fetch.charge.usd),
        or_empty(fetch.charge.credits),
        or_empty(fetch.fetched_at),
        or_empty(fetch.final_url.as_ref()),
        or_empty(fetch.status),
        or_empty(fetch.tier),
    ];
    let fields = selectors
        .names()
        .map(|name| or_empty(record.fields.get(name).map(field_text)));
    fields.chain(results).collect()
}

/// A field's value in one cell.
pub(crate) fn field_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(field_text).collect::<Vec<_>>().join(" | "),
        other => other.to_string(),
    }
}

pub(super) fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
