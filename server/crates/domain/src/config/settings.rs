use serde::{Deserialize, Serialize};

use super::{Config, Document};
use crate::{
    input::{self, Count, Invalid, Slug, ensure, ensure_line, ensure_within},
    network,
    period::{Timestamp, Zone},
    words,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub default_plan: Slug,
    pub timezone: Zone,
    /// 402 replaces the status of refusals that no retry can help.
    pub refusal_status: Option<Count>,
    pub retention_days: Count,
    /// Sites whose pages may call the proxy from a browser.
    #[serde(deserialize_with = "input::list")]
    pub allowed_origins: Vec<String>,
    /// Addresses or ranges whose `X-Forwarded-For` is believed.
    #[serde(deserialize_with = "input::list")]
    pub trusted_proxies: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            default_plan: Slug::known("free"),
            timezone: Zone::default(),
            refusal_status: None,
            retention_days: Count(400),
            allowed_origins: Vec::new(),
            trusted_proxies: Vec::new(),
        }
    }
}

impl Document for Settings {
    const KIND: &str = "settings";

    fn complete(&mut self, _id: &str, config: &Config) -> Result<(), Invalid> {
        config.ensure_plan("default_plan", &self.default_plan)?;
        let status_is_known = self.refusal_status.is_none_or(|status| status.0 == 402);
        ensure(status_is_known, "refusal_status", "must be 402, or null for the usual statuses")?;
        for origin in &mut self.allowed_origins {
            let url = url::Url::parse(origin.trim())
                .ok()
                .filter(|url| url.has_host() && !origin.contains('*') && matches!(url.path(), "" | "/"));
            let problem =
                || format!("{origin:.100} must be a scheme and a host, such as https://app.example.com");
            *origin = url.ok_or_else(|| Invalid::new("allowed_origins", problem()))?
                [..url::Position::AfterPort]
                .into();
        }
        for proxy in &mut self.trusted_proxies {
            *proxy = proxy.trim().into();
            let problem = format!("{proxy:.100} must be a proxy's address or range, such as 10.0.0.0/8");
            ensure(
                network::range(proxy).is_some_and(|range| range.prefix_len() > 0),
                "trusted_proxies",
                problem,
            )?;
        }
        ensure_within("retention_days", self.retention_days.0, 1..=36_500)
    }
}

words! {
    #[derive(Default)]
    SwitchState { #[default] Open = "open", PaidOnly = "paid_only", Paused = "paused" }
}

impl SwitchState {
    pub fn admits(self, paid: bool) -> bool {
        self == Self::Open || (self == Self::PaidOnly && paid)
    }
}

/// The kill switch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    pub state: SwitchState,
    #[serde(default)]
    pub reason: String,
    pub changed_by: Option<String>,
    pub changed_at: Option<Timestamp>,
}

impl Document for Switch {
    const KIND: &str = "switch";

    fn complete(&mut self, _id: &str, _config: &Config) -> Result<(), Invalid> {
        // A pasted line break must not delay stopping the spend.
        self.reason = self.reason.split_whitespace().collect::<Vec<_>>().join(" ");
        ensure_line("reason", &self.reason, 2000)
    }
}
