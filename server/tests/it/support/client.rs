use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};

pub const CHAT: &str = "/v1/chat/completions";

/// Sends fixed headers, never retries, and never follows a redirect.
#[derive(Clone)]
pub struct Client {
    url: String,
    headers: HeaderMap,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// The connection broke before the body's end.
    pub cut_off: bool,
}

pub fn said(content: impl Into<Value>) -> Value {
    json!([{"role": "user", "content": content.into()}])
}

/// The default call with these fields changed. A null removes one.
pub fn chat_body(changes: Value) -> String {
    changed(json!({"model": "flat", "messages": said("Say hello."), "max_completion_tokens": 1000}), changes)
}

pub fn changed(mut body: Value, changes: Value) -> String {
    let fields = body.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    body.to_string()
}

impl Client {
    pub fn new(url: &str) -> Self {
        Self { url: url.into(), headers: HeaderMap::new() }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers
            .append(name.parse::<HeaderName>().unwrap(), HeaderValue::from_bytes(value.as_bytes()).unwrap());
        self
    }

    pub async fn begin(
        &self,
        method: &str,
        path: &str,
        body: impl Into<Bytes>,
    ) -> Option<Response<Incoming>> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .body(Full::new(body.into()))
            .unwrap();
        *request.headers_mut() = self.headers.clone();
        hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .build_http()
            .request(request)
            .await
            .ok()
    }

    pub async fn send(&self, method: &str, path: &str, body: impl Into<Bytes>) -> Answer {
        Answer::read(self.begin(method, path, body).await.expect("no answer came")).await
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.send("GET", path, "").await
    }

    pub async fn chat(&self, changes: Value) -> Answer {
        self.send("POST", CHAT, chat_body(changes)).await
    }

    pub async fn responses(&self, changes: Value) -> Answer {
        let usual = json!({"model": "flat", "input": "Say hello.", "max_output_tokens": 1000});
        self.send("POST", "/v1/responses", changed(usual, changes)).await
    }

    pub async fn messages(&self, changes: Value) -> Answer {
        let usual = json!({"model": "flat-anthropic", "messages": said("Say hello."), "max_tokens": 1000});
        self.send("POST", "/v1/messages", changed(usual, changes)).await
    }

    pub async fn gemini(&self, verb: &str, changes: Value) -> Answer {
        let usual = json!({"contents": [{"parts": [{"text": "Say hello."}]}]});
        self.send("POST", &format!("/v1beta/models/flat-gemini:{verb}"), changed(usual, changes)).await
    }

    pub async fn call(&self) -> Answer {
        self.chat(json!({})).await
    }

    /// Returns when the headers have come. Dropping the result hangs up.
    pub async fn begin_stream(&self) -> Response<Incoming> {
        self.begin("POST", CHAT, chat_body(json!({"stream": true}))).await.unwrap()
    }

    pub async fn usage(&self) -> Value {
        self.get("/spendgate/v1/usage").await.ok().json()
    }
}

impl Answer {
    pub async fn read(response: Response<Incoming>) -> Self {
        let ((head, mut body), mut bytes) = (response.into_parts(), Vec::new());
        let cut_off = loop {
            match body.frame().await {
                Some(Ok(frame)) => bytes.extend(frame.into_data().unwrap_or_default()),
                end => break end.is_some(),
            }
        };
        Self {
            status: head.status.as_u16(),
            headers: head.headers,
            text: String::from_utf8_lossy(&bytes).into(),
            cut_off,
        }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert!((200..300).contains(&self.status) && !self.cut_off, "{self:?}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn code(&self) -> Option<&str> {
        self.header("spendgate-code")
    }

    pub fn message(&self) -> String {
        self.json()["error"]["message"].as_str().unwrap().into()
    }

    /// The JSON of each `data:` line.
    pub fn events(&self) -> Vec<Value> {
        self.text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok()).collect()
    }

    /// Checks the whole shape of a refusal, and returns its facts.
    #[track_caller]
    pub fn refused(&self, code: &str) -> Value {
        let (status, retry) = match code {
            "unauthenticated" => (401, false),
            "forbidden" | "model_not_allowed" => (403, false),
            "invalid_request" | "field_not_allowed" => (400, false),
            "input_too_large" => (413, false),
            "paused" | "budget_exhausted" => (503, false),
            "quota_exceeded" => (429, false),
            "rate_limited" | "too_many_concurrent" | "usage_pending" => (429, true),
            "unavailable" => (503, true),
            _ => panic!("{code} is not a refusal"),
        };
        assert_eq!((self.code(), self.status), (Some(code), status), "{self:?}");
        assert_eq!(self.header("retry-after").is_some(), retry);
        assert_eq!(self.header("x-should-retry"), (!retry).then_some("false"));
        let facts = self.json()["error"]["spendgate"].take();
        assert_eq!(facts["code"], code);
        facts
    }
}
