//! The app's features: their spend, their switches, and what each plan allows of them.

use leptos::{prelude::*, server_fn::ServerFn};
use serde_json::json;
use spendgate_domain::{
    config::{Feature, Plan, SwitchState},
    input::{Count, Slug},
    limits::Limits,
    user::UserId,
};
use spendgate_store::{Error, Result, admin::documents::Saved};

use crate::{
    action::{Done, Fields, act},
    components::{
        editor::Editor,
        fields::{Editing, Hidden, Select, Text},
        layout::Content,
        limits::limit_fields,
        widgets::{Card, badge, button_link, cells, empty, link, table},
    },
    islands::{Form, Outcome},
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "save-feature")]
async fn save_feature(#[server(flatten)] form: Fields) -> std::result::Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let saved =
            admin.save::<Feature>(form.get("id"), form.edit(), form.patch(&["title", "state"])).await?;
        Ok(Done::saying("The feature is saved.").at(links::to(links::FEATURE, &saved.id)))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "limit-feature")]
async fn limit_feature(#[server(flatten)] form: Fields) -> std::result::Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let feature: Slug = form.parsed("feature")?;
        let patch = json!({"features": {feature.as_str(): form.patch(&["limits"])}});
        let saved = admin.save::<Plan>(form.get("id"), form.edit(), patch).await.map_err(|mut error| {
            if let Error::Invalid(invalid) = &mut error {
                invalid.field = invalid.field.replace(&format!("features.{feature}."), "");
            }
            error
        })?;
        Ok(Done::saying(format!("The limits on {} are saved.", saved.document.title)))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "delete-feature")]
async fn delete_feature(#[server(flatten)] form: Fields) -> std::result::Result<Outcome, ServerFnError> {
    act(|admin| async move {
        admin.delete::<Feature>(form.get("id")).await?;
        Ok(Done::saying("The feature is deleted.").at(links::FEATURES))
    })
    .await
}

fn state_words(state: SwitchState) -> (&'static str, &'static str) {
    match state {
        SwitchState::Open => ("good", "Open"),
        SwitchState::PaidOnly => ("warning", "Paid plans only"),
        SwitchState::Paused => ("bad", "Paused"),
    }
}

pub async fn features(visit: &Visit) -> Result<Content> {
    let intro =
        "Your backend names one in the Spendgate-Feature header. It appears here after its first call.";
    let list = spend_table(visit, None).await?.unwrap_or_else(|| empty("No call has named a feature yet."));
    Ok(Content::new(
        "Features",
        view! { <Card title="All features" intro aside=button_link(links::FEATURE, "New feature")>{list}</Card> },
    ))
}

/// Every feature, or those that one user has used this month. The dearest comes first.
pub async fn spend_table(visit: &Visit, user: Option<&UserId>) -> Result<Option<AnyView>> {
    let spend = visit.admin.spend_by_feature(user).await?;
    let mut features: Vec<_> =
        visit.config.features.iter().filter(|(id, _)| user.is_none() || spend.contains_key(*id)).collect();
    features.sort_by_key(|(id, _)| std::cmp::Reverse(spend.get(*id).map(|spend| spend.month.usd)));
    let rows = features.iter().map(|(id, feature)| {
        let (spend, (tone, state)) =
            (spend.get(*id).copied().unwrap_or_default(), state_words(feature.state));
        cells![
            link(links::to(links::FEATURE, id.as_str()), id.as_str()),
            badge(tone, state),
            Count(spend.today.requests).to_string(),
            Count(spend.today.refused).to_string(),
            spend.today.usd.pretty(),
            spend.month.usd.pretty(),
        ]
    });
    let columns = [
        ("Feature", "main"),
        ("Switch", ""),
        ("Requests today", "number minor"),
        ("Refused today", "number minor"),
        ("Today", "number"),
        ("Month", "number minor"),
    ];
    Ok((!features.is_empty()).then(|| table(columns, rows, "")))
}

pub async fn feature(visit: &Visit) -> Result<Content> {
    let editor = Editor::<Feature>::open(visit, "feature").await?;
    let identity = editor.identity("Id", "summarise", "What your backend sends as Spendgate-Feature.");
    let (title, state) =
        (editor.value(|feature| feature.title.clone()), editor.value(|feature| feature.state.to_string()));
    let states =
        SwitchState::ALL.iter().map(|state| (state.to_string(), state_words(*state).1.into())).collect();
    let fields = view! {
        <Card title="About">
            <div class="fields">
                {identity}
                <Text name="title" label="Title" value=title placeholder="summaries" hint="A plural, as in “3 of 10 summaries left today”." />
                <Select name="state" label="Switch" value=state choices=states />
            </div>
        </Card>
    };
    let warning = view! { <p>"Its past spend stays. A call that names it creates it again."</p> };
    let page = editor.page(SaveFeature::PATH, links::FEATURES, fields, DeleteFeature::PATH, warning);
    let Some(id) = editor.id() else { return Ok(page) };

    let form = |plan: Saved<Plan>| {
        let limits = plan.document.features.get(id.as_str()).map(|terms| terms.limits).unwrap_or_default();
        let (id, title, fields) =
            (id.clone(), plan.document.title, limit_fields(&limits, &plan.document.limits));
        let summary = format!(
            "{title}: {}",
            if limits == Limits::default() {
                "only the plan's own limits"
            } else {
                "has limits for this feature"
            }
        );
        view! {
            <details open={limits != Limits::default()}>
                <summary>{summary}</summary>
                <Form action=LimitFeature::PATH>
                    <Editing id=plan.id revision=plan.revision />
                    <Hidden name="feature" value=id />
                    {fields}
                    <div class="actions"><button class="button">{format!("Save limits on {title}")}</button></div>
                </Form>
            </details>
        }
    };
    let plans = visit.admin.all::<Plan>().await?.into_iter().map(form).collect_view();
    let intro = "These apply to each user, on top of their plan's own limits, which are shown in grey.";
    Ok(page.followed_by(view! { <Card title="Limits by plan" intro>{plans}</Card> }))
}
