//! Deciding one batch of requests against the books, with no I/O.

use std::{collections::HashSet, sync::Arc};

use spendgate_domain::{
    admission::{Call, Purpose, Reservation, Situation},
    alert::Watch,
    config::{Config, Document, Encoding, Feature},
    input::{Invalid, Slug},
    meter::{Cost, Meter},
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
    entry::{Bill, CallId, Entry, Hold, Periods, Requests},
    external::{HoldView, NamedHolds, Objection},
    fold::Refused,
    snapshot::Snapshot,
    watcher::{Noticed, watch},
};
use crate::{
    Result, accounts,
    admin::audit::{self, Change},
    documents::{self, Stored},
    keyring::Keyring,
    stored_items::{self, StoredItem},
};

/// The answer to a request, which is given only once the batch has committed.
pub(super) enum Answer {
    Verdict(Result<Granted, Refusal>, Vec<Window>),
    CountWith(Encoding),
    Enquiry(Result<Enquiry, Refusal>),
    Step(Result<HoldView, Objection>),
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
    new_features: HashSet<Slug>,
    pub named: NamedHolds,
}

/// What outlasts a [`Situation`], which borrows the books.
pub(super) struct Context {
    plan: Slug,
    paid: bool,
    bill: Option<Box<Bill>>,
    /// Whether the call names a feature that the configuration already has.
    knows_feature: bool,
    periods: Periods,
    totals: Meter,
}

