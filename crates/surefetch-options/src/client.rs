//! The provider and policy options, and the client that they describe.

use std::time::Duration;

use surefetch::{Amount, Builder, Client, Reach, Setup};
use surefetch_sandbox::{Config, Sandbox};

use surefetch_job::{Error, Terms};
use tokio::time::Instant;

use crate::page::QualityArgs;
use crate::values;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Provider and policy")]
pub struct ClientArgs {
    /// zenrows, web-bypass, scrapingbee, scraperapi, firecrawl, zyte, scrapfly, brightdata, oxylabs, direct or
    /// sandbox. Several are tried in order [default: the one whose key is set]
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
    /// Retries after the first attempt, of free failures only [default: 2]
    #[arg(long, value_name = "N", global = true, allow_negative_numbers = true)]
    retries: Option<u32>,
    /// The longest random wait between attempts [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = values::duration, global = true, allow_negative_numbers = true)]
    retry_max_wait: Option<Duration>,
    /// No retry starts later than this after the first attempt [default: 90s]
    #[arg(long, value_name = "TIME", value_parser = values::duration, global = true, allow_negative_numbers = true)]
    retry_budget: Option<Duration>,
    /// The limit for one attempt [default: above the provider's own]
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
    /// Do not pause a host whose requests keep being paid for and bringing no good page
    #[arg(long, global = true)]
    keep_going: bool,
    /// The largest answer, after decompression [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size, global = true)]
    max_body: Option<usize>,
}

/// A client, and the sandbox that it needs running.
pub struct Connected {
    pub client: Client,
    _sandbox: Option<Sandbox>,
}

impl ClientArgs {
    pub fn without_cap(&self) -> ClientArgs {
        ClientArgs {
            max_spend: None,
            ..self.clone()
        }
    }

    /// Gives a job the options that it keeps in place of the client. The deadline runs from now.
    pub fn set_terms(&self, terms: &mut Terms) {
        terms.max_spend = self.max_spend;
        terms.concurrency = self.concurrency;
        terms.deadline = self.deadline.map(|deadline| Instant::now() + deadline);
        terms.resend_unconfirmed = self.resend_unconfirmed;
    }

    /// The accounts, for the user's own URLs.
    pub fn setup(&self) -> Setup {
        let mut setup = Setup::default();
        setup.providers = self.provider.clone();
        setup.base_url = self.base_url.clone();
        setup.prices = self.price.clone();
        setup
    }

    pub async fn connect(&self, setup: Setup, quality: &QualityArgs) -> Result<Connected, Error> {
        self.connect_with(setup, quality, |builder| builder).await
    }

    /// `adjust` has the last word on the client's options.
    pub async fn connect_with(
        &self,
        mut setup: Setup,
        quality: &QualityArgs,
        adjust: impl FnOnce(Builder) -> Builder,
    ) -> Result<Connected, Error> {
        let mut sandbox = None;
        if setup.names_sandbox() {
            let started = Sandbox::start(Config {
                latency: Duration::from_millis(100),
                ..Config::default()
            })
            .await?;
            setup.sandbox_url = Some(started.url());
            sandbox = Some(started);
        }
        let mut builder = self
            .with_policy(setup.builder()?)
            .page_check(quality.check.parse()?);
        if let Some(ceiling) = quality.escalate {
            builder = builder.escalate(ceiling);
        }
        let client = adjust(builder).build()?;
        Ok(Connected {
            client,
            _sandbox: sandbox,
        })
    }

    fn with_policy(&self, mut builder: Builder) -> Builder {
        if let Some(retries) = self.retries {
            builder = builder.retries(retries);
        }
        if let Some(wait) = self.retry_max_wait {
            builder = builder.retry_max_wait(wait);
        }
        if let Some(budget) = self.retry_budget {
            builder = builder.retry_budget(budget);
        }
        if let Some(timeout) = self.timeout {
            builder = builder.timeout(timeout);
        }
        if let Some(deadline) = self.deadline {
            builder = builder.deadline(deadline);
        }
        if let Some(most) = self.concurrency {
            builder = builder.concurrency(most);
        }
        if let Some(most) = self.per_host {
            builder = builder.per_host(most);
        }
        if let Some(cap) = self.max_spend {
            builder = builder.max_spend(cap);
        }
        if let Some(bytes) = self.max_body {
            builder = builder.max_body(bytes);
        }
        if let Some((requests, per)) = self.rate {
            builder = builder.rate(requests, per);
        }
        builder
            .resend_unconfirmed(self.resend_unconfirmed)
            .keep_going(self.keep_going)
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
