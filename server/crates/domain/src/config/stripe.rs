use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Config, Document};
use crate::{
    input::{Count, Invalid, Slug, ensure, ensure_line, ensure_within, web_address},
    words,
};

/// How Stripe's subscriptions become plans.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stripe {
    /// The plan for each price's id or lookup key.
    pub prices: BTreeMap<String, Slug>,
    /// The metadata that holds the app's id for the user.
    pub user_metadata_key: String,
    /// How long a subscription that is past due keeps its plan.
    pub grace_days: Count,
}

impl Default for Stripe {
    fn default() -> Self {
        Self { prices: BTreeMap::new(), user_metadata_key: "user_id".into(), grace_days: Count(7) }
    }
}

impl Document for Stripe {
    const KIND: &str = "stripe";
    const SECRET_FIELD: &str = "webhook_secret";

    fn complete(&mut self, _id: &str, config: &Config) -> Result<(), Invalid> {
        self.prices = self.prices.iter().map(|(price, plan)| (price.trim().into(), plan.clone())).collect();
        for (price, plan) in &self.prices {
            ensure_line("prices", price, 256)?;
            config.ensure_plan("prices", plan)?;
        }
        self.user_metadata_key = self.user_metadata_key.trim().into();
        ensure(
            (1..=40).contains(&self.user_metadata_key.len()),
            "user_metadata_key",
            "must have 1 to 40 characters",
        )?;
        ensure_within("grace_days", self.grace_days.0, 0..=90)
    }

    fn secret_destination(&self) -> Option<&str> {
        Some("")
    }

    fn check_secret(&self, secret: Option<&str>) -> Result<(), Invalid> {
        let problem = "must be the endpoint's signing secret, which starts with whsec_";
        ensure(
            secret.is_none_or(|secret| secret.starts_with("whsec_") && secret.len() >= 16),
            Self::SECRET_FIELD,
            problem,
        )
    }
}

words! {
    MeterUnit { Tokens = "tokens", Requests = "requests", Cents = "cents" }
}

/// Reporting subscribers' usage to one of Stripe's billing meters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StripeMeter {
    /// Without one, nothing is reported.
    pub event_name: Option<String>,
    pub unit: MeterUnit,
    pub base_url: String,
}

impl Default for StripeMeter {
    fn default() -> Self {
        Self { event_name: None, unit: MeterUnit::Tokens, base_url: "https://api.stripe.com".into() }
    }
}

impl Document for StripeMeter {
    const KIND: &str = "stripe-meter";

    fn complete(&mut self, _id: &str, _config: &Config) -> Result<(), Invalid> {
        self.event_name =
            self.event_name.as_deref().map(str::trim).filter(|name| !name.is_empty()).map(String::from);
        self.base_url = web_address("base_url", &self.base_url)?.origin().ascii_serialization();
        ensure_line("event_name", self.event_name.as_deref().unwrap_or_default(), 100)
    }

    fn secret_destination(&self) -> Option<&str> {
        Some(&self.base_url)
    }

    fn check_secret(&self, secret: Option<&str>) -> Result<(), Invalid> {
        let is_key = |key: &str| key.starts_with("sk_") || key.starts_with("rk_");
        let problem = "must be a restricted or secret key, which starts with rk_ or sk_";
        ensure(secret.map_or(self.event_name.is_none(), is_key), Self::SECRET_FIELD, problem)
    }
}
