use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Config, Document, SwitchState};
use crate::{
    input::{Invalid, ensure, ensure_line},
    limits::Limits,
};

/// A part of the app that has its own spend, limits and switch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Feature {
    /// As in "3 of 10 summaries left today". It may be empty.
    pub title: String,
    pub state: SwitchState,
}

impl Feature {
    /// So that a bug which puts an id in the header cannot fill the list.
    pub const MOST: usize = 100;
}

impl Document for Feature {
    const KIND: &str = "features";

    fn complete(&mut self, id: &str, config: &Config) -> Result<(), Invalid> {
        self.title = self.title.trim().into();
        ensure(config.has_room_for_feature(id, 0), "id", "there are already 100 features; delete one first")?;
        ensure_line("title", &self.title, 256)
    }

    fn needed_by(id: &str, config: &Config) -> Option<String> {
        let (plan, _) = config.plans.iter().find(|(_, plan)| plan.features.contains_key(id))?;
        Some(format!("the plan {plan} limits it; remove those limits first"))
    }
}

/// What a plan allows of one feature, on top of its own limits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FeatureTerms {
    pub limits: Limits,
}

impl Config {
    /// `pending` counts those that are about to be created. One that a plan limits always has room.
    pub fn has_room_for_feature(&self, id: &str, pending: usize) -> bool {
        self.features.len() + pending < Feature::MOST
            || self.features.contains_key(id)
            || self.plans.values().any(|plan| plan.features.contains_key(id))
    }
}
