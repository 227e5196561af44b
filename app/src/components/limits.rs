//! The fields for a set of limits, for a plan or for one user's overrides.

use leptos::prelude::*;
use spendgate_domain::limits::Limits;

use super::fields::{Text, shown};

/// Each limit's field, label, value, and what applies when nobody sets it.
fn described(limits: &Limits) -> [(&'static str, &'static str, String, &'static str); 12] {
    const NONE: &str = "No limit";
    [
        ("requests_per_day", "Requests a day", shown(limits.requests_per_day), NONE),
        ("tokens_per_day", "Tokens a day", shown(limits.tokens_per_day), NONE),
        ("usd_per_day", "Dollars a day", shown(limits.usd_per_day), NONE),
        ("requests_per_month", "Requests a month", shown(limits.requests_per_month), NONE),
        ("tokens_per_month", "Tokens a month", shown(limits.tokens_per_month), NONE),
        ("usd_per_month", "Dollars a month", shown(limits.usd_per_month), NONE),
        ("requests_per_minute", "Requests a minute", shown(limits.requests_per_minute), NONE),
        ("concurrency", "Calls at once", shown(limits.concurrency), NONE),
        ("max_input_chars", "Input characters", shown(limits.max_input_chars), NONE),
        ("max_output_tokens", "Output tokens", shown(limits.max_output_tokens), "4,096"),
        ("min_output_tokens", "Lowest output cap", shown(limits.min_output_tokens), "1,024"),
        ("max_calls_per_action", "Calls in one action", shown(limits.max_calls_per_action), "10"),
    ]
}

/// A blank field shows what it inherits.
pub fn limit_fields(limits: &Limits, inherited: &Limits) -> AnyView {
    let fields = described(limits).into_iter().zip(described(inherited));
    let fields = fields.map(|((name, label, value, otherwise), (_, _, inherited, _))| {
        let placeholder = if inherited.is_empty() { otherwise.into() } else { inherited };
        view! { <Text name=format!("limits.{name}") label value placeholder /> }
    });
    view! {
        <div class="fields three">{fields.collect_view()}</div>
        <p class="hint">"When a token or dollar quota is nearly spent, answers are shortened to fit, down to the lowest output cap."</p>
    }
    .into_any()
}

/// A limit's name, in the words of its field.
pub fn limit_label(name: &str) -> Option<&'static str> {
    described(&Limits::default()).into_iter().find(|(each, ..)| *each == name).map(|(_, label, ..)| label)
}
