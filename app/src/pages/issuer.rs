//! The issuer editor.

use leptos::{prelude::*, server_fn::ServerFn};
use spendgate_domain::config::{Issuer, Login, TokenScope};

use crate::{
    action::{Done, Fields, act},
    components::{
        editor::Editor,
        fields::{Select, Text, Tick, shown},
        layout::Content,
        widgets::Card,
    },
    islands::Outcome,
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "save-issuer")]
async fn save_issuer(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let mut patch =
            form.patch(&["preset", "issuer", "audience", "jwks_url", "scope", "plan_claim", "user_prefix"]);
        if form.given("hs256_secret").or(form.given("remove_secret")).is_some() {
            patch["hs256_secret"] = form.given("hs256_secret").into();
        }
        admin.save::<Issuer>(form.get("id"), form.edit(), patch).await?;
        Ok(Done::saying("The issuer is saved. Test one of its tokens to be sure of it.").at(links::END_USERS))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "delete-issuer")]
async fn delete_issuer(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        admin.delete::<Issuer>(form.get("id")).await?;
        Ok(Done::saying("The issuer is deleted.").at(links::END_USERS))
    })
    .await
}

pub fn login_label(login: Login) -> &'static str {
    match login {
        Login::Supabase => "Supabase",
        Login::Clerk => "Clerk",
        Login::Auth0 => "Auth0",
        Login::Firebase => "Firebase",
    }
}

pub fn scope_label(scope: TokenScope) -> &'static str {
    match scope {
        TokenScope::Usage => "Only read usage",
        TokenScope::Calls => "Read usage and call models",
    }
}

pub async fn issuer(visit: &Visit) -> spendgate_store::Result<Content> {
    let editor = Editor::<Issuer>::open(visit, "issuer").await?;
    let identity = editor.identity("Name", "app", "Your own short name for it.");
    let logins = Login::ALL.iter().map(|login| (login.to_string(), login_label(*login).into())).collect();
    let scopes =
        TokenScope::ALL.iter().map(|scope| (scope.to_string(), scope_label(*scope).into())).collect();
    let preset = shown(editor.document().map_or(Some(Login::Supabase), |issuer| issuer.preset));
    let (project, scope) =
        (editor.value(|issuer| issuer.issuer.clone()), editor.value(|issuer| issuer.scope.to_string()));
    let optional = |read: fn(&Issuer) -> &Option<String>| editor.value(|issuer| shown(read(issuer).as_ref()));
    let (audience, keys) = (optional(|issuer| &issuer.audience), optional(|issuer| &issuer.jwks_url));
    let (claim, prefix) = (optional(|issuer| &issuer.plan_claim), optional(|issuer| &issuer.user_prefix));
    let has_secret = editor.saved.as_ref().is_some_and(|saved| saved.has_secret == Some(true));
    let stored = if has_secret { "Stored. Leave blank to keep it." } else { "" };
    let fields = view! {
        <Card title="Your login service">
            <div class="fields">
                {identity}
                <Select name="preset" label="Service" value=preset choices=logins blank="Other" />
                <Text name="issuer" label="Project URL or id" value=project hint="For another service, the tokens' iss." required=true />
                <Select name="scope" label="Its tokens may" value=scope choices=scopes hint="A user who may call models can send any prompt, within their plan." />
                <Text name="plan_claim" label="Claim that holds the plan" value=claim placeholder="None" hint="Such as app_metadata.plan, or pla for Clerk." />
                <Text name="user_prefix" label="Prefix for its users' ids" value=prefix placeholder="None" hint="Needed from the second issuer on. Changing it makes everyone a new user." />
            </div>
        </Card>
        <Card title="Only if needed" intro="Supabase and Firebase projects usually need none of these.">
            <div class="fields">
                <Text name="audience" label="Audience" value=audience hint="For Auth0, your API's identifier. For Clerk, your app's origins." />
                <Text name="jwks_url" label="JWKS URL" value=keys hint="Where another service publishes its keys." />
                <Text name="hs256_secret" label="HS256 secret" kind="password" autocomplete="new-password" placeholder=stored hint="Supabase calls it the legacy JWT secret." />
            </div>
            {has_secret.then(|| view! { <Tick name="remove_secret" label="Remove the stored secret" checked=false /> })}
        </Card>
    };
    let warning = view! { <p>"Its tokens stop working at once. Its users and their usage stay."</p> };
    Ok(editor.page(SaveIssuer::PATH, links::END_USERS, fields, DeleteIssuer::PATH, warning))
}
