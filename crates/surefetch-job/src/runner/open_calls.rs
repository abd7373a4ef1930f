//! The calls that are under way, and what their events mean for the store.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use surefetch::{Body, Error, Hold, Intent, Name, Tier, code};

use crate::error::Result;
use crate::model::page::Verdict;
use crate::store::{
    AttemptEnding, Changes, Departure, Ended, PackedBody, Release, Released, Settled, Usage,
};

#[derive(Default)]
struct OpenCall {
    host: Arc<str>,
    tier: Tier,
    ceiling: Option<Tier>,
    in_flight: Option<InFlight>,
    last_ended: Option<EndedAttempt>,
    /// An attempt that may have been charged has given the page a verdict.
    is_decided: bool,
    keeps_claim: bool,
}

struct InFlight {
    attempt: i64,
    provider: Name,
    tier: Tier,
}

struct EndedAttempt {
    attempt: i64,
    provider: Name,
    tier: Tier,
    code: Option<String>,
    /// It was free, and may pass by itself.
    may_pass: bool,
}

#[derive(Default)]
pub(super) struct OpenCalls {
    /// The run stopped in the middle of a page's climb.
    pub has_left_a_climb: bool,
    by_page: HashMap<i64, OpenCall>,
    pub usage: BTreeMap<Name, Usage>,
    /// What the store has not been told yet.
    pub changes: Changes,
    /// The room that the pages among the changes take up.
    holds: Vec<Hold>,
    paused_hosts: HashSet<Arc<str>>,
}

impl OpenCalls {
    pub fn len(&self) -> usize {
        self.by_page.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_page.is_empty()
    }

    pub fn has(&self, page: i64) -> bool {
        self.by_page.contains_key(&page)
    }

    /// `ceiling` is how far the call may climb from its `tier`.
    pub fn open(&mut self, page: i64, host: Arc<str>, tier: Tier, ceiling: Option<Tier>) {
        self.by_page.insert(
            page,
            OpenCall {
                host,
                tier,
                ceiling,
                ..OpenCall::default()
            },
        );
    }

    /// The store has the changes now.
    pub fn committed(&mut self) {
        self.changes = Changes::default();
        self.holds.clear();
    }

    /// Notes the limit that the client has learnt, and describes the attempt that asks to leave.
    pub fn asked(&mut self, page: i64, intent: &Intent) -> Departure {
        let provider = intent.load.provider.clone();
        let usage = self.usage.entry(provider.clone()).or_default();
        usage.limit = intent.load.limit as u64;
        usage.was_rejected = intent.load.was_rejected;
        let last_ended = self
            .by_page
            .get(&page)
            .and_then(|call| call.last_ended.as_ref());
        let is_retry =
            last_ended.is_some_and(|last| last.provider == provider && last.tier == intent.tier);
        Departure {
            page,
            provider,
            tier: intent.tier,
            is_retry,
            is_climb: intent.is_climb,
        }
    }

    pub fn granted(&mut self, departure: Departure, attempt: i64) {
        let Departure {
            page,
            provider,
            tier,
            ..
        } = departure;
        self.usage.entry(provider.clone()).or_default().in_flight += 1;
        self.by_page.entry(page).or_default().in_flight = Some(InFlight {
            attempt,
            provider,
            tier,
        });
    }

    pub fn withdrew(&mut self, page: i64) {
        if let Some(flight) = self.land(page) {
            self.settle(page, flight.attempt, AttemptEnding::Withdrawn);
        }
    }

    pub fn attempt_ended(
        &mut self,
        page: i64,
        mut ended: Box<Ended>,
        body: Option<Body>,
        hold: Hold,
        may_pass: bool,
    ) -> Result<()> {
        let Some(InFlight {
            attempt,
            provider,
            tier,
        }) = self.land(page)
        else {
            return Ok(());
        };
        if let Some(body) = body {
            ended.body = Some(PackedBody::new(page, attempt, &body.bytes)?);
            self.holds.push(hold);
        }
        let call = self.by_page.entry(page).or_default();
        call.is_decided |= ended.end.verdict.is_some();
        let may_climb = match ended.end.verdict {
            Some(Verdict::Good) => ended.end.shortfall.is_some(),
            Some(Verdict::Charged) => true,
            _ => false,
        };
        ended.keeps_claim = call.ceiling.is_some() && may_climb;
        call.keeps_claim |= ended.keeps_claim;
        call.last_ended = Some(EndedAttempt {
            attempt,
            provider,
            tier,
            may_pass,
            code: ended.end.code.clone(),
        });
        self.settle(page, attempt, AttemptEnding::Ended(ended));
        Ok(())
    }

    pub fn call_ended(&mut self, page: i64, result: Result<(), &Error>) {
        let cut_off = self.land(page);
        let call = self.by_page.remove(&page).unwrap_or_default();
        if let Some(flight) = cut_off {
            return self.settle(page, flight.attempt, AttemptEnding::Lost);
        }
        let was_stopped = result.is_err_and(|error| error.kind().stops_all_calls());
        let is_finished =
            !was_stopped && !call.last_ended.as_ref().is_some_and(|last| last.may_pass);
        self.has_left_a_climb |= was_stopped && call.keeps_claim;
        let climbed_to = call.ceiling.filter(|_| is_finished);
        let release = match result {
            Ok(()) if call.keeps_claim => Release::Decided,
            Ok(()) => return,
            Err(error) => {
                if error.code() == code::HOST_PAUSED && self.paused_hosts.insert(call.host.clone())
                {
                    self.changes.paused_hosts.push(call.host.clone());
                }
                Self::release_after(call, error)
            }
        };
        self.changes.released.push(Released {
            page,
            release,
            climbed_to,
        });
    }

    fn release_after(call: OpenCall, error: &Error) -> Release {
        if call.is_decided || error.code() == code::NO_BETTER_TIER {
            return Release::Decided;
        }
        if error.code() == code::HOST_PAUSED {
            return Release::SetAside;
        }
        if error.kind().stops_all_calls() {
            return Release::Requeue;
        }
        let verdict = Verdict::of(Err(error));
        match call.last_ended {
            Some(last) if last.code.as_deref() == Some(error.code()) => Release::FreeFailure {
                attempt: last.attempt,
                verdict,
            },
            _ => Release::Unsent {
                tier: call.tier,
                ended: Box::new(Ended::unsent(error.into(), verdict)),
            },
        }
    }

    /// Takes the call's attempt out of flight, if it has one there.
    fn land(&mut self, page: i64) -> Option<InFlight> {
        let flight = self.by_page.get_mut(&page)?.in_flight.take()?;
        self.usage
            .entry(flight.provider.clone())
            .or_default()
            .in_flight -= 1;
        Some(flight)
    }

    pub fn settle(&mut self, page: i64, attempt: i64, ending: AttemptEnding) {
        self.changes.settled.push(Settled {
            attempt,
            page,
            ending,
        });
    }

    pub fn release(&mut self, page: i64, release: Release) {
        self.changes.released.push(Released {
            page,
            release,
            climbed_to: None,
        });
    }
}
