//! What tokens cost.

use serde::{Deserialize, Serialize};

use crate::{
    input::{Count, Invalid, ensure},
    meter::Cost,
    money::Usd,
};

/// The tokens of one call, as a provider reports them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// All input, the cached parts included.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// All output, reasoning included.
    pub output: u64,
}

/// Prices that replace the model's own for the whole of a call with more input than `above_input_tokens`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tier {
    pub above_input_tokens: Count,
    pub input_usd_per_mtok: Usd,
    pub output_usd_per_mtok: Usd,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_read_usd_per_mtok: Option<Usd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write_usd_per_mtok: Option<Usd>,
}

impl Tier {
    /// Far above any real price, and low enough that a day of calls cannot overflow a sum.
    const DEAREST: Usd = Usd::from_cents(10_000_000);

    pub(crate) fn check(&self, path: &str) -> Result<(), Invalid> {
        [
            ("input_usd_per_mtok", self.input_usd_per_mtok),
            ("output_usd_per_mtok", self.output_usd_per_mtok),
            ("cache_read_usd_per_mtok", self.cache_read_usd_per_mtok.unwrap_or_default()),
            ("cache_write_usd_per_mtok", self.cache_write_usd_per_mtok.unwrap_or_default()),
        ]
        .into_iter()
        .try_for_each(|(field, price)| {
            ensure(
                price <= Self::DEAREST,
                &format!("{path}{field}"),
                "must be at most $100,000 a million tokens",
            )
        })
    }

    fn cache_read(&self) -> Usd {
        self.cache_read_usd_per_mtok.unwrap_or(self.input_usd_per_mtok)
    }

    fn cache_write(&self) -> Usd {
        self.cache_write_usd_per_mtok.unwrap_or_else(|| self.input_usd_per_mtok.scaled(5, 4))
    }

    fn dearest_input(&self) -> Usd {
        self.input_usd_per_mtok.max(self.cache_read()).max(self.cache_write())
    }
}

/// A model's price list.
#[derive(Clone, Copy, Debug)]
pub struct Prices<'a> {
    pub base: Tier,
    pub tiers: &'a [Tier],
}

impl Prices<'_> {
    fn reached_by(&self, input_tokens: u64) -> impl Iterator<Item = &Tier> {
        self.tiers.iter().filter(move |tier| input_tokens > tier.above_input_tokens.0)
    }

    /// The exact cost of reported usage.
    pub fn charge(&self, usage: Usage) -> Cost {
        let tier =
            self.reached_by(usage.input).max_by_key(|tier| tier.above_input_tokens).unwrap_or(&self.base);
        let cache_read = usage.cache_read.min(usage.input);
        let cache_write = usage.cache_write.min(usage.input - cache_read);
        let usd = total(&[
            (usage.input - cache_read - cache_write, tier.input_usd_per_mtok),
            (cache_read, tier.cache_read()),
            (cache_write, tier.cache_write()),
            (usage.output, tier.output_usd_per_mtok),
        ]);
        Cost { input_tokens: usage.input, output_tokens: usage.output, usd }
    }

    /// The most that a call of up to these sizes can cost.
    pub fn bound(&self, input_tokens: u64, output_tokens: u64) -> Cost {
        let at = |tier: &Tier| {
            total(&[(input_tokens, tier.dearest_input()), (output_tokens, tier.output_usd_per_mtok)])
        };
        let usd = self.reached_by(input_tokens).map(at).fold(at(&self.base), Usd::max);
        Cost { input_tokens, output_tokens, usd }
    }
}

/// Sums tokens at their prices per million, rounding up once.
fn total(parts: &[(u64, Usd)]) -> Usd {
    let exact: u128 =
        parts.iter().map(|(tokens, price)| u128::from(*tokens) * u128::from(price.nanos())).sum();
    Usd::from_nanos(exact.div_ceil(1_000_000).try_into().unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;
    use crate::{config::Model, input::parse};

    fn model() -> Model {
        let tier = json!({"above_input_tokens": 1000, "input_usd_per_mtok": 4, "output_usd_per_mtok": 15});
        parse(json!({
            "provider": "p", "input_usd_per_mtok": 2, "output_usd_per_mtok": 10,
            "cache_read_usd_per_mtok": "0.2", "tiers": [tier],
        }))
        .unwrap()
    }

    #[test]
    fn each_kind_of_token_is_charged_once() {
        let usage = Usage { input: 1000, cache_read: 500, cache_write: 200, output: 100 };
        // 300 at $2, 500 at $0.20, 200 at $2.50 and 100 at $10 a million.
        assert_eq!(model().prices().charge(usage).usd.to_string(), "0.0022");
    }

    #[test]
    fn a_tier_reprices_the_whole_call() {
        let usage = Usage { input: 1001, output: 100, ..Usage::default() };
        assert_eq!(model().prices().charge(usage).usd.to_string(), "0.005504");
    }

    #[test]
    fn a_fraction_of_a_nano_dollar_is_rounded_up_once() {
        let tenth_of_a_nano = Usd::from_nanos(100_000);
        assert_eq!(total(&[(1, tenth_of_a_nano), (1, tenth_of_a_nano)]), Usd::from_nanos(1));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_bound_covers_any_usage_within_it(
            (input, cache_read, cache_write, output, slack) in (0..2000u64, 0..2000u64, 0..2000u64, 0..2000u64, 0..500u64),
        ) {
            let (model, usage) = (model(), Usage { input, cache_read, cache_write, output });
            prop_assert!(model.prices().charge(usage).usd <= model.prices().bound(input + slack, output).usd);
        }
    }
}
