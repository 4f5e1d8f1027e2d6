//! Sends a confirmed action to the engine, target by target, and records each result.

use std::time::Duration;

use super::{Action, Dialog, Progress, Target};
use crate::console::app::App;
use crate::console::event::{Effect, Id, Tag};
use crate::domain::callback::CallbackId;
use crate::domain::text::{counted, joined};
use crate::domain::{Problem, Result};
use crate::protocol::{self, Listing, PurgeAction, PurgeRow, Reply, Request, Seen, Subject};

impl Dialog {
    pub(super) fn send_actions(&mut self, effects: &mut Vec<Effect>) {
        let max_in_flight = match &self.action {
            Action::Purge { older_than } => return self.send_purge(*older_than, effects),
            Action::Simple(action) => action.max_in_flight,
            // Sending one at a time keeps the order of the queue.
            _ => 1,
        };

        while self.count_targets(|target| target.progress == Progress::Sent) < max_in_flight {
            let Some(index) = self.next_ready_target() else { return };
            self.targets[index].progress = match self.request_for(&self.targets[index]) {
                Ok(request) => {
                    effects.push(self.ask(index, request));
                    Progress::Sent
                }
                Err(problem) => Progress::Failed(problem.message),
            };
        }
    }

    /// The first target that has not started. None while that target still waits for its preview.
    fn next_ready_target(&self) -> Option<usize> {
        let index = self
            .targets
            .iter()
            .position(|target| target.progress == Progress::NotStarted)?;
        let awaits_preview = self.action.has_plan() && self.targets[index].preview.is_none();
        (!awaits_preview).then_some(index)
    }

    fn ask(&self, target: usize, request: Request) -> Effect {
        let tag = Tag::Action {
            dialog: self.id,
            target,
        };
        Effect::Ask(tag, request)
    }

    fn typed_reason(&self) -> Option<String> {
        Some(self.reason.clone())
    }

    fn request_for(&self, target: &Target) -> Result<Request> {
        let reason = self.typed_reason();
        match &self.action {
            Action::Approve => self.approve_request(target),
            Action::Relaunch => self.relaunch_request(target),
            Action::Deny => {
                let id = callback_id(target)?;
                Ok(protocol::Deny { id, reason }.into())
            }
            Action::Pause { server_type, paused } => {
                let request = protocol::SetPause {
                    server_type: server_type.clone(),
                    paused: *paused,
                    reason,
                };
                Ok(request.into())
            }
            Action::Acknowledge => {
                let subject = target.id.subject().ok_or_else(wrong_target)?;
                Ok(protocol::Acknowledge { subject, note: reason }.into())
            }
            Action::Stop { server_type } => Ok(protocol::Stop {
                server_type: server_type.clone(),
                reason,
            }
            .into()),
            Action::Simple(action) => (action.request)(&target.id, reason).ok_or_else(wrong_target),
            Action::Purge { .. } | Action::Leave(_) => Err(wrong_target()),
        }
    }

    /// With several targets, each one's number depends on how those before it fare, so none is held to its name.
    fn seen_to_enforce(&self, seen: Seen) -> Seen {
        Seen {
            name: seen.name.filter(|_| self.only_target().is_some()),
            ..seen
        }
    }

    fn approve_request(&self, target: &Target) -> Result<Request> {
        let preview = target.preview.clone().ok_or_else(wrong_target)??;
        let server_type = self.chosen_type_for(target);

        // The operator may have pressed `y` before the preview came, having seen only the row's plan.
        let differs_from_row = target
            .plan
            .as_ref()
            .is_some_and(|plan| *plan != preview.plan_in_words());
        if server_type.is_none() && differs_from_row {
            return Err(Problem::refused(
                "the plan changed after you looked; check the new plan and approve again",
            ));
        }

        let seen = Seen {
            warnings: target.warnings.iter().map(|warning| warning.code).collect(),
            ..self.seen_to_enforce(preview.seen)
        };
        let request = protocol::Approve {
            id: callback_id(target)?,
            server_type,
            reason: self.typed_reason(),
            force: !target.warnings.is_empty(),
            seen: Some(seen),
            choices: Box::new(self.choices_for(target)),
        };
        Ok(request.into())
    }

