//! A pretend provider on a loopback port. It answers slowly enough for running calls to be seen.

use std::{convert::Infallible, time::Duration};

use axum::{
    Json, Router,
    body::Body,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const ANSWER: &str = "This is a pretend answer, but the rest is real. Spendgate held the most that this call \
    could cost before it was sent, and it will charge only what was used once the last word has gone by.";
const PAUSE_PER_WORD: Duration = Duration::from_millis(60);

/// Returns its base URL.
pub async fn start() -> std::io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let base_url = format!("http://{}/v1", listener.local_addr()?);
    let service = TowerToHyperService::new(
        Router::new()
            .route("/v1/chat/completions", post(answer))
            .route("/v1/alerts", post(()))
            .route("/v1/models", get(Json(json!({"data": []})))),
    );
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
        }
    });
    Ok(base_url)
}

async fn answer(Json(request): Json<Value>) -> Response {
    let cap = request["max_tokens"].as_u64().unwrap_or(u64::MAX);
    let words: Vec<&str> = ANSWER.split_inclusive(' ').take(cap.try_into().unwrap_or(usize::MAX)).collect();
    let input = request["messages"].to_string().len() / 4;
    let usage = json!({"prompt_tokens": input, "completion_tokens": words.len(), "total_tokens": input + words.len()});
    let frame = |object: &str, choices: Value, usage: &Value| {
        let (id, created) = ("chatcmpl-pretend", chrono::Utc::now().timestamp());
        json!({"id": id, "object": object, "created": created, "model": request["model"], "choices": choices, "usage": usage})
    };
    if request["stream"] != true {
        let message = json!({"role": "assistant", "content": words.concat()});
        let choices = json!([{"index": 0, "message": message, "finish_reason": "stop"}]);
        return Json(frame("chat.completion", choices, &usage)).into_response();
    }

    let chunk = |choices, usage| format!("data: {}\n\n", frame("chat.completion.chunk", choices, usage));
    let delta =
        |word| json!([{"index": 0, "delta": {"role": "assistant", "content": word}, "finish_reason": null}]);
    let mut events: Vec<String> = words.iter().map(|word| chunk(delta(word), &Value::Null)).collect();
    events.push(chunk(json!([{"index": 0, "delta": {}, "finish_reason": "stop"}]), &Value::Null));
    events.extend([chunk(json!([]), &usage), "data: [DONE]\n\n".into()]);
    let paced = stream::iter(events).then(|event| async {
        tokio::time::sleep(PAUSE_PER_WORD).await;
        Ok::<_, Infallible>(event)
    });
    ([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(paced)).into_response()
}
