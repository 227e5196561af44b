//! Alert channels, which alerts are raised, and their history.

use leptos::{prelude::*, server_fn::ServerFn};
use spendgate_domain::alert::{AlertKind, AlertRules};

use super::channel::{TestChannel, kind_label, kind_ticks};
use crate::{
    action::{Done, Fields, act},
    components::{
        alerts::{alert_list, failing_channels},
        fields::{Editing, Hidden, Text},
        layout::Content,
        widgets::{Card, button_link, cells, link, pager, table},
    },
    islands::{Form, Outcome},
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "save-alert-rules")]
async fn save_alert_rules(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let mut patch =
            form.patch(&["user_share_percent", "signups_per_hour", "forecast_hours_early", "digest_minutes"]);
        let on = form.ticked("kinds");
        patch["off"] =
            AlertKind::optional().map(AlertKind::as_str).filter(|kind| !on.contains(kind)).collect();
        admin.save_only::<AlertRules>(form.edit(), patch).await?;
        Ok(Done::saying("The rules are saved."))
    })
    .await
}

pub async fn alerts(visit: &Visit) -> spendgate_store::Result<Content> {
    let (paging, saved) = (visit.paging(), visit.admin.get_only::<AlertRules>().await?);
    let (page, failing) = (visit.admin.alerts(&paging).await?, failing_channels(visit).await?);
    let channels = visit.config.channels.iter().map(|(id, channel)| {
        let (name, kinds) = (id.to_string(), channel.kinds.as_ref().map_or("Every alert".into(), |kinds| format!("{} chosen", kinds.len())));
        let test = view! { <Form action=TestChannel::PATH><Hidden name="id" value=name /><button class="link">"Send a test"</button></Form> };
        cells![link(links::to(links::CHANNEL, id.as_str()), id.as_str()), kind_label(channel.kind), channel.host.clone(), kinds, test]
    });
    let columns = [
        ("Channel", "wrap"),
        ("Kind", ""),
        ("Host", "minor"),
        ("Gets", "minor"),
        ("Actions", "controls wrap"),
    ];
    let channels = table(columns, channels, "Nobody hears of alerts until you add a channel.");
    let history =
        (alert_list(visit, &page.items, true), pager(links::ALERTS, &[], paging.cursor.is_none(), page.next));
    let rules = saved.document;
    let ticks = kind_ticks(|kind| !rules.off.contains(&kind));
    let body = view! {
        {failing}
        <Card title="Channels" aside=button_link(links::CHANNEL, "Add channel")>{channels}</Card>
        <div class="columns even">
            <Card title="History">{history}</Card>
            <Card title="Raise an alert when" intro="The budget's thresholds are on the Budget page.">
                <Form action=SaveAlertRules::PATH>
                    <Editing id="" revision=saved.revision />
                    <div class="stack">{ticks}</div>
                    <div class="fields">
                        <Text name="user_share_percent" label="A large share, in percent" value=rules.user_share_percent.to_string() required=true />
                        <Text name="signups_per_hour" label="A wave, in accounts an hour" value=rules.signups_per_hour.to_string() required=true />
                        <Text name="forecast_hours_early" label="Early, in hours" value=rules.forecast_hours_early.to_string() required=true />
                        <Text name="digest_minutes" label="Digest every (minutes)" value=rules.digest_minutes.to_string() required=true />
                    </div>
                    <div class="actions"><button class="button primary">"Save rules"</button></div>
                </Form>
            </Card>
        </div>
    };
    Ok(Content::new("Alerts", body))
}
