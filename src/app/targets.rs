//! Finds the callbacks and jobs that an action by filter applies to.

use std::collections::HashSet;

use serde::Serialize;

use super::{Session, lists};
use crate::domain::Result;
use crate::domain::callback::State;
use crate::domain::text::joined;
use crate::protocol::filter::Filter;
use crate::protocol::strict_filter::StrictFilter;
use crate::protocol::{CallbackRow, JobRow, Subject};

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Approve,
    Deny,
    Cancel,
    Relaunch,
    Acknowledge,
}

#[derive(Serialize)]
pub struct Target {
    pub id: Subject,
    pub name: String,
    pub state: String,
    pub server_type: Option<String>,
    pub note: String,
    /// Why it is left out although it matches.
    pub skipped: Option<String>,
}

impl Verb {
    /// A callback that is done is relaunched only if the filter asks for that state.
    fn applies_to(self, row: &CallbackRow, filter: &StrictFilter) -> bool {
        match (self, row.state) {
            (Self::Approve | Self::Deny, State::Pending) | (Self::Cancel, State::Queued | State::Running) => true,
            (Self::Relaunch, State::Failed | State::Canceled) => true,
            (Self::Relaunch, State::Done) => filter.selects_by::<CallbackRow>(&["state"]),
            (Self::Acknowledge, State::Failed) => row.acknowledged.is_none(),
            _ => false,
        }
    }

    fn takes_jobs(self) -> bool {
        matches!(self, Self::Cancel | Self::Relaunch)
    }
}

/// The callbacks come first, oldest first. A job whose callback is among them is left to that.
pub async fn find(session: &Session, verb: Verb, filter: &StrictFilter) -> Result<Vec<Target>> {
    let has_job_fields = verb.takes_jobs() && filter.require_fields_of::<JobRow>().is_ok();
    if !has_job_fields {
        filter.require_fields_of::<CallbackRow>()?;
    }
    let jobs = if has_job_fields {
        matching_jobs(session, verb, filter).await?
    } else {
        Vec::new()
    };
    let job_ids = HashSet::<_>::from_iter(jobs.iter().map(|row| row.job.id));

    // A job stands for its callback only while it is the latest, or a relaunch would repeat what has been mended since.
    let has_matching_job = |row: &CallbackRow| row.jobs.last().is_some_and(|job| job_ids.contains(job));
    let is_target = |row: &CallbackRow| verb.applies_to(row, filter) && (filter.matches(row) || has_matching_job(row));
    let include_ended = matches!(verb, Verb::Relaunch | Verb::Acknowledge);

    let mut targets = Vec::new();
    let mut callbacks = lists::callbacks(session, include_ended, is_target, |_| ()).await?;
    while let Some(rows) = callbacks.next_rows().await? {
        targets.extend(rows.iter().map(|row| callback_target(row, verb)));
    }

    let is_covered = |row: &JobRow| match row.callback {
        Some(id) => verb == Verb::Relaunch || targets.iter().any(|target| target.id == Subject::Callback(id)),
        None => false,
    };
    let others = Vec::from_iter(
        jobs.iter()
            .filter(|row| !is_covered(row))
            .map(|row| job_target(row, verb, filter)),
    );
    targets.extend(others);
    Ok(targets)
}

/// A list that could not be read whole is an error, since acting on a part of it would look like acting on all.
async fn matching_jobs(session: &Session, verb: Verb, filter: &StrictFilter) -> Result<Vec<JobRow>> {
    let mut period = Filter::default();
    period.since = filter.since();
    let mut listing = lists::jobs(session, None, &period).await?;
    if let Some(problem) = listing.problems.pop() {
        return Err(problem);
    }

    listing
        .rows
        .retain(|row| row.job.status.is_active() == (verb == Verb::Cancel) && filter.matches(row));
    Ok(listing.rows)
}

fn callback_target(row: &CallbackRow, verb: Verb) -> Target {
    let warnings = joined(row.warnings.iter().map(|warning| warning.code.label()), ", ");
    let has_warnings = verb == Verb::Approve && !row.warnings.is_empty();
    Target {
        id: Subject::Callback(row.id),
        name: row.best_name().into(),
        state: row.state.to_string(),
        server_type: row.server_type.clone(),
        note: row.note(),
        skipped: has_warnings.then(|| format!("it has warnings ({warnings}); approve it by its id")),
    }
}

fn job_target(row: &JobRow, verb: Verb, filter: &StrictFilter) -> Target {
    // `state:failed` must not run every colleague's failed job again.
    let is_unasked =
        verb == Verb::Relaunch && !filter.selects_by::<JobRow>(&["id", "name", "limit", "inventory", "by"]);
    Target {
        id: Subject::Job(row.job.id),
        name: row.job.name.clone(),
        state: row.state(),
        server_type: row.server_type.clone(),
        note: row.note().into(),
        skipped: is_unasked
            .then(|| "it belongs to no callback; select it by id:, name:, limit:, inventory: or by:".into()),
    }
}
