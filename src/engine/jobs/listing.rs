//! Lists jobs, each joined to the attempt that launched it.

use std::cmp::Reverse;

use futures_util::future::join_all;
use strum::EnumCount;

use super::Jobs;
use crate::backends::FEWEST_RECENT_JOBS;
use crate::domain::job::{Backend, Job, JobId};
use crate::domain::{Problem, Result};
use crate::engine::services::LoadedConfig;
use crate::protocol::{Cursor, FROM_THE_TOP, JobRow, ListJobs, Page, Window};
use crate::secrets::masking::mask;
use crate::store::Db;

/// The controller takes about a second for this many rows.
const LARGEST_PAGE: usize = 100;

/// For each backend, the job number that the next page starts below. They are packed into a page's one cursor.
#[derive(Clone, Copy, Default)]
struct Positions([u32; Backend::COUNT]);

impl Positions {
    const TOP: u32 = u32::MAX;
    /// The default: this backend has no older jobs.
    const END: u32 = 0;

    fn unpack(cursor: Cursor) -> Self {
        if cursor == FROM_THE_TOP {
            return Self([Self::TOP; Backend::COUNT]);
        }
        Self(std::array::from_fn(|index| (cursor >> (32 * index)) as u32))
    }

    /// `None` when every backend is at its end.
    fn pack(self) -> Option<Cursor> {
        let cursor = self
            .0
            .iter()
            .rfold(0, |cursor, position| cursor << 32 | Cursor::from(*position));
        (cursor != 0).then_some(cursor)
    }

    fn get(self, backend: Backend) -> u32 {
        self.0[backend as usize]
    }

    fn set(&mut self, backend: Backend, position: u32) {
        self.0[backend as usize] = position;
    }
}

/// The jobs of one page.
#[derive(Default)]
struct Selected {
    live: Vec<Job>,
    /// From before a restart.
    saved: Vec<Job>,
    next: Positions,
}

impl Jobs {
    pub async fn list(&self, ListJobs { window, fresh }: ListJobs) -> Result<Page<JobRow>> {
        let config = self.config.get();
        if fresh {
            self.poll_all(&config).await?;
        }

        let revision = self.cache_revisions().jobs;
        let selected = match window {
            Window::Open => self.newest_and_active(&config, 0),
            Window::Newest { limit } => self.newest_and_active(&config, limit),
            Window::Older { cursor, limit } => self.older(&config, cursor, limit.min(LARGEST_PAGE)).await?,
            Window::Changed { since, .. } => {
                let live = self.cache.lock().changed_since(since).cloned().collect();
                Selected {
                    live,
                    ..Selected::default()
                }
            }
        };

        let mut rows = self.rows(selected.live, selected.saved).await?;
        rows.sort_by_key(|row| Reverse((row.job.created_at, row.job.id)));
        Ok(Page {
            rows,
            revision,
            next: selected.next.pack(),
        })
    }

    /// Waits for every backend, so that one that is down does not keep the others' jobs out of the cache.
    async fn poll_all(&self, config: &LoadedConfig) -> Result<()> {
        let polls = config
            .backends
            .with_jobs()
            .into_iter()
            .map(|backend| self.poll(config, backend));
        join_all(polls)
            .await
            .into_iter()
            .try_for_each(|polled| polled.map(drop))
    }

    /// From the cache: each backend's `limit` newest jobs, and every active one.
    fn newest_and_active(&self, config: &LoadedConfig, limit: usize) -> Selected {
        let cache = self.cache.lock();
        let mut selected = Selected::default();

        for backend in config.backends.with_jobs() {
            for (index, job) in cache.newest_first(backend).enumerate() {
                if index < limit || job.status.is_active() {
                    selected.live.push(job.clone());
                }
            }

            // The cache can have gaps, so paging starts from the top.
            let full_page = limit.clamp(1, FEWEST_RECENT_JOBS);
            if cache.newest_first(backend).nth(full_page - 1).is_some() {
                selected.next.set(backend, Positions::TOP);
            }
        }

        if limit > 0 {
            selected.saved = cache.saved().cloned().collect();
        }
        selected
    }

