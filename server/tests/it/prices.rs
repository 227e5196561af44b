//! The catalogue, and how much of a quota a user can really use.

use serde_json::{Value, json};

use crate::support::{ADMIN_TOKEN, Reply, Rig, assert_has, said};

fn catalogue(input: f64) -> Value {
    let model = json!({"id": "gpt-4o", "match": {"equals": "gpt-4o"}, "prices": {"input_mtok": input, "output_mtok": 10}});
    json!([{"id": "openai", "name": "OpenAI", "api_pattern": "https://api\\.openai\\.com", "models": [model]}])
}

#[tokio::test]
async fn a_model_added_by_name_is_charged_the_catalogues_prices() {
    let rig = Rig::with_every_format().await;
    let model = rig.put("models/claude-haiku-5-5", json!({"provider": "anthropic"})).await;
    assert_has(
        &model,
        json!({"input_usd_per_mtok": "0.1", "context_tokens": 1_000_000, "catalogue": {"date": "2026-10-26"}}),
    );
    rig.provider
        .answer(|_| Reply::json(200, json!({"usage": {"input_tokens": 100_001, "output_tokens": 1000}})));
    rig.alice()
        .messages(json!({"model": "claude-haiku-5-5", "messages": said("a".repeat(101_000))}))
        .await
        .ok();
    // Past 100,000 tokens, all of it is at $0.50 and $2.50.
    assert_eq!(rig.settled_call().await["usd"], "0.0525005");
    assert_eq!(rig.get("alerts").await["items"], json!([]));
}

#[tokio::test]
async fn nothing_is_free_for_want_of_a_price() {
    let rig = Rig::with_every_format().await;
    rig.put("providers/own", json!({"preset": "ollama", "base_url": rig.provider.url})).await;
    for (model, provider, why) in [
        ("gpt-99", "openai", "does not list"),
        ("gpt-4o", "own", "does not list"),
        ("gemma-3", "gemini", "no token price"),
        ("whisper-1", "openai", "no token price"),
        ("gpt-4o-search-preview", "openai", "fees for searches"),
    ] {
        let answer = rig.admin("PUT", &format!("models/{model}"), json!({"provider": provider})).await;
        assert!(answer.status == 422 && answer.message().contains(why), "{answer:?}");
    }
    rig.put("models/text-embedding-3-small", json!({"provider": "openai"})).await;
    rig.alice().chat(json!({"model": "text-embedding-3-small"})).await.refused("model_not_allowed");
}

#[tokio::test]
async fn a_newer_catalogue_reprices_all_but_overrides() {
    let rig = Rig::new().await;
    let model = |more: Value| {
        serde_json::from_str(&crate::support::client::changed(
            json!({"provider": "openai", "upstream_model": "gpt-4o"}),
            more,
        ))
        .unwrap()
    };
    rig.put("models/follows", model(json!({}))).await;
    rig.put("models/follows", rig.get("models/follows").await).await;
    rig.put("models/partly", model(json!({"output_usd_per_mtok": 7}))).await;
    rig.put("models/own", model(json!({"input_usd_per_mtok": "2.5", "output_usd_per_mtok": 10}))).await;
    rig.put("models/dropped", json!({"provider": "openai", "upstream_model": "gpt-4o-mini"})).await;

    rig.provider.answer(|_| Reply::json(200, catalogue(4.0)));
    let loaded = rig.put("catalogue", json!({"url": format!("{}/data.json", rig.provider.url)})).await;
    assert_eq!(loaded["repriced"], json!(["follows", "partly"]));
    for (id, input, output) in
        [("follows", "4", "10"), ("partly", "4", "7"), ("own", "2.5", "10"), ("dropped", "0.15", "0.6")]
    {
        assert_has(
            &rig.get(&format!("models/{id}")).await,
            json!({"input_usd_per_mtok": input, "output_usd_per_mtok": output}),
        );
    }

    let saved_on_windows = format!("\u{feff}{:#}", catalogue(5.0)).replace('\n', "\r\n");
    rig.bearer(ADMIN_TOKEN).send("PUT", "/admin/api/v1/catalogue", saved_on_windows).await.ok();
    for unusable in
        [json!([]), json!({"gpt-4o": {"input_cost_per_token": 1}}), catalogue(-1.0), catalogue(1e9)]
    {
        assert_eq!(rig.admin("PUT", "catalogue", unusable).await.status, 422);
    }
    rig.provider.answer(|seen| Reply::using(seen, 20, 0));
    rig.alice().chat(json!({"model": "follows"})).await.ok();
    assert_eq!(rig.settled_call().await["usd"], "0.0001");
}

/// Calls until refused, and returns the tokens used.
async fn use_up_quota(rig: &Rig, prompt: &str, prompt_tokens: u64, answer_tokens: u64) -> u64 {
    rig.limit(json!({"tokens_per_day": 200_000})).await;
    rig.provider.answer(move |seen| {
        Reply::using(
            seen,
            prompt_tokens,
            answer_tokens.min(seen.body["max_completion_tokens"].as_u64().unwrap()),
        )
    });
    while rig.alice().chat(json!({"messages": said(prompt), "max_completion_tokens": null})).await.status
        == 200
    {}
    rig.today().await["tokens"].as_u64().unwrap()
}

#[tokio::test]
async fn long_prompts_to_a_model_with_a_public_tokenizer_get_nearly_all_of_a_quota() {
    let prompt = "The committee met on Tuesday to review the budget, and nobody could agree. ".repeat(540);
    let tokens = tiktoken_rs::o200k_base_singleton().encode_ordinary(&prompt).len() as u64 + 7;
    let (counted, uncounted) = (Rig::new().await, Rig::new().await);
    counted.patch("models/flat", json!({"upstream_model": "gpt-4o-mini"})).await;
    let used = use_up_quota(&counted, &prompt, tokens, 500).await;
    assert!((190_000..=200_000).contains(&used), "{used}");
    assert_eq!(counted.today().await["refused"], 1, "a first try is not a refusal");
    assert!(use_up_quota(&uncounted, &prompt, tokens, 500).await < 180_000);
}

#[tokio::test]
async fn short_prompts_get_nearly_all_of_a_quota_on_any_model() {
    let used = use_up_quota(&Rig::new().await, "Tell me a story.", 12, 3000).await;
    assert!((198_000..=200_000).contains(&used), "{used}");
}
