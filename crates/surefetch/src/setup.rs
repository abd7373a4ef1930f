//! Accounts chosen by name, with keys from the environment, as a command line or a config file describes them.

use crate::client::{Builder, Client};
use crate::error::Error;
use crate::money::Amount;
use crate::phrase;
use crate::phrase::Setting;
use crate::provider::Provider;
use crate::route::{Account, SANDBOX};
use crate::transport::Reach;

const API_KEY: Setting = Setting("api_key");
const PROVIDER: Setting = Setting("provider");

/// Which providers to use. It may hold a key, so it has no `Debug`.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Setup {
    /// Names of providers or `sandbox`, in failover order. With none, the one provider whose key is set is used.
    pub providers: Vec<String>,
    /// Where the one paid provider is.
    pub base_url: Option<String>,
    /// Its key, in place of the one in its variable.
    pub key: Option<String>,
    /// The most that a request costs, each as `AMOUNT` for all providers or `PROVIDER=AMOUNT`. The last that fits wins.
    pub prices: Vec<String>,
    /// Where a direct fetch may go.
    pub reach: Reach,
    /// Where the sandbox is. It is needed if [`Setup::names_sandbox`].
    pub sandbox_url: Option<String>,
    /// A missing key is no error, since the client will only be asked for prices.
    pub is_for_quotes: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Sandbox,
    Direct,
    Paid(Provider),
}

impl Setup {
    /// Whether one of the providers is the sandbox.
    pub fn names_sandbox(&self) -> bool {
        self.providers.iter().any(|name| is_sandbox(name))
    }

    /// The paid providers whose key is set.
    pub fn providers_with_keys() -> Vec<Provider> {
        let paid = Provider::ALL
            .iter()
            .copied()
            .filter(|provider| !provider.is_direct);
        paid.filter(|provider| Account::from_env(*provider).is_ok())
            .collect()
    }

    /// Starts a client on these accounts.
    pub fn builder(&self) -> Result<Builder, Error> {
        let choices = self.choices()?;
        let paid = choices
            .iter()
            .filter(|choice| matches!(choice, Choice::Paid(_)))
            .count();
        if self.base_url.is_some() && paid != 1 {
            let refusal =
                Error::bad_option(phrase![Setting("base_url"), " is for one paid provider"]);
            return Err(refusal.with_hint("for several, set SUREFETCH_<PROVIDER>_BASE_URL"));
        }
        if self.key.is_some() && paid != 1 {
            let refusal = Error::bad_option(phrase![API_KEY, " is for one paid provider"]);
            return Err(refusal.with_hint("for several, set each one's variable"));
        }
        let mut builder = Client::builder(self.account(choices[0])?);
        for choice in &choices[1..] {
            builder = builder.failover(self.account(*choice)?);
        }
        Ok(builder)
    }

    /// At least one choice.
    fn choices(&self) -> Result<Vec<Choice>, Error> {
        if self.providers.is_empty() && self.key.is_some() {
            return Err(Error::bad_option(phrase![API_KEY, " needs a ", PROVIDER]));
        }
        if self.providers.is_empty() {
            return Ok(vec![Choice::Paid(the_provider_with_a_key()?)]);
        }
        self.providers.iter().map(|name| choice(name)).collect()
    }

    fn account(&self, choice: Choice) -> Result<Account, Error> {
        let account = match choice {
            Choice::Direct => Account::direct(self.reach.clone()),
            Choice::Sandbox => {
                let missing =
                    || Error::bad_option(phrase!["the sandbox needs ", Setting("sandbox_url")]);
                Account::sandbox(self.sandbox_url.as_deref().ok_or_else(missing)?)
            }
            Choice::Paid(provider) => self.paid_account(provider)?,
        };
        match self.price_at(&account.name)? {
            Some(price) if choice != Choice::Direct => Ok(account.price(price)),
            _ => Ok(account),
        }
    }

    fn paid_account(&self, provider: Provider) -> Result<Account, Error> {
        let mut account = match (&self.key, Account::from_env(provider)) {
            (Some(key), _) => Account::new(provider, key).with_rest_from_env(),
            (None, Err(_)) if self.is_for_quotes => Account::new(provider, "-"),
            (None, found) => found?,
        };
        if self.is_for_quotes && account.identity.is_empty() {
            account = account.identity("-");
        }
        match &self.base_url {
            Some(url) => Ok(account.base_url(url)),
            None => Ok(account),
        }
    }

    fn price_at(&self, account: &str) -> Result<Option<Amount>, Error> {
        let mut price = None;
        for text in &self.prices {
            let (provider, amount) = match text.split_once('=') {
                Some((name, amount)) => (name.parse::<Provider>()?.name(), amount.parse()?),
                None => (account, text.parse()?),
            };
            if provider == account {
                price = Some(amount);
            }
        }
        Ok(price)
    }
}

fn is_sandbox(name: &str) -> bool {
    name.trim().eq_ignore_ascii_case(SANDBOX)
}

fn choice(name: &str) -> Result<Choice, Error> {
    if is_sandbox(name) {
        return Ok(Choice::Sandbox);
    }
    match name.parse::<Provider>() {
        Ok(provider) if provider.is_direct => Ok(Choice::Direct),
        Ok(provider) => Ok(Choice::Paid(provider)),
        Err(error) => {
            let choices = error.hint().cloned().unwrap_or_default();
            Err(error.with_hint(phrase![choices, ", ", SANDBOX]))
        }
    }
}

/// The provider is never guessed, since the wrong one costs money.
fn the_provider_with_a_key() -> Result<Provider, Error> {
    let paid: Vec<_> = Provider::ALL
        .iter()
        .copied()
        .filter(|provider| !provider.is_direct)
        .collect();
    let with_keys = Setup::providers_with_keys();
    match with_keys[..] {
        [provider] => Ok(provider),
        [] => {
            let hint = phrase![
                format!("set one for {}; or pass ", with_variables(&paid)),
                PROVIDER,
                " direct, or ",
                PROVIDER,
                " sandbox for made-up pages"
            ];
            Err(Error::bad_option("no provider's key is set").with_hint(hint))
        }
        _ => {
            let refusal =
                Error::bad_option(format!("keys are set for {}", with_variables(&with_keys)));
            Err(refusal.with_hint(phrase!["choose with ", PROVIDER]))
        }
    }
}

fn with_variables(providers: &[Provider]) -> String {
    let describe = |provider: &Provider| {
        format!(
            "{} ({})",
            provider.name(),
            provider.key_variable().unwrap_or_default()
        )
    };
    providers
        .iter()
        .map(describe)
        .collect::<Vec<_>>()
        .join(", ")
}
