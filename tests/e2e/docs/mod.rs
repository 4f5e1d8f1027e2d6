//! Holds the README and the pages in docs/ to the code and to the real binary.

use std::path::{Path, PathBuf};

mod links;
pub mod tables;
#[cfg(unix)]
mod tutorial;

/// A file or folder of this repository.
fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(source(path)).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}
