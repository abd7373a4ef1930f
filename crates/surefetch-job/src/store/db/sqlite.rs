//! A job in one SQLite file.
//!
//! While it runs, and after a crash, its newest pages are in the log beside it, `JOB-wal`. The file then bears the mark
//! `NEEDS_LOG`, and the log holds the change that takes this mark away. So whoever opens the two together sees a whole
//! job, and a file that was moved without its log is known and refused.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::types::Assign;
use rusqlite::{Connection, ErrorCode, OpenFlags, Statement};
use tempfile::TempDir;

use super::driver::{Access, Dialect, Driver, RawRow, Value, Visit};
use crate::error::{Error, Result};

/// "SFJB", which marks the file as a job.
const APPLICATION_ID: i64 = 0x5346_4A42;
/// "SFJW".
const NEEDS_LOG: i64 = 0x5346_4A57;
/// The log is copied into the file once it has this many pages. Each copy also rewrites a page of the index for every
/// host that is being served, and in a long job those lie far apart.
const LONGEST_LOG: i64 = 16_384;
/// A log file that has grown past this is cut back. It holds the longest log with room to spare, so its space is reused.
const KEPT_LOG_BYTES: i64 = 160 << 20;
const KEYS_PER_KIB: u64 = 22;
const SMALLEST_CACHE_KIB: u64 = 4 << 10;
const LARGEST_CACHE_KIB: u64 = 48 << 10;

/// Any failure rolls the whole transaction back. `OR FAIL` says so, and spares SQLite copying pages for each statement.
static DIALECT: Dialect = Dialect {
    now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    for_update: "",
    schema_words: &[
        ("{id}", "INTEGER PRIMARY KEY"),
        ("{bytes}", "BLOB"),
        ("{name}", "TEXT"),
        ("{clustered}", "WITHOUT ROWID"),
        ("{bodies_are_compressed}", ""),
    ],
    find_pending: "SELECT id, host, url, own, role, own_tier, checked_at, is_gone FROM pages
                   WHERE stage = 'pending' AND copies > 0 AND wave = ?1 AND host = ?2 ORDER BY checked_at, id LIMIT ?3",
    insert: |table, columns| {
        let params: Vec<_> = (1..=columns.len()).map(|number| format!("?{number}")).collect();
        format!("INSERT OR FAIL INTO {table} ({}) VALUES ({})", columns.join(", "), params.join(", "))
    },
    update: |table, columns| {
        let equations = equations(columns);
        format!("UPDATE OR FAIL {table} SET {} WHERE {}", equations[1..].join(", "), equations[0])
    },
    delete: |table, columns| format!("DELETE FROM {table} WHERE {}", equations(columns).join(" AND ")),
    is_any: "= ?1",
};

fn equations(columns: &[String]) -> Vec<String> {
    (1..)
        .zip(columns)
        .map(|(number, column)| format!("{column} = ?{number}"))
        .collect()
}

pub(crate) struct Sqlite {
    connection: Connection,
    path: PathBuf,
    lock: Option<RunLock>,
    had_log: bool,
    /// The file has been marked as needing its log.
    is_marked: bool,
    /// The folder of a copy, which goes when the connection has closed.
    _scratch: Option<TempDir>,
}

/// Keeps a second run out. The system drops it when the process dies.
struct RunLock {
    path: PathBuf,
    _file: File,
}

impl Drop for RunLock {
    fn drop(&mut self) {
        // A lock file that stays behind locks nothing.
        let _ = std::fs::remove_file(&self.path);
    }
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        if self.is_marked {
            // SQLite would not do this itself for a file that was renamed meanwhile. A log that stays loses nothing.
            self.roll_back();
            let _ = self.script("PRAGMA busy_timeout = 1000");
            let _ = self.copy_log("FULL");
            let _ = self.script("PRAGMA wal_checkpoint(TRUNCATE)");
        }
    }
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

