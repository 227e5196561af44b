//! Facts that an operator should hear of.

use serde_json::Value;

use crate::words;

words! {
    AlertKind { OverHold = "call.over_hold" }
}

#[derive(Clone, Debug)]
pub struct Alert {
    pub kind: AlertKind,
    /// Its subject and period. An alert of this kind with the same key is raised only once.
    pub key: String,
    pub data: Value,
}
