//! An account with one provider: where it is, its key, and what a request may cost.

use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::error::Error;
use crate::money::{Amount, Unit};
use crate::name::Name;
use crate::phrase;
use crate::phrase::Setting;
use crate::provider::Provider;
use crate::request::Target;
use crate::transport::Reach;

/// The name of the account whose pages and charges are simulated; see [`Account::sandbox`].
pub const SANDBOX: &str = "sandbox";

/// One provider and the key for it. Its `Debug` form leaves the key out.
#[derive(Clone, Debug)]
pub struct Account {
    pub(crate) provider: Provider,
    pub(crate) name: Name,
    pub(crate) key: SecretString,
    pub(crate) identity: String,
    base_url: Option<SecretString>,
    pub(crate) price: Option<Amount>,
    pub(crate) reach: Reach,
}

impl Account {
    /// An account with this key.
    pub fn new(provider: Provider, key: impl AsRef<str>) -> Account {
        let key = key.as_ref().trim().into();
        Account {
            provider,
            name: provider.name().into(),
            key,
            identity: String::new(),
            base_url: None,
            price: None,
            reach: Reach::Anywhere,
        }
    }

    /// The direct fetch, kept to the addresses in `reach`.
    pub fn direct(reach: Reach) -> Account {
        Account {
            reach,
            ..Account::new(Provider::DIRECT, "")
        }
    }

    /// The simulated provider at this address. A job never takes its pages for real ones.
    pub fn sandbox(url: impl Into<String>) -> Account {
        Account::new(Provider::ZENROWS, "the-sandbox-takes-any-key")
            .base_url(url)
            .named(SANDBOX)
    }

    /// Reads the key from the vendor's usual variable, any zone or user name likewise, and a base URL from
    /// `SUREFETCH_<PROVIDER>_BASE_URL`.
    pub fn from_env(provider: Provider) -> Result<Account, Error> {
        let mut account = Account::new(provider, "");
        if let Some(variable) = provider.key_variable() {
            let missing =
                || Error::bad_option(format!("set {variable} to your {} key", provider.name()));
            account = Account::new(provider, read_variable(variable).ok_or_else(missing)?);
        }
        Ok(account.with_rest_from_env())
    }

    pub(crate) fn with_rest_from_env(mut self) -> Account {
        if let Some(identity) = self
            .provider
            .protocol
            .identity_variable()
            .and_then(read_variable)
        {
            self = self.identity(identity);
        }
        let variable = format!(
            "SUREFETCH_{}_BASE_URL",
            self.provider.name().to_ascii_uppercase().replace('-', "_")
        );
        self.base_url = read_variable(&variable).map(Into::into);
        self
    }

    /// What the provider needs beside the key: Bright Data's zone, or Oxylabs' user name.
    pub fn identity(mut self, identity: impl AsRef<str>) -> Account {
        self.identity = identity.as_ref().trim().into();
        self
    }

    /// Sends requests here, written as the vendor's SDKs take it: `http://127.0.0.1:8080/v1/`.
    pub fn base_url(mut self, url: impl Into<String>) -> Account {
        self.base_url = Some(url.into().into());
        self
    }

    /// The most that one request costs. A spend cap needs it where answers do not report the cap's unit.
    pub fn price(mut self, price: Amount) -> Account {
        self.price = Some(price);
        self
    }

    /// The name in receipts and books, in place of the provider's. Two accounts of one provider need it.
    pub fn named(mut self, name: impl Into<Name>) -> Account {
        self.name = name.into();
        self
    }

    /// The name in receipts and books.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// The provider whose protocol it speaks.
    pub fn provider(&self) -> Provider {
        self.provider
    }

    /// Whether its requests can be counted in this unit.
    pub(crate) fn counts_in(&self, unit: Unit) -> bool {
        self.provider.protocol.units().contains(&unit)
            || self.price.is_some_and(|price| price.unit == unit)
    }

    /// Checks the key and the base URL, and says where requests go.
    pub(crate) fn endpoint(&self) -> Result<Url, Error> {
        let key = self.key.expose_secret();
        let is_plausible = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
        if self.provider.key_variable().is_some() && !is_plausible {
            let why = format!(
                "the key for {} is empty or holds a space or an odd character",
                self.name
            );
            return Err(Error::bad_option(why).with_hint("copy it again"));
        }
        if let Some(variable) = self.provider.protocol.identity_variable()
            && self.identity.is_empty()
        {
            return Err(
                Error::bad_option(format!("{} needs more than its key", self.name))
                    .with_hint(format!("set {variable}")),
            );
        }
        let base = match &self.base_url {
            Some(given) => given.expose_secret().trim(),
            None => self.provider.protocol.base_url(),
        };
        match Target::parse(base) {
            Ok(base) if base.url().query().is_none() => self.provider.endpoint(base.into()),
            _ => Err(Error::bad_option(phrase![
                Setting("base_url"),
                " must be an http or https URL with no query, as in http://127.0.0.1:8080/v1/"
            ])),
        }
    }
}

fn read_variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}
