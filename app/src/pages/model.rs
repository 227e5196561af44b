//! The model editor.

use leptos::{prelude::*, server_fn::ServerFn};
use spendgate_domain::{
    config::{Document, Model},
    input::Count,
    money::Usd,
    price::KINDS,
};

use crate::{
    action::{Done, Fields, act},
    components::{
        editor::Editor,
        fields::{Select, Text, shown},
        layout::Content,
        widgets::Card,
    },
    islands::Outcome,
    links,
    visit::Visit,
};

/// Each rate's label, and what applies when nobody sets it.
const RATES: [(&str, &str); KINDS] = [
    ("Input price", "From the catalogue"),
    ("Output price", "From the catalogue"),
    ("Cache read price", "Same as input"),
    ("Cache write price", "The usual multiple of input"),
    ("Long cache write price", "The usual multiple of input"),
    ("Audio input price", "Same as input"),
    ("Cached audio price", "Same as audio input"),
    ("Audio output price", "Same as output"),
];

/// In full, since prices often have fractions of a cent.
pub fn price(usd: Option<Usd>) -> String {
    let usd = usd.unwrap_or_default();
    if usd.nanos().is_multiple_of(10_000_000) { usd.pretty() } else { format!("${usd}") }
}

#[server(prefix = "/admin/fn", endpoint = "save-model")]
async fn save_model(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let fields =
            ["provider", "upstream_model", "max_image_tokens", "max_reasoning_tokens", "context_tokens"];
        let mut patch = form.patch(&[&fields[..], &Model::RATE_FIELDS].concat());
        // The form shows only the operator's own figures, so none of them is the catalogue's sent back.
        patch["catalogue"] = serde_json::Value::Null;
        let saved = admin.save::<Model>(form.get("id"), form.edit(), patch).await?;
        let next = if admin.activity().await?.last_call_at.is_none() {
            super::start::step_link("budget")
        } else {
            links::MODELS.into()
        };
        let model = saved.document.into_view(admin.now());
        let [input, output] = [model.input_usd_per_mtok, model.output_usd_per_mtok].map(price);
        let source =
            shown(model.catalogue.map(|listing| listing.date.format(", from the catalogue of %-d %b %Y")));
        Ok(Done::saying(format!(
            "{} is saved at {input} in and {output} out for a million tokens{source}.",
            saved.id
        ))
        .at(next))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "delete-model")]
async fn delete_model(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        admin.delete::<Model>(form.get("id")).await?;
        Ok(Done::saying("The model is deleted.").at(links::MODELS))
    })
    .await
}

pub async fn model(visit: &Visit) -> spendgate_store::Result<Content> {
    if visit.config.providers.is_empty() {
        let advice = view! { <p class="card">"A model belongs to a provider. " <a href=links::PROVIDER>"Add a provider"</a> " first."</p> };
        return Ok(Content::new("Add a model", advice));
    }
    let editor = Editor::<Model>::open(visit, "model").await?;
    let (identity, model) = (
        editor.identity("Model name", "gpt-4o-mini", "What your app sends as “model”."),
        editor.document().cloned(),
    );
    let value = |read: fn(&Model) -> String| editor.value(read);
    let providers = visit.config.providers.keys().map(|id| (id.to_string(), id.to_string())).collect();
    let listed = model.as_ref().and_then(Model::listing);
    let in_force = listed.and_then(|listing| listing.in_force(visit.now));
    let own = model.as_ref().map(Model::rates).unwrap_or_default();
    let rate_field = |kind: usize| {
        let (label, otherwise) = RATES[kind];
        let placeholder = in_force
            .and_then(|listed| listed.base.rates()[kind])
            .map_or(otherwise.into(), |usd| usd.to_string());
        view! { <Text name=Model::RATE_FIELDS[kind] label value=shown(own[kind]) placeholder /> }
    };
    let (common_rates, rare_rates) =
        ((0..4).map(rate_field).collect_view(), (4..RATES.len()).map(rate_field).collect_view());
    let source = match listed {
        Some(listing) => format!("The grey figures are the catalogue's for {}, as of {}. Type over one to override it.", listing.id, listing.date.format("%-d %b %Y")),
        None => "Leave these blank to take them from the price catalogue. With your own input and output prices, it is not used.".into(),
    };
    let tiers = model.clone().map(|model| model.into_view(visit.now).tiers).unwrap_or_default().into_iter().map(|tier| {
        let [input, output] = [tier.input_usd_per_mtok, tier.output_usd_per_mtok].map(price);
        view! { <p class="hint">{format!("Above {} tokens of input, the whole call costs {input} in and {output} out.", tier.above_input_tokens)}</p> }
    });
    let varies = listed.is_some_and(|listing| listing.schedule.iter().any(|entry| entry.hours.is_some()));
    let basics = view! {
        <div class="fields">
            {identity}
            <Select name="provider" label="Provider" value=value(|model| model.provider.to_string()) choices=providers />
        </div>
        <h3>"Dollars for a million tokens"</h3>
        <p class="hint intro">{source}{varies.then_some(" They vary with the time of day.")}</p>
        <div class="fields">{common_rates}</div>
        {tiers.collect_view()}
    }
    .into_any();
    let advanced = view! {
        {rare_rates}
        <Text name="upstream_model" label="The provider's name for it" value=value(|model| model.upstream_model.clone()) placeholder="The same" hint="On Azure, the deployment's name." />
        <Text name="context_tokens" label="Context size, in tokens" value=value(|model| shown(model.context_tokens)) placeholder=value(|model| Count(model.whole_context()).to_string()) hint="A call with a PDF, audio or a file holds all of it." />
        <Text name="max_image_tokens" label="Tokens held for each image" value=value(|model| shown(model.max_image_tokens)) placeholder=value(|model| Count(model.image_tokens()).to_string()) />
        <Text name="max_reasoning_tokens" label="Reasoning tokens held beyond the cap" value=value(|model| shown(model.max_reasoning_tokens)) hint="For xAI, whose cap leaves reasoning out. There it defaults to 16,384." />
    }
    .into_any();
    let fields = view! {
        <Card title="Name and prices">
            {basics}
            <details><summary>"Advanced"</summary><div class="fields">{advanced}</div></details>
        </Card>
    };
    let warning = view! { <p>"Calls that ask for it are refused from now on. Its past spend stays in the reports."</p> };
    Ok(editor.page(SaveModel::PATH, links::MODELS, fields, DeleteModel::PATH, warning))
}
