//! Checks that a database can be the store, and brings it to this version's schema.

use std::time::Duration;

use tokio_postgres::{Client, Error, SimpleQueryMessage};

use super::connection::Connection;
use super::{Settings, TAKE_WRITE_LOCK};
use crate::store::error::StoreError;

struct Migration {
    statements: &'static str,
    /// Replicas that know this many migrations can go on working after this one. For an upgrade of one replica at a
    /// time, it must be no more than the count of the release before.
    oldest_usable: i64,
}

/// A released migration is never edited: a change is a new file at the end.
const MIGRATIONS: &[Migration] = &[Migration {
    statements: include_str!("migrations/001_initial.sql"),
    oldest_usable: 1,
}];

const CURRENT_VERSION: i64 = MIGRATIONS.len() as i64;
/// As `server_version_num`. It is the first with `gen_random_uuid`.
const OLDEST_SERVER: i32 = 13_0000;
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(3600);
const POOLER_QUERIES: usize = 24;

pub fn require_new_enough(oldest_usable: i64) -> Result<(), StoreError> {
    if oldest_usable <= CURRENT_VERSION {
        return Ok(());
    }
    Err(StoreError::Unusable(format!(
        "a newer hostgate has upgraded it (it needs schema version {oldest_usable}; this one knows \
         {CURRENT_VERSION}); upgrade hostgate"
    )))
}

/// Uses no prepared statement, since a pooler may refuse those.
async fn server_process(connection: &mut Connection) -> Result<Option<String>, StoreError> {
    let ask = async |client: &Client| client.simple_query("SELECT pg_backend_pid()").await;
    let messages = connection.exchange(QUERY_TIMEOUT, ask).await?;

    Ok(messages.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.try_get(0).ok()?.map(str::to_owned),
        _ => None,
    }))
}

/// Behind a pooler in transaction mode, two connections share a server process, or change theirs.
///
/// They ask in a random order. In strict turns, each can get the same process every time: from a pool that hands out two
/// in rotation, or while another replica makes this check in step with ours.
pub async fn require_own_session(first: &mut Connection, settings: &Settings) -> Result<(), StoreError> {
    let second = &mut Connection::open(settings, |_| {}).await?;
    let processes = [server_process(first).await?, server_process(second).await?];
    if processes[0] == processes[1] {
        return Err(shared_sessions());
    }

    let connections = [first, second];
    for _ in 0..POOLER_QUERIES {
        let chosen = fastrand::usize(..connections.len());
        if server_process(connections[chosen]).await? != processes[chosen] {
            return Err(shared_sessions());
        }
    }
    Ok(())
}

fn shared_sessions() -> StoreError {
    StoreError::Unusable(
        "it is behind a pooler in transaction mode, such as PgBouncer, which breaks leases and LISTEN; connect to \
         PostgreSQL directly, or set pool_mode = session"
            .into(),
    )
}

pub async fn require_suitable_server(connection: &mut Connection) -> Result<(), StoreError> {
    let sql = "SELECT current_setting('server_version_num')::int, current_setting('server_encoding')";
    let ask = async |client: &Client| {
        let row = client.query_typed_one(sql, &[]).await?;
        Ok((row.try_get::<_, i32>(0)?, row.try_get::<_, String>(1)?))
    };

    let fault = match connection.exchange(QUERY_TIMEOUT, ask).await? {
        (..OLDEST_SERVER, _) => "its server is too old; use PostgreSQL 13 or later".into(),
        (_, encoding) if encoding != "UTF8" => format!("its encoding is {encoding}; create it with ENCODING 'UTF8'"),
        _ => return Ok(()),
    };
    Err(StoreError::Unusable(fault))
}

/// The schema's version and the oldest that can use it. Both are 0 in a database that hostgate has not used yet.
async fn versions(client: &Client) -> Result<(i64, i64), Error> {
    let exists = "SELECT FROM pg_tables WHERE schemaname = 'hostgate' AND tablename = 'schema_version'";
    if client.query_typed_opt(exists, &[]).await?.is_none() {
        return Ok((0, 0));
    }

    let row = client
        .query_typed_one("SELECT version, oldest_usable FROM schema_version", &[])
        .await?;
    Ok((row.try_get(0)?, row.try_get(1)?))
}

/// An administrator may have made the schema, for a user who may not.
const FIRST_STEP: &str = "
    DO $$ BEGIN
        IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'hostgate') THEN CREATE SCHEMA hostgate; END IF;
    END $$;
    CREATE TABLE schema_version (version BIGINT PRIMARY KEY, oldest_usable BIGINT NOT NULL);
    INSERT INTO schema_version VALUES (0, 0)";

async fn run_missing_migrations(client: &Client) -> Result<(), Error> {
    client.batch_execute(&format!("BEGIN; {TAKE_WRITE_LOCK}")).await?;

    // The version is read again under the lock, since another process may have migrated meanwhile.
    let (version, _) = versions(client).await?;
    if version == 0 {
        client.batch_execute(FIRST_STEP).await?;
    }
    for migration in MIGRATIONS.iter().skip(version.unsigned_abs() as usize) {
        client.batch_execute(migration.statements).await?;
        let record = format!(
            "UPDATE schema_version SET version = version + 1, oldest_usable = {}",
            migration.oldest_usable
        );
        client.batch_execute(&record).await?;
    }
    client.batch_execute("COMMIT").await
}

pub async fn migrate(connection: &mut Connection) -> Result<(), StoreError> {
    let (version, oldest_usable) = connection.exchange(QUERY_TIMEOUT, versions).await?;
    if version >= CURRENT_VERSION {
        return require_new_enough(oldest_usable);
    }

    match connection.exchange(MIGRATION_TIMEOUT, run_missing_migrations).await {
        Err(StoreError::Failed(cause)) => Err(StoreError::Unusable(format!(
            "its schema cannot be set up ({cause}); give hostgate a database of its own"
        ))),
        migrated => migrated,
    }
}
