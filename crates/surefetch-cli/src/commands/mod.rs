//! One module for each command.

mod dry_run;
pub mod export;
pub mod fetch;
pub mod manual;
pub mod mcp;
pub mod report;
pub mod run;
pub mod sandbox;
pub mod serve;
mod summary;
pub mod zenrows;

pub use dry_run::Survey;
