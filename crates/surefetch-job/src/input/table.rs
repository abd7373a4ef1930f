//! Finds the separator, the header and the URL column in a sample of rows.

use super::text::Text;
use super::url_cell::{Likeness, likeness};
use super::{Cells, Layout, Reading, Row, SAMPLE, add_column};
use crate::{Error, Result, to_json};

const SEPARATORS: [u8; 4] = *b"\t;,|";
const URL_NAMES: [&str; 9] = [
    "url", "urls", "link", "links", "uri", "href", "address", "website", "page",
];

/// The first rows that `records` visits.
pub(super) fn sample(
    records: impl FnOnce(super::Visit<'_, Cells>) -> Result<()>,
) -> Result<Vec<Cells>> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    records(&mut |row| {
        bytes += row
            .1
            .iter()
            .map(|cell| cell.len() + size_of::<String>())
            .sum::<usize>();
        rows.push(row);
        Ok(rows.len() < SAMPLE && bytes < 8 << 20)
    })?;
    Ok(rows)
}

pub(super) fn delimited_layout(
    text: &Text,
    reading: &Reading,
    extension: Option<&str>,
) -> Result<Layout> {
    let is_table = matches!(extension, Some("csv" | "tsv" | "tab"));
    let sample_with = |separator| sample(|visit| text.records(separator, visit));
    let lines = sample_with(None)?;
    let first = lines
        .first()
        .map(|(_, cells)| cells[0].trim_matches('"').to_ascii_lowercase());
    let declared = first
        .as_deref()
        .and_then(|line| line.strip_prefix("sep="))
        .map(|rest| rest.bytes().next().unwrap_or(b'\t'));
    let separator = match reading.separator.or(declared.map(Some)) {
        Some(separator) => separator,
        None => {
            let mut best = None;
            for separator in SEPARATORS {
                best = best.max(
                    evidence(&sample_with(Some(separator))?, &lines)
                        .map(|evidence| (evidence, separator)),
                );
            }
            match best {
                Some((
                    Evidence {
                        is_certain: false, ..
                    },
                    _,
                )) if extension == Some("txt") || (!is_table && lines.len() < 2) => None,
                Some((
                    Evidence {
                        is_certain: false,
                        is_ragged,
                        ..
                    },
                    separator,
                )) if !is_table || is_ragged => {
                    let separator = char::from(separator);
                    return Err(Error::Usage(format!(
                        "most lines have a `{separator}` that may be part of its URL or may start another column; \
                         pass --separator none or --separator '{separator}'"
                    )));
                }
                best => best.map(|(_, separator)| separator),
            }
        }
    };
    let rows = if separator.is_some() {
        sample_with(separator)?
    } else {
        lines
    };
    let rows = &rows[usize::from(declared.is_some())..];
    let layout = Layout {
        separator,
        ..text.layout(if separator.is_some() || is_table {
            "table"
        } else {
            "text"
        })
    };
    find_columns(layout, rows, reading)
}

/// How well a separator explains a sample. More is better, field by field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Evidence {
    /// The lines cannot be whole URLs, or a header agrees.
    is_certain: bool,
    rows: usize,
    has_header: bool,
    width: usize,
    is_ragged: bool,
}

fn evidence(rows: &[Cells], lines: &[Cells]) -> Option<Evidence> {
    let has_url = |(_, cells): &&Cells| cells.iter().any(|cell| is_url_in_a_row(cell));
    let with_url: Vec<_> = rows.iter().filter(has_url).collect();
    let above: Vec<_> = rows.iter().take_while(|row| !has_url(row)).collect();
    let header_width = above
        .iter()
        .map(|(_, cells)| cells.len())
        .max()
        .unwrap_or(0);
    let width = usual_width(with_url.iter().copied()).unwrap_or(header_width);
    let agreeing = with_url
        .iter()
        .filter(|(_, cells)| cells.len() == width)
        .count();
    let fits = |cells: usize| {
        with_url.iter().filter(|row| row.1.len() >= cells).count() * 2 >= with_url.len()
    };
    let has_header = header_width >= width.max(2)
        || above
            .iter()
            .any(|(_, cells)| cells.len() > 1 && fits(cells.len()));
    let mostly_whole_urls = lines.iter().filter(has_url).count() * 2 > with_url.len();
    // One column under a one-word header is a plain list, whatever its URLs hold.
    let splits_before_query = |(_, cells): &&&Cells| cells.len() > 1 && !cells[0].contains('?');
    let could_be_columns = above.is_empty()
        && with_url.iter().filter(splits_before_query).count() * 2 > with_url.len();
    let is_certain = has_header || !mostly_whole_urls;
    let evidence = Evidence {
        is_certain,
        rows: agreeing,
        has_header,
        width,
        is_ragged: agreeing < with_url.len(),
    };
    ((width > 1 || has_header) && (is_certain || could_be_columns)).then_some(evidence)
}

