//! The provider and policy options, and the client that they describe.

use std::time::Duration;

use surefetch::{Account, Amount, Builder, Client, Provider, Reach};
use surefetch_job::SANDBOX;
use surefetch_sandbox::{Config, Sandbox};

use super::values;
use crate::console;
use crate::exit::Failure;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Provider and policy")]
pub struct ClientArgs {
    /// zenrows, web-bypass, scrapingbee, scraperapi, firecrawl, zyte, scrapfly, direct or sandbox. Several are tried
    /// in order [default: the one whose key is set]
    #[arg(long, value_name = "NAME", value_delimiter = ',', global = true)]
    pub provider: Vec<String>,
    /// Where the provider is, as its SDKs take it: http://127.0.0.1:8080/v1/
    #[arg(long, value_name = "URL", global = true)]
    base_url: Option<String>,
    /// Send no request that could take the spend past this, as 5usd or 500credits
    #[arg(long, value_name = "AMOUNT", global = true, allow_hyphen_values = true)]
    pub max_spend: Option<Amount>,
    /// The most that one request costs, for a provider that does not report the cap's unit
    #[arg(long, value_name = "[PROVIDER=]AMOUNT", global = true)]
    price: Vec<String>,
    /// Retries after the first try, of free failures only [default: 2]
    #[arg(long, value_name = "N", global = true, allow_negative_numbers = true)]
    retries: Option<u32>,
    /// The longest random wait between tries [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = values::duration, global = true, allow_negative_numbers = true)]
    retry_max_wait: Option<Duration>,
    /// No retry starts later than this after the first try [default: 90s]
    #[arg(long, value_name = "TIME", value_parser = values::duration, global = true, allow_negative_numbers = true)]
    retry_budget: Option<Duration>,
    /// The limit for one try [default: above the provider's own]
    #[arg(long, value_name = "TIME", value_parser = values::duration, global = true, allow_negative_numbers = true)]
    timeout: Option<Duration>,
    /// The limit for a whole call, or a whole run
    #[arg(long, value_name = "TIME", value_parser = values::duration, global = true, allow_negative_numbers = true)]
    pub deadline: Option<Duration>,
    /// A ceiling on requests in flight [default: learnt from the provider]
    #[arg(long, value_name = "N", global = true, allow_negative_numbers = true)]
    pub concurrency: Option<usize>,
    /// A ceiling on requests in flight to one host [default: 2 for direct]
    #[arg(long, value_name = "N", global = true, allow_negative_numbers = true)]
    per_host: Option<usize>,
    /// A ceiling on requests to each provider over time, as 600/min
    #[arg(long, value_name = "N/min", value_parser = values::rate, global = true)]
    rate: Option<(u32, Duration)>,
    /// Also resend requests that were sent and never answered. Each may be charged again
    #[arg(long, global = true)]
    pub resend_unconfirmed: bool,
    /// The largest answer, after decompression [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size, global = true)]
    max_body: Option<usize>,
}

/// A client, and what stands behind it.
pub struct Connected {
    pub client: Client,
    /// Each account's name and wire format, in order.
    pub providers: Vec<(&'static str, Provider)>,
    /// Tells this choice of providers and base URLs from others.
    pub identity: String,
    sandbox: Option<Sandbox>,
}

impl Connected {
    pub fn is_made_up(&self) -> bool {
        self.sandbox.is_some()
    }
}

impl ClientArgs {
    pub fn without_cap(&self) -> ClientArgs {
        ClientArgs {
            max_spend: None,
            ..self.clone()
        }
    }

    /// A client for the user's own URLs.
    pub async fn connect(&self) -> Result<Connected, Failure> {
        self.connect_with(Reach::Anywhere, true).await
    }

