//! Knows the jobs of every backend, whoever started them: polls them, lists them, stops them and reads their output.

mod cache;
mod listing;
mod output;
mod poller;
mod websocket;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use strum::EnumCount;
use tokio::sync::{Notify, watch};

use self::cache::JobCache;
pub use self::cache::{CacheRevisions, LiveJob};
use super::actions::Actions;
use super::services::{Alerts, ControllerLink, CurrentConfig, CurrentScope, Revisions, Services};
use crate::backends::PollSignals;
use crate::clock::Clock;
use crate::domain::job::{Backend, Job, JobId, JobStatus};
use crate::domain::pending::Action;
use crate::domain::{Code, Problem, Result};
use crate::protocol::AwaitedApproval;
use crate::store::Store;

pub struct Jobs {
    store: Store,
    clock: Clock,
    config: Arc<CurrentConfig>,
    alerts: Arc<Alerts>,
    revisions: Arc<Revisions>,
    controller: Arc<ControllerLink>,
    scope: Arc<CurrentScope>,
    actions: Arc<Actions>,

    cache: Mutex<JobCache>,
    poll_signals: PollSignals,
    job_ended: [watch::Sender<()>; Backend::COUNT],
}

impl Jobs {
    pub fn new(services: &Services, actions: Arc<Actions>, poll_signals: PollSignals) -> Self {
        Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            config: services.config.clone(),
            alerts: services.alerts.clone(),
            revisions: services.revisions.clone(),
            controller: services.controller.clone(),
            scope: services.scope.clone(),
            actions,
            cache: JobCache::new().into(),
            poll_signals,
            job_ended: Default::default(),
        }
    }

    /// The job as its backend last reported it.
    pub fn live(&self, id: JobId) -> Option<LiveJob> {
        self.cache.lock().live(id)
    }

    pub fn is_cancelling(&self, id: JobId) -> bool {
        self.cache.lock().is_cancelling(id)
    }

    pub fn active_count(&self) -> u64 {
        self.cache.lock().active_count()
    }

    pub fn cache_revisions(&self) -> CacheRevisions {
        self.cache.lock().revisions()
    }

    /// The newest known job whose limit starts with this host.
    pub fn newest_on(&self, host_name: &str) -> Option<JobId> {
        self.cache.lock().newest_on(host_name)
    }

    /// Notified whenever this job changes. A job has one subscriber: the attempt that follows it.
    pub fn subscribe(&self, id: JobId) -> Arc<Notify> {
        self.cache.lock().subscribe(id)
    }

    /// Changes whenever a poll finds that a job on this backend has ended.
    pub fn subscribe_to_endings(&self, backend: Backend) -> watch::Receiver<()> {
        self.job_ended[backend as usize].subscribe()
    }

    /// Shows a job that was just launched, without waiting for a poll to find it.
    pub fn add_launched(&self, job: Job) {
        let id = job.id;
        self.update_cache(|cache| {
            cache.put(job);
            cache.touch(id);
        });
        self.revisions.job_launched();
        self.poll_soon(id.backend);
    }

    /// Makes clients fetch the job's row again, when its attempt has changed.
    pub fn row_changed(&self, id: JobId) {
        self.update_cache(|cache| cache.touch(id));
    }

    pub fn set_awaited_approvals(&self, approvals: HashMap<JobId, AwaitedApproval>) {
        self.update_cache(|cache| cache.set_awaited_approvals(approvals));
    }

    /// Drops all that is known of a backend's jobs. The next poll reads them again.
    pub fn forget(&self, backend: Backend) {
        self.update_cache(|cache| cache.forget(backend));
    }

    pub fn poll_soon(&self, backend: Backend) {
        self.poll_signals.of(backend).notify_one();
    }

    /// Tells the backend to cancel the job, and records nothing. A job that had already ended is an error.
    pub async fn stop(&self, id: JobId) -> Result<()> {
        let config = self.config.get();
        let runner = config.backends.runner(id.backend)?;

        // Shown at once, since the backend can take seconds to answer.
        self.update_cache(|cache| cache.set_cancelling(id, true));
        let answer = runner.cancel(id.number).await;
        self.update_cache(|cache| match &answer {
            Ok(cancellation) => cache.put(cancellation.job.clone()),
            Err(_) => cache.set_cancelling(id, false),
        });
        self.poll_soon(id.backend);

        let cancellation = answer?;
        if cancellation.accepted {
            return Ok(());
        }
        let why = match cancellation.job.status {
            JobStatus::Canceled => format!("job {id} was already canceled"),
            status => format!("job {id} had already ended as {status}"),
        };
        Err(Problem::refused(why).with_code(Code::JobEnded))
    }

    /// As `stop`, for a cancel that may have been sent before. A job that is already canceled is then a success.
    pub async fn stop_again(&self, id: JobId) -> Result<()> {
        let is_canceled = || self.live(id).is_some_and(|live| live.job.status == JobStatus::Canceled);

        match self.stop(id).await {
            Err(problem) if !problem.is_retryable() && is_canceled() => Ok(()),
            stopped => stopped,
        }
    }

    /// The backend's own relaunch of a job that hostgate did not start. Returns the new job.
    pub async fn relaunch(&self, old: JobId, failed_hosts: bool, by: &str, reason: &str) -> Result<JobId> {
        let config = self.config.get();
        let runner = config.backends.runner(old.backend)?;
        let action = self
            .actions
            .save_intent(by, reason, Action::Relaunch { job: old })
            .await?;

        let relaunched = runner.relaunch(old.number, failed_hosts).await;
        let result = relaunched.clone().map(|job| format!("as {}: {reason}", job.id));
        self.actions.save_result(action, result).await?;

        let job = relaunched?;
        let new = job.id;
        self.update_cache(|cache| cache.put(job));
        Ok(new)
    }

    /// Every change that clients can see goes through here, which wakes them.
    fn update_cache(&self, change: impl FnOnce(&mut JobCache)) {
        let mut cache = self.cache.lock();
        let before = cache.revisions();

        change(&mut cache);
        if cache.revisions() != before {
            self.revisions.wake_clients();
        }
    }
}
