//! Giving a job its list. Pages from earlier lists stay, so an edited list never buys one again.

use std::io;
use std::path::PathBuf;
use std::sync::mpsc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use surefetch::{Client, PageKey, PageOptions, SANDBOX, Target, Variant};

use surefetch_page::Conversion;

use super::claim::PENDING;
use super::control::Control;
use super::db::{WithId, columns, values};
use super::handle::Store;
use super::tables::StoredRow;
use crate::error::{Error, Result};
use crate::input::{Layout, List, ListRow};
use crate::json::to_json;

const BATCH_ROWS: usize = 2048;
const BATCH_BYTES: usize = 2 << 20;
/// The variant of results that were bought elsewhere.
pub(super) const IMPORTED: i64 = 0;

/// Where a list's pages come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Source {
    #[default]
    Providers,
    Sandbox,
    /// They were bought elsewhere, as by Batch or Crawl, and are only downloaded.
    Import,
}

impl Source {
    pub fn of(client: &Client) -> Source {
        if client.uses_sandbox() {
            Source::Sandbox
        } else {
            Source::Providers
        }
    }
}

/// What is known about a job's current list.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ListInfo {
    pub fingerprint: String,
    pub path: Option<PathBuf>,
    pub layout: Layout,
    pub options: PageOptions,
    pub source: Source,
    pub selectors: Vec<String>,
    #[serde(default)]
    pub each: Option<String>,
    /// What its pages are turned into when they are written.
    #[serde(default)]
    pub conversion: Option<Conversion>,
    pub rows: u64,
    pub invalid: u64,
}

/// A row and, if it is valid, its page's host.
pub(super) struct KeyedRow {
    row: StoredRow,
    host: Option<String>,
}

impl KeyedRow {
    pub fn new(row: ListRow, key_of: impl FnOnce(&Target) -> PageKey) -> KeyedRow {
        let ListRow {
            number,
            line,
            url,
            target,
            cells,
        } = row;
        let key = target.as_ref().ok().map(key_of);
        let host = target.as_ref().ok().map(|target| target.host().to_owned());
        KeyedRow {
            row: StoredRow {
                number,
                line,
                key,
                url,
                cells,
                problem: target.err(),
            },
            host,
        }
    }
}

columns! {
    struct NewPage in "pages" {
        id: i64,
        key: PageKey,
        host: String,
        url: String,
        variant: i64,
        first_row: u64,
        copies: u64,
    }
}

columns! {
    struct VariantRow in "variants" {
        id: i64,
        options: String,
    }
}

impl Store {
    pub fn list(&mut self) -> Result<Option<ListInfo>> {
        match self.db.one::<Option<String>>("SELECT list FROM job", &[])? {
            Some(json) => Ok(Some(serde_json::from_str(&json)?)),
            None => Ok(None),
        }
    }

    pub(super) fn save_list(&mut self, info: &ListInfo) -> Result<()> {
        self.db
            .execute("UPDATE job SET list = $1", values![&*to_json(info)])
    }

    /// Makes this the job's list, in one transaction. `wanted` gives its options, source and selectors.
    pub fn load(
        &mut self,
        list: &List,
        wanted: ListInfo,
        key_of: impl FnMut(&Target) -> PageKey + Send,
    ) -> Result<ListInfo> {
        let mut info = ListInfo {
            fingerprint: list.fingerprint.clone(),
            path: list.path.clone(),
            ..wanted
        };
        self.under_lock(|store, control| {
            let stored = store.list()?;
            let same_rows = stored
                .as_ref()
                .filter(|stored| has_same_rows(stored, &info));
            let has_same_tier =
                same_rows.is_some_and(|stored| stored.options.tier() == info.options.tier());
            store.drop_the_dead(control);
            if !has_same_tier && !control.workers.is_empty() {
                return Err(Error::OtherListIsRunning);
            }
            if stored.as_ref().is_some_and(|stored| {
                stored.selectors != info.selectors || stored.each != info.each
            }) {
                store.db.execute(
                    "UPDATE pages SET lacks_field = 0 WHERE lacks_field = 1",
                    &[],
                )?;
                control.knows_missing_fields = false;
            }
            if let Some(stored) = same_rows {
                info.layout = stored.layout.clone();
                info.rows = stored.rows;
                info.invalid = stored.invalid;
            } else {
                store.release_absent_workers(control)?;
                store.keep_practice_apart(
                    control,
                    stored.map(|stored| stored.source),
                    info.source,
                )?;
                let variant = store.variant_for(&info)?;
                store.adopt(control, &info, variant)?;
                store.replace_rows(|store| store.read_rows(list, key_of, variant, &mut info))?;
            }
            store.save_list(&info)
        })?;
        Ok(info)
    }

    /// Empties the list, and has `insert` fill it again.
    pub(super) fn replace_rows(
        &mut self,
        insert: impl FnOnce(&mut Store) -> Result<()>,
    ) -> Result<()> {
        self.db.expect_lookups(u64::MAX)?;
        // Building this index afterwards is faster than keeping it up row by row.
        self.db.script("DROP INDEX IF EXISTS pages_pending; DELETE FROM list_rows; UPDATE pages SET copies = 0 WHERE copies > 0")?;
        insert(self)?;
        self.db.expect_lookups(0)?;
        self.db.script(&format!(
            "CREATE INDEX pages_pending ON pages (wave, host, checked_at, id) WHERE {PENDING}"
        ))
    }

