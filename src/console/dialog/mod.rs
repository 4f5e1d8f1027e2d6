//! Confirming an action.
//!
//! The targets are frozen when the dialog opens. Rows that arrive or leave afterwards change nothing here.

mod requests;

use tui_input::Input;

use super::event::{Id, Leave};
use super::keys::Command;
use super::style::Fact;
use crate::domain::callback::Source;
use crate::domain::warning::Warning;
use crate::domain::{Problem, Result};
use crate::protocol::{DecisionPreview, Status, Subject, confirmation_count};

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Approve,
    Deny,
    Relaunch,
    Cancel,
    Purge,
    Pause { server_type: Option<String>, paused: bool },
    Leave(Leave),
}

impl Action {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Approve => "Approve",
            Self::Deny => "Deny",
            Self::Relaunch => "Relaunch",
            Self::Cancel => "Cancel",
            Self::Purge => "Purge",
            Self::Pause { paused: true, .. } => "Pause",
            Self::Pause { paused: false, .. } => "Resume",
            Self::Leave(Leave::TakeOver) => "Take over",
            Self::Leave(_) => "Leave",
        }
    }

    pub fn has_plan(&self) -> bool {
        matches!(self, Self::Approve | Self::Relaunch)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Aim {
    Subject(Subject),
    /// A stale host, by its id.
    Host(String),
    /// The action itself says what it is aimed at.
    Implied,
}

#[derive(Debug, Clone, PartialEq, Default)]
pub enum Progress {
    #[default]
    NotStarted,
    Sent,
    Done(String),
    Failed(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(in crate::console) enum Previewing {
    #[default]
    NotAsked,
    Plan,
    HasPlan,
    Backend,
    Complete,
}

#[derive(Debug, Clone)]
pub struct Target {
    pub aim: Aim,
    pub name: String,
    pub detail: String,
    /// As the row showed them. Approving accepts these and no others.
    pub warnings: Vec<Warning>,
    /// The plan that the row showed, which stands in until the preview arrives.
    pub plan: Option<String>,
    /// False for a job that hostgate did not start, or a request whose own system decides what runs.
    pub has_type: bool,
    /// The gate that it came by, which settles the types that suit it.
    pub gate: Option<Source>,
    /// What to compare with the machine's own screen before letting it in.
    pub identity: Vec<Fact>,
    pub intent: Option<Result<DecisionPreview>>,
    pub progress: Progress,
    pub(in crate::console) previewing: Previewing,
}

impl Target {
    pub fn new(aim: Aim, name: String, detail: String) -> Self {
        let (progress, previewing) = Default::default();
        Self {
            aim,
            name,
            detail,
            warnings: Vec::new(),
            plan: None,
            has_type: false,
            gate: None,
            identity: Vec::new(),
            intent: None,
            progress,
            previewing,
        }
    }

    fn has_ended(&self) -> bool {
        matches!(self.progress, Progress::Done(_) | Progress::Failed(_))
    }
}

pub struct Dialog {
    id: Id,
    pub action: Action,
    pub targets: Vec<Target>,
    /// How many marked rows the action does not apply to.
    pub left_out: usize,
    /// How many marked rows the filter hides.
    pub hidden: usize,
    pub server_type: Option<String>,
    pub failed_hosts: bool,
    pub reason: Input,
    pub editing_reason: bool,
    pub typed_count: String,
    pub confirmed: bool,
    pub scroll: usize,
    round: u32,
}

impl Dialog {
    pub fn new(id: Id, action: Action, targets: Vec<Target>, left_out: usize, hidden: usize) -> Self {
        let (server_type, failed_hosts, reason, editing_reason, typed_count, confirmed, scroll, round) =
            Default::default();
        Self {
            id,
            action,
            targets,
            left_out,
            hidden,
            server_type,
            failed_hosts,
            reason,
            editing_reason,
            typed_count,
            confirmed,
            scroll,
            round,
        }
    }

    pub fn count_to_type(&self) -> Option<String> {
        confirmation_count(self.targets.len()).filter(|_| self.action == Action::Purge)
    }

    pub fn ended(&self) -> usize {
        self.targets.iter().filter(|target| target.has_ended()).count()
    }

    pub fn failures(&self) -> usize {
        self.targets
            .iter()
            .filter(|target| matches!(target.progress, Progress::Failed(_)))
            .count()
    }

    pub fn is_finished(&self) -> bool {
        self.confirmed && self.ended() == self.targets.len()
    }

    /// Whether `command` applies to this dialog at all.
    pub fn offers(&self, command: Command) -> bool {
        let any = |has_type: bool| self.targets.iter().any(|target| target.has_type == has_type);
        match command {
            Command::Dismiss | Command::Move(_) => true,
            _ if self.confirmed => false,
            Command::ChooseType { .. } => self.action.has_plan() && any(true),
            Command::FailedHosts => self.action == Action::Relaunch && any(false),
            Command::Reason => !matches!(self.action, Action::Leave(_)),
            _ => true,
        }
    }

    /// Steps through each target's own type, then the configured ones that suit any of them.
    pub fn choose_type(&mut self, status: &Status, backwards: bool) {
        let suits = |name: &&String| {
            self.targets
                .iter()
                .any(|target| target.has_type && target.gate == status.type_gates.get(*name).copied())
        };
        let types: Vec<String> = status.types.iter().filter(suits).cloned().collect();
        let choices = types.len() + 1;
        let at = types
            .iter()
            .position(|name| Some(name) == self.server_type.as_ref())
            .map_or(0, |at| at + 1);
        let next = (at + if backwards { choices - 1 } else { 1 }) % choices;
        self.server_type = next.checked_sub(1).map(|at| types[at].clone());
        self.round += 1;
        for target in &mut self.targets {
            (target.intent, target.previewing) = (None, Previewing::NotAsked);
        }
    }

    /// What rules the action out, where there is one target and waiting will not help.
    pub fn obstacle(&self) -> Option<&Problem> {
        match self.targets.as_slice() {
            [
                Target {
                    intent: Some(Err(problem)),
                    ..
                },
            ] if !problem.is_retryable() => Some(problem),
            _ => None,
        }
    }

    pub fn confirm(&mut self) -> Result<(), String> {
        if let Some(count) = self.count_to_type().filter(|count| *count != self.typed_count) {
            return Err(format!("type {count} first, to confirm how many hosts this removes"));
        }
        if let Some(problem) = self.obstacle() {
            return Err(problem.message.clone());
        }
        // A row shows the plan for its own type, but not another type's, and not a relaunch's inputs.
        let needs_preview = self.action == Action::Relaunch || self.server_type.is_some();
        if needs_preview && self.targets.iter().any(|target| target.intent.is_none()) {
            return Err("the plan is still being read; press y once it shows".into());
        }
        self.confirmed = true;
        Ok(())
    }

    /// Gives up on the targets that a running action has not reached. Returns whether there were any.
    pub fn stop(&mut self) -> bool {
        let waiting = self
            .targets
            .iter_mut()
            .filter(|target| self.confirmed && target.progress == Progress::NotStarted);
        waiting
            .map(|target| target.progress = Progress::Failed("stopped before it started".into()))
            .count()
            > 0
    }

    /// For when the replies that are awaited may never come.
    pub fn forget_requests(&mut self) {
        for target in &mut self.targets {
            if target.progress == Progress::Sent {
                target.progress = Progress::Failed("no answer came; check its row before you try again".into());
            }
            if target.previewing == Previewing::Plan {
                target.previewing = Previewing::NotAsked;
            }
        }
    }
}
