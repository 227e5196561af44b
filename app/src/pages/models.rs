//! Providers, and the models that apps may ask for.

use leptos::prelude::*;
use spendgate_domain::config::Provider;
use spendgate_store::Result;

use crate::{
    components::{
        layout::Content,
        widgets::{Card, badge, button_link, cells, link, table},
    },
    links,
    visit::Visit,
};

pub async fn models(visit: &Visit) -> Result<Content> {
    let providers = visit.admin.all::<Provider>().await?.into_iter().map(|saved| {
        let key = if saved.has_api_key == Some(true) { badge("good", "Stored") } else { badge("", "None") };
        let kind = super::provider::kind_label(saved.document.kind);
        cells![link(links::to(links::PROVIDER, &saved.id), &saved.id), kind, saved.document.base_url, key]
    });
    let columns = [("Provider", "wrap"), ("Kind", ""), ("Address", "wrap minor"), ("API key", "")];
    let providers =
        table(columns, providers, "Add the provider that your app calls today, with its API key.");

    let models = visit.config.models.iter().map(|(id, model)| {
        let price = |usd: spendgate_domain::money::Usd| {
            if usd.nanos().is_multiple_of(10_000_000) { usd.pretty() } else { format!("${usd}") }
        };
        cells![
            link(links::to(links::MODEL, id), &**id),
            model.provider.to_string(),
            price(model.input_usd_per_mtok),
            price(model.output_usd_per_mtok)
        ]
    });
    let columns = [("Model", "wrap"), ("Provider", "minor"), ("Input", "number"), ("Output", "number")];
    let models = table(columns, models, "No model can be called until you add it.");
    let add_model =
        (!visit.config.providers.is_empty()).then(|| button_link(links::MODEL, "Add model")).into_any();
    let body = view! {
        <Card title="Providers" aside=button_link(links::PROVIDER, "Add provider")>{providers}</Card>
        <Card title="Models" aside=add_model intro="Prices are in dollars for a million tokens.">{models}</Card>
    };
    Ok(Content::new("Models", body))
}
