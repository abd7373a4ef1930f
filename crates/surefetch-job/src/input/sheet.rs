//! An xlsx workbook, streamed cell by cell.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{DataRef, Reader, Sheet, SheetType, SheetVisible, Xlsx};

use super::columns::{find_columns, url_columns};
use super::error::{Fault, Result};
use super::layout::{FileFormat, Layout, ReadOptions};
use super::row::{Line, Visit, sample};

/// A million rows take about a fifth of this. The workbook's strings are held in memory.
const LARGEST_WORKBOOK: u64 = 256 << 20;
const MOST_COLUMNS: usize = 16_384;

type Workbook = Xlsx<BufReader<File>>;

/// Reads the named sheet, or else the one visible sheet that holds URLs.
pub(super) fn layout(path: &Path, options: &ReadOptions) -> Result<Layout> {
    if path.metadata()?.len() > LARGEST_WORKBOOK {
        return Err(Fault::WorkbookTooLarge);
    }
    let mut workbook: Workbook = calamine::open_workbook(path)?;
    let sheets = workbook.sheets_metadata().to_vec();
    let mut with_urls = Vec::new();
    for sheet in sheets.iter().filter(|sheet| is_wanted(sheet, options)) {
        let lines = sample(|visit| read_sheet(&mut workbook, &sheet.name, visit))?;
        if !url_columns(&lines).is_empty() {
            with_urls.push((sheet.name.clone(), lines));
        }
    }
    if with_urls.len() > 1 {
        return Err(Fault::SeveralSheets(
            with_urls.into_iter().map(|(name, _)| name).collect(),
        ));
    }
    let Some((name, lines)) = with_urls.pop() else {
        return Err(Fault::NoUrlsInSheets(
            sheets.into_iter().map(|sheet| sheet.name).collect(),
        ));
    };
    let layout = Layout {
        format: FileFormat::Xlsx,
        source: name,
        wants_bom: true,
        ..Layout::default()
    };
    find_columns(layout, lines, options)
}

fn is_wanted(sheet: &Sheet, options: &ReadOptions) -> bool {
    match &options.sheet {
        Some(wanted) => wanted.trim().to_lowercase() == sheet.name.to_lowercase(),
        None => sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet,
    }
}

pub(super) fn read(path: &Path, sheet: &str, visit: Visit<'_, Line>) -> Result<()> {
    read_sheet(&mut calamine::open_workbook(path)?, sheet, visit)
}

fn read_sheet(workbook: &mut Workbook, sheet: &str, visit: Visit<'_, Line>) -> Result<()> {
    let mut reader = workbook.worksheet_cells_reader(sheet)?;
    let mut line = Line::default();
    while let Some(cell) = reader.next_cell()? {
        let (row, column) = cell.get_position();
        let number = u64::from(row) + 1;
        let column = column as usize;
        if number != line.number && line.width() > 0 {
            let finished = std::mem::take(&mut line);
            if visit(finished).is_break() {
                return Ok(());
            }
        }
        let text = text(cell.get_value());
        if !text.is_empty() && column < MOST_COLUMNS {
            line.number = number;
            line.cells
                .resize(line.width().max(column + 1), String::new());
            line.cells[column] = text;
        }
    }
    if line.width() > 0 {
        // It is the last one, whatever the visitor says.
        let _ = visit(line);
    }
    Ok(())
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
