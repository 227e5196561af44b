//! Calls that were made, and calls that were refused.

use leptos::prelude::*;
use spendgate_domain::user::UserId;
use spendgate_store::{
    Result,
    admin::{calls::CallQuery, refusals::RefusalQuery},
};

use crate::{
    components::{
        fields::shown,
        layout::Content,
        records::{calls_table, refusals_table},
        widgets::{Card, pager, tabs},
    },
    links,
    visit::Visit,
};

pub async fn calls(visit: &Visit) -> Result<Content> {
    let (user, paging) = (chosen_user(visit), visit.paging());
    let page = visit.admin.calls(&CallQuery { user: user.clone() }, &paging).await?;
    let pager = pager(links::CALLS, &[("user", &shown(user.as_ref()))], paging.cursor.is_none(), page.next);
    Ok(frame(visit, user, (calls_table(visit, &page.items), pager).into_any()))
}

pub async fn refusals(visit: &Visit) -> Result<Content> {
    let (user, paid, paging) = (chosen_user(visit), visit.asker.query("paid"), visit.paging());
    let page =
        visit.admin.refusals(&RefusalQuery { user: user.clone(), paid: paid.is_some() }, &paging).await?;
    let query = [("user", &*shown(user.as_ref())), ("paid", &shown(paid))];
    let pager = pager(links::REFUSALS, &query, paging.cursor.is_none(), page.next);
    Ok(frame(visit, user, (refusals_table(visit, &page.items), pager).into_any()))
}

fn chosen_user(visit: &Visit) -> Option<UserId> {
    visit.asker.query("user")?.parse().ok()
}

fn frame(visit: &Visit, user: Option<UserId>, list: AnyView) -> Content {
    let title = user.as_ref().map_or("Everyone".into(), |user| format!("User {user}"));
    let (user, paid_now) = (shown(user), shown(visit.asker.query("paid")));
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
    let content =
        Content::new("Calls", view! { <Card title aside=tabs("Kind of call", views)>{list}</Card> });
    content.noting(format!("Times are in {}. Prompts and answers are never stored.", visit.zone()))
}
