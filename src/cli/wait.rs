//! `--wait`: staying until callbacks or jobs have ended.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::print;
use super::session::Session;
use crate::domain::Result;
use crate::domain::callback::{CallbackId, Cleanup};
use crate::domain::job::JobId;
use crate::domain::text::printable;
use crate::protocol::{CallbackRow, GetStatus, JobRow, ListCallbacks, ShowCallback, ShowJob, Window};

/// Removal never decides the outcome, but a script expects the host to be gone where nothing is in the way.
pub const CLEANUP_PATIENCE: Duration = Duration::from_secs(10);
const JOB_POLL: Duration = Duration::from_secs(1);
const CHANGES_PER_PAGE: usize = 1000;

pub async fn for_callbacks(session: &Session, ids: Vec<CallbackId>) -> Result<Vec<CallbackRow>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    session.see_through(ids.clone());
    let bar = print::progress("provisioning", Some(ids.len()));
    let mut revisions = session.ask(GetStatus { seen: None }).await?.revisions;
    let (mut since, mut rows, mut ended_at, mut said) = (revisions.callbacks, BTreeMap::new(), None, String::new());
    for id in ids {
        rows.insert(id, session.ask(ShowCallback { id }).await?.row);
    }
    loop {
        let open: Vec<&CallbackRow> = rows.values().filter(|row| row.state.is_open()).collect();
        bar.set_position((rows.len() - open.len()) as u64);
        if let Some(row) = open.first() {
            let note = format!("{} {}: {}", row.host_name, row.state, row.note());
            // With no terminal there is no bar, and a wait with no word of why looks like a hang.
            if bar.is_hidden() && note != said {
                print::remark(&note);
            }
            bar.set_message(printable(&note).into_owned());
            said = note;
        } else if rows.values().all(|row| row.cleanup != Some(Cleanup::Pending))
            || ended_at.get_or_insert_with(Instant::now).elapsed() > CLEANUP_PATIENCE
        {
            return Ok(rows.into_values().collect());
        }
        if since >= revisions.callbacks {
            revisions = session.ask(GetStatus { seen: Some(revisions) }).await?.revisions;
        }
        let page = session
            .ask(ListCallbacks {
                window: Window::Changed {
                    since,
                    limit: CHANGES_PER_PAGE,
                },
            })
            .await?;
        since = page.revision;
        for row in page.rows {
            rows.entry(row.id).and_modify(|known| *known = row);
        }
    }
}

pub async fn for_job(session: &Session, id: JobId) -> Result<JobRow> {
    let _spinner = print::progress(&format!("waiting for {id}"), None);
    loop {
        let row = session.ask(ShowJob { id }).await?;
        if !row.job.status.is_active() {
            return Ok(row);
        }
        tokio::time::sleep(JOB_POLL).await;
    }
}
