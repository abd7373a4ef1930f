//! The account's plan and usage.

use http::Method;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::{Api, Other};
use crate::attempt::Resend;
use crate::error::Error;
use crate::money::parse_decimal;
use crate::provider::builtin::zenrows::{USAGE_PATH, plan_concurrency};

/// The account's plan and what it has used this period.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Credits used.
    pub usage_credits: Option<u64>,
    /// Credits allowed.
    pub credit_limit: Option<u64>,
    /// When the period ends, in RFC 3339.
    pub period_ends_at: Option<String>,
    /// The plan, as ZenRows describes it.
    pub plan: Value,
    /// Everything else.
    #[serde(flatten)]
    pub other: Other,
}

impl Usage {
    /// The plan's name.
    pub fn plan_name(&self) -> Option<&str> {
        self.plan["name"].as_str()
    }

    /// Credits left this period.
    pub fn credits_left(&self) -> Option<u64> {
        Some(self.credit_limit?.saturating_sub(self.usage_credits?))
    }

    /// What the plan says that a credit costs.
    pub fn usd_per_credit(&self) -> Option<Decimal> {
        let cost = parse_decimal(&self.plan["unit_cost"].as_number()?.to_string())?;
        (!cost.is_zero()).then_some(cost)
    }

    /// How many requests may be in flight, and how many are.
    pub fn concurrency(&self) -> (Option<u64>, Option<u64>) {
        let concurrency = plan_concurrency(&self.plan);
        (concurrency["limit"].as_u64(), concurrency["usage"].as_u64())
    }
}

impl Api {
    /// The plan, credits and concurrency. It is free.
    pub async fn usage(&self) -> Result<Usage, Error> {
        self.json(self.request(Method::GET, &USAGE_PATH)?, Resend::Allowed)
            .await
    }
}
