//! An amount of money in words.

use std::fmt;

use surefetch::{Charge, Spend};
use surefetch_job::{Figures, Spent};

/// What was paid to one provider or several. With several it names each, since their credits differ.
pub struct Cost<'a> {
    paid: Vec<(&'a str, Charge)>,
    names_providers: bool,
}

impl<'a> Cost<'a> {
    /// One of the amounts in a report's figures.
    pub fn of(figures: &'a Figures, amount: impl Fn(&Spent) -> Charge) -> Cost<'a> {
        Cost::new(
            figures
                .providers
                .iter()
                .map(|part| (part.provider.as_str(), amount(&part.spent)))
                .collect(),
        )
    }

    /// One of the amounts in the books.
    pub fn of_spend(spend: &'a [Spend], amount: impl Fn(&Spend) -> Charge) -> Cost<'a> {
        Cost::new(
            spend
                .iter()
                .map(|part| (part.provider.as_str(), amount(part)))
                .collect(),
        )
    }

    fn new(mut paid: Vec<(&'a str, Charge)>) -> Cost<'a> {
        let names_providers = paid.len() > 1;
        paid.retain(|(_, charge)| charge.may_cost());
        Cost {
            paid,
            names_providers,
        }
    }

    pub fn is_nothing(&self) -> bool {
        self.paid.is_empty()
    }

    pub fn is_unknown(&self) -> bool {
        !self.is_nothing()
            && self
                .paid
                .iter()
                .all(|(_, charge)| *charge == Charge::UNKNOWN)
    }
}

impl fmt::Display for Cost<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_nothing() {
            return f.write_str("nothing");
        }
        let mut parts = Vec::new();
        for (provider, charge) in &self.paid {
            parts.push(if self.names_providers {
                format!("{charge} at {provider}")
            } else {
                charge.to_string()
            });
        }
        f.write_str(&parts.join(", "))
    }
}
