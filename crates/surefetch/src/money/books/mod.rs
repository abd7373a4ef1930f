//! The arithmetic of a spend cap. It has no clock or lock, so a process and a stored job share it.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::money::amount::{Amount, Charge, Quote, Unit};
use crate::money::totals::{Delivered, Settlement, Sum, Total, Totals};
use crate::name::Name;

/// After this many requests of unknown cost with no price seen, a cap cannot be kept.
const MOST_UNPRICED: u64 = 3;

/// Whether a request may leave under a spend cap.
#[derive(Clone, Debug, PartialEq)]
pub enum Admission {
    /// It fits.
    Go,
    /// That depends on requests in flight. Ask again when one settles.
    Wait,
    /// It never will.
    Stop(OverCap),
}

/// Why a spend cap lets nothing more leave. It converts into an [`Error`](crate::Error).
#[derive(Clone, Debug, PartialEq)]
pub enum OverCap {
    /// The request could take the spend past the cap.
    DoesNotFit {
        /// The cap.
        cap: Amount,
        /// The request's price in the cap's unit, if it is known.
        price: Option<Decimal>,
    },
    /// The provider has been paid several times, and has never said how much.
    PriceUnknown {
        /// The account's name.
        provider: Name,
        /// The cap's unit.
        unit: Unit,
    },
}

/// What one provider has been paid.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spend {
    /// The provider's name.
    pub provider: String,
    /// What its answers reported.
    pub charged: Charge,
    /// The part of that which brought no page.
    pub charged_failures: Charge,
    /// How many requests were sent and never wholly answered.
    pub unconfirmed: u64,
    /// The most that those may add.
    pub unconfirmed_possible: Charge,
    /// The most that all requests of unknown cost may add, those whose answers named no price included.
    pub possible: Charge,
}

/// What a provider's charges have shown about its prices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct SeenPrices {
    highest: Charge,
    /// The highest charge that exceeded its reservation. The price list is then wrong, so this is trusted instead.
    overrun: Charge,
    usd_per_credit: Option<Decimal>,
}

impl SeenPrices {
    fn learn(&mut self, reserved: Charge, charge: Charge) {
        self.highest = Charge::from_fn(|unit| self.highest.get(unit).max(charge.get(unit)));
        self.overrun = Charge::from_fn(|unit| match (charge.get(unit), reserved.get(unit)) {
            (Some(paid), Some(held)) if paid > held => self.overrun.get(unit).max(Some(paid)),
            _ => self.overrun.get(unit),
        });
        if let (Some(usd), Some(credits)) = (charge.usd, charge.credits) {
            self.usd_per_credit = self.usd_per_credit.max(usd.checked_div(credits));
        }
    }

    /// The most that a request with this quote may cost.
    fn price(&self, quote: Quote) -> Charge {
        let listed = |unit| at_least(quote.high.get(unit), self.overrun.get(unit));
        let learnt = |unit| at_least(self.highest.get(unit), quote.low.get(unit));
        let credits = listed(Unit::Credits).or(learnt(Unit::Credits));
        // A cheap first page must not hide what the dearest setup would cost in dollars.
        let by_rate = credits
            .zip(self.usd_per_credit)
            .map(|(credits, rate)| credits.saturating_mul(rate));
        let usd = listed(Unit::Usd).or(by_rate).or(learnt(Unit::Usd));
        Charge { usd, credits }
    }

    /// What reservations come to, with the unpriced ones at the highest price seen.
    fn at_most(&self, held: Sum, unit: Unit) -> Option<Decimal> {
        if held.unknown == 0 {
            return Some(held.known);
        }
        let unpriced = self.highest.get(unit)?.saturating_mul(held.unknown.into());
        Some(held.known.saturating_add(unpriced))
    }
}

/// Raises a known amount to the floor. An unknown one stays unknown.
fn at_least(amount: Option<Decimal>, floor: Option<Decimal>) -> Option<Decimal> {
    Some(amount?.max(floor.unwrap_or_default()))
}

/// One provider's account in the books.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Book {
    settled: Totals,
    /// Reservations of requests in flight.
    reserved: Total,
    in_flight: u64,
    prices: SeenPrices,
}

impl Book {
    /// Reservations of requests whose charge was never learnt.
    fn doubtful(&self, unit: Unit) -> Sum {
        let lost = self.settled.lost.get(unit);
        let unreported = self.settled.unreported.get(unit);
        Sum {
            known: lost.known.saturating_add(unreported.known),
            unknown: lost.unknown + unreported.unknown,
        }
    }

    /// What these reservations come to, as a charge.
    fn at_most(&self, held: impl Fn(Unit) -> Sum) -> Charge {
        Charge::from_fn(|unit| Some(self.prices.at_most(held(unit), unit)?.normalize()))
    }

    /// All that has been or may yet be charged.
    fn committed(&self, unit: Unit) -> Decimal {
        let mut committed = self.settled.charged.get(unit).known;
        for held in [self.reserved.get(unit), self.doubtful(unit)] {
            let amount = self.prices.at_most(held, unit).unwrap_or(held.known);
            committed = committed.saturating_add(amount);
        }
        committed
    }
}

