//! The handle by which a program names a provider.

use std::fmt;
use std::str::FromStr;

use url::Url;

use super::builtin;
use super::protocol::Protocol;
use crate::error::Error;
use crate::request::Target;

/// A service that fetches pages.
#[derive(Clone, Copy)]
pub struct Provider {
    pub(crate) protocol: &'static dyn Protocol,
    /// Its requests go to the sites themselves, and nothing is ever charged.
    pub(crate) is_direct: bool,
}

impl Provider {
    /// ZenRows.
    pub const ZENROWS: Provider = Provider::new(&builtin::zenrows::ZenRows);
    /// Web Bypass.
    pub const WEB_BYPASS: Provider = Provider::new(&builtin::web_bypass::WebBypass);
    /// ScrapingBee.
    pub const SCRAPINGBEE: Provider = Provider::new(&builtin::scrapingbee::ScrapingBee);
    /// ScraperAPI.
    pub const SCRAPERAPI: Provider = Provider::new(&builtin::scraperapi::ScraperApi);
    /// Firecrawl.
    pub const FIRECRAWL: Provider = Provider::new(&builtin::firecrawl::Firecrawl);
    /// Zyte.
    pub const ZYTE: Provider = Provider::new(&builtin::zyte::Zyte);
    /// Scrapfly.
    pub const SCRAPFLY: Provider = Provider::new(&builtin::scrapfly::Scrapfly);
    /// Bright Data's Web Unlocker. Its account needs a zone, as its [`identity`](crate::Account::identity).
    pub const BRIGHTDATA: Provider = Provider::new(&builtin::brightdata::BrightData);
    /// Oxylabs' Realtime API. The key is the password, and the user name the account's [`identity`](crate::Account::identity).
    pub const OXYLABS: Provider = Provider::new(&builtin::oxylabs::Oxylabs);
    /// The site itself, with no key and no charge.
    pub const DIRECT: Provider = Provider {
        protocol: &builtin::direct::Direct,
        is_direct: true,
    };

    /// Every built-in provider. Their names parse: `"scrapingbee".parse::<Provider>()`.
    pub const ALL: &[Provider] = &[
        Provider::ZENROWS,
        Provider::WEB_BYPASS,
        Provider::SCRAPINGBEE,
        Provider::SCRAPERAPI,
        Provider::FIRECRAWL,
        Provider::ZYTE,
        Provider::SCRAPFLY,
        Provider::BRIGHTDATA,
        Provider::OXYLABS,
        Provider::DIRECT,
    ];

    /// A provider of your own.
    pub const fn new(protocol: &'static dyn Protocol) -> Provider {
        Provider {
            protocol,
            is_direct: false,
        }
    }

    /// The name used on the command line and in records.
    pub fn name(self) -> &'static str {
        self.protocol.name()
    }

    /// The environment variable that holds the key, if the provider needs one.
    pub fn key_variable(self) -> Option<&'static str> {
        self.protocol.key_variable()
    }

    /// Where requests go. A base URL with no path gets the provider's usual one.
    pub(crate) fn endpoint(self, mut base: Url) -> Result<Url, Error> {
        let usual = Target::parse(self.protocol.base_url())?;
        let path = if base.path() == "/" {
            usual.url().path()
        } else {
            base.path()
        };
        let path = path.trim_end_matches('/');
        let last_segment = format!("/{}", self.protocol.endpoint_name());
        let folder = path.strip_suffix(&last_segment).unwrap_or(path);
        base.set_path(&format!("{folder}{last_segment}"));
        Ok(base)
    }
}

impl FromStr for Provider {
    type Err = Error;

    fn from_str(name: &str) -> Result<Provider, Error> {
        let plain = |name: &str| name.trim().replace(['-', '_'], "").to_ascii_lowercase();
        if let Some(provider) = Provider::ALL
            .iter()
            .find(|provider| plain(provider.name()) == plain(name))
        {
            return Ok(*provider);
        }
        let names: Vec<_> = Provider::ALL
            .iter()
            .map(|provider| provider.name())
            .collect();
        Err(Error::bad_option(format!("`{name}` is no provider"))
            .with_hint(format!("choose from {}", names.join(", "))))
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