impl Sqlite {
    /// Opens the file. One that is refused stays untouched. See [`Sqlite::set_up`].
    pub fn open(path: &Path) -> Result<Sqlite> {
        let mut sqlite = Sqlite::connect(path)?;
        sqlite.refuse_a_foreign_log()?;
        if sqlite.version()? == 0 {
            return Err(Error::EmptyJobFile(sqlite.path.clone()));
        }
        sqlite.finish_an_interrupted_copy()?;
        Ok(sqlite)
    }

    /// A run that was killed in [`Sqlite::copy_log`] has left a log that does not take the mark away. Closing would
    /// merge and remove that log, and the whole job would then be refused.
    fn finish_an_interrupted_copy(&mut self) -> Result<()> {
        let mut mark = None;
        self.query("PRAGMA application_id", &[], &mut |row| {
            mark = row.int(0)?;
            Ok(())
        })?;
        if mark == Some(NEEDS_LOG) && !self.is_run_elsewhere() {
            self.script(&format!("PRAGMA application_id = {APPLICATION_ID}"))?;
        }
        Ok(())
    }

    /// A file that does not need a log is whole. One beside it that says otherwise was left by another copy of the job,
    /// and SQLite would write it over this one.
    fn refuse_a_foreign_log(&self) -> Result<()> {
        if !self.had_log || self.is_run_elsewhere() {
            return Ok(());
        }
        let shared_state = |connection: &Connection, mark: i64| {
            let sql = "SELECT control FROM job, pragma_application_id, pragma_user_version WHERE user_version > 1 AND ?1 IN (0, application_id)";
            connection
                .query_row(sql, [mark], |row| row.get::<_, String>(0))
                .ok()
        };
        let Ok(uri) = url::Url::from_file_path(&self.path) else {
            return Ok(());
        };
        let alone = Connection::open_with_flags(
            format!("{uri}?immutable=1"),
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
        );
        let Some(whole) = alone
            .ok()
            .and_then(|alone| shared_state(&alone, APPLICATION_ID))
        else {
            return Ok(());
        };
        // A run that has begun meanwhile has a log of its own.
        if shared_state(&self.connection, 0) == Some(whole) || self.is_run_elsewhere() {
            return Ok(());
        }
        self.connection
            .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
            .map_err(|cause| failed(&self.path, cause))?;
        Err(Error::ForeignLog(beside(&self.path, "-wal")))
    }

    fn connect(path: &Path) -> Result<Sqlite> {
        if !path.is_file() {
            return Err(Error::NoJobFile(path.into()));
        }
        // An absolute path is never taken for `:memory:` or a URI.
        let real = path.canonicalize()?;
        let had_log = beside(&real, "-wal")
            .metadata()
            .is_ok_and(|log| log.len() > 0);
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection =
            Connection::open_with_flags(&real, flags).map_err(|cause| failed(path, cause))?;
        Ok(Sqlite {
            connection,
            path: real,
            lock: None,
            had_log,
            is_marked: false,
            _scratch: None,
        })
    }

    /// Makes a job where there is none. It appears whole, so an empty file is never a job that was just begun.
    pub fn create(path: &Path, fill: impl FnOnce(Sqlite) -> Result<()>) -> Result<()> {
        let log = beside(path, "-wal");
        if log.metadata().is_ok_and(|log| log.len() > 0) && !path.exists() {
            return Err(Error::LogWithoutJob(log));
        }
        let absolute = std::path::absolute(path)?;
        let draft = tempfile::Builder::new()
            .prefix(".surefetch-")
            .make_in(absolute.parent().unwrap_or(&absolute), |draft| {
                File::create_new(draft)
            })
            .map_err(|_| Error::CannotOpen(path.into()))?;
        let mut sqlite = Sqlite::connect(draft.path())?;
        sqlite.script("PRAGMA page_size = 8192; PRAGMA journal_mode = OFF")?;
        fill(sqlite)?;
        match draft.persist_noclobber(path) {
            Err(failure) if !path.exists() => Err(failure.error.into()),
            _ => Ok(()),
        }
    }

