//! Raising alerts, in the transaction of the fact that they report.

use spendgate_domain::{alert::Alert, period::Timestamp};
use sqlx::AnyConnection;

use crate::{
    Result,
    sql::{params, sql},
};

pub(crate) async fn raise(connection: &mut AnyConnection, alerts: Vec<Alert>, now: Timestamp) -> Result<()> {
    for Alert { kind, key, data } in alerts {
        let insert =
            "INSERT INTO alerts (at, kind, once_key, data) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING";
        sql(insert, params![now, kind.as_str(), key, data.to_string()]).run(connection).await?;
    }
    Ok(())
}
