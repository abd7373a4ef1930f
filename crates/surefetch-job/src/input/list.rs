//! A list: opening it, and streaming its rows.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use surefetch::Target;
use surefetch_page::SitemapPage;
use tempfile::NamedTempFile;

use super::error::{Fault, InputError, Result};
use super::layout::{FileFormat, Layout, ReadOptions};
use super::row::{Line, ListRow, Visit};
use super::text::{ShortLines, Text};
use super::{gzip, json_lines, separator, sheet, sitemap};
use crate::json::to_json;

const LARGEST_FILE: u64 = 32 << 30;

enum Source {
    Delimited(Text),
    JsonLines(Text),
    Sheet(PathBuf),
    Rows(Vec<ListRow>),
}

/// A list of URLs. A file is streamed each time that its rows are read.
pub struct List {
    source: Source,
    layout: Layout,
    /// What messages call it.
    name: String,
    /// Changes when the file or the way of reading it does.
    pub(crate) fingerprint: String,
    pub(crate) path: Option<PathBuf>,
    /// A pipe can be read only once, so it is read from this copy. So is a packed file.
    _copy: Option<NamedTempFile>,
}

impl List {
    /// Opens a file, or standard input for `-`, and works out how to read it.
    pub fn open(path: &Path, options: &ReadOptions) -> Result<List, InputError> {
        let name = if path == "-" {
            "standard input".into()
        } else {
            path.display().to_string()
        };
        List::inspect(path, name.clone(), options).map_err(|fault| InputError { name, fault })
    }

    /// A list from JSON Lines in memory: a URL as a string, or an object, on each line.
    pub fn of_json_lines(lines: &str, options: &ReadOptions) -> Result<List, InputError> {
        let name = "the list".to_owned();
        let read = || {
            let mut file = tempfile::Builder::new()
                .suffix(".jsonl")
                .tempfile()
                .map_err(Fault::CannotCopy)?;
            file.write_all(lines.as_bytes())
                .map_err(Fault::CannotCopy)?;
            let list = List::inspect(file.path(), name.clone(), options)?;
            Ok(List {
                path: None,
                _copy: Some(file),
                ..list
            })
        };
        read().map_err(|fault| InputError {
            name: name.clone(),
            fault,
        })
    }

    /// A list of these URLs.
    pub fn of_urls(urls: Vec<String>) -> List {
        let rows = urls.iter().map(|url| ListRow::new(0, url, None)).collect();
        List::of_rows(rows, vec!["url".into()])
    }

    /// The page that a row with this URL would name, if it is valid.
    pub fn target_of(url: &str) -> Option<Target> {
        ListRow::new(0, url, None).target.ok()
    }

    /// A list of URLs, each with its values for the `other` columns.
    pub fn of_table(
        other: &[&str],
        rows: impl IntoIterator<Item = (String, Vec<serde_json::Value>)>,
    ) -> List {
        let mut list_rows = Vec::new();
        for (url, mut cells) in rows {
            cells.insert(0, url.as_str().into());
            list_rows.push(ListRow::new(0, &url, Some(to_json(&cells))));
        }
        let columns = ["url"]
            .iter()
            .chain(other)
            .map(|name| name.to_string())
            .collect();
        List::of_rows(list_rows, columns)
    }

    fn of_sitemap(pages: Vec<SitemapPage>) -> List {
        let rows = pages
            .into_iter()
            .map(|page| (page.url, vec![page.lastmod.into()]));
        let mut list = List::of_table(&["lastmod"], rows);
        list.layout.format = FileFormat::Sitemap;
        list.layout.source = "its pages in order".into();
        list
    }

    fn of_rows(mut rows: Vec<ListRow>, columns: Vec<String>) -> List {
        let mut digest = Sha256::new_with_prefix(to_json(&columns));
        for (line, row) in (1..).zip(&mut rows) {
            row.line = line;
            digest.update(to_json(&(&row.url, &row.cells)));
        }
        List {
            source: Source::Rows(rows),
            layout: Layout {
                columns,
                ..Layout::default()
            },
            name: "the list".into(),
            fingerprint: hex::encode(digest.finalize()),
            path: None,
            _copy: None,
        }
    }

