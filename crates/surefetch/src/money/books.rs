//! The arithmetic of a spend cap. It has no clock or lock, so a process and a stored job share it.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{Amount, Charge, Quote, Unit};
use crate::{Error, ErrorKind};

/// After this many requests of unknown cost with no price seen, a cap cannot be kept.
const MOST_UNPRICED: u64 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Sum {
    known: Decimal,
    unknown: u64,
}

impl Sum {
    fn add(&mut self, amount: Option<Decimal>) {
        match amount {
            Some(amount) => self.known = self.known.saturating_add(amount),
            None => self.unknown += 1,
        }
    }

    fn remove(&mut self, amount: Option<Decimal>) {
        match amount {
            Some(amount) => self.known = self.known.saturating_sub(amount),
            None => self.unknown = self.unknown.saturating_sub(1),
        }
    }
}

/// A running sum of one provider's charges, which keeps unknown amounts apart from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Total([Sum; 2]);

impl Total {
    /// Adds a charge.
    pub fn add(&mut self, charge: Charge) {
        Unit::ALL
            .into_iter()
            .for_each(|unit| self.of(unit).add(charge.get(unit)));
    }

    /// The sum of the known amounts, or unknown where that would only be a misleading zero.
    pub fn charge(&self) -> Charge {
        Charge::from_fn(|unit| {
            let sum = self.0[unit as usize];
            (sum.unknown == 0 || !sum.known.is_zero()).then(|| sum.known.normalize())
        })
    }

    fn of(&mut self, unit: Unit) -> &mut Sum {
        &mut self.0[unit as usize]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Book {
    charged: Total,
    /// Reservations of requests in flight.
    reserved: Total,
    /// Reservations of requests whose charge was never learnt.
    doubtful: Total,
    in_flight: u64,
    unconfirmed: u64,
    highest: Charge,
    /// The highest charge that exceeded its reservation: the price list is wrong, so trust this.
    overrun: Charge,
    usd_per_credit: Option<Decimal>,
}

impl Book {
    fn price(&self, Quote { low, high }: Quote) -> Charge {
        let at_least = |amount: Option<Decimal>, floor: Option<Decimal>| {
            Some(amount?.max(floor.unwrap_or_default()))
        };
        let listed = |unit| at_least(high.get(unit), self.overrun.get(unit));
        let learnt = |unit| at_least(self.highest.get(unit), low.get(unit));
        let credits = listed(Unit::Credits).or(learnt(Unit::Credits));
        // A cheap first page must not hide what the dearest setup would cost in dollars.
        let by_rate = credits
            .zip(self.usd_per_credit)
            .map(|(credits, rate)| credits.saturating_mul(rate));
        Charge {
            usd: listed(Unit::Usd).or(by_rate).or(learnt(Unit::Usd)),
            credits,
        }
    }

    /// What reservations come to, with the unpriced ones at the highest price seen.
    fn at_most(&self, held: Total, unit: Unit) -> Option<Decimal> {
        let Sum { known, unknown } = held.0[unit as usize];
        let each = if unknown == 0 {
            Decimal::ZERO
        } else {
            self.highest.get(unit)?
        };
        Some(
            known
                .saturating_add(each.saturating_mul(unknown.into()))
                .normalize(),
        )
    }

    fn committed(&self, unit: Unit) -> Decimal {
        let held = [self.reserved, self.doubtful].map(|held| {
            self.at_most(held, unit)
                .unwrap_or(held.0[unit as usize].known)
        });
        held.into_iter()
            .fold(self.charged.0[unit as usize].known, Decimal::saturating_add)
    }
}

/// Whether a request may leave under a spend cap.
#[derive(Debug)]
pub enum Admission {
    /// It fits.
    Go,
    /// That depends on requests in flight. Ask again when one settles.
    Wait,
    /// It does not fit.
    Stop(Error),
}

/// What one provider has been paid.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Spend {
    /// The provider's name.
    pub provider: String,
    /// What its answers reported.
    pub charged: Charge,
    /// How many requests were sent and never wholly answered.
    pub unconfirmed: u64,
    /// The most that requests of unknown cost may add.
    pub possible: Charge,
}

/// Charges and reservations, by provider.
///
/// A cap in dollars covers all providers together. A cap in credits covers each provider by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Books(BTreeMap<String, Book>);

impl Books {
    /// Decides whether a request with this quote fits under `cap`.
    pub fn admit(&mut self, cap: Amount, provider: &str, quote: Quote) -> Admission {
        let book = self.book(provider);
        let price = match book.price(quote).get(cap.unit) {
            Some(price) if price.is_zero() => return Admission::Go,
            Some(price) => Some(price),
            None if book.in_flight > 0 => return Admission::Wait,
            None if book.doubtful.of(cap.unit).unknown >= MOST_UNPRICED => {
                let why = format!(
                    "{provider} has not said what a request costs in {}; give its price",
                    cap.unit
                );
                return Admission::Stop(Error::new(ErrorKind::Limit, "PRICE_UNKNOWN", why));
            }
            None => None,
        };
        let covered = || {
            self.0
                .iter()
                .filter(|(name, _)| cap.unit == Unit::Usd || *name == provider)
                .map(|(_, b)| b)
        };
        let committed = covered()
            .map(|book| book.committed(cap.unit))
            .fold(Decimal::ZERO, Decimal::saturating_add);
        let needed = price.or(quote.low.get(cap.unit));
        if needed.map_or(committed < cap.value, |needed| {
            committed.saturating_add(needed) <= cap.value
        }) {
            Admission::Go
        } else if covered()
            .map(|book| book.reserved.0[cap.unit as usize])
            .any(|held| held != Sum::default())
        {
            Admission::Wait
        } else {
            let at = needed
                .map(|value| format!(", at {},", Amount { value, ..cap }))
                .unwrap_or_default();
            let why = format!("another request{at} could take the spend past the cap of {cap}");
            Admission::Stop(Error::new(ErrorKind::Limit, "SPEND_CAP", why))
        }
    }

