//! The commands that keys are bound to. A command does not depend on the key that ran it.

use crate::console::app::App;
use crate::console::commands::CommandResult;

#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    Approve,
    Deny,
    Relaunch,
    Cancel,
    Release,
    Acknowledge,
    Note,
    StopType,
    PauseType,
    PauseAll,
    TakeOver,

    Open,
    Output,
    Timeline,
    Host,
    Results,
    JobDetails,
    FindHost,
    Report,
    OpenLink,
    CopyLink,
    Palette,
    Mouse,
    /// Holds an index into `views::TABS`.
    ShowTab(usize),
    CycleTab(Direction),
    Profile,
    Help,
    Back,
    /// Closes the screen that is open on top of a tab, or else quits.
    Close,
    Quit,

    Mark,
    MarkAll,
    Filter,
    Since,
    Export,
    Sort,
    Reverse,
    Move(Motion),
    Copy,
    Refresh,

    Pager(PagerCommand),
    Dialog(DialogCommand),
    Form(FormCommand),
    Custom(CustomCommand),
}

impl Command {
    /// What the config and the palette call it. None for a command whose keys are fixed.
    pub fn name(self) -> Option<&'static str> {
        use Direction::{Backward, Forward};

        Some(match self {
            Self::Approve => "approve",
            Self::Deny => "deny",
            Self::Relaunch => "relaunch",
            Self::Cancel => "cancel",
            Self::Release => "release",
            Self::Acknowledge => "acknowledge",
            Self::Note => "note",
            Self::StopType => "stop",
            Self::PauseType => "pause",
            Self::PauseAll => "pause-all",
            Self::TakeOver => "take-over",
            Self::Open => "open",
            Self::Output => "output",
            Self::Timeline => "timeline",
            Self::Host => "host",
            Self::Results => "results",
            Self::JobDetails => "job-details",
            Self::FindHost => "find",
            Self::Report => "report",
            Self::OpenLink => "open-link",
            Self::CopyLink => "copy-link",
            Self::Palette => "palette",
            Self::Mouse => "mouse",
            Self::CycleTab(Forward) => "next-view",
            Self::CycleTab(Backward) => "previous-view",
            Self::Profile => "profile",
            Self::Help => "help",
            Self::Back => "back",
            Self::Close => "close",
            Self::Quit => "quit",
            Self::Mark => "mark",
            Self::MarkAll => "mark-all",
            Self::Filter => "filter",
            Self::Since => "since",
            Self::Export => "export-csv",
            Self::Sort => "sort",
            Self::Reverse => "reverse",
            Self::Move(motion) => motion.into(),
            Self::Copy => "copy",
            Self::Refresh => "refresh",
            Self::Pager(PagerCommand::Follow) => "follow",
            Self::Pager(PagerCommand::Search) => "search",
            Self::Pager(PagerCommand::Match(Forward)) => "next-match",
            Self::Pager(PagerCommand::Match(Backward)) => "previous-match",
            Self::Pager(PagerCommand::Failure(Forward)) => "next-failure",
            Self::Pager(PagerCommand::Failure(Backward)) => "previous-failure",
            Self::Pager(PagerCommand::Wrap) => "wrap",
            Self::Pager(PagerCommand::Pan(Forward)) => "scroll-right",
            Self::Pager(PagerCommand::Pan(Backward)) => "scroll-left",
            Self::Pager(PagerCommand::Save) => "save-output",
            Self::Custom(custom) => custom.name,
            Self::ShowTab(_) | Self::Dialog(_) | Self::Form(_) => return None,
        })
    }
}

/// A command on a job's output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PagerCommand {
    Follow,
    Search,
    Match(Direction),
    Failure(Direction),
    Wrap,
    Pan(Direction),
    Save,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DialogCommand {
    Confirm,
    ConfirmUnwarned,
    ChooseType(Direction),
    Edit(Field),
    Adopt,
    FromStart,
    FailedHosts,
    Dismiss,
}

/// A line of text that a dialog can take.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Field {
    Name,
    Groups,
    Variables,
    Reason,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FormCommand {
    /// Goes on to the next field, or from the last, submits the form.
    Accept,
    Field(Direction),
    Move(Motion),
    Submit,
    Dismiss,
}

/// A command that a view defines in its own file.
#[derive(Clone, Copy)]
pub struct CustomCommand {
    /// Identifies the command, so no two may have the same name.
    pub name: &'static str,
    pub run: fn(&mut App) -> CommandResult,
    /// Whether the key bar offers the command now. It is called at every frame.
    pub is_useful: fn(&App) -> bool,
}

impl PartialEq for CustomCommand {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

impl Direction {
    /// The index beside `from` among `count` choices, wrapping around at both ends.
    pub fn cycle(self, from: usize, count: usize) -> usize {
        match self {
            Self::Forward => (from + 1) % count,
            Self::Backward => (from + count - 1) % count,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    Top,
    Bottom,
}

impl Motion {
    /// The position that this motion leads to from `from`, among the positions `0..=last`.
    pub fn apply(self, from: usize, page_rows: usize, last: usize) -> usize {
        let to = match self {
            Self::Up => from.saturating_sub(1),
            Self::Down => from + 1,
            Self::PageUp => from.saturating_sub(page_rows),
            Self::PageDown => from + page_rows,
            Self::Top => 0,
            Self::Bottom => last,
        };
        to.min(last)
    }
}
