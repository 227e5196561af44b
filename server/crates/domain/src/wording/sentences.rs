//! Which message says what, and with which figures.

use super::Voice;
use crate::{
    config::Api,
    input::Invalid,
    limits::{Metric, Quota},
    period::{Period, Timestamp},
    refusal::{Objection, Refusal},
    standing::{Measure, Offer, OfferView, QuotaView},
};

impl Voice {
    /// Such as "12 of 50 left today".
    pub fn remaining(&self, view: Option<&QuotaView>) -> String {
        let Some(view) = view else { return self.say("meter-unlimited", &[]) };
        let (left, limit, when) =
            (self.number(view.remaining), self.number(view.limit), self.this(view.period));
        let noun = view.noun.as_deref().filter(|_| view.metric == Measure::Requests);
        let id = format!("meter-{}", noun.map_or(view.metric.as_str(), |_| "feature"));
        self.say(
            &id,
            &[("left", &left), ("limit", &limit), ("when", &when), ("feature", noun.unwrap_or_default())],
        )
    }

    pub fn offer(&self, offer: &Offer) -> OfferView {
        let text = offer.at_hand.map_or_else(
            || self.say("gives-more", &[]),
            |now| self.gives(now, offer.next, offer.noun.as_deref()),
        );
        OfferView { title: offer.title.clone(), text, url: offer.url.clone() }
    }

    /// What the next plan has in place of the quota `now`, such as "500 requests a day".
    fn gives(&self, now: Quota, next: Option<Quota>, noun: Option<&str>) -> String {
        let say = |id: &str, values: &[_]| self.say(&format!("gives-{id}-{}", now.period), values);
        match (now.metric, next) {
            (metric, None) => say(&format!("unlimited-{metric}"), &[]),
            (Metric::Usd, Some(next)) => match next.limit.checked_div(now.limit) {
                Some(times @ 2..) => say("times", &[("times", &*self.number(times))]),
                _ if next.limit > now.limit => say("larger", &[]),
                _ => say("own", &[]),
            },
            (metric, Some(next)) => {
                say("amount", &[("amount", &*self.amount(next.limit, metric.as_str(), noun))])
            }
        }
    }

    pub fn refusal(&self, refusal: &Refusal, now: Timestamp) -> String {
        let plain = |id| self.say(id, &[]);
        let wait = |until: &Timestamp| self.span(now.seconds_until(*until));
        match refusal {
            Refusal::NoCredential => plain("signed-out"),
            Refusal::Expired => plain("sign-in-expired"),
            Refusal::Unverified => plain("visitor-unverified"),
            Refusal::NoUser => plain("no-user"),
            Refusal::Blocked => plain("blocked"),
            Refusal::WrongScope => plain("wrong-scope"),
            Refusal::ServiceKeyOnly => plain("service-key-only"),
            Refusal::VisitorsOff => plain("visitors-off"),
            Refusal::HeaderNotAllowed(header) => self.say("header-not-allowed", &[("header", header)]),
            Refusal::Invalid(Invalid { field, problem }) => {
                self.say("invalid", &[("field", field), ("problem", problem)])
            }
            Refusal::ModelNotAllowed(model) => self.say("model-not-allowed", &[("model", model)]),
            Refusal::ModelSuspended(model) => self.say("model-suspended", &[("model", model)]),
            Refusal::WrongRoute { model, api } => {
                let route = match api {
                    Some(Api::OpenAi) => "/v1/chat/completions, /v1/responses",
                    Some(Api::Anthropic) => "/v1/messages",
                    Some(Api::Gemini) => ":generateContent",
                    None => "/v1/embeddings",
                };
                self.say("wrong-route", &[("model", model), ("route", route)])
            }
            Refusal::FieldNotAllowed { field, objection } => {
                let (id, name) = match objection {
                    Objection::NotInExtraFields(name) => ("field-unbounded", name.as_str()),
                    Objection::NotInPlan(kind) => ("field-not-in-plan", kind.as_str()),
                    Objection::SharedData => ("field-shared", ""),
                    Objection::NotTheirId => ("field-not-theirs", ""),
                };
                self.say(id, &[("field", field), ("name", name)])
            }
            Refusal::InputTooLong { limit, chars } => {
                let excess = self.counted(chars.saturating_sub(*limit), "characters");
                let (length, limit) = (self.number(*chars), self.number(*limit));
                self.say("input-too-long", &[("excess", &excess), ("length", &length), ("limit", &limit)])
            }
            Refusal::BodyTooLarge { limit, bytes } => {
                let excess = self.counted(bytes.unwrap_or(0).saturating_sub(*limit), "bytes");
                let id = if bytes.is_some() { "body-too-large-by" } else { "body-too-large" };
                self.say(id, &[("excess", &excess), ("limit", &self.number(limit / 1_000_000))])
            }
            Refusal::Paused { feature: Some(_), .. } => plain("feature-paused"),
            Refusal::Paused { paid_plans_open, .. } => {
                plain(if *paid_plans_open { "paused-free" } else { "paused" })
            }
            Refusal::BudgetExhausted { quota, cut_off, resets_at } => {
                let id = if *cut_off { "budget-free-cutoff" } else { "budget-exhausted" };
                self.say(id, &[("when", &self.this(quota.period)), ("wait", &wait(resets_at))])
            }
            Refusal::QuotaExceeded { view, upgrade, .. } => {
                let id = if view.remaining == 0 { "quota-used-up" } else { "quota-too-big" };
                let (amount, when, wait) = (self.used(view), self.this(view.period), wait(&view.resets_at));
                self.say(id, &[("amount", &amount), ("when", &when), ("wait", &wait)])
                    + &self.pitch(upgrade.as_deref())
            }
            Refusal::NotIncluded { upgrade, feature, .. } => {
                plain(if feature.is_some() { "feature-not-included" } else { "not-included" })
                    + &self.pitch(upgrade.as_deref())
            }
            Refusal::RateLimited { .. } => {
                let wait = self.counted(refusal.retry_after_seconds(now).unwrap_or(1), "seconds");
                self.say("too-fast", &[("wait", &wait)])
            }
            Refusal::TooManyRunning { limit, .. } => {
                self.say("too-many-running", &[("limit", &self.counted(*limit, "requests"))])
            }
            Refusal::TooManyWaiting => plain("too-many-waiting"),
            Refusal::UsagePending => plain("usage-pending"),
            Refusal::Unavailable => plain("unavailable"),
        }
    }

