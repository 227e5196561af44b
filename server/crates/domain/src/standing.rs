//! What an end user is told about their own limits.

use serde::Serialize;

use crate::{
    admission::{Permit, Purpose, Situation},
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct QuotaView {
    pub metric: Measure,
    pub period: Period,
    pub limit: u64,
    pub used: u64,
    pub remaining: u64,
    pub resets_at: Timestamp,
}

impl QuotaView {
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
        Self { metric, period: quota.period, limit, used, remaining, resets_at: counter.ends_at }
    }
}

/// What the next plan has in place of the quota at hand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub title: String,
    pub url: Option<String>,
    pub at_hand: Option<Quota>,
    pub next: Option<Quota>,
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
        let (tightest, obstacle, limits) = (self.tightest_quota(), self.obstacle(), &self.terms.limits);
        let upgrade = self.offer(tightest).map(|offer| voice.offer(&offer));
        let quotas = tightest.into_iter().chain(limits.quotas().filter(|quota| Some(*quota) != tightest));
        let bar = |quota| Bar { text: voice.remaining(Some(quota)), quota };
        let meter = MeterView {
            language: voice.language,
            bars: quotas.map(|quota| bar(self.view(quota))).collect(),
            resets: voice.say("meter-resets", &[("time", "{time}")]),
            upgrade: upgrade.as_ref().map(|offer| voice.say("meter-upgrade", &[("plan", &offer.title)])),
        };
        Standing {
            user,
            plan: PlanView { id: self.terms.plan_id.clone(), title: self.terms.plan.title.clone() },
            available: obstacle.is_none(),
            notice: obstacle.map(|refusal| voice.refusal(&refusal, self.now)),
            text: voice.remaining(tightest.map(|quota| self.view(quota))),
            quotas: limits.quotas().map(|quota| self.view(quota)).collect(),
            caps: Caps { max_input_chars: limits.input_cap(), max_output_tokens: limits.output_cap() },
            upgrade,
            meter,
        }
    }

    pub fn view(&self, quota: Quota) -> QuotaView {
        QuotaView::new(quota, &self.own[quota.period])
    }

    /// The quota with the smallest share left.
    pub fn tightest_quota(&self) -> Option<Quota> {
        let left = |quota: &Quota| u128::from(self.view(*quota).remaining);
        let whole = |quota: &Quota| u128::from(self.view(*quota).limit.max(1));
        self.terms.limits.quotas().min_by(|a, b| (left(a) * whole(b)).cmp(&(left(b) * whole(a))))
    }

    /// The next plan, described by its own figure for the quota at hand.
    pub(crate) fn offer(&self, at_hand: Option<Quota>) -> Option<Offer> {
        let upgrade = self.terms.plan.upgrade.as_ref()?;
        let next = self.config.plans.get(&upgrade.plan)?;
        let at_hand = at_hand.or_else(|| next.limits.quotas().next());
        let same = next.limits.quotas().find(|quota| at_hand.is_some_and(|now| quota.field() == now.field()));
        Some(Offer { title: next.title.clone(), url: upgrade.url.clone(), at_hand, next: same })
    }

    /// The request limits, counting the call that was just `admitted`, if any.
    pub fn windows(&self, admitted: Option<&Permit>) -> Vec<Window> {
        let bucket = admitted.map_or(self.account.bucket, |permit| permit.bucket);
        let minute = self.terms.limits.rate().map(|limit| Window {
            name: "minute",
            limit,
            remaining: bucket.remaining(limit, self.now),
            length_seconds: Some(60),
            refill_seconds: self.now.seconds_until(bucket.refills_at(limit, self.now)),
        });
        let request_quotas = self.terms.limits.quotas().filter(|quota| quota.metric == Metric::Requests);
        let longer = request_quotas.map(|quota| self.view(quota)).map(|view| Window {
            name: view.period.as_str(),
            limit: view.limit,
            remaining: view
                .remaining
                .saturating_sub(admitted.is_some_and(|permit| permit.purpose != Purpose::Count).into()),
            length_seconds: (view.period == Period::Day).then_some(86_400),
            refill_seconds: self.now.seconds_until(view.resets_at),
        });
        minute.into_iter().chain(longer).collect()
    }
}
