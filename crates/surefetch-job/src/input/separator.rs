//! Finds what parts the cells of a text file.

use super::columns::find_columns;
use super::error::{Fault, Result};
use super::layout::{FileFormat, Layout, ReadOptions, Separator};
use super::row::{Line, sample, usual_width};
use super::text::Text;
use super::url_cell::is_url_and_no_name;

const SEPARATORS: [u8; 4] = *b"\t;,|";

/// The layout of plain text, CSV or TSV.
pub(super) fn layout(
    text: &Text,
    options: &ReadOptions,
    extension: Option<&str>,
) -> Result<Layout> {
    let whole_lines = sample(|visit| text.read(None, visit))?;
    let declared = whole_lines.first().and_then(declared_separator);
    let separator = match (options.separator, declared) {
        (Some(Separator::None), _) => None,
        (Some(Separator::Byte(byte)), _) | (None, Some(byte)) => Some(byte),
        (None, None) => guess(text, &whole_lines, extension)?,
    };
    let mut lines = sample(|visit| text.read(separator, visit))?;
    if declared.is_some() {
        lines.remove(0);
    }
    let format = if separator.is_some() || names_a_table(extension) {
        FileFormat::Table
    } else {
        FileFormat::Text
    };
    find_columns(
        Layout {
            separator,
            ..text.layout(format)
        },
        lines,
        options,
    )
}

fn names_a_table(extension: Option<&str>) -> bool {
    matches!(extension, Some("csv" | "tsv" | "tab"))
}

/// Excel's `sep=;` line. A tab there has been trimmed away.
fn declared_separator(first: &Line) -> Option<u8> {
    let text = first.cell(0).trim_matches('"').to_ascii_lowercase();
    let rest = text.strip_prefix("sep=")?;
    Some(rest.bytes().next().unwrap_or(b'\t'))
}

fn guess(text: &Text, whole_lines: &[Line], extension: Option<&str>) -> Result<Option<u8>> {
    let mut best = None;
    for separator in SEPARATORS {
        let split_lines = sample(|visit| text.read(Some(separator), visit))?;
        if let Some(evidence) = Evidence::weigh(&split_lines, whole_lines) {
            best = best.max(Some((evidence, separator)));
        }
    }
    let Some((evidence, separator)) = best else {
        return Ok(None);
    };
    if evidence.is_certain {
        return Ok(Some(separator));
    }
    let is_table = names_a_table(extension);
    if extension == Some("txt") || (!is_table && whole_lines.len() < 2) {
        return Ok(None);
    }
    let may_be_cut = |line: &Line| {
        line.cell(0)
            .split_once(char::from(separator))
            .is_some_and(|(url, rest)| may_go_on(url, rest))
    };
    if !is_table || evidence.is_ragged || whole_lines.iter().any(may_be_cut) {
        return Err(Fault::AmbiguousSeparator(separator.into()));
    }
    Ok(Some(separator))
}

/// Whether what follows a separator reads as more of the URL, as in `/@34.66,-86.57,17z` or `/w_100,h_200/a.jpg`.
fn may_go_on(url: &str, rest: &str) -> bool {
    let last_segment = url.rsplit('/').next().unwrap_or_default();
    let ends_in_a_decimal = last_segment
        .rsplit_once('.')
        .is_some_and(|(whole, fraction)| {
            whole.ends_with(|c: char| c.is_ascii_digit()) && fraction.parse::<u64>().is_ok()
        });
    let is_more_of_a_url = rest.contains(['/', '?', '='])
        || [".htm", ".php", ".asp"]
            .iter()
            .any(|ending| rest.contains(ending));
    !rest.contains(char::is_whitespace)
        && !rest.contains("://")
        && (ends_in_a_decimal || last_segment.contains('@') || is_more_of_a_url)
}

/// How well a separator explains a sample. More is better, field by field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Evidence {
    /// The lines cannot be whole URLs, or a header agrees.
    is_certain: bool,
    agreeing_rows: usize,
    has_header: bool,
    width: usize,
    is_ragged: bool,
}

impl Evidence {
    /// `None` if the separator makes no table of the lines.
    fn weigh(split_lines: &[Line], whole_lines: &[Line]) -> Option<Evidence> {
        let rows: Vec<_> = split_lines.iter().filter(|line| has_url(line)).collect();
        let above: Vec<_> = split_lines
            .iter()
            .take_while(|line| !has_url(line))
            .collect();
        let widest_above = above.iter().map(|line| line.width()).max().unwrap_or(0);
        let width = usual_width(rows.iter().copied()).unwrap_or(widest_above);
        let has_header =
            widest_above >= width.max(2) || above.iter().any(|line| could_head(line, &rows));
        if width <= 1 && !has_header {
            return None;
        }

        let whole_urls = whole_lines.iter().filter(|line| has_url(line)).count();
        let is_certain = has_header || whole_urls * 2 <= rows.len();
        // One column under a one-word header is a plain list, whatever its URLs hold.
        let split_before_query = rows
            .iter()
            .filter(|row| row.width() > 1 && !row.cell(0).contains('?'))
            .count();
        let could_be_columns = above.is_empty() && split_before_query * 2 > rows.len();
        if !is_certain && !could_be_columns {
            return None;
        }
        let agreeing_rows = rows.iter().filter(|row| row.width() == width).count();
        Some(Evidence {
            is_certain,
            agreeing_rows,
            has_header,
            width,
            is_ragged: agreeing_rows < rows.len(),
        })
    }
}

fn has_url(line: &Line) -> bool {
    line.cells.iter().any(|cell| is_url_and_no_name(cell))
}

/// Whether a line has several cells, and at least half of the rows have as many.
fn could_head(line: &Line, rows: &[&Line]) -> bool {
    let wide_enough = rows
        .iter()
        .filter(|row| row.width() >= line.width())
        .count();
    line.width() > 1 && wide_enough * 2 >= rows.len()
}
