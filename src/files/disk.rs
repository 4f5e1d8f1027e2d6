//! Measures free disk space, so that jobs' output leaves room for the store.

use std::path::Path;

/// Output leaves this much of the disk free, or a quarter of a disk that is too small for that.
const ROOM_FOR_STORE: u64 = 64 * 1024 * 1024;

pub struct DiskSpace {
    pub free: u64,
    /// How many of the free bytes are for the store.
    pub for_store: u64,
}

impl DiskSpace {
    /// The space on the disk that holds `path`, or `None` if the system does not report it.
    pub fn at(path: &Path) -> Option<Self> {
        let disk = fs4::statvfs(path).ok().filter(|disk| disk.total_space() > 0)?;
        Some(Self {
            free: disk.available_space(),
            for_store: ROOM_FOR_STORE.min(disk.total_space() / 4),
        })
    }

    pub fn has_room_for_output(&self, bytes: usize) -> bool {
        self.free >= self.for_store + bytes as u64
    }
}
