//! What a Stripe subscription entitles its user to. That is a function of the set of its events,
//! so repeating or reordering them can change nothing.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{config::Stripe, input::Slug, period::Timestamp, user::UserId};

/// The little that is kept of an event.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub id: String,
    pub at: Timestamp,
    pub subscription: String,
    pub customer: String,
    pub user: Option<UserId>,
    /// `None` for a completed Checkout, which only names the user.
    pub state: Option<State>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub status: String,
    /// The ids and lookup keys of its items' prices.
    pub prices: Vec<String>,
    pub anchor: Option<Timestamp>,
    pub ends_at: Option<Timestamp>,
    is_first: bool,
    /// What it was before this event, for ordering those of one second.
    before: Option<Gist>,
}

/// The status, the prices, and whether it is set to end.
type Gist = (String, Vec<String>, bool);

impl Event {
    /// `None` for an event that is not about a subscription.
    pub fn read(event: &Value, user_key: &str) -> Option<Self> {
        let (kind, object) = (event["type"].as_str()?, &event["data"]["object"]);
        let id_of = |value: &Value| value.as_str().or(value["id"].as_str()).map(String::from);
        let user_in = |value: &Value| value.as_str()?.parse().ok();
        let (at, user) = (time(&event["created"])?, user_in(&object["metadata"][user_key]));
        let (subscription, user, state) = match kind.strip_prefix("customer.subscription.") {
            Some(change) => (id_of(object)?, user, Some(State::read(event, change, at)?)),
            None if kind == "checkout.session.completed" => {
                (id_of(&object["subscription"])?, user.or(user_in(&object["client_reference_id"])), None)
            }
            None => return None,
        };
        Some(Self { id: id_of(event)?, at, subscription, customer: id_of(&object["customer"])?, user, state })
    }
}

fn time(seconds: &Value) -> Option<Timestamp> {
    Some(Timestamp(seconds.as_i64()?.checked_mul(1000)?))
}

fn prices(subscription: &Value) -> Option<Vec<String>> {
    let names = subscription["items"]["data"]
        .as_array()?
        .iter()
        .flat_map(|item| [&item["price"]["id"], &item["price"]["lookup_key"]]);
    Some(names.filter_map(Value::as_str).map(String::from).collect())
}

impl State {
    fn read(event: &Value, change: &str, at: Timestamp) -> Option<Self> {
        let (object, previous) = (&event["data"]["object"], &event["data"]["previous_attributes"]);
        let status = if change == "deleted" { "canceled" } else { object["status"].as_str()? };
        // Older versions of the API have the period on the subscription.
        let period_end =
            time(&object["items"]["data"][0]["current_period_end"]).or(time(&object["current_period_end"]));
        let ends_at = match status {
            "canceled" => time(&object["ended_at"]).or(Some(at)),
            _ => time(&object["cancel_at"]).or(period_end.filter(|_| object["cancel_at_period_end"] == true)),
        };
        let now = prices(object).unwrap_or_default();
        let was_ending =
            previous.get("cancel_at").map(|at| !at.is_null()).or(previous["cancel_at_period_end"].as_bool());
        let before = previous.is_object().then(|| {
            let status = previous["status"].as_str().unwrap_or(status).into();
            (status, prices(previous).unwrap_or_else(|| now.clone()), was_ending.unwrap_or(ends_at.is_some()))
        });
        let anchor = time(&object["billing_cycle_anchor"]);
        Some(Self {
            status: status.into(),
            prices: now,
            anchor,
            ends_at,
            is_first: change == "created",
            before,
        })
    }

    fn follows(&self, other: &Self) -> bool {
        self.before == Some((other.status.clone(), other.prices.clone(), other.ends_at.is_some()))
    }

    /// Nothing comes before the first payment, or after the end.
    fn stage(&self) -> u8 {
        match self.status.as_str() {
            "incomplete" => 0,
            "canceled" | "incomplete_expired" => 2,
            _ => 1,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subscription {
    pub state: State,
    pub past_due_since: Option<Timestamp>,
}

/// A plan that is paid for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entitlement {
    pub plan: Slug,
    pub until: Option<Timestamp>,
    pub customer: String,
}

impl Subscription {
    /// From all the events of one subscription, in any order.
    pub fn of(events: &[Event]) -> Option<Self> {
        let all: Vec<_> = events.iter().filter_map(|event| Some((event, event.state.as_ref()?))).collect();
        let mut in_order = all.clone();
        in_order.sort_by_cached_key(|(event, state)| {
            let is_followed = all
                .iter()
                .any(|(other, next)| other.at == event.at && other.id != event.id && next.follows(state));
            (state.stage(), event.at, !state.is_first, !is_followed, event.id.clone())
        });
        // A change and its undoing follow each other, so only what came before them can tell which was first.
        for index in 1..in_order.len() {
            let ((_, last), (event, state)) = (in_order[index - 1], in_order[index]);
            let mut rivals = in_order[index..]
                .iter()
                .take_while(|(other, its)| (other.at, its.stage()) == (event.at, state.stage()));
            let next = rivals.position(|(_, rival)| rival.is_first || rival.follows(last)).unwrap_or(0);
            in_order[index..=index + next].rotate_right(1);
        }
        let overdue = in_order.iter().rev().take_while(|(_, state)| state.status == "past_due");
        Some(Self {
            past_due_since: overdue.last().map(|(event, _)| event.at),
            state: in_order.last()?.1.clone(),
        })
    }

    /// `Some` while it is paid for, with the end if one is known.
    pub fn lasts(&self, stripe: &Stripe, now: Timestamp) -> Option<Option<Timestamp>> {
        let grace_ends =
            self.past_due_since.map(|since| since + TimeDelta::days(stripe.grace_days.0.cast_signed()));
        let until = [self.state.ends_at, grace_ends].into_iter().flatten().min();
        let is_paid = matches!(&*self.state.status, "active" | "trialing" | "past_due" | "canceled");
        (is_paid && until.is_none_or(|until| now < until)).then_some(until)
    }

    pub fn plans<'a>(&'a self, stripe: &'a Stripe) -> impl Iterator<Item = &'a Slug> {
        self.state.prices.iter().filter_map(|price| stripe.prices.get(price))
    }
}

/// Whom the latest of these events names. A subscription's own metadata wins over its Checkout.
pub fn user_of(events: &[Event]) -> Option<&UserId> {
    let naming = events.iter().filter(|event| event.user.is_some());
    naming.max_by_key(|event| (event.state.is_some(), event.at, &event.id))?.user.as_ref()
}
