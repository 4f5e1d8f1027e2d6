//! Asks the engine what an approval or a relaunch would do, so that the dialog can show it.

use super::{Action, Dialog, PreviewStage, Target};
use crate::console::app::App;
use crate::console::event::{Effect, PreviewTag, Tag};
use crate::domain::{Problem, Result};
use crate::protocol::{Preview, Reply};

const MAX_PREVIEWS_IN_FLIGHT: usize = 8;
/// Only the first few targets are also checked against their backend, because each check costs it requests.
const MAX_BACKEND_CHECKS: usize = 3;

impl Dialog {
    pub(super) fn send_previews(&mut self, effects: &mut Vec<Effect>) {
        let mut in_flight = self.count_targets(|target| target.preview_stage == PreviewStage::AwaitingPlan);

        for index in 0..self.targets.len() {
            let target = &self.targets[index];
            let Some(subject) = target.id.subject() else { continue };

            let wants_backend_check = index < MAX_BACKEND_CHECKS && target.has_type && !self.is_confirmed;
            let next_stage = match target.preview_stage {
                PreviewStage::NotAsked if in_flight < MAX_PREVIEWS_IN_FLIGHT => {
                    in_flight += 1;
                    PreviewStage::AwaitingPlan
                }
                PreviewStage::HasPlan if wants_backend_check => PreviewStage::AwaitingBackend,
                _ => continue,
            };

            let tag = PreviewTag {
                dialog: self.id,
                target: index,
                generation: self.preview_generation,
            };
            let request = Preview {
                subject,
                server_type: self.chosen_type_for(target),
                consult_backend: next_stage == PreviewStage::AwaitingBackend,
                choices: Box::new(self.choices_for(target)),
                ahead: self.numbered_before(index),
            };
            effects.push(Effect::Ask(Tag::Preview(tag), request.into()));
            self.targets[index].preview_stage = next_stage;
        }
    }

    /// How many of the earlier targets will take a number from the same name pattern as the one at `index`.
    fn numbered_before(&self, index: usize) -> u32 {
        let target = &self.targets[index];
        let has_same_type = |other: &&Target| self.server_type.is_some() || other.server_type == target.server_type;
        // A relaunch as the same type keeps the name that it has.
        let takes_number =
            self.server_type.is_some() || (matches!(self.action, Action::Approve) && target.handover.is_some());
        if !takes_number {
            return 0;
        }

        let earlier = self.targets[..index].iter().filter(has_same_type);
        let earlier = earlier.filter(|other| !other.has_listed_name);
        u32::try_from(earlier.count()).unwrap_or(u32::MAX)
    }

    /// Drops all previews, including those in flight, so that they are asked for again.
    pub(super) fn discard_previews(&mut self) {
        self.preview_generation += 1;
        for target in &mut self.targets {
            target.preview = None;
            target.preview_stage = PreviewStage::NotAsked;
        }
    }

    fn store_preview(&mut self, index: usize, reply: Result<Reply>) {
        let Some(target) = self.targets.get_mut(index) else {
            return;
        };
        let preview = match reply {
            Ok(Reply::Preview(preview)) => Ok(*preview),
            Ok(_) => Err(Problem::invalid(
                "the engine sent no plan; close this dialog and try again",
            )),
            Err(problem) => Err(problem),
        };

        if target.preview_stage == PreviewStage::AwaitingPlan {
            target.preview_stage = match preview {
                Ok(_) => PreviewStage::HasPlan,
                Err(_) => PreviewStage::Complete,
            };
            if let Ok(preview) = &preview {
                target.handover.clone_from(&preview.handover);
            }
            target.preview = Some(preview);
            return;
        }

        // The second preview adds the backend's notes. It must not swap the plan that the operator is reading.
        target.preview_stage = PreviewStage::Complete;
        if let Ok(checked) = preview
            && target.loaded_preview().is_some_and(|shown| shown.seen == checked.seen)
        {
            target.preview = Some(Ok(checked));
        }
    }
}

impl App {
    pub(in crate::console) fn handle_preview_reply(&mut self, tag: PreviewTag, reply: Result<Reply>) {
        if let Some(dialog) = self.dialog_mut()
            && dialog.id == tag.dialog
            && dialog.preview_generation == tag.generation
        {
            dialog.store_preview(tag.target, reply);
        }
        self.advance_dialog();
    }
}
