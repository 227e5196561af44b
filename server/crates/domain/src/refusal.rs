//! Why a call is not made.

use serde::Serialize;

use crate::{
    config::{Api, InputKind},
    input::{Invalid, Slug},
    limits::Quota,
    period::Timestamp,
    standing::{Offer, OfferView, QuotaView},
    wording::Voice,
    words,
};

words! {
    /// In order of precedence.
    Code {
        Unauthenticated = "unauthenticated",
        Forbidden = "forbidden",
        InvalidRequest = "invalid_request",
        ModelNotAllowed = "model_not_allowed",
        FieldNotAllowed = "field_not_allowed",
        InputTooLarge = "input_too_large",
        Paused = "paused",
        BudgetExhausted = "budget_exhausted",
        QuotaExceeded = "quota_exceeded",
        RateLimited = "rate_limited",
        TooManyConcurrent = "too_many_concurrent",
        UsagePending = "usage_pending",
        Unavailable = "unavailable",
    }
}

impl Code {
    /// The HTTP status. `use_402` is for SDKs that retry every 429 and 503.
    pub fn status(self, use_402: bool) -> u16 {
        match self {
            Self::Paused | Self::BudgetExhausted | Self::QuotaExceeded if use_402 => 402,
            Self::Unauthenticated => 401,
            Self::Forbidden | Self::ModelNotAllowed => 403,
            Self::InvalidRequest | Self::FieldNotAllowed => 400,
            Self::InputTooLarge => 413,
            Self::QuotaExceeded | Self::RateLimited | Self::TooManyConcurrent | Self::UsagePending => 429,
            Self::Paused | Self::BudgetExhausted | Self::Unavailable => 503,
        }
    }
}

/// Why a request field is not passed on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Objection {
    /// The operator can allow it under this name.
    NotInExtraFields(String),
    NotInPlan(InputKind),
    /// It names data kept by the provider, under a key that all users share.
    SharedData,
    /// An id that this user was not given. Another user's and an unknown one look the same.
    NotTheirId,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    NoCredential,
    Expired,
    /// A visitor's Turnstile token was not accepted.
    Unverified,
    VisitorsOff,
    NoUser,
    Blocked,
    WrongScope,
    ServiceKeyOnly,
    HeaderNotAllowed(&'static str),
    Invalid(Invalid),
    ModelNotAllowed(String),
    ModelSuspended(String),
    /// The model exists, but takes this API, or only embeddings.
    WrongRoute {
        model: String,
        api: Option<Api>,
    },
    FieldNotAllowed {
        field: String,
        objection: Objection,
    },
    InputTooLong {
        limit: u64,
        chars: u64,
    },
    /// `bytes` is unknown for a body that came without a length.
    BodyTooLarge {
        limit: u64,
        bytes: Option<u64>,
    },
    Paused {
        paid_plans_open: bool,
        feature: Option<Slug>,
    },
    BudgetExhausted {
        quota: Quota,
        cut_off: bool,
        resets_at: Timestamp,
    },
    QuotaExceeded {
        quota: Quota,
        view: QuotaView,
        upgrade: Option<Box<Offer>>,
    },
    /// A limit of 0, which waiting cannot help.
    NotIncluded {
        limit: &'static str,
        feature: Option<Slug>,
        upgrade: Option<Box<Offer>>,
    },
    RateLimited {
        limit: u64,
        ready_at: Timestamp,
        feature: Option<Slug>,
    },
    TooManyRunning {
        limit: u64,
        feature: Option<Slug>,
    },
    TooManyWaiting,
    UsagePending,
    Unavailable,
}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid)
    }
}

/// The figures behind a refusal, for the app's own use. They never include the operator's dollars.
#[derive(Debug, Default, Serialize)]
pub struct Facts<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feature: Option<&'a Slug>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metric: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resets_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<OfferView>,
}

