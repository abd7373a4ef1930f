//! One module for each command.

mod crawl_summary;
pub mod diff;
mod dry_run;
pub mod export;
pub mod fetch;
pub mod manual;
pub mod map;
pub mod mcp;
mod progress;
pub mod report;
pub mod run;
pub mod sandbox;
pub mod serve;
mod summary;
pub mod zenrows;
