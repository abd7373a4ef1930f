//! A job for calls that come one by one, as a gateway's or a spider's do.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use surefetch::{
    Amount, Attempt, Call, Clearance, Client, Error, Gate, Intent, Observer, Page, PageKey,
    Request, Spend, Target, code,
};
use tokio::sync::oneshot;

use super::call::{CallEnding, Reporter, cancelled};
use super::on_demand::{self, Answer, Mail, Waiting};
use crate::model::demand::Role;
use crate::model::terms::Terms;
use crate::store::{Access, Address, Purpose, Source, Store, Want};

/// Keeps the pages, the books and the cap of single calls in a job, so that they outlast the process.
///
/// A page, or a failure that was paid for, serves the same request for ten minutes, or for the period of
/// [`Terms::every`]. A request that is no GET is recorded, and is always sent.
pub struct Keeper {
    client: Client,
    cap: Option<Amount>,
    post: Sender<Mail>,
    spend: Arc<Mutex<Vec<Spend>>>,
    left: Mutex<Option<oneshot::Receiver<Result<(), crate::Error>>>>,
}

/// A call's result.
#[non_exhaustive]
pub struct Served {
    /// The page, or why there is none.
    pub result: Result<Page, Error>,
    /// How long ago it was bought, if that was for another call. Its receipt then shows no charge.
    pub age: Option<Duration>,
}

impl Keeper {
    /// Opens or creates the job, and blocks while it does. The cap is that of `terms`. If `client` has one too, for
    /// other work beside this, it begins anew with each of the job's periods.
    pub fn open(
        address: &Address,
        mut terms: Terms,
        client: Client,
    ) -> Result<Keeper, crate::Error> {
        terms
            .max_spend
            .map(|cap| client.check_cap(cap))
            .transpose()?;
        terms.check = client.page_check().clone();
        let mut store = Store::open(address, Access::Create, terms.lease)?;
        let spend = Arc::new(Mutex::new(store.attend(Source::of(&client), &terms)?));
        let (post, mail) = mpsc::channel();
        let (has_left, left) = oneshot::channel();
        let keeper = Keeper {
            client: client.clone(),
            cap: terms.max_spend,
            post: post.clone(),
            spend: spend.clone(),
            left: Mutex::new(Some(left)),
        };
        std::thread::spawn(move || {
            let result = on_demand::serve(&mut store, &terms, &client, post, &mail, &spend);
            // The file must be whole before anyone hears that it is closed.
            drop(store);
            let _ = has_left.send(result);
        });
        Ok(keeper)
    }

    /// Serves the request from the job, unless `refreshes`, or else buys it through the job.
    pub async fn fetch(&self, request: &Request, call: &Call, refreshes: bool) -> Served {
        self.serve(request, call, refreshes)
            .await
            .unwrap_or_else(|error| Served {
                result: Err(error),
                age: None,
            })
    }

    async fn serve(
        &self,
        request: &Request,
        call: &Call,
        refreshes: bool,
    ) -> Result<Served, Error> {
        let mut want = self.want(request, call)?;
        want.purpose = if refreshes {
            Purpose::Refresh
        } else {
            Purpose::Reuse
        };
        let mut held = None;
        loop {
            match self.ask(want.clone(), call).await? {
                Answer::Buy(ending, tried) => {
                    let result = self.buy(request, Call::clone(call), ending, tried).await;
                    let has_no_better = result
                        .as_ref()
                        .is_err_and(|error| error.code() == code::NO_BETTER_TIER);
                    return Ok(held
                        .filter(|_| has_no_better)
                        .unwrap_or(Served { result, age: None }));
                }
                Answer::Stored(stored) => {
                    let age = Some(stored.age);
                    let Some(result) = stored.restore() else {
                        want.purpose = Purpose::Refresh;
                        continue;
                    };
                    // It may have been bought under another check, or without leave to climb.
                    let check = call.check.as_deref().unwrap_or(self.client.page_check());
                    let (result, tried) =
                        self.client
                            .recheck(&request.url, result, check, want.ceiling.is_some());
                    let served = Served { result, age };
                    if tried.shortfall.is_none()
                        || want.ceiling.is_none()
                        || want.purpose == Purpose::Climb
                    {
                        return Ok(served);
                    }
                    held = Some(served);
                    want.purpose = Purpose::Climb;
                }
            }
        }
    }