    /// Copies the log into the file, and leaves the file marked.
    fn copy_log(&mut self, mode: &str) -> Result<()> {
        self.script(&format!("PRAGMA application_id = {NEEDS_LOG}"))?;
        let copied = self.script(&format!("PRAGMA wal_checkpoint({mode})"));
        self.script(&format!("PRAGMA application_id = {APPLICATION_ID}"))?;
        copied
    }

    /// Makes the connection ready for use, and takes the lock unless it is for reading.
    pub fn set_up(&mut self, access: Access) -> Result<()> {
        if access != Access::Read {
            self.lock = Some(self.take_lock()?);
        }
        self.connection.set_prepared_statement_cache_capacity(48);
        self.connection
            .busy_timeout(Duration::from_secs(30))
            .map_err(|cause| failed(&self.path, cause))?;
        // Otherwise a statement with a LIMIT is planned again for each value that is bound to it.
        self.connection
            .set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)
            .map_err(|cause| failed(&self.path, cause))?;
        // FULL syncs the log at every commit: "sending" must be on disk before the request leaves.
        self.script(&format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             PRAGMA cache_size = -4096; PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {KEPT_LOG_BYTES};",
        ))
    }

    /// A copy in the temporary folder, which may be changed.
    pub fn scratch_copy(&mut self) -> Result<Sqlite> {
        let scratch = tempfile::tempdir()?;
        let path = scratch.path().join("job");
        self.query(
            "VACUUM INTO ?1",
            &[Value::from(&*path.to_string_lossy())],
            &mut |_| Ok(()),
        )?;
        let mut copy = Sqlite::open(&path)?;
        copy.script("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
        copy._scratch = Some(scratch);
        Ok(copy)
    }

    fn lock_path(&self) -> PathBuf {
        beside(&self.path, "-lock")
    }

    fn take_lock(&self) -> Result<RunLock> {
        let path = self.lock_path();
        let file = File::create(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(RunLock { path, _file: file }),
            Err(TryLockError::WouldBlock) => Err(Error::InUse(self.path.clone())),
            Err(TryLockError::Error(cause)) => Err(cause.into()),
        }
    }

    fn run<'a>(
        &self,
        sql: &str,
        each: impl IntoIterator<Item = &'a [Value<'a>]>,
        visit: Visit<'_>,
    ) -> Result<()> {
        let failed = |cause| failed(&self.path, cause);
        let mut statement = self.connection.prepare_cached(sql).map_err(failed)?;
        let order = parameter_order(&statement);
        for params in each {
            let in_order = rusqlite::params_from_iter(order.iter().map(|&at| &params[at]));
            let mut rows = statement.query(in_order).map_err(failed)?;
            while let Some(row) = rows.next().map_err(failed)? {
                visit(row)?;
            }
        }
        Ok(())
    }
}

/// To SQLite `$2` is a name, and it numbers names as they first appear. This gives each one's place among our values.
fn parameter_order(statement: &Statement<'_>) -> Vec<usize> {
    let place = |index| {
        let name = statement
            .parameter_name(index)
            .expect("our parameters have numbers");
        name[1..]
            .parse::<usize>()
            .expect("our parameters have numbers")
            - 1
    };
    (1..=statement.parameter_count()).map(place).collect()
}

impl Driver for Sqlite {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn is_shared(&self) -> bool {
        false
    }

