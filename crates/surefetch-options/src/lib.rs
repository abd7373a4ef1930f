//! Surefetch's options, each defined once. The command line takes them as flags, [`job_file`] as TOML, and the Python
//! and Node packages as [`Keywords`].

#![allow(
    missing_docs,
    reason = "a comment on these types would become a part of a command's help"
)]

mod client;
mod export;
mod follow;
mod input;
mod job;
pub mod job_file;
mod keeping;
mod keywords;
mod page;
pub mod values;

pub use client::{ClientArgs, Connected, ReachArgs};
pub use export::{ExportArgs, Reading};
pub use follow::FollowArgs;
pub use input::InputArgs;
pub use job::JobArgs;
pub use keeping::KeepingArgs;
pub use keywords::Keywords;
pub use page::{CheckArgs, PageArgs, QualityArgs, SelectArgs, ShapeArgs};

use surefetch::Phrase;
use surefetch_job::Error;

fn bad_option(why: impl Into<Phrase>) -> Error {
    surefetch::Error::bad_option(why).into()
}
