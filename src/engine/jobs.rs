//! Listing jobs, each joined to the attempt behind it.

use futures_util::future::join_all;
use jiff::Timestamp;
use strum::EnumCount;

use super::Engine;
use super::setup::Setup;
use crate::backends::FEWEST_RECENT_JOBS;
use crate::domain::Result;
use crate::domain::attempt::Attempt;
use crate::domain::job::{Backend, Job, JobId};
use crate::protocol::{Cursor, FROM_THE_TOP, JobRow, ListJobs, Page, Window};
use crate::secrets::masking::mask;
use crate::store::Db;

/// The controller takes about a second for this many rows.
const LARGEST_PAGE: usize = 100;

/// How far back each backend's jobs have been read, packed into a page's one cursor.
#[derive(Clone, Copy)]
struct Depths([u32; Backend::COUNT]);

impl Depths {
    const TOP: u32 = u32::MAX;
    const EXHAUSTED: u32 = 0;

    fn unpack(cursor: Cursor) -> Self {
        Self(std::array::from_fn(|at| {
            if cursor == FROM_THE_TOP {
                Self::TOP
            } else {
                (cursor >> (32 * at)) as u32
            }
        }))
    }

    fn pack(self) -> Option<Cursor> {
        Some(
            self.0
                .iter()
                .rfold(0, |cursor, depth| cursor << 32 | Cursor::from(*depth)),
        )
        .filter(|cursor| *cursor != 0)
    }

    fn of(&mut self, backend: Backend) -> &mut u32 {
        &mut self.0[backend as usize]
    }
}

impl Setup {
    /// Another controller's job may have had the same number.
    pub(super) fn attempt_behind(&self, db: &Db, job: JobId) -> Result<Option<Attempt>> {
        let same_controller = |attempt: &Attempt| {
            self.require_same_controller(attempt.plan.job_spec.controller.as_ref())
                .is_ok()
        };
        Ok(db.attempt_with_job(job)?.filter(same_controller))
    }
}

impl Engine {
    /// Each job comes with whether it is a saved one.
    async fn job_rows(&self, jobs: Vec<(Job, bool)>) -> Result<Vec<JobRow>> {
        let cancelling: Vec<bool> = jobs
            .iter()
            .map(|(job, _)| self.board.lock().is_cancelling(job.id))
            .collect();
        let (setup, now) = (self.setup(), Timestamp::now());
        self.store
            .read(move |db| {
                let row = |((mut job, stale), cancelling): ((Job, bool), bool)| {
                    let attempt = setup.attempt_behind(db, job.id)?;
                    let asked_to_stop =
                        cancelling || attempt.as_ref().is_some_and(|attempt| attempt.canceled_by.is_some());
                    // Our judgement says more than the backend's: a green job may have done nothing.
                    job.reason = attempt
                        .as_ref()
                        .and_then(|attempt| attempt.result.clone())
                        .or(job.reason);
                    for text in [&mut job.reason, &mut job.task].into_iter().flatten() {
                        *text = mask(text).into_owned();
                    }
                    Ok(JobRow {
                        callback: attempt.as_ref().map(|attempt| attempt.callback),
                        cancelling: asked_to_stop && job.status.is_active(),
                        overdue: attempt.as_ref().is_some_and(|attempt| attempt.is_overdue(&job, now)),
                        server_type: attempt.map(|attempt| attempt.plan.server_type),
                        stale,
                        job,
                    })
                };
                jobs.into_iter().zip(cancelling).map(row).collect()
            })
            .await
    }

    pub(super) async fn list_jobs(&self, ListJobs { window, fresh }: ListJobs) -> Result<Page<JobRow>> {
        let setup = self.setup();
        if fresh {
            // Each is heard out, so that one that is down does not keep the others' jobs off the board.
            let polls = join_all(setup.backends().map(|backend| self.poll(&setup, backend))).await;
            polls.into_iter().try_for_each(|poll| poll.map(drop))?;
        }
        let (revision, _) = self.board.lock().revisions();
        let (mut jobs, mut depths): (Vec<(Job, bool)>, _) = (Vec::new(), Depths([Depths::EXHAUSTED; Backend::COUNT]));
        match window {
            Window::Older { cursor, limit } => {
                let (mut asked, limit) = (Depths::unpack(cursor), limit.min(LARGEST_PAGE));
                for backend in setup.backends() {
                    let found = match *asked.of(backend) {
                        Depths::EXHAUSTED => continue,
                        Depths::TOP => setup.runner(backend)?.older(None, limit).await?,
                        depth => setup.runner(backend)?.older(Some(depth.into()), limit).await?,
                    };
                    let oldest = found.last().filter(|_| found.len() == limit).map(|job| job.id.number);
                    *depths.of(backend) = oldest
                        .and_then(|number| number.try_into().ok())
                        .unwrap_or(Depths::EXHAUSTED);
                    // The board's row may know why the job failed.
                    let board = self.board.lock();
                    jobs.extend(
                        found
                            .into_iter()
                            .map(|job| (board.live(job.id).map_or(job, |(known, _)| known), false)),
                    );
                }
            }
            Window::Changed { since, .. } => {
                jobs.extend(self.board.lock().changed_since(since).map(|job| (job.clone(), false)))
            }
            Window::Open | Window::Newest { .. } => {
                let (board, limit) = (
                    self.board.lock(),
                    if let Window::Newest { limit } = window {
                        limit
                    } else {
                        0
                    },
                );
                for backend in setup.backends() {
                    let wanted = board
                        .of(backend)
                        .rev()
                        .enumerate()
                        .filter(|(place, job)| *place < limit || job.status.is_active());
                    jobs.extend(wanted.map(|(_, job)| (job.clone(), false)));
                    // The board can have gaps, so paging starts from the top.
                    let may_have_more = board
                        .of(backend)
                        .nth(FEWEST_RECENT_JOBS.min(limit.max(1)) - 1)
                        .is_some();
                    *depths.of(backend) = if may_have_more { Depths::TOP } else { Depths::EXHAUSTED };
                }
                jobs.extend(board.saved().filter(|_| limit > 0).map(|job| (job.clone(), true)));
            }
        }
        jobs.sort_by_key(|(job, _)| std::cmp::Reverse((job.created_at, job.id)));
        Ok(Page {
            rows: self.job_rows(jobs).await?,
            revision,
            next: depths.pack(),
        })
    }

    pub(super) async fn show_job(&self, id: JobId) -> Result<JobRow> {
        let setup = self.setup();
        let runner = setup.runner(id.backend)?;
        let mut job = runner.job(id.number).await?;
        if job.status.is_failure() && job.reason.is_none() {
            job.reason = runner.failure(id.number).await?.map(|failure| failure.to_string());
        }
        self.update_board(|board| board.put(job.clone()));
        let row = self.job_rows(vec![(job, false)]).await?.pop();
        row.ok_or_else(|| crate::domain::Problem::not_found(format!("there is no job {id}")))
    }
}
