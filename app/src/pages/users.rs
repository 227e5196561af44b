//! Finding users.

use leptos::{prelude::*, server_fn::ServerFn};
use spendgate_store::admin::user_list::{UserOrder, UserQuery};

use crate::{
    action::{Done, Fields, act},
    components::{
        fields::{Select, Text, choices, shown},
        layout::Content,
        records::users_table,
        widgets::{Dialog, pager},
    },
    islands::Outcome,
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "add-user")]
async fn add_user(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let id = form
            .get("id")
            .trim()
            .parse()
            .map_err(|problem| spendgate_domain::input::Invalid::new("id", problem))?;
        let user = admin.patch_user(&id, serde_json::json!({})).await?;
        Ok(Done::quietly().at(links::to(links::USER, user.id.as_str())))
    })
    .await
}

pub async fn users(visit: &Visit) -> spendgate_store::Result<Content> {
    let [search, sort, plan, status] =
        ["q", "sort", "plan", "status"].map(|name| shown(visit.asker.query(name)));
    let order = sort.parse().unwrap_or(UserOrder::Today);
    let (query, paging) = (
        UserQuery {
            q: Some(search.clone()),
            sort: order,
            plan: plan.parse().ok(),
            status: status.parse().ok(),
        },
        visit.paging(),
    );
    let page = visit.admin.users(&query, &paging).await?;
    let if_empty = match [&search, &plan, &status].iter().all(|filter| filter.is_empty()) {
        true => "There are no users yet. Each one appears here with their first call.",
        false => "No user matches.",
    };
    let orders = choices([("today", "Spend today"), ("month", "Spend this month"), ("id", "Id")]);
    let statuses = choices([
        ("at_quota", "Out of quota"),
        ("unprofitable", "Costs more than they pay"),
        ("blocked", "Blocked"),
        ("suspended", "Has a suspended model"),
    ]);
    let pager = pager(
        links::USERS,
        &[("q", &search), ("sort", &sort), ("plan", &plan), ("status", &status)],
        paging.cursor.is_none(),
        page.next,
    );
    let body = view! {
        <section class="card">
            <form class="inline-form" role="search" action=links::USERS>
                <Text name="q" label="Id or name" kind="search" value=search.clone() />
                <Select name="plan" label="Plan" value=plan choices=visit.plan_choices() blank="Any" />
                <Select name="status" label="Status" value=status choices=statuses blank="Any" />
                <Select name="sort" label="Sort by" value=order.as_str() choices=orders />
                <button class="button">"Search"</button>
                <button class="button apart" type="button" popovertarget="add-user">"Add user"</button>
            </form>
            {users_table(&page.items, if_empty)}
            {pager}
        </section>
        <Dialog id="add-user" title="Add a user" action=AddUser::PATH confirm="Add user">
            <Text name="id" label="User id" hint="Your app's own id for them. Users are also added by their first call." required=true />
        </Dialog>
    };
    Ok(Content::new("Users", body))
}
