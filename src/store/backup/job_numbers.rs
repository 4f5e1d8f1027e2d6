//! Keeping the jobs that a store names apart from other jobs, when the store comes without their folders.

use std::path::Path;

use super::unpack::Unpacker;
use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, JobId};
use crate::domain::{Problem, Result};
use crate::files::state::JOB_FOLDERS;
use crate::store::Db;

/// The range of text that holds every id of the backend's jobs, in a form that can use an index.
fn id_range(backend: Backend) -> [String; 2] {
    [format!("{backend}:"), format!("{backend};")]
}

impl Db<'_> {
    fn highest_job_of_attempts(&self, backend: Backend) -> Result<u64> {
        let sql = "SELECT max(CAST(substr(job, length(?1) + 1) AS INTEGER)) FROM attempts WHERE job > ?1 AND job < ?2";
        self.count(sql, id_range(backend))
    }

    /// A stack's job belongs to no attempt, so only the audit trail names it.
    fn highest_job_in_audit(&self, backend: Backend) -> Result<u64> {
        let sql = "SELECT max(CAST(substr(target, length(?1) + 1) AS INTEGER)) FROM audit
                   WHERE action = 'launch' AND target > ?1 AND target < ?2";
        self.count(sql, id_range(backend))
    }
}

/// A new job gets the number above the highest folder's, so an empty folder is enough.
fn reserve(jobs: &Path, highest: u64) -> Result<()> {
    if highest > 0 {
        let folder = jobs.join(highest.to_string());
        std::fs::create_dir_all(&folder).map_err(|error| Problem::io("create", &folder, error))?;
        crate::files::sync_folder(jobs);
    }
    Ok(())
}

/// For a store that was copied by hand, or whose jobs' folder was deleted.
pub fn reserve_lost_job_numbers(db: &Db, state_dir: &Path) -> Result<()> {
    for (backend, name) in JOB_FOLDERS {
        let jobs = state_dir.join(name);
        if !jobs.exists() {
            reserve(&jobs, db.highest_job_of_attempts(backend)?)?;
        }
    }
    Ok(())
}

/// Makes sure that no job id in the store stands for another job, now or later.
pub fn claim_job_numbers(db: &Db, unpacker: &mut Unpacker) -> Result<()> {
    for (backend, name) in JOB_FOLDERS {
        let jobs = unpacker.state_dir.join(name);
        // Version 0.1.0 could give a number twice. The folder is then the later attempt's.
        let mut query =
            db.0.prepare("SELECT job, marker, max(id) FROM attempts WHERE job > ? AND job < ? GROUP BY job")?;
        let mut attempts = query.query(id_range(backend))?;
        while let Some(attempt) = attempts.next()? {
            let job: JobId = attempt.get::<_, String>(0)?.parse()?;
            if let Some(marker) = Marker::parse(&attempt.get::<_, String>(1)?) {
                unpacker.make_way_for_job(&jobs.join(job.number.to_string()), &marker)?;
            }
        }

        reserve(
            &jobs,
            db.highest_job_of_attempts(backend)?
                .max(db.highest_job_in_audit(backend)?),
        )?;
    }
    Ok(())
}
