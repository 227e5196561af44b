//! What a call is charged, and what its client sees, for each way that it can end.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{
    Answer, PROVIDER_KEY, Piece, Reply, Rig, assert_has, eventually,
    provider::{event, usage_chunk, word},
    within,
};

async fn rig() -> Rig {
    Rig::with_limits(json!({"requests_per_day": 5, "requests_per_minute": 5, "concurrency": 1})).await
}

async fn assert_settled(rig: &Rig, call: Value, requests_used: u64) {
    assert_has(&rig.settled_call().await, call);
    assert_eq!(rig.alice().usage().await["quotas"][0]["used"], requests_used);
}

fn assert_stream_failed(answer: &Answer) {
    assert!(answer.events().last().unwrap()["error"]["message"].is_string(), "{answer:?}");
    assert!(!answer.text.contains("[DONE]"));
}

#[tokio::test]
async fn reported_usage_is_charged_even_above_the_hold() {
    let rig = rig().await;
    rig.provider.answer(|seen| Reply::using(seen, 10, 1500));
    let answer = rig.alice().call().await.ok();
    let id = answer.header("spendgate-call-id");
    assert_settled(&rig, json!({"id": id, "outcome": "ok", "usd": "0.015", "estimated": false}), 1).await;
    assert!(rig.server.output().contains("cost more than its hold"));
}

