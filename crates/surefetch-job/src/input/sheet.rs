//! An xlsx workbook, streamed cell by cell.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{DataRef, Reader, Sheet, SheetType, SheetVisible, Style, Xlsx};
use ssfmt::{FormatOptions, NumberFormat};

use super::add_column;
use super::columns::{find_columns, shows_pages, url_columns};
use super::error::{Fault, Result};
use super::layout::{FileFormat, Layout, ReadOptions};
use super::row::{Line, Link, Visit, sample};
use super::url_cell::is_same_address;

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
        let mut lines = sample(|visit| read_sheet(&mut workbook, &sheet.name, visit))?;
        // A linked name or picture counts only where no column shows the URLs of pages.
        if !shows_pages(&lines) {
            for line in &mut lines {
                for (column, link) in &line.links {
                    if let Link::To(link) = link {
                        line.cells[*column].clone_from(link);
                    }
                }
            }
        }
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
    let mut layout = find_columns(layout, lines.clone(), options)?;
    let rows = || lines.iter().filter(|line| line.number >= layout.first_line);
    let holds_numbers = |column: &usize| {
        rows().any(|row| row.numbers.contains(column))
            && rows().all(|row| {
                row.numbers.contains(column) || row.cell(*column).parse::<f64>().is_err()
            })
    };
    layout.number_columns = (0..layout.columns.len()).filter(holds_numbers).collect();
    let is_url_link = |(column, link): &(usize, Link)| {
        *column == layout.url_column && matches!(link, Link::To(_))
    };
    if rows().any(|row| row.links.iter().any(is_url_link)) {
        let name = format!("{}_text", layout.columns[layout.url_column]);
        layout.link_text_column = Some(layout.columns.len());
        add_column(&mut layout.columns, &name);
    }
    Ok(layout)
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
    let Behind {
        mut links,
        formulas,
    } = behind_the_cells(workbook, sheet)?;
    let mut reader = workbook.worksheet_cells_reader(sheet)?;
    let formats: Vec<_> = reader.styles().iter().map(format_to_apply).collect();
    let mut line = Line::default();
    while let Some((cell, style)) = reader.next_cell_with_style_id()? {
        let (row, column) = cell.get_position();
        let number = u64::from(row) + 1;
        let column = column as usize;
        if number != line.number && line.width() > 0 {
            let finished = std::mem::take(&mut line);
            if visit(finished).is_break() {
                return Ok(());
            }
        }
        let mut text = text(
            cell.get_value(),
            formats.get(style).and_then(Option::as_ref),
        );
        let mut link = links.remove(&cell.get_position());
        let is_unsaved =
            matches!(cell.get_value(), DataRef::Empty) && formulas.contains(&cell.get_position());
        if is_unsaved {
            match link.take() {
                Some(Link::To(target)) => text = target,
                _ => link = Some(Link::Unsaved),
            }
        }
        if (!text.is_empty() || is_unsaved) && column < MOST_COLUMNS {
            line.number = number;
            line.cells
                .resize(line.width().max(column + 1), String::new());
            match link {
                Some(Link::To(link)) if is_same_address(&text, &link) => {}
                Some(link) => line.links.push((column, link)),
                None => {}
            }
            line.cells[column] = text;
            if matches!(cell.get_value(), DataRef::Float(_) | DataRef::Int(_)) {
                line.numbers.push(column);
            }
        }
    }
    if line.width() > 0 {
        // It is the last one, whatever the visitor says.
        let _ = visit(line);
    }
    Ok(())
}

/// What cells hold besides their values, by row and column.
struct Behind {
    /// The web links that were inserted, and those of `HYPERLINK` formulas.
    links: HashMap<(u32, u32), Link>,
    formulas: HashSet<(u32, u32)>,
}

fn behind_the_cells(workbook: &mut Workbook, sheet: &str) -> Result<Behind> {
    let mut links = HashMap::new();
    let mut formulas = HashSet::new();
    for link in workbook.hyperlinks_by_sheet_name(sheet)? {
        let Some(mut target) = link
            .target
            .filter(|target| target.to_ascii_lowercase().starts_with("http"))
        else {
            continue;
        };
        if let Some(fragment) = link.location {
            target = format!("{target}#{fragment}");
        }
        links.insert(link.range.start, Link::To(target));
    }
    let mut reader = workbook.worksheet_cells_reader(sheet)?;
    while let Some(formula) = reader.next_formula()? {
        if !formula.get_value().is_empty() {
            formulas.insert(formula.get_position());
        }
        let quoted = formula
            .get_value()
            .strip_prefix("HYPERLINK(\"")
            .and_then(|rest| rest.split_once('"'));
        if let Some((target, rest)) = quoted
            && rest.trim_start().starts_with([',', ')'])
        {
            links.insert(formula.get_position(), Link::To(target.into()));
        } else if formula.get_value().contains("HYPERLINK(") {
            links.insert(formula.get_position(), Link::Computed);
        }
    }
    Ok(Behind { links, formulas })
}

/// Times, shares and ids with leading zeros mean something else without their format. Other formats only round a number
/// or dress it up, and dates are always written as ISO 8601 has them.
fn format_to_apply(style: &Style) -> Option<NumberFormat> {
    let format = style.number_format.as_ref()?;
    let code = format
        .format_id
        .and_then(ssfmt::format_code_from_id)
        .unwrap_or(&format.format_code);
    let parsed = NumberFormat::parse(code).ok()?;
    let symbols = code.rsplit(']').next().unwrap_or(code).to_ascii_lowercase();
    let is_time = parsed.is_date_format() && symbols.contains(':') && !symbols.contains(['d', 'y']);
    let is_id = symbols.contains("00") && !symbols.contains(['.', ',']);
    (is_time || is_id || parsed.is_percentage()).then_some(parsed)
}

fn text(value: &DataRef<'_>, format: Option<&NumberFormat>) -> String {
    let number = match value {
        DataRef::DateTime(moment) => Some(moment.as_f64()),
        DataRef::Float(number) => Some(*number),
        DataRef::Int(number) => Some(*number as f64),
        _ => None,
    };
    if let (Some(number), Some(format)) = (number, format) {
        return format
            .format(number, &FormatOptions::default())
            .trim()
            .into();
    }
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
