//! Putting a backup's files into a state folder that may have files of its own. Nothing there is deleted.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::archive::{Archive, CONFIG, Member};
use crate::domain::attempt::Marker;
use crate::domain::{Problem, Result};
use crate::files::state::JOB_RECORD;
use crate::files::{self, DraftFolder, FOLDER_LOCK};
use crate::platform;
use crate::store::schema::with_suffix;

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
    pub state_dir: &'a Path,
    /// Added to the name of what has to make way.
    pub suffix: &'a str,
    /// Whether the home's files belong to another store than the backup's. Otherwise they are the same or newer.
    pub is_another_site: bool,
    /// How many files and jobs have made way.
    pub set_aside: usize,
}

fn is_present(path: &Path) -> Result<bool> {
    path.try_exists().map_err(|error| Problem::io("read", path, error))
}

fn extract_small(archive: &Archive, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    archive.extract(name, &mut bytes, Path::new(name)).map(|()| bytes)
}

/// Never replaces a file.
fn create(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        let mut draft = files::draft_file(files::folder_of(path))?;
        draft.write_all(contents)?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(path).map_err(|error| error.error)
    };
    write().map_err(|error| Problem::io("write", path, error))?;
    files::sync_folder(files::folder_of(path));
    Ok(())
}

fn create_folder(folder: &Path) -> Result<()> {
    platform::create_private_dir(folder).map_err(|error| Problem::io("create", folder, error))
}

impl Unpacker<'_> {
    fn make_way(&mut self, path: &Path) -> Result<()> {
        // An empty folder only kept a job's number.
        if is_present(path)? && fs::remove_dir(path).is_err() {
            fs::rename(path, with_suffix(path, self.suffix)).map_err(|error| Problem::io("move", path, error))?;
            self.set_aside += 1;
        }
        Ok(())
    }

    /// Moves aside a job in `folder` that is not the one with `marker`, so that its output is not shown as that one's.
    pub fn make_way_for_job(&mut self, folder: &Path, marker: &Marker) -> Result<()> {
        match files::read_json::<JobIdentity>(&folder.join(JOB_RECORD)) {
            Ok(Some(job)) if job.marker != *marker => self.make_way(folder),
            _ => Ok(()),
        }
    }

    /// A job that is there already stays, since it may have gone on after the backup.
    fn restore_job(&mut self, archive: &Archive, name: &str) -> Result<()> {
        let folder = self.state_dir.join(name);
        let saved = serde_json::from_slice::<JobIdentity>(&extract_small(archive, &format!("{name}/{JOB_RECORD}"))?);
        let found = files::read_json::<JobIdentity>(&folder.join(JOB_RECORD));
        if matches!((saved, found), (Ok(saved), Ok(Some(found))) if saved.marker == found.marker) {
            return Ok(());
        }

        let failed = |error| Problem::io("write", &folder, error);
        let jobs = files::folder_of(&folder);
        create_folder(jobs)?;
        let draft = DraftFolder::new_in(jobs).map_err(failed)?;
        let prefix = format!("{name}/");
        archive.for_each_name(&prefix, |member| match &member[prefix.len()..] {
            FOLDER_LOCK => Ok(()),
            file_name => {
                let file = File::create(draft.path().join(file_name)).map_err(failed)?;
                archive.extract(member, &file, &folder)?;
                file.sync_all().map_err(failed)
            }
        })?;

        self.make_way(&folder)?;
        fs::rename(draft.path(), &folder).map_err(failed)
    }

    fn restore_single(&mut self, archive: &Archive, name: &str) -> Result<()> {
        let path = self.state_dir.join(name);
        let saved = extract_small(archive, name)?;
        if is_present(&path)? && (!self.is_another_site || files::read_bytes(&path).is_ok_and(|found| found == saved)) {
            return Ok(());
        }

        create_folder(files::folder_of(&path))?;
        self.make_way(&path)?;
        create(&path, &saved)
    }

    fn restore_config(&self, archive: &Archive, config_file: &Path) -> Result<ConfigOutcome> {
        let saved = extract_small(archive, CONFIG)?;
        if files::read_bytes(config_file).is_ok_and(|found| found == saved) {
            return Ok(ConfigOutcome::Unchanged);
        }

        if fs::create_dir_all(files::folder_of(config_file)).is_ok() && create(config_file, &saved).is_ok() {
            return Ok(ConfigOutcome::Restored);
        }
        let copy = self.state_dir.join("config-from-backup.toml");
        files::replace(&copy, &saved).map(|()| ConfigOutcome::SavedAs(copy))
    }

    /// The jobs go first: if the disk fills, that is before any certificate has changed.
    pub fn unpack(&mut self, archive: &Archive, config_file: &Path) -> Result<ConfigOutcome> {
        archive.for_each_name("", |name| match Member::named(name) {
            Some(Member::OfJob(folder)) if name.ends_with(&format!("/{JOB_RECORD}")) => {
                self.restore_job(archive, folder)
            }
            _ => Ok(()),
        })?;

        let mut config = ConfigOutcome::Unchanged;
        archive.for_each_name("", |name| match Member::named(name) {
            Some(Member::Single) => self.restore_single(archive, name),
            Some(Member::Config) => self
                .restore_config(archive, config_file)
                .map(|outcome| config = outcome),
            Some(Member::OfJob(_)) | None => Ok(()),
        })?;
        Ok(config)
    }
}
