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
    /// Holds an index into `views::TABS`.
    ShowTab(usize),
    CycleTab(Direction),
    Profile,
    Help,
    Back,
    Quit,

    Mark,
    MarkAll,
    Filter,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
