use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Answer, Reply, Rig, assert_has, said};

/// Exactly five got through, and each of the rest was refused for this reason.
async fn assert_five_admitted(rig: &Rig, answers: Vec<Answer>, code: &str) {
    let (admitted, refused): (Vec<_>, Vec<_>) = answers.into_iter().partition(|answer| answer.status == 200);
    refused.iter().for_each(|answer| drop(answer.refused(code)));
    assert_eq!((admitted.len(), rig.provider.seen().len()), (5, 5));
    assert_has(&rig.today().await, json!({"usd": "0.05", "held_usd": "0", "requests": 5, "refused": 45}));
}

#[tokio::test]
async fn five_of_fifty_at_once_fit_each_of_a_users_limits() {
    for (limits, code) in [
        (json!({"requests_per_day": 5}), "quota_exceeded"),
        (json!({"requests_per_month": 5}), "quota_exceeded"),
        (json!({"tokens_per_day": 5500}), "usage_pending"),
        (json!({"tokens_per_month": 5500}), "usage_pending"),
        (json!({"usd_per_day": "0.05"}), "usage_pending"),
        (json!({"usd_per_month": "0.05"}), "usage_pending"),
        (json!({"requests_per_minute": 5}), "rate_limited"),
        (json!({"concurrency": 5}), "too_many_concurrent"),
    ] {
        let rig = Rig::with_limits(limits).await;
        assert_five_admitted(&rig, rig.burst(vec![rig.alice(); 50]).await, code).await;
    }
}

#[tokio::test]
async fn five_of_fifty_users_at_once_fit_each_global_budget() {
    for budget in [
        json!({"usd_per_day": "0.05"}),
        json!({"usd_per_month": "0.05"}),
        json!({"tokens_per_day": 5500}),
        json!({"usd_per_day": "0.10", "free_cutoff_percent": 50}),
    ] {
        let rig = Rig::new().await;
        rig.patch("budget", budget).await;
        let users = (0..50).map(|number| rig.backend(&format!("user-{number}"))).collect();
        assert_five_admitted(&rig, rig.burst(users).await, "usage_pending").await;
        rig.alice().call().await.refused("budget_exhausted");
    }
}

#[tokio::test]
async fn the_cut_off_keeps_the_rest_of_the_budget_for_paying_users() {
    let rig = Rig::new().await;
    rig.patch("budget", json!({"usd_per_day": "0.02", "free_cutoff_percent": 50})).await;
    let paying = rig.backend("bob").with("Spendgate-Plan", "pro");
    paying.call().await.ok();
    let cut_off = rig.alice().call().await;
    assert_eq!(cut_off.refused("budget_exhausted").get("limit"), None, "the operator's dollars are private");
    paying.call().await.ok();
    paying.call().await.refused("budget_exhausted");
}

