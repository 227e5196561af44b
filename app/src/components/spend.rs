//! Turning the roll-ups into charts and rankings.

use std::collections::HashMap;

use spendgate_domain::{limits::bound, money::Usd};
use spendgate_store::{admin::spend::SpendSlice, spans::Span};

use crate::{
    chart::{Bar, MOST_SERIES, SpendChart},
    visit::Visit,
};

/// One day's or hour's spend on one plan, model or the like.
pub struct Slice {
    pub starts: i64,
    pub name: String,
    pub usd: Usd,
}

pub fn named(rows: &[SpendSlice], name: impl Fn(&SpendSlice) -> String) -> Vec<Slice> {
    rows.iter().map(|row| Slice { starts: row.starts, name: name(row), usd: row.usd }).collect()
}

fn bars_shown(span: Span) -> i64 {
    if span == Span::Day { 30 } else { 24 }
}

/// The start of a chart's first bar.
pub fn first_shown(visit: &Visit, span: Span) -> i64 {
    span.start(visit.zone(), visit.now) - (bars_shown(span) - 1) * span.milliseconds()
}

/// Totals by name, the largest first.
pub fn totals<'a>(slices: impl Iterator<Item = &'a Slice>) -> Vec<(String, Usd)> {
    let mut totals = HashMap::<&str, Usd>::new();
    slices.for_each(|slice| *totals.entry(&slice.name).or_default() += slice.usd);
    let mut totals: Vec<_> = totals.into_iter().map(|(name, usd)| (name.to_owned(), usd)).collect();
    totals.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    totals
}

pub fn chart(visit: &Visit, span: Span, slices: &[Slice], limits: Vec<(String, Usd)>) -> SpendChart {
    let mut series: Vec<String> = totals(slices.iter()).into_iter().map(|(name, _)| name).collect();
    if series.len() > MOST_SERIES {
        series.splice(MOST_SERIES - 1.., ["Others".into()]);
    }
    let (first, last) = (first_shown(visit, span), bars_shown(span) - 1);
    let (format, latest) = if span == Span::Day { ("%-d %b", "Today") } else { ("%H:00", "Now") };
    let empty_bar = |index: i64| {
        let label = if index == last {
            latest.into()
        } else {
            Span::clock_reading(first + index * span.milliseconds()).format(format).to_string()
        };
        Bar { label, parts: vec![Usd::ZERO; series.len()] }
    };
    let mut bars: Vec<Bar> = (0..=last).map(empty_bar).collect();
    for slice in slices {
        // A change of zone can leave spend dated in the future.
        let Ok(index) = usize::try_from((slice.starts - first).div_euclid(span.milliseconds()).min(last))
        else {
            continue;
        };
        bars[index].parts[series.iter().position(|name| *name == slice.name).unwrap_or(series.len() - 1)] +=
            slice.usd;
    }
    SpendChart { series, bars, limits, marks: Vec::new() }
}

/// The daily budget, and where unpaid plans stop if that is sooner.
pub fn daily_budget(visit: &Visit) -> Option<(Usd, Option<Usd>)> {
    let budget = &visit.config.budget;
    let limit = bound(budget.usd_per_day)?;
    Some((limit, Some(limit.scaled(budget.free_cutoff_percent.0, 100)).filter(|cut_off| *cut_off < limit)))
}
