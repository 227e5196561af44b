//! What the tables are missing, gathered so that it can be written in bulk.

use std::collections::{BTreeMap, HashMap, HashSet};

use spendgate_domain::{
    action::Action,
    config::MeterUnit,
    input::Slug,
    meter::Cost,
    money::Usd,
    period::{PerPeriod, Period, Timestamp, Zone},
    rate::Bucket,
    refusal::{Code, Refusal},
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

macro_rules! add_to_counter {
    () => {
        " DO UPDATE SET requests = old.requests + excluded.requests, tokens = old.tokens + excluded.tokens,
            usd = old.usd + excluded.usd, refused = old.refused + excluded.refused,
            rate_level = CASE WHEN excluded.rate_at > 0 THEN excluded.rate_level ELSE old.rate_level END,
            rate_at = CASE WHEN excluded.rate_at > 0 THEN excluded.rate_at ELSE old.rate_at END"
    };
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Refused {
    /// The start of the minute or hour that it is tallied under.
    at: Timestamp,
    pub user: UserId,
    code: Code,
    feature: Option<Slug>,
    limit: &'static str,
}

impl Refused {
    pub fn new(user: &UserId, refusal: &Refusal, now: Timestamp, tally_ms: i64) -> Self {
        let at = Timestamp(now.0 - now.0.rem_euclid(tally_ms));
        Self {
            at,
            user: user.clone(),
            code: refusal.code(),
            feature: refusal.feature().cloned(),
            limit: refusal.limit_name(),
        }
    }

    fn limit_name(&self) -> String {
        self.feature.as_ref().map_or(self.limit.into(), |feature| format!("{feature}/{}", self.limit))
    }
}

/// What to add to a counter. It is negative where something from before the last fold is given back.
#[derive(Clone, Copy, Default)]
pub(super) struct Delta {
    pub requests: i64,
    pub tokens: i64,
    pub nanos: i64,
    pub refused: u64,
    pub bucket: Bucket,
}

impl Delta {
    pub fn between(before: Cost, after: Cost) -> Self {
        let rise = |from: u64, to: u64| to.checked_signed_diff(from).unwrap_or(i64::MAX);
        Self {
            tokens: rise(before.tokens(), after.tokens()),
            nanos: rise(before.usd.nanos(), after.usd.nanos()),
            ..Self::default()
        }
    }

    fn add(&mut self, other: Self) {
        self.requests += other.requests;
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.nanos = self.nanos.saturating_add(other.nanos);
        self.refused += other.refused;
        if other.bucket.at >= self.bucket.at {
            self.bucket = other.bucket;
        }
    }
}

/// A user, or everyone, and a feature, or all of their calls.
type Subject = (Option<UserId>, Option<Slug>);

#[derive(Default)]
pub(super) struct Unfolded {
    counters: HashMap<(Subject, PerPeriod<Timestamp>), Delta>,
    /// Open holds that have no row yet.
    new_holds: HashSet<CallId>,
    /// Holds whose row is out of date.
    stale_holds: HashSet<CallId>,
    calls: Vec<(Hold, Settlement)>,
    /// With what each was charged before.
    corrections: Vec<(Hold, Cost, Settlement)>,
    actions: HashMap<(UserId, i64), Action>,
    /// How many, and whether the user was on a paid plan.
    refusals: HashMap<Refused, (u64, bool)>,
    /// By plan.
    waivers: HashMap<(Slug, Refused), u64>,
}

impl Unfolded {
    pub fn is_empty(&self) -> bool {
        self.counters.is_empty() && self.stale_holds.is_empty()
    }

    /// Roughly how many rows a fold would write.
    pub fn size(&self) -> usize {
        self.calls.len() + self.new_holds.len() + self.refusals.len()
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
        if !self.new_holds.remove(&hold.id) {
            self.stale_holds.insert(hold.id);
        }
        self.calls.push((hold, settlement));
    }

    pub fn corrected(&mut self, hold: Hold, before: Cost, settlement: Settlement) {
        self.corrections.push((hold, before, settlement));
    }

    pub fn stepped(&mut self, user: &UserId, action: Action) {
        self.actions.insert((user.clone(), action.key), action);
    }

    pub fn refused(&mut self, refused: Refused, feature: Option<&Slug>, paid: bool, periods: Periods) {
        for feature in std::iter::once(None).chain(feature.map(Some)) {
            self.count(&refused.user, feature, periods, Delta { refused: 1, ..Delta::default() });
        }
        let tally = self.refusals.entry(refused).or_default();
        *tally = (tally.0 + 1, paid);
    }

    pub fn waived(&mut self, plan: &Slug, refused: Refused) {
        *self.waivers.entry((plan.clone(), refused)).or_default() += 1;
    }

    pub fn count(&mut self, user: &UserId, feature: Option<&Slug>, periods: Periods, delta: Delta) {
        self.counters.entry(((Some(user.clone()), feature.cloned()), periods.own)).or_default().add(delta);
        self.counters
            .entry(((None, feature.cloned()), periods.everyone))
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
        self.write_unbilled(connection).await?;
        self.write_actions(connection).await?;
        self.write_refusals(connection).await
    }

    async fn write_holds(&self, connection: &mut AnyConnection, open: &HashMap<CallId, Hold>) -> Result<()> {
        let mut stale = self.stale_holds.iter().map(|id| Param::from(*id)).collect::<Vec<_>>().into_iter();
        for size in piece_sizes(stale.len()) {
            sql("DELETE FROM holds WHERE id IN", []).tuple(stale.by_ref().take(size)).run(connection).await?;
        }
        let row = |hold: &Hold| {
            let Hold { id, at, user, plan, model, feature, cost, .. } = hold;
            Ok(params![
                *id,
                *at,
                user.as_str(),
                plan.as_str(),
                &**model,
                feature.as_ref(),
                cost.usd,
                encode(hold)?
            ])
        };
        let rows = self
            .new_holds
            .union(&self.stale_holds)
            .filter_map(|id| open.get(id))
            .map(row)
            .collect::<Result<_>>()?;
        insert_rows(
            connection,
            "INSERT INTO holds (id, at, user_id, plan, model, feature, usd, record) VALUES",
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
                    hold.feature.as_ref(),
                    outcome.as_str(),
                    Param::Int(provider_status.map(i64::from)),
                    cost.input_tokens,
                    cost.output_tokens,
                    cost.usd,
                    *estimated,
                ]
            };
        let head = "INSERT INTO calls
            (id, at, user_id, plan, model, feature, outcome, provider_status, input_tokens, output_tokens, usd, estimated) VALUES";
        insert_rows(connection, head, self.calls.iter().map(row).collect(), "").await?;
        for (hold, _, Settlement { outcome, cost, .. }) in &self.corrections {
            let update = "UPDATE calls SET outcome = ?, input_tokens = ?, output_tokens = ?, usd = ?, estimated = 0 WHERE id = ?";
            sql(update, params![outcome.as_str(), cost.input_tokens, cost.output_tokens, cost.usd, hold.id])
                .run(connection)
                .await?;
        }
        Ok(())
    }

    async fn write_counters(&self, connection: &mut AnyConnection) -> Result<()> {
        // In the table's own order, and with each key once, as a multi-row upsert requires.
        let mut merged = BTreeMap::<_, Delta>::new();
        for (((user, feature), ends), delta) in &self.counters {
            for &period in Period::ALL {
                let user = user.as_ref().map_or(EVERYONE, UserId::as_str);
                merged.entry((period, ends[period], user, feature.as_ref())).or_default().add(*delta);
            }
        }
        let plans: HashMap<_, _> =
            self.calls.iter().map(|(hold, _)| (hold.user.as_str(), hold.plan.as_str())).collect();
        let (mut overall, mut by_feature) = (Vec::with_capacity(merged.len()), Vec::new());
        for ((period, ends_at, user, feature), Delta { requests, tokens, nanos, refused, bucket }) in merged {
            let (rows, label) = match feature {
                Some(feature) => (&mut by_feature, feature.as_str()),
                None => (&mut overall, plans.get(user).copied().unwrap_or_default()),
            };
            rows.push(params![
                period.as_str(),
                ends_at,
                user,
                requests,
                tokens,
                nanos,
                refused,
                bucket.level,
                bucket.at,
                label
            ]);
        }
        let head = "INSERT INTO counters AS old (period, ends_at, user_id, requests, tokens, usd, refused, rate_level, rate_at, plan) VALUES";
        let tail = concat!(
            "ON CONFLICT (period, ends_at, user_id)",
            add_to_counter!(),
            ", plan = CASE WHEN excluded.plan <> '' THEN excluded.plan ELSE old.plan END"
        );
        insert_rows(connection, head, overall, tail).await?;
        let head = "INSERT INTO feature_counters AS old (period, ends_at, user_id, requests, tokens, usd, refused, rate_level, rate_at, feature) VALUES";
        insert_rows(
            connection,
            head,
            by_feature,
            concat!("ON CONFLICT (user_id, ends_at, period, feature)", add_to_counter!()),
        )
        .await
    }

    async fn write_spend(&self, connection: &mut AnyConnection, zone: Zone) -> Result<()> {
        let new = self
            .calls
            .iter()
            .map(|(hold, end)| (hold, Delta { requests: 1, ..Delta::between(Cost::default(), end.cost) }));
        let corrected =
            self.corrections.iter().map(|(hold, before, end)| (hold, Delta::between(*before, end.cost)));
        let mut merged = BTreeMap::<_, Delta>::new();
        for (hold, delta) in new.chain(corrected) {
            let labels = (hold.plan.as_str(), &*hold.model, hold.feature.as_ref().map_or("", Slug::as_str));
            for span in Span::ALL {
                merged.entry((*span, span.start(zone, hold.at), labels)).or_default().add(delta);
            }
        }
        let mut rows = Vec::new();
        for ((span, starts, (plan, model, feature)), delta) in merged {
            rows.push(params![
                span.as_str(),
                starts,
                plan,
                model,
                feature,
                delta.requests,
                delta.tokens,
                delta.nanos
            ]);
        }
        let head = "INSERT INTO spend (span, starts, plan, model, feature, calls, tokens, usd) VALUES";
        let tail = "ON CONFLICT (span, starts, plan, model, feature) DO UPDATE SET
            calls = spend.calls + excluded.calls, tokens = spend.tokens + excluded.tokens, usd = spend.usd + excluded.usd";
        insert_rows(connection, head, rows, tail).await
    }

    /// A customer is never billed for an estimate.
    async fn write_unbilled(&self, connection: &mut AnyConnection) -> Result<()> {
        let ended = self
            .calls
            .iter()
            .map(|(hold, end)| (hold, end))
            .chain(self.corrections.iter().map(|(hold, _, end)| (hold, end)));
        let mut merged = BTreeMap::<_, u64>::new();
        for (hold, end) in ended.filter(|(_, end)| end.request_used && !end.estimated) {
            let Some(bill) = &hold.bill else { continue };
            let (amount, step) = match bill.unit {
                MeterUnit::Tokens => (end.cost.tokens(), 1),
                MeterUnit::Requests => (hold.requests.plan.into(), 1),
                MeterUnit::Cents => (end.cost.usd.nanos(), Usd::from_cents(1).nanos()),
            };
            let total = merged.entry((&*bill.customer, &*bill.event_name, step)).or_default();
            *total = total.saturating_add(amount);
        }
        let rows = merged
            .into_iter()
            .map(|((customer, name, step), amount)| params![customer, name, step, amount])
            .collect();
        let tail = "ON CONFLICT (customer, event_name, step) DO UPDATE SET amount = unbilled.amount + excluded.amount";
        insert_rows(
            connection,
            "INSERT INTO unbilled (customer, event_name, step, amount) VALUES",
            rows,
            tail,
        )
        .await
    }

    async fn write_actions(&self, connection: &mut AnyConnection) -> Result<()> {
        let mut rows = Vec::new();
        for ((user, key), action) in &self.actions {
            rows.push(params![user.as_str(), *key, action.started_at, serde_json::to_string(action)?]);
        }
        let tail = "ON CONFLICT (user_id, key) DO UPDATE SET started_at = excluded.started_at, record = excluded.record";
        insert_rows(connection, "INSERT INTO actions (user_id, key, started_at, record) VALUES", rows, tail)
            .await
    }

    async fn write_refusals(&self, connection: &mut AnyConnection) -> Result<()> {
        let mut rows = Vec::new();
        for (refused, (count, paid)) in &self.refusals {
            rows.push(params![
                refused.at,
                refused.user.as_str(),
                refused.code.as_str(),
                refused.limit_name(),
                *paid,
                *count
            ]);
        }
        let head = "INSERT INTO refusals (minute, user_id, code, limit_name, paid, count) VALUES";
        let tail = "ON CONFLICT (minute, user_id, code, limit_name) DO UPDATE SET
            count = refusals.count + excluded.count, paid = excluded.paid";
        insert_rows(connection, head, rows, tail).await?;

        let mut rows = Vec::new();
        for ((plan, waived), count) in &self.waivers {
            rows.push(params![
                plan.as_str(),
                waived.at,
                waived.user.as_str(),
                waived.code.as_str(),
                waived.limit_name(),
                *count
            ]);
        }
        let tail = "ON CONFLICT (plan, hour, user_id, code, limit_name) DO UPDATE SET count = waivers.count + excluded.count";
        insert_rows(
            connection,
            "INSERT INTO waivers (plan, hour, user_id, code, limit_name, count) VALUES",
            rows,
            tail,
        )
        .await
    }
}
