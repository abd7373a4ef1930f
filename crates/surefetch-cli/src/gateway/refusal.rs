//! How a failure is answered, so that a caller's own retries never pay twice or make a site act twice.

use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderName, HeaderValue};
use serde_json::{Value, json};
use surefetch::{Error, ErrorKind};

pub const QUEUE_FULL: &str = "QUEUE_FULL";
/// A status that no SDK resends on.
pub const LEAVE_ALONE: u16 = 424;

pub fn bad_request(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Request, "REQS004", why)
}

/// The status for a failure. `native` says that the provider's own status means the same to this caller.
pub fn status(error: &Error, repeatable: bool, native: bool) -> u16 {
    let answered = error.status().filter(|status| *status >= 400);
    let status = match (error.kind(), answered) {
        (ErrorKind::Unconfirmed, _) => LEAVE_ALONE,
        (_, Some(status)) if native => status,
        _ if error.is_busy() || error.code() == QUEUE_FULL => 429,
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
    };
    let is_resent = matches!(status, 408 | 422 | 429 | 500..);
    let must_not_be = !error.is_free() || (!repeatable && error.may_have_reached_target());
    if is_resent && must_not_be {
        LEAVE_ALONE
    } else {
        status
    }
}

/// The problem body for a failure.
pub fn problem(error: &Error, status: u16) -> Value {
    let detail = match status {
        LEAVE_ALONE if error.is_free() => {
            "The request may have reached the target, which could act twice if it is sent again."
        }
        _ if error.is_free() => "Nothing was charged.",
        _ => "The request was or may have been charged. Sending it again could pay twice.",
    };
    json!({
        "type": format!("https://docs.zenrows.com/api-error-codes#{}", error.code()),
        "title": error.message(),
        "status": status,
        "code": error.code(),
        "detail": detail,
        "instance": "/v1",
        "kind": error.kind(),
        "free": error.is_free(),
        "upstream_status": error.status(),
    })
}

/// The wait to pass on, where the caller may try again.
pub fn retry_after(error: &Error, status: u16) -> Option<(HeaderName, HeaderValue)> {
    let seconds = error
        .retry_after()
        .map(|wait| wait.as_secs())
        .or((error.code() == QUEUE_FULL).then_some(1))?;
    (status != LEAVE_ALONE).then(|| (RETRY_AFTER, seconds.into()))
}
