//! Preparing a domain for Extract. These calls are sent once: their 429 and 503 are answers for the caller.

use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::api::{Api, Other};
use crate::attempt::Resend;
use crate::error::Error;

/// How far a domain's preparation has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Domain {
    /// The host.
    pub domain: String,
    /// `preparing`, `ready` or `failed`.
    pub status: String,
    /// Why it failed.
    pub failure: Option<DomainFailure>,
    /// Everything else.
    #[serde(flatten)]
    pub other: Other,
}

/// Why a domain could not be prepared.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DomainFailure {
    /// Such as `interrupted` (submit it again) or `unpreparable` (give other example URLs).
    pub code: String,
    /// The cause in words.
    pub detail: Option<String>,
    /// Everything else.
    #[serde(flatten)]
    pub other: Other,
}

impl Api {
    /// Starts preparing a host, from one to five example pages on it. It uses one of the month's preparations.
    pub async fn prepare_domain(
        &self,
        domain: &str,
        example_urls: &[String],
    ) -> Result<Domain, Error> {
        if domain.trim().is_empty() || domain.contains('/') {
            return Err(Error::bad_option(
                "the domain must be a bare host, such as shop.example",
            ));
        }
        if !(1..=5).contains(&example_urls.len()) {
            return Err(Error::bad_option(
                "give one to five example URLs on that host",
            ));
        }
        let body = json!({"domain": domain.trim(), "example_urls": example_urls});
        self.json(
            self.request(Method::POST, &["extract", "prepared-domains"])?
                .json(&body),
            Resend::Never,
        )
        .await
    }

    /// How far a host's preparation has come.
    pub async fn domain(&self, domain: &str) -> Result<Domain, Error> {
        self.json(
            self.request(Method::GET, &["extract", "prepared-domains", domain.trim()])?,
            Resend::Never,
        )
        .await
    }
}
