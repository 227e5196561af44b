//! The list of admitted calls.

use serde::{Deserialize, Serialize};
use spendgate_domain::{money::Usd, period::Timestamp, settlement::Outcome, user::UserId};

use super::{
    Admin,
    page::{Page, Paging},
};
use crate::{
    Result,
    ledger::CallId,
    sql::{Columns, params, sql},
};

#[derive(Clone, Debug, Default, Deserialize)]
pub struct CallQuery {
    pub user: Option<UserId>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CallRecord {
    pub id: CallId,
    pub at: Timestamp,
    pub user: UserId,
    pub plan: String,
    pub model: String,
    pub outcome: Outcome,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub usd: Usd,
    pub estimated: bool,
}

impl CallRecord {
    fn read(row: &Columns) -> Result<Self> {
        Ok(Self {
            id: CallId(row.get("id")?),
            at: row.time("at")?,
            user: row.parsed("user_id")?,
            plan: row.get("plan")?,
            model: row.get("model")?,
            outcome: row.parsed("outcome")?,
            input_tokens: row.count("input_tokens")?,
            output_tokens: row.count("output_tokens")?,
            usd: row.usd("usd")?,
            estimated: row.flag("estimated")?,
        })
    }
}

impl Admin {
    /// Newest first. A running call has cost nothing yet.
    pub async fn calls(&self, query: &CallQuery, paging: &Paging) -> Result<Page<CallRecord>> {
        let ended_and_running = "SELECT * FROM (
            SELECT id, at, user_id, plan, model, outcome, input_tokens, output_tokens, usd, estimated FROM calls
            UNION ALL SELECT id, at, user_id, plan, model, 'running', 0, 0, 0, 0 FROM holds
        ) AS all_calls WHERE 1 = 1";
        let calls = sql(ended_and_running, [])
            .when("AND user_id = ?", query.user.as_ref().map(UserId::as_str))
            .when("AND id < ?", paging.cursor::<CallId>()?)
            .then("ORDER BY id DESC LIMIT ?", params![paging.rows_to_read()?])
            .all(&mut *self.read().await?, CallRecord::read)
            .await?;
        Ok(paging.page(calls, |call| call.id.to_string()))
    }
}
