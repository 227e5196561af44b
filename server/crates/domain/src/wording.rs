//! Every sentence that an end user may be shown.

use crate::{
    config::Api,
    input::{Count, Invalid},
    limits::{Metric, Quota},
    period::{Period, Timestamp},
    refusal::{Objection, Refusal},
    standing::{Measure, Offer, QuotaView},
};

pub const HIGHER_LIMITS: &str = "higher limits";

/// Such as "12 of 50 left today".
pub fn remaining(view: Option<QuotaView>) -> String {
    let Some(view) = view else { return "No daily or monthly limit".into() };
    let (left, limit, when) = (Count(view.remaining), Count(view.limit), this(view.period));
    match view.metric {
        Measure::Requests => format!("{left} of {limit} left {when}"),
        Measure::Tokens => format!("{left} of {limit} tokens left {when}"),
        Measure::Allowance => format!("{left}% of your allowance left {when}"),
    }
}

/// What the next plan has in place of the quota `now`, such as "500 requests a day".
pub fn gives(now: Quota, next: Option<Quota>) -> String {
    let (period, each) = (now.period, if now.period == Period::Day { "daily" } else { "monthly" });
    match (now.metric, next) {
        (Metric::Usd, None) => format!("no {each} allowance limit"),
        (metric, None) => format!("no {each} limit on {metric}"),
        (Metric::Usd, Some(next)) => match next.limit.checked_div(now.limit) {
            Some(times @ 2..) => format!("{} times the {each} allowance", Count(times)),
            _ if next.limit > now.limit => format!("a larger {each} allowance"),
            _ => format!("its own {each} allowance"),
        },
        (Metric::Requests, Some(next)) => format!("{} a {period}", counted(next.limit, "request")),
        (Metric::Tokens, Some(next)) => format!("{} a {period}", counted(next.limit, "token")),
    }
}

pub fn refusal(refusal: &Refusal, now: Timestamp) -> String {
    let wait = |until: &Timestamp| span(now.seconds_until(*until));
    match refusal {
        Refusal::NoCredential => "Please sign in to use AI features. The request had no valid key.".into(),
        Refusal::NoUser => "A service key must name the signed-in user in the Spendgate-User header.".into(),
        Refusal::Blocked => "AI features are turned off for your account. Please contact support.".into(),
        Refusal::HeaderNotAllowed(header) => format!("Only a service key may send the {header} header."),
        Refusal::Invalid(Invalid { field, problem }) => {
            format!("The request is not valid: {field} {problem}.")
        }
        Refusal::ModelNotAllowed(model) => format!("The model {model} is not available on your plan."),
        Refusal::ModelSuspended(model) => {
            format!(
                "The model {model} is on hold for your account until support has looked at a recent request."
            )
        }
        Refusal::WrongRoute { model, api } => format!(
            "The model {model} can be called only through {}.",
            match api {
                Some(Api::OpenAi) => "OpenAI's routes, such as /v1/chat/completions",
                Some(Api::Anthropic) => "Anthropic's route, /v1/messages",
                Some(Api::Gemini) => "Gemini's route, :generateContent",
                None => "/v1/embeddings",
            }
        ),
        Refusal::FieldNotAllowed { field, objection } => match objection {
            Objection::NotInExtraFields(name) => format!(
                "{field} is not allowed, because its cost has no known bound. \
                 The operator can allow it by adding {name} to the provider's extra_fields."
            ),
            Objection::NotInPlan(kind) => format!(
                "Your plan does not allow {field}. The operator can allow it by adding {kind} to the plan's inputs."
            ),
            Objection::SharedData => {
                format!(
                    "{field} is not allowed, because it could reach other users' data. Send the content itself."
                )
            }
            Objection::NotTheirId => format!(
                "{field} is not an id that this user was given. To send earlier turns in full instead, set \
                 store: false (in the AI SDK, providerOptions.openai.store)."
            ),
        },
        Refusal::InputTooLong { limit, chars } => format!(
            "Your message is too long by {}: it has {}, and your plan allows {}.",
            counted(chars.saturating_sub(*limit), "character"),
            Count(*chars),
            Count(*limit),
        ),
        Refusal::BodyTooLarge { limit, bytes } => {
            let excess = bytes.map(|bytes| format!(" by {}", counted(bytes.saturating_sub(*limit), "byte")));
            format!(
                "The request is too large{}: the limit is {} MB.",
                excess.unwrap_or_default(),
                limit / 1_000_000
            )
        }
        Refusal::Paused { paid_plans_open: false } => {
            "AI features are paused for now. Please try again later.".into()
        }
        Refusal::Paused { paid_plans_open: true } => {
            "AI features are paused on free plans for now. Please try again later.".into()
        }
        Refusal::BudgetExhausted { quota, cut_off, resets_at } => format!(
            "AI features have reached their capacity{} for {}. Please try again in {}.",
            if *cut_off { " on free plans" } else { "" },
            this(quota.period),
            wait(resets_at),
        ),
        Refusal::QuotaExceeded { view, upgrade, .. } => {
            format!(
                "{} Your quota resets in {}.{}",
                used_up(view),
                wait(&view.resets_at),
                pitch(upgrade.as_deref())
            )
        }
        Refusal::NotIncluded { upgrade, .. } => {
            format!("Your plan does not include AI features.{}", pitch(upgrade.as_deref()))
        }
        Refusal::RateLimited { .. } => format!(
            "You are sending requests too quickly. Please try again in {}.",
            counted(refusal.retry_after_seconds(now).unwrap_or(1), "second"),
        ),
        Refusal::TooManyRunning { limit } => {
            format!("You can run {} at a time. Please wait for one to finish.", counted(*limit, "request"))
        }
        Refusal::TooManyWaiting => "You have too many requests waiting. Please try again in a moment.".into(),
        Refusal::UsagePending => "Other requests are still running. Please try again in a moment.".into(),
        Refusal::Unavailable => "AI features are briefly unavailable. Please try again in a moment.".into(),
    }
}

fn used_up(view: &QuotaView) -> String {
    let (used, when) = (Count(view.used), this(view.period));
    let amount = match view.metric {
        Measure::Requests => format!("{used} of your {}", counted(view.limit, "request")),
        Measure::Tokens => format!("{used} of your {}", counted(view.limit, "token")),
        Measure::Allowance => format!("{used}% of your allowance"),
    };
    match view.remaining {
        0 => format!("You have used {amount} {when}."),
        _ => format!("This request is too big for what you have left: you have used {amount} {when}."),
    }
}

fn pitch(offer: Option<&Offer>) -> String {
    offer.map(|offer| format!(" {} includes {}.", offer.title, offer.text)).unwrap_or_default()
}

fn this(period: Period) -> &'static str {
    match period {
        Period::Day => "today",
        Period::Month => "this month",
    }
}

/// Such as "1 request" or "1,200 requests".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", Count(count), if count == 1 { "" } else { "s" })
}

/// A wait in its largest useful unit, rounded up.
pub fn span(seconds: u64) -> String {
    match seconds {
        0..60 => counted(seconds, "second"),
        60..5400 => counted(seconds.div_ceil(60), "minute"),
        5400..172_800 => counted(seconds.div_ceil(3600), "hour"),
        _ => counted(seconds.div_ceil(86_400), "day"),
    }
}
