//! Backing up a home into one SQLite file, and putting such a file back.

mod archive;
mod job_numbers;
mod unpack;

use std::path::{Path, PathBuf};

use archive::{Archive, SET_ASIDE};
use jiff::Timestamp;
pub use job_numbers::reserve_lost_job_numbers;
use rusqlite::Connection;
use tempfile::NamedTempFile;
pub use unpack::ConfigOutcome;
use unpack::Unpacker;

use super::schema::{open_for_reading, open_for_writing, usable_version, with_suffix};
use super::{Db, guard};
use crate::domain::attempt::{Attempt, Pause, Step};
use crate::domain::audit::AuditAction;
use crate::domain::{Problem, Result};
use crate::files::{self, DraftFolder, folder_of};

/// Opens a store or a backup that is sound, and that this hostgate can work with.
fn open_sound(path: &Path) -> Result<Connection> {
    let source = open_for_reading(path)?;
    if usable_version(&source, path)? == 0 {
        return Err(Problem::refused(format!(
            "{} is not a hostgate store; check the path",
            path.display()
        )));
    }
    let soundness: String = source.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if soundness != "ok" {
        return Err(Problem::refused(format!(
            "{} is damaged ({soundness}); use another backup",
            path.display()
        )));
    }
    Ok(source)
}

/// A whole, consistent copy in a private file, even while an engine works on the source.
fn copy_into(drafts: &DraftFolder, source: &Connection) -> Result<NamedTempFile> {
    let copy = NamedTempFile::new_in(drafts.path()).map_err(|error| Problem::io("write in", drafts.path(), error))?;
    source.execute(
        "VACUUM INTO CAST(? AS TEXT)",
        [copy.path().as_os_str().as_encoded_bytes()],
    )?;
    Ok(copy)
}

/// Also removes the drafts that a killed backup or restore left in `folder`, since they are as large as a backup.
fn drafts_in(folder: &Path) -> Result<DraftFolder> {
    let _ = files::sweep(folder, files::is_draft);
    DraftFolder::new_in(folder).map_err(|error| Problem::io("write in", folder, error))
}

fn close(connection: Connection) -> Result<()> {
    connection.close().map_err(|(_, error)| error.into())
}

/// Writes the store, the files beside it and the config into a new file at `to`.
pub fn back_up(store: &Path, config_file: &Path, to: &Path) -> Result<()> {
    let _guard = guard::share_if_present(store)?;
    let source = open_sound(store)?;
    let drafts = drafts_in(folder_of(to))?;
    let copy = copy_into(&drafts, &source)?;
    close(source)?;

    // After the store, so that every job that the copy names is among the files.
    let backup = Connection::open(copy.path())?;
    archive::pack(&backup, folder_of(store), config_file)?;
    close(backup)?;

    copy.as_file()
        .sync_all()
        .map_err(|error| Problem::io("write", to, error))?;
    copy.persist_noclobber(to)
        .map_err(|error| Problem::io("create", to, error.error))?;
    files::sync_folder(folder_of(to));
    Ok(())
}

/// A backup knows nothing of what came after it. What it has queued may have run, and must not run again unasked.
fn allow_for_lost_time(db: &Db, revoked: &[String], by: &str, at: Timestamp) -> Result<()> {
    let reason = "the store was restored from a backup";
    db.set_pause(&Pause {
        server_type: None,
        by: by.into(),
        at,
        reason: reason.into(),
        automatic: false,
    })?;
    db.audit(by, AuditAction::Pause, "all types", reason)?;
    // A pause holds only what waits in the queue.
    for attempt in db.attempts_at(Step::Preparing)? {
        db.save_attempt(&Attempt {
            step: Step::Waiting,
            ..attempt
        })?;
    }
    for hash in revoked {
        if let Some((id, mut token)) = db
            .token_with_hash(hash)?
            .filter(|(_, token)| token.revoked_at.is_none())
        {
            token.revoked_at = Some(at);
            db.save_token(id, &token)?;
            db.audit(
                by,
                AuditAction::RevokeToken,
                &token.name,
                "it was revoked after the backup was made",
            )?;
        }
    }
    Ok(())
}

