//! The ledger's memory: the tables with the journal applied.

use std::collections::{BTreeSet, HashMap};

use spendgate_domain::{
    action::Action,
    input::Slug,
    meter::{Cost, Counter, Meter},
    period::{PerPeriod, Period, Timestamp, Zone},
    settlement::Settlement,
    user::{Account, FeatureUse, UserId},
};
use sqlx::AnyConnection;

use super::{
    entry::{CallId, Entry, Hold, Periods, Requests, decode, encode},
    fold::{Delta, Refused, Unfolded},
    watcher::Raised,
};
use crate::{
    Result, accounts,
    sql::{params, sql},
};

const MOST_CACHED_ACCOUNTS: usize = 50_000;

pub(super) struct Cached {
    pub account: Account,
    pub has_row: bool,
    open_holds: u64,
}

/// Every user with an open hold or an unfolded entry is in `accounts`, so any other can be read from the tables.
pub(super) struct Books {
    pub accounts: HashMap<UserId, Cached>,
    pub totals: Meter,
    pub holds: HashMap<CallId, Hold>,
    pub expiries: BTreeSet<(Timestamp, CallId)>,
    pub unfolded: Unfolded,
    pub raised: Raised,
    pub last_call: CallId,
    pub folded_through: i64,
    last_seq: i64,
}

impl Books {
    /// The books as of the last fold.
    pub async fn load(connection: &mut AnyConnection, folded_through: i64, now: Timestamp) -> Result<Self> {
        let last_call = sql("SELECT COALESCE(MAX(id), 0) AS id FROM calls", [])
            .one(connection, |row| row.get("id"))
            .await?;
        let mut books = Self {
            accounts: HashMap::new(),
            totals: accounts::load_totals(connection, now).await?,
            holds: HashMap::new(),
            expiries: BTreeSet::new(),
            unfolded: Unfolded::default(),
            raised: Raised::default(),
            last_call: CallId(last_call),
            folded_through,
            last_seq: folded_through,
        };
        let holds: Vec<Hold> = sql("SELECT record FROM holds", [])
            .all(connection, |row| decode(&row.get::<Vec<u8>>("record")?))
            .await?;
        books.load_accounts(connection, holds.iter().map(|hold| hold.user.clone()).collect(), now).await?;
        holds.into_iter().for_each(|hold| books.open(hold, Requests::default()));
        Ok(books)
    }

    /// Applies the journal rows that these books have not seen.
    pub async fn replay(
        &mut self,
        connection: &mut AnyConnection,
        last_seq: i64,
        now: Timestamp,
    ) -> Result<()> {
        if last_seq <= self.last_seq {
            return Ok(());
        }
        let rows: Vec<Vec<Entry>> =
            sql("SELECT entries FROM journal WHERE seq > ? ORDER BY seq", params![self.last_seq])
                .all(connection, |row| decode(&row.get::<Vec<u8>>("entries")?))
                .await?;
        let user_of = |entry: &Entry| match entry {
            Entry::Held(Hold { user, .. }, ..)
            | Entry::Corrected(Hold { user, .. }, ..)
            | Entry::Paced(user, ..) => Some(user.clone()),
            Entry::Left(_) | Entry::Settled(..) => None,
        };
        let users = rows.iter().flatten().filter_map(user_of).collect();
        self.load_accounts(connection, users, now).await?;
        rows.iter().flatten().for_each(|entry| self.apply(entry));
        self.last_seq = last_seq;
        Ok(())
    }

    /// Writes entries that have already been applied.
    pub async fn append(&mut self, connection: &mut AnyConnection, entries: &[Entry]) -> Result<()> {
        if !entries.is_empty() {
            self.last_seq += 1;
            let row = params![self.last_seq, encode(&entries)?];
            sql("INSERT INTO journal (seq, entries) VALUES (?, ?)", row).run(connection).await?;
        }
        Ok(())
    }

    /// Moves the journal's effects into the tables, and empties it.
    pub async fn fold(&mut self, connection: &mut AnyConnection, zone: Zone) -> Result<()> {
        std::mem::take(&mut self.unfolded).write(connection, &self.holds, zone).await?;
        sql("DELETE FROM journal", []).run(connection).await?;
        sql("UPDATE head SET folded_through = ?, folds = folds + 1", params![self.last_seq])
            .run(connection)
            .await?;
        self.folded_through = self.last_seq;
        if self.accounts.len() > MOST_CACHED_ACCOUNTS {
            self.accounts.retain(|_, cached| cached.open_holds > 0);
        }
        Ok(())
    }

