//! One error type, which says whose problem a failure is, what it cost and what to do next.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use surefetch_page::{FlawKind, SelectorError};

use crate::money::{Amount, BadAmount, Billing, OverCap};
use crate::page::{Page, Receipt};
use crate::phrase;
use crate::phrase::{Phrase, Setting};

/// Our own error codes that a program may want to tell apart. Most other codes are the providers'.
pub mod code {
    /// An option cannot be used as it was given.
    pub const BAD_OPTION: &str = "BAD_OPTION";
    /// The URL cannot be fetched by any provider.
    pub const BAD_URL: &str = "BAD_URL";
    /// Batch has seen this idempotency key, and has no job under it.
    pub const BATCH_KEY_TAKEN: &str = "idempotency_key_conflict";
    /// The caller stopped the call.
    pub const CANCELLED: &str = "CANCELLED";
    /// The deadline left no time for a request, or cut one short.
    pub const DEADLINE: &str = "DEADLINE";
    /// Every tier that could help had been bought before the call, so it sent nothing.
    pub const NO_BETTER_TIER: &str = "NO_BETTER_TIER";
    /// While the call waited for a slot, its site turned out to need another tier.
    pub(crate) const OUTDATED: &str = "OUTDATED";
    /// A call that may climb met a shut gate, and must make way for the site's other calls while it waits.
    pub(crate) const HELD_BACK: &str = "HELD_BACK";
    /// A host's last requests were all paid for and brought no page, so nothing more is sent to it.
    pub const HOST_PAUSED: &str = "HOST_PAUSED";
    /// The provider's last requests were all sent and not answered, so nothing more is sent to it.
    pub const LOSING_MONEY: &str = "LOSING_MONEY";
    /// The provider has failed every request for five minutes.
    pub const PROVIDER_DOWN: &str = "PROVIDER_DOWN";
    /// The process was stopped while the request was in flight.
    pub const INTERRUPTED: &str = "INTERRUPTED";
    /// A presigned link to a Batch result is too old.
    pub const LINK_EXPIRED: &str = "LINK_EXPIRED";
    /// Code panicked during the call.
    pub const PANIC: &str = "PANIC";
    /// The provider names no price, so the spend cap cannot be kept.
    pub const PRICE_UNKNOWN: &str = "PRICE_UNKNOWN";
    /// The request does not fit under the spend cap.
    pub const SPEND_CAP: &str = "SPEND_CAP";
}

/// Whose problem a failure is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The key, the balance, a ban, or a provider that has stopped working. Every later request would fail too.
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
    /// The caller's own spend cap or deadline, or a host that is paused. Nothing more was sent.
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

    /// Whether the failure says nothing about the page, since it would meet every other request too.
    pub fn stops_all_calls(self) -> bool {
        matches!(
            self,
            ErrorKind::Account | ErrorKind::Limit | ErrorKind::Cancelled
        )
    }

    pub(crate) fn usual_retry(self) -> Retry {
        match self {
            ErrorKind::Account | ErrorKind::Service | ErrorKind::Network => Retry::Later,
            _ => Retry::Never,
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

/// When the same request is worth sending again. The client acts on it only if the failure was free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// It would fail in the same way.
    Never,
    /// Not within this call, but a later one may succeed.
    Later,
    /// Within this call, but only once.
    Once,
    /// Within this call, as often as the client's options allow.
    Now,
}

/// What the retry policy and failover need to know about a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Diagnosis {
    pub kind: ErrorKind,
    pub billing: Billing,
    pub retry: Retry,
    /// Provably the account's own concurrency limit.
    pub is_busy: bool,
    /// This provider cannot get the page, though another might.
    pub is_blocked: bool,
    pub may_have_reached_target: bool,
    pub retry_after: Option<Duration>,
    /// That wait is for every request to the host.
    pub holds_host: bool,
}

/// A failed call. Its text and `Debug` form never hold a key or a target's query string.
#[derive(Clone)]
pub struct Error(pub(crate) Box<Details>);

#[derive(Clone)]
pub(crate) struct Details {
    pub diagnosis: Diagnosis,
    pub code: String,
    pub message: Phrase,
    pub hint: Option<Phrase>,
    pub source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    pub status: Option<u16>,
    pub timed_out: bool,
    pub extract: Option<ExtractFailure>,
    pub receipt: Receipt,
    pub answer: Option<Page>,
    /// The answer's body is the target's own page, not the provider's complaint.
    pub has_target_page: bool,
}

