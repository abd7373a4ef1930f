//! `serve`: the gateway.

use std::net::SocketAddr;

use surefetch::CancellationToken;
use surefetch_server::gateway::{Gateway, TOKEN_VARIABLE, Token};

use surefetch_server::Detached;
use tokio::task::block_in_place;

use super::connect;
use crate::exit::{Exit, Failure};
use crate::{console, signals};
use surefetch_options::{ClientArgs, KeepingArgs, QualityArgs, ReachArgs, values};

#[derive(clap::Args)]
#[command(
    after_help = "Callers need a key: SUREFETCH_GATEWAY_TOKEN if it is set, else the provider's own, else one that is shown at start."
)]
pub struct Args {
    /// The address to listen on. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8787", value_parser = values::address)]
    listen: SocketAddr,
    /// The most calls that may be queued or running. More are refused with a 429
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..))]
    max_queue: u32,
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
    let connected = connect(&args.keeping.for_client(&args.client), setup, &args.quality).await?;
    let keeper = block_in_place(|| args.keeping.open(&args.client, &connected.client))?;
    let calls = Detached::new(connected.client.clone(), keeper);
    let token = Token::choose(&connected.client).map_err(|cause| {
        Failure::usage(format!("cannot make a key: {cause}; set {TOKEN_VARIABLE}"))
    })?;
    let about_token = token.describe();
    let gateway = Gateway::bind(args.listen, calls, token, args.max_queue as usize)
        .map_err(|cause| Failure::cannot_listen(args.listen, &cause))?;

    let stop = CancellationToken::new();
    let abort = CancellationToken::new();
    signals::watch(
        signals::cancel(&stop),
        signals::cancel(&abort),
        "Draining: finishing the calls already accepted. Again stops at once.",
    )?;
    console::announce(format!(
        "The gateway is listening on http://{}/v1/ and takes {about_token}",
        gateway.address()?
    ));
    match abort.run_until_cancelled(gateway.serve(stop)).await {
        Some(drained) => {
            drained?;
            Ok(Exit::Ok)
        }
        None => Ok(Exit::Interrupted),
    }
}
