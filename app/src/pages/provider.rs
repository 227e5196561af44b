//! The provider editor.

use leptos::{prelude::*, server_fn::ServerFn};
use serde_json::json;
use spendgate_domain::{
    config::{Preset, Provider, ProviderKind},
    input::ensure,
};
use spendgate_store::admin::documents::Edit;

use crate::{
    action::{Done, Fields, act},
    components::{
        fields::{Editing, Hidden, Select, Text, choices, shown},
        layout::Content,
        widgets::{Card, Dialog},
    },
    islands::{Form, Outcome},
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "save-provider")]
async fn save_provider(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let (id, edit) = (form.get("id"), form.edit());
        let mut patch =
            form.patch(&["base_url", "timeout_seconds", "output_cap_field", "extra_fields", "on_disconnect"]);
        let preset: Option<Preset> = form.parsed("kind").ok();
        let kind = if preset.is_some() { ProviderKind::OpenAiCompatible } else { form.parsed("kind")? };
        (patch["kind"], patch["preset"]) = (json!(kind), json!(preset));
        let needs_key = preset
            .map_or(kind != ProviderKind::OpenAiCompatible, |preset| preset.habits().catalogue_id.is_some());
        match (form.given("api_key"), edit) {
            (Some(key), _) => patch["api_key"] = key.into(),
            (None, Edit::Create) => ensure(!needs_key, "api_key", "is required")?,
            (None, _) => {
                let old = admin.get::<Provider>(id).await?;
                let same_address = form.get("base_url").trim().trim_end_matches('/') == old.document.base_url;
                ensure(
                    same_address || old.has_api_key != Some(true),
                    "api_key",
                    "enter the key again, since the address has changed",
                )?;
            }
        }
        admin.save::<Provider>(id, edit, patch).await?;
        let next = if admin.config().await?.models.is_empty() { links::MODEL } else { links::MODELS };
        Ok(Done::saying("The provider is saved.").at(next))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "delete-provider")]
async fn delete_provider(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        admin.delete::<Provider>(form.get("id")).await?;
        Ok(Done::saying("The provider is deleted.").at(links::MODELS))
    })
    .await
}

/// Each kind and preset, by its value in the form.
fn kinds() -> Vec<(String, String)> {
    let own = [
        ("openai", "OpenAI"),
        ("anthropic", "Anthropic"),
        ("gemini", "Google Gemini"),
        ("azure", "Azure OpenAI"),
    ];
    let presets = Preset::ALL.iter().map(|preset| (preset.to_string(), preset.habits().title.into()));
    choices(own)
        .into_iter()
        .chain(presets)
        .chain(choices([("openai_compatible", "Other OpenAI-compatible server")]))
        .collect()
}

fn kind_value(provider: &Provider) -> String {
    provider.preset.map_or(provider.kind.as_str(), Preset::as_str).into()
}

pub fn kind_label(provider: &Provider) -> String {
    kinds()
        .into_iter()
        .find(|(value, _)| *value == kind_value(provider))
        .map(|(_, label)| label)
        .unwrap_or_default()
}

pub async fn provider(visit: &Visit) -> spendgate_store::Result<Content> {
    let saved = match visit.asker.query("id") {
        Some(id) => Some(visit.admin.get::<Provider>(&id).await?),
        None => None,
    };
    let id = saved.as_ref().map(|saved| saved.id.clone());
    let identity = match &saved {
        Some(saved) => view! { <Editing id=saved.id.clone() revision=saved.revision /> }.into_any(),
        None => view! { <Text name="id" label="Name" placeholder="openai" hint="Your own short name for it." required=true /> }.into_any(),
    };
    let has_key = saved.as_ref().is_some_and(|saved| saved.has_api_key == Some(true));
    let provider = saved.map(|saved| saved.document);
    let value = |read: fn(&Provider) -> String| provider.as_ref().map(read).unwrap_or_default();
    let cap_fields =
        choices([("max_completion_tokens", "max_completion_tokens"), ("max_tokens", "max_tokens")]);
    let endings = choices([
        ("finish", "Finish, and charge what was used"),
        ("cancel", "Cancel, and charge the whole hold"),
    ]);
    let basics = view! {
        {identity}
        <Select name="kind" label="Kind" value=value(kind_value) choices=kinds() />
        <Text name="base_url" label="Base URL" value=value(|provider| provider.base_url.clone()) placeholder="The usual one for this kind" hint="Needed only for Azure, or a server of your own." />
        <Text name="api_key" label="API key" kind="password" autocomplete="new-password" placeholder=if has_key { "Stored. Leave blank to keep it." } else { "" } hint="Encrypted, and never shown again." />
    }
    .into_any();
    let advanced = view! {
        <Text name="timeout_seconds" label="Seconds of silence before giving up" value=value(|provider| provider.timeout_seconds.to_string()) placeholder="300" />
        <Select name="on_disconnect" label="When the client leaves" value=value(|provider| provider.on_disconnect.to_string()) choices=endings />
        <Select name="output_cap_field" label="Field for the output cap" value=value(|provider| shown(provider.output_cap_field)) choices=cap_fields blank="The usual one for this kind" />
        <Text name="extra_fields" label="Extra request fields to allow" value=value(|provider| provider.extra_fields.join(", ")) hint="Separated by commas. Any extra cost that they bring is not held or charged." />
    }
    .into_any();
    let (title, exists) =
        (id.as_ref().map_or("Add a provider".into(), |id| format!("Provider {id}")), id.is_some());
    let body = view! {
        <Form action=SaveProvider::PATH>
            <Card title="Connection">
                <div class="fields">{basics}</div>
                <details><summary>"Advanced"</summary><div class="fields">{advanced}</div></details>
            </Card>
            <div class="actions">
                <button class="button primary">"Save provider"</button>
                <a class="button" href=links::MODELS>"Cancel"</a>
                {exists.then(|| view! { <button class="button danger apart" type="button" popovertarget="delete">"Delete"</button> })}
            </div>
        </Form>
        {id.map(|id| view! {
            <Dialog id="delete" title="Delete this provider?" action=DeleteProvider::PATH confirm="Delete provider" danger=true>
                <p>"Its stored key is deleted with it."</p>
                <Hidden name="id" value=id />
            </Dialog>
        })}
    };
    Ok(Content::new(title, body))
}