fn usual_width<'a>(rows: impl Iterator<Item = &'a Cells>) -> Option<usize> {
    let mut widths: Vec<_> = rows.map(|(_, cells)| cells.len()).collect();
    widths.sort_unstable();
    widths
        .chunk_by(|a, b| a == b)
        .max_by_key(|run| run.len())
        .map(|run| run[0])
}

fn cell(row: &Cells, column: usize) -> &str {
    row.1.get(column).map_or("", String::as_str)
}

fn is_url_name(name: &str) -> bool {
    URL_NAMES
        .iter()
        .any(|known| name.trim_matches(['"', ':']).eq_ignore_ascii_case(known))
}

/// Whether a cell is a URL, and not a column's name such as `Amazon.de` or `product.url`.
fn is_url_in_a_row(cell: &str) -> bool {
    match likeness(cell) {
        Likeness::BareHost => {
            !cell.starts_with(char::is_uppercase) && !cell.rsplit('.').take(1).any(is_url_name)
        }
        other => other == Likeness::Url,
    }
}

/// The columns that could hold the URLs.
pub(super) fn url_columns(rows: &[Cells]) -> Vec<usize> {
    let width = rows.iter().map(|(_, cells)| cells.len()).max().unwrap_or(0);
    let count = |least| {
        (0..width).map(move |column| {
            rows.iter()
                .filter(|row| likeness(cell(row, column)) >= least)
                .count()
        })
    };
    let (urls, hosts): (Vec<_>, Vec<_>) = (
        count(Likeness::Url).collect(),
        count(Likeness::BareHost).collect(),
    );
    let most = |counts: &[usize]| counts.iter().copied().max().unwrap_or(0);
    // A column of bare hosts, such as the shop's name, does not compete with one of real URLs.
    let counts = if most(&urls) * 4 >= most(&hosts) {
        urls
    } else {
        hosts
    };
    (0..width)
        .filter(|&column| counts[column] > 0 && counts[column] * 2 >= most(&counts))
        .collect()
}

/// Picks the URL column from the candidates, or by the user's word.
pub(super) fn choose(columns: &[String], candidates: &[usize], reading: &Reading) -> Result<usize> {
    let listed = |which: &mut dyn Iterator<Item = &String>| {
        which
            .take(30)
            .map(|name| format!("`{name}`"))
            .collect::<Vec<_>>()
    };
    if let Some(wanted) = reading.url_column.as_deref().map(str::trim) {
        let by_name = columns
            .iter()
            .position(|name| name.to_lowercase() == wanted.to_lowercase());
        let by_number = wanted
            .parse()
            .ok()
            .filter(|number| (1..=columns.len()).contains(number))
            .map(|number: usize| number - 1);
        let all = listed(&mut columns.iter()).join(", ");
        return by_name.or(by_number).ok_or_else(|| {
            Error::Usage(format!("there is no column `{wanted}`; choose from {all}"))
        });
    }
    match candidates {
        [only] => Ok(*only),
        [] => columns.iter().position(|name| is_url_name(name)).ok_or_else(|| {
            Error::Usage("no URLs were found; write them out as https://shop.example/page, or pass --url-column".into())
        }),
        several => {
            let names = listed(&mut several.iter().map(|&column| &columns[column])).join(" and ");
            Err(Error::Usage(format!("the columns {names} could each be the URLs; choose one with --url-column")))
        }
    }
}

