//! Picks the callbacks, jobs or server type that a shared command acts on, before its dialog opens.

use super::app::App;
use super::commands::Hint;
use super::dialog::{Action, Selection, SimpleAction, Target, TargetId};
use super::focus::Focus;
use super::keys::Command;
use super::style::{Tone, fact, plain};
use crate::domain::callback::State;
use crate::domain::job::Backend;
use crate::protocol::{self, CallbackRow, JobRow, Subject};

const NOTHING_TO_ACT_ON: &str = "there is nothing here to act on";
/// The key bar asks at every frame whether a command has targets. With more marks than this, it assumes so.
pub const MAX_MARKS_CHECKED: usize = 100;

const CANCEL: SimpleAction = SimpleAction {
    verb: "Cancel",
    // The controller can take seconds over one cancel.
    max_in_flight: 4,
    request: |target, reason| {
        let subject = target.subject()?;
        Some(protocol::Cancel { subject, reason }.into())
    },
};

const RELEASE: SimpleAction = SimpleAction {
    verb: "Release the name of",
    max_in_flight: 1,
    request: |target, reason| match target.subject()? {
        Subject::Callback(id) => Some(protocol::Release { id, reason }.into()),
        Subject::Job(_) => None,
    },
};

impl App {
    /// What `command` would act on: the marked rows, or else the row under the cursor or the open page.
    pub(super) fn selection_for(&self, command: Command) -> Result<Selection, Hint> {
        match command {
            Command::Approve => self.select(Action::Approve, approve_target),
            Command::Deny => self.select(Action::Deny, deny_target),
            Command::Relaunch => self.select(Action::Relaunch, relaunch_target),
            Command::Cancel => self.select(Action::Simple(CANCEL), cancel_target),
            Command::Release => self.select(Action::Simple(RELEASE), release_target),
            Command::Acknowledge => self.select(Action::Acknowledge, acknowledge_target),
            Command::StopType => {
                let name = self
                    .focused_type()
                    .ok_or("this row has no configured type; choose the one to stop in view 4")?;
                let detail = "This pauses the type, and cancels all of it that is queued, waiting or running. Its pending \
                              callbacks stay, and nothing is launched until you resume it.";
                Ok(Selection::without_rows(
                    Action::Stop {
                        server_type: name.into(),
                    },
                    name,
                    detail,
                ))
            }
            Command::PauseAll => Ok(self.pause_selection(None)),
            Command::PauseType => {
                let name = self.focused_type().ok_or_else(|| {
                    format!(
                        "this row has no configured type to pause; {} pauses all launches",
                        self.key_for(Command::PauseAll)
                    )
                })?;
                Ok(self.pause_selection(Some(name)))
            }
            _ => Err(NOTHING_TO_ACT_ON.into()),
        }
    }

    pub(super) fn has_targets(&self, command: Command) -> bool {
        let marked = self.table().map_or(0, |table| table.counts().marked);
        marked > MAX_MARKS_CHECKED || self.selection_for(command).is_ok()
    }

    fn select(&self, action: Action, to_target: fn(Focus) -> Result<Target, Hint>) -> Result<Selection, Hint> {
        let rows = match self.table() {
            Some(table) => table.focus_of_chosen(),
            None => vec![self.focus()],
        };
        let first = rows.first().ok_or(NOTHING_TO_ACT_ON)?;
        let noun = if first.job.is_some() { "job" } else { "callback" };

        Selection::of_rows(action, noun, rows.into_iter().map(to_target))
    }

    /// Pauses what runs, or resumes what is paused. `None` stands for all types.
    fn pause_selection(&self, server_type: Option<&str>) -> Selection {
        let mut pauses = self.status.iter().flat_map(|status| &status.pauses);
        let pause = pauses.find(|pause| pause.server_type.as_deref() == server_type);

        let detail = match pause {
            Some(pause) if server_type.is_none() => {
                format!("This lifts every pause, including automatic ones ({pause}).")
            }
            Some(pause) => pause.to_string(),
            None => "No new job will be launched. Callbacks are still accepted, and running jobs continue.".into(),
        };
        let action = Action::Pause {
            server_type: server_type.map(str::to_owned),
            paused: pause.is_none(),
        };
        Selection::without_rows(action, server_type.unwrap_or("all launches"), &detail)
    }
}

fn approve_target(focus: Focus) -> Result<Target, Hint> {
    let row = pending_callback(focus)?;

    // The dialog lets the operator choose a type, which settles any warning about the type. The preview checks the name.
    let warnings = row.warnings.iter();
    let warnings = warnings.filter(|warning| warning.code.can_be_accepted() && !warning.code.is_about_type());
    Ok(Target {
        warnings: warnings.cloned().collect(),
        is_unexpected: row.unexpected,
        ..callback_target(row)
    })
}

fn deny_target(focus: Focus) -> Result<Target, Hint> {
    // A denial also ends a relaunch that waits for its second approver.
    let row = match focus.callback.filter(|row| row.needs_second_approver) {
        Some(row) => row,
        None => pending_callback(focus)?,
    };

    let mut target = callback_target(row);
    let warnings = row
        .warnings
        .iter()
        .map(|warning| Tone::Attention.text(&warning.message));
    target.identity.extend(warnings.map(|text| fact("Warning", text)));
    Ok(target)
}

fn pending_callback(focus: Focus<'_>) -> Result<&CallbackRow, Hint> {
    let row = focus.callback.ok_or(NOTHING_TO_ACT_ON)?;
    if row.state != State::Pending {
        return Err(wrong_state(row, "only a pending one can be approved or denied"));
    }
    Ok(row)
}

