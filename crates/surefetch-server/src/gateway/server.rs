//! The listener and its routes.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use hyper::ext::ReasonPhrase;
use surefetch::CancellationToken;
use tokio::net::{TcpListener, TcpSocket};

use super::service::Service;
use super::token::Token;
use super::{connections, metrics, web_bypass, zenrows};
use crate::Detached;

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
        calls: Detached,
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
            service: Arc::new(Service::new(calls, token, max_queue)),
        })
    }

    /// The address, with the port that was picked.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `stop` is cancelled, and then finishes the calls that were accepted.
    pub async fn serve(self, stop: CancellationToken) -> Result<(), surefetch_job::Error> {
        connections::serve(self.listener, routes(self.service.clone()), stop).await;
        self.service.calls.drain().await;
        self.service.calls.close().await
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
        .layer(middleware::from_fn(refuse_to_proxy))
}

/// A client that takes the gateway for a proxy names the site as the request's host.
async fn refuse_to_proxy(request: Request, next: Next) -> Response {
    let uri = request.uri();
    let is_own =
        matches!(uri.path(), "/v1" | "/v1/" | "/v1/fetch") && request.method() != Method::CONNECT;
    if uri.authority().is_none() || is_own {
        return next.run(request).await;
    }
    let advice = "This gateway is no proxy. Give its /v1/ as your scraping client's base URL, or call /v1/?apikey=KEY&url=URL. \
                  In Python, surefetch.requests.Adapter takes the place of `proxies=`.\n";
    let mut response = (StatusCode::BAD_REQUEST, advice).into_response();
    // Of the answer to a CONNECT, clients show only the status line.
    response.extensions_mut().insert(ReasonPhrase::from_static(
        b"This gateway is no proxy; call its /v1/?apikey=KEY&url=URL",
    ));
    response
}

async fn show_metrics(State(service): State<Arc<Service>>) -> impl IntoResponse {
    (
        [("content-type", metrics::CONTENT_TYPE)],
        service.metrics.text(),
    )
}
