//! The operator's own wording.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Voices;
use crate::{
    config::{Config, Document},
    input::{Invalid, ensure, ensure_line},
};

/// Each message that can be reworded, with its variables.
pub const REWORDABLE: &[(&str, &[&str])] = &[
    ("meter-requests", &["left", "limit", "when"]),
    ("meter-feature", &["left", "limit", "feature", "when"]),
    ("meter-tokens", &["left", "limit", "when"]),
    ("meter-allowance", &["left", "when"]),
    ("meter-unlimited", &[]),
    ("meter-resets", &["time"]),
    ("meter-upgrade", &["plan"]),
    ("meter-title", &[]),
    ("quota-used-up", &["amount", "when", "wait"]),
    ("quota-too-big", &["amount", "when", "wait"]),
    ("upgrade-pitch", &["plan", "gives"]),
    ("not-included", &[]),
    ("feature-not-included", &[]),
    ("feature-paused", &[]),
    ("too-fast", &["wait"]),
    ("too-many-running", &["limit"]),
    ("too-many-waiting", &[]),
    ("usage-pending", &[]),
    ("input-too-long", &["excess", "length", "limit"]),
    ("paused", &[]),
    ("paused-free", &[]),
    ("budget-exhausted", &["when", "wait"]),
    ("budget-free-cutoff", &["when", "wait"]),
    ("signed-out", &[]),
    ("sign-in-expired", &[]),
    ("link-expired", &[]),
    ("visitor-unverified", &[]),
    ("blocked", &[]),
    ("model-not-allowed", &["model"]),
    ("model-suspended", &["model"]),
    ("unavailable", &[]),
    ("provider-unreachable", &[]),
    ("provider-timed-out", &[]),
    ("provider-refused", &[]),
    ("provider-redirected", &[]),
    ("provider-broke-off", &[]),
    ("provider-unreadable", &[]),
];

/// Texts by language, then by message id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Messages(BTreeMap<String, BTreeMap<String, String>>);

impl Messages {
    pub fn of(&self, language: &str) -> impl Iterator<Item = (&String, &String)> {
        self.0.get(language).into_iter().flatten()
    }
}

impl Document for Messages {
    const KIND: &str = "messages";

    fn complete(&mut self, _id: &str, config: &Config) -> Result<(), Invalid> {
        let Voices { all, .. } = &config.voices;
        for (language, texts) in &mut self.0 {
            let known: Vec<_> = all.iter().map(|voice| voice.language).collect();
            ensure(
                known.contains(&language.as_str()),
                language,
                format!("must be one of: {}", known.join(", ")),
            )?;
            for (id, text) in texts.iter_mut() {
                let field = format!("{language}.{id}");
                let listed = REWORDABLE.iter().find(|(each, _)| each == id);
                let (_, variables) = listed.ok_or_else(|| Invalid::new(&field, "is not a message's id"))?;
                *text = text.split_whitespace().collect::<Vec<_>>().join(" ");
                ensure_line(&field, text, 1000)?;
                *text =
                    tidy(text, variables).ok_or_else(|| Invalid::new(field, braces_problem(variables)))?;
            }
            texts.retain(|_, text| !text.is_empty());
        }
        self.0.retain(|_, texts| !texts.is_empty());
        Ok(())
    }
}

/// Braces may hold only the message's own variables, so that no text can fail when a user is waiting for it.
fn tidy(text: &str, variables: &[&str]) -> Option<String> {
    let mut pieces = text.split('{');
    let mut tidied = pieces.next().filter(|plain| !plain.contains('}'))?.to_owned();
    for piece in pieces {
        let (inside, plain) = piece.split_once('}').filter(|(_, plain)| !plain.contains('}'))?;
        let typed = inside.trim().trim_start_matches('$');
        let name = variables.iter().find(|name| name.eq_ignore_ascii_case(typed))?;
        tidied += &format!("{{ ${name} }}{plain}");
    }
    Some(tidied)
}

fn braces_problem(variables: &[&str]) -> String {
    let known: Vec<_> = variables.iter().map(|name| format!("{{ ${name} }}")).collect();
    match known.is_empty() {
        true => "has no variables, so it cannot have braces".into(),
        false => format!("can have only these in braces: {}", known.join(", ")),
    }
}
