//! The routes for what operators configure.

use axum::{Json, body::Bytes};
use http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use spendgate_domain::{
    alert::AlertRules,
    config::{
        Budget, Channel, Document, Feature, Issuer, Model, Plan, Provider, Settings, Stripe, StripeMeter,
        Switch, Visitors,
    },
    input::{self, Slug},
    wording::Messages,
};
use spendgate_store::admin::{
    channels::SavedChannel,
    documents::{Edit, Saved, Singleton},
    page::{Page, Paging},
    prices::{CatalogueInfo, Loaded},
    token_test::TokenReport,
};

use super::{
    openapi::Api,
    wire::{Admin, Answer, Body, Done, Id, Query},
};

const WRITES: [(Method, Edit, &str); 2] =
    [(Method::PUT, Edit::Replace, "Create or replace"), (Method::PATCH, Edit::Merge, "Change")];

#[derive(Deserialize, JsonSchema)]
struct PlanDeletion {
    /// The plan that its users are given.
    move_to: Option<Slug>,
}

#[derive(Deserialize, JsonSchema)]
struct CatalogueSource {
    url: String,
}

#[derive(Deserialize, JsonSchema)]
struct Pasted {
    token: String,
}

pub fn describe(api: &mut Api) {
    editable::<Provider>(api, "/providers/{id}", &["api_key"]);
    editable::<Model>(api, "/models/{*id}", &[]);
    editable::<Plan>(api, "/plans/{id}", &[]);
    editable::<Feature>(api, "/features/{id}", &[]);
    api.route(Method::DELETE, "/features/{id}", "Delete", delete::<Feature>).answers_nothing();
    editable::<Issuer>(api, "/issuers/{id}", &[Issuer::SECRET_FIELD]);
    api.route(Method::DELETE, "/issuers/{id}", "Delete", delete::<Issuer>).answers_nothing();
    api.route(Method::POST, "/test-token", "Say whom a JWT names, or why it fails", test_token)
        .body::<Pasted>(&[])
        .answers::<TokenReport>();
    api.route(Method::DELETE, "/providers/{id}", "Delete", delete::<Provider>).answers_nothing();
    api.route(Method::DELETE, "/models/{*id}", "Delete", delete::<Model>).answers_nothing();
    api.route(Method::DELETE, "/plans/{id}", "Delete", delete_plan).query::<PlanDeletion>().answers_nothing();
    api.route(Method::POST, "/providers/{id}/test", "Ask the provider for its models", test_provider)
        .answers::<Vec<String>>();

    readable::<Channel>(api, "/alert-channels/{id}");
    for (method, edit, summary) in WRITES {
        let save = move |admin, id, body| save_channel(admin, id, edit, body);
        api.route(method, "/alert-channels/{id}", summary, save)
            .patch::<Channel>(&["url", "secret"])
            .answers::<SavedChannel>();
    }
    api.route(Method::DELETE, "/alert-channels/{id}", "Delete", delete_channel).answers_nothing();
    api.route(Method::POST, "/alert-channels/{id}/test", "Send a test message", test_channel)
        .answers_nothing();

    singleton::<AlertRules>(api, &[]);
    singleton::<Budget>(api, &[]);
    singleton::<Settings>(api, &[]);
    singleton::<Messages>(api, &[]);
    singleton::<Stripe>(api, &[Stripe::SECRET_FIELD]);
    singleton::<StripeMeter>(api, &[StripeMeter::SECRET_FIELD]);
    singleton::<Visitors>(api, &[Visitors::SECRET_FIELD]);
    api.route(Method::GET, "/switch", "Read", get_only::<Switch>).answers::<Switch>();
    api.route(Method::PUT, "/switch", "Set the kill switch", put_switch)
        .body::<Switch>(&[])
        .answers::<Switch>();
    api.route(Method::GET, "/catalogue", "Read the price catalogue's date", get_catalogue)
        .answers::<CatalogueInfo>();
    let summary = "Load a price catalogue, from a URL or with the data file as the body";
    api.route(Method::PUT, "/catalogue", summary, put_catalogue)
        .body::<CatalogueSource>(&[])
        .answers::<Loaded>();
}

