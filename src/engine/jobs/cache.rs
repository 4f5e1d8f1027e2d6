//! The jobs that this process knows of, in memory. Pollers fill it, and attempts and consoles read it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Weak};

use tokio::sync::Notify;

use crate::domain::job::{Backend, Job, JobId};
use crate::protocol::AwaitedApproval;

/// Past this, the oldest finished jobs are dropped. They can be paged in again.
const MAX_JOBS: usize = 5000;
const MAX_TRIES_TO_EXPLAIN: u8 = 3;
/// Only failures among this many of the newest jobs have their cause fetched unasked.
const EXPLAINED_JOBS: usize = 30;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct CacheRevisions {
    /// Goes up with every change to a job.
    pub jobs: u64,
    /// Goes up when clients must drop the jobs that they hold.
    pub epoch: u64,
}

pub struct LiveJob {
    pub job: Job,
    pub is_cancelling: bool,
    pub awaited_approval: Option<AwaitedApproval>,
}

struct Entry {
    job: Job,
    revision: u64,
    tries_to_explain: u8,
}

#[derive(Default)]
pub struct JobCache {
    jobs: BTreeMap<JobId, Entry>,
    /// The jobs that have not ended. Kept apart, since every poll asks for them.
    active: BTreeSet<JobId>,
    /// Wakes the attempt that follows a job, and no other.
    followers: HashMap<JobId, Weak<Notify>>,
    cancelling: HashSet<JobId>,
    /// For each workflow that waits for a person, the first approval that it waits for.
    awaited_approvals: HashMap<JobId, AwaitedApproval>,
    /// The jobs from before a restart, shown until their backend answers. No verdict is ever based on them.
    saved: Vec<Job>,
    /// For each backend that has answered, the highest job number that its polls have seen.
    newest: BTreeMap<Backend, u64>,
    revisions: CacheRevisions,
}

impl JobCache {
    pub fn new() -> Self {
        // Random, so that a client notices a restart.
        let revisions = CacheRevisions {
            jobs: 0,
            epoch: fastrand::u32(..).into(),
        };
        Self {
            revisions,
            ..Self::default()
        }
    }

    pub fn revisions(&self) -> CacheRevisions {
        self.revisions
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

        self.revisions.jobs += 1;
        self.jobs.insert(
            id,
            Entry {
                job,
                revision: self.revisions.jobs,
                tries_to_explain,
            },
        );
        if self.jobs.len() > MAX_JOBS {
            self.drop_oldest();
        }
    }

    /// Drops many at a time, so that finding them costs little for each job.
    fn drop_oldest(&mut self) {
        let finished = self.jobs.values().filter(|entry| !entry.job.status.is_active());
        let mut oldest_first: Vec<(u64, JobId)> = finished.map(|entry| (entry.revision, entry.job.id)).collect();
        oldest_first.sort_unstable();

        for (_, id) in oldest_first.into_iter().take(MAX_JOBS / 10) {
            self.jobs.remove(&id);
        }
    }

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
    pub fn put_polled(&mut self, backend: Backend, jobs: Vec<Job>, gone: &[JobId]) {
        // The first answer replaces the saved jobs, and shows whether there are older ones.
        if !self.newest.contains_key(&backend) {
            self.saved.retain(|job| job.id.backend != backend);
            self.revisions.epoch += 1;
        }
        let newest = self.newest.entry(backend).or_default();
        *newest = jobs.iter().map(|job| job.id.number).fold(*newest, u64::max);

        for job in jobs {
            self.put(job);
        }
        for id in gone {
            let last_known = self.jobs.get(id).map(|entry| &entry.job);
            self.put(Job::vanished(*id, last_known));
        }
    }

    /// Makes clients fetch a job's row again.
    pub fn touch(&mut self, id: JobId) {
        self.revisions.jobs += 1;
        if let Some(entry) = self.jobs.get_mut(&id) {
            entry.revision = self.revisions.jobs;
        }
    }

    pub fn set_cancelling(&mut self, id: JobId, is_cancelling: bool) {
        if is_cancelling {
            self.cancelling.insert(id);
        } else {
            self.cancelling.remove(&id);
        }
        self.touch(id);
        self.wake_follower(id);
    }

