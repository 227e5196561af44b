use std::time::Duration;

use leptos::{ev, html::Div, prelude::*, task::spawn_local};
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlFormElement, HtmlInputElement};

use super::form::{Outcome, post};

const WHEN_STILL_FOR: Duration = Duration::from_millis(350);

/// Shows what the server makes of the surrounding form as it is edited. A button in that answer can fill
/// fields in, by listing `name=value` pairs in `data-fill`.
#[island]
pub fn Preview(#[prop(into)] action: String) -> impl IntoView {
    let (panel, edits, action) = (NodeRef::<Div>::new(), RwSignal::new(0u32), StoredValue::new(action));
    let form = move || panel.get_untracked()?.closest("form").ok()??.dyn_into::<HtmlFormElement>().ok();
    Effect::new(move || {
        // It lasts as long as the page does.
        let _listener = window_event_listener(ev::input, move |_| *edits.write() += 1);
    });
    Effect::new(move || {
        let edit = edits.get();
        let is_latest = move || edits.get_untracked() == edit;
        let refresh = async move {
            let outcome = post(&form().filter(|_| is_latest())?, &action.get_value()).await?;
            let panel = panel.get_untracked().filter(|_| is_latest())?;
            match outcome {
                Outcome::Fragment { html } => panel.set_inner_html(&html),
                Outcome::Rejected { field, problem } => {
                    panel.set_text_content(Some(&format!("{}: {problem}", field.unwrap_or_default())))
                }
                Outcome::Done { .. } => {}
            }
            Some(())
        };
        set_timeout(
            move || spawn_local(async { refresh.await.unwrap_or_default() }),
            if edit == 0 { Duration::ZERO } else { WHEN_STILL_FOR },
        );
    });
    let fill = move |event: ev::MouseEvent| {
        let (Some(pairs), Some(form)) = (event_target::<Element>(&event).get_attribute("data-fill"), form())
        else {
            return;
        };
        for (name, value) in pairs.split(' ').filter_map(|pair| pair.split_once('=')) {
            if let Ok(Some(input)) = form.query_selector(&format!("[name='{name}']")) {
                input.unchecked_into::<HtmlInputElement>().set_value(value);
            }
        }
        *edits.write() += 1;
    };
    view! { <div class="preview" aria-live="polite" node_ref=panel on:click=fill></div> }
}
