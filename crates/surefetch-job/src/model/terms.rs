//! What the user asks of a run.

use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use surefetch::{Amount, ErrorKind, Escalation, Name, PageCheck, Phrase, Tier};
use tokio::time::Instant;

use super::period::Every;

/// What a run may spend, and what it buys again.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Terms {
    /// A cap on the job's spend over all its runs and workers, or over the period if the run has one.
    pub max_spend: Option<Amount>,
    /// A ceiling on requests in flight to each provider, over all workers.
    pub concurrency: Option<usize>,
    /// When this worker must have ended.
    pub deadline: Option<Instant>,
    /// How long a fleet waits for a silent worker. The default is 30 s.
    pub lease: Option<Duration>,
    /// Buy each page once in each period.
    pub every: Option<Every>,
    /// Buy pages again that are older than this.
    pub refresh_older_than: Option<Duration>,
    /// Which failures to try again.
    pub retry_failed: RetryFailed,
    /// Send unconfirmed pages again.
    pub resend_unconfirmed: bool,
    /// How much history to keep. The job remembers it, so that a run without it deletes nothing by accident.
    pub keep: Option<Keep>,
    /// What makes a page good. The job's selectors are its fields.
    pub check: PageCheck,
    /// Buy dearer tiers, up to this one, for pages that fall short.
    pub escalate: Option<Tier>,
    /// The accounts of the client that runs it.
    pub(crate) providers: Vec<Name>,
}

impl Terms {
    pub(crate) fn ceiling(&self) -> Option<Tier> {
        self.escalate.map(|tier| Escalation::up_to(tier).ceiling)
    }
}

/// Which definite failures a run tries again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum RetryFailed {
    /// Those that were free and may pass by themselves.
    #[default]
    Transient,
    /// Every failure that was free.
    Free,
    /// Also those that were charged, **which pays for them again**.
    All,
}

/// How many distinct bodies are kept of each page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Keep {
    /// The newest so many.
    Newest(NonZeroU32),
    /// Every one.
    All,
}

impl Default for Keep {
    fn default() -> Keep {
        Keep::Newest(NonZeroU32::new(10).expect("10 is not 0"))
    }
}

/// Text that is not a [`Keep`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("write a number from 1 up, or `all`")]
pub struct BadKeep;

impl FromStr for Keep {
    type Err = BadKeep;

    fn from_str(text: &str) -> Result<Keep, BadKeep> {
        if text.trim().eq_ignore_ascii_case("all") {
            return Ok(Keep::All);
        }
        text.trim().parse().map(Keep::Newest).map_err(|_| BadKeep)
    }
}

/// Why a run stopped before its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    /// `Account`, `Limit` or `Cancelled`.
    pub kind: ErrorKind,
    /// Such as `AUTH004`, `SPEND_CAP` or `DEADLINE`.
    pub code: String,
    /// The cause in words.
    pub message: String,
}

impl Halt {
    pub(crate) fn new(kind: ErrorKind, code: &str, message: impl Into<Phrase>) -> Halt {
        Halt {
            kind,
            code: code.into(),
            message: message.into().to_string(),
        }
    }

    pub(crate) fn of(error: &surefetch::Error) -> Halt {
        // The hint for a cap is about one call. Whoever shows a halt knows the next step for a whole job.
        let message = if error.kind() == ErrorKind::Limit {
            error.message().clone()
        } else {
            error.explanation()
        };
        Halt::new(error.kind(), error.code(), message)
    }
}
