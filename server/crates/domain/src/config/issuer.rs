//! A login service whose JWTs name the app's users.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

use super::{Config, Document, Visitors};
use crate::{
    input::{self, Invalid, ensure, ensure_line, web_address},
    period::Timestamp,
    words,
};

const FIREBASE_KEYS: &str =
    "https://www.googleapis.com/service_accounts/v1/jwk/securetoken@system.gserviceaccount.com";
const SHORTEST_SECRET: usize = 32;
/// Claims that users can set for themselves, at one service or another.
const EDITABLE_BAGS: [&str; 3] = ["usermetadata", "unsafemetadata", "rawusermetadata"];
const EDITABLE_CLAIMS: &str = "name nickname picture email phone phonenumber username preferredusername givenname \
    familyname middlename fullname displayname profile website locale zoneinfo gender birthdate address";

words! {
    Login { Supabase = "supabase", Clerk = "clerk", Auth0 = "auth0", Firebase = "firebase" }
}

words! {
    /// What a user's own token may do.
    #[derive(Default)]
    TokenScope { #[default] Usage = "usage", Calls = "calls" }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    pub preset: Option<Login>,
    /// The tokens' `iss`. With a preset, the project's URL or id will do.
    pub issuer: String,
    /// Several are separated by commas. For Clerk, the app's origins.
    #[serde(default, deserialize_with = "joined")]
    pub audience: Option<String>,
    pub jwks_url: Option<String>,
    #[serde(default)]
    pub scope: TokenScope,
    pub plan_claim: Option<String>,
    pub user_prefix: Option<String>,
}

fn joined<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    struct List(#[serde(deserialize_with = "input::list")] Vec<String>);
    Ok(Option::deserialize(deserializer)?.map(|List(items)| items.join(", ")))
}

impl Issuer {
    pub fn keys_url(&self) -> Option<String> {
        self.jwks_url.clone().or_else(|| self.usual_keys_url())
    }

    pub fn audiences(&self) -> impl Iterator<Item = &str> {
        self.audience.as_deref().or(self.usual_audience()).into_iter().flat_map(|all| all.split(", "))
    }

    pub fn prefix(&self) -> &str {
        self.user_prefix.as_deref().unwrap_or_default()
    }

    fn usual_keys_url(&self) -> Option<String> {
        Some(match self.preset? {
            Login::Firebase => FIREBASE_KEYS.into(),
            _ => format!("{}/.well-known/jwks.json", self.issuer.trim_end_matches('/')),
        })
    }

    fn usual_audience(&self) -> Option<&str> {
        match self.preset? {
            Login::Supabase => Some("authenticated"),
            Login::Firebase => self.issuer.rsplit('/').next(),
            Login::Clerk | Login::Auth0 => None,
        }
    }

    fn check_prefix(&self, id: &str, config: &Config) -> Result<(), Invalid> {
        let others = || config.issuers.iter().filter(|(each, _)| each.as_str() != id).map(|(_, other)| other);
        let had_none = config.issuers.get(id).is_some_and(|old| old.user_prefix.is_none());
        let Some(prefix) = &self.user_prefix else {
            let problem = "is required from the second issuer on, so that their users stay apart";
            return ensure(had_none || others().next().is_none(), "user_prefix", problem);
        };
        ensure_line("user_prefix", prefix, 64)?;
        let mut taken = others().filter_map(|other| other.user_prefix.as_deref()).chain([Visitors::PREFIX]);
        match taken.find(|other| other.starts_with(prefix) || prefix.starts_with(other)) {
            Some(other) => Err(Invalid::new("user_prefix", format!("could be confused with {other}"))),
            None => Ok(()),
        }
    }
}

impl Login {
    /// The `iss` of the project whose URL or id was pasted.
    fn issuer(self, pasted: &str) -> Option<String> {
        let id_after =
            |mark: &str| pasted.split_once(mark).and_then(|(_, rest)| rest.split(['/', '?']).next());
        let bare_id =
            Some(pasted).filter(|id| id.chars().all(|each| each.is_ascii_alphanumeric() || each == '-'));
        let id = id_after("/project/").or(bare_id).map(str::to_lowercase).filter(|id| !id.is_empty());
        let url =
            Url::parse(&if pasted.contains("://") { pasted.into() } else { format!("https://{pasted}") })
                .ok()?;
        let origin = url.origin().ascii_serialization();
        match (self, id) {
            _ if !matches!(url.scheme(), "http" | "https") => None,
            (Self::Supabase, Some(id)) => Some(format!("https://{id}.supabase.co/auth/v1")),
            (Self::Supabase, None) => Some(format!("{origin}/auth/v1")),
            (Self::Firebase, id) => {
                let host = url.host_str()?;
                let hosted = || host.strip_suffix(".firebaseapp.com").or(host.strip_suffix(".web.app"));
                let id = id.as_deref().or(id_after("securetoken.google.com/")).or_else(hosted)?;
                Some(format!("https://securetoken.google.com/{id}"))
            }
            (Self::Clerk, None) => Some(origin),
            (Self::Auth0, None) => Some(origin + "/"),
            (Self::Clerk | Self::Auth0, Some(_)) => None,
        }
    }

    fn expects(self) -> &'static str {
        match self {
            Self::Supabase => "must be the project's URL, such as https://abcd.supabase.co",
            Self::Clerk => "must be the Frontend API URL, such as https://clerk.example.com",
            Self::Auth0 => "must be the tenant's domain, such as example.eu.auth0.com",
            Self::Firebase => "must be the project's id, such as my-app-1234",
        }
    }
}