    fn is_run_elsewhere(&self) -> bool {
        self.lock.is_none()
            && File::open(self.lock_path()).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    /// Keys are hashes, so lookups are several times faster while their index fits in the cache.
    fn expect_lookups(&mut self, count: u64) -> Result<()> {
        let kibibytes = (count / KEYS_PER_KIB).clamp(SMALLEST_CACHE_KIB, LARGEST_CACHE_KIB);
        // A cache cannot shrink while it holds changed pages.
        self.connection
            .cache_flush()
            .map_err(|cause| failed(&self.path, cause))?;
        self.script(&format!("PRAGMA cache_size = -{kibibytes}"))
    }

    fn version(&mut self) -> Result<u64> {
        let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                   FROM pragma_application_id, pragma_user_version";
        match self
            .connection
            .query_row(sql, [], |row| <(i64, i64, i64)>::try_from(row))
        {
            Ok((NEEDS_LOG, ..)) if !self.had_log => {
                Err(Error::LogIsMissing(beside(&self.path, "-wal")))
            }
            Ok((APPLICATION_ID | NEEDS_LOG, version @ 1.., _)) => Ok(version as u64),
            // SQLite takes a file of one byte for an empty database.
            Ok((0, 0, 0)) if self.path.metadata()?.len() != 1 => Ok(0),
            Err(cause) if cause.sqlite_error_code() != Some(ErrorCode::NotADatabase) => {
                Err(failed(&self.path, cause))
            }
            _ => Err(Error::NotAJob(self.path.clone())),
        }
    }

    fn set_version(&mut self, version: u64) -> Result<()> {
        self.script(&format!(
            "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {version}"
        ))
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.connection
            .execute_batch(sql)
            .map_err(|cause| failed(&self.path, cause))
    }

    fn query(&mut self, sql: &str, params: &[Value<'_>], visit: Visit<'_>) -> Result<()> {
        self.run(sql, [params], visit)
    }

    fn batch(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        width: usize,
        visit: Visit<'_>,
    ) -> Result<()> {
        if !self.connection.is_autocommit() {
            return self.run(sql, params.chunks(width), visit);
        }
        // Outside a transaction, each statement would lock and unlock the file by itself.
        let failed = |cause| failed(&self.path, cause);
        let transaction = self.connection.unchecked_transaction().map_err(failed)?;
        self.run(sql, params.chunks(width), visit)?;
        transaction.commit().map_err(failed)
    }

    fn begin(&mut self) -> Result<()> {
        if !self.connection.is_autocommit() {
            return Ok(());
        }
        self.query("BEGIN IMMEDIATE", &[], &mut |_| Ok(()))
    }

    fn commit(&mut self) -> Result<()> {
        self.query("COMMIT", &[], &mut |_| Ok(()))?;
        if !self.is_marked {
            return Ok(());
        }
        let mut uncopied = 0;
        self.query("PRAGMA wal_checkpoint(NOOP)", &[], &mut |row| {
            uncopied = row.int(1)?.unwrap_or(0) - row.int(2)?.unwrap_or(0);
            Ok(())
        })?;
        if uncopied >= LONGEST_LOG {
            // The commit stands either way, and the next one tries again.
            let _ = self.copy_log("PASSIVE");
        }
        Ok(())
    }

    fn start_writing(&mut self) -> Result<()> {
        self.copy_log("FULL")?;
        self.is_marked = true;
        Ok(())
    }

    fn roll_back(&mut self) {
        let _ = self.script("ROLLBACK");
    }
}

impl rusqlite::ToSql for Value<'_> {
    fn to_sql(&self, assign: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Value::Int(int) => int.to_sql(assign),
            Value::Text(text) => text.as_deref().to_sql(assign),
            Value::Blob(bytes) => bytes.to_sql(assign),
        }
    }
}

impl RawRow for rusqlite::Row<'_> {
    fn int(&self, column: usize) -> Result<Option<i64>> {
        self.get_ref(column)
            .map_err(Error::damaged)?
            .as_i64_or_null()
            .map_err(Error::damaged)
    }

    fn text(&self, column: usize) -> Result<Option<&str>> {
        self.get_ref(column)
            .map_err(Error::damaged)?
            .as_str_or_null()
            .map_err(Error::damaged)
    }

    fn blob(&self, column: usize) -> Result<Option<&[u8]>> {
        self.get_ref(column)
            .map_err(Error::damaged)?
            .as_blob_or_null()
            .map_err(Error::damaged)
    }
}

fn failed(path: &Path, source: rusqlite::Error) -> Error {
    match source.sqlite_error_code() {
        Some(ErrorCode::CannotOpen) => Error::CannotOpen(path.into()),
        _ => Error::Sqlite {
            path: path.into(),
            source,
        },
    }
}
