//! A page as it arrived, and what it cost.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use http::HeaderMap;
use serde::Deserialize;
use surefetch_page::{Body, is_telling_header};

use crate::memory::Hold;
use crate::money::{Billing, Charge};
use crate::name::Name;
use crate::tier::Tier;

const LONGEST_TELLING_VALUE: usize = 40;

/// Who served a call, how many attempts it took and what it cost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Receipt {
    /// The account that was tried last. Empty if none was.
    pub provider: Name,
    /// The tier that was tried last.
    pub tier: Tier,
    /// Requests made, over all providers.
    pub attempts: u32,
    /// From the first attempt to the last answer.
    pub elapsed: Duration,
    /// The provider's id for the last request.
    pub request_id: Option<String>,
    /// Whether any of the attempts was, or may have been, charged.
    pub billing: Billing,
    /// What the answers reported.
    pub charge: Charge,
    /// What is left, where the provider says.
    pub balance: Charge,
}

impl Default for Receipt {
    /// A receipt on which nothing is known yet.
    fn default() -> Receipt {
        Receipt {
            provider: Name::default(),
            tier: Tier::Plain,
            attempts: 0,
            elapsed: Duration::ZERO,
            request_id: None,
            billing: Billing::Unknown,
            charge: Charge::UNKNOWN,
            balance: Charge::UNKNOWN,
        }
    }
}

/// A provider's answer.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Page {
    /// The target's status where the provider reports it, otherwise the provider's.
    pub status: u16,
    /// The page itself, taken out of any envelope.
    pub body: Body,
    /// The target's URL after redirects, where the provider says.
    pub final_url: Option<String>,
    /// The target's own status, where the provider reports it.
    pub target_status: Option<u16>,
    /// The target's own headers under their own names, as far as the provider relays them.
    pub target_headers: HeaderMap,
    /// The provider's response headers.
    pub headers: HeaderMap,
    /// The provider, request id, attempts and charge.
    pub receipt: Receipt,
    pub(crate) hold: Hold,
}

impl Page {
    /// The page as text; see [`Body::text`].
    pub fn text(&self) -> Cow<'_, str> {
        self.body.text()
    }

    /// The target's headers that the page check reads. Store them with a page, to judge it again later.
    pub fn telling_headers(&self) -> Vec<(String, String)> {
        let telling = self
            .target_headers
            .iter()
            .filter(|(name, _)| is_telling_header(name.as_str()));
        telling
            .map(|(name, value)| {
                (
                    name.to_string(),
                    String::from_utf8_lossy(value.as_bytes())
                        .chars()
                        .take(LONGEST_TELLING_VALUE)
                        .collect(),
                )
            })
            .collect()
    }

    /// A share in the page's part of the memory budget, for an observer that passes the body on.
    pub fn hold(&self) -> Hold {
        self.hold.clone()
    }

    /// Takes the page's part of the memory budget, which only a page from
    /// [`Client::fetch_with`](crate::Client::fetch_with) has. Drop that before you keep the page for long.
    pub fn take_hold(&mut self) -> Hold {
        std::mem::take(&mut self.hold)
    }

    /// The structured data in an answer to [`Client::extract`](crate::Client::extract).
    pub fn extracted(&self) -> Option<serde_json::Value> {
        #[derive(Deserialize)]
        struct Extracted {
            parsed: serde_json::Value,
        }
        let extracted: Extracted = serde_json::from_slice(&self.body.bytes).ok()?;
        Some(extracted.parsed)
    }
}

impl fmt::Debug for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Headers and the final URL can hold cookies and tokens.
        let Page {
            status,
            body,
            receipt,
            ..
        } = self;
        f.debug_struct("Page")
            .field("status", status)
            .field("body", body)
            .field("receipt", receipt)
            .finish()
    }
}
