//! Turns what the transport delivered into a result, a charge, and what the queue should learn from it. Pure.

use super::plan::Plan;
use super::retry;
use crate::climb::Shortfall;
use crate::error::{Diagnosis, Error, ErrorKind, Retry, code};
use crate::limit::{AccountSignal, Capacity, Loss, Sign, Signs};
use crate::money::{Billing, Charge, Unit};
use crate::page::Page;
use crate::provider::{Link, Reply};
use crate::route::{Account, redact};
use crate::transport::{Answer, Delivery};

pub(crate) struct Judgement {
    pub result: Result<Page, Error>,
    pub account: AccountSignal,
    pub signs: Signs,
    /// The page is behind this link.
    pub link: Option<Link>,
}

/// How far a request got.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reached {
    Nobody,
    Provider,
    Answer,
}

/// `was_cut_short` says that the deadline, not the timeout, limited this attempt.
pub(crate) fn judge(plan: &Plan<'_>, delivery: Delivery, was_cut_short: bool) -> Judgement {
    let account = &plan.route.account;
    let is_direct = account.provider.is_direct;
    let (reached, reply) = match delivery {
        Delivery::Answered(answer) => (Reached::Answer, read(plan, answer)),
        Delivery::NotSent(error) => (
            Reached::Nobody,
            failed(Reply::of(&Answer::default()), error),
        ),
        Delivery::Lost(error, head) => {
            let reply = match head {
                Some(head) => read(plan, head),
                None => Reply::of(&Answer::default()),
            };
            (
                Reached::Provider,
                failed(reply, lost(error, is_direct, was_cut_short)),
            )
        }
    };
    let billing = if is_direct {
        Billing::Free
    } else {
        billing(&reply, reached)
    };
    let Reply {
        mut page,
        failure,
        capacity,
        link,
    } = reply;
    page.receipt.provider = account.name.clone();
    page.receipt.tier = plan
        .purchase
        .as_ref()
        .map(|purchase| purchase.tier)
        .unwrap_or_default();
    page.receipt.billing = billing;
    if billing == Billing::Free {
        page.receipt.charge = zero_charge(account);
    }

    let Some(mut error) = failure else {
        return Judgement {
            result: Ok(page),
            account: AccountSignal::Accepted(capacity),
            signs: Signs {
                account: Sign::Worked,
                host: Sign::Worked,
                code: String::new(),
            },
            link,
        };
    };
    let diagnosis = &mut error.0.diagnosis;
    diagnosis.billing = billing;
    let was_turned_away =
        reached == Reached::Nobody || diagnosis.is_busy || diagnosis.kind == ErrorKind::Account;
    // A direct fetch may have been redirected before it failed to connect.
    diagnosis.may_have_reached_target = is_direct || !was_turned_away;
    let account = account_signal(diagnosis, reached, capacity, plan.rules.requeues_when_busy);
    error.0.status = (page.status != 0).then_some(page.status);
    error.0.receipt = page.receipt.clone();
    error.0.answer = (reached == Reached::Answer).then_some(page);
    let signs = Signs {
        account: account_sign(&error, reached, is_direct),
        host: host_sign(&error, reached, plan),
        code: error.code().into(),
    };
    Judgement {
        result: Err(error),
        account,
        signs,
        link: None,
    }
}

fn read(plan: &Plan<'_>, mut answer: Answer) -> Reply {
    redact(&mut answer, plan.route.key());
    let mut reply = (plan.read)(&answer);
    if plan.purchase.is_some() && !plan.route.account.provider.is_direct {
        reply.refuse_ruined("fetch it through another provider");
    }
    if let Some(error) = &mut reply.failure {
        if !error.0.diagnosis.holds_host {
            error.0.diagnosis.retry_after = answer
                .header("retry-after")
                .and_then(retry::parse_retry_after);
        }
        if is_from_a_proxy(&answer, error) && !plan.route.account.provider.is_direct {
            error.0.diagnosis.kind = ErrorKind::Service;
            error.0.diagnosis.retry = Retry::Later;
        }
    }
    reply
}

/// No provider words its own refusal as a web page, so this one comes from a firewall or a proxy on the way.
fn is_from_a_proxy(answer: &Answer, error: &Error) -> bool {
    matches!(answer.status, 403 | 407)
        && !error.0.has_target_page
        && answer.body.trim_ascii_start().starts_with(b"<")
}

fn failed(reply: Reply, error: Error) -> Reply {
    Reply {
        failure: Some(error),
        ..reply
    }
}

