//! One poller for each backend keeps the job cache up to date. Its requests do not grow with jobs or consoles.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Jobs;
use crate::backends::Runner;
use crate::domain::Result;
use crate::domain::backoff::Backoff;
use crate::domain::job::{Backend, Job, JobId};
use crate::domain::shift::CONTROLLER_TOPIC;
use crate::engine::services::{FAILURES_BEFORE_ALERT, LoadedConfig};
use crate::secrets::masking::mask;

/// Between polls while no job of ours runs.
const IDLE_PERIOD: Duration = Duration::from_secs(4);
/// Hints can cause this many polls with no rest between them, and after those one for each `HINTED_POLL_GAP`.
const HINTED_POLLS_AT_ONCE: u32 = 8;
const HINTED_POLL_GAP: Duration = Duration::from_secs(1);
const BACKOFF: Backoff = Backoff::seconds(1, 20);
const EXPLAINED_PER_POLL: usize = 3;
/// Of the jobs that a poll left out, this many are asked for one by one.
const LOOKED_UP_PER_POLL: usize = 25;
const PREFETCHED_JOBS: usize = 3;
const SAVED_JOBS: usize = 50;
const SAVED_JOBS_KEY: &str = "recent_jobs";

/// The URL of a controller, and its latest jobs.
type SavedJobs = (Option<String>, Vec<Job>);

#[derive(Default)]
struct PollerState {
    failures: u32,
    /// The cache's revision when the controller's jobs were last saved.
    saved_revision: u64,
    /// When the polls that hints have caused so far would be over, at one for each `HINTED_POLL_GAP`.
    hinted_polls_end: Option<Instant>,
}

impl PollerState {
    /// A job's few changes in a row are all shown at once, while a busy controller is polled only once a second.
    fn rest_after_hinted_poll(&mut self, now: Instant) -> Duration {
        let end = self.hinted_polls_end.map_or(now, |end| end.max(now)) + HINTED_POLL_GAP;
        self.hinted_polls_end = Some(end);
        (end - now).saturating_sub(HINTED_POLL_GAP * HINTED_POLLS_AT_ONCE)
    }
}

#[derive(Default)]
struct LookedUp {
    found: Vec<Job>,
    gone: Vec<JobId>,
}

impl Jobs {
    pub async fn run_poller(self: Arc<Self>, backend: Backend) {
        let mut state = PollerState::default();
        let mut was_woken = true;
        loop {
            let started = self.clock.instant();
            let config = self.config.get();
            let mut period = IDLE_PERIOD;

            if let Ok(pace) = config.backends.runner(backend).map(Runner::pace) {
                let known_before = self.cache.lock().progress(backend);
                let hint_count = self.controller.state().hint_count;
                let polled = self.poll_and_report(&config, backend, &mut state).await;
                if backend.is_controller() && !was_woken && known_before != self.cache.lock().progress(backend) {
                    self.controller.record_missed_hint(hint_count);
                }

                let gets_hints = backend.is_controller() && polled.is_ok() && self.controller.gets_hints();
                period = match polled {
                    Ok(true) if gets_hints => IDLE_PERIOD,
                    Ok(true) => pace.busy,
                    Ok(false) if gets_hints => self.controller.poll_period(IDLE_PERIOD),
                    Ok(false) => IDLE_PERIOD,
                    Err(_) => self.clock.elapsed(started) + BACKOFF.delay(state.failures - 1),
                };
                let shortest_rest = if gets_hints {
                    state.rest_after_hinted_poll(self.clock.instant())
                } else {
                    pace.shortest
                };
                self.clock.sleep(shortest_rest).await;
            } else if backend.is_controller() {
                self.alerts.clear(CONTROLLER_TOPIC);
            }

            let rest = period.saturating_sub(self.clock.elapsed(started));
            let signal = self.poll_signals.of(backend).notified();
            was_woken = self.clock.timeout(rest, signal).await.is_some();
        }
    }

    /// Returns whether anyone is waiting for news of a job.
    async fn poll_and_report(&self, config: &LoadedConfig, backend: Backend, state: &mut PollerState) -> Result<bool> {
        let polled = self.alerts.watch("the poll for jobs", self.poll(config, backend)).await;
        state.failures = if polled.is_ok() { 0 } else { state.failures + 1 };

        if backend.is_controller() && (polled.is_ok() || state.failures >= FAILURES_BEFORE_ALERT) {
            self.alerts
                .set_from(CONTROLLER_TOPIC, "the controller cannot be polled", &polled);
            if let Some(since) = self.controller.state().down_since {
                self.alerts.backdate(CONTROLLER_TOPIC, since);
            }
        }
        let is_busy = polled? || self.cache.lock().is_any_cancelling();

        if self.scope.is_serving() {
            self.explain_failures(config, backend).await;
        }
        if self.scope.is_leader() && backend.is_controller() {
            self.save_latest(config, backend, state).await;
        }
        Ok(is_busy)
    }

