//! The JSON files in which hostgate keeps records outside the store.

use std::io::ErrorKind;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::read::{read_bytes, require_within_limit};
use crate::domain::{Problem, Result};

/// The contents of a record's file. An error names `path`.
pub fn to_record(path: &Path, value: &impl Serialize) -> Result<Vec<u8>> {
    let json = serde_json::to_vec(value).map_err(|error| Problem::io("write", path, error))?;
    // A record that could not be read back must not replace one that can.
    require_within_limit(&json).map_err(|error| Problem::io("write", path, error))?;
    Ok(json)
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    super::replace(path, &to_record(path, value)?)
}

/// `None` if there is no such file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match read_bytes(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(Problem::io("read", path, error)),
    };

    let record = serde_json::from_slice(&bytes).map_err(|error| Problem::io("read", path, error))?;
    Ok(Some(record))
}

/// The names in a folder. A folder that is not there yet holds none.
pub fn entries(folder: &Path) -> Result<Vec<String>> {
    match utf8_names(folder) {
        Ok(names) => Ok(names),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(Problem::io("list", folder, error)),
    }
}

/// A name that is not UTF-8 is left out, since hostgate writes none.
fn utf8_names(folder: &Path) -> std::io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        if let Ok(name) = entry?.file_name().into_string() {
            names.push(name);
        }
    }
    Ok(names)
}
