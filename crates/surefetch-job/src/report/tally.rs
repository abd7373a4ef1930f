//! Adds up requests.

use std::collections::BTreeMap;

use surefetch::money::{Books, Delivered, Settlement, Totals};
use surefetch::{Charge, Decimal, Quote};

use super::{Figures, Latency, Outcomes, ProviderFigures, Spent, Unconfirmed};
use crate::store::TryRow;

#[derive(Default)]
pub(super) struct Tally {
    pub outcomes: Outcomes,
    requests: u64,
    retries: u64,
    timeouts: u64,
    errors: BTreeMap<String, u64>,
    /// Answers by latency, rounded to three digits so that memory stays flat.
    latencies: BTreeMap<u64, u64>,
    providers: Vec<(String, Totals)>,
}

impl Tally {
    pub fn add(&mut self, sent: &TryRow<'_>, books: &Books) {
        self.requests += 1;
        self.retries += u64::from(sent.is_retry);
        self.timeouts += u64::from(sent.timed_out);
        if let Some(code) = sent.code {
            *self.errors.entry(code.into()).or_default() += 1;
        }
        // Failures to connect and the provider's own refusals say nothing about the host.
        if let Some(took) = sent
            .took_ms
            .filter(|_| sent.timed_out || matches!(sent.kind, None | Some("target")))
        {
            let step = 10u64.pow(took.checked_ilog10().unwrap_or(0).saturating_sub(2));
            *self.latencies.entry(took / step * step).or_default() += 1;
        }
        let known = self
            .providers
            .iter()
            .position(|(name, _)| name == sent.provider);
        let at = known.unwrap_or_else(|| {
            self.providers
                .push((sent.provider.into(), Totals::default()));
            self.providers.len() - 1
        });
        let delivered = match sent.kind {
            None => Delivered::Page,
            Some("unconfirmed") => Delivered::Unconfirmed,
            Some(_) => Delivered::Failure,
        };
        let reserved = books.price(
            sent.provider,
            Quote {
                high: sent.reserved,
                ..Quote::default()
            },
        );
        self.providers[at].1.add(Settlement {
            reserved,
            charge: sent.charge,
            delivered,
        });
    }

    pub fn figures(self) -> Figures {
        let provider = |(provider, tally): (String, Totals)| {
            let unconfirmed = Unconfirmed {
                requests: tally.unconfirmed,
                possible: tally.lost.charge(),
            };
            let (charged, charged_failures) =
                (tally.charged.charge(), tally.charged_failures.charge());
            let spent = Spent {
                charged,
                charged_failures,
                unknown_charges: tally.unknown_charges,
                unconfirmed,
            };
            ProviderFigures {
                provider,
                pages: tally.pages,
                spent,
            }
        };
        let providers: Vec<_> = self.providers.into_iter().map(provider).collect();
        let parts = || providers.iter().map(|provider| provider.spent);
        let spent = Spent {
            charged: combine(parts().map(|spent| spent.charged)),
            charged_failures: combine(parts().map(|spent| spent.charged_failures)),
            unknown_charges: parts().map(|spent| spent.unknown_charges).sum(),
            unconfirmed: Unconfirmed {
                requests: parts().map(|spent| spent.unconfirmed.requests).sum(),
                possible: combine(parts().map(|spent| spent.unconfirmed.possible)),
            },
        };
        let answers: u64 = self.latencies.values().sum();
        let percentile = |percent: u64| {
            let mut seen = 0;
            let reached = self.latencies.iter().find(|(_, count)| {
                seen += **count;
                seen * 100 >= answers * percent
            });
            reached.map_or(0, |(took, _)| *took)
        };
        Figures {
            outcomes: self.outcomes,
            requests: self.requests,
            retries: self.retries,
            timeouts: self.timeouts,
            timeout_rate: self.timeouts as f64 / self.requests.max(1) as f64,
            latency_ms: (answers > 0).then(|| Latency {
                p50: percentile(50),
                p90: percentile(90),
                p99: percentile(99),
            }),
            errors: self.errors,
            spent,
            providers,
        }
    }
}

/// Whether an amount is above zero or not known at all.
pub(super) fn costs(charge: Charge) -> bool {
    charge.is_paid() || charge == Charge::UNKNOWN
}

/// Several providers' amounts as one. Dollars add up; credits are given only if one provider alone cost anything.
fn combine(parts: impl Iterator<Item = Charge> + Clone) -> Charge {
    let paying: Vec<_> = parts.clone().filter(|part| costs(*part)).collect();
    match paying[..] {
        [] => parts.last().unwrap_or(Charge::ZERO),
        [only] => only,
        _ => Charge {
            usd: paying
                .iter()
                .map(|part| part.usd)
                .sum::<Option<Decimal>>()
                .map(|usd| usd.normalize()),
            credits: None,
        },
    }
}
