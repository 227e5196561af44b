//! Turning daily totals into charts and rankings.

use std::collections::HashMap;

use chrono::{Days, NaiveDate};
use spendgate_domain::{limits::bound, money::Usd};

use crate::{
    chart::{Bar, MOST_SERIES, SpendChart},
    visit::Visit,
};

const DAYS_SHOWN: usize = 30;

/// One day's spend on one plan, model or the like.
pub struct Slice {
    pub day: NaiveDate,
    pub name: String,
    pub usd: Usd,
}

pub fn first_day_shown(visit: &Visit) -> NaiveDate {
    let today = visit.zone().date(visit.now);
    today.checked_sub_days(Days::new(DAYS_SHOWN as u64 - 1)).unwrap_or(today)
}

/// Totals by name, the largest first.
pub fn totals<'a>(slices: impl Iterator<Item = &'a Slice>) -> Vec<(String, Usd)> {
    let mut totals = HashMap::<&str, Usd>::new();
    slices.for_each(|slice| *totals.entry(&slice.name).or_default() += slice.usd);
    let mut totals: Vec<_> = totals.into_iter().map(|(name, usd)| (name.to_owned(), usd)).collect();
    totals.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    totals
}

pub fn daily_chart(visit: &Visit, slices: &[Slice], limits: Vec<(&'static str, Usd)>) -> SpendChart {
    let mut series: Vec<String> = totals(slices.iter()).into_iter().map(|(name, _)| name).collect();
    if series.len() > MOST_SERIES {
        series.splice(MOST_SERIES - 1.., ["Others".into()]);
    }
    let (first, today) = (first_day_shown(visit), visit.zone().date(visit.now));
    let empty_bar = |day: NaiveDate| {
        let label = if day == today { "Today".into() } else { day.format("%-d %b").to_string() };
        Bar { label, parts: vec![Usd::ZERO; series.len()] }
    };
    let mut bars: Vec<Bar> = first.iter_days().take(DAYS_SHOWN).map(empty_bar).collect();
    for slice in slices {
        // A change of zone can leave spend dated tomorrow.
        let Ok(day) = usize::try_from((slice.day.min(today) - first).num_days()) else { continue };
        bars[day].parts[series.iter().position(|name| *name == slice.name).unwrap_or(series.len() - 1)] +=
            slice.usd;
    }
    SpendChart { series, bars, limits }
}

/// The daily budget, and where unpaid plans stop if that is sooner.
pub fn daily_budget(visit: &Visit) -> Option<(Usd, Option<Usd>)> {
    let budget = &visit.config.budget;
    let limit = bound(budget.usd_per_day)?;
    Some((limit, Some(limit.scaled(budget.free_cutoff_percent.0, 100)).filter(|cut_off| *cut_off < limit)))
}
