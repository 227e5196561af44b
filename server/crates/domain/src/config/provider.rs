use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Config, Document};
use crate::{
    input::{self, Count, Invalid, ensure, ensure_line, ensure_within},
    words,
};

words! {
    ProviderKind { OpenAi = "openai", OpenAiCompatible = "openai_compatible" }
}

words! {
    /// The request field through which a server takes the output cap.
    CapField { MaxCompletionTokens = "max_completion_tokens", MaxTokens = "max_tokens" }
}

words! {
    /// What to do with a call whose client has left.
    #[derive(Default)]
    OnDisconnect { #[default] Finish = "finish", Cancel = "cancel" }
}

/// Fields that some servers obey in place of the output cap, the number of answers or the model.
const ESCAPES: &[&str] =
    &["best_of", "max_new_tokens", "max_output_tokens", "models", "n_cmpl", "n_predict", "num_predict"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub kind: ProviderKind,
    #[serde(default)]
    pub base_url: String,
    #[serde(default = "five_minutes")]
    pub timeout_seconds: Count,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_cap_field: Option<CapField>,
    #[serde(default, deserialize_with = "input::list")]
    pub extra_fields: Vec<String>,
    #[serde(default)]
    pub on_disconnect: OnDisconnect,
}

fn five_minutes() -> Count {
    Count(300)
}

impl Provider {
    pub fn idle_timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.0)
    }

    pub fn cap_field(&self) -> CapField {
        self.output_cap_field.unwrap_or(match self.kind {
            ProviderKind::OpenAi => CapField::MaxCompletionTokens,
            // Several compatible servers silently ignore the newer name.
            ProviderKind::OpenAiCompatible => CapField::MaxTokens,
        })
    }

    fn clean_base_url(&self) -> Result<String, Invalid> {
        let typed = match (self.base_url.trim(), self.kind) {
            ("", ProviderKind::OpenAi) => "https://api.openai.com",
            ("", _) => return Err(Invalid::new("base_url", "is required")),
            (typed, _) => typed,
        };
        ensure_line("base_url", typed, 2000)?;
        let url = Url::parse(typed).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(
            || {
                Invalid::new(
                    "base_url",
                    "must start with https:// or http://, as in https://api.openai.com/v1",
                )
            },
        )?;
        let is_bare = url.username().is_empty() && url.password().is_none() && url.query().is_none();
        ensure(
            is_bare && url.fragment().is_none(),
            "base_url",
            "must have no password, ?query or #fragment",
        )?;
        let base = url.as_str().trim_end_matches('/').trim_end_matches("/chat/completions");
        Ok(if base == "https://api.openai.com" { format!("{base}/v1") } else { base.into() })
    }
}

impl Document for Provider {
    const KIND: &str = "providers";

    fn complete(&mut self, _id: &str, _config: &Config) -> Result<(), Invalid> {
        self.base_url = self.clean_base_url()?;
        ensure_within("timeout_seconds", self.timeout_seconds.0, 1..=3600)?;
        self.extra_fields.iter().try_for_each(|field| {
            ensure_line("extra_fields", field, 100)?;
            let problem = format!("{field} would let a call escape its hold, so it cannot be allowed");
            ensure(!ESCAPES.contains(&field.as_str()), "extra_fields", problem)
        })
    }

    fn needed_by(id: &str, config: &Config) -> Option<String> {
        let (model, _) = config.models.iter().find(|(_, model)| model.provider.as_str() == id)?;
        Some(format!("the model {model} uses it; move or delete its models first"))
    }

    fn secret_destination(&self) -> Option<&str> {
        Some(&self.base_url)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn base_url(typed: &str) -> Result<String, Invalid> {
        input::parse::<Provider>(json!({"kind": "OpenAI", "base_url": typed}))?.clean_base_url()
    }

    #[test]
    fn pasted_addresses_give_the_same_base_url() {
        for typed in [
            "",
            "https://api.openai.com",
            " HTTPS://API.OpenAI.com/v1/ \r\n",
            "https://api.openai.com/v1/chat/completions",
        ] {
            assert_eq!(base_url(typed).unwrap(), "https://api.openai.com/v1", "{typed}");
        }
    }

    #[test]
    fn addresses_that_could_carry_a_secret_are_refused() {
        for typed in
            ["https://me:secret@example.com/v1", "https://example.com/v1?key=secret", "localhost:11434"]
        {
            assert!(!base_url(typed).unwrap_err().to_string().contains("secret"), "{typed}");
        }
    }
}
