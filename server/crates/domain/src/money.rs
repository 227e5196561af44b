//! US dollars as whole nano-dollars.

use std::{fmt, iter::Sum, ops, str::FromStr};

use rust_decimal::{Decimal, RoundingStrategy};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::input::{self, Count};

/// An amount that is never negative. Arithmetic saturates, which errs towards refusing a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usd(u64);

impl Usd {
    pub const ZERO: Self = Self(0);
    const NANOS_PER_DOLLAR: u64 = 1_000_000_000;
    const NANOS_PER_CENT: u64 = 10_000_000;
    /// A billion dollars, so that sums stay inside a signed 64-bit column.
    const MAX: Self = Self(Self::NANOS_PER_DOLLAR * Self::NANOS_PER_DOLLAR);

    pub const fn from_nanos(nanos: u64) -> Self {
        Self(if nanos < Self::MAX.0 { nanos } else { Self::MAX.0 })
    }

    pub const fn from_cents(cents: u64) -> Self {
        Self::from_nanos(cents.saturating_mul(Self::NANOS_PER_CENT))
    }

    pub const fn nanos(self) -> u64 {
        self.0
    }

    /// This amount times `numerator / denominator`, rounded down.
    pub fn scaled(self, numerator: u64, denominator: u64) -> Self {
        let nanos = u128::from(self.0) * u128::from(numerator) / u128::from(denominator.max(1));
        Self::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }

    /// For people: `$1,234.50`, with more decimals where cents would hide the amount.
    pub fn pretty(self) -> String {
        let strategy = RoundingStrategy::MidpointAwayFromZero;
        if (1..10 * Self::NANOS_PER_CENT).contains(&self.0) {
            let short = self.decimal().round_sf_with_strategy(2, strategy).unwrap_or_default().normalize();
            if short.scale() > 2 {
                return format!("${short}");
            }
        }
        let cents = (self.0 + Self::NANOS_PER_CENT / 2) / Self::NANOS_PER_CENT;
        format!("${}.{:02}", Count(cents / 100), cents % 100)
    }

    fn decimal(self) -> Decimal {
        Decimal::from_i128_with_scale(self.0.into(), 9).normalize()
    }
}

impl FromStr for Usd {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let bare = text.trim_start_matches("us$").trim_start_matches('$').trim_end_matches("usd");
        let dollars = input::decimal(bare.trim_end_matches('$'))?;
        let nanos = dollars.checked_mul(Self::NANOS_PER_DOLLAR.into()).ok_or("is too large")?;
        if !nanos.is_integer() {
            return Err("must have at most 9 decimal places".into());
        }
        let nanos = u64::try_from(nanos).ok().filter(|nanos| *nanos <= Self::MAX.0);
        nanos.map(Self).ok_or_else(|| "is too large".into())
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.decimal().fmt(f)
    }
}

impl Serialize for Usd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Usd {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            input::scalar(deserializer)
        } else {
            u64::deserialize(deserializer).map(Self::from_nanos)
        }
    }
}

impl ops::Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::from_nanos(self.0 + other.0)
    }
}

impl ops::AddAssign for Usd {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl ops::Sub for Usd {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, ops::Add::add)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn dollars_are_read_as_people_type_them() {
        for typed in ["1000", "$1,000", " $ 1,000.00 ", "1000 USD", "US$1000", "1000$"] {
            assert_eq!(typed.parse(), Ok(Usd::from_cents(100_000)), "{typed}");
        }
    }

    #[test]
    fn json_numbers_keep_their_written_value() {
        let read = |number| serde_json::from_value::<Usd>(number).unwrap().nanos();
        assert_eq!(read(json!(0.1)), 100_000_000);
        assert_eq!(read(json!(1e-7)), 100);
    }

    #[test]
    fn amounts_that_cannot_be_kept_exactly_are_refused() {
        for typed in ["0,25", "1.000,50", "-1", "0.0000000001", "1e25", "€5", "NaN"] {
            assert!(typed.parse::<Usd>().is_err(), "{typed}");
        }
    }

    #[test]
    fn small_amounts_stay_visible() {
        let pretty = |typed: &str| typed.parse::<Usd>().unwrap().pretty();
        assert_eq!(pretty("1234.5"), "$1,234.50");
        assert_eq!(pretty("0"), "$0.00");
        assert_eq!(pretty("0.05"), "$0.05");
        assert_eq!(pretty("0.00302"), "$0.003");
        assert_eq!(pretty("0.0999"), "$0.10");
    }
}