impl Refusal {
    pub fn code(&self) -> Code {
        match self {
            Self::NoCredential | Self::Expired | Self::Unverified | Self::VisitorsOff | Self::NoUser => {
                Code::Unauthenticated
            }
            Self::Blocked | Self::WrongScope | Self::ServiceKeyOnly | Self::HeaderNotAllowed(_) => {
                Code::Forbidden
            }
            Self::Invalid(_) => Code::InvalidRequest,
            Self::ModelNotAllowed(_) | Self::ModelSuspended(_) | Self::WrongRoute { .. } => {
                Code::ModelNotAllowed
            }
            Self::FieldNotAllowed { .. } => Code::FieldNotAllowed,
            Self::InputTooLong { .. } | Self::BodyTooLarge { .. } => Code::InputTooLarge,
            Self::Paused { .. } => Code::Paused,
            Self::BudgetExhausted { .. } => Code::BudgetExhausted,
            Self::QuotaExceeded { .. } | Self::NotIncluded { .. } => Code::QuotaExceeded,
            Self::RateLimited { .. } => Code::RateLimited,
            Self::TooManyRunning { .. } | Self::TooManyWaiting => Code::TooManyConcurrent,
            Self::UsagePending => Code::UsagePending,
            Self::Unavailable => Code::Unavailable,
        }
    }

    /// The setting that fired, for the operator. It is never the caller's own text.
    pub fn limit_name(&self) -> &'static str {
        match self {
            Self::Blocked => "blocked",
            Self::WrongScope => "scope",
            Self::ModelSuspended(_) => "suspended_models",
            Self::InputTooLong { .. } => "max_input_chars",
            Self::BudgetExhausted { cut_off: true, .. } => "free_cutoff_percent",
            Self::BudgetExhausted { quota, .. } | Self::QuotaExceeded { quota, .. } => quota.field(),
            Self::NotIncluded { limit, .. } => limit,
            Self::RateLimited { .. } => "requests_per_minute",
            Self::TooManyRunning { .. } => "concurrency",
            _ => "",
        }
    }

    /// The feature whose own limit or switch this is.
    pub fn feature(&self) -> Option<&Slug> {
        match self {
            Self::QuotaExceeded { view: QuotaView { feature, .. }, .. }
            | Self::Paused { feature, .. }
            | Self::NotIncluded { feature, .. }
            | Self::RateLimited { feature, .. }
            | Self::TooManyRunning { feature, .. } => feature.as_ref(),
            _ => None,
        }
    }

    /// How long to wait, for refusals that a retry can help.
    pub fn retry_after_seconds(&self, now: Timestamp) -> Option<u64> {
        match self {
            Self::RateLimited { ready_at, .. } => Some(now.seconds_until(*ready_at).max(1)),
            Self::TooManyRunning { .. } | Self::TooManyWaiting | Self::UsagePending | Self::Unavailable => {
                Some(1)
            }
            _ => None,
        }
    }

    pub fn facts(&self, voice: &Voice) -> Facts<'_> {
        let none = Facts { feature: self.feature(), ..Facts::default() };
        match self {
            Self::Invalid(Invalid { field, .. }) | Self::FieldNotAllowed { field, .. } => {
                Facts { field: Some(field), ..none }
            }
            Self::InputTooLong { limit, chars } => Facts { limit: Some(*limit), used: Some(*chars), ..none },
            Self::BodyTooLarge { limit, bytes } => Facts { limit: Some(*limit), used: *bytes, ..none },
            Self::BudgetExhausted { resets_at, .. } => Facts { resets_at: Some(*resets_at), ..none },
            Self::QuotaExceeded { view, upgrade, .. } => Facts {
                field: None,
                feature: none.feature,
                metric: Some(view.metric.as_str()),
                period: Some(view.period.as_str()),
                limit: Some(view.limit),
                used: Some(view.used),
                resets_at: Some(view.resets_at),
                upgrade: upgrade.as_deref().map(|offer| voice.offer(offer)),
            },
            Self::NotIncluded { upgrade, .. } => Facts {
                limit: Some(0),
                used: Some(0),
                upgrade: upgrade.as_deref().map(|offer| voice.offer(offer)),
                ..none
            },
            Self::RateLimited { limit, ready_at, .. } => {
                Facts { limit: Some(*limit), used: Some(*limit), resets_at: Some(*ready_at), ..none }
            }
            Self::TooManyRunning { limit, .. } => Facts { limit: Some(*limit), used: Some(*limit), ..none },
            _ => none,
        }
    }
}
