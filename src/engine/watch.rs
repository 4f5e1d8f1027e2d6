//! One poller for each backend. Its requests do not grow with the number of jobs or consoles.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::board::Board;
use super::setup::Setup;
use super::{Engine, backoff, doze};
use crate::domain::Result;
use crate::domain::job::{Backend, Job};

/// Between polls while nothing of ours runs.
const IDLE: Duration = Duration::from_secs(4);
const LONGEST_BACKOFF: Duration = Duration::from_secs(20);
const EXPLAINED_PER_POLL: usize = 3;
const GLIMPSED_JOBS: usize = 3;
const SAVED_JOBS: usize = 50;
const SAVED_KEY: &str = "recent_jobs";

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
                match self.poll(&setup, backend).await {
                    Ok(following) => {
                        failures = 0;
                        period = if following || self.board.lock().any_cancelling() { pace.busy } else { IDLE };
                    }
                    Err(_) => {
                        (period, failures) = (started.elapsed() + backoff(failures, LONGEST_BACKOFF), failures + 1)
                    }
                }
                if failures == 0 && self.is_in_charge() {
                    self.explain_failures(&setup, backend).await;
                    self.save_jobs(&setup, backend, &mut saved_at).await;
                }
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
        let attempts = self.store.read(|db| db.attempts_under_way()).await?;
        let followed = attempts.iter().filter_map(|attempt| attempt.job).filter(|job| job.backend == backend);
        let (following, newest, wanted) = {
            let board = self.board.lock();
            let active = board.of(backend).filter(|job| job.status.is_active()).map(|job| job.id);
            let unseen = followed.clone().filter(|job| board.live(*job).is_none());
            let wanted: BTreeSet<u64> = active.chain(unseen).map(|job| job.number).collect();
            (followed.count() > 0, board.newest(backend), Vec::from_iter(wanted))
        };
        let (jobs, asked_for) = match newest {
            Some(newest) => (runner.poll(newest, &wanted).await?, wanted.as_slice()),
            None => (runner.recent().await?, &[][..]),
        };
        // A job that ends may be the one that kept a host from being removed.
        if jobs.iter().any(|job| !job.status.is_active() && wanted.contains(&job.id.number)) {
            self.wake.removers.hurry(backend);
        }
        self.update_board(|board| {
            if setup.controller_url() == self.setup().controller_url() {
                board.absorb(backend, jobs, asked_for);
            }
        });
        Ok(following)
    }

    async fn explain_failures(&self, setup: &Setup, backend: Backend) {
        let unexplained = self.board.lock().take_unexplained(backend, EXPLAINED_PER_POLL);
        for id in unexplained {
            if let Ok(runner) = setup.runner(backend)
                && let Ok(Some(failure)) = runner.failure(id.number).await
            {
                self.update_board(|board| board.explain(id, failure.to_string()));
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
            let _ = self.store.write(move |db| db.set_note(SAVED_KEY, &saved)).await;
        }
    }

    pub(super) async fn show_saved_jobs(&self) {
        if let Ok(Some((url, jobs))) = self.store.read(|db| db.note::<(Option<String>, Vec<Job>)>(SAVED_KEY)).await
            && url == self.setup().controller_url()
        {
            self.update_board(|board| board.show_saved(jobs));
        }
    }
}
