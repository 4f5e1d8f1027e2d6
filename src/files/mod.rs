//! Reading, replacing and locking files, and the layout of the state folder.

mod disk;
mod drafts;
mod locks;
mod read;
mod records;
mod renaming;
pub mod state;
mod write;

use std::path::{Path, PathBuf};

pub use disk::DiskSpace;
pub use drafts::{DraftFolder, draft_file, is_draft, put_in_place, sweep};
pub use locks::{FOLDER_LOCK, is_locked, open_lock};
pub use read::{decode, read, read_bytes, read_if_present, read_range, read_up_to};
pub use records::{entries, read_json, to_record, write_json};
pub use write::{remove_if_present, replace, require_replaceable, sync_folder};

use crate::domain::{Problem, Result};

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

/// Runs file work, or other work that blocks, off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) => Err(Problem::unavailable(format!(
            "a background task stopped before it had finished ({error}); try again"
        ))
        .caused_by(error)),
    }
}
