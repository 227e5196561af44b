//! Serving `/me` and the meter, which end users load.

use axum::{
    Router,
    extract::State,
    response::Html,
    routing::{MethodRouter, get},
};
use http::{HeaderMap, header::*};
use spendgate_app::{Site, me};
use tower_http::compression::CompressionLayer;

use crate::dashboard::{ICON, SCRIPT, STYLESHEET, header};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'none'; base-uri 'none'; frame-ancestors 'none'";

pub fn routes(site: Site) -> Router {
    let page = Router::new()
        .route("/me", get(page))
        .route_layer(header(CONTENT_SECURITY_POLICY, POLICY))
        .route_layer(header(REFERRER_POLICY, "no-referrer"))
        .route_layer(header(CACHE_CONTROL, "no-store"))
        .with_state(site);
    let assets = Router::new()
        .route("/meter.js", asset(SCRIPT, me::METER_JS.as_bytes()))
        .route("/me.js", asset(SCRIPT, me::ME_JS.as_bytes()))
        .route("/playground.js", asset(SCRIPT, me::PLAYGROUND_JS.as_bytes()))
        .route("/style.css", asset("text/css; charset=utf-8", STYLESHEET))
        .route("/icon.svg", asset("image/svg+xml", ICON))
        .route_layer(header(ACCESS_CONTROL_ALLOW_ORIGIN, "*"))
        .route_layer(CompressionLayer::new());
    page.nest("/spendgate/v1", assets)
}

async fn page(State(site): State<Site>, headers: HeaderMap) -> Html<String> {
    let languages = headers.get(ACCEPT_LANGUAGE).and_then(|header| header.to_str().ok());
    Html(me::page(&site.store.keyring.current().config.voices.accepted(languages), site.is_demo))
}

/// Other sites name these addresses, so they cannot carry a version.
fn asset(content_type: &'static str, bytes: &'static [u8]) -> MethodRouter {
    get(([(CONTENT_TYPE, content_type), (CACHE_CONTROL, "public, max-age=3600")], bytes))
}
