//! Backing up a home into one SQLite file, putting such a file back, and copying a store to another kind of database.

mod database;
mod job_numbers;
mod location;
mod members;
mod pieces;
mod summary;
mod tables;
mod unpack;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
pub use job_numbers::reserve_lost_job_numbers;
pub use location::{Copied, Location};
use members::{Folders, SET_ASIDE};
pub use unpack::ConfigOutcome;
use unpack::Unpacker;

use super::Db;
use super::driver::Scope;
use super::sqlite::{self, Archive, ArchiveWriter, Sqlite, guard};
use crate::clock::Clock;
use crate::domain::attempt::{self, Event, Pause, Step};
use crate::domain::audit::AuditAction;
use crate::domain::{Problem, Result};
use crate::files::{self, DraftFolder, folder_of};

/// Also removes the drafts that a killed backup or restore left in `folder`, since they are as large as a backup.
fn drafts_in(folder: &Path) -> Result<DraftFolder> {
    let _ = files::sweep(folder, files::is_draft);
    DraftFolder::new_in(folder).map_err(|error| Problem::io("write in", folder, error))
}

/// Writes the store, the files beside it and the config into a new file at `to`.
fn back_up(store: &Path, state_dir: &Path, config_file: &Path, to: &Path) -> Result<()> {
    let _lock = guard::share_if_present(store)?;

    let source = Sqlite::open_checked(store)?;
    let drafts = drafts_in(folder_of(to))?;
    let copy = source.copy_into(&drafts)?;
    source.close()?;

    // The files are added after the store is copied, so that every job that the copy names is among them.
    let archive = ArchiveWriter::open(copy.path())?;
    let of_store = folder_of(store);
    members::pack(&archive, Folders { of_store, state_dir }, config_file)?;
    archive.finish()?;

    let synced = copy.as_file().sync_all();
    synced.map_err(|error| Problem::io("write", to, error))?;
    copy.persist_noclobber(to)
        .map_err(|error| Problem::io("create", to, error.error))?;
    files::sync_folder(folder_of(to));
    Ok(())
}

/// A backup knows nothing of what came after it. What it has queued may have run, and must not run again unasked.
fn allow_for_lost_time(db: &Db, by: &str) -> Result<()> {
    let reason = "the store was restored from a backup";
    db.set_pause(&Pause {
        server_type: None,
        by: by.into(),
        at: db.now(),
        reason: reason.into(),
        automatic: false,
    })?;
    db.audit(by, AuditAction::Pause, "all types", reason)?;

    // A pause holds only what waits in the queue.
    for attempt in [db.attempts_at(Step::Preparing)?, db.attempts_at(Step::HandingOver)?].concat() {
        let callback = db.callback(attempt.callback)?;
        let next = attempt::next(attempt, callback, Event::Restored, db.now())?;
        if next.has_changed_callback() {
            db.save_callback(next.callback())?;
        }
        db.save_attempt(&next.attempt)?;
    }
    Ok(())
}

/// Revokes the tokens that were revoked after the backup was made, so that a restore brings none of them back.
fn revoke_again(db: &Db, revoked_hashes: &[String], by: &str) -> Result<()> {
    for hash in revoked_hashes {
        let Some((id, mut token)) = db.token_with_hash(hash)? else {
            continue;
        };
        if token.revoked_at.is_some() {
            continue;
        }

        token.revoked_at = Some(db.now());
        db.save_token(id, &token)?;

        let reason = "it was revoked after the backup was made";
        db.audit(by, AuditAction::RevokeToken, &token.name, reason)?;
    }
    Ok(())
}

/// What a restore needs to know of the store that it replaces.
#[derive(Default)]
struct OldStore {
    revoked_hashes: Vec<String>,
    salt: Option<String>,
}

impl OldStore {
    /// Reads as much as it can. The old store may be missing or damaged, since that is what a restore is for.
    fn read(path: &Path, now: Timestamp) -> Self {
        let Ok(connection) = Sqlite::open_for_reading(path) else {
            return Self::default();
        };

        let db = Db::new(&connection, now);
        Self {
            revoked_hashes: db.revoked_hashes().unwrap_or_default(),
            salt: db.salt().ok(),
        }
    }

    /// A store's salt is drawn once, so it tells whether two stores have the same origin.
    fn is_another_site_than(&self, restored: &Db) -> Result<bool> {
        let salt = restored.salt()?;
        Ok(self.salt.as_ref().is_some_and(|old_salt| *old_salt != salt))
    }
}

/// The backup's files, if it has any.
fn checked_archive(backup: &Sqlite) -> Result<Option<Archive<'_>>> {
    let archive = Archive::of(backup)?;
    if let Some(archive) = &archive {
        members::require_known_names(archive)?;
    }
    Ok(archive)
}

pub struct Restored {
    pub old_store: Option<PathBuf>,
    pub config: ConfigOutcome,
    /// How many files and jobs were moved aside for the backup's. They are kept, with `suffix` added to their names.
    pub set_aside: usize,
    pub suffix: String,
}

/// Makes `backup` the store, and puts its files back. The store changes last, so a restore that fails can be repeated.
fn restore(backup: &Path, store: &Path, state_dir: &Path, config_file: &Path, by: &str) -> Result<Restored> {
    let _lock = guard::exclude_others(store)?;
    let source = Sqlite::open_checked(backup)?;
    let archive = checked_archive(&source).map_err(|problem| problem.about(backup.display()))?;

    let drafts = drafts_in(folder_of(store))?;
    let draft = source.copy_without_files(&drafts)?.into_temp_path();
    let connection = Sqlite::open_for_writing(&draft)?;
    let db = Db::new(&connection, Clock::System.now());

    let old = OldStore::read(store, db.now());
    db.atomically(Scope::Batch, |db| {
        let reason = "the store was replaced by this backup";
        db.audit(by, AuditAction::Restore, &backup.to_string_lossy(), reason)?;
        allow_for_lost_time(db, by)?;
        revoke_again(db, &old.revoked_hashes, by)
    })?;

    let suffix = format!("{SET_ASIDE}{}", db.now().as_millisecond());
    let mut unpacker = Unpacker {
        folders: Folders {
            of_store: folder_of(store),
            state_dir,
        },
        suffix: &suffix,
        is_another_site: old.is_another_site_than(&db)?,
        set_aside: 0,
    };
    let config = match &archive {
        Some(archive) => unpacker.unpack(archive, config_file)?,
        None => ConfigOutcome::Unchanged,
    };
    job_numbers::claim_job_numbers(&db, &mut unpacker)?;
    let set_aside = unpacker.set_aside;

    connection.close()?;
    let old_store = sqlite::replace_store(store, &draft, &suffix)?;
    Ok(Restored {
        old_store,
        config,
        set_aside,
        suffix,
    })
}
