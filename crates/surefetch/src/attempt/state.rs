//! A call's running account of itself, over all its attempts and providers.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tracing::info;

use super::call::Call;
use super::examine::Findings;
use crate::error::{Error, ErrorKind, code};
use crate::money::{Billing, Charge};
use crate::name::Name;
use crate::page::{Page, Receipt};

pub(crate) struct CallState<'a> {
    pub call: &'a Call,
    /// When the call, or the batch that it belongs to, began.
    pub began: Instant,
    pub deadline: Option<Instant>,
    /// The last moment at which an attempt may start.
    pub last_start: Option<Instant>,
    pub receipt: Receipt,
    /// An attempt has left and is not recorded yet.
    pub is_sending: bool,
    /// If the last attempt failed for free on the provider's side, how many its account had sent by then.
    pub providers_failure: Option<u64>,
    /// What the last attempt alone cost, and what its page lacks.
    pub last_charge: Charge,
    pub findings: Findings,
    /// An attempt has fallen short, and the call has gone on. So its charges are all known, though there are several.
    pub has_climbed: bool,
    /// The accounts that have been paid. Their credits cannot be added up.
    paid: Vec<Name>,
    first_sent: Option<Instant>,
    /// What earlier attempts are known to have cost. Only a resend or a climb can leave anything here.
    paid_before: Charge,
}

impl<'a> CallState<'a> {
    pub fn new(
        call: &'a Call,
        time_allowed: Option<Duration>,
        connect_timeout: Duration,
    ) -> CallState<'a> {
        let now = Instant::now();
        let began = call.since.unwrap_or(now);
        let deadline = [call.deadline, time_allowed.map(|allowed| now + allowed)]
            .into_iter()
            .flatten()
            .min();
        CallState {
            call,
            began,
            deadline,
            // An attempt needs its whole connect timeout, or a slow connect could not be told from a lost request.
            last_start: deadline
                .map(|deadline| deadline.checked_sub(connect_timeout).unwrap_or(began)),
            receipt: Receipt {
                billing: Billing::Free,
                charge: Charge::ZERO,
                ..Receipt::default()
            },
            is_sending: false,
            providers_failure: None,
            last_charge: Charge::ZERO,
            findings: Findings::default(),
            has_climbed: false,
            paid: Vec::new(),
            first_sent: None,
            paid_before: Charge::UNKNOWN,
        }
    }

    /// Adds an attempt to the call's receipt, writes that on its result, and returns the attempt's own charge.
    pub fn record(&mut self, sent: Instant, result: &mut Result<Page, Error>) -> Charge {
        let receipt = match result {
            Ok(page) => &mut page.receipt,
            Err(error) => &mut error.0.receipt,
        };
        let own = receipt.charge;
        let before = self.paid_before;
        receipt.attempts = self.receipt.attempts + 1;
        receipt.elapsed = self.first_sent.get_or_insert(sent).elapsed();
        receipt.billing = receipt.billing.max(self.receipt.billing);
        receipt.charge =
            Charge::from_fn(|unit| Some(own.get(unit)? + before.get(unit).unwrap_or_default()));
        self.paid_before = Charge::from_fn(|unit| receipt.charge.get(unit).or(before.get(unit)));
        if own.is_paid() && !self.paid.contains(&receipt.provider) {
            self.paid.push(receipt.provider.clone());
        }
        if self.paid.len() > 1 {
            receipt.charge.credits = None;
        }
        self.last_charge = own;
        self.receipt = receipt.clone();
        self.is_sending = false;
        own
    }

    /// Makes the last attempt's error into the call's. That attempt may be free where an earlier one was not.
    pub fn conclude(&self, mut error: Error) -> Error {
        error.0.receipt = self.receipt.clone();
        if let Some(page) = &mut error.0.answer {
            page.receipt.attempts = self.receipt.attempts;
        }
        if self.has_climbed {
            error.0.diagnosis.billing = self.receipt.billing;
            if let Some(page) = &mut error.0.answer {
                error.0.receipt.provider = page.receipt.provider.clone();
                error.0.receipt.tier = page.receipt.tier;
                page.receipt.charge = self.receipt.charge;
            }
        } else if error.is_free() && self.receipt.billing != Billing::Free {
            error.0.receipt.charge = Charge::UNKNOWN;
            error.0.diagnosis.billing = self.receipt.billing;
            if !error.kind().stops_all_calls() {
                error.0.diagnosis.kind = ErrorKind::Unconfirmed;
            }
        }
        error
    }

    /// The error of a call whose code panicked.
    pub fn panicked(&mut self) -> Error {
        if !self.is_sending {
            return Error::unsent(
                ErrorKind::Request,
                code::PANIC,
                "the call panicked while nothing was in flight",
            );
        }
        self.receipt.attempts += 1;
        self.receipt.billing = self.receipt.billing.max(Billing::Unknown);
        self.receipt.charge = Charge::UNKNOWN;
        let why = "the call panicked after its request was sent";
        Error::new(ErrorKind::Unconfirmed, Billing::Unknown, code::PANIC, why)
    }

    /// Refuses to go on if the call was stopped, or is too late for another attempt.
    pub fn check_running(&self) -> Result<(), Error> {
        if self.last_start.is_some_and(|last| Instant::now() > last) {
            return Err(out_of_time());
        }
        if self.call.stop.is_cancelled() {
            return Err(stopped());
        }
        Ok(())
    }

    /// Runs `work`, which sends nothing, unless the call is stopped or it gets too late, by the deadline or `give_up`.
    pub async fn unless_stopped<T>(
        &self,
        give_up: Option<Instant>,
        work: impl Future<Output = T>,
    ) -> Result<T, Error> {
        self.check_running()?;
        let too_late = async {
            match [self.last_start, give_up].into_iter().flatten().min() {
                Some(end) => sleep_until(end).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.call.stop.cancelled() => Err(stopped()),
            done = work => Ok(done),
            () = too_late => Err(out_of_time()),
        }
    }

    /// Logs the end of an attempt or of the call.
    pub fn log(&self, event: &str, host: Option<&str>, mode: &str, failure: Option<&Error>) {
        let receipt = &self.receipt;
        info!(
            provider = &*receipt.provider,
            host,
            mode,
            attempts = receipt.attempts,
            elapsed_ms = receipt.elapsed.as_millis() as u64,
            request_id = receipt.request_id.as_deref(),
            status = failure.and_then(Error::status),
            kind = failure.map(|error| error.kind().as_str()),
            code = failure.map(Error::code),
            charge = %receipt.charge,
            "{event} {}",
            if failure.is_some() { "failed" } else { "ok" },
        );
    }
}

fn stopped() -> Error {
    Error::unsent(
        ErrorKind::Cancelled,
        code::CANCELLED,
        "the call was stopped",
    )
}

fn out_of_time() -> Error {
    Error::unsent(
        ErrorKind::Limit,
        code::DEADLINE,
        "the deadline leaves no time for a request",
    )
    .timed_out()
}
