//! Batch jobs, their runs and their results.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{Answer, Api, ApiState, Stored, fail, listing, now, ok};
use crate::account::Outcome;
use crate::wire::zenrows::{content, problem, problem_of, refuse, setup};
use crate::wire::{Params, Reply, header};

#[derive(Clone)]
struct Task {
    url: String,
    external_id: Value,
    status: &'static str,
    error: Option<Value>,
}

pub(super) struct Job {
    id: String,
    /// The members that are echoed as they were set.
    pub settings: Value,
    params: Params,
    tasks: Vec<Task>,
    /// Earlier runs, as they ended.
    past_runs: Vec<Value>,
    /// The latest run's status. A scheduled job has no run.
    run: Option<&'static str>,
    paused: bool,
    /// No task before this one is pending.
    next: usize,
}

impl Job {
    pub fn is_active(&self) -> bool {
        matches!(self.run, Some("running" | "pending"))
    }

    fn run_id(&self) -> String {
        format!("{:02}{}", self.past_runs.len() + 2, &self.id[2..])
    }

    fn show_run(&self) -> Value {
        let Some(status) = self.run else {
            return Value::Null;
        };
        let count = |statuses: &[&str]| {
            self.tasks
                .iter()
                .filter(|task| statuses.contains(&task.status))
                .count()
        };
        let (successful, failed) = (count(&["successful", "expired"]), count(&["failed"]));
        json!({
            "run_id": self.run_id(), "job_id": self.id, "run_sequence": self.past_runs.len() + 1, "status": status,
            "pause_state": if self.paused { "paused" } else { "active" }, "ingest_status": "done",
            "failure_reason": (status == "failed").then_some("insufficient_credits"),
            "stats": {"total": self.tasks.len(), "completed": successful + failed, "successful": successful, "failed": failed},
            "created_at": self.settings["created_at"], "updated_at": now(),
        })
    }

    pub fn show(&self) -> Value {
        let mut job = self.settings.clone();
        (job["job_id"], job["latest_run"], job["updated_at"]) =
            (json!(self.id), self.show_run(), json!(now()));
        job
    }

    fn add(&mut self, request: &Value) -> Result<usize, Reply> {
        let mut added = Vec::new();
        for (index, task) in request["tasks"]
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
        {
            let Some(url) = task["url"]
                .as_str()
                .filter(|url| url.len() <= 2048 && url.starts_with("http"))
            else {
                let mut problem = problem(400, "invalid_argument", "A task is invalid");
                problem["invalid_tasks"] = json!([{"index": index, "reason": "malformed_url"}]);
                return Err(refuse(&problem));
            };
            added.push(Task {
                url: url.into(),
                external_id: task["external_id"].clone(),
                status: "pending",
                error: None,
            });
        }
        self.tasks.extend_from_slice(&added);
        Ok(added.len())
    }
}

impl Stored {
    pub(super) fn job(&mut self, id: &str) -> Result<&mut Job, Reply> {
        self.jobs
            .iter_mut()
            .find(|job| job.id == id)
            .ok_or_else(|| fail(404, "not_found"))
    }
}

pub(super) fn routes() -> Router<Arc<Api>> {
    let job = async |State(api): ApiState, Path(id): Path<String>| {
        ok(&api.stored.lock().job(&id)?.show())
    };
    Router::new()
        .route("/v1/jobs", post(submit).get(jobs))
        .route("/v1/jobs/{id}", get(job).delete(delete))
        .route("/v1/jobs/{id}/tasks", post(add_tasks))
        .route("/v1/jobs/{id}/rerun", post(rerun))
        .route("/v1/jobs/{id}/{action}", post(act))
        .route("/v1/jobs/{id}/runs", get(runs))
        .route(
            "/v1/jobs/{id}/runs/{run}",
            get(
                async |State(api): ApiState, Path((id, _)): Path<(String, String)>| {
                    ok(&api.stored.lock().job(&id)?.show_run())
                },
            ),
        )
        .route("/v1/jobs/{id}/results", get(results))
        .route("/v1/jobs/{id}/runs/{run}/results", get(results))
        .route(
            "/v1/jobs/{id}/tasks/{task}/content",
            get(
                async |State(api): ApiState, Path((id, task)): Path<(String, usize)>| {
                    page(&api, &id, task)
                },
            ),
        )
}

fn conflict() -> Reply {
    fail(409, "idempotency_key_conflict")
}

