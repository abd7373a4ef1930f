//! Sums of what requests cost. A spend cap and a job's report both add up through these.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::amount::{Charge, Unit};

/// What a request brought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivered {
    /// The page.
    Page,
    /// A whole answer that is a failure, or the knowledge that nothing was sent.
    Failure,
    /// No whole answer.
    Unconfirmed,
}

/// The money side of one request that has ended.
#[derive(Clone, Copy, Debug)]
pub struct Settlement {
    /// What was set aside for it.
    pub reserved: Charge,
    /// What its answer reported.
    pub charge: Charge,
    /// What it brought.
    pub delivered: Delivered,
}

impl Settlement {
    /// A request of which nothing was heard.
    pub fn lost(reserved: Charge) -> Settlement {
        Settlement {
            reserved,
            charge: Charge::UNKNOWN,
            delivered: Delivered::Unconfirmed,
        }
    }
}

/// The known amounts in one unit, and how many were not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sum {
    pub known: Decimal,
    pub unknown: u64,
}

/// A running sum of one provider's charges, which keeps unknown amounts apart from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Total([Sum; 2]);

impl Total {
    /// The sum of the known amounts, or unknown where that would only be a misleading zero.
    pub fn charge(&self) -> Charge {
        Charge::from_fn(|unit| {
            let sum = self.get(unit);
            let is_misleading = sum.unknown > 0 && sum.known.is_zero();
            (!is_misleading).then(|| sum.known.normalize())
        })
    }

    pub(super) fn get(&self, unit: Unit) -> Sum {
        self.0[unit as usize]
    }

    pub(super) fn add(&mut self, charge: Charge) {
        for unit in Unit::ALL {
            let sum = &mut self.0[unit as usize];
            match charge.get(unit) {
                Some(amount) => sum.known = sum.known.saturating_add(amount),
                None => sum.unknown += 1,
            }
        }
    }

    pub(super) fn remove(&mut self, charge: Charge) {
        for unit in Unit::ALL {
            let sum = &mut self.0[unit as usize];
            match charge.get(unit) {
                Some(amount) => sum.known = sum.known.saturating_sub(amount),
                None => sum.unknown = sum.unknown.saturating_sub(1),
            }
        }
    }
}

/// What one provider's requests came to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// Pages delivered.
    pub pages: u64,
    /// What the answers reported.
    pub charged: Total,
    /// The part of that which brought no page.
    pub charged_failures: Total,
    /// Whole answers that named no charge.
    pub unknown_charges: u64,
    /// Requests that were never wholly answered.
    pub unconfirmed: u64,
    /// What was reserved for those of them that named no charge.
    pub lost: Total,
    /// What was reserved for the other requests, in each unit that their answer left out.
    pub(super) unreported: Total,
}

impl Totals {
    /// Counts one request.
    pub fn add(&mut self, settlement: Settlement) {
        let Settlement {
            reserved,
            charge,
            delivered,
        } = settlement;
        if delivered == Delivered::Unconfirmed {
            self.unconfirmed += 1;
            if charge == Charge::UNKNOWN {
                self.lost.add(reserved);
                return;
            }
        }
        self.charged.add(charge);
        if delivered == Delivered::Page {
            self.pages += 1;
        } else {
            self.charged_failures.add(charge);
        }
        if charge == Charge::UNKNOWN {
            self.unknown_charges += 1;
        }
        self.unreported
            .add(Charge::from_fn(|unit| match charge.get(unit) {
                Some(_) => Some(Decimal::ZERO),
                None => reserved.get(unit),
            }));
    }

    /// Takes back a request that was counted as [`Settlement::lost`].
    pub(super) fn remove_lost(&mut self, reserved: Charge) {
        self.lost.remove(reserved);
        self.unconfirmed = self.unconfirmed.saturating_sub(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_request_is_counted_under_what_it_brought() {
        let mut totals = Totals::default();
        for (charge, delivered) in [
            (Charge::credits(1), Delivered::Page),
            (Charge::credits(2), Delivered::Page),
            (Charge::UNKNOWN, Delivered::Page),
            (Charge::credits(4), Delivered::Failure),
            (Charge::credits(8), Delivered::Unconfirmed),
            (Charge::UNKNOWN, Delivered::Unconfirmed),
        ] {
            totals.add(Settlement {
                reserved: Charge::credits(25),
                charge,
                delivered,
            });
        }
        assert_eq!(
            (totals.pages, totals.unknown_charges, totals.unconfirmed),
            (3, 1, 2)
        );
        let sums = [
            totals.charged,
            totals.charged_failures,
            totals.lost,
            totals.unreported,
        ];
        assert_eq!(
            sums.map(|sum| sum.charge()),
            [15, 12, 25, 25].map(Charge::credits)
        );
    }
}
