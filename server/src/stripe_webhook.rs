//! Where Stripe sends its events.

use axum::{Router, body::Bytes, extract::State, routing::post};
use http::{HeaderMap, StatusCode};
use spendgate_app::links::STRIPE_WEBHOOK;
use spendgate_store::{Error, Store};

use crate::admin_api::wire::{Done, Failure};

pub fn routes(store: Store) -> Router {
    Router::new().route(STRIPE_WEBHOOK, post(receive)).with_state(store)
}

async fn receive(State(store): State<Store>, headers: HeaderMap, body: Bytes) -> Done {
    let signature = headers.get("stripe-signature").and_then(|value| value.to_str().ok()).unwrap_or_default();
    match store.admin("Stripe").receive_stripe_event(signature, &body).await {
        Ok(()) => Ok(StatusCode::OK),
        Err(Error::Invalid(invalid)) => Err(Failure::new(StatusCode::BAD_REQUEST, invalid.to_string())),
        Err(error) => Err(error.into()),
    }
}