    /// The file is read and keyed on a thread of its own, while this one stores it.
    fn read_rows(
        &mut self,
        list: &List,
        key_of: impl FnMut(&Target) -> PageKey + Send,
        variant: i64,
        info: &mut ListInfo,
    ) -> Result<()> {
        info.layout = std::thread::scope(|scope| {
            let (sender, batches) = mpsc::sync_channel(2);
            let reader = scope.spawn(move || read_in_batches(list, key_of, &sender));
            for batch in batches {
                info.rows += batch.len() as u64;
                info.invalid += batch.iter().filter(|keyed| keyed.host.is_none()).count() as u64;
                self.insert_rows(batch, variant)?;
            }
            reader
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        if info.rows == 0 {
            return Err(Error::EmptyList);
        }
        Ok(())
    }

    pub(super) fn insert_rows(&mut self, batch: Vec<KeyedRow>, variant: i64) -> Result<()> {
        self.db.insert(batch.iter().map(|keyed| &keyed.row), "")?;
        let mut id = self
            .db
            .one::<Option<i64>>("SELECT max(id) FROM pages", &[])?
            .unwrap_or(0);
        let mut pages = IndexMap::with_capacity(batch.len());
        for KeyedRow { row, host } in batch {
            let (Some(key), Some(host)) = (row.key, host) else {
                continue;
            };
            id += 1;
            let page = NewPage {
                id,
                key,
                host,
                url: row.url,
                variant,
                first_row: row.number,
                copies: 0,
            };
            pages.entry(key).or_insert(page).copies += 1;
        }
        self.db.insert(
            pages.values(),
            "ON CONFLICT (key) DO UPDATE SET copies = pages.copies + excluded.copies,
                 first_row = CASE WHEN pages.copies = 0 THEN excluded.first_row ELSE pages.first_row END",
        )
    }

    pub(super) fn variants(&mut self) -> Result<Vec<WithId<PageOptions>>> {
        let mut variants = Vec::new();
        for VariantRow { id, options } in self.db.select("", &[])? {
            variants.push(WithId {
                id,
                row: serde_json::from_str(&options)?,
            });
        }
        Ok(variants)
    }

    pub(super) fn find_variant(&mut self, options: &PageOptions) -> Result<Option<i64>> {
        let wanted = Variant::of(options);
        Ok(self
            .variants()?
            .into_iter()
            .find(|stored| Variant::of(&stored.row) == wanted)
            .map(|stored| stored.id))
    }

    /// Whether the list has a page on this host or one of its subdomains.
    pub fn has_host(&mut self, domain: &str) -> Result<bool> {
        let subdomains = format!(".{domain}");
        self.db.exists("pages WHERE copies > 0 AND (host = $1 OR substr(host, length(host) - length($2) + 1) = $2)", values![domain, &*subdomains])
    }

    /// The id of the list's content options, which are added if they are new.
    pub(super) fn variant_for(&mut self, info: &ListInfo) -> Result<i64> {
        if info.source == Source::Import {
            return Ok(IMPORTED);
        }
        if let Some(id) = self.find_variant(&info.options)? {
            return Ok(id);
        }
        let id = self.db.one::<i64>("SELECT count(*) FROM variants", &[])? + 1;
        self.db.insert(
            [&VariantRow {
                id,
                options: to_json(&info.options),
            }],
            "",
        )?;
        Ok(id)
    }

    /// Simulated charges must never be added to real ones, nor simulated pages serve a real run.
    fn keep_practice_apart(
        &mut self,
        control: &mut Control,
        before: Option<Source>,
        now: Source,
    ) -> Result<()> {
        let was_practice = before == Some(Source::Sandbox);
        let is_practice = now == Source::Sandbox;
        if is_practice && !was_practice && self.db.exists("attempts", &[])? {
            return Err(Error::HasRealPages);
        }
        if was_practice && !is_practice {
            self.forget_sandbox(control)?;
        }
        Ok(())
    }

    /// Attempts at real providers stay, where the sandbox was only one of several.
    fn forget_sandbox(&mut self, control: &mut Control) -> Result<()> {
        let pages: Vec<i64> = self.db.all(
            "SELECT DISTINCT page FROM attempts WHERE provider = $1",
            values![SANDBOX],
        )?;
        self.db
            .execute("DELETE FROM attempts WHERE provider = $1", values![SANDBOX])?;
        self.forget_what_is_kept(control)?;
        self.db.execute("DELETE FROM bodies WHERE id IN (SELECT id FROM bodies EXCEPT SELECT body FROM attempts)", &[])?;
        for chunk in pages.chunks(BATCH_ROWS) {
            self.sum_up(chunk.to_vec())?;
        }
        if !self.db.exists("attempts", &[])? {
            self.db.execute("DELETE FROM runs", &[])?;
            control.run = 0;
        }
        self.db.execute("DELETE FROM hosts", &[])?;
        control.books = Default::default();
        self.recount_books(control)
    }
}

fn has_same_rows(stored: &ListInfo, wanted: &ListInfo) -> bool {
    stored.fingerprint == wanted.fingerprint
        && stored.source == wanted.source
        && Variant::of(&stored.options) == Variant::of(&wanted.options)
}

fn read_in_batches(
    list: &List,
    mut key_of: impl FnMut(&Target) -> PageKey,
    sender: &mpsc::SyncSender<Vec<KeyedRow>>,
) -> Result<Layout> {
    // The store stops taking rows only when it has failed, and its error is the one that is shown.
    let send = |batch| {
        sender
            .send(batch)
            .map_err(|_| Error::Write(io::ErrorKind::BrokenPipe.into()))
    };
    let mut batch = Vec::new();
    let mut bytes = 0;
    let layout = list.read(|row| {
        bytes += row.url.len() + row.cells.as_ref().map_or(0, String::len);
        batch.push(KeyedRow::new(row, &mut key_of));
        if batch.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            return Ok(());
        }
        bytes = 0;
        send(std::mem::take(&mut batch))
    })?;
    send(batch)?;
    Ok(layout)
}
