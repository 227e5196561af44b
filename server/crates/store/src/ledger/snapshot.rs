//! The ledger's copy of the configuration.

use std::{collections::HashMap, sync::Arc};

use secrecy::SecretString;
use spendgate_domain::{
    config::{Config, Document, Provider},
    user::{Profile, UserId},
};
use sqlx::AnyConnection;

use crate::{
    Result, Vault,
    admin::{KEYS, REWRITTEN},
    documents,
    keyring::Keyring,
    sql::{params, sql},
};

pub(super) struct Snapshot {
    /// The last audit entry that this reflects.
    pub version: i64,
    pub config: Arc<Config>,
    pub api_keys: HashMap<String, Arc<SecretString>>,
}

/// The users whose rows have been edited.
pub(super) enum Edited {
    These(Vec<UserId>),
    Anyone,
}

impl Snapshot {
    pub async fn load(connection: &mut AnyConnection, vault: &Vault, version: i64) -> Result<Self> {
        let mut api_keys = HashMap::new();
        for stored in documents::all::<Provider>(connection).await? {
            let Some(sealed) = &stored.secret else { continue };
            match vault.open(sealed, &documents::secret_purpose(&stored.id, &stored.typed::<Provider>()?)) {
                Some(key) => drop(api_keys.insert(stored.id, Arc::new(key))),
                None => tracing::error!(
                    provider = stored.id,
                    "the stored key cannot be decrypted; enter it again"
                ),
            }
        }
        Ok(Self { version, config: Arc::new(documents::load_config(connection).await?), api_keys })
    }

    /// Catches up with the audit trail, reloading only what it says has changed.
    pub async fn advance(
        &mut self,
        connection: &mut AnyConnection,
        vault: &Vault,
        keyring: &Keyring,
        version: i64,
    ) -> Result<Edited> {
        let since = "SELECT kind, subject, CASE WHEN body_after IS NULL THEN 1 ELSE 0 END AS deleted
            FROM audit WHERE id > ?";
        let changes: Vec<(String, String, bool)> = sql(since, params![self.version])
            .all(connection, |row| Ok((row.get("kind")?, row.get("subject")?, row.flag("deleted")?)))
            .await?;
        let (mut users, mut anyone, mut reload) = (Vec::new(), false, false);
        for (kind, subject, deleted) in changes {
            match kind.as_str() {
                Profile::KIND => users.extend(subject.parse::<UserId>()),
                KEYS if deleted => keyring.revoke(subject),
                KEYS => {}
                REWRITTEN => anyone = true,
                _ => reload = true,
            }
        }
        if reload {
            *self = Self::load(connection, vault, version).await?;
        }
        self.version = version;
        Ok(if anyone { Edited::Anyone } else { Edited::These(users) })
    }
}
