//! The guided first run: from a provider to a first call.

use leptos::{prelude::*, server_fn::ServerFn};
use serde_json::json;
use spendgate_domain::{
    config::{Budget, Model, Provider, Settings},
    input::{self, Invalid, ensure},
    limits::bound,
    money::Usd,
};
use spendgate_store::admin::documents::Edit;

use super::{
    connect::snippets,
    model::price,
    provider::{connection_from, kinds},
    settings::zone_names,
};
use crate::{
    action::{Done, Fields, act, explain},
    components::{
        fields::{Hidden, Select, Text, Tick, shown},
        keys::CreateKey,
        layout::Content,
        widgets::{Card, button_link},
    },
    islands::{Form, Live, LocalZone, Outcome, Preview},
    links,
    visit::Visit,
};

const STEPS: [(&str, &str); 5] = [
    ("provider", "Provider"),
    ("models", "Models"),
    ("budget", "Budget"),
    ("key", "Key"),
    ("call", "First call"),
];
const MOST_MODELS_OFFERED: usize = 60;

pub fn step_link(step: &str) -> String {
    links::with(links::START, &[("step", step)])
}

#[server(prefix = "/admin/fn", endpoint = "start-provider")]
async fn start_provider(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let body = connection_from(&form, Edit::Create)?;
        let mut tested = json!({});
        json_patch::merge(&mut tested, &body);
        if form.given("skip_test").is_none() {
            admin.test_new_provider(tested.clone()).await?;
        }
        let saved = admin.save::<Provider>(form.get("kind"), Edit::Create, tested).await.map_err(
            |error| match error {
                spendgate_store::Error::Invalid(Invalid { field, problem }) if field == "id" => {
                    Invalid::new("kind", problem).into()
                }
                other => other,
            },
        )?;
        let notice = if form.given("skip_test").is_none() {
            "Connected. The key works."
        } else {
            "The provider is saved."
        };
        Ok(Done::saying(notice).at(links::with(links::START, &[("step", "models"), ("id", &saved.id)])))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "start-models")]
async fn start_models(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let typed = form.get("others").split(',').map(str::trim).filter(|name| !name.is_empty());
        let (names, config) =
            (form.ticked("models").into_iter().chain(typed).collect::<Vec<_>>(), admin.config().await?);
        ensure(
            !names.is_empty() || !config.models.is_empty(),
            "others",
            "choose or name at least one model",
        )?;
        for name in names.into_iter().filter(|name| !config.models.contains_key(*name)) {
            admin
                .save::<Model>(name, Edit::Create, json!({"provider": form.get("provider")}))
                .await
                .map_err(|error| match error {
                    spendgate_store::Error::Invalid(_) => Invalid::new(
                        "others",
                        format!("{name} has no known price; add it with your own prices instead"),
                    )
                    .into(),
                    other => other,
                })?;
        }
        Ok(Done::quietly().at(step_link("budget")))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "start-budget")]
async fn start_budget(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        // Both are checked before either is saved.
        input::parse::<Settings>(form.patch(&["timezone"]))?;
        admin
            .save_only::<Budget>(Edit::Merge, json!({"usd_per_day": form.parsed::<Usd>("usd_per_day")?}))
            .await?;
        admin.save_only::<Settings>(Edit::Merge, form.patch(&["timezone"])).await?;
        Ok(Done::quietly().at(step_link("key")))
    })
    .await
}

#[server(prefix = "/admin/fn", endpoint = "preview-budget")]
async fn preview_budget(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    crate::action::fragment(|_| async move {
        let Some(bill) = form.given("bill").map(|_| form.parsed::<Usd>("bill")).transpose()? else { return Ok(().into_any()) };
        // Twice the average day leaves room for a busy one.
        let daily = Usd::from_cents(100 * bill.scaled(2, 30).nanos().div_ceil(1_000_000_000).max(1));
        let text = format!("We suggest {} a day: twice your average, and at most {} in a month. ", daily.pretty(), daily.scaled(31, 1).pretty());
        Ok(view! { <p>{text}<button type="button" class="link" data-fill=format!("usd_per_day={daily}")>"Use this"</button></p> }.into_any())
    })
    .await
}

