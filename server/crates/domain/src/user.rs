//! The app's users, and the plan and limits that apply to each.

use std::{borrow::Borrow, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    action::Actions,
    config::{Config, Document, Plan},
    input::{Invalid, Slug, ensure, ensure_line},
    limits::{Limits, Metric},
    meter::Meter,
    period::{Anchor, Calendar, Period, Timestamp},
    rate::Bucket,
    subscription::Entitlement,
    words,
};

pub const MOST_NAME_BYTES: usize = 256;
/// Stands for a user who has been erased.
pub const ERASED: &str = "(erased)";

/// The app's own id for a user, compared exactly.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct UserId(Arc<str>);

impl UserId {
    pub fn erased() -> Self {
        Self(ERASED.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for UserId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if (1..=MOST_NAME_BYTES).contains(&text.len()) && !text.chars().any(char::is_control) {
            Ok(Self(text.into()))
        } else {
            Err("must be 1 to 256 bytes of UTF-8 with no control characters".into())
        }
    }
}

impl fmt::Display for UserId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Borrow<str> for UserId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// What the operator has set for one user.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub name: Option<String>,
    /// Pins the plan, whatever the app reports.
    pub plan: Option<Slug>,
    pub plan_until: Option<Timestamp>,
    pub period_anchor: Option<Anchor>,
    pub blocked: bool,
    /// Models on which a call of theirs cost over twice its hold, closed to them until an operator clears this.
    pub suspended_models: Vec<String>,
    /// Boxed, since few users have any and many are kept in memory.
    pub limits: Option<Box<Limits>>,
}

impl Document for Profile {
    const KIND: &str = "users";

    fn clean_id(typed: &str) -> Result<String, String> {
        typed.parse::<UserId>().map(|id| id.to_string())
    }

    fn complete(&mut self, _id: &str, config: &Config) -> Result<(), Invalid> {
        self.name = self.name.as_deref().map(str::trim).filter(|name| !name.is_empty()).map(String::from);
        ensure_line("name", self.name.as_deref().unwrap_or_default(), MOST_NAME_BYTES)?;
        self.limits.take_if(|limits| **limits == Limits::default());
        self.limits.as_deref().map_or(Ok(()), Limits::check)?;
        match &self.plan {
            Some(plan) => config.ensure_plan("plan", plan),
            None => ensure(self.plan_until.is_none(), "plan_until", "needs a pinned plan"),
        }
    }
}

/// What the app's backend says about a user on one call.
#[derive(Clone, Debug, Default)]
pub struct Claims {
    pub name: Option<String>,
    /// As sent: it may name no plan that exists.
    pub plan: Option<String>,
    /// When a JWT that says so was issued. Headers speak for the present.
    pub as_of: Option<Timestamp>,
    pub feature: Option<Slug>,
    /// A hash of the action's name.
    pub action: Option<i64>,
}

/// A top-up of one quota, for the period in which it was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub metric: Metric,
    pub period: Period,
    /// In nano-dollars, for dollars.
    pub amount: u64,
    pub until: Timestamp,
}

/// All that admission needs to know about one user.
#[derive(Clone, Debug, Default)]
pub struct Account {
    pub profile: Profile,
    /// The last known plan that the app reported.
    pub reported_plan: Option<Slug>,
    /// When that last changed.
    pub reported_at: Timestamp,
    pub grants: Vec<Grant>,
    pub meter: Meter,
    pub bucket: Bucket,
    /// Calls that occupy a slot.
    pub running: u64,
    pub subscriptions: Vec<Entitlement>,
    pub features: Vec<FeatureUse>,
    pub actions: Actions,
}

/// One user's use of one feature, over their own periods.
#[derive(Clone, Debug)]
pub struct FeatureUse {
    pub id: Slug,
    pub meter: Meter,
    pub bucket: Bucket,
    pub running: u64,
}

impl FeatureUse {
    pub fn none(id: &Slug) -> Self {
        Self { id: id.clone(), meter: Meter::default(), bucket: Bucket::default(), running: 0 }
    }

    /// Adds it to the list if need be.
    pub fn among<'a>(all: &'a mut Vec<Self>, id: &Slug) -> &'a mut Self {
        let index = all.iter().position(|each| each.id == *id).unwrap_or_else(|| {
            all.reserve_exact(1);
            all.push(Self::none(id));
            all.len() - 1
        });
        &mut all[index]
    }
}

