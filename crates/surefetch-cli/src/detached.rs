//! Calls for callers that may walk away, as the gateway's and the MCP server's do.
//!
//! Nothing more is sent for a caller that has left. A try in flight is being paid for, so it goes on, and its result
//! is kept a while: if the caller's own retry comes, it gets that page and does not buy another.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use surefetch::{Call, CancellationToken, Client, Error, Page, Request};
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

const KEPT_FOR: Duration = Duration::from_secs(10 * 60);
const MOST_KEPT: usize = 1024;

type Task = JoinHandle<Result<Page, Error>>;
type Key = [u8; 32];

pub struct Detached {
    pub client: Client,
    tasks: TaskTracker,
    left_behind: Mutex<VecDeque<(Key, Instant, Task)>>,
}

/// A call that its caller is waiting for. Dropping it early leaves the call behind.
struct Waiting<'a> {
    calls: &'a Detached,
    request: &'a Request,
    stop: CancellationToken,
    task: Option<Task>,
}

impl Detached {
    pub fn new(client: Client) -> Detached {
        Detached { client, tasks: TaskTracker::new(), left_behind: Mutex::default() }
    }

    pub async fn fetch(&self, request: Request, call: Call) -> Result<Page, Error> {
        let request = Arc::new(request);
        if let Some(task) = self.adopt(&request) {
            let result = Waiting { calls: self, request: &request, stop: CancellationToken::new(), task: Some(task) }
                .result()
                .await;
            if !result.as_ref().is_err_and(Error::is_free) {
                return result;
            }
        }
        let (client, sent, stop) = (self.client.clone(), request.clone(), call.stop.clone());
        let task = self.tasks.spawn(async move { client.fetch_with(&sent, &call).await });
        Waiting { calls: self, request: &request, stop, task: Some(task) }.result().await
    }

    /// Waits for every call, so that none is cut off in flight.
    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn adopt(&self, request: &Request) -> Option<Task> {
        let mut left = self.left_behind.lock();
        while left.pop_front_if(|(_, since, _)| since.elapsed() > KEPT_FOR).is_some() {}
        let wanted = left.front().map(|_| key(request))?;
        let at = left.iter().position(|(key, ..)| *key == wanted)?;
        left.remove(at).map(|(.., task)| task)
    }
}

impl Waiting<'_> {
    async fn result(mut self) -> Result<Page, Error> {
        let result = self.task.as_mut().expect("it is set until the call ends").await;
        self.task = None;
        result.expect("a call does not panic")
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.stop.cancel();
        // A second POST may be meant as a second action, so it is never answered with the first one's result.
        if let Some(task) = self.task.take().filter(|_| self.request.is_repeatable()) {
            let mut left = self.calls.left_behind.lock();
            if left.len() >= MOST_KEPT {
                left.pop_front();
            }
            left.push_back((key(self.request), Instant::now(), task));
        }
    }
}

fn key(request: &Request) -> Key {
    let parts = (&request.url, request.method.as_str(), &request.options);
    Sha256::digest(serde_json::to_vec(&parts).expect("a request is plain data")).into()
}