/// Completes a layout with its header, its columns and the one that holds the URLs.
pub(super) fn find_columns(
    mut layout: Layout,
    rows: &[Cells],
    reading: &Reading,
) -> Result<Layout> {
    let is_plain = layout.format == "text";
    let rows: Vec<_> = rows
        .iter()
        .filter(|row| !(is_plain && is_comment(row)))
        .cloned()
        .collect();
    let candidates = url_columns(&rows);
    let is_data = |row: &Cells| {
        candidates.iter().any(|&column| {
            is_plain && likeness(cell(row, column)) > Likeness::None
                || is_url_in_a_row(cell(row, column))
        })
    };
    let filled = |row: &Cells| row.1.iter().filter(|cell| !cell.is_empty()).count();
    let named = |row: &Cells| row.1.iter().any(|cell| is_url_name(cell));
    let is_broken_url = |cell: &String| cell.contains(":/") || cell.contains("//");
    let width = usual_width(rows.iter().filter(|row| is_data(row))).unwrap_or(1);

    // The header is the fullest row above the first URL. A plain list has one only if it says so.
    let has_id = |row: &Cells| cell(row, 0).parse::<u64>().is_ok();
    let lacks_its_url = |row: &Cells| {
        has_id(row)
            || row.1.iter().any(is_broken_url)
            || candidates
                .iter()
                .any(|&column| cell(row, column).is_empty())
    };
    let could_be_header = |row: &&Cells| {
        named(row) || !(is_plain || filled(row) < width.min(2) || lacks_its_url(row))
    };
    let above = rows.iter().take_while(|row| !is_data(row));
    let header = above
        .clone()
        .filter(could_be_header)
        .min_by_key(|row| std::cmp::Reverse((named(row), filled(row))));
    // With no header, a row of one cell above a table is a title.
    let mut untitled = rows
        .iter()
        .skip_while(|row| width > 1 && filled(row) == 1 && !is_data(row) && !has_id(row));
    layout.first_line = header
        .map(|(line, _)| line + 1)
        .or(untitled.next().map(|(line, _)| *line))
        .unwrap_or(0);
    layout.header_line = header.map(|(line, _)| *line);

    // Cells past the header are columns without a name, unless they could be the rest of a URL that was cut.
    let named_width = header.map_or(0, |(_, cells)| cells.len());
    let wider = rows
        .iter()
        .filter(|row| is_data(row) && row.1.len() > named_width)
        .count();
    let is_headers_last = |column: &usize| column + 1 == named_width;
    let may_be_cut = layout.separator.is_some()
        && (candidates.iter().any(is_headers_last) || wider * 2 < rows.len());
    let width = if header.is_some() && may_be_cut {
        named_width
    } else {
        width.max(named_width)
    };
    // A separator at the end of every line makes no column.
    let table = rows
        .iter()
        .filter(|row| row.0 >= layout.header_line.unwrap_or(layout.first_line));
    let is_used = |column: &usize| table.clone().any(|row| !cell(row, *column).is_empty());
    let width = (0..width).rfind(is_used).map_or(1, |last| last + 1);
    for column in 0..width {
        let unnamed = if candidates == [column] {
            "url".into()
        } else {
            format!("column_{}", column + 1)
        };
        let name = header
            .map(|row| cell(row, column).trim_matches('"'))
            .filter(|name| !name.is_empty());
        add_column(&mut layout.columns, name.unwrap_or(&unnamed));
    }
    let candidates: Vec<_> = candidates
        .iter()
        .copied()
        .filter(|&column| column < width)
        .collect();
    layout.url_column = choose(&layout.columns, &candidates, reading)?;
    Ok(layout)
}

/// A comment, or the fence around a list that was pasted from Markdown.
pub(super) fn is_comment(row: &Cells) -> bool {
    ["#", "// ", "```"]
        .iter()
        .any(|start| cell(row, 0).starts_with(start))
}

/// A row of the list, unless these cells are a title, the header or a comment.
pub(super) fn row(layout: &Layout, row: Cells) -> Option<Row> {
    if row.0 < layout.first_line || (layout.format == "text" && is_comment(&row)) {
        return None;
    }
    let ((line, mut cells), width) = (row, layout.columns.len());
    let count = cells
        .iter()
        .rposition(|cell| !cell.is_empty())
        .map_or(0, |last| last + 1);
    // An unquoted separator has shifted the cells, and may have cut the URL short.
    let shifted = layout.separator.filter(|_| count > width).map(|separator| {
        let rest = cells[width - 1..count].join(&char::from(separator).to_string());
        cells[width - 1] = rest;
        format!(
            "the row has {count} cells and the table {width}; put quotes around a cell that holds `{}`",
            char::from(separator)
        )
    });
    cells.resize(width, String::new());
    let mut row = Row::of(
        0,
        line,
        &cells[layout.url_column],
        (width > 1).then(|| to_json(&cells)),
    );
    row.target = shifted.map_or(row.target, Err);
    Some(row)
}
