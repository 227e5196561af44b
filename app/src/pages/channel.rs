//! The alert channel editor.

use leptos::{prelude::*, server_fn::ServerFn};
use serde_json::json;
use spendgate_domain::{
    alert::AlertKind,
    config::{Channel, ChannelKind},
};

use crate::{
    action::{Done, Fields, act},
    components::{
        editor::Editor,
        fields::{Select, Text, Tick, shown},
        layout::Content,
        widgets::Card,
    },
    islands::Outcome,
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "save-channel")]
async fn save_channel(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let mut patch = form.patch(&["kind", "url", "secret", "from", "to"]);
        let kind: ChannelKind = form.parsed("kind")?;
        // Fields that this kind hides may still hold what was typed for another.
        if kind != ChannelKind::Email {
            (patch["from"], patch["to"]) = (json!(null), json!(null));
        }
        if matches!(kind, ChannelKind::Slack | ChannelKind::Discord) {
            patch["secret"] = json!(null);
        }
        patch["kinds"] = form.given("all_kinds").is_none().then(|| form.ticked("kinds")).into();
        let done = match admin.save_channel(form.get("id"), form.edit(), patch).await?.secret {
            Some(secret) => Done::revealing("Here is the webhook's signing secret.", secret),
            None => Done::saying("The channel is saved. Send a test to be sure of it."),
        };
        Ok(done.at(links::ALERTS))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "test-channel")]
pub async fn test_channel(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        admin.test_channel(form.get("id")).await?;
        Ok(Done::saying("The test was delivered."))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "delete-channel")]
async fn delete_channel(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        admin.delete_channel(form.get("id")).await?;
        Ok(Done::saying("The channel is deleted.").at(links::ALERTS))
    })
    .await
}

pub fn kind_label(kind: ChannelKind) -> &'static str {
    match kind {
        ChannelKind::Webhook => "Webhook",
        ChannelKind::Slack => "Slack",
        ChannelKind::Discord => "Discord",
        ChannelKind::Email => "E-mail",
    }
}

pub fn kind_ticks(is_on: impl Fn(AlertKind) -> bool) -> AnyView {
    let tick = |(index, kind): (usize, AlertKind)| view! { <Tick name=format!("kinds.{index}") label=kind.title() value=kind.as_str() checked=is_on(kind) /> };
    AlertKind::optional().enumerate().map(tick).collect_view().into_any()
}

pub async fn channel(visit: &Visit) -> spendgate_store::Result<Content> {
    let editor = Editor::<Channel>::open(visit, "channel").await?;
    let identity = editor.identity("Name", "team-chat", "Your own short name for it.");
    let kinds = ChannelKind::ALL.iter().map(|kind| (kind.to_string(), kind_label(*kind).into())).collect();
    let stored = editor.value(|channel| format!("Stored for {}. Leave blank to keep it.", channel.host));
    let kind = editor.document().map_or(ChannelKind::Slack, |channel| channel.kind).as_str();
    let (from, to) =
        (editor.value(|channel| shown(channel.from.as_ref())), editor.value(|channel| channel.to.join(", ")));
    let all_kinds = editor.document().is_none_or(|channel| channel.kinds.is_none());
    let ticks = kind_ticks(|kind| editor.document().is_none_or(|channel| channel.wants(kind)));
    let fields = view! {
        <Card title="Where to send alerts">
            <div class="fields by-kind">
                {identity}
                <Select name="kind" label="Kind" value=kind choices=kinds />
                <Text name="url" label="URL" placeholder=stored hint="The webhook's address or, for e-mail, smtp://name@smtp.example.com:587. It is stored encrypted." />
                <div data-for="webhook email"><Text name="secret" label="Signing secret or SMTP password" kind="password" autocomplete="new-password" hint="Left blank, a new webhook gets one made for it." /></div>
                <div data-for="email"><Text name="from" label="From" value=from placeholder="alerts@example.com" /></div>
                <div data-for="email"><Text name="to" label="To" value=to hint="Separated by commas." /></div>
            </div>
            <div class="all-or-some">
                <Tick name="all_kinds" label="Send every kind of alert" checked=all_kinds />
                <div class="ticks stack">{ticks}</div>
            </div>
        </Card>
    };
    let warning = view! { <p>"Alerts that it has not yet received are dropped."</p> };
    Ok(editor.page(SaveChannel::PATH, links::ALERTS, fields, DeleteChannel::PATH, warning))
}
