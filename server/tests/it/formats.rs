//! What each format other than chat sends, and how its usage is read.

use serde_json::{Value, json};

use crate::support::{
    PROVIDER_KEY, Piece, Reply, Rig, assert_has,
    provider::{event, named},
    said,
};

const STREAM: &str = "streamGenerateContent?alt=sse";

/// Input at $1, cache reads at $0.10 and output at $10 a million.
async fn priced(model: &str) -> Rig {
    let rig = Rig::with_every_format().await;
    rig.patch(&format!("models/{model}"), json!({"input_usd_per_mtok": 1, "cache_read_usd_per_mtok": "0.1"}))
        .await;
    rig
}

fn gemini_chunk(text: &str, finish: Option<&str>, usage: Value) -> Value {
    json!({"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": finish}], "usageMetadata": usage})
}

#[tokio::test]
async fn one_quota_covers_every_format_and_each_refuses_in_its_own_shape() {
    let rig = Rig::with_every_format().await;
    rig.limit(json!({"requests_per_day": 1})).await;
    rig.alice().call().await.ok();
    for (answer, shape) in [
        (
            rig.alice().responses(json!({})).await,
            json!({"error": {"type": "rate_limit_error", "code": "quota_exceeded"}}),
        ),
        (
            rig.alice().messages(json!({})).await,
            json!({"type": "error", "error": {"type": "rate_limit_error"}}),
        ),
        (
            rig.alice().gemini("generateContent", json!({})).await,
            json!({"error": {"code": 429, "status": "RESOURCE_EXHAUSTED"}}),
        ),
    ] {
        answer.refused("quota_exceeded");
        assert_has(&answer.json(), shape);
    }
}

#[tokio::test]
async fn a_model_is_called_only_in_its_providers_format() {
    let rig = Rig::with_every_format().await;
    let answer = rig.alice().chat(json!({"model": "flat-anthropic"})).await;
    answer.refused("model_not_allowed");
    assert!(answer.message().contains("/v1/messages"));
    rig.alice().messages(json!({"model": "flat"})).await.refused("model_not_allowed");
    assert_eq!(rig.alice().gemini("countTokens", json!({})).await.status, 404);
    rig.alice().gemini("streamGenerateContent", json!({})).await.refused("invalid_request");
    assert!(rig.provider.seen().is_empty());
}

#[tokio::test]
async fn responses_charge_each_cache_lifetime_and_an_incomplete_answer() {
    let rig = priced("flat").await;
    let details = json!({"cached_tokens": 20, "cache_write_tokens": 30, "cache_write_tokens_details": {"ttl_12h_tokens": 10}});
    let usage = json!({"input_tokens": 60, "input_tokens_details": details, "output_tokens": 100, "output_tokens_details": {"reasoning_tokens": 70}});
    rig.provider.answer(move |_| {
        Reply::stream([named(json!({"type": "response.incomplete", "response": {"usage": usage}}))])
    });
    rig.alice().responses(json!({"stream": true, "max_output_tokens": 50_000})).await.ok();
    assert_has(
        &rig.provider.last().body,
        json!({"max_output_tokens": 4096, "service_tier": "default", "stream_options": null}),
    );
    // 10 at $1, 20 at $0.10, 20 at $1.25, 10 at $2.50 and 100 at $10.
    assert_has(&rig.settled_call().await, json!({"usd": "0.001062", "estimated": false}));
}

#[tokio::test]
async fn a_responses_stream_that_breaks_or_fails_ends_in_an_error_event() {
    let flat =
        named(json!({"type": "error", "code": "server_error", "message": format!("Oops {PROVIDER_KEY}")}));
    for (ending, message) in [(Piece::Reset, "broke off"), (flat, "Oops [removed]")] {
        let rig = Rig::new().await;
        rig.provider.answer(move |_| {
            Reply::stream([
                named(json!({"type": "response.output_text.delta", "delta": "Hello"})),
                ending.clone(),
            ])
        });
        let last = rig.alice().responses(json!({"stream": true})).await.events().pop().unwrap();
        assert!(
            last["type"] == "error" && last["error"]["message"].as_str().unwrap().contains(message),
            "{last}"
        );
        assert_has(
            &rig.settled_call().await,
            json!({"outcome": "broken", "output_tokens": 5, "estimated": true}),
        );
    }
}

