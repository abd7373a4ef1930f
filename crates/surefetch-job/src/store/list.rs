//! Giving a job its list. Pages from earlier lists stay, so an edited list never buys one again.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use surefetch::{Client, PageKey, PageOptions, SANDBOX, Target, Tier, Variant};

use surefetch_page::Conversion;

use super::bodies::distinct;
use super::claim::PENDING;
use super::control::Control;
use super::db::{WithId, columns, values};
use super::handle::Store;
use super::tables::StoredRow;
use crate::crawl::Follow;
use crate::error::{Error, Result};
use crate::input::{Layout, List, ListRow, OptionColumns, RowOptions, check_repeats};
use crate::json::to_json;
use crate::model::demand::{Demand, Role};
use crate::model::requests::{Overrides, Requests, Sought};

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
    #[serde(default)]
    pub hosts: BTreeMap<String, Overrides>,
    #[serde(default)]
    pub row_options: RowOptions,
    #[serde(default)]
    pub follow: Option<Follow>,
    /// It has no input. Its rows are the pages that a server's callers have asked for.
    #[serde(default)]
    pub is_on_demand: bool,
    /// The input's rows. A crawl finds more.
    pub rows: u64,
    pub invalid: u64,
}

impl ListInfo {
    pub fn requests(&self) -> Requests {
        Requests::new(&self.options, &self.hosts)
    }

    pub(super) fn has_overrides(&self) -> bool {
        !self.hosts.is_empty() || !self.row_options.is_empty()
    }

    /// Whether both name the same pages in the same rows.
    pub(super) fn has_same_rows(&self, other: &ListInfo) -> bool {
        // Pages with a tier of their own are stored with how it stands to the list's.
        let may_change_tier = !self.has_overrides() && self.follow.is_none();
        self.fingerprint == other.fingerprint
            && self.source == other.source
            && Variant::of(&self.options) == Variant::of(&other.options)
            && (&self.hosts, &self.row_options, &self.follow)
                == (&other.hosts, &other.row_options, &other.follow)
            && (may_change_tier || self.options.tier() == other.options.tier())
    }
}

/// A row and, if it is valid, its page.
pub(crate) struct KeyedRow {
    pub row: StoredRow,
    pub page: Option<Sought>,
}

impl KeyedRow {
    pub fn new(row: ListRow, key_of: impl FnOnce(&Target) -> PageKey) -> KeyedRow {
        let page = row
            .target
            .as_ref()
            .map(|target| Sought::plain(key_of(target), target));
        let page = page.map_err(String::clone);
        KeyedRow::of(row, page)
    }

    /// The row with the page that its options and its host's make of it.
    pub fn with_options(row: ListRow, columns: &OptionColumns, requests: &Requests) -> KeyedRow {
        let page = row
            .target
            .as_ref()
            .map_err(String::clone)
            .and_then(|target| {
                let sought = requests.seek(target, columns.overrides(&row)?, Role::Record);
                sought.map_err(|error| error.explanation().to_string())
            });
        KeyedRow::of(row, page)
    }

