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

const DAYS: i64 = 30;
const STEP: TimeDelta = TimeDelta::minutes(30);
/// The day on which a wave of free accounts arrives, and the cut-off stops it.
const DAYS_SINCE_THE_WAVE: i64 = 9;

/// Stands still at a past moment until it reaches the present, and is the real time from then on.
pub struct Timeline(Arc<Mutex<Option<Timestamp>>>);

impl Timeline {
    pub fn begin() -> Self {
        Self(Arc::new(Mutex::new(Some((Utc::now() - TimeDelta::days(DAYS)).into()))))
    }

    pub fn clock(&self) -> Clock {
        let past = self.0.clone();
        Clock::from_fn(move || past.lock().unwrap_or_else(|| Utc::now().into()))
    }

    fn advance(&self) -> Option<Timestamp> {
        let mut past = self.0.lock();
        *past = past.map(|at| at + STEP).filter(|at| at.utc() < Utc::now());
        *past
    }
}

pub async fn live_through(store: &Store, timeline: &Timeline, key_id: &Arc<str>) {
    let mut random = Rng::with_seed(7);
    while let Some(at) = timeline.advance() {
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
    let count = (15.0 * growth * weekday * daytime * (0.6 + 0.8 * random.f64())) as usize;
    let mut visitors: Vec<_> = (0..count).map(|_| Visitor::pick(random)).collect();
    if days_ago == DAYS_SINCE_THE_WAVE && (2..8).contains(&time.hour()) {
        visitors.extend((0..80).map(|_| Visitor(REGULAR_USERS + random.u32(0..300))));
    }
    visitors
}

/// A few calls in a row. Now and then a user is impatient, or pastes far too much.
async fn visit(store: &Store, key_id: &Arc<str>, visitor: Visitor, mut random: Rng) -> Option<()> {
    let calls = if random.u8(0..120) == 0 { 14 } else { random.u32(1..if visitor.pays() { 9 } else { 4 }) };
    for _ in 0..calls {
        let pasted_too_much = !visitor.pays() && random.u8(0..150) == 0;
        let chars = if pasted_too_much { 60_000 } else { random.u64(1000..20_000) };
        let call = Call {
            model: visitor.model().into(),
            input_chars: chars,
            text_tokens: chars,
            choices: 1,
            ..Call::default()
        };
        let Ok(admitted) = store.ledger.admit(visitor.caller(key_id)?, Ok(call)).await.verdict else {
            continue;
        };
        let permit = &admitted.ticket.permit;
        let usage = Usage {
            input: chars / 4,
            output: random.u64(200..1600).min(permit.output_cap),
            ..Usage::default()
        };
        let settlement = Settlement::reported(Outcome::Ok, permit, usage);
        admitted.ticket.settle(settlement).await;
    }
    Some(())
}
