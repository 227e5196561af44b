//! The kill switch, which is on every page and needs no JavaScript.

use leptos::{prelude::*, server_fn::ServerFn};
use spendgate_domain::config::SwitchState;

use spendgate_store::operators::Role;

use super::{
    fields::{Hidden, Text},
    widgets::Dialog,
};
use crate::{
    action::{Done, Fields, act},
    islands::Outcome,
    visit::Visit,
};

#[server(prefix = "/admin/fn", endpoint = "set-switch")]
async fn set_switch(#[server(flatten)] form: Fields) -> Result<Outcome, ServerFnError> {
    act(|admin| async move {
        admin
            .set_switch(serde_json::json!({"state": form.get("state"), "reason": form.get("reason")}))
            .await?;
        Ok(Done::quietly())
    })
    .await
}

/// The button that chooses a state, its label once chosen, and what choosing it does.
fn words(state: SwitchState) -> (&'static str, &'static str, &'static str) {
    match state {
        SwitchState::Open => (
            "Open to all",
            "Open to all",
            "Every plan can make calls again, within its limits and the budget.",
        ),
        SwitchState::PaidOnly => (
            "Paid plans only",
            "Paid plans only",
            "Users on unpaid plans are refused from their next call. Paying users carry on.",
        ),
        SwitchState::Paused => (
            "Pause all AI",
            "Paused",
            "Every new call is refused until you reopen. Calls that are running will finish.",
        ),
    }
}

pub fn switch_control(visit: &Visit) -> AnyView {
    let current = visit.config.switch.state;
    let segment = |&state: &SwitchState| {
        let (choose, chosen, _) = words(state);
        view! {
            <button type="button" class=state.as_str() disabled={visit.role == Role::Viewer} aria-pressed=(state == current).to_string() popovertarget=(state != current).then(|| format!("switch-{state}"))>
                {if state == current { chosen } else { choose }}
            </button>
        }
    };
    let dialog = |&state: &SwitchState| {
        let (choose, _, effect) = words(state);
        view! {
            <Dialog id=format!("switch-{state}") title=format!("{choose}?") action=SetSwitch::PATH confirm=choose danger={state == SwitchState::Paused}>
                <p>{effect}</p>
                <Hidden name="state" value=state.as_str() />
                <Text name="reason" label="Reason" hint="Optional. Other operators see it; your users do not." />
            </Dialog>
        }
    };
    view! {
        <div class="switch" role="group" aria-label="Kill switch" data-live="switch">{SwitchState::ALL.iter().map(segment).collect_view()}</div>
        {SwitchState::ALL.iter().map(dialog).collect_view()}
    }
    .into_any()
}

pub fn switch_banner(visit: &Visit) -> AnyView {
    let switch = &visit.config.switch;
    let headline = match switch.state {
        SwitchState::Open => None,
        SwitchState::PaidOnly => Some(("banner warning", "AI is paused for unpaid plans.")),
        SwitchState::Paused => Some(("banner bad", "All AI is paused.")),
    };
    let banner = headline.map(|(class, headline)| {
        let who = switch.changed_by.as_deref().unwrap_or_default();
        let when = switch.changed_at.map(|at| visit.time(at)).unwrap_or_default();
        let why = if switch.reason.is_empty() { ".".into() } else { format!(": {}", switch.reason) };
        view! { <p class=class><strong>{headline}</strong>{format!(" Set by {who} at {when}{why}")}</p> }
    });
    view! { <div class="contents" data-live="switch-banner">{banner}</div> }.into_any()
}
