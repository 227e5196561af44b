use std::time::Duration;

use gloo_net::http::Request;
use leptos::{prelude::*, task::spawn_local};
use web_sys::{DomParser, SupportedType};

use super::elements;

const EVERY: Duration = Duration::from_secs(3);

/// Keeps each `data-live` part of the page up to date. Those parts must hold no islands.
#[island]
pub fn Live() -> impl IntoView {
    let stale = RwSignal::new(false);
    Effect::new(move || refresh_later(stale));
    view! { <span class="live" class:stale=move || stale.get()>{move || if stale.get() { "Not updating" } else { "Live" }}</span> }
}

fn refresh_later(stale: RwSignal<bool>) {
    let refresh_and_repeat = async move {
        if !document().hidden() {
            stale.set(refresh().await.is_none());
        }
        refresh_later(stale);
    };
    set_timeout(move || spawn_local(refresh_and_repeat), EVERY);
}

async fn refresh() -> Option<()> {
    let response = Request::get(&window().location().href().ok()?).send().await.ok()?;
    let html = (response.ok() && !response.redirected()).then_some(response)?.text().await.ok()?;
    let fresh = DomParser::new().ok()?.parse_from_string(&html, SupportedType::TextHtml).ok()?;
    for part in elements(document().query_selector_all("[data-live]")) {
        let selector = format!("[data-live={}]", part.get_attribute("data-live")?);
        let Some(html) = fresh.query_selector(&selector).ok()?.map(|part| part.inner_html()) else {
            continue;
        };
        // Replacing a part that someone is using would take away their place in it.
        let in_use = part.query_selector(":focus-visible, details[open]").ok()?.is_some();
        if !in_use && html != part.inner_html() {
            part.set_inner_html(&html);
        }
    }
    Some(())
}
