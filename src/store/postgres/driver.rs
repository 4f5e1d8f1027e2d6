//! Running the store's statements and transactions on a PostgreSQL connection, which is opened when it is needed.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::cell::{Cell, cells_of, size_of_all};
use super::connection::closed;
use super::dialect::DIALECT;
use super::session::{Answer, Form, Rows, Session};
use super::shortcuts::{self, Counters, Held, Memory, OLDEST_USABLE_COLUMN, Offered, READ_COUNTERS};
use super::{CHANNEL, IDLE_WRITER_TIMEOUT, Membership, TAKE_WRITE_LOCK, migrate};
use crate::store::callbacks::CallLookup;
use crate::store::dialect::Dialect;
use crate::store::driver::{Driver, Scope, Visit};
use crate::store::error::StoreError;
use crate::store::value::{Params, Row};

/// An acknowledged callback must survive a crash, whatever the database's default is. A stricter setting is kept.
const DURABLE_COMMITS: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
/// A reader holds no lock that stops a writer, but its snapshot holds back the database's vacuum.
const READER_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '2min'";

const FIRST_PAGE_ROWS: usize = 32;
const LARGEST_PAGE_ROWS: usize = 8192;
const PAGE_BYTES: usize = 1 << 20;

pub struct Postgres {
    membership: Arc<Membership>,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    session: Option<Session>,
    /// Set from the start of a `Batch` to its end.
    batch: Option<Batch>,
    memory: Memory,
    open_cursors: usize,
    change_count: u64,
}

struct Batch {
    held: Held,
    at_start: Counters,
    at_savepoint: Counters,
    change_count_at_start: u64,
}

impl State {
    /// Runs `work` after all that is held back. A connection that fails is dropped, and with it the transaction.
    fn on_session<T>(
        &mut self,
        work: impl FnOnce(&mut Session, &mut Memory) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let session = self.session.as_mut().ok_or_else(closed)?;
        let sent = self.batch.as_mut().map_or(Ok(()), |batch| batch.held.send(session));

        let result = sent.and_then(|()| work(session, &mut self.memory));
        if matches!(result, Err(StoreError::Unreachable(_))) {
            self.session = None;
        }
        result
    }

    fn send(&mut self, sql: &'static str, params: Vec<Cell>) -> Result<(), StoreError> {
        self.on_session(|session, _| session.send(sql, Form::AsWritten, params))
    }

    fn ask(&mut self, sql: &'static str, form: Form, params: Vec<Cell>) -> Result<Answer, StoreError> {
        self.on_session(|session, _| session.ask(sql, form, params))
    }

    fn change(&mut self, sql: &'static str, form: Form, params: Vec<Cell>) -> Result<Answer, StoreError> {
        self.memory.clear();
        let answer = self.ask(sql, form, params)?;
        self.change_count += answer.count;
        Ok(answer)
    }

    fn offer(&mut self, sql: &'static str, params: Params) -> Result<Offered, StoreError> {
        let Some(batch) = &mut self.batch else {
            return Ok(Offered::Declined(cells_of(params)));
        };

        let offered = batch.held.hold(sql, cells_of(params), &mut self.memory);
        if batch.held.is_full() {
            self.on_session(|_, _| Ok(()))?;
        }
        if matches!(offered, Offered::Held(_)) {
            self.change_count += 1;
        }
        Ok(offered)
    }

    fn rows(&mut self, sql: &'static str, params: Params) -> Result<Rows, StoreError> {
        if !sql.trim_start().starts_with("SELECT") {
            return Ok(self.change(sql, Form::AsWritten, cells_of(params))?.rows);
        }

        let query = (sql, cells_of(params));
        let of_batch = self.batch.as_ref().and_then(|batch| batch.held.answer(sql));
        if let Some(rows) = of_batch.or_else(|| self.memory.recall(&query)) {
            return Ok(rows);
        }

        let rows = self.ask(sql, Form::AsWritten, query.1.clone())?.rows;
        if self.batch.is_none() || shortcuts::may_remember(sql) {
            self.memory.remember(query, &rows);
        }
        Ok(rows)
    }

