//! Sessions: short-lived tokens that carry their own sealed contents, so that making one writes nothing.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chrono::TimeDelta;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use spendgate_domain::{config::TokenScope, input::Slug, period::Timestamp, user::UserId};

use super::Keyring;
use crate::Result;

pub const SESSION_PREFIX: &str = "sgs_";
const PURPOSE: &str = "session";

#[derive(Serialize, Deserialize)]
pub(super) struct Contents {
    pub user: UserId,
    pub scope: TokenScope,
    pub expires_at: Timestamp,
    /// The service key that made it, whose revocation ends it. A visitor's has none.
    pub key_id: Option<String>,
    pub feature: Option<Slug>,
}

#[derive(Serialize)]
pub struct Session {
    pub token: String,
    pub expires_at: Timestamp,
}

impl Keyring {
    pub fn new_session(
        &self,
        key_id: Option<&str>,
        user: UserId,
        scope: TokenScope,
        feature: Option<Slug>,
        seconds: u32,
    ) -> Result<Session> {
        let expires_at = self.database.clock.now() + TimeDelta::seconds(seconds.into());
        let contents = Contents { user, scope, expires_at, feature, key_id: key_id.map(String::from) };
        let sealed = self.vault.seal(&serde_json::to_string(&contents)?, PURPOSE)?;
        Ok(Session {
            token: format!("{SESSION_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(sealed)),
            expires_at,
        })
    }

    pub(super) fn open_session(&self, encoded: &str) -> Option<Contents> {
        let text = self.vault.open(&BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?, PURPOSE)?;
        serde_json::from_str(text.expose_secret()).ok()
    }
}
