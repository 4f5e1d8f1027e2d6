//! Finds the callbacks and jobs that an action by filter applies to.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::{Session, lists};
use crate::domain::Result;
use crate::domain::callback::State;
use crate::domain::job::{JobId, JobStatus};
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
    #[serde(skip)]
    host_name: Option<String>,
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
///
/// A callback and its job are one target, so a negated term that names either spares both.
pub async fn find(session: &Session, verb: Verb, filter: &StrictFilter) -> Result<Vec<Target>> {
    let has_job_fields = verb.takes_jobs() && filter.require_fields_of::<JobRow>().is_ok();
    if !has_job_fields {
        filter.require_fields_of::<CallbackRow>()?;
    }
    let mut jobs = if has_job_fields {
        jobs_for(session, verb, filter).await?
    } else {
        Vec::new()
    };
    let ids_of = |holds: &dyn Fn(&JobRow) -> bool| {
        HashSet::<_>::from_iter(jobs.iter().filter(|row| holds(row)).map(|row| row.job.id))
    };
    let (matching_jobs, spared_jobs) = (ids_of(&|row| filter.matches(row)), ids_of(&|row| filter.excludes(row)));

    // A job stands for its callback only while it is the latest, or a relaunch would repeat what has been mended since.
    let has_job_in = |ids: &HashSet<JobId>, row: &CallbackRow| row.jobs.last().is_some_and(|job| ids.contains(job));
    let is_match =
        |row: &CallbackRow| verb.applies_to(row, filter) && (filter.matches(row) || has_job_in(&matching_jobs, row));
    let include_ended = matches!(verb, Verb::Relaunch | Verb::Acknowledge);

    let (mut targets, mut covered) = (Vec::new(), HashSet::new());
    let mut callbacks = lists::callbacks(session, include_ended, is_match, |_| ()).await?;
    while let Some(mut rows) = callbacks.next_rows().await? {
        covered.extend(rows.iter().map(|row| row.id));
        rows.retain(|row| !filter.excludes(row) && !has_job_in(&spared_jobs, row));
        targets.extend(rows.iter().map(|row| callback_target(row, verb)));
    }
    if verb == Verb::Relaunch {
        skip_those_that_called_again(session, &mut targets).await?;
    }

    let is_covered = |row: &JobRow| {
        row.callback
            .is_some_and(|id| verb == Verb::Relaunch || covered.contains(&id))
    };
    jobs.retain(|row| matching_jobs.contains(&row.job.id) && !is_covered(row));
    targets.extend(jobs.iter().map(|row| job_target(row, verb, filter)));
    Ok(targets)
}

/// A list that could not be read whole is an error, since acting on a part of it would look like acting on all.
async fn jobs_for(session: &Session, verb: Verb, filter: &StrictFilter) -> Result<Vec<JobRow>> {
    let mut period = Filter::default();
    period.since = filter.since();
    let mut listing = lists::jobs(session, None, &period).await?;
    if let Some(problem) = listing.problems.pop() {
        return Err(problem);
    }

    listing
        .rows
        .retain(|row| row.job.status.is_active() == (verb == Verb::Cancel));
    Ok(listing.rows)
}

/// Such a machine may have been provisioned since, and may be in use.
async fn skip_those_that_called_again(session: &Session, targets: &mut [Target]) -> Result<()> {
    let hosts = HashSet::<_>::from_iter(targets.iter().filter_map(|target| target.host_name.clone()));
    if hosts.is_empty() {
        return Ok(());
    }
    let mut latest = HashMap::new();

    let mut callbacks = lists::callbacks(session, true, |row| hosts.contains(&row.host_name), |_| ()).await?;
    while let Some(rows) = callbacks.next_rows().await? {
        latest.extend(rows.into_iter().map(|row| (row.host_name, row.id)));
    }

    for target in targets {
        let latest = target.host_name.as_ref().and_then(|name| latest.get(name));
        if let Some(id) = latest.filter(|id| target.id != Subject::Callback(**id)) {
            target.skipped = Some(format!(
                "its machine has called again, as callback {id}; relaunch it by its id"
            ));
        }
    }
    Ok(())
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
        host_name: Some(row.host_name.clone()),
    }
}

fn job_target(row: &JobRow, verb: Verb, filter: &StrictFilter) -> Target {
    // `state:failed` must not run every colleague's failed job again, nor `name:Patching` every run that went well.
    let skipped = match verb {
        Verb::Relaunch if !filter.selects_by::<JobRow>(&["id", "name", "limit", "inventory", "by"]) => {
            Some("it belongs to no callback; select it by id:, name:, limit:, inventory: or by:")
        }
        Verb::Relaunch if row.job.status == JobStatus::Successful && !filter.selects_by::<JobRow>(&["id", "state"]) => {
            Some("it was successful; select it by id: or state:")
        }
        _ => None,
    };
    Target {
        id: Subject::Job(row.job.id),
        name: row.job.name.clone(),
        state: row.state(),
        server_type: row.server_type.clone(),
        note: row.note().into(),
        skipped: skipped.map(Into::into),
        host_name: None,
    }
}
