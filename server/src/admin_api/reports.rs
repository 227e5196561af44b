//! The routes for what has happened.

use std::sync::Arc;

use axum::{Extension, Json, response::IntoResponse};
use http::{Method, StatusCode, header::CONTENT_TYPE};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spendgate_domain::{input::Slug, limits::Limits};
use spendgate_store::{
    Error,
    admin::{
        alerts::AlertRecord,
        audit::AuditEntry,
        calls::{Adjustment, CallQuery, CallRecord},
        page::{Page, Paging},
        refusals::{RefusalQuery, RefusalRecord},
        spend::Spend,
        watch::WatchReport,
    },
    stripe::{MeterBacklog, Unmatched},
};

use super::{
    openapi::Api,
    wire::{Admin, Answer, Body, Done, Failure, Id, Query},
};
use crate::metrics::{self, Metrics};

#[derive(Deserialize, JsonSchema)]
struct SpendQuery {
    feature: Option<Slug>,
}

#[derive(Serialize, JsonSchema)]
struct Watched {
    #[serde(flatten)]
    report: WatchReport,
    suggested_limits: Limits,
}

#[derive(Serialize, JsonSchema)]
struct StripeProblems {
    unmatched: Vec<Unmatched>,
    meter: MeterBacklog,
}

pub fn describe(api: &mut Api) {
    api.route(Method::GET, "/spend", "Today's and this month's totals", spend)
        .query::<SpendQuery>()
        .answers::<Spend>();
    api.route(Method::GET, "/plans/{id}/watch", "Who a watch-only plan would have refused", watch)
        .answers::<Watched>();
    api.route(
        Method::GET,
        "/stripe/problems",
        "Unmatched subscriptions and failed meter reports",
        stripe_problems,
    )
    .answers::<StripeProblems>();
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

async fn spend(admin: Admin, Query(query): Query<SpendQuery>) -> Answer<Spend> {
    admin.catch_up().await;
    Ok(Json(match query.feature {
        Some(feature) => admin.spend_by_feature(None).await?.remove(&feature).unwrap_or_default(),
        None => admin.activity().await?.spend,
    }))
}

async fn watch(admin: Admin, Id(id): Id) -> Answer<Watched> {
    admin.catch_up().await;
    Ok(Json(Watched {
        report: admin.watch_report(&id).await?,
        suggested_limits: admin.suggested_limits(&id).await?,
    }))
}

async fn stripe_problems(admin: Admin) -> Answer<StripeProblems> {
    Ok(Json(StripeProblems {
        unmatched: admin.unmatched_subscriptions().await?,
        meter: admin.meter_backlog().await?,
    }))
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