    fn begin_batch(&mut self) -> Result<(), StoreError> {
        self.send("BEGIN", Vec::new())?;
        self.send(TAKE_WRITE_LOCK, Vec::new())?;

        let rows = self.ask(READ_COUNTERS, Form::AsWritten, Vec::new())?.rows;
        let row = rows.first().ok_or_else(|| StoreError::unreadable("no revision"))?;
        migrate::require_new_enough(row.integer(OLDEST_USABLE_COLUMN)?)?;

        let counters = Counters::read(row)?;
        self.batch = Some(Batch {
            held: Held::starting_at(counters),
            at_start: counters,
            at_savepoint: counters,
            change_count_at_start: self.change_count,
        });
        Ok(())
    }

    fn commit_batch(&mut self) -> Result<(), StoreError> {
        self.on_session(|_, _| Ok(()))?;
        let batch = self.batch.take().ok_or_else(closed)?;
        let has_changes = self.change_count != batch.change_count_at_start;

        let lease = self.on_session(|session, _| {
            batch.held.counters.save_changes_since(&batch.at_start, session)?;
            if has_changes {
                let params = vec![Cell::Text(CHANNEL.into()), Cell::Text(session.lease.id().into())];
                session.send("SELECT pg_notify(?1, ?2)", Form::AsWritten, params)?;
            }
            // In a transaction that has failed, COMMIT rolls back and reports no error. This statement does report one.
            session.send("SELECT 1", Form::AsWritten, Vec::new())?;
            Ok(session.lease.clone())
        })?;

        match self.ask("COMMIT", Form::AsWritten, Vec::new()) {
            // Work that cannot know where it stands must stop as after a crash, which every step allows for.
            Err(StoreError::Unreachable(cause)) if has_changes => {
                lease.end();
                Err(StoreError::CommitUnknown(cause.into()))
            }
            committed => committed.map(drop),
        }
    }

    fn undo(&mut self, script: &str) {
        self.memory.clear();
        self.open_cursors = 0;

        let undone = self.on_session(|session, _| match session.flush() {
            Err(lost @ StoreError::Unreachable(_)) => Err(lost),
            // What was still waiting may be what has failed.
            _ => session.run_script(script),
        });
        if undone.is_err() {
            self.session = None;
        }
    }
}

impl Postgres {
    pub fn new(membership: Arc<Membership>) -> Self {
        Self {
            membership,
            state: RefCell::default(),
        }
    }

    /// While there is no lease, the database is known to be away, and this fails at once.
    fn connect(&self, state: &mut State, settings: impl FnOnce() -> String) -> Result<(), StoreError> {
        let lease = self.membership.lease().map_err(StoreError::NoLease)?;
        state.memory.clear();
        state.open_cursors = 0;

        let is_stale = |session: &mut Session| session.lease.id() != lease.id() || session.is_closed();
        if state.session.as_mut().is_none_or(is_stale) {
            state.session = None;
            state.session = Some(Session::open(&self.membership.settings, lease, &settings())?);
        }
        Ok(())
    }

    /// The state is not borrowed while `visit` runs, since that may make queries of its own.
    fn visit_pages(&self, cursor: usize, visit: Visit) -> Result<(), StoreError> {
        let mut most = FIRST_PAGE_ROWS;
        loop {
            let rows = self
                .state
                .borrow_mut()
                .on_session(|session, _| session.fetch(cursor, most))?;
            if visit_all(&rows, visit).is_break() || rows.len() < most {
                return Ok(());
            }

            let row_bytes = (size_of_all(rows.iter().flatten()) / rows.len()).max(1);
            most = (PAGE_BYTES / row_bytes).clamp(1, LARGEST_PAGE_ROWS);
        }
    }
}

fn visit_all(rows: &Rows, visit: Visit) -> ControlFlow<()> {
    rows.iter().try_for_each(|row| visit(row))
}

