//! The limits on everyone together.

use leptos::{prelude::*, server_fn::ServerFn};
use spendgate_domain::{config::Budget, limits::bound};

use spendgate_store::spans::Span;

use crate::{
    action::{Done, Fields, act},
    components::{
        fields::{Editing, Text, shown},
        layout::Content,
        spend::{chart, daily_budget, first_shown, named},
        widgets::Card,
    },
    islands::{Form, Outcome},
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "save-budget")]
async fn save_budget(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let patch = form.patch(&[
            "usd_per_day",
            "usd_per_month",
            "tokens_per_day",
            "free_cutoff_percent",
            "alert_percents",
        ]);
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
    let slices =
        named(&visit.admin.spend_by(Span::Day, first_shown(visit, Span::Day)).await?, |_| "Spend".into());
    let (mut chart, budget) = (chart(visit, Span::Day, &slices, Vec::new()), saved.document);
    if let Some((limit, cut_off)) = daily_budget(visit) {
        chart.limits.push(("Daily budget".into(), limit));
        chart.limits.extend(cut_off.map(|usd| ("Unpaid plans stop".into(), usd)));
        chart.marks = budget
            .alert_percents
            .iter()
            // These would be drawn over the budget's own lines.
            .filter(|percent| percent.0 != 100 && **percent != budget.free_cutoff_percent)
            .map(|percent| (format!("Alert at {percent}%"), limit.scaled(percent.0, 100)))
            .collect();
    }
    let (chart, thresholds) =
        (chart.view(), budget.alert_percents.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "));
    let body = view! {
        <div class="columns top">
            <Card title="Daily spend against the budget">{chart}</Card>
            <Card title="Limits for everyone together" intro="A call is refused if the most that it could cost would pass one of these.">
                <Form action=SaveBudget::PATH>
                    <Editing id="" revision=saved.revision />
                    <Text name="usd_per_day" label="Dollars a day" value=shown(budget.usd_per_day) placeholder="No limit" />
                    <Text name="usd_per_month" label="Dollars a month" value=shown(budget.usd_per_month) placeholder="No limit" />
                    <Text name="tokens_per_day" label="Tokens a day" value=shown(budget.tokens_per_day) placeholder="No limit" />
                    <Text name="free_cutoff_percent" label="Stop unpaid plans at this percentage" value=budget.free_cutoff_percent.to_string() hint="The rest is kept for paying users. 100 is no cut-off." required=true />
                    <Text name="alert_percents" label="Alert at these percentages" value=thresholds placeholder="None" />
                    <div class="actions"><button class="button primary">"Save budget"</button></div>
                </Form>
            </Card>
        </div>
    };
    Ok(Content::new("Budget", body))
}
