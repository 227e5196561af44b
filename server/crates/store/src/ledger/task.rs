//! The one task that writes the ledger.

use std::{sync::Arc, time::Duration};

use spendgate_domain::{
    period::Timestamp,
    refusal::Refusal,
    settlement::{Outcome, Settlement},
};
use sqlx::AnyConnection;
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use super::{
    Admitted, Decision, Granted, Queued, Request, Ticket,
    batch::{Answer, Batch, Rows},
    books::Books,
    entry::{Entry, Hold},
    snapshot::{Edited, Snapshot},
};
use crate::{Result, Vault, database::Database, keyring::Keyring, sql::sql};

const LARGEST_BATCH: usize = 1024;
/// The tables lag by no more than this, or this many rows.
const FOLD_AFTER: Duration = Duration::from_millis(400);
const FOLD_AFTER_ROWS: usize = 4000;
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub(super) struct Task {
    database: Database,
    vault: Arc<Vault>,
    keyring: Arc<Keyring>,
    /// Weak, so that the task ends when the last handle and ticket have gone.
    queue: mpsc::WeakUnboundedSender<Queued>,
    snapshot: Snapshot,
    /// `None` when a transaction has failed part-way, and memory cannot be trusted.
    books: Option<Books>,
    failing: bool,
}

struct Head {
    version: i64,
    last_seq: i64,
    folded_through: i64,
}

impl Head {
    async fn read(connection: &mut AnyConnection) -> Result<Self> {
        let head = "SELECT folded_through,
            (SELECT COALESCE(MAX(id), 0) FROM audit) AS version,
            (SELECT COALESCE(MAX(seq), 0) FROM journal) AS last_seq FROM head";
        sql(head, [])
            .one(connection, |row| {
                Ok(Self {
                    version: row.get("version")?,
                    last_seq: row.get("last_seq")?,
                    folded_through: row.get("folded_through")?,
                })
            })
            .await
    }
}

impl Task {
    /// Charges in full each call that the last server left running: the provider may have billed for all of it.
    pub async fn recover(
        database: Database,
        vault: Arc<Vault>,
        keyring: Arc<Keyring>,
        queue: mpsc::WeakUnboundedSender<Queued>,
    ) -> Result<Self> {
        let mut tx = database.write().await?;
        let version = Head::read(&mut tx).await?.version;
        let snapshot = Snapshot::load(&mut tx, &vault, &keyring, version).await?;
        let now = database.clock.now();
        let mut task = Self { database, vault, keyring, queue, snapshot, books: None, failing: false };
        let mut books = task.catch_up(&mut tx, now).await?;

        let charge_in_full = |cost| Settlement::whole_hold(Outcome::Interrupted, cost, false);
        let orphans: Vec<_> = books
            .holds
            .values()
            .filter(|hold| hold.expires_at.is_none())
            .map(|hold| Entry::Settled(hold.id, charge_in_full(hold.cost)))
            .collect();
        let (snapshot, keyring, entries) = (&task.snapshot, &*task.keyring, &mut Vec::new());
        let mut batch = Batch { books: &mut books, snapshot, keyring, now, entries, rows: Rows::default() };
        orphans.iter().for_each(|entry| {
            drop(batch.answer(&Request::Record { entry: entry.clone(), items: Vec::new(), reply: None }))
        });
        let rows = batch.rows;
        rows.write(&mut tx, &mut books, &snapshot.config, now).await?;
        books.fold(&mut tx, task.snapshot.config.settings.timezone).await?;
        tx.commit().await?;
        if !orphans.is_empty() {
            tracing::warn!(
                calls = orphans.len(),
                "calls were running when the server stopped; each was charged its hold"
            );
        }
        task.books = Some(books);
        Ok(task)
    }

    pub async fn run(mut self, mut queue: mpsc::UnboundedReceiver<Queued>) {
        let (mut waiting, mut fold_at) = (Vec::new(), None);
        loop {
            let wake_at = if self.failing {
                Some(Instant::now() + RETRY_AFTER)
            } else {
                fold_at.or_else(|| self.next_expiry())
            };
            let arrivals = queue.recv_many(&mut waiting, LARGEST_BATCH);
            let arrived = match wake_at {
                Some(deadline) => timeout_at(deadline, arrivals).await.ok(),
                None => Some(arrivals.await),
            };
            if arrived == Some(0) {
                return;
            }

            let flush = waiting.iter().any(|queued| matches!(queued.request, Request::Flush { .. }));
            let is_full = self.books.as_ref().is_some_and(|books| books.unfolded.size() >= FOLD_AFTER_ROWS);
            let fold = flush || is_full || fold_at.is_some_and(|due| due <= Instant::now());
            self.process(&mut waiting, fold).await;

            let is_behind = self.books.as_ref().is_none_or(|books| !books.unfolded.is_empty());
            fold_at =
                is_behind.then(|| fold_at.filter(|_| !fold).unwrap_or_else(|| Instant::now() + FOLD_AFTER));
        }
    }

