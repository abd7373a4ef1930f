//! A server that plays back exact bytes, for answers and connection faults that no working provider gives.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

/// What the server does with one request, once it has read it.
#[derive(Clone, Debug)]
pub enum Act {
    /// Writes these bytes and keeps the connection.
    Send(Vec<u8>),
    /// Writes these bytes, which may be none, and closes the connection after this long.
    SendAndClose(Vec<u8>, Duration),
    /// Resets the connection.
    Reset,
    /// Says nothing, for ever.
    Hang,
}

impl Act {
    /// A whole HTTP answer.
    pub fn answer(status: u16, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Act {
        let headers: String = headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let head = format!(
            "HTTP/1.1 {status} Scripted\r\ncontent-length: {}\r\n{headers}\r\n",
            body.as_ref().len()
        );
        Act::Send([head.as_bytes(), body.as_ref()].concat())
    }

    /// Closes the connection without a word.
    pub fn close() -> Act {
        Act::SendAndClose(Vec::new(), Duration::ZERO)
    }
}

/// A request as it arrived.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// The request line and the headers.
    pub head: String,
    /// The body.
    pub body: Vec<u8>,
}

impl Seen {
    /// The path with its query.
    pub fn target(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }

    /// A query parameter, decoded once.
    pub fn param(&self, name: &str) -> Option<String> {
        let (_, query) = self.target().split_once('?')?;
        url::form_urlencoded::parse(query.as_bytes())
            .find(|(found, _)| found == name)
            .map(|(_, value)| value.into())
    }

    /// A header's value.
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers
            .find(|(found, _)| found.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }
}

/// A running playback server. Dropping it closes its port and its connections.
#[derive(Debug)]
pub struct Replay {
    url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    server: AbortHandle,
}

impl Replay {
    /// Answers the nth request with the nth act. The last act repeats.
    pub async fn start(script: impl Into<Vec<Act>>) -> io::Result<Replay> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (url, seen) = (
            format!("http://{}", listener.local_addr()?),
            Arc::<Mutex<Vec<Seen>>>::default(),
        );
        let (script, log): (Arc<[Act]>, _) = (script.into().into(), seen.clone());
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(play(stream, script.clone(), log.clone()));
            }
        });
        Ok(Replay {
            url,
            seen,
            server: server.abort_handle(),
        })
    }

    /// The origin, such as `http://127.0.0.1:41234`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The requests so far.
    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn play(stream: TcpStream, script: Arc<[Act]>, log: Arc<Mutex<Vec<Seen>>>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut seen = Seen::default();
        while !seen.head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut seen.head).await? == 0 {
                return Ok(());
            }
        }
        seen.body = vec![
            0;
            seen.header("content-length")
                .and_then(|length| length.parse().ok())
                .unwrap_or(0)
        ];
        stream.read_exact(&mut seen.body).await?;
        let act = {
            let mut log = log.lock();
            log.push(seen);
            script.get(log.len() - 1).or(script.last())
        };
        match act.unwrap_or(&Act::Hang) {
            Act::Send(bytes) => stream.write_all(bytes).await?,
            Act::SendAndClose(bytes, after) => {
                stream.write_all(bytes).await?;
                tokio::time::sleep(*after).await;
                return Ok(());
            }
            Act::Reset => return stream.get_ref().set_zero_linger(),
            Act::Hang => std::future::pending().await,
        }
    }
}
