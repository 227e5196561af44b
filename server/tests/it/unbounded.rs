//! No field may escape the hold, or reach what another user has stored.

use serde_json::{Value, json};

use crate::support::{Answer, Reply, Rig, assert_has, said};

async fn send(rig: &Rig, format: &str, changes: Value) -> Answer {
    match format {
        "chat" => rig.alice().chat(changes).await,
        "responses" => rig.alice().responses(changes).await,
        "messages" => rig.alice().messages(changes).await,
        _ => rig.alice().gemini("generateContent", changes).await,
    }
}

/// A request whose one message has this one part.
fn with_part(format: &str, part: Value) -> Value {
    match format {
        "responses" => json!({"input": said(json!([part]))}),
        "gemini" => json!({"contents": [{"parts": [part]}]}),
        _ => json!({"messages": said(json!([part]))}),
    }
}

#[tokio::test]
async fn a_field_with_no_bound_is_refused_until_the_operator_allows_it_by_the_name_given() {
    let rig = Rig::with_every_format().await;
    for (format, changes, name) in [
        ("chat", json!({"web_search_options": {}}), "web_search_options"),
        ("chat", json!({"service_tier": "priority"}), "service_tier"),
        ("chat", json!({"prediction": {"content": "a"}}), "prediction"),
        ("chat", json!({"store": true}), "store"),
        ("chat", json!({"tools": [{"type": "web_search"}]}), "tools.type=web_search"),
        ("responses", json!({"background": true}), "background"),
        ("responses", json!({"reasoning": {"mode": "pro"}}), "reasoning.mode"),
        ("responses", json!({"context_management": []}), "context_management"),
        ("responses", json!({"tools": [{"type": "shell"}]}), "tools.type=shell"),
        (
            "responses",
            json!({"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}),
            "tools.tools.type=mcp",
        ),
        (
            "responses",
            json!({"tool_choice": {"type": "image_generation"}}),
            "tool_choice.type=image_generation",
        ),
        (
            "responses",
            json!({"input": [{"type": "additional_tools", "tools": []}]}),
            "input.type=additional_tools",
        ),
        ("responses", json!({"input": [{"type": "compaction_trigger"}]}), "input.type=compaction_trigger"),
        ("messages", json!({"speed": "fast"}), "speed"),
        ("messages", json!({"inference_geo": "us"}), "inference_geo"),
        ("messages", json!({"fallbacks": []}), "fallbacks"),
        ("messages", json!({"mcp_servers": []}), "mcp_servers"),
        ("messages", json!({"tools": [{"type": "advisor_20260301"}]}), "tools.type=advisor_20260301"),
        (
            "messages",
            with_part("messages", json!({"type": "tool_addition"})),
            "messages.content.type=tool_addition",
        ),
        ("gemini", json!({"tools": [{"google_search": {}}]}), "tools.google_search"),
        ("gemini", json!({"serviceTier": "priority"}), "serviceTier"),
        (
            "gemini",
            json!({"generationConfig": {"responseModalities": ["IMAGE"]}}),
            "generationConfig.responseModalities",
        ),
    ] {
        let answer = send(&rig, format, changes.clone()).await;
        answer.refused("field_not_allowed");
        assert!(
            answer.message().contains(&format!("adding {name} to the provider's extra_fields")),
            "{answer:?}"
        );
        let provider = match format {
            "messages" => "anthropic",
            "gemini" => "gemini",
            _ => "openai",
        };
        rig.patch(&format!("providers/{provider}"), json!({"extra_fields": [name]})).await;
        send(&rig, format, changes).await.ok();
    }
    let beta = |names| rig.alice().with("anthropic-beta", names);
    beta("interleaved-thinking-2025-05-14, context-1m-2025-08-07")
        .messages(json!({}))
        .await
        .refused("field_not_allowed");
    beta("structured-outputs-2025-11-13").messages(json!({})).await.ok();
    assert_eq!(rig.provider.last().headers["anthropic-beta"], "structured-outputs-2025-11-13");
}

#[tokio::test]
async fn no_setting_allows_a_reference_to_stored_data() {
    let rig = Rig::with_every_format().await;
    rig.patch("plans/basic", json!({"inputs": ["images", "audio", "files"]})).await;
    let allowed =
        json!({"extra_fields": ["conversation", "container", "cachedContent", "tools.type=file_search"]});
    for provider in ["openai", "anthropic", "gemini"] {
        rig.patch(&format!("providers/{provider}"), allowed.clone()).await;
    }
    let stored_image = json!({"type": "input_image", "file_id": "file-1"});
    let google_file = "https://generativelanguage.googleapis.com/v1beta/files/1";
    let in_result = json!({"type": "tool_result", "content": [{"type": "image", "source": {"type": "file", "file_id": "1"}}]});
    for (format, changes) in [
        ("chat", with_part("chat", json!({"type": "file", "file": {"file_id": "file-1"}}))),
        ("chat", with_part("chat", json!({"type": "image_url", "image_url": {"url": "file:///etc/passwd"}}))),
        ("chat", json!({"messages": [{"role": "assistant", "audio": {"id": "audio-1"}}]})),
        ("responses", json!({"conversation": "conv_1"})),
        ("responses", json!({"prompt": {"id": "pmpt_1"}})),
        ("responses", json!({"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]})),
        (
            "responses",
            json!({"input": [{"type": "function_call_output", "call_id": "1", "output": [stored_image]}]}),
        ),
        ("messages", json!({"container": "container_1"})),
        ("messages", with_part("messages", in_result)),
        ("gemini", json!({"cached_content": "cachedContents/1"})),
        ("gemini", with_part("gemini", json!({"file_data": {"file_uri": google_file}}))),
        ("gemini", with_part("gemini", json!({"fileData": {"fileUri": "gs://bucket/1"}}))),
    ] {
        let answer = send(&rig, format, changes).await;
        answer.refused("field_not_allowed");
        assert!(answer.message().contains("other users' data"), "{answer:?}");
    }
    assert!(rig.provider.seen().is_empty());
}

#[tokio::test]
async fn a_pdf_audio_or_file_needs_the_plan_and_holds_the_whole_context() {
    let rig = Rig::with_every_format().await;
    for model in ["flat", "flat-anthropic", "flat-gemini"] {
        rig.patch(&format!("models/{model}"), json!({"context_tokens": 90_000})).await;
    }
    rig.provider.answer(|_| Reply::json(200, json!({})));
    let pdf = "data:application/pdf;base64,AAAA";
    for (format, part, kind) in [
        ("chat", json!({"type": "file", "file": {"filename": "a.pdf", "file_data": pdf}}), "pdfs"),
        ("chat", json!({"type": "image_url", "image_url": {"url": pdf}}), "pdfs"),
        ("chat", json!({"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}), "audio"),
        ("responses", json!({"type": "input_file", "file_url": "https://example.com/a.pdf"}), "files"),
        (
            "messages",
            json!({"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}}),
            "pdfs",
        ),
        ("gemini", json!({"inline_data": {"mime_type": "video/mp4", "data": "AAAA"}}), "files"),
    ] {
        rig.patch("plans/basic", json!({"inputs": ["images"]})).await;
        let answer = send(&rig, format, with_part(format, part.clone())).await;
        assert!(answer.message().contains(&format!("adding {kind} to the plan's inputs")), "{answer:?}");
        rig.patch("plans/basic", json!({"inputs": [kind]})).await;
        send(&rig, format, with_part(format, part)).await.ok();
        // With no usage reported, the charge is the hold.
        assert_eq!(rig.calls().await[0]["input_tokens"], 90_000);
    }
}

#[tokio::test]
async fn the_hold_is_at_the_dearest_rate_that_the_request_could_meet() {
    let rig = Rig::with_every_format().await;
    let prices = json!({"input_usd_per_mtok": 1000, "output_usd_per_mtok": 0, "context_tokens": 10});
    rig.patch("models/flat", prices.clone()).await;
    rig.patch("models/flat-anthropic", prices).await;
    rig.provider.answer(|_| Reply::json(200, json!({})));
    let long_breakpoint =
        json!({"type": "text", "text": "Hi", "prompt_cache_breakpoint": {"mode": "explicit", "ttl": "12h"}});
    for (format, changes, held) in [
        ("messages", json!({}), "0.01"),
        ("messages", json!({"cache_control": {"type": "ephemeral"}}), "0.0125"),
        (
            "messages",
            json!({"tools": [{"name": "f", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]}),
            "0.02",
        ),
        ("responses", json!({}), "0.0125"),
        ("responses", json!({"prompt_cache_options": {"ttl": "12h"}}), "0.025"),
        ("chat", with_part("chat", long_breakpoint), "0.025"),
    ] {
        send(&rig, format, changes).await.ok();
        assert_eq!(rig.calls().await[0]["usd"], held);
    }
}

#[tokio::test]
async fn text_counts_against_the_input_cap_wherever_it_is_put() {
    let rig = Rig::with_every_format().await;
    rig.limit(json!({"max_input_chars": 200})).await;
    let long = "a".repeat(300);
    for (format, changes) in [
        ("chat", json!({"tools": [{"type": "function", "index": long}]})),
        ("chat", json!({"tools": [{"type": "function", &long: null}]})),
        (
            "chat",
            with_part(
                "chat",
                json!({"type": "image_url", "image_url": {"url": "https://example.com", "detail": long}}),
            ),
        ),
        ("responses", json!({"instructions": long})),
        ("responses", json!({"text": {"format": {"schema": {"description": long}}}})),
        ("responses", json!({"input": [{"type": "function_call_output", "call_id": "1", "output": long}]})),
        ("messages", json!({"system": [{"type": "text", "text": long}]})),
        (
            "messages",
            with_part("messages", json!({"type": "document", "source": {"type": "text", "data": long}})),
        ),
        ("messages", with_part("messages", json!({"type": "tool_use", "input": {"city": long}}))),
        ("gemini", json!({"system_instruction": {"parts": [{"text": long}]}})),
        ("gemini", with_part("gemini", json!({"functionResponse": {"response": {"result": long}}}))),
    ] {
        send(&rig, format, changes).await.refused("input_too_large");
    }
}

#[tokio::test]
async fn a_call_far_over_its_hold_raises_an_alert_and_suspends_that_model_for_that_user() {
    let mut rig = Rig::with_every_format().await;
    rig.provider.answer(|seen| Reply::using(seen, 10, 2000));
    for _ in 0..2 {
        rig.alice().call().await.ok();
    }
    rig.provider.answer(|seen| Reply::using(seen, 10, 2001));
    rig.alice().call().await.ok();
    rig.server.kill_and_restart().await;

    let alerts = rig.get("alerts").await["items"].take();
    let data = |usd, suspended| json!({"user": "alice", "model": "flat", "usd": usd, "held_usd": "0.01", "suspended": suspended});
    assert_eq!(alerts.as_array().unwrap().len(), 2);
    assert_has(&alerts[0], json!({"type": "call.over_hold", "data": data("0.02001", true)}));
    assert_has(&alerts[1], json!({"data": data("0.02", false)}));

    rig.provider.answer(Reply::usual);
    rig.alice().call().await.refused("model_not_allowed");
    rig.alice().messages(json!({})).await.ok();
    rig.backend("bob").call().await.ok();
    rig.patch("users/alice", json!({"suspended_models": []})).await;
    rig.alice().call().await.ok();
}
