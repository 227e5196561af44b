//! The demo's live calls, made over HTTP as an app would make them.

use std::time::Duration;

use http::{Request, header::AUTHORIZATION};
use http_body_util::BodyExt;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use serde_json::json;

use super::Visitor;

pub async fn keep_calling(url: String, service_key: String) {
    let (client, mut random) =
        (Client::builder(TokioExecutor::new()).build_http::<String>(), fastrand::Rng::new());
    loop {
        let visitor = Visitor::pick(&mut random);
        let prompt = "Summarise this for me. ".repeat(random.usize(20..250));
        let body = json!({"model": visitor.model(), "stream": true, "messages": [{"role": "user", "content": prompt}]});
        let request = Request::post(format!("{url}/v1/chat/completions"))
            .header(AUTHORIZATION, format!("Bearer {service_key}"))
            .header("Spendgate-User", visitor.id())
            .header("Spendgate-User-Name", visitor.name())
            .header("Spendgate-Plan", visitor.plan())
            .header("Spendgate-Feature", visitor.feature())
            .body(body.to_string());
        if let Ok(answer) = request.map(|request| client.request(request)) {
            tokio::spawn(async move { answer.await.ok()?.into_body().collect().await.ok() });
        }
        tokio::time::sleep(Duration::from_millis(random.u64(500..3000))).await;
    }
}