    /// Makes sure that these users are in memory.
    pub async fn load_accounts(
        &mut self,
        connection: &mut AnyConnection,
        mut users: Vec<UserId>,
        now: Timestamp,
    ) -> Result<()> {
        users.retain(|user| !self.accounts.contains_key(user));
        for (user, stored) in accounts::load(connection, &users, now).await? {
            let cached =
                Cached { account: stored.account, has_row: stored.created_at.is_some(), open_holds: 0 };
            self.accounts.insert(user, cached);
        }
        Ok(())
    }

    /// Rereads what an operator can edit. Counters in memory are ahead of the tables, so they stay.
    pub async fn reload_profiles(
        &mut self,
        connection: &mut AnyConnection,
        mut users: Vec<UserId>,
        now: Timestamp,
    ) -> Result<()> {
        users.retain(|user| self.accounts.contains_key(user));
        for (user, stored) in accounts::load(connection, &users, now).await? {
            let Some(cached) = self.accounts.get_mut(&user) else { continue };
            cached.has_row = stored.created_at.is_some();
            cached.account.profile = stored.account.profile;
            cached.account.grants = stored.account.grants;
            cached.account.reported_plan = stored.account.reported_plan;
            cached.account.reported_at = stored.account.reported_at;
            cached.account.subscriptions = stored.account.subscriptions;
        }
        Ok(())
    }

    /// An entry about a hold that is not open changes nothing, so repeating one is harmless.
    pub fn apply(&mut self, entry: &Entry) {
        match entry {
            Entry::Held(hold, bucket, feature_bucket) => {
                let Hold { user, periods, requests, .. } = hold;
                let taken = |took: bool, bucket| Delta { requests: took.into(), bucket, ..Delta::default() };
                self.unfolded.count(user, None, *periods, taken(requests.plan, *bucket));
                if let Some(cached) = self.accounts.get_mut(user) {
                    cached.account.bucket = *bucket;
                }
                if let Some(id) = &hold.feature {
                    self.unfolded.count(user, Some(id), *periods, taken(requests.feature, *feature_bucket));
                    if let Some(cached) = self.accounts.get_mut(user) {
                        FeatureUse::among(&mut cached.account.features, id).bucket = *feature_bucket;
                    }
                }
                if let Some(action) = &hold.action {
                    self.keep_action(user, Action::clone(action));
                }
                self.unfolded.opened(hold.id);
                self.open(hold.clone(), *requests);
            }
            Entry::Paced(user, periods, bucket) => {
                if let Some(cached) = self.accounts.get_mut(user) {
                    cached.account.bucket = *bucket;
                }
                self.unfolded.count(user, None, *periods, Delta { bucket: *bucket, ..Delta::default() });
            }
            Entry::Left(id) => {
                let Some(hold) = self.holds.get_mut(id).filter(|hold| hold.has_slot) else { return };
                hold.has_slot = false;
                self.unfolded.changed(*id);
                if let Some(cached) = self.accounts.get_mut(&hold.user) {
                    change_running(&mut cached.account, hold, -1);
                }
            }
            Entry::Settled(id, settlement) => {
                let Some(mut hold) = self.holds.remove(id) else { return };
                if let Some(at) = hold.expires_at {
                    self.expiries.remove(&(at, *id));
                }
                if let Some(cached) = self.charge(&hold, hold.cost, Cost::default(), settlement) {
                    cached.open_holds = cached.open_holds.saturating_sub(1);
                    change_running(&mut cached.account, &hold, -i64::from(hold.has_slot));
                    // They were erased while it ran.
                    if !cached.has_row {
                        hold.user = UserId::erased();
                    }
                }
                self.unfolded.settled(hold, *settlement);
            }
            Entry::Corrected(hold, before, settlement) => {
                self.charge(hold, Cost::default(), *before, settlement);
                self.unfolded.corrected(hold.clone(), *before, *settlement);
            }
        }
    }

    /// Refusals skip the journal: they cost nothing, so a crash may lose the last moment's count.
    pub fn refuse(&mut self, refused: Refused, feature: Option<&Slug>, paid: bool, periods: Periods) {
        self.count(&refused.user, feature, periods, |counter, _| counter.refused += 1);
        self.unfolded.refused(refused, feature, paid, periods);
    }

