//! Wire formats. Each knows how to read and write its provider's JSON, and nothing of budgets.

pub mod chat;
mod gauge;

use bytes::Bytes;
use http::StatusCode;
use serde::Serialize;
use spendgate_domain::{
    admission::{Call, Permit},
    price::Usage,
    refusal::{Facts, Refusal},
};

use super::json::RequestJson;

pub trait Format: Sync {
    /// Measures a request. Fields pass by allowlist, at every depth.
    fn inspect(&self, request: &RequestJson) -> Result<Call, Refusal>;

    /// The request as the provider will get it, with the permit's cap in place of the client's.
    fn outbound(&self, request: &RequestJson, permit: &Permit) -> Outbound;

    /// Reads an answer that was not streamed.
    fn summarise(&self, body: &[u8]) -> serde_json::Result<Summary>;

    /// An error in the shape that this format's SDKs raise.
    fn error_body(&self, report: &ErrorReport) -> Vec<u8>;

    /// An error body, framed for a stream that has already begun.
    fn error_event(&self, body: &[u8]) -> Bytes {
        [b"data: ", body, b"\n\n"].concat().into()
    }
}

pub struct Outbound {
    /// After the provider's base URL.
    pub path: &'static str,
    pub body: Vec<u8>,
    /// Present if the client asked for a stream.
    pub stream_meter: Option<Box<dyn StreamMeter>>,
}

pub struct Summary {
    pub usage: Option<Usage>,
    pub is_error: bool,
}

pub trait StreamMeter: Send {
    /// Reads one event's data.
    fn read(&mut self, data: &[u8]) -> Step;

    fn progress(&self) -> Progress;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Pass,
    /// We asked for this event, and the client did not.
    Hide,
    End,
    Error,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The latest that was reported.
    pub usage: Option<Usage>,
    pub usage_is_final: bool,
    /// An upper bound on the output tokens seen since.
    pub unreported_output: u64,
}

/// An error of ours. It serialises as the `spendgate` object inside each format's own shape.
#[derive(Serialize)]
pub struct ErrorReport<'a> {
    #[serde(skip)]
    pub status: StatusCode,
    #[serde(skip)]
    pub message: &'a str,
    pub code: &'static str,
    #[serde(flatten)]
    pub facts: Facts<'a>,
}

impl<'a> ErrorReport<'a> {
    pub fn new(status: StatusCode, code: &'static str, message: &'a str) -> Self {
        Self { status, message, code, facts: Facts::default() }
    }
}

/// Usage that no real call could have is treated as not reported, so the call is charged its hold.
fn plausible(usage: Usage) -> Option<Usage> {
    const MOST_TOKENS: u64 = 100_000_000;
    (1..=MOST_TOKENS).contains(&usage.input.saturating_add(usage.output)).then_some(usage)
}
