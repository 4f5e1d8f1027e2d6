//! One poller for each backend. Its requests do not grow with the number of jobs or consoles.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::alerts::LASTING;
use super::board::Board;
use super::setup::Setup;
use super::{Engine, backoff, doze};
use crate::backends::Runner;
use crate::domain::Result;
use crate::domain::job::{Backend, Job, JobId};
use crate::secrets::masking::mask;

/// Between polls while nothing of ours runs.
const IDLE: Duration = Duration::from_secs(4);
const LONGEST_BACKOFF: Duration = Duration::from_secs(20);
const EXPLAINED_PER_POLL: usize = 3;
/// Of the jobs that a poll left out, this many are asked for one by one.
const LOOKED_UP_PER_POLL: usize = 25;
const GLIMPSED_JOBS: usize = 3;
const SAVED_JOBS: usize = 50;
const SAVED_KEY: &str = "recent_jobs";

#[derive(Default)]
struct LookedUp {
    found: Vec<Job>,
    gone: Vec<JobId>,
}

impl Engine {
    pub(super) fn update_board(&self, change: impl FnOnce(&mut Board)) {
        let mut board = self.board.lock();
        let before = board.revisions();
        change(&mut board);
        if board.revisions() != before {
            self.changes.send_replace(());
        }
    }

    pub(super) async fn watch_jobs(self: Arc<Self>, backend: Backend) {
        let (mut failures, mut saved_at) = (0, 0);
        loop {
            let (started, setup) = (Instant::now(), self.setup());
            let (mut period, pace) = (IDLE, setup.runner(backend).ok().map(|runner| runner.pace()));
            if let Some(pace) = pace {
                let polled = self.watched("the poll for jobs", self.poll(&setup, backend)).await;
                if backend == Backend::Awx && (polled.is_ok() || failures + 1 >= LASTING) {
                    self.report_failure("controller", "the controller cannot be polled", &polled);
                }
                match polled {
                    Ok(following) => {
                        failures = 0;
                        period = if following || self.board.lock().any_cancelling() {
                            pace.busy
                        } else {
                            IDLE
                        };
                    }
                    Err(_) => {
                        (period, failures) = (started.elapsed() + backoff(failures, LONGEST_BACKOFF), failures + 1)
                    }
                }
                if failures == 0 && self.is_in_charge() {
                    self.explain_failures(&setup, backend).await;
                    self.save_jobs(&setup, backend, &mut saved_at).await;
                }
            } else if backend == Backend::Awx {
                self.report("controller", None::<&str>);
            }
            tokio::time::sleep(pace.map_or(Duration::ZERO, |pace| pace.shortest)).await;
            doze(self.wake.watcher(backend), period.saturating_sub(started.elapsed())).await;
        }
    }

    /// Puts the very newest jobs on the board ahead of the first poll. The controller takes tens of milliseconds for
    /// each row, so this is what lets a console show live ones within a moment of starting.
    pub fn glimpse_jobs(self: &Arc<Self>) {
        let engine = self.clone();
        self.spawn(async move {
            if let Ok(runner) = engine.setup().runner(Backend::Awx)
                && let Ok(jobs) = runner.older(None, GLIMPSED_JOBS).await
            {
                engine.update_board(|board| jobs.into_iter().for_each(|job| board.put(job)));
            }
        });
    }

    /// Brings the board up to date, and returns whether an attempt is following a job here.
    pub(super) async fn poll(&self, setup: &Setup, backend: Backend) -> Result<bool> {
        let result = self.poll_quietly(setup, backend).await;
        match backend {
            Backend::Awx => self.note_controller(result.clone().map(drop)),
            Backend::Local => self.report("local jobs", result.as_ref().err()),
            Backend::Salt => self.report("salt jobs", result.as_ref().err()),
        }
        result
    }

