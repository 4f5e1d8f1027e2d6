//! Replacing a file without ever leaving half of one, and removing a file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{draft_file, folder_of, put_in_place};
use crate::domain::{Problem, Result};
use crate::platform;

/// A new file is private to its owner. An old one keeps its owner and permissions, and a link keeps pointing at it.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    write_and_rename(&target_of(path), contents).map_err(|error| Problem::io("write", path, error))
}

/// Fails if `replace` could not make its draft beside the file.
pub fn require_replaceable(path: &Path) -> Result<()> {
    let target = target_of(path);
    let folder = folder_of(&target);
    let tried = fs::create_dir_all(folder).and_then(|()| draft_file(folder));
    tried.map(drop).map_err(|error| Problem::io("write", path, error))
}

fn target_of(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.into())
}

fn write_and_rename(target: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = folder_of(target);
    fs::create_dir_all(folder)?;

    let mut draft = draft_file(folder)?;
    draft.write_all(contents)?;
    platform::copy_access(target, &draft)?;
    draft.as_file().sync_all()?;

    put_in_place(draft, target)?;
    sync_folder(folder);
    Ok(())
}

/// Makes a rename in the folder outlast a power cut. Not every system can, and the rename has happened either way.
pub fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// Returns whether there was a file to remove.
pub fn remove_if_present(path: &Path) -> Result<bool> {
    match fs::remove_file(path) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(Problem::io("remove", path, error)),
    }
}
