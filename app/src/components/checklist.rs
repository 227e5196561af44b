//! The layers of protection, listed until each is in place.

use leptos::prelude::*;
use spendgate_domain::limits::bound;
use spendgate_store::{
    Result,
    admin::{keys::Holder, page::Paging},
};

use super::widgets::{Card, link};
use crate::{links, visit::Visit};

pub async fn checklist(visit: &Visit, has_had_a_call: bool) -> Result<Option<AnyView>> {
    let (config, step) = (&visit.config, |name| links::with(links::START, &[("step", name)]));
    let has_key = !visit.admin.keys(Holder::Service, &Paging::first(1)).await?.items.is_empty();
    let has_budget = bound(config.budget.usd_per_day).or(bound(config.budget.usd_per_month)).is_some();
    let hosted = config.providers.iter().filter(|(_, provider)| provider.console_url().is_some());
    let without_limit =
        hosted.filter(|(_, provider)| provider.hard_limit_usd_per_month.is_none()).map(|(id, _)| id).next();
    let layers = [
        (!config.providers.is_empty(), step("provider"), "Add a provider", "with your API key"),
        (!config.models.is_empty(), step("models"), "Add a model", "prices are filled in"),
        (has_budget, step("budget"), "Set a budget", "for everyone together"),
        (has_key || has_had_a_call, step("key"), "Create a service key", "for your app's backend"),
        (has_had_a_call, step("call"), "Make a first call", "from your app or with curl"),
        (
            !config.channels.is_empty(),
            links::CHANNEL.into(),
            "Add an alert channel",
            "to hear before a limit trips",
        ),
        (
            without_limit.is_none() && !config.providers.is_empty(),
            without_limit.map_or(step("provider"), |id| links::to(links::PROVIDER, id.as_str())),
            "Set the provider's hard limit",
            "the last line of defence",
        ),
    ];
    let done = layers.iter().filter(|(done, ..)| *done).count();
    let title = format!("{done} of {} layers are in place", layers.len());
    let layer = |(done, href, action, detail): (bool, String, _, _)| {
        view! { <li class:done=done>{link(href, action)}<span class="hint">{if done { "Done" } else { detail }}</span></li> }
    };
    Ok((done < layers.len()).then(|| {
        let layers = layers.map(layer);
        view! { <Card title><ol class="steps">{layers}</ol></Card> }.into_any()
    }))
}
