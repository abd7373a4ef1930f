//! Passes each attempt's end on to the health of its host and its account, and acts on what they then say.

use std::sync::Arc;
use std::time::Duration;

use super::QueueState;
use crate::error::{Error, ErrorKind, code};
use crate::limit::health::{Ending, Loss, PROBE_INTERVAL, Sign, Trouble};
use crate::phrase;
use crate::phrase::Setting;

const FEWEST_FAILURES_OF_AN_OUTAGE: usize = 20;

/// What an attempt says about the health of its account and its host.
#[derive(Clone, Debug, Default)]
pub(crate) struct Signs {
    pub account: Sign,
    pub host: Sign,
    /// The code of its failure.
    pub code: String,
}

impl QueueState {
    /// The attempt's slot has been freed. `ending` has the sign for the host.
    pub(super) fn watch(
        &mut self,
        host: &Arc<str>,
        was_probe: bool,
        mut ending: Ending,
        signs: &Signs,
    ) {
        let health = self.hosts.health(host);
        let host_trouble = health.as_ref().and_then(|health| health.trouble());
        let is_hosts_fault = health.is_some_and(|health| health.is_at_fault(&self.account));
        if self.limits.keeps_going {
            ending.sign = without_loss(ending.sign);
        }
        let is_hopeless = self.hosts.finish(host, was_probe, ending);
        let is_bad_news = !matches!(ending.sign, Sign::Worked | Sign::Unknown);
        if is_bad_news && is_hopeless {
            self.pause_for_its_losses(host, ending, &signs.code);
        } else if let Sign::Failed { wait: Some(wait) } = ending.sign
            && wait > self.limits.longest_wait
        {
            self.pause_for_its_wait(host, ending, wait);
        } else if let Some(health) = self.hosts.health(host) {
            announce(host, host_trouble, health.trouble(), &signs.code);
        }

        let is_excused =
            is_hosts_fault && signs.host != Sign::Unknown && self.account.trouble().is_none();
        if signs.account == Sign::Worked || !is_excused {
            self.watch_account(
                Ending {
                    sign: signs.account,
                    ..ending
                },
                &signs.code,
            );
        }
    }

    fn watch_account(&mut self, ending: Ending, code: &str) {
        let before = self.account.trouble();
        let is_alone = self.in_flight == 0;
        self.account.note_attempt(ending, is_alone);
        // Failures come back at once and pages take their time, so a flaky account has many of them in a row too.
        self.account.watch_for_outage(
            ending,
            FEWEST_FAILURES_OF_AN_OUTAGE.max(2 * self.window.limit()),
        );
        let trouble = self.account.trouble();
        announce(&self.limits.provider, before, trouble, code);
        let Some(trouble) = trouble else { return };
        self.next_account_probe = ending.now + PROBE_INTERVAL;
        let is_bad_news = !matches!(ending.sign, Sign::Worked | Sign::Unknown);
        if is_bad_news && self.account.is_hopeless(ending.now, is_alone) {
            let error = account_paused(&self.limits.provider, trouble, code);
            self.account.pause(ending.now, error);
            self.evict(ending.now, |_| true);
        } else if before.is_none() {
            // Calls that have another provider go there. The others queue again.
            self.evict(ending.now, |_| true);
        }
    }

    fn pause_for_its_wait(&mut self, host: &Arc<str>, ending: Ending, wait: Duration) {
        let why = format!(
            "{host} is paused, since it has asked for a wait of {} s",
            wait.as_secs()
        );
        let error = Error::unsent(ErrorKind::Limit, code::HOST_PAUSED, why)
            .with_hint("try again after that");
        self.pause_host(host, ending, error.blocked());
    }

    fn pause_for_its_losses(&mut self, host: &Arc<str>, ending: Ending, code: &str) {
        let why = format!(
            "{host} is paused, since its last requests were all paid for and brought no page ({code})"
        );
        let hint = phrase!["check its URLs, or use ", Setting("keep_going")];
        let mut error = Error::unsent(ErrorKind::Limit, code::HOST_PAUSED, why).with_hint(hint);
        let trouble = self.hosts.health(host).and_then(|health| health.trouble());
        // A page that is gone is gone at every provider.
        if trouble != Some(Trouble::Losing(Loss::Gone)) {
            error = error.blocked();
        }
        self.pause_host(host, ending, error);
    }

    fn pause_host(&mut self, host: &Arc<str>, ending: Ending, error: Error) {
        let Some(health) = self.hosts.health(host) else {
            return;
        };
        tracing::warn!("{}. Other hosts go on", error.message());
        health.pause(ending.now, error);
        self.evict(ending.now, |ticket| ticket.host == *host);
    }
}

fn without_loss(sign: Sign) -> Sign {
    match sign {
        Sign::Lost(Loss::Gone) => Sign::Worked,
        Sign::Lost(_) => Sign::Failed { wait: None },
        other => other,
    }
}

fn announce(name: &str, before: Option<Trouble>, now: Option<Trouble>, code: &str) {
    match (before, now) {
        (None, Some(Trouble::Outage)) => {
            tracing::warn!(
                "{name} seems to be down ({code}). It gets one probe a second, for up to five minutes"
            );
        }
        (None, Some(Trouble::Losing(Loss::Unanswered))) => {
            tracing::warn!(
                "requests to {name} keep being sent and not answered ({code}), so it gets only single probes"
            );
        }
        (Some(Trouble::Outage | Trouble::Losing(Loss::Unanswered)), None) => {
            tracing::warn!("{name} works again")
        }
        _ => {}
    }
}

fn account_paused(provider: &str, trouble: Trouble, last_code: &str) -> Error {
    let (code, why) = match trouble {
        Trouble::Outage => (
            code::PROVIDER_DOWN,
            "has failed every request for five minutes",
        ),
        Trouble::Losing(_) => (
            code::LOSING_MONEY,
            "keeps taking requests that may be charged, and giving no whole answer",
        ),
    };
    Error::unsent(
        ErrorKind::Account,
        code,
        format!("{provider} {why} ({last_code})"),
    )
    .with_hint("check its status and your network")
}
