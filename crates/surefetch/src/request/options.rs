//! The options of a request.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Error;
use crate::phrase::Setting;
use crate::tier::Tier;

pub(crate) const AUTO: Setting = Setting("auto");
pub(crate) const RENDER: Setting = Setting("render");
pub(crate) const PREMIUM: Setting = Setting("premium");
pub(crate) const COUNTRY: Setting = Setting("country");
pub(crate) const WAIT_FOR: Setting = Setting("wait_for");
pub(crate) const FORMAT: Setting = Setting("format");

/// Reads a parameter that is on or off, in any of the usual spellings. Other text gives `None`.
pub fn parse_switch(value: &str) -> Option<bool> {
    match value.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "1" | "yes" | "on" => Some(true),
        "false" | "f" | "0" | "no" | "off" | "" => Some(false),
        _ => None,
    }
}

/// Whether a parameter asks for something: it is on, or has a value of its own.
pub(crate) fn is_asked_for(value: &str) -> bool {
    parse_switch(value) != Some(false)
}

/// The form in which a page comes back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// The page as the site serves it.
    #[default]
    Html,
    /// Converted to Markdown by the provider.
    Markdown,
    /// Plain text.
    Text,
    /// Printed to PDF by a browser.
    Pdf,
    /// An image of the page.
    Screenshot,
}

impl Format {
    /// The format's name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Format::Html => "html",
            Format::Markdown => "markdown",
            Format::Text => "text",
            Format::Pdf => "pdf",
            Format::Screenshot => "screenshot",
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Format, Error> {
        [
            Format::Html,
            Format::Markdown,
            Format::Text,
            Format::Pdf,
            Format::Screenshot,
        ]
        .into_iter()
        .find(|format| format.as_str().eq_ignore_ascii_case(name))
        .ok_or_else(|| {
            Error::bad_option(format!("`{name}` is no format"))
                .with_hint("use html, markdown, text, pdf or screenshot")
        })
    }
}

/// How to reach a page, and in which form. The default is the provider's cheapest request.
///
/// `auto`, `render` and `premium` make up the [`Tier`]. The others are content: they change which page it is.
///
/// An option that the provider would refuse or ignore is refused before anything is sent.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PageOptions {
    /// Let the provider escalate from its cheapest setup until one works.
    pub auto: bool,
    /// Render the page in a browser.
    pub render: bool,
    /// Use residential addresses.
    pub premium: bool,
    /// Fetch from this country, as two letters.
    pub country: Option<String>,
    /// Wait for this CSS selector while rendering.
    pub wait_for: Option<String>,
    /// The form of the answer.
    pub format: Format,
    /// Use the provider's structured extraction.
    pub extract: bool,
    /// Headers for the target.
    pub headers: Vec<(String, String)>,
    /// The provider's own parameters. In a JSON request, a value that is valid JSON goes as such.
    pub params: BTreeMap<String, String>,
}

impl PageOptions {
    /// Sets one of the provider's own parameters from text, a number, a boolean or a list.
    pub fn set_param(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        let text = match value.into() {
            Value::String(text) => text,
            other => other.to_string(),
        };
        self.params.insert(name.into(), text);
    }

    /// Sets one of the provider's own parameters. A name that is set already becomes a comma-separated list.
    pub fn append_param(&mut self, name: &str, value: &str) {
        match self.params.get_mut(name) {
            Some(list) => list.extend([",", value]),
            None => self.set_param(name, value),
        }
    }

    /// The tier that these options ask for. `render` and `premium` count before `auto`, since they are certain.
    pub fn tier(&self) -> Tier {
        match (self.render, self.premium) {
            (true, true) => Tier::RenderPremium,
            (true, false) => Tier::Render,
            (false, true) => Tier::Premium,
            (false, false) if self.auto => Tier::Auto,
            (false, false) => Tier::Plain,
        }
    }

    /// The same content with each setting of `auto`, `render` and `premium`, starting with none of them.
    pub fn at_every_tier(&self) -> Vec<PageOptions> {
        let mut all = Vec::new();
        for auto in [false, true] {
            for premium in [false, true] {
                for render in [false, true] {
                    all.push(PageOptions {
                        auto,
                        render,
                        premium,
                        ..self.clone()
                    });
                }
            }
        }
        all
    }

    /// The content options in which these differ from `other`.
    pub fn differences(&self, other: &PageOptions) -> Vec<Setting> {
        let country = |options: &PageOptions| {
            options
                .country
                .as_ref()
                .map(|country| country.to_ascii_lowercase())
        };
        let compared = [
            (COUNTRY, country(self) != country(other)),
            (WAIT_FOR, self.wait_for != other.wait_for),
            (FORMAT, self.format != other.format),
            (Setting("extract"), self.extract != other.extract),
            (Setting("header"), self.headers != other.headers),
            (Setting("param"), self.params != other.params),
        ];
        compared
            .into_iter()
            .filter(|(_, differs)| *differs)
            .map(|(setting, _)| setting)
            .collect()
    }

    /// These options as they are hashed into MCP job ids and Batch fingerprints.
    ///
    /// This form is frozen. A new option may appear in it only when it is set, or old ids would change.
    pub fn frozen(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct Frozen<'a> {
            auto: bool,
            render: bool,
            premium: bool,
            country: &'a Option<String>,
            wait_for: &'a Option<String>,
            format: &'static str,
            extract: bool,
            headers: &'a [(String, String)],
            params: &'a BTreeMap<String, String>,
        }
        let PageOptions {
            auto,
            render,
            premium,
            country,
            wait_for,
            format,
            extract,
            headers,
            params,
        } = self;
        Frozen {
            auto: *auto,
            render: *render,
            premium: *premium,
            country,
            wait_for,
            format: format.as_str(),
            extract: *extract,
            headers,
            params,
        }
    }
}

impl fmt::Debug for PageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Header and parameter values can hold cookies.
        f.debug_struct("PageOptions")
            .field("auto", &self.auto)
            .field("render", &self.render)
            .field("premium", &self.premium)
            .field("format", &self.format)
            .finish_non_exhaustive()
    }
}