    /// Without `needs_keys`, a missing key is no error, and the client is good for quotes only.
    pub async fn connect_with(&self, reach: Reach, needs_keys: bool) -> Result<Connected, Failure> {
        let (providers, mut sandbox) = (self.providers()?, None);
        let paid = || {
            providers
                .iter()
                .filter(|(name, provider)| *name != SANDBOX && *provider != Provider::DIRECT)
        };
        if self.base_url.is_some() && paid().count() != 1 {
            return Err(Failure::usage(
                "--base-url is for one paid provider; for several, set SUREFETCH_<PROVIDER>_BASE_URL",
            ));
        }
        let mut builder: Option<Builder> = None;
        for &(name, provider) in &providers {
            let mut account = if name == SANDBOX {
                console::announce("Using the sandbox: its pages and charges are made up.");
                let config = Config {
                    latency: Duration::from_millis(100),
                    ..Config::default()
                };
                let url = sandbox.insert(Sandbox::start(config).await?).url();
                Account::new(provider, "the-sandbox-takes-any-key")
                    .base_url(url)
                    .named(SANDBOX)
            } else if provider == Provider::DIRECT {
                Account::direct(reach.clone())
            } else {
                let account = Account::from_env(provider).or_else(|error| {
                    if needs_keys {
                        Err(error)
                    } else {
                        Ok(Account::new(provider, "-"))
                    }
                })?;
                self.base_url.iter().fold(account, Account::base_url)
            };
            if let Some(price) = self
                .price_of(name)?
                .filter(|_| provider != Provider::DIRECT)
            {
                account = account.price(price);
            }
            builder = Some(match builder {
                Some(builder) => builder.failover(account),
                None => Client::builder(account),
            });
        }
        let client = self
            .apply_policy(builder.expect("there is a provider"))
            .build()?;
        let bases: Vec<_> = std::env::vars_os()
            .filter(|(name, _)| name.to_string_lossy().ends_with("_BASE_URL"))
            .collect();
        Ok(Connected {
            client,
            identity: format!("{providers:?} {:?} {bases:?}", self.base_url),
            providers,
            sandbox,
        })
    }

    fn apply_policy(&self, builder: Builder) -> Builder {
        fn set<T>(
            builder: Builder,
            value: Option<T>,
            option: fn(Builder, T) -> Builder,
        ) -> Builder {
            value.into_iter().fold(builder, option)
        }
        let builder = set(builder, self.retries, Builder::retries);
        let builder = set(builder, self.retry_max_wait, Builder::retry_max_wait);
        let builder = set(builder, self.retry_budget, Builder::retry_budget);
        let builder = set(builder, self.timeout, Builder::timeout);
        let builder = set(builder, self.deadline, Builder::deadline);
        let builder = set(builder, self.concurrency, Builder::concurrency);
        let builder = set(builder, self.per_host, Builder::per_host);
        let builder = set(builder, self.rate, |builder, (requests, per)| {
            builder.rate(requests, per)
        });
        let builder = set(builder, self.max_spend, Builder::max_spend);
        set(builder, self.max_body, Builder::max_body).resend_unconfirmed(self.resend_unconfirmed)
    }

    fn providers(&self) -> Result<Vec<(&'static str, Provider)>, Failure> {
        let named = |name: &String| match name.parse::<Provider>() {
            _ if name.trim().eq_ignore_ascii_case(SANDBOX) => Ok((SANDBOX, Provider::ZENROWS)),
            Ok(provider) => Ok((provider.name(), provider)),
            Err(error) => Err(Failure::usage(format!("{error}, {SANDBOX}"))),
        };
        if !self.provider.is_empty() {
            return self.provider.iter().map(named).collect();
        }
        let paid = || {
            Provider::ALL
                .iter()
                .filter_map(|provider| Some((*provider, provider.key_variable()?)))
        };
        let with_keys: Vec<_> = paid()
            .filter(|(provider, _)| Account::from_env(*provider).is_ok())
            .collect();
        let listed = |providers: &[(Provider, &str)]| {
            providers
                .iter()
                .map(|(provider, variable)| format!("{} ({variable})", provider.name()))
                .collect::<Vec<_>>()
                .join(", ")
        };
        match with_keys[..] {
            [(provider, _)] => Ok(vec![(provider.name(), provider)]),
            [] => Err(Failure::usage(format!(
                "no provider's key is set. Set one for {}; or pass --provider direct, or --provider sandbox for made-up pages",
                listed(&paid().collect::<Vec<_>>())
            ))),
            _ => Err(Failure::usage(format!(
                "keys are set for {}; choose with --provider",
                listed(&with_keys)
            ))),
        }
    }

    fn price_of(&self, provider: &str) -> Result<Option<Amount>, Failure> {
        let mut found = None;
        for text in &self.price {
            let (name, amount) = match text.split_once('=') {
                Some((name, amount)) => (name.parse::<Provider>()?.name(), amount.parse()?),
                None => (provider, text.parse()?),
            };
            found = if name == provider {
                Some(amount)
            } else {
                found
            };
        }
        Ok(found)
    }
}

/// Where a direct fetch may go when the URLs come from others.
#[derive(clap::Args)]
pub struct ReachArgs {
    /// Let `direct` fetch from loopback, private and link-local addresses
    #[arg(long)]
    allow_private: bool,
    /// Let `direct` fetch from this one such address
    #[arg(long, value_name = "IP", conflicts_with = "allow_private")]
    allow_address: Vec<std::net::IpAddr>,
}

impl ReachArgs {
    pub fn reach(&self) -> Reach {
        if self.allow_private {
            Reach::Anywhere
        } else {
            Reach::Public(self.allow_address.clone())
        }
    }
}
