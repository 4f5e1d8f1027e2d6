//! The names of private temporary folders, and the sweep that removes those of killed processes.

use super::{private_dirs_parent, remove_if_abandoned};

const PREFIX: &str = "hostgate-";
const RANDOM_LETTERS: usize = 6;
/// The folders of older versions lack this suffix. They have no lock either and may be in use, so a sweep leaves them.
const SUFFIX: &str = ".tmp";

/// Makes folders under names that a sweep knows.
pub(super) fn builder() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(PREFIX).rand_bytes(RANDOM_LETTERS).suffix(SUFFIX);
    builder
}

fn is_private_dir_name(name: &str) -> bool {
    let random = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(SUFFIX));
    random.is_some_and(|random| random.len() == RANDOM_LETTERS)
}

/// Removes the private folders of processes that were killed, with the sockets and job variables in them.
pub fn sweep_private_dirs() {
    let Ok(entries) = std::fs::read_dir(private_dirs_parent()) else {
        return;
    };

    for entry in entries.flatten() {
        if entry.file_name().to_str().is_some_and(is_private_dir_name) {
            remove_if_abandoned(&entry.path());
        }
    }
}
