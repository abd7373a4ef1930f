//! For providers that speak JSON.

use std::collections::BTreeMap;

use http::Method;
use rust_decimal::Decimal;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use url::Url;

use super::query::clash;
use crate::error::Error;
use crate::money::parse_decimal;
use crate::request::Request;
use crate::transport::Outgoing;

/// A JSON request body. The caller's parameters replace its defaults, but never what an option has set.
pub struct Envelope(pub Map<String, Value>);

impl Envelope {
    /// Starts from the target's `url` and the caller's own parameters. A value that is valid JSON goes as such.
    pub fn from_request(request: &Request) -> Result<Envelope, Error> {
        let mut envelope = Envelope(Map::new());
        for (name, text) in &request.options.params {
            let value = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text.as_str()));
            envelope.0.insert(name.clone(), value);
        }
        envelope.set("url", Some(request.url.as_str()))?;
        Ok(envelope)
    }

    /// Sets a member, if there is a value. It is an error if the caller gave it another.
    pub fn set(&mut self, name: &str, value: Option<impl Into<Value>>) -> Result<(), Error> {
        let Some(value) = value.map(Into::into) else {
            return Ok(());
        };
        match self.0.insert(name.into(), value.clone()) {
            Some(passed) if passed != value => Err(clash(name)),
            _ => Ok(()),
        }
    }

    /// Sets a member unless the caller has.
    pub fn set_default(&mut self, name: &str, value: impl Into<Value>) {
        self.0.entry(name).or_insert(value.into());
    }

    /// A POST with this body.
    pub fn post(self, endpoint: &Url) -> Outgoing {
        Outgoing::new(Method::POST, endpoint.clone()).json(&self.0)
    }
}

/// A JSON object whose members stay as text until they are asked for, so that amounts are exact.
#[derive(Default)]
pub struct Json<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Json<'a> {
    /// Reads an object. Anything else reads as an empty one.
    pub fn parse(bytes: &'a [u8]) -> Json<'a> {
        Json(serde_json::from_slice(bytes).unwrap_or_default())
    }

    /// Whether it has no members.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A member that is an object, or else an empty one.
    pub fn object(&self, name: &str) -> Json<'a> {
        match self.0.get(name) {
            Some(raw) => Json::parse(raw.get().as_bytes()),
            None => Json::default(),
        }
    }

    /// The objects in a member that is a list of them.
    pub fn objects(&self, name: &str) -> Vec<Json<'a>> {
        let items: Vec<&RawValue> = self.get(name).unwrap_or_default();
        items
            .iter()
            .map(|item| Json::parse(item.get().as_bytes()))
            .collect()
    }

    /// A member, if it has this type.
    pub fn get<T: serde::Deserialize<'a>>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }

    /// A string, or a number as it was written.
    pub fn text(&self, name: &str) -> Option<String> {
        let raw = self.0.get(name)?.get();
        if raw.starts_with(|c: char| c.is_ascii_digit()) {
            Some(raw.into())
        } else {
            self.get(name)
        }
    }

    /// An amount of money, whether it was sent as a number or a string.
    pub fn amount(&self, name: &str) -> Option<Decimal> {
        parse_decimal(&self.text(name)?)
    }
}
