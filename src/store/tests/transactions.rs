//! The contract of `Store`: atomic writes, one writer, snapshot reads, one time, and the change signal.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use tokio::sync::oneshot;

use super::*;
use crate::domain::audit::AuditAction;
use crate::domain::{Code, Problem};
use crate::store::dialect::Dialect;
use crate::store::driver::{Driver, Scope};
use crate::store::error::StoreError;
use crate::store::value::{Params, Row};

fn counter(db: &Db) -> Result<u32> {
    Ok(db.meta("counter")?.unwrap_or_default())
}

fn add_one(db: &Db) -> Result<()> {
    db.set_meta("counter", &(counter(db)? + 1))
}

/// A store whose commits of batches are done by `commit`, which is given the real driver.
fn store_that_commits_by(
    place: &Place,
    commit: impl Fn(&dyn Driver) -> Result<(), StoreError> + Send + 'static,
) -> Store {
    let Connections {
        writer,
        readers,
        scanner,
    } = place.connect();
    let writer = Box::new(Intercepted { real: writer, commit });
    Store::start(
        Connections {
            writer,
            readers,
            scanner,
        },
        ManualClock::new().clock(),
        Default::default(),
    )
}

struct Intercepted<Commit> {
    real: Box<dyn Driver>,
    commit: Commit,
}

impl<Commit: Fn(&dyn Driver) -> Result<(), StoreError> + Send> Driver for Intercepted<Commit> {
    fn dialect(&self) -> &'static Dialect {
        self.real.dialect()
    }

    fn execute(&self, sql: &'static str, params: Params) -> Result<usize, StoreError> {
        self.real.execute(sql, params)
    }

    fn insert(&self, sql: &'static str, params: Params) -> Result<i64, StoreError> {
        self.real.insert(sql, params)
    }

    fn query(
        &self,
        sql: &'static str,
        params: Params,
        visit: &mut dyn FnMut(&dyn Row) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.real.query(sql, params, visit)
    }

    fn begin(&self, scope: Scope) -> Result<(), StoreError> {
        self.real.begin(scope)
    }

    fn commit(&self, scope: Scope) -> Result<(), StoreError> {
        match scope {
            Scope::Batch => (self.commit)(self.real.as_ref()),
            Scope::Read | Scope::Write => self.real.commit(scope),
        }
    }

    fn roll_back(&self, scope: Scope) {
        self.real.roll_back(scope);
    }

    fn change_count(&self) -> u64 {
        self.real.change_count()
    }
}

#[tokio::test]
async fn a_write_that_has_returned_is_there_for_another_process() {
    let fixture = Fixture::new();

    let saved = fixture.write(|db| add_callback(db, "a")).await;

    let found = fixture.open_again().read(move |db| db.callback(saved.id)).await;
    assert_eq!(found.unwrap(), saved);
}

#[tokio::test]
async fn a_write_that_fails_changes_nothing() {
    let fixture = Fixture::new();

    let outcome = fixture.store.write(|db| -> Result<()> {
        let callback = add_callback(db, "a")?;
        db.audit_callback("ann", AuditAction::Approve, &callback, "")?;
        Err(Problem::refused("no"))
    });

    assert_eq!(outcome.await, Err(Problem::refused("no")));
    assert_eq!(fixture.read(|db| db.callbacks_before(None, 10)).await, []);
    assert_eq!(fixture.read(|db| db.audit_after(0, 10)).await, []);
    assert_eq!(fixture.read(|db| db.revision()).await, 0);
}

