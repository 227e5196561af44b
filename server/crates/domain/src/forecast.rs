//! What a plan could cost, and what it would have done to past usage.

use std::collections::HashMap;

use crate::{
    config::{Config, Plan},
    input::Count,
    limits::{Limit, Limits, Metric},
    money::Usd,
    period::{Period, Timestamp},
    price::{CacheWrites, Exposure},
};

const LONGEST_MONTH_DAYS: u64 = 31;
const MOST_CHOICES: u64 = 128;

/// The most that one user of this plan can cost in a period, if its quotas bound that.
pub fn most_one_user_costs(plan: &Plan, config: &Config, period: Period, now: Timestamp) -> Option<Usd> {
    let exposure = Exposure { cache_writes: CacheWrites::Long, audio_in: true, audio_out: true };
    let models = config.models.iter().filter(|(id, _)| plan.allows_model(id));
    let priced: Vec<_> = models
        .filter_map(|(_, model)| Some((model, model.prices(config.providers.get(&model.provider)?, now))))
        .collect();
    let output = plan.limits.output_cap() * MOST_CHOICES;
    let cost_of = |metric, limit: u64| match metric {
        Metric::Usd => Some(Usd::from_nanos(limit)),
        // Input of a whole context brings in the dearest tier; then all of the tokens are priced as the dearer kind.
        Metric::Tokens => priced
            .iter()
            .map(|(model, prices)| {
                let (context, input_only) =
                    (model.whole_context(), prices.bound(model.whole_context(), 0, exposure).usd);
                input_only.scaled(limit, context).max(prices.bound(context, limit, exposure).usd - input_only)
            })
            .max(),
        Metric::Requests => priced
            .iter()
            .map(|(model, prices)| prices.bound(model.whole_context(), output, exposure).usd.scaled(limit, 1))
            .max(),
    };
    let days =
        |quota: Period| if (quota, period) == (Period::Day, Period::Month) { LONGEST_MONTH_DAYS } else { 1 };
    plan.limits
        .quotas()
        .filter(|_| !plan.watch_only)
        .filter_map(|quota| Some(cost_of(quota.metric, quota.limit)?.scaled(days(quota.period), 1)))
        .min()
}

/// Dollar quotas that keep `margin_percent` of the price: for the month, and for a day three times the average.
pub fn quotas_for_margin(price: Usd, margin_percent: u64) -> (Usd, Usd) {
    let to_the_cent = |usd: Usd| Usd::from_cents(usd.nanos() / Usd::from_cents(1).nanos());
    let month = to_the_cent(price.scaled(100u64.saturating_sub(margin_percent), 100));
    (month, to_the_cent(month.scaled(1, 10)))
}

/// Past days, one user at a time, run against draft quotas. A day's calls are taken to be all of one size.
pub struct Replay {
    limits: Limits,
    users: HashMap<Box<str>, Progress>,
    pub spent: Usd,
    pub saved: Usd,
}

#[derive(Default)]
struct Progress {
    month: u32,
    used_this_month: [u64; 3],
    busiest_day: [u64; 3],
    was_stopped: bool,
}

impl Replay {
    pub fn new(limits: Limits) -> Self {
        Self { limits, users: HashMap::new(), spent: Usd::ZERO, saved: Usd::ZERO }
    }

    /// `used` is requests, tokens and nano-dollars. Days must come in order.
    pub fn day(&mut self, user: &str, month: u32, used: [u64; 3]) {
        if !self.users.contains_key(user) {
            self.users.insert(user.into(), Progress::default());
        }
        let Some(progress) = self.users.get_mut(user) else { return };
        if progress.month != month {
            (progress.month, progress.used_this_month) = (month, [0; 3]);
        }
        progress.busiest_day = std::array::from_fn(|metric| progress.busiest_day[metric].max(used[metric]));
        let requests = used[Metric::Requests as usize].max(1);
        let mut admitted = requests;
        for quota in self.limits.quotas() {
            let metric = quota.metric as usize;
            let room = quota.limit.saturating_sub(if quota.period == Period::Month {
                progress.used_this_month[metric]
            } else {
                0
            });
            if used[metric] > room {
                admitted = admitted.min(share(requests, room, used[metric]));
            }
        }
        let kept =
            if admitted == requests { used } else { used.map(|amount| share(amount, admitted, requests)) };
        progress.used_this_month =
            std::array::from_fn(|metric| progress.used_this_month[metric].saturating_add(kept[metric]));
        progress.was_stopped |= admitted < requests;
        let usd = Metric::Usd as usize;
        self.spent += Usd::from_nanos(used[usd]);
        self.saved += Usd::from_nanos(used[usd] - kept[usd]);
    }

