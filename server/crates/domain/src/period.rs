//! Instants, and the days and months that quotas run over.

use std::{fmt, ops, str::FromStr};

use chrono::{
    DateTime, Datelike, Days, Months, NaiveDate, NaiveTime, SecondsFormat, TimeDelta, TimeZone, Utc,
};
use chrono_tz::Tz;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    input::{self, serde_as_text},
    words,
};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.0).unwrap_or_default()
    }

    /// Whole seconds from now until `later`, rounded up so that waiting them is enough.
    pub fn seconds_until(self, later: Self) -> u64 {
        u64::try_from(later.0 - self.0).unwrap_or(0).div_ceil(1000)
    }
}

impl<Z: TimeZone> From<DateTime<Z>> for Timestamp {
    fn from(time: DateTime<Z>) -> Self {
        Self(time.timestamp_millis())
    }
}

impl ops::Add<TimeDelta> for Timestamp {
    type Output = Self;

    fn add(self, span: TimeDelta) -> Self {
        Self(self.0.saturating_add(span.num_milliseconds()))
    }
}

impl ops::Sub<TimeDelta> for Timestamp {
    type Output = Self;

    fn sub(self, span: TimeDelta) -> Self {
        self + -span
    }
}

impl FromStr for Timestamp {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = DateTime::parse_from_rfc3339(text).map(Self::from);
        time.or_else(|_| text.parse::<NaiveDate>().map(|date| date.and_time(NaiveTime::MIN).and_utc().into()))
            .map_err(|_| "must be a date such as 2027-01-31, or a time such as 2027-01-31T09:00:00Z")
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.utc().to_rfc3339_opts(SecondsFormat::AutoSi, true))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            input::scalar(deserializer)
        } else {
            i64::deserialize(deserializer).map(Self)
        }
    }
}

words! {
    Period { Day = "day", Month = "month" }
}

/// One value for the day and one for the month.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PerPeriod<T> {
    pub day: T,
    pub month: T,
}

impl<T> PerPeriod<T> {
    pub fn from_fn(mut value: impl FnMut(Period) -> T) -> Self {
        Self { day: value(Period::Day), month: value(Period::Month) }
    }
}

impl<T> ops::Index<Period> for PerPeriod<T> {
    type Output = T;

    fn index(&self, period: Period) -> &T {
        match period {
            Period::Day => &self.day,
            Period::Month => &self.month,
        }
    }
}

impl<T> ops::IndexMut<Period> for PerPeriod<T> {
    fn index_mut(&mut self, period: Period) -> &mut T {
        match period {
            Period::Day => &mut self.day,
            Period::Month => &mut self.month,
        }
    }
}

/// An IANA time zone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Zone(Tz);

impl Zone {
    pub fn names() -> impl Iterator<Item = &'static str> {
        chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name())
    }

    pub fn local(self, at: Timestamp) -> DateTime<Tz> {
        at.utc().with_timezone(&self.0)
    }

    pub fn date(self, at: Timestamp) -> NaiveDate {
        self.local(at).date_naive()
    }

    /// The first instant of a date, which is not midnight where the clocks skip it.
    pub fn start_of(self, date: NaiveDate) -> Timestamp {
        let midnight = date.and_time(NaiveTime::MIN);
        (0..=96)
            .filter_map(|quarter_hours| midnight.checked_add_signed(TimeDelta::minutes(15 * quarter_hours)))
            .find_map(|time| self.0.from_local_datetime(&time).earliest())
            .map_or_else(|| midnight.and_utc().into(), Timestamp::from)
    }
}

impl FromStr for Zone {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Tz::from_str_insensitive(&text.trim().replace(' ', "_"))
            .map(Self)
            .map_err(|_| "must be a time zone's name, such as UTC or Europe/Madrid")
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}

serde_as_text!(Zone);

/// The billing date that starts a user's month.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// Renews when that day of the month begins in the configured zone.
    Date(NaiveDate),
    /// Renews on that day of the month at that time in UTC, as Stripe's subscriptions do.
    Instant(Timestamp),
}

impl FromStr for Anchor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self::Date).or_else(|_| text.parse().map(Self::Instant))
    }
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Date(date) => date.fmt(f),
            Self::Instant(instant) => instant.fmt(f),
        }
    }
}

serde_as_text!(Anchor);

/// Where one user's, or the whole budget's, periods end.
#[derive(Clone, Copy, Debug)]
pub struct Calendar {
    pub zone: Zone,
    pub anchor: Option<Anchor>,
}

impl Calendar {
    /// The first boundary of this period after `now`.
    pub fn end_of(self, period: Period, now: Timestamp) -> Timestamp {
        let today = self.zone.date(now);
        let boundary = |step: u32| match period {
            Period::Day => Some(self.zone.start_of(today.checked_add_days(Days::new(step.into()))?)),
            Period::Month => {
                let last_month = today.with_day(1)?.checked_sub_months(Months::new(1))?;
                self.renewal_in(last_month.checked_add_months(Months::new(step))?)
            }
        };
        (0..4).filter_map(boundary).find(|end| *end > now).unwrap_or(Timestamp(i64::MAX))
    }