#[tokio::test]
async fn embeddings_hold_their_input_and_no_output() {
    let rig = priced("flat").await;
    rig.limit(json!({"tokens_per_day": 500})).await;
    rig.provider.answer(|_| Reply::json(200, json!({"data": [], "usage": {"prompt_tokens": 200}})));
    let embed = async |input: Value| {
        rig.alice().send("POST", "/v1/embeddings", json!({"model": "flat", "input": input}).to_string()).await
    };
    embed(json!([vec![1; 300], vec![1; 300]])).await.refused("quota_exceeded");
    assert_eq!(embed(json!(["one", "two"])).await.ok().header("spendgate-output-cap"), None);
    assert_has(&rig.settled_call().await, json!({"usd": "0.0002", "output_tokens": 0, "estimated": false}));
}

#[tokio::test]
async fn anthropics_running_totals_are_merged_and_its_cached_input_is_added() {
    let rig = priced("flat-anthropic").await;
    let start = json!({
        "input_tokens": 5, "output_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 30,
        "cache_creation": {"ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 10}, "inference_geo": "us",
    });
    let delta =
        |usage| named(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}));
    let events = [
        named(json!({"type": "message_start", "message": {"usage": start}})),
        delta(json!({"output_tokens": 40})),
        delta(json!({"input_tokens": 10, "output_tokens": 100, "cache_read_input_tokens": null})),
        named(json!({"type": "message_stop"})),
    ];
    rig.provider.answer(move |_| Reply::stream(events.clone()));
    rig.alice()
        .with("anthropic-version", "2026-10-21")
        .with("anthropic-workspace-id", "w")
        .messages(json!({"stream": true}))
        .await
        .ok();
    let headers = rig.provider.last().headers;
    assert!(headers["anthropic-version"] == "2026-10-21" && headers["x-api-key"] == PROVIDER_KEY);
    assert!(!headers.contains_key("anthropic-workspace-id"));
    // 10 at $1, 20 at $0.10, 20 at $1.25, 10 at $2 and 100 at $10, and a tenth more for the region.
    assert_has(
        &rig.settled_call().await,
        json!({"input_tokens": 60, "output_tokens": 100, "usd": "0.0011627"}),
    );
}

#[tokio::test]
async fn an_anthropic_stream_broken_at_its_start_is_charged_its_reported_input() {
    let rig = priced("flat-anthropic").await;
    let start = named(
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 12, "output_tokens": 1}}}),
    );
    rig.provider.answer(move |_| Reply::stream([start.clone()]));
    assert!(
        rig.alice().messages(json!({"stream": true})).await.text.contains("event: error\ndata: {\"error\"")
    );
    assert_has(&rig.settled_call().await, json!({"input_tokens": 12, "estimated": true}));
    assert_eq!(rig.today().await["requests"], 0);
}

#[tokio::test]
async fn lowering_anthropics_cap_lowers_its_thinking_budget() {
    let rig = Rig::with_every_format().await;
    let enabled = |budget| json!({"type": "enabled", "budget_tokens": budget});
    for (plan_cap, asked, budget, sent) in [
        (4000, 64_000, 32_000, enabled(3000)),
        (4000, 64_000, 1500, enabled(1500)),
        (4000, 4000, 3900, enabled(3900)),
        (1100, 64_000, 32_000, enabled(1024)),
        (1024, 64_000, 32_000, json!({"type": "disabled"})),
    ] {
        rig.limit(json!({"max_output_tokens": plan_cap})).await;
        rig.alice().messages(json!({"max_tokens": asked, "thinking": enabled(budget)})).await.ok();
        let body = rig.provider.last().body;
        assert_eq!((&body["max_tokens"], &body["thinking"]), (&json!(plan_cap), &sent));
    }
}

