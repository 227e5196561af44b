//! The routes for what has happened.

use std::sync::Arc;

use axum::{Extension, Json, response::IntoResponse};
use http::{Method, StatusCode, header::CONTENT_TYPE};
use spendgate_store::{
    Error,
    admin::{
        alerts::AlertRecord,
        audit::AuditEntry,
        calls::{Adjustment, CallQuery, CallRecord},
        page::{Page, Paging},
        refusals::{RefusalQuery, RefusalRecord},
        spend::Spend,
    },
};

use super::{
    openapi::Api,
    wire::{Admin, Answer, Body, Done, Failure, Id, Query},
};
use crate::metrics::{self, Metrics};

pub fn describe(api: &mut Api) {
    api.route(Method::GET, "/spend", "Today's and this month's totals", spend).answers::<Spend>();
    api.route(Method::GET, "/calls", "Admitted calls, newest first", calls)
        .query::<CallQuery>()
        .query::<Paging>()
        .answers::<Page<CallRecord>>();
    api.route(Method::POST, "/calls/{id}/adjust", "Correct an estimate", adjust)
        .body::<Adjustment>(&[])
        .answers::<CallRecord>();
    api.route(Method::GET, "/refusals", "Who was refused, and why", refusals)
        .query::<RefusalQuery>()
        .query::<Paging>()
        .answers::<Page<RefusalRecord>>();
    api.route(Method::GET, "/alerts", "Alerts, newest first", alerts)
        .query::<Paging>()
        .answers::<Page<AlertRecord>>();
    api.route(Method::POST, "/alerts/{id}/retry", "Retry failed deliveries", retry).answers_nothing();
    api.route(Method::GET, "/audit", "Who changed what", audit)
        .query::<Paging>()
        .answers::<Page<AuditEntry>>();
    api.route(Method::GET, "/metrics", "Prometheus metrics", metrics).answers_text(metrics::MEDIA_TYPE);
}

async fn spend(admin: Admin) -> Answer<Spend> {
    admin.catch_up().await;
    Ok(Json(admin.activity().await?.spend))
}

async fn calls(
    admin: Admin,
    Query(query): Query<CallQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<CallRecord>> {
    admin.catch_up().await;
    Ok(Json(admin.calls(&query, &paging).await?))
}

async fn adjust(admin: Admin, Id(id): Id, Body(body): Body) -> Answer<CallRecord> {
    Ok(Json(admin.adjust_call(&id, body).await?))
}

async fn refusals(
    admin: Admin,
    Query(query): Query<RefusalQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<RefusalRecord>> {
    admin.catch_up().await;
    Ok(Json(admin.refusals(&query, &paging).await?))
}

async fn alerts(admin: Admin, Query(paging): Query<Paging>) -> Answer<Page<AlertRecord>> {
    Ok(Json(admin.alerts(&paging).await?))
}

async fn retry(admin: Admin, Id(id): Id) -> Done {
    admin.retry_alert(id.parse().map_err(|_| Error::NotFound("that alert".into()))?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn audit(admin: Admin, Query(paging): Query<Paging>) -> Answer<Page<AuditEntry>> {
    Ok(Json(admin.audit(&paging).await?))
}

async fn metrics(admin: Admin, metrics: Extension<Arc<Metrics>>) -> Result<impl IntoResponse, Failure> {
    Ok(([(CONTENT_TYPE, metrics::MEDIA_TYPE)], metrics.render(&admin).await?))
}
