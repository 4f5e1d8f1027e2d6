//! A dialog's requests and their replies: each target's preview, then the action item by item.

use super::{Action, Aim, Dialog, Previewing, Progress, Target};
use crate::console::app::{App, Overlay};
use crate::console::event::{Effect, Tag};
use crate::console::style::Tone;
use crate::domain::text::counted;
use crate::domain::{Problem, Result};
use crate::protocol::{self, PurgeAction, Reply, Request, Seen, Subject};

const PREVIEWS_AT_ONCE: usize = 8;
/// Only this many targets are also checked against their backend, which costs it requests.
const CONSULTED_TARGETS: usize = 3;
/// A cancel can take the controller seconds. Everything else goes one at a time, to keep the queue's order.
const CANCELS_AT_ONCE: usize = 4;

impl Dialog {
    fn type_for(&self, target: &Target) -> Option<String> {
        self.server_type.clone().filter(|_| target.has_type)
    }

    /// None while the target's plan has not arrived.
    fn request_for(&self, target: &Target) -> Option<Result<Request>> {
        let reason = Some(self.reason.value().to_owned());
        let (server_type, failed_hosts) = (self.type_for(target), self.failed_hosts && !target.has_type);
        let mut seen = None;
        if self.action.has_plan() {
            let intent = match target.intent.clone()? {
                Ok(intent) => intent,
                Err(problem) => return Some(Err(problem)),
            };
            // A quick `y` may have come before the preview did, when only the row's plan had been shown.
            if self.action == Action::Approve
                && server_type.is_none()
                && target.plan.as_ref().is_some_and(|plan| *plan != intent.plan)
            {
                return Some(Err(Problem::refused("its plan changed after you looked; look again")));
            }
            let accepted = target.warnings.iter().map(|warning| warning.code).collect();
            seen = Some(if self.action == Action::Approve {
                Seen {
                    warnings: accepted,
                    ..intent.seen
                }
            } else {
                intent.seen
            });
        }
        Some(Ok(match (self.action.clone(), &target.aim) {
            (Action::Approve, &Aim::Subject(Subject::Callback(id))) => protocol::Approve {
                id,
                server_type,
                reason,
                force: !target.warnings.is_empty(),
                seen,
            }
            .into(),
            (Action::Deny, &Aim::Subject(Subject::Callback(id))) => protocol::Deny { id, reason }.into(),
            (Action::Relaunch, &Aim::Subject(subject)) => protocol::Relaunch {
                subject,
                server_type,
                reason,
                failed_hosts,
                seen,
            }
            .into(),
            (Action::Cancel, &Aim::Subject(subject)) => protocol::Cancel { subject, reason }.into(),
            (Action::Pause { server_type, paused }, _) => protocol::SetPause {
                server_type,
                paused,
                reason,
            }
            .into(),
            _ => return Some(Err(Problem::invalid("this cannot be done to it"))),
        }))
    }

    fn previews_due(&mut self, effects: &mut Vec<Effect>) {
        let mut under_way = self
            .targets
            .iter()
            .filter(|target| target.previewing == Previewing::Plan)
            .count();
        for at in 0..self.targets.len() {
            let target = &self.targets[at];
            let Aim::Subject(subject) = target.aim else { continue };
            let next = match target.previewing {
                Previewing::NotAsked if under_way < PREVIEWS_AT_ONCE => Previewing::Plan,
                Previewing::HasPlan if at < CONSULTED_TARGETS && target.has_type && !self.confirmed => {
                    Previewing::Backend
                }
                _ => continue,
            };
            let request = protocol::Preview {
                subject,
                server_type: self.type_for(target),
                consult_backend: next == Previewing::Backend,
            };
            effects.push(Effect::Ask(
                Tag::Preview {
                    dialog: self.id,
                    target: at,
                    round: self.round,
                },
                request.into(),
            ));
            under_way += usize::from(next == Previewing::Plan);
            self.targets[at].previewing = next;
        }
    }

    fn actions_due(&mut self, effects: &mut Vec<Effect>) {
        let tag = |target| Tag::Action {
            dialog: self.id,
            target,
        };
        if self.action == Action::Purge {
            // One request for all, since the controller removes hosts in bulk.
            if self
                .targets
                .iter()
                .all(|target| target.progress == Progress::NotStarted)
            {
                let ids = self.targets.iter().filter_map(|target| {
                    if let Aim::Host(id) = &target.aim {
                        Some(id.clone())
                    } else {
                        None
                    }
                });
                effects.push(Effect::Ask(
                    tag(0),
                    protocol::Purge {
                        older_than: None,
                        only: Some(ids.collect()),
                        reason: Some(self.reason.value().into()),
                    }
                    .into(),
                ));
                self.targets
                    .iter_mut()
                    .for_each(|target| target.progress = Progress::Sent);
            }
            return;
        }
        let at_once = if self.action == Action::Cancel {
            CANCELS_AT_ONCE
        } else {
            1
        };
        while self
            .targets
            .iter()
            .filter(|target| target.progress == Progress::Sent)
            .count()
            < at_once
        {
            let Some(at) = self
                .targets
                .iter()
                .position(|target| target.progress == Progress::NotStarted)
            else {
                return;
            };
            self.targets[at].progress = match self.request_for(&self.targets[at]) {
                None => return,
                Some(Err(problem)) => Progress::Failed(problem.message),
                Some(Ok(request)) => {
                    effects.push(Effect::Ask(tag(at), request));
                    Progress::Sent
                }
            };
        }
    }

