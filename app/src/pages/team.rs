//! Operators, and the signed-in one's own account. They are shown on the settings page.

use leptos::{prelude::*, server_fn::ServerFn};
use spendgate_store::{admin::team::Member, operators::Role};

use crate::{
    action::{Done, Fields, act, act_on_own_account},
    components::{
        fields::{Hidden, Select, Text, choices},
        widgets::{Card, Dialog, badge, cells, table},
    },
    guard::Asker,
    islands::{Form, Outcome},
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "invite")]
async fn invite(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let link = links::with(
            links::SETUP,
            &[("token", &admin.invite(form.get("email"), form.parsed("role")?).await?)],
        );
        Ok(Done::revealing(
            "Send them this link, which works once within 7 days.",
            Asker::current()?.origin() + &link,
        ))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "set-role")]
async fn set_role(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let role = (form.get("role") != "none").then(|| form.parsed("role")).transpose()?;
        admin.set_role(form.get("email"), role).await?;
        Ok(Done::saying(if role.is_some() { "The role is changed." } else { "The operator is removed." }))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "change-password")]
async fn change_password(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act_on_own_account(|asker, email| async move {
        asker.begin_session(
            &asker
                .operators()
                .change_password(&email, form.get("current"), form.get("new"), asker.address())
                .await?,
        );
        Ok(Done::saying("Your password is changed, and your other sessions have ended."))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "sign-out-everywhere")]
async fn sign_out_everywhere() -> Result<Outcome, ServerFnError> {
    act_on_own_account(|asker, email| async move {
        asker.operators().sign_out_everywhere(&email).await?;
        Ok(Done::saying("You are signed out everywhere.").at(links::SIGN_IN))
    })
    .await
}

fn roles() -> Vec<(String, String)> {
    choices([("viewer", "Viewer: sees everything"), ("admin", "Admin: changes everything")])
}

pub async fn operators(visit: &Visit) -> spendgate_store::Result<AnyView> {
    let row = |(index, Member { email, role, invited_until }): (usize, Member)| {
        let (id, address) = (format!("operator-{index}"), email.clone());
        let options =
            [if invited_until.is_some() { Vec::new() } else { roles() }, choices([("none", "Remove")])]
                .concat();
        let change = view! {
            <button class="link" popovertarget=id.clone()>"Change"</button>
            <Dialog id=id.clone() title=email.clone() action=SetRole::PATH confirm="Apply">
                <Hidden name="email" value=address />
                <Select name="role" label="Access" value=role.as_str() choices=options />
            </Dialog>
        };
        let invited =
            invited_until.map(|until| badge("info", format!("Invited until {}", visit.date(until))));
        cells![(email, " ", invited), if role == Role::Admin { "Admin" } else { "Viewer" }, change]
    };
    let members = table(
        [("Operator", "wrap"), ("Role", ""), ("Actions", "controls")],
        visit.admin.team().await?.into_iter().enumerate().map(row),
        "",
    );
    Ok(view! {
        <Card title="Operators">
            {members}
            <Form action=Invite::PATH>
                <div class="inline-form">
                    <Text name="email" label="E-mail address" kind="email" required=true />
                    <Select name="role" label="Role" choices=roles() />
                    <button class="button primary">"Invite"</button>
                </div>
            </Form>
        </Card>
    }
    .into_any())
}

pub fn own_account() -> AnyView {
    let everywhere = view! { <Form action=SignOutEverywhere::PATH><button class="button small own">"Sign out everywhere"</button></Form> }.into_any();
    view! {
        <Card title="Your account" aside=everywhere>
            <Form action=ChangePassword::PATH>
                <div class="inline-form own">
                    <Text name="current" label="Current password" kind="password" autocomplete="current-password" required=true />
                    <Text name="new" label="New password" kind="password" autocomplete="new-password" required=true />
                    <button class="button own">"Change password"</button>
                </div>
            </Form>
        </Card>
    }
    .into_any()
}
