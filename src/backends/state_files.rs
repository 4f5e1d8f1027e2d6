//! The files in which the local and Salt backends keep their jobs, hosts and host keys.
//!
//! With SQLite they are in the state folder. With PostgreSQL they are in the store, so that they outlive a replica.
//! Either way a file is named by its path from the state folder, with `/` between its parts.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::domain::{Problem, Result};
use crate::store::{Db, Lease, Store};
use crate::{files, platform};

#[derive(Clone)]
pub struct StateFiles {
    pub state_dir: PathBuf,
    /// Set if the files are in it.
    store: Option<Store>,
}

impl StateFiles {
    pub fn of(store: &Store, state_dir: PathBuf) -> Self {
        Self {
            state_dir,
            store: store.membership().map(|_| store.clone()),
        }
    }

    pub fn in_folder(state_dir: PathBuf) -> Self {
        Self { state_dir, store: None }
    }

    /// `None` if the files are in the state folder.
    pub fn store(&self) -> Option<&Store> {
        self.store.as_ref()
    }

    /// The lease under which a job would start now. `None` if the files are in the state folder.
    pub fn lease(&self) -> Result<Option<Lease>> {
        self.store.as_ref().map_or(Ok(None), Store::lease)
    }

    /// Whether another replica leads, and so follows the jobs that are in these files.
    pub fn is_led_by_another(&self) -> bool {
        let membership = self.store.as_ref().and_then(Store::membership);
        membership.is_some_and(|membership| membership.is_led_by_another())
    }

    pub async fn read<T: Send + 'static>(&self, work: impl FnOnce(Files) -> Result<T> + Send + 'static) -> Result<T> {
        match &self.store {
            Some(store) => store.read(move |db| work(Files::InStore(db))).await,
            None => self.in_background(work).await,
        }
    }

    /// In the store, `work` is one transaction, and no other write runs beside it. On disk it needs `Files::lock` for that.
    pub async fn write<T: Send + 'static>(&self, work: impl FnOnce(Files) -> Result<T> + Send + 'static) -> Result<T> {
        match &self.store {
            Some(store) => store.write(move |db| work(Files::InStore(db))).await,
            None => self.in_background(work).await,
        }
    }

    async fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce(Files) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let state_dir = self.state_dir.clone();
        files::blocking(move || work(Files::OnDisk(&state_dir))).await
    }
}

/// The files, for work that blocks.
#[derive(Clone, Copy)]
pub enum Files<'a> {
    /// In this state folder.
    OnDisk(&'a Path),
    InStore(&'a Db<'a>),
}

fn parse<T: DeserializeOwned>(name: &str, json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| Problem::io("read", Path::new(name), error))
}

impl Files<'_> {
    /// `None` if there is no such file.
    pub fn read(self, name: &str) -> Result<Option<Vec<u8>>> {
        match self {
            Self::OnDisk(root) => match files::read_bytes(&root.join(name)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
                read => read
                    .map(Some)
                    .map_err(|error| Problem::io("read", &root.join(name), error)),
            },
            Self::InStore(db) => db.file_range(name, 0..u64::MAX),
        }
    }

    /// `None` if there is no such file.
    pub fn read_json<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>> {
        match self {
            Self::OnDisk(root) => files::read_json(&root.join(name)),
            Self::InStore(_) => self.read(name)?.map(|json| parse(name, &json)).transpose(),
        }
    }

    /// The records in a folder whose names start with `prefix`, in the order of those names.
    pub fn read_all_json<T: DeserializeOwned>(self, folder: &str, prefix: &str) -> Result<Vec<T>> {
        if let Self::InStore(db) = self {
            let contents = db.file_contents(folder, prefix)?;
            return contents.iter().map(|json| parse(folder, json)).collect();
        }

        let read = |name: &String| self.read_json(&format!("{folder}/{name}")).transpose();
        self.json_names(folder, prefix)?.iter().filter_map(read).collect()
    }

    /// The names that `read_all_json` would read.
    pub fn json_names(self, folder: &str, prefix: &str) -> Result<Vec<String>> {
        let mut names = match self {
            Self::OnDisk(root) => files::entries(&root.join(folder))?,
            Self::InStore(db) => db.file_names(folder)?,
        };
        names.retain(|name| name.starts_with(prefix) && name.ends_with(".json"));
        names.sort();
        Ok(names)
    }

    /// Up to this many of a file's last bytes.
    pub fn read_end(self, name: &str, bytes: u64) -> Result<Vec<u8>> {
        match self {
            Self::OnDisk(root) => {
                let read = || {
                    let mut file = File::open(root.join(name))?;
                    let size = file.metadata()?.len();
                    files::read_range(&mut file, size.saturating_sub(bytes)..size)
                };
                read().map_err(|error| Problem::io("read", &root.join(name), error))
            }
            Self::InStore(db) => {
                let size = db.file_size(name)?.unwrap_or_default();
                Ok(db
                    .file_range(name, size.saturating_sub(bytes)..size)?
                    .unwrap_or_default())
            }
        }
    }

    pub fn exists(self, name: &str) -> Result<bool> {
        match self {
            Self::OnDisk(root) => {
                let path = root.join(name);
                path.try_exists().map_err(|error| Problem::io("read", &path, error))
            }
            Self::InStore(db) => Ok(db.file_size(name)?.is_some()),
        }
    }

    pub fn replace(self, name: &str, contents: &[u8]) -> Result<()> {
        match self {
            Self::OnDisk(root) => files::replace(&root.join(name), contents),
            Self::InStore(db) => db.replace_file(name, contents),
        }
    }

    pub fn write_json(self, name: &str, value: &impl Serialize) -> Result<()> {
        self.replace(name, &files::to_record(&self.shown_path(name), value)?)
    }

    /// Returns whether it was there.
    pub fn remove(self, name: &str) -> Result<bool> {
        match self {
            Self::OnDisk(root) => files::remove_if_present(&root.join(name)),
            Self::InStore(db) => db.remove_file(name),
        }
    }

    /// Waits until no other thread or process has locked this file, which is made if it is missing. Dropping the result
    /// frees it again.
    pub fn lock(self, name: &str) -> Result<Option<File>> {
        let Self::OnDisk(root) = self else { return Ok(None) };
        let path = root.join(name);

        let folder = files::folder_of(&path);
        if !folder.is_dir() {
            platform::create_private_dir(folder).map_err(|error| Problem::io("create", folder, error))?;
            folder.ancestors().skip(1).take(2).for_each(files::sync_folder);
        }

        let lock = files::open_lock(&path)?;
        lock.lock().map_err(|error| Problem::io("lock", &path, error))?;
        Ok(Some(lock))
    }

    /// The file's path in a message.
    pub fn shown_path(self, name: &str) -> PathBuf {
        match self {
            Self::OnDisk(root) => root.join(name),
            Self::InStore(_) => name.into(),
        }
    }
}