    fn want(&self, request: &Request, call: &Call) -> Result<Want, Error> {
        let target: Target = request.check()?;
        let escalation = call
            .escalation
            .as_ref()
            .or(self.client.escalation())
            .filter(|_| request.is_get() && !call.stays_at_its_tier);
        let (key, role) = if request.is_get() {
            (request.key()?, Role::Record)
        } else {
            // A second POST may be meant as a second action.
            (PageKey(fastrand::u128(..).to_le_bytes()), Role::Action)
        };
        Ok(Want {
            key,
            host: target.host().into(),
            url: request.url.clone(),
            role,
            tier: request.options.tier(),
            ceiling: escalation.map(|escalation| escalation.ceiling),
            purpose: Purpose::Reuse,
        })
    }

    async fn ask(&self, want: Want, call: &Call) -> Result<Answer, Error> {
        let (reply, answer) = oneshot::channel();
        self.post
            .send(Mail::Want(Box::new(Waiting { want, reply })))
            .map_err(|_| cancelled())?;
        call.stop
            .run_until_cancelled(answer)
            .await
            .and_then(Result::ok)
            .ok_or_else(cancelled)?
    }

    async fn buy(
        &self,
        request: &Request,
        mut call: Call,
        ending: CallEnding<Mail>,
        tried: Vec<surefetch::Tried>,
    ) -> Result<Page, Error> {
        let both = Arc::new(Both {
            reporter: ending.reporter.clone(),
            gate: call.gate.take(),
            observer: call.observer.take(),
        });
        call.gate = Some(both.clone());
        call.observer = Some(both);
        call.tried = tried;
        let result = self.client.fetch_with(request, &call).await;
        ending.report(Some(result.as_ref().map(drop).map_err(Error::clone)));
        // A page that a caller has had must be in the job and in its books.
        let (waiting, stored) = oneshot::channel();
        let _ = self.post.send(Mail::Sync(waiting));
        let _ = stored.await;
        result
    }

    /// What counts against the cap: the spend in this period, or else in all.
    pub fn spend(&self) -> Vec<Spend> {
        self.spend.lock().clone()
    }

    /// The job's cap.
    pub fn max_spend(&self) -> Option<Amount> {
        self.cap
    }

    /// Stores what has arrived, and leaves the job. Calls that are still in flight become unconfirmed.
    pub async fn close(&self) -> Result<(), crate::Error> {
        let _ = self.post.send(Mail::Close);
        let Some(left) = self.left.lock().take() else {
            return Ok(());
        };
        left.await.unwrap_or(Ok(()))
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _ = self.post.send(Mail::Close);
    }
}

/// The caller's own gate and observer, and then the job's.
struct Both {
    reporter: Arc<Reporter<Mail>>,
    gate: Option<Arc<dyn Gate>>,
    observer: Option<Arc<dyn Observer>>,
}

impl Gate for Both {
    fn admit(&self, intent: Intent) -> BoxFuture<'_, Result<Clearance, Error>> {
        Box::pin(async move {
            if let Some(own) = &self.gate
                && own.admit(intent.clone()).await? == Clearance::Later
            {
                return Ok(Clearance::Later);
            }
            self.reporter.admit(intent).await
        })
    }

    fn reopened(&self) -> BoxFuture<'_, ()> {
        self.gate
            .as_ref()
            .map_or(Box::pin(async {}), |own| own.reopened())
    }

    fn withdraw(&self) {
        self.gate.iter().for_each(|own| own.withdraw());
        self.reporter.withdraw();
    }
}

impl Observer for Both {
    fn attempt_ended(&self, attempt: Attempt<'_>) {
        self.reporter.attempt_ended(attempt);
        self.observer
            .iter()
            .for_each(|own| own.attempt_ended(attempt));
    }

    fn waiting(&self, wait: Duration) {
        self.observer.iter().for_each(|own| own.waiting(wait));
    }
}
