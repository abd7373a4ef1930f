//! Calls for callers that may walk away, as the gateway's and the MCP server's do.
//!
//! Nothing more is sent for a caller that has left. A try in flight is being paid for, so it goes on, and its result
//! is kept a while: if the caller's own retry comes, it gets that page and does not buy another.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use surefetch::{Call, CancellationToken, Client, Error, Page, Request};
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

const KEPT_FOR: Duration = Duration::from_secs(10 * 60);
/// The most finished results that wait for a retry.
const MOST_KEPT: usize = 1024;

type Key = [u8; 32];

struct Task {
    handle: JoinHandle<Result<Page, Error>>,
    /// It ended at no cost, so there is nothing to keep.
    was_free: Arc<AtomicBool>,
}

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
        Detached {
            client,
            tasks: TaskTracker::new(),
            left_behind: Mutex::default(),
        }
    }

    pub async fn fetch(&self, request: Request, call: Call) -> Result<Page, Error> {
        let (request, stop) = (Arc::new(request), call.stop.clone());
        let wait_for = |task| {
            Waiting {
                calls: self,
                request: &request,
                stop: stop.clone(),
                task: Some(task),
            }
            .result()
        };
        while let Some(task) = self.adopt(&request) {
            let result = wait_for(task).await;
            if !result.as_ref().is_err_and(Error::is_free) {
                return result;
            }
        }
        let (client, sent, was_free) = (
            self.client.clone(),
            request.clone(),
            Arc::new(AtomicBool::new(false)),
        );
        let mark = was_free.clone();
        let handle = self.tasks.spawn(async move {
            client
                .fetch_with(&sent, &call)
                .await
                .inspect_err(|error| mark.store(error.is_free(), Ordering::Relaxed))
        });
        wait_for(Task { handle, was_free }).await
    }

    /// Waits for every call, so that none is cut off in flight.
    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn adopt(&self, request: &Request) -> Option<Task> {
        let mut left = self.left_behind.lock();
        while left
            .pop_front_if(|(_, since, _)| since.elapsed() > KEPT_FOR)
            .is_some()
        {}
        let wanted = left.front().map(|_| key(request))?;
        let at = left.iter().position(|(key, ..)| *key == wanted)?;
        left.remove(at).map(|(.., task)| task)
    }

    fn leave_behind(&self, request: &Request, task: Task) {
        let mut left = self.left_behind.lock();
        if left.len() >= MOST_KEPT {
            // Calls that were only queued must not push out the ones that were paid for.
            left.retain(|(.., task)| !task.was_free.load(Ordering::Relaxed));
            let mut excess = left
                .iter()
                .filter(|(.., task)| task.handle.is_finished())
                .count()
                .saturating_sub(MOST_KEPT - 1);
            left.retain(|(.., task)| {
                let goes = excess > 0 && task.handle.is_finished();
                excess -= usize::from(goes);
                !goes
            });
        }
        left.push_back((key(request), Instant::now(), task));
    }
}

impl Waiting<'_> {
    async fn result(mut self) -> Result<Page, Error> {
        let result = (&mut self
            .task
            .as_mut()
            .expect("it is set until the call ends")
            .handle)
            .await;
        self.task = None;
        result.expect("a call does not panic")
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let Some(task) = self.task.take() else { return };
        self.stop.cancel();
        // A second POST may be meant as a second action, so it is never answered with the first one's result.
        if self.request.is_repeatable() {
            self.calls.leave_behind(self.request, task);
        }
    }
}

fn key(request: &Request) -> Key {
    let parts = (&request.url, request.method.as_str(), &request.options);
    Sha256::digest(serde_json::to_vec(&parts).expect("a request is plain data")).into()
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use surefetch::{Account, Provider};
    use surefetch_sandbox::{Config, Sandbox};

    use super::*;

    #[tokio::test]
    async fn calls_that_were_only_queued_never_hide_a_page_that_was_paid_for() {
        let sandbox = Sandbox::start(Config {
            latency: Duration::from_secs(1),
            ..Config::default()
        })
        .await
        .unwrap();
        let account = Account::new(Provider::ZENROWS, "key").base_url(sandbox.url());
        let calls = Detached::new(Client::builder(account).concurrency(1).build().unwrap());
        let fetch = |url: &str| Box::pin(calls.fetch(url.into(), Call::default()));
        let [mut flying, mut twin] = [(); 2].map(|()| fetch("https://shop.example/"));
        assert!(
            (&mut flying)
                .now_or_never()
                .or((&mut twin).now_or_never())
                .is_none()
        );
        while sandbox.bill().requests == 0 {
            tokio::task::yield_now().await;
        }
        drop((twin, flying));
        for n in 0..MOST_KEPT + 10 {
            fetch(&format!("https://shop.example/{n}")).now_or_never();
        }
        fetch("https://shop.example/").await.unwrap();
        assert_eq!(sandbox.bill().requests, 1);
    }
}