    /// A wait in its largest useful unit, rounded up.
    pub fn span(&self, seconds: u64) -> String {
        match seconds {
            0..60 => self.counted(seconds, "seconds"),
            60..5400 => self.counted(seconds.div_ceil(60), "minutes"),
            5400..172_800 => self.counted(seconds.div_ceil(3600), "hours"),
            _ => self.counted(seconds.div_ceil(86_400), "days"),
        }
    }

    /// A made-up value for one of a message's variables.
    pub fn example(&self, id: &str, variable: &str) -> String {
        match (id, variable) {
            ("too-fast", _) => self.span(6),
            ("too-many-running", _) => self.counted(2, "requests"),
            ("input-too-long", "limit") => self.number(40_000),
            (_, "length") => self.number(41_200),
            (_, "excess") => self.counted(1200, "characters"),
            (_, "left") => self.number(12),
            (_, "limit") => self.number(50),
            (_, "when") => self.this(Period::Day),
            (_, "wait") => self.span(5 * 3600),
            ("quota-too-big", _) => self.say("used-allowance", &[("used", "96")]),
            (_, "amount") => {
                self.say("used-count", &[("used", "50"), ("limit", &self.counted(50, "requests"))])
            }
            (_, "gives") => self.say("gives-amount-day", &[("amount", &self.counted(500, "requests"))]),
            (_, "feature") => "summaries".into(),
            (_, "time") => "00:00".into(),
            (_, "plan") => "Pro".into(),
            _ => "gpt-4o".into(),
        }
    }

    fn used(&self, view: &QuotaView) -> String {
        let used = self.number(view.used);
        match view.metric {
            Measure::Allowance => self.say("used-allowance", &[("used", &used)]),
            metric => self.say(
                "used-count",
                &[
                    ("used", &used),
                    ("limit", &self.amount(view.limit, metric.as_str(), view.noun.as_deref())),
                ],
            ),
        }
    }

    /// A feature's requests go by its title.
    fn amount(&self, count: u64, metric: &str, noun: Option<&str>) -> String {
        let named = noun.filter(|_| metric == Metric::Requests.as_str());
        named.map_or_else(|| self.counted(count, metric), |noun| format!("{} {noun}", self.number(count)))
    }

    fn pitch(&self, offer: Option<&Offer>) -> String {
        let Some(OfferView { title, text, .. }) = offer.map(|offer| self.offer(offer)) else {
            return String::new();
        };
        format!(" {}", self.say("upgrade-pitch", &[("plan", &title), ("gives", &text)]))
    }

    fn this(&self, period: Period) -> String {
        self.say(&format!("this-{period}"), &[])
    }
}
