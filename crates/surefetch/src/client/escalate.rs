//! A call that buys one tier after another, until it has its page or no tier is worth trying.

use std::sync::Arc;

use surefetch_page::PageCheck;

use super::fetch::{Client, Offer, without_hold};
use crate::attempt::{CallState, Climbing, Examiner, retry};
use crate::climb::{Climb, Climber, Escalation, Estimator, Ladder, Move, Shortfall, Tried};
use crate::error::{Error, ErrorKind, code};
use crate::money::{Billing, Charge};
use crate::page::Page;
use crate::request::{Request, Target};

impl Client {
    pub(super) async fn climb(
        &self,
        request: &Request,
        target: &Target,
        escalation: &Escalation,
        state: &mut CallState<'_>,
    ) -> Result<Page, Error> {
        let floor = request.options.tier();
        let counts =
            |tried: &&Tried| tried.shortfall.is_some() || !floor.renders() || tried.tier.renders();
        let mut climb = Climb {
            ladder: Ladder::of(request, &self.routes, escalation.ceiling)?,
            tried: state.call.tried.iter().filter(counts).cloned().collect(),
            closed: Vec::new(),
            refused: Vec::new(),
            brought_the_same: false,
        };
        let host: Arc<str> = target.host().into();
        let mut climber = Climber::new(&escalation.lessons, host.clone(), target);
        let mut best = Best::default();
        let mut last_likeness = None;
        loop {
            let choice = match climber.next_move(&climb) {
                Move::Buy(choice) => choice,
                Move::Wait(news) => match state.unless_stopped(None, news).await {
                    Ok(()) => continue,
                    Err(stopped) => return best.end_with(Err(stopped), state),
                },
                Move::Stop => return best.end(state),
            };
            let step = &choice.step;
            let route = &self.routes[step.route];
            let at_tier = request.at_tier(step.rung.tier);
            let has_fallback = climb.open_steps().any(|other| other.route != step.route);
            // An auto mode makes a retry of its own at the same price.
            let retries_of_a_guess = u32::from(climb.auto_beside(step).is_none());
            let climbing = Climbing {
                is_later_step: !climb.tried.is_empty(),
                retries_when_blocked: choice.is_guess.then_some(retries_of_a_guess),
                excuses_walls: choice.excuses_walls,
                excuses_lacks: choice.excuses_lacks,
                is_outdated: &|| climber.is_outdated(step),
            };
            let offer = Offer {
                route,
                prepared: route.prepare(&at_tier)?,
            };
            let attempts_before = state.receipt.attempts;
            let result = self
                .buy(offer, &at_tier, &host, has_fallback, Some(climbing), state)
                .await;

            let was_sent = state.receipt.attempts > attempts_before;
            let shortfall = state.findings.shortfall.filter(|_| was_sent);
            let tried = Tried {
                provider: step.rung.provider.clone(),
                tier: step.rung.tier,
                charge: state.last_charge,
                shortfall,
            };
            match (&result, shortfall) {
                (Err(error), _) if error.code() == code::OUTDATED => continue,
                (Err(error), _) if error.code() == code::HELD_BACK => {
                    // The gate may be waiting for a reader whose own call needs this one's place.
                    drop(climber);
                    if let Some(gate) = &state.call.gate
                        && let Err(stopped) = state.unless_stopped(None, gate.reopened()).await
                    {
                        return best.end_with(Err(stopped), state);
                    }
                    climber = Climber::new(&escalation.lessons, host.clone(), target);
                    continue;
                }
                (Err(error), _)
                    if error.kind() == ErrorKind::Unconfirmed
                        || state.receipt.billing == Billing::Unknown && shortfall.is_none() =>
                {
                    climber.give_up(&climb);
                    return best.end_with(result, state);
                }
                (Err(error), _)
                    if error.kind().stops_all_calls()
                        && !(has_fallback && may_go_elsewhere(error)) =>
                {
                    return best.end_with(result, state);
                }
                (Ok(_), None) => {
                    climber.succeeded(&climb, step, &tried);
                    return result;
                }
                (Err(error), None) if has_fallback && may_go_elsewhere(error) => {
                    climb.closed.push(tried.provider)
                }
                (Err(error), None)
                    if error.kind() == ErrorKind::Request
                        && error.is_free()
                        && step.rung.tier != floor =>
                {
                    tracing::warn!(
                        "{} refused the tier {} for {host}: {}",
                        tried.provider,
                        tried.tier,
                        error.message()
                    );
                    climb.refused.push(step.rung.clone());
                }
                (Err(error), None) => {
                    if !error.is_gone() {
                        climber.give_up(&climb);
                    }
                    return best.end_with(result, state);
                }
                (_, Some(shortfall)) => {
                    climber.missed(step, shortfall);
                    let likeness = state.findings.likeness;
                    climb.brought_the_same = likeness.is_some() && likeness == last_likeness;
                    last_likeness = likeness;
                    climb.tried.push(tried);
                    state.has_climbed = true;
                }
            }
            best.offer(result, shortfall);
        }
    }

