//! Calls for callers that may walk away, as the gateway's and the MCP server's do.
//!
//! Nothing more is sent for a caller that has left. An attempt in flight is being paid for, so it goes on, and its
//! result is kept a while: if the caller's own retry comes, it gets that page and does not buy another.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use surefetch::{Call, CancellationToken, Client, Error, Page, PageKey, Request, Tier};
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

const KEPT_FOR: Duration = Duration::from_secs(10 * 60);
/// The most finished results that wait for a retry.
const MOST_KEPT: usize = 1024;

/// What makes a request the retry of another. The result may be a failure, which says nothing about another tier.
#[derive(Clone, Copy, PartialEq)]
struct Purchase {
    key: PageKey,
    tier: Tier,
}

struct Task {
    handle: JoinHandle<Result<Page, Error>>,
    /// It ended at no cost, so there is nothing to keep.
    was_free: Arc<AtomicBool>,
}

struct Abandoned {
    purchase: Purchase,
    since: Instant,
    task: Task,
}

pub(crate) struct Detached {
    pub client: Client,
    tasks: TaskTracker,
    abandoned: Mutex<VecDeque<Abandoned>>,
}

/// A call that its caller is waiting for. Dropping it early abandons the call.
struct Awaited<'a> {
    calls: &'a Detached,
    purchase: Option<Purchase>,
    stop: CancellationToken,
    task: Option<Task>,
}

impl Detached {
    pub fn new(client: Client) -> Detached {
        Detached {
            client,
            tasks: TaskTracker::new(),
            abandoned: Mutex::default(),
        }
    }

    pub async fn fetch(&self, request: Request, call: Call) -> Result<Page, Error> {
        let purchase = purchase(&request);
        let stop = call.stop.clone();
        let awaited = |task| Awaited {
            calls: self,
            purchase,
            stop: stop.clone(),
            task: Some(task),
        };
        while let Some(task) = purchase.and_then(|purchase| self.adopt(purchase)) {
            let result = awaited(task).result().await;
            if !result.as_ref().is_err_and(Error::is_free) {
                return result;
            }
        }
        awaited(self.spawn(request, call)).result().await
    }

    /// Waits for every call, so that none is cut off in flight.
    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn spawn(&self, request: Request, call: Call) -> Task {
        let client = self.client.clone();
        let was_free = Arc::new(AtomicBool::new(false));
        let flag = was_free.clone();
        let handle = self.tasks.spawn(async move {
            let result = client.fetch_with(&request, &call).await;
            flag.store(
                result.as_ref().is_err_and(Error::is_free),
                Ordering::Relaxed,
            );
            result
        });
        Task { handle, was_free }
    }

    fn adopt(&self, purchase: Purchase) -> Option<Task> {
        let mut abandoned = self.abandoned.lock();
        while abandoned
            .front()
            .is_some_and(|call| call.since.elapsed() > KEPT_FOR)
        {
            abandoned.pop_front();
        }
        let at = abandoned
            .iter()
            .position(|call| call.purchase == purchase)?;
        Some(abandoned.remove(at)?.task)
    }

    fn abandon(&self, purchase: Purchase, task: Task) {
        let mut abandoned = self.abandoned.lock();
        if abandoned.len() >= MOST_KEPT {
            // Calls that were only queued must not push out the ones that were paid for.
            abandoned.retain(|call| !call.task.was_free.load(Ordering::Relaxed));
            let is_finished = |call: &Abandoned| call.task.handle.is_finished();
            let finished = abandoned.iter().filter(|call| is_finished(call)).count();
            for _ in MOST_KEPT..=finished {
                if let Some(oldest) = abandoned.iter().position(is_finished) {
                    abandoned.remove(oldest);
                }
            }
        }
        abandoned.push_back(Abandoned {
            purchase,
            since: Instant::now(),
            task,
        });
    }
}

/// A second POST may be meant as a second action, so it is never answered with the first one's result.
fn purchase(request: &Request) -> Option<Purchase> {
    if !request.is_repeatable() {
        return None;
    }
    Some(Purchase {
        key: request.key().ok()?,
        tier: request.options.tier(),
    })
}

impl Awaited<'_> {
    async fn result(mut self) -> Result<Page, Error> {
        let task = self.task.as_mut().expect("it is set until the call ends");
        let result = (&mut task.handle).await;
        self.task = None;
        result.expect("the client turns a call's panic into an error")
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        let Some(task) = self.task.take() else { return };
        self.stop.cancel();
        if let Some(purchase) = self.purchase {
            self.calls.abandon(purchase, task);
        }
    }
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