impl Document for Issuer {
    const KIND: &str = "issuers";
    const SECRET_FIELD: &str = "hs256_secret";

    fn complete(&mut self, id: &str, config: &Config) -> Result<(), Invalid> {
        for (field, value) in [
            ("audience", &mut self.audience),
            ("jwks_url", &mut self.jwks_url),
            ("plan_claim", &mut self.plan_claim),
            ("user_prefix", &mut self.user_prefix),
        ] {
            *value = value.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(String::from);
            ensure_line(field, value.as_deref().unwrap_or_default(), 2000)?;
        }
        let pasted = self.issuer.trim();
        ensure(!pasted.is_empty(), "issuer", "is required")?;
        ensure_line("issuer", pasted, 2000)?;
        self.issuer = match self.preset {
            Some(login) => login.issuer(pasted).ok_or_else(|| Invalid::new("issuer", login.expects()))?,
            None => pasted.into(),
        };

        // What follows from the project is not stored, so that it follows a change of project too.
        let (usual_url, usual_audience) = (self.usual_keys_url(), self.usual_audience().map(String::from));
        self.jwks_url.take_if(|url| usual_url.as_ref() == Some(url));
        self.audience.take_if(|audience| usual_audience.as_ref() == Some(audience));
        self.jwks_url.as_deref().map(|url| web_address("jwks_url", url)).transpose()?;
        if self.preset == Some(Login::Clerk) && self.audience.is_none() {
            self.audience = Some(config.settings.allowed_origins.join(", ")).filter(|all| !all.is_empty());
        }
        let problem = match self.preset {
            Some(Login::Clerk) => "is required: your app's origin, such as https://app.example.com",
            Some(Login::Auth0) => "is required: your API's identifier",
            _ => "is required",
        };
        ensure(self.audiences().next().is_some(), "audience", problem)?;

        let claim = self.plan_claim.as_deref().unwrap_or_default().to_lowercase().replace(['_', '-'], "");
        let is_editable = EDITABLE_BAGS.iter().any(|bag| claim.contains(bag))
            || EDITABLE_CLAIMS.split(' ').any(|each| each == claim);
        ensure(
            !is_editable,
            "plan_claim",
            "can be edited by users themselves; use one such as app_metadata.plan",
        )?;
        self.check_prefix(id, config)
    }

    fn into_view(self, _now: Timestamp) -> Self {
        let audience = self.audience.clone().or(self.usual_audience().map(String::from));
        Self { jwks_url: self.keys_url(), audience, ..self }
    }

    /// Moving to other keys, or another project, retires the shared secret, unless it is given again.
    fn secret_destination(&self) -> Option<&str> {
        Some(self.jwks_url.as_deref().or(self.preset.map(|_| &*self.issuer)).unwrap_or_default())
    }

    fn check_secret(&self, secret: Option<&str>) -> Result<(), Invalid> {
        let Some(secret) = secret else {
            return ensure(
                self.keys_url().is_some(),
                "jwks_url",
                "is required, unless there is an hs256_secret",
            );
        };
        let is_possible = !matches!(self.preset, Some(Login::Clerk | Login::Firebase));
        ensure(is_possible, Self::SECRET_FIELD, "is not used by this service")?;
        // Anyone could sign with something that is public.
        let is_public =
            ["eyJ", "sb_publishable_", "-----BEGIN"].iter().any(|start| secret.starts_with(start));
        ensure(!is_public, Self::SECRET_FIELD, "must be the JWT secret, not an API key or a public key")?;
        ensure(secret.len() >= SHORTEST_SECRET, Self::SECRET_FIELD, "must have at least 32 characters")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_is_recognised_however_it_is_pasted() {
        let cases: [(Login, &str, &[&str]); 4] = [
            (
                Login::Supabase,
                "https://abcd.supabase.co/auth/v1",
                &[
                    "abcd",
                    "ABCD.supabase.co",
                    "https://abcd.supabase.co/",
                    "https://supabase.com/dashboard/project/abcd/auth",
                ],
            ),
            (
                Login::Clerk,
                "https://clerk.example.com",
                &["clerk.example.com", "https://clerk.example.com/.well-known/jwks.json"],
            ),
            (Login::Auth0, "https://a.eu.auth0.com/", &["a.eu.auth0.com", "https://a.eu.auth0.com"]),
            (
                Login::Firebase,
                "https://securetoken.google.com/my-app",
                &[
                    "my-app",
                    "my-app.firebaseapp.com",
                    "https://console.firebase.google.com/u/0/project/my-app/overview",
                ],
            ),
        ];
        for (login, issuer, forms) in cases {
            for pasted in forms.iter().chain([&issuer]) {
                assert_eq!(login.issuer(pasted).as_deref(), Some(issuer), "{pasted}");
            }
        }
        assert_eq!(Login::Auth0.issuer("tenant"), None);
    }
}
