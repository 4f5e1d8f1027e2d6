//! A job's output, as the engine reads it: by byte ranges, from a file on this machine or from the store.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use tokio::runtime::Handle;

use super::StateFiles;
use crate::domain::{Problem, Result};
use crate::files;
use crate::store::Store;

/// A job's output so far.
pub struct Output {
    pub file: OutputFile,
    /// The backend has more that is still being fetched.
    pub loading: bool,
    pub complete: bool,
}

pub enum OutputFile {
    OnDisk(PathBuf),
    InStore(StoredOutput),
}

pub struct StoredOutput {
    store: Store,
    name: String,
}

/// Its methods block.
pub trait ByteRanges {
    fn size(&mut self) -> io::Result<u64>;
    /// As much of the range as there is.
    fn range(&mut self, range: Range<u64>) -> io::Result<Vec<u8>>;
}

impl ByteRanges for File {
    fn size(&mut self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn range(&mut self, range: Range<u64>) -> io::Result<Vec<u8>> {
        files::read_range(self, range)
    }
}

impl ByteRanges for StoredOutput {
    fn size(&mut self) -> io::Result<u64> {
        let name = self.name.clone();
        let size = Handle::current().block_on(self.store.read(move |db| db.file_size(&name)));
        size.map_err(io::Error::other)?.ok_or(io::ErrorKind::NotFound.into())
    }

    fn range(&mut self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let name = self.name.clone();
        let bytes = Handle::current().block_on(self.store.read(move |db| db.file_range(&name, range)));
        Ok(bytes.map_err(io::Error::other)?.unwrap_or_default())
    }
}

impl OutputFile {
    pub(super) fn among(files: &StateFiles, name: String) -> Self {
        match files.store().cloned() {
            Some(store) => Self::InStore(StoredOutput { store, name }),
            None => Self::OnDisk(files.state_dir.join(name)),
        }
    }

    /// Runs `work` on the output, off the async threads.
    pub async fn read<T: Send + 'static>(
        self,
        work: impl FnOnce(&mut dyn ByteRanges) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        files::blocking(move || match self {
            Self::OnDisk(path) => File::open(&path)
                .and_then(|mut file| work(&mut file))
                .map_err(|error| Problem::io("read", &path, error)),
            Self::InStore(mut stored) => work(&mut stored).map_err(|error| {
                let of_store = error.downcast::<Problem>();
                of_store.unwrap_or_else(|error| Problem::io("read", Path::new(&stored.name), error))
            }),
        })
        .await
    }
}
