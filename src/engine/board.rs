//! The jobs that the engine knows of, in memory. Watchers fill it; attempts and every console read it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Weak};

use tokio::sync::Notify;

use crate::domain::job::{Backend, Job, JobId};

/// Past this, the oldest finished jobs are dropped. They can be paged in again.
const MOST_JOBS: usize = 5000;
const MOST_TRIES_TO_EXPLAIN: u8 = 3;
/// Only failures among this many of the newest jobs are looked into unasked.
const EXPLAINED_JOBS: usize = 30;

struct Entry {
    job: Job,
    revision: u64,
    tries_to_explain: u8,
}

#[derive(Default)]
pub struct Board {
    jobs: BTreeMap<JobId, Entry>,
    /// The jobs that have not ended. The polls ask for these far more often than the rest changes.
    active: BTreeSet<JobId>,
    /// Wakes the attempt that follows a job, and no other.
    followers: HashMap<JobId, Weak<Notify>>,
    cancelling: HashSet<JobId>,
    /// An earlier run's rows, shown until their backend answers. Nothing is ever judged from them.
    saved: Vec<Job>,
    /// For each backend that has answered, the highest number that its polls have seen.
    newest: BTreeMap<Backend, u64>,
    revision: u64,
    epoch: u64,
}

impl Board {
    pub fn revisions(&self) -> (u64, u64) {
        (self.revision, self.epoch)
    }

    pub fn put(&mut self, mut job: Job) {
        let mut tries_to_explain = 0;
        if let Some(known) = self.jobs.get(&job.id) {
            // Answers can overtake each other, but a job never starts again.
            if !known.job.status.is_active() && job.status.is_active() {
                return;
            }
            if known.job.status == job.status && known.job.reason.is_some() {
                job.reason.clone_from(&known.job.reason);
            }
            if known.job == job {
                return;
            }
            tries_to_explain = known.tries_to_explain;
        }
        let id = job.id;
        self.wake_follower(id);
        if job.status.is_active() {
            self.active.insert(id);
        } else {
            self.active.remove(&id);
            self.cancelling.remove(&id);
        }

        self.revision += 1;
        self.jobs.insert(
            id,
            Entry {
                job,
                revision: self.revision,
                tries_to_explain,
            },
        );
        if self.jobs.len() > MOST_JOBS {
            self.drop_oldest();
        }
    }

    /// Drops many at a time, so that finding them costs little for each job.
    fn drop_oldest(&mut self) {
        let finished = self.jobs.values().filter(|entry| !entry.job.status.is_active());
        let mut oldest_first: Vec<(u64, JobId)> = finished.map(|entry| (entry.revision, entry.job.id)).collect();
        oldest_first.sort_unstable();
        for (_, id) in oldest_first.into_iter().take(MOST_JOBS / 10) {
            self.jobs.remove(&id);
        }
    }

    /// Notified whenever the job changes.
    pub fn subscribe(&mut self, id: JobId) -> Arc<Notify> {
        let changed = Arc::new(Notify::new());
        self.followers.retain(|_, follower| follower.strong_count() > 0);
        self.followers.insert(id, Arc::downgrade(&changed));
        changed
    }

    fn wake_follower(&self, id: JobId) {
        if let Some(follower) = self.followers.get(&id).and_then(Weak::upgrade) {
            follower.notify_one();
        }
    }

    /// Takes a poll's answer. `gone` are the jobs that their backend certainly no longer has.
    pub fn absorb(&mut self, backend: Backend, jobs: Vec<Job>, gone: &[JobId]) {
        // The first answer replaces the saved rows, and shows whether there are older jobs.
        if !self.newest.contains_key(&backend) {
            self.saved.retain(|job| job.id.backend != backend);
            self.epoch += 1;
        }
        let newest = self.newest.entry(backend).or_default();
        *newest = jobs.iter().map(|job| job.id.number).fold(*newest, u64::max);

        jobs.into_iter().for_each(|job| self.put(job));
        for id in gone {
            self.put(Job::vanished(*id, self.jobs.get(id).map(|entry| &entry.job)));
        }
    }

