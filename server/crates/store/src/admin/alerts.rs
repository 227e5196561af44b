//! The alerts that have been raised.

use serde::Serialize;
use serde_json::Value;
use spendgate_domain::{alert::AlertKind, period::Timestamp};

use super::{
    Admin,
    page::{Page, Paging},
};
use crate::{
    Result,
    sql::{params, sql},
};

#[derive(Clone, Debug, Serialize)]
pub struct AlertRecord {
    pub id: i64,
    pub at: Timestamp,
    #[serde(rename = "type")]
    pub kind: AlertKind,
    pub data: Value,
}

impl Admin {
    /// Newest first.
    pub async fn alerts(&self, paging: &Paging) -> Result<Page<AlertRecord>> {
        let alerts = sql("SELECT * FROM alerts", [])
            .when("WHERE id < ?", paging.cursor::<i64>()?)
            .then("ORDER BY id DESC LIMIT ?", params![paging.rows_to_read()?])
            .all(&mut *self.read().await?, |row| {
                Ok(AlertRecord {
                    id: row.get("id")?,
                    at: row.time("at")?,
                    kind: row.parsed("kind")?,
                    data: row.json("data")?,
                })
            })
            .await?;
        Ok(paging.page(alerts, |alert| alert.id.to_string()))
    }
}
