//! The user's table back, with the results beside it.

use std::borrow::Cow;
use std::io::Write;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::input::{add_column, cell_text};
use crate::{Layout, Record, Result, Selectors};

const RESULT_COLUMNS: [&str; 5] = [
    "outcome",
    "error",
    "provider",
    "charge_usd",
    "charge_credits",
];

pub(crate) fn csv_writer<W: Write>(separator: u8, out: W) -> csv::Writer<W> {
    csv::WriterBuilder::new()
        .delimiter(separator)
        .buffer_capacity(512)
        .from_writer(out)
}

/// Writes a row in which every cell stays text when a spreadsheet opens it.
pub(crate) fn write_row<W: Write>(
    csv: &mut csv::Writer<W>,
    cells: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<()> {
    cells
        .into_iter()
        .try_for_each(|cell| csv.write_field(&*defused(cell.as_ref())))
        .map_err(std::io::Error::from)?;
    Ok(csv
        .write_record(None::<&[u8]>)
        .map_err(std::io::Error::from)?)
}

/// An apostrophe keeps a spreadsheet from running a cell as a formula. A signed number is none.
fn defused(cell: &str) -> Cow<'_, str> {
    let is_formula = match cell.trim_start().split_at_checked(1) {
        Some(("=" | "@", _)) => true,
        Some(("+" | "-", rest)) => !rest
            .chars()
            .all(|c| c.is_ascii_digit() || " .,".contains(c)),
        _ => false,
    };
    if is_formula {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

fn write_one(
    out: impl Write,
    layout: &Layout,
    cells: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<()> {
    let mut csv = csv_writer(layout.separator.unwrap_or(b','), out);
    write_row(&mut csv, cells)?;
    Ok(csv.flush()?)
}

pub(super) fn write_header(
    mut out: impl Write,
    layout: &Layout,
    selectors: &Selectors,
) -> Result<()> {
    if layout.wants_bom {
        out.write_all("\u{feff}".as_bytes())?;
    }
    let mut columns = layout.columns.clone();
    selectors
        .names()
        .chain(RESULT_COLUMNS)
        .for_each(|name| add_column(&mut columns, name));
    write_one(out, layout, columns)
}

pub(super) fn write_record(
    out: impl Write,
    layout: &Layout,
    selectors: &Selectors,
    record: &Record,
    cells: &[Box<RawValue>],
) -> Result<()> {
    let own = (0..layout.columns.len()).map(|at| {
        cells
            .get(at)
            .map(|cell| cell_text(cell))
            .unwrap_or_default()
    });
    let fields = selectors.names().map(|name| match record.fields.get(name) {
        Some(Value::Array(items)) => items
            .iter()
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join(" | "),
        other => other.and_then(Value::as_str).unwrap_or_default().into(),
    });
    let fetch = &record.fetch;
    let results = [
        Some(record.outcome.as_str().into()),
        fetch
            .error
            .as_ref()
            .map(|error| format!("{}: {}", error.code, error.message)),
        fetch.provider.clone(),
        fetch.charge.usd.map(|usd| usd.to_string()),
        fetch.charge.credits.map(|credits| credits.to_string()),
    ];
    write_one(
        out,
        layout,
        own.chain(fields)
            .chain(results.map(Option::unwrap_or_default)),
    )
}

#[cfg(test)]
mod tests {
    use super::defused;

    #[test]
    fn formulas_are_defused_and_numbers_are_not() {
        for cell in ["=1+1", "@SUM(A1)", "+cmd|' /C calc'!A0", "-2+3", "\t=1"] {
            assert_eq!(defused(cell), format!("'{cell}"));
        }
        for cell in ["-5.20", "+49 30 1234", "00007", "a=b", "", "-", "é"] {
            assert_eq!(defused(cell), cell);
        }
    }
}
