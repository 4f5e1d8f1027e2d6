//! Drafts are files and folders that are written under a temporary name and then renamed.
//!
//! A writer keeps its draft locked, so a draft whose lock is free was left by a killed process. A sweep removes those.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use tempfile::{Builder, NamedTempFile, TempDir};

use super::locks::FOLDER_LOCK;
use super::renaming;
use crate::domain::{Problem, Result};
use crate::platform;

const PREFIX: &str = ".tmp-hostgate-";

/// A draft can be swept between being made and being locked, so its writer tries again.
const MOST_TRIES: usize = 10;

fn retry_if_swept<T>(make: impl Fn() -> io::Result<T>) -> io::Result<T> {
    for _ in 1..MOST_TRIES {
        match make() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            made => return made,
        }
    }
    make()
}

/// Fails with `NotFound` if a sweep had the lock first, since that removes the file.
fn lock_new(file: &File, path: &Path) -> io::Result<()> {
    file.lock()?;
    path.metadata().map(drop)
}

/// A private file in `folder`, which is removed when it is dropped.
pub fn draft_file(folder: &Path) -> io::Result<NamedTempFile> {
    retry_if_swept(|| {
        let draft = Builder::new().prefix(PREFIX).tempfile_in(folder)?;
        platform::make_temp_file_private(draft.path());
        match lock_new(draft.as_file(), draft.path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(error),
            // On a file system with no locks it can still be written, and no sweep can take its lock either.
            _ => Ok(draft),
        }
    })
}

/// Renames a draft to `path`, in place of any file there.
pub fn put_in_place(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    renaming::prepare_file(draft.as_file())?;

    // `NamedTempFile::persist` would fail on Windows whenever a reader has the old file open.
    let (_open, draft) = draft.keep()?;
    platform::rename(&draft, path).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// A folder that is removed when it is dropped unless it has been renamed. It holds a file named `lock`.
pub struct DraftFolder {
    folder: TempDir,
    /// `None` only during a rename that needs the file closed.
    lock: Option<File>,
}

impl DraftFolder {
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        retry_if_swept(|| {
            let folder = Builder::new().prefix(PREFIX).tempdir_in(parent)?;
            let lock_path = folder.path().join(FOLDER_LOCK);
            let lock = File::create(&lock_path)?;

            lock_new(&lock, &lock_path)?;
            Ok(Self {
                folder,
                lock: Some(lock),
            })
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Renames the folder, and returns its lock. After a failure it is still a draft, and can be given another name.
    pub fn rename(&mut self, to: &Path) -> io::Result<File> {
        renaming::prepare_folder(&mut self.lock)?;
        platform::rename(self.path(), to)?;
        self.lock
            .take()
            .map_or_else(|| renaming::lock_again(&to.join(FOLDER_LOCK)), Ok)
    }
}

impl Drop for DraftFolder {
    fn drop(&mut self) {
        drop(renaming::take_lock_that_blocks_rename(&mut self.lock));
    }
}

pub fn is_draft(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// Holds the lock while it removes, so that a writer that has only just made the draft finds it gone and tries again.
fn remove_if_unlocked(lock_path: &Path, remove: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let lock = File::options().read(true).write(true).open(lock_path)?;
    if lock.try_lock().is_ok() && !renaming::is_being_renamed(&lock) {
        remove()
    } else {
        Ok(())
    }
}

fn remove_folder_if_abandoned(path: &Path) -> io::Result<()> {
    // A writer makes the lock file first. So an empty folder may be about to get one, and `remove_dir` fails if it has.
    // A folder that holds other files and no lock file has no writer.
    if fs::read_dir(path)?.next().is_none() {
        return fs::remove_dir(path);
    }

    let lock_path = path.join(FOLDER_LOCK);
    if lock_path.try_exists()? {
        // On some of Windows' file systems, the lock file goes only once it is closed, and the folder only then.
        remove_if_unlocked(&lock_path, || fs::remove_dir_all(path)).or_else(|error| fs::remove_dir(path).or(Err(error)))
    } else {
        fs::remove_dir_all(path)
    }
}

fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let found = path.symlink_metadata()?;
    // On Windows, a file that is removed can keep its name while it is open, so its writer would not see that it had gone.
    if renaming::is_in_grace_period(&found) {
        return Ok(());
    }

    let file_type = found.file_type();
    if file_type.is_dir() {
        return remove_folder_if_abandoned(path);
    }
    if file_type.is_file() {
        return remove_if_unlocked(path, || fs::remove_file(path));
    }
    Ok(())
}

/// Removes the files and folders in `folder` that have a name that `is_candidate` accepts, and that nobody has locked.
///
/// It goes on after a failure, and returns the first one.
pub fn sweep(folder: &Path, is_candidate: impl Fn(&str) -> bool) -> Result<()> {
    let mut outcome = Ok(());
    for name in super::entries(folder)?.into_iter().filter(|name| is_candidate(name)) {
        let path = folder.join(name);
        match remove_if_abandoned(&path) {
            Ok(()) => {}
            // Its writer has finished with it, or has only just begun.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty) => {}
            Err(error) if platform::is_open_elsewhere(&error) => {}
            Err(error) => outcome = outcome.and(Err(Problem::io("remove", &path, error))),
        }
    }
    outcome
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    #[test]
    fn a_sweep_that_never_rests_takes_no_draft_that_is_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let finished = AtomicBool::new(false);
        let write = |round: u32| -> io::Result<()> {
            put_in_place(draft_file(folder.path())?, &folder.path().join("file"))?;

            let mut draft = DraftFolder::new_in(folder.path())?;
            fs::write(draft.path().join("record"), "whole")?;
            draft.rename(&folder.path().join(round.to_string()))?;
            fs::remove_file(folder.path().join(round.to_string()).join("record"))?;
            fs::remove_dir_all(folder.path().join(round.to_string()))
        };

        let written = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !finished.load(Ordering::Relaxed) {
                    sweep(folder.path(), is_draft).unwrap();
                }
            });
            let written = (0..1000).try_for_each(write);
            finished.store(true, Ordering::Relaxed);
            written
        });
        written.unwrap();
    }

    #[test]
    fn a_folder_is_locked_under_its_new_name_until_its_lock_is_dropped() {
        let parent = tempfile::tempdir().unwrap();
        let [taken, free] = ["taken", "free"].map(|name| parent.path().join(name));
        fs::create_dir_all(taken.join("other")).unwrap();

        let mut draft = DraftFolder::new_in(parent.path()).unwrap();
        assert!(draft.rename(&taken).is_err());
        sweep(parent.path(), is_draft).unwrap();

        let lock = draft.rename(&free).unwrap();
        assert!(crate::files::is_locked(&free.join(FOLDER_LOCK)).unwrap());
        // A child that another test is starting may have a copy of the file, so closing it would not be enough.
        let _ = lock.unlock();
        assert!(!crate::files::is_locked(&free.join(FOLDER_LOCK)).unwrap());
    }

    #[test]
    fn a_file_is_replaced_while_a_reader_has_it_open() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        fs::write(&path, "old").unwrap();
        let reader = File::open(&path).unwrap();

        std::thread::scope(|scope| {
            // Only some of Windows' file systems replace an open file. On the others, the rename waits for this.
            scope.spawn(move || {
                std::thread::sleep(std::time::Duration::from_millis(100));
                assert_eq!(io::read_to_string(reader).unwrap(), "old");
            });
            crate::files::replace(&path, b"new").unwrap();
        });
        assert_eq!(fs::read_to_string(&path).unwrap(), "new");
    }
}
