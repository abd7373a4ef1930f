//! An account with one provider: where it is, its key, and what a request may cost.

use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::{Amount, Error, Provider, Reach, Unit};

/// One provider and the key for it. Its `Debug` form leaves the key out.
#[derive(Clone, Debug)]
pub struct Account {
    pub(crate) provider: Provider,
    pub(crate) name: &'static str,
    pub(crate) key: SecretString,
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
            name: provider.name(),
            key,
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

    /// Reads the key from the vendor's usual variable, and a base URL from `SUREFETCH_<PROVIDER>_BASE_URL`.
    pub fn from_env(provider: Provider) -> Result<Account, Error> {
        let read = |name: &str| {
            std::env::var(name)
                .ok()
                .filter(|value| !value.trim().is_empty())
        };
        let key = match provider.key_variable() {
            Some(name) => read(name)
                .ok_or_else(|| Error::bad_option(format!("set {name} to your {provider:?} key")))?,
            None => String::new(),
        };
        let variable = format!(
            "SUREFETCH_{}_BASE_URL",
            provider.name().to_ascii_uppercase().replace('-', "_")
        );
        Ok(Account {
            base_url: read(&variable).map(Into::into),
            ..Account::new(provider, key)
        })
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
    pub fn named(mut self, name: &'static str) -> Account {
        self.name = name;
        self
    }

    /// Whether its requests can be counted in this unit.
    pub(crate) fn counts(&self, unit: Unit) -> bool {
        self.provider.0.units.contains(&unit) || self.price.is_some_and(|price| price.unit == unit)
    }

    pub(crate) fn endpoint(&self) -> Result<Url, Error> {
        let key = self.key.expose_secret();
        if !self.provider.is_free()
            && (key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()))
        {
            let why = format!(
                "the key for {} is empty or holds a space or an odd character; copy it again",
                self.name
            );
            return Err(Error::bad_option(why));
        }
        let base = self
            .base_url
            .as_ref()
            .map_or(self.provider.0.base_url, ExposeSecret::expose_secret);
        let base = crate::parse_url(base.trim()).ok().filter(|url| url.query().is_none()).ok_or_else(|| {
            Error::bad_option("`base_url` must be an http or https URL with no query, as in http://127.0.0.1:8080/v1/")
        })?;
        Ok(self.provider.endpoint(&base))
    }
}
