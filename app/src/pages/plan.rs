//! The plan editor.

use leptos::{prelude::*, server_fn::ServerFn};
use serde_json::json;
use spendgate_domain::{
    config::{InputKind, Plan},
    limits::Limits,
};

use crate::{
    action::{Done, Fields, act},
    components::{
        fields::{Editing, Hidden, Select, Text, Tick, shown},
        layout::Content,
        limits::limit_fields,
        widgets::{Card, Dialog},
    },
    islands::{Form, Outcome},
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "save-plan")]
async fn save_plan(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let mut patch = form.patch(&["title", "price_usd_per_month", "limits", "upgrade"]);
        patch["paid"] = form.given("paid").is_some().into();
        patch["inputs"] = form.ticked("inputs").into();
        patch["models"] = form.given("all_models").is_none().then(|| form.ticked("models")).into();
        if form.given("upgrade.plan").is_none() && form.given("upgrade.url").is_none() {
            patch["upgrade"] = json!(null);
        }
        let saved = admin.save::<Plan>(form.get("id"), form.edit(), patch).await?;
        Ok(Done::saying(format!("{} is saved, and applies from the next call.", saved.document.title))
            .at(links::PLANS))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "delete-plan")]
async fn delete_plan(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        admin.delete_plan(form.get("id"), Some(&form.parsed("move_to")?)).await?;
        Ok(Done::saying("The plan is deleted.").at(links::PLANS))
    })
    .await
}

pub async fn plan(visit: &Visit) -> spendgate_store::Result<Content> {
    let saved = match visit.asker.query("id") {
        Some(id) => Some(visit.admin.get::<Plan>(&id).await?),
        None => None,
    };
    // A new plan starts from the default plan's limits, so that it is never unlimited by omission.
    let starter = visit
        .config
        .plans
        .get(&visit.config.settings.default_plan)
        .map(|plan| plan.limits)
        .unwrap_or_default();
    let plan = saved
        .as_ref()
        .map_or_else(|| Plan { limits: starter, ..Plan::default() }, |saved| saved.document.clone());
    let id = saved.as_ref().map(|saved| saved.id.clone());
    let title = if id.is_some() { format!("{} plan", plan.title) } else { "New plan".into() };
    let others: Vec<_> =
        visit.plan_choices().into_iter().filter(|(each, _)| Some(each) != id.as_ref()).collect();

    let identity = match &saved {
        Some(saved) => view! { <Editing id=saved.id.clone() revision=saved.revision /> }.into_any(),
        None => view! { <Text name="id" label="Id" placeholder="team" hint="What your backend sends as Spendgate-Plan." required=true /> }.into_any(),
    };
    let (access, limits) = (access(visit, &plan), limit_fields(&plan.limits, &Limits::default()));
    let (upgrade_plan, upgrade_url) =
        plan.upgrade.map(|upgrade| (upgrade.plan.to_string(), shown(upgrade.url))).unwrap_or_default();
    let deletion = id.clone().map(|id| deletion(id, others.clone()));
    let body = view! {
        <Form action=SavePlan::PATH>
            <Card title="About">
                <div class="fields">
                    {identity}
                    <Text name="title" label="Title" value=plan.title hint="What your users see." />
                    <Text name="price_usd_per_month" label="Price a month, in dollars" value=shown(plan.price_usd_per_month) hint="Used only to show who costs more than they pay." />
                </div>
                <Tick name="paid" label="This is a paid plan" checked=plan.paid hint="Its users carry on past the budget's cut-off, and when the switch is on “Paid plans only”." />
            </Card>
            <Card title="Limits for each user" intro="A blank sets no limit, and 0 blocks. Saving never resets anyone's usage.">{limits}</Card>
            {access}
            <Card title="Upgrade" intro="Users who run out are told what this plan would give them.">
                <div class="fields">
                    <Select name="upgrade.plan" label="Next plan" value=upgrade_plan choices=others blank="None" />
                    <Text name="upgrade.url" label="Pricing page" value=upgrade_url placeholder="https://example.com/pricing" />
                </div>
            </Card>
            <div class="actions">
                <button class="button primary">"Save plan"</button>
                <a class="button" href=links::PLANS>"Cancel"</a>
                {id.is_some().then(|| view! { <button class="button danger apart" type="button" popovertarget="delete">"Delete"</button> })}
            </div>
        </Form>
        {deletion}
    };
    Ok(Content::new(title, body))
}

fn access(visit: &Visit, plan: &Plan) -> AnyView {
    // The plan's own list comes first and in its order, so that saving an untouched form changes nothing.
    let mut models = plan.models.clone().unwrap_or_default();
    let unlisted: Vec<_> =
        visit.config.models.keys().map(|id| id.to_string()).filter(|id| !models.contains(id)).collect();
    models.extend(unlisted);
    let model = |(index, id): (usize, String)| {
        view! { <Tick name=format!("models.{index}") label=id.clone() checked=plan.allows_model(&id) value=id /> }
    };
    let models = models.into_iter().enumerate().map(model).collect_view();
    let input = |(index, kind): (usize, &InputKind)| {
        let label = match kind {
            InputKind::Images => "Allow images",
            InputKind::Pdfs => "Allow PDFs",
            InputKind::Audio => "Allow audio, in and out",
            InputKind::Files => "Allow any file",
        };
        view! { <Tick name=format!("inputs.{index}") label checked=plan.inputs.contains(kind) value=kind.as_str() /> }
    };
    let (inputs, all_models) =
        (InputKind::ALL.iter().enumerate().map(input).collect_view(), plan.models.is_none());
    view! {
        <Card title="Models and input">
            <div class="model-choice" data-field="models">
                <Tick name="all_models" label="Allow every model" checked=all_models hint="Including any that you add later." />
                <div class="ticks">{models}</div>
                <p class="problem" role="alert"></p>
            </div>
            {inputs}
            <p class="hint">"A call with a PDF, audio or a file holds the model's whole context, so the quotas need room for that."</p>
        </Card>
    }
    .into_any()
}

fn deletion(id: String, others: Vec<(String, String)>) -> AnyView {
    view! {
        <Dialog id="delete" title="Delete this plan?" action=DeletePlan::PATH confirm="Delete plan" danger=true>
            <Hidden name="id" value=id />
            <Select name="move_to" label="Move its users to" choices=others />
        </Dialog>
    }
    .into_any()
}
