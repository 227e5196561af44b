//! What the provider is sent, and what the client gets back.

use std::sync::Arc;

use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::support::{
    PROVIDER_KEY, Piece, Provider, Reply, Rig, Server, assert_has,
    client::CHAT,
    provider::{event, word},
    said,
};

fn image(url: &str) -> Value {
    json!({"type": "image_url", "image_url": {"url": url, "detail": "high"}})
}

#[tokio::test]
async fn the_provider_gets_our_key_our_model_and_the_prompt_as_written() {
    let rig = Rig::new().await;
    rig.patch("models/flat", json!({"upstream_model": "gpt-real"})).await;
    let messages = r#"[ {"content": "caf\u00e9", "role": "user"} ]"#;
    let body = format!(
        r#"{{"model": "flat", "messages": {messages}, "seed": 12345678901234567891, "service_tier": "auto"}}"#
    );
    let client = rig.alice().with("OpenAI-Organization", "another").with("Cookie", "a=b");
    client.send("POST", &format!("{CHAT}/?api-version=1"), body).await.ok();

    let seen = rig.provider.last();
    assert_eq!(seen.path, CHAT);
    assert!(seen.text.contains(messages) && seen.text.contains("12345678901234567891"));
    assert_has(
        &seen.body,
        json!({"model": "gpt-real", "max_completion_tokens": 4096, "service_tier": "default", "n": null}),
    );
    assert_eq!(seen.headers["authorization"], format!("Bearer {PROVIDER_KEY}"));
    let mut names: Vec<_> = seen.headers.keys().map(|name| name.as_str()).collect();
    names.sort_unstable();
    assert_eq!(
        names,
        ["accept-encoding", "authorization", "content-length", "content-type", "host", "user-agent"]
    );
}

