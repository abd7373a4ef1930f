//! How a page is reached.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The setup that a provider uses to reach a page. It decides the price, but not which page it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Tier {
    /// The provider's cheapest request.
    #[default]
    Plain,
    /// In a browser.
    Render,
    /// From a residential address.
    Premium,
    /// In a browser, from a residential address.
    #[serde(rename = "render+premium")]
    RenderPremium,
    /// The provider escalates by itself until a setup works.
    Auto,
}

impl Tier {
    /// Every tier.
    pub const ALL: [Tier; 5] = [
        Tier::Plain,
        Tier::Render,
        Tier::Premium,
        Tier::RenderPremium,
        Tier::Auto,
    ];

    /// The name in records and logs.
    pub fn as_str(self) -> &'static str {
        match self {
            Tier::Plain => "plain",
            Tier::Render => "render",
            Tier::Premium => "premium",
            Tier::RenderPremium => "render+premium",
            Tier::Auto => "auto",
        }
    }

    /// Whether its pages are known to come from a browser.
    pub fn renders(self) -> bool {
        matches!(self, Tier::Render | Tier::RenderPremium)
    }

    /// Whether it uses a residential address.
    pub(crate) fn is_premium(self) -> bool {
        matches!(self, Tier::Premium | Tier::RenderPremium)
    }

    /// The least that most providers ask for it, in credits.
    pub(crate) fn usual_price(self) -> u32 {
        match self {
            Tier::Plain | Tier::Auto => 1,
            Tier::Render => 5,
            Tier::Premium => 10,
            Tier::RenderPremium => 25,
        }
    }

    /// The cheapest tier that is at least this one and `other`.
    #[must_use]
    pub fn with(self, other: Tier) -> Tier {
        match (self, other) {
            _ if self.covers(other) => self,
            (Tier::Plain | Tier::Auto, _) => other,
            (_, Tier::Auto) => self,
            _ => Tier::RenderPremium,
        }
    }

    /// Whether this tier does all that `other` does, so that `other` cannot reach a page that this one failed on.
    pub fn covers(self, other: Tier) -> bool {
        self == other || self == Tier::RenderPremium || other == Tier::Plain
    }
}

/// Text that is not a [`Tier`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("write plain, render, premium, render+premium or auto")]
pub struct BadTier;

impl FromStr for Tier {
    type Err = BadTier;
    fn from_str(name: &str) -> Result<Tier, BadTier> {
        Tier::ALL
            .into_iter()
            .find(|tier| tier.as_str().eq_ignore_ascii_case(name.trim()))
            .ok_or(BadTier)
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
