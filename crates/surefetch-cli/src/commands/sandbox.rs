//! `sandbox`: the simulated provider as a server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use surefetch::CancellationToken;
use surefetch_sandbox::{Breakdown, Config, Recorded, Sandbox, Squeeze};

use crate::exit::{Exit, Failure};
use crate::{console, signals};
use surefetch_options::values;

#[derive(clap::Args)]
#[command(
    after_help = "A target URL scripts its own faults: with ?sandbox=503:2,blocked,ok its first try gets a 503 with \
    Retry-After: 2, its second is blocked, and later ones succeed. The other steps are 404, busy, forbidden, throttled, unfinished, drop, reset, hang, flood, bomb, firewall and any \
    status. GET /sandbox/bill shows what was charged."
)]
pub struct Args {
    /// The address to listen on. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8788", value_parser = values::address)]
    listen: SocketAddr,
    /// The account's concurrency limit
    #[arg(long, default_value_t = 40)]
    cap: usize,
    /// The account's limit in requests a second, and a quarter of that for rendered ones
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// Only give the answers that `check --record` saved in this folder
    #[arg(long, value_name = "DIR")]
    replay: Option<PathBuf>,
    /// The mean time to answer
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = values::duration)]
    latency: Duration,
    /// Credits to spend [default: no end to them]
    #[arg(long, value_name = "CREDITS")]
    balance: Option<u64>,
    /// Decides latencies and faults
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The share of tries that are blocked
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = values::share)]
    flaky: f64,
    /// The share of URLs whose first try gets a 503 with Retry-After: 10
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = values::share)]
    busy: f64,
    /// A host that answers 504 after five times the latency
    #[arg(long, value_name = "HOST")]
    dead_host: Vec<String>,
    /// A host whose pages have the price in .amount, not .price
    #[arg(long, value_name = "HOST")]
    redesigned_host: Vec<String>,
    /// A host whose every page is a charged 404
    #[arg(long, value_name = "HOST")]
    gone_host: Vec<String>,
    /// After so many requests all meet this step, for a time or for good, as 500,503,60s or 500,reset
    #[arg(long, value_name = "AFTER,STEP[,LASTING]", value_parser = breakdown)]
    breakdown: Option<Breakdown>,
    /// From this request on, every page costs 25 credits
    #[arg(long, value_name = "N")]
    surge_from: Option<u64>,
    /// An unseen client takes slots for a while, as 28,4s,8s
    #[arg(long, value_name = "SLOTS,FROM,LASTING", value_parser = squeeze)]
    squeeze: Option<Squeeze>,
    /// Leave the limit out of the answers' headers
    #[arg(long)]
    no_limit_headers: bool,
    /// Pad pages to about this size
    #[arg(long, value_name = "SIZE", default_value = "0", value_parser = values::size)]
    page_size: usize,
}

fn squeeze(text: &str) -> Result<Squeeze, String> {
    let [slots, from, lasting] = text.split(',').collect::<Vec<_>>()[..] else {
        return Err("write it as 28,4s,8s".into());
    };
    let slots = slots.parse().map_err(|_| "write it as 28,4s,8s")?;
    Ok(Squeeze {
        slots,
        from: values::duration(from)?,
        lasting: values::duration(lasting)?,
    })
}

fn breakdown(text: &str) -> Result<Breakdown, String> {
    const FORM: &str = "write it as 500,503,60s or 500,reset";
    let (after, step, lasting) = match text.split(',').collect::<Vec<_>>()[..] {
        [after, step] => (after, step, Duration::MAX),
        [after, step, lasting] => (after, step, values::duration(lasting)?),
        _ => return Err(FORM.into()),
    };
    Ok(Breakdown {
        after: after.parse().map_err(|_| FORM)?,
        step: step.parse().map_err(|_| FORM)?,
        lasting,
    })
}

pub async fn serve(args: Args) -> Result<Exit, Failure> {
    let Args {
        listen,
        cap,
        latency,
        balance,
        seed,
        flaky,
        busy,
        squeeze,
        ..
    } = args;
    let mut recording = Vec::new();
    if let Some(folder) = &args.replay {
        recording = Recorded::load_all(folder).map_err(|cause| {
            Failure::usage(format!(
                "cannot replay {}: {cause}; give a folder that `check --record` wrote",
                folder.display()
            ))
        })?;
    }
    let pages = if recording.is_empty() {
        "made up"
    } else {
        "recorded"
    };
    let config = Config {
        recording,
        rate: args.rate,
        cap,
        latency,
        balance,
        seed,
        flaky,
        busy,
        squeeze,
        dead_hosts: args.dead_host,
        gone_hosts: args.gone_host,
        breakdown: args.breakdown,
        surge_from: args.surge_from,
        redesigned_hosts: args.redesigned_host,
        limit_headers: !args.no_limit_headers,
        page_bytes: args.page_size,
        ..Config::default()
    };
    let sandbox = Sandbox::bind(listen, config)
        .await
        .map_err(|cause| Failure::cannot_listen(listen, &cause))?;
    let stop = CancellationToken::new();
    signals::watch(signals::cancel(&stop), || {}, "Stopped.")?;
    console::announce(format!(
        "The sandbox is listening on {} and takes any key. Its pages are {pages}.",
        sandbox.url()
    ));
    stop.cancelled().await;
    Ok(Exit::Ok)
}
