//! The app's users.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spendgate_domain::{
    admission::Situation,
    config::Document,
    input::{self, Invalid, Slug},
    limits::{Limits, Quota},
    meter::Meter,
    money::Usd,
    period::{Anchor, Period, Timestamp},
    user::{Claims, PlanSource, Profile, Terms, UserId},
    words,
};
use sqlx::AnyConnection;

use super::{
    Admin,
    audit::Change,
    page::{Page, Paging},
    spend::Spend,
};
use crate::{
    Error, Result,
    accounts::{self, StoredAccount},
    documents,
    sql::{params, sql},
};

const READ_ONLY_FIELDS: [&str; 5] = ["id", "created_at", "plan_source", "today", "month"];

words! {
    /// By id, or by spend with the highest first.
    #[derive(Default)]
    UserOrder { #[default] Id = "id", Today = "today", Month = "month" }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct UserQuery {
    /// Part of an id or a name, in any letter case.
    pub q: Option<String>,
    #[serde(default)]
    pub sort: UserOrder,
}

#[derive(Clone, Debug, Serialize)]
pub struct User {
    pub id: UserId,
    pub name: Option<String>,
    /// The plan in force, wherever it came from.
    pub plan: Slug,
    pub plan_source: PlanSource,
    pub plan_until: Option<Timestamp>,
    pub period_anchor: Option<Anchor>,
    pub blocked: bool,
    pub suspended_models: Vec<String>,
    /// The user's own overrides.
    pub limits: Limits,
    pub created_at: Timestamp,
    #[serde(flatten)]
    pub spend: Spend,
    #[serde(skip)]
    pub pinned_plan: Option<Slug>,
    #[serde(skip)]
    pub terms: Terms,
    #[serde(skip)]
    pub meter: Meter,
    #[serde(skip)]
    pub tightest_quota: Option<Quota>,
}

impl Admin {
    pub async fn user(&self, id: &UserId) -> Result<User> {
        let found = self.users_by_id(std::slice::from_ref(id)).await?.pop();
        found.ok_or_else(|| Error::NotFound(format!("users/{id}")))
    }

    pub async fn users(&self, query: &UserQuery, paging: &Paging) -> Result<Page<User>> {
        let needle = query.q.as_deref().map(str::trim).filter(|needle| !needle.is_empty());
        let pattern = needle.map(|needle| {
            format!("%{}%", needle.to_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_"))
        });
        let (period, skipped) = match query.sort {
            UserOrder::Id => (None, 0),
            UserOrder::Today => (Some(Period::Day), paging.cursor::<u64>()?.unwrap_or(0)),
            UserOrder::Month => (Some(Period::Month), paging.cursor::<u64>()?.unwrap_or(0)),
        };
        let select = match period {
            None => {
                sql("SELECT id FROM users WHERE 1 = 1", []).when("AND id > ?", paging.cursor::<String>()?)
            }
            Some(period) => sql(
                "SELECT id FROM users
                LEFT JOIN counters ON user_id = id AND period = ? AND ends_at > ? WHERE 1 = 1",
                params![period.as_str(), self.now()],
            ),
        };
        let ids: Vec<UserId> = select
            .when("AND search LIKE ? ESCAPE '!'", pattern)
            .then(if period.is_some() { "ORDER BY COALESCE(usd, 0) DESC, id" } else { "ORDER BY id" }, [])
            .then("LIMIT ? OFFSET ?", params![paging.rows_to_read()?, skipped])
            .all(&mut *self.read().await?, |row| row.parsed("id"))
            .await?;
        let cursor_after = |user: &User| match period {
            None => user.id.to_string(),
            Some(_) => skipped.saturating_add(paging.size()).to_string(),
        };
        Ok(paging.page(self.users_by_id(&ids).await?, cursor_after))
    }

    /// Applies a JSON merge patch, creating the user if need be.
    pub async fn patch_user(&self, id: &UserId, patch: Value) -> Result<User> {
        let mut tx = self.database.write().await?;
        self.merge_user(&mut tx, id, patch).await?;
        tx.commit().await?;
        self.user(id).await
    }

    /// Their keys go with them. Their counters stay, so coming back opens no fresh allowance.
    pub async fn delete_user(&self, id: &UserId) -> Result<()> {
        let mut tx = self.database.write().await?;
        self.revoke_keys_of(&mut tx, id).await?;
        if sql("DELETE FROM users WHERE id = ?", params![id.as_str()]).run(&mut tx).await? == 0 {
            return Err(Error::NotFound(format!("users/{id}")));
        }
        self.record(&mut tx, Change { kind: Profile::KIND, subject: id.as_str(), before: None, after: None })
            .await?;
        Ok(tx.commit().await?)
    }

    pub(super) async fn merge_user(
        &self,
        connection: &mut AnyConnection,
        id: &UserId,
        mut patch: Value,
    ) -> Result<()> {
        let (config, now) = (documents::load_config(connection).await?, self.now());
        let stored = accounts::load(connection, std::slice::from_ref(id), now).await?.remove(id);
        let StoredAccount { mut account, created_at } = stored.unwrap_or_default();

        let fields = patch.as_object_mut().ok_or_else(|| Invalid::new("body", "must be a JSON object"))?;
        // Sending back what was read must not pin a plan that the user merely has.
        let terms = account.terms(&config, &Claims::default(), now);
        let repeats = |field, value: &str| fields.get(field).is_some_and(|sent| sent == value);
        if repeats("plan", terms.plan_id.as_str()) && repeats("plan_source", terms.source.as_str()) {
            fields.remove("plan");
        }
        // A pin's end belongs to that pin, and must not cut a later one short.
        if fields.contains_key("plan") && !fields.contains_key("plan_until") {
            let same_pin = terms.source == PlanSource::Pinned && fields["plan"] == terms.plan_id.as_str();
            fields.extend((!same_pin).then(|| ("plan_until".into(), Value::Null)));
        }
        fields.retain(|name, _| !READ_ONLY_FIELDS.contains(&name.as_str()));

        let before = serde_json::to_value(&account.profile)?;
        let mut merged = before.clone();
        json_patch::merge(&mut merged, &patch);
        account.profile = input::parse(merged)?;
        account.profile.complete(id.as_str(), &config)?;
        let (before, after) = (created_at.map(|_| &before), serde_json::to_value(&account.profile)?);
        if before == Some(&after) {
            return Ok(());
        }
        accounts::write(connection, vec![accounts::row(id, &account, now)?]).await?;
        self.record(
            connection,
            Change { kind: Profile::KIND, subject: id.as_str(), before, after: Some(&after) },
        )
        .await
    }

    /// Those that exist, in the order given.
    pub(super) async fn users_by_id(&self, ids: &[UserId]) -> Result<Vec<User>> {
        let (connection, now) = (&mut *self.read().await?, self.now());
        let config = documents::load_config(connection).await?;
        let mut accounts = accounts::load(connection, ids, now).await?;
        let held: HashMap<String, Usd> =
            sql("SELECT user_id, CAST(SUM(usd) AS BIGINT) AS usd FROM holds GROUP BY user_id", [])
                .all(connection, |row| Ok((row.get("user_id")?, row.usd("usd")?)))
                .await?
                .into_iter()
                .collect();
        let describe = |id: &UserId| {
            let StoredAccount { account, created_at } = accounts.remove(id)?;
            let situation = Situation::new(&config, &account, &Claims::default(), &Meter::default(), now);
            let profile = account.profile.clone();
            Some(User {
                id: id.clone(),
                name: profile.name,
                plan: situation.terms.plan_id.clone(),
                plan_source: situation.terms.source,
                plan_until: profile.plan_until,
                period_anchor: profile.period_anchor,
                blocked: profile.blocked,
                suspended_models: profile.suspended_models,
                limits: profile.limits.map(|limits| *limits).unwrap_or_default(),
                created_at: created_at?,
                spend: Spend::new(&situation.own, held.get(id.as_str()).copied().unwrap_or_default()),
                pinned_plan: profile.plan,
                tightest_quota: situation.tightest_quota(),
                meter: situation.own,
                terms: situation.terms,
            })
        };
        Ok(ids.iter().filter_map(describe).collect())
    }
}
