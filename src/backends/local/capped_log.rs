//! Writes a job's output file, and stops at `jobs.max_output` or before the disk is too full for the store.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use crate::files::DiskSpace;

/// When output is cut, this much of its end is still saved, because the end says how the job went.
const KEPT_END: usize = 16 * 1024;
/// For hostgate's own lines about the cut.
const ROOM_FOR_NOTICES: u64 = 1024;

/// Output that was not saved.
struct Unsaved<'a> {
    bytes: &'a [u8],
    why: String,
}

pub struct CappedLog {
    file: File,
    path: PathBuf,
    max_output: u64,
    /// Why output is being dropped, once it is.
    cut: Option<String>,
    /// The last of what was dropped.
    end: VecDeque<u8>,
}

impl CappedLog {
    /// What the file holds already counts towards `max_output`.
    pub fn open(path: &Path, max_output: u64) -> io::Result<Self> {
        let file = File::options().append(true).open(path)?;
        Ok(Self {
            file,
            path: path.into(),
            max_output,
            cut: None,
            end: VecDeque::new(),
        })
    }

    /// How many more bytes `max_output` allows.
    fn room_in_file(&self) -> u64 {
        self.max_output
            .saturating_sub(self.file.metadata().map_or(0, |file| file.len()))
    }

    /// Saves what fits, and returns the rest.
    fn save<'a>(&mut self, bytes: &'a [u8]) -> Option<Unsaved<'a>> {
        if let Some(disk) = DiskSpace::at(&self.path)
            && !disk.has_room_for_output(bytes.len())
        {
            let why = format!("the disk's last {} are kept for the store", ByteSize(disk.for_store));
            return Some(Unsaved { bytes, why });
        }

        let room = self.room_in_file().saturating_sub(KEPT_END as u64 + ROOM_FOR_NOTICES);
        let room = usize::try_from(room).unwrap_or(usize::MAX);
        let (fitting, rest) = bytes.split_at(bytes.len().min(room));

        if let Err(error) = self.file.write_all(fitting) {
            let why = format!("it could not be saved ({error})");
            return Some(Unsaved { bytes, why });
        }
        if rest.is_empty() {
            return None;
        }

        let why = format!("it reached `jobs.max_output` ({})", ByteSize(self.max_output));
        Some(Unsaved { bytes: rest, why })
    }

    /// Never fails, because a job goes on whatever happens to its output.
    pub fn append(&mut self, mut bytes: &[u8]) {
        if self.cut.is_none() {
            let Some(unsaved) = self.save(bytes) else { return };

            let cut = format!("the output was cut, since {}", unsaved.why);
            let _ = writeln!(self.file, "\nhostgate: {cut}; its end follows when the job ends");
            self.cut = Some(cut);
            bytes = unsaved.bytes;
        }

        self.end.extend(bytes);
        self.end.drain(..self.end.len().saturating_sub(KEPT_END));
    }

    /// Saves the end of output that was cut, and says why it was.
    pub fn finish(&mut self) -> Option<String> {
        let end = Vec::from(std::mem::take(&mut self.end));

        // Many cut jobs in a row must not use up the store's room either.
        let disk_has_room = DiskSpace::at(&self.path).is_none_or(|disk| disk.free > disk.for_store / 2);
        if disk_has_room && self.room_in_file() >= end.len() as u64 {
            let _ = self.file.write_all(&end);
        }
        self.cut.clone()
    }
}
