//! Attempts, the queue that they form, and the host names that they reserve.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use strum::IntoEnumIterator;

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
    pub only: Option<Arc<BTreeSet<CallbackId>>>,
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
                &attempt.plan.pinned_process,
            ),
        )?;
        if matches!(attempt.step, Step::Finished | Step::Abandoned) {
            self.run("DELETE FROM reservations WHERE holder = ?", [attempt.marker.as_str()])?;
        }
        Ok(())
    }

    pub fn attempt(&self, marker: &Marker) -> Result<Attempt> {
        let found = self
            .records("SELECT data FROM attempts WHERE marker = ?", [marker.as_str()])?
            .pop();
        found.ok_or_else(|| Problem::not_found(format!("attempt {marker} is no longer on record")))
    }

    /// The attempt as it is now, unless its step or its owner is no longer what the caller has `seen`.
    ///
    /// Every move from one step to another starts here, so that of two processes only one can make it.
    pub fn attempt_unless_moved(&self, seen: &Attempt) -> Result<Option<Attempt>> {
        Ok(Some(self.attempt(&seen.marker)?).filter(|now| now.step == seen.step && now.owner == seen.owner))
    }

    /// Newest first.
    pub fn ended_attempts_on(&self, host_name: &str) -> Result<Vec<Attempt>> {
        let sql = "SELECT data FROM attempts INDEXED BY finished_attempts_by_host
                   WHERE host_name = ? AND step IN ('finished', 'abandoned') ORDER BY id DESC LIMIT 100";
        self.records(sql, [host_name])
    }

    /// Oldest first.
    pub fn attempts_of(&self, callback: CallbackId) -> Result<Vec<Attempt>> {
        self.records("SELECT data FROM attempts WHERE callback = ? ORDER BY id", [callback.0])
    }

    pub fn attempts_at(&self, step: Step) -> Result<Vec<Attempt>> {
        self.records(
            "SELECT data FROM attempts WHERE step = ? ORDER BY id",
            [step.to_string()],
        )
    }

    /// Those that hold one of the `max_running` slots.
    pub fn attempts_under_way(&self) -> Result<Vec<Attempt>> {
        self.records(
            "SELECT data FROM attempts WHERE step IN ('preparing', 'launching', 'following') ORDER BY id",
            [],
        )
    }

    pub fn slots_in_use(&self) -> Result<usize> {
        let sql = "SELECT count(*) FROM attempts WHERE step IN ('preparing', 'launching', 'following')";
        Ok(self.count(sql, [])? as usize)
    }

    /// As `attempts_under_way`, for callers that ask too often to parse every plan.
    pub fn markers_under_way(&self) -> Result<Vec<(Marker, CallbackId)>> {
        let sql = "SELECT marker, callback FROM attempts WHERE step IN ('preparing', 'launching', 'following')";
        let found = self.rows(sql, [], |row| Ok((row.get::<_, String>(0)?, CallbackId(row.get(1)?))))?;
        Ok(found
            .into_iter()
            .filter_map(|(marker, callback)| Some((Marker::parse(&marker)?, callback)))
            .collect())
    }

    pub fn followed_jobs(&self, backend: Backend) -> Result<Vec<JobId>> {
        let sql = "SELECT job FROM attempts WHERE step = 'following' AND backend = ?";
        self.rows(sql, [backend.to_string()], |row| row.get::<_, String>(0)?.parse())
    }

    pub fn local_jobs_of(&self, owner: &str) -> Result<u64> {
        let sql =
            "SELECT count(*) FROM attempts WHERE step = 'following' AND backend = 'local' AND data ->> 'owner' = ?";
        self.count(sql, [owner])
    }

    /// The unfinished ones that only one process may run.
    pub fn pinned_attempts(&self) -> Result<Vec<Attempt>> {
        self.records(
            "SELECT data FROM attempts WHERE keeper IS NOT NULL AND step != 'finished'",
            [],
        )
    }

    pub fn attempt_with_job(&self, job: JobId) -> Result<Option<Attempt>> {
        Ok(self
            .records(
                "SELECT data FROM attempts WHERE job = ? ORDER BY id DESC LIMIT 1",
                [job.to_string()],
            )?
            .pop())
    }

    /// The first `most` queued attempts that nothing holds back. A relaunch goes ahead of the queue.
    ///
    /// The queue is read by type and backend, so what is paused or held costs nothing however long it is.
    pub fn ready_attempts(&self, readiness: &Readiness, most: usize) -> Result<Vec<Attempt>> {
        let pauses = self.pauses()?;
        let next_type = "SELECT min(server_type) FROM attempts INDEXED BY attempts_in_queue
                         WHERE step = 'waiting' AND server_type > ?";
        let mut ready = Vec::new();
        let mut server_type = String::new();

        while let Some(next) = self.value::<String>(next_type, [&server_type])? {
            server_type = next;
            for is_relaunch in [true, false] {
                if pauses.iter().any(|pause| pause.holds(&server_type, is_relaunch)) {
                    continue;
                }
                for backend in Backend::iter().filter(|backend| !readiness.held.contains(backend)) {
                    let ids = self.ready_ids(readiness, &server_type, backend, is_relaunch, most)?;
                    ready.extend(ids.into_iter().map(|id| (!is_relaunch, id)));
                }
            }
        }

        ready.sort_unstable();
        let mut attempts = Vec::new();
        for (_, id) in ready.into_iter().take(most) {
            attempts.extend(self.records("SELECT data FROM attempts WHERE id = ?", [id])?);
        }
        Ok(attempts)
    }

    fn ready_ids(
        &self,
        readiness: &Readiness,
        server_type: &str,
        backend: Backend,
        is_relaunch: bool,
        most: usize,
    ) -> Result<Vec<i64>> {
        let sql = "SELECT id, callback FROM attempts a INDEXED BY attempts_in_queue
             WHERE step = 'waiting' AND server_type = ? AND backend = ? AND relaunch = ? AND not_before <= ?
               AND (keeper IS NULL OR keeper = ?)
               AND NOT EXISTS (SELECT 1 FROM reservations r WHERE r.host_name = a.host_name AND holder != a.marker)
             ORDER BY id";
        let params = (
            server_type,
            backend.to_string(),
            is_relaunch,
            readiness.now.as_millisecond(),
            &readiness.owner,
        );
        let mut statement = self.0.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;

        let mut ids = Vec::new();
        while ids.len() < most
            && let Some(row) = rows.next()?
        {
            let callback = CallbackId(row.get(1)?);
            if readiness.only.as_ref().is_none_or(|only| only.contains(&callback)) {
                ids.push(row.get(0)?);
            }
        }
        Ok(ids)
    }

    /// The callback whose unfinished attempt needs a host of this name.
    pub fn wanting_host(&self, host_name: &str) -> Result<Option<CallbackId>> {
        let sql = "SELECT callback FROM attempts
                   WHERE host_name = ? AND step != 'finished' AND step != 'abandoned' ORDER BY id LIMIT 1";
        Ok(self.value(sql, [host_name])?.map(CallbackId))
    }

    /// The callback whose attempt has reserved this name.
    pub fn holding_host(&self, host_name: &str) -> Result<Option<CallbackId>> {
        let sql = "SELECT callback FROM reservations r JOIN attempts ON marker = holder WHERE r.host_name = ?";
        Ok(self.value(sql, [host_name])?.map(CallbackId))
    }

    /// Returns whether the name is now the attempt's.
    pub fn reserve_for_attempt(&self, attempt: &Attempt) -> Result<bool> {
        let sql =
            "INSERT INTO reservations VALUES (?1, ?2, FALSE) ON CONFLICT DO UPDATE SET holder = ?2 WHERE holder = ?2";
        Ok(self.run(sql, (&attempt.plan.host_name, attempt.marker.as_str()))? > 0)
    }

    /// Returns whether the name was free.
    pub fn reserve_for_removal(&self, host_name: &str, owner: &str) -> Result<bool> {
        Ok(self.run(
            "INSERT INTO reservations VALUES (?, ?, TRUE) ON CONFLICT DO NOTHING",
            (host_name, owner),
        )? > 0)
    }

    pub fn release_after_removal(&self, host_name: &str, owner: &str) -> Result<()> {
        self.run(
            "DELETE FROM reservations WHERE host_name = ? AND holder = ?",
            (host_name, owner),
        )
        .map(drop)
    }

    /// The processes that have reserved names in order to remove them.
    pub fn removing_owners(&self) -> Result<Vec<String>> {
        self.rows("SELECT DISTINCT holder FROM reservations WHERE removing", [], |row| {
            Ok(row.get(0)?)
        })
    }

    pub fn release_all_of(&self, owner: &str) -> Result<()> {
        self.run("DELETE FROM reservations WHERE holder = ?", [owner]).map(drop)
    }
}
