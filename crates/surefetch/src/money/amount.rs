//! Amounts of money. They are exact decimals, and one that is not known is never taken for zero.

use std::fmt;
use std::str::FromStr;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

/// No real price or balance comes near this, and sums of such amounts cannot overflow.
const LARGEST: i64 = 1_000_000_000_000_000;

/// Whether a request was charged. For a call, it is the greatest among its attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Billing {
    /// It is known to have cost nothing. Only such a request is retried.
    Free,
    /// It may have been charged.
    Unknown,
    /// It was charged, though the amount may not be known.
    Charged,
}

/// What an amount is counted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// US dollars.
    Usd,
    /// One provider's credits. Those of different providers are never added together.
    Credits,
}

impl Unit {
    pub(crate) const ALL: [Unit; 2] = [Unit::Usd, Unit::Credits];
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Unit::Usd => "usd",
            Unit::Credits => "credits",
        })
    }
}

/// An exact amount with its unit, written as `5usd` or `500credits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    /// How much.
    pub value: Decimal,
    /// Of what.
    pub unit: Unit,
}

/// Text that is not an [`Amount`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not an amount; write a number and a unit, as in 5usd or 500credits")]
pub struct BadAmount(String);

impl FromStr for Amount {
    type Err = BadAmount;

    fn from_str(text: &str) -> Result<Amount, BadAmount> {
        let bad = || BadAmount(text.into());
        let lower = text.trim().to_ascii_lowercase();
        let dollars = lower.strip_suffix("usd").or(lower.strip_prefix('$'));
        let credits = lower
            .strip_suffix("credits")
            .or(lower.strip_suffix("credit"));
        let (number, unit) = match (dollars, credits) {
            (Some(number), _) => (number, Unit::Usd),
            (None, Some(number)) => (number, Unit::Credits),
            (None, None) => return Err(bad()),
        };
        let value = parse_decimal(number).ok_or_else(bad)?;
        Ok(Amount { value, unit })
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.unit {
            Unit::Credits if self.value == Decimal::ONE => f.write_str("1 credit"),
            unit => write!(f, "{} {unit}", self.value.normalize()),
        }
    }
}

/// A cost or a balance in both units. `None` means not known, which is never the same as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    /// In US dollars.
    pub usd: Option<Decimal>,
    /// In the provider's own credits.
    pub credits: Option<Decimal>,
}

impl Charge {
    /// Nothing is known.
    pub const UNKNOWN: Charge = Charge {
        usd: None,
        credits: None,
    };
    /// Known to be nothing.
    pub const ZERO: Charge = Charge {
        usd: Some(Decimal::ZERO),
        credits: Some(Decimal::ZERO),
    };

    /// The amount in one unit.
    pub fn get(&self, unit: Unit) -> Option<Decimal> {
        match unit {
            Unit::Usd => self.usd,
            Unit::Credits => self.credits,
        }
    }

    /// A charge made of one amount for each unit.
    pub fn from_fn(mut amount: impl FnMut(Unit) -> Option<Decimal>) -> Charge {
        Charge {
            usd: amount(Unit::Usd),
            credits: amount(Unit::Credits),
        }
    }

    /// This charge, `count` times over.
    pub fn times(&self, count: u64) -> Charge {
        Charge::from_fn(|unit| Some(self.get(unit)?.saturating_mul(count.into()).normalize()))
    }

    /// Whether a known amount is above zero.
    pub fn is_paid(&self) -> bool {
        self.amounts().any(|amount| !amount.value.is_zero())
    }

    /// Whether it is above zero, or not known at all.
    pub fn may_cost(&self) -> bool {
        self.is_paid() || *self == Charge::UNKNOWN
    }

    /// The known amounts.
    pub fn amounts(&self) -> impl Iterator<Item = Amount> {
        Unit::ALL.into_iter().filter_map(|unit| {
            Some(Amount {
                value: self.get(unit)?,
                unit,
            })
        })
    }

    pub(crate) fn credits(credits: u32) -> Charge {
        Charge {
            usd: None,
            credits: Some(credits.into()),
        }
    }
}

impl fmt::Display for Charge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.amounts().collect::<Vec<_>>()[..] {
            [usd, credits] => write!(f, "{usd} ({credits})"),
            [only] => write!(f, "{only}"),
            _ => f.write_str("unknown"),
        }
    }
}