    fn take_preview(&mut self, at: usize, reply: Result<Reply>) {
        let Some(target) = self.targets.get_mut(at) else { return };
        let intent = reply.and_then(|reply| {
            if let Reply::Preview(intent) = reply {
                Ok(*intent)
            } else {
                Err(Problem::invalid("no plan came"))
            }
        });
        let is_first = target.previewing == Previewing::Plan;
        target.previewing = if is_first && intent.is_ok() {
            Previewing::HasPlan
        } else {
            Previewing::Complete
        };
        // The backend's notes are welcome, but not a plan that changed under the operator's eyes.
        let same_plan = matches!((&target.intent, &intent), (Some(Ok(old)), Ok(new)) if old.seen == new.seen);
        if is_first || same_plan {
            target.intent = Some(intent);
        }
    }

    fn take_result(&mut self, at: usize, reply: Result<Reply>) {
        if self.action != Action::Purge {
            self.targets
                .get_mut(at)
                .into_iter()
                .for_each(|target| target.progress = progress(reply.as_ref()));
            return;
        }
        for target in &mut self.targets {
            let Ok(Reply::Purge(listing)) = &reply else {
                target.progress = progress(reply.as_ref());
                continue;
            };
            let row = listing.rows.iter().find(|row| target.aim == Aim::Host(row.id.clone()));
            target.progress = match (row, listing.problems.first()) {
                (Some(row), _) if row.action == PurgeAction::Removed => Progress::Done("removed".into()),
                (Some(row), _) => Progress::Failed(format!("{}: {}", row.action, row.reason)),
                (None, Some(problem)) => Progress::Failed(problem.message.clone()),
                (None, None) => Progress::Done("was gone already".into()),
            };
        }
    }
}

fn progress(reply: Result<&Reply, &Problem>) -> Progress {
    match reply {
        Ok(Reply::Approve(_)) => Progress::Done("approved".into()),
        Ok(Reply::Deny(_)) => Progress::Done("denied".into()),
        Ok(Reply::Relaunch(effect) | Reply::Cancel(effect)) => Progress::Done(effect.message.clone()),
        Ok(Reply::SetPause(change)) => Progress::Done(change.message.clone()),
        Ok(Reply::Purge(listing)) => {
            let removed = listing
                .rows
                .iter()
                .filter(|row| row.action == PurgeAction::Removed)
                .count();
            Progress::Done(format!(
                "removed {} of {}",
                removed,
                counted(listing.rows.len(), "host")
            ))
        }
        Ok(_) => Progress::Done("done".into()),
        Err(problem) => Progress::Failed(problem.message.clone()),
    }
}

impl App {
    /// Sends what the open dialog needs next, and closes it when one target has simply worked.
    pub(in crate::console) fn advance_dialog(&mut self) {
        let Some(Overlay::Dialog(dialog)) = &mut self.overlay else {
            return;
        };
        if let (Action::Leave(leave), true) = (&dialog.action, dialog.confirmed) {
            self.effects.push(Effect::Leave(leave.clone()));
            self.overlay = None;
            return;
        }
        if dialog.action.has_plan() {
            dialog.previews_due(&mut self.effects);
        }
        if dialog.confirmed {
            dialog.actions_due(&mut self.effects);
        }
        if let [
            Target {
                name,
                progress: Progress::Done(message),
                aim,
                ..
            },
        ] = dialog.targets.as_slice()
        {
            let text = if *aim == Aim::Implied {
                message.clone()
            } else {
                format!("{name}: {message}")
            };
            self.overlay = None;
            self.say(Tone::Good.text(text));
        }
    }

    pub(in crate::console) fn take_dialog_reply(&mut self, tag: Tag, reply: Result<Reply>) {
        if matches!(reply, Ok(Reply::Purge(_))) {
            self.cleanup.feed.force();
        }
        match (tag, &mut self.overlay) {
            (
                Tag::Preview {
                    dialog: id,
                    target,
                    round,
                },
                Some(Overlay::Dialog(dialog)),
            ) if (id, round) == (dialog.id, dialog.round) => {
                dialog.take_preview(target, reply);
            }
            (Tag::Action { dialog: id, target }, Some(Overlay::Dialog(dialog))) if id == dialog.id => {
                dialog.take_result(target, reply)
            }
            // The dialog was closed while this was on its way, and its result must not be lost.
            (Tag::Action { .. }, _) => match progress(reply.as_ref()) {
                Progress::Done(message) => self.say(Tone::Good.text(message)),
                Progress::Failed(message) => self.say(Tone::Bad.text(message)),
                Progress::NotStarted | Progress::Sent => {}
            },
            _ => {}
        }
        self.advance_dialog();
    }
}
