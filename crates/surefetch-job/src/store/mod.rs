//! Where a job is kept. The logic is written once, over SQLite or PostgreSQL.
//!
//! A page moves from `pending` to `claimed` to `sending`, and from there back to `claimed` for a retry, or on to one
//! of the states in [`State`].

mod bought;
mod db;
mod list;
mod postgres;
mod read;
mod sqlite;
mod steps;
#[cfg(test)]
mod tests;
mod work;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use surefetch::money::Books;
use surefetch::{Amount, Charge, Decimal};

use db::{Db, Row, values};
pub(crate) use list::ListInfo;
pub(crate) use read::{StoredRow, TryRow};
pub(crate) use steps::{Begin, Claim, Ending, Finished, Kept, Settled};
pub(crate) use work::Reopen;

use crate::{Error, Halt, Result, from_json, to_json};

/// Each step brings a job up one format version. A released step never changes.
const MIGRATIONS: [&str; 1] = [include_str!("v1.sql")];

/// Where a job is: a file's path, or `postgres://host/db#name`. It is never shown with its password.
#[derive(Clone, PartialEq, Eq)]
pub enum Address {
    /// A SQLite file.
    File(PathBuf),
    /// A named job in a PostgreSQL database.
    Postgres {
        /// The connection URL.
        url: String,
        /// The job's name.
        name: String,
    },
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Address> {
        let Some((scheme, _)) = text.split_once("://") else {
            return Ok(Address::File(text.into()));
        };
        let is_postgres = ["postgres", "postgresql"]
            .iter()
            .any(|known| scheme.eq_ignore_ascii_case(known));
        let is_name = |name: &str| {
            (1..=50).contains(&name.len())
                && name
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
        };
        match text.split_once('#') {
            Some((url, name)) if is_postgres && is_name(name) => Ok(Address::Postgres {
                url: url.into(),
                name: name.into(),
            }),
            _ => Err(Error::BadAddress),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::File(path) => path.display().fmt(f),
            Address::Postgres { url, name } => {
                // The password may be before the @ or in the query.
                let place = url
                    .rsplit_once('@')
                    .or(url.split_once("://"))
                    .map_or("", |(_, place)| place);
                let place = if url.split('?').skip(1).any(|query| query.contains('@')) {
                    ""
                } else {
                    place
                };
                write!(
                    f,
                    "postgres://{}#{name}",
                    place.split('?').next().unwrap_or_default()
                )
            }
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    Create,
}

/// Where a page rests between runs, or between tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Pending,
    Claimed,
    Ok,
    /// Failed for free, and may pass: the next run tries again.
    Passing,
    /// Failed for free, and would again.
    Refused,
    /// Failed, and was or may have been charged.
    Charged,
    Unconfirmed,
}

impl State {
    fn as_str(self) -> &'static str {
        [
            "pending",
            "claimed",
            "ok",
            "passing",
            "refused",
            "charged",
            "unconfirmed",
        ][self as usize]
    }
}

/// What a job's workers have in common. It is read and written under the job's lock.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Shared {
    #[serde(deserialize_with = "read_books")]
    pub books: Books,
    pub cap: Option<Amount>,
    pub concurrency: Option<usize>,
    /// Set by the worker that met an empty balance, a bad key or a ban.
    pub halt: Option<Halt>,
    pub workers: BTreeMap<u64, Presence>,

    last_worker: u64,
    /// The database's clock when this was read, in milliseconds.
    #[serde(skip)]
    pub now: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Presence {
    pub lease_ends: i64,
    pub demand: BTreeMap<String, Demand>,
}

/// One worker's use of one provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Demand {
    pub limit: u64,
    #[serde(default)]
    pub was_rejected: bool,
    pub in_flight: u64,
    pub waiting: u64,
}

pub(crate) struct Store {
    db: Box<dyn Db>,
    lease: Duration,
    /// This process's number in the job, once it has joined.
    worker: u64,
}

