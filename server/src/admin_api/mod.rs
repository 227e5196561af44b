//! The admin API: JSON over the same operations that the dashboard uses.

mod handlers;
mod wire;

use axum::{
    Router,
    extract::{DefaultBodyLimit, Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{MethodRouter, any, delete, get},
};
use http::{StatusCode, header::AUTHORIZATION};
use secrecy::{ExposeSecret, SecretString};
use spendgate_domain::config::{Budget, Document, Model, Plan, Provider, Settings, Switch};
use spendgate_store::{Digest, Store, admin::prices::LARGEST_CATALOGUE_BYTES, digest};

use self::{handlers::*, wire::Failure};
use crate::proxy::bearer_token;

#[derive(Clone)]
struct Gate {
    store: Store,
    token_hash: Option<Digest>,
}

pub fn routes(store: Store, admin_token: Option<&SecretString>) -> Router {
    let gate = Gate { store, token_hash: admin_token.map(|token| digest(token.expose_secret())) };
    Router::new()
        .route("/providers", get(list_documents::<Provider>))
        .route("/providers/{id}", document::<Provider>().delete(delete_document::<Provider>))
        .route("/models", get(list_documents::<Model>))
        .route("/models/{*id}", document::<Model>().delete(delete_document::<Model>))
        .route("/plans", get(list_documents::<Plan>))
        .route("/plans/{id}", document::<Plan>().delete(delete_plan))
        .route("/users", get(list_users))
        .route("/users/{id}", get(get_user).patch(patch_user).delete(delete_user))
        .route("/users/{id}/keys", get(list_user_keys).post(create_user_key))
        .route("/service-keys", get(list_service_keys).post(create_service_key))
        .route("/keys/{id}", delete(revoke_key))
        .route("/budget", get(get_singleton::<Budget>).patch(patch_singleton::<Budget>))
        .route("/settings", get(get_singleton::<Settings>).patch(patch_singleton::<Settings>))
        .route("/switch", get(get_singleton::<Switch>).put(put_switch))
        .route("/spend", get(get_spend))
        .route("/calls", get(list_calls))
        .route("/refusals", get(list_refusals))
        .route("/alerts", get(list_alerts))
        .route(
            "/catalogue",
            get(get_catalogue).put(put_catalogue).layer(DefaultBodyLimit::max(LARGEST_CATALOGUE_BYTES)),
        )
        .route("/audit", get(list_audit))
        .method_not_allowed_fallback(Failure::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "see the Allow header for this path's methods",
        ))
        .route("/{*unknown}", any(Failure::new(StatusCode::NOT_FOUND, "the admin API has no such path")))
        .layer(middleware::from_fn_with_state(gate, authorise))
}

fn document<D: Document + 'static>() -> MethodRouter {
    get(get_document::<D>).put(put_document::<D>).patch(patch_document::<D>)
}

/// The only source of the `Admin` that every handler needs.
async fn authorise(State(gate): State<Gate>, mut request: Request, next: Next) -> Response {
    let offered = request.headers().get(AUTHORIZATION).and_then(bearer_token).map(digest);
    if offered.is_none() || offered != gate.token_hash {
        let message = "send the server's SPENDGATE_ADMIN_TOKEN as Authorization: Bearer";
        return Failure::new(StatusCode::UNAUTHORIZED, message).into_response();
    }
    request.extensions_mut().insert(gate.store.admin("admin token"));
    next.run(request).await
}
