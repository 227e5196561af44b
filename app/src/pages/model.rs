//! The model editor.

use leptos::{prelude::*, server_fn::ServerFn};
use spendgate_domain::{config::Model, input::Count};

use crate::{
    action::{Done, Fields, act},
    components::{
        fields::{Editing, Hidden, Select, Text, shown},
        layout::Content,
        widgets::{Card, Dialog},
    },
    islands::{Form, Outcome},
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "save-model")]
async fn save_model(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let patch = form.patch(&[
            "provider",
            "upstream_model",
            "input_usd_per_mtok",
            "output_usd_per_mtok",
            "cache_read_usd_per_mtok",
            "cache_write_usd_per_mtok",
            "max_image_tokens",
            "context_tokens",
        ]);
        let saved = admin.save::<Model>(form.get("id"), form.edit(), patch).await?;
        let next =
            if admin.activity().await?.last_call_at.is_none() { links::CONNECT } else { links::MODELS };
        Ok(Done::saying(format!("The model {} is saved.", saved.id)).at(next))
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
    let saved = match visit.asker.query("id") {
        Some(id) => Some(visit.admin.get::<Model>(&id).await?),
        None => None,
    };
    let id = saved.as_ref().map(|saved| saved.id.clone());
    let identity = match &saved {
        Some(saved) => view! { <Editing id=saved.id.clone() revision=saved.revision /> }.into_any(),
        None => view! { <Text name="id" label="Model name" placeholder="gpt-4o-mini" hint="What your app sends as “model”." required=true /> }.into_any(),
    };
    let model = saved.map(|saved| saved.document);
    let value = |read: fn(&Model) -> String| model.as_ref().map(read).unwrap_or_default();
    let providers = visit.config.providers.keys().map(|id| (id.to_string(), id.to_string())).collect();
    let basics = view! {
        <div class="fields">
            {identity}
            <Select name="provider" label="Provider" value=value(|model| model.provider.to_string()) choices=providers />
        </div>
        <h3>"Dollars for a million tokens"</h3>
        <div class="fields">
            <Text name="input_usd_per_mtok" label="Input price" value=value(|model| model.input_usd_per_mtok.to_string()) required=true />
            <Text name="output_usd_per_mtok" label="Output price" value=value(|model| model.output_usd_per_mtok.to_string()) required=true />
            <Text name="cache_read_usd_per_mtok" label="Cache read price" value=value(|model| shown(model.cache_read_usd_per_mtok)) placeholder="Same as input" />
            <Text name="cache_write_usd_per_mtok" label="Cache write price" value=value(|model| shown(model.cache_write_usd_per_mtok)) placeholder="1.25 times input" />
        </div>
    }
    .into_any();
    let advanced = view! {
        <Text name="upstream_model" label="The provider's name for it" value=value(|model| model.upstream_model.clone()) placeholder="The same" />
        <Text name="max_image_tokens" label="Tokens held for each image" value=value(|model| shown(model.max_image_tokens)) placeholder=value(|model| Count(model.image_tokens()).to_string()) />
        <Text name="context_tokens" label="Context size, in tokens" value=value(|model| shown(model.context_tokens)) hint="No call holds more input than this." />
    }
    .into_any();
    let (title, exists) =
        (id.as_ref().map_or("Add a model".into(), |id| format!("Model {id}")), id.is_some());
    let body = view! {
        <Form action=SaveModel::PATH>
            <Card title="Name and prices">
                {basics}
                <details><summary>"Advanced"</summary><div class="fields">{advanced}</div></details>
            </Card>
            <div class="actions">
                <button class="button primary">"Save model"</button>
                <a class="button" href=links::MODELS>"Cancel"</a>
                {exists.then(|| view! { <button class="button danger apart" type="button" popovertarget="delete">"Delete"</button> })}
            </div>
        </Form>
        {id.map(|id| view! {
            <Dialog id="delete" title="Delete this model?" action=DeleteModel::PATH confirm="Delete model" danger=true>
                <p>"Calls that ask for it are refused from now on. Its past spend stays in the reports."</p>
                <Hidden name="id" value=id />
            </Dialog>
        })}
    };
    Ok(Content::new(title, body))
}
