//! The JSON files in which hostgate keeps records outside the store.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::domain::{Problem, Result};

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(value).map_err(|error| Problem::io("write", path, error))?;
    // A record that could not be read back must not replace one that can.
    super::require_within_limit(&json).map_err(|error| Problem::io("write", path, error))?;
    super::replace(path, &json)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match super::read_bytes(path) {
        Ok(bytes) => serde_json::from_slice(&bytes)
            .map(Some)
            .map_err(|error| Problem::io("read", path, error)),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Problem::io("read", path, error)),
    }
}

/// The names in a folder. One that is not there yet holds none.
pub fn entries(folder: &Path) -> Result<Vec<String>> {
    let names = std::fs::read_dir(folder).and_then(|entries| {
        entries
            .filter_map(|entry| entry.map(|entry| entry.file_name().into_string().ok()).transpose())
            .collect()
    });
    match names {
        Ok(names) => Ok(names),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(Problem::io("list", folder, error)),
    }
}
