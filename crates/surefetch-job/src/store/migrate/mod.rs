//! Creating a job, and bringing an older one up to date. A released schema or step never changes.

mod from_format_1;

use super::handle::Store;
use crate::error::{Error, Result};

/// The format that this version writes.
pub(super) const FORMAT: u64 = 2;

/// It runs in one transaction, so a crash leaves the job whole in its old format.
pub(super) fn bring_up_to_date(store: &mut Store) -> Result<()> {
    store.db.lock_format()?;
    let schema = format_2_schema(store);
    match store.db.version()? {
        0 => store.db.script(&schema)?,
        1 => from_format_1::migrate(store, &schema)?,
        // Another worker was first.
        FORMAT => return Ok(()),
        newer => return Err(Error::NewerFormat(newer)),
    }
    store.db.set_version(FORMAT)
}

fn format_2_schema(store: &Store) -> String {
    let mut schema = include_str!("format_2.sql").to_owned();
    for (placeholder, words) in store.db.dialect().schema_words {
        schema = schema.replace(placeholder, words);
    }
    schema
}