#[tokio::test]
async fn writes_that_queue_up_share_a_commit_and_one_that_fails_is_undone_alone() {
    let place = Place::new();
    let commits = Arc::new(AtomicUsize::new(0));
    let counted = commits.clone();
    let store = store_that_commits_by(&place, move |real| {
        counted.fetch_add(1, Ordering::SeqCst);
        real.commit(Scope::Batch)
    });
    let (all_queued, wait_for_the_rest) = mpsc::channel();

    let (first, refused, broken, last, ()) = tokio::join!(
        biased;
        store.write(move |db| {
            wait_for_the_rest.recv().unwrap();
            add_callback(db, "first")
        }),
        store.write(|db| add_callback(db, "refused").and(Err::<(), _>(Problem::refused("no")))),
        // The database itself refuses this one, since there is no such callback.
        store.write(|db| db.add_removal(&new_removal(db, CallbackId(999), Backend::Local))),
        store.write(|db| add_callback(db, "last").and_then(|_| db.callbacks_before(None, 10))),
        async { all_queued.send(()).unwrap() },
    );

    assert!(first.is_ok());
    assert_eq!(refused, Err(Problem::refused("no")));
    assert_eq!(broken.unwrap_err().code, Code::StoreFailed);
    assert_eq!(names(&last.unwrap()), ["last", "first"]);
    assert_eq!(commits.load(Ordering::SeqCst), 1);

    let committed = store.read(|db| db.callbacks_before(None, 10)).await.unwrap();
    assert_eq!(names(&committed), ["last", "first"]);
}

