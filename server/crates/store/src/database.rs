//! Connections and transactions. Everything particular to SQLite is here and in `sql`;
//! the rest of the store speaks portable SQL through sqlx's `Any` driver.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;

use sqlx::{
    Any, AnyPool, ConnectOptions, Transaction,
    any::{AnyConnectOptions, AnyPoolOptions},
    migrate::{MigrateError, Migrator},
    pool::PoolConnection,
};
use url::Url;

use crate::{Clock, Error, Location, Result, catalogue::PriceCatalogue, documents};

static MIGRATIONS: Migrator = sqlx::migrate!("../../../migrations/sqlite");

const WRITER_SETTINGS: &str = "
    PRAGMA busy_timeout = 4000;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA cache_size = -16000;
    PRAGMA wal_autocheckpoint = 8000;
    PRAGMA journal_size_limit = 67108864;
";
const READER_SETTINGS: &str = "PRAGMA query_only = ON;";

pub(crate) type Tx = Transaction<'static, Any>;

#[derive(Clone)]
pub(crate) struct Database {
    /// One connection, so that the ledger and admin edits take turns fairly instead of polling a lock.
    writer: AnyPool,
    readers: AnyPool,
    pub clock: Clock,
    /// Parsed on first use, and dropped again when it has been idle, since it is large and seldom needed.
    pub catalogue: Arc<Mutex<Weak<PriceCatalogue>>>,
}

impl Database {
    pub async fn open(location: &Location, clock: Clock) -> Result<Self> {
        let file = location.database_file();
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::Environment(format!("cannot open the database {}: {cause}", file.display()))
        };
        let path = file.canonicalize().map_err(|error| unusable(&error))?;
        let file_url = Url::from_file_path(path).map_err(|()| unusable(&"its path is not valid"))?;

        sqlx::any::install_default_drivers();
        let options =
            format!("sqlite://{}", file_url.path()).parse::<AnyConnectOptions>()?.disable_statement_logging();
        let writer = pool(1, WRITER_SETTINGS).connect_lazy_with(options.clone());
        // Opened directly first, since a pool hides why its connections fail.
        sqlx::raw_sql(WRITER_SETTINGS)
            .execute(&mut options.connect().await.map_err(|error| unusable(&error))?)
            .await
            .map_err(|error| unusable(&error))?;
        MIGRATIONS.run(&writer).await.map_err(|error| match error {
            MigrateError::VersionMissing(_) => unusable(&"a newer version of Spendgate has used it"),
            other => unusable(&other),
        })?;

        let database = Self {
            writer,
            readers: pool(4, READER_SETTINGS).connect_lazy_with(options),
            clock,
            catalogue: Arc::default(),
        };
        let mut tx = database.write().await?;
        documents::seed_if_new(&mut tx).await?;
        tx.commit().await?;
        Ok(database)
    }

    /// A transaction that holds the one write lock from its start.
    pub async fn write(&self) -> Result<Tx> {
        Ok(self.writer.begin_with("BEGIN IMMEDIATE").await?)
    }

    pub async fn read(&self) -> Result<PoolConnection<Any>> {
        Ok(self.readers.acquire().await?)
    }

    /// Moves the write-ahead log into the file beside the writer, whose own checkpoint then has little to wait for.
    pub async fn checkpoint(&self) -> Result<()> {
        Ok(sqlx::raw_sql("PRAGMA wal_checkpoint(PASSIVE)")
            .execute(&mut *self.read().await?)
            .await
            .map(drop)?)
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

fn pool(connections: u32, settings: &'static str) -> AnyPoolOptions {
    AnyPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(Duration::from_secs(4))
        .test_before_acquire(false)
        .idle_timeout(None)
        .max_lifetime(None)
        .after_connect(move |connection, _| {
            Box::pin(async move { sqlx::raw_sql(settings).execute(connection).await.map(drop) })
        })
}