words! {
    PlanSource { Pinned = "pinned", Stripe = "stripe", Reported = "reported", Default = "default" }
}

/// The plan and limits in force for one user.
#[derive(Clone, Debug)]
pub struct Terms {
    pub plan_id: Slug,
    pub plan: Arc<Plan>,
    pub source: PlanSource,
    pub limits: Limits,
    pub calendar: Calendar,
}

impl Account {
    /// Takes in the app's claims, and says whether anything changed that must be stored.
    pub fn learn(&mut self, claims: &Claims, config: &Config, now: Timestamp) -> bool {
        let plan = self.claimed_plan(claims).and_then(|plan| known_plan(plan, config));
        let new_plan = plan.filter(|plan| self.reported_plan.as_ref() != Some(plan));
        let new_name = claims.name.as_ref().filter(|name| self.profile.name.as_ref() != Some(name));
        if new_plan.is_some() {
            (self.reported_plan, self.reported_at) = (new_plan.cloned(), claims.as_of.unwrap_or(now));
        }
        if new_name.is_some() {
            self.profile.name = new_name.cloned();
        }
        // A newer token that confirms the plan outranks those issued in between.
        let confirmed_at = claims.as_of.filter(|at| plan.is_some() && *at > self.reported_at);
        self.reported_at = confirmed_at.unwrap_or(self.reported_at);
        new_plan.is_some() || new_name.is_some() || confirmed_at.is_some()
    }

    /// A JWT lasts an hour or so, and must not undo a change of plan that came after it. Its `iat` is in seconds.
    pub fn claimed_plan<'a>(&self, claims: &'a Claims) -> Option<&'a str> {
        claims
            .plan
            .as_deref()
            .filter(|_| claims.as_of.is_none_or(|at| at.0 / 1000 >= self.reported_at.0 / 1000))
    }

    /// Of those that are running, the dearest.
    pub fn subscription(&self, config: &Config, now: Timestamp) -> Option<&Entitlement> {
        let running = self.subscriptions.iter().filter(|paid| paid.until.is_none_or(|until| now < until));
        running
            .max_by_key(|paid| config.plans.get(&paid.plan).map(|plan| (plan.paid, plan.price_usd_per_month)))
    }

    pub fn terms(&self, config: &Config, claims: &Claims, now: Timestamp) -> Terms {
        let pinned =
            self.profile.plan.as_ref().filter(|_| self.profile.plan_until.is_none_or(|until| now < until));
        let reported =
            self.claimed_plan(claims).map_or(self.reported_plan.as_ref(), |plan| known_plan(plan, config));
        let paid_for = self.subscription(config, now);
        let default = &config.settings.default_plan;
        let (plan_id, plan, source) = [
            (pinned, PlanSource::Pinned),
            (paid_for.map(|paid| &paid.plan), PlanSource::Stripe),
            (reported, PlanSource::Reported),
            (Some(default), PlanSource::Default),
        ]
        .into_iter()
        .find_map(|(id, source)| Some((id?.clone(), config.plans.get(id?)?.clone(), source)))
        // The default plan cannot be deleted. Were it missing anyway, no model is the safe answer.
        .unwrap_or_else(|| {
            let closed = Plan { models: Some(Vec::new()), ..Plan::default() };
            (default.clone(), Arc::new(closed), PlanSource::Default)
        });
        let mut limits = self.profile.limits.as_ref().map_or(plan.limits, |own| own.over(&plan.limits));
        for grant in self.grants.iter().filter(|grant| now < grant.until) {
            limits.raise(grant.metric, grant.period, grant.amount);
        }
        if let Some(feature) = claims.feature.as_ref().and_then(|id| plan.features.get(id)) {
            limits.narrow_to(&feature.limits);
        }
        let calendar = Calendar { anchor: self.profile.period_anchor, ..config.calendar() };
        Terms { plan_id, plan, source, limits, calendar }
    }
}

pub fn known_plan<'a>(typed: &str, config: &'a Config) -> Option<&'a Slug> {
    config.plans.keys().find(|id| id.as_str().eq_ignore_ascii_case(typed))
}
