//! Adds up attempts.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use surefetch::money::{Books, Totals};
use surefetch::{Charge, Decimal, ErrorKind, Name, Quote};

use super::figures::{Figures, Latency, ProviderFigures, Spent, Unconfirmed};
use crate::model::record::Outcomes;
use crate::store::CountedAttempt;

#[derive(Default)]
pub(super) struct Tally {
    pub outcomes: Outcomes,
    requests: u64,
    retries: u64,
    timeouts: u64,
    errors: BTreeMap<String, u64>,
    /// Answers by latency, rounded to three digits so that memory stays flat.
    latencies: BTreeMap<u64, u64>,
    providers: IndexMap<Name, Totals>,
}

impl Tally {
    pub fn is_empty(&self) -> bool {
        self.requests == 0 && self.outcomes.rows() == 0
    }

    /// Counts an attempt if it has left and ended.
    pub fn add(&mut self, attempt: &CountedAttempt, books: &Books) {
        let Some(mut settlement) = attempt.settlement() else {
            return;
        };
        self.requests += 1;
        self.retries += u64::from(attempt.is_retry);
        self.timeouts += u64::from(attempt.timed_out);
        if let Some(code) = &attempt.code {
            *self.errors.entry(code.clone()).or_default() += 1;
        }
        // Failures to connect and the provider's own refusals say nothing about the host.
        let is_about_host =
            attempt.timed_out || matches!(attempt.kind, None | Some(ErrorKind::Target));
        if is_about_host && let Some(took) = attempt.took_ms {
            let step = 10u64.pow(took.checked_ilog10().unwrap_or(0).saturating_sub(2));
            *self.latencies.entry(took / step * step).or_default() += 1;
        }
        // What was reserved before any price was known is priced by what has been seen since.
        settlement.reserved = books.price(
            &attempt.provider,
            Quote {
                high: settlement.reserved,
                ..Quote::default()
            },
        );
        self.providers
            .entry(attempt.provider.clone())
            .or_default()
            .add(settlement);
    }

    pub fn figures(self) -> Figures {
        let providers: Vec<_> = self
            .providers
            .iter()
            .map(|(name, totals)| provider_figures(name, totals))
            .collect();
        let answers: u64 = self.latencies.values().sum();
        let latency = Latency {
            p50: self.percentile(50, answers),
            p90: self.percentile(90, answers),
            p99: self.percentile(99, answers),
        };
        Figures {
            outcomes: self.outcomes,
            requests: self.requests,
            retries: self.retries,
            timeouts: self.timeouts,
            timeout_rate: self.timeouts as f64 / self.requests.max(1) as f64,
            latency_ms: (answers > 0).then_some(latency),
            errors: self.errors,
            spent: spent_at_all(&providers),
            providers,
        }
    }

    fn percentile(&self, percent: u64, answers: u64) -> u64 {
        let mut seen = 0;
        for (&took, count) in &self.latencies {
            seen += count;
            if seen * 100 >= answers * percent {
                return took;
            }
        }
        0
    }
}

fn provider_figures(name: &Name, totals: &Totals) -> ProviderFigures {
    let spent = Spent {
        charged: totals.charged.charge(),
        charged_failures: totals.charged_failures.charge(),
        unknown_charges: totals.unknown_charges,
        unconfirmed: Unconfirmed {
            requests: totals.unconfirmed,
            possible: totals.lost.charge(),
        },
    };
    ProviderFigures {
        provider: name.to_string(),
        pages: totals.pages,
        spent,
    }
}

fn spent_at_all(providers: &[ProviderFigures]) -> Spent {
    let parts = || providers.iter().map(|provider| provider.spent);
    Spent {
        charged: combine(parts().map(|spent| spent.charged).collect()),
        charged_failures: combine(parts().map(|spent| spent.charged_failures).collect()),
        unknown_charges: parts().map(|spent| spent.unknown_charges).sum(),
        unconfirmed: Unconfirmed {
            requests: parts().map(|spent| spent.unconfirmed.requests).sum(),
            possible: combine(parts().map(|spent| spent.unconfirmed.possible).collect()),
        },
    }
}

/// Several providers' amounts as one. Dollars add up, and credits are given only if one provider alone cost anything.
fn combine(parts: Vec<Charge>) -> Charge {
    let paying: Vec<_> = parts.iter().copied().filter(Charge::may_cost).collect();
    match paying[..] {
        [] => parts.last().copied().unwrap_or(Charge::ZERO),
        [only] => only,
        _ => {
            let usd: Option<Decimal> = paying.iter().map(|part| part.usd).sum();
            Charge {
                usd: usd.map(|usd| usd.normalize()),
                credits: None,
            }
        }
    }
}
