//! Options that several commands share.

mod client;
mod follow;
mod input;
pub mod job_file;
mod page;
pub mod values;

pub use client::{ClientArgs, ReachArgs};
pub use follow::FollowArgs;
pub use input::InputArgs;
pub use page::{CheckArgs, PageArgs, QualityArgs, SelectArgs, ShapeArgs};
