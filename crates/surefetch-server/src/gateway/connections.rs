//! Accepts connections, and lets go of clients that stall.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use surefetch::CancellationToken;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep};
use tokio_io_timeout::TimeoutStream;
use tokio_util::task::TaskTracker;

/// How long a client may take over a request's head, or go without sending its body or reading its answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
/// When connections run short, one that has sent no whole head in this time makes room.
const PATIENCE_WHEN_FULL: Duration = Duration::from_millis(500);
const PAUSE_WHEN_FULL: Duration = Duration::from_millis(2);
const LARGEST_BUFFER: usize = 128 << 10;

/// The connections that have not sent a whole head yet, oldest first, each with the switch that closes it.
type Strangers = Mutex<BTreeMap<(Instant, SocketAddr), CancellationToken>>;

/// Serves until `stop` is cancelled, and then until the requests that have begun are answered.
pub(super) async fn serve(listener: TcpListener, routes: Router, stop: CancellationToken) {
    let connections = TaskTracker::new();
    let strangers = Arc::new(Strangers::default());
    let most = most_connections();
    let accepting = async {
        loop {
            if connections.len() < most
                && let Ok((stream, from)) = listener.accept().await
            {
                let connection = Connection {
                    from,
                    routes: routes.clone(),
                    strangers: strangers.clone(),
                    stop: stop.clone(),
                };
                connections.spawn(connection.serve(stream));
                continue;
            }
            close_strangers(&strangers, PATIENCE_WHEN_FULL);
            sleep(PAUSE_WHEN_FULL).await;
        }
    };
    stop.run_until_cancelled::<_>(accepting).await;
    drop(listener);
    connections.close();
    while tokio::time::timeout(PATIENCE_WHEN_FULL, connections.wait())
        .await
        .is_err()
    {
        close_strangers(&strangers, PATIENCE_WHEN_FULL);
    }
}

/// The rest of the process's files are for its calls to providers.
fn most_connections() -> usize {
    #[cfg(unix)]
    if let Ok(files) = rlimit::Resource::NOFILE.get_soft() {
        return usize::try_from(files / 3 * 2).unwrap_or(usize::MAX);
    }
    usize::MAX
}

fn close_strangers(strangers: &Strangers, patience: Duration) {
    let mut strangers = strangers.lock();
    while let Some(oldest) = strangers.first_entry()
        && oldest.key().0.elapsed() >= patience
    {
        oldest.remove().cancel();
    }
}

struct Connection {
    from: SocketAddr,
    routes: Router,
    strangers: Arc<Strangers>,
    stop: CancellationToken,
}

impl Connection {
    async fn serve(self, stream: TcpStream) {
        // Without it, answers only come later.
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(PATIENCE));

        let place = (Instant::now(), self.from);
        let close = CancellationToken::new();
        self.strangers.lock().insert(place, close.clone());
        let routes = TowerToHyperService::new(self.routes);
        let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
            self.strangers.lock().remove(&place);
            request.extensions_mut().insert(ConnectInfo(self.from));
            routes.call(request)
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(PATIENCE)
                .max_buf_size(LARGEST_BUFFER)
                .serve_connection(TokioIo::new(Box::pin(stream)), service)
        );
        // A connection's failure concerns its client alone.
        let serving = async {
            if self
                .stop
                .run_until_cancelled(connection.as_mut())
                .await
                .is_none()
            {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        };
        close.run_until_cancelled(serving).await;
        self.strangers.lock().remove(&place);
    }
}
