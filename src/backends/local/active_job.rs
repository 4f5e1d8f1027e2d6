//! A job that this process runs: where it writes its output, how it learns of a cancel, and how its result is saved.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use super::jobs::{self, Record};
use super::upload::{Upload, WorkFolder};
use crate::backends::job_folders::{JobFolders, JobRecord};
use crate::backends::{Files, StateFiles};
use crate::domain::{Code, Problem, Result};
use crate::files::state::JOB_OUTPUT;

const CANCEL_CHECK: Duration = Duration::from_millis(200);

pub struct ActiveJob {
    files: StateFiles,
    /// On this machine. It has the job's output.
    folder: PathBuf,
    /// Set if the job is kept in the store.
    upload: Option<Upload>,
    _lock: Option<File>,
}

impl ActiveJob {
    /// Gives the record its number. A job that is kept in the store needs a `work_folder`.
    pub async fn create(files: &StateFiles, work_folder: Option<WorkFolder>, record: &mut Record) -> Result<Self> {
        let (mut new, lease) = (record.clone(), work_folder.as_ref().map(|folder| folder.lease.clone()));
        let create = move |files: Files| {
            let lock = JobFolders::among(files).create(&mut new, lease.as_ref())?;
            Ok((new, lock))
        };
        let lock;
        (*record, lock) = files.write(create).await?;

        let folder = match &work_folder {
            Some(work_folder) => work_folder.path().into(),
            None => files.state_dir.join(Record::file(record.job.id.number, "")),
        };
        Ok(Self {
            files: files.clone(),
            folder,
            upload: work_folder.map(|work_folder| Upload::start(work_folder, record)),
            _lock: lock,
        })
    }

    pub fn output(&self) -> PathBuf {
        self.folder.join(JOB_OUTPUT)
    }

    /// A file whose time changes for as long as the job's lease holds.
    pub fn heartbeat(&self) -> Option<PathBuf> {
        self.upload.as_ref().map(|_| self.folder.join(super::upload::HEARTBEAT))
    }

    /// Adds a line from hostgate to the output.
    pub fn add_notice(&self, line: &str) {
        // An error is ignored, because a job goes on whatever happens to its output.
        if let Ok(mut output) = File::options().append(true).open(self.output()) {
            let _ = writeln!(output, "hostgate: {line}");
        }
    }

    pub fn tail(&self, bytes: u64) -> String {
        jobs::tail(Files::OnDisk(&self.folder), JOB_OUTPUT, bytes)
    }

    /// Resolves once the job is asked to stop.
    pub async fn canceled(&self) {
        if let Some(upload) = &self.upload {
            return upload.canceled.cancelled().await;
        }
        while !jobs::is_cancel_requested(&self.folder) {
            tokio::time::sleep(CANCEL_CHECK).await;
        }
    }

    /// Resolves once others may take the job as interrupted, so that it must not go on.
    pub async fn disowned(&self) {
        match &self.upload {
            Some(upload) => upload.lease.ended().await,
            None => std::future::pending().await,
        }
    }

    /// Saves the job's result, after all of its output. `also` runs just before, and in the store in one transaction.
    pub async fn save_result(
        &self,
        record: Record,
        also: impl FnOnce(Files) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let save = self.files.write(move |files| {
            also(files)?;
            JobFolders::among(files).save(&record)
        });
        let Some(upload) = &self.upload else {
            return save.await;
        };

        let saved = upload.lease.run(async {
            upload.catch_up().await?;
            save.await
        });
        saved.await.unwrap_or_else(|| {
            let why = "the store's database was out of reach for too long, so the job is on record as interrupted";
            Err(Problem::refused(why).with_code(Code::StoreUnreachable))
        })
    }
}
