//! Today at a glance.

use chrono::Datelike;
use leptos::prelude::*;
use spendgate_domain::{input::Count, limits::bound, money::Usd, wording};
use spendgate_store::{
    Result,
    admin::{page::Paging, spend::Activity},
    spans::Span,
};

use crate::{
    components::{
        alerts::{alert_list, failing_channels},
        checklist::checklist,
        fields::shown,
        layout::Content,
        records::{reason_words, users_table},
        spend::{Slice, chart, daily_budget, first_shown, named, totals},
        widgets::{Card, Gauge, Stat, link, ranking, tabs},
    },
    islands::Live,
    links,
    visit::Visit,
};

const RANKED: usize = 4;
const TOP_SPENDERS: u64 = 6;

pub async fn overview(visit: &Visit) -> Result<Content> {
    let (admin, today) = (&visit.admin, visit.zone().date(visit.now));
    let activity = admin.activity().await?;
    let days = admin.spend_by(Span::Day, first_shown(visit, Span::Day)).await?;
    let refusals = admin.refusal_summary(visit.zone().start_of(today)).await?;
    let (active_users, top_spenders) = (admin.active_users().await?, admin.top_spenders(TOP_SPENDERS).await?);
    let (checklist, failing) =
        (checklist(visit, activity.last_call_at.is_some()).await?, failing_channels(visit).await?);
    let (alerts, chart) =
        (alert_list(visit, &admin.alerts(&Paging::first(4)).await?.items, false), spend_chart(visit).await?);

    let warnings =
        (super::stripe::stripe_warnings(visit).await?, crate::components::watch::watch_banners(visit));

    // An app that names its features wants to know which one made the bill.
    let has_features = days.iter().any(|row| !row.feature.is_empty());
    let by_source = named(&days, |row| if has_features { feature_name(row) } else { row.model.clone() });
    let sources_today =
        totals(by_source.iter().filter(|slice| slice.starts >= Span::Day.start(visit.zone(), visit.now)));
    let sources_today =
        sources_today.into_iter().take(RANKED).map(|(name, usd)| (name, usd.nanos(), usd.pretty())).collect();
    let reasons = refusals
        .reasons
        .iter()
        .take(RANKED)
        .map(|reason| (reason_words(reason), reason.count, Count(reason.count).to_string()))
        .collect();
    let callers = format!(
        "from {} · {} refused",
        wording::counted(active_users, "user"),
        Count(activity.spend.today.refused)
    );
    let (paying_refused, top_spenders) =
        (refusals.paying_users, users_table(&top_spenders, "Nobody has spent anything today."));

    let body = view! {
        <div class="contents" data-live="notices">{failing}{warnings}{checklist}</div>
        <div class="stats" data-live="stats">
            {spent_today(visit, &activity)}
            {last_30_days(visit, &activity, &by_source)}
            <Stat label="Calls today" figure=Count(activity.spend.today.requests).to_string()><p class="hint">{callers}</p></Stat>
            <Stat label="Paying users refused" figure=Count(paying_refused).to_string() alarming={paying_refused > 0}>
                <p class="hint">
                    {if paying_refused > 0 { link(links::with(links::REFUSALS, &[("paid", "true")]), "See who and why") } else { "None today".into_any() }}
                </p>
            </Stat>
        </div>
        <div class="columns">
            <div class="contents" data-live="chart">{chart}</div>
            <section class="card" data-live="rankings">
                <h2>{if has_features { "Spend by feature today" } else { "Spend by model today" }}</h2>
                {ranking(sources_today, "Nothing has been spent today.")}
                <h2>"Why calls were refused"</h2>
                {ranking(reasons, "No call has been refused today.")}
            </section>
        </div>
        <div class="columns" data-live="top">
            <Card title="Top spenders today" aside=link(links::USERS, "All users")>{top_spenders}</Card>
            <Card title="Recent alerts" aside=link(links::ALERTS, "All alerts")>{alerts}</Card>
        </div>
    };
    Ok(Content::new("Overview", body)
        .noting(view! { <Live /> <span data-live="status">{status(visit, &activity)}</span> }))
}

fn status(visit: &Visit, activity: &Activity) -> String {
    let last_call = activity
        .last_call_at
        .map(|at| format!(" · last call {} ago", wording::span(at.seconds_until(visit.now).max(1))));
    let day_ends = wording::span(visit.now.seconds_until(activity.meter.day.ends_at));
    format!("{} · day ends in {day_ends} ({})", last_call.unwrap_or_default(), visit.zone())
}

