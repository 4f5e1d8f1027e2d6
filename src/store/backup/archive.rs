//! The files that a backup carries beside the store's own tables: one more table, with each file in pieces.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use rusqlite::Connection;

use crate::domain::text::quoted;
use crate::domain::{Problem, Result};
use crate::files::entries;
use crate::files::state::{HOST_FOLDERS, JOB_FOLDERS, job_numbers};

/// The config's name in a backup. Every other name is a path from the state folder, with `/` between its parts.
pub const CONFIG: &str = "config.toml";
/// In the name of what a restore has replaced and kept.
pub const SET_ASIDE: &str = ".before-";
const PIECE_BYTES: u64 = 1024 * 1024;

/// What a name in a backup stands for.
#[derive(PartialEq)]
pub enum Member<'a> {
    Config,
    /// A file of the job in this folder.
    OfJob(&'a str),
    /// A generated certificate, a host, a host's SSH key or a minion's key pair.
    Single,
}

impl<'a> Member<'a> {
    /// None for a name that no backup holds, which includes every name that leads out of the state folder.
    pub fn named(name: &'a str) -> Option<Self> {
        let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
        let is_plain_name = Path::new(file).file_name().is_some_and(|plain| plain == file);
        if !is_plain_name || name.starts_with('/') || file.starts_with('.') || file.contains(SET_ASIDE) {
            return None;
        }

        let is_job = folder.split_once('/').is_some_and(|(parent, number)| {
            JOB_FOLDERS.iter().any(|(_, jobs)| *jobs == parent) && number.parse::<u64>().is_ok()
        });
        match folder {
            "" if file == CONFIG => Some(Self::Config),
            "" if file.ends_with(".pem") => Some(Self::Single),
            _ if HOST_FOLDERS.contains(&folder) => Some(Self::Single),
            _ => is_job.then_some(Self::OfJob(folder)),
        }
    }
}

/// Adds a file as far as it has been written. One that has gone meanwhile, as by retention, is left out.
fn add_file(backup: &Connection, name: &str, path: &Path) -> Result<()> {
    let failed = |error| Problem::io("read", path, error);
    let opened = path
        .metadata()
        .and_then(|found| found.is_file().then(|| File::open(path)).transpose());
    let file = match opened {
        Ok(Some(file)) => file,
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(failed(error)),
        Ok(None) | Err(_) => return Ok(()),
    };

    let size = file.metadata().map_err(failed)?.len();
    let mut rest = file.take(size);
    let mut insert = backup.prepare_cached("INSERT INTO backup_files VALUES (?, ?, ?)")?;
    for part in 0_i64.. {
        let mut piece = Vec::new();
        rest.by_ref()
            .take(PIECE_BYTES)
            .read_to_end(&mut piece)
            .map_err(failed)?;
        insert.execute((name, part, &piece))?;
        if (piece.len() as u64) < PIECE_BYTES {
            break;
        }
    }
    Ok(())
}

/// `prefix` is empty, or a folder's path from the state folder with a `/` at its end.
fn add_folder(backup: &Connection, state_dir: &Path, prefix: &str) -> Result<()> {
    let mut files = entries(&state_dir.join(prefix))?;
    // So a job's record is read before its output, and one that has ended is never saved with half of that.
    files.sort();

    for name in files.iter().map(|file| format!("{prefix}{file}")) {
        if Member::named(&name).is_some_and(|member| member != Member::Config) {
            add_file(backup, &name, &state_dir.join(&name))?;
        }
    }
    Ok(())
}

/// Adds the config and the state folder's files to a copy of the store.
pub fn pack(backup: &Connection, state_dir: &Path, config_file: &Path) -> Result<()> {
    // A draft that fails is thrown away whole, so it needs no journal. A store has the table already if it is a
    // backup that was copied into place by hand.
    backup.execute_batch(
        "PRAGMA journal_mode = OFF; BEGIN; DROP TABLE IF EXISTS backup_files;
         CREATE TABLE backup_files (name TEXT NOT NULL, part INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (name, part))",
    )?;

    add_file(backup, CONFIG, config_file)?;
    add_folder(backup, state_dir, "")?;
    for folder in HOST_FOLDERS {
        add_folder(backup, state_dir, &format!("{folder}/"))?;
    }
    for (_, folder) in JOB_FOLDERS {
        for number in job_numbers(&state_dir.join(folder))? {
            add_folder(backup, state_dir, &format!("{folder}/{number}/"))?;
        }
    }

    Ok(backup.execute_batch("COMMIT")?)
}

/// The files in a backup.
pub struct Archive<'a>(&'a Connection);

impl<'a> Archive<'a> {
    /// None for a backup of version 0.1.0, or a store that a restore has set aside. Refuses names that it does not know.
    pub fn of(backup: &'a Connection) -> Result<Option<Self>> {
        if !backup.table_exists(None, "backup_files")? {
            return Ok(None);
        }

        let archive = Self(backup);
        archive.for_each_name("", |name| match Member::named(name) {
            Some(_) => Ok(()),
            None => Err(Problem::refused(format!(
                "it holds a file {}; use another backup",
                quoted(name)
            ))),
        })?;
        Ok(Some(archive))
    }

    /// Those that start with `prefix`.
    pub fn for_each_name(&self, prefix: &str, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let mut query = self
            .0
            .prepare_cached("SELECT name FROM backup_files WHERE name >= ? AND part = 0 ORDER BY name")?;
        for name in query.query_map([prefix], |row| row.get::<_, String>(0))? {
            let name = name?;
            if !name.starts_with(prefix) {
                break;
            }
            visit(&name)?;
        }
        Ok(())
    }

    /// Writes the file called `name` to `to`, which the error calls `path`.
    pub fn extract(&self, name: &str, mut to: impl Write, path: &Path) -> Result<()> {
        let mut query = self
            .0
            .prepare_cached("SELECT data FROM backup_files WHERE name = ? ORDER BY part")?;
        for piece in query.query_map([name], |row| row.get::<_, Vec<u8>>(0))? {
            to.write_all(&piece?)
                .map_err(|error| Problem::io("write", path, error))?;
        }
        Ok(())
    }
}
