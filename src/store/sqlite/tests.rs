//! What only SQLite's store does: how its errors are told apart, and which indexes its statements use.

use rusqlite::Connection;

use super::dialect::DIALECT;
use crate::clock::Clock;
use crate::domain::callback::CallbackId;
use crate::domain::{Code, Problem};
use crate::store::{Db, Store};

fn has_cause<T: std::error::Error + 'static>(problem: &Problem) -> bool {
    problem.causes().any(|cause| cause.is::<T>())
}

#[test]
fn a_file_that_is_no_database_is_a_damaged_store() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("hostgate.db");
    std::fs::write(&path, "text ".repeat(1000)).unwrap();

    let problem = Store::open(&path, Clock::System).err().unwrap();

    assert_eq!(problem.code, Code::StoreDamaged);
    assert!(has_cause::<rusqlite::Error>(&problem));
}

#[tokio::test]
async fn a_record_that_does_not_parse_is_damage() {
    let (store, _folder) = Store::temporary(Clock::System);

    let read = store.write(|db| {
        let id = db.insert(
            "INSERT INTO callbacks VALUES (NULL, 1, '', '', '', 0, 0, NULL, NULL, '{', 0)",
            &[],
        )?;
        db.callback(CallbackId(id))
    });

    let problem = read.await.unwrap_err();
    assert_eq!(problem.code, Code::StoreDamaged);
    assert!(has_cause::<serde_json::Error>(&problem));
}

#[tokio::test]
async fn after_a_batch_has_failed_a_full_store_refuses_small_writes_too() {
    let (store, _folder) = Store::temporary(Clock::System);
    let small_write = |db: &Db| db.set_meta("small", &1);
    // A limit below the file's size sets the limit to that size.
    store
        .write(|db| db.integer("PRAGMA max_page_count = 1", &[]))
        .await
        .unwrap();

    let problem = store
        .write(|db| {
            let written = db.set_meta("large", &"x".repeat(1 << 20));
            // Whether SQLite does this by itself depends on the statement.
            let _ = db.execute("ROLLBACK", &[]);
            written
        })
        .await
        .unwrap_err();
    assert_eq!(problem.code, Code::StoreFull);
    assert!(problem.is_retryable());

    assert_eq!(store.write(small_write).await.unwrap_err().code, Code::StoreFull);
    assert_eq!(store.read(|db| db.meta::<u32>("small")).await, Ok(None));
}

#[test]
fn the_dialects_statements_on_large_tables_use_an_index() {
    let (_store, folder) = Store::temporary(Clock::System);
    let connection = Connection::open(folder.path().join("hostgate.db")).unwrap();

    for (sql, index) in [
        (DIALECT.pending_callbacks_before, "callbacks_by_state"),
        (DIALECT.count_local_jobs_of_owner, "attempts_by_step"),
        (DIALECT.ended_attempts_on_host, "finished_attempts_by_host"),
        (DIALECT.next_waiting_type, "attempts_in_queue"),
        (DIALECT.ready_attempts, "attempts_in_queue"),
        (DIALECT.count_adopted_tokens, "tokens_by_hash"),
        (DIALECT.highest_job_of_attempts, "attempts_by_job"),
        (DIALECT.latest_attempt_of_each_job, "attempts_by_job"),
    ] {
        let mut explain = connection.prepare(&format!("EXPLAIN QUERY PLAN {sql}")).unwrap();
        let steps = explain.raw_query().mapped(|row| row.get::<_, String>("detail"));
        let plan: Vec<String> = steps.map(Result::unwrap).collect();

        let searches_index = |step: &String| step.starts_with("SEARCH") && step.contains(index);
        assert!(plan.iter().any(searches_index), "{sql}: {plan:?}");
        assert!(!plan.iter().any(|step| step.contains("TEMP B-TREE")), "{sql}: {plan:?}");
    }
}
