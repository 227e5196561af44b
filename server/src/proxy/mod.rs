//! The routes that apps call. [`Proxy::call`] is the order of a call's stages.

mod cursor;
mod enquiries;
mod exchange;
mod formats;
mod identify;
mod json;
mod lobby;
mod provider_errors;
mod replies;
mod sse;
mod upstream;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    response::Response,
    routing::{MethodRouter, get, post},
};
pub use identify::bearer_token;
pub use replies::no_such_route;
use spendgate_store::{Store, ledger::Decision};
use tokio_util::task::TaskTracker;

use self::{
    exchange::Exchange,
    formats::{Format, chat::Chat},
    identify::identify,
    json::RequestJson,
    lobby::{Lobby, Upload},
    upstream::Upstream,
};

pub struct Proxy {
    store: Store,
    lobby: Lobby,
    upstream: Upstream,
    /// Calls run as tasks of their own, so that they are metered to the end even if the client leaves.
    calls: TaskTracker,
}

pub fn routes(proxy: Arc<Proxy>) -> Router {
    Router::new()
        .route("/v1/chat/completions", speaking(&Chat))
        .route("/v1/models", get(enquiries::list_models))
        .route("/spendgate/v1/usage", get(enquiries::get_usage))
        .method_not_allowed_fallback(no_such_route)
        .with_state(proxy)
}

fn speaking(format: &'static dyn Format) -> MethodRouter<Arc<Proxy>> {
    post(
        move |State(proxy): State<Arc<Proxy>>, request: Request| async move { proxy.call(format, request).await },
    )
}

impl Proxy {
    pub fn new(store: Store, max_body_bytes: u64) -> anyhow::Result<Arc<Self>> {
        let (lobby, upstream) = (Lobby::new(max_body_bytes), Upstream::new()?);
        Ok(Arc::new(Self { store, lobby, upstream, calls: TaskTracker::new() }))
    }

    pub async fn calls_have_ended(&self) {
        self.calls.close();
        self.calls.wait().await;
    }

    async fn call(&self, format: &'static dyn Format, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let upload = Upload::new(body);
        let refuse = |refusal| replies::decided(format, Decision::refused(refusal));

        // Identify, and take a place, before any of the body is read.
        let (caller, header_fault) = match identify(&self.store.keyring, &head.headers).await {
            Ok(identity) => identity,
            Err(refusal) => return refuse(refusal),
        };
        let mut place = match self.lobby.enter(&caller.user) {
            Ok(place) => place,
            Err(refusal) => return refuse(refusal),
        };

        // Inspect: bound what the call can cost.
        let bytes = match header_fault {
            Some(refusal) => Err(refusal),
            None => place.receive(upload).await,
        };
        let json = bytes.as_deref().map_err(Clone::clone).and_then(RequestJson::parse);
        let inspected = json.as_ref().map_err(Clone::clone).and_then(|json| format.inspect(json));

        // Admit: hold that much, or refuse.
        let decision = self.store.ledger.admit(caller, inspected).await;
        let (admitted, windows, json) = match (decision.verdict, json) {
            (Ok(admitted), Ok(json)) => (admitted, decision.windows, json),
            (verdict, _) => return replies::decided(format, Decision { verdict, ..decision }),
        };

        // Forward, meter and settle.
        let headers = replies::call_headers(&admitted.ticket, &windows);
        let outbound = format.outbound(&json, &admitted.ticket.permit);
        drop(json);
        drop((bytes, place));
        let mut response = Exchange::start(self, format, admitted, outbound).await;
        response.headers_mut().extend(headers);
        response
    }
}
