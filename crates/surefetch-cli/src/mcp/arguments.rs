//! A tool call's arguments.

use rmcp::model::{JsonObject, Tool};
use serde::Deserialize;
use serde_json::Value;
use surefetch::{Client, Format, PageOptions, Request};
use surefetch_job::Selectors;

use crate::exit::Failure;

const DEFAULT_CHARS: usize = 20_000;
const MOST_CHARS: usize = 200_000;

/// The arguments of all tools. Each tool's schema says which it takes.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Arguments {
    pub url: String,
    pub urls: Vec<String>,
    pub page_id: String,
    pub job_id: String,
    pub offset: usize,
    pub max_spend: String,
    pub refresh_older_than: Option<String>,
    pub select: Vec<String>,
    pub format: Option<Format>,
    max_chars: Option<usize>,
    auto: bool,
    render: bool,
    premium: bool,
    country: Option<String>,
    wait_for: Option<String>,
    headers: JsonObject,
    params: JsonObject,
}

impl Arguments {
    /// A misspelt option would otherwise be ignored, and the wrong page bought.
    pub fn check(tool: &Tool, mut given: JsonObject) -> Result<Arguments, Failure> {
        given.retain(|_, value| !value.is_null());
        let (properties, required) = (
            &tool.input_schema["properties"],
            &tool.input_schema["required"],
        );
        if let Some(name) = required
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .find(|name| !given.contains_key(*name))
        {
            return Err(Failure::usage(format!(
                "`{name}` is required: {}",
                properties[name]["description"].as_str().unwrap_or_default()
            )));
        }
        for (name, value) in &given {
            let Some(schema) = properties.get(name) else {
                let known: Vec<_> = properties
                    .as_object()
                    .into_iter()
                    .flat_map(|all| all.keys().map(String::as_str))
                    .collect();
                return Err(Failure::usage(format!(
                    "{} has no parameter `{name}`; it takes: {}",
                    tool.name,
                    known.join(", ")
                )));
            };
            let fits = match schema["type"].as_str() {
                Some("string") => value.is_string(),
                Some("boolean") => value.is_boolean(),
                Some("integer") => value.is_u64(),
                Some("array") => value.is_array(),
                _ => value.is_object(),
            };
            if !fits {
                return Err(Failure::usage(format!(
                    "`{name}` must be of type {}: {}",
                    schema["type"], schema["description"]
                )));
            }
        }
        serde_json::from_value(given.into())
            .map_err(|cause| Failure::usage(format!("an argument is not valid: {cause}")))
    }

    pub fn max_chars(&self) -> usize {
        self.max_chars.unwrap_or(DEFAULT_CHARS).clamp(1, MOST_CHARS)
    }

    pub fn wants_markdown(&self) -> bool {
        self.format.is_none_or(|format| format == Format::Markdown)
    }

    /// The request for a URL. It asks for HTML where that is needed to select from or to convert here.
    pub fn request(
        &self,
        client: &Client,
        url: &str,
        extract: bool,
    ) -> Result<(Request, Selectors), Failure> {
        let Arguments {
            auto,
            render,
            premium,
            ..
        } = *self;
        let (country, wait_for, format) = (
            self.country.clone(),
            self.wait_for.clone(),
            self.format.unwrap_or(Format::Markdown),
        );
        let mut options = PageOptions {
            auto,
            render,
            premium,
            country,
            wait_for,
            format,
            extract,
            ..PageOptions::default()
        };
        self.params
            .iter()
            .for_each(|(name, value)| options.set_param(name, value.clone()));
        let text = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), String::from)
        };
        options.headers = self
            .headers
            .iter()
            .map(|(name, value)| (name.clone(), text(value)))
            .collect();

        let (mut request, selectors) = (
            Request::get(url.trim()).options(options),
            Selectors::parse(&self.select).map_err(plainly)?,
        );
        let providers_for =
            |request: &Request| client.quotes(request).map_or(0, |quotes| quotes.len());
        let as_html = request.clone().format(Format::Html);
        if self.wants_markdown()
            && (extract
                || !selectors.is_empty()
                || providers_for(&request) < providers_for(&as_html).max(1))
        {
            request = as_html;
        }
        selectors.check_format(&request.options).map_err(plainly)?;
        Ok((request, selectors))
    }
}

/// An error in the library's own words, which name options as these tools do.
pub fn plainly(error: impl ToString) -> Failure {
    Failure::usage(error.to_string())
}
