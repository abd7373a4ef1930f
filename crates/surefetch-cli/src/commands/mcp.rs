//! `mcp`: the MCP server.

use surefetch::CancellationToken;

use crate::args::{ClientArgs, QualityArgs, ReachArgs};
use crate::exit::{Exit, Failure};
use crate::signals;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reach: ReachArgs,
    #[command(flatten)]
    quality: QualityArgs,
    #[command(flatten)]
    client: ClientArgs,
}

pub async fn serve(args: Args) -> Result<Exit, Failure> {
    let mut setup = args.client.setup();
    setup.reach = args.reach.reach();
    let base_url = setup.base_url.clone();
    let connected = args.client.connect_with(setup, &args.quality).await?;
    let stop = CancellationToken::new();
    let abort = CancellationToken::new();
    signals::watch(signals::cancel(&stop), signals::cancel(&abort), "Stopping.")?;
    surefetch_server::mcp::serve(connected.client.clone(), base_url, stop, abort).await?;
    Ok(Exit::Ok)
}