#[tokio::test]
async fn a_complaint_is_passed_on_without_our_key_and_costs_nothing() {
    for status in [400, 404, 429, 500] {
        let rig = rig().await;
        let escaped =
            format!(r#"{{"error": {{"message": "Bad request for {}"}}}}"#, PROVIDER_KEY.replace('/', "\\/"));
        rig.provider.answer(move |_| {
            let reply =
                Reply { pieces: vec![Piece::Text(escaped.clone())], ..Reply::json(status, Value::Null) };
            reply.with("retry-after", "7").with("openai-organization", "ours").with("set-cookie", "a=b")
        });
        let answer = rig.alice().call().await;
        assert_eq!((answer.status, answer.message().as_str()), (status, "Bad request for [removed]"));
        let headers = ["retry-after", "openai-organization", "set-cookie"].map(|name| answer.header(name));
        assert_eq!(headers, [Some("7"), None, None]);
        assert_settled(&rig, json!({"outcome": "provider_error", "usd": "0", "estimated": false}), 0).await;
        let minute = rig.alice().call().await;
        assert!(minute.header("ratelimit").unwrap().starts_with(r#""minute";r=3"#), "the minute keeps it");
    }
}

#[tokio::test]
async fn the_operators_problems_are_told_in_our_words() {
    for (status, code) in
        [(401, "invalid_api_key"), (402, ""), (403, ""), (429, "insufficient_quota"), (307, "")]
    {
        let rig = rig().await;
        let location = format!("{}/elsewhere", rig.provider.url);
        rig.provider.answer(move |_| {
            Reply::json(status, json!({"error": {"message": "private", "code": code}}))
                .with("location", &location)
        });
        let answer = rig.alice().call().await;
        assert_eq!(
            (answer.status, answer.code(), rig.provider.seen().len()),
            (502, Some("provider_error"), 1)
        );
        assert!(!answer.text.contains("private"));
        assert_settled(&rig, json!({"usd": "0", "provider_status": status}), 0).await;
    }
}

#[tokio::test]
async fn a_provider_that_was_never_reached_costs_nothing() {
    let rig = rig().await;
    // It takes the connection, but never begins the TLS handshake.
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = silent.local_addr().unwrap();
    rig.patch("providers/openai", json!({"base_url": format!("https://{address}/v1"), "timeout_seconds": 1}))
        .await;
    assert_eq!(rig.alice().call().await.status, 504);
    assert_settled(&rig, json!({"outcome": "not_sent", "usd": "0", "estimated": false}), 0).await;
    drop(silent);
    assert_eq!(rig.alice().call().await.status, 502);
    assert_has(&rig.today().await, json!({"usd": "0", "requests": 0}));
}

#[tokio::test]
async fn a_client_that_leaves_frees_its_slot_and_is_charged_exactly() {
    let rig = rig().await;
    rig.provider
        .answer(|_| Reply::stream([word("Hello"), Piece::Wait, usage_chunk(10, 300), event("[DONE]")]));
    drop(rig.alice().begin_stream().await);
    rig.provider.answer(|seen| Reply::using(seen, 10, 0));
    eventually(async || rig.alice().call().await.status == 200).await;
    assert_eq!(rig.today().await["held_usd"], "0.01");
    rig.provider.release();
    eventually(async || rig.today().await["held_usd"] == "0").await;
    assert_has(&rig.calls().await[1], json!({"outcome": "client_left", "usd": "0.003", "estimated": false}));
}

#[tokio::test]
async fn a_client_that_leaves_before_the_headers_is_charged_exactly() {
    let rig = rig().await;
    rig.provider.answer(|seen| Reply::using(seen, 10, 300).after(Piece::Wait));
    let alice = rig.alice();
    tokio::select! {
        _ = alice.call() => unreachable!(),
        () = rig.provider_has_seen(1) => {}
    }
    tokio::time::sleep(Duration::from_millis(200)).await;
    rig.provider.release();
    assert_settled(&rig, json!({"usd": "0.003", "estimated": false}), 1).await;
}

#[tokio::test]
async fn a_client_that_stops_reading_is_taken_to_have_left() {
    let rig = rig().await;
    // Far more than the sockets between here and the server can hold.
    let words = vec![word(&"a".repeat(100_000)); 300];
    rig.provider.answer(move |_| {
        Reply::stream([words.clone(), vec![usage_chunk(10, 300), event("[DONE]")]].concat())
    });
    let _unread = rig.alice().begin_stream().await;
    within(Duration::from_secs(60), async || rig.today().await["held_usd"] == "0").await;
    assert_settled(&rig, json!({"outcome": "client_left", "usd": "0.003", "estimated": false}), 1).await;
}

#[tokio::test]
async fn cancelling_on_disconnect_charges_the_whole_hold() {
    let rig = rig().await;
    rig.patch("providers/openai", json!({"on_disconnect": "cancel"})).await;
    rig.provider.answer(|_| Reply::stream([word("Hello"), Piece::Wait]));
    drop(rig.alice().begin_stream().await);
    assert_settled(&rig, json!({"outcome": "client_left", "usd": "0.01", "estimated": true}), 1).await;
}

#[tokio::test]
async fn a_broken_stream_is_an_error_and_is_charged_for_what_came() {
    let torn = Piece::Text("data: {\"choi".into());
    let failure = event(json!({"error": {"message": format!("Overloaded: {PROVIDER_KEY}")}}));

    let flat_failure = event(json!({"object": "error", "message": PROVIDER_KEY}));
    for ending in [
        vec![flat_failure, event("[DONE]")],
        vec![Piece::Reset],
        vec![],
        vec![torn, Piece::Reset],
        vec![failure, event("[DONE]")],
    ] {
        let rig = rig().await;
        rig.provider
            .answer(move |_| Reply::stream([vec![word("Hello"), word(" there")], ending.clone()].concat()));
        let answer = rig.alice().chat(json!({"stream": true})).await;
        assert_stream_failed(&answer);
        assert!(answer.events().len() == 3 && !answer.text.contains(PROVIDER_KEY));
        assert_settled(
            &rig,
            json!({"outcome": "broken", "output_tokens": 11, "usd": "0.00011", "estimated": true}),
            1,
        )
        .await;
    }
}

#[tokio::test]
async fn a_stream_broken_before_any_output_gives_the_request_back() {
    let rig = rig().await;
    rig.patch("models/flat", json!({"input_usd_per_mtok": 8})).await;
    rig.provider.answer(|_| Reply::stream([word(""), Piece::Reset]));
    assert_stream_failed(&rig.alice().chat(json!({"stream": true})).await);
    // The prompt's 10 bytes and the template's 68 tokens, at the price of a cache write.
    assert_settled(
        &rig,
        json!({"input_tokens": 78, "output_tokens": 0, "usd": "0.00078", "estimated": true}),
        0,
    )
    .await;
}

#[tokio::test]
async fn a_stream_that_lacks_only_its_ending_is_an_error_but_is_charged_exactly() {
    let rig = rig().await;
    rig.provider.answer(|_| Reply::stream([word("Hello"), usage_chunk(10, 300)]));
    assert_stream_failed(&rig.alice().chat(json!({"stream": true})).await);
    assert_settled(&rig, json!({"outcome": "broken", "usd": "0.003", "estimated": false}), 1).await;
}

#[tokio::test]
async fn an_answer_with_no_usage_is_charged_its_hold() {
    for stream in [false, true] {
        let rig = rig().await;
        rig.provider.answer(move |_| {
            if stream {
                Reply::stream([word("Hello"), event("[DONE]")])
            } else {
                Reply::reporting(Value::Null)
            }
        });
        assert!(rig.alice().chat(json!({"stream": stream})).await.ok().text.contains("Hello"));
        assert_settled(&rig, json!({"outcome": "no_usage", "usd": "0.01", "estimated": true}), 1).await;
    }
}

#[tokio::test]
async fn a_failure_after_sending_is_charged_its_hold_but_gives_the_request_back() {
    let page = || Reply { pieces: vec![Piece::Text("<html>".into())], ..Reply::json(200, Value::Null) };
    let replies: [(fn() -> Reply, u16); 4] = [
        (|| Reply::reporting(Value::Null).after(Piece::Wait), 504),
        (|| Reply::reporting(Value::Null).after(Piece::Reset), 502),
        (|| Reply::reporting(Value::Null).with("content-encoding", "gzip"), 502),
        (page, 502),
    ];
    for (reply, status) in replies {
        let rig = rig().await;
        rig.patch("providers/openai", json!({"timeout_seconds": 1})).await;
        rig.provider.answer(move |_| reply());
        assert_eq!(rig.alice().call().await.status, status);
        assert_settled(&rig, json!({"usd": "0.01", "estimated": true}), 0).await;
    }
}

#[tokio::test]
async fn a_stream_that_goes_silent_or_never_ends_a_line_is_charged_its_hold() {
    for (rest, outcome) in [(Piece::Wait, "timeout"), (Piece::Text("a".repeat(9_000_000)), "broken")] {
        let rig = rig().await;
        rig.patch("providers/openai", json!({"timeout_seconds": 2})).await;
        rig.provider.answer(move |_| Reply::stream([word("Hello"), rest.clone(), Piece::Wait]));
        assert_stream_failed(&rig.alice().chat(json!({"stream": true})).await);
        assert_settled(&rig, json!({"outcome": outcome, "usd": "0.01", "estimated": true}), 1).await;
    }
}

#[tokio::test]
async fn a_call_is_charged_at_the_prices_it_was_admitted_at() {
    let rig = rig().await;
    rig.provider
        .answer(|_| Reply::stream([word("Hello"), Piece::Wait, usage_chunk(10, 300), event("[DONE]")]));
    let stream = rig.alice().begin_stream().await;
    rig.patch("models/flat", json!({"output_usd_per_mtok": 500})).await;
    rig.provider.release();
    Answer::read(stream).await.ok();
    assert_settled(&rig, json!({"usd": "0.003"}), 1).await;
}

#[tokio::test]
async fn a_client_that_has_read_the_end_finds_its_slot_free() {
    let rig = Rig::with_limits(json!({"concurrency": 1})).await;
    for number in 0..100 {
        rig.alice().chat(json!({"stream": number % 2 == 0})).await.ok();
    }
    assert_eq!(rig.today().await["usd"], "1");
}

#[tokio::test]
async fn an_error_under_a_200_is_an_error_and_no_output_is_charged() {
    let rig = rig().await;
    rig.provider.answer(|_| Reply::json(200, json!({"error": {"message": "Upstream failed"}})));
    assert_eq!(rig.alice().call().await.status, 502);
    assert_settled(&rig, json!({"output_tokens": 0, "estimated": true}), 0).await;
}

#[tokio::test]
async fn a_running_total_that_stops_early_is_not_taken_as_the_whole() {
    let rig = rig().await;
    let early = event(
        json!({"choices": [{"delta": {"content": "A"}}], "usage": {"prompt_tokens": 10, "completion_tokens": 1}}),
    );
    rig.provider.answer(move |_| Reply::stream([early.clone(), word(" lot more"), event("[DONE]")]));
    rig.alice().chat(json!({"stream": true})).await.ok();
    assert_settled(&rig, json!({"outcome": "no_usage", "usd": "0.01", "estimated": true}), 1).await;
}

#[tokio::test]
async fn an_upload_that_the_provider_cut_short_costs_nothing() {
    let rig = rig().await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    rig.patch(
        "providers/openai",
        json!({"base_url": format!("http://{}/v1", listener.local_addr().unwrap())}),
    )
    .await;
    tokio::spawn(async move { listener.accept().await.unwrap().0.readable().await });
    assert_eq!(
        rig.alice().chat(json!({"messages": crate::support::said("a".repeat(15_000_000))})).await.status,
        502
    );
    assert_settled(&rig, json!({"outcome": "not_sent", "usd": "0"}), 0).await;
}