#[tokio::test]
async fn the_output_cap_is_lowered_however_it_is_spelt() {
    let rig = Rig::with_limits(json!({"max_output_tokens": 2000})).await;
    for (fields, sent) in [
        (r#""max_tokens": 50000"#, 2000),
        (r#""max_tokens": 1e30"#, 2000),
        (r#""max_\u0074okens": 50000.0"#, 2000),
        (r#""max_tokens": null"#, 2000),
        (r#""max_tokens": 300, "max_completion_tokens": 50000"#, 300),
    ] {
        rig.alice()
            .send("POST", CHAT, format!(r#"{{"model": "flat", "messages": [], {fields}}}"#))
            .await
            .ok();
        assert_has(&rig.provider.last().body, json!({"max_completion_tokens": sent, "max_tokens": null}));
    }
}

#[tokio::test]
async fn a_compatible_server_gets_the_cap_field_that_it_obeys() {
    let rig = Rig::new().await;
    rig.patch("providers/openai", json!({"kind": "openai_compatible"})).await;
    rig.alice().call().await.ok();
    assert_has(
        &rig.provider.last().body,
        json!({"max_tokens": 1000, "max_completion_tokens": null, "service_tier": null}),
    );
    rig.patch("providers/openai", json!({"output_cap_field": "max_completion_tokens"})).await;
    rig.alice().call().await.ok();
    assert_has(&rig.provider.last().body, json!({"max_tokens": null, "max_completion_tokens": 1000}));
}

#[tokio::test]
async fn several_answers_and_images_are_held_for() {
    let rig = Rig::with_limits(json!({"tokens_per_day": 3500, "max_input_chars": 100})).await;
    rig.patch("models/flat", json!({"max_image_tokens": 1000})).await;
    let inline = image(&format!("data:image/png;base64,{}", "A".repeat(50_000)));
    let remote = image("https://example.com/a.png");
    rig.alice().chat(json!({"n": 4})).await.refused("quota_exceeded");
    rig.alice()
        .chat(json!({"messages": said(json!([inline, remote, remote]))}))
        .await
        .refused("quota_exceeded");
    rig.alice().chat(json!({"messages": said(json!([inline, remote]))})).await.ok();
    rig.patch("plans/basic", json!({"inputs": []})).await;
    let facts =
        rig.alice().chat(json!({"messages": said(json!([remote]))})).await.refused("field_not_allowed");
    assert_eq!(facts["field"], "messages[0].content[0].image_url");
}

#[tokio::test]
async fn a_tool_loop_passes_with_the_providers_message_echoed_back() {
    let rig = Rig::new().await;
    let call =
        json!({"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": "{}"}});
    let messages = json!([
        {"role": "assistant", "content": null, "refusal": null, "audio": null, "annotations": [], "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Sunny"},
    ]);
    let tools =
        json!([{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]);
    let request = json!({"messages": messages, "tools": tools, "tool_choice": "auto", "store": false, "temperature": 0.5});
    rig.alice().chat(request.clone()).await.ok();
    assert_has(&rig.provider.last().body, request);
}

#[tokio::test]
async fn a_stream_passes_unchanged_but_for_usage_that_was_not_asked_for() {
    let before = ": waiting\r\n\r\ndata: {\"choices\":[{\"delta\":{\"content\":\"é😀\"}}]}\r\n\r\n";
    let usage =
        "data:{\"choices\":[],\r\ndata:\"usage\":{\"prompt_tokens\":20,\"completion_tokens\":300}}\r\n\r\n";
    let whole = format!("{before}{usage}data: [DONE]\r\n\r\n");
    let rig = Rig::new().await;
    let pieces: Vec<_> = whole.chars().map(|each| Piece::Text(each.into())).collect();
    rig.provider.answer(move |_| Reply::stream(pieces.clone()));
    assert_eq!(rig.alice().chat(json!({"stream": true})).await.text, whole.replace(usage, ""));
    assert_eq!(
        rig.alice().chat(json!({"stream": true, "stream_options": {"include_usage": true}})).await.text,
        whole
    );
    assert_has(&rig.today().await, json!({"usd": "0.006", "tokens": 640}));
}

#[tokio::test]
async fn events_are_passed_on_as_they_come() {
    let rig = Rig::new().await;
    rig.provider.answer(|_| Reply::stream([word("Early"), Piece::Wait, event("[DONE]")]));
    let first = rig.alice().begin_stream().await.frame().await.unwrap().unwrap().into_data().unwrap();
    assert!(String::from_utf8_lossy(&first).contains("Early"));
    assert_has(&rig.calls().await[0], json!({"outcome": "running", "usd": "0"}));
}

#[tokio::test]
async fn cached_input_is_charged_at_its_own_price() {
    let rig = Rig::new().await;
    rig.patch("models/flat", json!({"input_usd_per_mtok": 2, "cache_read_usd_per_mtok": "0.5"})).await;
    let details = json!({"cached_tokens": 40, "cache_write_tokens": 8});
    rig.provider.answer(move |_| {
        Reply::reporting(
            json!({"prompt_tokens": 50, "completion_tokens": 1, "prompt_tokens_details": details}),
        )
    });
    rig.alice().call().await.ok();
    // 2 at $2, 40 at $0.50, 8 at $2.50 and 1 at $10 a million.
    assert_has(&rig.settled_call().await, json!({"input_tokens": 50, "usd": "0.000054"}));
}

#[tokio::test]
async fn a_plan_limits_the_models_that_are_listed_and_called() {
    let rig = Rig::new().await;
    rig.put(
        "models/vendor/large:70b",
        json!({"provider": "openai", "input_usd_per_mtok": 1, "output_usd_per_mtok": 1}),
    )
    .await;
    rig.patch("plans/basic", json!({"models": ["vendor/large:70b"]})).await;
    let listed = rig.alice().get("/v1/models").await.ok().json();
    assert_eq!(
        listed["data"].as_array().unwrap().iter().map(|model| &model["id"]).collect::<Vec<_>>(),
        ["vendor/large:70b"]
    );
    rig.alice().call().await.refused("model_not_allowed");
    rig.alice().chat(json!({"model": "vendor/large:70b"})).await.ok();
}

#[tokio::test]
async fn other_routes_are_never_forwarded() {
    let rig = Rig::new().await;
    for (method, path) in [
        ("GET", CHAT),
        ("POST", "/v1/files"),
        ("POST", "/v1/chat/completions/../../files"),
        ("POST", "/v1/models"),
    ] {
        assert_eq!(rig.alice().send(method, path, "{}").await.status, 404, "{method} {path}");
    }
    assert!(rig.provider.seen().is_empty());
}

#[tokio::test]
async fn https_is_verified_and_its_connections_are_reused() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let tls =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key.into());
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(tls.unwrap()));
    let authority = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&authority, identity.cert.pem()).unwrap();

    let wary = Rig::with_parts(Server::start(&[]).await, Provider::start_with(Some(tls.clone())).await).await;
    assert_eq!((wary.alice().call().await.status, wary.provider.seen().len()), (502, 0));

    let server = Server::start(&[("SSL_CERT_FILE", authority.path().to_str().unwrap())]).await;
    let rig = Rig::with_parts(server, Provider::start_with(Some(tls)).await).await;
    for number in 0..20 {
        rig.alice().chat(json!({"stream": number % 2 == 0})).await.ok();
    }
    assert!(rig.provider.seen().iter().all(|seen| seen.connection < 3));
}
