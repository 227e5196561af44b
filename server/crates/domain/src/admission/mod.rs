//! The decision to make a call or refuse it.

mod call;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use call::{Call, Permit, Purpose};

use crate::{
    config::{Config, Encoding, Model, Provider},
    limits::Quota,
    meter::{Cost, Meter},
    period::Timestamp,
    price::Exposure,
    rate::Bucket,
    refusal::{Code, Objection, Refusal},
    user::{Account, Claims, Terms},
};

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
        let (model_id, model, provider) = self.route(call)?;
        self.check_fields(call, provider)?;
        let prices = model.prices(provider, self.now);

        let (output_cap, hold, bucket) = if call.purpose == Purpose::Count {
            self.check_switch()?;
            (0, Cost::default(), self.take_from_minute()?)
        } else {
            self.check_input_cap(call)?;
            let (input, reasoning) = (input_bound(call, model), model.uncapped_reasoning(provider));
            let hold_at =
                |cap: u64| prices.bound(input, (cap + reasoning).saturating_mul(call.choices), call.exposure);
            let output_cap = self.fit_output_cap(call, hold_at);
            let hold = hold_at(output_cap);
            self.check_lasting_limits(hold)?;
            let bucket = self.take_from_minute()?;
            self.check_slots()?;
            self.check_running_holds(hold)?;
            (output_cap, hold, bucket)
        };
        let (model_id, model, provider) = (model_id.clone(), model.clone(), provider.clone());
        Ok(Permit {
            model_id,
            model,
            provider,
            purpose: call.purpose,
            prices,
            exposure: call.exposure,
            output_cap,
            hold,
            bucket,
        })
    }

    /// Bytes overstate tokens about fourfold. If that alone may have refused or shortened this call,
    /// and its model's tokenizer is public, the text should be counted and the call tried again.
    pub fn tokenizer_that_could_help(
        &self,
        call: &Call,
        verdict: &Result<Permit, Refusal>,
    ) -> Option<Encoding> {
        let is_held_back = match verdict {
            Ok(permit) => permit.purpose == Purpose::Generate && permit.output_cap < self.wanted_output(call),
            Err(refusal) => {
                matches!(refusal.code(), Code::BudgetExhausted | Code::QuotaExceeded | Code::UsagePending)
            }
        };
        let encoding = (is_held_back && !call.counted).then(|| self.route(call).ok()?.1.encoding())??;
        let (outcome, with_no_text) =
            (verdict.as_ref(), self.admit(Ok(&Call { text_tokens: 0, ..call.clone() })));
        let gist = |verdict: Result<&Permit, &Refusal>| {
            verdict.map(|permit| permit.output_cap).map_err(Refusal::code)
        };
        (gist(outcome) != gist(with_no_text.as_ref())).then_some(encoding)
    }

    /// What would refuse a short call to the plan's cheapest model, and cannot be waited out in a moment.
    pub fn obstacle(&self) -> Option<Refusal> {
        self.check_not_blocked().and_then(|()| self.check_lasting_limits(self.short_call())).err()
    }

    /// The same, of the user's own quotas alone.
    pub fn quota_obstacle(&self) -> Option<Quota> {
        tightest_overrun(self.terms.limits.quotas(), &self.own, self.short_call())
    }

    fn short_call(&self) -> Cost {
        const SHORT_INPUT: u64 = 100;
        let output = self.terms.limits.output_floor().min(self.terms.limits.output_cap());
        let allowed = self
            .config
            .models
            .iter()
            .filter(|(id, model)| self.terms.plan.allows_model(id) && model.can_write());
        let holds = allowed.filter_map(|(_, model)| {
            Some(model.prices(self.config.providers.get(&model.provider)?, self.now).bound(
                SHORT_INPUT,
                output,
                Exposure::default(),
            ))
        });
        holds.min_by_key(|hold| hold.usd).unwrap_or_default()
    }

    pub fn check_not_blocked(&self) -> Result<(), Refusal> {
        if self.account.profile.blocked { Err(Refusal::Blocked) } else { Ok(()) }
    }

    fn route(&self, call: &Call) -> Result<Route<'a>, Refusal> {
        let name = || call.model.chars().take(200).collect();
        let found = self
            .config
            .models
            .get_key_value(&*call.model)
            .filter(|_| self.terms.plan.allows_model(&call.model));
        let (id, model, provider) = found
            .and_then(|(id, model)| Some((id, model, self.config.providers.get(&model.provider)?)))
            .ok_or_else(|| Refusal::ModelNotAllowed(name()))?;
        if self.account.profile.suspended_models.contains(&call.model) {
            Err(Refusal::ModelSuspended(name()))
        } else if provider.kind.api() != call.api {
            Err(Refusal::WrongRoute { model: name(), api: Some(provider.kind.api()) })
        } else if call.purpose == Purpose::Generate && !model.can_write() {
            Err(Refusal::WrongRoute { model: name(), api: None })
        } else {
            Ok((id, model, provider))
        }
    }

    fn check_fields(&self, call: &Call, provider: &Provider) -> Result<(), Refusal> {
        let stands = |(_, objection): &&(String, Objection)| match objection {
            Objection::NotInExtraFields(name) => !provider.extra_fields.contains(name),
            Objection::NotInPlan(kind) => !self.terms.plan.allows_input(*kind),
            Objection::SharedData | Objection::NotTheirId => true,
        };
        let first = call.doubts.iter().find(stands).cloned();
        first.map_or(Ok(()), |(field, objection)| Err(Refusal::FieldNotAllowed { field, objection }))
    }

    fn check_input_cap(&self, call: &Call) -> Result<(), Refusal> {
        match self.terms.limits.input_cap() {
            Some(limit) if call.input_chars > limit || limit == 0 => {
                Err(Refusal::InputTooLong { limit, chars: call.input_chars })
            }
            _ => Ok(()),
        }
    }

    fn wanted_output(&self, call: &Call) -> u64 {
        call.asked_output.unwrap_or(u64::MAX).min(self.terms.limits.output_cap())
    }

    /// The largest cap that the user's settled usage leaves room for, or the floor if none does.
    fn fit_output_cap(&self, call: &Call, hold_at: impl Fn(u64) -> Cost) -> u64 {
        let limits = &self.terms.limits;
        let wanted = self.wanted_output(call);
        let fits = |cap| tightest_overrun(limits.quotas(), &self.own, hold_at(cap)).is_none();
        if fits(wanted) {
            return wanted;
        }
        let (mut low, mut too_high) =
            (limits.output_floor().max(call.least_output).max(1).min(wanted), wanted);
        while too_high - low > 1 {
            let middle = low.midpoint(too_high);
            if fits(middle) { low = middle } else { too_high = middle }
        }
        low
    }

    fn check_switch(&self) -> Result<(), Refusal> {
        let switch = self.config.switch.state;
        if switch.admits(self.terms.plan.paid) {
            Ok(())
        } else {
            Err(Refusal::Paused { paid_plans_open: switch.admits(true) })
        }
    }

    fn check_lasting_limits(&self, hold: Cost) -> Result<(), Refusal> {
        self.check_switch()?;
        let limits = &self.terms.limits;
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
        bucket.take(limit, self.now).ok_or_else(|| match limit {
            0 => Refusal::NotIncluded { limit: "requests_per_minute", upgrade: None },
            _ => Refusal::RateLimited { limit, ready_at: bucket.refills_at(limit, self.now) },
        })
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

fn input_bound(call: &Call, model: &Model) -> u64 {
    let images = call.images.saturating_mul(model.image_tokens());
    let measured = call.text_tokens.saturating_add(call.other_tokens).saturating_add(images);
    match call.purpose {
        // The context bounds each of its inputs, not their sum.
        Purpose::Embed => measured,
        _ if call.fills_context => model.whole_context(),
        _ => measured.min(model.context().unwrap_or(u64::MAX)),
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
