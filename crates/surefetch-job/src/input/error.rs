//! Why a list cannot be read.

use std::io;

use surefetch::{Phrase, Setting, phrase};

const SEPARATOR: Setting = Setting("separator");
const URL_COLUMN: Setting = Setting("url_column");
const ROW_OPTION: Setting = Setting("row_option");
const NAMES_SHOWN: usize = 30;

/// A list that cannot be read, or that could be read in more than one way.
#[derive(Debug, thiserror::Error)]
#[error("{name}: {fault}")]
pub struct InputError {
    pub(super) name: String,
    #[source]
    pub(super) fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("cannot read the file: {0}")]
    Unreadable(#[source] io::Error),
    #[error("cannot keep a copy to read it from: {0}")]
    CannotCopy(#[source] io::Error),
    #[error("this is a folder")]
    Folder,
    #[error("this is a database, not a list")]
    Database,
    #[error("this is an old or encrypted Excel file")]
    OldExcel,
    #[error("this is one JSON document")]
    JsonDocument,
    #[error("the file is over 32 GiB")]
    FileTooLarge,
    #[error("the workbook is over 256 MiB")]
    WorkbookTooLarge,
    #[error("this is not a readable xlsx workbook ({0})")]
    BadWorkbook(#[from] calamine::XlsxError),
    #[error("this gzip file cannot be unpacked: {0}")]
    BadGzip(#[source] io::Error),
    #[error("this is XML, and {0}")]
    BadSitemap(#[from] surefetch_page::NoSitemap),
    #[error("this is an index of sitemaps, and lists no pages itself")]
    SitemapIndex,
    #[error("this sitemap breaks off")]
    SitemapCutShort,
    #[error("a line is over 1 MiB")]
    LineTooLong,
    #[error("line {line} has over {most} cells")]
    TooManyCells { line: u64, most: usize },
    #[error(
        "line {line} holds a NUL byte: this is not text, or is UTF-16 without a byte-order mark"
    )]
    NulByte { line: u64 },
    #[error("most lines have a `{0}` that may be part of its URL or may start another column")]
    AmbiguousSeparator(char),
    #[error("no URLs were found")]
    NoUrls,
    #[error("no URLs were found; its sheets are {}", listed(.0, ", "))]
    NoUrlsInSheets(Vec<String>),
    #[error("the sheets {} each hold URLs", listed(.0, ", "))]
    SeveralSheets(Vec<String>),
    #[error("the columns {} could each be the URLs", listed(.0, " and "))]
    SeveralColumns(Vec<String>),
    #[error(
        "lines {first} and {second} have the same URL and differ in `{column}`, which may be an option or only data"
    )]
    AmbiguousRows {
        first: u64,
        second: u64,
        column: String,
        option: &'static str,
    },
    #[error("there is no column `{wanted}`")]
    NoSuchColumn {
        wanted: String,
        columns: Vec<String>,
    },
}

pub(super) type Result<T, E = Fault> = std::result::Result<T, E>;

impl From<io::Error> for Fault {
    /// A reader can only fail with an `io::Error`, so a fault of our own comes wrapped in one.
    fn from(cause: io::Error) -> Fault {
        cause.downcast().unwrap_or_else(Fault::Unreadable)
    }
}

impl InputError {
    /// What to do about it.
    pub fn hint(&self) -> Phrase {
        match &self.fault {
            Fault::Unreadable(_) => "check its path".into(),
            Fault::CannotCopy(_) => "save it as a file, or set TMPDIR to a folder with room".into(),
            Fault::Folder => "name a file of URLs".into(),
            Fault::Database => phrase!["name the list, and a job with ", Setting("job")],
            Fault::OldExcel => "save it as plain xlsx or CSV".into(),
            Fault::JsonDocument => {
                "write one object or URL on each line, as `jq -c '.[]'` does".into()
            }
            Fault::BadSitemap(_) => "save its URLs as text".into(),
            Fault::SitemapIndex => "give its URL to `surefetch map`".into(),
            Fault::SitemapCutShort | Fault::BadGzip(_) => "download it again".into(),
            Fault::FileTooLarge => "split it".into(),
            Fault::WorkbookTooLarge => "save it as CSV".into(),
            Fault::BadWorkbook(_) => "save it again as xlsx or CSV".into(),
            Fault::LineTooLong | Fault::TooManyCells { .. } => {
                "put one URL or row on each line".into()
            }
            Fault::NulByte { .. } => "save it as UTF-8 text, CSV or xlsx".into(),
            Fault::AmbiguousSeparator(found) => phrase![
                "pass ",
                SEPARATOR,
                " none or ",
                SEPARATOR,
                format!(" '{found}'")
            ],
            Fault::NoUrls => phrase![
                "write them out as https://shop.example/page, or pass ",
                URL_COLUMN
            ],
            Fault::NoUrlsInSheets(_) => "put the URLs in a column, as text or as links; if formulas make them, save it in a spreadsheet program".into(),
            Fault::SeveralSheets(_) => phrase!["choose one with ", Setting("sheet")],
            Fault::SeveralColumns(_) => phrase!["choose one with ", URL_COLUMN],
            Fault::AmbiguousRows { option, .. } => phrase![
                "pass ",
                ROW_OPTION,
                format!(" {option} to send each row with its own, or "),
                ROW_OPTION,
                " none to fetch the URL once"
            ],
            Fault::NoSuchColumn { columns, .. } => {
                format!("choose from {}", listed(columns, ", ")).into()
            }
        }
    }

    /// Whether this machine is at fault, and not the list.
    pub fn is_local(&self) -> bool {
        matches!(self.fault, Fault::CannotCopy(_))
    }
}

fn listed(names: &[String], between: &str) -> String {
    let quoted: Vec<_> = names
        .iter()
        .take(NAMES_SHOWN)
        .map(|name| format!("`{name}`"))
        .collect();
    quoted.join(between)
}