impl Store {
    pub fn open(address: &Address, access: Access, lease: Duration) -> Result<Store> {
        let db: Box<dyn Db> = match address {
            Address::File(path) => Box::new(sqlite::Sqlite::open(path, access)?),
            Address::Postgres { url, name } => {
                Box::new(postgres::Postgres::open(url, name, access, lease)?)
            }
        };
        Ok(Store {
            db,
            lease,
            worker: 0,
        })
    }

    pub fn is_shared(&self) -> bool {
        self.db.is_shared()
    }

    pub fn lease(&self) -> Duration {
        self.lease
    }

    pub fn worker(&self) -> u64 {
        self.worker
    }

    fn transaction<T>(&mut self, work: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
        self.db.execute(self.db.dialect().begin, &[])?;
        let result = work(self).and_then(|done| self.db.execute("COMMIT", &[]).map(|()| done));
        if result.is_err() {
            // The failure may have ended the transaction already.
            let _ = self.db.execute("ROLLBACK", &[]);
        }
        result
    }

    fn collect<T>(
        &mut self,
        sql: &str,
        params: &[db::Value<'_>],
        read: impl Fn(&dyn Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.db
            .query(sql, params, &mut |row| read(row).map(|item| all.push(item)))?;
        Ok(all)
    }

    fn shared(&mut self, sql: &str) -> Result<Shared> {
        let read = |row: &dyn Row| {
            Ok(Shared {
                now: row.int(1).unwrap_or(0),
                ..from_json(row.str(0))?
            })
        };
        Ok(self.collect(sql, &[], read)?.pop().unwrap_or_default())
    }

    /// Waits for the job's lock however long another worker takes to load its list.
    fn lock_patiently(&mut self) -> Result<Shared> {
        self.shared(&format!("{} /*whole list*/", self.db.dialect().lock))
    }

    fn save(&mut self, shared: &Shared) -> Result<()> {
        self.db
            .execute("UPDATE job SET shared = $1", &values![to_json(shared)])
    }

    /// Removes the workers that are gone. A file has one worker, so any other on record has died.
    fn drop_the_dead(&self, shared: &mut Shared) {
        let (is_shared, elsewhere, now) =
            (self.db.is_shared(), self.db.is_run_elsewhere(), shared.now);
        shared.workers.retain(|&id, worker| {
            id == self.worker || elsewhere || (is_shared && worker.lease_ends > now)
        });
    }
}

/// The statements that bring a job from `version` up to date, with the version that it then has.
fn migrations(
    version: usize,
    [key, serial, blob, name]: [&str; 4],
) -> Result<Option<(String, usize)>> {
    let missing = MIGRATIONS
        .get(version..)
        .ok_or_else(|| Error::NewerFormat(version as u64))?;
    let sql = missing
        .concat()
        .replace("{key}", key)
        .replace("{serial}", serial)
        .replace("{blob}", blob)
        .replace("{name}", name);
    Ok((!missing.is_empty()).then_some((sql, MIGRATIONS.len())))
}

fn amount(value: Option<Decimal>) -> Option<String> {
    value.map(|value| value.to_string())
}

/// The charge in two neighbouring columns.
fn charge(row: &dyn Row, usd: usize) -> Charge {
    let read = |column| row.text(column).and_then(|text| text.parse().ok());
    Charge {
        usd: read(usd),
        credits: read(usd + 1),
    }
}

/// Format 1 keeps each provider's sums and prices side by side, where the books now group them.
fn read_books<'de, D: serde::Deserializer<'de>>(stored: D) -> Result<Books, D::Error> {
    let mut books = serde_json::Map::deserialize(stored)?;
    let zero = serde_json::json!(surefetch::money::Total::default());
    for book in books
        .values_mut()
        .filter(|book| book.get("settled").is_none())
    {
        book["prices"] = book.clone();
        book["settled"] = serde_json::json!({
            "pages": 0, "charged": book["charged"], "charged_failures": zero, "unknown_charges": 0,
            "unconfirmed": book["unconfirmed"], "lost": book["doubtful"], "unreported": zero,
        });
    }
    serde_json::from_value(books.into()).map_err(serde::de::Error::custom)
}
