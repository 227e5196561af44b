use gloo_net::http::Request;
use leptos::{ev::SubmitEvent, prelude::*, task::spawn_local};
use serde::{Deserialize, Serialize};
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;
use web_sys::{FormData, HtmlElement, HtmlFormElement, HtmlInputElement, UrlSearchParams};

use super::elements;

/// What every server function answers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Outcome {
    Done {
        go_to: String,
    },
    /// For the `Preview` island.
    Fragment {
        html: String,
    },
    Rejected {
        field: Option<String>,
        problem: String,
    },
}

/// Posts to a server function without leaving the page, so that an error appears beside its field
/// and what was typed is kept.
#[island]
pub fn Form(#[prop(into)] action: String, children: Children) -> impl IntoView {
    let (busy, problem) = (RwSignal::new(false), RwSignal::new(String::new()));
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        if busy.get_untracked() {
            return;
        }
        busy.set(true);
        let form = event_target::<HtmlFormElement>(&event);
        spawn_local(async move {
            match post(&form, &form.get_attribute("action").unwrap_or_default()).await {
                Some(Outcome::Done { go_to }) => drop(window().location().assign(&go_to)),
                Some(Outcome::Rejected { field, problem: text }) => {
                    problem.set(if show_beside(&form, field.as_deref(), &text) {
                        String::new()
                    } else {
                        text
                    });
                }
                _ => {
                    problem.set("The server did not answer. Nothing you typed is lost, so try again.".into())
                }
            }
            busy.set(false);
        });
    };
    view! {
        <form method="post" action=action class:busy=move || busy.get() on:submit=submit>
            {children()}
            <p class="problem whole" role="alert">{move || Some(problem.get()).filter(|text| !text.is_empty())}</p>
        </form>
    }
}

pub(super) async fn post(form: &HtmlFormElement, action: &str) -> Option<Outcome> {
    let fields =
        UrlSearchParams::new_with_str_sequence_sequence(FormData::new_with_form(form).ok()?.as_ref()).ok()?;
    // A chosen file is sent as the text of its field.
    for input in
        elements(form.query_selector_all("input[type=file]")).map(JsCast::unchecked_into::<HtmlInputElement>)
    {
        let text = match input.files()?.get(0) {
            Some(file) => JsFuture::from(file.text()).await.ok()?.as_string()?,
            None => String::new(),
        };
        fields.set(&input.name(), &text);
    }
    let request = Request::post(action).header("Accept", "application/json").body(fields).ok()?;
    request.send().await.ok()?.json().await.ok()
}

/// Clears earlier problems, and says whether this one found its field.
fn show_beside(form: &HtmlFormElement, field: Option<&str>, problem: &str) -> bool {
    let mut shown = false;
    for wrapper in elements(form.query_selector_all("[data-field]")) {
        let at_fault = wrapper.get_attribute("data-field").as_deref() == field;
        for slot in elements(wrapper.query_selector_all(".problem")) {
            slot.set_text_content(at_fault.then_some(problem));
        }
        for control in elements(wrapper.query_selector_all("input, select")).take(1) {
            let _ = control.set_attribute("aria-invalid", if at_fault { "true" } else { "false" });
            if at_fault {
                let _ = wrapper
                    .closest("details")
                    .ok()
                    .flatten()
                    .map(|details| details.set_attribute("open", ""));
                let _ = control.unchecked_ref::<HtmlElement>().focus();
            }
        }
        shown |= at_fault;
    }
    shown
}
