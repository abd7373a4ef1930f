//! One file for each plain command.

mod dry_run;
pub mod export;
pub mod fetch;
pub mod manual;
pub mod report;
pub mod run;
pub mod sandbox;
mod summary;

pub use dry_run::Survey;
