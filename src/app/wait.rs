//! Waits until callbacks or jobs have ended.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Session;
use crate::domain::Result;
use crate::domain::callback::{CallbackId, Cleanup};
use crate::domain::job::JobId;
use crate::protocol::{CallbackRow, GetStatus, JobRow, ListCallbacks, ShowCallback, ShowJob, Window};

const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);
const JOB_POLL: Duration = Duration::from_secs(1);
const CHANGES_PER_PAGE: usize = 1000;

/// The short extra wait for the temporary hosts of callbacks that have ended.
///
/// Removal never decides the outcome, but a script expects the host to be gone unless something blocks its removal.
#[derive(Default)]
pub(super) struct CleanupWait {
    started: Option<Instant>,
}

impl CleanupWait {
    /// Whether no removal is pending, or the wait has lasted long enough. The first call starts the wait.
    pub fn is_over<'a>(&mut self, rows: impl IntoIterator<Item = &'a CallbackRow>) -> bool {
        let is_pending = rows.into_iter().any(|row| row.cleanup == Some(Cleanup::Pending));
        !is_pending || self.started.get_or_insert_with(Instant::now).elapsed() > CLEANUP_TIMEOUT
    }
}

/// How far a wait for callbacks has come.
pub struct Waiting<'a> {
    /// How many have ended.
    pub ended: usize,
    /// The oldest one that has not.
    pub first_open: Option<&'a CallbackRow>,
}

/// Returns the callbacks, in order of id, once all have ended. If no engine is running, this process runs them.
pub async fn for_callbacks(
    session: &Session,
    ids: Vec<CallbackId>,
    mut on_progress: impl FnMut(Waiting<'_>),
) -> Result<Vec<CallbackRow>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    session.drive_if_standalone(ids.clone());

    let mut revisions = session.status().await?.revisions;
    let mut since = revisions.callbacks;
    let mut rows = BTreeMap::new();
    for id in ids {
        rows.insert(id, session.ask(ShowCallback { id }).await?.row);
    }

    let mut cleanup = CleanupWait::default();
    loop {
        let ended = rows.values().filter(|row| !row.state.is_open()).count();
        let first_open = rows.values().find(|row| row.state.is_open());
        on_progress(Waiting { ended, first_open });
        if first_open.is_none() && cleanup.is_over(rows.values()) {
            return Ok(rows.into_values().collect());
        }

        if since >= revisions.callbacks {
            // The engine holds this request until something changes.
            revisions = session.ask(GetStatus { seen: Some(revisions) }).await?.revisions;
        }

        let window = Window::Changed {
            since,
            limit: CHANGES_PER_PAGE,
        };
        let page = session.ask(ListCallbacks { window }).await?;
        since = page.revision;
        for row in page.rows {
            rows.entry(row.id).and_modify(|known| *known = row);
        }
    }
}

pub async fn for_job(session: &Session, id: JobId) -> Result<JobRow> {
    let _step = session.context.slow_step(&format!("waiting for {id}"));
    loop {
        let row = session.ask(ShowJob { id }).await?;
        if !row.job.status.is_active() {
            return Ok(row);
        }
        tokio::time::sleep(JOB_POLL).await;
    }
}
