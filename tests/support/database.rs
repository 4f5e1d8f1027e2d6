//! A database of one test's own, on a PostgreSQL that is running already.

use tokio_postgres::{NoTls, SimpleQueryMessage};

pub struct Database {
    /// Such as `postgres://tester@127.0.0.1:5432`.
    server: String,
    pub name: String,
}

/// Runs `sql` at `url`, and returns the first column of its rows.
pub fn query(url: &str, sql: &str) -> Result<Vec<String>, tokio_postgres::Error> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let messages = runtime.block_on(async {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
        tokio::spawn(connection);
        client.simple_query(sql).await
    })?;

    let first_column = |message: &SimpleQueryMessage| match message {
        SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or_default().to_owned()),
        _ => None,
    };
    Ok(messages.iter().filter_map(first_column).collect())
}

impl Database {
    /// `None` unless the tests run under `tests/live/with-postgres`.
    pub fn if_wanted() -> Option<Self> {
        std::env::var("HOSTGATE_TEST_POSTGRES").ok().map(Self::create_on)
    }

    pub fn create_on(server: String) -> Self {
        let name = format!("test_{}", fastrand::u64(..));
        query(&format!("{server}/postgres"), &format!("CREATE DATABASE {name}")).unwrap();
        Self { server, name }
    }

    pub fn url(&self) -> String {
        format!("{}/{}?sslmode=disable", self.server, self.name)
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<String> {
        query(&self.url(), sql).unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // Its server may have been stopped.
        let sql = format!("DROP DATABASE {} WITH (FORCE)", self.name);
        let _ = query(&format!("{}/postgres", self.server), &sql);
    }
}
