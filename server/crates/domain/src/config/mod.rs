//! What the operator configures. Each type's JSON is both its admin API body and its stored form.

mod budget;
mod channel;
mod feature;
mod issuer;
mod model;
mod plan;
mod preset;
mod provider;
mod settings;
mod stripe;
mod visitors;

use std::{collections::BTreeMap, sync::Arc};

pub use budget::Budget;
pub use channel::{Channel, ChannelKind};
pub use feature::{Feature, FeatureTerms};
pub use issuer::{Issuer, Login, TokenScope};
pub use model::{Encoding, Model};
pub use plan::{InputKind, Plan, Upgrade};
pub use preset::Preset;
pub use provider::{Api, CapField, OnDisconnect, Provider, ProviderKind};
use serde::{Serialize, de::DeserializeOwned};
pub use settings::{Settings, Switch, SwitchState};
pub use stripe::{MeterUnit, Stripe, StripeMeter};
pub use visitors::Visitors;

use crate::{
    alert::AlertRules,
    input::{Invalid, Slug, ensure},
    listing::Catalogue,
    period::{Calendar, Timestamp},
    wording::Voices,
};

/// Something that the operator edits as a whole.
pub trait Document: Serialize + DeserializeOwned + schemars::JsonSchema + Send + Sync + 'static {
    /// Its path in the admin API.
    const KIND: &str;
    /// Whether saving one needs the price catalogue.
    const IS_PRICED: bool = false;
    /// The write-only field, for those that have a [`Document::secret_destination`].
    const SECRET_FIELD: &str = "api_key";

    /// The id in its clean form.
    fn clean_id(typed: &str) -> Result<String, String> {
        typed.parse::<Slug>().map(|slug| slug.to_string())
    }

    /// Fills in what follows from the id, and checks the values against the rest of the configuration.
    fn complete(&mut self, id: &str, config: &Config) -> Result<(), Invalid>;

    /// Runs after [`Document::complete`], for those that are priced.
    fn price(
        &mut self,
        _id: &str,
        _config: &Config,
        _catalogue: &dyn Catalogue,
        _now: Timestamp,
    ) -> Result<(), Invalid> {
        Ok(())
    }

    /// As the admin API shows it, with what it inherits filled in.
    fn into_view(self, _now: Timestamp) -> Self {
        self
    }

    /// What would break if this one were deleted.
    fn needed_by(_id: &str, _config: &Config) -> Option<String> {
        None
    }

    /// Where its secret is sent. A stored secret does not follow a change of this.
    fn secret_destination(&self) -> Option<&str> {
        None
    }

    /// Checks the secret that it will have once it is saved.
    fn check_secret(&self, secret: Option<&str>) -> Result<(), Invalid> {
        let fits_a_header = secret.unwrap_or_default().bytes().all(|byte| byte.is_ascii_graphic());
        ensure(fits_a_header, Self::SECRET_FIELD, "must be the key alone, with no spaces or accents")
    }
}

/// The whole configuration at one moment.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub providers: BTreeMap<Slug, Arc<Provider>>,
    pub models: BTreeMap<Arc<str>, Arc<Model>>,
    pub plans: BTreeMap<Slug, Arc<Plan>>,
    pub budget: Budget,
    pub switch: Switch,
    pub settings: Settings,
    pub alert_rules: AlertRules,
    pub channels: BTreeMap<Slug, Channel>,
    pub issuers: BTreeMap<Slug, Issuer>,
    pub visitors: Visitors,
    pub voices: Voices,
    pub features: BTreeMap<Slug, Feature>,
    pub stripe: Stripe,
    pub stripe_meter: StripeMeter,
}

impl Config {
    /// The calendar of the global budget.
    pub fn calendar(&self) -> Calendar {
        Calendar { zone: self.settings.timezone, anchor: None }
    }

    fn visitors_have(&self, plan: &str) -> bool {
        self.visitors.plan.as_ref().is_some_and(|theirs| theirs.as_str() == plan)
    }

    pub fn ensure_plan(&self, field: &str, plan: &Slug) -> Result<(), Invalid> {
        ensure(self.plans.contains_key(plan), field, format!("there is no plan called {plan}"))
    }
}
