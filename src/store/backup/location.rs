//! Backs up, restores and copies a store of either kind.
//!
//! A store in PostgreSQL is first written out as a SQLite home, so that one piece of code makes and restores all backups.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::database::{Database, IfNotEmpty};
use super::members::SET_ASIDE;
use super::pieces::{self, Secrets};
use super::summary::Summary;
use super::{Restored, back_up, drafts_in, restore};
use crate::clock::Clock;
use crate::domain::audit::AuditAction;
use crate::domain::{Problem, Result};
use crate::files::folder_of;
use crate::store::driver::Scope;
use crate::store::sqlite::{self, Sqlite, guard};
use crate::store::{Db, Membership};

const STAGED_STORE: &str = "hostgate.db";

/// Where a store is. Its methods block.
pub enum Location {
    /// A SQLite file, in its state folder.
    File(PathBuf),
    Database(Arc<Membership>),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Database(membership) => f.write_str(&membership.label()),
        }
    }
}

/// What was copied, and found to be the same in the copy.
#[derive(Serialize)]
pub struct Copied {
    pub from: String,
    pub to: String,
    pub callbacks: u64,
    pub audit_entries: u64,
    pub files: u64,
}

impl Location {
    /// Writes the store, its files, the private keys in `state_dir` and the config into a new file at `to`.
    pub fn back_up(&self, state_dir: &Path, config_file: &Path, to: &Path) -> Result<()> {
        let membership = match self {
            Self::File(store) => return back_up(store, state_dir, config_file, to),
            Self::Database(membership) => membership,
        };

        let staging = drafts_in(folder_of(to))?;
        let staged = staging.path().join(STAGED_STORE);
        Database::new(membership).export(&staged, staging.path(), false)?;
        back_up(&staged, state_dir, config_file, to)
    }

    /// The store that is replaced is kept in `state_dir`, if it held anything.
    pub fn restore(&self, backup: &Path, state_dir: &Path, config_file: &Path, by: &str) -> Result<Restored> {
        let database = match self {
            Self::File(store) => return restore(backup, store, state_dir, config_file, by),
            Self::Database(membership) => Database::new(membership),
        };
        Sqlite::open_checked(backup)?;
        let is_empty = database.write(|db| database.require_alone(db).and_then(|()| db.is_empty()))?;

        let staging = drafts_in(state_dir)?;
        let staged = staging.path().join(STAGED_STORE);
        let now = Clock::System.now().as_millisecond();
        let old_store = (!is_empty).then(|| state_dir.join(format!("database{SET_ASIDE}{now}")));
        if let Some(old_store) = &old_store {
            let fix = "the present store cannot be kept, so nothing was restored; restore into an empty database";
            database
                .export(&staged, staging.path(), false)
                .map_err(|problem| problem.about(fix))?;
            back_up(&staged, state_dir, config_file, old_store)?;
        }

        let restored = restore(backup, &staged, state_dir, config_file, by)?;
        database.import(&staged, staging.path(), IfNotEmpty::Replace)?;
        Ok(Restored { old_store, ..restored })
    }

    /// The source must be stopped, and stays as it is. Passing files are written in `state_dir`.
    pub fn copy_to(&self, target: &Self, state_dir: &Path, by: &str) -> Result<Copied> {
        let staging = drafts_in(state_dir)?;
        let record = |db: &Db| db.audit(by, AuditAction::CopyStore, &target.to_string(), &format!("from {self}"));

        let summary = match (self, target) {
            (Self::File(file), Self::Database(target)) => {
                let _lock = guard::exclude_others(file)?;
                // An older store is migrated for the copy, so that is done to a draft.
                let draft = Sqlite::open_checked(file)?.copy_into(&staging)?.into_temp_path();
                import(target, &draft, folder_of(file), record)?
            }
            (Self::Database(source), Self::Database(target)) => {
                let staged = staging.path().join(STAGED_STORE);
                stopped(source)?.export(&staged, staging.path(), false)?;
                import(target, &staged, staging.path(), record)?
            }
            (Self::Database(source), Self::File(file)) => export(&stopped(source)?, file, record)?,
            (Self::File(_), Self::File(_)) => {
                return Err(Problem::invalid(
                    "this home's store is SQLite already; to move it, use `hostgate backup` and `hostgate restore`",
                ));
            }
        };

        Ok(Copied {
            from: self.to_string(),
            to: target.to_string(),
            callbacks: summary.rows_in("callbacks"),
            audit_entries: summary.rows_in("audit"),
            files: summary.file_count,
        })
    }
}

fn stopped(membership: &Arc<Membership>) -> Result<Database> {
    let database = Database::new(membership);
    database.write(|db| database.require_alone(db))?;
    Ok(database)
}

fn import(
    target: &Arc<Membership>,
    file: &Path,
    state_dir: &Path,
    record: impl FnOnce(&Db) -> Result<()>,
) -> Result<Summary> {
    let database = Database::new(target);
    let summary = database.import(file, state_dir, IfNotEmpty::Refuse)?;
    database.write(record).map(|()| summary)
}

/// The store appears last, so a copy that fails is never taken for one.
fn export(source: &Database, file: &Path, record: impl FnOnce(&Db) -> Result<()>) -> Result<Summary> {
    let state_dir = folder_of(file);
    crate::platform::create_private_dir(state_dir).map_err(|error| Problem::io("create", state_dir, error))?;
    let _lock = guard::exclude_others(file)?;
    require_no_store(file)?;

    let drafts = drafts_in(state_dir)?;
    let draft = drafts.path().join(STAGED_STORE);
    let summary = source.export(&draft, state_dir, true)?;

    let copy = Sqlite::open_for_writing(&draft)?;
    Db::new(&copy, Clock::System.now()).atomically(Scope::Batch, record)?;
    copy.close()?;
    sqlite::replace_store(file, &draft, "")?;
    Ok(summary)
}

fn require_no_store(file: &Path) -> Result<()> {
    let in_the_way = |path: &Path| {
        Err(Problem::refused(format!(
            "{} is left from an earlier store; move hostgate.db, jobs, salt-jobs, inventory, lasting and known_hosts \
             out of that folder, or name a file in another with --to sqlite:PATH",
            path.display()
        )))
    };
    if file.exists() {
        return in_the_way(file);
    }

    let state_dir = folder_of(file);
    pieces::for_each_piece(state_dir, Secrets::AsTheyAre, |name, _, _| {
        in_the_way(&state_dir.join(name))
    })
}
