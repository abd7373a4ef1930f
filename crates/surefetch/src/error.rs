//! One error type, which says whose problem a failure is and what it cost.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Page, Receipt};

/// Whose problem a failure is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ErrorKind {
    /// The key, the balance or a ban. Every later request would fail too.
    Account,
    /// The request or an option must change.
    Request,
    /// This URL or its site.
    Target,
    /// The provider's side.
    Service,
    /// No connection could be made or kept, and nothing was charged.
    Network,
    /// Sent, and perhaps charged, but no whole answer came.
    Unconfirmed,
    /// The caller's own spend cap or deadline. Nothing more was sent.
    Limit,
    /// The caller stopped the call. Nothing more was sent.
    Cancelled,
}

impl ErrorKind {
    /// The name used in records and logs.
    pub fn as_str(self) -> &'static str {
        match self {
            ErrorKind::Account => "account",
            ErrorKind::Request => "request",
            ErrorKind::Target => "target",
            ErrorKind::Service => "service",
            ErrorKind::Network => "network",
            ErrorKind::Unconfirmed => "unconfirmed",
            ErrorKind::Limit => "limit",
            ErrorKind::Cancelled => "cancelled",
        }
    }
}

/// Why structured extraction gave no data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExtractFailure {
    /// Prepare the domain, wait until it is ready, and ask again.
    DomainNotPrepared,
    /// The domain is served, but this kind of page is not. Preparing changes nothing.
    PageNotRecognised,
    /// The domain cannot be extracted from. Use selectors.
    DomainNotEnabled,
    /// The page was fetched, but no field could be filled.
    NoDataExtracted,
}

/// How often a provider's answer says that the same request is worth sending again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Again {
    Never,
    Once,
    Yes,
}

/// What the retry policy and failover need to know about a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub kind: ErrorKind,
    pub again: Again,
    /// Known to have cost nothing.
    pub free: bool,
    /// Provably the account's own concurrency limit.
    pub busy: bool,
    /// This provider cannot get the page, though another might.
    pub blocked: bool,
    /// Not worth an immediate retry, but a later run may succeed.
    pub passing: bool,
    /// The request may have reached the target.
    pub reached: bool,
    pub retry_after: Option<Duration>,
}

/// A failed call. Its text and `Debug` form never hold a key or a target's query string.
#[derive(Clone)]
pub struct Error(pub(crate) Box<Inner>);

#[derive(Clone)]
pub(crate) struct Inner {
    pub verdict: Verdict,
    pub code: String,
    pub message: String,
    pub status: Option<u16>,
    pub timed_out: bool,
    pub extract: Option<ExtractFailure>,
    pub receipt: Receipt,
    pub answer: Option<Page>,
    /// The answer's body is the target's own page, not the provider's complaint.
    pub from_target: bool,
}

impl Error {
    /// An error for a request that was not sent, and so cost nothing.
    pub fn new(kind: ErrorKind, code: impl Into<String>, message: impl Into<String>) -> Error {
        let verdict = Verdict {
            kind,
            again: Again::Never,
            free: true,
            busy: false,
            blocked: false,
            passing: matches!(
                kind,
                ErrorKind::Account | ErrorKind::Service | ErrorKind::Network
            ),
            reached: false,
            retry_after: None,
        };
        Error(Box::new(Inner {
            verdict,
            code: code.into(),
            message: message.into(),
            status: None,
            timed_out: false,
            extract: None,
            receipt: Receipt::default(),
            answer: None,
            from_target: false,
        }))
    }

    /// Whose problem this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.verdict.kind
    }

    /// The provider's own code, `HTTP_<status>` where it gave none, or one of ours such as `TIMEOUT`.
    pub fn code(&self) -> &str {
        &self.0.code
    }

    /// The cause in words.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The target's status where the provider reports it, otherwise the provider's.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// The provider, request id, attempts and charge.
    pub fn receipt(&self) -> &Receipt {
        &self.0.receipt
    }

    /// The last answer, whole, if one came.
    pub fn answer(&self) -> Option<&Page> {
        self.0.answer.as_ref()
    }

    /// The target's own error page, where that is what the answer holds.
    pub fn target_page(&self) -> Option<&Page> {
        self.answer().filter(|_| self.0.from_target)
    }

    /// Why structured extraction failed, if that is what happened.
    pub fn extract_failure(&self) -> Option<ExtractFailure> {
        self.0.extract
    }

    /// Whether the failure is known to have cost nothing.
    pub fn is_free(&self) -> bool {
        self.0.verdict.free
    }

    /// Whether the failure was free and the same request may succeed later.
    pub fn may_pass(&self) -> bool {
        let verdict = &self.0.verdict;
        verdict.free && (verdict.passing || verdict.again != Again::Never)
    }

    /// Whether the request may have reached the target, which matters for a POST.
    pub fn may_have_reached_target(&self) -> bool {
        self.0.verdict.reached
    }

    /// Whether the provider turned the request away at the account's concurrency limit.
    pub fn is_busy(&self) -> bool {
        self.0.verdict.busy
    }

    /// Whether time ran out, here or at the provider.
    pub fn is_timeout(&self) -> bool {
        self.0.timed_out
    }

    /// The wait that the answer asked for.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.verdict.retry_after
    }

    pub(crate) fn bad_option(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Request, "BAD_OPTION", message)
    }

    pub(crate) fn with(mut self, change: impl FnOnce(&mut Verdict)) -> Error {
        change(&mut self.0.verdict);
        self
    }

    /// The answer says "try again".
    pub(crate) fn again(self) -> Error {
        self.with(|verdict| verdict.again = Again::Yes)
    }

    /// The account's slots are all taken.
    pub(crate) fn busy(self) -> Error {
        self.again().with(|verdict| verdict.busy = true)
    }

    /// Not worth an immediate retry, but a later run may succeed.
    pub(crate) fn may_pass_later(self) -> Error {
        self.with(|verdict| verdict.passing = true)
    }

    /// Another provider might get the page.
    pub(crate) fn blocked(self) -> Error {
        self.with(|verdict| verdict.blocked = true)
    }

    /// The provider's rules say that this is, or may be, charged.
    pub(crate) fn charged(self) -> Error {
        self.with(|verdict| verdict.free = false)
    }

    pub(crate) fn timed_out(mut self) -> Error {
        self.0.timed_out = true;
        self
    }

    pub(crate) fn with_target_page(mut self) -> Error {
        self.0.from_target = true;
        self
    }

    /// Appends the next step to the message.
    pub(crate) fn advise(mut self, advice: &str) -> Error {
        self.0.message = format!("{}; {advice}", self.0.message.trim_end_matches('.'));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Inner {
            message,
            code,
            status,
            receipt,
            ..
        } = &*self.0;
        f.write_str(message)?;
        if receipt.attempts == 0 {
            return Ok(());
        }
        write!(
            f,
            " ({} error {code} via {}",
            self.kind().as_str(),
            receipt.provider
        )?;
        if let Some(status) = status {
            write!(f, ", status {status}")?;
        }
        if let Some(id) = &receipt.request_id {
            write!(f, ", request id {id}")?;
        }
        write!(
            f,
            ", attempts {}, charge {})",
            receipt.attempts, receipt.charge
        )
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Inner {
            message,
            code,
            status,
            receipt,
            ..
        } = &*self.0;
        f.debug_struct("Error")
            .field("kind", &self.kind())
            .field("code", code)
            .field("message", message)
            .field("status", status)
            .field("receipt", receipt)
            .finish()
    }
}

impl std::error::Error for Error {}
