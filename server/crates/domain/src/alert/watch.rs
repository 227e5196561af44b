//! When each alert is due. The ledger asks as it decides and settles calls, so most answers must be a cheap "no".

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::{Alert, AlertKind};
use crate::{
    config::Config,
    limits::{Metric, Quota, bound},
    meter::Meter,
    money::Usd,
    period::Timestamp,
    refusal::{Code, Refusal},
    user::UserId,
};

const DAY_MS: i64 = 86_400_000;
/// Before this much of the daily budget has gone, shares and trends are noise.
const TELLING_PERCENT: u64 = 20;
const TELLING_WITHOUT_A_BUDGET: Usd = Usd::from_cents(500);

pub struct Watch<'a> {
    pub config: &'a Config,
    /// Everyone's counters for the periods that are running.
    pub totals: Meter,
    pub now: Timestamp,
}

impl Watch<'_> {
    /// After settlements have taken everyone's spend from `before` to where it is.
    pub fn spend(&self, before: &Meter) -> Vec<Alert> {
        let mut alerts = Vec::new();
        for quota in self.config.budget.quotas().filter(|quota| quota.limit > 0) {
            for percent in self.config.budget.alert_percents.iter().map(|percent| percent.0) {
                let reaches = |meter: &Meter| {
                    u128::from(meter[quota.period].used(quota.metric)) * 100
                        >= u128::from(quota.limit) * u128::from(percent)
                };
                if reaches(&self.totals) {
                    let alert = self.about_budget(AlertKind::Threshold, quota, percent);
                    // A line that was already behind us is news only if it has never been reported.
                    alerts.push(if reaches(before) { Alert { level: 0, ..alert } } else { alert });
                }
            }
        }
        alerts.extend(self.forecast());
        alerts
    }

    pub fn refusal(&self, refusal: &Refusal, paid: bool) -> impl Iterator<Item = Alert> + use<> {
        let budget = match refusal {
            Refusal::BudgetExhausted { quota, cut_off, .. } => {
                let whole = self
                    .config
                    .budget
                    .quotas()
                    .find(|whole| whole.field() == quota.field())
                    .unwrap_or(*quota);
                let mut alert = match cut_off {
                    true => self.about_budget(
                        AlertKind::FreeCutoff,
                        whole,
                        self.config.budget.free_cutoff_percent.0,
                    ),
                    false => self.about_budget(AlertKind::Exhausted, whole, 100),
                };
                // Anyone can send one outsized call, which must not use up the alert for the real thing.
                if self.totals[quota.period].used(quota.metric) < quota.limit / 2 {
                    (alert.key, alert.data["outsized"]) = (format!("outsized {}", alert.key), true.into());
                }
                Some(alert)
            }
            _ => None,
        };
        let is_lasting = matches!(refusal.code(), Code::BudgetExhausted | Code::QuotaExceeded | Code::Paused);
        let digest = (paid && is_lasting).then(|| {
            let since = self.window_start(self.config.alert_rules.digest_minutes.0.cast_signed());
            Alert::new(AlertKind::PayingRefused, since.0.to_string(), json!({"since": since}))
        });
        budget.into_iter().chain(digest)
    }

    pub fn share(&self, user: &UserId, own: &Meter) -> Option<Alert> {
        let (usd, total) = (own.day.usd, self.totals.day.usd);
        let telling = bound(self.config.budget.usd_per_day)
            .map_or(TELLING_WITHOUT_A_BUDGET, |limit| limit.scaled(TELLING_PERCENT, 100));
        let is_large = total > telling
            && self.now < own.day.ends_at
            && usd >= total.scaled(self.config.alert_rules.user_share_percent.0, 100);
        is_large.then(|| {
            let percent = (u128::from(usd.nanos()) * 100 / u128::from(total.nanos())).min(100) as u64;
            let data = json!({"user": user, "usd": usd, "total_usd": total, "percent": percent});
            Alert { user: Some(user.clone()), ..self.once_a_day(AlertKind::LargeShare, user.as_str(), data) }
        })
    }

    /// One a day whatever the name, so that a bug which sends many cannot flood a channel.
    pub fn unknown_plan(&self, name: &str) -> Alert {
        self.once_a_day(
            AlertKind::UnknownPlan,
            "",
            json!({"plan": format!("{name:.64}"), "default_plan": self.config.settings.default_plan}),
        )
    }

    pub fn provider_refused(&self, provider: &str, status: Option<u16>) -> Alert {
        let key = format!("{provider} {}", self.window_start(60).0);
        Alert::new(AlertKind::ProviderRefused, key, json!({"provider": provider, "status": status}))
    }

    pub fn once_a_day(&self, kind: AlertKind, subject: &str, data: Value) -> Alert {
        Alert::new(kind, format!("{subject} {}", self.totals.day.ends_at.0), data)
    }

    pub fn window_start(&self, minutes: i64) -> Timestamp {
        Timestamp(self.now.0 - self.now.0.rem_euclid(minutes * 60_000))
    }

    /// Today's average pace, carried forward.
    fn forecast(&self) -> Option<Alert> {
        let (limit, day) = (bound(self.config.budget.usd_per_day)?, self.totals.day);
        let elapsed_ms = self.now.0 - (day.ends_at.0 - DAY_MS);
        if day.usd <= limit.scaled(TELLING_PERCENT, 100) || day.usd >= limit || elapsed_ms <= 0 {
            return None;
        }
        let ms_left = (i128::from(elapsed_ms) * i128::from((limit - day.usd).nanos())
            / i128::from(day.usd.nanos())) as i64;
        let runs_out_at = Timestamp(self.now.0 + ms_left);
        (runs_out_at + TimeDelta::hours(self.config.alert_rules.forecast_hours_early.0.cast_signed()) < day.ends_at).then(|| {
            let data = json!({"usd": day.usd, "limit_usd": limit, "runs_out_at": runs_out_at, "resets_at": day.ends_at});
            Alert { level: limit.nanos(), ..self.once_a_day(AlertKind::Forecast, "", data) }
        })
    }

    fn about_budget(&self, kind: AlertKind, quota: Quota, percent: u64) -> Alert {
        let counter = self.totals[quota.period];
        let mut data = json!({"period": quota.period, "percent": percent, "usd": counter.usd, "resets_at": counter.ends_at});
        match quota.metric {
            Metric::Usd => data["limit_usd"] = json!(Usd::from_nanos(quota.limit)),
            _ => (data["tokens"], data["limit_tokens"]) = (counter.tokens.into(), quota.limit.into()),
        }
        Alert {
            level: quota.limit.max(1),
            ..Alert::new(kind, format!("{} {percent} {}", quota.field(), counter.ends_at.0), data)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The default budget of $10, with this much spent at this hour.
    fn kinds_at(hour: i64, cents: u64) -> Vec<AlertKind> {
        let (config, now) = (Config::default(), Timestamp(hour * 3_600_000));
        let before = Meter::default().at(config.calendar(), now);
        let mut totals = before;
        totals.day.usd = Usd::from_cents(cents);
        Watch { config: &config, totals, now }.spend(&before).iter().map(|alert| alert.kind).collect()
    }

    #[test]
    fn the_forecast_warns_only_of_a_pace_that_runs_out_well_before_midnight() {
        assert_eq!(kinds_at(1, 100), []);
        assert_eq!(kinds_at(6, 300), [AlertKind::Forecast]);
        assert_eq!(kinds_at(7, 300), []);
        assert_eq!(kinds_at(23, 800), [AlertKind::Threshold; 2]);
    }
}
