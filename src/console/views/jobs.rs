//! The Jobs view: the jobs of every backend, whoever started them, with the active ones first.

use super::prelude::*;
use crate::console::fetch::PagedRefresh;
use crate::domain::job::{Job, JobId, JobStatus};
use crate::domain::time::{age, elapsed};
use crate::protocol::{JobRow, ListJobs};

#[derive(Default)]
pub struct Jobs;

impl View for Jobs {
    type Row = JobRow;
    type RowId = JobId;

    const TITLE: &str = "Jobs";
    const COLUMNS: &[Column] = &[
        Column::new("ID", 12),
        Column::new("STATUS", 10),
        Column::new("NAME", 36),
        Column::new("LIMIT", 28),
        Column::new("INVENTORY", 24).on_screens_from(140),
        Column::new("BY", 14).on_screens_from(120),
        Column::new("TOOK", 4).on_screens_from(100),
        Column::new("AGE", 4),
        Column::last("NOTE"),
    ];
    const COMMANDS: &[Command] = &[
        Command::Relaunch,
        Command::Cancel,
        Command::Acknowledge,
        Command::Note,
        Command::StopType,
        Command::Mark,
        Command::MarkAll,
        Command::Output,
        Command::Timeline,
        Command::Host,
        Command::Results,
        Command::JobDetails,
    ];
    const HELP_ONLY: &[Command] = &[Command::Output, Command::Acknowledge, Command::StopType];

    // The output screen takes its job's name and status from these rows.
    const REFRESHES_IN_BACKGROUND: bool = true;

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::Paged(PagedRefresh {
            revision: revisions.jobs,
            generation: revisions.jobs_epoch,
        })
    }

    fn query(&self, options: FetchOptions) -> Query<JobRow> {
        Query::new(ListJobs {
            window: options.window,
            fresh: options.fresh,
        })
    }

    fn id(row: &JobRow) -> JobId {
        row.job.id
    }

    fn cells(row: &JobRow, clock: &DisplayClock) -> Vec<Text> {
        let job = &row.job;
        let end = job.finished_at.unwrap_or(clock.now);
        let took = job.started_at.map(|start| age(start, end));
        let note = if row.stale {
            Tone::Quiet.text("old data")
        } else {
            plain(row.note())
        };

        vec![
            plain(job.id),
            status_text(row),
            plain(&job.name),
            or_dash(Some(&job.limit)),
            or_dash(job.inventory.as_ref()),
            or_dash(job.started_by.as_ref()),
            or_dash(took),
            clock.age(job.created_at),
            note,
        ]
    }

    fn sort_key(row: &JobRow, column: Option<&str>) -> SortKey {
        let job = &row.job;
        match column {
            Some("ID") => SortKey::pair(job.id.backend as u128, job.id.number.into()),
            Some("STATUS") => SortKey::number(job.status as i64),
            Some("NAME") => SortKey::text(&job.name),
            Some("LIMIT") => SortKey::text(&job.limit),
            Some("INVENTORY") => SortKey::optional_text(job.inventory.as_deref()),
            Some("BY") => SortKey::optional_text(job.started_by.as_deref()),
            Some("TOOK") => SortKey::count(run_time_millis(job).unwrap_or(u128::MAX)),
            Some("AGE") => SortKey::newest_first(job.created_at),
            Some(_) => SortKey::text(&row.note()),
            None => {
                let rank = if job.status.is_active() { 0 } else { 1 };
                SortKey::ranked(rank, -job.created_at.as_microsecond())
            }
        }
    }

    fn facts(row: &JobRow, clock: &DisplayClock) -> Vec<Fact> {
        let job = &row.job;
        let mut facts = Vec::new();
        if let Some(reason) = &job.reason {
            facts.push(fact("Failed", Tone::Bad.text(reason)));
        }
        if let Some(approval) = &row.approval {
            facts.push(fact("Waits", Tone::Attention.text(approval)));
        }
        if let Some(task) = &job.task {
            facts.push(fact("Task", Tone::Busy.text(task)));
        }

        facts.push(fact("Job", plain(description(row))));
        if let Some(inventory) = &job.inventory {
            let limit = if job.limit.is_empty() { "every host" } else { &job.limit };
            facts.push(fact("Runs on", plain(format!("{limit} in {inventory}"))));
        }
        facts.push(fact("Times", plain(times(job, clock))));
        facts
    }

    fn copy_text(row: &JobRow) -> String {
        row.job.id.to_string()
    }

    fn empty_text(&self, app: &App) -> Vec<Text> {
        let controller = app.status.as_ref().and_then(|status| status.controller.as_ref());
        if controller.is_some_and(|controller| controller.last_ok.is_none()) {
            return vec![Tone::Quiet.text("waiting for the controller…")];
        }

        advice(
            "No jobs yet.",
            "Approve a callback in view 1. Jobs that others start on the controller show here too.",
        )
    }

    fn focus(row: &JobRow) -> Focus<'_> {
        Focus::on_job(row)
    }

    fn open(app: &mut App) -> CommandResult {
        app.open_output()
    }
}

pub fn status_text(row: &JobRow) -> Text {
    let tone = match row.job.status {
        _ if row.stale => Tone::Quiet,
        _ if row.cancelling || row.overdue || row.approval.is_some() => Tone::Attention,
        JobStatus::Waiting | JobStatus::Running => Tone::Busy,
        JobStatus::Successful => Tone::Good,
        JobStatus::Failed | JobStatus::Error => Tone::Bad,
        JobStatus::Canceled => Tone::Quiet,
    };
    tone.text(row.state())
}

/// None for a job that has not finished.
fn run_time_millis(job: &Job) -> Option<u128> {
    Some(elapsed(job.started_at?, job.finished_at?).as_millis())
}

/// The job's name and kind, and who or what started it.
fn description(row: &JobRow) -> String {
    let job = &row.job;
    let mut text = format!("{} · {}", job.name, job.kind.replace('_', " "));

    if let Some(callback) = row.callback {
        text += &format!(" for callback {callback}");
    } else if let Some(user) = &job.started_by {
        text += &format!(" by {user}");
    }
    text
}

fn times(job: &Job, clock: &DisplayClock) -> String {
    let mut text = format!("created {}", clock.format(job.created_at));
    if let Some(time) = job.started_at {
        text += &format!(" · started {}", clock.format(time));
    }
    if let Some(time) = job.finished_at {
        text += &format!(" · ended {}", clock.format(time));
    }
    text
}
