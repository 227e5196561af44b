//! How end users are recognised: issuers, the token tester, and anonymous visitors.

use leptos::{prelude::*, server_fn::ServerFn};
use serde_json::json;
use spendgate_domain::{
    config::{Plan, TokenScope, Visitors},
    user::PlanSource,
};
use spendgate_store::{
    Error, Result,
    admin::{Admin, documents::Edit},
};

use super::issuer::{login_label, scope_label};
use crate::{
    action::{Done, Fields, act, fragment},
    components::{
        fields::{Editing, Select, Text, shown},
        layout::Content,
        widgets::{Card, button_link, cells, link, table},
    },
    islands::{Form, Outcome, Preview},
    links,
    visit::Visit,
};

/// No plan's id has a space.
const NEW_PLAN: &str = "new plan";

#[server(prefix = "/admin/fn", endpoint = "preview-token")]
async fn preview_token(#[server(flatten)] form: Fields) -> std::result::Result<Outcome, ServerFnError> {
    fragment(|admin| async move {
        let Some(token) = form.given("token") else { return Ok(().into_any()) };
        let (tone, text) = match verdict(&admin, token).await {
            Err(Error::Invalid(flaw)) => ("banner bad", format!("Refused: {}.", flaw.problem)),
            other => ("banner good", other?),
        };
        Ok(view! { <p class=tone>{text}</p> }.into_any())
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "test-token")]
async fn test_token(#[server(flatten)] form: Fields) -> std::result::Result<Outcome, ServerFnError> {
    act(|admin| async move { Ok(Done::saying(verdict(&admin, form.get("token")).await?)) }).await
}

async fn verdict(admin: &Admin, token: &str) -> Result<String> {
    let report = admin.test_token(token).await?;
    let why = match (report.plan_source, &report.claimed_plan) {
        (PlanSource::Pinned, _) => "pinned by an operator".into(),
        (PlanSource::Default, Some(claimed)) => {
            format!("the default, since there is no plan called {claimed:.100}")
        }
        (PlanSource::Stripe, _) => "from their Stripe subscription".into(),
        (PlanSource::Default, None) => "the default".into(),
        (PlanSource::Reported, Some(claimed)) if claimed.eq_ignore_ascii_case(report.plan.as_str()) => {
            "from the token".into()
        }
        (PlanSource::Reported, _) => "as last reported".to_owned(),
    };
    let may = if report.scope == TokenScope::Calls { "make calls" } else { "only read usage" };
    let (issuer, user, plan, until) = (report.issuer, report.user, report.plan, report.expires_at);
    Ok(format!(
        "Accepted by {issuer}. It names {user}, on the plan {plan} ({why}). It may {may}, until {until}."
    ))
}

#[server(prefix = "/admin/fn", endpoint = "save-visitors")]
async fn save_visitors(#[server(flatten)] form: Fields) -> std::result::Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let mut patch = form.patch(&["plan", "session_seconds"]);
        if let Some(secret) = form.given("turnstile_secret") {
            patch["turnstile_secret"] = secret.into();
        }
        if patch["plan"] == NEW_PLAN {
            let limits = json!({"requests_per_day": 5, "requests_per_minute": 3, "concurrency": 1,
                "usd_per_day": "0.02", "max_input_chars": 4000, "max_output_tokens": 512});
            admin
                .save::<Plan>(
                    "visitor",
                    Edit::Replace,
                    json!({"title": "Visitor", "limits": limits, "inputs": []}),
                )
                .await?;
            patch["plan"] = "visitor".into();
        }
        let is_on = admin.save_only::<Visitors>(form.edit(), patch).await?.document.plan.is_some();
        Ok(Done::saying(if is_on { "Visitors are let in." } else { "Visitors are off." }))
    })
    .await
}

pub async fn end_users(visit: &Visit) -> Result<Content> {
    let issuers = visit.config.issuers.iter().map(|(id, issuer)| {
        cells![
            link(links::to(links::ISSUER, id.as_str()), id.as_str()),
            issuer.preset.map_or("Other", login_label),
            issuer.issuer.clone(),
            scope_label(issuer.scope),
        ]
    });
    let columns =
        [("Issuer", "wrap"), ("Service", ""), ("Project", "minor wrap"), ("Its tokens may", "wrap")];
    let issuers =
        table(columns, issuers, "None yet. Your backend can make sessions with its service key instead.");
    let visitors = visitors(visit).await?;
    let demo = visit.asker.is_demo().then(|| button_link("/me", "Open the playground"));
    let body = view! {
        <Card title="Your app's login" intro="With an issuer, a browser can use the token that it already has." aside=button_link(links::ISSUER, "Add issuer")>{issuers}</Card>
        <div class="columns even">
            <div class="stack wide-gaps">
                <Card title="Test a token" intro="See whom a JWT names, or why it fails. Nothing is stored.">
                    <Form action=TestToken::PATH>
                        <Text name="token" label="Token" placeholder="eyJhbGciOi…" required=true />
                        <Preview action=PreviewToken::PATH />
                        <noscript><button class="button">"Test"</button></noscript>
                    </Form>
                </Card>
                <Card title="What users are told" intro="Each refusal and meter state has a message that your app can show as it is.">
                    <div class="actions">{button_link(links::MESSAGES, "Reword messages")}{demo}</div>
                </Card>
            </div>
            {visitors}
        </div>
    };
    Ok(Content::new("End users", body))
}

async fn visitors(visit: &Visit) -> Result<AnyView> {
    let saved = visit.admin.get_only::<Visitors>().await?;
    let mut plans = visit.plan_choices();
    plans.retain(|(id, _)| visit.config.plans.get(id.as_str()).is_some_and(|plan| !plan.paid));
    if !visit.config.plans.contains_key("visitor") {
        plans.insert(0, (NEW_PLAN.into(), "A new one, with 5 requests a day".into()));
    }
    let stored = if saved.has_secret == Some(true) { "Stored. Leave blank to keep it." } else { "" };
    let intro = "A solved Cloudflare Turnstile buys a short session, counted by IP address. Behind a proxy, name it in Settings.";
    Ok(view! {
        <Card title="Anonymous visitors" intro>
            <Form action=SaveVisitors::PATH>
                <Editing id="" revision=saved.revision />
                <Select name="plan" label="Their plan" value=shown(saved.document.plan) choices=plans blank="None: visitors are off" />
                <Text name="turnstile_secret" label="Turnstile secret key" kind="password" autocomplete="new-password" placeholder=stored />
                <Text name="session_seconds" label="Session length in seconds" value=saved.document.session_seconds.to_string() required=true />
                <div class="actions"><button class="button primary">"Save visitors"</button></div>
            </Form>
        </Card>
    }
    .into_any())
}
