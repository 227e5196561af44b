//! What an end user is told about their own limits.

use serde::Serialize;

use crate::{
    admission::{Layer, Reservation, Situation},
    input::Slug,
    limits::{Metric, Quota},
    meter::Counter,
    period::{Period, Timestamp},
    user::UserId,
    wording::Voice,
    words,
};

words! {
    /// A metric as end users see it: dollars become an allowance, in percent.
    Measure { Requests = "requests", Tokens = "tokens", Allowance = "allowance" }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct QuotaView {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feature: Option<Slug>,
    /// The feature's title, if it has one.
    #[serde(skip)]
    pub noun: Option<Box<str>>,
    pub metric: Measure,
    pub period: Period,
    pub limit: u64,
    pub used: u64,
    pub remaining: u64,
    pub resets_at: Timestamp,
}

impl QuotaView {
    fn compare_shares_left(&self, other: &Self) -> std::cmp::Ordering {
        let scaled = |a: &Self, b: &Self| u128::from(a.remaining) * u128::from(b.limit.max(1));
        scaled(self, other).cmp(&scaled(other, self))
    }

    pub fn new(quota: Quota, counter: &Counter) -> Self {
        let used = counter.used(quota.metric);
        let (metric, limit, used) = match quota.metric {
            Metric::Requests => (Measure::Requests, quota.limit, used),
            Metric::Tokens => (Measure::Tokens, quota.limit, used),
            Metric::Usd => {
                let percent = (u128::from(used) * 100).checked_div(quota.limit.into()).unwrap_or(100);
                (Measure::Allowance, 100, percent.min(100) as u64)
            }
        };
        let remaining = limit.saturating_sub(used);
        Self {
            feature: None,
            noun: None,
            metric,
            period: quota.period,
            limit,
            used,
            remaining,
            resets_at: counter.ends_at,
        }
    }
}

/// What the next plan has in place of the quota at hand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub title: String,
    pub url: Option<String>,
    pub at_hand: Option<Quota>,
    pub next: Option<Quota>,
    pub noun: Option<Box<str>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct OfferView {
    pub title: String,
    pub text: String,
    pub url: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PlanView {
    pub id: Slug,
    pub title: String,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Caps {
    pub max_input_chars: Option<u64>,
    pub max_output_tokens: u64,
}

/// The body of `GET /spendgate/v1/usage`.
#[derive(Clone, Debug, Serialize)]
pub struct Standing {
    pub user: UserId,
    pub plan: PlanView,
    /// Whether a small call would be admitted, given a moment's wait.
    pub available: bool,
    /// Why not, if not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
    pub text: String,
    pub quotas: Vec<QuotaView>,
    pub caps: Caps,
    pub upgrade: Option<OfferView>,
    pub meter: MeterView,
}

/// What `<spendgate-meter>` draws, in the user's language.
#[derive(Clone, Debug, Serialize)]
pub struct MeterView {
    pub language: &'static str,
    /// The tightest quota comes first.
    pub bars: Vec<Bar>,
    /// The browser fills in `{time}`, since it alone knows the viewer's zone.
    pub resets: String,
    pub upgrade: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Bar {
    pub text: String,
    #[serde(flatten)]
    pub quota: QuotaView,
}

/// A request limit, as the `RateLimit` headers describe it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub name: &'static str,
    pub limit: u64,
    pub remaining: u64,
    /// Absent for a month, whose length varies.
    pub length_seconds: Option<u64>,
    pub refill_seconds: u64,
}

impl Situation<'_> {
    pub fn standing(&self, user: UserId, voice: &Voice) -> Standing {
        let (obstacle, limits) = (self.obstacle(), &self.terms.limits);
        let mut quotas = self.nearest_quotas();
        let in_order = quotas.iter().map(|(_, view)| view.clone()).collect();
        quotas.sort_by(|(_, a), (_, b)| a.compare_shares_left(b));
        let tightest = quotas.first();
        let offer = self
            .offer(tightest.map(|(quota, _)| *quota), tightest.and_then(|(_, view)| view.feature.as_ref()));
        let (text, upgrade) =
            (voice.remaining(tightest.map(|(_, view)| view)), offer.map(|offer| voice.offer(&offer)));
        let meter = MeterView {
            language: voice.language,
            bars: quotas
                .into_iter()
                .map(|(_, quota)| Bar { text: voice.remaining(Some(&quota)), quota })
                .collect(),
            resets: voice.say("meter-resets", &[("time", "{time}")]),
            upgrade: upgrade.as_ref().map(|offer| voice.say("meter-upgrade", &[("plan", &offer.title)])),
        };
        Standing {
            user,
            plan: PlanView { id: self.terms.plan_id.clone(), title: self.terms.plan.title.clone() },
            available: obstacle.is_none(),
            notice: obstacle.map(|refusal| voice.refusal(&refusal, self.now)),
            text,
            quotas: in_order,
            caps: Caps { max_input_chars: limits.input_cap(), max_output_tokens: limits.output_cap() },
            upgrade,
            meter,
        }
    }

    /// Where the plan and the feature limit the same thing, only the one that will run out first.
    fn nearest_quotas(&self) -> Vec<(Quota, QuotaView)> {
        let mut all: Vec<_> =
            self.layers().flat_map(|layer| layer.limits.quotas().map(move |quota| (layer, quota))).collect();
        all.sort_by_key(|(layer, quota)| {
            let left = quota.limit.saturating_sub(layer.meter[quota.period].used(quota.metric));
            (quota.metric != Metric::Requests, quota.period, quota.metric, left, layer.feature.is_none())
        });
        all.dedup_by_key(|(_, quota)| (quota.metric, quota.period));
        all.into_iter().map(|(layer, quota)| (quota, self.view(layer, quota))).collect()
    }

    pub(crate) fn view(&self, layer: Layer, quota: Quota) -> QuotaView {
        QuotaView {
            feature: layer.feature.cloned(),
            noun: self.noun(layer.feature),
            ..QuotaView::new(quota, &layer.meter[quota.period])
        }
    }

    fn noun(&self, feature: Option<&Slug>) -> Option<Box<str>> {
        Some(self.config.features.get(feature?)?.title.as_str())
            .filter(|title| !title.is_empty())
            .map(Box::from)
    }

    /// The quota with the smallest share left.
    pub fn tightest_quota(&self) -> Option<Quota> {
        self.nearest_quotas()
            .into_iter()
            .min_by(|(_, a), (_, b)| a.compare_shares_left(b))
            .map(|(quota, _)| quota)
    }

    /// The next plan, described by its own figure for the quota at hand.
    pub(crate) fn offer(&self, at_hand: Option<Quota>, feature: Option<&Slug>) -> Option<Offer> {
        let upgrade = self.terms.plan.upgrade.as_ref()?;
        let next = self.config.plans.get(&upgrade.plan)?;
        let at_hand = at_hand.or_else(|| next.limits.quotas().next());
        let both = feature
            .and_then(|id| next.features.get(id))
            .into_iter()
            .flat_map(|terms| terms.limits.quotas())
            .chain(next.limits.quotas());
        let same = both
            .filter(|quota| at_hand.is_some_and(|now| quota.field() == now.field()))
            .min_by_key(|quota| quota.limit);
        Some(Offer {
            title: next.title.clone(),
            url: upgrade.url.clone(),
            at_hand,
            next: same,
            noun: self.noun(feature),
        })
    }

    /// The request limits, counting the call that was just `admitted`, if any.
    pub fn windows(&self, admitted: Option<&Reservation>) -> Vec<Window> {
        let mut windows: Vec<Window> = Vec::with_capacity(3);
        for layer in self.layers() {
            let (bucket, taken) = match admitted {
                Some(call) if layer.feature.is_none() => (call.bucket, call.takes_request),
                Some(call) if call.takes_feature_request => (call.feature_bucket, true),
                _ => (layer.bucket, false),
            };
            let minute = layer.limits.rate().map(|limit| Window {
                name: "minute",
                limit,
                remaining: bucket.remaining(limit, self.now),
                length_seconds: Some(60),
                refill_seconds: self.now.seconds_until(bucket.refills_at(limit, self.now)),
            });
            let longer =
                layer.limits.quotas().filter(|quota| quota.metric == Metric::Requests).map(|quota| Window {
                    name: quota.period.as_str(),
                    limit: quota.limit,
                    remaining: quota
                        .limit
                        .saturating_sub(layer.meter[quota.period].requests + u64::from(taken)),
                    length_seconds: (quota.period == Period::Day).then_some(86_400),
                    refill_seconds: self.now.seconds_until(layer.meter[quota.period].ends_at),
                });
            for window in minute.into_iter().chain(longer) {
                match windows.iter_mut().find(|other| other.name == window.name) {
                    Some(other) if window.remaining < other.remaining => *other = window,
                    Some(_) => {}
                    None => windows.push(window),
                }
            }
        }
        windows
    }
}
