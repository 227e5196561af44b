use axum::{Extension, Json, body::Bytes};
use http::StatusCode;
use serde::Deserialize;
use spendgate_domain::{
    config::{Document, Switch},
    input::Slug,
};
use spendgate_store::admin::{
    self,
    alerts::AlertRecord,
    audit::AuditEntry,
    calls::{CallQuery, CallRecord},
    documents::{Edit, Saved, Singleton},
    keys::{KeyRecord, NewKey},
    page::{Page, Paging},
    prices::{CatalogueInfo, Loaded},
    refusals::{RefusalQuery, RefusalRecord},
    spend::Spend,
    users::{User, UserQuery},
};

use super::wire::{Body, Failure, Id, Query};

type Admin = Extension<admin::Admin>;
type Answer<T> = Result<Json<T>, Failure>;
type Created<T> = Result<(StatusCode, Json<T>), Failure>;
type Deleted = Result<StatusCode, Failure>;

pub async fn list_documents<D: Document>(
    admin: Admin,
    Query(paging): Query<Paging>,
) -> Answer<Page<Saved<D>>> {
    Ok(Json(admin.list(&paging).await?.map(|saved| saved.into_view(admin.now()))))
}

pub async fn get_document<D: Document>(admin: Admin, Id(id): Id) -> Answer<Saved<D>> {
    Ok(Json(admin.get(&id).await?.into_view(admin.now())))
}

pub async fn put_document<D: Document>(admin: Admin, Id(id): Id, Body(body): Body) -> Answer<Saved<D>> {
    Ok(Json(admin.save(&id, Edit::Replace, body).await?.into_view(admin.now())))
}

pub async fn patch_document<D: Document>(admin: Admin, Id(id): Id, Body(body): Body) -> Answer<Saved<D>> {
    Ok(Json(admin.save(&id, Edit::Merge, body).await?.into_view(admin.now())))
}

pub async fn delete_document<D: Document>(admin: Admin, Id(id): Id) -> Deleted {
    admin.delete::<D>(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub struct PlanDeletion {
    move_to: Option<Slug>,
}

pub async fn delete_plan(admin: Admin, Id(id): Id, Query(deletion): Query<PlanDeletion>) -> Deleted {
    admin.delete_plan(&id, deletion.move_to.as_ref()).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn get_singleton<D: Singleton>(admin: Admin) -> Answer<Saved<D>> {
    Ok(Json(admin.get_only().await?))
}

pub async fn patch_singleton<D: Singleton>(admin: Admin, Body(body): Body) -> Answer<Saved<D>> {
    Ok(Json(admin.save_only(Edit::Merge, body).await?))
}

pub async fn put_switch(admin: Admin, Body(body): Body) -> Answer<Saved<Switch>> {
    Ok(Json(admin.set_switch(body).await?))
}

pub async fn list_users(
    admin: Admin,
    Query(query): Query<UserQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<User>> {
    admin.catch_up().await;
    Ok(Json(admin.users(&query, &paging).await?))
}

pub async fn get_user(admin: Admin, id: Id) -> Answer<User> {
    admin.catch_up().await;
    Ok(Json(admin.user(&id.user()?).await?))
}

pub async fn patch_user(admin: Admin, id: Id, Body(body): Body) -> Answer<User> {
    Ok(Json(admin.patch_user(&id.user()?, body).await?))
}

pub async fn delete_user(admin: Admin, id: Id) -> Deleted {
    admin.delete_user(&id.user()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn list_user_keys(admin: Admin, id: Id, Query(paging): Query<Paging>) -> Answer<Page<KeyRecord>> {
    Ok(Json(admin.keys(Some(&id.user()?), &paging).await?))
}

pub async fn create_user_key(admin: Admin, id: Id, Body(body): Body) -> Created<NewKey> {
    Ok((StatusCode::CREATED, Json(admin.create_key(Some(&id.user()?), body).await?)))
}

pub async fn list_service_keys(admin: Admin, Query(paging): Query<Paging>) -> Answer<Page<KeyRecord>> {
    Ok(Json(admin.keys(None, &paging).await?))
}

pub async fn create_service_key(admin: Admin, Body(body): Body) -> Created<NewKey> {
    Ok((StatusCode::CREATED, Json(admin.create_key(None, body).await?)))
}

pub async fn revoke_key(admin: Admin, Id(id): Id) -> Deleted {
    admin.revoke_key(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn get_spend(admin: Admin) -> Answer<Spend> {
    admin.catch_up().await;
    Ok(Json(admin.activity().await?.spend))
}

pub async fn list_calls(
    admin: Admin,
    Query(query): Query<CallQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<CallRecord>> {
    admin.catch_up().await;
    Ok(Json(admin.calls(&query, &paging).await?))
}

pub async fn list_refusals(
    admin: Admin,
    Query(query): Query<RefusalQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<RefusalRecord>> {
    admin.catch_up().await;
    Ok(Json(admin.refusals(&query, &paging).await?))
}

pub async fn list_audit(admin: Admin, Query(paging): Query<Paging>) -> Answer<Page<AuditEntry>> {
    Ok(Json(admin.audit(&paging).await?))
}

pub async fn list_alerts(admin: Admin, Query(paging): Query<Paging>) -> Answer<Page<AlertRecord>> {
    Ok(Json(admin.alerts(&paging).await?))
}

pub async fn get_catalogue(admin: Admin) -> Answer<CatalogueInfo> {
    Ok(Json(admin.catalogue_info().await?))
}

#[derive(Deserialize)]
struct CatalogueSource {
    url: String,
}

/// The body is the data file itself, or `{"url": …}`.
pub async fn put_catalogue(admin: Admin, body: Bytes) -> Answer<Loaded> {
    Ok(Json(match serde_json::from_slice(&body) {
        Ok(CatalogueSource { url }) => admin.load_catalogue_from(&url).await?,
        Err(_) => admin.load_catalogue("body", &body).await?,
    }))
}
