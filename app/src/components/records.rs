//! How users, calls and refusals appear in lists.

use leptos::{prelude::*, server_fn::ServerFn};
use spendgate_domain::{
    input::Count, limits::Metric, money::Usd, refusal::Code, settlement::Outcome, standing::QuotaView,
    user::UserId, wording,
};
use spendgate_store::admin::{
    calls::CallRecord,
    refusals::{Reason, RefusalRecord},
    users::User,
};

use super::{
    fields::{Hidden, Text},
    limits::limit_label,
    widgets::{Dialog, Gauge, badge, cells, table},
};
use crate::{
    action::{Done, Fields, act},
    islands, links,
    visit::Visit,
};

pub fn user_link(id: &UserId, name: Option<&str>) -> AnyView {
    let text = name.unwrap_or(id.as_str()).to_owned();
    view! { <a class="user" href=links::to(links::USER, id.as_str()) title=id.to_string()><bdi>{text}</bdi></a> }.into_any()
}

/// Whether this month's calls have already cost more than the plan's price.
pub fn costs_more_than_they_pay(user: &User) -> bool {
    user.terms.plan.price_usd_per_month.is_some_and(|price| price > Usd::ZERO && user.spend.month.usd > price)
}

pub fn users_table(users: &[User], if_empty: &'static str) -> AnyView {
    let row = |user: &User| {
        let who = (
            user_link(&user.id, user.name.as_deref()),
            user.blocked.then(|| badge("bad", "Blocked")),
            (!user.suspended_models.is_empty()).then(|| badge("warning", "Model suspended")),
            costs_more_than_they_pay(user).then(|| badge("warning", "Costs more than the plan")),
        );
        let quota = user.tightest_quota.map(|quota| {
            let counter = &user.meter[quota.period];
            let text = match quota.metric {
                Metric::Usd => format!("{} left of {}", (Usd::from_nanos(quota.limit) - counter.usd).pretty(), Usd::from_nanos(quota.limit).pretty()),
                _ => wording::Voice::default().remaining(Some(&QuotaView::new(quota, counter))),
            };
            view! { <div class="quota"><Gauge used=counter.used(quota.metric) limit=quota.limit /><span>{text}</span></div> }
        });
        cells![
            who,
            badge("", &user.terms.plan.title),
            quota,
            user.spend.today.usd.pretty(),
            user.spend.month.usd.pretty()
        ]
    };
    let columns = [
        ("User", "main"),
        ("Plan", ""),
        ("Tightest quota", "minor"),
        ("Today", "number"),
        ("Month", "number minor"),
    ];
    table(columns, users.iter().map(row), if_empty)
}

pub fn outcome_words(outcome: Outcome) -> (&'static str, &'static str) {
    match outcome {
        Outcome::Running => ("info", "Running"),
        Outcome::Ok => ("good", "Answered"),
        Outcome::ClientLeft => ("", "Client left"),
        Outcome::ProviderError => ("bad", "Provider error"),
        Outcome::KeyRefused => ("bad", "Key or credit refused"),
        Outcome::NotSent => ("bad", "Not sent"),
        Outcome::Broken => ("bad", "Broke off"),
        Outcome::NoUsage => ("warning", "No usage reported"),
        Outcome::Timeout => ("bad", "Timed out"),
        Outcome::Interrupted => ("warning", "Server stopped"),
        Outcome::Cancelled => ("", "Hold cancelled"),
        Outcome::Expired => ("warning", "Hold expired"),
    }
}

#[server(prefix = "/admin/fn", endpoint = "adjust-call")]
async fn adjust_call(#[server(flatten)] form: Fields) -> Result<islands::Outcome, ServerFnError> {
    act(|admin| async move {
        admin.adjust_call(form.get("id"), form.patch(&["usd", "input_tokens", "output_tokens"])).await?;
        Ok(Done::saying("The charge and its totals are corrected."))
    })
    .await
}

