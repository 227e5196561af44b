//! Service keys, and code that uses them.

use leptos::prelude::*;
use spendgate_domain::config::{Api, Model};
use spendgate_store::{Result, admin::keys::Holder};

use crate::{
    components::{keys::keys, layout::Content, widgets::Card},
    islands::CopyButton,
    visit::Visit,
};

const SNIPPETS: [(&str, Option<Api>, &str, &str); 5] = [
    ("snippet-sdk", Some(Api::OpenAi), "With the OpenAI SDK", include_str!("../snippets/openai.mjs")),
    (
        "snippet-sdk",
        Some(Api::Anthropic),
        "With the Anthropic SDK",
        include_str!("../snippets/anthropic.mjs"),
    ),
    ("snippet-sdk", Some(Api::Gemini), "With the Google GenAI SDK", include_str!("../snippets/gemini.mjs")),
    ("snippet-curl", Some(Api::OpenAi), "With curl", include_str!("../snippets/call.sh")),
    ("snippet-usage", None, "Show a user what is left", include_str!("../snippets/usage.sh")),
];

pub async fn connect(visit: &Visit) -> Result<Content> {
    let keys = keys(visit, Holder::Service).await?;
    let intro = "A service key can call as any user, so keep it on your server, as SPENDGATE_SERVICE_KEY.";
    Ok(Content::new(
        "Connect your app",
        view! { <Card title="Service keys" intro>{keys}</Card>{snippets(visit)} },
    ))
}

/// Filled in with this deployment's address and its first model that can write.
pub fn snippets(visit: &Visit) -> AnyView {
    let api_of =
        |model: &Model| visit.config.providers.get(&model.provider).map(|provider| provider.kind.api());
    let first = visit.config.models.iter().find(|(_, model)| model.can_write());
    let (model, api) = first.map_or(("gpt-4o-mini", None), |(id, model)| (&**id, api_of(model)));
    let for_this_api =
        SNIPPETS.into_iter().filter(|(_, each, ..)| each.is_none_or(|each| each == api.unwrap_or_default()));
    let cards = for_this_api.map(|(id, _, title, code)| {
        let code =
            code.trim_end().replace("http://127.0.0.1:8080", &visit.asker.origin()).replace("MODEL", model);
        let copy = view! { <CopyButton source=id /> }.into_any();
        view! { <Card title aside=copy><pre id=id tabindex="0">{code}</pre></Card> }
    });
    cards.collect_view().into_any()
}
