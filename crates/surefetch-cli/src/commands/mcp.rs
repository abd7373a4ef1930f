//! `mcp`: the MCP server.

use surefetch::CancellationToken;

use surefetch_server::Detached;
use tokio::task::block_in_place;

use super::connect;
use crate::exit::{Exit, Failure};
use crate::signals;
use surefetch_options::{ClientArgs, KeepingArgs, QualityArgs, ReachArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reach: ReachArgs,
    #[command(flatten)]
    keeping: KeepingArgs,
    #[command(flatten)]
    quality: QualityArgs,
    #[command(flatten)]
    client: ClientArgs,
}

pub async fn serve(args: Args) -> Result<Exit, Failure> {
    let mut setup = args.client.setup();
    setup.reach = args.reach.reach();
    let base_url = setup.base_url.clone();
    // The client keeps the cap too, for the jobs that start_job and map run beside this one.
    let connected = connect(&args.client, setup, &args.quality).await?;
    let keeper = block_in_place(|| args.keeping.open(&args.client, &connected.client))?;
    let calls = Detached::new(connected.client.clone(), keeper);
    let stop = CancellationToken::new();
    let abort = CancellationToken::new();
    signals::watch(signals::cancel(&stop), signals::cancel(&abort), "Stopping.")?;
    surefetch_server::mcp::serve(calls, base_url, stop, abort).await?;
    Ok(Exit::Ok)
}
