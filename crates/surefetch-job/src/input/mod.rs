//! Lists of URLs, as people really save them: text, CSV, TSV, JSON Lines and xlsx.

mod json_lines;
mod sheet;
mod table;
mod text;
mod url_cell;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tempfile::NamedTempFile;
use url::Url;

use crate::{Error, Result, to_json};
use text::Text;

const LARGEST_FILE: u64 = 32 << 30;
/// How many rows are looked at to find the separator, the header and the URL column.
const SAMPLE: usize = 1000;

/// A row as it stands in the file: its line number and its cells.
type Cells = (u64, Vec<String>);
/// Is given each row, and says whether to go on.
type Visit<'a, T> = &'a mut dyn FnMut(T) -> Result<bool>;

/// What the user says about a file, where it cannot be told by looking.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Reading {
    /// The column that holds the URLs: its name, or its number from 1.
    pub url_column: Option<String>,
    /// The character between cells, or `Some(None)` for one URL on each line.
    pub separator: Option<Option<u8>>,
    /// The sheet of a workbook.
    pub sheet: Option<String>,
}

/// How a file was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// `text`, `table`, `JSON Lines` or `xlsx`.
    pub format: String,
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
    /// Rows before this line are titles or the header.
    first_line: u64,
}

/// One row of a list.
#[derive(Clone, Debug)]
pub struct Row {
    /// Its position among the rows, from 1.
    pub number: u64,
    /// Its line in the file.
    pub line: u64,
    /// The URL to send, with `https://` added if it had no scheme.
    pub url: String,
    /// The same parsed, or why the row is invalid.
    pub target: Result<Url, String>,
    /// All its cells as a JSON list, unless the URL is all there is.
    pub(crate) cells: Option<String>,
}

impl Row {
    /// A row that is only a URL.
    pub fn new(number: u64, url: &str) -> Row {
        Row::of(number, number, url, None)
    }

    fn of(number: u64, line: u64, cell: &str, cells: Option<String>) -> Row {
        let (url, target) = url_cell::read(cell);
        let cells = cells.or_else(|| (url != cell).then(|| to_json(&[cell])));
        Row {
            number,
            line,
            url,
            target,
            cells,
        }
    }

    /// What makes two rows the same URL.
    pub fn identity(&self) -> Option<&str> {
        self.target.as_ref().ok().map(Url::as_str)
    }
}

enum Source {
    Delimited(Text),
    JsonLines(Text),
    Sheet(PathBuf),
    Urls(Vec<String>),
}

/// A list of URLs. A file is streamed each time that its rows are read.
pub struct List {
    source: Source,
    layout: Layout,
    /// Changes when the file or the way of reading it does.
    pub(crate) fingerprint: String,
    pub(crate) path: Option<PathBuf>,
    _spool: Option<NamedTempFile>,
}

impl List {
    /// Opens a file, or standard input for `-`, and works out how to read it.
    pub fn open(path: &Path, reading: &Reading) -> Result<List> {
        let name = if path == "-" {
            "standard input".into()
        } else {
            path.display().to_string()
        };
        List::inspect(path, reading).map_err(|error| match error {
            Error::Usage(why) => Error::Usage(format!("{name}: {why}")),
            local => local,
        })
    }

    /// A list of these URLs.
    pub fn of_urls(urls: Vec<String>) -> List {
        let layout = Layout {
            format: "text".into(),
            columns: vec!["url".into()],
            ..Layout::default()
        };
        List {
            fingerprint: hex::encode(crate::job::digest(&to_json(&urls))),
            source: Source::Urls(urls),
            layout,
            path: None,
            _spool: None,
        }
    }