impl Driver for Postgres {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn execute(&self, sql: &'static str, params: Params) -> Result<usize, StoreError> {
        let answer = self.state.borrow_mut().change(sql, Form::AsWritten, cells_of(params))?;
        Ok(answer.count as usize)
    }

    fn send(&self, sql: &'static str, params: Params) -> Result<(), StoreError> {
        let mut state = self.state.borrow_mut();
        let Offered::Declined(params) = state.offer(sql, params)? else {
            return Ok(());
        };

        state.memory.clear();
        // Its count is not known yet, so it is taken to change something.
        state.change_count += 1;
        state.send(sql, params)
    }

    fn insert(&self, sql: &'static str, params: Params) -> Result<i64, StoreError> {
        let mut state = self.state.borrow_mut();
        let rows = match state.offer(sql, params)? {
            Offered::Held(id) => return Ok(id),
            Offered::Declined(params) => state.change(sql, Form::ReturningId, params)?.rows,
        };
        rows.first().ok_or_else(|| StoreError::unreadable("no id"))?.integer(0)
    }

    fn query(&self, sql: &'static str, params: Params, visit: Visit) -> Result<(), StoreError> {
        let rows = self.state.borrow_mut().rows(sql, params)?;
        let _ = visit_all(&rows, visit);
        Ok(())
    }

    fn stream(&self, sql: &'static str, params: Params, visit: Visit) -> Result<(), StoreError> {
        let mut state = self.state.borrow_mut();
        let cursor = state.open_cursors;
        state.on_session(|session, _| session.send(sql, Form::Cursor(cursor), cells_of(params)))?;
        state.open_cursors += 1;
        drop(state);

        self.visit_pages(cursor, visit)?;

        let mut state = self.state.borrow_mut();
        state.open_cursors = cursor;
        match cursor {
            0 => state.send("CLOSE ALL", Vec::new()),
            _ => state.on_session(|session, _| session.run_script(&format!("CLOSE rows_{cursor}"))),
        }
    }

    fn prefetch(&self, lookups: &mut dyn Iterator<Item = CallLookup>) -> Result<(), StoreError> {
        self.state
            .borrow_mut()
            .on_session(|session, memory| shortcuts::prefetch(lookups, memory, session))
    }

    fn begin(&self, scope: Scope) -> Result<(), StoreError> {
        let mut state = self.state.borrow_mut();
        match scope {
            Scope::Read => {
                self.connect(&mut state, || READER_SETTINGS.into())?;
                state.send("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", Vec::new())
            }
            Scope::Batch => {
                self.connect(&mut state, || format!("{IDLE_WRITER_TIMEOUT}; {DURABLE_COMMITS}"))?;
                state.begin_batch()
            }
            Scope::Write => {
                let batch = state.batch.as_mut().ok_or_else(closed)?;
                batch.at_savepoint = batch.held.counters;
                state.send("SAVEPOINT work", Vec::new())
            }
        }
    }

    fn commit(&self, scope: Scope) -> Result<(), StoreError> {
        let mut state = self.state.borrow_mut();
        match scope {
            Scope::Read => state.ask("COMMIT", Form::AsWritten, Vec::new()).map(drop),
            Scope::Batch => state.commit_batch(),
            // This waits for its answer, so that a statement that has failed meanwhile fails the write that sent it.
            Scope::Write => state.ask("RELEASE work", Form::AsWritten, Vec::new()).map(drop),
        }
    }

    fn roll_back(&self, scope: Scope) {
        let mut state = self.state.borrow_mut();
        match (scope, &mut state.batch) {
            (Scope::Write, Some(batch)) => {
                batch.held = Held::starting_at(batch.at_savepoint);
                state.undo("ROLLBACK TO work; RELEASE work");
            }
            _ => {
                state.batch = None;
                state.undo("ROLLBACK");
            }
        }
    }

    fn change_count(&self) -> u64 {
        self.state.borrow().change_count
    }
}
