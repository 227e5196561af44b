//! Made-up users for the playground on `/me`.

use axum::{Router, response::Redirect, routing::get};
use http::StatusCode;
use serde_json::json;
use spendgate_domain::config::{Plan, TokenScope};
use spendgate_store::{Result, Store, admin::documents::Edit};

use super::{OPERATOR, SMALL_MODEL};

pub async fn routes(store: &Store, key_id: &str) -> Result<Router> {
    let plan = json!({
        "title": "Playground",
        "models": [SMALL_MODEL],
        "limits": {"requests_per_day": 8, "requests_per_minute": 5, "concurrency": 2, "max_input_chars": 2000},
        "upgrade": {"plan": "pro", "url": "https://example.com/pricing"},
    });
    store.admin(OPERATOR).save::<Plan>("playground", Edit::Create, plan).await?;
    let (store, key_id) = (store.clone(), key_id.to_owned());
    let new_user = move || async move { link(&store, &key_id).await.ok_or(StatusCode::SERVICE_UNAVAILABLE) };
    Ok(Router::new().route("/me/new", get(new_user)))
}

async fn link(store: &Store, key_id: &str) -> Option<Redirect> {
    let user = format!("guest-{:06}", fastrand::u32(..1_000_000)).parse().ok()?;
    store.admin("playground").patch_user(&user, json!({"plan": "playground"})).await.ok()?;
    let session = store.keyring.new_session(Some(key_id), user, TokenScope::Calls, None, 86_400).ok()?;
    Some(Redirect::to(&format!("/me#token={}", session.token)))
}
