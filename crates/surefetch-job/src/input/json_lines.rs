//! JSON Lines: an object or a string on each line. Values keep their type and their digits.

use indexmap::{IndexMap, IndexSet};
use serde_json::value::RawValue;

use super::text::Text;
use super::{Layout, Reading, Row, Visit, cell_text, table};
use crate::{Error, Result, to_json};

const MOST_MEMBERS: usize = 4096;

/// `None` if the file is not JSON Lines.
pub(super) fn layout(
    text: &Text,
    reading: &Reading,
    extension: Option<&str>,
) -> Result<Option<Layout>> {
    let lines = table::sample(|visit| text.records(None, visit))?;
    let first = lines
        .iter()
        .find(|line| !table::is_comment(line))
        .map_or("", |(_, cells)| cells[0].as_str());
    if first == "[" || first.starts_with("[{") || first.starts_with("[\"") || first == "{" {
        return Err(Error::Usage(
            "this is one JSON document; write one object or URL on each line, as `jq -c '.[]'` does".into(),
        ));
    }
    let starts: &[char] = if matches!(extension, Some("jsonl" | "ndjson")) {
        &['{', '"']
    } else {
        &['{']
    };
    if !first.starts_with(starts) {
        return Ok(None);
    }
    let mut columns = IndexSet::new();
    let mut texts = |line: &str| {
        cells(line, &mut columns, "url")
            .unwrap_or_default()
            .into_iter()
            .map(cell_text)
            .collect()
    };
    let rows: Vec<_> = lines
        .iter()
        .map(|(number, line)| (*number, texts(&line[0])))
        .collect();
    let columns: Vec<_> = columns.into_iter().collect();
    let url_column = table::choose(&columns, &table::url_columns(&rows), reading)?;
    Ok(Some(Layout {
        columns,
        url_column,
        ..text.layout("JSON Lines")
    }))
}

pub(super) fn rows(text: &Text, layout: &mut Layout, visit: Visit<'_, Row>) -> Result<()> {
    let mut columns: IndexSet<_> = layout.columns.iter().cloned().collect();
    text.records(None, &mut |row| {
        if table::is_comment(&row) {
            return Ok(true);
        }
        let (number, line) = row;
        visit(
            match cells(&line[0], &mut columns, &layout.columns[layout.url_column]) {
                Ok(cells) => {
                    let url = cells
                        .get(layout.url_column)
                        .map(|cell| cell_text(cell))
                        .unwrap_or_default();
                    Row::of(0, number, &url, Some(to_json(&cells)))
                }
                Err(why) => Row {
                    number: 0,
                    line: number,
                    url: line[0].clone(),
                    target: Err(why),
                    cells: Some("[]".into()),
                },
            },
        )
    })?;
    layout.columns = columns.into_iter().collect();
    Ok(())
}

/// A line's values in the order of `columns`, to which it adds its new members.
fn cells<'a>(
    line: &'a str,
    columns: &mut IndexSet<String>,
    url_name: &str,
) -> Result<Vec<&'a RawValue>, String> {
    let members = if line.starts_with('"') {
        serde_json::from_str(line).map(|url| IndexMap::from([(url_name.to_owned(), url)]))
    } else {
        serde_json::from_str::<IndexMap<String, &RawValue>>(line.trim_end_matches(','))
    };
    let mut cells = Vec::new();
    for (name, value) in members.map_err(|cause| {
        format!(
            "not a JSON object: {}",
            cause.to_string().replace("line 1 ", "")
        )
    })? {
        if columns.len() >= MOST_MEMBERS && !columns.contains(&name) {
            return Err(format!(
                "the file has over {MOST_MEMBERS} different members; leave some out"
            ));
        }
        let (column, _) = columns.insert_full(name);
        cells.resize(cells.len().max(column + 1), RawValue::NULL);
        cells[column] = value;
    }
    Ok(cells)
}
