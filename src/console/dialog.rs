//! Confirming an action, then carrying it out item by item.
//!
//! The targets are frozen when the dialog opens. Rows that arrive or leave afterwards change nothing here.

use tui_input::Input;

use super::app::{App, Overlay};
use super::event::{Effect, Id, Leave, Tag};
use super::keys::Command;
use super::style::{Fact, Tone};
use crate::domain::callback::Source;
use crate::domain::text::counted;
use crate::domain::warning::Warning;
use crate::domain::{Problem, Result};
use crate::protocol::{self, Intent, PurgeAction, Reply, Request, Seen, Status, Subject, confirmation_count};

const PREVIEWS_AT_ONCE: usize = 8;
/// Only this many targets are also checked against their backend, which costs it requests.
const CONSULTED_TARGETS: usize = 3;
/// A cancel can take the controller seconds. Everything else goes one at a time, to keep the queue's order.
const CANCELS_AT_ONCE: usize = 4;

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
pub(super) enum Previewing {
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
    pub intent: Option<Result<Intent>>,
    pub progress: Progress,
    pub(super) previewing: Previewing,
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
        self.targets.iter().filter(|target| matches!(target.progress, Progress::Failed(_))).count()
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
            Command::Reason => !matches!(self.action, Action::Purge | Action::Leave(_)),
            _ => true,
        }
    }

    /// Steps through each target's own type, then the configured ones that suit any of them.
    pub fn choose_type(&mut self, status: &Status, backwards: bool) {
        let suits = |name: &&String| {
            self.targets.iter().any(|target| target.has_type && target.gate == status.type_gates.get(*name).copied())
        };
        let types: Vec<String> = status.types.iter().filter(suits).cloned().collect();
        let choices = types.len() + 1;
        let at = types.iter().position(|name| Some(name) == self.server_type.as_ref()).map_or(0, |at| at + 1);
        let next = (at + if backwards { choices - 1 } else { 1 }) % choices;
        self.server_type = next.checked_sub(1).map(|at| types[at].clone());
        self.round += 1;
        for target in &mut self.targets {
            (target.intent, target.previewing) = (None, Previewing::NotAsked);
        }
    }

    pub fn confirm(&mut self) -> Result<(), String> {
        if let Some(count) = self.count_to_type().filter(|count| *count != self.typed_count) {
            return Err(format!("type {count} first, to confirm how many hosts this removes"));
        }
        if let [Target { intent: Some(Err(problem)), .. }] = self.targets.as_slice()
            && !problem.is_passing()
        {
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
        let waiting =
            self.targets.iter_mut().filter(|target| self.confirmed && target.progress == Progress::NotStarted);
        waiting.map(|target| target.progress = Progress::Failed("stopped before it started".into())).count() > 0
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
                Seen { warnings: accepted, ..intent.seen }
            } else {
                intent.seen
            });
        }
        Some(Ok(match (self.action.clone(), &target.aim) {
            (Action::Approve, &Aim::Subject(Subject::Callback(id))) => {
                protocol::Approve { id, server_type, reason, force: !target.warnings.is_empty(), seen }.into()
            }
            (Action::Deny, &Aim::Subject(Subject::Callback(id))) => protocol::Deny { id, reason }.into(),
            (Action::Relaunch, &Aim::Subject(subject)) => {
                protocol::Relaunch { subject, server_type, reason, failed_hosts, seen }.into()
            }
            (Action::Cancel, &Aim::Subject(subject)) => protocol::Cancel { subject, reason }.into(),
            (Action::Pause { server_type, paused }, _) => protocol::SetPause { server_type, paused, reason }.into(),
            _ => return Some(Err(Problem::invalid("this cannot be done to it"))),
        }))
    }

    fn previews_due(&mut self, effects: &mut Vec<Effect>) {
        let mut under_way = self.targets.iter().filter(|target| target.previewing == Previewing::Plan).count();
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
            effects.push(Effect::Ask(Tag::Preview { dialog: self.id, target: at, round: self.round }, request.into()));
            under_way += usize::from(next == Previewing::Plan);
            self.targets[at].previewing = next;
        }
    }

    fn actions_due(&mut self, effects: &mut Vec<Effect>) {
        let tag = |target| Tag::Action { dialog: self.id, target };
        if self.action == Action::Purge {
            // One request for all, since the controller removes hosts in bulk.
            if self.targets.iter().all(|target| target.progress == Progress::NotStarted) {
                let ids = self
                    .targets
                    .iter()
                    .filter_map(|target| if let Aim::Host(id) = &target.aim { Some(id.clone()) } else { None });
                effects
                    .push(Effect::Ask(tag(0), protocol::Purge { older_than: None, only: Some(ids.collect()) }.into()));
                self.targets.iter_mut().for_each(|target| target.progress = Progress::Sent);
            }
            return;
        }
        let at_once = if self.action == Action::Cancel { CANCELS_AT_ONCE } else { 1 };
        while self.targets.iter().filter(|target| target.progress == Progress::Sent).count() < at_once {
            let Some(at) = self.targets.iter().position(|target| target.progress == Progress::NotStarted) else {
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
            if let Reply::Preview(intent) = reply { Ok(*intent) } else { Err(Problem::invalid("no plan came")) }
        });
        let is_first = target.previewing == Previewing::Plan;
        target.previewing = if is_first && intent.is_ok() { Previewing::HasPlan } else { Previewing::Complete };
        // The backend's notes are welcome, but not a plan that changed under the operator's eyes.
        let same_plan = matches!((&target.intent, &intent), (Some(Ok(old)), Ok(new)) if old.seen == new.seen);
        if is_first || same_plan {
            target.intent = Some(intent);
        }
    }

    fn take_result(&mut self, at: usize, reply: Result<Reply>) {
        if self.action != Action::Purge {
            self.targets.get_mut(at).into_iter().for_each(|target| target.progress = progress(reply.as_ref()));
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
            let removed = listing.rows.iter().filter(|row| row.action == PurgeAction::Removed).count();
            Progress::Done(format!("removed {} of {}", removed, counted(listing.rows.len(), "host")))
        }
        Ok(_) => Progress::Done("done".into()),
        Err(problem) => Progress::Failed(problem.message.clone()),
    }
}

impl App {
    /// Sends what the open dialog needs next, and closes it when one target has simply worked.
    pub(super) fn advance_dialog(&mut self) {
        let Some(Overlay::Dialog(dialog)) = &mut self.overlay else { return };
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
        if let [Target { name, progress: Progress::Done(message), aim, .. }] = dialog.targets.as_slice() {
            let text = if *aim == Aim::Implied { message.clone() } else { format!("{name}: {message}") };
            self.overlay = None;
            self.say(Tone::Good.text(text));
        }
    }

    pub(super) fn take_dialog_reply(&mut self, tag: Tag, reply: Result<Reply>) {
        if matches!(reply, Ok(Reply::Purge(_))) {
            self.cleanup.feed.force();
        }
        match (tag, &mut self.overlay) {
            (Tag::Preview { dialog: id, target, round }, Some(Overlay::Dialog(dialog)))
                if (id, round) == (dialog.id, dialog.round) =>
            {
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