    fn inspect(given: &Path, name: String, options: &ReadOptions) -> Result<List> {
        let mut copy = if given == "-" {
            Some(copy_to_file(io::stdin().lock())?)
        } else if given.is_dir() {
            return Err(Fault::Folder);
        } else if given.is_file() {
            None
        } else {
            Some(copy_to_file(File::open(given)?)?)
        };
        let path = copy.as_ref().map_or(given, NamedTempFile::path);
        if let Some(pages) = sitemap::pages(path)? {
            return Ok(List {
                name,
                path: given.canonicalize().ok(),
                ..List::of_sitemap(pages)
            });
        }
        let mut inner_name = given.to_owned();
        if gzip::is_packed(path)? {
            copy = Some(copy_to_file(gzip::unpacked(path)?)?);
            inner_name.set_extension("");
        }
        let path = copy.as_ref().map_or(given, NamedTempFile::path);
        if path.metadata()?.len() > LARGEST_FILE {
            return Err(Fault::FileTooLarge);
        }
        let text = Text::open(path)?;
        let digest = text.digest.clone();
        let extension = inner_name
            .extension()
            .map(|extension| extension.to_string_lossy().to_lowercase());
        let (source, layout) = if text.starts_with(b"PK\x03\x04") {
            (Source::Sheet(path.into()), sheet::layout(path, options)?)
        } else if text.starts_with(b"SQLite format") {
            return Err(Fault::Database);
        } else if text.starts_with(b"\xd0\xcf\x11\xe0") {
            return Err(Fault::OldExcel);
        } else if let Some(layout) = json_lines::layout(&text, options, extension.as_deref())? {
            (Source::JsonLines(text), layout)
        } else {
            let layout = separator::layout(&text, options, extension.as_deref())?;
            (Source::Delimited(text), layout)
        };
        let fingerprint = format!("{digest}{}", to_json(&layout));
        Ok(List {
            source,
            layout,
            name,
            fingerprint,
            path: given.canonicalize().ok(),
            _copy: copy,
        })
    }

    pub(super) fn error(&self, fault: Fault) -> InputError {
        InputError {
            name: self.name.clone(),
            fault,
        }
    }

    /// How the file is read.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Streams every row, until `visit` fails. The layout that it returns has any columns that first appear late in a
    /// JSON Lines file.
    pub fn read<E: From<InputError>>(
        &self,
        mut visit: impl FnMut(ListRow) -> Result<(), E>,
    ) -> Result<Layout, E> {
        let mut number = 0;
        let mut visited = Ok(());
        let read = self.read_unnumbered(&mut |row| {
            number += 1;
            visited = visit(ListRow { number, ..row });
            if visited.is_ok() {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        visited?;
        Ok(read.map_err(|fault| self.error(fault))?)
    }

    fn read_unnumbered(&self, visit: Visit<'_, ListRow>) -> Result<Layout> {
        let mut layout = self.layout.clone();
        let mut visit_line = |line: Line| match line.into_row(&self.layout) {
            Some(row) => visit(row),
            None => ControlFlow::Continue(()),
        };
        match &self.source {
            Source::Delimited(text) => text.read(layout.separator, &mut visit_line)?,
            Source::Sheet(path) => sheet::read(path, &layout.source, &mut visit_line)?,
            Source::JsonLines(text) => json_lines::read(text, &mut layout, visit)?,
            Source::Rows(rows) => {
                for row in rows {
                    if visit(row.clone()).is_break() {
                        break;
                    }
                }
            }
        }
        Ok(layout)
    }
}

fn copy_to_file(source: impl Read) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new().map_err(Fault::CannotCopy)?;
    let mut limited = ShortLines::new(source).take(LARGEST_FILE + 1);
    io::copy(&mut limited, &mut file)
        .map_err(|cause| cause.downcast().unwrap_or_else(Fault::CannotCopy))?;
    Ok(file)
}
