//! A job that a command runs itself, step by step. Any engine on the home lists it, shows its output and can cancel it.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::jobs::{JobFiles, OUTPUT, Record, STACK_KIND};
use crate::domain::Result;
use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, Job, JobId, JobInputs, JobStatus};

pub struct OwnJob {
    files: JobFiles,
    record: Record,
    _lock: File,
}

impl OwnJob {
    pub fn start_stack(state_dir: &Path, name: String, by: String) -> Result<Self> {
        let job = Job {
            started_by: Some(by),
            ..Job::starting(Backend::Local, name, STACK_KIND, jiff::Timestamp::now())
        };
        let marker = Marker::from_random(fastrand::u64(..));
        let mut record = Record::new(job, marker, JobInputs::default());

        let files = JobFiles::in_state(state_dir);
        let lock = files.folders.create(&mut record)?;
        Ok(Self {
            files,
            record,
            _lock: lock,
        })
    }

    pub fn id(&self) -> JobId {
        self.record.job.id
    }

    pub fn output(&self) -> PathBuf {
        self.files.file(self.id().number, OUTPUT)
    }

    pub async fn canceled(&self) {
        self.files.canceled(self.id().number).await;
    }

    pub fn end(mut self, status: JobStatus, reason: Option<String>) -> Result<()> {
        self.record.end(status, reason);
        self.files.folders.save(&self.record)
    }
}