fn estimate(call: &CallRecord) -> AnyView {
    let (id, call) = (call.id.to_string(), call.clone());
    view! {
        <button class="badge warning" popovertarget=id.clone() title="Adjust this estimate">"Estimate"</button>
        <Dialog id=id.clone() title="Correct this estimate" action=AdjustCall::PATH confirm="Adjust">
            <p>"Enter what the provider's own records show for this call."</p>
            <Hidden name="id" value=id />
            <Text name="usd" label="Cost, in dollars" value=call.usd.to_string() required=true />
            <Text name="input_tokens" label="Input tokens" value=call.input_tokens.to_string() />
            <Text name="output_tokens" label="Output tokens" value=call.output_tokens.to_string() />
        </Dialog>
    }
    .into_any()
}

/// On one user's own page there is no need to name them.
pub fn calls_table(visit: &Visit, calls: &[CallRecord], with_user: bool) -> AnyView {
    let row = |call: &CallRecord| {
        let (tone, outcome) = outcome_words(call.outcome);
        let ended = call.outcome != Outcome::Running;
        cells![
            view! { <time title=call.id.to_string()>{visit.time(call.at)}</time> },
            with_user.then(|| user_link(&call.user, None)),
            call.model.clone(),
            call.feature.as_ref().map(ToString::to_string),
            badge(tone, outcome),
            ended.then(|| Count(call.input_tokens).to_string()),
            ended.then(|| Count(call.output_tokens).to_string()),
            (call.estimated.then(|| estimate(call)), if ended { call.usd.pretty() } else { "…".into() }),
        ]
    };
    let columns = [
        ("Time", "wrap"),
        ("User", if with_user { "main" } else { "absent" }),
        ("Model", "minor"),
        ("Feature", if calls.iter().any(|call| call.feature.is_some()) { "minor" } else { "absent" }),
        ("Outcome", if with_user { "minor" } else { "" }),
        ("Tokens in", "number minor"),
        ("Tokens out", "number minor"),
        ("Cost", "number"),
    ];
    table(columns, calls.iter().map(row), "There are no calls to show.")
}

pub fn reason_words(reason: &Reason) -> String {
    match &reason.feature {
        Some(feature) if reason.code == Code::Paused => format!("Switch of {feature}"),
        Some(feature) => format!("{} ({feature})", limit_words(reason)),
        None => limit_words(reason),
    }
}

fn limit_words(reason: &Reason) -> String {
    let limit = reason.limit.as_deref().unwrap_or_default();
    let label = limit_label(limit).unwrap_or_default().to_lowercase();
    match reason.code {
        Code::QuotaExceeded => format!("Quota: {label}"),
        Code::BudgetExhausted if limit == "free_cutoff_percent" => "Cut-off for unpaid plans".into(),
        Code::BudgetExhausted => format!("Budget: {label}"),
        Code::Forbidden if limit == "blocked" => "User is blocked".into(),
        Code::Forbidden if limit == "scope" => "Token may only read usage".into(),
        Code::Forbidden => "Header not allowed".into(),
        Code::Unauthenticated => "Not signed in".into(),
        Code::InvalidRequest => "Malformed request".into(),
        Code::ModelNotAllowed if limit == "suspended_models" => "Model suspended".into(),
        Code::ModelNotAllowed => "Model not allowed".into(),
        Code::FieldNotAllowed => "Field not allowed".into(),
        Code::InputTooLarge => "Input too large".into(),
        Code::Paused => "Kill switch".into(),
        Code::RateLimited => "Too fast".into(),
        Code::TooManyConcurrent => "Too many at once".into(),
        Code::UsagePending => "Held by running calls".into(),
        Code::Unavailable => "Server overloaded".into(),
    }
}

pub fn refusals_table(visit: &Visit, refusals: &[RefusalRecord], with_user: bool) -> AnyView {
    let row = |refusal: &RefusalRecord| {
        let who = (user_link(&refusal.user, None), refusal.paid.then(|| badge("warning", "Paying")));
        let minute = visit.zone().local(refusal.at).format("%-d %b, %H:%M").to_string();
        cells![minute, who, reason_words(&refusal.reason), Count(refusal.reason.count).to_string()]
    };
    let columns = [
        ("Minute", "wrap"),
        ("User", if with_user { "main" } else { "absent" }),
        ("Why", "wrap"),
        ("Calls", "number"),
    ];
    table(columns, refusals.iter().map(row), "No call has been refused.")
}
