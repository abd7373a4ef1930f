//! `serve`: one client, queue and set of books behind the ZenRows and Web Bypass protocols.

mod metrics;
mod refusal;
mod web_bypass;
mod zenrows;

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use bytes::Bytes;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use surefetch::{Call, CancellationToken, Error, ErrorKind, Page, Provider, Receipt, Request};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::args::{ClientArgs, Connected, ReachArgs, values};
use crate::detached::Detached;
use crate::exit::{Exit, Failure};
use crate::{console, signals};
use metrics::Metrics;

const TOKEN_VARIABLE: &str = "SUREFETCH_GATEWAY_TOKEN";
const LARGEST_BODY: usize = 16 << 20;
/// Names a caller, where its address and user agent do not tell it from others.
const CALLER_HEADER: &str = "x-surefetch-caller";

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
    client: ClientArgs,
}

struct Gateway {
    calls: Detached,
    connected: Connected,
    token: String,
    places: Semaphore,
    callers: RandomState,
    metrics: Metrics,
}

pub async fn serve(args: Args) -> Result<Exit, Failure> {
    let connected = args.client.connect_with(args.reach.reach(), true).await?;
    let listener = surefetch_sandbox::listen(args.listen)
        .map_err(|cause| Failure::cannot_listen(args.listen, &cause))?;
    let (token, about_token) = token(&connected)?;
    let gateway = Arc::new(Gateway {
        calls: Detached::new(connected.client.clone()),
        metrics: Metrics::new(&connected.client),
        connected,
        token,
        places: Semaphore::new(args.max_queue as usize),
        callers: RandomState::new(),
    });
    let metrics = async |State(gateway): State<Arc<Gateway>>| {
        (
            [("content-type", metrics::CONTENT_TYPE)],
            gateway.metrics.text(),
        )
            .into_response()
    };
    // HEAD would be served as a GET, and buy a page to throw it away.
    let fetch = || {
        get(zenrows::fetch)
            .post(zenrows::fetch)
            .put(zenrows::fetch)
            .head(async || axum::http::StatusCode::METHOD_NOT_ALLOWED)
    };
    let routes = Router::new()
        .route("/v1/", fetch())
        .route("/v1", fetch())
        .route("/v1/fetch", post(web_bypass::fetch))
        .route("/healthz", get(async || "ok\n"))
        .route("/metrics", get(metrics))
        .with_state(gateway.clone());

    let (stop, abort) = (CancellationToken::new(), CancellationToken::new());
    signals::watch(
        stop.clone(),
        abort.clone(),
        "Draining: finishing the calls already accepted. Again stops at once.",
    )?;
    console::announce(format!(
        "The gateway is listening on http://{}/v1/ and {about_token}",
        listener.local_addr()?
    ));
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let drained = async {
        let server = axum::serve(
            listener,
            routes.into_make_service_with_connect_info::<SocketAddr>(),
        );
        server
            .with_graceful_shutdown(stop.cancelled_owned())
            .await?;
        gateway.calls.drain().await;
        Ok(Exit::Ok)
    };
    abort
        .run_until_cancelled(drained)
        .await
        .unwrap_or(Ok(Exit::Interrupted))
}

/// The key that callers must give, and how to tell the user which it is.
fn token(connected: &Connected) -> Result<(String, String), Failure> {
    let own = connected
        .providers
        .iter()
        .filter(|(name, provider)| *name == provider.name())
        .filter_map(|(_, provider)| provider.key_variable());
    let is_set = |name| {
        Some((std::env::var(name).ok()?.trim().to_owned(), name)).filter(|(key, _)| !key.is_empty())
    };
    if let Some((key, name)) = [TOKEN_VARIABLE].into_iter().chain(own).find_map(is_set) {
        return Ok((key, format!("takes the key in {name}")));
    }
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|cause| {
        Failure::usage(format!("cannot make a key: {cause}; set {TOKEN_VARIABLE}"))
    })?;
    Ok((
        hex::encode(random),
        format!("takes this key: {}", hex::encode(random)),
    ))
}

impl Gateway {
    /// Lets a caller in, and only then reads its body. The permit is its place in the queue.
    async fn admit(
        &self,
        key: Option<&str>,
        body: Body,
    ) -> Result<(SemaphorePermit<'_>, Bytes), Error> {
        // Comparing digests keeps the key's length from showing too.
        if !bool::from(
            Sha256::digest(key.unwrap_or_default())[..].ct_eq(&Sha256::digest(&self.token)[..]),
        ) {
            let code = if key.is_some() { "AUTH003" } else { "AUTH001" };
            return Err(Error::new(
                ErrorKind::Account,
                code,
                "the gateway's key is missing or wrong",
            ));
        }
        let full = |_| {
            Error::new(
                ErrorKind::Service,
                refusal::QUEUE_FULL,
                "the gateway's queue is full; nothing was sent, so try again soon",
            )
        };
        let place = self.places.try_acquire().map_err(full)?;
        let too_large =
            |_| refusal::bad_request("the request's body was cut short, or is over 16 MiB");
        Ok((
            place,
            axum::body::to_bytes(body, LARGEST_BODY)
                .await
                .map_err(too_large)?,
        ))
    }

    async fn fetch(
        &self,
        request: Request,
        from: SocketAddr,
        headers: &HeaderMap,
    ) -> Result<Page, Error> {
        let caller = self.callers.hash_one((
            from.ip(),
            headers.get(CALLER_HEADER).or(headers.get("user-agent")),
        ));
        let host = self.metrics.host(&request.url);
        let call = Call {
            bulk: true,
            caller,
            watcher: Some(host.clone()),
            ..Call::default()
        };
        let result = self.calls.fetch(request, call).await;
        host.ended(result.as_ref());
        result
    }

    /// Whether an account's answers are already in this protocol.
    fn speaks(&self, account: &str, protocol: Provider) -> bool {
        self.connected.providers.contains(&(account, protocol))
    }

    fn holds_token(&self, bytes: &[u8]) -> bool {
        bytes
            .windows(self.token.len())
            .any(|window| window == self.token.as_bytes())
    }
}

/// Adds what every answer of either protocol carries.
fn with_receipt(mut headers: HeaderMap, receipt: &Receipt) -> HeaderMap {
    let values = [
        (
            "x-request-cost",
            receipt.charge.usd.map(|usd| usd.to_string()),
        ),
        (
            "x-request-credits",
            receipt.charge.credits.map(|credits| credits.to_string()),
        ),
        ("x-request-id", receipt.request_id.clone()),
        (
            "x-surefetch-provider",
            Some(receipt.provider.to_owned()).filter(|name| !name.is_empty()),
        ),
        ("x-surefetch-attempts", Some(receipt.attempts.to_string())),
        // A page opened in a browser must not run scripts on the gateway's origin, where its URL holds the key.
        ("content-security-policy", Some("sandbox".into())),
        ("referrer-policy", Some("no-referrer".into())),
    ];
    for (name, value) in values {
        if let Some(value) = value.and_then(|value| HeaderValue::try_from(value).ok()) {
            headers.insert(name, value);
        }
    }
    headers
}
