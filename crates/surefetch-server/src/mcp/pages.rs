//! The pages that `fetch` and `extract` have bought, kept for `read_page`.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use surefetch::Body;

use super::error::{Result, ToolError};

#[derive(Clone)]
pub(super) struct Fetched {
    pub url: String,
    pub body: Body,
    /// HTML is shown as Markdown.
    pub as_markdown: bool,
    /// An extraction's data, which is shown in place of the answer that holds it.
    pub extracted: Option<Arc<str>>,
}

/// A page without its bytes, and where those are in the file.
struct Entry {
    page: Fetched,
    start: u64,
    size: usize,
}

struct Stored {
    /// It has no name, so the system removes it when the process ends.
    file: File,
    entries: Vec<Entry>,
}

pub(super) struct Pages(Mutex<Stored>);

impl Pages {
    pub fn new() -> io::Result<Pages> {
        Ok(Pages(Mutex::new(Stored {
            file: tempfile::tempfile()?,
            entries: Vec::new(),
        })))
    }

    /// Returns the page's id.
    pub fn keep(&self, page: &Fetched) -> io::Result<String> {
        let mut stored = self.0.lock();
        let start = stored.file.seek(SeekFrom::End(0))?;
        stored.file.write_all(&page.body.bytes)?;
        let mut entry = Entry {
            page: page.clone(),
            start,
            size: page.body.bytes.len(),
        };
        entry.page.body.bytes = Bytes::new();
        stored.entries.push(entry);
        Ok(format!("page-{}", stored.entries.len()))
    }

    pub fn get(&self, id: &str) -> Result<Fetched> {
        let Stored { file, entries } = &mut *self.0.lock();
        let entry = index_of(id)
            .and_then(|index| entries.get(index))
            .ok_or(ToolError::UnknownPage)?;
        let mut page = entry.page.clone();
        page.body.bytes = read_entry(file, entry).map_err(surefetch_job::Error::from)?;
        Ok(page)
    }
}

fn index_of(id: &str) -> Option<usize> {
    let number: usize = id.strip_prefix("page-")?.parse().ok()?;
    number.checked_sub(1)
}

fn read_entry(file: &mut File, entry: &Entry) -> io::Result<Bytes> {
    let mut bytes = vec![0; entry.size];
    file.seek(SeekFrom::Start(entry.start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes.into())
}