    /// Prices GETs like this one under an escalation, going by what has been learnt. It sends nothing.
    pub fn estimator(
        &self,
        request: &Request,
        escalation: &Escalation,
    ) -> Result<Estimator, Error> {
        request.check()?;
        Ok(Estimator::new(
            Ladder::of(request, &self.routes, escalation.ceiling)?,
            escalation.lessons.clone(),
        ))
    }

    /// Holds an earlier result to another check, for free. It also gives the try that a climb could go on from.
    pub fn recheck(
        &self,
        url: &str,
        result: Result<Page, Error>,
        check: &PageCheck,
        escalates: bool,
    ) -> (Result<Page, Error>, Tried) {
        let result = match result {
            // The error's receipt covers the whole call, and its page's only one attempt.
            Err(mut error) if error.is_bad_page() => match error.0.answer.take() {
                Some(page) => Ok(Page {
                    receipt: error.0.receipt,
                    ..page
                }),
                None => Err(error),
            },
            other => other,
        };
        let (result, findings) = Examiner {
            check,
            url,
            escalates,
        }
        .examine(result);
        let receipt = result
            .as_ref()
            .map_or_else(Error::receipt, |page| &page.receipt);
        let tried = Tried {
            provider: receipt.provider.clone(),
            tier: receipt.tier,
            charge: Charge::UNKNOWN,
            shortfall: findings.shortfall,
        };
        (result, tried)
    }
}

fn may_go_elsewhere(error: &Error) -> bool {
    retry::may_fail_over(&error.0.diagnosis, true)
}

/// The most useful result so far. A bad page never replaces a sound one, nor a failure with no page one that has it.
#[derive(Default)]
struct Best(Option<(Worth, Result<Page, Error>)>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    NoPage,
    BadPage,
    /// The site's word that the page is gone, or a purchase that is in doubt.
    LastWord,
    SoundPage,
}

impl Best {
    fn offer(&mut self, result: Result<Page, Error>, shortfall: Option<Shortfall>) {
        let worth = match &result {
            Ok(_) => Worth::SoundPage,
            Err(error) if error.is_free() && error.target_page().is_none() => Worth::NoPage,
            Err(_) if shortfall.is_some() => Worth::BadPage,
            Err(_) => Worth::LastWord,
        };
        if self.0.as_ref().is_none_or(|(best, _)| worth >= *best) {
            // It may wait for a scout that needs the room.
            self.0 = Some((worth, without_hold(result)));
        }
    }

    fn end_with(
        mut self,
        result: Result<Page, Error>,
        state: &CallState<'_>,
    ) -> Result<Page, Error> {
        let Err(mut error) = result else {
            return result;
        };
        if !error.kind().stops_all_calls() {
            self.offer(Err(error), None);
            return self.end(state);
        }
        // The caller must hear of the stop, and still gets the page that it has paid for.
        let page = self
            .end(state)
            .map_or_else(|earlier| earlier.target_page().cloned(), Some);
        if page.is_some() {
            error.0.answer = page;
            error = error.with_target_page();
        }
        Err(error)
    }

    fn end(self, state: &CallState<'_>) -> Result<Page, Error> {
        let Some((_, result)) = self.0 else {
            return Err(Error::unsent(
                ErrorKind::Target,
                code::NO_BETTER_TIER,
                "no tier is left that could do better than those already bought",
            ));
        };
        let mut page = result?;
        page.receipt.attempts = state.receipt.attempts;
        page.receipt.elapsed = state.receipt.elapsed;
        page.receipt.billing = state.receipt.billing;
        page.receipt.charge = state.receipt.charge;
        Ok(page)
    }
}
