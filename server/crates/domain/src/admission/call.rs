//! What admission is asked, and what it gives.

use std::sync::Arc;

use super::Reservation;
use crate::{
    config::{Api, Model, Provider},
    meter::Cost,
    price::{Exposure, Prices},
    refusal::Objection,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Generate,
    Embed,
    /// Counting tokens is free, so only the minute limit applies.
    Count,
}

/// What a request asks for, whatever its wire format.
#[derive(Clone, Debug, Default)]
pub struct Call {
    pub model: String,
    pub api: Api,
    pub purpose: Purpose,
    /// Unicode characters of all the text that the model will read.
    pub input_chars: u64,
    /// An upper bound on that text's tokens: its bytes, unless it has been `counted`.
    pub text_tokens: u64,
    pub counted: bool,
    /// The chat template, encrypted reasoning, and what the provider has stored.
    pub other_tokens: u64,
    pub images: u64,
    /// It has a PDF, audio or a file, whose tokens its size does not bound.
    pub fills_context: bool,
    pub exposure: Exposure,
    /// How many answers the provider will write.
    pub choices: u64,
    pub asked_output: Option<u64>,
    /// The provider rejects a lower cap.
    pub least_output: u64,
    /// Fields that pass only if the plan or the provider allows them.
    pub doubts: Vec<(String, Objection)>,
}

/// Permission to make one call.
#[derive(Clone, Debug)]
pub struct Permit {
    pub model_id: Arc<str>,
    pub model: Arc<Model>,
    pub provider: Arc<Provider>,
    pub purpose: Purpose,
    /// Those in force now, which the call is settled at.
    pub prices: Prices,
    pub exposure: Exposure,
    pub output_cap: u64,
    /// The most that the call can cost.
    pub hold: Cost,
    pub reservation: Reservation,
}
