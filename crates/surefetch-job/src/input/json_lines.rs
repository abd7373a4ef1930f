//! JSON Lines: an object or a string on each line. Values keep their type and their digits.

use std::borrow::Cow;
use std::ops::ControlFlow;

use indexmap::{IndexMap, IndexSet};
use serde_json::value::RawValue;

use super::columns::{candidates, choose_url_column};
use super::error::{Fault, Result};
use super::layout::{FileFormat, Layout, ReadOptions};
use super::row::{Line, ListRow, Visit, cell_text, sample};
use super::text::Text;
use crate::json::to_json;

const MOST_MEMBERS: usize = 4096;

/// `None` if the file is not JSON Lines.
pub(super) fn layout(
    text: &Text,
    options: &ReadOptions,
    extension: Option<&str>,
) -> Result<Option<Layout>> {
    let lines = sample(|visit| text.read(None, visit))?;
    let first = lines
        .iter()
        .find(|line| !line.is_comment())
        .map_or("", |line| line.cell(0));
    if first == "[" || first == "{" || first.starts_with("[{") || first.starts_with("[\"") {
        return Err(Fault::JsonDocument);
    }
    // A quoted first cell is more likely CSV, unless the file's name says otherwise.
    let is_named = matches!(extension, Some("jsonl" | "ndjson"));
    let is_json = first.starts_with('{') || (is_named && first.starts_with('"'));
    if !is_json {
        return Ok(None);
    }
    let mut columns = IndexSet::new();
    let mut table = Vec::new();
    for line in &lines {
        let json = as_json(line.cell(0));
        let values = values(&json, &mut columns, "url").unwrap_or_default();
        table.push(Line {
            number: line.number,
            cells: values.into_iter().map(cell_text).collect(),
            ..Line::default()
        });
    }
    let columns: Vec<_> = columns.into_iter().collect();
    let url_column = choose_url_column(&columns, &candidates(&columns, &table), options)?;
    Ok(Some(Layout {
        columns,
        url_column,
        ..text.layout(FileFormat::JsonLines)
    }))
}

/// Visits every row, and adds the members that first appear late to the layout.
pub(super) fn read(text: &Text, layout: &mut Layout, visit: Visit<'_, ListRow>) -> Result<()> {
    let mut columns: IndexSet<_> = layout.columns.iter().cloned().collect();
    text.read(None, &mut |line| {
        if line.is_comment() {
            return ControlFlow::Continue(());
        }
        let json = as_json(line.cell(0));
        let row = match values(&json, &mut columns, &layout.columns[layout.url_column]) {
            Ok(values) => {
                let url = values
                    .get(layout.url_column)
                    .map(|value| cell_text(value))
                    .unwrap_or_default();
                ListRow::new(line.number, &url, Some(to_json(&values)))
            }
            Err(why) => ListRow {
                number: 0,
                line: line.number,
                url: line.cell(0).into(),
                target: Err(why),
                cells: Some("[]".into()),
            },
        };
        visit(row)
    })?;
    layout.columns = columns.into_iter().collect();
    Ok(())
}

/// Python writes `NaN` and `Infinity` where JSON has only `null`.
fn as_json(line: &str) -> Cow<'_, str> {
    if !line.contains("NaN") && !line.contains("Infinity") {
        return line.into();
    }
    let mut json = String::new();
    let mut is_in_string = false;
    for part in line.split_inclusive('"') {
        if is_in_string {
            json += part;
        } else {
            json += &part
                .replace("-Infinity", "null")
                .replace("Infinity", "null")
                .replace("NaN", "null");
        }
        let backslashes = part
            .trim_end_matches('"')
            .bytes()
            .rev()
            .take_while(|byte| *byte == b'\\')
            .count();
        is_in_string ^= backslashes.is_multiple_of(2);
    }
    json.into()
}

/// A line's values in the order of `columns`, to which it adds its new members.
fn values<'a>(
    line: &'a str,
    columns: &mut IndexSet<String>,
    url_name: &str,
) -> Result<Vec<&'a RawValue>, String> {
    let parsed = if line.starts_with('"') {
        serde_json::from_str(line).map(|url| IndexMap::from([(url_name.to_owned(), url)]))
    } else {
        serde_json::from_str::<IndexMap<String, &RawValue>>(line.trim_end_matches(','))
    };
    // The parser sees one line, so its line number would mislead.
    let members = parsed.map_err(|cause| {
        format!(
            "not a JSON object: {}",
            cause.to_string().replace("line 1 ", "")
        )
    })?;
    let mut values = Vec::new();
    for (name, value) in members {
        if columns.len() >= MOST_MEMBERS && !columns.contains(&name) {
            return Err(format!(
                "the file has over {MOST_MEMBERS} different members; leave some out"
            ));
        }
        // Files that were put together from several may spell the URL's name in several ways.
        let is_url = name.eq_ignore_ascii_case(url_name);
        let known = columns
            .iter()
            .take(if is_url { MOST_MEMBERS } else { 0 })
            .position(|known| known.eq_ignore_ascii_case(&name));
        let column = known.unwrap_or_else(|| columns.insert_full(name).0);
        values.resize(values.len().max(column + 1), RawValue::NULL);
        if value.get() != "null" {
            values[column] = value;
        }
    }
    Ok(values)
}
