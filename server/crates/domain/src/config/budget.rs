use serde::{Deserialize, Serialize};

use super::{Config, Document};
use crate::{
    input::{self, Count, Invalid, ensure_within},
    limits::{Limit, Metric, Quota},
    money::Usd,
    period::Period,
};

/// The limits on everyone together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usd_per_day: Option<Limit<Usd>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usd_per_month: Option<Limit<Usd>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens_per_day: Option<Limit<Count>>,
    pub free_cutoff_percent: Count,
    #[serde(default, deserialize_with = "input::list")]
    pub alert_percents: Vec<Count>,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            usd_per_day: Some(Limit::At(Usd::from_cents(1000))),
            usd_per_month: None,
            tokens_per_day: None,
            free_cutoff_percent: Count(70),
            alert_percents: vec![Count(50), Count(80), Count(100)],
        }
    }
}

impl Budget {
    pub fn quotas(&self) -> impl Iterator<Item = Quota> + Clone + use<> {
        [
            Quota::of_usd(Period::Day, self.usd_per_day),
            Quota::of_count(Metric::Tokens, Period::Day, self.tokens_per_day),
            Quota::of_usd(Period::Month, self.usd_per_month),
        ]
        .into_iter()
        .flatten()
    }

    /// The part of a budget that is open to unpaid plans.
    pub fn cut_off(&self, quota: Quota) -> Quota {
        let limit = u128::from(quota.limit) * u128::from(self.free_cutoff_percent.0) / 100;
        Quota { limit: limit.try_into().unwrap_or(quota.limit), ..quota }
    }
}

impl Document for Budget {
    const KIND: &str = "budget";

    fn complete(&mut self, _id: &str, _config: &Config) -> Result<(), Invalid> {
        ensure_within("free_cutoff_percent", self.free_cutoff_percent.0, 0..=100)?;
        self.alert_percents.sort_unstable();
        self.alert_percents.dedup();
        self.alert_percents.iter().try_for_each(|percent| ensure_within("alert_percents", percent.0, 1..=100))
    }
}
