//! The dialog that confirms an action, sends it, and shows each target's result.
//!
//! The targets are fixed when the dialog opens, so rows that arrive or leave afterwards are not affected.

mod actions;
mod choices;
mod input;
mod previews;
mod target;

pub use self::actions::describe;
pub use self::choices::Editing;
use self::target::PreviewStage;
pub use self::target::{Action, Progress, Selection, SimpleAction, Target, TargetId};
use super::app::{App, Overlay};
use super::commands::{CommandResult, Hint};
use super::event::{Effect, Id};
use super::keys::{Command, DialogCommand, Direction};
use super::style::Tone;
use crate::domain::choices::Choices;
use crate::domain::{Problem, is_default};
use crate::protocol::{Status, confirmation_count};

pub struct Dialog {
    id: Id,
    pub action: Action,
    /// What the title calls one target, such as "job".
    pub noun: &'static str,
    pub targets: Vec<Target>,
    /// For each marked row that the action does not apply to, the reason.
    pub skipped: Vec<Hint>,
    /// How many marked rows the filter hides.
    pub hidden_marks: usize,

    /// The type that the operator chose in place of each target's own.
    pub server_type: Option<String>,
    pub only_failed_hosts: bool,
    /// Whether a host is adopted is chosen for each target.
    pub choices: Choices,
    pub reason: String,
    pub editing: Option<Editing>,
    pub typed_count: String,
    pub is_confirmed: bool,
    pub scroll: usize,
    preview_generation: u32,
}

impl Dialog {
    fn new(id: Id, selection: Selection, hidden_marks: usize) -> Self {
        Self {
            id,
            action: selection.action,
            noun: selection.noun,
            targets: selection.targets,
            skipped: selection.skipped,
            hidden_marks,
            server_type: None,
            only_failed_hosts: false,
            choices: Choices::default(),
            reason: String::new(),
            editing: None,
            typed_count: String::new(),
            is_confirmed: false,
            scroll: 0,
            preview_generation: 0,
        }
    }

    /// The number that the operator must type to confirm a large purge.
    pub fn count_to_type(&self) -> Option<String> {
        match self.action {
            Action::Purge { .. } => confirmation_count(self.targets.len()),
            _ => None,
        }
    }

    pub fn count_targets(&self, is_counted: impl Fn(&Target) -> bool) -> usize {
        self.targets.iter().filter(|target| is_counted(target)).count()
    }

