//! How alerts and their deliveries appear.

use leptos::{prelude::*, server_fn::ServerFn};
use spendgate_domain::alert::Message;
use spendgate_store::{
    Result,
    admin::alerts::{AlertRecord, Delivery, DeliveryState},
};

use super::{
    fields::Hidden,
    widgets::{badge, empty, link},
};
use crate::{
    action::{Done, Fields, act},
    islands::{Form, Outcome},
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "retry-alert")]
async fn retry_alert(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        admin.retry_alert(form.parsed("id")?).await?;
        Ok(Done::saying("It is being sent again."))
    })
    .await
}

/// `in_full` adds each message's text, and a button where a delivery has failed.
pub fn alert_list(visit: &Visit, alerts: &[AlertRecord], in_full: bool) -> AnyView {
    let entry = |alert: &AlertRecord| {
        let Message { title, body, path } = Message::new(alert.kind, &alert.data, visit.zone());
        let state = |Delivery { channel, state, error, .. }: &Delivery| match (state, error) {
            (DeliveryState::Delivered, _) => badge("good", format!("Sent to {channel}")),
            (DeliveryState::Pending, None) => badge("", format!("Sending to {channel}")),
            (DeliveryState::Pending, Some(_)) => badge("warning", format!("Retrying {channel}")),
            (DeliveryState::Failed, _) => badge("bad", format!("Failed: {channel}")),
        };
        let errors = alert
            .deliveries
            .iter()
            .filter_map(|delivery| Some(format!("{}: {}.", delivery.channel, delivery.error.as_ref()?)));
        let (errors, id) = (errors.collect::<Vec<_>>().join(" "), alert.id.to_string());
        let retry = (in_full && !errors.is_empty()).then(|| {
            view! { <Form action=RetryAlert::PATH><Hidden name="id" value=id /><p class="hint">{errors} " " <button class="link">"Retry now"</button></p></Form> }
        });
        view! {
            <li>
                {link(path, title)}
                {in_full.then(|| view! { <p>{body}</p> })}
                <p class="hint">{visit.time(alert.at)} " " {alert.deliveries.iter().map(state).collect_view()}</p>
                {retry}
            </li>
        }
    };
    if alerts.is_empty() {
        empty("No alert has been raised.")
    } else {
        view! { <ul class="alerts">{alerts.iter().map(entry).collect_view()}</ul> }.into_any()
    }
}

pub async fn failing_channels(visit: &Visit) -> Result<AnyView> {
    let banners = visit.admin.failing_channels().await?.into_iter().map(|channel| {
        let headline = format!("Alerts are not reaching {}.", channel.id);
        let cause = format!(" At {}, {}. ", visit.time(channel.tried_at), channel.error);
        view! { <p class="banner bad"><strong>{headline}</strong>{cause}{link(links::to(links::CHANNEL, &channel.id), "Check the channel")}</p> }
    });
    Ok(banners.collect_view().into_any())
}
