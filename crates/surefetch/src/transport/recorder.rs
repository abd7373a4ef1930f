//! A copy of what goes over the wire, without keys, to show or report how a provider behaves.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::message::{Answer, Delivery, Outgoing, Transport};
use crate::name::Name;
use crate::route::{REDACTED, redact, redact_request};

/// One request and its answer. It holds no key and no cookie of the target's. The caller's own headers may be in the
/// request's query or body.
#[non_exhaustive]
pub struct Exchange {
    /// The account's name.
    pub provider: Name,
    /// What was sent.
    pub request: Outgoing,
    /// The answer, or as much of its head as came.
    pub answer: Option<Answer>,
    /// Whether all of the answer came.
    pub is_whole: bool,
}

/// Keeps every exchange of a client in memory; see [`Builder::recorder`](crate::Builder::recorder).
#[derive(Clone, Default)]
pub struct Recorder(Arc<Mutex<Vec<Exchange>>>);

impl Recorder {
    /// Takes out the exchanges that have ended, in that order.
    pub fn take(&self) -> Vec<Exchange> {
        std::mem::take(&mut self.0.lock())
    }
}

pub(crate) struct Recording {
    pub transport: Arc<dyn Transport>,
    pub recorder: Recorder,
    pub provider: Name,
    pub key: SecretString,
}

impl Transport for Recording {
    fn send<'a>(&'a self, outgoing: &'a Outgoing, timeout: Duration) -> BoxFuture<'a, Delivery> {
        Box::pin(async move {
            let delivery = self.transport.send(outgoing, timeout).await;
            match &delivery {
                Delivery::NotSent(_) => {}
                Delivery::Lost(_, head) => self.note(outgoing, head.clone(), false),
                Delivery::Answered(answer) => self.note(outgoing, Some(answer.clone()), true),
            }
            delivery
        })
    }
}

impl Recording {
    fn note(&self, outgoing: &Outgoing, mut answer: Option<Answer>, is_whole: bool) {
        let key = self.key.expose_secret();
        let mut request = outgoing.clone();
        request.room = None;
        redact_request(&mut request, key);
        hide_secrets(&mut request.headers);
        if let Some(answer) = &mut answer {
            redact(answer, key);
            // A password may be echoed as it was sent, in base64.
            let credentials = outgoing
                .headers
                .get("authorization")
                .and_then(|value| value.to_str().ok());
            if let Some((_, token)) =
                credentials.and_then(|credentials| credentials.split_once(' '))
            {
                redact(answer, token);
            }
            hide_secrets(&mut answer.headers);
            if let Ok(mut envelope) = serde_json::from_slice(&answer.body)
                && hide_cookies(&mut envelope)
            {
                answer.body = envelope.to_string().into();
            }
        }
        self.recorder.0.lock().push(Exchange {
            provider: self.provider.clone(),
            request,
            answer,
            is_whole,
        });
    }
}

fn hide_secrets(headers: &mut HeaderMap) {
    for (name, value) in headers {
        if value.is_sensitive() || name.as_str().contains("cookie") {
            *value = HeaderValue::from_static(REDACTED);
        }
    }
}

/// Envelopes have cookies under such a name, or as a `name` beside a `value`. Returns whether there were any.
fn hide_cookies(json: &mut Value) -> bool {
    let is_cookie = |name: &str| name.to_ascii_lowercase().contains("cookie");
    let mut has_hidden = false;
    match json {
        Value::Array(items) => {
            for item in items {
                has_hidden |= hide_cookies(item);
            }
        }
        Value::Object(members) => {
            let is_named = members
                .get("name")
                .and_then(Value::as_str)
                .is_some_and(is_cookie);
            for (name, value) in members {
                if is_cookie(name) || (is_named && name == "value") {
                    *value = REDACTED.into();
                    has_hidden = true;
                } else {
                    has_hidden |= hide_cookies(value);
                }
            }
        }
        _ => {}
    }
    has_hidden
}
