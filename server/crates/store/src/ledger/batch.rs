//! Deciding one batch of requests against the books, with no I/O.

use std::collections::HashSet;

use spendgate_domain::{
    admission::{Call, Situation},
    period::Timestamp,
    refusal::Refusal,
    standing::Window,
    user::UserId,
};

use super::{
    Caller, Enquiry, Granted, Request,
    books::Books,
    entry::{Entry, Hold, Periods},
    fold::Refused,
    snapshot::Snapshot,
};
use crate::keyring::Keyring;

/// The answer to a request, which is given only once the batch has committed.
pub(super) enum Answer {
    Verdict(Result<Granted, Refusal>, Vec<Window>),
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
    /// Users whose row must be created or rewritten.
    pub changed_users: HashSet<UserId>,
}

impl Batch<'_> {
    pub fn answer(&mut self, request: &Request) -> Answer {
        match request {
            Request::Admit { caller, inspected, reply } if !reply.is_closed() => {
                let (verdict, windows) = self
                    .admit(caller, inspected.as_ref())
                    .unwrap_or_else(|refusal| (Err(refusal), Vec::new()));
                Answer::Verdict(verdict, windows)
            }
            Request::Enquire { caller, .. } => Answer::Enquiry(self.enquire(caller)),
            Request::Record { entry, .. } => {
                self.record(entry.clone());
                Answer::Done
            }
            Request::Admit { .. } | Request::Flush { .. } => Answer::Done,
        }
    }

    fn admit(
        &mut self,
        caller: &Caller,
        inspected: Result<&Call, &Refusal>,
    ) -> Result<(Result<Granted, Refusal>, Vec<Window>), Refusal> {
        let (now, user) = (self.now, caller.user.clone());
        let situation = self.situation(caller, true)?;
        let verdict = situation.admit(inspected);
        let windows = situation.windows(verdict.as_ref().ok());
        let periods = Periods { own: situation.own.ends(), everyone: situation.everyone.ends() };
        let (plan, paid) = (situation.terms.plan_id, situation.terms.plan.paid);

        let permit = match verdict {
            Ok(permit) => permit,
            Err(refusal) => {
                let minute = Timestamp(now.0 - now.0.rem_euclid(60_000));
                let refused =
                    Refused { minute, user, code: refusal.code(), limit_name: refusal.limit_name() };
                self.books.refuse(refused, paid, periods);
                return Ok((Err(refusal), windows));
            }
        };
        let (id, model) = (self.books.last_call.next(now), permit.model_id.clone());
        let hold = Hold { id, at: now, user, plan, model, cost: permit.hold, periods, has_slot: true };
        self.record(Entry::Held(hold, permit.bucket));
        let api_key = self.snapshot.api_keys.get(permit.model.provider.as_str()).cloned();
        Ok((Ok(Granted { id, permit, api_key }), windows))
    }

    fn enquire(&mut self, caller: &Caller) -> Result<Enquiry, Refusal> {
        let config = self.snapshot.config.clone();
        let situation = self.situation(caller, false)?;
        Ok(Enquiry {
            standing: situation.standing(caller.user.clone()),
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
        if cached.account.learn(&caller.claims, config) || (create_user && !cached.has_row) {
            cached.has_row = true;
            self.changed_users.insert(caller.user.clone());
        }
        Ok(Situation::new(config, &cached.account, &caller.claims, &self.books.totals, self.now))
    }

    fn record(&mut self, entry: Entry) {
        self.books.apply(&entry);
        self.entries.push(entry);
    }
}
