//! Finds the header and the URL column in a sample of lines.

use std::cmp::Reverse;

use super::error::{Fault, Result};
use super::layout::{FileFormat, Layout, ReadOptions, add_column};
use super::row::{Line, usual_width};
use super::url_cell::{
    Likeness, is_in_place_of_a_url, is_picture, is_url_and_no_name, is_url_name, likeness,
};

/// Completes a layout with its header, its columns and the one that holds the URLs.
pub(super) fn find_columns(
    mut layout: Layout,
    lines: Vec<Line>,
    options: &ReadOptions,
) -> Result<Layout> {
    let table = Table::new(lines, layout.format == FileFormat::Text);
    let header = table.header();
    layout.header_line = header.map(|header| header.number);
    layout.first_line = match header {
        Some(header) => header.number + 1,
        None => table.first_line_after_titles(),
    };
    let width = table.width(header, layout.separator.is_some());
    let used_width = table.used_width(width, layout.header_line.unwrap_or(layout.first_line));
    for column in 0..used_width {
        add_column(&mut layout.columns, &table.column_name(header, column));
    }
    let mut candidates = candidates(&layout.columns, &table.lines);
    candidates.retain(|&column| column < used_width);
    layout.url_column = choose_url_column(&layout.columns, &candidates, options)?;
    Ok(layout)
}

struct Table {
    lines: Vec<Line>,
    /// It has one URL on each line.
    is_plain: bool,
    url_columns: Vec<usize>,
    /// The number of cells that most rows have.
    row_width: usize,
}

impl Table {
    fn new(mut lines: Vec<Line>, is_plain: bool) -> Table {
        if is_plain {
            lines.retain(|line| !line.is_comment());
        }
        let mut table = Table {
            url_columns: url_columns(&lines),
            lines,
            is_plain,
            row_width: 1,
        };
        table.row_width = usual_width(table.rows()).unwrap_or(1);
        table
    }

    fn rows(&self) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(|line| self.is_row(line))
    }

    fn is_row(&self, line: &Line) -> bool {
        let mut cells = self.url_columns.iter().map(|&column| line.cell(column));
        if self.is_plain {
            cells.any(|cell| likeness(cell) > Likeness::None)
        } else {
            cells.any(is_url_and_no_name)
        }
    }

    /// The fullest line above the first URL, with one that names a URL column before any other.
    fn header(&self) -> Option<&Line> {
        let above = self.lines.iter().take_while(|line| !self.is_row(line));
        above
            .filter(|line| self.could_be_header(line))
            .min_by_key(|line| Reverse((self.names_urls(line), line.filled())))
    }

    /// A plain list has a header only if it says so.
    fn could_be_header(&self, line: &Line) -> bool {
        if self.names_urls(line) {
            return true;
        }
        !self.is_plain && line.filled() >= self.row_width.min(2) && !self.is_row_with_bad_url(line)
    }

    fn is_row_with_bad_url(&self, line: &Line) -> bool {
        let has_broken_url = line
            .cells
            .iter()
            .any(|cell| cell.contains(":/") || cell.contains("//"));
        let lacks_url = self
            .url_columns
            .iter()
            .any(|&column| is_in_place_of_a_url(line.cell(column)));
        let has_a_rows_id = self
            .rows()
            .next()
            .is_some_and(|row| are_alike_ids(row.cell(0), line.cell(0)));
        starts_with_id(line) || has_a_rows_id || has_broken_url || lacks_url
    }

    /// A cell such as `page` in another column may be data.
    fn names_urls(&self, line: &Line) -> bool {
        let names_them = |&column: &usize| is_url_name(line.cell(column));
        if self.url_columns.iter().any(names_them) {
            return true;
        }
        line.cells.iter().any(|cell| is_url_name(cell)) && !self.is_row_with_bad_url(line)
    }

    /// With no header, a line of one cell above a table is a title.
    fn first_line_after_titles(&self) -> u64 {
        let is_title = |line: &Line| {
            self.row_width > 1 && line.filled() == 1 && !self.is_row(line) && !starts_with_id(line)
        };
        self.lines
            .iter()
            .find(|line| !is_title(line))
            .map_or(0, |line| line.number)
    }

    /// Cells past the header are columns without a name, unless they could be the rest of a URL that was cut.
    fn width(&self, header: Option<&Line>, has_separator: bool) -> usize {
        let Some(header) = header else {
            return self.row_width;
        };
        let wider_rows = self
            .rows()
            .filter(|row| row.width() > header.width())
            .count();
        let urls_come_last = self
            .url_columns
            .iter()
            .any(|column| column + 1 == header.width());
        let may_be_cut = has_separator && (urls_come_last || wider_rows * 2 < self.lines.len());
        if may_be_cut {
            header.width()
        } else {
            self.row_width.max(header.width())
        }
    }

    /// A separator at the end of every line makes no column.
    fn used_width(&self, width: usize, first_line: u64) -> usize {
        let is_used = |column: usize| {
            self.lines
                .iter()
                .any(|line| line.number >= first_line && !line.cell(column).is_empty())
        };
        (0..width)
            .rfind(|&column| is_used(column))
            .map_or(1, |last| last + 1)
    }

    fn column_name(&self, header: Option<&Line>, column: usize) -> String {
        let given = header.map_or("", |header| header.cell(column).trim_matches('"'));
        if !given.is_empty() {
            given.into()
        } else if self.url_columns == [column] {
            "url".into()
        } else {
            format!("column_{}", column + 1)
        }
    }
}

