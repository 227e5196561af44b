//! CSV downloads, which the dashboard offers too.

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use futures_util::Stream;
use http::{
    Method,
    header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_TYPE},
};
use spendgate_store::admin::calls::{CallQuery, Dates};

use super::{
    openapi::Api,
    wire::{Admin, Query},
};

pub fn describe(api: &mut Api) {
    api.route(Method::GET, "/export/calls.csv", "Calls as CSV", calls)
        .query::<CallQuery>()
        .answers_text("text/csv");
    api.route(Method::GET, "/export/users.csv", "Cost per user as CSV", user_costs)
        .query::<Dates>()
        .answers_text("text/csv");
}

pub async fn calls(admin: Admin, Query(query): Query<CallQuery>) -> Response {
    admin.catch_up().await;
    download(admin.0.export_calls(query))
}

pub async fn user_costs(admin: Admin, Query(dates): Query<Dates>) -> Response {
    admin.catch_up().await;
    download(admin.0.export_user_costs(dates))
}

/// An error part-way cuts the connection, so a short file is never taken for a whole one.
fn download(pages: impl Stream<Item = spendgate_store::Result<Vec<u8>>> + Send + 'static) -> Response {
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8"),
        (CONTENT_DISPOSITION, "attachment"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, Body::from_stream(pages)).into_response()
}
