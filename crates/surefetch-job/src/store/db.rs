//! The little that the store needs from a database, so that its logic is written once for both.

use std::borrow::Cow;

use crate::Result;

pub(crate) enum Value<'a> {
    Int(Option<i64>),
    Text(Option<Cow<'a, str>>),
    Blob(Option<&'a [u8]>),
}

macro_rules! value_from {
    ($($from:ty => $variant:ident($convert:expr)),* $(,)?) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                Some(value).into()
            }
        }

        impl<'a> From<Option<$from>> for Value<'a> {
            fn from(value: Option<$from>) -> Self {
                Value::$variant(value.map($convert))
            }
        }
    )*};
}

value_from! {
    i64 => Int(|int| int),
    u64 => Int(|int| int as i64),
    bool => Int(i64::from),
    &'a str => Text(Cow::Borrowed),
    String => Text(Cow::Owned),
    &'a [u8] => Blob(|bytes| bytes),
}

/// A statement's parameters.
macro_rules! values {
    ($($value:expr),* $(,)?) => { Vec::from([$($crate::store::db::Value::from($value)),*]) };
}
pub(super) use values;

pub(crate) trait Row {
    fn int(&self, column: usize) -> Option<i64>;
    fn text(&self, column: usize) -> Option<&str>;
    fn blob(&self, column: usize) -> Option<&[u8]>;

    fn count(&self, column: usize) -> u64 {
        self.int(column).unwrap_or(0) as u64
    }

    fn str(&self, column: usize) -> &str {
        self.text(column).unwrap_or_default()
    }
}

pub(crate) type Visit<'a> = &'a mut dyn FnMut(&dyn Row) -> Result<()>;

/// The statements that differ between the databases.
pub(crate) struct Dialect {
    /// Opens a transaction that will write.
    pub begin: &'static str,
    /// Locks the job's row, and gives its shared state and the database's clock in milliseconds.
    pub lock: &'static str,
    /// The same, without locking.
    pub peek: &'static str,
    /// For each host `$1`, gives up to `$2` pending pages to the worker `$3`.
    pub claim: &'static str,
}

pub(crate) trait Db: Send {
    fn dialect(&self) -> &'static Dialect;

    /// Whether workers on other machines may be there. They are known by their leases, and a failure may pass.
    fn is_shared(&self) -> bool;

    /// Whether another process is running a job that is not shared.
    fn is_run_elsewhere(&self) -> bool;

    /// Prepares for so many lookups by key in a row, as loading and exporting a list make.
    fn expect_lookups(&mut self, _count: u64) -> Result<()> {
        Ok(())
    }

    fn query(&mut self, sql: &str, params: &[Value<'_>], visit: Visit<'_>) -> Result<()>;

    /// Runs a statement for each row of parameters. `/*batch*/` marks where a `FROM` for them may stand.
    fn batch(&mut self, sql: &str, rows: &[Vec<Value<'_>>], visit: Visit<'_>) -> Result<()>;

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<()> {
        self.query(sql, params, &mut |_| Ok(()))
    }

    fn execute_batch(&mut self, sql: &str, rows: &[Vec<Value<'_>>]) -> Result<()> {
        self.batch(sql, rows, &mut |_| Ok(()))
    }
}