/// Charges and reservations, by provider.
///
/// A cap in dollars covers all providers together. A cap in credits covers each provider by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Books(BTreeMap<Name, Book>);

impl Books {
    /// Decides whether a request with this quote fits under `cap`.
    pub fn admit(&mut self, cap: Amount, provider: &Name, quote: Quote) -> Admission {
        let unit = cap.unit;
        let book = self.book(provider);
        let highest = book.prices.price(quote).get(unit);
        match highest {
            Some(price) if price.is_zero() => return Admission::Go,
            None if book.in_flight > 0 => return Admission::Wait,
            None if book.doubtful(unit).unknown >= MOST_UNPRICED => {
                return Admission::Stop(OverCap::PriceUnknown {
                    provider: provider.clone(),
                    unit,
                });
            }
            _ => {}
        }

        let mut committed = Decimal::ZERO;
        let mut reserved = Decimal::ZERO;
        let mut may_free_up = false;
        for (name, book) in &self.0 {
            if unit == Unit::Usd || name == provider {
                committed = committed.saturating_add(book.committed(unit));
                reserved = reserved.saturating_add(book.reserved.get(unit).known);
                may_free_up |= book.reserved.get(unit) != Sum::default();
            }
        }
        let price = highest.or(quote.low.get(unit));
        let mut needed = price.unwrap_or_default();
        if may_free_up {
            // Beside others, a request goes only if the cap would hold with all of them at the dearest price.
            let excess = Decimal::from(quote.surprise.saturating_sub(1));
            needed = needed.saturating_add(reserved.saturating_add(needed).saturating_mul(excess));
        }
        let fits = match price {
            Some(_) => committed.saturating_add(needed) <= cap.value,
            None => committed < cap.value,
        };
        if fits {
            Admission::Go
        } else if may_free_up {
            Admission::Wait
        } else {
            Admission::Stop(OverCap::DoesNotFit { cap, price })
        }
    }

    /// Counts from nothing again, but for the requests in flight.
    pub(crate) fn forget_settled(&mut self) {
        for book in self.0.values_mut() {
            book.settled = Totals::default();
        }
    }

    /// The most that a request may cost: its quote, completed with the prices seen so far.
    pub fn price(&self, provider: &str, quote: Quote) -> Charge {
        self.0
            .get(provider)
            .map_or(quote.high, |book| book.prices.price(quote))
    }

    /// Sets an amount aside for a request that is about to leave; see [`Books::price`].
    pub fn reserve(&mut self, provider: &Name, amount: Charge) {
        let book = self.book(provider);
        book.reserved.add(amount);
        book.in_flight += 1;
    }

    /// Gives back the reservation of a request that never left.
    pub fn release(&mut self, provider: &Name, reserved: Charge) {
        let book = self.book(provider);
        book.reserved.remove(reserved);
        book.in_flight = book.in_flight.saturating_sub(1);
    }

    /// Replaces a reservation with the charge. Where that is unknown, the reservation keeps counting.
    pub fn settle(&mut self, provider: &Name, settlement: Settlement) {
        self.release(provider, settlement.reserved);
        let book = self.book(provider);
        book.settled.add(settlement);
        // A free failure says nothing about what a page costs.
        if settlement.delivered == Delivered::Page || settlement.charge.is_paid() {
            book.prices.learn(settlement.reserved, settlement.charge);
        }
    }

    /// Puts a request that was settled as [`Settlement::lost`] back in flight, so that its late answer can settle it.
    pub fn revive(&mut self, provider: &Name, reserved: Charge) {
        self.book(provider).settled.remove_lost(reserved);
        self.reserve(provider, reserved);
    }

    /// Forgets all spend and reservations, and keeps what was learnt about prices.
    pub fn clear_spend(&mut self) {
        for book in self.0.values_mut() {
            *book = Book {
                prices: book.prices,
                ..Book::default()
            };
        }
    }

    /// How many of a provider's requests are in flight.
    pub fn in_flight(&self, provider: &str) -> u64 {
        self.0.get(provider).map_or(0, |book| book.in_flight)
    }

    /// What each provider has been paid so far.
    pub fn spend(&self) -> Vec<Spend> {
        let spend = |(provider, book): (&Name, &Book)| Spend {
            provider: provider.to_string(),
            charged: book.settled.charged.charge(),
            charged_failures: book.settled.charged_failures.charge(),
            unconfirmed: book.settled.unconfirmed,
            unconfirmed_possible: book.at_most(|unit| book.settled.lost.get(unit)),
            possible: book.at_most(|unit| book.doubtful(unit)),
        };
        self.0.iter().map(spend).collect()
    }

    fn book(&mut self, provider: &Name) -> &mut Book {
        self.0.entry(provider.clone()).or_default()
    }
}

#[cfg(test)]
mod tests;
