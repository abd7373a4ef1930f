//! What has changed on a job's pages: in its newest run, or since a moment.

mod compare;
mod write;

pub use compare::Change;
pub(crate) use write::Diff;
pub use write::Differences;