    fn inspect(given: &Path, reading: &Reading) -> Result<List> {
        // A pipe can be read only once.
        let spool = match given.metadata() {
            _ if given == "-" => Some(spool(io::stdin().lock())?),
            Ok(found) if found.is_dir() => {
                return Err(Error::Usage("this is a folder; name a file of URLs".into()));
            }
            Ok(found) if found.is_file() => None,
            _ => Some(spool(File::open(given).map_err(unreadable)?)?),
        };
        let path = spool.as_ref().map_or(given, NamedTempFile::path);
        if path.metadata().map_err(unreadable)?.len() > LARGEST_FILE {
            return Err(Error::Usage("the file is over 32 GiB; split it".into()));
        }
        let (text, digest) = Text::open(path)?;
        let extension = given
            .extension()
            .map(|extension| extension.to_string_lossy().to_lowercase());
        let (source, layout) = if text.starts_with(b"PK\x03\x04") {
            (Source::Sheet(path.into()), sheet::layout(path, reading)?)
        } else if text.starts_with(b"SQLite format") {
            return Err(Error::Usage(
                "this is a database, not a list; name the list, and a job with --job".into(),
            ));
        } else if text.starts_with(b"\xd0\xcf\x11\xe0") {
            return Err(Error::Usage(
                "this is an old or encrypted Excel file; save it as plain xlsx or CSV".into(),
            ));
        } else if let Some(layout) = json_lines::layout(&text, reading, extension.as_deref())? {
            (Source::JsonLines(text), layout)
        } else {
            let layout = table::delimited_layout(&text, reading, extension.as_deref())?;
            (Source::Delimited(text), layout)
        };
        let fingerprint = format!("{digest}{}", to_json(&layout));
        Ok(List {
            source,
            layout,
            fingerprint,
            path: given.canonicalize().ok(),
            _spool: spool,
        })
    }

    /// How the file is read.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Streams every row. The layout that it returns has any columns that first appear late in a JSON Lines file.
    pub fn read(&self, mut visit: impl FnMut(Row) -> Result<()>) -> Result<Layout> {
        let (mut layout, mut rows) = (self.layout.clone(), 0);
        let mut numbered = |row| {
            rows += 1;
            visit(Row {
                number: rows,
                ..row
            })
            .map(|()| true)
        };
        let mut table_row =
            |cells: Cells| table::row(&self.layout, cells).map_or(Ok(true), &mut numbered);
        match &self.source {
            Source::Delimited(text) => text.records(layout.separator, &mut table_row)?,
            Source::Sheet(path) => sheet::records(path, &layout.source, &mut table_row)?,
            Source::JsonLines(text) => json_lines::rows(text, &mut layout, &mut numbered)?,
            Source::Urls(urls) => urls
                .iter()
                .try_for_each(|url| numbered(Row::new(0, url)).map(drop))?,
        }
        Ok(layout)
    }
}

/// A stored row's cells.
pub(crate) fn cells_of(stored: Option<&str>, url: &str) -> Result<Vec<Box<RawValue>>> {
    crate::from_json(&stored.map_or_else(|| to_json(&[url]), String::from))
}

/// A cell as a spreadsheet would show it.
pub(crate) fn cell_text(cell: &RawValue) -> String {
    serde_json::from_str::<Option<String>>(cell.get())
        .map_or_else(|_| cell.get().into(), Option::unwrap_or_default)
}

/// Adds a column under a name that is not taken.
pub(crate) fn add_column(columns: &mut Vec<String>, name: &str) {
    let mut candidates =
        std::iter::once(name.to_owned()).chain((2..).map(|count| format!("{name}_{count}")));
    columns.extend(candidates.find(|candidate| !columns.contains(candidate)));
}

fn spool(source: impl Read) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new()?;
    io::copy(
        &mut text::ShortLines::new(source).take(LARGEST_FILE + 1),
        &mut file,
    )
    .map_err(|cause| match cause.kind() {
        io::ErrorKind::InvalidData => unreadable(cause),
        _ => cause.into(),
    })?;
    Ok(file)
}

fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::InvalidData => Error::Usage(cause.to_string()),
        _ => Error::Usage(format!("cannot read the file: {cause}; check its path")),
    }
}
