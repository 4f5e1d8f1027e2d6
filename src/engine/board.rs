//! The jobs that the engine knows of, in memory. Watchers fill it; attempts and every console read it.

use std::collections::{BTreeMap, HashSet};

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
        if !job.status.is_active() {
            self.cancelling.remove(&job.id);
        }
        self.revision += 1;
        self.jobs.insert(job.id, Entry { job, revision: self.revision, tries_to_explain });
        if self.jobs.len() > MOST_JOBS {
            let finished = self.jobs.values().filter(|entry| !entry.job.status.is_active());
            if let Some(oldest) = finished.min_by_key(|entry| entry.revision).map(|entry| entry.job.id) {
                self.jobs.remove(&oldest);
            }
        }
    }

    /// Takes a poll's answer. `asked_for` are the numbers that it had to include.
    pub fn absorb(&mut self, backend: Backend, jobs: Vec<Job>, asked_for: &[u64]) {
        // The first answer replaces the saved rows, and shows whether there are older jobs.
        if !self.newest.contains_key(&backend) {
            self.saved.retain(|job| job.id.backend != backend);
            self.epoch += 1;
        }
        let answered: HashSet<u64> = jobs.iter().map(|job| job.id.number).collect();
        let newest = self.newest.entry(backend).or_default();
        *newest = answered.iter().copied().fold(*newest, u64::max);
        jobs.into_iter().for_each(|job| self.put(job));
        for number in asked_for.iter().filter(|number| !answered.contains(number)) {
            let id = JobId { backend, number: *number };
            self.put(Job::vanished(id, self.jobs.get(&id).map(|entry| &entry.job)));
        }
    }

    /// Makes clients fetch a row again, when something that it shows changed elsewhere.
    pub fn touch(&mut self, id: JobId) {
        self.revision += 1;
        self.jobs.entry(id).and_modify(|entry| entry.revision = self.revision);
    }

    pub fn set_cancelling(&mut self, id: JobId, cancelling: bool) {
        let _ = if cancelling { self.cancelling.insert(id) } else { self.cancelling.remove(&id) };
        self.touch(id);
    }

    pub fn is_cancelling(&self, id: JobId) -> bool {
        self.cancelling.contains(&id)
    }

    pub fn any_cancelling(&self) -> bool {
        self.cancelling.iter().any(|id| self.jobs.get(id).is_some_and(|entry| entry.job.status.is_active()))
    }

    pub fn show_saved(&mut self, jobs: Vec<Job>) {
        self.saved = jobs;
    }

    /// For when the backend has become another one.
    pub fn forget(&mut self, backend: Backend) {
        self.jobs.retain(|id, _| id.backend != backend);
        self.saved.retain(|job| job.id.backend != backend);
        self.newest.remove(&backend);
        self.epoch += 1;
    }

    pub fn newest(&self, backend: Backend) -> Option<u64> {
        self.newest.get(&backend).copied()
    }

    /// The job as its backend last reported it, and whether it is being canceled.
    pub fn live(&self, id: JobId) -> Option<(Job, bool)> {
        self.jobs.get(&id).map(|entry| (entry.job.clone(), self.is_cancelling(id)))
    }

    pub fn changed_since(&self, revision: u64) -> impl DoubleEndedIterator<Item = &Job> {
        self.jobs.values().filter(move |entry| entry.revision > revision).map(|entry| &entry.job)
    }

    pub fn of(&self, backend: Backend) -> impl DoubleEndedIterator<Item = &Job> {
        self.changed_since(0).filter(move |job| job.id.backend == backend)
    }

    pub fn saved(&self) -> impl Iterator<Item = &Job> {
        self.saved.iter().filter(|job| !self.jobs.contains_key(&job.id))
    }

    pub fn active_count(&self) -> u64 {
        self.changed_since(0).filter(|job| job.status.is_active()).count() as u64
    }

    /// Up to `most` failed jobs whose cause is not known yet. A job's last events can lag, so each gets a few tries.
    pub fn take_unexplained(&mut self, backend: Backend, most: usize) -> Vec<JobId> {
        let newest = self.jobs.values_mut().rev().filter(|entry| entry.job.id.backend == backend).take(EXPLAINED_JOBS);
        let failed = newest.filter(|entry| entry.job.status.is_failure() && entry.job.reason.is_none());
        let untried = failed.filter(|entry| entry.tries_to_explain < MOST_TRIES_TO_EXPLAIN).take(most);
        untried.map(|entry| (entry.tries_to_explain += 1, entry.job.id).1).collect()
    }

    pub fn explain(&mut self, id: JobId, reason: String) {
        self.jobs.entry(id).and_modify(|entry| entry.job.reason = Some(reason));
        self.touch(id);
    }
}
