//! Small, general pieces of a page.

use leptos::prelude::*;

use crate::islands::Form;

#[component]
pub fn Card(
    #[prop(into)] title: String,
    /// Shown opposite the title.
    #[prop(optional)]
    aside: Option<AnyView>,
    #[prop(optional, into)] intro: Option<String>,
    children: Children,
) -> impl IntoView {
    view! {
        <section class="card">
            <header><h2>{title}</h2>{aside}</header>
            {intro.map(|intro| view! { <p class="hint intro">{intro}</p> })}
            {children()}
        </section>
    }
    .into_any()
}

#[component]
pub fn Stat(
    label: &'static str,
    #[prop(into)] figure: String,
    #[prop(optional, into)] of: String,
    #[prop(optional)] alarming: bool,
    children: Children,
) -> impl IntoView {
    view! {
        <section class="card stat">
            <h2>{label}</h2>
            <p class="figure" class:alarming=alarming><strong>{figure}</strong> " " {of}</p>
            {children()}
        </section>
    }
    .into_any()
}

/// A form that asks before it acts. A button opens it by naming its id in `popovertarget`.
#[component]
pub fn Dialog(
    #[prop(into)] id: String,
    #[prop(into)] title: String,
    action: &'static str,
    #[prop(into)] confirm: String,
    #[prop(optional)] danger: bool,
    children: Children,
) -> impl IntoView {
    let (label, target) = (title.clone(), id.clone());
    view! {
        <div id=id popover="auto" class="dialog" role="dialog" aria-label=label>
            <Form action=action>
                <h2>{title}</h2>
                {children()}
                <div class="actions">
                    <button class="button primary" class:danger=danger>{confirm}</button>
                    <button class="button" type="button" popovertarget=target popovertargetaction="hide">"Cancel"</button>
                </div>
            </Form>
        </div>
    }
    .into_any()
}

/// A share as a percentage for an SVG attribute. Attributes, unlike styles, pass the content security policy.
fn percent(part: u64, whole: u64) -> String {
    format!("{:.2}%", if whole == 0 { 100.0 } else { (part as f64 / whole as f64).min(1.0) * 100.0 })
}

/// A bar that fills as a limit is used. The figures must also be given in text.
#[component]
pub fn Gauge(
    used: u64,
    limit: u64,
    #[prop(optional)] held: u64,
    #[prop(optional_no_strip)] mark: Option<u64>,
) -> impl IntoView {
    let nearly_spent = u128::from(used) * 10 >= u128::from(limit) * 9;
    view! {
        <svg class="gauge" class:spent=nearly_spent aria-hidden="true">
            <rect class="track" width="100%"></rect>
            <rect class="held" width=percent(used.saturating_add(held), limit)></rect>
            <rect class="used" width=percent(used, limit)></rect>
            {mark.map(|mark| view! { <rect class="mark" x=percent(mark, limit) width="2"></rect> })}
        </svg>
    }
    .into_any()
}

/// Rows of a label, an amount and its text, each over a bar in proportion to the largest.
pub fn ranking(rows: Vec<(String, u64, String)>, if_empty: &'static str) -> AnyView {
    let Some(largest) = rows.iter().map(|(_, amount, _)| (*amount).max(1)).max() else {
        return empty(if_empty);
    };
    let row = |(label, amount, text): (String, u64, String)| {
        view! {
            <li>
                <svg aria-hidden="true"><rect width=percent(amount, largest) height="100%" rx="4"></rect></svg>
                <span>{label}</span>
                <span>{text}</span>
            </li>
        }
    };
    view! { <ul class="ranking">{rows.into_iter().map(row).collect_view()}</ul> }.into_any()
}

pub fn empty(text: &'static str) -> AnyView {
    view! { <p class="empty">{text}</p> }.into_any()
}

pub fn badge(tone: &'static str, text: impl Into<String>) -> AnyView {
    view! { <span class=format!("badge {tone}")>{text.into()}</span> }.into_any()
}

pub fn link(href: impl Into<String>, text: impl Into<String>) -> AnyView {
    view! { <a href=href.into()>{text.into()}</a> }.into_any()
}

pub fn button_link(href: impl Into<String>, text: &'static str) -> AnyView {
    view! { <a class="button small" href=href.into()>{text}</a> }.into_any()
}

/// A column's heading and class: `number` aligns it right, and `minor` hides it on a phone.
pub type Column = (&'static str, &'static str);

pub fn table<const N: usize>(
    columns: [Column; N],
    rows: impl IntoIterator<Item = [AnyView; N]>,
    if_empty: &'static str,
) -> AnyView {
    any_table(&columns, rows.into_iter().map(Vec::from).collect(), if_empty)
}

fn any_table(columns: &[Column], rows: Vec<Vec<AnyView>>, if_empty: &'static str) -> AnyView {
    if rows.is_empty() {
        return empty(if_empty);
    }
    let row = |cells: Vec<AnyView>| {
        let cells =
            cells.into_iter().zip(columns).map(|(cell, (_, class))| view! { <td class=*class>{cell}</td> });
        view! { <tr>{cells.collect_view()}</tr> }
    };
    let heading =
        |(heading, class): &Column| view! { <th class=*class scope="col"><span>{*heading}</span></th> };
    view! {
        <table>
            <thead><tr>{columns.iter().map(heading).collect_view()}</tr></thead>
            <tbody>{rows.into_iter().map(row).collect_view()}</tbody>
        </table>
    }
    .into_any()
}

/// The cells of one row, from anything that can be shown.
macro_rules! cells {
    ($($cell:expr),+ $(,)?) => { [$(leptos::prelude::IntoAny::into_any($cell)),+] };
}
pub(crate) use cells;

/// Links to the first and next pages of a list that `query` describes.
pub fn pager(path: &str, query: &[(&str, &str)], is_first: bool, next: Option<String>) -> AnyView {
    let at = |cursor: &str| crate::links::with(path, &[query, &[("cursor", cursor)]].concat());
    let (first, next) = (
        (!is_first).then(|| button_link(at(""), "First page")),
        next.map(|next| button_link(at(&next), "Next page")),
    );
    (first.is_some() || next.is_some())
        .then(|| view! { <nav class="pager" aria-label="Pages">{first}{next}</nav> })
        .into_any()
}

/// Links between views of one thing. Each has its label, its address and whether it is the one shown.
pub fn tabs(label: &'static str, tabs: Vec<(impl Into<String>, String, bool)>) -> AnyView {
    let tabs = tabs.into_iter().map(|(text, href, current)| (text.into(), href, current));
    let tab = |(text, href, current): (String, String, bool)| view! { <a href=href aria-current=current.then_some("true")>{text}</a> };
    view! { <nav class="tabs" aria-label=label>{tabs.map(tab).collect_view()}</nav> }.into_any()
}
