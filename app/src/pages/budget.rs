//! The limits on everyone together.

use leptos::{prelude::*, server_fn::ServerFn};
use spendgate_domain::{config::Budget, limits::bound};

use crate::{
    action::{Done, Fields, act},
    components::{
        fields::{Editing, Text, shown},
        layout::Content,
        spend::{Slice, daily_budget, daily_chart, first_day_shown},
        widgets::Card,
    },
    islands::{Form, Outcome},
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "save-budget")]
async fn save_budget(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let patch = form.patch(&["usd_per_day", "usd_per_month", "tokens_per_day", "free_cutoff_percent"]);
        let budget = admin.save_only::<Budget>(form.edit(), patch).await?.document;
        Ok(Done::saying(match bound(budget.usd_per_day).or(bound(budget.usd_per_month)) {
            Some(_) => "The budget is saved, and applies from the next call.",
            None => "The budget is saved. Nothing now limits total spend in dollars.",
        }))
    })
    .await
}

pub async fn budget(visit: &Visit) -> spendgate_store::Result<Content> {
    let saved = visit.admin.get_only::<Budget>().await?;
    let days = visit.admin.daily_spend(first_day_shown(visit)).await?;
    let slices: Vec<_> =
        days.iter().map(|row| Slice { day: row.day, name: "Spend".into(), usd: row.usd }).collect();
    let lines = daily_budget(visit).into_iter().flat_map(|(limit, cut_off)| {
        [Some(("Daily budget", limit)), cut_off.map(|usd| ("Unpaid plans stop", usd))]
    });
    let (chart, budget) = (daily_chart(visit, &slices, lines.flatten().collect()).view(), saved.document);
    let body = view! {
        <Card title="Limits for everyone together" intro="A call is refused if the most that it could cost would pass one of these. A blank sets no limit.">
            <Form action=SaveBudget::PATH>
                <Editing id="" revision=saved.revision />
                <div class="fields">
                    <Text name="usd_per_day" label="Dollars a day" value=shown(budget.usd_per_day) placeholder="No limit" />
                    <Text name="usd_per_month" label="Dollars a month" value=shown(budget.usd_per_month) placeholder="No limit" />
                    <Text name="tokens_per_day" label="Tokens a day" value=shown(budget.tokens_per_day) placeholder="No limit" />
                    <Text name="free_cutoff_percent" label="Stop unpaid plans at this percentage" value=budget.free_cutoff_percent.to_string() hint="The rest is kept for paying users. 100 is no cut-off." required=true />
                </div>
                <div class="actions"><button class="button primary">"Save budget"</button></div>
            </Form>
        </Card>
        <Card title="Daily spend against the budget">{chart}</Card>
    };
    Ok(Content::new("Budget", body))
}
