//! What a call is charged, for each way that it can end.

use serde::{Deserialize, Serialize};

use crate::{admission::Permit, meter::Cost, price::Usage, words};

words! {
    Outcome {
        Running = "running",
        Ok = "ok",
        ClientLeft = "client_left",
        ProviderError = "provider_error",
        KeyRefused = "key_refused",
        NotSent = "not_sent",
        Broken = "broken",
        NoUsage = "no_usage",
        Timeout = "timeout",
        Interrupted = "interrupted",
        Cancelled = "cancelled",
        Expired = "expired",
    }
}

impl Outcome {
    pub fn is_provider_failure(self) -> bool {
        !matches!(
            self,
            Self::Running | Self::Ok | Self::ClientLeft | Self::Interrupted | Self::Cancelled | Self::Expired
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settlement {
    pub outcome: Outcome,
    pub cost: Cost,
    pub estimated: bool,
    /// Whether the request quota keeps this call. The minute's count always does.
    pub request_used: bool,
    /// The provider's status, if it was an error.
    pub provider_status: Option<u16>,
}

impl Settlement {
    /// The provider said what was used. That is the charge, even above the hold.
    pub fn reported(outcome: Outcome, permit: &Permit, usage: Usage) -> Self {
        Self {
            outcome,
            cost: permit.prices.charge(usage),
            estimated: false,
            request_used: true,
            provider_status: None,
        }
    }

    /// The provider answered with an error status, or was never reached.
    pub fn free(outcome: Outcome) -> Self {
        Self { outcome, cost: Cost::default(), estimated: false, request_used: false, provider_status: None }
    }

    /// The provider may have done all the work, and we cannot know.
    pub fn whole_hold(outcome: Outcome, hold: Cost, client_got_nothing: bool) -> Self {
        Self {
            outcome,
            cost: hold,
            estimated: true,
            request_used: !client_got_nothing,
            provider_status: None,
        }
    }

    /// The provider broke a stream.
    pub fn broken(permit: &Permit, progress: Progress) -> Self {
        let (hold, reported) = (permit.hold, progress.usage.map_or(0, |usage| usage.output));
        let output =
            reported.saturating_add(progress.unreported_output).min(hold.output_tokens).max(reported);
        let cost = match progress.usage {
            Some(usage) => permit.prices.charge(Usage { output, ..usage }),
            None => permit.prices.bound(hold.input_tokens, output, permit.exposure),
        };
        Self {
            outcome: Outcome::Broken,
            cost,
            estimated: true,
            request_used: progress.output_came,
            provider_status: None,
        }
    }
}

/// What is known of a stream's usage so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The latest that was reported.
    pub usage: Option<Usage>,
    pub usage_is_final: bool,
    /// An upper bound on the output tokens seen since.
    pub unreported_output: u64,
    pub output_came: bool,
}

impl Progress {
    /// No token is shorter than a byte.
    pub fn saw_output(&mut self, bytes: u64) {
        self.unreported_output += bytes;
        self.output_came |= bytes > 0;
        self.usage_is_final &= bytes == 0;
    }

    /// Takes a running total. One that has not moved says nothing of the output seen since the last.
    pub fn report(&mut self, usage: Usage, is_final: bool) {
        if is_final || usage.output > self.usage.map_or(0, |before| before.output) {
            self.unreported_output = 0;
        }
        (self.usage, self.usage_is_final) = (Some(usage), is_final);
    }
}
