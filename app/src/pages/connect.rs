//! Service keys, and code that uses them.

use leptos::prelude::*;
use spendgate_store::Result;

use crate::{
    components::{keys::keys, layout::Content, widgets::Card},
    islands::CopyButton,
    visit::Visit,
};

const SNIPPETS: [(&str, &str, &str); 3] = [
    ("snippet-sdk", "With the OpenAI SDK", include_str!("../snippets/openai.mjs")),
    ("snippet-curl", "With curl", include_str!("../snippets/call.sh")),
    ("snippet-usage", "Show a user what is left", include_str!("../snippets/usage.sh")),
];

pub async fn connect(visit: &Visit) -> Result<Content> {
    let keys = keys(visit, None).await?;
    let (origin, model) =
        (visit.asker.origin(), visit.config.models.keys().next().map_or("gpt-4o-mini", |id| id));
    let snippets = SNIPPETS.map(|(id, title, code)| {
        let code = code.trim_end().replace("http://127.0.0.1:8080", &origin).replace("gpt-4o-mini", model);
        let copy = view! { <CopyButton source=id /> }.into_any();
        view! { <Card title aside=copy><pre id=id tabindex="0">{code}</pre></Card> }
    });
    let intro = "A service key can call as any user, so keep it on your server, as SPENDGATE_SERVICE_KEY.";
    Ok(Content::new("Connect your app", view! { <Card title="Service keys" intro>{keys}</Card>{snippets} }))
}
