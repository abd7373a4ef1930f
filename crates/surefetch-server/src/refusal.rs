//! How a failure is answered, so that a caller's own retries never pay twice or make a site act twice.

use axum::http::StatusCode;
use serde_json::{Value, json};
use surefetch::{Error, ErrorKind, code};

pub(crate) const QUEUE_FULL: &str = "QUEUE_FULL";
pub(crate) const PROBLEM_JSON: &str = "application/problem+json";
/// A status that no SDK resends on.
const DO_NOT_RESEND: u16 = 424;

pub(crate) fn bad_request(why: impl Into<String>) -> Error {
    Error::unsent(ErrorKind::Request, "REQS004", why.into())
}

/// A failure with the status that the caller gets for it.
pub(crate) struct Refusal<'a> {
    error: &'a Error,
    pub status: u16,
}

impl<'a> Refusal<'a> {
    /// `is_native` says that the provider's own status means the same to this caller.
    pub fn new(error: &'a Error, is_repeatable: bool, is_native: bool) -> Refusal<'a> {
        let status = plain_status(error, is_native);
        let would_be_resent = matches!(status, 408 | 422 | 429 | 500..);
        let could_act_twice = !is_repeatable && error.may_have_reached_target();
        if would_be_resent && (!error.is_free() || could_act_twice) {
            return Refusal {
                error,
                status: DO_NOT_RESEND,
            };
        }
        Refusal { error, status }
    }

    pub fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY)
    }

    pub fn forbids_resend(&self) -> bool {
        self.status == DO_NOT_RESEND
    }

    /// The problem body.
    pub fn problem(&self) -> Value {
        let error = self.error;
        let detail = if !error.is_free() {
            "The request was or may have been charged. Sending it again could pay twice."
        } else if self.forbids_resend() && error.may_have_reached_target() {
            "The request may have reached the target, which could act twice if it is sent again."
        } else {
            "Nothing was charged."
        };
        json!({
            "type": format!("https://docs.zenrows.com/api-error-codes#{}", error.code()),
            "title": &*error.explanation(),
            "status": self.status,
            "code": error.code(),
            "detail": detail,
            "instance": "/v1",
            "kind": error.kind(),
            "free": error.is_free(),
            "upstream_status": error.status(),
        })
    }

    /// The wait to pass on, in seconds, where the caller may try again.
    pub fn retry_after(&self) -> Option<u64> {
        if self.forbids_resend() {
            return None;
        }
        if self.error.code() == QUEUE_FULL {
            return Some(1);
        }
        self.error.retry_after().map(|wait| wait.as_secs())
    }
}

fn plain_status(error: &Error, is_native: bool) -> u16 {
    let answered = error.status().filter(|status| *status >= 400);
    match (error.kind(), answered) {
        (ErrorKind::Unconfirmed, _) => DO_NOT_RESEND,
        (_, Some(status)) if is_native => status,
        _ if error.is_busy() || error.code() == QUEUE_FULL => 429,
        _ if error.code() == code::PROVIDER_DOWN => 503,
        _ if matches!(error.code(), code::LOSING_MONEY | code::HOST_PAUSED) => DO_NOT_RESEND,
        (ErrorKind::Account, Some(401)) => 401,
        (ErrorKind::Account, None) if matches!(error.code(), "AUTH001" | "AUTH002" | "AUTH003") => {
            401
        }
        _ if error.is_timeout() => 504,
        (ErrorKind::Account | ErrorKind::Limit, _) => 402,
        (ErrorKind::Request, _) => 400,
        (ErrorKind::Target, Some(status @ (404 | 410))) => status,
        // A site's 401 or 403 must not look like the account's.
        (ErrorKind::Target, _) => 422,
        _ => 502,
    }
}
