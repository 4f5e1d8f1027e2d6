//! A job's output file, which stops growing at `jobs.max_output`, and before the disk is too full for the store.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use crate::files::DiskSpace;

/// Of output that is cut, this much of the end is still saved, since it says how the job ended.
const KEPT_END: usize = 16 * 1024;
/// For hostgate's own lines about the cut.
const ROOM_FOR_NOTICES: u64 = 1024;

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

    /// Saves what fits, and returns the rest with the reason why it did not.
    fn save<'a>(&mut self, bytes: &'a [u8]) -> Option<(&'a [u8], String)> {
        if let Some(disk) = DiskSpace::at(&self.path)
            && !disk.has_room_for_output(bytes.len())
        {
            return Some((
                bytes,
                format!("the disk's last {} are kept for the store", ByteSize(disk.for_store)),
            ));
        }

        let room = self.room_in_file().saturating_sub(KEPT_END as u64 + ROOM_FOR_NOTICES);
        let (fitting, rest) = bytes.split_at(bytes.len().min(room.try_into().unwrap_or(usize::MAX)));
        match self.file.write_all(fitting) {
            Err(error) => Some((bytes, format!("it could not be saved ({error})"))),
            Ok(()) if rest.is_empty() => None,
            Ok(()) => Some((
                rest,
                format!("it reached `jobs.max_output` ({})", ByteSize(self.max_output)),
            )),
        }
    }

    /// Never fails: a job goes on whatever becomes of its output.
    pub fn append(&mut self, mut bytes: &[u8]) {
        if self.cut.is_none() {
            let Some((rest, why)) = self.save(bytes) else { return };
            let cut = format!("the output was cut, since {why}");
            let _ = writeln!(self.file, "\nhostgate: {cut}; its end follows when the job ends");
            self.cut = Some(cut);
            bytes = rest;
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