fn lost(mut error: Error, is_direct: bool, was_cut_short: bool) -> Error {
    if was_cut_short && error.is_timeout() {
        error.0.code = code::DEADLINE.into();
    }
    if is_direct && error.kind() == ErrorKind::Unconfirmed {
        // Nothing is charged, so nothing is in doubt.
        error.0.diagnosis.kind = ErrorKind::Network;
        return error.with_retry(Retry::Later);
    }
    error
}

/// The answer's own figures come first. Only where it is silent does the provider's published rule decide.
fn billing(reply: &Reply, reached: Reached) -> Billing {
    let reported = reply.page.receipt.charge;
    match &reply.failure {
        None => Billing::Charged,
        Some(_) if reported.is_paid() => Billing::Charged,
        // A zero in the head of an answer that broke off proves nothing.
        Some(_) if reached == Reached::Provider => Billing::Unknown,
        Some(_) if reported != Charge::UNKNOWN => Billing::Free,
        Some(error) => error.billing(),
    }
}

/// Zero in each unit that the account counts in. A provider that reports nothing bills in dollars.
fn zero_charge(account: &Account) -> Charge {
    let reports_nothing = account.provider.protocol.units().is_empty();
    Charge::from_fn(|unit| {
        let is_counted = account.counts_in(unit) || (reports_nothing && unit == Unit::Usd);
        is_counted.then_some(0.into())
    })
}

fn account_signal(
    diagnosis: &Diagnosis,
    reached: Reached,
    capacity: Capacity,
    is_requeued: bool,
) -> AccountSignal {
    if diagnosis.is_busy {
        AccountSignal::Rejected {
            capacity,
            is_requeued,
        }
    } else if reached == Reached::Answer && diagnosis.kind != ErrorKind::Account {
        AccountSignal::Accepted(capacity)
    } else {
        AccountSignal::Unknown
    }
}

fn account_sign(error: &Error, reached: Reached, is_direct: bool) -> Sign {
    if is_direct || error.is_busy() {
        return Sign::Unknown;
    }
    if is_unanswered(error, reached) {
        return Sign::Lost(Loss::Unanswered);
    }
    match error.kind() {
        ErrorKind::Target => Sign::Worked,
        // A provider's timeout is about the site that it waited for.
        ErrorKind::Service if error.is_timeout() => Sign::Unknown,
        ErrorKind::Service | ErrorKind::Network => Sign::Failed { wait: None },
        _ => Sign::Unknown,
    }
}

fn is_unanswered(error: &Error, reached: Reached) -> bool {
    let is_targets_answer = reached == Reached::Answer && error.kind() == ErrorKind::Target;
    !error.is_free() && !is_targets_answer
}

fn host_sign(error: &Error, reached: Reached, plan: &Plan<'_>) -> Sign {
    let is_direct = plan.route.account.provider.is_direct;
    let diagnosis = &error.0.diagnosis;
    let provider_was_unreachable = reached == Reached::Nobody && !is_direct;
    if diagnosis.is_busy || provider_was_unreachable {
        return Sign::Unknown;
    }
    if is_unanswered(error, reached) {
        return Sign::Lost(Loss::Unanswered);
    }
    let expects_gone = plan
        .purchase
        .as_ref()
        .is_some_and(|purchase| purchase.expects_gone);
    match diagnosis.kind {
        ErrorKind::Account | ErrorKind::Request => Sign::Unknown,
        _ if error.is_gone() && expects_gone => Sign::Unknown,
        _ if error.is_gone() && !error.is_free() => Sign::Lost(Loss::Gone),
        _ if !error.is_free() => Sign::Lost(Loss::BadPage),
        // A final answer that was free comes from a host that works.
        ErrorKind::Target if diagnosis.retry == Retry::Never && !diagnosis.is_blocked => {
            Sign::Worked
        }
        _ => Sign::Failed {
            wait: diagnosis.retry_after.filter(|_| diagnosis.holds_host),
        },
    }
}

/// Corrects the sign for the host, now that the page has been checked.
pub(crate) fn reconsider_signs(
    signs: &mut Signs,
    plan: &Plan<'_>,
    result: &Result<Page, Error>,
    shortfall: Option<Shortfall>,
) {
    let Err(error) = result else {
        // A page that is going to climb must not hide that the climbs are lost.
        if shortfall.is_some() {
            signs.host = Sign::Unknown;
        }
        return;
    };
    if let (Some(climbing), Some(shortfall)) = (plan.climbing(), shortfall)
        && climbing.excuses(shortfall)
    {
        signs.host = Sign::Unknown;
    } else if error.is_bad_page() {
        signs.host = if error.is_free() {
            Sign::Failed { wait: None }
        } else {
            Sign::Lost(Loss::BadPage)
        };
        signs.code = error.code().into();
    }
}
