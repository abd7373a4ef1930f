//! Where a job is kept. The logic is written once, over SQLite or PostgreSQL.

mod address;
mod adopt;
mod bodies;
mod claim;
mod commit;
mod control;
mod crawl;
mod db;
mod elsewhere;
mod failures;
mod handle;
mod import;
mod join;
mod journal;
mod lessons;
mod list;
mod migrate;
mod on_demand;
mod open;
mod plan;
mod prune;
mod read;
mod rejudge;
mod tables;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;

pub use address::Address;
pub(crate) use bodies::{PackedBody, in_batches, unpack};
pub(crate) use claim::{Claim, Wanted};
pub(crate) use commit::{Cleared, Departure};
pub(crate) use control::{Control, PAUSED_HOSTS_NAMED, Usage};
pub(crate) use crawl::{Follower, Whose};
pub(crate) use db::{Access, Patience};
pub(crate) use handle::Store;
pub(crate) use import::{Imported, imported_key};
pub(crate) use journal::{AttemptEnding, Changes, Ended, Labels, Release, Released, Settled};
pub(crate) use list::{KeyedRow, ListInfo, Source};
pub(crate) use on_demand::{Disposal, Purpose, StoredResult, Want};
pub(crate) use plan::Forecast;
pub use plan::Plan;
pub(crate) use read::{CountedAttempt, CountedPage, View};
pub(crate) use tables::{Attempt, BodyRow, Details, ListedPage, StoredRow};
