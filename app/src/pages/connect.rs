//! Service keys, and code that uses them.

use leptos::prelude::*;
use spendgate_domain::config::{Api, Model};
use spendgate_store::{Result, admin::keys::Holder};

use crate::{
    components::{
        keys::keys,
        layout::Content,
        widgets::{Card, tabs},
    },
    islands::CopyButton,
    links,
    visit::Visit,
};

/// Each one's id, name, API and code. The first for an API is its own SDK.
const BACKENDS: [(&str, &str, Api, &str); 7] = [
    ("openai", "OpenAI SDK", Api::OpenAi, include_str!("../snippets/openai.mjs")),
    ("next", "Next.js", Api::OpenAi, include_str!("../snippets/next-route.mjs")),
    ("supabase", "Supabase", Api::OpenAi, include_str!("../snippets/edge-function.ts")),
    ("fastapi", "FastAPI", Api::OpenAi, include_str!("../snippets/fastapi_app.py")),
    ("curl", "curl", Api::OpenAi, include_str!("../snippets/call.sh")),
    ("anthropic", "Anthropic SDK", Api::Anthropic, include_str!("../snippets/anthropic.mjs")),
    ("gemini", "Google GenAI SDK", Api::Gemini, include_str!("../snippets/gemini.mjs")),
];

pub async fn connect(visit: &Visit) -> Result<Content> {
    let (keys, backend) = (keys(visit, Holder::Service).await?, snippets(visit));
    let intro = "A service key can call as any user, so keep it on your server, as SPENDGATE_SERVICE_KEY.";
    let meter = code(visit, "snippet-meter", include_str!("../snippets/meter.html"));
    let session = code(visit, "snippet-session", include_str!("../snippets/session.sh"));
    let usage = code(visit, "snippet-usage", include_str!("../snippets/usage.sh"));
    let body = view! {
        <Card title="Service keys" intro>{keys}</Card>
        {backend}
        <Card title="Show users what is left">
            <p>"Add your app's origin in " <a href=links::SETTINGS>"Settings"</a> ", and put the meter on any page."</p>
            {meter}
            <p>"The token is the user's JWT, from " <a href=links::END_USERS>"an issuer"</a> ", or a session that your backend makes:"</p>
            {session}
            <p>"Or read the figures, and draw them yourself:"</p>
            {usage}
        </Card>
    };
    Ok(Content::new("Connect your app", body))
}

/// For each API that a model here speaks, filled in with that model.
pub fn snippets(visit: &Visit) -> AnyView {
    let api_of =
        |model: &Model| visit.config.providers.get(&model.provider).map(|provider| provider.kind.api());
    let writers = || visit.config.models.iter().filter(|(_, model)| model.can_write());
    let model_for = |api| match writers().next() {
        Some(_) => writers().find(|(_, model)| api_of(model) == Some(api)).map(|(id, _)| &**id),
        None => (api == Api::OpenAi).then_some("gpt-4o-mini"),
    };
    let usable: Vec<_> = BACKENDS
        .iter()
        .filter_map(|(id, name, api, text)| Some((*id, *name, *text, model_for(*api)?)))
        .collect();
    let chosen = usable.iter().find(|(id, ..)| visit.asker.query("with").as_deref() == Some(id));
    let Some(&(chosen, _, text, model)) = chosen.or(usable.first()) else { return ().into_any() };
    let step = visit.asker.query("step").unwrap_or_default();
    let address = |id| links::with(visit.asker.path(), &[("step", &step), ("with", id)]);
    let choices =
        tabs("Stack", usable.iter().map(|(id, name, ..)| (*name, address(id), *id == chosen)).collect());
    let code = code(visit, "snippet-sdk", &text.replace("MODEL", model));
    view! { <Card title="Call it from your backend" aside=choices>{code}</Card> }.into_any()
}

fn code(visit: &Visit, id: &'static str, text: &str) -> AnyView {
    let text = text.trim_end().replace("http://127.0.0.1:8080", &visit.asker.origin());
    view! { <div class="snippet"><pre id=id tabindex="0">{text}</pre><CopyButton source=id /></div> }
        .into_any()
}
