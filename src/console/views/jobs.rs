//! Jobs, whoever started them: the active ones first.

use super::Clock;
use crate::console::style::{Fact, Text, Tone, fact, or_dash, plain};
use crate::console::table::{Column, Item, SortKey, column};
use crate::domain::job::{JobId, JobStatus};
use crate::domain::text::joined;
use crate::domain::time::{age, elapsed};
use crate::protocol::JobRow;

pub fn state(row: &JobRow) -> Text {
    let tone = match row.job.status {
        _ if row.stale => Tone::Quiet,
        _ if row.cancelling || row.overdue => Tone::Attention,
        JobStatus::Waiting | JobStatus::Running => Tone::Busy,
        JobStatus::Successful => Tone::Good,
        JobStatus::Failed | JobStatus::Error => Tone::Bad,
        JobStatus::Canceled => Tone::Quiet,
    };
    tone.text(row.state())
}

impl Item for JobRow {
    type Key = JobId;
    const COLUMNS: &[Column] = &[
        column("ID", 12, 0),
        column("STATUS", 10, 0),
        column("NAME", 36, 0),
        column("LIMIT", 28, 0),
        column("INVENTORY", 24, 140),
        column("BY", 14, 120),
        column("TOOK", 4, 100),
        column("AGE", 4, 0),
        column("NOTE", 0, 0),
    ];

    fn key(&self) -> JobId {
        self.job.id
    }

    fn cells(&self, clock: &Clock) -> Vec<Text> {
        let job = &self.job;
        vec![
            plain(job.id),
            state(self),
            plain(&job.name),
            or_dash(Some(&job.limit)),
            or_dash(job.inventory.as_ref()),
            or_dash(job.started_by.as_ref()),
            or_dash(
                job.started_at
                    .map(|start| age(start, job.finished_at.unwrap_or(clock.now))),
            ),
            clock.age(job.created_at),
            if self.stale {
                Tone::Quiet.text("old data")
            } else {
                plain(self.note())
            },
        ]
    }

    fn sort_key(&self, column: Option<usize>) -> SortKey {
        let job = &self.job;
        let text = |text: &Option<String>| SortKey::text(text.as_deref().unwrap_or_default());
        let took = job
            .started_at
            .zip(job.finished_at)
            .map(|(start, end)| elapsed(start, end).as_millis());
        match column.map(|at| Self::COLUMNS[at].title) {
            Some("ID") => SortKey(job.id.backend as u128, job.id.number.into()),
            Some("STATUS") => SortKey::number(job.status as i64),
            Some("NAME") => SortKey::text(&job.name),
            Some("LIMIT") => SortKey::text(&job.limit),
            Some("INVENTORY") => text(&job.inventory),
            Some("BY") => text(&job.started_by),
            Some("TOOK") => SortKey(0, took.unwrap_or(u128::MAX)),
            Some("AGE") => SortKey::newest_first(job.created_at),
            Some(_) => SortKey::text(self.note()),
            None => SortKey::ranked((!job.status.is_active()).into(), -job.created_at.as_microsecond()),
        }
    }

    fn facts(&self, clock: &Clock) -> Vec<Fact> {
        let job = &self.job;
        let mut facts: Vec<Fact> = job
            .reason
            .iter()
            .map(|reason| fact("Failed", Tone::Bad.text(reason)))
            .collect();
        facts.extend(job.task.iter().map(|task| fact("Task", Tone::Busy.text(task))));
        let origin = match (self.callback, &job.started_by) {
            (Some(callback), _) => format!(" for callback {callback}"),
            (None, Some(by)) => format!(" by {by}"),
            (None, None) => String::new(),
        };
        facts.push(fact(
            "Job",
            plain(format!("{} · {}{origin}", job.name, job.kind.replace('_', " "))),
        ));
        let limit = if job.limit.is_empty() { "every host" } else { &job.limit };
        facts.extend(
            job.inventory
                .iter()
                .map(|inventory| fact("Runs on", plain(format!("{limit} in {inventory}")))),
        );
        let times = [
            ("created", Some(job.created_at)),
            ("started", job.started_at),
            ("ended", job.finished_at),
        ];
        let times = times
            .into_iter()
            .filter_map(|(what, time)| Some(format!("{what} {}", clock.stamp(time?))));
        facts.push(fact("Times", plain(joined(times, " · "))));
        facts
    }

    fn copy_text(&self) -> String {
        self.job.id.to_string()
    }
}
