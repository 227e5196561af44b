//! Features, actions and watch-only plans.

use serde_json::{Value, json};

use crate::support::{Answer, Client, Reply, Rig, assert_has, said};

fn summarise(rig: &Rig) -> Client {
    rig.alice().with("Spendgate-Feature", "Summarise")
}

fn step(rig: &Rig, action: &str) -> Client {
    rig.alice().with("Spendgate-Action", action)
}

async fn limit_summaries(rig: &Rig, limits: Value) {
    rig.patch("plans/basic", json!({"features": {"summarise": {"limits": limits}}})).await;
}

#[track_caller]
fn admitted(answers: &[Answer], otherwise: &str) -> usize {
    answers.iter().filter(|answer| answer.status != 200).for_each(|answer| drop(answer.refused(otherwise)));
    answers.iter().filter(|answer| answer.status == 200).count()
}

#[tokio::test]
async fn five_of_fifty_at_once_fit_each_of_a_features_limits() {
    for (limits, code) in [
        (json!({"requests_per_day": 5}), "quota_exceeded"),
        (json!({"tokens_per_month": 5500}), "usage_pending"),
        (json!({"usd_per_day": "0.05"}), "usage_pending"),
        (json!({"requests_per_minute": 5}), "rate_limited"),
        (json!({"concurrency": 5}), "too_many_concurrent"),
    ] {
        let rig = Rig::new().await;
        limit_summaries(&rig, limits).await;
        assert_eq!(admitted(&rig.burst(vec![summarise(&rig); 50]).await, code), 5);
        rig.provider.answer(Reply::usual);
        rig.alice().call().await.ok();
        rig.backend("bob").with("Spendgate-Feature", "summarise").call().await.ok();
        let spend = rig.get("spend?feature=summarise").await;
        assert_has(&spend["today"], json!({"usd": "0.06", "held_usd": "0", "requests": 6, "refused": 45}));
        assert_eq!(rig.today().await["usd"], "0.07");
    }
}

#[tokio::test]
async fn a_feature_has_its_own_meter_caps_and_switch_and_outlives_a_crash() {
    let mut rig = Rig::with_limits(json!({"requests_per_day": 50, "max_output_tokens": 500})).await;
    limit_summaries(&rig, json!({"requests_per_day": 2, "max_output_tokens": 9000, "max_input_chars": 100}))
        .await;
    assert_eq!(summarise(&rig).call().await.ok().header("spendgate-output-cap"), Some("500"));
    summarise(&rig).chat(json!({"messages": said("x".repeat(101))})).await.refused("input_too_large");
    rig.patch("features/summarise", json!({"title": "summaries"})).await;
    rig.server.kill_and_restart().await;
    let usage = rig.alice().get("/spendgate/v1/usage?feature=summarise").await.json();
    assert_eq!(
        (&usage["text"], &rig.alice().usage().await["text"]),
        (&json!("1 of 2 summaries left today"), &json!("49 of 50 left today"))
    );

    let session =
        summarise(&rig).send("POST", "/spendgate/v1/sessions", r#"{"scope": "calls"}"#).await.json();
    let bound = rig.bearer(session["token"].as_str().unwrap());
    bound.call().await.ok();
    assert!(bound.call().await.message().starts_with("You have used 2 of your 2 summaries today."));
    assert_has(
        &rig.get("refusals").await["items"][0],
        json!({"feature": "summarise", "limit": "requests_per_day"}),
    );
    assert_eq!(rig.get("calls?feature=summarise").await["items"].as_array().unwrap().len(), 2);

    rig.patch("features/summarise", json!({"state": "paused"})).await;
    assert_eq!(bound.call().await.refused("paused")["feature"], "summarise");
    rig.alice().call().await.ok();
}

#[tokio::test]
async fn a_bug_cannot_make_more_than_a_hundred_features() {
    let rig = Rig::new().await;
    let callers = (0..130).map(|index| rig.alice().with("Spendgate-Feature", &format!("id-{index}")));
    assert_eq!(admitted(&rig.burst(callers.collect()).await, "invalid_request"), 100);
    assert_eq!(rig.get("features?limit=1000").await["items"].as_array().unwrap().len(), 100);
}

#[tokio::test]
async fn parallel_steps_share_one_request_up_to_the_actions_size() {
    let rig =
        Rig::with_limits(json!({"requests_per_day": 2, "requests_per_minute": 2, "max_calls_per_action": 4}))
            .await;
    assert_eq!(admitted(&rig.burst(vec![step(&rig, "click"); 50]).await, "quota_exceeded"), 8);
    assert_has(&rig.today().await, json!({"requests": 2, "usd": "0.08"}));

    let rig = Rig::with_limits(json!({"usd_per_day": "0.05"})).await;
    assert_eq!(admitted(&rig.burst(vec![step(&rig, "click"); 50]).await, "usage_pending"), 5);
}

#[tokio::test]
async fn an_action_is_one_users_and_outlives_a_crash() {
    let mut rig = Rig::with_limits(json!({"requests_per_day": 1})).await;
    limit_summaries(&rig, json!({"requests_per_day": 1})).await;
    step(&rig, "click").call().await.ok();
    for _ in 0..2 {
        rig.server.kill_and_restart().await;
        step(&rig, "click").with("Spendgate-Feature", "summarise").call().await.ok();
    }
    step(&rig, "another").call().await.refused("quota_exceeded");
    rig.backend("bob").with("Spendgate-Action", "click").call().await.ok();
    assert_eq!(rig.today().await["requests"], 2);
    assert_eq!(rig.get("spend?feature=summarise").await["today"]["requests"], 1);
}

#[tokio::test]
async fn a_failed_step_opens_no_free_action() {
    let rig = Rig::new().await;
    for (works, requests) in [(false, 0), (true, 1), (false, 1), (true, 1)] {
        rig.provider.answer(move |seen| if works { Reply::usual(seen) } else { Reply::json(500, json!({})) });
        step(&rig, "click").call().await;
        assert_eq!(rig.today().await["requests"], requests);
    }
}

#[tokio::test]
async fn a_watch_only_plan_records_what_it_would_refuse_while_the_budget_still_binds() {
    let rig = Rig::with_limits(json!({"requests_per_day": 2, "requests_per_minute": 3, "usd_per_day": "0.025", "max_input_chars": 100})).await;
    rig.patch("plans/basic", json!({"watch_only": true})).await;
    rig.patch("budget", json!({"usd_per_day": "0.065"})).await;
    for _ in 0..6 {
        assert_eq!(rig.alice().usage().await["available"], true);
        assert_eq!(rig.alice().call().await.ok().header("spendgate-output-cap"), Some("1000"));
    }
    rig.alice().chat(json!({"messages": said("x".repeat(101))})).await.refused("input_too_large");
    rig.alice().call().await.refused("budget_exhausted");
    let report = rig.get("plans/basic/watch").await;
    assert_has(
        &report,
        json!({"users": 1, "calls": 4, "suggested_limits": {"requests_per_day": 9, "usd_per_day": "0.14"}}),
    );
    assert_has(&report["items"][0], json!({"user": "alice", "limit": "requests_per_day", "count": 4}));
}
