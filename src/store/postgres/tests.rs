//! What only a store in PostgreSQL does. These tests need a server, so `tests/live/run` runs them.

use std::path::Path;
use std::time::{Duration, Instant};

use tokio_postgres::NoTls;

use super::*;
use crate::clock::Clock;
use crate::domain::audit::AuditAction;
use crate::domain::{Code, Result};
use crate::store::{Db, Lease, PIECE_BYTES, Store};

/// A database of one test's own, which is dropped with this.
pub struct TestDatabase {
    server: String,
    name: String,
}

/// Tests call this from inside a runtime, which must not block on another.
fn block_on<T: Send>(work: impl Future<Output = T> + Send) -> T {
    std::thread::scope(|scope| scope.spawn(|| new_runtime().unwrap().block_on(work)).join().unwrap())
}

impl TestDatabase {
    pub fn if_wanted() -> Option<Self> {
        let database = Self {
            server: std::env::var("HOSTGATE_TEST_POSTGRES").ok()?,
            name: format!("test_{}", fastrand::u64(..)),
        };
        database.run_in("postgres", &format!("CREATE DATABASE {}", database.name));
        Some(database)
    }

    fn new() -> Self {
        Self::if_wanted().expect("start these tests with tests/live/with-postgres")
    }

    fn url(&self, name: &str) -> String {
        format!("{}/{name}?sslmode=disable", self.server)
    }

    fn run_in(&self, name: &str, sql: &str) {
        block_on(async {
            let (client, connection) = tokio_postgres::connect(&self.url(name), NoTls).await.unwrap();
            tokio::spawn(connection);
            client.batch_execute(sql).await.unwrap();
        });
    }

    fn run(&self, sql: &str) {
        self.run_in(&self.name, sql);
    }

    pub fn open(&self) -> Store {
        let settings = Settings::parse(&self.url(&self.name).into(), Path::new(".")).unwrap();
        block_on(Store::connect(settings, Clock::System)).unwrap()
    }
}

impl Drop for TestDatabase {
    fn drop(&mut self) {
        self.run_in("postgres", &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

fn note(db: &Db) -> Result<()> {
    db.audit("ann", AuditAction::Note, "", "")
}

async fn wait_for(store: &Store, holds: impl FnMut(&Standing) -> bool) -> Standing {
    store
        .membership()
        .unwrap()
        .standing()
        .wait_for(holds)
        .await
        .unwrap()
        .clone()
}

#[tokio::test]
#[ignore = "it needs PostgreSQL"]
async fn of_many_that_start_together_one_migrates_and_one_leads() {
    let database = TestDatabase::new();
    let stores = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| database.open()))
            .map(|opening| opening.join().unwrap())
    });

    for store in &stores {
        assert_eq!(store.lease().err(), None);
        store.membership().unwrap().announce("{}".into());
    }
    let mut terms = Vec::new();
    for store in &stores {
        let all_in =
            |standing: &Standing| standing.roster.replicas().count() == 4 && standing.roster.leader().is_some();
        terms.extend(wait_for(store, all_in).await.term.map(|term| term.number));
    }
    assert_eq!(terms, [1]);
}

#[tokio::test]
#[ignore = "it needs PostgreSQL"]
async fn a_write_is_refused_if_the_database_has_dropped_a_lease_that_its_holder_still_trusts() {
    let database = TestDatabase::new();
    let store = database.open();
    let unlisted = Lease::new("gone".into(), Instant::now() + Duration::from_secs(3600));
    let own = store.lease().unwrap().unwrap();

    // The answer is awaited outside the lease, whose end would otherwise cut the wait short.
    let under = async |lease: &Lease| {
        let (answer,) = lease.run(async { (store.start_write(note),) }).await.unwrap();
        answer.await.unwrap()
    };
    assert_eq!(under(&own).await, Ok(()));
    assert_eq!(under(&unlisted).await.unwrap_err().code, Code::StoreUnreachable);

    assert!(unlisted.has_ended());
    assert_eq!(store.read(|db| db.last_audit_id()).await, Ok(1));
}

#[tokio::test]
#[ignore = "it needs PostgreSQL"]
async fn a_commit_of_another_process_fires_the_change_signal() {
    let database = TestDatabase::new();
    let (writer, listener) = (database.open(), database.open());
    let mut changes = listener.changes();

    writer.write(note).await.unwrap();

    changes.changed().await.unwrap();
    assert_eq!(listener.read(|db| db.last_audit_id()).await, Ok(1));
}

#[tokio::test]
#[ignore = "it needs PostgreSQL"]
async fn a_newer_schema_stops_an_older_process_only_if_it_says_so() {
    let database = TestDatabase::new();
    let running = database.open();

    database.run("UPDATE hostgate.schema_version SET version = 99");
    assert_eq!(database.open().write(note).await, Ok(()));

    database.run("UPDATE hostgate.schema_version SET oldest_usable = 99");
    // The lease can end in the middle of this write, which then fails as a closed connection and not with the cause.
    running.write(note).await.unwrap_err();

    wait_for(&running, |standing| standing.lease.is_err()).await;
    for refusal in [running.write(note).await.err(), database.open().lease().err()].map(Option::unwrap) {
        assert_eq!(refusal.code, Code::StoreUnusable, "{refusal}");
        assert!(refusal.message.contains("upgrade hostgate"), "{refusal}");
    }
}

#[tokio::test]
#[ignore = "it needs PostgreSQL"]
async fn commits_wait_for_the_disk_whatever_the_default_is() {
    let database = TestDatabase::new();
    database.run(&format!(
        "ALTER DATABASE {} SET synchronous_commit = off",
        database.name
    ));

    let setting = database
        .open()
        .write(|db| db.text("SELECT current_setting('synchronous_commit')", &[]))
        .await;

    assert_eq!(setting.unwrap().as_deref(), Some("on"));
}

#[tokio::test]
#[ignore = "it needs PostgreSQL"]
async fn any_range_of_a_file_reads_as_it_was_written() {
    let database = TestDatabase::new();
    let size = 2 * PIECE_BYTES + 5;
    let contents = Vec::from_iter((0..size).map(|place| (place % 251) as u8));

    let check = move |db: &Db| {
        db.replace_file("jobs/1/output.log", &[contents.clone(), contents.clone()].concat())?;
        db.replace_file("jobs/1/output.log", &contents)?;
        assert_eq!(db.file_size("jobs/1/output.log")?, Some(size));

        let edges = [0, 1, PIECE_BYTES - 1, PIECE_BYTES, 2 * PIECE_BYTES, size, size + 9];
        for (start, end) in edges
            .into_iter()
            .flat_map(|start| edges.map(|end| (start, end.max(start))))
        {
            let wanted = &contents[start.min(size) as usize..end.min(size) as usize];
            assert_eq!(
                db.file_range("jobs/1/output.log", start..end)?.unwrap(),
                wanted,
                "{start}..{end}"
            );
        }

        db.replace_file("empty", &[])?;
        assert_eq!([db.file_size("empty")?, db.file_size("missing")?], [Some(0), None]);
        Ok(())
    };
    database.open().write(check).await.unwrap();
}