    fn renewal_in(self, month: NaiveDate) -> Option<Timestamp> {
        // A month with no such day renews on its last one.
        let on = |day: u32| month.with_day(day.min(month.num_days_in_month().into()));
        Some(match self.anchor {
            None => self.zone.start_of(month),
            Some(Anchor::Date(date)) => self.zone.start_of(on(date.day())?),
            Some(Anchor::Instant(at)) => on(at.utc().day())?.and_time(at.utc().time()).and_utc().into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    fn end(zone: &str, anchor: Option<&str>, period: Period, now: &str) -> String {
        let calendar =
            Calendar { zone: zone.parse().unwrap(), anchor: anchor.map(|text| text.parse().unwrap()) };
        calendar.end_of(period, now.parse().unwrap()).to_string()
    }

    #[test]
    fn days_follow_the_clocks_changing() {
        assert_eq!(end("europe/madrid", None, Period::Day, "2027-03-27T23:00:00Z"), "2027-03-28T22:00:00Z");
        assert_eq!(end("Europe/Madrid", None, Period::Day, "2027-10-30T22:00:00Z"), "2027-10-31T23:00:00Z");
        // Havana has no midnight on this day, and two on the next one tested.
        assert_eq!(end("America/Havana", None, Period::Day, "2027-03-13T12:00:00Z"), "2027-03-14T05:00:00Z");
        assert_eq!(end("America/Havana", None, Period::Day, "2027-11-06T12:00:00Z"), "2027-11-07T04:00:00Z");
    }

    #[test]
    fn the_31st_renews_on_the_last_day_of_short_months() {
        let renewal = |now| end("UTC", Some("2027-01-31"), Period::Month, now);
        assert_eq!(renewal("2027-01-31T00:00:00Z"), "2027-02-28T00:00:00Z");
        assert_eq!(renewal("2027-02-28T00:00:00Z"), "2027-03-31T00:00:00Z");
        assert_eq!(renewal("2028-02-01T00:00:00Z"), "2028-02-29T00:00:00Z");
    }

    #[test]
    fn an_anchor_with_a_time_renews_at_that_time_in_any_zone() {
        let renewal = end("Asia/Tokyo", Some("2026-12-31T22:30:00Z"), Period::Month, "2027-01-31T20:00:00Z");
        assert_eq!(renewal, "2027-01-31T22:30:00Z");
    }

    fn zones() -> impl Strategy<Value = Zone> {
        let awkward =
            ["America/Havana", "America/Santiago", "Australia/Lord_Howe", "Asia/Beirut", "Asia/Kathmandu"];
        prop_oneof![select(Zone::names().collect::<Vec<_>>()), select(awkward.to_vec())]
            .prop_map(|name| name.parse().unwrap())
    }

    const YEARS_2026_TO_2036: ops::Range<i64> = 1_767_225_600_000..2_082_758_400_000;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_year_of_days_has_no_gap_or_overlap(zone in zones(), start in YEARS_2026_TO_2036) {
            let calendar = Calendar { zone, anchor: None };
            let mut begins = calendar.end_of(Period::Day, Timestamp(start));
            for _ in 0..366 {
                let ends = calendar.end_of(Period::Day, begins);
                let last_instant = Timestamp(ends.0 - 1);
                prop_assert!((22..=26).contains(&(begins.seconds_until(ends) / 3600)));
                prop_assert_eq!(calendar.end_of(Period::Day, last_instant), ends);
                prop_assert_eq!(zone.date(last_instant), zone.date(begins));
                prop_assert_eq!(zone.date(begins).succ_opt(), Some(zone.date(ends)));
                begins = ends;
            }
        }

        #[test]
        fn months_renew_once_each_on_the_anchor_day(zone in zones(), start in YEARS_2026_TO_2036, day in 1..=31u32) {
            let calendar = Calendar { zone, anchor: NaiveDate::from_ymd_opt(2026, 1, day).map(Anchor::Date) };
            let mut begins = calendar.end_of(Period::Month, Timestamp(start));
            prop_assert!(Timestamp(start).seconds_until(begins) <= 32 * 86_400);
            for _ in 0..14 {
                let ends = calendar.end_of(Period::Month, begins);
                let date = zone.date(ends);
                prop_assert_eq!(date.month0(), (zone.date(begins).month0() + 1) % 12);
                prop_assert_eq!(date.day(), day.min(date.num_days_in_month().into()));
                prop_assert_eq!(calendar.end_of(Period::Month, Timestamp(ends.0 - 1)), ends);
                begins = ends;
            }
        }
    }
}
