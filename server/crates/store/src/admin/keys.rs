//! Users' keys and service keys. Only their hashes are stored.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use spendgate_domain::{
    input::{self, ensure_line},
    period::Timestamp,
    user::UserId,
};
use sqlx::AnyConnection;

use super::{
    Admin, KEYS,
    audit::Change,
    page::{Page, Paging},
};
use crate::{
    Error, Result, digest,
    keyring::KEY_PREFIX,
    sql::{Columns, params, sql},
    token::{random_bytes, random_token},
};

#[derive(Clone, Debug, Serialize)]
pub struct KeyRecord {
    pub id: String,
    pub name: String,
    /// Enough of the key to recognise it by.
    pub hint: String,
    pub user: Option<UserId>,
    pub created_at: Timestamp,
}

/// The only time that the key itself is seen.
#[derive(Serialize)]
pub struct NewKey {
    pub id: String,
    pub key: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyRequest {
    #[serde(default)]
    name: String,
}

impl KeyRecord {
    fn read(row: &Columns) -> Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            name: row.get("name")?,
            hint: row.get("hint")?,
            user: row.optional("user_id")?,
            created_at: row.time("created_at")?,
        })
    }
}

impl Admin {
    /// With no owner, it is a service key. A missing owner is created.
    pub async fn create_key(&self, owner: Option<&UserId>, body: Value) -> Result<NewKey> {
        let request: KeyRequest = input::parse(body)?;
        let name = request.name.trim();
        ensure_line("name", name, 256)?;
        let prefix = format!("{KEY_PREFIX}{}_", if owner.is_some() { "user" } else { "service" });
        let (id, secret) = (format!("key_{}", hex::encode(random_bytes::<8>()?)), random_token()?);
        let (key, hint) = (format!("{prefix}{secret}"), format!("{prefix}{secret:.4}…"));

        let mut tx = self.database.write().await?;
        if let Some(owner) = owner {
            self.merge_user(&mut tx, owner, json!({})).await?;
        }
        let values = params![&*id, digest(&key).to_vec(), owner.map(UserId::as_str), name, hint, self.now()];
        sql("INSERT INTO keys (id, hash, user_id, name, hint, created_at) VALUES (?, ?, ?, ?, ?, ?)", values)
            .run(&mut tx)
            .await?;
        let after = json!({"name": name, "user": owner});
        self.record(&mut tx, Change { kind: KEYS, subject: &id, before: None, after: Some(&after) }).await?;
        tx.commit().await?;
        Ok(NewKey { id, key })
    }

    /// One user's keys or, with no owner, the service keys.
    pub async fn keys(&self, owner: Option<&UserId>, paging: &Paging) -> Result<Page<KeyRecord>> {
        let keys = match owner {
            Some(owner) => sql("SELECT * FROM keys WHERE user_id = ?", params![owner.as_str()]),
            None => sql("SELECT * FROM keys WHERE user_id IS NULL", []),
        };
        let keys = keys
            .when("AND id > ?", paging.cursor::<String>()?)
            .then("ORDER BY id LIMIT ?", params![paging.rows_to_read()?])
            .all(&mut *self.read().await?, KeyRecord::read)
            .await?;
        Ok(paging.page(keys, |key| key.id.clone()))
    }

    pub async fn revoke_key(&self, id: &str) -> Result<()> {
        let mut tx = self.database.write().await?;
        if self.revoke_keys(&mut tx, "DELETE FROM keys WHERE id = ? RETURNING *", id.trim()).await? == 0 {
            return Err(Error::NotFound("that key".into()));
        }
        Ok(tx.commit().await?)
    }

    pub(super) async fn revoke_keys_of(&self, connection: &mut AnyConnection, owner: &UserId) -> Result<()> {
        self.revoke_keys(connection, "DELETE FROM keys WHERE user_id = ? RETURNING *", owner.as_str())
            .await
            .map(drop)
    }

    async fn revoke_keys(
        &self,
        connection: &mut AnyConnection,
        delete: &'static str,
        value: &str,
    ) -> Result<usize> {
        let revoked = sql(delete, params![value]).all(connection, KeyRecord::read).await?;
        for key in &revoked {
            let before = json!({"name": key.name, "user": key.user});
            self.record(
                connection,
                Change { kind: KEYS, subject: &key.id, before: Some(&before), after: None },
            )
            .await?;
        }
        Ok(revoked.len())
    }
}
