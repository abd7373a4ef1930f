//! Options that several commands share.

mod client;
mod input;
mod page;
pub mod values;

pub use client::{ClientArgs, ReachArgs};
pub use input::InputArgs;
pub use page::{CheckArgs, PageArgs, QualityArgs, SelectArgs, ShapeArgs};
