//! One cell of a table, and what a spreadsheet can hold in it.

use std::borrow::Cow;

use serde_json::Value;

/// Excel's limit, in UTF-16 units. It spills a longer cell into the rows below.
const LONGEST: usize = 32_767;
const CUT_MARK: &str = " [cut; JSON Lines has it whole]";

#[derive(Clone, Debug)]
pub(crate) enum Cell {
    Text(String),
    /// Its exact digits.
    Number(String),
}

impl Cell {
    pub fn of_field(value: &Value) -> Cell {
        match value {
            Value::Null => Cell::Text(String::new()),
            Value::String(text) => Cell::Text(text.clone()),
            Value::Number(number) => Cell::Number(number.to_string()),
            Value::Array(items) => Cell::Text(
                Vec::from_iter(
                    items
                        .iter()
                        .map(|item| Cell::of_field(item).text().to_owned()),
                )
                .join(" | "),
            ),
            other => Cell::Text(other.to_string()),
        }
    }

    pub fn text(&self) -> &str {
        let (Cell::Text(text) | Cell::Number(text)) = self;
        text
    }
}

/// Without control characters, and short enough for one cell, with room for an apostrophe before it.
pub(super) fn fitted(text: &str) -> Cow<'_, str> {
    let is_harmful = |c: char| c.is_control() && !matches!(c, '\n' | '\r' | '\t');
    let text: Cow<'_, str> = if text.contains(is_harmful) {
        text.replace(is_harmful, "").into()
    } else {
        text.into()
    };
    if text.len() < LONGEST || text.encode_utf16().count() < LONGEST {
        return text;
    }
    let mut units = CUT_MARK.len();
    let kept = text.chars().take_while(|c| {
        units += c.len_utf16();
        units < LONGEST
    });
    kept.chain(CUT_MARK.chars()).collect()
}
