//! Reading text as editors save it, replacing a file without ever leaving half of one, and file locks.

mod disk;
mod drafts;
mod locks;
mod records;
pub mod state;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

pub use disk::DiskSpace;
pub use drafts::{DraftFolder, draft_file, is_draft, sweep};
pub use locks::{FOLDER_LOCK, is_locked, open_lock};
pub use records::{entries, read_json, write_json};

use crate::domain::{Problem, Result};

/// The limit on a file that is read into memory: a config, a stack, a certificate or a record.
const LARGEST_FILE_MIB: usize = 16;

fn require_within_limit(bytes: &[u8]) -> io::Result<()> {
    if bytes.len() <= LARGEST_FILE_MIB << 20 {
        return Ok(());
    }
    let why = format!("it is larger than the limit of {LARGEST_FILE_MIB} MiB; check that it is the right file");
    Err(io::Error::new(io::ErrorKind::FileTooLarge, why))
}

/// As `std::fs::read`, but a file past the limit is an error, even a pipe or a device that never ends.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?
        .take((LARGEST_FILE_MIB << 20) as u64 + 1)
        .read_to_end(&mut bytes)?;
    require_within_limit(&bytes).map(|()| bytes)
}

/// UTF-8, or whatever a byte-order mark says.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if !malformed {
        return Ok(text.into_owned());
    }
    let line = text
        .lines()
        .position(|line| line.contains(char::REPLACEMENT_CHARACTER))
        .unwrap_or_default()
        + 1;
    Err(Problem::invalid(format!(
        "line {line} is not UTF-8 text; save it as UTF-8"
    )))
}

pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    match read_bytes(path) {
        Ok(bytes) => decode(&bytes)
            .map(Some)
            .map_err(|problem| problem.about(path.display())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Problem::invalid(format!("cannot read {}: {error}", path.display()))),
    }
}

pub fn read(path: &Path) -> Result<String> {
    read_if_present(path)?.ok_or_else(|| Problem::invalid(format!("{} does not exist; check the path", path.display())))
}

/// The folder that holds `path`, which for a bare name is the current one.
pub fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// The path with `suffix` added to the end of its name.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// A new file is private to its owner; an old one keeps its permissions, and a link keeps pointing at it.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    let write = || -> io::Result<()> {
        let folder = folder_of(&target);
        std::fs::create_dir_all(folder)?;
        let mut draft = draft_file(folder)?;
        draft.write_all(contents)?;
        if let Ok(old) = target.metadata() {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.as_file().sync_all()?;
        draft.persist(&target)?;
        sync_folder(folder);
        Ok(())
    };
    write().map_err(|error| Problem::io("write", path, error))
}

/// Makes a rename in it outlast a power cut. Not every system can, and the rename has happened either way.
pub fn sync_folder(folder: &Path) {
    let _ = std::fs::File::open(folder).and_then(|folder| folder.sync_all());
}

/// Returns whether there was one.
pub fn remove_if_present(path: &Path) -> Result<bool> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        removed => removed
            .map(|()| true)
            .map_err(|error| Problem::io("remove", path, error)),
    }
}

/// Runs file work, or other work that blocks, off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Problem::unavailable(format!("a task was cut short: {error}")))?
}
