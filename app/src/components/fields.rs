//! Form controls. Each has a place for its problem, which the `Form` island fills.

use leptos::prelude::*;

/// A value as a form shows it: blank if it is not set.
pub fn shown(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn field(name: String, label: String, hint: Option<String>, control: impl IntoView + 'static) -> AnyView {
    view! {
        <div class="field" data-field=name>
            <label><span class="label">{label}</span>{control}</label>
            <p class="problem" role="alert"></p>
            {hint.map(|hint| view! { <p class="hint">{hint}</p> })}
        </div>
    }
    .into_any()
}

#[component]
pub fn Text(
    #[prop(into)] name: String,
    #[prop(into)] label: String,
    #[prop(optional, into)] value: String,
    #[prop(optional, into)] hint: Option<String>,
    #[prop(optional, into)] placeholder: Option<String>,
    /// The input's type. Numbers are text too, so that `1,000` and `unlimited` can be typed.
    #[prop(default = "text")]
    kind: &'static str,
    #[prop(default = "off")] autocomplete: &'static str,
    /// The id of a `datalist` of suggestions.
    #[prop(optional)]
    suggestions: Option<&'static str>,
    #[prop(optional)] required: bool,
) -> impl IntoView {
    let input = view! {
        <input type=kind name=name.clone() value=value placeholder=placeholder autocomplete=autocomplete list=suggestions required=required spellcheck="false" />
    };
    field(name, label, hint, input)
}

#[component]
pub fn Select(
    #[prop(into)] name: String,
    #[prop(into)] label: String,
    #[prop(optional, into)] value: String,
    /// Each one's value and label.
    choices: Vec<(String, String)>,
    /// The label of a first choice that means "not set".
    #[prop(optional, into)]
    blank: Option<String>,
    #[prop(optional, into)] hint: Option<String>,
) -> impl IntoView {
    let choices = blank.map(|label| (String::new(), label)).into_iter().chain(choices);
    let options = choices
        .map(|(each, label)| view! { <option selected={each == value} value=each.clone()>{label}</option> });
    let select = view! { <select name=name.clone()>{options.collect_view()}</select> };
    field(name, label, hint, select)
}

pub fn choices<const N: usize>(pairs: [(&str, &str); N]) -> Vec<(String, String)> {
    pairs.into_iter().map(|(value, label)| (value.into(), label.into())).collect()
}

#[component]
pub fn Tick(
    #[prop(into)] name: String,
    #[prop(into)] label: String,
    checked: bool,
    #[prop(default = "on".into(), into)] value: String,
    #[prop(optional, into)] hint: Option<String>,
) -> impl IntoView {
    view! {
        <label class="tick">
            <input type="checkbox" name=name value=value checked=checked />
            <span>{label}{hint.map(|hint| view! { <span class="hint">{hint}</span> })}</span>
        </label>
    }
    .into_any()
}

#[component]
pub fn Hidden(name: &'static str, #[prop(into)] value: String) -> impl IntoView {
    view! { <input type="hidden" name=name value=value /> }.into_any()
}

/// For an editor of something that exists: which one, and as of which revision.
#[component]
pub fn Editing(#[prop(into)] id: String, revision: i64) -> impl IntoView {
    view! {
        <Hidden name="id" value=id />
        <Hidden name="revision" value=revision.to_string() />
    }
    .into_any()
}
