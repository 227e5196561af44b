//! What every server function shares: the guard, the posted fields, and the answer.

use std::collections::BTreeMap;

use http::StatusCode;
use leptos::prelude::{AnyView, RenderHtml, ServerFnError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use spendgate_domain::input::Invalid;
use spendgate_store::{
    Error, Result,
    admin::{Admin, documents::Edit},
    operators::Role,
};

use crate::{
    flash::Flash,
    guard::{Asker, redirect, set_status},
    islands::Outcome,
};

/// A form's fields. A name is the dotted path of the value in the admin API's JSON, as errors name it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Fields(BTreeMap<String, String>);

/// A form may hold a password or a key.
impl std::fmt::Debug for Fields {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Fields {
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn given(&self, name: &str) -> Option<&str> {
        Some(self.get(name).trim()).filter(|value| !value.is_empty())
    }

    pub fn parsed<T: std::str::FromStr<Err: ToString>>(&self, name: &str) -> Result<T, Invalid> {
        self.get(name).parse().map_err(|problem: T::Err| Invalid::new(name, problem.to_string()))
    }

    /// The values of the ticked boxes `name.0`, `name.1` and so on.
    pub fn ticked(&self, name: &str) -> Vec<&str> {
        let index = |field: &str| field.strip_prefix(name)?.strip_prefix('.')?.parse::<usize>().ok();
        let in_order: BTreeMap<_, _> =
            self.0.iter().filter_map(|(field, value)| Some((index(field)?, &**value))).collect();
        in_order.into_values().collect()
    }

    /// A merge patch of these fields, and of any inside them. A blank removes a value; it never becomes 0.
    pub fn patch(&self, names: &[&str]) -> Value {
        let mut patch = json!({});
        for field in self.0.keys() {
            let value = self.given(field).into();
            match field.split_once('.') {
                None if names.contains(&field.as_str()) => patch[field] = value,
                Some((outer, inner)) if names.contains(&outer) && !patch[outer].is_string() => {
                    patch[outer][inner] = value
                }
                _ => {}
            }
        }
        patch
    }

    /// Editors carry the revision that they were opened at, and forms for something new carry none.
    pub fn edit(&self) -> Edit {
        self.parsed("revision").map_or(Edit::Create, Edit::MergeInto)
    }
}

/// Where to go after a change, and what to say there.
pub struct Done {
    /// `None` is the page that the form was on.
    to: Option<String>,
    flash: Option<Flash>,
}

impl Done {
    pub fn saying(notice: impl Into<String>) -> Self {
        Self { to: None, flash: Some(Flash::Notice(notice.into())) }
    }

    pub fn revealing(label: &str, secret: String) -> Self {
        Self { to: None, flash: Some(Flash::Secret(label.into(), secret)) }
    }

    pub fn quietly() -> Self {
        Self { to: None, flash: None }
    }

    pub fn at(self, page: impl Into<String>) -> Self {
        Self { to: Some(page.into()), ..self }
    }
}

/// Runs a change for a signed-in admin.
pub async fn act<F: Future<Output = Result<Done>>>(
    change: impl FnOnce(Admin) -> F,
) -> Result<Outcome, ServerFnError> {
    let asker = Asker::current()?;
    Ok(match guard(&asker, Role::Admin).await {
        Ok(admin) => answer(&asker, change(admin).await),
        Err(turned_away) => turned_away,
    })
}

/// Runs a change to the operator's own sign-in, which a viewer may make too. It gets no admin operations.
pub async fn act_on_own_account<F: Future<Output = Result<Done>>>(
    change: impl FnOnce(Asker, String) -> F,
) -> Result<Outcome, ServerFnError> {
    let asker = Asker::current()?;
    Ok(match guard(&asker, Role::Viewer).await {
        Ok(admin) => answer(&asker, change(Asker::current()?, admin.actor().into()).await),
        Err(turned_away) => turned_away,
    })
}

/// Draws part of a page for the `Preview` island. `draw` must only read.
pub async fn fragment<F: Future<Output = Result<AnyView>>>(
    draw: impl FnOnce(Admin) -> F,
) -> Result<Outcome, ServerFnError> {
    let asker = Asker::current()?;
    Ok(match guard(&asker, Role::Viewer).await {
        Ok(admin) => draw(admin).await.map_or_else(
            |error| answer(&asker, Err(error)),
            |view| Outcome::Fragment { html: view.to_html() },
        ),
        Err(turned_away) => turned_away,
    })
}

async fn guard(asker: &Asker, needed: Role) -> Result<Admin, Outcome> {
    if !asker.is_same_origin() {
        return Err(turn_away(StatusCode::FORBIDDEN, "this form was sent from another site"));
    }
    match asker.operator().await.map_err(|error| answer(asker, Err(error)))? {
        Some((admin, role)) if role == Role::Admin || needed == Role::Viewer => Ok(admin),
        Some(_) => Err(turn_away(StatusCode::FORBIDDEN, "a viewer cannot change this")),
        None => Err(turn_away(
            StatusCode::UNAUTHORIZED,
            "you are signed out; sign in from another tab, then try again",
        )),
    }
}

/// Runs one of the few steps that come before signing in. It gets no admin operations.
pub async fn act_signed_out<F: Future<Output = Result<Done>>>(
    step: impl FnOnce(Asker) -> F,
) -> Result<Outcome, ServerFnError> {
    let asker = Asker::current()?;
    if !asker.is_same_origin() {
        return Ok(turn_away(StatusCode::FORBIDDEN, "this form was sent from another site"));
    }
    Ok(answer(&asker, step(Asker::current()?).await))
}

fn turn_away(status: StatusCode, problem: &str) -> Outcome {
    set_status(status);
    Outcome::Rejected { field: None, problem: sentence(problem) }
}

fn answer(asker: &Asker, result: Result<Done>) -> Outcome {
    let (page, flash, outcome) = match result {
        Ok(Done { to, flash }) => {
            let page = to.unwrap_or_else(|| asker.referring_page());
            (page.clone(), flash, Outcome::Done { go_to: page })
        }
        Err(error) => {
            let whole = explain(&error);
            let (field, problem) = match error {
                Error::Invalid(Invalid { field, problem }) => (Some(field), sentence(&problem)),
                _ => (None, whole.clone()),
            };
            (
                asker.referring_page(),
                asker.wants_html().then_some(Flash::Problem(whole)),
                Outcome::Rejected { field, problem },
            )
        }
    };
    if let Some(flash) = flash {
        flash.leave_for(&page, asker);
    }
    if asker.wants_html() {
        redirect(&page);
    }
    outcome
}

/// An error in words for the operator. The details of an unexpected one go to the log.
pub fn explain(error: &Error) -> String {
    match error {
        Error::Invalid(Invalid { field, problem }) => {
            sentence(&format!("{}: {problem}", field.replace(['_', '.'], " ")))
        }
        Error::NotFound(_) | Error::Conflict(_) => sentence(&error.to_string()),
        _ => {
            tracing::error!("a dashboard request failed: {error}");
            "The database could not be used. The server's log says why.".into()
        }
    }
}

fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}
