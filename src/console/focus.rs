//! What the operator is pointing at, whichever screen they are on, and what an action would be aimed at.

use super::app::{App, Screen};
use super::dialog::{Action, Aim, Target};
use super::event::Id;
use super::keys::{Command, Place};
use super::style::{fact, plain};
use super::table::AnyTable;
use crate::domain::callback::{CallbackId, State};
use crate::domain::job::{Backend, JobId};
use crate::domain::text::joined;
use crate::protocol::{CallbackRow, JobRow, PurgeAction, Subject};

/// Why a key cannot act here and now.
pub type Hindrance = String;

fn callback_fits(command: Command, row: &CallbackRow) -> Result<(), Hindrance> {
    let (fits, rule) = match command {
        Command::Approve | Command::Deny => (row.state == State::Pending, "only a pending one can be decided"),
        Command::Cancel => (
            matches!(row.state, State::Queued | State::Running),
            "only a queued or running one can be canceled",
        ),
        _ => {
            let ran = matches!(row.state, State::Failed | State::Canceled | State::Done);
            (
                ran && row.source.takes_type() && row.server_type.is_some(),
                "only one that hostgate has run can be relaunched",
            )
        }
    };
    if fits {
        Ok(())
    } else {
        Err(format!("{} is {}; {rule}", row.host_name, row.state))
    }
}

fn job_fits(command: Command, row: &JobRow) -> Result<(), Hindrance> {
    let id = row.job.id;
    match (command, row.job.status.is_active()) {
        (Command::Cancel, false) => Err(format!("{id} has already ended as {}", row.job.status)),
        (Command::Relaunch, true) => Err(format!(
            "{id} is still {}; cancel it or let it end first",
            row.job.status
        )),
        (Command::Relaunch, false) if id.backend == Backend::Local && row.callback.is_none() => Err(format!(
            "{id} has no callback to relaunch; run the command that started it again"
        )),
        _ => Ok(()),
    }
}

fn callback_target(command: Command, row: &CallbackRow) -> Target {
    let detail = joined(
        row.ip
            .map(|ip| ip.to_string())
            .into_iter()
            .chain(row.server_type.clone()),
        " · ",
    );
    // The choice of type in the dialog answers a warning about the type.
    let warnings = row
        .warnings
        .iter()
        .filter(|warning| command == Command::Approve && !warning.code.is_about_type());
    let fingerprint = row
        .fingerprint
        .iter()
        .map(|fingerprint| fact("Fingerprint", plain(fingerprint)));
    Target {
        plan: row.plan.clone(),
        warnings: warnings.cloned().collect(),
        has_type: row.source.takes_type(),
        gate: row.source.gate(),
        identity: fingerprint
            .chain(row.asks_for().map(|detail| fact("Asks for", plain(detail))))
            .collect(),
        ..Target::new(Aim::Subject(Subject::Callback(row.id)), row.host_name.clone(), detail)
    }
}

fn job_target(row: &JobRow) -> Target {
    let job = &row.job;
    let detail = match job.limit.as_str() {
        // A stack runs on no host.
        "" if job.id.backend == Backend::Local => job.name.clone(),
        "" => format!("{} on every host", job.name),
        limit => format!("{} on {limit}", job.name),
    };
    let target = Target::new(Aim::Subject(Subject::Job(job.id)), job.id.to_string(), detail);
    Target {
        has_type: row.callback.is_some(),
        gate: job.id.backend.gate(),
        ..target
    }
}

/// Keeps the rows that fit. If none does, the first one's reason is the answer.
fn fitting<T>(
    rows: Vec<&T>,
    fits: impl Fn(&T) -> Result<(), Hindrance>,
    target: impl Fn(&T) -> Target,
) -> Result<(Vec<Target>, usize), Hindrance> {
    let targets: Vec<Target> = rows
        .iter()
        .filter(|row| fits(row).is_ok())
        .map(|row| target(row))
        .collect();
    if targets.is_empty() {
        return Err(rows
            .first()
            .and_then(|row| fits(row).err())
            .unwrap_or_else(|| "there is nothing here to act on".into()));
    }
    let left_out = rows.len() - targets.len();
    Ok((targets, left_out))
}

impl App {
    pub(super) fn focused_callback(&self) -> Option<&CallbackRow> {
        match self.stack.last() {
            Some(Screen::Timeline(timeline)) => timeline.detail.as_ref().map(|detail| &detail.row),
            _ => self
                .callbacks
                .table
                .current()
                .filter(|_| self.place() == Place::Callbacks),
        }
    }

    pub(super) fn focused_job(&self) -> Option<&JobRow> {
        match self.stack.last() {
            Some(Screen::Output(pager)) => self.jobs.table.get(&pager.job).or(pager.row.as_deref()),
            _ => self.jobs.table.current().filter(|_| self.place() == Place::Jobs),
        }
    }

    pub(super) fn focused_host_name(&self) -> Option<&str> {
        match (self.stack.last(), self.place()) {
            (Some(Screen::Hosts(_, list)), _) => list.table.current().map(|host| host.name.as_str()),
            (_, Place::Cleanup) => self.cleanup.table.current().map(|row| row.name.as_str()),
            (_, Place::Jobs | Place::Output) => self
                .focused_job()?
                .job
                .limit
                .split(',')
                .next()
                .filter(|name| !name.is_empty()),
            _ => self.focused_callback().map(|row| row.host_name.as_str()),
        }
    }