    /// Makes clients fetch a row again, when something that it shows changed elsewhere.
    pub fn touch(&mut self, id: JobId) {
        self.revision += 1;
        self.jobs.entry(id).and_modify(|entry| entry.revision = self.revision);
    }

    pub fn set_cancelling(&mut self, id: JobId, cancelling: bool) {
        let _ = if cancelling {
            self.cancelling.insert(id)
        } else {
            self.cancelling.remove(&id)
        };
        self.touch(id);
        self.wake_follower(id);
    }

    pub fn is_cancelling(&self, id: JobId) -> bool {
        self.cancelling.contains(&id)
    }

    pub fn any_cancelling(&self) -> bool {
        self.cancelling
            .iter()
            .any(|id| self.jobs.get(id).is_some_and(|entry| entry.job.status.is_active()))
    }

    pub fn show_saved(&mut self, jobs: Vec<Job>) {
        self.saved = jobs;
    }

    /// For when the backend has become another one.
    pub fn forget(&mut self, backend: Backend) {
        self.jobs.retain(|id, _| id.backend != backend);
        self.active.retain(|id| id.backend != backend);
        self.saved.retain(|job| job.id.backend != backend);
        self.newest.remove(&backend);
        self.epoch += 1;
    }

    pub fn newest(&self, backend: Backend) -> Option<u64> {
        self.newest.get(&backend).copied()
    }

    /// The job as its backend last reported it, and whether it is being canceled.
    pub fn live(&self, id: JobId) -> Option<(Job, bool)> {
        self.jobs
            .get(&id)
            .map(|entry| (entry.job.clone(), self.is_cancelling(id)))
    }

    pub fn changed_since(&self, revision: u64) -> impl DoubleEndedIterator<Item = &Job> {
        self.jobs
            .values()
            .filter(move |entry| entry.revision > revision)
            .map(|entry| &entry.job)
    }

    pub fn of(&self, backend: Backend) -> impl DoubleEndedIterator<Item = &Job> {
        self.changed_since(0).filter(move |job| job.id.backend == backend)
    }

    pub fn saved(&self) -> impl Iterator<Item = &Job> {
        self.saved.iter().filter(|job| !self.jobs.contains_key(&job.id))
    }

    pub fn active_count(&self) -> u64 {
        self.active.len() as u64
    }

    pub fn active(&self, backend: Backend) -> impl Iterator<Item = JobId> {
        self.active.iter().copied().filter(move |id| id.backend == backend)
    }

    pub fn has(&self, id: JobId) -> bool {
        self.jobs.contains_key(&id)
    }

    /// The newest job whose limit starts with this host.
    pub fn newest_on(&self, host_name: &str) -> Option<JobId> {
        self.changed_since(0)
            .rev()
            .find(|job| job.limit.split(',').next() == Some(host_name))
            .map(|job| job.id)
    }

    /// Up to `most` failed jobs whose cause is not known yet. A job's last events can lag, so each gets a few tries.
    pub fn take_unexplained(&mut self, backend: Backend, most: usize) -> Vec<JobId> {
        let newest = self
            .jobs
            .values_mut()
            .rev()
            .filter(|entry| entry.job.id.backend == backend)
            .take(EXPLAINED_JOBS);
        let failed = newest.filter(|entry| entry.job.status.is_failure() && entry.job.reason.is_none());
        let untried = failed
            .filter(|entry| entry.tries_to_explain < MOST_TRIES_TO_EXPLAIN)
            .take(most);
        untried
            .map(|entry| (entry.tries_to_explain += 1, entry.job.id).1)
            .collect()
    }

    pub fn explain(&mut self, id: JobId, reason: String) {
        self.jobs.entry(id).and_modify(|entry| entry.job.reason = Some(reason));
        self.touch(id);
    }
}
