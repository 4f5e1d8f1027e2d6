//! A job that a command runs itself, step by step. Any engine on the store lists it, shows its output and can cancel it.

use std::path::PathBuf;

use super::active_job::ActiveJob;
use super::jobs::{Record, STACK_KIND};
use super::upload::WorkFolder;
use crate::backends::StateFiles;
use crate::domain::Result;
use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, Job, JobId, JobInputs, JobStatus};

pub struct OwnJob {
    active: ActiveJob,
    record: Record,
}

impl OwnJob {
    pub async fn start_stack(files: &StateFiles, name: String, by: String) -> Result<Self> {
        let job = Job {
            started_by: Some(by),
            ..Job::starting(Backend::Local, name, STACK_KIND, jiff::Timestamp::now())
        };
        let marker = Marker::from_random(fastrand::u64(..));
        let mut record = Record::new(job, marker, JobInputs::default());

        let active = ActiveJob::create(files, WorkFolder::new(files, None).await?, &mut record).await?;
        Ok(Self { active, record })
    }

    pub fn id(&self) -> JobId {
        self.record.job.id
    }

    pub fn output(&self) -> PathBuf {
        self.active.output()
    }

    /// Resolves once the job must stop.
    pub async fn canceled(&self) {
        tokio::select! {
            () = self.active.canceled() => {}
            () = self.active.disowned() => {}
        }
    }

    pub async fn end(mut self, status: JobStatus, reason: Option<String>) -> Result<()> {
        self.record.end(status, reason);
        self.active.save_result(self.record, |_| Ok(())).await
    }
}
