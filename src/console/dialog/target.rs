//! What a dialog is asked to do, and to which targets.

use std::time::Duration;

use crate::console::commands::Hint;
use crate::console::event::Leave;
use crate::console::style::Fact;
use crate::domain::callback::Source;
use crate::domain::warning::Warning;
use crate::domain::{Code, Problem, Result};
use crate::protocol::{DecisionPreview, HandoverRow, Request, Subject};

#[derive(Debug, Clone)]
pub enum Action {
    Approve,
    Deny,
    Relaunch,
    Acknowledge,
    Purge { older_than: Option<Duration> },
    Stop { server_type: String },
    Pause { server_type: Option<String>, paused: bool },
    Leave(Leave),
    Simple(SimpleAction),
}

/// An action that sends one request for each target, and whose dialog asks only for a reason.
///
/// A view can define one in its own file. Cancel, in `targets.rs`, is an example.
#[derive(Debug, Clone, Copy)]
pub struct SimpleAction {
    /// The first word of the dialog's title.
    pub verb: &'static str,
    pub max_in_flight: usize,
    /// Builds the request from a target's id and the operator's reason. None if the id is of the wrong kind.
    pub request: fn(&TargetId, Option<String>) -> Option<Request>,
}

impl Action {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Approve => "Approve",
            Self::Deny => "Deny",
            Self::Relaunch => "Relaunch",
            Self::Acknowledge => "Acknowledge",
            Self::Purge { .. } => "Purge",
            Self::Stop { .. } => "Stop",
            Self::Pause { paused: true, .. } => "Pause",
            Self::Pause { paused: false, .. } => "Resume",
            Self::Leave(Leave::TakeOver) => "Take over",
            Self::Leave(_) => "Leave",
            Self::Simple(action) => action.verb,
        }
    }

    /// Whether the action launches a job, so that the dialog must show the job's plan.
    pub fn has_plan(&self) -> bool {
        matches!(self, Self::Approve | Self::Relaunch)
    }

    pub fn acts_on_rows(&self) -> bool {
        !matches!(self, Self::Pause { .. } | Self::Stop { .. } | Self::Leave(_))
    }

    /// What its dialog calls the text that goes to the audit trail.
    pub fn reason_label(&self) -> &'static str {
        if matches!(self, Self::Acknowledge) {
            "Note"
        } else {
            "Reason"
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum TargetId {
    /// A callback or a job.
    Subject(Subject),
    /// Any other row, by an id that its action understands.
    Row(String),
    /// The action needs no row, as with a pause.
    None,
}

impl TargetId {
    pub fn subject(&self) -> Option<Subject> {
        match self {
            Self::Subject(subject) => Some(*subject),
            _ => None,
        }
    }

    pub fn row(&self) -> Option<&str> {
        match self {
            Self::Row(id) => Some(id),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Progress {
    NotStarted,
    Sent,
    Done(String),
    Failed(String),
    /// The operator chose to leave it out, for this reason.
    LeftOut(&'static str),
}

/// A preview takes two requests: a quick one for the plan, then one that also checks it against the backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PreviewStage {
    NotAsked,
    AwaitingPlan,
    HasPlan,
    AwaitingBackend,
    Complete,
}

#[derive(Debug, Clone)]
pub struct Target {
    pub id: TargetId,
    pub name: String,
    pub detail: String,
    /// The warnings that the row showed. Approving accepts these and no others.
    pub warnings: Vec<Warning>,
    /// Set for an approval of a machine that is on no list, at a site that has lists.
    pub is_unexpected: bool,
    /// Its row in an expected list names it, so it takes no number from its type's pattern.
    pub has_listed_name: bool,
    /// The plan that the row showed. The dialog shows it until the preview arrives.
    pub plan: Option<String>,
    /// False for a job that hostgate did not start, and for a request whose own system decides what runs.
    pub has_type: bool,
    /// The type that the row showed.
    pub server_type: Option<String>,
    /// The gate that the request came through. Only that gate's types can be chosen for it.
    pub gate: Option<Source>,
    /// What the operator should compare with the machine's own screen before approving.
    pub identity: Vec<Fact>,
    /// From the row, and then from the latest preview that succeeded.
    pub handover: Option<HandoverRow>,
    /// The operator chose to take over the lasting host that has its name.
    pub adopts: bool,
    pub preview: Option<Result<DecisionPreview>>,
    pub preview_stage: PreviewStage,
    pub progress: Progress,
}

impl Target {
    pub fn new(id: TargetId, name: String, detail: String) -> Self {
        Self {
            id,
            name,
            detail,
            warnings: Vec::new(),
            is_unexpected: false,
            has_listed_name: false,
            plan: None,
            has_type: false,
            server_type: None,
            gate: None,
            identity: Vec::new(),
            handover: None,
            adopts: false,
            preview: None,
            preview_stage: PreviewStage::NotAsked,
            progress: Progress::NotStarted,
        }
    }

    /// The preview, if it has arrived and succeeded.
    pub fn loaded_preview(&self) -> Option<&DecisionPreview> {
        self.preview.as_ref()?.as_ref().ok()
    }

    pub fn preview_problem(&self) -> Option<&Problem> {
        self.preview.as_ref()?.as_ref().err()
    }

    pub fn has_problem(&self, code: Code) -> bool {
        self.preview_problem().is_some_and(|problem| problem.code == code)
    }

    /// A preview that fails over the name has no hand-over in it, but shows that there is one.
    pub fn has_handover(&self) -> bool {
        self.handover.is_some()
            || self.adopts
            || self.has_problem(Code::HostExists)
            || self.has_problem(Code::NameUnusable)
    }

    /// Whether `w` leaves it pending.
    pub fn is_doubtful(&self) -> bool {
        !self.warnings.is_empty() || self.is_unexpected
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.progress, Progress::Failed(_))
    }

    pub fn has_ended(&self) -> bool {
        matches!(
            self.progress,
            Progress::Done(_) | Progress::Failed(_) | Progress::LeftOut(_)
        )
    }
}

/// An action with its targets, ready for `App::open_dialog`. It has at least one target.
pub struct Selection {
    pub(super) action: Action,
    pub(super) noun: &'static str,
    pub(super) targets: Vec<Target>,
    pub(super) skipped: Vec<Hint>,
}

impl Selection {
    /// Takes, for each row, its target or the reason why the action does not apply to it.
    ///
    /// If the action applies to no row, the first reason is the error. `noun` is what the title calls one row.
    pub fn of_rows(
        action: Action,
        noun: &'static str,
        rows: impl Iterator<Item = Result<Target, Hint>>,
    ) -> Result<Self, Hint> {
        let mut targets = Vec::new();
        let mut skipped = Vec::new();
        for row in rows {
            match row {
                Ok(target) => targets.push(target),
                Err(reason) => skipped.push(reason),
            }
        }

        if targets.is_empty() {
            return Err(skipped
                .into_iter()
                .next()
                .unwrap_or_else(|| format!("there is no {noun} here to act on")));
        }
        Ok(Self {
            action,
            noun,
            targets,
            skipped,
        })
    }

    /// For an action that needs no row. In the dialog's title, `object` follows the action's verb.
    pub fn without_rows(action: Action, object: &str, explanation: &str) -> Self {
        Self {
            action,
            noun: "",
            targets: vec![Target::new(TargetId::None, object.into(), explanation.into())],
            skipped: Vec::new(),
        }
    }
}
