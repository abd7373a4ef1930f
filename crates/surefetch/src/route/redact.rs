//! Takes the key out of an answer that echoes it, before anything reads or stores that answer.

use http::HeaderValue;
use memchr::memmem;

use crate::provider::encode;
use crate::transport::{Answer, Outgoing};

pub(crate) const REDACTED: &str = "REDACTED";

/// A shorter key is a placeholder, and could well occur in a page.
const SHORTEST_SECRET: usize = 8;

pub(crate) fn redact(answer: &mut Answer, key: &str) {
    if key.len() < SHORTEST_SECRET {
        return;
    }
    redact_form(answer, key);
    let encoded = encode(key).to_string();
    if encoded != key {
        redact_form(answer, &encoded);
    }
}

/// Takes the key out of a request's query and body.
pub(crate) fn redact_request(request: &mut Outgoing, key: &str) {
    if request.url.query_pairs().any(|(_, value)| value == key) {
        let pairs: Vec<_> = request.url.query_pairs().into_owned().collect();
        let hidden = pairs
            .iter()
            .map(|(name, value)| (name, if value == key { REDACTED } else { value }));
        request.url.query_pairs_mut().clear().extend_pairs(hidden);
    }
    if key.len() >= SHORTEST_SECRET
        && let Some(clean) = without(&request.body, key)
    {
        request.body = clean.into();
    }
}

fn redact_form(answer: &mut Answer, secret: &str) {
    if let Some(clean) = without(&answer.body, secret) {
        answer.body = clean.into();
    }
    for value in answer.headers.values_mut() {
        if let Some(clean) = without(value.as_bytes(), secret) {
            *value = HeaderValue::try_from(clean).unwrap_or(HeaderValue::from_static(""));
        }
    }
}

/// `None` if the secret is not there.
fn without(bytes: &[u8], secret: &str) -> Option<Vec<u8>> {
    memmem::find(bytes, secret.as_bytes())?;
    let mut clean = Vec::new();
    let mut copied = 0;
    for at in memmem::find_iter(bytes, secret) {
        clean.extend_from_slice(&bytes[copied..at]);
        clean.extend_from_slice(REDACTED.as_bytes());
        copied = at + secret.len();
    }
    clean.extend_from_slice(&bytes[copied..]);
    Some(clean)
}
