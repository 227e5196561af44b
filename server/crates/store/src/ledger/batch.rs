//! Deciding one batch of requests against the books, with no I/O.

use std::collections::HashSet;

use spendgate_domain::{
    admission::{Call, Purpose, Situation},
    alert::Watch,
    config::{Config, Encoding},
    period::Timestamp,
    refusal::Refusal,
    settlement::Settlement,
    standing::Window,
    user::{UserId, known_plan},
    wording::Voice,
};
use sqlx::AnyConnection;

use super::{
    Caller, Enquiry, Granted, Request,
    books::Books,
    entry::{CallId, Entry, Hold, Periods},
    fold::Refused,
    snapshot::Snapshot,
    watcher::{Noticed, watch},
};
use crate::{
    Result, accounts,
    keyring::Keyring,
    stored_items::{self, StoredItem},
};

/// The answer to a request, which is given only once the batch has committed.
pub(super) enum Answer {
    Verdict(Result<Granted, Refusal>, Vec<Window>),
    CountWith(Encoding),
    Enquiry(Result<Enquiry, Refusal>),
    Done,
}

pub(super) struct Batch<'a> {
    pub books: &'a mut Books,
    pub snapshot: &'a Snapshot,
    pub keyring: &'a Keyring,
    pub now: Timestamp,
    /// For the journal. They have already been applied to the books.
    pub entries: &'a mut Vec<Entry>,
    pub rows: Rows,
}

/// What a batch writes besides its journal row. Most write none of it.
#[derive(Default)]
pub(super) struct Rows {
    users: HashSet<UserId>,
    items: Vec<(UserId, StoredItem)>,
    noticed: Noticed,
}

impl Rows {
    pub async fn write(
        self,
        connection: &mut AnyConnection,
        books: &mut Books,
        config: &Config,
        now: Timestamp,
    ) -> Result<()> {
        let row = |user| Some(accounts::row(user, &books.accounts.get(user)?.account, now));
        let users = self.users.iter().filter_map(row).collect::<Result<_>>()?;
        accounts::write(connection, users).await?;
        stored_items::write(connection, self.items, now).await?;
        self.noticed.raise(connection, books, config, now).await
    }
}

impl Batch<'_> {
    pub fn answer(&mut self, request: &Request) -> Answer {
        match request {
            Request::Admit { caller, inspected, reply } if !reply.is_closed() => self
                .admit(caller, inspected.as_ref())
                .unwrap_or_else(|refusal| Answer::Verdict(Err(refusal), Vec::new())),
            Request::Enquire { caller, voice, .. } => Answer::Enquiry(self.enquire(caller, voice)),
            Request::Record { entry, items, .. } => {
                if let Entry::Settled(id, settlement) = entry {
                    self.review(*id, settlement, items);
                }
                self.record(entry.clone());
                Answer::Done
            }
            Request::Admit { .. } | Request::Flush { .. } => Answer::Done,
        }
    }

    fn admit(&mut self, caller: &Caller, inspected: Result<&Call, &Refusal>) -> Result<Answer, Refusal> {
        let (now, user) = (self.now, caller.user.clone());
        let situation = self.situation(caller, true)?;
        let verdict = situation.admit(inspected);
        if let Some(encoding) =
            inspected.ok().and_then(|call| situation.tokenizer_that_could_help(call, &verdict))
        {
            return Ok(Answer::CountWith(encoding));
        }
        let windows = situation.windows(verdict.as_ref().ok());
        let periods = Periods { own: situation.own.ends(), everyone: situation.everyone.ends() };
        let (plan, paid, totals) = (situation.terms.plan_id, situation.terms.plan.paid, situation.everyone);
        let watch = Watch { config: &self.snapshot.config, totals, now };
        if let Some(name) =
            caller.claims.plan.as_ref().filter(|name| known_plan(name, watch.config).is_none())
        {
            self.rows.noticed.alerts.push(watch.unknown_plan(name));
        }

        let permit = match verdict {
            Ok(permit) => permit,
            Err(refusal) => {
                let minute = Timestamp(now.0 - now.0.rem_euclid(60_000));
                let refused =
                    Refused { minute, user, code: refusal.code(), limit_name: refusal.limit_name() };
                self.books.refuse(refused, paid, periods);
                self.rows.noticed.alerts.extend(watch.refusal(&refusal, paid));
                return Ok(Answer::Verdict(Err(refusal), windows));
            }
        };
        let (id, model) = (self.books.last_call.next(now), permit.model_id.clone());
        self.books.last_call = id;
        self.record(match permit.purpose {
            Purpose::Count => Entry::Paced(user, periods, permit.bucket),
            _ => Entry::Held(
                Hold { id, at: now, user, plan, model, cost: permit.hold, periods, has_slot: true },
                permit.bucket,
            ),
        });
        let api_key = self.snapshot.api_keys.get(permit.model.provider.as_str()).cloned();
        Ok(Answer::Verdict(Ok(Granted { id, permit, api_key }), windows))
    }

    /// Notes what a call that is being settled has left behind, and whether its hold was too small.
    fn review(&mut self, id: CallId, settlement: &Settlement, items: &[StoredItem]) {
        let Some(hold @ Hold { user, model, cost: held, .. }) = self.books.holds.get(&id) else { return };
        self.rows.items.extend(items.iter().map(|item| (user.clone(), item.clone())));
        // A user who can repeat this could pass any limit, so that model is closed to them.
        let suspended = settlement.cost.usd > held.usd + held.usd;
        self.rows.noticed.settling(
            &watch(&self.snapshot.config, &self.books.totals, self.now),
            id,
            hold,
            settlement,
            suspended,
        );
        if let Some(cached) = self.books.accounts.get_mut(user).filter(|cached| suspended && cached.has_row) {
            let models = &mut cached.account.profile.suspended_models;
            if !models.iter().any(|each| **each == **model) {
                models.push(model.to_string());
                self.rows.users.insert(user.clone());
            }
        }
    }

    fn enquire(&mut self, caller: &Caller, voice: &Voice) -> Result<Enquiry, Refusal> {
        let config = self.snapshot.config.clone();
        let situation = self.situation(caller, false)?;
        Ok(Enquiry {
            standing: situation.standing(caller.user.clone(), voice),
            blocked: situation.account.profile.blocked,
            config,
        })
    }

    /// Checks that the key still stands, and takes in what the app says about the user.
    fn situation(&mut self, caller: &Caller, create_user: bool) -> Result<Situation<'_>, Refusal> {
        if self.keyring.is_revoked(&caller.key_id) {
            return Err(Refusal::NoCredential);
        }
        let config = &self.snapshot.config;
        let cached = self.books.accounts.get_mut(&caller.user).ok_or(Refusal::Unavailable)?;
        if cached.account.learn(&caller.claims, config, self.now) || (create_user && !cached.has_row) {
            self.rows.noticed.new_users |= !cached.has_row;
            cached.has_row = true;
            self.rows.users.insert(caller.user.clone());
        }
        Ok(Situation::new(config, &cached.account, &caller.claims, &self.books.totals, self.now))
    }

    fn record(&mut self, entry: Entry) {
        self.books.apply(&entry);
        self.entries.push(entry);
    }
}