    pub fn is_cancelling(&self, id: JobId) -> bool {
        self.cancelling.contains(&id)
    }

    pub fn set_awaited_approvals(&mut self, approvals: HashMap<JobId, AwaitedApproval>) {
        let before = std::mem::replace(&mut self.awaited_approvals, approvals);
        let mut changed = Vec::from_iter(before.keys().chain(self.awaited_approvals.keys()).copied());
        changed.retain(|id| before.get(id) != self.awaited_approvals.get(id));

        for id in changed {
            self.touch(id);
            self.wake_follower(id);
        }
    }

    pub fn awaited_approval(&self, job: &Job) -> Option<AwaitedApproval> {
        let approval = self.awaited_approvals.get(&job.id);
        approval.filter(|_| job.status.is_active()).cloned()
    }

    pub fn is_any_cancelling(&self) -> bool {
        self.cancelling.iter().any(|id| self.active.contains(id))
    }

    pub fn show_saved(&mut self, jobs: Vec<Job>) {
        self.saved = jobs;
    }

    pub fn forget(&mut self, backend: Backend) {
        self.jobs.retain(|id, _| id.backend != backend);
        self.active.retain(|id| id.backend != backend);
        self.saved.retain(|job| job.id.backend != backend);
        self.newest.remove(&backend);
        self.revisions.epoch += 1;
    }

    /// `None` until the backend has answered a poll.
    pub fn newest_number(&self, backend: Backend) -> Option<u64> {
        self.newest.get(&backend).copied()
    }

    /// Changes whenever a job of this backend starts or ends.
    pub fn progress(&self, backend: Backend) -> (Option<u64>, usize) {
        (self.newest_number(backend), self.active(backend).count())
    }

    pub fn live(&self, id: JobId) -> Option<LiveJob> {
        let job = self.jobs.get(&id)?.job.clone();
        Some(LiveJob {
            awaited_approval: self.awaited_approval(&job),
            job,
            is_cancelling: self.is_cancelling(id),
        })
    }

    pub fn changed_since(&self, revision: u64) -> impl Iterator<Item = &Job> {
        self.jobs
            .values()
            .filter(move |entry| entry.revision > revision)
            .map(|entry| &entry.job)
    }

    pub fn newest_first(&self, backend: Backend) -> impl Iterator<Item = &Job> {
        self.jobs
            .values()
            .rev()
            .map(|entry| &entry.job)
            .filter(move |job| job.id.backend == backend)
    }

    /// The saved jobs that no live answer has replaced yet.
    pub fn saved(&self) -> impl Iterator<Item = &Job> {
        self.saved.iter().filter(|job| !self.contains(job.id))
    }

    pub fn active_count(&self) -> u64 {
        self.active.len() as u64
    }

    pub fn active(&self, backend: Backend) -> impl Iterator<Item = JobId> {
        self.active.iter().copied().filter(move |id| id.backend == backend)
    }

    pub fn contains(&self, id: JobId) -> bool {
        self.jobs.contains_key(&id)
    }

    pub fn newest_on(&self, host_name: &str) -> Option<JobId> {
        let mut newest_first = self.jobs.values().rev().map(|entry| &entry.job);
        newest_first
            .find(|job| job.limit.split(',').next() == Some(host_name))
            .map(|job| job.id)
    }

    /// Up to `limit` failed jobs whose cause is not known yet. A job's last events can lag, so each gets a few tries.
    pub fn take_unexplained(&mut self, backend: Backend, limit: usize) -> Vec<JobId> {
        let newest = self
            .jobs
            .values_mut()
            .rev()
            .filter(|entry| entry.job.id.backend == backend)
            .take(EXPLAINED_JOBS);
        let unexplained = newest
            .filter(|entry| entry.job.status.is_failure() && entry.job.reason.is_none())
            .filter(|entry| entry.tries_to_explain < MAX_TRIES_TO_EXPLAIN);

        let mut ids = Vec::new();
        for entry in unexplained.take(limit) {
            entry.tries_to_explain += 1;
            ids.push(entry.job.id);
        }
        ids
    }

    pub fn explain(&mut self, id: JobId, reason: String) {
        if let Some(entry) = self.jobs.get_mut(&id) {
            entry.job.reason = Some(reason);
        }
        self.touch(id);
    }
}
