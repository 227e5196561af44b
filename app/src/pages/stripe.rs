//! Stripe: the webhook, which price gives which plan, and usage-based billing.

use leptos::{prelude::*, server_fn::ServerFn};
use serde_json::{Value, json};
use spendgate_domain::{
    config::{Stripe, StripeMeter},
    input::Invalid,
    wording::counted,
};
use spendgate_store::stripe::Unmatched;

use crate::{
    action::{Done, Fields, act},
    components::{
        fields::{Editing, Select, Text, choices, shown},
        layout::Content,
        records::user_link,
        widgets::{Card, cells, table},
    },
    islands::{CopyButton, Form, Outcome},
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "save-stripe")]
async fn save_stripe(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let (mut patch, config) = (form.patch(&["user_metadata_key", "grace_days"]), admin.config().await?);
        patch["prices"] = config.stripe.prices.keys().map(|price| (price.clone(), Value::Null)).collect();
        for plan in config.plans.keys() {
            let field = format!("prices.{plan}");
            for price in form.get(&field).split([',', ' ']).filter(|price| !price.is_empty()) {
                let other = std::mem::replace(&mut patch["prices"][price], json!(plan));
                if other.as_str().is_some_and(|other| other != plan.as_str()) {
                    return Err(Invalid::new(field, format!("{price} is under another plan too")).into());
                }
            }
        }
        admin.save_only::<Stripe>(form.edit(), with_secret(patch, &form, "webhook_secret")).await?;
        Ok(Done::saying("Saved. Subscribers' plans follow within moments."))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "save-stripe-meter")]
async fn save_stripe_meter(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        admin
            .save_only::<StripeMeter>(
                form.edit(),
                with_secret(form.patch(&["event_name", "unit"]), &form, "api_key"),
            )
            .await?;
        Ok(Done::saying("The meter is saved."))
    })
    .await
}

/// A blank keeps the one that is stored.
fn with_secret(mut patch: Value, form: &Fields, field: &str) -> Value {
    if let Some(secret) = form.given(field) {
        patch[field] = secret.into();
    }
    patch
}

/// For the overview too, since each is a customer who pays and gets nothing, or is not billed.
pub async fn stripe_warnings(visit: &Visit) -> spendgate_store::Result<AnyView> {
    let (unmatched, backlog) =
        (visit.admin.unmatched_subscriptions().await?.len() as u64, visit.admin.meter_backlog().await?);
    let unmatched = (unmatched > 0)
        .then(|| format!("Stripe has {} that no user or plan matches.", counted(unmatched, "subscription")));
    let failing = backlog.error.map(|error| {
        format!(
            "Usage is not reaching Stripe: {error}. Reports being retried: {}. Given up: {}.",
            backlog.retrying, backlog.given_up
        )
    });
    let see =
        || (visit.asker.path() != links::STRIPE).then(|| view! { <a href=links::STRIPE>"See Stripe"</a> });
    Ok(unmatched
        .into_iter()
        .chain(failing)
        .map(|text| view! { <p class="banner warning">{text} " " {see()}</p> })
        .collect_view()
        .into_any())
}

pub async fn stripe(visit: &Visit) -> spendgate_store::Result<Content> {
    let (saved, meter) =
        (visit.admin.get_only::<Stripe>().await?, visit.admin.get_only::<StripeMeter>().await?);
    let (warnings, unmatched) = (stripe_warnings(visit).await?, visit.admin.unmatched_subscriptions().await?);
    let row = |each: &Unmatched| {
        let user = each.user.as_ref().map_or("None named".into_any(), |user| user_link(user, None));
        let missing = if each.has_plan {
            "Put the user's id in its metadata".into()
        } else {
            format!("Give {} a plan", each.prices.join(" or "))
        };
        cells![each.subscription.clone(), each.customer.clone(), user, missing]
    };
    let columns =
        [("Subscription", "main"), ("Customer", "minor"), ("User", "minor"), ("What to do", "wrap")];
    let unmatched = (!unmatched.is_empty())
        .then(|| table(columns, unmatched.iter().map(row), ""))
        .map(|list| view! { <Card title="Unmatched subscriptions">{list}</Card> });
    let prices = visit.config.plans.iter().map(|(id, plan)| {
        let prices: Vec<_> =
            saved.document.prices.iter().filter(|(_, each)| *each == id).map(|(price, _)| &**price).collect();
        let (name, label, value) =
            (format!("prices.{id}"), format!("Prices that give {}", plan.title), prices.join(", "));
        view! { <Text name label value placeholder="None" /> }
    });
    let (prices, url) = (prices.collect_view(), format!("{}{}", visit.asker.origin(), links::STRIPE_WEBHOOK));
    let stored = |has: Option<bool>, example| {
        if has == Some(true) { "Stored. Leave blank to keep it." } else { example }
    };
    let (secret, key) = (stored(saved.has_secret, "whsec_…"), stored(meter.has_api_key, "rk_live_…"));
    let units = choices([("tokens", "Tokens"), ("requests", "Requests"), ("cents", "Your cost, in cents")]);
    let body = view! {
        {warnings}
        {unmatched}
        <Card title="Subscriptions" intro="In Stripe, send checkout.session.completed and every customer.subscription event to this endpoint.">
            <div class="secret"><code id="endpoint">{url}</code><CopyButton source="endpoint" /></div>
            <Form action=SaveStripe::PATH>
                <Editing id="" revision=saved.revision />
                <div class="fields">
                    <Text name="webhook_secret" label="Signing secret" kind="password" autocomplete="new-password" placeholder=secret />
                    <Text name="user_metadata_key" label="Metadata key with the user's id" value=saved.document.user_metadata_key hint="Otherwise Checkout's client_reference_id is used." required=true />
                    <Text name="grace_days" label="Days of grace when past due" value=saved.document.grace_days.to_string() required=true />
                </div>
                <p class="hint">"Give each plan its prices' ids or lookup keys, separated by commas."</p>
                <div class="fields">{prices}</div>
                <div class="actions"><button class="button primary">"Save subscriptions"</button></div>
            </Form>
        </Card>
        <Card title="Usage-based billing" intro="Optional. Subscribers' settled usage is sent to one of Stripe's billing meters. Estimates are not.">
            <Form action=SaveStripeMeter::PATH>
                <Editing id="" revision=meter.revision />
                <div class="fields">
                    <Text name="event_name" label="The meter's event name" value=shown(meter.document.event_name) placeholder="None: nothing is sent" />
                    <Select name="unit" label="What to report" value=meter.document.unit.to_string() choices=units />
                    <Text name="api_key" label="Stripe API key" kind="password" autocomplete="new-password" placeholder=key hint="A restricted key that can write meter events is enough." />
                </div>
                <div class="actions"><button class="button primary">"Save meter"</button></div>
            </Form>
        </Card>
    };
    Ok(Content::new("Stripe", body))
}
