//! Records from stored pages, as JSON Lines, CSV or a folder of files.

mod folder;
mod output;
mod table;

use std::io::Write;

use rayon::prelude::*;
use serde_json::value::RawValue;

pub use output::{Output, Stdout};
pub(crate) use table::{csv_writer, write_row};

use crate::store::{Store, StoredRow};
use crate::{Layout, Outcome, Outcomes, Record, Result, Selectors, input};

/// A batch is rendered on all cores, then written in order. These bound its memory.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_ROWS: usize = 1024;

/// A row's record, and its cells.
pub(crate) fn record(
    row: &StoredRow,
    layout: &Layout,
    selectors: &Selectors,
) -> Result<(Record, Vec<Box<RawValue>>)> {
    let cells = input::parse_cells(row.cells.as_deref(), &row.url)?;
    let columns = layout.columns.iter().zip(&cells).enumerate();
    // The blank columns beside a table are no part of its rows.
    let is_blank = |name: &str, cell: &RawValue| {
        cell.get() == "null" || (cell.get() == r#""""# && name.starts_with("column_"))
    };
    let others =
        columns.filter(|(at, (name, cell))| *at != layout.url_column && !is_blank(name, cell));
    let mut record = Record {
        row: row.number,
        line: (row.outcome == Outcome::Invalid).then_some(row.line),
        url: row.url.clone(),
        outcome: row.outcome,
        fetch: row.fetch()?,
        input: others
            .map(|(_, (name, cell))| (name.clone(), cell.clone()))
            .collect(),
        fields: Default::default(),
        missing_fields: Vec::new(),
        body: row.body()?,
    };
    record.select(selectors);
    Ok((record, cells))
}

/// Writes every record. Returns their outcomes, and the pages whose `parse_failed` mark is out of date.
pub(crate) fn export(
    store: &mut Store,
    layout: &Layout,
    output: Option<&Output>,
    selectors: &Selectors,
) -> Result<(Outcomes, Vec<(i64, bool)>)> {
    output::write_to(output, |sink| {
        write_records(store, layout, output, selectors, sink)
    })
}

fn write_records(
    store: &mut Store,
    layout: &Layout,
    output: Option<&Output>,
    selectors: &Selectors,
    sink: &mut dyn Write,
) -> Result<(Outcomes, Vec<(i64, bool)>)> {
    let render = |row: &StoredRow| -> Result<(Outcome, Vec<u8>)> {
        let (record, cells) = record(row, layout, selectors)?;
        let (outcome, mut bytes) = (record.outcome, Vec::new());
        match output {
            Some(Output::Csv(_)) => {
                table::write_record(&mut bytes, layout, selectors, &record, &cells)?
            }
            Some(Output::Folder(folder)) => folder::write_page(&mut bytes, folder, row, record)?,
            Some(_) => bytes = record.into_json_line(),
            None => {}
        }
        Ok((outcome, bytes))
    };
    if let Some(Output::Csv(_)) = output {
        table::write_header(&mut *sink, layout, selectors)?;
    }
    let (mut outcomes, mut missed) = (Outcomes::default(), Vec::new());
    let mut flush = |batch: Vec<StoredRow>| -> Result<()> {
        for (row, (outcome, bytes)) in batch
            .iter()
            .zip(batch.par_iter().map(render).collect::<Result<Vec<_>>>()?)
        {
            sink.write_all(&bytes)?;
            outcomes.add(outcome, 1);
            let is_missed = outcome == Outcome::ParseFailed;
            missed.extend(
                row.page
                    .filter(|_| row.is_first && is_missed != row.was_missed)
                    .map(|page| (page, is_missed)),
            );
        }
        Ok(())
    };
    let needs_pages = !selectors.is_empty() || !matches!(output, None | Some(Output::Csv(_)));
    let (mut batch, mut bytes) = (Vec::new(), 0);
    store.rows((0, u64::MAX), needs_pages, &mut |row| {
        bytes += row.size + row.cells.as_ref().map_or(0, String::len);
        batch.push(row);
        if batch.len() < BATCH_ROWS
            && (bytes < BATCH_BYTES || batch.len() < rayon::current_num_threads())
        {
            return Ok(());
        }
        bytes = 0;
        flush(std::mem::take(&mut batch))
    })?;
    flush(batch)?;
    Ok((outcomes, missed))
}
