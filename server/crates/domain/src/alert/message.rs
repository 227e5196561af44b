//! An alert in words: what happened, the figures, who drove it, and what still works.

use serde_json::Value;

use super::AlertKind;
use crate::{
    input::Count,
    money::Usd,
    period::{Timestamp, Zone},
    wording::counted,
};

pub struct Message {
    /// Never holds a user's text, so it is safe as an e-mail's subject.
    pub title: String,
    /// Plain text, which may hold a user's.
    pub body: String,
    /// The dashboard's page for acting on it.
    pub path: String,
}

impl Message {
    pub fn new(kind: AlertKind, data: &Value, zone: Zone) -> Self {
        let text = |field: &str| data[field].as_str().unwrap_or_default();
        let usd = |field: &str| text(field).parse::<Usd>().unwrap_or_default().pretty();
        let count = |field: &str| data[field].as_u64().unwrap_or(0);
        let time = |field: &str| {
            text(field)
                .parse::<Timestamp>()
                .map(|at| zone.local(at).format("%H:%M %Z on %-d %b").to_string())
                .unwrap_or_default()
        };
        let whose = if text("period") == "month" { "this month's" } else { "today's" };
        let spent = match data["limit_tokens"].as_u64() {
            Some(limit) => format!("{} of {} tokens are used.", Count(count("tokens")), Count(limit)),
            None => format!("{} of {} is spent.", usd("usd"), usd("limit_usd")),
        };
        let (percent, user) = (count("percent"), text("user"));
        let user_page = format!(
            "/admin/user?id={}",
            url::form_urlencoded::byte_serialize(user.as_bytes()).collect::<String>()
        );

        let (body, path) = match kind {
            AlertKind::Threshold if percent == 100 => {
                (format!("{spent} New calls are refused until {}.", time("resets_at")), "/admin/budget")
            }
            AlertKind::Threshold => (
                format!("{spent} Calls go on until the budget, or its cut-off for unpaid plans, is reached."),
                "/admin/budget",
            ),
            AlertKind::FreeCutoff | AlertKind::Exhausted if data["outsized"] == true => (
                format!(
                    "{spent} One call was refused because it alone could have passed the limit. Smaller ones go on."
                ),
                "/admin/budget",
            ),
            AlertKind::FreeCutoff => (
                format!(
                    "{spent} Unpaid plans stop at {percent}%, until {}. Paying users are still served.",
                    time("resets_at")
                ),
                "/admin/budget",
            ),
            AlertKind::Exhausted => (
                format!(
                    "{spent} Calls that could pass it are refused, paying users' too, until {} or until you raise it. Smaller ones still fit.",
                    time("resets_at")
                ),
                "/admin/budget",
            ),
            AlertKind::Forecast => (
                format!(
                    "{spent} At today's pace it runs out at {}. Calls go on until then.",
                    time("runs_out_at")
                ),
                "/admin/budget",
            ),
            AlertKind::Switch => {
                let effect = match text("state") {
                    "paused" => "paused all AI. Every new call is refused; running ones finish.",
                    "paid_only" => "paused unpaid plans. Paying users are still served.",
                    _ => "opened AI to all plans.",
                };
                let reason = if text("reason").is_empty() {
                    String::new()
                } else {
                    format!(" Reason: {}", text("reason"))
                };
                (format!("{} {effect}{reason}", text("changed_by")), "/admin")
            }
            AlertKind::LargeShare => (
                format!(
                    "The user “{user}” has spent {} of today's {}, which is {percent}%. Their quotas still apply, and nobody is refused because of this.",
                    usd("usd"),
                    usd("total_usd")
                ),
                &*user_page,
            ),
            AlertKind::SignupWave => (
                format!(
                    "{} made a first call since {}. Each has a quota of their own; the cut-off still keeps budget for paying users.",
                    counted(count("users"), "new user"),
                    time("since")
                ),
                "/admin/users",
            ),
            AlertKind::PayingRefused => (
                format!(
                    "{} hit a quota, the budget or the kill switch since {}. Those within their limits are still served unless the budget or the switch says otherwise.",
                    counted(count("users").max(1), "paying user"),
                    time("since")
                ),
                "/admin/refusals?paid=true",
            ),
            AlertKind::ProviderRefused => (
                format!(
                    "{} is refusing calls because of your key, your credit or its own hard limit. Its models fail, at no charge to users' quotas, until that is fixed in its console. Other providers still work.",
                    text("provider")
                ),
                "/admin/models",
            ),
            AlertKind::OverHold => {
                let effect = if data["suspended"] == true {
                    "That model is suspended for that user until you lift it; everything else works."
                } else {
                    "It was charged in full, and calls go on."
                };
                (
                    format!(
                        "A call by “{user}” to {} cost {}, but only {} was held. {effect}",
                        text("model"),
                        usd("usd"),
                        usd("held_usd")
                    ),
                    &*user_page,
                )
            }
            AlertKind::UnknownPlan => (
                format!(
                    "There is no plan called “{}”, so those calls get the plan {}. A paying user may be on the wrong limits.",
                    text("plan"),
                    text("default_plan")
                ),
                "/admin/plans",
            ),
            AlertKind::Test => ("Spendgate can reach this channel.".into(), "/admin/alerts"),
        };
        let title = match kind {
            AlertKind::Threshold => format!("{percent}% of {whose} budget is spent"),
            AlertKind::Exhausted if text("period") == "month" => "This month's budget is exhausted".into(),
            AlertKind::Exhausted => "Today's budget is exhausted".into(),
            _ => kind.title().into(),
        };
        let drivers =
            [("top_user", "user"), ("top_model", "model")].map(|(field, noun)| match data[field].as_str() {
                Some(name) => {
                    format!(" The top {noun} today is “{name}”, at {}.", usd(&format!("{field}_usd")))
                }
                None => String::new(),
            });
        Self { title, body: body + &drivers.concat(), path: path.into() }
    }
}