    /// Daily quotas of 1.5 times the busiest day of 95 users in 100, rounded up to two figures. Dollars also
    /// get room for the plan's largest hold, without which a small quota would refuse even a first call.
    pub fn suggestion(&self, plan: &Plan, config: &Config, now: Timestamp) -> Limits {
        let holds = config.models.iter().filter(|(id, _)| plan.allows_model(id)).filter_map(|(_, model)| {
            let provider = config.providers.get(&model.provider)?;
            let input = plan.limits.input_cap().unwrap_or(u64::MAX).min(model.whole_context());
            let output = plan.limits.output_cap() + model.uncapped_reasoning(provider);
            Some(model.prices(provider, now).bound(input, output, Exposure::default()).usd.nanos())
        });
        let roomy = |metric: Metric, extra: u64| {
            let mut peaks: Vec<_> =
                self.users.values().map(|user| user.busiest_day[metric as usize]).collect();
            let rank = (peaks.len() * 95).div_ceil(100).checked_sub(1)?;
            let amount =
                peaks.select_nth_unstable(rank).1.saturating_mul(3).div_ceil(2).saturating_add(extra);
            amount.checked_next_multiple_of(10u64.pow(amount.checked_ilog10()?.saturating_sub(1)))
        };
        Limits {
            requests_per_day: roomy(Metric::Requests, 0).map(|count| Limit::At(Count(count))),
            usd_per_day: roomy(Metric::Usd, holds.max().unwrap_or(0))
                .map(|nanos| Limit::At(Usd::from_nanos(nanos))),
            ..Limits::default()
        }
    }

    pub fn users(&self) -> u64 {
        self.users.len() as u64
    }

    pub fn users_stopped(&self) -> u64 {
        self.users.values().filter(|progress| progress.was_stopped).count() as u64
    }
}

/// `amount` times `part / whole`, where `part` is the smaller.
fn share(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part) / u128::from(whole)) as u64
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::input::parse;

    #[test]
    fn a_replay_applies_daily_quotas_and_carries_monthly_ones() {
        let mut replay =
            Replay::new(parse(json!({"requests_per_day": 10, "usd_per_month": "0.15"})).unwrap());
        let cent_calls = |calls: u64| [calls, calls * 1000, calls * 10_000_000];
        for (user, month, calls) in [("light", 1, 3), ("heavy", 1, 30), ("heavy", 1, 8), ("heavy", 2, 8)] {
            replay.day(user, month, cent_calls(calls));
        }
        // 20 calls over the first day's quota, and 3 over January's.
        assert_eq!((replay.users(), replay.users_stopped(), replay.saved), (2, 1, Usd::from_cents(23)));
    }

    #[test]
    fn the_tightest_quota_sets_the_most_that_a_user_costs() {
        let mut config = Config::default();
        config.providers.insert("p".parse().unwrap(), parse(json!({"kind": "openai"})).unwrap());
        config.models.insert(
            "m".into(),
            parse(json!({"provider": "p", "input_usd_per_mtok": 1, "output_usd_per_mtok": 10})).unwrap(),
        );
        let most = |limits| {
            most_one_user_costs(
                &parse(json!({"limits": limits})).unwrap(),
                &config,
                Period::Month,
                Timestamp(0),
            )
        };
        assert_eq!(
            most(json!({"usd_per_day": 1, "tokens_per_month": 5_000_000})),
            Some(Usd::from_cents(3100))
        );
        assert_eq!(
            most(json!({"usd_per_day": 1, "tokens_per_month": 1_000_000})),
            Some(Usd::from_cents(1000))
        );
        assert_eq!(most(json!({"requests_per_minute": 1})), None);
    }
}
