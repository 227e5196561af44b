//! What the tables are missing, gathered so that it can be written in bulk.

use std::collections::{BTreeMap, HashMap, HashSet};

use spendgate_domain::{
    money::Usd,
    period::{PerPeriod, Period, Timestamp, Zone},
    rate::Bucket,
    refusal::Code,
    settlement::Settlement,
    user::UserId,
};
use sqlx::AnyConnection;

use super::entry::{CallId, Hold, Periods, encode};
use crate::{
    Result,
    accounts::EVERYONE,
    spans::Span,
    sql::{Param, insert_rows, params, piece_sizes, sql},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Refused {
    pub minute: Timestamp,
    pub user: UserId,
    pub code: Code,
    pub limit_name: &'static str,
}

/// What to add to a counter.
#[derive(Clone, Copy, Default)]
struct Delta {
    /// Negative when a request from before the last fold is given back.
    requests: i64,
    tokens: u64,
    usd: Usd,
    refused: u64,
    bucket: Bucket,
}

impl Delta {
    fn add(&mut self, other: Self) {
        self.requests += other.requests;
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.usd += other.usd;
        self.refused += other.refused;
        if other.bucket.at >= self.bucket.at {
            self.bucket = other.bucket;
        }
    }
}

#[derive(Default)]
pub(super) struct Unfolded {
    /// `None` is everyone.
    counters: HashMap<(Option<UserId>, PerPeriod<Timestamp>), Delta>,
    /// Open holds that have no row yet.
    new_holds: HashSet<CallId>,
    /// Holds whose row is out of date.
    stale_holds: HashSet<CallId>,
    calls: Vec<(Hold, Settlement)>,
    /// How many, and whether the user was on a paid plan.
    refusals: HashMap<Refused, (u64, bool)>,
}

impl Unfolded {
    pub fn is_empty(&self) -> bool {
        self.counters.is_empty() && self.stale_holds.is_empty()
    }

    /// Roughly how many rows a fold would write.
    pub fn size(&self) -> usize {
        self.calls.len() + self.new_holds.len() + self.refusals.len()
    }

    pub fn paced(&mut self, user: &UserId, periods: Periods, bucket: Bucket, requests: i64) {
        self.count(user, periods, Delta { requests, bucket, ..Delta::default() });
    }

    pub fn opened(&mut self, id: CallId) {
        self.new_holds.insert(id);
    }

    pub fn changed(&mut self, id: CallId) {
        if !self.new_holds.contains(&id) {
            self.stale_holds.insert(id);
        }
    }

    pub fn settled(&mut self, hold: Hold, settlement: Settlement) {
        let (requests, cost) = (-i64::from(!settlement.request_used), settlement.cost);
        self.count(
            &hold.user,
            hold.periods,
            Delta { requests, tokens: cost.tokens(), usd: cost.usd, ..Delta::default() },
        );
        if !self.new_holds.remove(&hold.id) {
            self.stale_holds.insert(hold.id);
        }
        self.calls.push((hold, settlement));
    }

    pub fn refused(&mut self, refused: Refused, paid: bool, periods: Periods) {
        self.count(&refused.user, periods, Delta { refused: 1, ..Delta::default() });
        let tally = self.refusals.entry(refused).or_default();
        *tally = (tally.0 + 1, paid);
    }

    fn count(&mut self, user: &UserId, periods: Periods, delta: Delta) {
        self.counters.entry((Some(user.clone()), periods.own)).or_default().add(delta);
        self.counters
            .entry((None, periods.everyone))
            .or_default()
            .add(Delta { bucket: Bucket::default(), ..delta });
    }

    pub async fn write(
        self,
        connection: &mut AnyConnection,
        open: &HashMap<CallId, Hold>,
        zone: Zone,
    ) -> Result<()> {
        self.write_holds(connection, open).await?;
        self.write_calls(connection).await?;
        self.write_counters(connection).await?;
        self.write_spend(connection, zone).await?;
        self.write_refusals(connection).await
    }

    async fn write_holds(&self, connection: &mut AnyConnection, open: &HashMap<CallId, Hold>) -> Result<()> {
        let mut stale = self.stale_holds.iter().map(|id| Param::from(*id)).collect::<Vec<_>>().into_iter();
        for size in piece_sizes(stale.len()) {
            sql("DELETE FROM holds WHERE id IN", []).tuple(stale.by_ref().take(size)).run(connection).await?;
        }
        let row = |hold: &Hold| {
            let Hold { id, at, user, plan, model, cost, .. } = hold;
            Ok(params![*id, *at, user.as_str(), plan.as_str(), &**model, cost.usd, encode(hold)?])
        };
        let rows = self
            .new_holds
            .union(&self.stale_holds)
            .filter_map(|id| open.get(id))
            .map(row)
            .collect::<Result<_>>()?;
        insert_rows(
            connection,
            "INSERT INTO holds (id, at, user_id, plan, model, usd, record) VALUES",
            rows,
            "",
        )
        .await
    }

    async fn write_calls(&self, connection: &mut AnyConnection) -> Result<()> {
        let row =
            |(hold, Settlement { outcome, cost, estimated, provider_status, .. }): &(Hold, Settlement)| {
                params![
                    hold.id,
                    hold.at,
                    hold.user.as_str(),
                    hold.plan.as_str(),
                    &*hold.model,
                    outcome.as_str(),
                    Param::Int(provider_status.map(i64::from)),
                    cost.input_tokens,
                    cost.output_tokens,
                    cost.usd,
                    *estimated,
                ]
            };
        let head = "INSERT INTO calls
            (id, at, user_id, plan, model, outcome, provider_status, input_tokens, output_tokens, usd, estimated) VALUES";
        insert_rows(connection, head, self.calls.iter().map(row).collect(), "").await
    }

    async fn write_counters(&self, connection: &mut AnyConnection) -> Result<()> {
        // In the table's own order, and with each key once, as a multi-row upsert requires.
        let mut merged = BTreeMap::<_, Delta>::new();
        for ((user, ends), delta) in &self.counters {
            for &period in Period::ALL {
                let user = user.as_ref().map_or(EVERYONE, UserId::as_str);
                merged.entry((period, ends[period], user)).or_default().add(*delta);
            }
        }
        let plans: HashMap<_, _> =
            self.calls.iter().map(|(hold, _)| (hold.user.as_str(), hold.plan.as_str())).collect();
        let row = |((period, ends_at, user), delta): ((Period, Timestamp, &str), Delta)| {
            let Delta { requests, tokens, usd, refused, bucket } = delta;
            params![
                period.as_str(),
                ends_at,
                user,
                requests,
                tokens,
                usd,
                refused,
                bucket.level,
                bucket.at,
                plans.get(user).copied().unwrap_or_default()
            ]
        };
        let rows = merged.into_iter().map(row).collect();
        let head = "INSERT INTO counters
            (period, ends_at, user_id, requests, tokens, usd, refused, rate_level, rate_at, plan) VALUES";
        let tail = "ON CONFLICT (period, ends_at, user_id) DO UPDATE SET
            requests = counters.requests + excluded.requests,
            tokens = counters.tokens + excluded.tokens,
            usd = counters.usd + excluded.usd,
            refused = counters.refused + excluded.refused,
            plan = CASE WHEN excluded.plan <> '' THEN excluded.plan ELSE counters.plan END,
            rate_level = CASE WHEN excluded.rate_at > 0 THEN excluded.rate_level ELSE counters.rate_level END,
            rate_at = CASE WHEN excluded.rate_at > 0 THEN excluded.rate_at ELSE counters.rate_at END";
        insert_rows(connection, head, rows, tail).await
    }

    async fn write_spend(&self, connection: &mut AnyConnection, zone: Zone) -> Result<()> {
        let mut merged = BTreeMap::<_, Delta>::new();
        for (hold, Settlement { cost, .. }) in &self.calls {
            let delta = Delta { requests: 1, tokens: cost.tokens(), usd: cost.usd, ..Delta::default() };
            for span in Span::ALL {
                merged
                    .entry((*span, span.start(zone, hold.at), hold.plan.as_str(), &*hold.model))
                    .or_default()
                    .add(delta);
            }
        }
        let mut rows = Vec::new();
        for ((span, starts, plan, model), delta) in merged {
            rows.push(params![span.as_str(), starts, plan, model, delta.requests, delta.tokens, delta.usd]);
        }
        let tail = "ON CONFLICT (span, starts, plan, model) DO UPDATE SET
            calls = spend.calls + excluded.calls, tokens = spend.tokens + excluded.tokens, usd = spend.usd + excluded.usd";
        insert_rows(
            connection,
            "INSERT INTO spend (span, starts, plan, model, calls, tokens, usd) VALUES",
            rows,
            tail,
        )
        .await
    }

    async fn write_refusals(&self, connection: &mut AnyConnection) -> Result<()> {
        let mut rows = Vec::new();
        for (Refused { minute, user, code, limit_name }, (count, paid)) in &self.refusals {
            rows.push(params![*minute, user.as_str(), code.as_str(), *limit_name, *paid, *count]);
        }
        let head = "INSERT INTO refusals (minute, user_id, code, limit_name, paid, count) VALUES";
        let tail = "ON CONFLICT (minute, user_id, code, limit_name) DO UPDATE SET
            count = refusals.count + excluded.count, paid = excluded.paid";
        insert_rows(connection, head, rows, tail).await
    }
}
