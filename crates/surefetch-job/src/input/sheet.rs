//! An xlsx workbook, streamed cell by cell.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{DataRef, Reader, SheetVisible, Xlsx, XlsxError};

use super::{Cells, Layout, Reading, Visit, table};
use crate::{Error, Result};

/// A million rows take about a fifth of this. The workbook's strings are held in memory.
const LARGEST_WORKBOOK: u64 = 256 << 20;
const MOST_COLUMNS: usize = 16_384;

/// Reads the named sheet, or else the one visible sheet that holds URLs.
pub(super) fn layout(path: &Path, reading: &Reading) -> Result<Layout> {
    if path.metadata().map_err(super::unreadable)?.len() > LARGEST_WORKBOOK {
        return Err(Error::Usage(
            "the workbook is over 256 MiB; save it as CSV".into(),
        ));
    }
    let mut workbook = open(path)?;
    let (mut with_urls, all) = (Vec::new(), workbook.sheets_metadata().to_vec());
    for sheet in all.iter().filter(|sheet| match &reading.sheet {
        Some(wanted) => wanted.trim().to_lowercase() == sheet.name.to_lowercase(),
        None => {
            sheet.visible == SheetVisible::Visible && sheet.typ == calamine::SheetType::WorkSheet
        }
    }) {
        let rows = table::sample(|visit| read(&mut workbook, &sheet.name, visit))?;
        if !table::url_columns(&rows).is_empty() {
            with_urls.push((&sheet.name, rows));
        }
    }
    let listed = |names: &mut dyn Iterator<Item = &String>| {
        names
            .map(|name| format!("`{name}`"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    match &with_urls[..] {
        [(name, rows)] => {
            let layout = Layout {
                format: "xlsx".into(),
                source: (*name).clone(),
                wants_bom: true,
                ..Layout::default()
            };
            table::find_columns(layout, rows, reading)
        }
        [] => Err(Error::Usage(format!(
            "no URLs were found; its sheets are {}, and a URL must be a cell's text, not a link behind it",
            listed(&mut all.iter().map(|sheet| &sheet.name))
        ))),
        several => Err(Error::Usage(format!(
            "the sheets {} each hold URLs; choose one with --sheet",
            listed(&mut several.iter().map(|(name, _)| *name))
        ))),
    }
}

pub(super) fn records(path: &Path, sheet: &str, visit: Visit<'_, Cells>) -> Result<()> {
    read(&mut open(path)?, sheet, visit)
}

fn open(path: &Path) -> Result<Xlsx<BufReader<File>>> {
    calamine::open_workbook(path).map_err(damaged)
}

fn read(workbook: &mut Xlsx<BufReader<File>>, sheet: &str, visit: Visit<'_, Cells>) -> Result<()> {
    let mut reader = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let mut row: Cells = (0, Vec::new());
    while let Some(cell) = reader.next_cell().map_err(damaged)? {
        let (line, column) = (
            u64::from(cell.get_position().0) + 1,
            cell.get_position().1 as usize,
        );
        if line != row.0 && !row.1.is_empty() && !visit(std::mem::take(&mut row))? {
            return Ok(());
        }
        let text = text(cell.get_value());
        if !text.is_empty() && column < MOST_COLUMNS {
            row.0 = line;
            row.1.resize(row.1.len().max(column + 1), String::new());
            row.1[column] = text;
        }
    }
    if row.1.is_empty() {
        Ok(())
    } else {
        visit(row).map(drop)
    }
}

fn text(value: &DataRef<'_>) -> String {
    match value {
        DataRef::DateTime(moment) if moment.is_datetime() => match moment.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        other => calamine::Data::from(other.clone())
            .to_string()
            .trim()
            .into(),
    }
}

fn damaged(cause: XlsxError) -> Error {
    Error::Usage(format!(
        "this is not a readable xlsx workbook ({cause}); save it again as xlsx or CSV"
    ))
}