    fn of(row: ListRow, page: Result<Sought, String>) -> KeyedRow {
        let stored = StoredRow {
            number: row.number,
            line: row.line,
            key: page.as_ref().ok().map(|page| page.key),
            url: row.url,
            cells: row.cells,
            problem: page.as_ref().err().cloned(),
            has_bad_option: row.target.is_ok() && page.is_err(),
            ..StoredRow::default()
        };
        KeyedRow {
            row: stored,
            page: page.ok(),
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
        own: Option<Overrides>,
        demand: Demand,
    }
}

impl NewPage {
    /// Rows that differ only in their tier share one page, at a tier that serves them all.
    fn serve_too(&mut self, other: Option<Tier>, list: &ListInfo) {
        let usual = list.options.tier();
        let tier = self
            .demand
            .own_tier
            .unwrap_or(usual)
            .with(other.unwrap_or(usual));
        self.demand.own_tier = (tier != usual).then_some(tier);
    }
}

columns! {
    struct ListedTier in "pages" {
        key: PageKey,
        own_tier: Option<Tier>,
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
        keyed: impl FnMut(ListRow) -> KeyedRow + Send,
    ) -> Result<ListInfo> {
        let mut info = ListInfo {
            fingerprint: list.fingerprint.clone(),
            path: list.path.clone(),
            ..wanted
        };
        self.under_lock(|store, control| {
            let stored = store.list()?;
            if stored.as_ref().is_some_and(|stored| stored.is_on_demand) {
                return Err(Error::OnDemand);
            }
            store.drop_the_dead(control);
            let starts_over = control.crawl.is_outdated && control.workers.is_empty();
            let same_rows = stored
                .as_ref()
                .filter(|stored| stored.has_same_rows(&info) && !starts_over);
            let has_same_tier =
                same_rows.is_some_and(|stored| stored.options.tier() == info.options.tier());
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
                    stored.as_ref().map(|stored| stored.source),
                    info.source,
                )?;
                control.has_had_overrides |= info.has_overrides();
                let variant = store.variant_for(&info)?;
                store.adopt(control, &info, variant)?;
                store.replace_rows(|store| {
                    store.read_rows(list, keyed, variant, &mut info)?;
                    if info.source != Source::Import {
                        check_repeats(list, &info.layout, &info.row_options)?;
                    }
                    if info.follow.is_some() || stored.is_some_and(|stored| stored.follow.is_some())
                    {
                        store.start_crawl_over(control, &info)?;
                    }
                    Ok(())
                })?;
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
        self.db.script("DROP INDEX IF EXISTS pages_pending; DELETE FROM list_rows; UPDATE pages SET copies = 0, depth = NULL WHERE copies > 0")?;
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
        keyed: impl FnMut(ListRow) -> KeyedRow + Send,
        variant: i64,
        info: &mut ListInfo,
    ) -> Result<()> {
        info.layout = std::thread::scope(|scope| {
            let (sender, batches) = mpsc::sync_channel(2);
            let reader = scope.spawn(move || read_in_batches(list, keyed, &sender));
            for batch in batches {
                info.rows += batch.len() as u64;
                info.invalid += batch.iter().filter(|keyed| keyed.page.is_none()).count() as u64;
                self.insert_rows(batch, variant, info)?;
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

    pub(super) fn insert_rows(
        &mut self,
        batch: Vec<KeyedRow>,
        variant: i64,
        list: &ListInfo,
    ) -> Result<()> {
        self.db.insert(batch.iter().map(|keyed| &keyed.row), "")?;
        let mut id = self.last_page()?;
        let mut pages = IndexMap::with_capacity(batch.len());
        for KeyedRow { row, page } in batch {
            let Some(Sought {
                key,
                host,
                own,
                demand,
            }) = page
            else {
                continue;
            };
            id += 1;
            let new = NewPage {
                id,
                key,
                host,
                url: row.url,
                variant,
                first_row: row.number,
                copies: 0,
                own,
                demand,
            };
            let page = pages.entry(key).or_insert(new);
            page.copies += 1;
            page.serve_too(demand.own_tier, list);
        }
        if !list.row_options.is_empty() {
            let listed: Vec<ListedTier> =
                self.db
                    .look_up_where("key", &distinct(pages.keys().copied()), "AND copies > 0")?;
            for earlier in listed {
                pages[&earlier.key].serve_too(earlier.own_tier, list);
            }
        }
        self.db.insert(
            pages.values(),
            "ON CONFLICT (key) DO UPDATE SET copies = pages.copies + excluded.copies,
             first_row = CASE WHEN pages.copies = 0 THEN excluded.first_row ELSE pages.first_row END,
             variant = excluded.variant, own = excluded.own, role = excluded.role, own_tier = excluded.own_tier, is_dormant = 0",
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
    pub(super) fn keep_practice_apart(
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

fn read_in_batches(
    list: &List,
    mut keyed: impl FnMut(ListRow) -> KeyedRow,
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
        batch.push(keyed(row));
        if batch.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            return Ok(());
        }
        bytes = 0;
        send(std::mem::take(&mut batch))
    })?;
    send(batch)?;
    Ok(layout)
}
