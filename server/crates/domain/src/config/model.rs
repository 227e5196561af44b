use serde::{Deserialize, Serialize};

use super::{Config, Document};
use crate::{
    input::{Count, Invalid, Slug, ensure, ensure_line, ensure_within},
    money::Usd,
    price::{Prices, Tier},
};

/// A model that apps may ask for, with its prices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub provider: Slug,
    #[serde(default)]
    pub upstream_model: String,
    pub input_usd_per_mtok: Usd,
    pub output_usd_per_mtok: Usd,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_read_usd_per_mtok: Option<Usd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write_usd_per_mtok: Option<Usd>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<Tier>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_image_tokens: Option<Count>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<Count>,
}

impl Model {
    const MOST_TOKENS: u64 = 100_000_000;

    pub fn prices(&self) -> Prices<'_> {
        let base = Tier {
            above_input_tokens: Count(0),
            input_usd_per_mtok: self.input_usd_per_mtok,
            output_usd_per_mtok: self.output_usd_per_mtok,
            cache_read_usd_per_mtok: self.cache_read_usd_per_mtok,
            cache_write_usd_per_mtok: self.cache_write_usd_per_mtok,
        };
        Prices { base, tiers: &self.tiers }
    }

    /// The tokens held for each image.
    pub fn image_tokens(&self) -> u64 {
        match self.max_image_tokens {
            Some(tokens) => tokens.0,
            // This family counts an image at about 33 times the usual, to offset its low token price.
            None if self.upstream_model.contains("4o-mini") => 50_000,
            None => 16_384,
        }
    }
}

impl Document for Model {
    const KIND: &str = "models";

    /// Providers choose these names, so case, slashes and colons are kept.
    fn clean_id(typed: &str) -> Result<String, String> {
        let id = typed.trim();
        let sound = (1..=200).contains(&id.len())
            && id.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '@')
            && id.chars().all(|each| each.is_ascii_graphic() && each != ',');
        if sound {
            Ok(id.into())
        } else {
            Err("must be a model's name with no spaces, such as gpt-4o-mini".into())
        }
    }

    fn complete(&mut self, id: &str, config: &Config) -> Result<(), Invalid> {
        let provider = &self.provider;
        ensure(
            config.providers.contains_key(provider),
            "provider",
            format!("there is no provider called {provider}"),
        )?;
        self.upstream_model =
            Some(self.upstream_model.trim()).filter(|name| !name.is_empty()).unwrap_or(id).into();
        ensure_line("upstream_model", &self.upstream_model, 200)?;
        self.prices().base.check("")?;
        ensure(self.tiers.len() <= 16, "tiers", "must have at most 16 entries")?;
        for (index, tier) in self.tiers.iter().enumerate() {
            tier.check(&format!("tiers[{index}]."))?;
        }
        ensure_within("max_image_tokens", self.image_tokens(), 1..=Self::MOST_TOKENS)?;
        ensure_within(
            "context_tokens",
            self.context_tokens.map_or(1, |tokens| tokens.0),
            1..=Self::MOST_TOKENS,
        )
    }
}
