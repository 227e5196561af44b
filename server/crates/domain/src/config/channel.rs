use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Config, Document};
use crate::{
    alert::AlertKind,
    input::{self, Invalid, ensure},
    words,
};

words! {
    ChannelKind { Webhook = "webhook", Slack = "slack", Discord = "discord", Email = "email" }
}

/// Where alerts are sent. Its `url` and `secret` are write-only, since a chat webhook's URL is itself a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Channel {
    pub kind: ChannelKind,
    /// Read-only: the URL's host, to recognise it by.
    #[serde(default)]
    pub host: String,
    /// Absent is every kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kinds: Option<Vec<AlertKind>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(default, deserialize_with = "input::list", skip_serializing_if = "Vec::is_empty")]
    pub to: Vec<String>,
}

impl Channel {
    pub fn wants(&self, kind: AlertKind) -> bool {
        self.kinds.as_ref().is_none_or(|kinds| kinds.contains(&kind))
    }
}

impl Document for Channel {
    const KIND: &str = "alert-channels";

    fn complete(&mut self, _id: &str, _config: &Config) -> Result<(), Invalid> {
        let is_mail = self.kind == ChannelKind::Email;
        let problem = if is_mail { "is required" } else { "is only for e-mail" };
        ensure(self.from.is_some() == is_mail, "from", problem)?;
        ensure(self.to.is_empty() != is_mail, "to", problem)?;
        ensure(self.to.len() <= 20, "to", "must have at most 20 addresses")
    }
}