impl Error {
    /// A failure, with what the provider's rules say about its cost. A charge in the answer itself overrules that.
    pub fn new(
        kind: ErrorKind,
        billing: Billing,
        code: impl Into<String>,
        message: impl Into<Phrase>,
    ) -> Error {
        let diagnosis = Diagnosis {
            kind,
            billing,
            retry: kind.usual_retry(),
            is_busy: false,
            is_blocked: false,
            may_have_reached_target: false,
            retry_after: None,
            holds_host: false,
        };
        Error(Box::new(Details {
            diagnosis,
            code: code.into(),
            message: message.into(),
            hint: None,
            source: None,
            status: None,
            timed_out: false,
            extract: None,
            receipt: Receipt {
                billing,
                ..Receipt::default()
            },
            answer: None,
            has_target_page: false,
        }))
    }

    /// A failure before anything was sent, which is therefore free.
    pub fn unsent(kind: ErrorKind, code: impl Into<String>, message: impl Into<Phrase>) -> Error {
        Error::new(kind, Billing::Free, code, message)
    }

    /// An option that cannot be honoured.
    pub fn bad_option(message: impl Into<Phrase>) -> Error {
        Error::unsent(ErrorKind::Request, code::BAD_OPTION, message)
    }

    /// A failure that was stored, with the target's status and page if those were.
    pub fn restored(
        kind: ErrorKind,
        code: &str,
        message: &str,
        status: Option<u16>,
        page: Option<Page>,
        receipt: Receipt,
    ) -> Error {
        let mut error = Error::new(kind, receipt.billing, code, message);
        error.0.diagnosis.may_have_reached_target = true;
        error.0.status = status;
        error.0.receipt = receipt;
        error.0.has_target_page = page.is_some();
        error.0.answer = page;
        error
    }

