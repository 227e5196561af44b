//! The plan editor.

use leptos::{prelude::*, server_fn::ServerFn};
use serde_json::{Value, json};
use spendgate_domain::{
    config::{InputKind, Plan},
    limits::Limits,
};

use super::plan_outlook::PreviewPlan;
use crate::{
    action::{Done, Fields, act},
    components::{
        editor::Editor,
        fields::{Hidden, Select, Text, Tick, shown},
        layout::Content,
        limits::limit_fields,
        watch::watch_report,
        widgets::Card,
    },
    islands::{Outcome, Preview},
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "save-plan")]
async fn save_plan(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let mut patch = patch_from(&form);
        // The form has no fields for a copied plan's limits on features.
        if let Some(copied) = form.given("replay").filter(|_| form.given("revision").is_none()) {
            patch["features"] = json!(admin.get::<Plan>(copied).await?.document.features);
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

pub fn patch_from(form: &Fields) -> Value {
    let mut patch = form.patch(&["title", "price_usd_per_month", "limits", "upgrade"]);
    patch["paid"] = form.given("paid").is_some().into();
    patch["watch_only"] = form.given("watch_only").is_some().into();
    patch["inputs"] = form.ticked("inputs").into();
    patch["models"] = form.given("all_models").is_none().then(|| form.ticked("models")).into();
    if form.given("upgrade.plan").is_none() && form.given("upgrade.url").is_none() {
        patch["upgrade"] = json!(null);
    }
    patch
}

pub async fn plan(visit: &Visit) -> spendgate_store::Result<Content> {
    let (editor, copied) = (Editor::<Plan>::open(visit, "plan").await?, visit.asker.query("copy"));
    let template = |id: &str| visit.config.plans.get(id).map(|plan| Plan::clone(plan)).unwrap_or_default();
    let plan = match (editor.document(), &copied) {
        (Some(plan), _) => plan.clone(),
        (None, Some(id)) => Plan { title: format!("Copy of {}", template(id).title), ..template(id) },
        // It starts from the default plan's limits, so that it is never unlimited by omission.
        (None, None) => {
            Plan { limits: template(visit.config.settings.default_plan.as_str()).limits, ..Plan::default() }
        }
    };
    let others: Vec<_> =
        visit.plan_choices().into_iter().filter(|(each, _)| Some(each) != editor.id().as_ref()).collect();
    let (identity, replayed) = (
        editor.identity("Id", "team", "What your backend sends as Spendgate-Plan."),
        shown(editor.id().or(copied)),
    );
    let watched = match editor.id().filter(|_| plan.watch_only) {
        Some(id) => Some(watch_report(visit, &id).await?),
        None => None,
    };
    let (access, limits) = (access(visit, &plan), limit_fields(&plan.limits, &Limits::default()));
    let (upgrade_plan, upgrade_url) =
        plan.upgrade.map(|upgrade| (upgrade.plan.to_string(), shown(upgrade.url))).unwrap_or_default();
    let warning = view! { <Select name="move_to" label="Move its users to" choices=others.clone() /> };
    let fields = view! {
        <div class="columns top">
            <div class="stack wide-gaps">
                {watched}
                <Card title="About">
                    <div class="fields">
                        {identity}
                        <Text name="title" label="Title" value=plan.title hint="What your users see." />
                        <Text name="price_usd_per_month" label="Price a month, in dollars" value=shown(plan.price_usd_per_month) hint="Used to show who costs more than they pay." />
                    </div>
                    <Tick name="paid" label="This is a paid plan" checked=plan.paid hint="Its users carry on past the budget's cut-off, and when the switch is on “Paid plans only”." />
                </Card>
                <Card title="Limits for each user" intro="A blank sets no limit, and 0 blocks. Saving never resets anyone's usage.">
                    {limits}
                    <Tick name="watch_only" label="Watch only" checked=plan.watch_only hint="Record who the rates and quotas would refuse, but let them through. Size caps, the budget and the switch still apply." />
                </Card>
                {access}
                <Card title="Upgrade" intro="Users who run out are told what this plan would give them.">
                    <div class="fields">
                        <Select name="upgrade.plan" label="Next plan" value=upgrade_plan choices=others blank="None" />
                        <Text name="upgrade.url" label="Pricing page" value=upgrade_url placeholder="https://example.com/pricing" />
                    </div>
                </Card>
            </div>
            <div class="sticky">
                <Card title="What this draft means">
                    <Hidden name="replay" value=replayed />
                    <Preview action=PreviewPlan::PATH />
                    <noscript><p class="hint">"This needs JavaScript."</p></noscript>
                    <Text name="margin" label="Target margin, in percent" value="70" hint="For suggesting quotas from the price. It is not saved." />
                </Card>
            </div>
        </div>
    };
    Ok(editor.page(SavePlan::PATH, links::PLANS, fields, DeletePlan::PATH, warning))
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
            <div class="all-or-some" data-field="models">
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
