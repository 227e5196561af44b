//! What a call is charged, for each way that it can end.

use serde::{Deserialize, Serialize};

use crate::{
    meter::Cost,
    price::{Prices, Usage},
    words,
};

words! {
    Outcome {
        Running = "running",
        Ok = "ok",
        ClientLeft = "client_left",
        ProviderError = "provider_error",
        NotSent = "not_sent",
        Broken = "broken",
        NoUsage = "no_usage",
        Timeout = "timeout",
        Interrupted = "interrupted",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settlement {
    pub outcome: Outcome,
    pub cost: Cost,
    pub estimated: bool,
    /// Whether the request quota keeps this call. The minute's count always does.
    pub request_used: bool,
}

impl Settlement {
    /// The provider said what was used. That is the charge, even above the hold.
    pub fn reported(outcome: Outcome, prices: Prices, usage: Usage) -> Self {
        Self { outcome, cost: prices.charge(usage), estimated: false, request_used: true }
    }

    /// The provider answered with an error status, or was never reached.
    pub fn free(outcome: Outcome) -> Self {
        Self { outcome, cost: Cost::default(), estimated: false, request_used: false }
    }

    /// The provider may have done all the work, and we cannot know.
    pub fn whole_hold(outcome: Outcome, hold: Cost, client_got_nothing: bool) -> Self {
        Self { outcome, cost: hold, estimated: true, request_used: !client_got_nothing }
    }

    /// The provider broke a stream after `so_far` was reported and up to `unreported_output` more tokens came.
    pub fn broken(prices: Prices, hold: Cost, so_far: Option<Usage>, unreported_output: u64) -> Self {
        let reported_output = so_far.map_or(0, |usage| usage.output);
        let output =
            reported_output.saturating_add(unreported_output).min(hold.output_tokens).max(reported_output);
        let cost = match so_far {
            Some(usage) => prices.charge(Usage { output, ..usage }),
            None => prices.bound(hold.input_tokens, output),
        };
        Self { outcome: Outcome::Broken, cost, estimated: true, request_used: output > 0 }
    }
}