#[tokio::test]
async fn counting_tokens_uses_only_the_minute() {
    let mut rig = Rig::with_every_format().await;
    rig.limit(
        json!({"requests_per_minute": 2, "requests_per_day": 0, "concurrency": 0, "max_input_chars": 1}),
    )
    .await;
    rig.provider.answer(|_| Reply::json(200, json!({"input_tokens": 9})));
    let body = json!({"model": "flat-anthropic", "messages": said("How long is this?")}).to_string();
    for _ in 0..2 {
        assert_eq!(
            rig.alice().send("POST", "/v1/messages/count_tokens", body.clone()).await.ok().json()["input_tokens"],
            9
        );
    }
    rig.server.kill_and_restart().await;
    rig.alice().send("POST", "/v1/messages/count_tokens", body).await.refused("rate_limited");
    assert_has(&rig.today().await, json!({"usd": "0", "tokens": 0, "requests": 0}));
}

#[tokio::test]
async fn geminis_cap_is_lowered_in_either_spelling_and_the_schemas_order_is_kept() {
    let rig = Rig::with_every_format().await;
    rig.patch("models/flat-gemini", json!({"upstream_model": "models/real"})).await;
    let schema = r#"{"properties":{"z":{},"a":{}}}"#;
    let config = format!(
        r#"{{"max_output_tokens": "50000", "thinking_config": {{"thinking_budget": 9000}}, "responseSchema":{schema}}}"#
    );
    let body = format!(r#"{{"contents": {{"parts": {{"text": "Hi"}}}}, "generation_config": {config}}}"#);
    rig.alice().send("POST", "/v1/models/flat-gemini:generateContent?key=theirs", body).await.ok();
    let seen = rig.provider.last();
    assert!(seen.path == "/v1/models/real:generateContent" && seen.headers["x-goog-api-key"] == PROVIDER_KEY);
    assert_has(
        &seen.body,
        json!({"generationConfig": {"maxOutputTokens": 4096, "thinkingConfig": {"thinkingBudget": 3072}}}),
    );
    assert!(seen.text.contains(schema) && !seen.text.contains("50000") && !seen.text.contains("9000"));

    for twice in [
        json!({"generationConfig": {"maxOutputTokens": 1, "max_output_tokens": 50_000}}),
        json!({"generationConfig": {}, "generation_config": {"candidateCount": 8}}),
    ] {
        rig.alice().gemini("generateContent", twice).await.refused("invalid_request");
    }
}

#[tokio::test]
async fn geminis_thoughts_are_charged_once_whether_or_not_they_are_in_the_candidates() {
    let rig = priced("flat-gemini").await;
    rig.patch("models/flat-gemini", json!({"input_audio_usd_per_mtok": 3})).await;
    for (candidates, total) in [(30, Some(160)), (100, Some(160)), (30, None)] {
        let mut usage = json!({
            "promptTokenCount": 50, "toolUsePromptTokenCount": 10, "cachedContentTokenCount": 20, "thoughtsTokenCount": 70,
            "candidatesTokenCount": candidates, "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 10}],
        });
        total.into_iter().for_each(|total| usage["totalTokenCount"] = total.into());
        let early = event(gemini_chunk("Hel", None, json!({"promptTokenCount": 50})));
        rig.provider.answer(move |_| {
            Reply::stream([early.clone(), event(gemini_chunk("lo", Some("STOP"), usage.clone()))])
        });
        assert_eq!(rig.alice().gemini(STREAM, json!({})).await.ok().events().len(), 2);
        // 30 at $1, 20 at $0.10, 10 at $3 and 100 at $10.
        assert_has(
            &rig.calls().await[0],
            json!({"input_tokens": 60, "output_tokens": 100, "usd": "0.001062"}),
        );
    }
}

#[tokio::test]
async fn a_gemini_stream_with_no_finish_reason_is_cut_off() {
    let bare_error = Piece::Text("{\n  \"error\": {\"code\": 503, \"message\": \"Overloaded\"}\n}\n".into());
    for ending in [vec![], vec![bare_error]] {
        let rig = Rig::with_every_format().await;
        let first = event(gemini_chunk("Hello", None, json!({"promptTokenCount": 7})));
        rig.provider.answer(move |_| Reply::stream([vec![first.clone()], ending.clone()].concat()));
        let answer = rig.alice().gemini(STREAM, json!({})).await;
        assert!(answer.cut_off && answer.events()[1]["error"].is_object(), "{answer:?}");
        assert_has(
            &rig.settled_call().await,
            json!({"input_tokens": 7, "output_tokens": 5, "estimated": true}),
        );
    }
}

#[tokio::test]
async fn account_trouble_sent_as_a_400_is_not_shown_to_users() {
    let rig = Rig::with_every_format().await;
    rig.provider.answer(|_| {
        Reply::json(400, json!({"error": {"message": "Your credit balance is too low to access the API."}}))
    });
    assert_eq!(rig.alice().messages(json!({})).await.code(), Some("provider_error"));
    rig.provider.answer(|_| Reply::json(400, json!({"error": {"details": [{"reason": "API_KEY_INVALID"}]}})));
    assert_eq!(rig.alice().gemini("generateContent", json!({})).await.code(), Some("provider_error"));
}

#[tokio::test]
async fn azure_is_reached_with_either_form_of_its_address() {
    let rig = Rig::new().await;
    for suffix in ["/", "/openai", "/openai/v1/"] {
        rig.put("providers/openai", json!({"kind": "azure", "base_url": format!("{}{suffix}", rig.provider.url), "api_key": PROVIDER_KEY})).await;
        rig.alice().call().await.ok();
        let seen = rig.provider.last();
        assert!(seen.path == "/openai/v1/chat/completions" && seen.headers["api-key"] == PROVIDER_KEY);
        assert!(!seen.headers.contains_key("authorization"));
    }
}

#[tokio::test]
async fn a_preset_fills_in_the_address_and_follows_the_servers_habits() {
    let rig = Rig::new().await;
    assert_eq!(
        rig.put("providers/hosted", json!({"preset": "Groq"})).await["base_url"],
        "https://api.groq.com/openai/v1"
    );
    for (preset, sent) in [
        (
            "deepseek",
            json!({"max_tokens": 1000, "max_completion_tokens": null, "stream_options": {"include_usage": true}, "user": null}),
        ),
        ("groq", json!({"max_tokens": null, "max_completion_tokens": 1000})),
        (
            "mistral",
            json!({"max_tokens": 1000, "stream_options": null, "safety_identifier": null, "service_tier": null}),
        ),
        ("llama.cpp", json!({"max_tokens": 1000})),
    ] {
        rig.put("providers/openai", json!({"preset": preset, "base_url": rig.provider.url})).await;
        rig.alice().chat(json!({"stream": true})).await.ok();
        assert_has(&rig.provider.last().body, sent);
    }
    rig.provider.answer(|seen| Reply::using(seen, 10, 1000));
    rig.alice().chat(json!({"n": 2})).await.ok();
    assert_has(&rig.calls().await[0], json!({"output_tokens": 2000, "estimated": true}));
    // xAI's cap leaves reasoning out, so the hold must allow for that.
    rig.put("providers/openai", json!({"preset": "xai", "base_url": rig.provider.url})).await;
    rig.limit(json!({"tokens_per_day": 15_000})).await;
    rig.backend("bob").call().await.refused("quota_exceeded");
}

#[tokio::test]
async fn the_provider_gets_a_steady_pseudonym_for_each_user() {
    let (rig, other_deployment) = (Rig::with_every_format().await, Rig::new().await);
    let sent =
        |rig: &Rig, pointer| rig.provider.last().body.pointer(pointer).unwrap().as_str().unwrap().to_owned();
    rig.alice().chat(json!({"safety_identifier": "someone else"})).await.ok();
    let alice = sent(&rig, "/safety_identifier");
    rig.alice().messages(json!({"metadata": {"user_id": "someone else"}})).await.ok();
    assert!(sent(&rig, "/metadata/user_id") == alice && alice.len() == 32);
    rig.backend("bob").responses(json!({})).await.ok();
    other_deployment.alice().call().await.ok();
    assert!(
        sent(&rig, "/safety_identifier") != alice && sent(&other_deployment, "/safety_identifier") != alice
    );
}
