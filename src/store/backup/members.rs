//! Which files a backup carries beside the store, and the names that they have in it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::domain::text::quoted;
use crate::domain::{Problem, Result};
use crate::files::entries;
use crate::files::state::{self, HOST_FOLDERS, JOB_FOLDERS, LASTING_INVENTORIES, SALT_KEYS, job_numbers};
use crate::store::sqlite::{Archive, ArchiveWriter};

/// The config's name in a backup. Every other name is a path from the state folder, with `/` between its parts.
pub const CONFIG: &str = "config.toml";
/// Part of the name of whatever a restore has replaced and kept.
pub const SET_ASIDE: &str = ".before-";

/// Where a home's files are. The two differ only for a store in PostgreSQL, whose files are then in a passing copy.
#[derive(Clone, Copy)]
pub struct Folders<'a> {
    /// Has the store, the jobs, the hosts and their keys.
    pub of_store: &'a Path,
    /// Has the private keys, which never go into PostgreSQL.
    pub state_dir: &'a Path,
}

impl Folders<'_> {
    pub fn path_of(&self, name: &str) -> PathBuf {
        let root = if is_private(name) {
            self.state_dir
        } else {
            self.of_store
        };
        root.join(name)
    }
}

/// For a generated certificate or a minion's key pair, and for the folders that hold those.
pub fn is_private(name: &str) -> bool {
    name.split_once('/').is_none_or(|(top, _)| top == SALT_KEYS)
}

/// What a name in a backup stands for.
#[derive(PartialEq)]
pub enum Member<'a> {
    Config,
    /// A file of the job in this folder.
    OfJob(&'a str),
    /// A generated certificate, a host, a group, a host's SSH key or a minion's key pair.
    Single,
}

impl<'a> Member<'a> {
    /// `None` for a name that no backup holds, which includes every name that leads out of the state folder.
    pub fn named(name: &'a str) -> Option<Self> {
        let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
        let is_plain_name = Path::new(file).file_name().is_some_and(|plain| plain == file);
        if !is_plain_name || name.starts_with('/') || file.starts_with('.') {
            return None;
        }
        // A lasting host's name may itself hold `SET_ASIDE`, so here the ending tells the files apart.
        if is_inventory_folder(folder) {
            return file.ends_with(".json").then_some(Self::Single);
        }
        if file.contains(SET_ASIDE) {
            return None;
        }

        match folder {
            "" if file == CONFIG => Some(Self::Config),
            "" if file.ends_with(".pem") => Some(Self::Single),
            _ if HOST_FOLDERS.contains(&folder) => Some(Self::Single),
            _ if is_job_folder(folder) => Some(Self::OfJob(folder)),
            _ => None,
        }
    }
}

fn is_inventory_folder(folder: &str) -> bool {
    let parts = folder.split_once('/');
    parts.is_some_and(|(parent, name)| parent == LASTING_INVENTORIES && state::is_inventory_name(name))
}

fn is_job_folder(folder: &str) -> bool {
    let Some((parent, number)) = folder.split_once('/') else {
        return false;
    };
    JOB_FOLDERS.iter().any(|(_, jobs)| *jobs == parent) && number.parse::<u64>().is_ok()
}

/// Refuses a backup that holds a file that hostgate would not have put there.
pub fn require_known_names(archive: &Archive) -> Result<()> {
    archive.for_each_name("", |name| match Member::named(name) {
        Some(_) => Ok(()),
        None => Err(Problem::refused(format!(
            "it holds a file {}, which hostgate never puts in a backup; use another backup",
            quoted(name)
        ))),
    })
}

/// Adds the config and the state folder's files to the archive.
pub fn pack(archive: &ArchiveWriter, folders: Folders, config_file: &Path) -> Result<()> {
    add_file(archive, CONFIG, config_file)?;
    for_each_member(folders, |name| add_file(archive, name, &folders.path_of(name)))
}

/// Visits the name of each file that belongs in a backup, but for the config.
pub fn for_each_member(folders: Folders, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let mut prefixes = vec![String::new()];
    prefixes.extend(HOST_FOLDERS.map(|folder| format!("{folder}/")));
    for name in state::lasting_inventories(folders.of_store)? {
        prefixes.push(format!("{LASTING_INVENTORIES}/{name}/"));
    }
    for (_, folder) in JOB_FOLDERS {
        let numbers = job_numbers(&folders.of_store.join(folder))?;
        prefixes.extend(numbers.iter().map(|number| format!("{folder}/{number}/")));
    }

    for prefix in prefixes {
        let mut files = entries(&folders.path_of(&prefix))?;
        // A job's record sorts before its output, so a job that has ended is never saved with only half of its output.
        files.sort();

        for name in files.iter().map(|file| format!("{prefix}{file}")) {
            if Member::named(&name).is_some_and(|member| member != Member::Config) {
                visit(&name)?;
            }
        }
    }
    Ok(())
}

/// Adds a file as far as it has been written. One that has gone meanwhile, as by retention, is left out.
fn add_file(archive: &ArchiveWriter, name: &str, path: &Path) -> Result<()> {
    let failed = |error| Problem::io("read", path, error);

    let file = match open_if_regular(path) {
        Ok(Some(file)) => file,
        Ok(None) => return Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) => return Err(failed(error)),
    };

    let size = file.metadata().map_err(failed)?.len();
    archive.add(name, file.take(size), path)
}

pub fn open_if_regular(path: &Path) -> io::Result<Option<File>> {
    if !path.metadata()?.is_file() {
        return Ok(None);
    }
    File::open(path).map(Some)
}