    /// Sets the next step.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<Phrase>) -> Error {
        self.0.hint = Some(hint.into());
        self
    }

    /// Sets the underlying error. It must not hold a key.
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Error {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// Sets when to send the request again. The default is [`Retry::Later`] for the kinds `Account`, `Service` and
    /// `Network`, and [`Retry::Never`] for the others.
    #[must_use]
    pub fn with_retry(mut self, retry: Retry) -> Error {
        self.0.diagnosis.retry = retry;
        self
    }

    /// Says that the answer's body is worth keeping, since it is the target's page and not the provider's complaint.
    #[must_use]
    pub fn with_target_page(mut self) -> Error {
        self.0.has_target_page = true;
        self
    }

    /// Says that the account's slots are all taken, or its rate is used up, so that the client slows down and tries again.
    #[must_use]
    pub fn busy(mut self) -> Error {
        self.0.diagnosis.is_busy = true;
        self.with_retry(Retry::Now)
    }

    /// Says that this provider cannot get the page, though another might.
    #[must_use]
    pub fn blocked(mut self) -> Error {
        self.0.diagnosis.is_blocked = true;
        self
    }

    /// Says that no request should go to this host for a while, and that this one may then be sent again.
    #[must_use]
    pub fn holding_host(mut self, wait: Duration) -> Error {
        self.0.diagnosis.retry_after = Some(wait);
        self.0.diagnosis.holds_host = true;
        self.with_retry(Retry::Now)
    }

    /// Says that time ran out.
    #[must_use]
    pub fn timed_out(mut self) -> Error {
        self.0.timed_out = true;
        self
    }

    /// Whose problem this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.diagnosis.kind
    }

    /// The provider's own code, `HTTP_<status>` where it gave none, or one of ours such as `TIMEOUT`.
    pub fn code(&self) -> &str {
        &self.0.code
    }

    /// The cause in words.
    pub fn message(&self) -> &Phrase {
        &self.0.message
    }

    /// The next step, where one is known.
    pub fn hint(&self) -> Option<&Phrase> {
        self.0.hint.as_ref()
    }

    /// The cause, followed by the next step.
    pub fn explanation(&self) -> Phrase {
        self.0.message.clone().with_hint(self.0.hint.clone())
    }

    /// The explanation, followed by the receipt if anything was sent. This is what `Display` shows.
    pub fn full_text(&self) -> Phrase {
        let Details {
            code,
            status,
            receipt,
            ..
        } = &*self.0;
        if receipt.attempts == 0 {
            return self.explanation();
        }
        let mut facts = vec![format!(
            "{} error {code} via {}",
            self.kind().as_str(),
            receipt.provider
        )];
        if let Some(status) = status {
            facts.push(format!("status {status}"));
        }
        if let Some(id) = &receipt.request_id {
            facts.push(format!("request id {id}"));
        }
        facts.push(format!("attempts {}", receipt.attempts));
        facts.push(format!("charge {}", receipt.charge));
        phrase![self.explanation(), " (", facts.join(", "), ")"]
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

    /// The same, to change it or to take its [`Hold`](crate::Hold).
    pub fn answer_mut(&mut self) -> Option<&mut Page> {
        self.0.answer.as_mut()
    }

    /// The receipt, for a server that passes one failure on to several callers.
    pub fn receipt_mut(&mut self) -> &mut Receipt {
        &mut self.0.receipt
    }

    /// The target's own error page, where that is what the answer holds.
    pub fn target_page(&self) -> Option<&Page> {
        if self.0.has_target_page {
            self.answer()
        } else {
            None
        }
    }

    /// Why structured extraction failed, if that is what happened.
    pub fn extract_failure(&self) -> Option<ExtractFailure> {
        self.0.extract
    }

    /// Whether the failure was charged.
    pub fn billing(&self) -> Billing {
        self.0.diagnosis.billing
    }

    /// Whether the failure is known to have cost nothing.
    pub fn is_free(&self) -> bool {
        self.billing() == Billing::Free
    }

    /// Whether the failure was free and the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        self.is_free() && self.0.diagnosis.retry != Retry::Never
    }

    /// Whether a page came and failed the page check. [`Error::target_page`] has it.
    pub fn is_bad_page(&self) -> bool {
        self.kind() == ErrorKind::Target && FlawKind::is_code(self.code())
    }

    /// The status that the target itself answered with, where that is what failed.
    pub fn target_status(&self) -> Option<u16> {
        let status = match self.answer() {
            Some(answer) => answer.target_status,
            None => self.status().filter(|status| matches!(status, 404 | 410)),
        };
        status.filter(|_| self.kind() == ErrorKind::Target)
    }

    /// Whether the target itself answered 404 or 410.
    pub fn is_gone(&self) -> bool {
        let target_status = self.answer().and_then(|page| page.target_status);
        self.kind() == ErrorKind::Target && matches!(target_status, Some(404 | 410))
    }

    /// Whether the request may have reached the target, which matters for a POST.
    pub fn may_have_reached_target(&self) -> bool {
        self.0.diagnosis.may_have_reached_target
    }

    /// Whether the provider turned the request away at the account's concurrency limit.
    pub fn is_busy(&self) -> bool {
        self.0.diagnosis.is_busy
    }

    /// Whether time ran out, here or at the provider.
    pub fn is_timeout(&self) -> bool {
        self.0.timed_out
    }

    /// The wait that the answer asked for.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.diagnosis.retry_after
    }
}

impl From<BadAmount> for Error {
    fn from(bad: BadAmount) -> Error {
        Error::bad_option(bad.to_string()).with_source(bad)
    }
}

impl From<SelectorError> for Error {
    fn from(bad: SelectorError) -> Error {
        Error::bad_option(bad.to_string())
            .with_hint(bad.hint())
            .with_source(bad)
    }
}

impl From<OverCap> for Error {
    fn from(over: OverCap) -> Error {
        match over {
            OverCap::DoesNotFit { cap, price } => {
                let at = match price {
                    Some(value) => format!(", at {},", Amount { value, ..cap }),
                    None => String::new(),
                };
                let why = format!("another request{at} could take the spend past the cap of {cap}");
                Error::unsent(ErrorKind::Limit, code::SPEND_CAP, why)
                    .with_hint(phrase!["raise ", Setting("max_spend")])
            }
            OverCap::PriceUnknown { provider, unit } => {
                let why = format!("{provider} has not said what a request costs in {unit}");
                Error::unsent(ErrorKind::Limit, code::PRICE_UNKNOWN, why)
                    .with_hint(phrase!["give its ", Setting("price")])
            }
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.full_text().fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details {
            code,
            message,
            hint,
            status,
            receipt,
            ..
        } = &*self.0;
        f.debug_struct("Error")
            .field("kind", &self.kind())
            .field("code", code)
            .field("message", message)
            .field("hint", hint)
            .field("status", status)
            .field("receipt", receipt)
            .finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let source = self.0.source.as_deref()?;
        Some(source)
    }
}