fn readable<D: Document>(api: &mut Api, path: &str) {
    api.route(Method::GET, &format!("/{}", D::KIND), "List", list::<D>)
        .query::<Paging>()
        .answers::<Page<Saved<D>>>();
    api.route(Method::GET, path, "Read", get::<D>).answers::<Saved<D>>();
}

fn editable<D: Document>(api: &mut Api, path: &str, secrets: &[&str]) {
    readable::<D>(api, path);
    for (method, edit, summary) in WRITES {
        let operation =
            api.route(method, path, summary, move |admin, id, body| save::<D>(admin, id, edit, body));
        if edit == Edit::Replace { operation.body::<D>(secrets) } else { operation.patch::<D>(secrets) }
            .answers::<Saved<D>>();
    }
}

fn singleton<D: Singleton>(api: &mut Api, secrets: &[&str]) {
    let path = format!("/{}", D::KIND);
    api.route(Method::GET, &path, "Read", get_only::<D>).answers::<D>();
    api.route(Method::PATCH, &path, "Change", patch_only::<D>).patch::<D>(secrets).answers::<D>();
}

async fn list<D: Document>(admin: Admin, Query(paging): Query<Paging>) -> Answer<Page<Saved<D>>> {
    Ok(Json(admin.list(&paging).await?.map(|saved| saved.into_view(admin.now()))))
}

async fn get<D: Document>(admin: Admin, Id(id): Id) -> Answer<Saved<D>> {
    Ok(Json(admin.get(&id).await?.into_view(admin.now())))
}

async fn save<D: Document>(admin: Admin, Id(id): Id, edit: Edit, Body(body): Body) -> Answer<Saved<D>> {
    Ok(Json(admin.save(&id, edit, body).await?.into_view(admin.now())))
}

async fn delete<D: Document>(admin: Admin, Id(id): Id) -> Done {
    admin.delete::<D>(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn delete_plan(admin: Admin, Id(id): Id, Query(deletion): Query<PlanDeletion>) -> Done {
    admin.delete_plan(&id, deletion.move_to.as_ref()).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn test_provider(admin: Admin, Id(id): Id) -> Answer<Vec<String>> {
    Ok(Json(admin.test_provider(&id).await?))
}

async fn test_token(admin: Admin, Body(body): Body) -> Answer<TokenReport> {
    Ok(Json(admin.test_token(&input::parse::<Pasted>(body)?.token).await?))
}

async fn save_channel(admin: Admin, Id(id): Id, edit: Edit, Body(body): Body) -> Answer<SavedChannel> {
    Ok(Json(admin.save_channel(&id, edit, body).await?))
}

async fn delete_channel(admin: Admin, Id(id): Id) -> Done {
    admin.delete_channel(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn test_channel(admin: Admin, Id(id): Id) -> Done {
    admin.test_channel(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn get_only<D: Singleton>(admin: Admin) -> Answer<Saved<D>> {
    Ok(Json(admin.get_only().await?))
}

async fn patch_only<D: Singleton>(admin: Admin, Body(body): Body) -> Answer<Saved<D>> {
    Ok(Json(admin.save_only(Edit::Merge, body).await?))
}

async fn put_switch(admin: Admin, Body(body): Body) -> Answer<Saved<Switch>> {
    Ok(Json(admin.set_switch(body).await?))
}

async fn get_catalogue(admin: Admin) -> Answer<CatalogueInfo> {
    Ok(Json(admin.catalogue_info().await?))
}

async fn put_catalogue(admin: Admin, body: Bytes) -> Answer<Loaded> {
    Ok(Json(match serde_json::from_slice(&body) {
        Ok(CatalogueSource { url }) => admin.load_catalogue_from(&url).await?,
        Err(_) => admin.load_catalogue("body", &body).await?,
    }))
}
