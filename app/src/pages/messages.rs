//! Rewording what end users are told.

use leptos::{prelude::*, server_fn::ServerFn};
use serde_json::{Value, json};
use spendgate_domain::{
    config::Document,
    input::{self, Invalid},
    wording::{Messages, REWORDABLE, Voices},
};

use crate::{
    action::{Done, Fields, act, fragment},
    components::{
        fields::{Editing, Hidden, Text},
        layout::Content,
        widgets::{Card, empty, tabs},
    },
    islands::{Form, Outcome, Preview},
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "save-messages")]
async fn save_messages(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        admin.save_only::<Messages>(form.edit(), form.patch(&[form.get("language")])).await?;
        Ok(Done::saying("The messages are saved."))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "preview-messages")]
async fn preview_messages(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    fragment(|admin| async move {
        let language = form.get("language");
        let typed = |(id, _): &(&str, _)| {
            Some((id.to_string(), Value::from(form.given(&format!("{language}.{id}"))?)))
        };
        let mut draft: Messages =
            input::parse(json!({language: REWORDABLE.iter().filter_map(typed).collect::<Value>()}))?;
        draft.complete("", &admin.config().await?)?;
        let voice = Voices::new(&draft).accepted(Some(language));
        let changed = REWORDABLE.iter().filter(|(id, _)| draft.of(language).any(|(each, _)| each == id));
        let lines: Vec<_> = changed
            .map(|(id, variables)| {
                let examples: Vec<_> =
                    variables.iter().map(|name| (*name, voice.example(id, name))).collect();
                let text = voice
                    .say(id, &examples.iter().map(|(name, value)| (*name, &**value)).collect::<Vec<_>>());
                view! { <p class="sample" lang=voice.language>{text}</p> }
            })
            .collect();
        Ok(if lines.is_empty() {
            empty("What you reword appears here, with made-up figures.")
        } else {
            lines.into_any()
        })
    })
    .await
}

pub async fn messages(visit: &Visit) -> spendgate_store::Result<Content> {
    let (saved, built_in) = (visit.admin.get_only::<Messages>().await?, Voices::default());
    let voice = built_in.find(visit.asker.query("language").as_deref().unwrap_or("en"));
    let voice = voice.ok_or_else(|| Invalid::new("language", "is not one that Spendgate has"))?;
    let language = voice.language;
    let languages = built_in.all.iter().map(|each| {
        let address = links::with(links::MESSAGES, &[("language", each.language)]);
        (each.say("language-name", &[]), address, each.language == language)
    });
    let languages = tabs("Language", languages.collect());
    let fields = REWORDABLE.iter().map(|(id, variables)| {
        let braced: Vec<_> = variables.iter().map(|name| format!("{{ ${name} }}")).collect();
        let hint = voice
            .say(id, &variables.iter().copied().zip(braced.iter().map(String::as_str)).collect::<Vec<_>>());
        let value = saved.document.of(language).find(|(each, _)| each == id).map(|(_, text)| text.clone());
        let label = id[..1].to_uppercase() + &id[1..].replace('-', " ");
        view! { <Text name=format!("{language}.{id}") label value=value.unwrap_or_default() hint /> }
    });
    let fields = fields.collect_view();
    let body = view! {
        <Form action=SaveMessages::PATH>
            <Editing id="" revision=saved.revision />
            <Hidden name="language" value=language />
            <div class="columns top">
                <Card title="Your wording" aside=languages intro="Left blank, a message is the one shown under its field."><div class="stack">{fields}</div></Card>
                <div class="sticky">
                    <Card title="Preview">
                        <Preview action=PreviewMessages::PATH />
                        <div class="actions"><button class="button primary">"Save messages"</button></div>
                    </Card>
                </div>
            </div>
        </Form>
    };
    Ok(Content::new("Messages", body))
}