    /// The most that a request may cost: its quote, completed with the prices seen so far.
    pub fn price(&self, provider: &str, quote: Quote) -> Charge {
        self.0
            .get(provider)
            .map_or(quote.high, |book| book.price(quote))
    }

    /// Sets aside the most that a request may cost, and returns that amount.
    pub fn reserve(&mut self, provider: &str, quote: Quote) -> Charge {
        let book = self.book(provider);
        let price = book.price(quote);
        book.reserved.add(price);
        book.in_flight += 1;
        price
    }

    /// Gives back the reservation of a request that never left.
    pub fn release(&mut self, provider: &str, reserved: Charge) {
        let book = self.book(provider);
        Unit::ALL
            .into_iter()
            .for_each(|unit| book.reserved.of(unit).remove(reserved.get(unit)));
        book.in_flight = book.in_flight.saturating_sub(1);
    }

    /// Replaces a reservation with the charge. Where that is unknown, the reservation keeps counting.
    ///
    /// `failure` is `None` for a delivered page.
    pub fn settle(
        &mut self,
        provider: &str,
        reserved: Charge,
        charge: Charge,
        failure: Option<ErrorKind>,
    ) {
        self.release(provider, reserved);
        let book = self.book(provider);
        let unconfirmed = failure == Some(ErrorKind::Unconfirmed);
        book.unconfirmed += u64::from(unconfirmed);
        for unit in Unit::ALL {
            if charge.get(unit).is_none() {
                book.doubtful.of(unit).add(reserved.get(unit));
            }
            if charge.get(unit).is_some() || !unconfirmed {
                book.charged.of(unit).add(charge.get(unit));
            }
        }
        // A free failure says nothing about what a page costs.
        if failure.is_none() || charge.is_paid() {
            book.highest = Charge::from_fn(|unit| book.highest.get(unit).max(charge.get(unit)));
            let beyond = |unit| {
                charge
                    .get(unit)
                    .filter(|&paid| reserved.get(unit).is_some_and(|held| paid > held))
            };
            book.overrun = Charge::from_fn(|unit| book.overrun.get(unit).max(beyond(unit)));
            let rate = charge
                .usd
                .zip(charge.credits)
                .and_then(|(usd, credits)| usd.checked_div(credits));
            book.usd_per_credit = book.usd_per_credit.max(rate);
        }
    }

