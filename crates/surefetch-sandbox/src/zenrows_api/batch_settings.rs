//! Batch schedules, webhooks and signing keys. They are stored and shown; nothing fires or is delivered.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Answer, Api, ApiState, fail, now, ok};
use crate::wire::Reply;

#[derive(Default)]
pub(super) struct SigningKeys {
    active: Option<Value>,
    candidate: Option<Value>,
}

pub(super) fn routes() -> Router<Arc<Api>> {
    let tested = json!({"delivered": false, "event_id": "test", "elapsed_ms": 0, "error": "the sandbox delivers nothing"});
    Router::new()
        .route(
            "/v1/jobs/{id}/schedule",
            put(async |api, id, Json(schedule)| reschedule(api, id, "schedule", schedule)),
        )
        .route(
            "/v1/jobs/{id}/schedule/state",
            post(async |api, id, Json(state): Json<Value>| {
                reschedule(api, id, "schedule_state", state["schedule_state"].clone())
            }),
        )
        .route(
            "/v1/jobs/{id}/webhook",
            get(webhook).put(set_webhook).delete(delete_webhook),
        )
        .route("/v1/webhook/test", post(async move || ok(&tested)))
        .route("/v1/hmac/keys", get(keys))
        .route("/v1/hmac/keys/rotate", post(rotate).delete(cancel_rotation))
        .route("/v1/hmac/keys/rotate/finalize", post(finalize))
}

fn reschedule(State(api): ApiState, Path(id): Path<String>, member: &str, value: Value) -> Answer {
    let mut stored = api.stored.lock();
    let job = stored.job(&id)?;
    if job.settings["type"] != "scheduled" {
        return Err(fail(409, "conflict"));
    }
    job.settings[member] = value;
    ok(&job.show())
}

fn no_content() -> Answer {
    Ok(Reply::new(204, "text/plain", ""))
}

async fn webhook(State(api): ApiState, Path(id): Path<String>) -> Answer {
    match &api.stored.lock().job(&id)?.settings["webhook"] {
        Value::Null => Err(fail(404, "not_found")),
        webhook => ok(webhook),
    }
}

async fn set_webhook(
    State(api): ApiState,
    Path(id): Path<String>,
    Json(webhook): Json<Value>,
) -> Answer {
    let mut stored = api.stored.lock();
    if !webhook["url"]
        .as_str()
        .is_some_and(|url| url.starts_with("https://"))
    {
        return Err(fail(400, "callback_url_must_be_https"));
    }
    if webhook["signature"] == true && stored.signing_keys.active.is_none() {
        return Err(fail(400, "webhook_signing_requires_active_key"));
    }
    stored.job(&id)?.settings["webhook"] = webhook.clone();
    ok(&webhook)
}

async fn delete_webhook(State(api): ApiState, Path(id): Path<String>) -> Answer {
    api.stored.lock().job(&id)?.settings["webhook"] = Value::Null;
    no_content()
}

async fn keys(State(api): ApiState) -> Answer {
    let keys = &api.stored.lock().signing_keys;
    ok(&json!({"active": keys.active, "candidate": keys.candidate}))
}

async fn rotate(State(api): ApiState) -> Answer {
    let mut stored = api.stored.lock();
    let mut key = json!({"kid": stored.new_id(), "created_at": now()});
    match &mut stored.signing_keys {
        SigningKeys {
            active: free @ None,
            ..
        }
        | SigningKeys {
            candidate: free @ None,
            ..
        } => *free = Some(key.clone()),
        _ => return Err(fail(409, "candidate_pending")),
    }
    key["secret"] = BASE64_STANDARD
        .encode([(); 32].map(|()| fastrand::u8(..)))
        .into();
    Ok(Reply::json(201, &key))
}

async fn finalize(State(api): ApiState) -> Answer {
    let keys = &mut api.stored.lock().signing_keys;
    let key = keys.active.insert(
        keys.candidate
            .take()
            .ok_or_else(|| fail(409, "no_candidate"))?,
    );
    ok(&json!({"active_kid": key["kid"], "created_at": key["created_at"]}))
}

async fn cancel_rotation(State(api): ApiState) -> Answer {
    api.stored
        .lock()
        .signing_keys
        .candidate
        .take()
        .ok_or_else(|| fail(409, "no_candidate"))?;
    no_content()
}
