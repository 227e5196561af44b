//! Loading a page for a signed-in operator.

use http::StatusCode;
use leptos::prelude::*;
use spendgate_domain::{
    config::Config,
    input::Count,
    period::{Timestamp, Zone},
};
use spendgate_store::{
    Error, Result,
    admin::{Admin, page::Paging},
    operators::Role,
};

use crate::{
    action::explain,
    components::layout::{Content, Section, bare_page, signed_in_page},
    guard::{Asker, redirect, set_status},
    links,
};

const ROWS_A_PAGE: u64 = 50;

/// What a page is drawn from.
pub struct Visit {
    pub admin: Admin,
    pub role: Role,
    pub asker: Asker,
    pub config: Config,
    pub now: Timestamp,
}

impl Visit {
    pub fn zone(&self) -> Zone {
        self.config.settings.timezone
    }

    pub fn paging(&self) -> Paging {
        Paging { cursor: self.asker.query("cursor"), limit: Some(Count(ROWS_A_PAGE)) }
    }

    /// In the configured zone, with the date left out for today.
    pub fn time(&self, at: Timestamp) -> String {
        let format =
            if self.zone().date(at) == self.zone().date(self.now) { "%H:%M:%S" } else { "%-d %b, %H:%M" };
        self.zone().local(at).format(format).to_string()
    }

    pub fn date(&self, at: Timestamp) -> String {
        self.zone().local(at).format("%-d %b %Y").to_string()
    }

    /// Calls keep the id of a plan that has since been deleted.
    pub fn plan_title(&self, id: &str) -> String {
        self.config.plans.get(id).map_or(id, |plan| &plan.title).into()
    }

    pub fn plan_choices(&self) -> Vec<(String, String)> {
        self.config.plans.iter().map(|(id, plan)| (id.to_string(), plan.title.clone())).collect()
    }
}

/// A page's drawing, once its data has been read.
pub type Drawing<'a> = std::pin::Pin<Box<dyn Future<Output = Result<Content>> + Send + 'a>>;

/// A route's view: checks the sign-in, draws the page and puts it in the frame.
pub fn page(
    section: Section,
    draw: fn(&Visit) -> Drawing<'_>,
) -> impl Fn() -> AnyView + Send + Sync + 'static {
    move || {
        Suspend::new(async move { load(section, draw).await.unwrap_or_else(|error| failure_page(&error)) })
            .into_any()
    }
}

async fn load(section: Section, draw: fn(&Visit) -> Drawing<'_>) -> Result<AnyView> {
    let asker = Asker::current()?;
    let Some((admin, role)) = asker.operator().await? else {
        redirect(&links::with(links::SIGN_IN, &[("next", asker.path_and_query())]));
        return Ok(().into_any());
    };
    admin.catch_up().await;
    let visit = Visit { config: admin.config().await?, now: admin.now(), admin, role, asker };
    let content = draw(&visit).await.unwrap_or_else(|error| failure(&error));
    Ok(signed_in_page(&visit, section, content))
}

pub fn failure_page(error: &Error) -> AnyView {
    bare_page(None, failure(error))
}

fn failure(error: &Error) -> Content {
    let (status, title) = match error {
        Error::NotFound(_) => (StatusCode::NOT_FOUND, "Not found"),
        Error::Invalid(_) | Error::Conflict(_) => (StatusCode::BAD_REQUEST, "That address is not right"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "Something went wrong"),
    };
    set_status(status);
    Content::new(
        title,
        view! { <p>{explain(error)} " " <a href=links::OVERVIEW>"Go to the overview"</a></p> },
    )
}
