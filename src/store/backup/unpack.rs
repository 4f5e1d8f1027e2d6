//! Putting a backup's files into a state folder that may have files of its own. Nothing there is deleted.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::members::{CONFIG, Folders, Member};
use crate::domain::attempt::Marker;
use crate::domain::{Problem, Result};
use crate::files::state::JOB_RECORD;
use crate::files::{self, DraftFolder, FOLDER_LOCK, with_suffix};
use crate::platform;
use crate::store::sqlite::Archive;

/// What became of the config in a backup.
#[derive(Debug, PartialEq)]
pub enum ConfigOutcome {
    /// The backup has none, or the home has the same one.
    Unchanged,
    /// The home had none.
    Restored,
    /// The home has another, or its folder cannot be written. The backup's is in this file.
    SavedAs(PathBuf),
}

/// The part of a job's record that tells it from another job with the same number.
#[derive(Deserialize)]
struct JobIdentity {
    marker: Marker,
}

pub struct Unpacker<'a> {
    pub folders: Folders<'a>,
    /// Added to the name of whatever is moved aside.
    pub suffix: &'a str,
    /// Whether the home's files belong to another store than the backup's. If not, they are the same or newer.
    pub is_another_site: bool,
    /// How many files and jobs have been moved aside.
    pub set_aside: usize,
}

fn is_present(path: &Path) -> Result<bool> {
    path.try_exists().map_err(|error| Problem::io("read", path, error))
}

fn holds(path: &Path, contents: &[u8]) -> bool {
    files::read_bytes(path).is_ok_and(|found| found == contents)
}

fn extract_to_memory(archive: &Archive, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    archive.extract(name, &mut bytes, Path::new(name))?;
    Ok(bytes)
}

/// Never replaces a file.
fn create(path: &Path, contents: &[u8]) -> Result<()> {
    let folder = files::folder_of(path);
    let write = || {
        let mut draft = files::draft_file(folder)?;
        draft.write_all(contents)?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(path).map_err(|error| error.error)
    };

    write().map_err(|error| Problem::io("write", path, error))?;
    files::sync_folder(folder);
    Ok(())
}

fn create_folder(folder: &Path) -> Result<()> {
    platform::create_private_dir(folder).map_err(|error| Problem::io("create", folder, error))
}

/// `None` if the folder has no job record that can be read.
fn marker_of_job_in(folder: &Path) -> Option<Marker> {
    let job = files::read_json::<JobIdentity>(&folder.join(JOB_RECORD)).ok()??;
    Some(job.marker)
}

fn marker_of_saved_job(archive: &Archive, name: &str) -> Result<Option<Marker>> {
    let record = extract_to_memory(archive, &format!("{name}/{JOB_RECORD}"))?;
    let job = serde_json::from_slice::<JobIdentity>(&record).ok();
    Ok(job.map(|job| job.marker))
}

impl Unpacker<'_> {
    /// The jobs go first, so that if the disk fills up, it does so before any certificate has changed.
    pub fn unpack(&mut self, archive: &Archive, config_file: &Path) -> Result<ConfigOutcome> {
        let record_ending = format!("/{JOB_RECORD}");
        archive.for_each_name("", |name| match Member::named(name) {
            Some(Member::OfJob(folder)) if name.ends_with(&record_ending) => self.restore_job(archive, folder),
            _ => Ok(()),
        })?;

        let mut config = ConfigOutcome::Unchanged;
        archive.for_each_name("", |name| {
            match Member::named(name) {
                Some(Member::Single) => self.restore_single(archive, name)?,
                Some(Member::Config) => config = self.restore_config(archive, config_file)?,
                Some(Member::OfJob(_)) | None => {}
            }
            Ok(())
        })?;
        Ok(config)
    }

    /// Moves aside a job in `folder` that is not the one with `marker`, so that its output is not shown as that one's.
    pub fn set_aside_other_job(&mut self, folder: &Path, marker: &Marker) -> Result<()> {
        match marker_of_job_in(folder) {
            Some(found) if found != *marker => self.move_aside(folder),
            _ => Ok(()),
        }
    }

    fn move_aside(&mut self, path: &Path) -> Result<()> {
        if !is_present(path)? {
            return Ok(());
        }
        // An empty folder only reserved a job's number, so there is nothing to keep.
        if fs::remove_dir(path).is_ok() {
            return Ok(());
        }

        platform::rename(path, &with_suffix(path, self.suffix)).map_err(|error| Problem::io("move", path, error))?;
        self.set_aside += 1;
        Ok(())
    }

    /// A job that is there already stays, since it may have gone on after the backup.
    fn restore_job(&mut self, archive: &Archive, name: &str) -> Result<()> {
        let folder = self.folders.path_of(name);
        let saved = marker_of_saved_job(archive, name)?;
        if saved.is_some() && saved == marker_of_job_in(&folder) {
            return Ok(());
        }

        let failed = |error| Problem::io("write", &folder, error);
        let jobs = files::folder_of(&folder);
        create_folder(jobs)?;
        let mut draft = DraftFolder::new_in(jobs).map_err(failed)?;

        let prefix = format!("{name}/");
        archive.for_each_name(&prefix, |member| {
            let file_name = &member[prefix.len()..];
            if file_name == FOLDER_LOCK {
                return Ok(());
            }

            let file = File::create(draft.path().join(file_name)).map_err(failed)?;
            archive.extract(member, &file, &folder)?;
            file.sync_all().map_err(failed)
        })?;

        self.move_aside(&folder)?;
        draft.rename(&folder).map(drop).map_err(failed)
    }

    fn restore_single(&mut self, archive: &Archive, name: &str) -> Result<()> {
        let path = self.folders.path_of(name);
        let saved = extract_to_memory(archive, name)?;
        if is_present(&path)? && (!self.is_another_site || holds(&path, &saved)) {
            return Ok(());
        }

        create_folder(files::folder_of(&path))?;
        self.move_aside(&path)?;
        create(&path, &saved)
    }

    fn restore_config(&self, archive: &Archive, config_file: &Path) -> Result<ConfigOutcome> {
        let saved = extract_to_memory(archive, CONFIG)?;
        if holds(config_file, &saved) {
            return Ok(ConfigOutcome::Unchanged);
        }

        let has_folder = fs::create_dir_all(files::folder_of(config_file)).is_ok();
        if has_folder && create(config_file, &saved).is_ok() {
            return Ok(ConfigOutcome::Restored);
        }

        let copy = self.folders.state_dir.join("config-from-backup.toml");
        files::replace(&copy, &saved)?;
        Ok(ConfigOutcome::SavedAs(copy))
    }
}
