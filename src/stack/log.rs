//! The output of a stack's job. The tool writes straight to one file, which hostgate truncates if it passes the limit.
//!
//! The tool is not stopped for printing too much, since that would leave an apply half done.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytesize::ByteSize;

use crate::domain::{Problem, Result};

const CUT_EVERY: Duration = Duration::from_millis(50);
/// Of a step's output that is cut, this much of the end is still saved, since it says how the step ended.
const KEPT_END: u64 = 16 * 1024;
/// How far from the end of a step's output its error is looked for.
const SEARCHED_END: u64 = 4 * 1024 * 1024;

struct Limit {
    bytes: u64,
    /// What sets the limit, for the notice of a cut.
    set_by: &'static str,
}

impl Limit {
    /// Output takes half of the disk's free space at most, since the store and the tool's state need room too.
    fn for_file(path: &Path, max_output: u64) -> Self {
        match fs4::available_space(path) {
            Ok(free) if free / 2 < max_output => Self {
                bytes: free / 2,
                set_by: "half of the disk's free space",
            },
            _ => Self {
                bytes: max_output,
                set_by: "`jobs.max_output`",
            },
        }
    }
}

pub struct Log {
    path: PathBuf,
    /// In append mode, so that the tool goes on writing at the end after the file has been cut.
    file: File,
    limit: Limit,
    /// What is written past this byte will be dropped.
    kept_up_to: Arc<AtomicU64>,
}

/// Reads a log as it grows, but never into a part that will be dropped.
pub struct LogReader {
    file: File,
    kept_up_to: Arc<AtomicU64>,
}

impl Read for LogReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let kept_up_to = self.kept_up_to.load(Ordering::SeqCst);
        let room = kept_up_to.saturating_sub(self.file.stream_position()?);
        (&self.file).take(room).read(buffer)
    }
}

impl Log {
    pub fn open(path: PathBuf, max_output: u64) -> Result<Self> {
        let file = File::options()
            .append(true)
            .open(&path)
            .map_err(|error| Problem::io("write", &path, error))?;

        Ok(Self {
            limit: Limit::for_file(&path, max_output),
            path,
            file,
            kept_up_to: Arc::new(u64::MAX.into()),
        })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn reader(&self) -> Result<LogReader> {
        let file = File::open(&self.path).map_err(|error| Problem::io("read", &self.path, error))?;
        Ok(LogReader {
            file,
            kept_up_to: self.kept_up_to.clone(),
        })
    }

    /// Adds a line of hostgate's own.
    pub fn say(&self, line: &str) -> Result<()> {
        writeln!(&self.file, "{line}").map_err(|error| Problem::io("write", &self.path, error))
    }

    pub fn size(&self) -> u64 {
        self.file.metadata().map_or(0, |found| found.len())
    }

    /// At most the last `most` bytes of what follows the byte `start`, as far as they can be read.
    fn end_after(&self, start: u64, most: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        let _ = File::open(&self.path).and_then(|mut file| {
            let start = start.max(self.size().saturating_sub(most));
            file.seek(SeekFrom::Start(start))?;
            file.take(most).read_to_end(&mut bytes)
        });
        bytes
    }

    /// The end of the output of the step that began at the byte `start`.
    pub fn end_of_step(&self, start: u64) -> String {
        String::from_utf8_lossy(&self.end_after(start, SEARCHED_END)).into_owned()
    }

    /// Drops what follows the byte `length`, and keeps the last of all that was dropped in `end`.
    fn cut(&self, length: u64, end: &mut Vec<u8>) {
        if self.size() <= length {
            return;
        }

        end.extend(self.end_after(length, KEPT_END));
        end.drain(..end.len().saturating_sub(KEPT_END as usize));
        // If this fails, the next cut tries again. Windows does not cut a file that is open only for appending.
        let _ = File::options()
            .write(true)
            .open(&self.path)
            .and_then(|file| file.set_len(length));
    }

    fn say_that_it_was_cut(&self, end: &[u8]) -> Result<()> {
        let limit = format!("{} ({})", self.limit.set_by, ByteSize(self.limit.bytes));
        let end = String::from_utf8_lossy(end);
        self.say(&format!(
            "\nhostgate: the output was cut, since it reached {limit}; its end follows\n{end}"
        ))
    }

    /// Runs a step in which the tool writes here. hostgate's own lines between the steps are never dropped.
    pub async fn limited<T>(&self, step: impl Future<Output = T>) -> T {
        let length = self.limit.bytes.max(self.size());
        self.kept_up_to.store(length, Ordering::SeqCst);

        let mut end = Vec::new();
        let mut step = std::pin::pin!(step);
        let result = loop {
            let ended = tokio::time::timeout(CUT_EVERY, &mut step).await;
            self.cut(length, &mut end);
            if let Ok(result) = ended {
                break result;
            }
        };

        if !end.is_empty() {
            // The step's result counts whatever becomes of its output.
            let _ = self.say_that_it_was_cut(&end);
        }
        self.kept_up_to.store(u64::MAX, Ordering::SeqCst);
        result
    }
}