pub async fn start(visit: &Visit) -> spendgate_store::Result<Content> {
    let asked = visit.asker.query("step").unwrap_or_default();
    let index = STEPS
        .iter()
        .position(|(step, _)| *step == asked)
        .filter(|_| !visit.config.providers.is_empty())
        .unwrap_or(0);
    let step = match index {
        0 => provider_step(),
        1 => models_step(visit).await?,
        2 => budget_step(visit),
        3 => key_step(),
        _ => call_step(visit).await?,
    };
    let marker = |(each, (step, label)): (usize, &(&str, &'static str))| {
        view! { <li class:done={each < index}><a href=step_link(step) aria-current=(each == index).then_some("step")>{*label}</a></li> }
    };
    let markers = STEPS.iter().enumerate().map(marker).collect_view();
    Ok(Content::new(
        "Set up",
        view! { <div class="guide"><ol class="steps compact">{markers}</ol>{step}</div> },
    ))
}

fn provider_step() -> AnyView {
    view! {
        <Card title="Which provider does your app call?" intro="Its key is encrypted, and from now on your app will not need it.">
            <Form action=StartProvider::PATH>
                <Select name="kind" label="Provider" choices=kinds() />
                <Text name="api_key" label="API key" kind="password" autocomplete="new-password" />
                <Text name="base_url" label="Base URL" placeholder="The usual one" hint="Needed only for Azure, or a server of your own." />
                <Tick name="skip_test" label="Save without testing the connection" checked=false />
                <div class="actions"><button class="button primary">"Connect"</button></div>
            </Form>
        </Card>
    }
    .into_any()
}

async fn models_step(visit: &Visit) -> spendgate_store::Result<AnyView> {
    let first = visit.config.providers.keys().next().map(ToString::to_string);
    let saved = visit.admin.get::<Provider>(&visit.asker.query("id").or(first).unwrap_or_default()).await?;
    let (offered, problem) = match visit.admin.test_provider(&saved.id).await {
        Ok(offered) => (offered, None),
        Err(error) => {
            (Vec::new(), Some(format!("The provider's models could not be listed. {}", explain(&error))))
        }
    };
    let mut listed = visit.admin.listings(&saved.document, offered).await?;
    // Dated snapshots share a listing with the plain name, which is the shortest.
    listed.sort_by(|a, b| (&a.1.id, a.0.len()).cmp(&(&b.1.id, b.0.len())));
    listed.dedup_by(|a, b| a.1.id == b.1.id);
    let tick = |(index, (name, listing)): (usize, (String, spendgate_domain::listing::Listing))| {
        let base = listing.in_force(visit.now).map(|entry| entry.base.clone()).unwrap_or_default();
        let (hint, checked) = (
            format!("{} in, {} out", price(base.input_usd_per_mtok), price(base.output_usd_per_mtok)),
            visit.config.models.contains_key(&*name),
        );
        view! { <Tick name=format!("models.{index}") label=name.clone() value=name checked hint /> }
    };
    let ticks = listed.into_iter().take(MOST_MODELS_OFFERED).enumerate().map(tick).collect_view();
    Ok(view! {
        <Card title="Which models does it use?" intro="Any other is refused. Prices are for a million tokens, from the catalogue.">
            <Form action=StartModels::PATH>
                <Hidden name="provider" value=saved.id />
                {problem.map(|problem| view! { <p class="hint">{problem}</p> })}
                <div class="fields">{ticks}</div>
                <Text name="others" label="Other models, by name" hint="Separated by commas." />
                <div class="actions">
                    <button class="button primary">"Add models"</button>
                    <a class="button" href=links::MODEL>"Use my own prices"</a>
                </div>
            </Form>
        </Card>
    }
    .into_any())
}

fn budget_step(visit: &Visit) -> AnyView {
    let (daily, zone) = (shown(bound(visit.config.budget.usd_per_day)), visit.zone().to_string());
    view! {
        <Card title="What is the most that a day may cost?" intro="Unpaid plans stop earlier, which keeps the rest for paying users.">
            <Form action=StartBudget::PATH>
                <Text name="bill" label="Last month's AI bill, in dollars" hint="Optional. It is used only for a suggestion." />
                <Preview action=PreviewBudget::PATH />
                <Text name="usd_per_day" label="Daily budget, in dollars" value=daily required=true />
                <Text name="timezone" label="Time zone" value=zone suggestions="zones" hint="Days end at midnight here." required=true />
                <LocalZone />
                <div class="actions"><button class="button primary">"Set budget"</button></div>
            </Form>
            {zone_names()}
        </Card>
    }
    .into_any()
}

fn key_step() -> AnyView {
    view! {
        <Card title="A key for your backend" intro="It takes the place of the provider's key, and can call as any of your users.">
            <Form action=CreateKey::PATH>
                <Hidden name="next" value=step_link("call") />
                <Text name="name" label="Name" value="Backend" required=true />
                <div class="actions"><button class="button primary">"Create key"</button></div>
            </Form>
        </Card>
    }
    .into_any()
}

async fn call_step(visit: &Visit) -> spendgate_store::Result<AnyView> {
    let status = match visit.admin.activity().await?.last_call_at {
        None => view! { <p class="banner info waiting">"Waiting for your first call…"</p> }.into_any(),
        Some(_) => view! {
            <div class="banner good actions"><strong>"Your first call came through."</strong><span class="apart">{button_link(links::OVERVIEW, "See the overview")}</span></div>
        }
        .into_any(),
    };
    Ok(view! { <div role="status" data-live="first-call">{status}</div><span hidden><Live /></span>{snippets(visit)} }.into_any())
}
