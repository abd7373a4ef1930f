//! For providers that take their options in the query.

use std::collections::BTreeMap;

use http::header::CONTENT_TYPE;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use crate::error::Error;
use crate::request::options::is_asked_for;
use crate::request::{PageOptions, Request};
use crate::transport::Outgoing;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

pub(crate) fn encode(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

pub(super) fn clash(name: &str) -> Error {
    Error::bad_option(format!(
        "the parameter `{name}` is also set by another option or by the client"
    ))
    .with_hint("leave it out")
}

/// A provider's options, in the form in which they are sent.
#[derive(Default)]
pub struct Query(pub BTreeMap<String, String>);

impl Query {
    /// Starts from the caller's own parameters. None may have one of the `reserved` names.
    pub fn from_params(options: &PageOptions, reserved: &[&str]) -> Result<Query, Error> {
        let mut query = Query::default();
        for (name, value) in &options.params {
            if reserved
                .iter()
                .any(|reserved| reserved.eq_ignore_ascii_case(name))
            {
                return Err(clash(name));
            }
            let value = comma_list(value).unwrap_or_else(|| value.clone());
            query.0.insert(name.clone(), value);
        }
        Ok(query)
    }

    /// Sets a parameter, if there is a value. It is an error if the caller gave it another.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), Error> {
        let Some(value) = value else { return Ok(()) };
        match self.0.insert(name.into(), value.into()) {
            Some(passed) if !passed.eq_ignore_ascii_case(value) => Err(clash(name)),
            _ => Ok(()),
        }
    }

    /// Sets a parameter to the request's country in lower case, if it has one.
    pub fn set_country(&mut self, name: &str, options: &PageOptions) -> Result<(), Error> {
        let country = options
            .country
            .as_ref()
            .map(|country| country.to_ascii_lowercase());
        self.set(name, country.as_deref())
    }

    /// Sets a parameter to `true`, if it is on.
    pub fn set_switch(&mut self, name: &str, is_on: bool) -> Result<(), Error> {
        self.set(name, is_on.then_some("true"))
    }

    /// A parameter's value, unless it is blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        let value = self.0.get(name)?.trim();
        (!value.is_empty()).then_some(value)
    }

    /// Whether a parameter has a value, even `false`.
    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Whether a parameter is given and not turned off.
    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(is_asked_for)
    }

    /// A request that relays the target's method, body and content type. The target goes last, as `url`.
    pub fn relay(&self, request: &Request, endpoint: &Url) -> Result<Outgoing, Error> {
        let mut pairs = Vec::new();
        for (name, value) in &self.0 {
            pairs.push(format!("{}={}", encode(name), encode(value)));
        }
        pairs.push(format!("url={}", encode(&request.url)));
        let mut outgoing = Outgoing::new(request.method.clone(), endpoint.clone());
        outgoing.url.set_query(Some(&pairs.join("&")));
        outgoing.body = request.body.clone();
        if let Some(content_type) = request.header_map()?.remove(CONTENT_TYPE) {
            outgoing.headers.insert(CONTENT_TYPE, content_type);
        }
        Ok(outgoing)
    }
}

/// A JSON list of plain values, as the one comma-joined value that a query takes.
fn comma_list(value: &str) -> Option<String> {
    let mut texts = Vec::new();
    for item in serde_json::from_str::<Vec<Value>>(value).ok()? {
        match item {
            Value::String(text) => texts.push(text),
            Value::Number(number) => texts.push(number.to_string()),
            _ => return None,
        }
    }
    (!texts.is_empty()).then(|| texts.join(","))
}
