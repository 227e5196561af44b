//! Whom a JWT names, once its signature has been checked.

use serde_json::Value;

use crate::{
    config::{Config, Issuer, Login, TokenScope, Visitors},
    period::Timestamp,
    user::{Claims, UserId},
};

/// An issuer's clock may be a little ahead of ours.
const EARLY_BY_MS: i64 = 60_000;

/// What a user's own token grants.
#[derive(Clone, Debug)]
pub struct Pass {
    pub user: UserId,
    pub claims: Claims,
    pub scope: TokenScope,
    pub expires_at: Timestamp,
}

/// Why a token is not accepted. The words are for operators; a caller is told only to sign in.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("it expired at {0}")]
    Expired(Timestamp),
    #[error("the issuer's keys could not be fetched: {0}")]
    KeysUnavailable(String),
    #[error("{0}")]
    Other(String),
}

impl<Text: AsRef<str> + ?Sized> From<&Text> for Flaw {
    fn from(text: &Text) -> Self {
        Self::Other(text.as_ref().into())
    }
}

impl Issuer {
    pub fn is_named_by(&self, payload: &Value) -> bool {
        payload["iss"].as_str().is_some_and(|iss| same_but_for_a_slash(iss, &self.issuer))
    }

    pub fn read(&self, payload: &Value, config: &Config, now: Timestamp) -> Result<Pass, Flaw> {
        let time = |name: &str| payload[name].as_f64().map(|seconds| Timestamp((seconds * 1000.0) as i64));
        let expires_at = time("exp").ok_or("it has no exp")?;
        if expires_at <= now {
            return Err(Flaw::Expired(expires_at));
        }
        if let Some(start) = time("nbf").filter(|start| start.0 > now.0 + EARLY_BY_MS) {
            return Err(Flaw::Other(format!("it is not valid until {start}")));
        }
        if let Some(reason) = self.why_no_user(payload) {
            return Err(reason.into());
        }
        self.check_audience(payload)?;

        let sub = payload["sub"]
            .as_str()
            .filter(|sub| !sub.is_empty())
            .ok_or("it has no sub, so it names no user")?;
        let mut prefixes =
            config.issuers.values().filter_map(|each| each.user_prefix.as_deref()).chain([Visitors::PREFIX]);
        if self.user_prefix.is_none()
            && prefixes.any(|prefix| sub.starts_with(prefix) && !could_begin_an_ordinary_sub(prefix))
        {
            return Err("its sub begins with another issuer's user_prefix".into());
        }
        let user = format!("{}{sub}", self.prefix())
            .parse()
            .map_err(|problem| Flaw::Other(format!("its sub {problem}")))?;
        let as_of = Some(time("iat").unwrap_or_default().min(now));
        Ok(Pass {
            user,
            claims: Claims { plan: self.plan(payload), as_of, ..Claims::default() },
            scope: self.scope,
            expires_at,
        })
    }

    /// These are checked with or without a preset, since each such token would be a fresh allowance.
    fn why_no_user(&self, payload: &Value) -> Option<&'static str> {
        let role = payload["role"].as_str();
        [
            (role == Some("anon"), "it is Supabase's public anon key, which names no user"),
            (role == Some("service_role"), "it is Supabase's service key, which names no user"),
            (payload["is_anonymous"] == true, "it is an anonymous sign-in"),
            (payload["firebase"]["sign_in_provider"] == "anonymous", "it is an anonymous sign-in"),
            (payload["sts"] == "pending", "its sign-in is not yet complete"),
            (
                payload["sub"].as_str().is_some_and(|sub| sub.ends_with("@clients")),
                "it names a machine, not a user",
            ),
        ]
        .into_iter()
        .find_map(|(applies, reason)| applies.then_some(reason))
    }

    fn check_audience(&self, payload: &Value) -> Result<(), Flaw> {
        let name = if self.preset == Some(Login::Clerk) { "azp" } else { "aud" };
        let claim = &payload[name];
        let given = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
        let is_ours = |given: &str| self.audiences().any(|ours| same_but_for_a_slash(ours, given));
        if given.iter().filter_map(Value::as_str).any(is_ours) {
            return Ok(());
        }
        let wanted = self.audiences().collect::<Vec<_>>().join(" or ");
        let found = if claim.is_null() { "missing".into() } else { claim.to_string() };
        Err(Flaw::Other(format!("its {name} is {found:.200}, and should be {wanted}")))
    }

    fn plan(&self, payload: &Value) -> Option<String> {
        let path = self.plan_claim.as_deref()?;
        // A namespaced claim is a URL, so any dot may be part of a name.
        let nested = |(dot, _)| path[dot + 1..].split('.').try_fold(payload.get(&path[..dot])?, Value::get);
        let plan = payload.get(path).or_else(|| path.match_indices('.').find_map(nested))?.as_str()?.trim();
        // Clerk marks a plan as a user's or an organisation's.
        let plan = plan.strip_prefix("u:").or(plan.strip_prefix("o:")).unwrap_or(plan);
        Some(plan.into()).filter(|plan: &String| !plan.is_empty())
    }
}

/// Such as Clerk's `user_` or Auth0's `auth0|`. Refusing those would lock real users out.
fn could_begin_an_ordinary_sub(prefix: &str) -> bool {
    prefix.ends_with(|last: char| last.is_alphanumeric() || last == '_' || last == '|')
}

fn same_but_for_a_slash(a: &str, b: &str) -> bool {
    a.trim_end_matches('/') == b.trim_end_matches('/')
}
