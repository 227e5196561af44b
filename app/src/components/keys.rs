//! Listing, creating and revoking keys, whether a user's or the app's own.

use leptos::{prelude::*, server_fn::ServerFn};
use serde_json::json;
use spendgate_domain::user::UserId;
use spendgate_store::admin::page::Paging;

use super::{
    fields::{Hidden, Text, shown},
    widgets::{Dialog, cells, table},
};
use crate::{
    action::{Done, Fields, act},
    islands::{Form, Outcome},
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "create-key")]
async fn create_key(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let owner: Option<UserId> =
            (!form.get("user").is_empty()).then(|| form.parsed("user")).transpose()?;
        let created = admin.create_key(owner.as_ref(), json!({"name": form.get("name")})).await?;
        Ok(Done::revealing("Here is the new key.", created.key))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "revoke-key")]
async fn revoke_key(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        admin.revoke_key(form.get("id")).await?;
        Ok(Done::saying("The key is revoked."))
    })
    .await
}

/// One user's keys or, with no owner, the service keys.
pub async fn keys(visit: &Visit, owner: Option<&UserId>) -> spendgate_store::Result<AnyView> {
    let keys = visit.admin.keys(owner, &Paging::first(1000)).await?.items;
    let rows = keys.into_iter().map(|key| {
        let revoke = view! {
            <button class="link danger" popovertarget=key.id.clone()>"Revoke"</button>
            <Dialog id=key.id.clone() title=format!("Revoke {}?", key.hint) action=RevokeKey::PATH confirm="Revoke key" danger=true>
                <p>"Anything that uses it is refused from its next call. This cannot be undone."</p>
                <Hidden name="id" value=key.id />
            </Dialog>
        };
        cells![key.name, view! { <code>{key.hint}</code> }, visit.date(key.created_at), revoke]
    });
    let (user, example) = (shown(owner), if owner.is_some() { "Laptop" } else { "Production backend" });
    Ok(view! {
        {table([("Name", "wrap"), ("Key", ""), ("Created", "minor"), ("Actions", "controls")], rows, "There are no keys yet.")}
        <Form action=CreateKey::PATH>
            <div class="inline-form">
                <Hidden name="user" value=user />
                <Text name="name" label="Name for a new key" placeholder=example required=true />
                <button class="button primary">"Create key"</button>
            </div>
        </Form>
    }
    .into_any())
}
