use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Config, Document};
use crate::input::{Count, Invalid, Slug, ensure, ensure_within, web_address};

/// People who are not signed in, let in by Cloudflare Turnstile and counted by address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Visitors {
    /// Their plan, which must be unpaid. Without one, visitors are off.
    pub plan: Option<Slug>,
    pub session_seconds: Count,
    pub verify_url: String,
}

impl Visitors {
    /// Begins each visitor's user id.
    pub const PREFIX: &str = "visitor:";
}

impl Default for Visitors {
    fn default() -> Self {
        Self {
            plan: None,
            session_seconds: Count(900),
            verify_url: "https://challenges.cloudflare.com/turnstile/v0/siteverify".into(),
        }
    }
}

impl Document for Visitors {
    const KIND: &str = "visitors";
    const SECRET_FIELD: &str = "turnstile_secret";

    fn complete(&mut self, _id: &str, config: &Config) -> Result<(), Invalid> {
        if let Some(id) = &self.plan {
            config.ensure_plan("plan", id)?;
            ensure(config.plans.get(id).is_some_and(|plan| !plan.paid), "plan", "must be an unpaid plan")?;
        }
        self.verify_url = web_address("verify_url", &self.verify_url)?.into();
        ensure_within("session_seconds", self.session_seconds.0, 1..=3600)
    }

    fn secret_destination(&self) -> Option<&str> {
        Some(&self.verify_url)
    }

    fn check_secret(&self, secret: Option<&str>) -> Result<(), Invalid> {
        ensure(self.plan.is_none() || secret.is_some(), Self::SECRET_FIELD, "is required to let visitors in")
    }
}