    /// From the backends: up to `limit` jobs of each, going on from `cursor`.
    async fn older(&self, config: &LoadedConfig, cursor: Cursor, limit: usize) -> Result<Selected> {
        let positions = Positions::unpack(cursor);
        let mut selected = Selected::default();

        for backend in config.backends.with_jobs() {
            let before = match positions.get(backend) {
                Positions::END => continue,
                Positions::TOP => None,
                number => Some(number.into()),
            };
            let found = config.backends.runner(backend)?.older(before, limit).await?;

            if let Some(oldest) = found.last().filter(|_| found.len() == limit) {
                selected
                    .next
                    .set(backend, oldest.id.number.try_into().unwrap_or(Positions::END));
            }
            // The cached job may know why it failed.
            selected.live.extend(
                found
                    .into_iter()
                    .map(|job| self.live(job.id).map_or(job, |cached| cached.job)),
            );
        }
        Ok(selected)
    }

    pub async fn show(&self, id: JobId) -> Result<JobRow> {
        let config = self.config.get();
        let runner = config.backends.runner(id.backend)?;

        let mut job = runner.job(id.number).await?;
        if job.status.is_failure() && job.reason.is_none() {
            job.reason = runner.failure(id.number).await?.map(|failure| failure.to_string());
        }
        self.update_cache(|cache| cache.put(job.clone()));

        let row = self.rows(vec![job], Vec::new()).await?.pop();
        row.ok_or_else(|| Problem::not_found(format!("there is no job {id}")))
    }

    /// The row of a job that was just launched. It asks the backend nothing, so an outage cannot hide the job's id.
    pub async fn row_of_launched(&self, job: Job) -> Result<JobRow> {
        let id = job.id;
        self.add_launched(job.clone());

        let row = self.rows(vec![job], Vec::new()).await?.pop();
        row.ok_or_else(|| Problem::not_found(format!("there is no job {id}")))
    }

    pub fn add_awaited_approvals(&self, rows: &mut [JobRow]) {
        let cache = self.cache.lock();
        for row in rows {
            row.approval = cache.awaited_approval(&row.job);
        }
    }

    async fn rows(&self, live: Vec<Job>, saved: Vec<Job>) -> Result<Vec<JobRow>> {
        let bare_row = |job: Job, stale| JobRow {
            callback: None,
            approval: None,
            cancelling: self.is_cancelling(job.id),
            overdue: false,
            server_type: None,
            stale,
            job,
        };
        let mut rows: Vec<JobRow> = live.into_iter().map(|job| bare_row(job, false)).collect();
        rows.extend(saved.into_iter().map(|job| bare_row(job, true)));
        self.add_awaited_approvals(&mut rows);

        let config = self.config.get();
        self.store
            .read(move |db| rows.into_iter().map(|row| complete_row(db, &config, row)).collect())
            .await
    }
}

/// Adds what the job's attempt knows, and masks secrets.
fn complete_row(db: &Db, config: &LoadedConfig, mut row: JobRow) -> Result<JobRow> {
    if let Some(attempt) = config.attempt_of_job(db, row.job.id)? {
        row.callback = Some(attempt.callback);
        row.cancelling |= attempt.canceled_by.is_some();
        row.overdue = attempt.is_overdue(&row.job, db.now());
        row.server_type = Some(attempt.plan.server_type);
        // Our verdict says more than the backend's status, since a green job may have done nothing.
        row.job.reason = attempt.result.or(row.job.reason);
    } else if row.job.id.backend.is_controller()
        && let Some(launch) = db.launch_of_job(row.job.id, config.backends.controller_url().as_deref())?
    {
        // The controller knows only hostgate's own account.
        row.job.started_by = Some(launch.by);
    }
    row.cancelling &= row.job.status.is_active();

    for text in [&mut row.job.reason, &mut row.job.task].into_iter().flatten() {
        *text = mask(text).into_owned();
    }
    Ok(row)
}
