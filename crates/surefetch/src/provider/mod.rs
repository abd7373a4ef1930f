//! One file for each provider. Each is pure: it builds a request, prices it, and reads the answer.

mod direct;
mod firecrawl;
mod scraperapi;
mod scrapfly;
mod scrapingbee;
mod web_bypass;
pub(crate) mod wire;
pub(crate) mod zenrows;
mod zyte;

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use url::Url;

use crate::transport::Answer;
use crate::{Error, Quote, Request, Unit};
use wire::{Endpoint, Order, Reading};

/// Everything that the client knows about one provider.
pub(crate) struct Spec {
    pub name: &'static str,
    /// `None` for the direct fetch, which has no account and no charge.
    pub key_variable: Option<&'static str>,
    pub base_url: &'static str,
    /// The endpoint's last path segment, after the base URL.
    pub leaf: &'static str,
    /// Above the provider's own time limit, so that its answer is always heard.
    pub timeout: Duration,
    /// Where the limit starts, and how far it may climb when no answer names a cap.
    pub concurrency: (usize, usize),
    /// The units in which answers report their charge.
    pub units: &'static [Unit],
    pub build: fn(&Request, Endpoint<'_>) -> Result<Order, Error>,
    pub read: fn(&Request, &Answer) -> Reading,
}

/// A service that fetches pages.
#[derive(Clone, Copy)]
pub struct Provider(pub(crate) &'static Spec);

impl Provider {
    /// ZenRows.
    pub const ZENROWS: Provider = Provider(&zenrows::SPEC);
    /// Web Bypass.
    pub const WEB_BYPASS: Provider = Provider(&web_bypass::SPEC);
    /// The site itself, with no key and no charge.
    pub const DIRECT: Provider = Provider(&direct::SPEC);

    /// Every provider. Parse a name to get one: `"scrapingbee".parse::<Provider>()`.
    pub const ALL: &[Provider] = &[
        Provider::ZENROWS,
        Provider::WEB_BYPASS,
        Provider(&scrapingbee::SPEC),
        Provider(&scraperapi::SPEC),
        Provider(&firecrawl::SPEC),
        Provider(&zyte::SPEC),
        Provider(&scrapfly::SPEC),
        Provider::DIRECT,
    ];

    /// The name used on the command line and in records.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// The environment variable that holds the key, if the provider needs one.
    pub fn key_variable(self) -> Option<&'static str> {
        self.0.key_variable
    }

    pub(crate) fn is_free(self) -> bool {
        self.0.key_variable.is_none()
    }

    /// Where requests go. A base URL with no path gets the provider's usual one.
    pub(crate) fn endpoint(self, base: &Url) -> Url {
        let usual = Url::parse(self.0.base_url).expect("a provider's base URL is valid");
        let path = if base.path() == "/" {
            usual.path()
        } else {
            base.path()
        }
        .trim_end_matches('/');
        let mut endpoint = base.clone();
        endpoint.set_path(&format!(
            "{}/{}",
            path.strip_suffix(&format!("/{}", self.0.leaf))
                .unwrap_or(path),
            self.0.leaf
        ));
        endpoint
    }
}

impl FromStr for Provider {
    type Err = Error;

    fn from_str(name: &str) -> Result<Provider, Error> {
        let plain = |name: &str| name.trim().replace(['-', '_'], "").to_ascii_lowercase();
        Provider::ALL
            .iter()
            .copied()
            .find(|provider| plain(provider.name()) == plain(name))
            .ok_or_else(|| {
                let names: Vec<_> = Provider::ALL
                    .iter()
                    .map(|provider| provider.name())
                    .collect();
                Error::bad_option(format!(
                    "`{name}` is no provider; choose from {}",
                    names.join(", ")
                ))
            })
    }
}

impl PartialEq for Provider {
    fn eq(&self, other: &Provider) -> bool {
        self.name() == other.name()
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The four prices that most providers list, from plain to rendered through a premium proxy.
struct Prices {
    plain: u32,
    render: u32,
    premium: u32,
    both: u32,
}

impl Prices {
    fn of(&self, render: bool, premium: bool) -> u32 {
        match (render, premium) {
            (false, false) => self.plain,
            (true, false) => self.render,
            (false, true) => self.premium,
            (true, true) => self.both,
        }
    }
}

fn fixed(credits: u32) -> Quote {
    Quote::credits(credits, Some(credits))
}