fn spent_today(visit: &Visit, activity: &Activity) -> AnyView {
    let (today, budget) = (activity.spend.today, daily_budget(visit));
    let held = match activity.running_calls {
        0 => "No calls running".into(),
        running => {
            format!("{} held by {}", today.held_usd.pretty(), wording::counted(running, "running call"))
        }
    };
    let cut_off = budget.and_then(|(_, cut_off)| cut_off);
    let cut_off_text = cut_off.map(|usd| format!(" · unpaid plans stop at {}", usd.pretty()));
    let gauge = budget.map(|(limit, _)| {
        view! { <Gauge used=today.usd.nanos() held=today.held_usd.nanos() limit=limit.nanos() mark=cut_off.map(Usd::nanos) /> }
    });
    let of = budget.map_or("with no daily budget".into(), |(limit, _)| format!("of {}", limit.pretty()));
    view! { <Stat label="Spent today" figure=today.usd.pretty() of>{gauge}<p class="hint">{held}{cut_off_text}</p></Stat> }.into_any()
}

fn last_30_days(visit: &Visit, activity: &Activity, slices: &[Slice]) -> AnyView {
    let (today, spend, budget) = (visit.zone().date(visit.now), activity.spend, &visit.config.budget);
    let days_after_today = u64::from(u32::from(today.num_days_in_month()) - today.day());
    let before_today = spend.month.usd - spend.today.usd;

    // The pace is the average of the last week's whole days, or today's if there are none.
    let (day, midnight) = (Span::Day.milliseconds(), Span::Day.start(visit.zone(), visit.now));
    let first = slices.iter().map(|slice| slice.starts).min().unwrap_or(midnight).max(midnight - 7 * day);
    let recent: Usd =
        slices.iter().filter(|slice| (first..midnight).contains(&slice.starts)).map(|slice| slice.usd).sum();
    let pace = match (midnight - first) / day {
        ..=0 => spend.today.usd,
        whole_days => recent.scaled(1, whole_days.cast_unsigned()),
    };
    let at_daily = |daily: Usd| before_today + daily.max(spend.today.usd) + daily.scaled(days_after_today, 1);
    let ceilings = [
        bound(budget.usd_per_day).map(at_daily),
        bound(budget.usd_per_month).map(|limit| limit.max(spend.month.usd)),
    ];
    let at_most = ceilings.into_iter().flatten().min();
    let forecast = at_most.map_or(at_daily(pace), |most| most.min(at_daily(pace)));
    let ceiling = at_most.map_or("with no ceiling".into(), |most| format!("{} at most", roughly(most)));
    let text = format!("This month: about {} at this pace, {ceiling}", roughly(forecast));
    let total: Usd = slices.iter().map(|slice| slice.usd).sum();
    view! { <Stat label="Last 30 days" figure=total.pretty()><p class="hint">{text}</p></Stat> }.into_any()
}

/// Large amounts in whole dollars, rounded up.
fn roughly(amount: Usd) -> String {
    if amount < Usd::from_cents(1000) {
        amount.pretty()
    } else {
        format!("${}", Count(amount.nanos().div_ceil(1_000_000_000)))
    }
}

fn feature_name(row: &spendgate_store::admin::spend::SpendSlice) -> String {
    if row.feature.is_empty() { "No feature".into() } else { row.feature.clone() }
}

async fn spend_chart(visit: &Visit) -> Result<AnyView> {
    let (by, per) = (shown(visit.asker.query("by")), shown(visit.asker.query("per")));
    let span = per.parse().unwrap_or(Span::Day);
    let rows = visit.admin.spend_by(span, first_shown(visit, span)).await?;
    let slices = named(&rows, |row| match &*by {
        "model" => row.model.clone(),
        "feature" => feature_name(row),
        _ => visit.plan_title(&row.plan),
    });
    let limits =
        daily_budget(visit).filter(|_| span == Span::Day).map(|(limit, _)| ("Daily budget".into(), limit));
    let chart = chart(visit, span, &slices, limits.into_iter().collect());

    let tab = |label, each_by: &str, each_per: &str| {
        (
            label,
            links::with(links::OVERVIEW, &[("by", each_by), ("per", each_per)]),
            (each_by, each_per) == (&*by, &*per),
        )
    };
    let mut splits = vec![tab("By plan", "", &per), tab("By model", "model", &per)];
    splits.extend((!visit.config.features.is_empty()).then(|| tab("By feature", "feature", &per)));
    let splits = tabs("Split the chart", splits);
    let spans = tabs("Time span", vec![tab("30 days", &by, ""), tab("24 hours", &by, "hour")]);
    let (aside, legend, chart) = (
        view! { <div class="chart-controls">{splits}{spans}</div> }.into_any(),
        chart.legend(),
        chart.view(),
    );
    Ok(view! { <Card title=if span == Span::Day { "Daily spend" } else { "Hourly spend" } aside>{legend}{chart}</Card> }.into_any())
}
