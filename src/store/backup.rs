//! Copying the store, and putting a copy back.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::Db;
use super::schema::{open_for_reading, open_for_writing, usable_version};
use crate::domain::attempt::Pause;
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

/// Makes `backup` the store, and returns where the old one went. No engine may be running.
pub fn restore(backup: &Path, store: &Path, by: &str) -> Result<Option<PathBuf>> {
    let with_suffix = |path: &Path, suffix: &str| PathBuf::from(format!("{}{suffix}", path.display()));
    let (at, draft) = (Timestamp::now(), with_suffix(store, ".restoring"));
    let _ = std::fs::remove_file(&draft);
    copy(backup, &draft)?;
    // What was queued at the backup may have run since, and must not run twice unasked.
    let (connection, reason) = (open_for_writing(&draft)?, "the store was restored from a backup");
    Db(&connection).set_pause(&Pause { server_type: None, by: by.into(), at, reason: reason.into(), brake: false })?;
    Db(&connection).audit(by, Deed::Pause, "all types", reason)?;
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
