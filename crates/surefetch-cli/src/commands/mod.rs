//! One module for each command.

pub mod check;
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

use surefetch::Setup;
use surefetch_options::{ClientArgs, Connected, QualityArgs};

use crate::console;
use crate::exit::Failure;

async fn connect(
    client: &ClientArgs,
    setup: Setup,
    quality: &QualityArgs,
) -> Result<Connected, Failure> {
    if setup.names_sandbox() {
        console::announce("Using the sandbox: its pages and charges are made up.");
    }
    Ok(client.connect(setup, quality).await?)
}
