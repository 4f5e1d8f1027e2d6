//! The queue between the code that logs and the one thread that writes, so that a stuck log delays no work.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// About 8,000 lines. Past this, new lines are dropped.
const MAX_QUEUED_BYTES: usize = 1024 * 1024;

struct State {
    lines: VecDeque<String>,
    /// The size of `lines`, plus the line that is being written.
    bytes: usize,
    /// How many lines were dropped since the log last caught up.
    dropped: u64,
}

pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

impl Queue {
    pub const fn new() -> Self {
        Self {
            state: Mutex::new(State {
                lines: VecDeque::new(),
                bytes: 0,
                dropped: 0,
            }),
            changed: Condvar::new(),
        }
    }

    /// Never waits for the writer.
    pub fn push(&self, line: String) {
        let mut state = self.state.lock();
        if state.bytes >= MAX_QUEUED_BYTES {
            state.dropped += 1;
            return;
        }

        state.bytes += line.len();
        state.lines.push_back(line);
        self.changed.notify_all();
    }

    /// How many lines have been dropped since the log last caught up.
    pub fn dropped(&self) -> u64 {
        self.state.lock().dropped
    }

    /// Waits until all that is queued has been written, but no longer than `timeout`.
    pub fn flush(&self, timeout: Duration) {
        self.changed
            .wait_while_for(&mut self.state.lock(), |state| state.bytes > 0, timeout);
    }

    /// Writes each line as it comes, for ever. A line that cannot be written counts as dropped.
    pub fn drain(&self, mut write: impl FnMut(&str) -> io::Result<()>) -> ! {
        loop {
            let line = self.next_line();
            let is_written = write(&line).is_ok();

            let mut state = self.state.lock();
            state.dropped += u64::from(!is_written);

            let has_caught_up = is_written && state.lines.is_empty();
            if has_caught_up && state.dropped > 0 {
                let dropped = std::mem::take(&mut state.dropped);
                // Logging takes the same lock.
                parking_lot::MutexGuard::unlocked(&mut state, || {
                    tracing::warn!(dropped, "log lines were dropped while the log could not be written");
                });
            }

            state.bytes -= line.len();
            self.changed.notify_all();
        }
    }

    #[cfg(test)]
    pub fn has_lines(&self) -> bool {
        !self.state.lock().lines.is_empty()
    }

    /// Waits for a line, and takes it.
    pub fn next_line(&self) -> String {
        let mut state = self.state.lock();
        loop {
            match state.lines.pop_front() {
                Some(line) => return line,
                None => self.changed.wait(&mut state),
            }
        }
    }
}
