//! Calls that were made, and calls that were refused.

use leptos::prelude::*;
use spendgate_domain::{input, settlement::Outcome};
use spendgate_store::{
    Result,
    admin::{calls::CallQuery, refusals::RefusalQuery},
};

use crate::{
    components::{
        fields::{Select, Text, shown},
        layout::Content,
        records::{calls_table, outcome_words, refusals_table},
        widgets::{button_link, pager, tabs},
    },
    links,
    visit::Visit,
};

const FILTERS: [&str; 6] = ["user", "model", "feature", "outcome", "from", "to"];

pub async fn calls(visit: &Visit) -> Result<Content> {
    let typed = FILTERS.map(|name| shown(visit.asker.query(name)));
    let filters: Vec<(&str, &str)> = FILTERS.into_iter().zip(typed.iter().map(String::as_str)).collect();
    let query: CallQuery =
        input::parse(filters.iter().copied().filter(|(_, value)| !value.is_empty()).collect())?;
    let (paging, [user, model, feature, outcome, from, to]) = (visit.paging(), typed.clone());
    let page = visit.admin.calls(&query, &paging).await?;

    let models = visit.config.models.keys().map(|id| (id.to_string(), id.to_string())).collect();
    let features: Vec<_> = visit.config.features.keys().map(|id| (id.to_string(), id.to_string())).collect();
    let outcomes =
        Outcome::ALL.iter().map(|outcome| (outcome.to_string(), outcome_words(*outcome).1.into())).collect();
    let exports = (
        button_link(links::with(links::CALLS_CSV, &filters), "Export calls"),
        button_link(links::with(links::USERS_CSV, &filters[4..]), "Export cost per user"),
    );
    let list = view! {
        <form class="inline-form" role="search" action=links::CALLS>
            <Text name="user" label="User id" value=user />
            <Select name="model" label="Model" value=model choices=models blank="Any" />
            {(!features.is_empty()).then(|| view! { <Select name="feature" label="Feature" value=feature choices=features blank="Any" /> })}
            <Select name="outcome" label="Outcome" value=outcome choices=outcomes blank="Any" />
            <Text name="from" label="From" kind="date" value=from />
            <Text name="to" label="To" kind="date" value=to />
            <button class="button">"Filter"</button>
        </form>
        {calls_table(visit, &page.items, true)}
        {pager(links::CALLS, &filters, paging.cursor.is_none(), page.next)}
    };
    Ok(frame(visit, exports.into_any(), list.into_any()))
}

pub async fn refusals(visit: &Visit) -> Result<Content> {
    let (user, paid, paging) =
        (shown(visit.asker.query("user")), shown(visit.asker.query("paid")), visit.paging());
    let page = visit
        .admin
        .refusals(&RefusalQuery { user: user.parse().ok(), paid: !paid.is_empty() }, &paging)
        .await?;
    let pager =
        pager(links::REFUSALS, &[("user", &user), ("paid", &paid)], paging.cursor.is_none(), page.next);
    let everyone = (!user.is_empty())
        .then(|| button_link(links::with(links::REFUSALS, &[("paid", &paid)]), "Show everyone"));
    Ok(frame(visit, everyone.into_any(), (refusals_table(visit, &page.items, true), pager).into_any()))
}

fn frame(visit: &Visit, buttons: AnyView, list: AnyView) -> Content {
    let (user, paid_now) = (shown(visit.asker.query("user")), shown(visit.asker.query("paid")));
    let tab = |label, path, paid| {
        (
            label,
            links::with(path, &[("user", &user), ("paid", paid)]),
            visit.asker.path() == path && paid_now == paid,
        )
    };
    let views = vec![
        tab("Admitted", links::CALLS, ""),
        tab("Refused", links::REFUSALS, ""),
        tab("Paying, refused", links::REFUSALS, "true"),
    ];
    let body = view! { <section class="card"><header>{tabs("Kind of call", views)}<div class="actions">{buttons}</div></header>{list}</section> };
    Content::new("Calls", body)
        .noting(format!("Times are in {}. Prompts and answers are never stored.", visit.zone()))
}
