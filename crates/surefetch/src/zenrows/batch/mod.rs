//! Batch: a job is a stored list of URLs, a run is one execution of it, and a task is one URL in a run.

mod shapes;

use http::Method;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use shapes::*;

use super::api::Api;
use crate::attempt::Resend;
use crate::error::{Error, ErrorKind, code};
use crate::money::Charge;
use crate::page::Page;
use crate::transport::Outgoing;

/// The Batch calls; see [`Api::batch`]. Every call that can spend needs an idempotency key, which makes its retry safe.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a>(&'a Api);

impl Api {
    /// Batch: lists of URLs that ZenRows fetches by itself.
    pub fn batch(&self) -> Batch<'_> {
        Batch(self)
    }
}

impl Batch<'_> {
    /// Creates a job. Keep `key` until this returns, and pass the same one after a crash.
    ///
    /// A job with no `external_id` gets the key as one, so that [`Batch::find`] works after the key has expired.
    pub async fn submit(self, submission: &Submission, key: &str) -> Result<Job, Error> {
        if submission.repeats {
            self.0.refuse_under_cap("a job that repeats")?;
        }
        let mut body = serde_json::to_value(submission).expect("a submission is plain data");
        body["external_id"] = submission.external_id.as_deref().unwrap_or(key).into();
        let outgoing = self.request(Method::POST, &["jobs"])?.json(&body);
        match self
            .0
            .start_work(outgoing, key, submission.quote().high)
            .await
        {
            // The job may exist although its answer was lost. A new key would then pay for it twice.
            Err(error)
                if error.code() == code::BATCH_KEY_TAKEN && submission.external_id.is_none() =>
            {
                self.find(key).await?.ok_or_else(|| {
                    error.with_hint(
                        "no job has this key yet, but the first call may still be running",
                    )
                })
            }
            result => result,
        }
    }

    /// The newest job with this `external_id`.
    pub async fn find(self, external_id: &str) -> Result<Option<Job>, Error> {
        Ok(self
            .jobs()
            .await?
            .into_iter()
            .find(|job| job.external_id.as_deref() == Some(external_id)))
    }

    /// Every job, newest first.
    pub async fn jobs(self) -> Result<Vec<Job>, Error> {
        self.0
            .list(
                self.request(Method::GET, &["jobs"])?.query("limit", "100"),
                "jobs",
                |_| false,
            )
            .await
    }

    /// One job, with its latest run.
    pub async fn job(self, id: &str) -> Result<Job, Error> {
        self.call(self.request(Method::GET, &["jobs", id])?).await
    }

    /// Halts a job and **erases its results**.
    pub async fn delete(self, id: &str) -> Result<(), Error> {
        self.0
            .send(
                self.request(Method::DELETE, &["jobs", id])?,
                Resend::Allowed,
            )
            .await
            .map(drop)
    }

    /// Adds tasks to an open job. `last` closes it.
    pub async fn add_tasks(
        self,
        id: &str,
        tasks: &[Task],
        last: bool,
        key: &str,
    ) -> Result<Run, Error> {
        let body = json!({"tasks": tasks, "last_batch": last});
        let outgoing = self
            .request(Method::POST, &["jobs", id, "tasks"])?
            .json(&body);
        let mut highest = Charge::UNKNOWN;
        if self.0.has_cap() {
            highest = self
                .job(id)
                .await?
                .task_quote()
                .high
                .times(tasks.len() as u64);
        }
        let added: Job = self.0.start_work(outgoing, key, highest).await?;
        Ok(added.latest_run.unwrap_or_default())
    }

    /// Accepts no more tasks for an open job. The queued ones still run.
    pub async fn close(self, id: &str) -> Result<Job, Error> {
        self.act(id, "close").await
    }

    /// Stops the latest run. Tasks in flight finish and are billed; the rest stay pending.
    pub async fn stop(self, id: &str) -> Result<Run, Error> {
        self.act(id, "stop").await
    }

    /// Pauses the latest run.
    pub async fn pause(self, id: &str) -> Result<Run, Error> {
        self.act(id, "pause").await
    }

    /// Resumes a paused run.
    pub async fn resume(self, id: &str) -> Result<Run, Error> {
        self.act(id, "resume").await
    }

    /// Runs part of the latest run again. There is no way to ask for all of it by leaving something out.
    pub async fn rerun(self, id: &str, which: Rerun, key: &str) -> Result<Job, Error> {
        let status = match which {
            Rerun::Pending => "pending",
            Rerun::PendingAndFailed => "failed,pending",
        };
        let outgoing = self
            .request(Method::POST, &["jobs", id, "rerun"])?
            .query("status", status);
        let mut highest = Charge::UNKNOWN;
        if self.0.has_cap() {
            let tasks = self
                .results(id)
                .await?
                .iter()
                .filter(|task| which.takes(task))
                .count();
            highest = self.job(id).await?.task_quote().high.times(tasks as u64);
        }
        self.0.start_work(outgoing, key, highest).await
    }

    /// Every run of a job, newest first.
    pub async fn runs(self, id: &str) -> Result<Vec<Run>, Error> {
        self.0
            .list(
                self.request(Method::GET, &["jobs", id, "runs"])?,
                "runs",
                |_| false,
            )
            .await
    }

    /// Every task of the latest run.
    pub async fn results(self, id: &str) -> Result<Vec<Row>, Error> {
        self.0
            .list(
                self.request(Method::GET, &["jobs", id, "results"])?,
                "results",
                |_| false,
            )
            .await
    }

    /// A finished task's page. It is free, and never sends the key to a presigned link.
    ///
    /// A link lasts two hours. Once it is refused, this fails with the code `LINK_EXPIRED`: list the results again.
    pub async fn content(self, id: &str, row: &Row) -> Result<Page, Error> {
        let mut page = match row.result_url.as_deref() {
            None | Some("") => {
                let path = ["jobs", id, "tasks", &row.task_id, "content"];
                self.0
                    .send(self.request(Method::GET, &path)?, Resend::Allowed)
                    .await?
            }
            Some(link) => self
                .0
                .follow(&self.0.batch_base(), link)
                .await
                .map_err(as_expired_link)?,
        };
        if let Some(content_type) = row.content_type() {
            page.body.content_type = Some(content_type.into());
        }
        Ok(page)
    }

    /// Replaces a scheduled job's schedule.
    pub async fn set_schedule(self, id: &str, schedule: &Schedule) -> Result<Job, Error> {
        self.0.refuse_under_cap("a schedule")?;
        self.call(
            self.request(Method::PUT, &["jobs", id, "schedule"])?
                .json(schedule),
        )
        .await
    }

    /// Pauses a schedule, or makes it active again.
    pub async fn pause_schedule(self, id: &str, paused: bool) -> Result<Job, Error> {
        if !paused {
            self.0.refuse_under_cap("a schedule")?;
        }
        let body = json!({"schedule_state": if paused { "paused" } else { "active" }});
        self.call(
            self.request(Method::POST, &["jobs", id, "schedule", "state"])?
                .json(&body),
        )
        .await
    }

    /// A job's webhook.
    pub async fn webhook(self, id: &str) -> Result<Webhook, Error> {
        self.call(self.request(Method::GET, &["jobs", id, "webhook"])?)
            .await
    }

    /// Sets a job's webhook.
    pub async fn set_webhook(self, id: &str, webhook: &Webhook) -> Result<Webhook, Error> {
        self.call(
            self.request(Method::PUT, &["jobs", id, "webhook"])?
                .json(webhook),
        )
        .await
    }

    /// Removes a job's webhook.
    pub async fn delete_webhook(self, id: &str) -> Result<(), Error> {
        self.0
            .send(
                self.request(Method::DELETE, &["jobs", id, "webhook"])?,
                Resend::Allowed,
            )
            .await
            .map(drop)
    }

    /// Sends one test event, and says whether the receiver took it.
    pub async fn test_webhook(self, webhook: &Webhook) -> Result<bool, Error> {
        let outcome: Value = self
            .0
            .json(
                self.request(Method::POST, &["webhook", "test"])?
                    .json(webhook),
                Resend::Never,
            )
            .await?;
        Ok(outcome["delivered"] == true)
    }

    /// The ids of the signing keys.
    pub async fn signing_keys(self) -> Result<SigningKeys, Error> {
        self.call(self.request(Method::GET, &["hmac", "keys"])?)
            .await
    }

    /// Makes a signing key. Its secret is shown only here. The first key is active at once; later ones are candidates.
    pub async fn rotate_signing_key(self) -> Result<super::webhook::SigningKey, Error> {
        let made: Value = self
            .0
            .json(
                self.request(Method::POST, &["hmac", "keys", "rotate"])?,
                Resend::Never,
            )
            .await?;
        let text = |member: &str| made[member].as_str().unwrap_or_default();
        super::webhook::SigningKey::new(text("kid"), text("secret"))
    }

    /// Makes the candidate key active, and drops the old one.
    pub async fn finish_rotation(self) -> Result<(), Error> {
        self.0
            .send(
                self.request(Method::POST, &["hmac", "keys", "rotate", "finalize"])?,
                Resend::Never,
            )
            .await
            .map(drop)
    }

    /// Drops the candidate key.
    pub async fn cancel_rotation(self) -> Result<(), Error> {
        self.0
            .send(
                self.request(Method::DELETE, &["hmac", "keys", "rotate"])?,
                Resend::Allowed,
            )
            .await
            .map(drop)
    }

    /// Stop, close, pause and resume are harmless to repeat.
    async fn act<T: DeserializeOwned>(self, id: &str, action: &str) -> Result<T, Error> {
        self.call(self.request(Method::POST, &["jobs", id, action])?)
            .await
    }

    async fn call<T: DeserializeOwned>(self, outgoing: Outgoing) -> Result<T, Error> {
        self.0.json(outgoing, Resend::Allowed).await
    }

    fn request(self, method: Method, path: &[&str]) -> Result<Outgoing, Error> {
        self.0.request_to(self.0.batch_base(), method, path)
    }
}

/// Storage refuses an old link with a bare status, which differs from one kind of storage to the next.
fn as_expired_link(error: Error) -> Error {
    if !["HTTP_400", "HTTP_401", "HTTP_403", "HTTP_404", "HTTP_410"].contains(&error.code()) {
        return error;
    }
    Error::unsent(
        ErrorKind::Service,
        code::LINK_EXPIRED,
        "the link to the result has expired",
    )
    .with_hint("list the results again")
    .with_source(error)
}
