//! A line of a file, and the row of the list that it becomes.

use std::ops::ControlFlow;

use serde_json::value::RawValue;
use surefetch::Target;

use super::error::Result;
use super::layout::{FileFormat, Layout};
use super::url_cell;
use crate::json::to_json;

/// How many lines are looked at to find the separator, the header and the URL column.
const SAMPLE_LINES: usize = 1000;
const SAMPLE_BYTES: usize = 8 << 20;

/// Is given each item, and says whether to go on.
pub(super) type Visit<'a, T> = &'a mut dyn FnMut(T) -> ControlFlow<()>;

/// A line of a file or a sheet, split into trimmed cells.
#[derive(Clone, Debug, Default)]
pub(super) struct Line {
    pub number: u64,
    pub cells: Vec<String>,
    /// In a workbook, the links that differ from their cells' text, and which cells hold numbers.
    pub links: Vec<(usize, Link)>,
    pub numbers: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(super) enum Link {
    To(String),
    /// A formula works it out, and the workbook keeps only the text.
    Computed,
    /// A formula makes the cell, and the program that saved the workbook never worked it out.
    Unsaved,
}

impl Line {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// A comment, or the fence around a list that was pasted from Markdown.
    pub fn is_comment(&self) -> bool {
        ["#", "// ", "```"]
            .iter()
            .any(|start| self.cell(0).starts_with(start))
    }

    /// The row of the list, unless this line is a title, the header or a comment.
    pub fn into_row(self, layout: &Layout) -> Option<ListRow> {
        if self.number < layout.first_line
            || (layout.format == FileFormat::Text && self.is_comment())
        {
            return None;
        }
        let Line {
            number,
            mut cells,
            links,
            ..
        } = self;
        let width = layout.columns.len();
        let used = cells
            .iter()
            .rposition(|cell| !cell.is_empty())
            .map_or(0, |last| last + 1);
        let mut fault = None;
        if used > width
            && let Some(separator) = layout.separator.map(char::from)
        {
            // An unquoted separator has shifted the cells, and may have cut the URL short.
            cells[width - 1] = cells[width - 1..used].join(&separator.to_string());
            fault = Some(format!(
                "the row has {used} cells and the table {width}; put quotes around a cell that holds `{separator}`"
            ));
        }
        cells.resize(width, String::new());
        let shown = &mut cells[layout.url_column];
        let shows_a_url = || shown.contains("://") && url_cell::read(shown).is_ok();
        match links
            .into_iter()
            .find(|(column, _)| *column == layout.url_column)
        {
            Some((_, Link::To(_))) if shows_a_url() => {
                fault = Some("the cell shows one URL and links to another; make them the same, or remove the link".into());
            }
            Some((_, Link::To(link))) => {
                let text = std::mem::replace(shown, link);
                if let Some(column) = layout.link_text_column {
                    cells[column] = text;
                }
            }
            Some((_, Link::Computed)) if !shows_a_url() => {
                fault = Some("a formula works the cell's link out, and the workbook does not keep it; let the cell show the URL".into());
            }
            Some((_, Link::Unsaved)) => {
                fault = Some("the cell's formula has no saved result; open the workbook in a spreadsheet program, and save it".into());
            }
            _ => {}
        }
        let mut row = ListRow::new(
            number,
            &cells[layout.url_column],
            (width > 1).then(|| to_json(&cells)),
        );
        if let Some(why) = fault {
            row.target = Err(why);
        }
        Some(row)
    }
}

/// The first lines that `read` visits.
pub(super) fn sample(read: impl FnOnce(Visit<'_, Line>) -> Result<()>) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    let mut bytes = 0;
    read(&mut |line| {
        bytes += line
            .cells
            .iter()
            .map(|cell| cell.len() + size_of::<String>())
            .sum::<usize>();
        lines.push(line);
        if lines.len() < SAMPLE_LINES && bytes < SAMPLE_BYTES {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })?;
    Ok(lines)
}

/// The number of cells that most of these lines have.
pub(super) fn usual_width<'a>(lines: impl IntoIterator<Item = &'a Line>) -> Option<usize> {
    let mut widths: Vec<_> = lines.into_iter().map(Line::width).collect();
    widths.sort_unstable();
    let longest_run = widths.chunk_by(|a, b| a == b).max_by_key(|run| run.len())?;
    Some(longest_run[0])
}

/// One row of a list.
#[derive(Clone, Debug)]
pub struct ListRow {
    /// Its position among the rows, from 1.
    pub number: u64,
    /// Its line in the file.
    pub line: u64,
    /// The URL to send, with `https://` added if it had no scheme.
    pub url: String,
    /// The same parsed, or why the row is invalid.
    pub target: Result<Target, String>,
    /// All its cells as a JSON list, unless the URL is all there is.
    pub(crate) cells: Option<String>,
}

impl ListRow {
    /// A row that is not numbered yet.
    pub(super) fn new(line: u64, url_cell: &str, mut cells: Option<String>) -> ListRow {
        let (url, target) = match url_cell::read(url_cell) {
            Ok((url, target)) => (url, Ok(target)),
            Err(why) => (url_cell.to_owned(), Err(why)),
        };
        if cells.is_none() && url != url_cell {
            cells = Some(to_json(&[url_cell]));
        }
        ListRow {
            number: 0,
            line,
            url,
            target,
            cells,
        }
    }
}

/// A stored row's cells.
pub(crate) fn parse_cells(
    stored: Option<&str>,
    url: &str,
) -> serde_json::Result<Vec<Box<RawValue>>> {
    match stored {
        Some(cells) => serde_json::from_str(cells),
        None => Ok(vec![serde_json::value::to_raw_value(url)?]),
    }
}

/// A cell as a spreadsheet would show it.
pub(crate) fn cell_text(cell: &RawValue) -> String {
    match serde_json::from_str::<Option<String>>(cell.get()) {
        Ok(text) => text.unwrap_or_default(),
        Err(_) => cell.get().into(),
    }
}