/// A copy of the backup's store, without the files that came with it.
fn copy_store_only(drafts: &DraftFolder, backup: &Connection) -> Result<NamedTempFile> {
    let whole = copy_into(drafts, backup)?;
    let connection = Connection::open(whole.path())?;
    connection.execute_batch("PRAGMA journal_mode = OFF; DROP TABLE IF EXISTS backup_files")?;
    copy_into(drafts, &connection)
}

/// Returns where the old store went, if there was one.
fn replace_store(store: &Path, draft: &Path, suffix: &str) -> Result<Option<PathBuf>> {
    let kept = store.exists().then(|| with_suffix(store, suffix));
    // The write-ahead log belongs to the old file, and would corrupt the new one.
    for suffix in ["", "-wal", "-shm"] {
        let old = with_suffix(store, suffix);
        if old.exists() {
            let moved = kept.as_ref().map_or_else(
                || std::fs::remove_file(&old),
                |kept| std::fs::rename(&old, with_suffix(kept, suffix)),
            );
            moved.map_err(|error| Problem::io("move", &old, error))?;
        }
    }

    std::fs::rename(draft, store).map_err(|error| Problem::io("create", store, error))?;
    files::sync_folder(folder_of(store));
    Ok(kept)
}

pub struct Restored {
    pub old_store: Option<PathBuf>,
    pub config: ConfigOutcome,
    /// How many files and jobs made way for the backup's. They are kept, with `suffix` added to their names.
    pub set_aside: usize,
    pub suffix: String,
}

/// Makes `backup` the store, and puts its files back. The store changes last, so a restore that fails can be repeated.
pub fn restore(backup: &Path, store: &Path, config_file: &Path, by: &str) -> Result<Restored> {
    let _guard = guard::exclude_others(store)?;
    let source = open_sound(backup)?;
    let archive = Archive::of(&source).map_err(|problem| problem.about(backup.display()))?;

    let drafts = drafts_in(folder_of(store))?;
    let draft = copy_store_only(&drafts, &source)?.into_temp_path();
    let connection = open_for_writing(&draft)?;
    let db = Db(&connection, jiff::Timestamp::now());

    // The old store may be missing or damaged: that is what a restore is for.
    let revoked = open_for_reading(store)
        .and_then(|old| Db(&old, jiff::Timestamp::now()).revoked_hashes())
        .unwrap_or_default();
    let old_salt = open_for_reading(store)
        .and_then(|old| Db(&old, jiff::Timestamp::now()).salt())
        .ok();
    let at = Timestamp::now();
    db.atomically(|db| {
        db.audit(
            by,
            AuditAction::Restore,
            &backup.to_string_lossy(),
            "the store was replaced by this backup",
        )?;
        allow_for_lost_time(db, &revoked, by, at)
    })?;

    let suffix = format!("{SET_ASIDE}{}", at.as_millisecond());
    // A store's salt is drawn once, so it tells whether two stores have the same origin.
    let salt = db.salt()?;
    let is_another_site = old_salt.is_some_and(|old_salt| old_salt != salt);
    let mut unpacker = Unpacker {
        state_dir: folder_of(store),
        suffix: &suffix,
        is_another_site,
        set_aside: 0,
    };
    let config = archive.map_or(Ok(ConfigOutcome::Unchanged), |archive| {
        unpacker.unpack(&archive, config_file)
    })?;
    job_numbers::claim_job_numbers(&db, &mut unpacker)?;
    let set_aside = unpacker.set_aside;

    close(connection)?;
    let old_store = replace_store(store, &draft, &suffix)?;
    Ok(Restored {
        old_store,
        config,
        set_aside,
        suffix,
    })
}
