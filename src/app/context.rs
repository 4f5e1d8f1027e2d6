//! What every use case is given: which profile it works on, whether it may write, and where its progress goes.

use std::sync::Arc;

use crate::api::Client;
use crate::config::Home;
use crate::domain::Result;
use crate::domain::access::{Actor, Role};

/// What a use case tells its caller while it works.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress<'a> {
    /// One line of a running job's output.
    Output(&'a str),
    /// Something that the operator may want to know.
    Note(&'a str),
    /// Something that is wrong, but does not stop the use case.
    Warning(&'a str),
    /// A step that may take a while has started. The text names it, such as "checking".
    StepStarted(&'a str),
    StepEnded,
}

#[derive(Clone)]
pub struct Context {
    pub profile: Option<String>,
    pub read_only: bool,
    pub on_progress: Arc<dyn Fn(Progress<'_>) + Send + Sync>,
}

impl Context {
    pub fn home(&self) -> Result<Home> {
        Home::locate(self.profile.as_deref())
    }

    /// The user who runs this process.
    pub fn actor(&self) -> Actor {
        Client::local_actor(self.read_only)
    }

    /// Enforces `--read-only` for a use case that changes files itself, which the engine's own check does not cover.
    pub fn require_writable(&self) -> Result<()> {
        self.actor().require(Role::Admin)
    }

    pub fn output(&self, line: &str) {
        (self.on_progress)(Progress::Output(line));
    }

    pub fn note(&self, text: &str) {
        (self.on_progress)(Progress::Note(text));
    }

    pub fn warn(&self, text: &str) {
        (self.on_progress)(Progress::Warning(text));
    }

    /// Reports a step that may take a while. The step ends when the result is dropped.
    #[must_use]
    pub fn slow_step(&self, name: &str) -> SlowStep<'_> {
        (self.on_progress)(Progress::StepStarted(name));
        SlowStep(self)
    }
}

pub struct SlowStep<'a>(&'a Context);

impl Drop for SlowStep<'_> {
    fn drop(&mut self) {
        (self.0.on_progress)(Progress::StepEnded);
    }
}
