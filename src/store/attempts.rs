//! Attempts, the queue that they form, and the host names that they reserve.

use jiff::Timestamp;

use super::{Db, to_json};
use crate::domain::attempt::{Attempt, Cause, Marker, Step};
use crate::domain::callback::CallbackId;
use crate::domain::job::{Backend, JobId};
use crate::domain::{Problem, Result};

/// What a queued attempt must get past before it starts.
pub struct Readiness {
    pub now: Timestamp,
    /// Backends that are down for the moment.
    pub held: Vec<Backend>,
    /// With a list, no other callback's attempt is taken.
    pub only: Option<Vec<CallbackId>>,
    /// The process that asks. Attempts that another one keeps are not for it.
    pub owner: String,
}

impl Db<'_> {
    pub fn save_attempt(&self, attempt: &Attempt) -> Result<()> {
        self.run(
            "INSERT INTO attempts (marker, callback, step, host_name, server_type, backend, relaunch, not_before, job, data,
                                   keeper)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
             ON CONFLICT (marker) DO UPDATE SET step = ?3, not_before = ?8, job = ?9, data = ?10",
            (
                attempt.marker.as_str(),
                attempt.callback.0,
                attempt.step.to_string(),
                &attempt.plan.host_name,
                attempt.plan.server_type.to_lowercase(),
                attempt.plan.backend().to_string(),
                attempt.cause == Cause::Relaunch,
                attempt.not_before.as_millisecond(),
                attempt.job.map(|job| job.to_string()),
                to_json(attempt)?,
                &attempt.plan.keeper,
            ),
        )?;
        if attempt.step == Step::Finished {
            self.run("DELETE FROM reservations WHERE holder = ?", [attempt.marker.as_str()])?;
        }
        Ok(())
    }

    pub fn attempt(&self, marker: &Marker) -> Result<Attempt> {
        let found = self.records("SELECT data FROM attempts WHERE marker = ?", [marker.as_str()])?.pop();
        found.ok_or_else(|| Problem::not_found(format!("attempt {marker} is no longer on record")))
    }

    /// Oldest first.
    pub fn attempts_of(&self, callback: CallbackId) -> Result<Vec<Attempt>> {
        self.records("SELECT data FROM attempts WHERE callback = ? ORDER BY id", [callback.0])
    }

    pub fn attempts_at(&self, step: Step) -> Result<Vec<Attempt>> {
        self.records("SELECT data FROM attempts WHERE step = ? ORDER BY id", [step.to_string()])
    }

    /// Those that hold one of the `max_running` slots.
    pub fn attempts_under_way(&self) -> Result<Vec<Attempt>> {
        self.records("SELECT data FROM attempts WHERE step IN ('preparing', 'launching', 'following') ORDER BY id", [])
    }

    /// The unfinished ones that only one process may run.
    pub fn attempts_with_keeper(&self) -> Result<Vec<Attempt>> {
        self.records("SELECT data FROM attempts WHERE keeper IS NOT NULL AND step != 'finished'", [])
    }

    pub fn attempt_with_job(&self, job: JobId) -> Result<Option<Attempt>> {
        Ok(self.records("SELECT data FROM attempts WHERE job = ? ORDER BY id DESC LIMIT 1", [job.to_string()])?.pop())
    }

    /// The first queued attempt that nothing holds back. A relaunch goes ahead of the queue.
    pub fn next_ready(&self, readiness: &Readiness) -> Result<Option<Attempt>> {
        let only = readiness.only.as_ref().map(|ids| to_json(&ids.iter().map(|id| id.0).collect::<Vec<_>>()));
        let (held, only) = (to_json(&readiness.held)?, only.transpose()?);
        let sql = "SELECT data FROM attempts a WHERE step = 'waiting' AND relaunch >= ?4 AND not_before <= ?1
               AND (keeper IS NULL OR keeper = ?5)
               AND backend NOT IN (SELECT value FROM json_each(?2))
               AND (?3 IS NULL OR callback IN (SELECT value FROM json_each(?3)))
               AND NOT EXISTS (SELECT 1 FROM reservations r WHERE r.host_name = a.host_name AND holder != a.marker)
               AND NOT EXISTS (SELECT 1 FROM pauses p WHERE p.key IN ('', a.server_type)
                               AND NOT (a.relaunch AND p.data ->> 'brake'))
             ORDER BY id LIMIT 1";
        for only_relaunches in [true, false] {
            let found = self
                .records(sql, (readiness.now.as_millisecond(), &held, &only, only_relaunches, &readiness.owner))?
                .pop();
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// The callback whose unfinished attempt needs a host of this name.
    pub fn wanting_host(&self, host_name: &str) -> Result<Option<CallbackId>> {
        let sql = "SELECT callback FROM attempts WHERE host_name = ? AND step != 'finished' ORDER BY id LIMIT 1";
        Ok(self.value(sql, [host_name])?.map(CallbackId))
    }

    /// The callback whose attempt has reserved this name.
    pub fn holding_host(&self, host_name: &str) -> Result<Option<CallbackId>> {
        let sql = "SELECT callback FROM reservations r JOIN attempts ON marker = holder WHERE r.host_name = ?";
        Ok(self.value(sql, [host_name])?.map(CallbackId))
    }

    pub fn reserve_for_attempt(&self, attempt: &Attempt) -> Result<()> {
        let sql = "INSERT INTO reservations VALUES (?, ?, FALSE) ON CONFLICT DO NOTHING";
        self.run(sql, (&attempt.plan.host_name, attempt.marker.as_str())).map(drop)
    }

    /// Returns whether the name was free.
    pub fn reserve_for_removal(&self, host_name: &str, owner: &str) -> Result<bool> {
        Ok(self.run("INSERT INTO reservations VALUES (?, ?, TRUE) ON CONFLICT DO NOTHING", (host_name, owner))? > 0)
    }

    pub fn release_after_removal(&self, host_name: &str, owner: &str) -> Result<()> {
        self.run("DELETE FROM reservations WHERE host_name = ? AND holder = ?", (host_name, owner)).map(drop)
    }

    /// The processes that have reserved names in order to remove them.
    pub fn removing_owners(&self) -> Result<Vec<String>> {
        self.rows("SELECT DISTINCT holder FROM reservations WHERE removing", [], |row| Ok(row.get(0)?))
    }

    pub fn release_all_of(&self, owner: &str) -> Result<()> {
        self.run("DELETE FROM reservations WHERE holder = ?", [owner]).map(drop)
    }
}
