//! Providers, and the models that apps may ask for.

use leptos::{prelude::*, server_fn::ServerFn};
use spendgate_domain::config::{Document, Model, Provider};
use spendgate_store::{Result, admin::prices::PUBLIC_CATALOGUE_URL};

use super::provider::TestProvider;
use crate::{
    action::{Done, Fields, act},
    components::{
        fields::{Hidden, Text},
        layout::Content,
        records::outcome_words,
        widgets::{Card, badge, button_link, cells, link, table},
    },
    islands::{Form, Outcome},
    links,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "load-catalogue")]
pub async fn load_catalogue(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        let loaded = match form.given("file") {
            Some(text) => admin.load_catalogue("file", text.as_bytes()).await?,
            None => admin.load_catalogue_from(form.get("url")).await?,
        };
        Ok(Done::saying(match loaded.repriced.as_slice() {
            [] => "The catalogue is loaded. None of your prices changed.".into(),
            models => format!("The catalogue is loaded, with new prices for {:.500}.", models.join(", ")),
        }))
    })
    .await
}

pub async fn models(visit: &Visit) -> Result<Content> {
    let providers = visit.admin.all::<Provider>().await?.into_iter().map(|saved| {
        let key = if saved.has_api_key == Some(true) { badge("good", "Stored") } else { badge("", "None") };
        let kind = super::provider::kind_label(&saved.document);
        let hard_limit = match (saved.document.hard_limit_usd_per_month, saved.document.console_url()) {
            (Some(usd), _) => usd.pretty().into_any(),
            (None, console) => console.map(|_| badge("warning", "Not recorded")).into_any(),
        };
        let id = saved.id.clone();
        let test = view! { <Form action=TestProvider::PATH><Hidden name="id" value=id /><button class="link">"Test"</button></Form> };
        cells![link(links::to(links::PROVIDER, &saved.id), &saved.id), kind, saved.document.base_url, key, hard_limit, test]
    });
    let columns = [
        ("Provider", "wrap"),
        ("Kind", ""),
        ("Address", "wrap minor"),
        ("API key", "minor"),
        ("Hard limit", "minor"),
        ("Actions", "controls wrap"),
    ];
    let providers =
        table(columns, providers, "Add the provider that your app calls today, with its API key.");

    let models = visit.config.models.iter().map(|(id, model)| {
        let model = Model::clone(model).into_view(visit.now);
        let source = model
            .catalogue
            .map_or("Your own".into(), |listing| listing.date.format("Catalogue of %-d %b %Y").to_string());
        let [input, output] = [model.input_usd_per_mtok, model.output_usd_per_mtok].map(super::model::price);
        cells![link(links::to(links::MODEL, id), &**id), model.provider.to_string(), source, input, output]
    });
    let columns = [
        ("Model", "wrap"),
        ("Provider", "minor"),
        ("Prices", "minor"),
        ("Input", "number"),
        ("Output", "number"),
    ];
    let models = table(columns, models, "No model can be called until you add it.");
    let add_model =
        (!visit.config.providers.is_empty()).then(|| button_link(links::MODEL, "Add model")).into_any();
    let (catalogue, errors) = (catalogue(visit).await?, recent_errors(visit).await?);
    let body = view! {
           <Card title="Providers" aside=button_link(links::PROVIDER, "Add provider")>{providers}</Card>
           <Card title="Models" aside=add_model intro="Prices are in dollars for a million tokens.">{models}</Card>
           <Card title="Errors in the last day">{errors}</Card>
        {catalogue}
    };
    Ok(Content::new("Models", body))
}

async fn catalogue(visit: &Visit) -> Result<AnyView> {
    let date = visit.admin.catalogue_info().await?.date.format("%-d %b %Y");
    let intro = format!(
        "Pydantic's genai-prices, as of {date}. Loading a newer one reprices the models that follow it."
    );
    Ok(view! {
        <Card title="Price catalogue" intro>
            <Form action=LoadCatalogue::PATH>
                <div class="fields">
                    <Text name="url" label="From this address" value=PUBLIC_CATALOGUE_URL />
                    <Text name="file" label="Or from a file" kind="file" />
                </div>
                <div class="actions"><button class="button">"Load catalogue"</button></div>
            </Form>
        </Card>
    }
    .into_any())
}

async fn recent_errors(visit: &Visit) -> Result<AnyView> {
    let rows = visit.admin.recent_errors().await?.into_iter().map(|errors| {
        let provider = visit.config.models.get(&*errors.model).map(|model| model.provider.to_string());
        let status = errors.provider_status.map(|status| format!(" ({status})")).unwrap_or_default();
        let calls =
            links::with(links::CALLS, &[("model", &errors.model), ("outcome", errors.outcome.as_str())]);
        let what = link(calls, format!("{}{status}", outcome_words(errors.outcome).1));
        cells![provider, errors.model, what, errors.count.to_string(), visit.time(errors.last_at)]
    });
    let columns = [
        ("Provider", "wrap"),
        ("Model", "minor"),
        ("What happened", "wrap"),
        ("Calls", "number"),
        ("Latest", "number minor"),
    ];
    Ok(table(columns, rows, "No provider has failed in the last day."))
}
