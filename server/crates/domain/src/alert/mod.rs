//! Facts that an operator should hear of.

mod message;
mod watch;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{message::Message, watch::Watch};
use crate::{
    config::{Config, Document},
    input::{Count, Invalid, ensure_within},
    user::UserId,
    words,
};

words! {
    AlertKind {
        Threshold = "budget.threshold",
        FreeCutoff = "budget.free_cutoff",
        Exhausted = "budget.exhausted",
        Forecast = "budget.forecast",
        Switch = "switch.changed",
        LargeShare = "user.large_share",
        SignupWave = "users.signup_wave",
        PayingRefused = "users.paying_refused",
        ProviderRefused = "provider.refused",
        OverHold = "call.over_hold",
        UnknownPlan = "plan.unknown",
        Test = "channel.test",
    }
}

impl AlertKind {
    /// Those that can be chosen or turned off.
    pub fn optional() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|kind| *kind != Self::Test)
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Threshold => "A budget threshold was passed",
            Self::FreeCutoff => "Unpaid plans were cut off",
            Self::Exhausted => "The budget is exhausted",
            Self::Forecast => "Today's budget may run out early",
            Self::Switch => "The kill switch was changed",
            Self::LargeShare => "One user has a large share of today's spend",
            Self::SignupWave => "There is a wave of new accounts",
            Self::PayingRefused => "Paying users are being refused",
            Self::ProviderRefused => "A provider refused your key or credit",
            Self::OverHold => "A call cost more than its hold",
            Self::UnknownPlan => "Your app named an unknown plan",
            Self::Test => "This is a test",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Alert {
    pub kind: AlertKind,
    /// Its subject and period. It is raised once, and again only at a higher `level`.
    pub key: String,
    /// The limit that was reached, so that raising a budget re-arms its alerts.
    pub level: u64,
    /// Whom it is about, so that it can be erased with them.
    pub user: Option<UserId>,
    pub data: Value,
}

impl Alert {
    pub fn new(kind: AlertKind, key: impl Into<String>, data: Value) -> Self {
        Self { kind, key: key.into(), level: 0, user: None, data }
    }
}

/// Which alerts are raised, and how readily. The budget has its own thresholds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AlertRules {
    pub off: Vec<AlertKind>,
    /// Of today's spend, once a fifth of the daily budget has gone.
    pub user_share_percent: Count,
    pub signups_per_hour: Count,
    /// How long before the day's end the budget must be on course to run out.
    pub forecast_hours_early: Count,
    /// At most one digest of refused paying users in this time.
    pub digest_minutes: Count,
}

impl Default for AlertRules {
    fn default() -> Self {
        Self {
            off: Vec::new(),
            user_share_percent: Count(25),
            signups_per_hour: Count(100),
            forecast_hours_early: Count(2),
            digest_minutes: Count(60),
        }
    }
}

impl Document for AlertRules {
    const KIND: &str = "alert-rules";

    fn complete(&mut self, _id: &str, _config: &Config) -> Result<(), Invalid> {
        self.off.sort_unstable();
        self.off.dedup();
        ensure_within("user_share_percent", self.user_share_percent.0, 1..=100)?;
        ensure_within("signups_per_hour", self.signups_per_hour.0, 1..=100_000)?;
        ensure_within("forecast_hours_early", self.forecast_hours_early.0, 0..=23)?;
        ensure_within("digest_minutes", self.digest_minutes.0, 1..=1440)
    }
}