fn cancel_target(focus: Focus) -> Result<Target, Hint> {
    if let Some(row) = focus.job {
        if !row.job.status.is_active() {
            return Err(format!("{} has already ended as {}", row.job.id, row.job.status));
        }
        return Ok(job_target(row));
    }

    let row = focus.callback.ok_or(NOTHING_TO_ACT_ON)?;
    if !matches!(row.state, State::Queued | State::Running) {
        return Err(wrong_state(row, "only a queued or running one can be canceled"));
    }
    Ok(callback_target(row))
}

fn acknowledge_target(focus: Focus) -> Result<Target, Hint> {
    if let Some(row) = focus.job {
        if row.callback.is_none() || row.job.reason.is_none() {
            return Err(format!(
                "{} is not the failed job of a callback, so it needs no acknowledging",
                row.job.id
            ));
        }
        return Ok(job_target(row));
    }

    let row = focus.callback.ok_or(NOTHING_TO_ACT_ON)?;
    if let Some(seen) = &row.acknowledged {
        return Err(format!("{} was {seen}", row.host_name));
    }
    if row.state != State::Failed {
        return Err(wrong_state(row, "only a failure can be acknowledged"));
    }
    Ok(Target {
        identity: vec![fact("Failed", plain(row.note()))],
        ..callback_target(row)
    })
}

fn release_target(focus: Focus) -> Result<Target, Hint> {
    let row = focus.callback.ok_or(NOTHING_TO_ACT_ON)?;
    if !matches!(row.state, State::Failed | State::Canceled) {
        return Err(wrong_state(row, "only a failed or canceled one can release its name"));
    }
    let name = row.handover.as_ref().filter(|handover| handover.name.is_some());
    let listed = row
        .expected
        .as_ref()
        .map(|found| format!("a row of list {}", found.list));
    let held = Vec::from_iter(name.map(ToString::to_string).into_iter().chain(listed));
    if held.is_empty() {
        return Err(format!("{} holds no lasting name", row.host_name));
    }

    Ok(Target {
        identity: held.iter().map(|what| fact("Holds", plain(what))).collect(),
        ..callback_target(row)
    })
}

fn relaunch_target(focus: Focus) -> Result<Target, Hint> {
    if let Some(row) = focus.job {
        return relaunch_job_target(row);
    }

    let row = focus.callback.ok_or(NOTHING_TO_ACT_ON)?;
    let has_ended = matches!(row.state, State::Failed | State::Canceled | State::Done);
    let has_type = row.source.takes_type() && row.server_type.is_some();
    if !has_ended || !has_type {
        return Err(wrong_state(row, "only a run that has ended can be relaunched"));
    }
    Ok(callback_target(row))
}

fn relaunch_job_target(row: &JobRow) -> Result<Target, Hint> {
    let id = row.job.id;
    let status = row.job.status;

    if status.is_active() {
        return Err(format!("{id} is still {status}; cancel it or let it end first"));
    }
    if id.backend == Backend::Local && row.callback.is_none() {
        return Err(format!(
            "{id} has no callback to relaunch; run the command that started it again"
        ));
    }
    Ok(job_target(row))
}

fn wrong_state(row: &CallbackRow, rule: &str) -> Hint {
    format!("{} is {}; {rule}", row.host_name, row.state)
}

fn callback_target(row: &CallbackRow) -> Target {
    let mut details = Vec::new();
    details.extend(Some(row.best_name().into_owned()).filter(|name| *name != row.host_name));
    details.extend(row.ip.map(|ip| ip.to_string()));
    details.extend(row.server_type.clone());

    let mut identity = Vec::new();
    if let Some(fingerprint) = &row.fingerprint {
        identity.push(fact("Fingerprint", plain(fingerprint)));
    }
    identity.extend(row.asks_for().map(|detail| fact("Asks for", plain(detail))));

    identity.extend(
        row.proved()
            .into_iter()
            .chain(row.claims())
            .chain(row.expectation())
            .map(|(label, text)| fact(label, plain(text))),
    );
    identity.extend(
        row.notices
            .iter()
            .map(|notice| fact("Notice", Tone::Attention.text(&notice.message))),
    );
    for first in row.approvals.iter().filter(|_| row.needs_second_approver) {
        identity.push(fact(
            "Approved",
            Tone::Strong.text(format!("first by {}: {}", first.by, first.reason)),
        ));
    }

    let id = TargetId::Subject(Subject::Callback(row.id));
    Target {
        plan: row.plan_in_words(),
        has_type: row.source.takes_type(),
        server_type: row.server_type.clone(),
        gate: row.source.gate(),
        has_listed_name: row.expected.as_ref().is_some_and(|listed| listed.name.is_some()),
        handover: row.handover.as_deref().cloned(),
        identity,
        ..Target::new(id, row.host_name.clone(), details.join(" · "))
    }
}

fn job_target(row: &JobRow) -> Target {
    let job = &row.job;
    let detail = match job.limit.as_str() {
        // A local job with no limit is a stack run, which has no hosts.
        "" if job.id.backend == Backend::Local => job.name.clone(),
        "" => format!("{} on every host", job.name),
        limit => format!("{} on {limit}", job.name),
    };

    let id = TargetId::Subject(Subject::Job(job.id));
    Target {
        has_type: row.callback.is_some(),
        gate: job.id.backend.gate(),
        ..Target::new(id, job.id.to_string(), detail)
    }
}
