//! Reading Pydantic's genai-prices catalogue. Its crate finds a model by name; the prices are read from the
//! data itself, because the crate keeps them private and computes in floats.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use chrono::{NaiveDate, NaiveTime};
use genai_prices::{Calculator, PriceRequest, Usage};
use serde::Deserialize;
use spendgate_domain::{
    config::Provider,
    listing::{Catalogue, Listing, Scheduled},
    money::Usd,
    price::{KINDS, Tier},
};

/// The data of the genai-prices crate, version 0.2.1, and the last day on which it says a price was checked.
pub(crate) const BUNDLED: &str = include_str!("../data/genai-prices.json");
pub(crate) const BUNDLED_DATE: &str = "2026-10-26";

/// In the order of our own rates.
const METERED: [&str; KINDS] = [
    "input_mtok",
    "output_mtok",
    "cache_read_mtok",
    "cache_write_mtok",
    "cache_write_1h_mtok",
    "input_audio_mtok",
    "cache_audio_read_mtok",
    "output_audio_mtok",
];
/// Fees for server tools, which are refused.
const NEVER_INCURRED: [&str; 2] = ["web_searches_kcount", "storage_searches_kcount"];
/// Models that search or draw unasked, at a cost that their usage does not show.
const UNMETERABLE_NAMES: [&str; 3] = ["-search", "-image", "sonar"];

pub(crate) struct PriceCatalogue {
    pub date: NaiveDate,
    finder: Calculator,
    providers: Vec<ListedProvider>,
}

#[derive(Deserialize)]
struct ListedProvider {
    id: String,
    fallback_model_providers: Option<Vec<String>>,
    models: Vec<ListedModel>,
}

#[derive(Deserialize)]
struct ListedModel {
    id: String,
    context_window: Option<u64>,
    prices: ListedPrices,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum ListedPrices {
    Varying(Vec<Conditional>),
    Fixed(PriceSet),
}

type PriceSet = BTreeMap<String, Price>;

#[derive(Deserialize)]
struct Conditional {
    constraint: Option<Constraint>,
    prices: PriceSet,
}

#[derive(Default, Deserialize)]
struct Constraint {
    start_date: Option<NaiveDate>,
    start_time: Option<String>,
    end_time: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(untagged)]
enum Price {
    Flat(f64),
    Tiered { base: f64, tiers: Vec<Step> },
}

#[derive(Deserialize, PartialEq)]
struct Step {
    start: u64,
    price: f64,
}

impl Price {
    fn steps(&self) -> &[Step] {
        if let Self::Tiered { tiers, .. } = self { tiers } else { &[] }
    }

    /// `None` is the base price.
    fn at(&self, start: Option<u64>) -> Usd {
        let (Self::Flat(base) | Self::Tiered { base, .. }) = self;
        let step = self.steps().iter().filter(|step| Some(step.start) <= start).max_by_key(|step| step.start);
        Usd::from_nanos((step.map_or(*base, |step| step.price) * 1e9).round() as u64)
    }
}

impl PriceCatalogue {
    pub fn parse(json: &str, date: NaiveDate) -> Result<Self, String> {
        let finder = Calculator::from_json(json).map_err(|error| error.to_string())?;
        let providers = serde_json::from_str(json).map_err(|error| error.to_string())?;
        Ok(Self { date, finder, providers })
    }

    pub fn model_count(&self) -> usize {
        self.providers.iter().map(|provider| provider.models.len()).sum()
    }

    fn listed(&self, provider: &str, model: &str) -> Option<&ListedModel> {
        let by_id = |id: &str| self.providers.iter().find(|provider| provider.id == id);
        let own = by_id(provider)?;
        let fallbacks = own.fallback_model_providers.iter().flatten().filter_map(|id| by_id(id));
        [own]
            .into_iter()
            .chain(fallbacks)
            .flat_map(|provider| &provider.models)
            .find(|listed| listed.id == model)
    }

    fn listing(&self, request: &PriceRequest) -> Result<Listing, String> {
        let unlisted = || "the price catalogue does not list this model for this provider".to_owned();
        let found = self.finder.calculate(request).map_err(|_| unlisted())?;
        let listed = self.listed(&found.provider_id, &found.model_id).ok_or_else(unlisted)?;
        if UNMETERABLE_NAMES.iter().any(|part| listed.id.contains(part)) {
            return Err("this model has fees for searches or images that its usage does not show".into());
        }
        let sets: Vec<_> = match &listed.prices {
            ListedPrices::Fixed(prices) => vec![(None, prices)],
            ListedPrices::Varying(sets) => {
                sets.iter().map(|set| (set.constraint.as_ref(), &set.prices)).collect()
            }
        };
        // The catalogue leaves out the prices of free models and of unknown ones alike.
        let is_free = listed.id.ends_with(":free");
        Ok(Listing {
            id: format!("{}/{}", found.provider_id, listed.id),
            date: self.date,
            context_tokens: listed.context_window,
            embeddings_only: !is_free && sets.iter().any(|(_, prices)| !prices.contains_key("output_mtok")),
            schedule: sets
                .into_iter()
                .map(|(when, prices)| scheduled(when, prices, is_free))
                .collect::<Result<_, _>>()?,
        })
    }
}

impl Catalogue for PriceCatalogue {
    fn look_up(&self, provider: &Provider, model: &str) -> Result<Listing, String> {
        let no_usage = Usage::new();
        let request = PriceRequest::new(model.trim_start_matches("models/"), &no_usage);
        self.listing(&match provider.catalogue_id() {
            Some(id) => request.with_provider_id(id),
            None => request.with_provider_api_url(&provider.base_url),
        })
    }
}

fn scheduled(when: Option<&Constraint>, prices: &PriceSet, is_free: bool) -> Result<Scheduled, String> {
    let input = prices.get("input_mtok");
    if input.is_none() && !is_free {
        return Err("the price catalogue has no token price for this model".into());
    }
    let is_metered = |(key, price): &(&String, &Price)| {
        let is_ordinary_input = key.starts_with("input_") && key.ends_with("_mtok") && Some(*price) == input;
        METERED.contains(&key.as_str()) || NEVER_INCURRED.contains(&key.as_str()) || is_ordinary_input
    };
    if let Some((key, _)) = prices.iter().find(|entry| !is_metered(entry)) {
        return Err(format!("this model is also billed by {key}, which cannot be metered"));
    }
    let tier = |start: Option<u64>| {
        let mut tier = Tier::new(start.unwrap_or(0), METERED.map(|key| Some(prices.get(key)?.at(start))));
        let input = *tier.input_usd_per_mtok.get_or_insert_default();
        tier.output_usd_per_mtok.get_or_insert_default();
        // In the catalogue, no price for cache writes means that they cost nothing extra.
        tier.cache_write_usd_per_mtok.get_or_insert(input);
        tier
    };
    let starts: BTreeSet<u64> = prices.values().flat_map(Price::steps).map(|step| step.start).collect();
    let time = |text: &String| {
        let time = chrono::DateTime::parse_from_rfc3339(&format!("2000-01-01T{text}"))
            .map(|time| time.to_utc().time());
        time.map_err(|_| format!("the price catalogue has the unreadable time {text}"))
    };
    let hours: Option<(NaiveTime, NaiveTime)> = match when {
        Some(Constraint { start_time: Some(start), end_time: Some(end), .. }) => {
            Some((time(start)?, time(end)?))
        }
        _ => None,
    };
    Ok(Scheduled {
        from: when.and_then(|when| when.start_date),
        hours,
        base: tier(None),
        tiers: starts.into_iter().map(|start| tier(Some(start))).collect(),
    })
}