async fn submit(State(api): ApiState, headers: HeaderMap, Json(request): Json<Value>) -> Answer {
    let mut stored = api.stored.lock();
    let answer = stored.once(&headers, request.clone(), conflict(), |stored| {
        if stored.is_full() {
            return Err(fail(429, "quota_exceeded"));
        }
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let params: Params = request["zenrows_params"].as_object().into_iter().flatten().map(|(k, v)| (k.clone(), text(v))).collect();
        if params.contains_key("screenshot") {
            return Err(fail(400, "unknown_param"));
        }
        let mut settings = json!({"type": "regular", "status": "closed", "zenrows_params": params, "created_at": now()});
        for member in ["type", "status", "external_id", "name", "schedule", "webhook"] {
            if let Some(value) = request.get(member) { settings[member] = value.clone(); }
        }
        let run = (settings["type"] == "regular").then_some("running");
        let mut job = Job { id: stored.new_id(), settings, params, tasks: Vec::new(), past_runs: Vec::new(), run, paused: false, next: 0 };
        let accepted = job.add(&request)?;
        let answer = json!({"job_id": job.id, "status": job.settings["status"], "accepted_tasks": accepted, "latest_run": job.show_run()});
        tokio::spawn(work(api.clone(), job.id.clone(), job.run_id()));
        stored.jobs.push(job);
        Ok(answer)
    })?;
    let first_url = request["tasks"][0]["url"].as_str().unwrap_or_default();
    if first_url.contains("sandbox=late-503") && !stored.has_failed_late {
        fail_late(&mut stored, first_url.contains("late-503-no-job"));
        return Err(fail(503, "unavailable"));
    }
    Ok(Reply::json(201, &answer))
}

/// The newest job is stopped or taken back, and its key is kept, so that a retry gets a conflict.
fn fail_late(stored: &mut Stored, leaves_no_job: bool) {
    stored.has_failed_late = true;
    for (request, _) in stored.answered.values_mut() {
        *request = Value::Null;
    }
    if leaves_no_job {
        stored.jobs.pop();
    } else if let Some(job) = stored.jobs.last_mut() {
        job.run = Some("stopped");
    }
}

/// Works through one run's tasks, until it ends or another run replaces it.
async fn work(api: Arc<Api>, id: String, run_id: String) -> Option<()> {
    loop {
        let next = {
            let mut stored = api.stored.lock();
            let job = stored
                .job(&id)
                .ok()
                .filter(|job| job.is_active() && job.run_id() == run_id)?;
            job.next += job.tasks[job.next..]
                .iter()
                .take_while(|task| task.status != "pending")
                .count();
            let idle = if job.settings["status"] == "open" {
                "pending"
            } else {
                "completed"
            };
            job.run = Some(if job.next < job.tasks.len() {
                "running"
            } else {
                idle
            });
            job.tasks
                .get_mut(job.next)
                .filter(|_| !job.paused)
                .map(|task| {
                    task.status = "processing";
                    (job.next, task.url.clone(), setup(&job.params))
                })
        };
        let Some((index, url, setup)) = next else {
            tokio::time::sleep(Duration::from_millis(20)).await;
            continue;
        };
        let outcome = api.buy(&url, setup).await;
        let mut stored = api.stored.lock();
        let job = stored.job(&id).ok()?;
        let task = &mut job.tasks[index];
        task.error = problem_of(outcome).filter(|_| outcome != Outcome::NoCredit);
        task.status = match task.error {
            None if outcome == Outcome::NoCredit => {
                job.run = Some("failed");
                "pending"
            }
            // Stands for a result older than the fourteen days for which they are kept.
            None if url.contains("sandbox=expired") => "expired",
            None => "successful",
            Some(_) => "failed",
        };
    }
}

async fn jobs(State(api): ApiState, Query(params): Query<Params>) -> Answer {
    listing(
        "jobs",
        api.stored.lock().jobs.iter().rev(),
        &params,
        Job::show,
    )
}

async fn delete(State(api): ApiState, Path(id): Path<String>) -> Answer {
    let mut stored = api.stored.lock();
    stored.job(&id)?;
    stored.jobs.retain(|job| job.id != id);
    Ok(Reply::new(202, "text/plain", ""))
}

