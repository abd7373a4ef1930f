//! Running a job. Calls go through the client's one loop; a clerk on the calling thread keeps the journal for them.

mod admit;
mod call;
mod clerk;
mod feeder;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use surefetch::{Amount, CancellationToken, Client, ErrorKind, PageOptions, Request, Spend};
use tokio::runtime::Handle;
use tokio::time::Instant;

use crate::store::{Reopen, Store};
use crate::{Result, Selectors};

/// A try's id is its worker's number, shifted by this, plus a count.
pub(crate) const TRY_BITS: u32 = 40;

/// Which definite failures a run tries again. Free ones that may pass always are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum RetryFailed {
    /// No others.
    #[default]
    Passing,
    /// Every failure that was free.
    Free,
    /// Also those that were charged, **which pays for them again**.
    All,
}

/// How to run a job.
#[derive(Clone)]
#[non_exhaustive]
pub struct Run {
    /// The client that fetches.
    pub client: Client,
    /// A cap on the job's spend, over all its runs and workers.
    pub max_spend: Option<Amount>,
    /// A ceiling on requests in flight to each provider, over all workers.
    pub concurrency: Option<usize>,
    /// Where `max_spend` or `concurrency` is not given, keep the job's last. A worker that joins a fleet always does.
    pub inherit_terms: bool,
    /// When the run must end.
    pub deadline: Option<Instant>,
    /// Send unconfirmed pages again.
    pub resend_unconfirmed: bool,
    /// Which failures to try again.
    pub retry_failed: RetryFailed,
    /// Buy stored pages again if they are older than this.
    pub refresh_older_than: Option<Duration>,
    /// Tried on each host's first pages, to warn early if one finds nothing.
    pub selectors: Selectors,
    /// Cancel it to stop sending. Pages in flight are waited for.
    pub stop: CancellationToken,
    /// Cancel it to stop at once. Pages in flight become unconfirmed.
    pub abort: CancellationToken,
    progress: Arc<Mutex<Progress>>,
}

impl Run {
    /// A run with no cap and no deadline.
    pub fn new(client: Client) -> Run {
        Run {
            client,
            max_spend: None,
            concurrency: None,
            inherit_terms: false,
            deadline: None,
            resend_unconfirmed: false,
            retry_failed: RetryFailed::Passing,
            refresh_older_than: None,
            selectors: Selectors::default(),
            stop: CancellationToken::new(),
            abort: CancellationToken::new(),
            progress: Arc::default(),
        }
    }

    pub(crate) fn reopen(&self) -> Reopen {
        Reopen {
            unconfirmed: self.resend_unconfirmed,
            refused: self.retry_failed >= RetryFailed::Free,
            charged: self.retry_failed >= RetryFailed::All,
            older_than: self
                .refresh_older_than
                .map(|age| age.as_millis().try_into().unwrap_or(i64::MAX)),
        }
    }

    /// How far the run has come. Clones share it.
    pub fn progress(&self) -> Progress {
        self.progress.lock().clone()
    }
}

/// How far a run has come.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// Pages that were pending when it began.
    pub total: u64,
    /// Pages that this worker fetched.
    pub fetched: u64,
    /// Pages that it could not.
    pub failed: u64,
    /// Requests that it sent.
    pub requests: u64,
    /// What the job has cost, over all runs and workers.
    pub spend: Vec<Spend>,
}

/// Why a run stopped before its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    /// `Account`, `Limit` or `Cancelled`.
    pub kind: ErrorKind,
    /// Such as `AUTH004`, `SPEND_CAP` or `DEADLINE`.
    pub code: String,
    /// The cause in words.
    pub message: String,
}

impl Halt {
    fn of(error: &surefetch::Error) -> Halt {
        Halt {
            kind: error.kind(),
            code: error.code().into(),
            message: error.message().to_string(),
        }
    }
}

/// How a run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ended {
    /// Why it stopped early, if it did.
    pub halt: Option<Halt>,
    /// What it did.
    pub progress: Progress,
}

pub(crate) fn run(
    store: &mut Store,
    options: PageOptions,
    run: &Run,
    runtime: &Handle,
) -> Result<Ended> {
    run.client
        .quotes(&Request::get("https://example.com/").options(options.clone()))?;
    let total = store.join(run.reopen(), |shared, alone| {
        let keep = run.inherit_terms || !alone;
        shared.cap = run.max_spend.or(shared.cap.filter(|_| keep));
        shared.concurrency = run.concurrency.or(shared.concurrency.filter(|_| keep));
        Ok(shared.cap.map_or(Ok(()), |cap| run.client.check_cap(cap))?)
    })?;
    run.progress.lock().total = total;
    let halt = clerk::Clerk::new(store, options, run, runtime).work()?;
    Ok(Ended {
        halt,
        progress: run.progress(),
    })
}