/// Where a price is only learnt, the dearest setup is taken to cost this many times as much, as it does at ZenRows.
const USUAL_SURPRISE: u32 = 25;

/// What one request may cost, going by the provider's price list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quote {
    /// The least that a delivered page costs.
    pub low: Charge,
    /// The most that it costs. Unknown where the price depends on the site.
    pub high: Charge,
    /// How many times that it would cost if the provider began to use its dearest setup. 0 counts as 1.
    pub surprise: u32,
}

impl Quote {
    /// The price of a request that costs nothing.
    pub const FREE: Quote = Quote {
        low: Charge::ZERO,
        high: Charge::ZERO,
        surprise: 1,
    };

    /// A price in credits, with its highest value if the price list gives one.
    pub fn credits(low: u32, high: Option<u32>) -> Quote {
        Quote {
            low: Charge::credits(low),
            high: high.map(Charge::credits).unwrap_or_default(),
            surprise: 1,
        }
    }

    /// Sets `surprise` from the provider's dearest price in credits, if it has one.
    pub(crate) fn expect_surprises(&mut self, dearest: Option<u32>) {
        let listed = self
            .high
            .credits
            .and_then(|credits| u32::try_from(credits).ok());
        self.surprise = match (dearest, listed) {
            (Some(dearest), Some(listed @ 1..)) => dearest.div_ceil(listed),
            _ if self.high == Charge::UNKNOWN => USUAL_SURPRISE,
            _ => 1,
        };
    }
}

/// Reads a non-negative decimal without rounding it. Anything else is not an amount.
pub fn parse_decimal(text: &str) -> Option<Decimal> {
    let text = text.trim();
    // The decimal parser also takes signs and underscores, which no provider sends.
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == '.') || text.contains('_') {
        return None;
    }
    let value = match text.split_once(['e', 'E']) {
        Some((digits, _)) => {
            // The scientific parser would round digits that do not fit.
            Decimal::from_str_exact(digits).ok()?;
            Decimal::from_scientific(text).ok()?
        }
        None => Decimal::from_str_exact(text).ok()?,
    };
    (value <= LARGEST.into()).then(|| value.normalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_without_rounding() {
        for (text, read) in [
            ("0.0015", "0.0015"),
            ("1.5e-3", "0.0015"),
            (" 7 ", "7"),
            ("0.10", "0.1"),
        ] {
            assert_eq!(parse_decimal(text).unwrap().to_string(), read);
        }
        assert_eq!(
            parse_decimal("0.1234567890123456789").unwrap().to_string(),
            "0.1234567890123456789"
        );
        for text in [
            "",
            "-1",
            "1_0",
            "abc",
            "1e-40",
            "1e99",
            "NaN",
            "0.12345678901234567890123456789012",
        ] {
            assert_eq!(parse_decimal(text), None, "{text}");
        }
    }

    #[test]
    fn a_charge_keeps_unknown_apart_from_nothing() {
        let both = Charge {
            usd: parse_decimal("0.5"),
            ..Charge::credits(1)
        };
        for (charge, shown, tripled, is_paid, may_cost) in [
            (
                both,
                "0.5 usd (1 credit)",
                "1.5 usd (3 credits)",
                true,
                true,
            ),
            (Charge::credits(0), "0 credits", "0 credits", false, false),
            (Charge::UNKNOWN, "unknown", "unknown", false, true),
        ] {
            assert_eq!(
                [charge.to_string(), charge.times(3).to_string()],
                [shown, tripled]
            );
            assert_eq!((charge.is_paid(), charge.may_cost()), (is_paid, may_cost));
        }
    }

    #[test]
    fn an_amount_needs_a_unit() {
        for (text, shown) in [
            ("5usd", "5 usd"),
            ("$0.50", "0.5 usd"),
            ("500 Credits", "500 credits"),
        ] {
            assert_eq!(text.parse::<Amount>().unwrap().to_string(), shown);
        }
        for text in ["5", "usd", "-5usd", "5eur"] {
            assert!(
                text.parse::<Amount>()
                    .unwrap_err()
                    .to_string()
                    .contains("5usd or 500credits")
            );
        }
    }
}
