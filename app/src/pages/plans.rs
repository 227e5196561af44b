//! The plans, side by side.

use leptos::prelude::*;
use spendgate_domain::{forecast::most_one_user_costs, input::Count, limits::bound, period::Period};
use spendgate_store::Result;

use crate::{
    components::{
        layout::Content,
        widgets::{Card, badge, button_link, cells, link, table},
    },
    links,
    visit::Visit,
};

pub async fn plans(visit: &Visit) -> Result<Content> {
    let or_none = |text: Option<String>| text.unwrap_or_else(|| "No limit".into());
    let rows = visit.config.plans.iter().map(|(id, plan)| {
        let name = (
            link(links::to(links::PLAN, id.as_str()), &plan.title),
            (*id == visit.config.settings.default_plan).then(|| badge("info", "Default")),
            plan.paid.then(|| badge("good", "Paid")),
            plan.watch_only.then(|| badge("warning", "Watch-only")),
        );
        let limits = &plan.limits;
        let count = |limit| or_none(bound(limit).map(|count: Count| count.to_string()));
        cells![
            name,
            view! { <code>{id.to_string()}</code> },
            count(limits.requests_per_day),
            or_none(bound(limits.usd_per_day).map(|usd| usd.pretty())),
            count(limits.requests_per_minute),
            count(limits.concurrency),
            most_one_user_costs(plan, &visit.config, Period::Month, visit.now)
                .map_or("No limit".into(), |usd| usd.pretty()),
            plan.price_usd_per_month.map(|usd| usd.pretty()),
            link(links::with(links::PLAN, &[("copy", id.as_str())]), "Copy"),
        ]
    });
    let columns = [
        ("Plan", "wrap"),
        ("Id", "minor"),
        ("Requests a day", "number"),
        ("Dollars a day", "number"),
        ("A minute", "number minor"),
        ("At once", "number minor"),
        ("Most a user costs a month", "number minor"),
        ("Price", "number minor"),
        ("Actions", "controls"),
    ];
    let plans = table(columns, rows, "There are no plans.");
    let intro = "Your backend names a user's plan by its id, in the Spendgate-Plan header. Limits apply to each user separately.";
    Ok(Content::new(
        "Plans",
        view! { <Card title="All plans" aside=button_link(links::PLAN, "New plan") intro>{plans}</Card> },
    ))
}
