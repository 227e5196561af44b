//! Requests per minute: a burst of N, refilled evenly.

use serde::{Deserialize, Serialize};

use crate::period::Timestamp;

/// One request's share of the bucket. At N a minute exactly N drain each millisecond, so nothing is rounded.
const REQUEST: u64 = 60_000;

/// GCRA in its leaky-bucket form. It stores a level, not a time of arrival,
/// so that what was used still counts as the same number of requests when the limit is edited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket {
    pub level: u64,
    pub at: Timestamp,
}

impl Bucket {
    fn level_at(self, per_minute: u64, now: Timestamp) -> u64 {
        let elapsed_ms = u64::try_from(now.0 - self.at.0).unwrap_or(0);
        self.level
            .min(per_minute.saturating_mul(REQUEST))
            .saturating_sub(elapsed_ms.saturating_mul(per_minute))
    }

    /// How many requests would pass right now.
    pub fn remaining(self, per_minute: u64, now: Timestamp) -> u64 {
        per_minute - self.level_at(per_minute, now).div_ceil(REQUEST)
    }

    /// When `remaining` next grows.
    pub fn refills_at(self, per_minute: u64, now: Timestamp) -> Timestamp {
        let level = self.level_at(per_minute, now);
        let to_drain = if level == 0 { 0 } else { (level - 1) % REQUEST + 1 };
        Timestamp(now.max(self.at).0 + to_drain.div_ceil(per_minute.max(1)).cast_signed())
    }

    /// The bucket with one more request in it, if there is room.
    pub fn take(self, per_minute: u64, now: Timestamp) -> Option<Self> {
        let level = self.level_at(per_minute, now) + REQUEST;
        (self.remaining(per_minute, now) > 0).then_some(Self { level, at: now.max(self.at) })
    }

    /// The bucket without its last request.
    pub fn give_back(self) -> Self {
        Self { level: self.level.saturating_sub(REQUEST), ..self }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn after(requests: u64, per_minute: u64) -> Bucket {
        (0..requests).fold(Bucket::default(), |bucket, _| bucket.take(per_minute, Timestamp(0)).unwrap())
    }

    #[test]
    fn editing_the_limit_keeps_what_was_used() {
        assert_eq!(after(10, 10).remaining(100, Timestamp(0)), 90);
        assert_eq!(after(10, 100).remaining(5, Timestamp(0)), 0);
        assert_eq!(after(100, 100).refills_at(1, Timestamp(0)), Timestamp(60_000));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_rate_holds_and_the_promised_wait_is_exact(
            per_minute in 1..200u64,
            gaps_ms in prop::collection::vec(0..400i64, 1..600),
        ) {
            let (mut bucket, mut now, mut passed) = (Bucket::default(), Timestamp(0), 0);
            for gap_ms in gaps_ms {
                now.0 += gap_ms;
                if let Some(fuller) = bucket.take(per_minute, now) {
                    (bucket, passed) = (fuller, passed + 1);
                } else {
                    let ready = bucket.refills_at(per_minute, now);
                    prop_assert!(bucket.take(per_minute, ready).is_some());
                    prop_assert!(bucket.take(per_minute, Timestamp(ready.0 - 1)).is_none());
                }
                prop_assert!(passed <= per_minute + now.0.cast_unsigned() * per_minute / 60_000);
            }
        }
    }
}
