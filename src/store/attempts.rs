//! Saving attempts, and finding them by callback, step, host or job.

use super::Db;
use super::value::to_json;
use crate::domain::attempt::{Attempt, Cause, Marker, Step};
use crate::domain::callback::CallbackId;
use crate::domain::job::{Backend, JobId};
use crate::domain::{Problem, Result};

impl Db<'_> {
    /// Adds or updates the attempt. One that is finished or abandoned gives up its host name.
    pub fn save_attempt(&self, attempt: &Attempt) -> Result<()> {
        // The column `keeper` holds the pinned process.
        self.execute(
            "INSERT INTO attempts
               (marker, callback, step, host_name, server_type, backend, relaunch, not_before, job, data, keeper)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
             ON CONFLICT (marker) DO UPDATE SET step = ?3, not_before = ?8, job = ?9, data = ?10",
            &[
                &attempt.marker,
                &attempt.callback,
                &attempt.step.to_string(),
                &attempt.plan.host_name,
                &attempt.plan.server_type.to_lowercase(),
                &attempt.plan.backend().to_string(),
                &(attempt.cause == Cause::Relaunch),
                &attempt.not_before,
                &attempt.job.map(|job| job.to_string()),
                &to_json(attempt)?,
                &attempt.plan.pinned_process,
            ],
        )?;

        if matches!(attempt.step, Step::Finished | Step::Abandoned) {
            self.release_all_of(attempt.marker.as_str())?;
        }
        Ok(())
    }

    pub fn attempt(&self, marker: &Marker) -> Result<Attempt> {
        let found = self.record("SELECT data FROM attempts WHERE marker = ?1", &[marker])?;
        found.ok_or_else(|| {
            Problem::not_found(format!(
                "attempt {marker} is no longer on record, since retention has dropped its callback"
            ))
        })
    }

    /// The attempt as it is now, unless its step or its owner is no longer what the caller has `seen`.
    ///
    /// Every move from one step to another starts here, so that of two processes only one can make it.
    pub fn attempt_unless_moved(&self, seen: &Attempt) -> Result<Option<Attempt>> {
        let current = self.attempt(&seen.marker)?;
        let is_unmoved = current.step == seen.step && current.owner == seen.owner;
        Ok(is_unmoved.then_some(current))
    }

    /// The latest attempts on this host that are finished or abandoned, newest first.
    pub fn ended_attempts_on(&self, host_name: &str) -> Result<Vec<Attempt>> {
        self.records(self.dialect().ended_attempts_on_host, &[&host_name])
    }

    /// The callback's last attempt, if its launch got no answer.
    pub fn unanswered_attempt(&self, callback: CallbackId) -> Result<Option<Attempt>> {
        Ok(self
            .attempts_of(callback)?
            .pop()
            .filter(|last| last.step == Step::Unknown))
    }

    /// Oldest first.
    pub fn attempts_of(&self, callback: CallbackId) -> Result<Vec<Attempt>> {
        self.records(
            "SELECT data FROM attempts WHERE callback = ?1 ORDER BY id",
            &[&callback],
        )
    }

    /// Oldest first.
    pub fn attempts_at(&self, step: Step) -> Result<Vec<Attempt>> {
        let sql = "SELECT data FROM attempts WHERE step = ?1 ORDER BY id";
        self.records(sql, &[&step.to_string()])
    }

    /// The attempts that hold one of the `max_running` slots, oldest first.
    pub fn attempts_under_way(&self) -> Result<Vec<Attempt>> {
        let sql = "SELECT data FROM attempts
                   WHERE step IN ('preparing', 'launching', 'following', 'handing_over') ORDER BY id";
        self.records(sql, &[])
    }

    pub fn slots_in_use(&self) -> Result<usize> {
        let sql = "SELECT count(*) FROM attempts WHERE step IN ('preparing', 'launching', 'following', 'handing_over')";
        Ok(self.count(sql, &[])? as usize)
    }

    /// As `attempts_under_way`, for callers that ask too often to parse every plan.
    pub fn markers_under_way(&self) -> Result<Vec<(Marker, CallbackId)>> {
        let sql = "SELECT marker, callback FROM attempts
                   WHERE step IN ('preparing', 'launching', 'following', 'handing_over')";
        let found = self.rows(sql, &[], |row| {
            let marker = Marker::parse(row.text(0)?);
            let callback = CallbackId(row.integer(1)?);
            Ok(marker.map(|marker| (marker, callback)))
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    pub fn followed_jobs(&self, backend: Backend) -> Result<Vec<JobId>> {
        let sql = "SELECT job FROM attempts WHERE step = 'following' AND backend = ?1";
        self.rows(sql, &[&backend.to_string()], |row| row.text(0)?.parse())
    }

    /// How many local jobs the process `owner` is following.
    pub fn local_jobs_of(&self, owner: &str) -> Result<u64> {
        self.count(self.dialect().count_local_jobs_of_owner, &[&owner])
    }

    /// The unfinished attempts that only one process may run.
    pub fn pinned_attempts(&self) -> Result<Vec<Attempt>> {
        let sql = "SELECT data FROM attempts WHERE keeper IS NOT NULL AND step != 'finished'";
        self.records(sql, &[])
    }

    pub fn attempt_with_job(&self, job: JobId) -> Result<Option<Attempt>> {
        let sql = "SELECT data FROM attempts WHERE job = ?1 ORDER BY id DESC LIMIT 1";
        self.record(sql, &[&job.to_string()])
    }

    /// The callback whose unfinished attempt needs a host of this name.
    pub fn wanting_host(&self, host_name: &str) -> Result<Option<CallbackId>> {
        let sql = "SELECT callback FROM attempts
                   WHERE host_name = ?1 AND step != 'finished' AND step != 'abandoned' ORDER BY id LIMIT 1";
        Ok(self.integer(sql, &[&host_name])?.map(CallbackId))
    }
}
