//! Copying the store, and putting a copy back.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::Db;
use super::schema::{open_for_reading, open_for_writing, usable_version, with_suffix};
use crate::domain::attempt::{Attempt, Pause, Step};
use crate::domain::audit::Deed;
use crate::domain::{Problem, Result};

/// Writes a whole, consistent copy of the store at `from`, even while an engine works on it.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let source = open_for_reading(from)?;
    if usable_version(&source, from)? == 0 {
        return Err(Problem::refused(format!("{} is not a hostgate store; check the path", from.display())));
    }
    let soundness: String = source.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if soundness != "ok" {
        return Err(Problem::refused(format!("{} is damaged ({soundness}); use another backup", from.display())));
    }
    let folder = to.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let draft = tempfile::NamedTempFile::new_in(folder).map_err(|error| Problem::io("write in", folder, error))?;
    source.execute("VACUUM INTO ?", [draft.path().to_string_lossy()])?;
    draft.as_file().sync_all().map_err(|error| Problem::io("write", to, error))?;
    draft.persist_noclobber(to).map(drop).map_err(|error| Problem::io("create", to, error.error))
}

/// A backup knows nothing of what came after it. What it has queued may have run, and must not run again unasked.
fn allow_for_lost_time(db: &Db, revoked: &[String], by: &str, at: Timestamp) -> Result<()> {
    let reason = "the store was restored from a backup";
    db.set_pause(&Pause { server_type: None, by: by.into(), at, reason: reason.into(), brake: false })?;
    db.audit(by, Deed::Pause, "all types", reason)?;
    // A pause holds only what waits in the queue.
    for attempt in db.attempts_at(Step::Preparing)? {
        db.save_attempt(&Attempt { step: Step::Waiting, ..attempt })?;
    }
    for hash in revoked {
        if let Some((id, mut token)) = db.token_with_hash(hash)?.filter(|(_, token)| token.revoked_at.is_none()) {
            token.revoked_at = Some(at);
            db.save_token(id, &token)?;
            db.audit(by, Deed::RevokeToken, &token.name, "it was revoked after the backup was made")?;
        }
    }
    Ok(())
}

/// Makes `backup` the store, and returns where the old one went. No engine may be running.
pub fn restore(backup: &Path, store: &Path, by: &str) -> Result<Option<PathBuf>> {
    let (at, draft) = (Timestamp::now(), with_suffix(store, ".restoring"));
    let _ = std::fs::remove_file(&draft);
    copy(backup, &draft)?;
    let connection = open_for_writing(&draft)?;
    // The old store may be missing or damaged: that is what a restore is for.
    let revoked = open_for_reading(store).and_then(|old| Db(&old).revoked_hashes()).unwrap_or_default();
    Db(&connection).atomically(|db| allow_for_lost_time(db, &revoked, by, at))?;
    connection.close().map_err(|(_, error)| error)?;

    let kept = store.exists().then(|| with_suffix(store, &format!(".before-{}", at.as_millisecond())));
    // The write-ahead log belongs to the old file, and would corrupt the new one.
    for suffix in ["", "-wal", "-shm"] {
        let old = with_suffix(store, suffix);
        if old.exists() {
            let moved = kept
                .as_ref()
                .map_or_else(|| std::fs::remove_file(&old), |kept| std::fs::rename(&old, with_suffix(kept, suffix)));
            moved.map_err(|error| Problem::io("move", &old, error))?;
        }
    }
    std::fs::rename(&draft, store).map_err(|error| Problem::io("create", store, error))?;
    Ok(kept)
}
