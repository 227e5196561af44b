//! Settings for the whole deployment.

use leptos::{prelude::*, server_fn::ServerFn};
use spendgate_domain::{config::Settings, period::Zone};

use spendgate_store::admin::keys::Holder;

use super::team::{operators, own_account};
use crate::{
    action::{Done, Fields, act},
    components::{
        fields::{Editing, Select, Text, choices, shown},
        keys::keys,
        layout::Content,
        widgets::Card,
    },
    islands::{Form, Outcome},
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "save-settings")]
async fn save_settings(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let patch = form.patch(&[
            "default_plan",
            "timezone",
            "refusal_status",
            "retention_days",
            "allowed_origins",
            "trusted_proxies",
        ]);
        admin.save_only::<Settings>(form.edit(), patch).await?;
        Ok(Done::saying("The settings are saved."))
    })
    .await
}

pub async fn settings(visit: &Visit) -> spendgate_store::Result<Content> {
    let saved = visit.admin.get_only::<Settings>().await?;
    let (settings, plans) = (saved.document, visit.plan_choices());
    let (operators, tokens) = (operators(visit).await?, keys(visit, Holder::Admin).await?);
    let body = view! {
        <Card title="General">
            <Form action=SaveSettings::PATH>
                <Editing id="" revision=saved.revision />
                <div class="fields">
                    <Select name="default_plan" label="Plan for new users" value=settings.default_plan.to_string() choices=plans />
                    <Text name="timezone" label="Time zone" value=settings.timezone.to_string() suggestions="zones" hint="Days and months end at midnight here. One that has already begun keeps its end." required=true />
                    <Select name="refusal_status" label="Status when a quota, the budget or the switch refuses" value=shown(settings.refusal_status) choices=choices([("402", "402")]) blank="429 or 503" hint="Choose 402 for the Vercel AI SDK, which retries the others." />
                    <Text name="retention_days" label="Days to keep each call and refusal" value=settings.retention_days.to_string() hint="Daily and monthly totals are kept for good." required=true />
                    <Text name="allowed_origins" label="Origins that may call from a browser" value=settings.allowed_origins.join(", ") placeholder="https://app.example.com" hint="Separated by commas." />
                    <Text name="trusted_proxies" label="Proxies in front of Spendgate" value=settings.trusted_proxies.join(", ") placeholder="10.0.0.0/8" hint="Only these are believed about a visitor's address." />
                </div>
                <div class="actions"><button class="button primary">"Save settings"</button></div>
            </Form>
            {zone_names()}
        </Card>
        {operators}
        <Card title="Admin tokens" intro="For scripts and monitoring, through the admin API at /admin/api/v1.">{tokens}</Card>
        {own_account()}
    };
    Ok(Content::new("Settings", body))
}

pub fn zone_names() -> AnyView {
    view! { <datalist id="zones">{Zone::names().map(|name| view! { <option value=name></option> }).collect_view()}</datalist> }.into_any()
}
