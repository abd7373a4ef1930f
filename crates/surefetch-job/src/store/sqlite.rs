//! A job in one SQLite file.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::Assign;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::db::{Db, Dialect, Row, Value, Visit};
use super::{Access, migrations};
use crate::{Error, Result};

/// "SFJB", which marks the file as a job.
const APPLICATION_ID: i64 = 0x5346_4A42;
const KEYS_PER_KIB: u64 = 22;
/// The smallest and the largest page cache.
const CACHE_KIB: (u64, u64) = (4 << 10, 48 << 10);
const PEEK: &str = "SELECT shared, CAST(unixepoch('subsec') * 1000 AS INTEGER) FROM job";

static DIALECT: Dialect = Dialect {
    begin: "BEGIN IMMEDIATE",
    lock: PEEK,
    peek: PEEK,
    claim: "UPDATE pages SET state = 'claimed', worker = $3 WHERE id IN (
                SELECT id FROM pages WHERE state = 'pending' AND copies > 0 AND host = $1 ORDER BY id LIMIT $2
            ) RETURNING id, host, url",
};

pub(super) struct Sqlite {
    connection: Connection,
    path: PathBuf,
    lock: Option<RunLock>,
}

/// Keeps a second run out. The system drops it when the process dies.
struct RunLock {
    path: PathBuf,
    _file: File,
}

impl Drop for RunLock {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

impl Sqlite {
    pub fn open(path: &Path, access: Access) -> Result<Sqlite> {
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        if access == Access::Create {
            flags |= OpenFlags::SQLITE_OPEN_CREATE;
        } else if !path.is_file() {
            return Err(Error::NoJobFile(path.into()));
        }
        // An absolute path is never taken for `:memory:` or a URI.
        let connection = Connection::open_with_flags(std::path::absolute(path)?, flags)
            .map_err(|cause| failed(path, cause))?;
        let mut db = Sqlite {
            connection,
            path: path.canonicalize()?,
            lock: None,
        };
        db.version(access)?;
        if access != Access::Read {
            db.lock = Some(db.take_lock()?);
        }
        let missing = migrations(
            db.version(access)?,
            ["INTEGER PRIMARY KEY", "INTEGER PRIMARY KEY", "BLOB", "TEXT"],
        )?;
        db.set_up(missing).map_err(|cause| failed(path, cause))?;
        Ok(db)
    }

    /// The file's format version. It only reads, so a file that is refused stays untouched.
    fn version(&self, access: Access) -> Result<usize> {
        let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
        let found = self
            .connection
            .query_row(sql, [], |row| <(i64, i64, i64)>::try_from(row));
        match found {
            Ok((APPLICATION_ID, version, _)) => {
                migrations(version as usize, [""; 4]).map(|_| version as usize)
            }
            // SQLite takes a file of one byte for an empty database.
            Ok((0, 0, 0)) if access == Access::Create && self.path.metadata()?.len() != 1 => Ok(0),
            Err(cause) if cause.sqlite_error_code() != Some(ErrorCode::NotADatabase) => {
                Err(failed(&self.path, cause))
            }
            _ => Err(Error::NotAJob(self.path.clone())),
        }
    }

    fn set_up(&self, missing: Option<(String, usize)>) -> rusqlite::Result<()> {
        self.connection.busy_timeout(Duration::from_secs(30))?;
        self.connection.set_prepared_statement_cache_capacity(32);
        // FULL syncs the log at every commit: "sending" must be on disk before the request leaves.
        self.connection.execute_batch(
            "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             PRAGMA cache_size = -4096; PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 67108864;",
        )?;
        missing.map_or(Ok(()), |(sql, version)| {
            let stamp = format!(
                "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {version};"
            );
            self.connection
                .execute_batch(&format!("BEGIN IMMEDIATE; {sql} {stamp} COMMIT;"))
        })
    }

    fn lock_path(&self) -> PathBuf {
        let mut path = self.path.clone().into_os_string();
        path.push("-lock");
        path.into()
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
        // Any failure rolls the whole transaction back, so SQLite need not copy pages to undo a single statement.
        let sql = sql
            .replace('$', "?")
            .replace("INSERT INTO", "INSERT OR FAIL INTO")
            .replace("UPDATE pages", "UPDATE OR FAIL pages");
        let sql = sql.replace("UPDATE tries", "UPDATE OR FAIL tries");
        let mut statement = self.connection.prepare_cached(&sql).map_err(failed)?;
        for params in each {
            let mut rows = statement
                .query(rusqlite::params_from_iter(params))
                .map_err(failed)?;
            while let Some(row) = rows.next().map_err(failed)? {
                visit(row)?;
            }
        }
        Ok(())
    }
}

impl Db for Sqlite {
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
        let kibibytes = (count / KEYS_PER_KIB).clamp(CACHE_KIB.0, CACHE_KIB.1);
        self.connection
            .cache_flush()
            .and_then(|()| {
                self.connection
                    .pragma_update(None, "cache_size", -(kibibytes as i64))
            })
            .map_err(|cause| failed(&self.path, cause))
    }

    fn query(&mut self, sql: &str, params: &[Value<'_>], visit: Visit<'_>) -> Result<()> {
        self.run(sql, [params], visit)
    }

    fn batch(&mut self, sql: &str, rows: &[Vec<Value<'_>>], visit: Visit<'_>) -> Result<()> {
        if rows.is_empty() {
            Ok(())
        } else {
            self.run(sql, rows.iter().map(Vec::as_slice), visit)
        }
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

impl Row for rusqlite::Row<'_> {
    fn int(&self, column: usize) -> Option<i64> {
        self.get_ref(column).ok()?.as_i64().ok()
    }

    fn text(&self, column: usize) -> Option<&str> {
        self.get_ref(column).ok()?.as_str().ok()
    }

    fn blob(&self, column: usize) -> Option<&[u8]> {
        self.get_ref(column).ok()?.as_blob().ok()
    }
}

fn failed(path: &Path, cause: rusqlite::Error) -> Error {
    match cause.sqlite_error_code() {
        Some(ErrorCode::CannotOpen) => Error::CannotOpen(path.into()),
        _ => Error::Sqlite {
            path: path.into(),
            source: cause,
        },
    }
}
