//! Reading text as editors save it, and replacing a file without ever leaving half of one.

mod records;

use std::io::Write;
use std::path::Path;

pub use records::{entries, read_json, write_json};

use crate::domain::{Problem, Result};

/// UTF-8, or whatever a byte-order mark says.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if !malformed {
        return Ok(text.into_owned());
    }
    let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or_default() + 1;
    Err(Problem::invalid(format!("line {line} is not UTF-8 text; save it as UTF-8")))
}

pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    match std::fs::read(path) {
        Ok(bytes) => decode(&bytes).map(Some).map_err(|problem| problem.about(path.display())),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Problem::invalid(format!("cannot read {}: {error}", path.display()))),
    }
}

pub fn read(path: &Path) -> Result<String> {
    read_if_present(path)?.ok_or_else(|| Problem::invalid(format!("{} does not exist; check the path", path.display())))
}

/// A new file is private to its owner; an old one keeps its permissions, and a link keeps pointing at it.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    let write = || -> std::io::Result<()> {
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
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
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true).map_err(|error| Problem::io("remove", path, error)),
    }
}

/// Runs file work, or other work that blocks, off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Problem::unavailable(format!("a task was cut short: {error}")))?
}
