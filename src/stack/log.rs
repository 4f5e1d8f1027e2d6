//! The output of a stack's job: one file that the tool writes straight to, kept within a limit.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::domain::{Problem, Result};

const MOST_OUTPUT_MIB: u64 = 64;
pub const MOST_OUTPUT: u64 = MOST_OUTPUT_MIB << 20;

pub struct Log {
    path: PathBuf,
    /// In append mode, so that the tool goes on writing at the end after the file has been cut.
    file: File,
    has_overflowed: AtomicBool,
}

impl Log {
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = File::options().append(true).open(&path).map_err(|error| Problem::io("write", &path, error))?;
        Ok(Self { path, file, has_overflowed: AtomicBool::new(false) })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn say(&self, line: &str) -> Result<()> {
        writeln!(&self.file, "{line}").map_err(|error| Problem::io("write", &self.path, error))
    }

    pub fn size(&self) -> u64 {
        self.file.metadata().map_or(0, |found| found.len())
    }

    /// What was written from the byte `start` on, as far as it can be read.
    pub fn text_from(&self, start: u64) -> String {
        let mut bytes = Vec::new();
        let _ = File::open(&self.path).and_then(|mut file| {
            file.seek(SeekFrom::Start(start))?;
            file.take(MOST_OUTPUT).read_to_end(&mut bytes)
        });
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Drops all that is past the limit, and returns whether there has ever been any.
    pub fn cut_to_limit(&self) -> bool {
        if self.size() > MOST_OUTPUT {
            self.has_overflowed.store(true, Ordering::Relaxed);
            // If this fails, the tool is still told to stop.
            let _ = self.file.set_len(MOST_OUTPUT);
        }
        self.has_overflowed.load(Ordering::Relaxed)
    }

    pub fn overflow() -> Problem {
        Problem::refused(format!(
            "interrupted, since its output passed the limit of {MOST_OUTPUT_MIB} MiB; have the provisioner that prints \
             so much write to a file, then see `hostgate stack plan` for what is left"
        ))
    }
}
