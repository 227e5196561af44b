//! What the price catalogue says of one model. A model keeps its own copy, so calls never need the catalogue.

use chrono::{NaiveDate, NaiveTime};
use serde::{Deserialize, Serialize};

use crate::{config::Provider, period::Timestamp, price::Tier};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Listing {
    /// Such as `openai/gpt-4o`.
    pub id: String,
    /// The catalogue's date.
    pub date: NaiveDate,
    pub context_tokens: Option<u64>,
    /// It has no output price, so nothing may make it write.
    pub embeddings_only: bool,
    /// The last entry that applies wins.
    pub schedule: Vec<Scheduled>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Scheduled {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<NaiveDate>,
    /// In UTC. It may run past midnight.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hours: Option<(NaiveTime, NaiveTime)>,
    pub base: Tier,
    pub tiers: Vec<Tier>,
}

impl Listing {
    pub fn in_force(&self, now: Timestamp) -> Option<&Scheduled> {
        let (date, time) = (now.utc().date_naive(), now.utc().time());
        let within = |(start, end): (NaiveTime, NaiveTime)| {
            if end < start { time >= start || time < end } else { (start..end).contains(&time) }
        };
        let applies =
            |entry: &&Scheduled| entry.from.is_none_or(|from| date >= from) && entry.hours.is_none_or(within);
        self.schedule.iter().rev().find(applies).or(self.schedule.first())
    }
}

pub trait Catalogue: Sync {
    /// Fails with the reason that this model has no usable listing.
    fn look_up(&self, provider: &Provider, model: &str) -> Result<Listing, String>;
}
