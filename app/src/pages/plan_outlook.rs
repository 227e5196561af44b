//! What a draft plan could cost and would have done, shown while it is edited.

use leptos::prelude::*;
use serde_json::json;
use spendgate_domain::{
    config::Plan,
    forecast::{most_one_user_costs, quotas_for_margin},
    input::{self, Count},
    limits::bound,
    money::Usd,
    period::Period,
    wording::counted,
};

use super::plan::patch_from;
use crate::{
    action::{Fields, fragment},
    islands::Outcome,
};

#[server(prefix = "/admin/fn", endpoint = "preview-plan")]
pub async fn preview_plan(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    fragment(|admin| async move {
        let mut draft = json!({});
        json_patch::merge(&mut draft, &patch_from(&form));
        draft.as_object_mut().map(|fields| fields.remove("upgrade"));
        let (plan, config, now): (Plan, _, _) = (input::parse(draft)?, admin.config().await?, admin.now());
        plan.limits.check()?;
        let replay = admin.replay(form.given("replay").unwrap_or_default(), plan.limits).await?;
        let margin = form.given("margin").map(|_| form.parsed::<Count>("margin")).transpose()?;

        let price = plan.price_usd_per_month.filter(|price| *price > Usd::ZERO);
        let most = |period| most_one_user_costs(&plan, &config, period, now);
        let loses_money = price.is_some_and(|price| most(Period::Month).is_none_or(|most| most > price));
        let against = price.map_or("with no price set".into(), |price| format!("against a price of {}", price.pretty()));
        let budgets = [(Period::Day, config.budget.usd_per_day, "daily"), (Period::Month, config.budget.usd_per_month, "monthly")];
        let warning = budgets.into_iter().find_map(|(period, budget, each)| {
            let budget = bound(budget).filter(|budget| most(period).is_none_or(|most| most > budget.scaled(1, 4)))?;
            Some(format!("One user could take over a quarter of the {each} budget of {}.", budget.pretty()))
        });
        let suggestion = price.zip(margin).map(|(price, margin)| {
            let (month, day) = quotas_for_margin(price, margin.0);
            let text = format!("For a {margin}% margin on every user: {} a month and {} a day. ", month.pretty(), day.pretty());
            view! { <p>{text}<button type="button" class="link" data-fill=format!("limits.usd_per_month={month} limits.usd_per_day={day}")>"Use these"</button></p> }
        });
        let usual = replay.suggestion(&plan, &config, now);
        let usual = bound(usual.requests_per_day).zip(bound(usual.usd_per_day)).filter(|_| plan.watch_only).map(|(requests, usd)| {
            let text = format!("95 users in 100 would have had room to spare with {} and {} a day. ", counted(requests.0, "request"), usd.pretty());
            view! { <p>{text}<button type="button" class="link" data-fill=format!("limits.requests_per_day={} limits.usd_per_day={usd}", requests.0)>"Use these limits"</button></p> }
        });
        let replayed = match (replay.users(), replay.users_stopped()) {
            (0, _) => "Nobody has used this plan in the last 30 days, so there is nothing to replay.".into(),
            (users, 0) => format!("Over the last 30 days, these quotas would have stopped none of {}.", counted(users, "user")),
            (users, stopped) => format!(
                "Over the last 30 days, these quotas would have stopped {} of {} and saved {} of {}.",
                counted(stopped, "user"), Count(users), replay.saved.pretty(), replay.spent.pretty()
            ),
        };
        Ok(view! {
            <div>
                <p class="hint">"The most that one user can cost in a month"</p>
                <p class="figure" class:alarming=loses_money><strong>{most(Period::Month).map_or("No limit".into(), Usd::pretty)}</strong> " " {against}</p>
            </div>
            {warning.map(|warning| view! { <p class="banner warning">{warning}</p> })}
            <p>{replayed}</p>
            {usual}
            {suggestion}
        }
        .into_any())
    })
    .await
}