    fn relaunch_request(&self, target: &Target) -> Result<Request> {
        let preview = target.preview.clone().ok_or_else(wrong_target)??;
        let request = protocol::Relaunch {
            subject: target.id.subject().ok_or_else(wrong_target)?,
            server_type: self.chosen_type_for(target),
            reason: self.typed_reason(),
            failed_hosts: self.only_failed_hosts && !target.has_type,
            seen: Some(self.seen_to_enforce(preview.seen)),
            choices: Box::new(self.choices_for(target)),
        };
        Ok(request.into())
    }

    /// A purge is one request for all targets, because the controller removes hosts in bulk.
    fn send_purge(&mut self, older_than: Option<Duration>, effects: &mut Vec<Effect>) {
        if self
            .targets
            .iter()
            .any(|target| target.progress != Progress::NotStarted)
        {
            return;
        }

        let host_ids = self.targets.iter().filter_map(|target| target.id.row());
        let request = protocol::Purge {
            older_than,
            only: Some(host_ids.map(str::to_owned).collect()),
            reason: self.typed_reason(),
        };
        effects.push(self.ask(0, request.into()));

        for target in &mut self.targets {
            target.progress = Progress::Sent;
        }
    }

    fn store_result(&mut self, index: usize, reply: &Result<Reply>) {
        if matches!(self.action, Action::Purge { .. }) {
            for target in &mut self.targets {
                target.progress = match reply {
                    Ok(Reply::Purge(listing)) => purge_progress(target, listing),
                    _ => progress_of(reply),
                };
            }
        } else if let Some(target) = self.targets.get_mut(index) {
            target.progress = progress_of(reply);
        }
    }
}

fn wrong_target() -> Problem {
    Problem::invalid("this action does not apply to this kind of row")
}

fn callback_id(target: &Target) -> Result<CallbackId> {
    match target.id.subject() {
        Some(Subject::Callback(id)) => Ok(id),
        _ => Err(wrong_target()),
    }
}

fn purge_progress(target: &Target, listing: &Listing<PurgeRow>) -> Progress {
    let Some(row) = listing.rows.iter().find(|row| target.id.row() == Some(&row.id)) else {
        return match listing.problems.first() {
            Some(problem) => Progress::Failed(problem.message.clone()),
            None => Progress::Done("was already removed".into()),
        };
    };

    match row.action {
        PurgeAction::Removed => Progress::Done("removed".into()),
        action => Progress::Failed(format!("{action}: {}", row.reason)),
    }
}

fn progress_of(reply: &Result<Reply>) -> Progress {
    match reply {
        Ok(Reply::Stop(stopped)) if !stopped.not_canceled.is_empty() => Progress::Failed(stopped.message.clone()),
        Ok(reply) => Progress::Done(describe(reply)),
        Err(problem) => Progress::Failed(problem.message.clone()),
    }
}

/// What a successful action did.
pub fn describe(reply: &Reply) -> String {
    match reply {
        Reply::Approve(row) if row.needs_second_approver => "approved; it now needs a second person".into(),
        Reply::RemoveExpected(change) => format!("removed list {}", change.list),
        Reply::ResetExpected(row) => format!("{} is free again", row.label),
        Reply::Approve(row) => match &row.handover {
            Some(handover) => format!("approved; it will be {handover}"),
            None => "approved".into(),
        },
        Reply::Acknowledge(_) => "acknowledged".into(),
        Reply::Stop(stopped) => stopped.message.clone(),
        Reply::KeepHost(rows) => joined(rows.iter().map(PurgeRow::keeping_sentence), "; "),
        Reply::Deny(_) => "denied".into(),
        Reply::Relaunch(effect) | Reply::Cancel(effect) | Reply::Release(effect) | Reply::AddNote(effect) => {
            effect.message.clone()
        }
        Reply::SetPause(change) => change.message.clone(),
        Reply::Purge(listing) => {
            let removed = listing.rows.iter().filter(|row| row.action == PurgeAction::Removed);
            format!("removed {} of {}", removed.count(), counted(listing.rows.len(), "host"))
        }
        _ => "done".into(),
    }
}

impl App {
    pub(in crate::console) fn handle_action_reply(&mut self, dialog_id: Id, target: usize, reply: Result<Reply>) {
        if let Ok(reply) = &reply {
            for list in self.all_lists_mut() {
                list.handle_action_reply(reply);
            }
        }

        match self.dialog_mut() {
            Some(dialog) if dialog.id == dialog_id => dialog.store_result(target, &reply),
            // The operator closed the dialog while this request was in flight, and must still learn its result.
            _ => self.tell(reply.map(|reply| describe(&reply))),
        }
        self.advance_dialog();
    }
}
