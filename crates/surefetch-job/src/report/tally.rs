//! Adds up attempts.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use surefetch::money::{Books, Totals};
use surefetch::{Charge, Decimal, ErrorKind, Name, Quote, Tier};

use super::figures::{Figures, Latency, ProviderFigures, Spent, Unconfirmed};
use crate::model::record::Outcomes;
use crate::store::CountedAttempt;

const DIGITS_OF_A_MEAN: u32 = 4;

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
    tiers: BTreeMap<String, u64>,
    learning: IndexMap<Name, Totals>,
    /// Pages that came sound, and that a climb then fetched again.
    second_copies: u64,
}

impl Tally {
    pub fn is_empty(&self) -> bool {
        self.requests == 0 && self.outcomes.rows() == 0
    }

    /// Counts an attempt if it has left and ended.
    pub fn add(&mut self, attempt: &CountedAttempt, books: &Books) {
        if attempt.settlement().is_none() {
            return;
        }
        self.add_spend(attempt, books);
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
    }

    /// Counts only the request and its money.
    pub fn add_spend(&mut self, attempt: &CountedAttempt, books: &Books) {
        let Some(mut settlement) = attempt.settlement() else {
            return;
        };
        self.requests += 1;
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

    pub fn add_page(&mut self, tier: Option<Tier>) {
        if let Some(tier) = tier {
            *self.tiers.entry(tier.to_string()).or_default() += 1;
        }
    }

    pub fn add_learning(&mut self, attempt: &CountedAttempt) {
        if let Some(settlement) = attempt.settlement() {
            self.second_copies += u64::from(attempt.kind.is_none());
            self.learning
                .entry(attempt.provider.clone())
                .or_default()
                .add(settlement);
        }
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
        let spent = spent_at_all(&providers);
        let good_pages = providers
            .iter()
            .map(|provider| provider.pages)
            .sum::<u64>()
            .saturating_sub(self.second_copies);
        let each = |unit| {
            Some(
                spent
                    .charged
                    .get(unit)?
                    .checked_div(good_pages.into())?
                    .round_sf(DIGITS_OF_A_MEAN)?
                    .normalize(),
            )
        };
        Figures {
            tiers: self.tiers,
            cost_of_a_good_page: Charge::from_fn(each),
            learning: combine(
                self.learning
                    .values()
                    .map(|totals| totals.charged.charge())
                    .collect(),
            ),
            outcomes: self.outcomes,
            requests: self.requests,
            retries: self.retries,
            timeouts: self.timeouts,
            timeout_rate: self.timeouts as f64 / self.requests.max(1) as f64,
            latency_ms: (answers > 0).then_some(latency),
            errors: self.errors,
            spent,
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