    fn open(&mut self, hold: Hold, new: Requests) {
        if let Some(cached) =
            self.count(&hold.user, hold.feature.as_ref(), hold.periods, |counter, is_feature| {
                counter.hold(hold.cost);
                counter.requests += u64::from(if is_feature { new.feature } else { new.plan });
            })
        {
            cached.open_holds += 1;
            change_running(&mut cached.account, &hold, hold.has_slot.into());
        }
        self.expiries.extend(hold.expires_at.map(|at| (at, hold.id)));
        self.last_call = self.last_call.max(hold.id);
        self.holds.insert(hold.id, hold);
    }

    /// Puts a settlement in place of what was `held`, or of what was charged `before`.
    fn charge(
        &mut self,
        hold: &Hold,
        held: Cost,
        before: Cost,
        settlement: &Settlement,
    ) -> Option<&mut Cached> {
        let back = if settlement.request_used { Requests::default() } else { self.give_back(hold) };
        let change = |gives_back: bool| Delta {
            requests: -i64::from(gives_back),
            ..Delta::between(before, settlement.cost)
        };
        self.unfolded.count(&hold.user, None, hold.periods, change(back.plan));
        if let Some(id) = &hold.feature {
            self.unfolded.count(&hold.user, Some(id), hold.periods, change(back.feature));
        }
        self.count(&hold.user, hold.feature.as_ref(), hold.periods, |counter, is_feature| {
            counter.release(held);
            counter.refund(before);
            counter.charge(settlement.cost);
            counter.requests =
                counter.requests.saturating_sub(u64::from(if is_feature { back.feature } else { back.plan }));
        })
    }

    /// The requests that a failed call returns. An action keeps its own until every one of its steps has failed.
    fn give_back(&mut self, hold: &Hold) -> Requests {
        let Some(then) = &hold.action else { return hold.requests };
        let now = self.accounts.get(&hold.user).and_then(|cached| cached.account.actions.get(then.key));
        let Some(mut action) =
            now.filter(|now| (now.started_at, now.round) == (then.started_at, then.round)).cloned()
        else {
            return Requests::default();
        };
        action.failed += 1;
        // A step after midnight cannot return what was taken before it.
        let plan = action.failed == action.calls && action.periods == hold.periods.own;
        let is_first_of_feature = hold.requests.feature && action.calls == then.calls;
        let back = Requests { plan, feature: hold.feature.is_some() && (plan || is_first_of_feature) };
        // A retry must take them again.
        action.features.retain(|id| !back.feature || hold.feature.as_ref() != Some(id));
        if plan {
            action.calls = u64::MAX;
        }
        self.keep_action(&hold.user, action);
        back
    }

    fn keep_action(&mut self, user: &UserId, action: Action) {
        if let Some(cached) = self.accounts.get_mut(user) {
            cached.account.actions.keep(action.clone());
        }
        self.unfolded.stepped(user, action);
    }

    /// Changes everyone's counters, the user's, and their feature's, of which `change` is told.
    fn count(
        &mut self,
        user: &UserId,
        feature: Option<&Slug>,
        periods: Periods,
        change: impl Fn(&mut Counter, bool),
    ) -> Option<&mut Cached> {
        count_in(&mut self.totals, periods.everyone, |counter| change(counter, false));
        let cached = self.accounts.get_mut(user)?;
        count_in(&mut cached.account.meter, periods.own, |counter| change(counter, false));
        if let Some(id) = feature {
            count_in(
                &mut FeatureUse::among(&mut cached.account.features, id).meter,
                periods.own,
                |counter| change(counter, true),
            );
        }
        Some(cached)
    }
}

fn change_running(account: &mut Account, hold: &Hold, by: i64) {
    account.running = account.running.saturating_add_signed(by);
    if let Some(used) = hold.feature.as_ref().map(|id| FeatureUse::among(&mut account.features, id)) {
        used.running = used.running.saturating_add_signed(by);
    }
}

/// A period that has been succeeded no longer bears on admission, so only the tables hear of it.
fn count_in(meter: &mut Meter, ends: PerPeriod<Timestamp>, change: impl Fn(&mut Counter)) {
    for &period in Period::ALL {
        let (counter, ends_at) = (&mut meter[period], ends[period]);
        if counter.ends_at < ends_at {
            *counter = Counter { ends_at, ..Counter::default() };
        }
        if counter.ends_at == ends_at {
            change(counter);
        }
    }
}