/// As `A-1` and `A-20` are.
fn are_alike_ids(one: &str, other: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    one.contains(is_digit)
        && other.contains(is_digit)
        && one.replace(is_digit, "") == other.replace(is_digit, "")
}

fn starts_with_id(line: &Line) -> bool {
    line.cell(0).parse::<u64>().is_ok()
}

/// The columns to choose from. One that is named `url` and has any is the only one.
pub(super) fn candidates(names: &[String], lines: &[Line]) -> Vec<usize> {
    let has_urls = |column: &usize| {
        lines
            .iter()
            .any(|line| likeness(line.cell(*column)) > Likeness::None)
    };
    match names
        .iter()
        .position(|name| name.eq_ignore_ascii_case("url"))
        .filter(has_urls)
    {
        Some(named) => vec![named],
        None if shows_pages(lines) => url_columns(lines),
        // Pictures do not win by default over a column of bare hosts.
        None => fullest(&count_by_column(lines, Likeness::BareHost)),
    }
}

/// Whether a column holds URLs that are not mostly those of pictures.
pub(super) fn shows_pages(lines: &[Line]) -> bool {
    url_columns(lines).into_iter().any(|column| {
        let cells = lines.iter().map(|line| line.cell(column));
        let (pictures, pages): (Vec<_>, Vec<_>) = cells
            .filter(|cell| likeness(cell) > Likeness::None)
            .partition(|cell| is_picture(cell));
        pages.len() >= pictures.len()
    })
}

/// The columns that could hold the URLs.
pub(super) fn url_columns(lines: &[Line]) -> Vec<usize> {
    let urls = count_by_column(lines, Likeness::Url);
    let hosts = count_by_column(lines, Likeness::BareHost);
    // A column of bare hosts, such as the shop's name, does not compete with one of real URLs.
    if most(&urls) * 4 >= most(&hosts) {
        fullest(&urls)
    } else {
        fullest(&hosts)
    }
}

fn most(counts: &[usize]) -> usize {
    counts.iter().copied().max().unwrap_or(0)
}

/// The columns with at least half as many as the best.
fn fullest(counts: &[usize]) -> Vec<usize> {
    let best = most(counts);
    (0..counts.len())
        .filter(|&column| counts[column] > 0 && counts[column] * 2 >= best)
        .collect()
}

fn count_by_column(lines: &[Line], least: Likeness) -> Vec<usize> {
    let width = lines.iter().map(Line::width).max().unwrap_or(0);
    (0..width)
        .map(|column| {
            lines
                .iter()
                .filter(|line| likeness(line.cell(column)) >= least)
                .count()
        })
        .collect()
}

/// Picks the URL column from the candidates, or by the user's word.
pub(super) fn choose_url_column(
    columns: &[String],
    candidates: &[usize],
    options: &ReadOptions,
) -> Result<usize> {
    if let Some(wanted) = &options.url_column {
        return find_column(columns, wanted.trim());
    }
    match candidates {
        [only] => Ok(*only),
        [] => columns
            .iter()
            .position(|name| is_url_name(name))
            .ok_or(Fault::NoUrls),
        several => Err(Fault::SeveralColumns(
            several
                .iter()
                .map(|&column| columns[column].clone())
                .collect(),
        )),
    }
}

pub(super) fn find_column(columns: &[String], wanted: &str) -> Result<usize> {
    if let Some(column) = columns
        .iter()
        .position(|name| name.to_lowercase() == wanted.to_lowercase())
    {
        return Ok(column);
    }
    match wanted.parse::<usize>() {
        Ok(number) if (1..=columns.len()).contains(&number) => Ok(number - 1),
        _ => Err(Fault::NoSuchColumn {
            wanted: wanted.into(),
            columns: columns.to_vec(),
        }),
    }
}