    /// The host under the cursor, as its list's id and its own. A controller knows which job last ran on it.
    pub(super) fn focused_host(&self) -> Option<(Id, String)> {
        match (self.stack.last(), self.place()) {
            (Some(Screen::Hosts(_, list)), _) => Some((list.feed.id, list.table.current()?.id.clone())),
            (_, Place::Cleanup) => Some((self.cleanup.feed.id, self.cleanup.table.current()?.id.clone())),
            _ => None,
        }
    }

    /// The latest callback of what is in focus, among those that are loaded.
    pub(super) fn related_callback(&self) -> Option<CallbackId> {
        match self.place() {
            Place::Jobs | Place::Output => self.focused_job()?.callback,
            Place::Audit => self.audit.table.current()?.callback,
            Place::Callbacks | Place::Timeline => self.focused_callback().map(|row| row.id),
            _ => {
                let name = self.focused_host_name()?;
                self.callbacks
                    .table
                    .all()
                    .iter()
                    .filter(|row| row.host_name == name)
                    .map(|row| row.id)
                    .max()
            }
        }
    }

    pub(super) fn related_job(&self) -> Option<JobId> {
        let of_callback = || {
            self.focused_callback()
                .or_else(|| self.callbacks.table.get(&self.related_callback()?))?
                .jobs
                .last()
                .copied()
        };
        self.focused_job().map(|row| row.job.id).or_else(of_callback)
    }

    /// Whether `command` has something to act on. The key bar asks at each frame, so a great many marks are not gone through.
    pub(super) fn has_targets(&self, command: Command) -> bool {
        const FEW: usize = 100;
        let marked = self.list().map_or(0, |(table, _)| table.tally().marked);
        match command {
            _ if marked > FEW => true,
            Command::Purge if marked == 0 => self
                .cleanup
                .table
                .shown()
                .any(|row| row.action == PurgeAction::WouldRemove),
            _ => self.targets(command).is_ok(),
        }
    }

    /// The action and its targets, and how many marked rows it leaves out.
    pub(super) fn targets(&self, command: Command) -> Result<(Action, Vec<Target>, usize), Hindrance> {
        let action = match command {
            Command::Approve => Action::Approve,
            Command::Deny => Action::Deny,
            Command::Relaunch => Action::Relaunch,
            Command::Cancel => Action::Cancel,
            Command::Purge => Action::Purge,
            _ => return self.pause_target(command == Command::PauseAll),
        };
        let (targets, left_out) = match self.place() {
            Place::Cleanup => {
                return self
                    .purge_targets()
                    .map(|(targets, left_out)| (action, targets, left_out));
            }
            Place::Jobs => fitting(self.jobs.table.chosen(), |row| job_fits(command, row), job_target),
            Place::Output => fitting(
                self.focused_job().into_iter().collect(),
                |row| job_fits(command, row),
                job_target,
            ),
            place => {
                let rows = if place == Place::Callbacks {
                    self.callbacks.table.chosen()
                } else {
                    self.focused_callback().into_iter().collect()
                };
                fitting(
                    rows,
                    |row| callback_fits(command, row),
                    |row| callback_target(command, row),
                )
            }
        }?;
        Ok((action, targets, left_out))
    }

    fn purge_targets(&self) -> Result<(Vec<Target>, usize), Hindrance> {
        let table = &self.cleanup.table;
        let stale = || {
            table
                .shown()
                .filter(|row| row.action == PurgeAction::WouldRemove)
                .collect()
        };
        let rows: Vec<_> = if table.tally().marked > 0 {
            table.chosen()
        } else {
            stale()
        };
        if rows.is_empty() {
            return Err("no host here is stale; `hostgate purge --older-than 0s` takes younger ones too".into());
        }
        fitting(
            rows,
            |row| {
                if row.action == PurgeAction::WouldRemove {
                    Ok(())
                } else {
                    Err(format!("{} is kept: {}", row.name, row.reason))
                }
            },
            |row| {
                Target::new(
                    Aim::Host(row.id.clone()),
                    row.name.clone(),
                    format!("{} · {}", row.inventory, row.reason),
                )
            },
        )
    }

    pub(super) fn focused_type(&self) -> Option<&String> {
        let of_callback = || self.focused_callback()?.server_type.as_ref();
        let name = if self.place() == Place::Types {
            self.types.table.current().map(|row| &row.name)
        } else {
            of_callback()
        };
        name.filter(|name| self.status.as_ref().is_some_and(|status| status.types.contains(name)))
    }

    fn pause_target(&self, all: bool) -> Result<(Action, Vec<Target>, usize), Hindrance> {
        let server_type = if all {
            None
        } else {
            Some(
                self.focused_type()
                    .ok_or("there is no known type here to pause")?
                    .clone(),
            )
        };
        let pauses = self.status.iter().flat_map(|status| &status.pauses);
        let pause = pauses.into_iter().find(|pause| pause.server_type == server_type);
        let detail = match pause {
            Some(pause) if all => format!("this lifts every pause, brakes too ({pause})"),
            Some(pause) => pause.to_string(),
            None => "callbacks are still taken and running jobs go on, but nothing new is launched".into(),
        };
        let target = Target::new(
            Aim::Implied,
            server_type.clone().unwrap_or_else(|| "all launches".into()),
            detail,
        );
        Ok((
            Action::Pause {
                server_type,
                paused: pause.is_none(),
            },
            vec![target],
            0,
        ))
    }
}
