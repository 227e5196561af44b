//! A message that a form leaves for the page that follows it. It may hold a new key, so it is encrypted.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::header::SET_COOKIE;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use crate::guard::{Asker, add_header, private_cookie};

const COOKIE: &str = "spendgate_flash";

#[derive(Clone, Serialize, Deserialize)]
pub enum Flash {
    Notice(String),
    Problem(String),
    /// A label, and a secret that is shown this once.
    Secret(String, String),
}

impl Flash {
    /// Only `page` can open it, so another tab that refreshes first does not use it up.
    pub fn leave_for(&self, page: &str, asker: &Asker) {
        let path = page.split('?').next().unwrap_or(page);
        let sealed = serde_json::to_string(self).ok().and_then(|text| asker.vault().seal(&text, path).ok());
        let value = BASE64_URL_SAFE_NO_PAD.encode(sealed.unwrap_or_default());
        add_header(
            SET_COOKIE,
            &private_cookie(COOKIE, &value).max_age(cookie::time::Duration::MINUTE).to_string(),
        );
    }

    pub fn take(asker: &Asker) -> Option<Self> {
        let sealed = BASE64_URL_SAFE_NO_PAD.decode(asker.cookie(COOKIE)?).ok()?;
        let text = asker.vault().open(&sealed, asker.path())?;
        add_header(SET_COOKIE, &private_cookie(COOKIE, "").removal().to_string());
        serde_json::from_str(text.expose_secret()).ok()
    }
}
