use std::time::Duration;

use spendgate_domain::{
    admission::Permit,
    settlement::{Outcome, Settlement},
};
use tokio::sync::{mpsc, oneshot};

use super::{CallId, Queued, Request, entry::Entry};
use crate::stored_items::StoredItem;

/// How long the end of an answer waits for its settlement. After that the ledger retries by itself.
const SETTLEMENT_PATIENCE: Duration = Duration::from_secs(2);

/// An open hold. It is settled exactly once: by [`Ticket::settle`], or else when it is dropped.
pub struct Ticket {
    pub id: CallId,
    pub permit: Permit,
    /// What the provider has stored for this call. It is recorded as the user's with the settlement.
    pub stored_items: Vec<StoredItem>,
    queue: mpsc::UnboundedSender<Queued>,
    if_dropped: Option<Settlement>,
}

impl Ticket {
    pub(super) fn new(id: CallId, permit: Permit, queue: mpsc::UnboundedSender<Queued>) -> Self {
        Self {
            id,
            permit,
            stored_items: Vec::new(),
            queue,
            if_dropped: Some(Settlement::free(Outcome::NotSent)),
        }
    }

    /// From now on the provider may bill for this call, so dropping the ticket charges the whole hold.
    pub fn forwarding(&mut self) {
        self.if_dropped = Some(Settlement::whole_hold(Outcome::Interrupted, self.permit.hold, false));
    }

    /// Gives the user their slot back. The hold stays.
    pub fn free_slot(&mut self) {
        self.record(Entry::Left(self.id), None);
    }

    /// Returns once the settlement is durable, or the ledger has proved slow.
    pub async fn settle(mut self, settlement: Settlement) {
        let (reply, written) = oneshot::channel();
        self.if_dropped = None;
        self.record(Entry::Settled(self.id, settlement), Some(reply));
        let _ = tokio::time::timeout(SETTLEMENT_PATIENCE, written).await;
    }

    fn record(&mut self, entry: Entry, reply: Option<oneshot::Sender<()>>) {
        let items = std::mem::take(&mut self.stored_items);
        // The task outlives every ticket unless the process is ending, and then the next start settles the hold.
        let _ = self.queue.send(Queued { request: Request::Record { entry, items, reply }, _place: None });
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(settlement) = self.if_dropped.take() {
            self.record(Entry::Settled(self.id, settlement), None);
        }
    }
}
