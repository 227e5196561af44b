//! The ledger's memory: the tables with the journal applied.

use std::collections::HashMap;

use spendgate_domain::{
    meter::{Counter, Meter},
    period::{PerPeriod, Period, Timestamp, Zone},
    rate::Bucket,
    user::{Account, UserId},
};
use sqlx::AnyConnection;

use super::{
    entry::{CallId, Entry, Hold, Periods, decode, encode},
    fold::{Refused, Unfolded},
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
        holds.into_iter().for_each(|hold| books.open(hold, 0));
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
            Entry::Held(Hold { user, .. }, _) | Entry::Paced(user, ..) => Some(user.clone()),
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
        }
        Ok(())
    }

    /// An entry about a hold that is not open changes nothing, so repeating one is harmless.
    pub fn apply(&mut self, entry: &Entry) {
        match entry {
            Entry::Held(hold, bucket) => {
                self.pace(&hold.user, hold.periods, *bucket, 1);
                self.unfolded.opened(hold.id);
                self.open(hold.clone(), 1);
            }
            Entry::Paced(user, periods, bucket) => self.pace(user, *periods, *bucket, 0),
            Entry::Left(id) => {
                let Some(hold) = self.holds.get_mut(id).filter(|hold| hold.has_slot) else { return };
                hold.has_slot = false;
                self.unfolded.changed(*id);
                if let Some(cached) = self.accounts.get_mut(&hold.user) {
                    cached.account.running = cached.account.running.saturating_sub(1);
                }
            }
            Entry::Settled(id, settlement) => {
                let Some(hold) = self.holds.remove(id) else { return };
                if let Some(cached) = self.count(&hold.user, hold.periods, |counter| {
                    counter.release(hold.cost);
                    counter.charge(settlement.cost);
                    counter.requests = counter.requests.saturating_sub((!settlement.request_used).into());
                }) {
                    cached.open_holds = cached.open_holds.saturating_sub(1);
                    cached.account.running = cached.account.running.saturating_sub(hold.has_slot.into());
                }
                self.unfolded.settled(hold, *settlement);
            }
        }
    }

    /// Refusals skip the journal: they cost nothing, so a crash may lose the last moment's count.
    pub fn refuse(&mut self, refused: Refused, paid: bool, periods: Periods) {
        self.count(&refused.user, periods, |counter| counter.refused += 1);
        self.unfolded.refused(refused, paid, periods);
    }

    fn pace(&mut self, user: &UserId, periods: Periods, bucket: Bucket, requests: i64) {
        if let Some(cached) = self.accounts.get_mut(user) {
            cached.account.bucket = bucket;
        }
        self.unfolded.paced(user, periods, bucket, requests);
    }

    fn open(&mut self, hold: Hold, new_requests: u64) {
        if let Some(cached) = self.count(&hold.user, hold.periods, |counter| {
            counter.hold(hold.cost);
            counter.requests += new_requests;
        }) {
            cached.open_holds += 1;
            cached.account.running += u64::from(hold.has_slot);
        }
        self.last_call = self.last_call.max(hold.id);
        self.holds.insert(hold.id, hold);
    }

    /// Changes the user's counters and everyone's.
    fn count(
        &mut self,
        user: &UserId,
        periods: Periods,
        change: impl Fn(&mut Counter),
    ) -> Option<&mut Cached> {
        count_in(&mut self.totals, periods.everyone, &change);
        let cached = self.accounts.get_mut(user)?;
        count_in(&mut cached.account.meter, periods.own, &change);
        Some(cached)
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