async fn add_tasks(
    State(api): ApiState,
    Path(id): Path<String>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Answer {
    ok(&api.stored.lock().once(&headers, request.clone(), conflict(), |stored| {
        let job = stored.job(&id)?;
        if job.settings["status"] != "open" {
            return Err(fail(409, "job_not_open"));
        }
        let accepted = job.add(&request)?;
        if request["last_batch"] == true {
            job.settings["status"] = "closed".into();
        }
        Ok(json!({"accepted_tasks": accepted, "job_status": job.settings["status"], "latest_run": job.show_run()}))
    })?)
}

async fn act(State(api): ApiState, Path((id, action)): Path<(String, String)>) -> Answer {
    let mut stored = api.stored.lock();
    let job = stored.job(&id)?;
    match action.as_str() {
        "close" => {
            job.settings["status"] = "closed".into();
            return ok(&job.show());
        }
        "stop" | "cancel" if job.is_active() || job.run == Some("stopped") => {
            job.run = Some("stopped")
        }
        "pause" | "resume" if job.is_active() => job.paused = action == "pause",
        "stop" | "cancel" | "pause" | "resume" => return Err(fail(409, "run_not_stoppable")),
        _ => return Err(fail(404, "not_found")),
    }
    ok(&job.show_run())
}

async fn rerun(
    State(api): ApiState,
    Path(id): Path<String>,
    Query(params): Query<Params>,
    headers: HeaderMap,
) -> Answer {
    let answer = api.stored.lock().once(&headers, json!([id, params.get("status")]), conflict(), |stored| {
        let job = stored.job(&id)?;
        // Without `status`, every task runs and is billed again.
        let chosen = |task: &Task| params.get("status").is_none_or(|list| list.split(',').any(|status| status == task.status));
        let retried = job.tasks.iter().filter(|task| chosen(task)).count();
        if job.is_active() || retried == 0 {
            return Err(fail(409, if job.is_active() { "run_not_terminal" } else { "no_matching_tasks" }));
        }
        job.past_runs.push(job.show_run());
        for task in job.tasks.iter_mut().filter(|task| chosen(task)) { task.status = "pending"; task.error = None; }
        (job.run, job.paused, job.next) = (Some("running"), false, 0);
        tokio::spawn(work(api.clone(), id.clone(), job.run_id()));
        let (status, inherited) = (&job.settings["status"], job.tasks.len() - retried);
        Ok(json!({"job_id": id, "status": status, "latest_run": job.show_run(), "retried_tasks": retried, "inherited_tasks": inherited}))
    })?;
    Ok(Reply::json(201, &answer))
}

async fn runs(
    State(api): ApiState,
    Path(id): Path<String>,
    Query(params): Query<Params>,
) -> Answer {
    let mut stored = api.stored.lock();
    let job = stored.job(&id)?;
    let runs: Vec<_> = job
        .past_runs
        .iter()
        .cloned()
        .chain(job.run.map(|_| job.show_run()))
        .collect();
    listing("runs", runs.into_iter().rev(), &params, |run| run)
}

fn epoch_ms() -> u128 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis()
}

async fn results(
    State(api): ApiState,
    Path(path): Path<Vec<String>>,
    Query(params): Query<Params>,
    headers: HeaderMap,
) -> Answer {
    let mut stored = api.stored.lock();
    let job = stored.job(&path[0])?;
    let wanted = |status| match params.get("status").map_or("all", String::as_str) {
        "successful" => ["successful", "expired"].contains(&status),
        "processing" => ["processing", "pending"].contains(&status),
        other => other == "all" || other == status,
    };
    let (host, expires) = (
        header(&headers, "host").unwrap_or_default(),
        epoch_ms() + api.account.config.link_lifetime.as_millis(),
    );
    let tasks: Vec<_> = job
        .tasks
        .iter()
        .enumerate()
        .filter(|(_, task)| wanted(task.status))
        .collect();
    listing("results", tasks.into_iter(), &params, |(index, task)| {
        let link = (task.status == "successful")
            .then(|| format!("http://{host}/storage/{}/{index}?expires={expires}", job.id));
        json!({
            "task_id": index.to_string(), "run_id": job.run_id(), "url": task.url, "status": task.status, "error": task.error,
            "external_id": task.external_id, "type": job.params.get("response_type").map_or("html", String::as_str),
            "result_url": link.unwrap_or_default(), "created_at": job.settings["created_at"], "updated_at": now(),
        })
    })
}

fn page(api: &Api, id: &str, task: usize) -> Answer {
    let mut stored = api.stored.lock();
    let job = stored.job(id)?;
    let task = job.tasks.get(task).ok_or_else(|| fail(404, "not_found"))?;
    match (task.status, &task.error) {
        ("successful", _) => {
            let (body, content_type) = content(&api.account, &job.params, &task.url);
            Ok(Reply::new(200, content_type, body))
        }
        ("expired", _) => Err(fail(410, "result_expired")),
        (_, Some(problem)) => Err(Reply::new(
            422,
            "application/problem+json",
            problem.to_string(),
        )),
        _ => Err(fail(409, "task_not_ready")),
    }
}

/// Stands for storage on another host. It refuses a key, which it should never have been sent.
pub(super) async fn presigned(
    State(api): ApiState,
    Path((id, task)): Path<(String, usize)>,
    Query(params): Query<Params>,
    headers: HeaderMap,
) -> Answer {
    let is_fresh = params
        .get("expires")
        .and_then(|at| at.parse().ok())
        .is_some_and(|at: u128| epoch_ms() <= at);
    match headers.contains_key("x-api-key") || params.contains_key("apikey") {
        true => Err(Reply::new(418, "text/plain", "a key was sent to storage")),
        false if is_fresh => page(&api, &id, task),
        false => Err(Reply::new(
            403,
            "application/xml",
            "<Error><Code>AccessDenied</Code></Error>",
        )),
    }
}
