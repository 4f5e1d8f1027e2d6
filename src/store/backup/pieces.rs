//! Reads and writes a state folder's jobs, hosts and host keys in the pieces that PostgreSQL keeps them in.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::members::{self, Folders, Member};
use crate::domain::text::quoted;
use crate::domain::{Problem, Result};
use crate::files::state::{JOB_OUTPUT, JOB_RECORD};
use crate::store::{PIECE_BYTES, read_masked_pieces};
use crate::{files, platform};

#[derive(Clone, Copy, PartialEq)]
pub enum Secrets {
    AsTheyAre,
    /// In the jobs' output.
    BlankedOut,
}

/// A job's other files are locks and requests, which mean nothing once its process has gone.
fn is_shared(name: &str) -> bool {
    match Member::named(name) {
        Some(Member::OfJob(_)) => name.ends_with(JOB_RECORD) || name.ends_with(JOB_OUTPUT),
        Some(Member::Single) => !members::is_private(name),
        Some(Member::Config) | None => false,
    }
}

/// As `Db::for_each_piece`.
pub fn for_each_piece(
    state_dir: &Path,
    secrets: Secrets,
    mut visit: impl FnMut(&str, u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let folders = Folders {
        of_store: state_dir,
        state_dir,
    };

    members::for_each_member(folders, |name| {
        let path = state_dir.join(name);
        let failed = |error| Problem::io("read", &path, error);
        let opened = is_shared(name).then(|| members::open_if_regular(&path));
        let Some(mut file) = opened.transpose().map_err(failed)?.flatten() else {
            return Ok(());
        };

        let count = file.metadata().map_err(failed)?.len().div_ceil(PIECE_BYTES).max(1);
        for part in 0..count {
            let piece = if secrets == Secrets::BlankedOut && name.ends_with(JOB_OUTPUT) {
                read_masked_pieces(&mut file, part, 1)
            } else {
                files::read_range(&mut file, part * PIECE_BYTES..(part + 1) * PIECE_BYTES)
            };
            visit(name, part, &piece.map_err(failed)?)?;
        }
        Ok(())
    })
}

/// Writes pieces, which must come in order, into new files.
pub struct PieceWriter<'a> {
    state_dir: &'a Path,
    /// Whether the files must survive a power cut.
    is_lasting: bool,
    current: Option<(PathBuf, File)>,
}

impl<'a> PieceWriter<'a> {
    pub fn new(state_dir: &'a Path, is_lasting: bool) -> Self {
        Self {
            state_dir,
            is_lasting,
            current: None,
        }
    }

    pub fn add(&mut self, name: &str, part: u64, bytes: &[u8]) -> Result<()> {
        if part == 0 {
            self.finish()?;
            self.current = Some(self.create(name)?);
        }
        let Some((path, file)) = &mut self.current else {
            return Ok(());
        };
        file.write_all(bytes).map_err(|error| Problem::io("write", path, error))
    }

    fn create(&self, name: &str) -> Result<(PathBuf, File)> {
        // This also keeps a name from leading out of the folder.
        if !is_shared(name) {
            let why = format!(
                "the database holds a file {}, which hostgate never puts there",
                quoted(name)
            );
            return Err(Problem::refused(format!("{why}; delete it from the table `files`")));
        }

        let path = self.state_dir.join(name);
        let created = platform::create_private_dir(files::folder_of(&path)).and_then(|()| File::create_new(&path));
        let file = created.map_err(|error| Problem::io("create", &path, error))?;
        Ok((path, file))
    }

    pub fn finish(&mut self) -> Result<()> {
        if let Some((path, file)) = self.current.take().filter(|_| self.is_lasting) {
            file.sync_all().map_err(|error| Problem::io("write", &path, error))?;
            files::sync_folder(files::folder_of(&path));
        }
        Ok(())
    }
}
