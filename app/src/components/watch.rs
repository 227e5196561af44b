//! What watch-only plans have let through.

use leptos::prelude::*;
use spendgate_domain::{input::Count, wording::counted};
use spendgate_store::{Result, admin::watch::Waived};

use super::{
    records::{reason_words, user_link},
    widgets::{Card, cells, table},
};
use crate::{links, visit::Visit};

pub fn watch_banners(visit: &Visit) -> AnyView {
    let watched = visit.config.plans.iter().filter(|(_, plan)| plan.watch_only);
    let banners = watched.map(|(id, plan)| {
        let text = format!("{} is watch-only, so its rates and quotas refuse nobody. ", plan.title);
        view! { <p class="banner warning">{text}<a href=links::to(links::PLAN, id.as_str())>"See who would have been refused"</a></p> }
    });
    banners.collect_view().into_any()
}

pub async fn watch_report(visit: &Visit, plan: &str) -> Result<AnyView> {
    let report = visit.admin.watch_report(plan).await?;
    let row = |each: &Waived| {
        cells![user_link(&each.user, None), reason_words(&each.reason), Count(each.reason.count).to_string()]
    };
    let list = table(
        [("User", "main"), ("Why", "wrap"), ("Calls", "number")],
        report.items.iter().take(10).map(row),
        "Nobody, so far.",
    );
    let intro = format!(
        "{} by {} in the last 7 days.",
        counted(report.calls.0, "call"),
        counted(report.users.0, "user")
    );
    Ok(view! { <Card title="Who would have been refused" intro>{list}</Card> }.into_any())
}
