//! Giving a job its list. Pages from earlier lists stay, so an edited list never buys one again.

use std::path::PathBuf;
use std::sync::mpsc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use surefetch::{PageOptions, SANDBOX};

use super::db::values;
use super::{Shared, Store};
use crate::{Error, Layout, ListRow, Result, from_json, to_json};

const BATCH_ROWS: usize = 2048;
const BATCH_BYTES: usize = 2 << 20;

/// What is known about a job's current list.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ListInfo {
    pub fingerprint: String,
    pub path: Option<PathBuf>,
    pub layout: Layout,
    pub options: PageOptions,
    /// The pages come from the sandbox.
    pub made_up: bool,
    pub selectors: Vec<String>,
    pub rows: u64,
    pub invalid: u64,
}

/// A row and, if it is valid, the key of its page.
pub(crate) type Keyed = (ListRow, Option<[u8; 16]>);

impl Store {
    pub fn list(&mut self) -> Result<Option<ListInfo>> {
        Ok(self
            .collect("SELECT list FROM job", &[], |row| {
                row.text(0).map(from_json).transpose()
            })?
            .pop()
            .flatten())
    }

    pub fn save_list(&mut self, info: &ListInfo) -> Result<()> {
        self.db
            .execute("UPDATE job SET list = $1", &values![to_json(info)])
    }

    /// Replaces the list in one transaction, unless it is the one already there. `read` runs on a thread of its own.
    pub fn add(
        &mut self,
        mut info: ListInfo,
        read: impl FnOnce(&mut dyn FnMut(Keyed) -> Result<()>) -> Result<Layout> + Send,
    ) -> Result<ListInfo> {
        self.transaction(|store| {
            let mut shared = store.lock_patiently()?;
            if let Some(same) = store.list()?.filter(|stored| stored.fingerprint == info.fingerprint) {
                let info = ListInfo { path: info.path, selectors: info.selectors, ..same };
                return store.save_list(&info).map(|()| info);
            }
            store.drop_the_dead(&mut shared);
            if !shared.workers.is_empty() {
                return Err(Error::OtherListIsRunning);
            }
            store.keep_practice_apart(&mut shared, info.made_up)?;
            store.db.expect_lookups(u64::MAX)?;
            // Building this index afterwards is faster than keeping it up row by row.
            store.db.execute("DROP INDEX IF EXISTS pages_pending /*whole list*/", &[])?;
            store.db.execute("DELETE FROM list_rows /*whole list*/", &[])?;
            store.db.execute("UPDATE pages SET copies = 0 WHERE copies > 0 /*whole list*/", &[])?;
            info.layout = std::thread::scope(|scope| {
                let (sender, batches) = mpsc::sync_channel(2);
                let reader = scope.spawn(move || in_batches(read, &sender));
                for batch in batches {
                    info.rows += batch.len() as u64;
                    info.invalid += batch.iter().filter(|(_, key)| key.is_none()).count() as u64;
                    store.insert(&batch)?;
                }
                reader.join().expect("reading a list does not panic")
            })?;
            if info.rows == 0 {
                return Err(Error::EmptyList);
            }
            store.db.expect_lookups(0)?;
            let index = "CREATE INDEX pages_pending ON pages (host, id) WHERE state = 'pending' AND copies > 0 /*whole list*/";
            store.db.execute(index, &[])?;
            store.save_list(&info).map(|()| info)
        })
    }

    /// Made-up charges must never be added to real ones, nor made-up pages replace real results.
    fn keep_practice_apart(&mut self, shared: &mut Shared, made_up: bool) -> Result<()> {
        match self.list()?.map(|before| before.made_up) {
            Some(false) if made_up && !shared.books.spend().is_empty() => Err(Error::HasRealPages),
            Some(true) if !made_up => {
                let mut books = serde_json::json!(shared.books);
                books.as_object_mut().map(|books| books.remove(SANDBOX));
                shared.books = from_json(&books.to_string())?;
                self.db.execute(
                    "DELETE FROM tries WHERE provider = $1 /*whole list*/",
                    &values![SANDBOX],
                )?;
                self.save(shared)
            }
            _ => Ok(()),
        }
    }

    fn insert(&mut self, batch: &[Keyed]) -> Result<()> {
        let (mut rows, mut pages) = (
            Vec::with_capacity(batch.len()),
            IndexMap::with_capacity(batch.len()),
        );
        for (row, key) in batch {
            let (key, problem) = (
                key.as_ref().map(|key| &key[..]),
                row.target.as_ref().err().map(String::as_str),
            );
            rows.push(values![
                row.number,
                row.line,
                key,
                row.url.as_str(),
                row.cells.as_deref(),
                problem
            ]);
            if let (Some(key), Ok(url)) = (key, &row.target) {
                pages.entry(key).or_insert((url.host(), row, 0u64)).2 += 1;
            }
        }
        self.db.execute_batch(
            "INSERT INTO list_rows SELECT $1, $2, $3, $4, $5, $6 /*batch*/",
            &rows,
        )?;
        let pages = pages.into_iter().map(|(key, (host, row, copies))| {
            values![key, host, row.url.as_str(), row.number, copies]
        });
        self.db.execute_batch(
            "INSERT INTO pages (key, host, url, first_row, copies) SELECT $1, $2, $3, $4, $5 /*batch*/ WHERE true
             ON CONFLICT (key) DO UPDATE SET copies = pages.copies + excluded.copies,
                 first_row = CASE WHEN pages.copies = 0 THEN excluded.first_row ELSE pages.first_row END",
            &pages.collect::<Vec<_>>(),
        )
    }
}

fn in_batches(
    read: impl FnOnce(&mut dyn FnMut(Keyed) -> Result<()>) -> Result<Layout>,
    sender: &mpsc::SyncSender<Vec<Keyed>>,
) -> Result<Layout> {
    let send = |batch| {
        sender
            .send(batch)
            .map_err(|_| Error::Write(std::io::ErrorKind::BrokenPipe.into()))
    };
    let (mut batch, mut bytes) = (Vec::new(), 0);
    let layout = read(&mut |keyed| {
        bytes += keyed.0.url.len() + keyed.0.cells.as_ref().map_or(0, String::len);
        batch.push(keyed);
        if batch.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            return Ok(());
        }
        bytes = 0;
        send(std::mem::take(&mut batch))
    })?;
    send(batch).map(|()| layout)
}
