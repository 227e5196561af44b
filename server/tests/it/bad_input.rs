use std::time::Duration;

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{Rig, assert_has, client::CHAT, eventually, said};

async fn assert_nothing_happened(rig: &Rig) {
    assert!(rig.provider.seen().is_empty());
    assert_has(&rig.today().await, json!({"usd": "0", "held_usd": "0", "requests": 0}));
}

async fn begin_upload(rig: &Rig, framing: &str) -> TcpStream {
    begin_upload_as(rig, "alice", framing).await
}

async fn begin_upload_as(rig: &Rig, user: &str, framing: &str) -> TcpStream {
    let mut socket = TcpStream::connect(rig.server.url.trim_start_matches("http://")).await.unwrap();
    let key = &rig.service_key;
    let head = format!(
        "POST {CHAT} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {key}\r\nSpendgate-User: {user}\r\n{framing}\r\n\r\n"
    );
    socket.write_all(head.as_bytes()).await.unwrap();
    socket
}

async fn read_refusal(socket: &mut (impl AsyncReadExt + Unpin)) -> String {
    let mut answer = Vec::new();
    while !answer.ends_with(b"}}}") {
        assert_ne!(socket.read_buf(&mut answer).await.unwrap(), 0);
    }
    String::from_utf8(answer).unwrap()
}

#[tokio::test]
async fn a_malformed_request_is_refused_with_its_cause() {
    let rig = Rig::new().await;
    let with = |fields: &str| format!(r#"{{"model": "flat", "messages": [], {fields}}}"#);
    for (body, cause) in [
        (String::new(), "body must be a JSON object"),
        (r#""a private prompt""#.into(), "body must be a JSON object"),
        (r#"{"model": "flat", "#.into(), "body is not valid JSON"),
        (with(r#""n": 1} {"n": 2"#), "trailing characters"),
        (r#"{"messages": []}"#.into(), "model is required"),
        (with(r#""max_tokens": 5, "max_\u0074okens": 50000"#), "max_tokens is repeated"),
        (with(r#""max_tokens": -1"#), "max_tokens must be a whole number above 0"),
        (with(r#""max_tokens": 0"#), "max_tokens must be a whole number above 0"),
        (with(r#""max_completion_tokens": "9""#), "max_completion_tokens must be a whole number"),
        (with(r#""user": "cut \ud83d""#), "user has half of a character"),
        (with(r#""n": 129"#), "n must be at most 128"),
        (with(r#""stream": "true""#), "stream must be true or false"),
        (with(r#""tools": [{"type": "web_search", "type": "function"}]"#), "tools repeats the field type"),
        (
            with(&format!(r#""metadata": {}{}"#, "[".repeat(100_000), "]".repeat(100_000))),
            "more than 64 levels deep",
        ),
        (with(&format!(r#""stop": [{}0]"#, "0,".repeat(500_000))), "past 500000 JSON values"),
    ] {
        let answer = rig.alice().send("POST", CHAT, body).await;
        answer.refused("invalid_request");
        assert!(answer.message().contains(cause) && !answer.text.contains("private"), "{cause}: {answer:?}");
    }
    rig.alice().send("POST", CHAT, &b"{\"model\": \"\xff\"}"[..]).await.refused("invalid_request");
    assert_nothing_happened(&rig).await;
}

#[tokio::test]
async fn a_declared_body_over_the_limit_is_refused_before_it_is_sent() {
    let rig = Rig::new().await;
    let refusal = read_refusal(&mut begin_upload(&rig, "Content-Length: 20000500").await).await;
    assert!(
        refusal.starts_with("HTTP/1.1 413") && refusal.contains("too large by 500 bytes: the limit is 20 MB")
    );
    rig.alice().chat(json!({"messages": said("a".repeat(21_000_000))})).await.refused("input_too_large");
    assert_nothing_happened(&rig).await;
    rig.alice().chat(json!({"messages": said("a".repeat(19_000_000))})).await.ok();
}

#[tokio::test]
async fn a_chunked_body_is_refused_once_it_passes_the_limit() {
    let rig = Rig::new().await;
    let mut socket = begin_upload(&rig, "Transfer-Encoding: chunked").await;
    for _ in 0..21 {
        socket
            .write_all(format!("{:x}\r\n{}\r\n", 1_000_000, " ".repeat(1_000_000)).as_bytes())
            .await
            .unwrap();
    }
    assert!(read_refusal(&mut socket).await.starts_with("HTTP/1.1 413"));
    assert_nothing_happened(&rig).await;
}

#[tokio::test]
async fn a_body_that_trickles_in_is_refused() {
    let rig = Rig::new().await;
    let (mut reader, mut writer) = begin_upload(&rig, "Content-Length: 1000").await.into_split();
    tokio::spawn(async move {
        while writer.write_all(b" ").await.is_ok() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    });
    assert!(read_refusal(&mut reader).await.contains("body arrived too slowly"));
    assert_nothing_happened(&rig).await;
}

#[tokio::test]
async fn one_users_waiting_requests_do_not_crowd_out_another() {
    let rig = Rig::new().await;
    let mut stalled = Vec::new();
    for _ in 0..280 {
        stalled.push(begin_upload(&rig, "Content-Length: 1000").await);
    }
    eventually(async || rig.alice().call().await.code() == Some("too_many_concurrent")).await;
    rig.backend("bob").call().await.ok();
    drop(stalled);
    eventually(async || rig.alice().call().await.status == 200).await;
}

#[tokio::test]
async fn large_uploads_that_stall_do_not_shut_out_ordinary_calls() {
    let server = crate::support::Server::start(&[("SPENDGATE_MAX_BODY_MB", "1")]).await;
    let (rig, mut stalled) =
        (Rig::with_parts(server, crate::support::Provider::start().await).await, Vec::new());
    for number in 0..25 {
        let mut socket = begin_upload_as(&rig, &format!("user-{number}"), "Content-Length: 1000000").await;
        socket.write_all(&vec![b' '; 999_999]).await.unwrap();
        stalled.push(socket);
    }
    // A probe that came first would take the room of an upload that is still being read.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let large = json!({"messages": said("a".repeat(990_000))});
    eventually(async || rig.alice().chat(large.clone()).await.code() == Some("unavailable")).await;
    rig.alice().call().await.ok();
    assert!(read_refusal(&mut stalled[0]).await.contains("too slowly"), "a quick start earns no time");
}
