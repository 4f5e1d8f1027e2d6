//! Keeps a job number that the store names from being given to another job, when the store comes without its folders.

use std::ops::ControlFlow;
use std::path::Path;

use super::unpack::Unpacker;
use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, JobId};
use crate::domain::{Problem, Result};
use crate::files::state::JOB_FOLDERS;
use crate::store::Db;

impl Db<'_> {
    pub(in crate::store) fn highest_job_of_attempts(&self, backend: Backend) -> Result<u64> {
        self.count(self.dialect().highest_job_of_attempts, &[&backend.to_string()])
    }

    /// A stack's job belongs to no attempt, so only the audit trail names it.
    pub(in crate::store) fn highest_job_in_audit(&self, backend: Backend) -> Result<u64> {
        self.count(self.dialect().highest_job_in_audit, &[&backend.to_string()])
    }

    pub(super) fn highest_job_on_record(&self, backend: Backend) -> Result<u64> {
        Ok(self
            .highest_job_of_attempts(backend)?
            .max(self.highest_job_in_audit(backend)?))
    }

    /// Version 0.1.0 could give a job number twice. The job is then visited with the later attempt's marker.
    pub(in crate::store) fn for_each_job(
        &self,
        backend: Backend,
        mut visit: impl FnMut(JobId, Marker) -> Result<()>,
    ) -> Result<()> {
        let sql = self.dialect().latest_attempt_of_each_job;
        self.for_each_row(sql, &[&backend.to_string()], |row| {
            let job = row.text(0)?.parse()?;
            if let Some(marker) = Marker::parse(row.text(1)?) {
                visit(job, marker)?;
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}

/// A new job gets the number above the highest folder's, so an empty folder is enough.
pub(super) fn reserve_up_to(jobs: &Path, highest: u64) -> Result<()> {
    if highest == 0 {
        return Ok(());
    }

    let folder = jobs.join(highest.to_string());
    std::fs::create_dir_all(&folder).map_err(|error| Problem::io("create", &folder, error))?;
    crate::files::sync_folder(jobs);
    Ok(())
}

/// For a store that was copied by hand, or whose jobs' folder was deleted.
pub fn reserve_lost_job_numbers(db: &Db, state_dir: &Path) -> Result<()> {
    for (backend, name) in JOB_FOLDERS {
        let jobs = state_dir.join(name);
        if !jobs.exists() {
            reserve_up_to(&jobs, db.highest_job_of_attempts(backend)?)?;
        }
    }
    Ok(())
}

/// Makes sure that no job id in a restored store stands for another job, now or later.
pub fn claim_job_numbers(db: &Db, unpacker: &mut Unpacker) -> Result<()> {
    for (backend, name) in JOB_FOLDERS {
        let jobs = unpacker.folders.of_store.join(name);
        db.for_each_job(backend, |job, marker| {
            unpacker.set_aside_other_job(&jobs.join(job.number.to_string()), &marker)
        })?;

        reserve_up_to(&jobs, db.highest_job_on_record(backend)?)?;
    }
    Ok(())
}
