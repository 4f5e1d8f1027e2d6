//! Makes and removes a job's folder in the state folder, while other processes may be doing the same.

use std::fs::File;
use std::io;
use std::path::Path;

use serde::Serialize;

use super::index;
use crate::domain::{Problem, Result};
use crate::files::state::{JOB_OUTPUT, JOB_RECORD};
use crate::files::{self, DraftFolder, write_json};

/// Returns the job's number and its lock. The folder appears complete and locked, or not at all.
pub fn create(root: &Path, record: &impl Serialize) -> Result<(u64, File)> {
    let failed = |error| cannot_write(root, error);
    std::fs::create_dir_all(root).map_err(failed)?;

    let mut draft = index::change(root, |_| DraftFolder::new_in(root).map_err(failed))?;
    File::create(draft.path().join(JOB_OUTPUT)).map_err(failed)?;
    write_json(&draft.path().join(JOB_RECORD), record)?;

    let created = index::change(root, |numbers| rename_to_next_number(root, &mut draft, numbers))?;
    files::sync_folder(root);
    Ok(created)
}

fn rename_to_next_number(root: &Path, draft: &mut DraftFolder, numbers: &mut index::Numbers) -> Result<(u64, File)> {
    loop {
        let Some(number) = numbers.highest().checked_add(1) else {
            return Err(Problem::refused(format!(
                "{} has run out of job numbers; remove the folder with the highest number",
                root.display()
            )));
        };
        numbers.push(number);

        let folder = root.join(number.to_string());
        match draft.rename(&folder) {
            Ok(lock) => return Ok((number, lock)),
            // A process that could not use the index has taken this number.
            Err(_) if folder.join(JOB_RECORD).exists() => {}
            Err(error) => return Err(cannot_write(root, error)),
        }
    }
}

fn cannot_write(root: &Path, error: io::Error) -> Problem {
    Problem::io("write in", root, error)
}

pub fn remove(root: &Path, number: u64) -> Result<()> {
    let folder = root.join(number.to_string());
    index::change(root, |numbers| {
        numbers.remove(number);
        match std::fs::remove_dir_all(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(|error| Problem::io("remove", &folder, error)),
        }
    })
}