impl Context {
    pub fn of(situation: &Situation, caller: &Caller) -> Self {
        let Situation { config, terms, account, now, .. } = situation;
        let meter = &config.stripe_meter;
        let bill = meter.event_name.clone().and_then(|event_name| {
            Some(Bill {
                customer: account.subscription(config, *now)?.customer.clone(),
                event_name,
                unit: meter.unit,
            })
        });
        Self {
            plan: terms.plan_id.clone(),
            paid: terms.plan.paid,
            bill: bill.map(Box::new),
            knows_feature: caller.claims.feature.as_ref().is_some_and(|id| config.features.contains_key(id)),
            periods: Periods { own: situation.own.ends(), everyone: situation.everyone.ends() },
            totals: situation.everyone,
        }
    }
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
        self.named.write(connection).await?;
        for id in self.new_features {
            let stored = Stored {
                id: id.to_string(),
                body: serde_json::to_value(Feature::default())?,
                secret: None,
                revision: 1,
            };
            documents::write::<Feature>(connection, &stored).await?;
            let change =
                Change { kind: Feature::KIND, subject: &stored.id, before: None, after: Some(&stored.body) };
            audit::record(connection, "the app", now, change).await?;
        }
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
            Request::Step { caller, name, step, .. } => Answer::Step(self.step(caller, name, *step)),
            Request::Record { entry, items, .. } => {
                match entry {
                    Entry::Settled(id, settlement) => self.settle(*id, *settlement, items),
                    _ => self.record(entry.clone()),
                }
                Answer::Done
            }
            Request::Admit { .. } | Request::Flush { .. } => Answer::Done,
        }
    }

    fn admit(&mut self, caller: &Caller, inspected: Result<&Call, &Refusal>) -> Result<Answer, Refusal> {
        let room = self.check_room_for_feature(caller);
        let inspected = room.as_ref().and(inspected);
        let situation = self.situation(caller, true)?;
        let verdict = situation.admit(inspected);
        if let Some(encoding) =
            inspected.ok().and_then(|call| situation.tokenizer_that_could_help(call, &verdict))
        {
            return Ok(Answer::CountWith(encoding));
        }
        let windows = situation.windows(verdict.as_ref().ok().map(|permit| &permit.reservation));
        let context = Context::of(&situation, caller);
        self.note(caller, &context, verdict.as_ref().map(|permit| &permit.reservation));
        let permit = match verdict {
            Ok(permit) => permit,
            Err(refusal) => return Ok(Answer::Verdict(Err(refusal), windows)),
        };

        let Reservation { bucket, feature_bucket, .. } = permit.reservation;
        let hold = self.new_hold(caller, context, permit.model_id.clone(), permit.hold, &permit.reservation);
        let id = hold.id;
        self.record(match permit.purpose {
            Purpose::Count => Entry::Paced(hold.user, hold.periods, bucket),
            _ => Entry::Held(hold, bucket, feature_bucket),
        });
        let api_key = self.snapshot.api_keys.get(permit.model.provider.as_str()).cloned();
        Ok(Answer::Verdict(Ok(Granted { id, permit, api_key }), windows))
    }

    pub fn check_room_for_feature(&self, caller: &Caller) -> Result<(), Refusal> {
        let pending = &self.rows.new_features;
        let has_room = |id: &Slug| {
            pending.contains(id) || self.snapshot.config.has_room_for_feature(id.as_str(), pending.len())
        };
        let problem = "names a new feature, and there are already 100; the operator can delete unused ones";
        if caller.claims.feature.as_ref().is_none_or(has_room) {
            Ok(())
        } else {
            Err(Invalid::new("Spendgate-Feature", problem).into())
        }
    }

    /// Everything that follows from a verdict, but for the hold.
    pub fn note(&mut self, caller: &Caller, context: &Context, verdict: Result<&Reservation, &Refusal>) {
        let (now, feature) = (self.now, caller.claims.feature.as_ref());
        let watch = Watch { config: &self.snapshot.config, totals: context.totals, now };
        if let Some(name) =
            caller.claims.plan.as_ref().filter(|name| known_plan(name, watch.config).is_none())
        {
            self.rows.noticed.alerts.push(watch.unknown_plan(name));
        }
        match verdict {
            Ok(reservation) => {
                self.rows.new_features.extend(feature.filter(|_| !context.knows_feature).cloned());
                if let Some(refusal) = &reservation.waived {
                    self.books
                        .unfolded
                        .waived(&context.plan, Refused::new(&caller.user, refusal, now, 3_600_000));
                }
            }
            Err(refusal) => {
                let is_bounded = |id: &&Slug| {
                    context.knows_feature
                        || self.rows.new_features.contains(*id)
                        || refusal.feature().is_some()
                };
                self.books.refuse(
                    Refused::new(&caller.user, refusal, now, 60_000),
                    feature.filter(is_bounded),
                    context.paid,
                    context.periods,
                );
                self.rows.noticed.alerts.extend(watch.refusal(refusal, context.paid));
            }
        }
    }

    pub fn new_hold(
        &mut self,
        caller: &Caller,
        context: Context,
        model: Arc<str>,
        cost: Cost,
        reservation: &Reservation,
    ) -> Hold {
        self.books.last_call = self.books.last_call.next(self.now);
        Hold {
            id: self.books.last_call,
            at: self.now,
            user: caller.user.clone(),
            plan: context.plan,
            model,
            cost,
            periods: context.periods,
            has_slot: true,
            feature: caller.claims.feature.clone(),
            requests: Requests {
                plan: reservation.takes_request,
                feature: reservation.takes_feature_request,
            },
            action: reservation.action.clone().map(Box::new),
            expires_at: None,
            bill: context.bill,
        }
    }

    pub fn settle(&mut self, id: CallId, settlement: Settlement, items: &[StoredItem]) {
        if let Some(hold) = self.books.holds.get(&id).cloned() {
            self.rows.items.extend(items.iter().map(|item| (hold.user.clone(), item.clone())));
            self.review(&hold, &settlement);
        }
        self.record(Entry::Settled(id, settlement));
    }

    /// Notes whether the hold of a call that is being settled was too small.
    pub fn review(&mut self, hold: &Hold, settlement: &Settlement) {
        let Hold { id, user, model, cost: held, expires_at, .. } = hold;
        // A user who can repeat this could pass any limit, so that model is closed to them.
        let suspended = settlement.cost.usd > held.usd + held.usd && expires_at.is_none();
        self.rows.noticed.settling(
            &watch(&self.snapshot.config, &self.books.totals, self.now),
            *id,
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
    pub fn situation(&mut self, caller: &Caller, create_user: bool) -> Result<Situation<'_>, Refusal> {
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

    pub fn record(&mut self, entry: Entry) {
        self.books.apply(&entry);
        self.entries.push(entry);
    }
}
