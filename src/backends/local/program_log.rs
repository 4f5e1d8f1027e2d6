//! Writes the debug events for the start and the end of a local program.
//!
//! The events have only the program's file name, because its arguments and its environment may hold secrets.

use std::fmt::Display;
use std::path::Path;
use std::time::Instant;

use tokio::process::Command;

/// Writes the end event when it is dropped, so that a program that hostgate stops is logged too.
pub struct ProgramLog {
    program: String,
    started: Instant,
    status: String,
}

impl ProgramLog {
    pub fn start(command: &Command) -> Self {
        let path = Path::new(command.as_std().get_program());
        let program = path.file_name().unwrap_or_default().display().to_string();
        tracing::debug!(program, "starting a program");

        Self {
            program,
            started: Instant::now(),
            status: "stopped by hostgate".into(),
        }
    }

    pub fn finish(mut self, status: impl Display) {
        self.status = status.to_string();
    }
}

impl Drop for ProgramLog {
    fn drop(&mut self) {
        let ms = self.started.elapsed().as_millis() as u64;
        tracing::debug!(program = self.program, status = self.status, ms, "program ended");
    }
}
