//! Serving the Leptos app and the assets that are built into the binary.

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    middleware,
    response::Redirect,
    routing::{MethodRouter, get},
};
use http::{
    HeaderName, HeaderValue,
    header::{CACHE_CONTROL, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS},
};
use leptos::prelude::{LeptosOptions, provide_context};
use leptos_axum::{LeptosRoutes, generate_route_list};
use spendgate_app::{Pages, Site, document, links};
use tower_http::{compression::CompressionLayer, set_header::SetResponseHeaderLayer};

use crate::admin_api::exports;

const ASSETS: &str = concat!("admin/assets/", env!("ASSETS_VERSION"));

macro_rules! built {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name))
    };
}

pub const SCRIPT: &str = "text/javascript; charset=utf-8";
pub const STYLESHEET: &[u8] = built!("style.css");
pub const ICON: &[u8] = include_bytes!("../../style/icon.svg");

pub fn routes(site: Site) -> Router {
    let options = LeptosOptions::builder().output_name("islands").site_pkg_dir(ASSETS).build();
    let shell = {
        let options = options.clone();
        move || document(options.clone())
    };
    let body_limit = middleware::map_request_with_state(site.clone(), limit_body);
    let downloads = Router::new()
        .route(links::CALLS_CSV, get(exports::calls))
        .route(links::USERS_CSV, get(exports::user_costs))
        .route_layer(middleware::map_request_with_state(site.clone(), require_operator));
    let pages = Router::new()
        .leptos_routes_with_context(
            &options,
            generate_route_list(Pages),
            move || provide_context(site.clone()),
            shell,
        )
        .with_state(options)
        .route_layer(body_limit)
        .route_layer(header(CACHE_CONTROL, "no-store"))
        .route_layer(header(REFERRER_POLICY, "same-origin"))
        .route_layer(header(X_CONTENT_TYPE_OPTIONS, "nosniff"));
    let assets = Router::new()
        .route("/style.css", asset("text/css; charset=utf-8", STYLESHEET))
        .route("/islands.js", asset(SCRIPT, built!("islands.js")))
        .route("/islands_bg.wasm", asset("application/wasm", built!("islands_bg.wasm")))
        .route("/icon.svg", asset("image/svg+xml", ICON))
        .route_layer(CompressionLayer::new());
    pages.merge(downloads).nest(&format!("/{ASSETS}"), assets).route("/", get(Redirect::to("/admin")))
}

fn asset(content_type: &'static str, bytes: &'static [u8]) -> MethodRouter {
    get(([(CONTENT_TYPE, content_type), (CACHE_CONTROL, "public, max-age=31536000, immutable")], bytes))
}

pub fn header(name: HeaderName, value: &'static str) -> SetResponseHeaderLayer<HeaderValue> {
    SetResponseHeaderLayer::overriding(name, HeaderValue::from_static(value))
}

async fn limit_body(State(site): State<Site>, request: Request) -> Request {
    let (parts, body) = request.into_parts();
    let limit = site.largest_body(&parts).await;
    Request::from_parts(parts, Body::new(http_body_util::Limited::new(body, limit)))
}

async fn require_operator(State(site): State<Site>, request: Request) -> Result<Request, Redirect> {
    let (mut parts, body) = request.into_parts();
    let admin = site.signed_in(&parts).await.ok_or_else(|| Redirect::to(links::SIGN_IN))?;
    parts.extensions.insert(admin);
    Ok(Request::from_parts(parts, body))
}
