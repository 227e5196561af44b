//! The decision to make a call or refuse it.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::{
    config::{Config, InputKind, Model, Provider},
    limits::Quota,
    meter::{Cost, Meter},
    period::Timestamp,
    rate::Bucket,
    refusal::{Objection, Refusal},
    user::{Account, Claims, Terms},
};

/// What a request asks for, whatever its wire format.
#[derive(Clone, Debug, Default)]
pub struct Call {
    pub model: String,
    /// Unicode characters of all the text that the model will read.
    pub input_chars: u64,
    /// An upper bound on that text's tokens, with the chat template's.
    pub text_tokens: u64,
    pub images: u64,
    /// How many answers the provider will write.
    pub choices: u64,
    pub asked_output: Option<u64>,
    /// Fields that pass only if the plan or the provider allows them.
    pub doubts: Vec<(String, Objection)>,
}

/// Permission to make one call.
#[derive(Clone, Debug)]
pub struct Permit {
    pub model_id: Arc<str>,
    pub model: Arc<Model>,
    pub provider: Arc<Provider>,
    pub output_cap: u64,
    /// The most that the call can cost.
    pub hold: Cost,
    /// The user's minute, with this call in it.
    pub bucket: Bucket,
}

/// A model's id, the model and its provider.
type Route<'a> = (&'a Arc<str>, &'a Arc<Model>, &'a Arc<Provider>);

/// Everything that bears on one user's call at one moment.
pub struct Situation<'a> {
    pub config: &'a Config,
    pub account: &'a Account,
    pub terms: Terms,
    /// The user's counters, and everyone's, for the periods that are running.
    pub own: Meter,
    pub everyone: Meter,
    pub now: Timestamp,
}

impl<'a> Situation<'a> {
    pub fn new(
        config: &'a Config,
        account: &'a Account,
        claims: &Claims,
        totals: &Meter,
        now: Timestamp,
    ) -> Self {
        let terms = account.terms(config, claims, now);
        let (own, everyone) = (account.meter.at(terms.calendar, now), totals.at(config.calendar(), now));
        Self { config, account, terms, own, everyone, now }
    }

    /// Checks every limit, in the order of [`crate::refusal::Code`]. `inspected` may already be a refusal.
    pub fn admit(&self, inspected: Result<&Call, &Refusal>) -> Result<Permit, Refusal> {
        self.check_not_blocked()?;
        let call = inspected.map_err(Clone::clone)?;
        let (model_id, model, provider) = self.route(&call.model)?;
        self.check_fields(call, provider)?;
        self.check_input_cap(call)?;

        let input_tokens = call.text_tokens.saturating_add(call.images.saturating_mul(model.image_tokens()));
        let input_tokens = model.context_tokens.map_or(input_tokens, |context| input_tokens.min(context.0));
        let hold_at = |cap: u64| model.prices().bound(input_tokens, cap.saturating_mul(call.choices));
        let output_cap = self.fit_output_cap(call, hold_at);
        let hold = hold_at(output_cap);

        self.check_lasting_limits(hold)?;
        let bucket = self.take_from_minute()?;
        self.check_slots()?;
        self.check_running_holds(hold)?;
        Ok(Permit {
            model_id: model_id.clone(),
            model: model.clone(),
            provider: provider.clone(),
            output_cap,
            hold,
            bucket,
        })
    }

    /// What would refuse even the smallest call, and cannot be waited out in a moment.
    pub fn obstacle(&self) -> Option<Refusal> {
        let smallest = Cost { input_tokens: 1, output_tokens: 0, usd: crate::money::Usd::from_nanos(1) };
        self.check_not_blocked().and_then(|()| self.check_lasting_limits(smallest)).err()
    }

    pub fn check_not_blocked(&self) -> Result<(), Refusal> {
        if self.account.profile.blocked { Err(Refusal::Blocked) } else { Ok(()) }
    }

