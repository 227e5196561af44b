//! One module for each page, with the server functions that its forms post to.

mod budget;
mod calls;
mod connect;
mod model;
mod models;
mod overview;
mod plan;
mod plans;
mod provider;
mod settings;
mod sign_in;
mod user;
mod users;

use leptos::prelude::*;
use leptos_router::{
    SsrMode, StaticSegment, WildcardSegment,
    components::{FlatRoutes, Route, Router},
};
pub use models::LoadCatalogue;
pub use sign_in::SignOut;
use spendgate_store::Error;

use crate::{
    components::layout::Section,
    links,
    visit::{failure_page, page},
};

/// Routes are rendered whole before anything is sent, so that a page can still set its status or redirect.
macro_rules! routes {
    ($($path:expr => $view:expr,)+) => {
        view! {
            <Router>
                <FlatRoutes fallback=not_found>
                    $(<Route path=segments($path) view=$view ssr=SsrMode::Async />)+
                    <Route path=(StaticSegment("admin"), WildcardSegment("rest")) view=not_found ssr=SsrMode::Async />
                </FlatRoutes>
            </Router>
        }
    };
}

#[component]
pub fn Pages() -> impl IntoView {
    routes! {
        links::OVERVIEW => page(Section::Overview, |visit| Box::pin(overview::overview(visit))),
        links::USERS => page(Section::Users, |visit| Box::pin(users::users(visit))),
        links::USER => page(Section::Users, |visit| Box::pin(user::user(visit))),
        links::PLANS => page(Section::Plans, |visit| Box::pin(plans::plans(visit))),
        links::PLAN => page(Section::Plans, |visit| Box::pin(plan::plan(visit))),
        links::BUDGET => page(Section::Budget, |visit| Box::pin(budget::budget(visit))),
        links::CALLS => page(Section::Calls, |visit| Box::pin(calls::calls(visit))),
        links::REFUSALS => page(Section::Calls, |visit| Box::pin(calls::refusals(visit))),
        links::MODELS => page(Section::Models, |visit| Box::pin(models::models(visit))),
        links::MODEL => page(Section::Models, |visit| Box::pin(model::model(visit))),
        links::PROVIDER => page(Section::Models, |visit| Box::pin(provider::provider(visit))),
        links::CONNECT => page(Section::Connect, |visit| Box::pin(connect::connect(visit))),
        links::SETTINGS => page(Section::Settings, |visit| Box::pin(settings::settings(visit))),
        links::SIGN_IN => sign_in::SignInPage,
        links::SETUP => sign_in::SetupPage,
    }
}

fn not_found() -> AnyView {
    failure_page(&Error::NotFound("this page".into()))
}

fn segments(path: &'static str) -> (StaticSegment<&'static str>, StaticSegment<&'static str>) {
    (StaticSegment("admin"), StaticSegment(path.trim_start_matches(links::OVERVIEW).trim_start_matches('/')))
}
