//! What the operator can type or switch in a dialog: the reason, and the choices for these machines alone.

use tui_input::Input;

use super::{Action, Dialog, Target};
use crate::console::keys::Field;
use crate::domain::choices::{Choices, variables_from};
use crate::domain::new_type::parse_groups;
use crate::domain::provision::Group;
use crate::domain::text::joined;
use crate::domain::{Code, Problem, Result};

/// The field that takes the keys, with what has been typed into it so far.
pub struct Editing {
    pub field: Field,
    pub input: Input,
}

impl Dialog {
    pub fn offers_field(&self, field: Field) -> bool {
        match field {
            Field::Reason => !matches!(self.action, Action::Leave(_)),
            Field::Variables => self.can_choose_type(),
            Field::Groups => self.has_handover(),
            Field::Name => self.has_handover() && self.only_target().is_some(),
        }
    }

    pub(super) fn has_handover(&self) -> bool {
        self.action.has_plan() && self.targets.iter().any(Target::has_handover)
    }

    pub(super) fn can_adopt(&self) -> bool {
        let may_adopt = |target: &Target| target.adopts || target.has_problem(Code::HostExists);
        self.targets.iter().any(may_adopt)
    }

    pub(super) fn can_start_again(&self) -> bool {
        let skips_stages = |target: &Target| {
            target.has_problem(Code::PlanChanged)
                || target.loaded_preview().is_some_and(|plan| plan.goes_on_from.is_some())
        };
        self.choices.from_start || self.targets.iter().any(skips_stages)
    }

    /// Adopts each host whose name is in the way, or takes that choice back.
    pub(super) fn toggle_adoption(&mut self) {
        let adopt = !self.targets.iter().any(|target| target.adopts);
        for target in &mut self.targets {
            target.adopts = adopt && target.has_problem(Code::HostExists);
        }
        self.discard_previews();
    }

    pub(super) fn toggle_from_start(&mut self) {
        self.choices.from_start = !self.choices.from_start;
        self.discard_previews();
    }

    /// Another type has another hand-over, or none.
    pub(super) fn forget_handover_choices(&mut self) {
        self.choices.name = None;
        self.choices.groups = Default::default();
        for target in &mut self.targets {
            target.adopts = false;
            target.handover = None;
        }
    }

    /// Those of the choices that apply to `target`.
    pub(super) fn choices_for(&self, target: &Target) -> Choices {
        if !target.has_type {
            return Choices::default();
        }

        let mut choices = self.choices.clone();
        choices.adopt = target.adopts;
        if !target.has_handover() {
            choices.groups = Default::default();
        }
        choices
    }

    /// The groups that every target with a hand-over would join.
    fn common_groups(&self) -> Vec<Group> {
        let mut handovers = self.targets.iter().filter_map(|target| target.handover.as_ref());
        let mut names = handovers.next().map(|first| first.groups.clone()).unwrap_or_default();
        for handover in handovers {
            names.retain(|name| handover.groups.contains(name));
        }

        // A group that was just typed is in no preview if the engine refused it, and must still be there to correct.
        let changes = &self.choices.groups;
        let mut groups: Vec<Group> = names.iter().filter_map(|name| name.parse().ok()).collect();
        groups.retain(|group| changes.all().all(|changed| changed != group));
        groups.extend(changes.add.iter().cloned());
        groups
    }

    pub fn text_of(&self, field: Field) -> String {
        match field {
            Field::Reason => self.reason.clone(),
            Field::Groups => joined(self.common_groups(), " "),
            Field::Name => {
                let planned = || self.only_target()?.handover.as_ref()?.name.clone();
                let chosen = self.choices.name.as_ref().map(ToString::to_string);
                chosen.or_else(planned).unwrap_or_default()
            }
            Field::Variables => {
                let given = self.choices.variables.iter();
                joined(
                    given.map(|(name, value)| format!("{name}={}", shell_words::quote(value))),
                    " ",
                )
            }
        }
    }

    pub(super) fn start_editing(&mut self, field: Field) {
        let input = Input::new(self.text_of(field));
        self.editing = Some(Editing { field, input });
    }

    /// Takes what was typed. Text that cannot be used stays in its field, to be corrected.
    pub(super) fn finish_editing(&mut self) -> Result<()> {
        let Some(Editing { field, input }) = &self.editing else {
            return Ok(());
        };
        let (field, text) = (*field, input.value().to_owned());

        if text != self.text_of(field) {
            match field {
                Field::Reason => self.reason = text,
                Field::Name => self.set_name(&text)?,
                Field::Groups => self.set_groups(&text)?,
                Field::Variables => self.set_variables(&text)?,
            }
            if field != Field::Reason {
                self.discard_previews();
            }
        }
        self.editing = None;
        Ok(())
    }

    /// With no text, the name comes from the type's pattern again.
    fn set_name(&mut self, text: &str) -> Result<()> {
        self.choices.name = (!text.trim().is_empty()).then(|| text.parse()).transpose()?;
        for target in &mut self.targets {
            target.adopts = false;
        }
        Ok(())
    }

    fn set_groups(&mut self, text: &str) -> Result<()> {
        let wanted = parse_groups(text)?;
        let shown = self.common_groups();

        let changes = &mut self.choices.groups;
        for group in shown.iter().filter(|group| !wanted.contains(group)) {
            undo_or_record(group, &mut changes.add, &mut changes.remove);
        }
        for group in wanted.iter().filter(|group| !shown.contains(group)) {
            undo_or_record(group, &mut changes.remove, &mut changes.add);
        }
        Ok(())
    }

    fn set_variables(&mut self, text: &str) -> Result<()> {
        let words = shell_words::split(text)
            .map_err(|_| Problem::invalid("a quote is not closed; write NAME=VALUE, or NAME='two words'"))?;
        let assignments = words.iter().map(|word| word.parse()).collect::<Result<_>>()?;
        self.choices.variables = variables_from(assignments)?;
        Ok(())
    }
}

/// Takes back the opposite change to `group` if there is one, and otherwise records this one.
fn undo_or_record(group: &Group, opposite: &mut Vec<Group>, changes: &mut Vec<Group>) {
    if opposite.contains(group) {
        opposite.retain(|other| other != group);
    } else if !changes.contains(group) {
        changes.push(group.clone());
    }
}