    pub fn only_target(&self) -> Option<&Target> {
        match self.targets.as_slice() {
            [only] => Some(only),
            _ => None,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.is_confirmed && self.targets.iter().all(Target::has_ended)
    }

    /// Whether `command` applies to this dialog now.
    pub fn offers(&self, command: Command) -> bool {
        match command {
            Command::Move(_) | Command::Dialog(DialogCommand::Dismiss) => true,
            _ if self.is_confirmed => false,
            Command::Dialog(DialogCommand::ConfirmUnwarned) => {
                (1..self.targets.len()).contains(&self.count_targets(Target::is_doubtful))
            }
            Command::Dialog(DialogCommand::ChooseType(_)) => self.can_choose_type(),
            Command::Dialog(DialogCommand::FailedHosts) => self.can_limit_to_failed_hosts(),
            Command::Dialog(DialogCommand::Edit(field)) => self.offers_field(field),
            Command::Dialog(DialogCommand::Adopt) => self.can_adopt(),
            Command::Dialog(DialogCommand::FromStart) => self.can_start_again(),
            _ => true,
        }
    }

    pub fn can_choose_type(&self) -> bool {
        self.action.has_plan() && self.targets.iter().any(|target| target.has_type)
    }

    pub fn can_limit_to_failed_hosts(&self) -> bool {
        matches!(self.action, Action::Relaunch) && self.targets.iter().any(|target| !target.has_type)
    }

    /// Why the action cannot work, if the dialog has one target and waiting will not help.
    pub fn blocking_problem(&self) -> Option<&Problem> {
        let problem = self.only_target()?.preview_problem()?;
        (!problem.is_retryable()).then_some(problem)
    }

    /// Steps through the choices: each target's own type, then every configured type that suits a target.
    fn choose_type(&mut self, status: &Status, direction: Direction) {
        let suits_a_target = |name: &&String| {
            let gate = status.type_gates.get(*name).copied();
            self.targets.iter().any(|target| target.has_type && target.gate == gate)
        };
        let mut choices = vec![None];
        choices.extend(status.types.iter().filter(suits_a_target).map(Some));

        let current = choices.iter().position(|choice| *choice == self.server_type.as_ref());
        let next = direction.cycle(current.unwrap_or(0), choices.len());
        self.server_type = choices[next].cloned();

        self.forget_handover_choices();
        self.discard_previews();
    }

    /// The type to send for `target`, if the operator chose one and the target can have one.
    fn chosen_type_for(&self, target: &Target) -> Option<String> {
        self.server_type.clone().filter(|_| target.has_type)
    }

    /// Checks what the operator typed, and marks the dialog as confirmed. `App::advance_dialog` then sends the requests.
    fn confirm(&mut self) -> CommandResult {
        if let Some(count) = self.count_to_type()
            && count != self.typed_count
        {
            return Err(format!("type {count} first, to confirm how many hosts this removes"));
        }
        if let Some(problem) = self.blocking_problem() {
            return Err(problem.message.clone());
        }

        // A row shows the plan for its own type. Only a preview shows a changed plan, a name, or a relaunch's inputs.
        let is_changed = self.server_type.is_some() || !is_default(&self.choices);
        let needs_preview = is_changed || self.has_handover() || matches!(self.action, Action::Relaunch);
        if needs_preview && self.targets.iter().any(|target| target.preview.is_none()) {
            return Err("the plan is still being read; press y once it shows".into());
        }

        self.is_confirmed = true;
        Ok(())
    }

    /// They stay in the list, since replies find their target by its place.
    fn leave_out_warned(&mut self) {
        for target in self.targets.iter_mut().filter(|target| target.is_doubtful()) {
            target.progress = Progress::LeftOut(if target.warnings.is_empty() {
                "left pending, since it is on no list"
            } else {
                "left pending, since it has warnings"
            });
        }
    }

    /// Whether the action is running and has targets that it has not reached.
    pub fn can_stop(&self) -> bool {
        self.is_confirmed
            && self
                .targets
                .iter()
                .any(|target| target.progress == Progress::NotStarted)
    }

    fn stop(&mut self) {
        for target in &mut self.targets {
            if target.progress == Progress::NotStarted {
                target.progress = Progress::Failed("stopped before it started".into());
            }
        }
    }

    /// Stops waiting for replies that may never come.
    pub fn forget_requests(&mut self) {
        for target in &mut self.targets {
            if target.progress == Progress::Sent {
                target.progress = Progress::Failed(
                    "the engine did not answer, so this may have been done; check before you try again".into(),
                );
            }
            if target.preview_stage == PreviewStage::AwaitingPlan {
                target.preview_stage = PreviewStage::NotAsked;
            }
        }
    }

    /// The message to flash in place of the dialog, once its only target has succeeded.
    fn success_message(&self) -> Option<String> {
        let target = self.only_target()?;
        let Progress::Done(message) = &target.progress else {
            return None;
        };

        let names_target = message.split_whitespace().any(|word| word == target.name);
        if names_target || !self.action.acts_on_rows() {
            return Some(message.clone());
        }
        Some(format!("{}: {message}", target.name))
    }
}

impl App {
    pub(super) fn open_dialog(&mut self, selection: Selection) {
        let hidden_marks = match self.table() {
            Some(table) if selection.action.acts_on_rows() => table.hidden_marks(),
            _ => 0,
        };

        if selection.action.acts_on_rows() {
            self.pin_cursor();
        }
        self.awaits_pause = true;

        let dialog = Dialog::new(self.new_id(), selection, hidden_marks);
        self.overlay = Some(Overlay::Dialog(Box::new(dialog)));
        self.advance_dialog();
    }

    pub(super) fn dialog(&self) -> Option<&Dialog> {
        match &self.overlay {
            Some(Overlay::Dialog(dialog)) => Some(dialog),
            _ => None,
        }
    }

    fn dialog_mut(&mut self) -> Option<&mut Dialog> {
        match &mut self.overlay {
            Some(Overlay::Dialog(dialog)) => Some(dialog),
            _ => None,
        }
    }

    /// Sends the requests that the open dialog needs next, and closes it if it has nothing more to show.
    pub(super) fn advance_dialog(&mut self) {
        let Some(Overlay::Dialog(dialog)) = &mut self.overlay else {
            return;
        };

        if dialog.is_confirmed
            && let Action::Leave(leave) = &dialog.action
        {
            self.effects.push(Effect::Leave(leave.clone()));
            self.overlay = None;
            return;
        }

        if dialog.action.has_plan() {
            dialog.send_previews(&mut self.effects);
        }
        if dialog.is_confirmed {
            dialog.send_actions(&mut self.effects);
        }

        if let Some(message) = dialog.success_message() {
            self.overlay = None;
            self.flash(Tone::Good.text(message));
        }
    }
}
