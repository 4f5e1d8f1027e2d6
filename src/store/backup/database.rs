//! Moves a whole store between PostgreSQL and a SQLite file with its state folder, and compares the two.

use std::path::Path;
use std::sync::Arc;

use super::job_numbers::reserve_up_to;
use super::pieces::{self, PieceWriter, Secrets};
use super::summary::Summary;
use super::tables;
use crate::clock::Clock;
use crate::domain::audit::ENGINE;
use crate::domain::{Problem, Result};
use crate::files::state::{JOB_FOLDERS, job_numbers};
use crate::store::driver::Scope;
use crate::store::postgres::Postgres;
use crate::store::sqlite::Sqlite;
use crate::store::{Db, Membership};

const BEFORE_IMPORT: [&str; 3] = [
    // Listing a large state folder takes a while, and no other process is there to be held up.
    "SET LOCAL idle_in_transaction_session_timeout = 0",
    // A rollback undoes a `setval` only after `RESTART IDENTITY`, so every table with ids is named here.
    "TRUNCATE tokens, callbacks, attempts, audit, outbox, pending_actions, expected_rows, write_backs, alerts,
              expected_identifiers, search_blocks, files, jobs RESTART IDENTITY CASCADE",
    // Row by row, the triggers would change the same totals a million times. Those are copied anyway.
    "ALTER TABLE callbacks DISABLE TRIGGER USER",
];
const AFTER_IMPORT: &str = "ALTER TABLE callbacks ENABLE TRIGGER USER";

#[derive(Clone, Copy, PartialEq)]
pub enum IfNotEmpty {
    Refuse,
    Replace,
}

impl Db<'_> {
    /// An engine that has only been started leaves a store empty.
    pub fn is_empty(&self) -> Result<bool> {
        let sql = "SELECT 1 WHERE EXISTS (SELECT 1 FROM tokens) OR EXISTS (SELECT 1 FROM callbacks)
                   OR EXISTS (SELECT 1 FROM expected_lists) OR EXISTS (SELECT 1 FROM audit WHERE actor != ?1)";
        Ok(self.integer(sql, &[&ENGINE])?.is_none())
    }
}

/// Its methods block.
pub struct Database {
    membership: Arc<Membership>,
    reader: Postgres,
    writer: Postgres,
}

impl Database {
    pub fn new(membership: &Arc<Membership>) -> Self {
        Self {
            membership: membership.clone(),
            reader: Postgres::new(membership.clone()),
            writer: Postgres::new(membership.clone()),
        }
    }

    pub fn read<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        Db::new(&self.reader, Clock::System.now()).atomically(Scope::Read, work)
    }

    pub fn write<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        Db::new(&self.writer, Clock::System.now()).atomically(Scope::Batch, work)
    }

    /// In a write, no process can then join until that write has ended.
    pub fn require_alone(&self, db: &Db) -> Result<()> {
        db.execute("SELECT FROM election FOR UPDATE", &[])?;

        let sql = "SELECT count(*) FROM leases WHERE id != ?1 AND id NOT IN (SELECT id FROM lapsed_leases)";
        if db.count(sql, &[&self.membership.lease()?.id()])? == 0 {
            return Ok(());
        }
        Err(Problem::refused(format!(
            "the {} is in use; stop every replica, console and command that uses it first",
            self.membership.label()
        )))
    }

    /// Writes one snapshot into a new SQLite file, and its files into `state_dir`.
    pub fn export(&self, file: &Path, state_dir: &Path, is_lasting: bool) -> Result<Summary> {
        let sqlite = Sqlite::open_for_writing(file)?;
        let copy = Db::new(&sqlite, Clock::System.now());

        let of_source = self.read(|source| {
            copy.atomically(Scope::Batch, |copy| tables::copy_all(source, copy))?;

            let mut writer = PieceWriter::new(state_dir, is_lasting);
            source.for_each_piece(|name, part, bytes| writer.add(name, part, bytes))?;
            writer.finish()?;
            for (_, folder) in JOB_FOLDERS {
                reserve_up_to(&state_dir.join(folder), source.highest_job_number(folder)?)?;
            }
            Summary::of_database(source)
        })?;

        Summary::of_home(&copy, state_dir, Secrets::AsTheyAre)?.require_same_as(&of_source)?;
        sqlite.close()?;
        Ok(of_source)
    }

    /// Takes in a SQLite file and the files in `state_dir`, in one transaction. An older file is migrated in place.
    pub fn import(&self, file: &Path, state_dir: &Path, if_not_empty: IfNotEmpty) -> Result<Summary> {
        let sqlite = Sqlite::open_for_writing(file)?;
        let source = Db::new(&sqlite, Clock::System.now());

        self.write(|copy| {
            self.require_alone(copy)?;
            if if_not_empty == IfNotEmpty::Refuse && !copy.is_empty()? {
                return Err(Problem::refused(format!(
                    "the {} already holds a store; copy into an empty one",
                    self.membership.label()
                )));
            }

            BEFORE_IMPORT.iter().try_for_each(|sql| copy.execute(sql, &[]))?;
            tables::copy_all(&source, copy)?;
            import_files(&source, state_dir, copy)?;
            copy.execute(AFTER_IMPORT, &[])
        })?;

        let of_copy = self.read(Summary::of_database)?;
        of_copy.require_same_as(&Summary::of_home(&source, state_dir, Secrets::BlankedOut)?)?;
        Ok(of_copy)
    }
}

fn import_files(source: &Db, state_dir: &Path, copy: &Db) -> Result<()> {
    pieces::for_each_piece(state_dir, Secrets::BlankedOut, |name, part, bytes| {
        copy.write_file_pieces(name, part, bytes)
    })?;

    for (backend, folder) in JOB_FOLDERS {
        let mut numbers = job_numbers(&state_dir.join(folder))?;
        numbers.extend(Some(source.highest_job_on_record(backend)?).filter(|number| *number > 0));
        numbers
            .into_iter()
            .try_for_each(|number| copy.add_job_number(folder, number))?;
    }
    Ok(())
}
