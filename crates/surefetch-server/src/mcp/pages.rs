//! The pages that `fetch` and `extract` have bought, kept for `read_page`.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use surefetch::Body;
use surefetch_page::{Conversion, Reading};

use super::error::{Result, ToolError};
use crate::bought::{MOST_KEPT_BYTES, SMALLEST_SHARE};
use crate::stash::Stashed;

#[derive(Clone)]
pub(super) struct Fetched {
    pub url: String,
    pub final_url: Option<String>,
    pub body: Body,
    /// How its HTML is shown.
    pub conversion: Option<Conversion>,
}

impl Fetched {
    pub fn reading(&self) -> Reading<'_> {
        Reading::new(&self.url, &self.body).found_at(self.final_url.as_deref())
    }
}

/// A page without its bytes, and where those are.
#[derive(Clone)]
struct Entry {
    page: Fetched,
    bytes: Stashed,
}

impl Entry {
    fn share(&self) -> u64 {
        SMALLEST_SHARE.max(self.bytes.size() as u64)
    }
}

#[derive(Default)]
struct Stored {
    by_number: BTreeMap<u64, Entry>,
    count: u64,
    bytes: u64,
}

#[derive(Default)]
pub(super) struct Pages(Mutex<Stored>);

impl Pages {
    /// Returns the page's id.
    pub fn keep(&self, mut page: Fetched, bytes: Stashed) -> String {
        page.body.bytes = Default::default();
        let entry = Entry { page, bytes };
        let stored = &mut *self.0.lock();
        stored.count += 1;
        stored.bytes += entry.share();
        stored.by_number.insert(stored.count, entry);
        while stored.bytes > MOST_KEPT_BYTES
            && let Some((_, oldest)) = stored.by_number.pop_first()
        {
            stored.bytes -= oldest.share();
        }
        format!("page-{}", stored.count)
    }

    pub fn get(&self, id: &str) -> Result<Fetched> {
        let number = id
            .strip_prefix("page-")
            .and_then(|number| number.parse().ok());
        let entry = number.and_then(|number| self.0.lock().by_number.get(&number).cloned());
        let Entry { mut page, bytes } = entry.ok_or(ToolError::UnknownPage)?;
        page.body.bytes = bytes.read().map_err(surefetch_job::Error::from)?;
        Ok(page)
    }
}
