//! The provider editor.

use leptos::{prelude::*, server_fn::ServerFn};
use serde_json::{Value, json};
use spendgate_domain::{
    config::{Preset, Provider, ProviderKind},
    input::{Invalid, ensure},
    wording::counted,
};
use spendgate_store::admin::documents::Edit;

use crate::{
    action::{Done, Fields, act},
    components::{
        editor::Editor,
        fields::{Select, Text, choices, shown},
        layout::Content,
        widgets::Card,
    },
    islands::Outcome,
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "save-provider")]
async fn save_provider(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let (id, edit) = (form.get("id"), form.edit());
        if edit != Edit::Create && form.given("api_key").is_none() {
            let old = admin.get::<Provider>(id).await?;
            let same_address = form.get("base_url").trim().trim_end_matches('/') == old.document.base_url;
            ensure(
                same_address || old.has_api_key != Some(true),
                "api_key",
                "enter the key again, since the address has changed",
            )?;
        }
        admin.save::<Provider>(id, edit, connection_from(&form, edit)?).await?;
        Ok(Done::saying("The provider is saved.").at(links::MODELS))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "test-provider")]
pub async fn test_provider(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let models = admin
            .test_provider(form.get("id"))
            .await
            .map_err(|error| spendgate_store::Error::Conflict(error.to_string().replace('_', " ")))?;
        Ok(Done::saying(format!(
            "The connection works. The provider offers {}.",
            counted(models.len() as u64, "model")
        )))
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

/// The form has one list for kinds and presets, and a blank key means "keep it".
pub fn connection_from(form: &Fields, edit: Edit) -> Result<Value, Invalid> {
    let mut patch = form.patch(&[
        "base_url",
        "timeout_seconds",
        "output_cap_field",
        "extra_fields",
        "on_disconnect",
        "hard_limit_usd_per_month",
    ]);
    let preset: Option<Preset> = form.parsed("kind").ok();
    let kind = if preset.is_some() { ProviderKind::OpenAiCompatible } else { form.parsed("kind")? };
    (patch["kind"], patch["preset"]) = (json!(kind), json!(preset));
    let is_hosted = preset
        .map_or(kind != ProviderKind::OpenAiCompatible, |preset| preset.habits().catalogue_id.is_some());
    match form.given("api_key") {
        Some(key) => patch["api_key"] = key.into(),
        None => ensure(!is_hosted || edit != Edit::Create, "api_key", "is required")?,
    }
    Ok(patch)
}

/// Each kind and preset, by its value in the form.
pub fn kinds() -> Vec<(String, String)> {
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
        .chain(choices([("openai_compatible", "Other compatible server")]))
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
    let editor = Editor::<Provider>::open(visit, "provider").await?;
    let has_key = editor.saved.as_ref().is_some_and(|saved| saved.has_api_key == Some(true));
    let cap_fields =
        choices([("max_completion_tokens", "max_completion_tokens"), ("max_tokens", "max_tokens")]);
    let endings = choices([
        ("finish", "Finish, and charge what was used"),
        ("cancel", "Cancel, and charge the whole hold"),
    ]);
    let basics = view! {
        {editor.identity("Name", "openai", "Your own short name for it.")}
        <Select name="kind" label="Kind" value=editor.value(kind_value) choices=kinds() />
        <Text name="base_url" label="Base URL" value=editor.value(|provider| provider.base_url.clone()) placeholder="The usual one for this kind" hint="Needed only for Azure, or a server of your own." />
        <Text name="api_key" label="API key" kind="password" autocomplete="new-password" placeholder=if has_key { "Stored. Leave blank to keep it." } else { "" } hint="Encrypted, and never shown again." />
    }
    .into_any();
    let advanced = view! {
        <Text name="timeout_seconds" label="Seconds of silence before giving up" value=editor.value(|provider| provider.timeout_seconds.to_string()) placeholder="300" />
        <Select name="on_disconnect" label="When the client leaves" value=editor.value(|provider| provider.on_disconnect.to_string()) choices=endings />
        <Select name="output_cap_field" label="Field for the output cap" value=editor.value(|provider| shown(provider.output_cap_field)) choices=cap_fields blank="The usual one for this kind" />
        <Text name="extra_fields" label="Extra request fields to allow" value=editor.value(|provider| provider.extra_fields.join(", ")) hint="Separated by commas. Any extra cost that they bring is not held or charged." />
    }
    .into_any();
    let console = editor
        .document()
        .and_then(Provider::console_url)
        .map(|url| view! { <a href=url target="_blank" rel="noreferrer">"Open its console"</a> });
    let hard_limit = editor.value(|provider| shown(provider.hard_limit_usd_per_month));
    let fields = view! {
        <Card title="Connection">
            <div class="fields">{basics}</div>
            <details><summary>"Advanced"</summary><div class="fields">{advanced}</div></details>
        </Card>
        <Card title="The provider's own hard limit" aside=console.into_any() intro="It still holds if your key leaks or a price here is wrong. Set a monthly limit, or prepaid credit, a little above your budget.">
            <div class="fields"><Text name="hard_limit_usd_per_month" label="The limit that you set there, in dollars a month" value=hard_limit /></div>
        </Card>
    };
    Ok(editor.page(
        SaveProvider::PATH,
        links::MODELS,
        fields,
        DeleteProvider::PATH,
        view! { <p>"Its stored key is deleted with it."</p> },
    ))
}
