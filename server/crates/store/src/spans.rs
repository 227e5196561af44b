//! The days and hours that spend is rolled up by.

use chrono::{DateTime, NaiveDateTime, NaiveTime};
use spendgate_domain::{
    period::{Timestamp, Zone},
    words,
};

words! {
    Span { Day = "day", Hour = "hour" }
}

impl Span {
    pub fn milliseconds(self) -> i64 {
        match self {
            Self::Day => 86_400_000,
            Self::Hour => 3_600_000,
        }
    }

    /// The local clock's reading when the span began, as if it were UTC, so that all spans of a kind are one length.
    pub fn start(self, zone: Zone, at: Timestamp) -> i64 {
        let local = zone.local(at).naive_local().and_utc().timestamp_millis();
        local - local.rem_euclid(self.milliseconds())
    }

    pub fn clock_reading(start: i64) -> NaiveDateTime {
        DateTime::from_timestamp_millis(start).unwrap_or_default().naive_utc()
    }

    pub(crate) fn start_of_date(date: chrono::NaiveDate) -> i64 {
        date.and_time(NaiveTime::MIN).and_utc().timestamp_millis()
    }
}