    /// Brings the cache up to date, and returns whether an attempt is following a job on this backend.
    pub(super) async fn poll(&self, config: &LoadedConfig, backend: Backend) -> Result<bool> {
        let result = self.fetch_changes(config, backend).await;

        if backend.is_controller() {
            self.controller.record_poll(result.as_ref().err());
        } else {
            self.alerts.set(&format!("{backend} jobs"), result.as_ref().err());
        }
        result
    }

    async fn fetch_changes(&self, config: &LoadedConfig, backend: Backend) -> Result<bool> {
        let runner = config.backends.runner(backend)?;
        let followed = self.store.read(move |db| db.followed_jobs(backend)).await?;
        let wanted = self.unfinished_numbers(backend, &followed);
        let newest = self.cache.lock().newest_number(backend);

        let mut left_out = BTreeSet::new();
        let jobs = match newest {
            Some(newest) => {
                left_out.clone_from(&wanted);
                runner.poll(newest, &Vec::from_iter(wanted.clone())).await?
            }
            None => runner.recent().await?,
        };
        for job in &jobs {
            left_out.remove(&job.id.number);
        }
        let LookedUp { found, gone } = self.look_up(runner, backend, left_out, &followed).await;

        let has_just_ended = |job: &Job| !job.status.is_active() && wanted.contains(&job.id.number);
        if jobs.iter().chain(&found).any(has_just_ended) {
            self.job_ended[backend as usize].send_replace(());
        }

        self.update_cache(|cache| {
            // After a reload that changed the controller, these are the old one's jobs.
            if config.backends.controller_url() == self.config.get().backends.controller_url() {
                cache.put_polled(backend, jobs, &gone);
                found.into_iter().for_each(|job| cache.put(job));
            }
        });
        Ok(!followed.is_empty())
    }

    /// The jobs that were active at the last poll, and those that an attempt follows and no poll has seen yet.
    fn unfinished_numbers(&self, backend: Backend, followed: &[JobId]) -> BTreeSet<u64> {
        let cache = self.cache.lock();
        let unseen = followed.iter().copied().filter(|job| !cache.contains(*job));
        cache.active(backend).chain(unseen).map(|job| job.number).collect()
    }

    /// A list may leave out a job that still runs, so each job that was left out is asked for by itself.
    async fn look_up(
        &self,
        runner: &dyn Runner,
        backend: Backend,
        left_out: BTreeSet<u64>,
        followed: &[JobId],
    ) -> LookedUp {
        let mut left_out: Vec<JobId> = left_out.into_iter().map(|number| JobId { backend, number }).collect();
        // In random order, so that each gets its turn when there are too many for one poll.
        fastrand::shuffle(&mut left_out);

        let mut looked_up = LookedUp::default();
        let mut alert = None;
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

        self.alerts.set_for("unreadable jobs", &backend.to_string(), alert);
        looked_up
    }

    /// Fetches the failed task of a few failed jobs, so that their rows say why.
    async fn explain_failures(&self, config: &LoadedConfig, backend: Backend) {
        let Ok(runner) = config.backends.runner(backend) else {
            return;
        };
        let unexplained = self.cache.lock().take_unexplained(backend, EXPLAINED_PER_POLL);

        for id in unexplained {
            if let Ok(Some(failure)) = runner.failure(id.number).await {
                let reason = mask(&failure.to_string()).into_owned();
                self.update_cache(|cache| cache.explain(id, reason));
            }
        }
    }

    /// Saves the controller's latest jobs, so that the next start has something to show at once.
    async fn save_latest(&self, config: &LoadedConfig, backend: Backend, state: &mut PollerState) {
        let revision = self.cache_revisions().jobs;
        if revision == state.saved_revision {
            return;
        }
        state.saved_revision = revision;

        let jobs = self
            .cache
            .lock()
            .newest_first(backend)
            .take(SAVED_JOBS)
            .cloned()
            .collect();
        let saved: SavedJobs = (config.backends.controller_url(), jobs);
        // Losing them costs only a slower first screen.
        let _ = self.store.write(move |db| db.set_meta(SAVED_JOBS_KEY, &saved)).await;
    }

    /// Shows the jobs that the last engine saved, until the controller answers.
    pub async fn show_saved(&self) {
        if let Ok(Some((url, jobs))) = self.store.read(|db| db.meta::<SavedJobs>(SAVED_JOBS_KEY)).await
            && url == self.config.get().backends.controller_url()
        {
            self.update_cache(|cache| cache.show_saved(jobs));
        }
    }

    /// Fetches the controller's very newest jobs ahead of the first poll. The controller takes tens of milliseconds for
    /// each job that it lists, so this is what lets a console show live ones within a moment of starting.
    pub async fn prefetch_newest(self: Arc<Self>) {
        let config = self.config.get();
        if let Some(controller) = config.backends.controller()
            && let Ok(runner) = config.backends.runner(controller.backend)
            && let Ok(jobs) = runner.older(None, PREFETCHED_JOBS).await
        {
            self.update_cache(|cache| jobs.into_iter().for_each(|job| cache.put(job)));
        }
    }
}