#[tokio::test]
async fn a_spent_quota_says_what_was_used_and_what_the_next_plan_gives() {
    let rig = Rig::with_limits(json!({"requests_per_day": 1, "requests_per_minute": 10})).await;
    rig.patch("plans/basic", json!({"upgrade": {"plan": "pro", "url": "https://example.com/pricing"}})).await;
    let first = rig.alice().call().await.ok();
    assert_eq!(first.header("ratelimit-policy"), Some(r#""minute";q=10;w=60, "day";q=1;w=86400"#));
    assert!(first.header("ratelimit").unwrap().starts_with(r#""minute";r=9;t=6, "day";r=0;t="#));

    let second = rig.alice().call().await;
    let upgrade = json!({"title": "Pro", "text": "500 requests a day", "url": "https://example.com/pricing"});
    assert_has(&second.refused("quota_exceeded"), json!({"limit": 1, "used": 1, "upgrade": upgrade}));
    assert!(second.message().starts_with("You have used 1 of your 1 request today. Your quota resets in "));
    assert!(second.message().ends_with(" Pro includes 500 requests a day."));
    assert_has(
        &rig.alice().usage().await,
        json!({"text": "0 of 1 left today", "available": false, "upgrade": upgrade}),
    );
    let refusals = rig.get("refusals?user=alice").await;
    assert_has(
        &refusals["items"][0],
        json!({"code": "quota_exceeded", "limit": "requests_per_day", "count": 1}),
    );
}

#[tokio::test]
async fn waiting_out_retry_after_is_enough() {
    let rig = Rig::with_limits(json!({"requests_per_minute": 30})).await;
    let too_fast = loop {
        let answer = rig.alice().call().await;
        if answer.status != 200 {
            break answer;
        }
    };
    too_fast.refused("rate_limited");
    tokio::time::sleep(Duration::from_secs(too_fast.header("retry-after").unwrap().parse().unwrap())).await;
    rig.alice().call().await.ok();
}

#[tokio::test]
async fn a_nearly_spent_quota_shortens_the_last_answer() {
    let rig = Rig::with_limits(json!({"usd_per_day": "0.025", "min_output_tokens": 200})).await;
    let mut caps = Vec::new();
    for _ in 0..3 {
        caps.push(rig.alice().call().await.ok().header("spendgate-output-cap").unwrap().to_owned());
    }
    assert_eq!(caps, ["1000", "1000", "500"]);
    let facts = rig.alice().call().await.refused("quota_exceeded");
    assert_has(&facts, json!({"metric": "allowance", "limit": 100, "used": 100}));
    assert_eq!(rig.today().await["usd"], "0.025");
}

#[tokio::test]
async fn the_input_cap_counts_characters_of_all_that_the_model_reads() {
    let rig = Rig::with_limits(json!({"max_input_chars": 1000})).await;
    let long = "a".repeat(1001);
    let call = json!({"id": "1", "type": "function", "function": {"name": "f", "arguments": long}});
    for changes in [
        json!({"messages": said(json!([{"type": "text", "text": long}]))}),
        json!({"messages": [{"role": "user", "content": "", "name": long}]}),
        json!({"messages": [{"role": "assistant", "tool_calls": [call]}]}),
        json!({"tools": [{"type": "function", "function": {"name": "f", "parameters": {&long: {}}}}]}),
        json!({"response_format": {"type": "json_schema", "json_schema": {"description": long}}}),
    ] {
        rig.alice().chat(changes).await.refused("input_too_large");
    }
    assert!(
        rig.alice().chat(json!({"messages": said(long)})).await.message().contains("too long by 1 character")
    );
    assert!(rig.provider.seen().is_empty());
    rig.alice().chat(json!({"messages": said("😀".repeat(1000))})).await.ok();
}

#[tokio::test]
async fn an_override_beats_the_plan_and_an_edit_keeps_usage() {
    let rig = Rig::with_limits(json!({"requests_per_day": 1})).await;
    rig.alice().call().await.ok();
    rig.patch("users/alice", json!({"limits": {"requests_per_day": 2}})).await;
    assert_eq!(rig.alice().usage().await["text"], "1 of 2 left today");
    rig.patch("users/alice", json!({"limits": {"requests_per_day": "unlimited"}})).await;
    rig.alice().call().await.ok();
    rig.patch("users/alice", json!({"limits": {"requests_per_day": Value::Null}})).await;
    assert_has(&rig.alice().call().await.refused("quota_exceeded"), json!({"limit": 1, "used": 2}));
}

#[tokio::test]
async fn no_edit_opens_a_fresh_allowance() {
    let mut rig = Rig::with_limits(json!({"requests_per_day": 1, "requests_per_month": 1})).await;
    rig.alice().call().await.ok();
    let promised = rig.alice().usage().await["quotas"].take();
    rig.patch("settings", json!({"timezone": "Pacific/Kiritimati"})).await;
    rig.patch("users/alice", json!({"period_anchor": chrono::Utc::now().date_naive()})).await;
    assert_eq!(rig.alice().usage().await["quotas"], promised);
    rig.delete("users/alice").await.ok();
    rig.server.kill_and_restart().await;
    assert_eq!(rig.alice().usage().await["quotas"], promised);
    assert_eq!(rig.today().await["usd"], "0.01");
}

#[tokio::test]
async fn the_switch_binds_the_next_call_and_usage_still_answers() {
    let rig = Rig::new().await;
    let paying = rig.backend("bob").with("Spendgate-Plan", "pro");
    rig.put("switch", json!({"state": "paid_only", "reason": "private words"})).await;
    let paused = rig.alice().call().await;
    paused.refused("paused");
    assert!(!paused.text.contains("private words"));
    paying.call().await.ok();
    rig.put("switch", json!({"state": "paused"})).await;
    paying.call().await.refused("paused");
    assert_has(&paying.usage().await, json!({"available": false, "text": "499 of 500 left today"}));
    rig.patch("settings", json!({"refusal_status": 402})).await;
    assert_eq!(paying.call().await.status, 402);
}

#[tokio::test]
async fn a_new_database_shows_12_of_50_left_after_38_calls() {
    let rig = Rig::new().await;
    rig.provider.answer(|seen| Reply::using(seen, 10, 5));
    rig.patch("users/alice", json!({"plan": "free", "limits": {"requests_per_minute": "unlimited"}})).await;
    for _ in 0..38 {
        rig.alice().call().await.ok();
    }
    let caps = json!({"max_input_chars": 40_000, "max_output_tokens": 2048});
    let plan = json!({"id": "free", "title": "Free"});
    assert_has(
        &rig.alice().usage().await,
        json!({"text": "12 of 50 left today", "available": true, "plan": plan, "caps": caps}),
    );
}
