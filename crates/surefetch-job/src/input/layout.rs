//! How a file is read: what the user says about it, and what was found.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What the user says about a file, where it cannot be told by looking.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The column that holds the URLs: its name, or its number from 1.
    pub url_column: Option<String>,
    /// What parts the cells.
    pub separator: Option<Separator>,
    /// The sheet of a workbook.
    pub sheet: Option<String>,
}

/// What parts the cells of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Separator {
    /// Nothing does: each line is one URL.
    None,
    /// This ASCII character.
    Byte(u8),
}

/// The kind of file that a list is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileFormat {
    /// One URL on each line.
    #[default]
    Text,
    /// CSV or TSV.
    Table,
    /// An object or a string on each line.
    #[serde(rename = "JSON Lines")]
    JsonLines,
    /// A workbook.
    Xlsx,
    /// A sitemap or a feed.
    #[serde(rename = "a sitemap")]
    Sitemap,
}

impl fmt::Display for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How a file was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// The kind of file.
    pub format: FileFormat,
    /// The text's encoding, or the workbook's sheet.
    pub source: String,
    /// The character between cells.
    pub separator: Option<u8>,
    /// The file looks saved by a spreadsheet program, which needs a byte-order mark to read UTF-8 back.
    pub wants_bom: bool,
    /// The header's line, if there is one.
    pub header_line: Option<u64>,
    /// The columns' names. One that has none is `column_N`.
    pub columns: Vec<String>,
    /// Which of them holds the URLs.
    pub url_column: usize,
    /// The columns of a workbook that hold numbers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub number_columns: Vec<usize>,
    /// Where a cell's link takes its place as the URL, the added column that keeps its text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_text_column: Option<usize>,
    /// Rows before this line are titles or the header.
    pub(super) first_line: u64,
}

impl Layout {
    pub(crate) fn of_urls() -> Layout {
        Layout {
            columns: vec!["url".into()],
            ..Layout::default()
        }
    }
}

/// Adds a column under a name that is not taken.
pub(crate) fn add_column(columns: &mut Vec<String>, name: &str) {
    let mut free_name = name.to_owned();
    let mut count = 1;
    while columns.contains(&free_name) {
        count += 1;
        free_name = format!("{name}_{count}");
    }
    columns.push(free_name);
}
