//! The events that the console handles, and the effects that it asks its runner to carry out.

use std::path::PathBuf;

use crossterm::event::{KeyEvent, MouseEvent};
use url::Url;

use super::fetch::FetchKind;
use super::form::FormTag;
use super::pager::PagerRequest;
use crate::config::console::ConsoleTable;
use crate::domain::Result;
use crate::domain::expected::FileImport;
use crate::domain::job::JobId;
use crate::domain::new_type::NewType;
use crate::protocol::{Reply, Request, Status};

pub enum Event {
    Key(KeyEvent),
    Paste(String),
    Mouse(MouseEvent),
    /// No key has come for a moment, so the burst of keys that opened a dialog is over.
    InputPaused,
    Resize(u16, u16),
    Tick,
    Status(Result<Box<Status>>),
    Reply(Tag, Result<Reply>),
    FileSaved(Result<PathBuf>),
    /// With the `[console]` table, if the config is valid.
    EditorClosed(Result<Option<ConsoleTable>>),
    FilterSaved(Result<ConsoleTable>),
    /// With a link that was not opened, since this machine has no browser.
    LinkOpened(std::result::Result<(), Url>),
}

/// Identifies one open list, page or dialog. Ids are not reused, so a late reply matches nothing and is dropped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Id(pub u64);

/// Says who sent a request. The runner hands it back with the reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tag {
    List(Id, FetchKind),
    Timeline(Id),
    Pager(Id, PagerRequest),
    /// Looks up the last job of a host in this list, in order to open its output.
    LastJob(Id),
    Preview(PreviewTag),
    Action {
        dialog: Id,
        target: usize,
    },
    Form(FormTag),
    /// An action with no dialog, whose result is flashed.
    Done,
    ReportToSave,
    Reload,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PreviewTag {
    pub dialog: Id,
    pub target: usize,
    /// Grows each time the operator chooses another type, so that a preview of the earlier type is dropped.
    pub generation: u32,
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Sends a request to the engine. The reply comes back as `Event::Reply`, with the same tag.
    Ask(Tag, Request),
    Copy(String),
    Bell,
    Title(String),
    EditConfig,
    /// Writes a type to the config. The reply is that of `CheckType`, for the new type.
    AddType(Tag, Box<NewType>),
    /// Reads a file on this machine, and imports it. The reply is that of `ImportExpected`.
    ImportList(Tag, Box<FileImport>),
    SaveLog(JobId),
    /// Writes a file to the current folder. Its name is made of `stem`, the time and `extension`.
    SaveFile {
        stem: String,
        extension: &'static str,
        text: String,
    },
    SaveFilter {
        view: String,
        name: String,
        text: String,
    },
    OpenLink(Url),
    Leave(Leave),
}

/// Why the console's loop ends.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Leave {
    Quit,
    /// The operator chose another profile.
    Profile(String),
    /// The process that ran the engine has gone, so this one must reconnect or become the engine.
    Rejoin,
    /// The operator wants this process to be the engine, in place of a service that has stopped.
    TakeOver,
}
