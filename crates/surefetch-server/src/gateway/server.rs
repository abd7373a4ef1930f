//! The listener and its routes.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use surefetch::{CancellationToken, Client};
use tokio::net::{TcpListener, TcpSocket};

use super::service::Service;
use super::token::Token;
use super::{connections, metrics, web_bypass, zenrows};

/// Deep enough for thousands of callers that connect at once.
const BACKLOG: u32 = 8192;

/// A gateway that is listening.
pub struct Gateway {
    listener: TcpListener,
    service: Arc<Service>,
}

impl Gateway {
    /// Listens on `address`. At most `max_queue` calls may be queued or running, and more are refused with a 429.
    pub fn bind(
        address: SocketAddr,
        client: Client,
        token: Token,
        max_queue: usize,
    ) -> io::Result<Gateway> {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()?
        } else {
            TcpSocket::new_v6()?
        };
        #[cfg(unix)]
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Gateway {
            listener: socket.listen(BACKLOG)?,
            service: Arc::new(Service::new(client, token, max_queue)),
        })
    }

    /// The address, with the port that was picked.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `stop` is cancelled, and then finishes the calls that were accepted.
    pub async fn serve(self, stop: CancellationToken) -> io::Result<()> {
        connections::serve(self.listener, routes(self.service.clone()), stop).await;
        self.service.calls.drain().await;
        Ok(())
    }
}

fn routes(service: Arc<Service>) -> Router {
    // HEAD would be served as a GET, and buy a page to throw it away.
    let fetch = get(zenrows::fetch)
        .post(zenrows::fetch)
        .put(zenrows::fetch)
        .head(async || StatusCode::METHOD_NOT_ALLOWED);
    Router::new()
        .route("/v1/", fetch.clone())
        .route("/v1", fetch)
        .route("/v1/fetch", post(web_bypass::fetch))
        .route("/healthz", get(async || "ok\n"))
        .route("/metrics", get(show_metrics))
        .with_state(service)
}

async fn show_metrics(State(service): State<Arc<Service>>) -> impl IntoResponse {
    (
        [("content-type", metrics::CONTENT_TYPE)],
        service.metrics.text(),
    )
}