    fn route(&self, asked: &str) -> Result<Route<'a>, Refusal> {
        let found = self.config.models.get_key_value(asked).filter(|_| self.terms.plan.allows_model(asked));
        found
            .and_then(|(id, model)| Some((id, model, self.config.providers.get(&model.provider)?)))
            .ok_or_else(|| Refusal::ModelNotAllowed(asked.chars().take(200).collect()))
    }

    fn check_fields(&self, call: &Call, provider: &Provider) -> Result<(), Refusal> {
        let in_plan = |kind: &InputKind| self.terms.plan.inputs.contains(kind);
        let stands = |(field, objection): &&(String, Objection)| match objection {
            Objection::NotInExtraFields => !provider.extra_fields.contains(field),
            Objection::NotInPlan(kind) => !in_plan(kind),
            Objection::Unbounded => true,
        };
        call.doubts.iter().find(stands).map_or(Ok(()), |(field, objection)| {
            Err(Refusal::FieldNotAllowed { field: field.chars().take(200).collect(), objection: *objection })
        })
    }

    fn check_input_cap(&self, call: &Call) -> Result<(), Refusal> {
        match self.terms.limits.input_cap() {
            Some(limit) if call.input_chars > limit || limit == 0 => {
                Err(Refusal::InputTooLong { limit, chars: call.input_chars })
            }
            _ => Ok(()),
        }
    }

    /// The largest cap that the user's settled usage leaves room for, or the floor if none does.
    fn fit_output_cap(&self, call: &Call, hold_at: impl Fn(u64) -> Cost) -> u64 {
        let limits = &self.terms.limits;
        let wanted = call.asked_output.unwrap_or(u64::MAX).min(limits.output_cap());
        let fits = |cap| tightest_overrun(limits.quotas(), &self.own, hold_at(cap)).is_none();
        if fits(wanted) {
            return wanted;
        }
        let (mut low, mut too_high) = (limits.output_floor().max(1).min(wanted), wanted);
        while too_high - low > 1 {
            let middle = low.midpoint(too_high);
            if fits(middle) { low = middle } else { too_high = middle }
        }
        low
    }

    fn check_lasting_limits(&self, hold: Cost) -> Result<(), Refusal> {
        let (switch, limits) = (self.config.switch.state, &self.terms.limits);
        if !switch.admits(self.terms.plan.paid) {
            return Err(Refusal::Paused { paid_plans_open: switch.admits(true) });
        }
        if let Some(quota) = tightest_overrun(self.budgets(), &self.everyone, hold) {
            let cut_off = tightest_overrun(self.config.budget.quotas(), &self.everyone, hold).is_none();
            return Err(Refusal::BudgetExhausted {
                quota,
                cut_off,
                resets_at: self.everyone[quota.period].ends_at,
            });
        }
        let per_call = [
            ("requests_per_minute", limits.rate()),
            ("concurrency", limits.slots()),
            ("max_output_tokens", Some(limits.output_cap())),
        ];
        if let Some((limit, _)) = per_call.into_iter().find(|(_, limit)| *limit == Some(0)) {
            return Err(Refusal::NotIncluded { limit, upgrade: self.offer(None).map(Box::new) });
        }
        tightest_overrun(limits.quotas(), &self.own, hold).map_or(Ok(()), |quota| {
            let upgrade = self.offer(Some(quota)).map(Box::new);
            Err(Refusal::QuotaExceeded { quota, view: self.view(quota), upgrade })
        })
    }

    /// The global budget as it applies to this user's plan.
    fn budgets(&self) -> impl Iterator<Item = Quota> {
        let (budget, paid) = (&self.config.budget, self.terms.plan.paid);
        budget.quotas().map(move |quota| if paid { quota } else { budget.cut_off(quota) })
    }

    fn take_from_minute(&self) -> Result<Bucket, Refusal> {
        let bucket = self.account.bucket;
        let Some(limit) = self.terms.limits.rate() else { return Ok(bucket) };
        bucket
            .take(limit, self.now)
            .ok_or_else(|| Refusal::RateLimited { limit, ready_at: bucket.refills_at(limit, self.now) })
    }

    fn check_slots(&self) -> Result<(), Refusal> {
        match self.terms.limits.slots() {
            Some(limit) if self.account.running >= limit => Err(Refusal::TooManyRunning { limit }),
            _ => Ok(()),
        }
    }

    fn check_running_holds(&self, hold: Cost) -> Result<(), Refusal> {
        let fits = |quota: Quota, meter: &Meter| {
            let counter = &meter[quota.period];
            let taken = counter.used(quota.metric).saturating_add(counter.held(quota.metric));
            taken.saturating_add(hold.of(quota.metric)) <= quota.limit
        };
        let all_fit = self.terms.limits.quotas().all(|quota| fits(quota, &self.own))
            && self.budgets().all(|quota| fits(quota, &self.everyone));
        if all_fit { Ok(()) } else { Err(Refusal::UsagePending) }
    }
}

/// Of the quotas that settled usage plus `hold` would pass, the one that resets last: the true wait.
fn tightest_overrun(quotas: impl Iterator<Item = Quota>, meter: &Meter, hold: Cost) -> Option<Quota> {
    quotas
        .filter(|quota| {
            let after = meter[quota.period].used(quota.metric).saturating_add(hold.of(quota.metric));
            quota.limit == 0 || after > quota.limit
        })
        .min_by_key(|quota| std::cmp::Reverse(meter[quota.period].ends_at))
}
