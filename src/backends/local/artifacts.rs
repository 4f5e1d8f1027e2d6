//! Reads the JSON file in which a local job leaves values for the later stages.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::backends::artifacts::LARGEST_BYTES;
use crate::domain::job::Artifacts;

/// Names the file. A command writes it itself, and our callback plugin writes it for a playbook.
pub const VARIABLE: &str = "HOSTGATE_ARTIFACTS";

pub fn file_in(private: &Path) -> PathBuf {
    private.join("artifacts.json")
}

/// Reads one byte past the limit at most.
fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for a writer.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }

    let mut bytes = Vec::new();
    let file = File::open(path)?;
    file.take(LARGEST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn read(private: &Path) -> Artifacts {
    let bytes = match read_start(&file_in(private)) {
        Ok(bytes) if bytes.len() > LARGEST_BYTES => return Artifacts::too_large(),
        Ok(bytes) if bytes.trim_ascii().is_empty() => return Artifacts::default(),
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Artifacts::default(),
        Err(error) => return Artifacts::refused(&format!("the file in {VARIABLE} cannot be read: {error}")),
    };

    match serde_json::from_slice(&bytes) {
        Ok(values) => Artifacts::checked(values),
        // The parser's own message may quote the file, which may hold a secret.
        Err(error) => Artifacts::refused(&format!(
            "the file in {VARIABLE} is not one JSON object (line {})",
            error.line()
        )),
    }
}
