//! What each database's driver provides.

use std::borrow::Cow;

use crate::error::Result;

/// What a job is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    /// To write, and to create it if it is not there.
    Create,
}

/// How long to wait for a database on another machine to answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Patience {
    /// Work on a whole list, or a wait for another worker to do so, takes as long as it takes.
    Unlimited,
    /// A running worker's statements are small, so a long silence means that the connection is lost.
    Limited,
}

/// A statement's parameter. A null has a type, since PostgreSQL needs one.
pub(crate) enum Value<'a> {
    Int(Option<i64>),
    Text(Option<Cow<'a, str>>),
    Blob(Option<&'a [u8]>),
}

impl From<i64> for Value<'_> {
    fn from(int: i64) -> Self {
        Value::Int(Some(int))
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Value::Text(Some(text.into()))
    }
}

/// A statement's parameters, for `$1`, `$2` and so on.
macro_rules! values {
    ($($value:expr),* $(,)?) => { &[$($crate::store::db::Value::from($value)),*] };
}
pub(crate) use values;

/// A row of a result. A column of another type is an error.
pub(crate) trait RawRow {
    fn int(&self, column: usize) -> Result<Option<i64>>;
    fn text(&self, column: usize) -> Result<Option<&str>>;
    fn blob(&self, column: usize) -> Result<Option<&[u8]>>;
}

pub(crate) type Visit<'a> = &'a mut dyn FnMut(&dyn RawRow) -> Result<()>;

/// The SQL that differs between the databases. The functions give statements for [`Driver::batch`].
pub(crate) struct Dialect {
    /// The database's clock, in milliseconds.
    pub now: &'static str,
    /// Ends a `SELECT` that locks its rows.
    pub for_update: &'static str,
    /// What the schema's placeholders stand for.
    pub schema_words: &'static [(&'static str, &'static str)],
    /// For each wave, host and count: locks the oldest pending pages, and gives the columns of a `Claim`.
    pub find_pending: &'static str,
    pub insert: fn(table: &str, columns: &[String]) -> String,
    /// The first column finds the row, and the others are set.
    pub update: fn(table: &str, columns: &[String]) -> String,
    /// All columns find the row.
    pub delete: fn(table: &str, columns: &[String]) -> String,
    /// What follows a column's name in a `WHERE` that finds each of the batch's values.
    pub is_any: &'static str,
}

pub(crate) trait Driver: Send {
    fn dialect(&self) -> &'static Dialect;

    /// Whether workers on other machines may be there. They are known by their leases, and a failure may pass.
    fn is_shared(&self) -> bool;

    /// Whether another process is running a job that is not shared.
    fn is_run_elsewhere(&self) -> bool {
        false
    }

    fn set_patience(&mut self, _patience: Patience) {}

    /// Prepares for so many lookups by key in a row, as loading and exporting a list make.
    fn expect_lookups(&mut self, _count: u64) -> Result<()> {
        Ok(())
    }

    /// The job's format version, or 0 if it has no tables yet.
    fn version(&mut self) -> Result<u64>;

    /// Keeps others from changing the format until this transaction ends, and makes room for a job that is new.
    fn lock_format(&mut self) -> Result<()> {
        Ok(())
    }

    fn set_version(&mut self, version: u64) -> Result<()>;

    /// Runs statements that have no parameters and no results.
    fn script(&mut self, sql: &str) -> Result<()>;

    fn query(&mut self, sql: &str, params: &[Value<'_>], visit: Visit<'_>) -> Result<()>;

    /// Runs a statement from the dialect for each `width` parameters.
    fn batch(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        width: usize,
        visit: Visit<'_>,
    ) -> Result<()>;

    /// Comes before a writer's first change to a job of the current format.
    fn start_writing(&mut self) -> Result<()> {
        Ok(())
    }

    /// Opens a transaction that will write, unless one is open.
    fn begin(&mut self) -> Result<()>;

    fn commit(&mut self) -> Result<()> {
        self.query("COMMIT", &[], &mut |_| Ok(()))
    }

    /// Ends a transaction that failed. The failure may have ended it already.
    fn roll_back(&mut self);
}
