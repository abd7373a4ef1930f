//! The little that the store needs from a database, so that its logic is written once for both.

mod columns;
mod driver;
#[cfg(feature = "postgres")]
mod libpq;
#[cfg(feature = "postgres")]
mod postgres;
mod sqlite;
mod statements;

pub(crate) use columns::{Columns, Table, WithId};
pub(super) use columns::{Cursor, Scalar, columns, text_column};
pub(crate) use driver::{Access, Patience};
pub(super) use driver::{Driver, Value, values};
#[cfg(feature = "postgres")]
pub(super) use postgres::Postgres;
pub(super) use sqlite::Sqlite;
pub(super) use statements::Db;
