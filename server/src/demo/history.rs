//! Thirty days of calls, run through the real ledger on a clock that is wound forward.

use std::sync::Arc;

use chrono::{Datelike, TimeDelta, Timelike, Utc};
use fastrand::Rng;
use futures_util::future::join_all;
use parking_lot::Mutex;
use spendgate_domain::{
    admission::Call,
    period::Timestamp,
    price::Usage,
    settlement::{Outcome, Settlement},
};
use spendgate_store::{Clock, Store};

use super::{REGULAR_USERS, Visitor};

pub const SPAN: TimeDelta = TimeDelta::days(30);
/// The day on which a wave of free accounts arrives, and the cut-off stops it.
const DAYS_SINCE_THE_WAVE: i64 = 9;

/// Stands still at a past moment until it reaches the present, and is the real time from then on.
pub struct Timeline(Arc<Mutex<Option<Timestamp>>>);

impl Timeline {
    pub fn begin() -> Self {
        Self(Arc::new(Mutex::new(Some((Utc::now() - SPAN).into()))))
    }

    pub fn clock(&self) -> Clock {
        let past = self.0.clone();
        Clock::from_fn(move || past.lock().unwrap_or_else(|| Utc::now().into()))
    }

    pub fn advance(&self, step: TimeDelta) -> Option<Timestamp> {
        let mut past = self.0.lock();
        *past = past.map(|at| at + step).filter(|at| at.utc() < Utc::now());
        *past
    }
}

pub async fn live_through(store: &Store, timeline: &Timeline, key_id: &Arc<str>) {
    let mut random = Rng::with_seed(7);
    while let Some(at) = timeline.advance(TimeDelta::seconds(random.i64(200..1000))) {
        let visits = visitors_at(at, &mut random)
            .into_iter()
            .map(|visitor| visit(store, key_id, visitor, random.fork()));
        join_all(visits).await;
    }
}

fn visitors_at(at: Timestamp, random: &mut Rng) -> Vec<Visitor> {
    let (time, days_ago) = (at.utc(), (Utc::now().date_naive() - at.utc().date_naive()).num_days());
    let growth = 1.0 - days_ago as f64 / 70.0;
    let weekday = if time.weekday().number_from_monday() > 5 { 0.75 } else { 1.0 };
    let daytime = if (7..22).contains(&time.hour()) { 1.0 } else { 0.5 };
    let count = (6.0 * growth * weekday * daytime * (0.6 + 0.8 * random.f64())) as usize;
    let mut visitors: Vec<_> = (0..count).map(|_| Visitor::pick(random)).collect();
    if days_ago == DAYS_SINCE_THE_WAVE && (2..8).contains(&time.hour()) {
        visitors.extend((0..40).map(|_| Visitor(REGULAR_USERS + 8 * random.u32(0..400))));
    }
    visitors
}

/// A few calls in a row. Now and then a user is impatient, or pastes far too much.
async fn visit(store: &Store, key_id: &Arc<str>, visitor: Visitor, mut random: Rng) {
    let calls = if random.u8(0..120) == 0 { 14 } else { random.u32(1..if visitor.pays() { 9 } else { 4 }) };
    for _ in 0..calls {
        call(store, key_id, visitor, random.fork()).await;
    }
}

pub async fn call(store: &Store, key_id: &Arc<str>, visitor: Visitor, mut random: Rng) -> Option<()> {
    let chars = if !visitor.pays() && random.u8(0..150) == 0 { 60_000 } else { random.u64(1000..20_000) };
    let call = Call {
        model: visitor.model().into(),
        input_chars: chars,
        text_tokens: chars,
        choices: 1,
        ..Call::default()
    };
    let ticket = store.ledger.admit(visitor.caller(key_id)?, Ok(call)).await.verdict.ok()?.ticket;
    let usage = Usage {
        input: chars / 4,
        output: random.u64(200..1600).min(ticket.permit.output_cap),
        ..Usage::default()
    };
    let settlement = match random.u16(0..400) {
        0 => Settlement::whole_hold(Outcome::Timeout, ticket.permit.hold, true),
        1 | 2 => Settlement { provider_status: Some(503), ..Settlement::free(Outcome::ProviderError) },
        _ => Settlement::reported(Outcome::Ok, &ticket.permit, usage),
    };
    ticket.settle(settlement).await;
    Some(())
}