#[tokio::test]
async fn a_failed_commit_fails_its_writes_and_they_can_be_repeated() {
    let place = Place::new();
    let commits = AtomicUsize::new(0);
    let store = store_that_commits_by(&place, move |real| match commits.fetch_add(1, Ordering::SeqCst) {
        0 => Err(StoreError::Full("no room".into())),
        _ => real.commit(Scope::Batch),
    });
    let changes = store.changes();

    let problem = store.write(add_one).await.unwrap_err();

    assert_eq!(problem.code, Code::StoreFull);
    assert!(problem.is_retryable());
    assert!(!changes.has_changed().unwrap());
    assert_eq!(store.read(counter).await, Ok(0));

    store.write(add_one).await.unwrap();
    assert_eq!(store.read(counter).await, Ok(1));
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_is_not_to_be_repeated_and_wakes_the_waiters() {
    let place = Place::new();
    let store = store_that_commits_by(&place, |real| {
        real.commit(Scope::Batch)?;
        Err(StoreError::CommitUnknown("the connection was reset".into()))
    });
    let changes = store.changes();

    let problem = store.write(add_one).await.unwrap_err();

    assert_eq!(problem.code, Code::CommitUnknown);
    assert!(!problem.is_retryable());
    assert!(changes.has_changed().unwrap());
    assert_eq!(store.read(counter).await, Ok(1));
}

#[tokio::test]
async fn two_processes_that_read_and_then_write_lose_no_update() {
    let fixture = Fixture::new();
    let other = fixture.open_again();
    let count_to_20 = async |store: &Store| {
        for _ in 0..20 {
            store.write(add_one).await.unwrap();
        }
    };

    tokio::join!(count_to_20(&fixture.store), count_to_20(&other));

    assert_eq!(fixture.read(counter).await, 40);
}

#[tokio::test]
async fn a_read_does_not_see_what_is_committed_while_it_runs() {
    let fixture = Fixture::new();
    let (began, wait_for_read) = oneshot::channel();
    let (committed, wait_for_commit) = mpsc::channel();

    let read = fixture.read(move |db| {
        let before = counter(db)?;
        began.send(()).unwrap();
        wait_for_commit.recv().unwrap();
        Ok([before, counter(db)?])
    });
    let write = async {
        wait_for_read.await.unwrap();
        fixture.write(add_one).await;
        committed.send(()).unwrap();
    };
    let (seen, ()) = tokio::join!(read, write);

    assert_eq!(seen, [0, 0]);
    assert_eq!(fixture.read(counter).await, 1);
}

#[tokio::test]
async fn a_read_neither_waits_for_a_write_nor_sees_half_of_it() {
    let fixture = Fixture::new();
    let (half_done, wait_for_write) = oneshot::channel();
    let (has_read, wait_for_read) = mpsc::channel();

    let write = fixture.write(move |db| {
        add_one(db)?;
        half_done.send(()).unwrap();
        wait_for_read.recv().unwrap();
        add_one(db)
    });
    let read = async {
        wait_for_write.await.unwrap();
        let seen = fixture.read(counter).await;
        has_read.send(()).unwrap();
        seen
    };
    let ((), seen) = tokio::join!(write, read);

    assert_eq!(seen, 0);
}

#[tokio::test]
async fn a_read_cannot_write_and_the_next_read_works() {
    let fixture = Fixture::new();

    assert!(fixture.store.read(add_one).await.is_err());

    assert_eq!(fixture.read(counter).await, 0);
}

#[tokio::test]
async fn a_transaction_has_one_time_and_the_next_has_its_own() {
    let fixture = Fixture::new();
    let start = fixture.clock.now();
    let clock = fixture.clock.clone();

    let at_its_end = fixture.write(move |db| {
        clock.advance(MINUTE);
        db.audit("ann", AuditAction::Pause, "all types", "")?;
        Ok(db.now())
    });

    assert_eq!(at_its_end.await, start);
    assert_eq!(fixture.read(|db| db.audit_after(0, 1)).await[0].at, start);
    assert_eq!(fixture.read(|db| Ok(db.now())).await, later(start, MINUTE));
    assert_eq!(fixture.write(|db| Ok(db.now())).await, later(start, MINUTE));
}

#[tokio::test]
async fn the_change_signal_fires_for_a_change_and_not_for_a_write_that_changes_nothing() {
    let fixture = Fixture::new();
    let mut changes = fixture.store.changes();

    fixture.write(|db| db.set_meta("counter", &1)).await;
    assert!(changes.has_changed().unwrap());

    changes.mark_unchanged();
    fixture.write(|db| db.set_meta("counter", &1)).await;
    fixture.write(counter).await;
    fixture.read(counter).await;
    assert!(!changes.has_changed().unwrap());
}

#[tokio::test]
async fn a_kept_value_of_another_shape_counts_as_absent() {
    in_one_write(|db| {
        db.set_meta("key", &"text")?;

        assert_eq!(db.meta::<String>("key")?.as_deref(), Some("text"));
        assert_eq!(db.meta::<u32>("key")?, None);
        assert_eq!(db.meta::<u32>("other")?, None);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn repeatable_writes_that_share_a_savepoint_each_count_once_when_one_of_them_fails() {
    let fixture = Fixture::new();
    let store = &fixture.store;
    let (all_queued, wait_for_the_rest) = mpsc::channel();

    let (held, first, refused, last, ()) = tokio::join!(
        biased;
        store.write(move |_| wait_for_the_rest.recv().map_err(|_| Problem::refused("not queued"))),
        store.write_repeatable(|| None, |db| add_one(db).and_then(|()| counter(db))),
        store.write_repeatable(|| None, |db| add_one(db).and(Err::<(), _>(Problem::refused("no")))),
        store.write_repeatable(|| None, |db| add_one(db).and_then(|()| counter(db))),
        async { all_queued.send(()).unwrap() },
    );

    assert_eq!(
        (held, first, refused, last),
        (Ok(()), Ok(1), Err(Problem::refused("no")), Ok(2))
    );
    assert_eq!(fixture.read(counter).await, 2);
}

#[tokio::test]
async fn text_comes_back_with_every_control_character() {
    in_one_write(|db| {
        let text = String::from_iter(('\0'..='\x1f').chain("\x01\x02 \\u0000 é".chars()));
        db.audit("ann", AuditAction::Note, &text, &text)?;

        let entry = db.audit_after(0, 1)?.remove(0);
        assert_eq!([entry.target, entry.reason], [text.clone(), text]);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_long_query_can_be_left_early_and_can_make_queries_of_its_own() {
    let fixture = Fixture::new();
    let fill = |db: &Db| (0..300).try_for_each(|_| db.audit("ann", AuditAction::Note, "", ""));
    fixture.write(fill).await;

    let sql = "SELECT id FROM audit WHERE id <= ?1 ORDER BY id";
    let sums = fixture.read(move |db| {
        let mut sums = Vec::new();
        db.for_each_row("SELECT id FROM audit ORDER BY id", &[], |outer| {
            let (last, mut sum) = (outer.integer(0)?, 0);
            db.for_each_row(sql, &[&last], |inner| {
                sum += inner.integer(0)?;
                Ok(ControlFlow::Continue(()))
            })?;
            sums.push(sum);
            Ok(if last == 100 {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        })?;
        Ok(sums)
    });

    assert_eq!(sums.await, Vec::from_iter((1..=100).map(|last| last * (last + 1) / 2)));
}
