//! A simulated scraping API on loopback, for tests and for trying Surefetch without a key.
//!
//! It speaks each provider's wire format, and has an account cap, latency, faults, a balance and a bill of its own.
//! Like the real services, it keeps the slot and charges when a client walks away. Its pages are made up.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
//! use surefetch_sandbox::{Config, Sandbox};
//!
//! let sandbox = Sandbox::start(Config { cap: 5, ..Config::default() }).await?;
//! println!("send requests to {}", sandbox.url());
//! assert_eq!(sandbox.bill().credits, 0);
//! # Ok(()) }
//! ```
//!
//! A target URL scripts its own faults: with `?sandbox=503:2,blocked,ok`, the first try gets a 503 with
//! `Retry-After: 2`, the second is blocked, and later ones succeed. [`Step`] lists the steps.

mod account;
mod config;
mod mall;
mod recording;
pub mod replay;
mod shops;
mod site;
mod sitemaps;
mod wire;
mod zenrows_api;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::AbortHandle;

use account::Account;
pub use account::{Bill, UrlBill};
pub use config::{Breakdown, Config, Squeeze, Step};
pub use recording::Recorded;

/// A running sandbox. It stops listening when dropped.
#[derive(Debug)]
pub struct Sandbox {
    address: SocketAddr,
    account: Arc<Account>,
    server: AbortHandle,
}

impl Sandbox {
    /// Starts on a free loopback port.
    pub async fn start(config: Config) -> io::Result<Sandbox> {
        Sandbox::bind(([127, 0, 0, 1], 0).into(), config).await
    }

    /// Starts on this address.
    pub async fn bind(address: SocketAddr, config: Config) -> io::Result<Sandbox> {
        let listener = listen(address)?;
        let address = listener.local_addr()?;
        let recording = config.recording.clone();
        let account = Arc::new(Account::new(config));
        let mut routes = Router::new()
            .route(
                "/sandbox/bill",
                get(async |State(account): State<Arc<Account>>| Json(account.bill())),
            )
            .merge(wire::routes())
            .with_state(account.clone())
            .merge(zenrows_api::routes(account.clone()))
            .layer(DefaultBodyLimit::max(64 << 20));
        if !recording.is_empty() {
            routes = recording::routes(recording, &format!("http://{address}"));
        }
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let server = tokio::spawn(async { axum::serve(listener, routes).await }).abort_handle();
        Ok(Sandbox {
            address,
            account,
            server,
        })
    }

    /// The origin, such as `http://127.0.0.1:41234`. Each provider's usual path follows it.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// What the account has been charged so far. `GET /sandbox/bill` gives the same.
    pub fn bill(&self) -> Bill {
        self.account.bill()
    }

    /// Sets the balance in credits, or lifts it.
    pub fn set_balance(&self, credits: Option<u64>) {
        self.account.set_balance(credits);
    }

    /// Starts a breakdown, or ends it.
    pub fn set_breakdown(&self, breakdown: Option<Breakdown>) {
        self.account.set_breakdown(breakdown);
    }

    /// Replaces the HTML at a URL, as when a shop changes a price.
    pub fn set_html(&self, url: &str, html: &str) {
        self.account.site.set_html(url, html);
    }

    /// Makes a URL redirect to another.
    pub fn set_redirect(&self, url: &str, to: &str) {
        self.account.site.set_redirect(url, to);
    }

    /// Decides what every request for a URL meets from now on, as when a product is taken down or comes back.
    pub fn set_step(&self, url: &str, step: Step) {
        self.account.set_step(url, step);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// A listener with a backlog deep enough for thousands of clients that connect at once.
fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    #[cfg(unix)]
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(8192)
}