    async fn poll_quietly(&self, setup: &Setup, backend: Backend) -> Result<bool> {
        let runner = setup.runner(backend)?;
        let followed = self.store.read(move |db| db.followed_jobs(backend)).await?;
        let (newest, wanted) = {
            let board = self.board.lock();
            let unseen = followed.iter().copied().filter(|job| !board.has(*job));
            (
                board.newest(backend),
                board
                    .active(backend)
                    .chain(unseen)
                    .map(|job| job.number)
                    .collect::<BTreeSet<u64>>(),
            )
        };

        let (jobs, mut left_out) = match newest {
            Some(newest) => (
                runner.poll(newest, &Vec::from_iter(wanted.clone())).await?,
                wanted.clone(),
            ),
            None => (runner.recent().await?, BTreeSet::new()),
        };
        for job in &jobs {
            left_out.remove(&job.id.number);
        }
        let left_out = left_out.into_iter().map(|number| JobId { backend, number }).collect();
        let LookedUp { found, gone } = self.look_up(runner, backend, left_out, &followed).await;

        // A job that ends may be the one that kept a host from being removed.
        if jobs
            .iter()
            .chain(&found)
            .any(|job| !job.status.is_active() && wanted.contains(&job.id.number))
        {
            self.wake.removers.hurry(backend);
        }
        self.update_board(|board| {
            if setup.controller_url() == self.setup().controller_url() {
                board.absorb(backend, jobs, &gone);
                found.into_iter().for_each(|job| board.put(job));
            }
        });
        Ok(!followed.is_empty())
    }

    /// A list may leave out a job that still runs, so each of these is asked for by itself.
    async fn look_up(
        &self,
        runner: &dyn Runner,
        backend: Backend,
        mut left_out: Vec<JobId>,
        followed: &[JobId],
    ) -> LookedUp {
        let mut looked_up = LookedUp::default();
        let mut alert = None;
        fastrand::shuffle(&mut left_out);

        for id in left_out.into_iter().take(LOOKED_UP_PER_POLL) {
            match runner.look_for(id.number).await {
                Ok(Some(job)) => looked_up.found.push(job),
                Ok(None) => looked_up.gone.push(id),
                // Nothing of ours depends on someone else's job that we may no longer read.
                Err(problem) if !problem.is_retryable() && !followed.contains(&id) => looked_up.gone.push(id),
                Err(problem) => {
                    alert = Some(format!("job {id} may still be running, but cannot be read: {problem}"));
                    if problem.is_retryable() {
                        break;
                    }
                }
            }
        }
        self.report_about("unreadable jobs", &backend.to_string(), alert);
        looked_up
    }

    async fn explain_failures(&self, setup: &Setup, backend: Backend) {
        let unexplained = self.board.lock().take_unexplained(backend, EXPLAINED_PER_POLL);
        for id in unexplained {
            if let Ok(runner) = setup.runner(backend)
                && let Ok(Some(failure)) = runner.failure(id.number).await
            {
                self.update_board(|board| board.explain(id, mask(&failure.to_string()).into_owned()));
            }
        }
    }

    /// Keeps the controller's latest rows, so that the next start has something to show at once.
    async fn save_jobs(&self, setup: &Setup, backend: Backend, saved_at: &mut u64) {
        let (revision, _) = self.board.lock().revisions();
        if backend == Backend::Awx && revision != std::mem::replace(saved_at, revision) {
            let jobs: Vec<Job> = self.board.lock().of(backend).rev().take(SAVED_JOBS).cloned().collect();
            let saved = (setup.controller_url(), jobs);
            // Losing them costs only a slower first screen.
            let _ = self.store.write(move |db| db.set_meta(SAVED_KEY, &saved)).await;
        }
    }

    pub(super) async fn show_saved_jobs(&self) {
        if let Ok(Some((url, jobs))) = self
            .store
            .read(|db| db.meta::<(Option<String>, Vec<Job>)>(SAVED_KEY))
            .await
            && url == self.setup().controller_url()
        {
            self.update_board(|board| board.show_saved(jobs));
        }
    }
}