    /// Looked at again every few seconds, in case the clock has been set.
    fn next_expiry(&self) -> Option<Instant> {
        let (at, _) = self.books.as_ref()?.expiries.first()?;
        Some(
            Instant::now()
                + Duration::from_millis(
                    (at.0 - self.database.clock.now().0).clamp(1, 10_000).cast_unsigned(),
                ),
        )
    }

    /// Answers what is waiting. If that fails, only what must be retried is left in it.
    async fn process(&mut self, waiting: &mut Vec<Queued>, fold: bool) {
        let mut entries = Vec::with_capacity(waiting.len());
        match self.transact(waiting, &mut entries, fold).await {
            Ok((answers, at)) => {
                if std::mem::take(&mut self.failing) {
                    tracing::info!("the ledger can be written again");
                }
                waiting
                    .drain(..)
                    .zip(answers)
                    .for_each(|(queued, answer)| self.reply(queued.request, answer, at));
            }
            Err(error) => {
                if !std::mem::replace(&mut self.failing, true) {
                    tracing::error!("calls are refused until the ledger can be written: {error}");
                }
                waiting.retain(|queued| matches!(queued.request, Request::Record { .. }));
                // The commit may have succeeded unseen. These calls are not forwarded, so release them by id.
                waiting.extend(entries.iter().filter_map(|entry| {
                    // A named hold stays, since the app will repeat its step.
                    let Entry::Held(hold @ Hold { expires_at: None, .. }, ..) = entry else { return None };
                    let entry = Entry::Settled(hold.id, Settlement::free(Outcome::NotSent));
                    Some(Queued {
                        request: Request::Record { entry, items: Vec::new(), reply: None },
                        _place: None,
                    })
                }));
            }
        }
    }

    async fn transact(
        &mut self,
        waiting: &[Queued],
        entries: &mut Vec<Entry>,
        fold: bool,
    ) -> Result<(Vec<Answer>, Timestamp)> {
        let mut tx = self.database.write().await?;
        let now = self.database.clock.now();
        let mut books = self.catch_up(&mut tx, now).await?;

        let callers = waiting.iter().filter_map(|queued| match &queued.request {
            Request::Admit { caller, .. }
            | Request::Enquire { caller, .. }
            | Request::Step { caller, .. } => Some(caller.user.clone()),
            Request::Flush { .. } | Request::Record { .. } => None,
        });
        let callers = callers.collect();
        books.load_accounts(&mut tx, callers, now).await?;

        let (snapshot, keyring) = (&self.snapshot, &*self.keyring);
        let mut batch = Batch { books: &mut books, snapshot, keyring, now, entries, rows: Rows::default() };
        for queued in waiting {
            if let Request::Step { caller, name, .. } = &queued.request {
                batch.rows.named.load(&mut tx, &caller.user, name).await?;
            }
        }
        batch.expire();
        let answers = waiting.iter().map(|queued| batch.answer(&queued.request)).collect();
        let rows = batch.rows;
        rows.write(&mut tx, &mut books, &snapshot.config, now).await?;
        books.append(&mut tx, entries).await?;
        if fold {
            books.fold(&mut tx, snapshot.config.settings.timezone).await?;
        }
        tx.commit().await?;
        self.books = Some(books);
        Ok((answers, now))
    }

    /// Takes the books out of the task, brought up to date with everything that others have written.
    async fn catch_up(&mut self, connection: &mut AnyConnection, now: Timestamp) -> Result<Books> {
        let books = self.books.take();
        let head = Head::read(connection).await?;
        let edited = match head.version == self.snapshot.version {
            true => Edited::These(Vec::new()),
            false => self.snapshot.advance(connection, &self.vault, &self.keyring, head.version).await?,
        };
        let mut books = match (books.filter(|books| books.folded_through == head.folded_through), edited) {
            (Some(mut books), Edited::These(users)) => {
                books.reload_profiles(connection, users, now).await?;
                books
            }
            _ => Books::load(connection, head.folded_through, now).await?,
        };
        books.replay(connection, head.last_seq, now).await?;
        Ok(books)
    }

    /// A reply that nobody is waiting for is dropped, and its ticket then releases the hold.
    fn reply(&self, request: Request, answer: Answer, at: Timestamp) {
        match (request, answer) {
            (Request::Admit { reply, .. }, Answer::Verdict(verdict, windows)) => {
                let Some(queue) = self.queue.upgrade() else { return };
                let verdict = verdict.map(|Granted { id, permit, api_key }| Admitted {
                    ticket: Ticket::new(id, permit, queue),
                    api_key,
                });
                let use_402 = self.snapshot.config.settings.refusal_status.is_some();
                drop(reply.send(Decision { verdict, windows, use_402, at, count_with: None }));
            }
            (Request::Admit { reply, .. }, Answer::CountWith(encoding)) => {
                drop(reply.send(Decision {
                    count_with: Some(encoding),
                    ..Decision::refused(Refusal::Unavailable)
                }));
            }
            (Request::Enquire { reply, .. }, Answer::Enquiry(enquiry)) => drop(reply.send(enquiry)),
            (Request::Step { reply, .. }, Answer::Step(outcome)) => drop(reply.send(outcome)),
            (Request::Flush { reply } | Request::Record { reply: Some(reply), .. }, _) => {
                let _ = reply.send(());
            }
            _ => {}
        }
    }
}
