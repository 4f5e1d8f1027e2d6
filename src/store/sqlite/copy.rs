//! Copying a database file while it is in use, and putting a copy in the store's place.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use tempfile::NamedTempFile;

use super::Sqlite;
use super::migrate::{not_a_store, usable_version};
use crate::domain::{Code, Problem, Result};
use crate::files::{self, DraftFolder, with_suffix};
use crate::platform;
use crate::store::proofs::CHALLENGE_KEY;

/// The database, its write-ahead log, and the index of that log.
const FILE_SUFFIXES: [&str; 3] = ["", "-wal", "-shm"];

impl Sqlite {
    /// Opens a store or a backup for reading. Refuses one that is damaged, or that this hostgate cannot work with.
    pub fn open_checked(path: &Path) -> Result<Self> {
        let source = Self::open_for_reading(path)?;
        if usable_version(&source.connection, path)? == 0 {
            return Err(not_a_store(path));
        }

        let verdict: String = source
            .connection
            .query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict != "ok" {
            let message = format!("{} is damaged ({verdict}); use another backup", path.display());
            return Err(Problem::refused(message).with_code(Code::StoreDamaged));
        }
        Ok(source)
    }

    /// A whole, consistent copy in a private file, even while an engine writes to the source. Only the key of the
    /// challenges is left out, and an engine makes a new one.
    pub fn copy_into(&self, drafts: &DraftFolder) -> Result<NamedTempFile> {
        let folder = drafts.path();
        let copy = NamedTempFile::new_in(folder).map_err(|error| Problem::io("write in", folder, error))?;
        platform::make_temp_file_private(copy.path());

        // The path is passed as bytes, since it need not be UTF-8.
        let path = copy.path().as_os_str().as_encoded_bytes();
        self.connection.execute("VACUUM INTO CAST(? AS TEXT)", [path])?;

        let connection = Connection::open(copy.path())?;
        connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA secure_delete = ON")?;
        connection.execute("DELETE FROM meta WHERE key = ?", [CHALLENGE_KEY])?;
        Ok(copy)
    }

    /// A copy of a backup's store, without the files that came with it.
    pub fn copy_without_files(&self, drafts: &DraftFolder) -> Result<NamedTempFile> {
        let whole = self.copy_into(drafts)?;

        let connection = Connection::open(whole.path())?;
        connection.execute_batch("PRAGMA journal_mode = OFF; DROP TABLE IF EXISTS backup_files")?;

        // Dropping a table does not shrink the file, but copying it again does.
        Self::new(connection).copy_into(drafts)
    }
}

/// Moves `draft` to `store`. An old store is kept with `kept_suffix` added to its name, and its new path is returned.
pub fn replace_store(store: &Path, draft: &Path, kept_suffix: &str) -> Result<Option<PathBuf>> {
    let kept = store.exists().then(|| with_suffix(store, kept_suffix));

    // The write-ahead log belongs to the old file, and would corrupt the new one.
    for suffix in FILE_SUFFIXES {
        let old = with_suffix(store, suffix);
        if !old.exists() {
            continue;
        }

        let moved = match &kept {
            Some(kept) => platform::rename(&old, &with_suffix(kept, suffix)),
            None => fs::remove_file(&old),
        };
        moved.map_err(|error| Problem::io("move", &old, error))?;
    }

    platform::rename(draft, store).map_err(|error| Problem::io("create", store, error))?;
    files::sync_folder(files::folder_of(store));
    Ok(kept)
}