    /// Puts a request that was written off as unconfirmed back in flight, so that its late answer can settle it.
    pub fn revive(&mut self, provider: &str, reserved: Charge) {
        let book = self.book(provider);
        Unit::ALL
            .into_iter()
            .for_each(|unit| book.doubtful.of(unit).remove(reserved.get(unit)));
        book.unconfirmed = book.unconfirmed.saturating_sub(1);
        book.reserved.add(reserved);
        book.in_flight += 1;
    }

    /// Takes a provider out of the books.
    pub fn forget(&mut self, provider: &str) {
        self.0.remove(provider);
    }

    /// How many of a provider's requests are in flight.
    pub fn in_flight(&self, provider: &str) -> u64 {
        self.0.get(provider).map_or(0, |book| book.in_flight)
    }

    /// What each provider has been paid so far.
    pub fn spend(&self) -> Vec<Spend> {
        let spend = |(provider, book): (&String, &Book)| Spend {
            provider: provider.clone(),
            charged: book.charged.charge(),
            unconfirmed: book.unconfirmed,
            possible: Charge::from_fn(|unit| book.at_most(book.doubtful, unit)),
        };
        self.0.iter().map(spend).collect()
    }

    fn book(&mut self, provider: &str) -> &mut Book {
        self.0.entry(provider.to_owned()).or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn charge(usd: &str, credits: &str) -> Charge {
        Charge {
            usd: usd.parse().ok(),
            credits: credits.parse().ok(),
        }
    }

    fn verdict(books: &mut Books, cap: &str, provider: &str, quote: Charge) -> String {
        match books.admit(
            cap.parse().unwrap(),
            provider,
            Quote {
                high: quote,
                ..Quote::default()
            },
        ) {
            Admission::Stop(error) => error.code().to_owned(),
            other => format!("{other:?}"),
        }
    }

    fn reserve(books: &mut Books, provider: &str, high: Charge) -> Charge {
        books.reserve(
            provider,
            Quote {
                high,
                ..Quote::default()
            },
        )
    }

    #[test]
    fn an_open_price_is_never_taken_for_less_than_its_listed_least() {
        let (mut books, dear) = (Books::default(), Quote::credits(25, None));
        assert!(matches!(
            books.admit("24credits".parse().unwrap(), "a", dear),
            Admission::Stop(_)
        ));
        buy(&mut books, "a", Charge::UNKNOWN, Charge::credits(1));
        assert_eq!(books.reserve("a", dear), Charge::credits(25));
    }

    fn buy(books: &mut Books, provider: &str, quote: Charge, paid: Charge) {
        let held = reserve(books, provider, quote);
        books.settle(provider, held, paid, None);
    }

    #[test]
    fn the_highest_price_is_reserved_and_the_rest_comes_back() {
        let (mut books, quote) = (Books::default(), Charge::credits(25));
        let first = reserve(&mut books, "a", quote);
        assert_eq!(verdict(&mut books, "50credits", "a", quote), "Go");
        let second = reserve(&mut books, "a", quote);
        assert_eq!(
            (
                verdict(&mut books, "50credits", "a", quote).as_str(),
                books.in_flight("a")
            ),
            ("Wait", 2)
        );
        books.settle("a", first, Charge::ZERO, Some(ErrorKind::Target));
        assert_eq!(verdict(&mut books, "50credits", "a", quote), "Go");
        books.settle("a", second, Charge::credits(26), None);
        assert_eq!(
            (
                verdict(&mut books, "51credits", "a", quote).as_str(),
                books.in_flight("a")
            ),
            ("SPEND_CAP", 0)
        );
        assert_eq!(verdict(&mut books, "52credits", "a", quote), "Go");
    }

    #[test]
    fn an_unconfirmed_request_counts_until_its_answer_comes() {
        let (mut books, quote) = (Books::default(), Charge::credits(5));
        let held = reserve(&mut books, "a", quote);
        books.settle("a", held, Charge::UNKNOWN, Some(ErrorKind::Unconfirmed));
        assert_eq!(verdict(&mut books, "9credits", "a", quote), "SPEND_CAP");
        let spend = &books.spend()[0];
        assert_eq!(
            (spend.charged, spend.unconfirmed, spend.possible),
            (Charge::ZERO, 1, quote)
        );
        books.revive("a", held);
        assert_eq!(
            (
                verdict(&mut books, "9credits", "a", quote).as_str(),
                books.in_flight("a")
            ),
            ("Wait", 1)
        );
        books.settle("a", held, charge("0.1", "1"), None);
        assert_eq!(verdict(&mut books, "6credits", "a", quote), "Go");
        let spend = &books.spend()[0];
        assert_eq!(
            (spend.charged, spend.unconfirmed, spend.possible),
            (charge("0.1", "1"), 0, Charge::ZERO)
        );
    }

    #[test]
    fn an_unknown_price_is_learnt_from_one_request_at_a_time() {
        let (mut books, quote) = (Books::default(), Charge::UNKNOWN);
        assert_eq!(verdict(&mut books, "0usd", "a", quote), "SPEND_CAP");
        assert_eq!(verdict(&mut books, "1usd", "a", quote), "Go");
        let held = reserve(&mut books, "a", quote);
        assert_eq!(verdict(&mut books, "1usd", "a", quote), "Wait");
        books.settle("a", held, Charge::ZERO, Some(ErrorKind::Target));
        assert_eq!(
            reserve(&mut books, "a", quote),
            Charge::UNKNOWN,
            "a free failure is no price"
        );
        books.settle("a", quote, Charge::UNKNOWN, Some(ErrorKind::Unconfirmed));
        buy(&mut books, "a", quote, charge("0.4", ""));
        assert_eq!(
            verdict(&mut books, "1.1usd", "a", quote),
            "SPEND_CAP",
            "the lost request counts at that price"
        );
        assert_eq!(verdict(&mut books, "1.2usd", "a", quote), "Go");
    }

    #[test]
    fn a_provider_that_never_names_a_price_is_stopped() {
        let mut books = Books::default();
        for _ in 0..MOST_UNPRICED {
            assert_eq!(verdict(&mut books, "1usd", "a", Charge::UNKNOWN), "Go");
            buy(&mut books, "a", Charge::UNKNOWN, Charge::UNKNOWN);
        }
        assert_eq!(
            verdict(&mut books, "1usd", "a", Charge::UNKNOWN),
            "PRICE_UNKNOWN"
        );
        assert_eq!(books.spend()[0].charged, Charge::UNKNOWN);
    }

    #[test]
    fn dollars_are_reserved_for_the_dearest_setup() {
        let mut books = Books::default();
        buy(&mut books, "a", Charge::credits(25), charge("0.005", "5"));
        assert_eq!(
            reserve(&mut books, "a", Charge::credits(25)),
            charge("0.025", "25")
        );
        assert_eq!(
            reserve(&mut books, "a", Charge::credits(1)),
            charge("0.001", "1")
        );
    }

    #[test]
    fn dollars_add_across_providers_and_credits_do_not() {
        let (mut books, quote) = (Books::default(), charge("1", "10"));
        buy(&mut books, "a", quote, quote);
        assert_eq!(verdict(&mut books, "10credits", "b", quote), "Go");
        assert_eq!(verdict(&mut books, "1usd", "b", quote), "SPEND_CAP");
        assert_eq!(verdict(&mut books, "0.5usd", "free", Charge::ZERO), "Go");
    }
}
