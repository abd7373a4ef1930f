//! Turns what the transport delivered into a result, a charge, and news for the queue. Pure.

use super::exchange::Plan;
use crate::error::Again;
use crate::limit::{Health, Signal};
use crate::provider::wire::Reading;
use crate::transport::Delivery;
use crate::{Charge, Error, ErrorKind, Page, Unit, retry};

pub(super) struct Judged {
    pub result: Result<Page, Error>,
    pub signal: Signal,
    pub health: Health,
    pub link: Option<String>,
}

/// `cut_short` says that the deadline, not the timeout, limited this try.
pub(super) fn judge(plan: &Plan<'_>, delivery: Delivery, cut_short: bool) -> Judged {
    let spec = plan.lane.account.provider.0;
    let is_direct = plan.lane.account.provider.is_free();
    let read = |mut answer| {
        plan.lane.redact(&mut answer);
        let wait = answer.header("retry-after").and_then(retry::retry_after);
        let mut reading = (plan.read)(&answer);
        reading.failure = reading
            .failure
            .map(|error| error.with(|verdict| verdict.retry_after = wait));
        reading
    };
    let nothing = || Reading {
        page: Page::default(),
        failure: None,
        hints: Default::default(),
        link: None,
    };
    let (answered, sent) = (
        matches!(delivery, Delivery::Answered(_)),
        !matches!(delivery, Delivery::NotSent(_)),
    );
    let Reading {
        mut page,
        failure,
        hints,
        link,
    } = match delivery {
        Delivery::Answered(answer) => read(answer),
        Delivery::NotSent(error) => Reading {
            failure: Some(error),
            ..nothing()
        },
        Delivery::Lost(error, head) => Reading {
            failure: Some(lost(error, is_direct, cut_short)),
            ..head.map_or_else(nothing, read)
        },
    };

    // The answer's own figures come first. Only where it is silent does the provider's published rule decide.
    let reported = page.receipt.charge;
    let free = is_direct
        || failure
            .as_ref()
            .is_some_and(|error| match reported.amounts().next() {
                _ if reported.is_paid() => false,
                Some(_) => answered,
                None => error.is_free(),
            });
    if free {
        let counted =
            |unit| plan.lane.account.counts(unit) || (spec.units.is_empty() && unit == Unit::Usd);
        page.receipt.charge =
            Charge::from_fn(|unit| Charge::ZERO.get(unit).filter(|_| counted(unit)));
    }
    page.receipt.provider = plan.lane.account.name;

    let Some(mut error) = failure else {
        return Judged {
            result: Ok(page),
            signal: Signal::Accepted(hints),
            health: Health::Worked,
            link,
        };
    };
    let verdict = &mut error.0.verdict;
    verdict.free = free;
    // A direct fetch may have been redirected before it failed to connect.
    verdict.reached = is_direct || (sent && !verdict.busy && verdict.kind != ErrorKind::Account);
    let signal = match verdict.kind {
        _ if verdict.busy => Signal::Rejected {
            hints,
            requeued: plan.rules.requeue_busy,
        },
        ErrorKind::Account => Signal::Unknown,
        _ if answered => Signal::Accepted(hints),
        _ => Signal::Unknown,
    };
    let health = match verdict.kind {
        _ if verdict.busy || (!sent && !is_direct) => Health::Unknown,
        ErrorKind::Account | ErrorKind::Request => Health::Unknown,
        ErrorKind::Target
            if verdict.again == Again::Never && !verdict.blocked && !verdict.passing =>
        {
            Health::Worked
        }
        _ => Health::Failed {
            pause: verdict.retry_after.filter(|_| is_direct),
        },
    };
    error.0.status = (page.status != 0).then_some(page.status);
    error.0.receipt = page.receipt.clone();
    error.0.answer = answered.then_some(page);
    Judged {
        result: Err(error),
        signal,
        health,
        link: None,
    }
}

fn lost(mut error: Error, is_direct: bool, cut_short: bool) -> Error {
    if cut_short && error.is_timeout() {
        error.0.code = "DEADLINE".into();
    }
    if is_direct && error.kind() == ErrorKind::Unconfirmed {
        // Nothing is charged, so nothing is in doubt.
        return error.with(|verdict| (verdict.kind, verdict.passing) = (ErrorKind::Network, true));
    }
    error
}
