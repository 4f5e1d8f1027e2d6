//! What happens to the console, and what it asks to have done.

use std::path::PathBuf;

use crossterm::event::KeyEvent;

use crate::domain::Result;
use crate::domain::job::JobId;
use crate::protocol::{LogPlace, Reply, Request, Status};

pub enum Event {
    Key(KeyEvent),
    Paste(String),
    Resize(u16, u16),
    Tick,
    Status(Result<Box<Status>>),
    Reply(Tag, Result<Reply>),
    LogSaved(Result<PathBuf>),
    EditorClosed(Result<()>),
}

/// Names a list, a page or a dialog for as long as it exists, so that a late reply finds nothing and is dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Id(pub u64);

/// What a reply is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tag {
    List(Id, Fetch),
    Timeline(Id),
    Log(Id, LogPlace),
    LogSearch(Id),
    LogJob(Id),
    /// The last job of a host in this list, whose output is to be opened.
    LastJob(Id),
    /// `round` changes with the dialog's choice of type.
    Preview {
        dialog: Id,
        target: usize,
        round: u32,
    },
    Action {
        dialog: Id,
        target: usize,
    },
    Reload,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fetch {
    Whole,
    Changes,
    Older,
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Ask(Tag, Request),
    Copy(String),
    Bell,
    Title(String),
    EditConfig,
    SaveLog(JobId),
    Leave(Leave),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Leave {
    Quit,
    Profile(String),
    /// The process that we were attached to has gone, so this one may have to become the engine.
    Rejoin,
    /// The operator wants this process to be the engine, in place of a service that has stopped.
    TakeOver,
}
